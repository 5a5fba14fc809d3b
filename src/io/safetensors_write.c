/* Writing a safetensors file. The header keeps the list's order. The data has the widest dtypes first, which aligns
   every tensor, since the format allows no padding between them. */
#include "io/fault.h"
#include "io/json.h"
#include "io/metadata.h"
#include "io/output.h"
#include "io/safetensors.h"

#include <stdlib.h>
#include <string.h>
#include <tensor/core.h>
#include <tensor/list.h>

/* The header is padded with spaces so that the data starts on a cache line. */
enum { WIDEST_ELEMENT = 8, DATA_ALIGNMENT = 64 };

const char *safetensors_dtype_name(tn_dtype dtype) {
    static const char *const names[] = {
        [TN_BOOL] = "BOOL",   [TN_UINT8] = "U8",    [TN_INT8] = "I8",       [TN_INT16] = "I16",
        [TN_INT32] = "I32",   [TN_INT64] = "I64",   [TN_FLOAT16] = "F16",   [TN_BFLOAT16] = "BF16",
        [TN_FLOAT32] = "F32", [TN_FLOAT64] = "F64", [TN_COMPLEX64] = "C64",
    };
    return (size_t)dtype < sizeof names / sizeof *names ? names[dtype] : NULL;
}

static void check_item(const char *name, tn_tensor *tensor, json_t *names) {
    if (strcmp(name, SAFETENSORS_METADATA) == 0)
        tn_error_set(TN_ERROR_ARGUMENT, "the format keeps this name for itself");
    else if (can_be_saved(tensor) && !safetensors_dtype_name(tn_tensor_dtype(tensor)))
        tn_error_set(TN_ERROR_DTYPE, "safetensors has no %s", tn_dtype_name(tn_tensor_dtype(tensor)));
    else if (require_utf8(name, "the name"))
        put_json_once(names, name, json_null());
}

bool safetensors_check(tn_list *tensors) {
    json_t *names = json_object();
    for (int64_t i = 0; i < tn_list_size(tensors) && !tn_error(); i++) {
        const char *name = tn_list_name(tensors, i);
        if (!name) {
            tn_error_set(TN_ERROR_ARGUMENT, "item %lld has no name", (long long)i);
            break;
        }
        tn_tensor *tensor = tn_list_get(tensors, i);
        check_item(name, tensor, names);
        fault_within(name);
        tn_free(tensor);
    }
    json_decref(names);
    return !tn_error();
}

/* The part of a list that goes into one file. */
struct run {
    tn_list *tensors;
    int64_t begin, end;
};

/* Calls `visit` for each item in the order of the data, until one fails. */
static void in_data_order(struct run run, void (*visit)(const char *name, tn_tensor *tensor, void *data), void *data) {
    for (size_t width = WIDEST_ELEMENT; width > 0; width /= 2) {
        for (int64_t i = run.begin; i < run.end && !tn_error(); i++) {
            tn_tensor *tensor = tn_list_get(run.tensors, i);
            if (tn_dtype_size(tn_tensor_dtype(tensor)) == width)
                visit(tn_list_name(run.tensors, i), tensor, data);
            tn_free(tensor);
        }
    }
}

struct header {
    json_t *members;
    int64_t data_bytes;
};

static json_t *shape_to_json(tn_dims shape) {
    json_t *sizes = json_array();
    for (int64_t d = 0; d < shape.count; d++) {
        if (json_array_append_new(sizes, json_integer(shape.at[d])) != 0) {
            json_decref(sizes);
            return NULL;
        }
    }
    return sizes;
}

static void describe_tensor(const char *name, tn_tensor *tensor, void *data) {
    struct header *header = data;
    json_int_t begin = header->data_bytes;
    if (__builtin_add_overflow(begin, row_major_bytes(tensor), &header->data_bytes))
        fault("the tensors are too large for one file");
    put_json(header->members, name,
             json_pack("{s:s, s:o, s:[II]}", "dtype", safetensors_dtype_name(tn_tensor_dtype(tensor)), "shape",
                       shape_to_json(tn_shape(tensor)), "data_offsets", begin, (json_int_t)header->data_bytes));
}

/* json_copy leaves out the members that it has no memory for. */
static json_t *copy_of(json_t *object) {
    json_t *copy = json_object();
    if (json_object_update(copy, object) == 0)
        return copy;
    json_decref(copy);
    return NULL;
}

static char *header_text(struct run run, tn_metadata *metadata) {
    struct header header = {.members = json_object()};
    json_t *strings = metadata ? metadata_strings(metadata, "metadata") : NULL;
    /* Jansson marks an object while it dumps it, so threads that share the metadata need a copy each. */
    if (json_object_size(strings) > 0)
        put_json(header.members, SAFETENSORS_METADATA, copy_of(strings));
    /* A member keeps its place when its value is replaced. */
    for (int64_t i = run.begin; i < run.end; i++)
        put_json(header.members, tn_list_name(run.tensors, i), json_null());
    in_data_order(run, describe_tensor, &header);
    char *text = dump_json(header.members, JSON_COMPACT, "the header");
    json_decref(header.members);
    return text;
}

static void write_header(struct output *output, const char *text) {
    char spaces[DATA_ALIGNMENT];
    memset(spaces, ' ', sizeof spaces);
    int64_t length = (int64_t)strlen(text), padded = length;
    while (((int64_t)sizeof padded + padded) % DATA_ALIGNMENT != 0 && padded < LARGEST_HEADER)
        padded++;
    output_write(output, &padded, sizeof padded);
    output_write(output, text, length);
    output_write(output, spaces, padded - length);
}

static void write_elements(const char *name, tn_tensor *tensor, void *output) {
    output_write_tensor(output, tensor);
    fault_within(name);
}

bool safetensors_write(tn_list *tensors, int64_t begin, int64_t end, const char *path, tn_metadata *metadata) {
    struct run run = {tensors, begin, end};
    struct output output;
    char *header = header_text(run, metadata);
    if (header && output_begin(&output, path)) {
        write_header(&output, header);
        in_data_order(run, write_elements, &output);
        output_end(&output);
    }
    free(header);
    return !tn_error();
}

tn_status tn_save_safetensors(tn_list *tensors, const char *path, tn_metadata *metadata) {
    struct file_call call;
    if (!file_call_begin(&call, "save_safetensors", path))
        return tn_error_code();
    if (safetensors_check(tensors))
        safetensors_write(tensors, 0, tn_list_size(tensors), path, metadata);
    return file_call_end(&call);
}
