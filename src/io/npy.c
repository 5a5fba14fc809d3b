/* Reading and writing .npy files. */
#include "io/npy.h"
#include "io/fault.h"
#include "io/load.h"
#include "io/output.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <tensor/autograd.h>
#include <tensor/core.h>
#include <tensor/files.h>
#include <tensor/shape.h>

enum { MAGIC_LENGTH = sizeof NPY_MAGIC - 1, LARGEST_NPY_HEADER = 65535, DATA_ALIGNMENT = 64 };

/* ---- Dtypes ---- */

static const char *const codes[] = {
    [TN_BOOL] = "b1",    [TN_UINT8] = "u1",     [TN_INT8] = "i1",        [TN_INT16] = "i2",
    [TN_INT32] = "i4",   [TN_INT64] = "i8",     [TN_FLOAT16] = "f2",     [TN_FLOAT32] = "f4",
    [TN_FLOAT64] = "f8", [TN_COMPLEX64] = "c8", [TN_COMPLEX128] = "c16",
};
enum { CODE_COUNT = sizeof codes / sizeof *codes };

tn_dtype numpy_dtype(const char *code) {
    for (int dtype = 0; dtype < CODE_COUNT; dtype++)
        if (codes[dtype] && strcmp(codes[dtype], code) == 0)
            return (tn_dtype)dtype;
    return TN_DTYPE_AUTO;
}

bool numpy_refuse_dtype(const char *code) {
    static const struct {
        const char *start, *name;
    } others[] = {
        {"u2", "uint16"},      {"u4", "uint32"},    {"u8", "uint64"},     {"f16", "float128"},
        {"c32", "complex256"}, {"O", "object"},     {"U", "str"},         {"S", "bytes"},
        {"V", "void"},         {"M", "datetime64"}, {"m", "timedelta64"},
    };
    const char *name = "unknown";
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (strncmp(code, others[i].start, strlen(others[i].start)) == 0)
            name = others[i].name;
    tn_error_set(TN_ERROR_DTYPE, "the dtype %s (%.20s) is not supported", name, code);
    return false;
}

/* ---- The header. Each function moves `*at` past what it accepts. ---- */

static bool accept(const char **at, const char *token) {
    *at += strspn(*at, " \t\r\n");
    bool found = strncmp(*at, token, strlen(token)) == 0;
    if (found)
        *at += strlen(token);
    return found;
}

struct word {
    char text[32];
};

static bool accept_string(const char **at, struct word *word) {
    if (!accept(at, "'") && !accept(at, "\""))
        return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end)
        return false;
    snprintf(word->text, sizeof word->text, "%.*s", (int)(end - *at), *at);
    *at = end + 1;
    return true;
}

static bool accept_descr(const char **at, struct numpy_layout *layout) {
    if (accept(at, "[")) {
        tn_error_set(TN_ERROR_DTYPE, "the structured dtype [%.*s is not supported", (int)strcspn(*at, "]") + 1, *at);
        return false;
    }
    struct word descr;
    if (!accept_string(at, &descr))
        return false;
    const char *code = descr.text + (*descr.text && strchr("<>|=", *descr.text));
    layout->big_endian = *descr.text == '>';
    layout->dtype = numpy_dtype(code);
    return layout->dtype || numpy_refuse_dtype(code);
}

static bool accept_order(const char **at, struct numpy_layout *layout) {
    layout->fortran_order = accept(at, "True");
    return layout->fortran_order || accept(at, "False");
}

static bool accept_shape(const char **at, struct numpy_layout *layout) {
    if (!accept(at, "("))
        return false;
    while (!accept(at, ")")) {
        char *end;
        errno = 0;
        int64_t size = strtoll(*at, &end, 10);
        if (end == *at || errno || !shape_append(&layout->shape, size))
            return false;
        /* Python 2 wrote an L after some integers. */
        *at = end + (*end == 'L');
        if (!accept(at, ","))
            return accept(at, ")");
    }
    return true;
}

static const struct {
    const char *key;
    bool (*accept_value)(const char **at, struct numpy_layout *layout);
} members[] = {{"descr", accept_descr}, {"fortran_order", accept_order}, {"shape", accept_shape}};
enum { MEMBER_COUNT = sizeof members / sizeof *members };

static bool accept_member(const char **at, struct numpy_layout *layout, bool *seen) {
    struct word key;
    if (!accept_string(at, &key) || !accept(at, ":"))
        return false;
    for (int i = 0; i < MEMBER_COUNT; i++) {
        if (!seen[i] && strcmp(key.text, members[i].key) == 0) {
            seen[i] = true;
            return members[i].accept_value(at, layout);
        }
    }
    return false;
}

