/* The inner loops of moments, norms and distances. */
#include "cpu/statistics.h"
#include "cpu/loops/float_math.h"
#include "cpu/loops/library_math.h"

#define math_pow cpu_pow
#include "math/norms.h"

/* ---- Terms about a centre ---- */

/* Defines a cpu_term_maker that gives `term` of each element and its centre. */
#define CENTRED_TERMS(name, scalar, term)                                                                              \
    static void name(const cpu_patch *patch, const void *centres, bool along_rows, double unused) {                    \
        (void)unused;                                                                                                  \
        typedef scalar value;                                                                                          \
        const value *centre = centres;                                                                                 \
        for (int64_t r = 0, columns = patch->columns; r < patch->rows; r++) {                                          \
            value *x = (value *)patch->data + r * columns;                                                             \
            VECTOR_LOOP for (int64_t j = 0; j < columns; j++) x[j] = term(x[j], along_rows ? centre[r] : centre[j]);   \
        }                                                                                                              \
    }

/* Defines a cpu_finisher that gives `result`, an expression in `total`, `centre` and `parameter`. */
#define FINISHER(name, scalar, result)                                                                                 \
    static void name(void *totals, const void *centres, int64_t count, double parameter) {                             \
        typedef scalar value;                                                                                          \
        VECTOR_LOOP for (int64_t i = 0; i < count; i++) {                                                              \
            value total = ((value *)totals)[i], centre = ((const value *)centres)[i];                                  \
            (void)centre, (void)parameter;                                                                             \
            ((value *)totals)[i] = (result);                                                                           \
        }                                                                                                              \
    }

static ALWAYS_INLINE double offset(double x, double centre) {
    return x - centre;
}

static ALWAYS_INLINE double squared_offset(double x, double centre) {
    return (x - centre) * (x - centre);
}

/* An infinite maximum counts once, and then decides the result. */
static ALWAYS_INLINE double share(double x, double maximum) {
    return cpu_exp(x == maximum ? 0 : x - maximum);
}

static ALWAYS_INLINE float float_share(float x, float maximum) {
    return float_decay(x == maximum ? 0 : x - maximum);
}

CENTRED_TERMS(offsets, double, offset)
CENTRED_TERMS(squared_offsets, double, squared_offset)
CENTRED_TERMS(shares, double, share)
CENTRED_TERMS(float_shares, float, float_share)

FINISHER(finish_means, double, isfinite(centre) ? centre + total : centre)
FINISHER(finish_variances, double, total / parameter)
FINISHER(finish_deviations, double, sqrt(total / parameter))
FINISHER(finish_logsumexps, double, centre + cpu_log(total))
FINISHER(finish_float_logsumexps, float, centre + cpu_logf(total))

/* ---- Leaving out NaNs ---- */

#define NUMBERS_ONLY(name, scalar)                                                                                     \
    static void name(const cpu_patch *patch, const void *centres, bool along_rows, double unused) {                    \
        (void)centres, (void)along_rows, (void)unused;                                                                 \
        typedef scalar value;                                                                                          \
        value *x = (value *)patch->data;                                                                               \
        VECTOR_LOOP for (int64_t i = 0, count = patch->rows * patch->columns; i < count; i++) {                        \
            x[i] = isnan(x[i]) ? 0 : x[i];                                                                             \
        }                                                                                                              \
    }

NUMBERS_ONLY(numbers, double)
NUMBERS_ONLY(float_numbers, float)

/* ---- Sums of float32 in double precision ---- */

enum { DOUBLE_LANES = VECTOR_BYTES / sizeof(double) };

/* Four vectors of partial totals hide the latency of an addition. */
static ALWAYS_INLINE double sum_floats(bool squared, const float *x, int64_t count, double centre) {
    typedef double double_vector __attribute__((vector_size(VECTOR_BYTES)));
    double_vector sums[4] = {{0}};
    int64_t i = 0;
    for (; i + 2 * FLOAT_LANES <= count; i += 2 * FLOAT_LANES) {
        prefetch_ahead(x + i, 2 * VECTOR_BYTES, CPU_TILE_BYTES);
        UNROLLED for (int64_t part = 0; part < 4; part++) {
            double_vector terms;
            UNROLLED for (int64_t lane = 0; lane < DOUBLE_LANES; lane++) terms[lane] =
                x[i + part * DOUBLE_LANES + lane];
            terms -= centre;
            sums[part] += squared ? terms * terms : terms;
        }
    }
    double total = 0;
    if (i > 0) {
        double_vector all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        UNROLLED for (int64_t lane = 0; lane < DOUBLE_LANES; lane++) total += all[lane];
    }
    for (; i < count; i++)
        total += squared ? squared_offset(x[i], centre) : offset(x[i], centre);
    return total;
}

static ALWAYS_INLINE void add_floats_as(bool squared, double *totals, const cpu_patch *patch, const double *centres,
                                        bool along_rows) {
    for (int64_t r = 0, columns = patch->columns; r < patch->rows; r++) {
        const float *x = (const float *)(patch->data + r * patch->row_stride);
        if (along_rows) {
            totals[r] += sum_floats(squared, x, columns, centres ? centres[r] : 0);
            continue;
        }
        prefetch_ahead(x, columns * (int64_t)sizeof *x, larger(2 * patch->row_stride, CPU_TILE_BYTES));
        VECTOR_LOOP for (int64_t j = 0; j < columns; j++) {
            double term = offset(x[j], centres ? centres[j] : 0);
            totals[j] += squared ? term * term : term;
        }
    }
}

