/* Moments, norms, logsumexp and nansum, as passes of reduce.c over the input; and the distances between rows. */
#include <math.h>
#include <string.h>

#include "cpu/statistics.h"

/* ---- Reductions ---- */

static bool reduce_into(const tn_kernel_call *call, const tn_array *result, cpu_reduction op) {
    return cpu_reduce(call, &op, result, call->args[0].array, bits_of(call->args[1].dims));
}

static cpu_reduction sum_of(const cpu_loops *loops, cpu_statistic statistic, const void *centres, double parameter) {
    cpu_reduction op = reduction_by(loops, CPU_FOLD_SUM);
    op.make_terms = statistic.make_terms;
    op.finish = statistic.finish;
    op.centres = centres;
    op.parameter = parameter;
    return op;
}

/* Narrower elements sum almost exactly in doubles. Doubles take a second pass, so that equal ones have no variance. */
static bool find_means(const tn_kernel_call *call, const tn_array *means) {
    cpu_reduction rough = reduction_by(cpu_active->doubles, CPU_FOLD_SUM);
    cpu_reduction better = sum_of(cpu_active->doubles, cpu_statistics()->better_mean, means->data, 0);
    rough.add_floats = cpu_statistics()->add_floats;
    rough.averages = better.averages = true;
    return reduce_into(call, means, rough) &&
           (call->args[0].array->dtype != TN_FLOAT64 || reduce_into(call, means, better));
}

