/* What datasets, samplers and loaders share. */
#include "data/support.h"
#include "core/handle.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/error.h>
#include <tensor/list.h>

bool check_at_least(int64_t value, int64_t least, const char *name, const char *caller) {
    if (value < least)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `%s` must be at least %" PRId64 ", but is %" PRId64, caller, name, least,
                     value);
    return !tn_error();
}

bool check_range(int64_t value, int64_t least, int64_t most, const char *name, const char *caller) {
    if (value < least || value > most)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `%s` must be from %" PRId64 " to %" PRId64 ", but is %" PRId64, caller,
                     name, least, most, value);
    return !tn_error();
}

bool check_nesting(int depth, const char *caller) {
    if (depth > MAX_NESTING)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: datasets and samplers nest at most %d deep", caller, MAX_NESTING);
    return !tn_error();
}

bool check_index_vector(tn_tensor *indices, const char *caller) {
    if (!handle_use(indices, KIND_TENSOR, caller))
        return false;
    tn_dtype dtype = tn_tensor_dtype(indices);
    if (dtype < TN_UINT8 || dtype > TN_INT64)
        tn_error_set(TN_ERROR_DTYPE, "%s: indices must be integers, but are %s", caller, tn_dtype_name(dtype));
    else if (tn_dim(indices) != 1)
        tn_error_set(TN_ERROR_SHAPE, "%s: indices must be a vector, but have shape %s", caller,
                     tn_dims_text(tn_shape(indices)).text);
    return !tn_error();
}

bool check_indices_below(tn_tensor *indices, int64_t length, const char *caller) {
    if (tn_error())
        return false;
    const int64_t *values = tn_data_ptr(indices);
    for (int64_t i = 0, count = tn_numel(indices); i < count; i++) {
        if (values[i] < 0 || values[i] >= length) {
            tn_error_set(TN_ERROR_INDEX, "%s: index %" PRId64 " is out of range for a dataset of %" PRId64 " items",
                         caller, values[i], length);
            return false;
        }
    }
    return true;
}

tn_tensor *copy_indices(tn_tensor *indices, const char *caller) {
    if (!check_index_vector(indices, caller))
        return NULL;
    tn_tensor *copy = tn_empty(tn_shape(indices), TN_INT64, tn_cpu());
    if (tn_copy_(copy, indices) == TN_OK)
        return copy;
    tn_free(copy);
    return NULL;
}

tn_list *map_list(tn_list *list, tn_tensor *(*function)(tn_tensor *tensor, void *data), void *data) {
    tn_scope scope = tn_scope_begin();
    tn_list *mapped = tn_list_new();
    for (int64_t i = 0; !tn_error() && i < tn_list_size(list); i++) {
        tn_tensor *tensor = tn_list_get(list, i);
        tn_list_append_named(mapped, tn_list_name(list, i), tensor ? function(tensor, data) : NULL);
    }
    return tn_scope_end_with(scope, tn_error() ? NULL : mapped);
}

void *end_callback(tn_scope scope, void *result, const char *whose) {
    if (!result)
        tn_error_set(TN_ERROR_USER, "the %s function gave NULL, but recorded no error", whose);
    return tn_scope_end_with(scope, tn_error() ? NULL : result);
}

void prefix_error(const char *format, ...) {
    if (!tn_error())
        return;
    tn_saved_error inner;
    tn_error_take(&inner);
    tn_saved_error outer = {.code = inner.code};
    va_list values;
    va_start(values, format);
    vsnprintf(outer.message, sizeof outer.message / 2, format, values);
    va_end(values);
    size_t used = strlen(outer.message), room = sizeof outer.message - used;
    snprintf(outer.message + used, room, ": %.*s", (int)(room - sizeof ": "), inner.message);
    tn_error_restore(&outer);
}

/* SplitMix64's output function, which is a bijection. */
static uint64_t scramble(uint64_t bits) {
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

uint64_t derive_seed(uint64_t seed, int64_t value) {
    return scramble(scramble(seed) + ((uint64_t)value + 1) * UINT64_C(0x9e3779b97f4a7c15));
}
