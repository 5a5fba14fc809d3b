/* Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"), and its words as numbers.

   A counter gives four 32-bit words. A draw that needs one word for each element gives element i word i % 4 of
   counter offset + i / 4; one that needs 64 bits gives it half i % 2 of counter offset + i / 2. So the integers
   depend neither on the device nor on how the work is split. */
#ifndef KERNELS_MATH_PHILOX_H
#define KERNELS_MATH_PHILOX_H

#include "math/formula.h"

typedef struct philox_words {
    uint32_t at[4];
} philox_words;

/* A draw that may need any number of words gives each element a counter, and numbers its attempts from 0. */
FORMULA philox_words philox_attempt(uint64_t seed, uint64_t counter, uint32_t attempt) {
    uint32_t a = (uint32_t)counter, b = (uint32_t)(counter >> 32), c = attempt, d = 0;
    uint32_t low_key = (uint32_t)seed, high_key = (uint32_t)(seed >> 32);
    for (int round = 0; round < 10; round++) {
        uint64_t first = (uint64_t)0xD2511F53u * a, second = (uint64_t)0xCD9E8D57u * c;
        a = (uint32_t)(second >> 32) ^ b ^ low_key;
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ high_key;
        d = (uint32_t)first;
        low_key += 0x9E3779B9u;
        high_key += 0xBB67AE85u;
    }
    philox_words words = {{a, b, c, d}};
    return words;
}

FORMULA philox_words philox(uint64_t seed, uint64_t counter) {
    return philox_attempt(seed, counter, 0);
}

FORMULA uint64_t philox_wide(uint32_t low, uint32_t high) {
    return (uint64_t)high << 32 | low;
}

/* Uniform in [0, 1). */
FORMULA float philox_float(uint32_t word) {
    return (float)(int32_t)(word >> 8) * (1.0f / 16777216.0f);
}

FORMULA double philox_double(uint64_t wide) {
    return (double)(int64_t)(wide >> 11) * (1.0 / 9007199254740992.0);
}

/* Uniform in [low, high), with a bias below (high - low) / 2^64. */
FORMULA int64_t philox_integer(uint64_t wide, int64_t low, int64_t high) {
    return (int64_t)((uint64_t)low + wide % ((uint64_t)high - (uint64_t)low));
}

/* True with probability p, to within 2^-32, for `threshold` = philox_threshold(p). */
FORMULA uint64_t philox_threshold(double p) {
    return (uint64_t)(p * 4294967296.0);
}

FORMULA bool philox_chance(uint32_t word, uint64_t threshold) {
    return word < threshold;
}

#endif
