/* All that the inner loops know of an instruction set. The build defines CPU_ISA_AVX2, CPU_ISA_AVX512 or neither.
   Arithmetic uses the compiler's vector types, so the baseline is SSE2 on x86-64. On Arm it is the NEON of Armv8.0-A,
   which every chip has, and is the only build. */
#ifndef KERNELS_CPU_LOOPS_VECTOR_H
#define KERNELS_CPU_LOOPS_VECTOR_H

#include <string.h>

#include "cpu/loops.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* ISA(name) keeps apart the names that each build of this folder exports. */
#if defined(CPU_ISA_AVX512)
#ifdef CPU_PAIRS
#define ISA(name) name##_pairs
#else
#define ISA(name) name##_avx512
#endif
#define ISA_NAME "avx512"
#define VECTOR_BYTES 64
#define VECTOR_REGISTERS 32
#elif defined(CPU_ISA_AVX2)
#define ISA(name) name##_avx2
#define ISA_NAME "avx2"
#define VECTOR_BYTES 32
#define VECTOR_REGISTERS 16
#elif defined(__aarch64__)
#define ISA(name) name##_baseline
#define ISA_NAME "neon"
#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 32
#else
#define ISA(name) name##_baseline
#define ISA_NAME "baseline"
#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 16
#endif

extern const cpu_loops ISA(cpu_integer_loops), ISA(cpu_float_loops), ISA(cpu_double_loops), cpu_complex_loops;
extern const cpu_product_loops ISA(cpu_product_loops);
void ISA(cpu_transform_squares)(cpu_transform kind, const cpu_squares *job);

#define FLOAT_LANES ((int64_t)(VECTOR_BYTES / sizeof(float)))
typedef float float_vector __attribute__((vector_size(VECTOR_BYTES)));

/* The loop that follows has no dependence between its iterations, and runs one vector at a time. */
#ifdef __clang__
#define VECTOR_LOOP _Pragma("clang loop vectorize(assume_safety) interleave_count(1)")
#else
#define VECTOR_LOOP _Pragma("GCC ivdep")
#endif
/* The same for a loop of one or two vectors, which would be unrolled to scalar code before it could be vectorised. */
#define KEPT_ROLLED VECTOR_LOOP _Pragma("GCC unroll 1")

static ALWAYS_INLINE float_vector load_floats(const float *from) {
    float_vector values;
    memcpy(&values, from, sizeof values);
    return values;
}

static ALWAYS_INLINE void store_floats(float *to, float_vector values) {
    memcpy(to, &values, sizeof values);
}

#if defined(CPU_ISA_AVX2)
static ALWAYS_INLINE __m256i first_lanes(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

/* Reads at most a vector, and touches nothing past `count` floats. The other lanes are 0. */
static ALWAYS_INLINE float_vector load_some_floats(const float *from, int64_t count) {
    if (count >= FLOAT_LANES)
        return load_floats(from);
#if defined(CPU_ISA_AVX512)
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
#elif defined(CPU_ISA_AVX2)
    return _mm256_maskload_ps(from, first_lanes(count));
#elif defined(__aarch64__)
    float_vector values = {0};
    UNROLLED for (int64_t i = 0; i < FLOAT_LANES - 1; i++) {
        float word = 0;
        if (i < count)
            memcpy(&word, from + i, sizeof word);
        values[i] = word;
    }
    return values;
#else
    float words[FLOAT_LANES] = {0};
    for (int64_t i = 0; i < count; i++)
        memcpy(words + i, from + i, sizeof *from);
    return load_floats(words);
#endif
}

static ALWAYS_INLINE void store_some_floats(float *to, float_vector values, int64_t count) {
    if (count >= FLOAT_LANES) {
        store_floats(to, values);
        return;
    }
#if defined(CPU_ISA_AVX512)
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), values);
#elif defined(CPU_ISA_AVX2)
    _mm256_maskstore_ps(to, first_lanes(count), values);
#elif defined(__aarch64__)
    UNROLLED for (int64_t i = 0; i < FLOAT_LANES - 1; i++) {
        float word = values[i];
        if (i < count)
            memcpy(to + i, &word, sizeof word);
    }
