/* Dtypes, their promotion, and reading one element of any of them. */
#include "core/dtype.h"
#include "core/error.h"

#include <float.h>
#include <math.h>

const struct dtype_facts dtype_facts[] = {
    [TN_DTYPE_AUTO] = {"invalid", 0, CATEGORY_BOOL, 0, 0, 0},
    [TN_BOOL] = {"bool", 1, CATEGORY_BOOL, 1, 0, 1},
    [TN_UINT8] = {"uint8", 1, CATEGORY_INTEGER, 8, 0, UINT8_MAX},
    [TN_INT8] = {"int8", 1, CATEGORY_INTEGER, 7, INT8_MIN, INT8_MAX},
    [TN_INT16] = {"int16", 2, CATEGORY_INTEGER, 15, INT16_MIN, INT16_MAX},
    [TN_INT32] = {"int32", 4, CATEGORY_INTEGER, 31, INT32_MIN, INT32_MAX},
    [TN_INT64] = {"int64", 8, CATEGORY_INTEGER, 63, -0x1p63, 0x1p63},
    [TN_FLOAT16] = {"float16", 2, CATEGORY_REAL, 11, -65504, 65504},
    [TN_BFLOAT16] = {"bfloat16", 2, CATEGORY_REAL, 8, -0x1.fep127, 0x1.fep127},
    [TN_FLOAT32] = {"float32", 4, CATEGORY_REAL, FLT_MANT_DIG, -FLT_MAX, FLT_MAX},
    [TN_FLOAT64] = {"float64", 8, CATEGORY_REAL, DBL_MANT_DIG, -DBL_MAX, DBL_MAX},
    [TN_COMPLEX64] = {"complex64", 8, CATEGORY_COMPLEX, FLT_MANT_DIG, -FLT_MAX, FLT_MAX},
    [TN_COMPLEX128] = {"complex128", 16, CATEGORY_COMPLEX, DBL_MANT_DIG, -DBL_MAX, DBL_MAX},
};

static const struct dtype_facts *facts_of(tn_dtype dtype) {
    return &dtype_facts[dtype_is_valid(dtype) ? dtype : TN_DTYPE_AUTO];
}

size_t tn_dtype_size(tn_dtype dtype) {
    return facts_of(dtype)->size;
}

const char *tn_dtype_name(tn_dtype dtype) {
    return facts_of(dtype)->name;
}

bool tn_dtype_is_floating_point(tn_dtype dtype) {
    return facts_of(dtype)->category == CATEGORY_REAL;
}

bool tn_dtype_is_complex(tn_dtype dtype) {
    return facts_of(dtype)->category == CATEGORY_COMPLEX;
}

bool dtype_check(tn_dtype dtype, const char *caller) {
    if (!dtype_is_valid(dtype))
        tn_error_set(TN_ERROR_DTYPE, "%s: %d is not a dtype", caller, (int)dtype);
    return dtype_is_valid(dtype);
}

tn_dtype dtype_default(enum dtype_category category) {
    static const tn_dtype defaults[] = {TN_BOOL, TN_INT64, TN_FLOAT32, TN_COMPLEX64};
    return defaults[category];
}

tn_dtype dtype_widest(tn_dtype dtype) {
    static const tn_dtype widest[] = {TN_BOOL, TN_INT64, TN_FLOAT64, TN_COMPLEX128};
    return widest[dtype_category(dtype)];
}

tn_dtype dtype_real(tn_dtype dtype) {
    return dtype == TN_COMPLEX64 ? TN_FLOAT32 : dtype == TN_COMPLEX128 ? TN_FLOAT64 : dtype;
}

tn_dtype tn_promote_types(tn_dtype a, tn_dtype b) {
    if (!dtype_check(a, "promote_types") || !dtype_check(b, "promote_types"))
        return TN_DTYPE_AUTO;
    /* The later dtype holds the earlier one, but for three pairs. */
    tn_dtype earlier = a < b ? a : b, later = a < b ? b : a;
    if (earlier == TN_UINT8 && later == TN_INT8)
        return TN_INT16;
    if (earlier == TN_FLOAT16 && later == TN_BFLOAT16)
        return TN_FLOAT32;
    if (earlier == TN_FLOAT64 && later == TN_COMPLEX64)
        return TN_COMPLEX128;
    return later;
}

int64_t tn_array_int(const tn_array *array) {
    if (!require_pointer(array, "array_int", "array"))
        return -1;
    switch (array->dtype) {
    case TN_BOOL:
    case TN_UINT8:
        return *(const uint8_t *)array->data;
    case TN_INT8:
        return *(const int8_t *)array->data;
    case TN_INT16:
        return *(const int16_t *)array->data;
    case TN_INT32:
        return *(const int32_t *)array->data;
    case TN_INT64:
        return *(const int64_t *)array->data;
    default: {
        double value = tn_array_float(array);
        return fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
    }
    }
}

double tn_array_float(const tn_array *array) {
    if (!require_pointer(array, "array_float", "array"))
        return NAN;
    switch (array->dtype) {
    case TN_FLOAT16:
        return tn_float16_to_float(*(const uint16_t *)array->data);
    case TN_BFLOAT16:
        return tn_bfloat16_to_float(*(const uint16_t *)array->data);
    case TN_FLOAT32:
    case TN_COMPLEX64:
        return *(const float *)array->data;
    case TN_FLOAT64:
    case TN_COMPLEX128:
        return *(const double *)array->data;
    default:
        return dtype_is_valid(array->dtype) ? (double)tn_array_int(array) : NAN;
    }
}

tn_complex128 tn_array_complex(const tn_array *array) {
    if (!require_pointer(array, "array_complex", "array"))
        return (tn_complex128){NAN, NAN};
    tn_complex128 value = {tn_array_float(array), 0};
    if (array->dtype == TN_COMPLEX64)
        value.imag = ((const tn_complex64 *)array->data)->imag;
    if (array->dtype == TN_COMPLEX128)
        value.imag = ((const tn_complex128 *)array->data)->imag;
    return value;
}
