/* Vectors of 32-bit lanes that come from bytes and go back to them. With vector.h, this is all that the quantized loops
   know of an instruction set. CPU_VNNI adds the instruction that sums four products of bytes. */
#ifndef KERNELS_CPU_LOOPS_BYTES_H
#define KERNELS_CPU_LOOPS_BYTES_H

#include "cpu/loops/vector.h"

typedef int32_t int_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t short_vector __attribute__((vector_size(VECTOR_BYTES)));

static ALWAYS_INLINE float_vector splat_float(float value) {
    return value - (float_vector){0};
}

static ALWAYS_INLINE int_vector load_ints(const void *from) {
    int_vector values;
    memcpy(&values, from, sizeof values);
    return values;
}

static ALWAYS_INLINE float_vector ints_to_floats(int_vector values) {
    return __builtin_convertvector(values, float_vector);
}

/* a > b ? a : b, so a NaN in either gives b. Neither of NEON's two maxima does that, so it compares and selects. */
static ALWAYS_INLINE float_vector larger_floats(float_vector a, float_vector b) {
#if defined(CPU_ISA_AVX512)
    return _mm512_max_ps(a, b);
#elif defined(CPU_ISA_AVX2)
    return _mm256_max_ps(a, b);
#else
    return (float_vector)(((a > b) & (int_vector)a) | (~(a > b) & (int_vector)b));
#endif
}

static ALWAYS_INLINE float_vector smaller_floats(float_vector a, float_vector b) {
#if defined(CPU_ISA_AVX512)
    return _mm512_min_ps(a, b);
#elif defined(CPU_ISA_AVX2)
    return _mm256_min_ps(a, b);
#else
    return (float_vector)(((a < b) & (int_vector)a) | (~(a < b) & (int_vector)b));
#endif
}

/* A byte for each lane. */
static ALWAYS_INLINE int_vector load_bytes(const void *from, bool is_signed) {
#if defined(CPU_ISA_AVX512)
    __m128i bytes = _mm_loadu_si128(from);
    return (int_vector)(is_signed ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
#elif defined(CPU_ISA_AVX2)
    __m128i bytes = _mm_loadl_epi64(from);
    return (int_vector)(is_signed ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
#elif defined(__aarch64__)
    uint32_t word;
    memcpy(&word, from, sizeof word);
    uint32x2_t bytes = vdup_n_u32(word);
    return vmovl_s16(vget_low_s16(is_signed ? vmovl_s8((int8x8_t)bytes) : (int16x8_t)vmovl_u8((uint8x8_t)bytes)));
#else
    const uint8_t *at = from;
    int_vector values = {at[0], at[1], at[2], at[3]};
    return is_signed ? (values ^ 128) - 128 : values;
#endif
}

/* These two touch nothing past `count` bytes. */
static ALWAYS_INLINE int_vector load_some_bytes(const void *from, bool is_signed, int64_t count) {
    if (count >= FLOAT_LANES)
        return load_bytes(from, is_signed);
#if defined(CPU_ISA_AVX512)
    __m128i bytes = _mm_maskz_loadu_epi8((__mmask16)((1u << count) - 1), from);
#else
    uint64_t bytes = 0;
    for (int64_t i = 0; i < count; i++)
        bytes |= (uint64_t)((const uint8_t *)from)[i] << 8 * i;
#endif
    return load_bytes(&bytes, is_signed);
}

/* The low byte of each lane. */
static ALWAYS_INLINE void store_some_bytes(uint8_t *to, int_vector values, int64_t count) {
#if defined(CPU_ISA_AVX512)
    __m128i bytes = _mm512_cvtepi32_epi8((__m512i)values);
    if (count >= FLOAT_LANES)
        _mm_storeu_si128((void *)to, bytes);
    else
        _mm_mask_storeu_epi8(to, (__mmask16)((1u << count) - 1), bytes);
#else
#if defined(CPU_ISA_AVX2)
    __m256i halves = _mm256_shuffle_epi8((__m256i)values, _mm256_set1_epi32(0x0c080400));
    uint64_t bytes = (uint64_t)_mm_cvtsi128_si64(
        _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
#elif defined(__aarch64__)
    uint64_t bytes = vget_lane_u32((uint32x2_t)vqtbl1_u8((uint8x16_t)values, vcreate_u8(0x0c080400)), 0);
#else
    uint64_t bytes = 0;
    UNROLLED for (int i = 0; i < FLOAT_LANES; i++) bytes |= (uint64_t)(uint8_t)values[i] << 8 * i;
#endif
    if (count >= FLOAT_LANES)
        memcpy(to, &bytes, FLOAT_LANES);
    else
        for (int64_t i = 0; i < count; i++)
            to[i] = (uint8_t)(bytes >> 8 * i);
#endif
}

static ALWAYS_INLINE float sum_of_lanes(float_vector values) {
#if defined(CPU_ISA_AVX512)
    return _mm512_reduce_add_ps(values);
#elif defined(__aarch64__)
    return vaddvq_f32(values);
#else
#if defined(CPU_ISA_AVX2)
    __m128 quad = _mm256_castps256_ps128(values) + _mm256_extractf128_ps(values, 1);
#else
    float_vector quad = values;
#endif
    return (quad[0] + quad[2]) + (quad[1] + quad[3]);
#endif
}

/* ---- A step of a product: four unsigned terms of a row, by four signed ones of each of VECTOR_COLUMNS columns ----

   Without VNNI both sides are widened to 16 bits, and a column has two lanes. The instruction that multiplies bytes
   there, vpmaddubsw, would saturate as soon as two products passed 32767. One product does fit 16 bits, so
   NEON multiplies in those, and widens as it adds neighbours to the sums. */

#ifdef CPU_VNNI
typedef uint8_t staged;
#define VECTOR_COLUMNS FLOAT_LANES

static ALWAYS_INLINE int_vector load_step_columns(const int32_t *words) {
    return load_ints(words);
}

static ALWAYS_INLINE int_vector load_step_row(const char *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return (int_vector){0} + word;
}

static ALWAYS_INLINE int_vector add_step(int_vector sums, int_vector row, int_vector columns) {
#if defined(CPU_ISA_AVX512)
    return (int_vector)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)row, (__m512i)columns);
#else
    return (int_vector)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)row, (__m256i)columns);
