/* Reading zip archives, which .npz and .pt files are. */
#ifndef IO_ARCHIVE_H
#define IO_ARCHIVE_H

#include "io/input.h"

#include <zip.h>

/* Checks what the members claim to expand to. Close the result with zip_discard. */
zip_t *archive_open(const struct input *input);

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

/* Records one of libzip's errors, and returns false. */
bool fault_from_zip(const char *attempt, zip_error_t *error);

#endif
