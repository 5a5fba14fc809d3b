/* Sums of a table's rows. Up to eight vectors of totals stay in registers while the rows go by. */
#include "cpu/bag_loops.h"
#include "cpu/loops/vector.h"

#define MOST_VECTORS 8
/* Rows lie anywhere, so the chip cannot guess the next. This many hide the latency of memory. */
#define ROWS_AHEAD 16

typedef uint16_t half_bits __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef uint32_t float_bits __attribute__((vector_size(VECTOR_BYTES)));

/* As load_some_floats. */
static ALWAYS_INLINE float_vector load_terms(tn_dtype dtype, const void *from, int64_t count) {
    if (dtype == TN_FLOAT32)
        return load_some_floats(from, count);
    half_bits bits = {0};
    memcpy(&bits, from, (size_t)smaller(count, FLOAT_LANES) * sizeof bits[0]);
    if (dtype == TN_BFLOAT16)
        return (float_vector)(__builtin_convertvector(bits, float_bits) << 16);
    float values[FLOAT_LANES];
    for (int64_t i = widen_halves(values, &bits, FLOAT_LANES); i < FLOAT_LANES; i++)
        values[i] = tn_float16_to_float(bits[i]);
    return load_floats(values);
}

/* Unlike prefetch_ahead, into the L1 cache. The row need not exist. */
static ALWAYS_INLINE void prefetch_row(const char *table, int64_t offset, int64_t bytes) {
    UNROLLED for (int64_t at = 0; at < bytes; at += CACHE_LINE) {
        __builtin_prefetch((const void *)((uintptr_t)table + (uintptr_t)(offset + at)));
    }
}

/* Only a single vector may reach past the width. */
static ALWAYS_INLINE void add_columns(tn_dtype dtype, const cpu_row_sum *sum, int64_t first, int64_t vectors) {
    int64_t lanes = vectors > 1 ? FLOAT_LANES : sum->width - first, size = element_size(dtype);
    const char *table = (const char *)sum->table + first * size;
    float *out = sum->totals + first;
    float_vector totals[MOST_VECTORS];
    UNROLLED for (int64_t v = 0; v < vectors; v++) totals[v] = load_some_floats(out + v * FLOAT_LANES, lanes);
    for (int64_t i = 0; i < sum->count; i++) {
        if (i + ROWS_AHEAD < sum->readable)
            prefetch_row(table, sum->indices[i + ROWS_AHEAD] * sum->stride * size, vectors * FLOAT_LANES * size);
        if (sum->indices[i] == sum->padding)
            continue;
        const char *row = table + sum->indices[i] * sum->stride * size;
        float scale = sum->scales ? sum->scales[i] : 1;
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            totals[v] += scale * load_terms(dtype, row + v * FLOAT_LANES * size, lanes);
        }
    }
    UNROLLED for (int64_t v = 0; v < vectors; v++) store_some_floats(out + v * FLOAT_LANES, totals[v], lanes);
}

static ALWAYS_INLINE void add_rows_of(tn_dtype dtype, const cpu_row_sum *sum) {
    int64_t first = 0;
    for (; first + MOST_VECTORS * FLOAT_LANES <= sum->width; first += MOST_VECTORS * FLOAT_LANES)
        add_columns(dtype, sum, first, MOST_VECTORS);
    for (; first + 4 * FLOAT_LANES <= sum->width; first += 4 * FLOAT_LANES)
        add_columns(dtype, sum, first, 4);
    for (; first + 2 * FLOAT_LANES <= sum->width; first += 2 * FLOAT_LANES)
        add_columns(dtype, sum, first, 2);
    for (; first < sum->width; first += FLOAT_LANES)
        add_columns(dtype, sum, first, 1);
}

static void add_rows(const cpu_row_sum *sum) {
    if (sum->dtype == TN_FLOAT32)
        add_rows_of(TN_FLOAT32, sum);
    else if (sum->dtype == TN_BFLOAT16)
        add_rows_of(TN_BFLOAT16, sum);
    else
        add_rows_of(TN_FLOAT16, sum);
}

const cpu_bag_loops ISA(bag_loops) = {add_rows};
