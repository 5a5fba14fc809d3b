/* Sums, means and extremes over any dimensions.

   A group of neighbouring results is worked on together, and its input is cut into steps, each a patch. If the input's
   innermost dimension is reduced, each result has a row of the patch; otherwise it has a column. Steps are folded as a
   tree, so the rounding error of a sum grows with the logarithm of its length. */
#include <math.h>
#include <string.h>

#include "cpu/formulas.h"
#include "cpu/loops.h"

#define FAN_IN 16
/* The rows of a step that is read in place. */
#define STEP_ROWS 64
/* So that a group's positions fit an array on the stack. */
#define MAX_GROUP ((int64_t)(CPU_TILE_BYTES / sizeof(float)))

typedef struct reduce_op {
    cpu_fold fold;
    bool is_mean;
} reduce_op;

/* The dimensions that are kept, or those that are reduced, innermost first. The first is cut into pieces. */
typedef struct dimensions {
    int count;
    int64_t shape[TN_MAX_DIMS];
    int64_t strides[TN_MAX_DIMS][2]; /* of the input and the result, in bytes */
    int64_t numel;
    int64_t piece;  /* its length */
    int64_t pieces; /* in all the dimensions */
} dimensions;

typedef struct piece {
    int64_t input, result; /* offsets in bytes */
    int64_t first, length;
} piece;

typedef struct reduction {
    const reduce_op *op;
    const cpu_loops *loops;
    const cpu_fold_loops *fold;
    char *input, *result;
    tn_dtype input_dtype, result_dtype;
    int64_t *positions; /* NULL unless they are wanted */
    dimensions kept, reduced;
    bool along_rows, in_place;
    cpu_tile *partials; /* [groups, parts], where threads share the steps of each group */
    int64_t parts;
} reduction;

static void add_dimension(dimensions *set, int64_t size, int64_t input_stride, int64_t result_stride) {
    set->shape[set->count] = size;
    set->strides[set->count][0] = input_stride;
    set->strides[set->count++][1] = result_stride;
    set->numel *= size;
}

static void cut(dimensions *set, int64_t length) {
    set->piece = smaller(set->shape[0], length);
    set->pieces = set->piece == set->shape[0] ? 1 : divide_up(set->shape[0], set->piece);
    for (int d = 1; d < set->count; d++)
        set->pieces *= set->shape[d];
}

static piece piece_at(const dimensions *set, int64_t index) {
    piece found = {0};
    for (int d = 0; index > 0; d++) {
        int64_t step = d == 0 ? set->piece : 1, steps = divide_up(set->shape[d], step), at = index % steps * step;
        index /= steps;
        found.input += at * set->strides[d][0];
        found.result += at * set->strides[d][1];
        found.first = d == 0 ? at : found.first;
    }
    found.length = smaller(set->piece, set->shape[0] - found.first);
    return found;
}

/* Orders and merges the dimensions by looping over the input, with the result broadcast to it. */
static void split_dimensions(reduction *job, const tn_array *input, const tn_array *result, uint32_t reduced_mask) {
    int64_t shape[TN_MAX_DIMS], strides[TN_MAX_DIMS], stride = 1;
    for (int d = input->ndim - 1; d >= 0; d--) {
        shape[d] = reduced_mask >> d & 1 ? 1 : input->shape[d];
        strides[d] = stride;
        stride *= shape[d];
    }
    tn_array spread = {result->data, shape, strides, result->numel, input->ndim, result->dtype, result->device};
    tn_loop loop;
    tn_loop_plan(&loop, (const tn_array *[]){input, &spread}, 2);
    job->kept.count = job->reduced.count = 0;
    job->kept.numel = job->reduced.numel = 1;
    for (int d = 0; d < loop.ndim; d++)
        add_dimension(loop.strides[d][1] ? &job->kept : &job->reduced, loop.shape[d], loop.strides[d][0],
                      loop.strides[d][1]);
    if (job->kept.count == 0)
        add_dimension(&job->kept, 1, 0, 0);
    if (job->reduced.count == 0)
        add_dimension(&job->reduced, 1, 0, 0);
    job->along_rows = loop.strides[0][1] == 0;
}