static bool accept_header(const char **at, struct numpy_layout *layout) {
    bool seen[MEMBER_COUNT] = {false};
    for (int i = 0; i < MEMBER_COUNT; i++)
        if (!accept(at, i == 0 ? "{" : ",") || !accept_member(at, layout, seen))
            return false;
    accept(at, ",");
    return accept(at, "}");
}

/* ---- Reading ---- */

tn_tensor *numpy_take_array(struct reader *reader, const struct numpy_layout *layout) {
    tn_dims stored = layout->shape;
    for (int64_t d = 0; layout->fortran_order && d < stored.count; d++)
        stored.at[d] = layout->shape.at[stored.count - 1 - d];
    tn_tensor *tensor = reader_take_tensor(reader, stored, layout->dtype, layout->big_endian);
    return layout->fortran_order ? tn_detach(tn_reverse_dims(tensor)) : tensor;
}

/* Version 2 has a longer length, and version 3 allows UTF-8, which only the dtypes that we refuse can hold. */
static char *take_header(struct reader *reader) {
    uint8_t start[MAGIC_LENGTH + 2];
    if (!reader_take(reader, start, sizeof start, "the .npy header"))
        return NULL;
    int major = start[MAGIC_LENGTH], minor = start[MAGIC_LENGTH + 1];
    uint32_t length = 0;
    if (memcmp(start, NPY_MAGIC, MAGIC_LENGTH) != 0)
        fault("it is not an .npy file");
    else if (major < 1 || major > 3 || minor != 0)
        tn_error_set(TN_ERROR_UNSUPPORTED, "version %d.%d of the .npy format is not supported", major, minor);
    else if (reader_take(reader, &length, major == 1 ? 2 : 4, "the .npy header"))
        return reader_take_text(reader, length, LARGEST_NPY_HEADER, "the .npy header");
    return NULL;
}

tn_tensor *npy_take(struct reader *reader) {
    char *header = take_header(reader);
    const char *at = header;
    struct numpy_layout layout = {0};
    if (header && !accept_header(&at, &layout))
        fault("the .npy header is malformed at its byte %td", at - header);
    free(header);
    return tn_error() ? NULL : numpy_take_array(reader, &layout);
}

static bool starts_an_array(struct reader reader) {
    char magic[MAGIC_LENGTH];
    return reader.left >= MAGIC_LENGTH && reader_take(&reader, magic, MAGIC_LENGTH, "it") &&
           memcmp(magic, NPY_MAGIC, MAGIC_LENGTH) == 0;
}

/* Each np.save to an open file appends an array. */
bool read_npy(const struct load *load, const struct input *input) {
    struct reader reader = reader_of_input(input, 0);
    while (!tn_error() && starts_an_array(reader)) {
        tn_scope scope = tn_scope_begin();
        load_add(load, NULL, npy_take(&reader));
        tn_scope_end(scope);
    }
    return !tn_error() && reader_is_finished(&reader);
}

/* ---- Writing ---- */

bool npy_describe(tn_tensor *tensor, struct npy_header *header) {
    if (!can_be_saved(tensor))
        return false;
    tn_dtype dtype = tn_tensor_dtype(tensor);
    if ((int)dtype >= CODE_COUNT || !codes[dtype]) {
        tn_error_set(TN_ERROR_DTYPE, "NumPy has no %s", tn_dtype_name(dtype));
        return false;
    }
    enum { PREFIX = MAGIC_LENGTH + 4 };
    tn_text sizes = tn_dims_text(tn_shape(tensor));
    int length = PREFIX + snprintf(header->bytes + PREFIX, sizeof header->bytes - PREFIX,
                                   "{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                                   tn_dtype_size(dtype) == 1 ? '|' : '<', codes[dtype], (int)strlen(sizes.text) - 2,
                                   sizes.text + 1, tn_dim(tensor) == 1 ? "," : "");
    int padded = (length / DATA_ALIGNMENT + 1) * DATA_ALIGNMENT;
    memset(header->bytes + length, ' ', (size_t)(padded - length));
    header->bytes[padded - 1] = '\n';
    const uint8_t version_and_length[] = {1, 0, (uint8_t)(padded - PREFIX), (uint8_t)((padded - PREFIX) >> 8)};
    memcpy(header->bytes, NPY_MAGIC, MAGIC_LENGTH);
    memcpy(header->bytes + MAGIC_LENGTH, version_and_length, sizeof version_and_length);
    header->length = padded;
    return true;
}

tn_status tn_save_npy(tn_tensor *tensor, const char *path) {
    struct file_call call;
    if (!file_call_begin(&call, "save_npy", path))
        return tn_error_code();
    struct npy_header header;
    struct output output;
    if (npy_describe(tensor, &header) && output_begin(&output, path)) {
        output_write(&output, header.bytes, header.length);
        output_write_tensor(&output, tensor);
        output_end(&output);
    }
    return file_call_end(&call);
}
