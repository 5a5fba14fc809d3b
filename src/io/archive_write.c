/* Writing a zip archive. libzip pulls each member through one callback and pushes the archive through another, so only
   one tensor at a time is copied, and the file is replaced as every other is.

   libzip converts dates under the C library's lock on the time zone, which a forked child could find taken. So forks
   are held while it writes, and allowed again in the callbacks that take long or call the library. */
#include "core/fork.h"
#include "core/heap.h"
#include "io/archive.h"
#include "io/fault.h"

#include <errno.h>
#include <string.h>
#include <tensor/core.h>
#include <unistd.h>

/* zlib's default, which NumPy uses. libzip's own is 9, which is several times slower. */
enum { DEFLATE_LEVEL = 6, LONGEST_MEMBER_NAME = 65535 };

/* A callback that fails has recorded our own error, which comes first, so libzip needs no detail. */
static zip_int64_t report_failure(void *data, zip_uint64_t length) {
    zip_error_t error;
    zip_error_init(&error);
    zip_error_set(&error, ZIP_ER_READ, ENOENT);
    return zip_error_to_data(&error, data, length);
}

/* ---- A member ---- */

struct contents {
    tn_tensor *tensor;
    tn_tensor *dense; /* while it is open */
    struct reader unread_head, unread_data;
    int64_t head_bytes, data_bytes;
    time_t date;
    char head[];
};

static zip_int64_t open_contents(struct contents *contents) {
    contents->unread_head = reader_of_memory(contents->head, contents->head_bytes);
    if (!contents->tensor)
        return 0;
    forks_allow();
    tn_scope scope = tn_scope_begin();
    contents->dense = tn_scope_end_with(scope, row_major_on_host(contents->tensor));
    if (contents->dense)
        contents->unread_data = reader_of_memory(tn_data_ptr(contents->dense), contents->data_bytes);
    forks_hold();
    return contents->dense ? 0 : -1;
}

static zip_int64_t close_contents(const struct contents *contents) {
    forks_allow();
    tn_free(contents->dense);
    forks_hold();
    return 0;
}

static zip_int64_t read_contents(struct contents *contents, void *data, zip_uint64_t length) {
    struct reader *part = contents->unread_head.left > 0 ? &contents->unread_head : &contents->unread_data;
    int64_t count = length < (uint64_t)part->left ? (int64_t)length : part->left;
    return reader_take(part, data, count, "the member") ? count : -1;
}

static zip_int64_t describe_contents(const struct contents *contents, zip_stat_t *status) {
    zip_stat_init(status);
    status->size = (zip_uint64_t)contents->head_bytes + (zip_uint64_t)contents->data_bytes;
    status->mtime = contents->date;
    status->valid = ZIP_STAT_SIZE | ZIP_STAT_MTIME;
    return sizeof *status;
}

static zip_int64_t serve_contents(void *state, void *data, zip_uint64_t length, zip_source_cmd_t command) {
    struct contents *contents = state;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
    case ZIP_SOURCE_STAT:
        return describe_contents(contents, data);
    case ZIP_SOURCE_OPEN:
        return open_contents(contents);
    case ZIP_SOURCE_READ:
        return read_contents(contents, data, length);
    case ZIP_SOURCE_CLOSE:
        return close_contents(contents);
    case ZIP_SOURCE_ERROR:
        return report_failure(data, length);
    case ZIP_SOURCE_FREE:
        free(contents);
        return 0;
    default:
        return 0;
    }
}

static zip_source_t *source_of(const struct new_archive *archive, const void *head, int64_t head_bytes,
                               tn_tensor *tensor) {
    int64_t data_bytes = tensor ? row_major_bytes(tensor) : 0;
    struct contents *contents = tn_error() ? NULL : heap_zeroed(1, sizeof *contents + (size_t)head_bytes);
    if (!contents)
        return NULL;
    *contents =
        (struct contents){.tensor = tensor, .head_bytes = head_bytes, .data_bytes = data_bytes, .date = archive->date};
    if (head_bytes > 0)
        memcpy(contents->head, head, (size_t)head_bytes);
    zip_source_t *source = zip_source_function(archive->zip, serve_contents, contents);
    if (!source)
        free(contents);
    return source;
}

