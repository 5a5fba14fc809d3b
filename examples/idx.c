/* An IDX file is two zero bytes, a type, a count of dimensions, each size in 32 big-endian bits, and the data.
   zlib reads it whether or not it is gzipped. */
#include "idx.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { UNSIGNED_BYTES = 0x08 };

struct source {
    gzFile file;
    char *path;
};

static void fail(const struct source *source, const char *problem) {
    tn_error_set(TN_ERROR_IO, "%s: %s", source->path, problem);
}

static struct source source_open(const char *folder, const char *name) {
    const char *suffixes[] = {"", ".gz"};
    for (int i = 0; i < 2; i++) {
        struct source source;
        if (asprintf(&source.path, "%s/%s%s", folder, name, suffixes[i]) < 0)
            break;
        source.file = gzopen(source.path, "rb");
        if (source.file)
            return source;
        free(source.path);
        if (errno != ENOENT)
            break;
    }
    tn_error_set(TN_ERROR_IO, "cannot open %s/%s or %s.gz: %s", folder, name, name, strerror(errno));
    return (struct source){0};
}

static void check_stream(const struct source *source) {
    int code;
    const char *message = gzerror(source->file, &code);
    if (code == Z_BUF_ERROR)
        fail(source, "the file is cut off");
    else if (code != Z_OK)
        tn_error_set(TN_ERROR_IO, "%s", message); /* zlib starts it with the path */
}

static void read_bytes(const struct source *source, void *bytes, size_t count) {
    if (!tn_error() && gzfread(bytes, 1, count, source->file) < count) {
        check_stream(source);
        fail(source, "the file is cut off");
    }
}

static int64_t read_word(const struct source *source) {
    uint8_t bytes[4] = {0};
    read_bytes(source, bytes, sizeof bytes);
    return (int64_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

static tn_dims read_shape(const struct source *source, tn_dims item_shape) {
    tn_dims shape = {.count = 1 + item_shape.count};
    bool fits = read_word(source) == (UNSIGNED_BYTES << 8 | shape.count);
    for (int64_t d = 0; fits && d < shape.count; d++) {
        shape.at[d] = read_word(source);
        fits = d == 0 ? shape.at[d] > 0 : shape.at[d] == item_shape.at[d - 1];
    }
    if (!fits)
        tn_error_set(TN_ERROR_IO, "%s: not an IDX file of bytes with items of shape %s", source->path,
                     tn_dims_text(item_shape).text);
    return shape;
}

static tn_tensor *read_data(const struct source *source, tn_dims shape) {
    tn_tensor *data = tn_empty(shape, TN_UINT8, tn_cpu());
    if (!data) {
        tn_error_clear();
        tn_error_set(TN_ERROR_IO, "%s: no memory for the %s bytes that its header claims", source->path,
                     tn_dims_text(shape).text);
        return NULL;
    }
    read_bytes(source, tn_data_ptr(data), (size_t)tn_numel(data));
    /* Reading on makes zlib test its checksum, or miss it, once it has forgotten that it saw the end of the file. */
    gzclearerr(source->file);
    if (gzgetc(source->file) != -1)
        fail(source, "the file is longer than its header says");
    check_stream(source);
    return data;
}

tn_tensor *idx_read(const char *folder, const char *name, tn_dims item_shape) {
    struct source source = source_open(folder, name);
    if (!source.file)
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_dims shape = read_shape(&source, item_shape);
    tn_tensor *data = tn_error() ? NULL : read_data(&source, shape);
    gzclose(source.file);
    free(source.path);
    return tn_scope_end_with(scope, tn_error() ? NULL : data);
}