#else
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i, (const float *)&values + i, sizeof *to);
#endif
}

/* sums + a * b. The tiles of products are built once more with CPU_PAIRS, where each 32 bits of `a` and `b` are two
   bfloat16 numbers, and both products are added. */
static ALWAYS_INLINE float_vector add_products(float_vector sums, float_vector a, float_vector b) {
#ifdef CPU_PAIRS
    return _mm512_dpbf16_ps(sums, (__m512bh)a, (__m512bh)b);
#else
    return sums + a * b;
#endif
}

static ALWAYS_INLINE float_vector add_multiples(float_vector sums, float a, float_vector b) {
#if defined(CPU_PAIRS)
    return add_products(sums, _mm512_set1_ps(a), b);
#elif defined(__aarch64__)
    return vfmaq_n_f32(sums, b, a); /* by one lane, so `a` needs no broadcast */
#else
    return sums + a * b;
#endif
}

/* Copies one vector to an aligned address, without first reading that line into the cache. Most Arm cores do
   so of their own accord when whole lines are written in order. */
static ALWAYS_INLINE void stream_vector(void *to, const void *from) {
#if defined(CPU_ISA_AVX512)
    _mm512_stream_si512(to, _mm512_loadu_si512(from));
#elif defined(CPU_ISA_AVX2)
    _mm256_stream_si256(to, _mm256_loadu_si256(from));
#elif defined(__x86_64__)
    _mm_stream_si128(to, _mm_loadu_si128(from));
#else
    memcpy(to, from, VECTOR_BYTES);
#endif
}

static ALWAYS_INLINE void stream_fence(void) {
#ifdef __x86_64__
    _mm_sfence();
#endif
}

/* These two convert a leading part of a run of float16, as much as the chip has instructions for, and return its
   length. */
static ALWAYS_INLINE int64_t widen_halves(float *to, const void *from, int64_t count) {
    int64_t done = 0;
#if VECTOR_BYTES > 16
    for (; done + 8 <= count; done += 8)
        _mm256_storeu_ps(to + done, _mm256_cvtph_ps(_mm_loadu_si128((const void *)((const uint16_t *)from + done))));
#elif defined(__aarch64__)
    for (; done + 4 <= count; done += 4)
        vst1q_f32(to + done, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16((const uint16_t *)from + done))));
#else
    (void)to, (void)from, (void)count;
#endif
    return done;
}

static ALWAYS_INLINE int64_t narrow_to_halves(void *to, const float *from, int64_t count) {
    int64_t done = 0;
#if VECTOR_BYTES > 16
    for (; done + 8 <= count; done += 8) {
        __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(from + done), _MM_FROUND_TO_NEAREST_INT);
        _mm_storeu_si128((void *)((uint16_t *)to + done), halves);
    }
#elif defined(__aarch64__)
    for (; done + 4 <= count; done += 4)
        vst1_u16((uint16_t *)to + done, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(from + done))));
#else
    (void)to, (void)from, (void)count;
#endif
    return done;
}

/* Transposes a 4 x 4 block of 4-byte elements. Strides are in bytes. */
static ALWAYS_INLINE void transpose_small_block(char *to, int64_t to_stride, const char *from, int64_t from_stride) {
    typedef float quad __attribute__((vector_size(16)));
    quad rows[4];
    UNROLLED for (int64_t i = 0; i < 4; i++) memcpy(&rows[i], from + i * from_stride, sizeof *rows);
#ifdef __aarch64__
    float32x4x2_t even = vzipq_f32(rows[0], rows[2]), odd = vzipq_f32(rows[1], rows[3]);
    UNROLLED for (int64_t j = 0; j < 4; j++) {
        quad column = vzipq_f32(even.val[j / 2], odd.val[j / 2]).val[j % 2];
        memcpy(to + j * to_stride, &column, sizeof column);
    }
#else
    UNROLLED for (int64_t j = 0; j < 4; j++) {
        quad column = {rows[0][j], rows[1][j], rows[2][j], rows[3][j]};
        memcpy(to + j * to_stride, &column, sizeof column);
    }
#endif
}

