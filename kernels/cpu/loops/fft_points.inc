/* Points, which are vectors of complex numbers: their arithmetic, and their way to and from memory. */
#include "cpu/fft.h"
#include "cpu/loops/vector.h"

#define LANES ((int64_t)(VECTOR_BYTES / sizeof(SCALAR)))
#define FLOATS_PER_SCALAR (FLOAT_LANES / LANES)

typedef SCALAR vector __attribute__((vector_size(VECTOR_BYTES)));
typedef LANE_INDEX lane_indices __attribute__((vector_size(VECTOR_BYTES)));

typedef struct point {
    vector real, imag;
} point;

static ALWAYS_INLINE point add(point a, point b) {
    return (point){a.real + b.real, a.imag + b.imag};
}

static ALWAYS_INLINE point subtract(point a, point b) {
    return (point){a.real - b.real, a.imag - b.imag};
}

static ALWAYS_INLINE point conjugate(point a) {
    return (point){a.real, -a.imag};
}

static ALWAYS_INLINE point times_minus_i(point a) {
    return (point){a.imag, -a.real};
}

static ALWAYS_INLINE point times_real(point a, SCALAR b) {
    return (point){a.real * b, a.imag * b};
}

static ALWAYS_INLINE point times(point a, point b) {
    return (point){a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

/* A table's number, in every lane. Subtracting 0 changes nothing, not even the sign of a zero. */
static ALWAYS_INLINE point entry_of(const SCALAR *table, int64_t index) {
    return (point){table[2 * index] - (vector){0}, table[2 * index + 1] - (vector){0}};
}

/* ---- Shuffles. Their indices fold to constants. ---- */

static ALWAYS_INLINE lane_indices lane_numbers(void) {
    static const LANE_INDEX numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    lane_indices lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* The lanes of `b` are numbered after those of `a`. */
static ALWAYS_INLINE vector pick(vector a, vector b, lane_indices indices) {
#ifdef __clang__
    vector picked = {0};
    for (int64_t lane = 0; lane < LANES; lane++)
        picked[lane] = indices[lane] < LANES ? a[indices[lane]] : b[indices[lane] - LANES];
    return picked;
#else
    return __builtin_shuffle(a, b, indices);
#endif
}

/* Reverses the first `count` lanes. */
static ALWAYS_INLINE point reversed(point a, int64_t count) {
    lane_indices indices = ((LANE_INDEX)(count - 1) - lane_numbers()) & (LANE_INDEX)(LANES - 1);
    return (point){pick(a.real, a.real, indices), pick(a.imag, a.imag, indices)};
}

/* Trades the odd runs of `side` lanes in `a` for the even ones in `b`. */
static ALWAYS_INLINE void trade_runs(vector *a, vector *b, LANE_INDEX side) {
    lane_indices upper = lane_numbers() + (lane_numbers() & side) * (LANE_INDEX)(LANES / side - 1);
    vector first = pick(*a, *b, upper);
    *b = pick(*a, *b, upper + side);
    *a = first;
}

/* In each square of twice `side`, swaps the two quarters that are off the diagonal. */
static ALWAYS_INLINE void swap_quarters(vector *rows, LANE_INDEX side) {
    if (side >= LANES)
        return;
    UNROLLED for (int64_t i = 0; i < LANES; i++) {
        if (!(i & side))
            trade_runs(&rows[i], &rows[i + side], side);
    }
}

/* Transposes a square of vectors, which lie `step` apart at both ends. */
static void transpose(vector *to, const vector *from, int64_t step) {
    vector rows[LANES];
    UNROLLED for (int64_t i = 0; i < LANES; i++) rows[i] = from[i * step];
    swap_quarters(rows, 8);
    swap_quarters(rows, 4);
    swap_quarters(rows, 2);
    swap_quarters(rows, 1);
    UNROLLED for (int64_t i = 0; i < LANES; i++) to[i * step] = rows[i];
}

/* ---- Memory. Each touches the first `count` numbers, and at most a vector of them. Other lanes read as 0. ---- */

static ALWAYS_INLINE vector load_reals(const SCALAR *from, int64_t count) {
    return (vector)load_some_floats((const float *)from, larger(count, 0) * FLOATS_PER_SCALAR);
}

static ALWAYS_INLINE void store_reals(SCALAR *to, vector values, int64_t count) {
    store_some_floats((float *)to, (float_vector)values, larger(count, 0) * FLOATS_PER_SCALAR);
}

static ALWAYS_INLINE point load_point(const SCALAR *from, int64_t count) {
    vector low = load_reals(from, 2 * count), high = load_reals(from + LANES, 2 * count - LANES);
    lane_indices evens = 2 * lane_numbers();
#if VECTOR_BYTES == 32
    /* AVX2 is slow to move single lanes between a vector's halves, so the halves move first. */
    const LANE_INDEX half = LANES / 2;
    trade_runs(&low, &high, half);
    evens = (evens & (half - 1)) + 2 * (evens & half) + (lane_numbers() & half);
#endif
    return (point){pick(low, high, evens), pick(low, high, evens + 1)};
}

/* The first or second half of a point's numbers, as they lie in memory. */
static ALWAYS_INLINE vector interleaved(point value, LANE_INDEX half) {
    lane_indices indices = (lane_numbers() >> 1) + (lane_numbers() & 1) * (LANE_INDEX)LANES;
    return pick(value.real, value.imag, indices + half * (LANE_INDEX)(LANES / 2));
}

static ALWAYS_INLINE void store_point(SCALAR *to, point value, int64_t count) {
    store_reals(to, interleaved(value, 0), 2 * count);
    store_reals(to + LANES, interleaved(value, 1), 2 * count - LANES);
}

static ALWAYS_INLINE void stream_point(SCALAR *to, point value) {
    vector low = interleaved(value, 0), high = interleaved(value, 1);
    stream_vector(to, &low);
    stream_vector(to + LANES, &high);
}