static void add_floats(double *totals, const cpu_patch *patch, const double *centres, bool along_rows) {
    add_floats_as(false, totals, patch, centres, along_rows);
}

static void add_squared_floats(double *totals, const cpu_patch *patch, const double *centres, bool along_rows) {
    add_floats_as(true, totals, patch, centres, along_rows);
}

/* ---- Norms and distances ---- */

/* Calls function(kind, ...) with the kind of `p` as a constant. The two extremes have the same terms and results. */
#define WITH_KIND(p, function, ...)                                                                                    \
    switch (norm_kind_of(p)) {                                                                                         \
    case NORM_COUNT:                                                                                                   \
        function(NORM_COUNT, __VA_ARGS__);                                                                             \
        break;                                                                                                         \
    case NORM_SUM:                                                                                                     \
        function(NORM_SUM, __VA_ARGS__);                                                                               \
        break;                                                                                                         \
    case NORM_EUCLIDEAN:                                                                                               \
        function(NORM_EUCLIDEAN, __VA_ARGS__);                                                                         \
        break;                                                                                                         \
    case NORM_GENERAL:                                                                                                 \
        function(NORM_GENERAL, __VA_ARGS__);                                                                           \
        break;                                                                                                         \
    default:                                                                                                           \
        function(NORM_LARGEST, __VA_ARGS__);                                                                           \
    }

static ALWAYS_INLINE void powers_as(norm_kind kind, double *x, int64_t count, double p) {
    VECTOR_LOOP for (int64_t i = 0; i < count; i++) x[i] = norm_term(kind, x[i], p);
}

static void powers(const cpu_patch *patch, const void *centres, bool along_rows, double p) {
    (void)centres, (void)along_rows;
    WITH_KIND(p, powers_as, (double *)patch->data, patch->rows * patch->columns, p)
}

static ALWAYS_INLINE void roots_as(norm_kind kind, double *totals, int64_t count, double p) {
    VECTOR_LOOP for (int64_t i = 0; i < count; i++) totals[i] = norm_of_total(kind, totals[i], p);
}

static void roots(void *totals, const void *centres, int64_t count, double p) {
    (void)centres;
    WITH_KIND(p, roots_as, totals, count, p)
}

/* With a constant count of columns, a row's totals stay in registers. */
static ALWAYS_INLINE void add_distance_rows(norm_kind kind, const cpu_pairs *pairs, int64_t columns) {
    double p = pairs->p;
    for (int64_t r = 0; r < pairs->rows; r++) {
        double totals[CPU_PAIR_SIDE];
        memcpy(totals, pairs->totals + r * columns, (size_t)columns * sizeof *totals);
        for (int64_t step = 0; step < pairs->steps; step++) {
            double own = pairs->own[r * pairs->steps + step];
            const double *others = pairs->others + step * columns;
            UNROLLED VECTOR_LOOP for (int64_t j = 0; j < columns; j++) {
                totals[j] = norm_join(kind, totals[j], norm_term(kind, own - others[j], p));
            }
        }
        memcpy(pairs->totals + r * columns, totals, (size_t)columns * sizeof *totals);
    }
}

static ALWAYS_INLINE void add_distance_terms_as(norm_kind kind, const cpu_pairs *pairs) {
    if ((kind == NORM_SUM || kind == NORM_EUCLIDEAN) && pairs->columns == CPU_PAIR_SIDE)
        add_distance_rows(kind, pairs, CPU_PAIR_SIDE);
    else
        add_distance_rows(kind, pairs, pairs->columns);
}

static void add_distance_terms(const cpu_pairs *pairs) {
    WITH_KIND(pairs->p, add_distance_terms_as, pairs)
}

static ALWAYS_INLINE void add_gradient_terms_as(norm_kind kind, cpu_pairs pairs) {
    for (int64_t r = 0; r < pairs.rows; r++) {
        double *totals = pairs.totals + r * pairs.columns;
        const double *own = pairs.own + r * pairs.columns;
        for (int64_t step = 0; step < pairs.steps; step++) {
            double grad = pairs.grads[r * pairs.steps + step], distance = pairs.distances[r * pairs.steps + step];
            const double *others = pairs.others + step * pairs.columns;
            VECTOR_LOOP for (int64_t j = 0; j < pairs.columns; j++) {
                totals[j] += grad * distance_slope(kind, own[j] - others[j], distance, pairs.p, pairs.single);
            }
        }
    }
}

static void add_gradient_terms(const cpu_pairs *pairs) {
    WITH_KIND(pairs->p, add_gradient_terms_as, *pairs)
}

const cpu_statistics_loops ISA(cpu_statistics) = {
    .better_mean = {offsets, finish_means},
    .variance = {squared_offsets, finish_variances},
    .deviation = {squared_offsets, finish_deviations},
    .norm = {powers, roots},
    .logsumexp = {shares, finish_logsumexps},
    .float_logsumexp = {float_shares, finish_float_logsumexps},
    .nansum = {numbers, NULL},
    .float_nansum = {float_numbers, NULL},
    .add_floats = add_floats,
    .add_squared_floats = add_squared_floats,
    .add_distance_terms = add_distance_terms,
    .add_gradient_terms = add_gradient_terms,
};
