/* Sequences of handles, and strings as handles. */
#include "rpc/values.h"
#include "core/caller.h"
#include "rpc/rref.h"

#include <inttypes.h>

static void values_destroy(void *data) {
    struct values *values = data;
    for (int64_t i = 0; i < values->count; i++)
        tn_free(values->handles[i]);
    free(values->handles);
    free(values);
}

static const tn_object_type values_type = {sizeof values_type, "RPC values", values_destroy};
static const tn_object_type text_type = {sizeof text_type, "an RPC string", free};

struct values *values_of(tn_rpc_values *values, const char *caller) {
    static struct values none;
    return values ? tn_object_data(values, &values_type, caller) : &none;
}

tn_rpc_kind kind_of(const void *handle) {
    if (!handle)
        return TN_RPC_NONE;
    if (tn_handle_is_tensor(handle))
        return TN_RPC_TENSOR;
    if (tn_handle_is_list(handle))
        return TN_RPC_LIST;
    if (tn_handle_has_type(handle, &text_type))
        return TN_RPC_STRING;
    return tn_handle_has_type(handle, &rref_type) ? TN_RPC_RREF : TN_RPC_OBJECT;
}

const char *text_of(tn_rpc_text *text) {
    return tn_object_data(text, &text_type, "rpc_get_string");
}

/* ---- Making ---- */

tn_rpc_text *tn_rpc_string(const char *text) {
    if (!text)
        tn_error_set(TN_ERROR_ARGUMENT, "rpc_string: the text is NULL");
    char *copy = tn_error() ? NULL : heap_string(text);
    return copy ? tn_object_new(&text_type, copy) : NULL;
}

tn_rpc_values *tn_rpc_values_new(void) {
    struct values *values = tn_error() ? NULL : heap_zeroed(1, sizeof *values);
    return values ? tn_object_new(&values_type, values) : NULL;
}

tn_status tn_rpc_values_append(tn_rpc_values *handle, void *value) {
    NAME_HANDLE_ERRORS();
    struct values *values = tn_error() ? NULL : tn_object_data(handle, &values_type, "rpc_values_append");
    void **handles = values ? heap_reserve(values->handles, &values->capacity, values->count + 1, sizeof value) : NULL;
    if (!handles)
        return tn_error_code();
    values->handles = handles;
    handles[values->count] = tn_keep(tn_ref(value));
    values->count += !tn_error();
    return tn_error_code();
}

tn_rpc_values *tn_rpc_values_from(void *const *handles, int64_t count) {
    NAME_HANDLE_ERRORS();
    if (count < 0 || (count > 0 && !handles)) {
        tn_error_set(TN_ERROR_ARGUMENT, "rpc_values_from: cannot take %" PRId64 " handles from %p", count,
                     (const void *)handles);
        return NULL;
    }
    tn_rpc_values *values = tn_rpc_values_new();
    for (int64_t i = 0; i < count && !tn_error(); i++)
        tn_rpc_values_append(values, handles[i]);
    if (!tn_error())
        return values;
    tn_free(values);
    return NULL;
}

/* ---- Reading ---- */

int64_t tn_rpc_values_size(tn_rpc_values *handle) {
    const struct values *values = values_of(handle, "rpc_values_size");
    return values ? values->count : -1;
}

static void *const *place_of(tn_rpc_values *handle, int64_t index, const char *caller) {
    const struct values *values = values_of(handle, caller);
    if (!values)
        return NULL;
    if (index >= -values->count && index < values->count)
        return &values->handles[index < 0 ? index + values->count : index];
    tn_error_set(TN_ERROR_INDEX, "%s: index %" PRId64 " is out of range for %" PRId64 " values", caller, index,
                 values->count);
    return NULL;
}

/* The values' own handle. */
static void *borrow(tn_rpc_values *values, int64_t index, tn_rpc_kind kind, const char *caller) {
    static const char *const names[] = {"NULL", "a tensor", "a list", "a string", "a remote reference", "an object"};
    void *const *place = place_of(values, index, caller);
    if (place && kind_of(*place) == kind)
        return *place;
    if (place)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: value %" PRId64 " is %s, not %s", caller, index, names[kind_of(*place)],
                     names[kind]);
    return NULL;
}

tn_rpc_kind tn_rpc_get_kind(tn_rpc_values *values, int64_t index) {
    void *const *place = place_of(values, index, "rpc_get_kind");
    return place ? kind_of(*place) : TN_RPC_NONE;
}

void *tn_rpc_get(tn_rpc_values *values, int64_t index) {
    void *const *place = place_of(values, index, "rpc_get");
    return place ? tn_ref(*place) : NULL;
}

tn_tensor *tn_rpc_get_tensor(tn_rpc_values *values, int64_t index) {
    return tn_ref(borrow(values, index, TN_RPC_TENSOR, "rpc_get_tensor"));
}

tn_list *tn_rpc_get_list(tn_rpc_values *values, int64_t index) {
    return tn_ref(borrow(values, index, TN_RPC_LIST, "rpc_get_list"));
}

tn_rref *tn_rpc_get_rref(tn_rpc_values *values, int64_t index) {
    return tn_ref(borrow(values, index, TN_RPC_RREF, "rpc_get_rref"));
}

const char *tn_rpc_get_string(tn_rpc_values *values, int64_t index) {
    return text_of(borrow(values, index, TN_RPC_STRING, "rpc_get_string"));
}

int64_t tn_rpc_get_int(tn_rpc_values *values, int64_t index) {
    return tn_item_int(borrow(values, index, TN_RPC_TENSOR, "rpc_get_int"));
}

double tn_rpc_get_float(tn_rpc_values *values, int64_t index) {
    return tn_item(borrow(values, index, TN_RPC_TENSOR, "rpc_get_float"));
}