static void plan_pieces(reduction *job) {
    dimensions *inner = job->along_rows ? &job->reduced : &job->kept;
    dimensions *outer = job->along_rows ? &job->kept : &job->reduced;
    int64_t capacity = job->loops->tile;
    job->in_place = job->input_dtype == job->loops->dtype && inner->strides[0][0] == job->loops->size;
    cut(inner, job->in_place && job->along_rows ? 4 * capacity : capacity);
    cut(outer, job->in_place && !job->along_rows ? STEP_ROWS : larger(1, capacity / inner->piece));
}

/* Folds some of a group's steps into `totals`, one after another. */
static void fold_steps(const reduction *job, piece group, int64_t begin, int64_t end, void *totals,
                       int64_t *positions) {
    cpu_tile buffer;
    int64_t size = job->loops->size;
    for (int64_t index = begin; index < end; index++) {
        piece step = piece_at(&job->reduced, index);
        cpu_patch patch = {job->input + group.input + step.input,
                           group.length,
                           step.length,
                           job->kept.strides[0][0],
                           job->reduced.strides[0][0],
                           job->input_dtype};
        if (job->along_rows)
            patch = patch_transposed(patch);
        if (!job->in_place) {
            job->loops->load(&buffer, &patch);
            patch = (cpu_patch){buffer.bytes, patch.columns, patch.rows, size, patch.columns * size, job->loops->dtype};
        }
        if (positions)
            (job->along_rows ? job->fold->find_in_rows : job->fold->find_in_columns)(totals, positions, &patch,
                                                                                     step.first);
        else
            (job->along_rows ? job->fold->rows : job->fold->columns)(totals, &patch);
    }
}

static void fold_tiles(const reduction *job, cpu_tile *totals, cpu_tile *tiles, int64_t count, int64_t length) {
    cpu_patch patch = {tiles->bytes, length, count, job->loops->size, sizeof *tiles, job->loops->dtype};
    job->fold->columns(totals, &patch);
}

static void fold_tree(const reduction *job, piece group, int64_t begin, int64_t end, cpu_tile *totals) {
    job->fold->start(totals, group.length);
    if (end - begin <= FAN_IN) {
        fold_steps(job, group, begin, end, totals, NULL);
        return;
    }
    cpu_tile branch;
    int64_t width = larger(FAN_IN, divide_up(end - begin, FAN_IN));
    for (int64_t at = begin; at < end; at += width) {
        fold_tree(job, group, at, smaller(at + width, end), &branch);
        fold_tiles(job, totals, &branch, 1, group.length);
    }
}

static void store_totals(const reduction *job, piece group, cpu_tile *totals) {
    const cpu_loops *loops = job->loops;
    if (job->op->is_mean) {
        cpu_tile counts;
        loops->fill(&counts, &job->reduced.numel, TN_INT64, group.length);
        const void *inputs[CPU_MAX_INPUTS] = {totals, &counts};
        loops->apply(loops->spans[CPU_FORMULA_div], totals, inputs, 2, group.length, CPU_NEAR);
    }
    cpu_patch out = {job->result + group.result, group.length, 1, job->kept.strides[0][1], 0, job->result_dtype};
    loops->store(&out, totals);
}

static void find_extremes(const reduction *job, piece group, cpu_tile *best) {
    int64_t positions[MAX_GROUP], size = element_size(job->result_dtype);
    memset(positions, 0, (size_t)group.length * sizeof *positions);
    job->fold->start(best, group.length);
    fold_steps(job, group, 0, job->reduced.pieces, best, positions);
    int64_t *out = job->positions + group.result / size, stride = job->kept.strides[0][1] / size;
    for (int64_t i = 0; i < group.length; i++)
        out[i * stride] = positions[i];
}

