/* Plain values in a package's document. */
#include "graph/package/format.h"

#include <math.h>

json_t *appended(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    fault_no_memory();
    json_decref(array);
    return NULL;
}

json_t *real_to_json(double value) {
    if (isfinite(value))
        return json_real(value);
    return json_string(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
}

json_t *dims_to_json(tn_dims dims) {
    json_t *array = json_array();
    for (int64_t i = 0; i < dims.count; i++)
        array = appended(array, json_integer(dims.at[i]));
    return array;
}

static json_t *floats_to_json(const tn_floats *floats) {
    json_t *array = json_array();
    for (int64_t i = 0; i < floats->count; i++)
        array = appended(array, real_to_json(floats->at[i]));
    return array;
}

json_t *literal_to_json(tn_value value) {
    switch (value.kind) {
    case TN_VALUE_BOOL:
        return json_boolean(value.as.integer);
    case TN_VALUE_INT:
        return json_integer(value.as.integer);
    case TN_VALUE_FLOAT:
        return json_pack("{so}", "real", real_to_json(value.as.real));
    case TN_VALUE_DIMS:
        return value.as.dims ? json_pack("{so}", "ints", dims_to_json(*value.as.dims)) : json_null();
    case TN_VALUE_FLOATS:
        return value.as.floats ? json_pack("{so}", "reals", floats_to_json(value.as.floats)) : json_null();
    case TN_VALUE_STRING:
        return value.as.string && require_utf8(value.as.string, "a string") ? json_string(value.as.string)
                                                                            : json_null();
    case TN_VALUE_DEVICE:
        return json_pack("{sn}", "device");
    case TN_VALUE_GENERATOR:
        if (value.as.generator)
            tn_error_set(TN_ERROR_UNSUPPORTED, "a package cannot hold a generator; let the op use the default one");
        return json_null();
    default:
        return json_null();
    }
}

tn_dims shape_field(json_t *object, const char *key) {
    tn_dims shape = TN_NO_DIMS;
    json_t *sizes = array_field(object, key), *size;
    FOR_EACH_ITEM (i, size, sizes)
        shape_append(&shape, as_int(size, key));
    return shape;
}

tn_dtype dtype_field(json_t *object) {
    const char *name = text_field(object, "dtype");
    for (tn_dtype dtype = TN_BOOL; tn_dtype_size(dtype) > 0; dtype++)
        if (same_text(name, tn_dtype_name(dtype)))
            return dtype;
    tn_error_set(TN_ERROR_DTYPE, "this library has no dtype \"%.40s\"", name);
    return TN_DTYPE_AUTO;
}
