/* Writing an .npz file. libzip pulls each member through one callback and pushes the archive through another, so only
   one tensor at a time is copied, and the file is replaced as every other is. */
#include "core/heap.h"
#include "io/archive.h"
#include "io/fault.h"
#include "io/json.h"
#include "io/npy.h"
#include "io/output.h"

#include <errno.h>
#include <string.h>
#include <tensor/core.h>
#include <tensor/files.h>
#include <tensor/list.h>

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

struct array_source {
    tn_list *tensors;
    int64_t index;
    struct npy_header header;
    int64_t data_bytes;
    tn_tensor *dense; /* while it is open */
    struct reader unread_header, unread_data;
};

static zip_int64_t open_array(struct array_source *source) {
    tn_scope scope = tn_scope_begin();
    source->dense = tn_scope_end_with(scope, row_major_on_host(tn_list_get(source->tensors, source->index)));
    if (!source->dense)
        return -1;
    source->unread_header = reader_of_memory(source->header.bytes, source->header.length);
    source->unread_data = reader_of_memory(tn_data_ptr(source->dense), source->data_bytes);
    return 0;
}

static zip_int64_t read_array(struct array_source *source, void *data, zip_uint64_t length) {
    struct reader *part = source->unread_header.left > 0 ? &source->unread_header : &source->unread_data;
    int64_t count = length < (uint64_t)part->left ? (int64_t)length : part->left;
    return reader_take(part, data, count, "the array") ? count : -1;
}

static zip_int64_t describe_array(const struct array_source *source, zip_stat_t *status) {
    zip_stat_init(status);
    status->size = (zip_uint64_t)source->header.length + (zip_uint64_t)source->data_bytes;
    /* The format's first day, in local time as it counts, so that the same tensors always give the same bytes. */
    status->mtime = mktime(&(struct tm){.tm_year = 80, .tm_mday = 1, .tm_isdst = -1});
    status->valid = ZIP_STAT_SIZE | ZIP_STAT_MTIME;
    return sizeof *status;
}

static zip_int64_t serve_array(void *state, void *data, zip_uint64_t length, zip_source_cmd_t command) {
    struct array_source *source = state;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
    case ZIP_SOURCE_STAT:
        return describe_array(source, data);
    case ZIP_SOURCE_OPEN:
        return open_array(source);
    case ZIP_SOURCE_READ:
        return read_array(source, data, length);
    case ZIP_SOURCE_CLOSE:
        tn_free(source->dense);
        return 0;
    case ZIP_SOURCE_ERROR:
        return report_failure(data, length);
    default:
        return 0;
    }
}

static bool describe_item(struct array_source *source) {
    tn_tensor *tensor = tn_list_get(source->tensors, source->index);
    if (npy_describe(tensor, &source->header))
        source->data_bytes = row_major_bytes(tensor);
    tn_free(tensor);
    return !tn_error();
}

static void add_member(zip_t *archive, struct array_source *array, const char *name, zip_int32_t method) {
    char *member_name;
    if (strlen(name) + strlen(".npy") > LONGEST_MEMBER_NAME) {
        tn_error_set(TN_ERROR_ARGUMENT, "the name is too long for a zip archive");
        return;
    }
    if (asprintf(&member_name, "%s.npy", name) < 0) {
        fault_no_memory();
        return;
    }
    zip_source_t *source = zip_source_function(archive, serve_array, array);
    zip_int64_t index = source ? zip_file_add(archive, member_name, source, ZIP_FL_ENC_UTF_8) : -1;
    free(member_name);
    if (index < 0)
        zip_source_free(source);
    if (index < 0 && zip_error_code_zip(zip_get_error(archive)) == ZIP_ER_EXISTS)
        tn_error_set(TN_ERROR_ARGUMENT, "the name is used twice");
    else if (index < 0 || zip_set_file_compression(archive, (zip_uint64_t)index, method, DEFLATE_LEVEL) != 0)
        fault_from_zip("add it to the archive", zip_get_error(archive));
}

static bool add_members(zip_t *archive, tn_list *tensors, struct array_source *arrays, zip_int32_t method) {
    long long unnamed = 0;
    for (int64_t i = 0; i < tn_list_size(tensors) && !tn_error(); i++) {
        char numbered[32];
        const char *name = tn_list_name(tensors, i);
        if (!name) {
            snprintf(numbered, sizeof numbered, "arr_%lld", unnamed++);
            name = numbered;
        }
        arrays[i] = (struct array_source){.tensors = tensors, .index = i};
        if (require_utf8(name, "the name") && describe_item(&arrays[i]))
            add_member(archive, &arrays[i], name, method);
        fault_within(name);
    }
    return !tn_error();
}

/* ---- The archive ---- */

static zip_int64_t seek_output(struct output *output, const zip_source_args_seek_t *target) {
    return fseeko(output->file, target->offset, target->whence) == 0 || fault_from_system("write the file") ? 0 : -1;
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
        return output_write(output, data, (int64_t)length) ? (zip_int64_t)length : -1;
    case ZIP_SOURCE_SEEK_WRITE:
        return seek_output(output, data);
    case ZIP_SOURCE_TELL_WRITE:
        return ftello(output->file);
    case ZIP_SOURCE_ERROR:
        return report_failure(data, length);
    default:
        return 0;
    }
}

static zip_t *archive_on(struct output *output) {
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = zip_source_function_create(serve_output, output, &error);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_CREATE, &error) : NULL;
    if (!archive) {
        zip_source_free(source);
        fault_from_zip("start the archive", &error);
    }
    zip_error_fini(&error);
    return archive;
}

static void write_archive(struct output *output, tn_list *tensors, zip_int32_t method) {
    int64_t count = tn_list_size(tensors);
    if (count <= 0) {
        /* libzip writes nothing for an empty archive, which is just the record that ends its directory. */
        static const char end_record[22] = "PK\5\6";
        output_write(output, end_record, sizeof end_record);
        return;
    }
    struct array_source *arrays = heap_zeroed((size_t)count, sizeof *arrays);
    zip_t *archive = arrays ? archive_on(output) : NULL;
    if (archive && !(add_members(archive, tensors, arrays, method) && zip_close(archive) == 0)) {
        fault_from_zip("write the archive", zip_get_error(archive));
        zip_discard(archive);
    }
    free(arrays);
}

static tn_status save_npz(const char *caller, tn_list *tensors, const char *path, zip_int32_t method) {
    struct file_call call;
    if (!file_call_begin(&call, caller, path))
        return tn_error_code();
    struct output output;
    if (output_begin(&output, path)) {
        write_archive(&output, tensors, method);
        output_end(&output);
    }
    return file_call_end(&call);
}

tn_status tn_save_npz(tn_list *tensors, const char *path) {
    return save_npz("save_npz", tensors, path, ZIP_CM_STORE);
}

tn_status tn_save_npz_compressed(tn_list *tensors, const char *path) {
    return save_npz("save_npz_compressed", tensors, path, ZIP_CM_DEFLATE);
}