static void reduce_groups(int64_t begin, int64_t end, void *data) {
    const reduction *job = data;
    cpu_tile totals;
    for (int64_t index = begin; index < end; index++) {
        piece group = piece_at(&job->kept, index);
        if (job->positions) {
            find_extremes(job, group, &totals);
        } else if (job->partials) {
            job->fold->start(&totals, group.length);
            fold_tiles(job, &totals, &job->partials[index * job->parts], job->parts, group.length);
        } else {
            fold_tree(job, group, 0, job->reduced.pieces, &totals);
        }
        store_totals(job, group, &totals);
    }
}

static void reduce_share_of_steps(int64_t part, int64_t begin, int64_t end, void *data) {
    const reduction *job = data;
    for (int64_t index = 0; index < job->kept.pieces; index++)
        fold_tree(job, piece_at(&job->kept, index), begin, end, &job->partials[index * job->parts + part]);
}

/* Threads share the groups, unless there are too few of those to go round evenly. */
static bool run(const tn_kernel_call *call, reduction *job) {
    int64_t groups = job->kept.pieces, steps = job->reduced.pieces;
    job->partials = NULL;
    job->parts = job->positions ? 1 : cpu_part_count(steps, grain_for(job->kept.numel * job->reduced.piece));
    if (job->parts == 1 || groups >= 8 * job->parts) {
        tn_parallel_for(groups, grain_for(job->kept.piece * job->reduced.numel), reduce_groups, job);
        return true;
    }
    job->partials = tn_kernel_scratch(call, (size_t)(groups * job->parts) * sizeof(cpu_tile));
    if (!job->partials)
        return false;
    cpu_run_parts(job->parts, steps, reduce_share_of_steps, job);
    reduce_groups(0, groups, job);
    return true;
}

static void reduce_nothing(const reduce_op *op, const tn_array *result) {
    tn_complex128 value = {op->is_mean ? NAN : 0, op->is_mean ? NAN : 0};
    cpu_copy(result, &(tn_array){.data = &value, .numel = 1, .dtype = TN_COMPLEX128});
}

static tn_kernel_result reduce(const tn_kernel_call *call, uint32_t reduced_mask, int64_t *positions) {
    const tn_array *input = call->args[0].array, *result = &call->results[0];
    if (input->numel == 0) {
        reduce_nothing(call->data, result);
        return TN_KERNEL_DONE;
    }
    reduction job;
    job.op = call->data;
    job.input_dtype = part_dtype(input->dtype);
    job.result_dtype = part_dtype(result->dtype);
    job.loops = loops_for(job.result_dtype);
    job.fold = &job.loops->folds[job.op->fold];
    job.positions = positions;
    split_dimensions(&job, input, result, reduced_mask);
    plan_pieces(&job);
    /* The real parts of complex numbers, and then the imaginary ones. */
    for (int64_t part = 0; part < (job.input_dtype == input->dtype ? 1 : 2); part++) {
        job.input = (char *)input->data + part * element_size(job.input_dtype);
        job.result = (char *)result->data + part * element_size(job.result_dtype);
        if (!run(call, &job))
            return TN_KERNEL_FAILED;
    }
    return TN_KERNEL_DONE;
}

static tn_kernel_result reduce_dimensions(const tn_kernel_call *call) {
    const tn_dims *dims = call->args[1].dims;
    uint32_t mask = 0;
    for (int64_t i = 0; dims && i < dims->count; i++)
        mask |= 1u << dims->at[i];
    return reduce(call, mask, NULL);
}

static tn_kernel_result reduce_with_positions(const tn_kernel_call *call) {
    return reduce(call, 1u << call->args[1].integer, call->results[1].data);
}

static const reduce_op sum = {CPU_FOLD_SUM, false}, mean = {CPU_FOLD_SUM, true};
static const reduce_op maximum = {CPU_FOLD_MAX, false}, minimum = {CPU_FOLD_MIN, false};

const cpu_kernel cpu_reduce_kernels[] = {
    {"sum.dim_IntList", reduce_dimensions, &sum},
    {"mean.dim", reduce_dimensions, &mean},
    {"amax", reduce_dimensions, &maximum},
    {"amin", reduce_dimensions, &minimum},
    {"max.dim", reduce_with_positions, &maximum},
    {"min.dim", reduce_with_positions, &minimum},
    {0},
};
