/* Reading zip archives. libzip converts dates under the C library's lock on the time zone, which a forked child could
   find taken, so forks are held while it opens one and first lists each member. */
#include "io/archive.h"
#include "core/fork.h"
#include "core/heap.h"
#include "io/fault.h"

#include <errno.h>
#include <unistd.h>

/* Deflate spends at least two bits on a run, which has at most 258 bytes. */
enum { DEFLATE_LIMIT = 1032 };

/* libzip blames many a failed allocation on the file. file_call_begin has cleared errno. */
static bool lacked_memory(const zip_error_t *error) {
    return zip_error_code_zip(error) == ZIP_ER_MEMORY || errno == ENOMEM;
}

bool fault_from_zip(const char *attempt, zip_error_t *error) {
    if (lacked_memory(error))
        return fault_no_memory();
    return fault("cannot %s: %s", attempt, zip_error_strerror(error));
}

/* `room` is the part of the file that earlier members have not claimed, so members cannot share their bytes. */
static bool check_member(const zip_stat_t *status, uint64_t *room) {
    if (status->comp_method != ZIP_CM_STORE && status->comp_method != ZIP_CM_DEFLATE) {
        tn_error_set(TN_ERROR_UNSUPPORTED, "it is compressed by method %d, and not stored or deflated",
                     status->comp_method);
        return false;
    }
    if (status->comp_size > *room)
        return fault("the members claim more bytes than the archive has");
    *room -= status->comp_size;
    uint64_t ratio = status->comp_method == ZIP_CM_DEFLATE ? DEFLATE_LIMIT : 1;
    return status->size / ratio <= status->comp_size ||
           fault("%llu bytes cannot expand to %llu", (unsigned long long)status->comp_size,
                 (unsigned long long)status->size);
}

static bool check_members(zip_t *archive, uint64_t room) {
    for (int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        zip_stat_t status;
        forks_hold();
        bool listed = zip_stat_index(archive, (zip_uint64_t)i, 0, &status) == 0;
        forks_allow();
        if (!listed)
            return fault_from_zip("list the zip archive", zip_get_error(archive));
        if (!check_member(&status, &room))
            return fault_within(status.name);
    }
    return true;
}

/* Takes over a source of this many bytes, or else the error that libzip gave for it. */
static zip_t *open_source(zip_source_t *source, uint64_t bytes, zip_error_t *error) {
    forks_hold();
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, error) : NULL;
    forks_allow();
    if (!archive)
        zip_source_free(source);
    int code = zip_error_code_zip(error);
    if (!archive && !lacked_memory(error) && (code == ZIP_ER_NOZIP || code == ZIP_ER_INCONS))
        fault("the zip archive is cut short, or its directory is damaged");
    else if (!archive)
        fault_from_zip("read the zip archive", error);
    zip_error_fini(error);
    if (!archive || check_members(archive, bytes))
        return archive;
    zip_discard(archive);
    return NULL;
}

/* zip_fdopen would make a descriptor that survives exec, and a FILE whose offset a forked child moves when it exits. */
struct file_source {
    struct input input;
    zip_int64_t position;
    zip_error_t error;
};

static zip_int64_t read_file(struct file_source *file, void *data, zip_uint64_t length) {
    ssize_t count = TEMP_FAILURE_RETRY(pread(file->input.descriptor, data, length, file->position));
    if (count < 0)
        zip_error_set(&file->error, ZIP_ER_READ, errno);
    else
        file->position += count;
    return count;
}

static zip_int64_t seek_file(struct file_source *file, void *data, zip_uint64_t length) {
    zip_int64_t target = zip_source_seek_compute_offset((zip_uint64_t)file->position, (zip_uint64_t)file->input.size,
                                                        data, length, &file->error);
    if (target < 0)
        return -1;
    file->position = target;
    return 0;
}

static zip_int64_t describe_file(const struct file_source *file, zip_stat_t *status) {
    zip_stat_init(status);
    status->size = (zip_uint64_t)file->input.size;
    status->valid = ZIP_STAT_SIZE;
    return sizeof *status;
}

static zip_int64_t serve_file(void *state, void *data, zip_uint64_t length, zip_source_cmd_t command) {
    struct file_source *file = state;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_STAT:
        return describe_file(file, data);
    case ZIP_SOURCE_READ:
        return read_file(file, data, length);
    case ZIP_SOURCE_SEEK:
        return seek_file(file, data, length);
    case ZIP_SOURCE_TELL:
        return file->position;
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&file->error, data, length);
    case ZIP_SOURCE_FREE:
        free(file);
        return 0;
    default:
        return 0;
    }
}

zip_t *archive_open(const struct input *input) {
    struct file_source *file = heap_zeroed(1, sizeof *file);
    if (!file)
        return NULL;
    file->input = *input;
    zip_error_init(&file->error);
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = zip_source_function_create(serve_file, file, &error);
    if (!source)
        free(file);
    return open_source(source, (uint64_t)input->size, &error);
}

zip_t *archive_open_memory(const void *data, size_t bytes) {
    zip_error_t error;
    zip_error_init(&error);
    return open_source(zip_source_buffer_create(data, bytes, 0, &error), bytes, &error);
}

/* ---- Members ---- */

/* check_members has had every name converted, so this does not fail. */
const char *archive_name(zip_t *archive, int64_t index) {
    const char *name = zip_get_name(archive, (zip_uint64_t)index, 0);
    return name ? name : "";
}

static bool fetch_from_member(const struct reader *reader, void *to, int64_t bytes) {
    /* zlib counts in 32 bits. */
    const int64_t most = 1 << 30;
    zip_file_t *file = ((const struct member *)reader->source)->file;
    for (int64_t done = 0; done < bytes;) {
        int64_t count = zip_fread(file, (char *)to + done, (zip_uint64_t)(bytes - done < most ? bytes - done : most));
        if (count < 0)
            return fault_from_zip("read it", zip_file_get_error(file));
        if (count == 0)
            return fault("it is shorter than the archive's directory says");
        done += count;
    }
    return true;
}

bool member_open(struct member *member, zip_t *archive, int64_t index) {
    zip_stat_t status;
    bool listed = zip_stat_index(archive, (zip_uint64_t)index, 0, &status) == 0;
    member->file = listed ? zip_fopen_index(archive, (zip_uint64_t)index, 0) : NULL;
    if (!member->file)
        return fault_from_zip("open it", zip_get_error(archive));
    member->reader = (struct reader){fetch_from_member, member, 0, (int64_t)status.size};
    /* torch.save can be told to leave its checksums zero. */
    member->has_checksum = status.crc != 0;
    return true;
}

bool member_close(struct member *member) {
    reader_is_finished(&member->reader);
    /* libzip compares the checksum when a read meets the end. */
    char extra;
    int64_t count = tn_error() || !member->has_checksum ? 0 : zip_fread(member->file, &extra, 1);
    if (count < 0)
        fault_from_zip("read it", zip_file_get_error(member->file));
    else if (count > 0)
        fault("it is longer than the archive's directory says");
    zip_fclose(member->file);
    return !tn_error();
}