bool archive_add(struct new_archive *archive, const char *name, const void *head, int64_t head_bytes, tn_tensor *tensor,
                 bool deflate) {
    zip_t *zip = archive->zip;
    if (strlen(name) > LONGEST_MEMBER_NAME)
        tn_error_set(TN_ERROR_ARGUMENT, "the name is too long for a zip archive");
    zip_source_t *source = source_of(archive, head, head_bytes, tensor);
    zip_int64_t index = source ? zip_file_add(zip, name, source, ZIP_FL_ENC_UTF_8) : -1;
    zip_int32_t method = deflate ? ZIP_CM_DEFLATE : ZIP_CM_STORE;
    if (index < 0)
        zip_source_free(source);
    if (index < 0 && zip_error_code_zip(zip_get_error(zip)) == ZIP_ER_EXISTS)
        tn_error_set(TN_ERROR_ARGUMENT, "the name is used twice");
    else if (index < 0 || zip_set_file_compression(zip, (zip_uint64_t)index, method, DEFLATE_LEVEL) != 0)
        fault_from_zip("add it to the archive", zip_get_error(zip));
    return !tn_error();
}

/* ---- The archive ---- */

static zip_int64_t write_output(struct output *output, const void *data, zip_uint64_t length) {
    forks_allow();
    bool done = output_write(output, data, (int64_t)length);
    forks_hold();
    return done ? (zip_int64_t)length : -1;
}

static zip_int64_t seek_output(struct output *output, const zip_source_args_seek_t *target) {
    forks_allow();
    bool done = lseek(output->file, target->offset, target->whence) >= 0 || fault_from_system("write the file");
    forks_hold();
    return done ? 0 : -1;
}

static zip_int64_t serve_output(void *state, void *data, zip_uint64_t length, zip_source_cmd_t command) {
    struct output *output = state;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT:
        /* With the ENOENT of report_failure, this says that the archive does not exist yet. */
        return -1;
    case ZIP_SOURCE_WRITE:
        return write_output(output, data, length);
    case ZIP_SOURCE_SEEK_WRITE:
        return seek_output(output, data);
    case ZIP_SOURCE_TELL_WRITE:
        return lseek(output->file, 0, SEEK_CUR);
    case ZIP_SOURCE_ERROR:
        return report_failure(data, length);
    default:
        return 0;
    }
}

bool archive_begin(struct new_archive *archive, const char *path) {
    if (!output_begin(&archive->output, path))
        return false;
    /* The format's first day, in local time as it counts. */
    forks_hold();
    archive->date = mktime(&(struct tm){.tm_year = 80, .tm_mday = 1, .tm_isdst = -1});
    forks_allow();
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = zip_source_function_create(serve_output, &archive->output, &error);
    archive->zip = source ? zip_open_from_source(source, ZIP_CREATE, &error) : NULL;
    if (!archive->zip) {
        zip_source_free(source);
        fault_from_zip("start the archive", &error);
        output_end(&archive->output);
    }
    zip_error_fini(&error);
    return archive->zip != NULL;
}

static bool write_members(zip_t *zip) {
    forks_hold();
    bool done = zip_close(zip) == 0;
    forks_allow();
    return done;
}

/* This closes any member that a failure left open. */
static void discard(zip_t *zip) {
    forks_hold();
    zip_discard(zip);
    forks_allow();
}

bool archive_end(struct new_archive *archive) {
    /* libzip writes nothing for an empty archive, which is just the record that ends its directory. */
    static const char end_record[22] = "PK\5\6";
    if (zip_get_num_entries(archive->zip, 0) == 0) {
        output_write(&archive->output, end_record, sizeof end_record);
        discard(archive->zip);
    } else if (tn_error() || !write_members(archive->zip)) {
        fault_from_zip("write the archive", zip_get_error(archive->zip));
        discard(archive->zip);
    }
    return output_end(&archive->output);
}