static tn_kernel_result moments(const tn_kernel_call *call) {
    tn_array means = call->results[1];
    if (means.dtype != TN_FLOAT64) {
        means.dtype = TN_FLOAT64;
        means.data = tn_kernel_scratch(call, (size_t)means.numel * sizeof(double));
    }
    if (!means.data || !find_means(call, &means))
        return TN_KERNEL_FAILED;
    if (means.data != call->results[1].data)
        cpu_copy(&call->results[1], &means);
    cpu_statistic spread = call->args[4].integer ? cpu_statistics()->deviation : cpu_statistics()->variance;
    cpu_reduction op = sum_of(cpu_active->doubles, spread, means.data, call->args[3].real);
    op.add_floats = cpu_statistics()->add_squared_floats;
    return reduce_into(call, &call->results[0], op) ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

static tn_kernel_result vector_norm(const tn_kernel_call *call) {
    double p = call->args[3].real;
    cpu_reduction op = sum_of(cpu_active->doubles, cpu_statistics()->norm, NULL, p);
    op.add_floats = p == 2 ? cpu_statistics()->add_squared_floats : NULL;
    if (isinf(p))
        op.fold = &op.loops->folds[p > 0 ? CPU_FOLD_MAX : CPU_FOLD_MIN];
    return reduce_into(call, &call->results[0], op) ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

/* The result holds the maxima in between. */
static tn_kernel_result logsumexp(const tn_kernel_call *call) {
    const tn_array *result = &call->results[0];
    const cpu_loops *loops = loops_for(result->dtype);
    cpu_statistic shares =
        result->dtype == TN_FLOAT64 ? cpu_statistics()->logsumexp : cpu_statistics()->float_logsumexp;
    bool done = reduce_into(call, result, reduction_by(loops, CPU_FOLD_MAX)) &&
                reduce_into(call, result, sum_of(loops, shares, result->data, 0));
    return done ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

static tn_kernel_result nansum(const tn_kernel_call *call) {
    cpu_statistic numbers = call->dtype == TN_FLOAT64 ? cpu_statistics()->nansum : cpu_statistics()->float_nansum;
    cpu_reduction op = sum_of(loops_for(call->dtype), numbers, NULL, 0);
    return reduce_into(call, &call->results[0], op) ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

/* ---- Distances. A thread takes a block of the result, and walks through its terms some steps at a time. ---- */

typedef struct pairing {
    const tn_array *x1, *x2, *result;
    const tn_array *grad, *distances; /* for gradients */
    int64_t rows, columns, steps;     /* as in cpu_pairs, for a whole matrix */
    double p;
    bool condensed; /* the result has only what lies above the diagonal */
} pairing;

typedef struct span {
    int64_t first, length;
} span;

typedef struct block {
    int64_t matrix;
    span rows, columns;
} block;

typedef struct block_values {
    _Alignas(CACHE_LINE) double at[CPU_PAIR_SIDE * CPU_PAIR_SIDE];
} block_values;

static span span_from(int64_t first, int64_t end) {
    return (span){first, smaller(CPU_PAIR_SIDE, end - first)};
}

static block block_at(const pairing *job, int64_t index) {
    int64_t across = divide_up(job->columns, CPU_PAIR_SIDE), down = divide_up(job->rows, CPU_PAIR_SIDE);
    return (block){index / across / down, span_from(index / across % down * CPU_PAIR_SIDE, job->rows),
                   span_from(index % across * CPU_PAIR_SIDE, job->columns)};
}

/* A rectangle of one of the matrices in a contiguous array. */
static cpu_patch rectangle(const tn_array *array, int64_t matrix, span rows, span columns) {
    int64_t height = array->shape[array->ndim - 2], width = array->shape[array->ndim - 1];
    cpu_patch patch =
        patch_run(array->data, array->dtype, (matrix * height + rows.first) * width + columns.first, columns.length);
    patch.rows = rows.length;
    patch.row_stride = width * patch.column_stride;
    return patch;
}

static const double *loaded(block_values *values, cpu_patch patch) {
    cpu_active->doubles->load(values, &patch);
    return values->at;
}

static cpu_pairs start_totals(const pairing *job, block at, block_values *totals) {
    memset(totals, 0, (size_t)(at.rows.length * at.columns.length) * sizeof(double));
    return (cpu_pairs){.totals = totals->at,
                       .rows = at.rows.length,
                       .columns = at.columns.length,
                       .p = job->p,
                       .single = job->result->dtype == TN_FLOAT32};
}

static void store_block(const pairing *job, block at, const double *totals) {
    if (!job->condensed) {
        cpu_patch out = rectangle(job->result, at.matrix, at.rows, at.columns);
        cpu_active->doubles->store(&out, totals);
        return;
    }
    int64_t end = at.columns.first + at.columns.length;
    for (int64_t r = 0, row = at.rows.first; r < at.rows.length && row + 1 < end; r++, row++) {
        int64_t first = larger(at.columns.first, row + 1), before = row * (2 * job->rows - row - 1) / 2;
        cpu_patch out = patch_run(job->result->data, job->result->dtype, before + first - row - 1, end - first);
        cpu_active->doubles->store(&out, totals + r * at.columns.length + first - at.columns.first);
    }
}

static void find_distances(const pairing *job, block at) {
    block_values totals, own, others;
    cpu_pairs pairs = start_totals(job, at, &totals);
    for (int64_t first = 0; first < job->steps; first += CPU_PAIR_SIDE) {
        span steps = span_from(first, job->steps);
        pairs.steps = steps.length;
        pairs.own = loaded(&own, rectangle(job->x1, at.matrix, at.rows, steps));
        pairs.others = loaded(&others, patch_transposed(rectangle(job->x2, at.matrix, at.columns, steps)));
        cpu_statistics()->add_distance_terms(&pairs);
    }
    cpu_statistics()->norm.finish(&totals, NULL, pairs.rows * pairs.columns, job->p);
    store_block(job, at, totals.at);
}

static void find_gradients(const pairing *job, block at) {
    block_values totals, own, others, grads, distances;
    cpu_pairs pairs = start_totals(job, at, &totals);
    pairs.own = loaded(&own, rectangle(job->x1, at.matrix, at.rows, at.columns));
    for (int64_t first = 0; first < job->steps; first += CPU_PAIR_SIDE) {
        span steps = span_from(first, job->steps);
        pairs.steps = steps.length;
        pairs.others = loaded(&others, rectangle(job->x2, at.matrix, steps, at.columns));
        pairs.grads = loaded(&grads, rectangle(job->grad, at.matrix, at.rows, steps));
        pairs.distances = loaded(&distances, rectangle(job->distances, at.matrix, at.rows, steps));
        cpu_statistics()->add_gradient_terms(&pairs);
    }
    store_block(job, at, totals.at);
}

static void fill_blocks(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const pairing *job = data;
    for (int64_t index = begin; index < end; index++) {
        block at = block_at(job, index);
        if (job->grad)
            find_gradients(job, at);
        else if (!job->condensed || at.columns.first >= at.rows.first)
            find_distances(job, at);
    }
}

/* Threads claim blocks as they come free, since those below the diagonal of a condensed result cost nothing. */
static tn_kernel_result fill_result(pairing *job) {
    int64_t matrices = job->condensed ? 1 : job->result->numel / job->rows / job->columns;
    int64_t blocks = matrices * divide_up(job->rows, CPU_PAIR_SIDE) * divide_up(job->columns, CPU_PAIR_SIDE);
    int64_t grain = grain_for(smaller(job->rows, CPU_PAIR_SIDE) * smaller(job->columns, CPU_PAIR_SIDE) * job->steps);
    cpu_run_balanced(cpu_part_count(blocks, grain), blocks, 16 * grain, fill_blocks, job);
    return TN_KERNEL_DONE;
}

static int64_t row_count(const tn_array *matrices) {
    return matrices->shape[matrices->ndim - 2];
}

static int64_t column_count(const tn_array *matrices) {
    return matrices->shape[matrices->ndim - 1];
}

static tn_kernel_result cdist(const tn_kernel_call *call) {
    const tn_array *x1 = call->args[0].array, *x2 = call->args[1].array;
    return fill_result(&(pairing){x1, x2, call->results, NULL, NULL, row_count(x1), row_count(x2), column_count(x1),
                                  call->args[2].real, false});
}

static tn_kernel_result pdist(const tn_kernel_call *call) {
    const tn_array *x = call->args[0].array;
    return fill_result(&(pairing){x, x, call->results, NULL, NULL, row_count(x), row_count(x), column_count(x),
                                  call->args[1].real, true});
}

static tn_kernel_result cdist_backward(const tn_kernel_call *call) {
    const tn_array *x1 = call->args[1].array, *x2 = call->args[2].array;
    return fill_result(&(pairing){x1, x2, call->results, call->args[0].array, call->args[4].array, row_count(x1),
                                  column_count(x1), row_count(x2), call->args[3].real, false});
}

const cpu_kernel cpu_statistics_kernels[] = {
    {"_moments", moments, NULL},      {"_vector_norm", vector_norm, NULL},
    {"_logsumexp", logsumexp, NULL},  {"nansum", nansum, NULL},
    {"_row_distances", cdist, NULL},  {"_row_distances_backward", cdist_backward, NULL},
    {"_pair_distances", pdist, NULL}, {0},
};
