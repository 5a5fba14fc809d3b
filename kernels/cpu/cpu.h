/* What the files of the CPU back end share: their lists of kernels, and a few small helpers. */
#ifndef KERNELS_CPU_CPU_H
#define KERNELS_CPU_CPU_H

#include <tensor/backend.h>

/* UNROLLED marks a loop with a small constant count, whose arrays then stay in registers. With a sanitizer's checks in
   every copy, forced inlining and unrolling would take minutes to compile. */
#ifdef __SANITIZE_ADDRESS__
#define ALWAYS_INLINE inline
#define UNROLLED
#else
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* Fills in the table and registers every kernel. The core calls it once. */
tn_status cpu_backend_open(tn_backend *backend);

/* A family, in family_list.h, has an array of these that ends with a NULL op. */
typedef struct cpu_kernel {
    const char *op;
    tn_kernel function;
    const void *data;
} cpu_kernel;

/* ---- Threads ---- */

/* Waking the pool takes about as long as a simple loop over a few thousand elements. A thread gets at least this many.
 */
#define CPU_GRAIN ((int64_t)16384)

/* tn_parallel_for in two steps, for kernels that need scratch memory for each part. */
typedef void (*cpu_part_function)(int64_t part, int64_t begin, int64_t end, void *data);
int64_t cpu_part_count(int64_t count, int64_t grain);
void cpu_run_parts(int64_t parts, int64_t count, cpu_part_function function, void *data);
/* The same for work whose result does not depend on the split. Each part goes through its own share, up to `most` items
   at a time, and then helps with the others. So data stays in a core's cache from one kernel to the next, and yet a
   core that is slowed by a neighbour does less. A single part takes everything at once. */
void cpu_run_balanced(int64_t parts, int64_t count, int64_t most, cpu_part_function function, void *data);

/* ---- Memory ---- */

#define CACHE_LINE 64
/* Bytes to leave between small buffers that different threads write all the time. A core prefetches up to a page past
   the end of its own, and would take the lines of the next. */
#define CPU_THREAD_GAP ((int64_t)4096)

/* Arrays of this size come from beyond the L2 cache, and are worth prefetching. */
#define CPU_FAR_BYTES ((int64_t)2 << 20)
/* A result of this size would be out of the cache before anything read it, so it is streamed to memory. */
#define CPU_STREAM_BYTES ((int64_t)32 << 20)

/* Whether a result is that large, and each of its rows is whole cache lines. */
static inline bool rows_should_stream(const void *data, int64_t bytes, int64_t row_bytes) {
    return bytes >= CPU_STREAM_BYTES && ((uintptr_t)data | (uintptr_t)row_bytes) % CACHE_LINE == 0;
}

/* AMD's cores stream about a tenth faster that way. Intel's can have more lines on the way to the L2 cache. */
extern __attribute__((visibility("hidden"))) bool cpu_prefetches_into_l1;

/* Asks for the memory `ahead` bytes past a range, which need not exist. The chip's own prefetcher stops at each page,
   and idles while a loop computes. */
static inline void prefetch_ahead(const void *data, int64_t bytes, int64_t ahead) {
    for (int64_t at = 0; at < bytes; at += CACHE_LINE) {
        const void *line = (const void *)((uintptr_t)data + (uintptr_t)(ahead + at));
        if (cpu_prefetches_into_l1)
            __builtin_prefetch(line, 0, 3);
        else
            __builtin_prefetch(line, 0, 2);
    }
}

/* ---- Copies ---- */

/* Fills `to` from `from`, broadcast and converted. */
void cpu_copy(const tn_array *to, const tn_array *from);

/* For a dense array: the same layout in the type that its dtype is computed in. That is the array itself, or scratch
   memory, which is filled if `read`. False means that an error has been recorded. */
bool cpu_widen(const tn_kernel_call *call, const tn_array *array, bool read, tn_array *wide);
/* Writes a widened array back. */
void cpu_narrow(const tn_array *array, const tn_array *wide);

/* ---- Small helpers ---- */

static inline int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t count, int64_t step) {
    return (count + step - 1) / step;
}

static inline int64_t round_up(int64_t count, int64_t step) {
    return divide_up(count, step) * step;
}

/* The size of the even pieces into which `count` splits, when they may hold `limit` at most. */
static inline int64_t even_piece(int64_t count, int64_t limit) {
    return count <= limit ? larger(count, 1) : divide_up(count, divide_up(count, limit));
}

static inline int64_t common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The grain of a loop whose items each cost as much as `elements` simple ones. */
static inline int64_t grain_for(int64_t elements) {
    return divide_up(CPU_GRAIN, larger(elements, 1));
}

/* tn_dtype_size, where a call would show in the cost of a small op. */
static inline int64_t element_size(tn_dtype dtype) {
    static const uint8_t sizes[] = {
        [TN_BOOL] = 1,    [TN_UINT8] = 1,   [TN_INT8] = 1,      [TN_INT16] = 2,
        [TN_INT32] = 4,   [TN_INT64] = 8,   [TN_FLOAT16] = 2,   [TN_BFLOAT16] = 2,
        [TN_FLOAT32] = 4, [TN_FLOAT64] = 8, [TN_COMPLEX64] = 8, [TN_COMPLEX128] = 16,
    };
    return sizes[dtype];
}

/* The dtype of one part of a complex number; any other dtype is its own. */
static inline tn_dtype part_dtype(tn_dtype dtype) {
    if (dtype == TN_COMPLEX64)
        return TN_FLOAT32;
    return dtype == TN_COMPLEX128 ? TN_FLOAT64 : dtype;
}

static inline bool tuned_kernels_allowed(void) {
    return tn_get_setting(TN_SETTING_VENDOR_KERNELS) != 0;
}

/* An array as [outer, size, inner] around one of its dimensions. */
typedef struct cpu_slices {
    int64_t outer, size, inner;
} cpu_slices;

static inline cpu_slices slices_around(const tn_array *array, int64_t dim) {
    cpu_slices slices = {1, array->ndim > 0 ? array->shape[dim] : 1, 1};
    for (int64_t d = 0; d < dim; d++)
        slices.outer *= array->shape[d];
    for (int64_t d = dim + 1; d < array->ndim; d++)
        slices.inner *= array->shape[d];
    return slices;
}

#endif
