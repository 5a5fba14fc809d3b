/* Keys: unsigned numbers that are in the same order as the elements that they stand for, so one sort serves every
   dtype and both directions. The two zeros have one key, and all NaNs have the key beyond infinity's. */
#ifndef KERNELS_MATH_ORDER_H
#define KERNELS_MATH_ORDER_H

#include "math/formula.h"

typedef struct order_format {
    int64_t bytes;     /* of an element, and of its key */
    uint64_t sign;     /* the sign bit; 0 if there is none */
    uint64_t infinity; /* its bits; 0 for integers */
    uint64_t flip;     /* the bits of a key that are inverted: all of them to descend */
} order_format;

static inline order_format order_format_of(tn_dtype dtype, bool descending) {
    int64_t bytes = (int64_t)tn_dtype_size(dtype);
    uint64_t sign = UINT64_C(1) << (8 * bytes - 1);
    int fraction_bits = dtype == TN_FLOAT16 ? 10 : dtype == TN_BFLOAT16 ? 7 : dtype == TN_FLOAT32 ? 23 : 52;
    order_format format = {bytes, dtype <= TN_UINT8 ? 0 : sign,
                           dtype <= TN_INT64 ? 0 : sign - (UINT64_C(1) << fraction_bits),
                           descending ? 2 * sign - 1 : 0};
    return format;
}

/* The bits of element `index`. */
FORMULA uint64_t order_load(const void *data, int64_t index, int64_t bytes) {
    if (bytes == 4)
        return ((const uint32_t *)data)[index];
    if (bytes == 8)
        return ((const uint64_t *)data)[index];
    return bytes == 2 ? ((const uint16_t *)data)[index] : ((const uint8_t *)data)[index];
}

FORMULA void order_store(void *data, int64_t index, int64_t bytes, uint64_t bits) {
    if (bytes == 4)
        ((uint32_t *)data)[index] = (uint32_t)bits;
    else if (bytes == 8)
        ((uint64_t *)data)[index] = bits;
    else if (bytes == 2)
        ((uint16_t *)data)[index] = (uint16_t)bits;
    else
        ((uint8_t *)data)[index] = (uint8_t)bits;
}

FORMULA uint64_t order_key(uint64_t bits, order_format format) {
    if (!format.infinity)
        return bits ^ format.sign ^ format.flip;
    /* The sign is applied by a mask, since a branch on it would be mispredicted half the time. */
    uint64_t magnitude = bits & (format.sign - 1), negative = 0 - (uint64_t)(bits >= format.sign);
    uint64_t offset = magnitude > format.infinity ? format.infinity + 1 : (magnitude ^ negative) - negative;
    return (format.sign + offset) ^ format.flip;
}

/* The number of bits that hold every number up to `largest`. */
static inline int order_width(uint64_t largest) {
    return largest ? 64 - __builtin_clzll(largest) : 0;
}

/* A rank, brought within a line of `length` elements. */
FORMULA int64_t order_clamp_rank(int64_t rank, int64_t length) {
    return rank < 0 ? 0 : rank < length ? rank : length - 1;
}

/* A binary search for how many elements of an ascending sequence are below a key, or if `right` not above it. Its
   answer lies among the `left` elements from number `at` on. */
typedef struct order_search {
    uint64_t key;
    int64_t at, left;
} order_search;

/* Halves what is left, which is not 0. The steps are PyTorch's, for which a NaN in the sequence is below everything. */
FORMULA void order_search_step(order_search *search, const void *sequence, order_format format, bool right) {
    int64_t middle = search->left >> 1;
    uint64_t key = order_key(order_load(sequence, search->at + middle, format.bytes), format);
    uint64_t highest = format.infinity ? format.sign + format.infinity : UINT64_MAX;
    int64_t passes = -(int64_t)((key < search->key) | (right & (key == search->key)) | (key > highest));
    search->at += (middle + 1) & passes;
    search->left = (search->left + passes) >> 1;
}

#endif
