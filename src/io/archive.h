/* Zip archives, which .npz, .pt and .pt2 files and packages are. */
#ifndef IO_ARCHIVE_H
#define IO_ARCHIVE_H

#include "io/input.h"
#include "io/output.h"

#include <zip.h>

/* Checks what the members claim to expand to. Close the result with zip_discard, before the input. */
zip_t *archive_open(const struct input *input);
/* The bytes must last as long as the archive. */
zip_t *archive_open_memory(const void *data, size_t bytes);

/* A member's name in UTF-8. */
const char *archive_name(zip_t *archive, int64_t index);

struct member {
    struct reader reader;
    zip_file_t *file;
    bool has_checksum;
};

/* If it returns false, there is nothing to close. `member` must stay where it is until then. */
bool member_open(struct member *member, zip_t *archive, int64_t index);
/* Unless an error is pending, all of the member must have been read, and must match its checksum. */
bool member_close(struct member *member);

/* ---- Writing, in archive_write.c. The same members always give the same bytes. ---- */

struct new_archive {
    zip_t *zip;
    struct output output;
    time_t date; /* of every member */
};

/* If it returns false, there is nothing to end. `archive` must stay where it is until then. */
bool archive_begin(struct new_archive *archive, const char *path);
/* Adds a member that holds a copy of `head`, and then the row-major elements of `tensor`, which may be NULL. The tensor
   is read by archive_end, so its handle must last until then. */
bool archive_add(struct new_archive *archive, const char *name, const void *head, int64_t head_bytes, tn_tensor *tensor,
                 bool deflate);
/* Writes the members and replaces the file, unless an error is pending. */
bool archive_end(struct new_archive *archive);

/* Records one of libzip's errors, and returns false. */
bool fault_from_zip(const char *attempt, zip_error_t *error);

#endif
