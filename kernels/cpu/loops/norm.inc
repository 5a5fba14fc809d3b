/* The loops of cpu/norm.h for SCALAR, and their TABLE. */
#include "cpu/loops/vector.h"
#include "cpu/norm.h"

#define LANES ((int64_t)(VECTOR_BYTES / sizeof(SCALAR)))
#define WORDS ((int64_t)(sizeof(SCALAR) / sizeof(float)))

/* Sums run in SCALAR over about this many elements, and then add up in double, so that long ones do not drift. */
#define SUM_BLOCK (64 * LANES)

typedef SCALAR vector __attribute__((vector_size(VECTOR_BYTES)));

/* Lanes past `count` are 0. */
static ALWAYS_INLINE vector load(const SCALAR *from, int64_t count) {
    return (vector)load_some_floats((const float *)from, count * WORDS);
}

static ALWAYS_INLINE vector fetch(const SCALAR *from, int64_t count, int64_t ahead) {
    prefetch_ahead(from, 1, ahead);
    return load(from, count);
}

static ALWAYS_INLINE vector repeated(double value) {
    return (SCALAR)value - (vector){0};
}

static ALWAYS_INLINE double total_of(vector values) {
    typedef SCALAR quarter __attribute__((vector_size(16)));
    quarter parts[VECTOR_BYTES / 16];
    memcpy(parts, &values, sizeof parts);
    UNROLLED for (int i = 1; i < VECTOR_BYTES / 16; i++) parts[0] += parts[i];
    double total = 0;
    UNROLLED for (int64_t i = 0; i < 4 / WORDS; i++) total += parts[0][i];
    return total;
}

/* ---- Blocks with one statistic ---- */

typedef struct vector_sums {
    vector first, second;
} vector_sums;

/* The centre is 0 in lanes past `count`, so that they add nothing. */
static ALWAYS_INLINE void add_terms(vector_sums *sums, const cpu_norm_block *block, int64_t row_start, int64_t i,
                                    int64_t count, vector centre, const SCALAR *weight, bool backward) {
    vector deviation = fetch((const SCALAR *)block->x + row_start + i, count, block->ahead) - centre;
    vector term = backward ? fetch((const SCALAR *)block->grad + row_start + i, count, block->ahead) : deviation;
    if (backward && weight)
        term *= load(weight + i, count);
    sums->first += term;
    sums->second += term * deviation;
}

static ALWAYS_INLINE void flush(norm_sums *totals, vector_sums *even, vector_sums *odd) {
    totals->first += total_of(even->first + odd->first);
    totals->second += total_of(even->second + odd->second);
    *even = *odd = (vector_sums){{0}, {0}};
}

/* Two sets of sums take turns, to hide the latency of an addition. */
static ALWAYS_INLINE norm_sums sum_as(cpu_norm_block block, int64_t first, double given_centre, vector last_lanes,
                                      const SCALAR *weight, bool backward) {
    int64_t whole = block.length & -LANES, rest = block.length - whole, pending = 0;
    vector centre = repeated(given_centre), last_centre = centre * last_lanes;
    vector_sums even = {{0}, {0}}, odd = even;
    norm_sums totals = {0, 0};
    for (int64_t start = first; start < first + block.rows * block.stride; start += block.stride) {
        int64_t i = 0;
        for (; i + LANES < whole; i += 2 * LANES) {
            add_terms(&even, &block, start, i, LANES, centre, weight, backward);
            add_terms(&odd, &block, start, i + LANES, LANES, centre, weight, backward);
            if ((i + 2 * LANES) % SUM_BLOCK == 0)
                flush(&totals, &even, &odd);
        }
        if (i < whole)
            add_terms(&even, &block, start, i, LANES, centre, weight, backward);
        if (rest > 0)
            add_terms(&odd, &block, start, whole, rest, last_centre, weight, backward);
        pending += whole % SUM_BLOCK + LANES;
        if (pending >= SUM_BLOCK || start == first + (block.rows - 1) * block.stride) {
            flush(&totals, &even, &odd);
            pending = 0;
        }
    }
    return totals;
}