/* The same for 8 x 8. */
static ALWAYS_INLINE void transpose_block(char *to, int64_t to_stride, const char *from, int64_t from_stride) {
#if VECTOR_BYTES > 16
    /* Loading rows i and i + 4 into the halves of one register leaves only shuffles within a half. */
    UNROLLED for (int64_t half = 0; half < 2; half++) {
        __m256 rows[4];
        UNROLLED for (int64_t i = 0; i < 4; i++) {
            const char *low = from + i * from_stride + half * 16;
            rows[i] = _mm256_loadu2_m128((const float *)(low + 4 * from_stride), (const float *)low);
        }
        __m256 a = _mm256_shuffle_ps(rows[0], rows[1], 0x44), b = _mm256_shuffle_ps(rows[0], rows[1], 0xee);
        __m256 c = _mm256_shuffle_ps(rows[2], rows[3], 0x44), d = _mm256_shuffle_ps(rows[2], rows[3], 0xee);
        char *first = to + half * 4 * to_stride;
        _mm256_storeu_ps((float *)first, _mm256_shuffle_ps(a, c, 0x88));
        _mm256_storeu_ps((float *)(first + to_stride), _mm256_shuffle_ps(a, c, 0xdd));
        _mm256_storeu_ps((float *)(first + 2 * to_stride), _mm256_shuffle_ps(b, d, 0x88));
        _mm256_storeu_ps((float *)(first + 3 * to_stride), _mm256_shuffle_ps(b, d, 0xdd));
    }
#elif defined(__aarch64__)
    UNROLLED for (int64_t i = 0; i < 8; i += 4) {
        UNROLLED for (int64_t j = 0; j < 8; j += 4)
            transpose_small_block(to + i * to_stride + j * 4, to_stride, from + j * from_stride + i * 4, from_stride);
    }
#else
    for (int64_t i = 0; i < 8; i++)
        for (int64_t j = 0; j < 8; j++)
            memcpy(to + i * to_stride + j * 4, from + j * from_stride + i * 4, 4);
#endif
}

/* `side` is a constant. A ragged last block overlaps the one before it. */
static ALWAYS_INLINE void transpose_blocks(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                                           int64_t rows, int64_t columns, int64_t side) {
    for (int64_t row = 0; row < rows; row += side) {
        for (int64_t column = 0; column < columns; column += side) {
            int64_t i = smaller(row, rows - side), j = smaller(column, columns - side);
            if (side == 8)
                transpose_block(to + j * to_stride + i * 4, to_stride, from + i * from_stride + j * 4, from_stride);
            else
                transpose_small_block(to + j * to_stride + i * 4, to_stride, from + i * from_stride + j * 4,
                                      from_stride);
        }
    }
}

/* Up to three long lines, side by side. Each pair of strides is from line to line and then along one. */
static ALWAYS_INLINE void move_few_lines(char *to, const int64_t to_strides[2], const char *from,
                                         const int64_t from_strides[2], int64_t lines, int64_t length) {
    for (int64_t i = 0; i < length; i++) {
        UNROLLED for (int64_t line = 0; line < 3; line++) {
            if (line < lines)
                memcpy(to + line * to_strides[0] + i * to_strides[1],
                       from + line * from_strides[0] + i * from_strides[1], 4);
        }
    }
}

/* Transposes `from`, of `rows` x `columns` 4-byte elements. Strides are in bytes. */
static inline void transpose_words(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t rows,
                                   int64_t columns) {
    if (smaller(rows, columns) >= 8)
        transpose_blocks(to, to_stride, from, from_stride, rows, columns, 8);
    else if (smaller(rows, columns) >= 4)
        transpose_blocks(to, to_stride, from, from_stride, rows, columns, 4);
    else if (rows < columns)
        move_few_lines(to, (int64_t[]){4, to_stride}, from, (int64_t[]){from_stride, 4}, rows, columns);
    else
        move_few_lines(to, (int64_t[]){to_stride, 4}, from, (int64_t[]){4, from_stride}, columns, rows);
}

#endif
