/* exp, expm1, tanh and erf for float, inline and without branches, so that a loop over a formula becomes vector code.
   The coefficients are minimax fits for relative error. Each clamp is written so that NaN passes through it. */
#ifndef KERNELS_CPU_LOOPS_FLOAT_MATH_H
#define KERNELS_CPU_LOOPS_FLOAT_MATH_H

#include <math.h>

#include "cpu/loops/vector.h"

static ALWAYS_INLINE float float_at_most(float x, float limit) {
    return limit < x ? limit : x;
}

static ALWAYS_INLINE float float_at_least(float x, float limit) {
    return limit > x ? limit : x;
}

/* For n in [-126, 127]. */
static ALWAYS_INLINE float float_power_of_two(int32_t n) {
    uint32_t bits = (uint32_t)(n + 127) << 23;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* e^x = 2^exponent * (1 + fraction) */
typedef struct exp_parts {
    int32_t exponent;
    float fraction;
} exp_parts;

/* Writes x as n * log(2) + r, and takes e^r - 1 from a polynomial. Adding 1.5 * 2^23 rounds to a whole number and
   leaves it in the low bits. log(2) is split so that n times its first part is exact. */
static ALWAYS_INLINE exp_parts float_exp_parts(float x) {
    float shifted = x * 1.44269504f + 12582912.0f;
    int32_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    float n = shifted - 12582912.0f;
    float r = x - n * 0.693145752f - n * 1.42860677e-6f;
    float square = r * r;
    float low = 0.49999997f + 0.166665435f * r;
    float high = 0.0416672006f + 0.00836653821f * r + 0.00138825178f * square;
    return (exp_parts){bits - 0x4b400000, r + square * (low + square * high)};
}

/* Scaling in two steps lets the result overflow, or underflow gradually. */
static ALWAYS_INLINE float float_exp(float x) {
    exp_parts parts = float_exp_parts(float_at_least(float_at_most(x, 89), -104));
    int32_t half = parts.exponent >> 1;
    return (1 + parts.fraction) * float_power_of_two(half) * float_power_of_two(parts.exponent - half);
}

/* Half of the result is formed first, since 2^128 does not exist. Below -18 it rounds to -1. */
static ALWAYS_INLINE float float_expm1(float x) {
    exp_parts parts = float_exp_parts(float_at_least(float_at_most(x, 89), -18));
    float scale = float_power_of_two(parts.exponent - 1), scaled = 2 * (scale * parts.fraction + (scale - 0.5f));
    return copysignf(parts.exponent == 0 ? parts.fraction : scaled, x);
}

/* A cheaper e^x for x <= 0. Below 1e-38 it may give 0, which also keeps slow subnormals out of masked softmaxes. */
static ALWAYS_INLINE float float_decay(float x) {
    exp_parts parts = float_exp_parts(float_at_least(x, -88));
    float scale = float_power_of_two(parts.exponent);
    return scale + scale * parts.fraction;
}

/* t / (t + 2) with t = e^(2|x|) - 1, which is accurate for small x too. Beyond 10 the result rounds to 1. */
static ALWAYS_INLINE float float_tanh(float x) {
    exp_parts parts = float_exp_parts(2 * float_at_most(fabsf(x), 10));
    float scale = float_power_of_two(parts.exponent);
    float t = scale * parts.fraction + (scale - 1);
    return copysignf(t / (t + 2), x);
}

/* x * P(x^2) / Q(x^2) up to 3.92, where erf rounds to 1. The quotient is above 1 at 4, so the result is exactly 1
   from there on. */
static ALWAYS_INLINE float float_erf(float x) {
    float a = float_at_most(fabsf(x), 4), z = a * a;
    float p = 2.05008678e-6f * z + 0.000284883572f, q = 3.80917554e-5f * z + 0.00116254203f;
    p = p * z + 0.00376564148f;
    q = q * z + 0.0149692651f;
    p = p * z + 0.0527487993f;
    q = q * z + 0.114109337f;
    p = p * z + 0.190406993f;
    q = q * z + 0.502076566f;
    p = p * z + 1.12837911f;
    q = q * z + 1;
    return copysignf(float_at_most(a * p / q, 1), x);
}

#endif