#endif
}

static ALWAYS_INLINE void store_column_sums(int32_t *to, int_vector sums) {
    memcpy(to, &sums, sizeof sums);
}

/* A staged element for each lane. */
static ALWAYS_INLINE int_vector load_staged(const char *from) {
    return load_bytes(from, false);
}
#else
typedef int16_t staged;
#define VECTOR_COLUMNS (FLOAT_LANES / 2)
typedef uint64_t pair_vector __attribute__((vector_size(VECTOR_BYTES)));

static ALWAYS_INLINE int_vector load_step_columns(const int32_t *words) {
#if defined(CPU_ISA_AVX512)
    return (int_vector)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)words));
#elif defined(CPU_ISA_AVX2)
    return (int_vector)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)words));
#elif defined(__aarch64__)
    return (int_vector)vmovl_s8(vld1_s8((const int8_t *)words));
#else
    int8_t __attribute__((vector_size(8))) bytes;
    memcpy(&bytes, words, sizeof bytes);
    return (int_vector) __builtin_convertvector(bytes, short_vector);
#endif
}

static ALWAYS_INLINE int_vector load_step_row(const char *from) {
    uint64_t terms;
    memcpy(&terms, from, sizeof terms);
    return (int_vector)((pair_vector){0} + terms);
}

static ALWAYS_INLINE int_vector add_step(int_vector sums, int_vector row, int_vector columns) {
#if defined(CPU_ISA_AVX512)
    return sums + (int_vector)_mm512_madd_epi16((__m512i)row, (__m512i)columns);
#elif defined(CPU_ISA_AVX2)
    return sums + (int_vector)_mm256_madd_epi16((__m256i)row, (__m256i)columns);
#elif defined(__aarch64__)
    return vpadalq_s16(sums, vmulq_s16((int16x8_t)row, (int16x8_t)columns));
#else
    /* One product fits 16 bits. */
    int_vector products = (int_vector)((short_vector)row * (short_vector)columns);
    return sums + (products >> 16) + (products * 65536 >> 16);
#endif
}

static ALWAYS_INLINE void store_column_sums(int32_t *to, int_vector sums) {
    typedef uint32_t half_vector __attribute__((vector_size(VECTOR_BYTES / 2)));
    half_vector totals = __builtin_convertvector((pair_vector)sums + ((pair_vector)sums >> 32), half_vector);
    memcpy(to, &totals, sizeof totals);
}

static ALWAYS_INLINE int_vector load_staged(const char *from) {
#if defined(CPU_ISA_AVX512)
    return (int_vector)_mm512_cvtepi16_epi32(_mm256_loadu_si256((const void *)from));
#elif defined(CPU_ISA_AVX2)
    return (int_vector)_mm256_cvtepi16_epi32(_mm_loadu_si128((const void *)from));
#elif defined(__aarch64__)
    return vmovl_s16(vld1_s16((const int16_t *)from));
#else
    staged __attribute__((vector_size(8))) values;
    memcpy(&values, from, sizeof values);
    return __builtin_convertvector(values, int_vector);
#endif
}
#endif

#endif
