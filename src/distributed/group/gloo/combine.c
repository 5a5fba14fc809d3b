/* See combine.h. */
#include "distributed/group/gloo/combine.h"

#include <math.h>
#include <tensor/half.h>

#define EACH(value)                                                                                                    \
    for (size_t i = 0; i < count; i++)                                                                                 \
    result[i] = (value)

#define NAME combine_uint8
#define TYPE uint8_t
#include "distributed/group/gloo/combine_integers.inc"
#define NAME combine_int8
#define TYPE int8_t
#include "distributed/group/gloo/combine_integers.inc"
#define NAME combine_int16
#define TYPE int16_t
#include "distributed/group/gloo/combine_integers.inc"
#define NAME combine_int32
#define TYPE int32_t
#include "distributed/group/gloo/combine_integers.inc"
#define NAME combine_int64
#define TYPE int64_t
#include "distributed/group/gloo/combine_integers.inc"
#define NAME combine_floats
#define TYPE float
#include "distributed/group/gloo/combine_reals.inc"
#define NAME combine_doubles
#define TYPE double
#include "distributed/group/gloo/combine_reals.inc"

enum { HALVES_AT_ONCE = 512 };

static void widen(tn_dtype dtype, float *result, const uint16_t *halves, size_t count) {
    if (dtype == TN_BFLOAT16)
        EACH(tn_bfloat16_to_float(halves[i]));
    else
        EACH(tn_float16_to_float(halves[i]));
}

static void narrow(tn_dtype dtype, uint16_t *result, const float *values, size_t count) {
    if (dtype == TN_BFLOAT16)
        EACH(tn_bfloat16_from_float(values[i]));
    else
        EACH(tn_float16_from_float(values[i]));
}

static void extend_mean(float *result, const float *next, int done, size_t count) {
    EACH((result[i] * (float)done + next[i]) / (float)(done + 1));
}

/* The partial result of an average is here the mean so far, since a sum could overflow float16. */
static void combine_halves(struct fold fold, uint16_t *result, const uint16_t *a, const uint16_t *b, size_t total) {
    for (size_t first = 0; first < total; first += HALVES_AT_ONCE) {
        size_t count = total - first < HALVES_AT_ONCE ? total - first : HALVES_AT_ONCE;
        float partial[HALVES_AT_ONCE], next[HALVES_AT_ONCE];
        widen(fold.dtype, partial, a + first, count);
        widen(fold.dtype, next, b + first, count);
        if (fold.op == TN_COLLECTIVE_AVG)
            extend_mean(partial, next, fold.done, count);
        else
            combine_floats(fold, partial, partial, next, count);
        narrow(fold.dtype, result + first, partial, count);
    }
}

void combine(struct fold fold, void *result, const void *partial, const void *next, size_t bytes) {
    switch (fold.dtype) {
    case TN_FLOAT32:
    case TN_COMPLEX64:
        combine_floats(fold, result, partial, next, bytes / sizeof(float));
        break;
    case TN_FLOAT64:
    case TN_COMPLEX128:
        combine_doubles(fold, result, partial, next, bytes / sizeof(double));
        break;
    case TN_FLOAT16:
    case TN_BFLOAT16:
        combine_halves(fold, result, partial, next, bytes / sizeof(uint16_t));
        break;
    case TN_INT64:
        combine_int64(fold.op, result, partial, next, bytes / sizeof(int64_t));
        break;
    case TN_INT32:
        combine_int32(fold.op, result, partial, next, bytes / sizeof(int32_t));
        break;
    case TN_INT16:
        combine_int16(fold.op, result, partial, next, bytes / sizeof(int16_t));
        break;
    case TN_INT8:
        combine_int8(fold.op, result, partial, next, bytes);
        break;
    default:
        combine_uint8(fold.op, result, partial, next, bytes);
    }
}