static void sum(const cpu_norm_block *given, int64_t count, const double *centres, const void *weight,
                norm_sums *sums) {
    cpu_norm_block block = *given;
    static const SCALAR ones[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    vector last_lanes = load(ones, block.length % LANES);
    for (int64_t i = 0; i < count; i++)
        sums[i] = block.grad ? sum_as(block, i * block.length, centres[i], last_lanes, weight, true)
                             : sum_as(block, i * block.length, centres[i], last_lanes, NULL, false);
}

static ALWAYS_INLINE void write_vector(const cpu_norm_block *block, int64_t row_start, int64_t i, int64_t count,
                                       const vector *terms, const SCALAR *weight, const SCALAR *bias) {
    int64_t at = row_start + i;
    vector deviation = fetch((const SCALAR *)block->x + at, count, block->ahead) - terms[CPU_NORM_CENTRE];
    vector value = deviation * terms[CPU_NORM_SLOPE] + terms[CPU_NORM_SHIFT];
    if (block->grad) {
        vector grad = fetch((const SCALAR *)block->grad + at, count, block->ahead);
        value += (weight ? grad * load(weight + i, count) : grad) * terms[CPU_NORM_GAIN];
    } else {
        value = weight ? value * load(weight + i, count) : value;
        value = bias ? value + load(bias + i, count) : value;
    }
    if (block->streams) {
        stream_vector((SCALAR *)block->out + at, &value);
        return;
    }
    prefetch_ahead((SCALAR *)block->out + at, 1, block->ahead);
    store_some_floats((float *)((SCALAR *)block->out + at), (float_vector)value, count * WORDS);
}

static void write_blocks(const cpu_norm_block *given, int64_t count, const double *given_terms, const void *weight,
                         const void *bias) {
    cpu_norm_block block = *given;
    int64_t whole = block.length & -LANES;
    for (int64_t first = 0; first < count * block.length; first += block.length, given_terms += CPU_NORM_TERMS) {
        vector terms[CPU_NORM_TERMS];
        UNROLLED for (int term = 0; term < CPU_NORM_TERMS; term++) terms[term] = repeated(given_terms[term]);
        for (int64_t start = first; start < first + block.rows * block.stride; start += block.stride) {
            for (int64_t i = 0; i < whole; i += LANES)
                write_vector(&block, start, i, LANES, terms, weight, bias);
            if (whole < block.length)
                write_vector(&block, start, whole, block.length % LANES, terms, weight, bias);
        }
    }
}

/* ---- Blocks with a statistic in each column ---- */

static ALWAYS_INLINE void add_lanes(double *totals, vector values, int64_t count) {
    SCALAR lanes[LANES];
    memcpy(lanes, &values, sizeof lanes);
    KEPT_ROLLED for (int64_t i = 0; i < count; i++) totals[i] += lanes[i];
}

/* Sums `count` columns from `column` on, over the rows from `begin` up to `end`. */
static ALWAYS_INLINE void sum_band(const cpu_norm_block *block, int64_t begin, int64_t end, int64_t column,
                                   int64_t count, const SCALAR *centres, const SCALAR *scales, double *totals) {
    vector centre = scales ? (vector){0} : load(centres + column, count);
    vector_sums sums = {{0}, {0}};
    for (int64_t row = begin; row < end; row++) {
        int64_t at = row * block->stride + column;
        vector x = fetch((const SCALAR *)block->x + at, count, block->ahead);
        vector deviation = scales ? (x - centres[row]) * scales[row] : x - centre;
        vector term = block->grad ? fetch((const SCALAR *)block->grad + at, count, block->ahead) : deviation;
        sums.first += term;
        sums.second += term * deviation;
    }
    add_lanes(totals + column, sums.first, count);
    add_lanes(totals + block->length + column, sums.second, count);
}

static void sum_columns(const cpu_norm_block *given, const void *centres, const void *scales, double *totals) {
    cpu_norm_block block = *given;
    int64_t whole = block.length & -LANES;
    for (int64_t begin = 0; begin < block.rows; begin += CPU_NORM_BAND) {
        int64_t end = smaller(begin + CPU_NORM_BAND, block.rows);
        for (int64_t column = 0; column < whole; column += LANES)
            sum_band(&block, begin, end, column, LANES, centres, scales, totals);
        if (whole < block.length)
            sum_band(&block, begin, end, whole, block.length % LANES, centres, scales, totals);
    }
}

static ALWAYS_INLINE void write_column_vector(const cpu_norm_block *block, int64_t row_start, int64_t i, int64_t count,
                                              const SCALAR *all_terms) {
    vector terms[CPU_NORM_TERMS];
    UNROLLED for (int term = 0; term < CPU_NORM_TERMS; term++) {
        terms[term] = load(all_terms + term * block->length + i, count);
    }
    write_vector(block, row_start, i, count, terms, NULL, NULL);
}

static void write_columns(const cpu_norm_block *given, const void *terms) {
    cpu_norm_block block = *given;
    int64_t whole = block.length & -LANES;
    for (int64_t start = 0; start < block.rows * block.stride; start += block.stride) {
        for (int64_t i = 0; i < whole; i += LANES)
            write_column_vector(&block, start, i, LANES, terms);
        if (whole < block.length)
            write_column_vector(&block, start, whole, block.length % LANES, terms);
    }
}

const cpu_norm_loops TABLE = {sum, write_blocks, sum_columns, write_columns};
