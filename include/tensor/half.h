/* Conversions between float and the bits of the two 16-bit dtypes. They round to nearest, ties to even. */
#ifndef TENSOR_HALF_H
#define TENSOR_HALF_H

#include <stdint.h>
#include <string.h>

static inline float tn_bfloat16_to_float(uint16_t bits) {
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

static inline uint16_t tn_bfloat16_from_float(float value) {
    uint32_t wide;
    memcpy(&wide, &value, sizeof wide);
    uint32_t rounded = (wide + 0x7fffu + ((wide >> 16) & 1u)) >> 16;
    return (uint16_t)((wide & 0x7fffffffu) > 0x7f800000u ? 0x7fc0u : rounded);
}

static inline float tn_float16_to_float(uint16_t bits) {
    uint32_t magnitude = bits & 0x7fffu;
    uint32_t wide = (magnitude << 13) + (magnitude >= 0x7c00u ? 0x70000000u : 0x38000000u);
    float value;
    memcpy(&value, &wide, sizeof value);
    if (magnitude < 0x0400u) /* subnormal: a count of 2^-24 */
        value = (float)magnitude * (1.0f / 16777216.0f);
    return bits & 0x8000u ? -value : value;
}

static inline uint16_t tn_float16_from_float(float value) {
    uint32_t wide;
    memcpy(&wide, &value, sizeof wide);
    uint32_t sign = (wide >> 16) & 0x8000u, magnitude = wide & 0x7fffffffu;
    if (magnitude > 0x7f800000u)
        return (uint16_t)(sign | 0x7e00u);
    if (magnitude >= 0x477ff000u) /* 65520 and above round to infinity */
        return (uint16_t)(sign | 0x7c00u);
    if (magnitude >= 0x38800000u)
        return (uint16_t)(sign | ((magnitude - 0x38000000u + 0xfffu + ((magnitude >> 13) & 1u)) >> 13));
    /* Subnormal. Floats just above 0.5 are 2^-24 apart, so the addition does the rounding. */
    float shifted = (sign ? -value : value) + 0.5f;
    memcpy(&wide, &shifted, sizeof wide);
    return (uint16_t)(sign | (wide - 0x3f000000u));
}

#endif
