/* Sums, means, products and extremes over any dimensions.

   A group of neighbouring results is worked on together, and its input is cut into steps, each a patch. If the input's
   innermost dimension is reduced, each result has a row of the patch; otherwise it has a column. Steps are folded as a
   tree, so the rounding error of a sum grows with the logarithm of its length. */
#include <math.h>
#include <string.h>

#include "cpu/formulas.h"
#include "cpu/reduce.h"
#include "math/scan.h"

#define FAN_IN 16
/* The rows of a step that is read in place. */
#define STEP_ROWS 64
/* So that a group's positions fit an array on the stack. */
#define MAX_GROUP ((int64_t)(CPU_TILE_BYTES / sizeof(float)))

/* The dimensions that are kept, or those that are reduced, innermost first. The first is cut into pieces. */
typedef struct dimensions {
    int count;
    int64_t shape[TN_MAX_DIMS];
    int64_t strides[TN_MAX_DIMS][2]; /* of the input and the result, in bytes */
    int64_t numel;
    int64_t piece;  /* its length */
    int64_t pieces; /* in all the dimensions */
    int turn;       /* pieces step through the dimensions in order, but the first swaps with this one */
} dimensions;

typedef struct piece {
    int64_t input, result; /* offsets in bytes */
    int64_t first, length;
} piece;

typedef struct reduction {
    const cpu_reduction *op;
    const cpu_loops *loops;
    const cpu_fold_loops *fold;
    char *input, *result;
    tn_dtype input_dtype, result_dtype;
    int64_t *positions; /* NULL unless they are wanted */
    dimensions kept, reduced;
    bool along_rows, in_place, adds_floats;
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
    for (int n = 0; index > 0; n++) {
        int d = n == set->turn ? 0 : n == 0 ? set->turn : n;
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
    job->kept.count = job->reduced.count = job->kept.turn = job->reduced.turn = 0;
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

/* Brings a longer dimension to the front, if the first is too short to fill a vector. */
static void lengthen(dimensions *set, int64_t lanes) {
    for (int d = 1; d < set->count && set->shape[0] < lanes && set->turn == 0; d++) {
        if (set->shape[d] < 4 * lanes)
            continue;
        dimensions before = *set;
        set->turn = d;
        set->shape[0] = before.shape[d];
        set->shape[d] = before.shape[0];
        memcpy(set->strides[0], before.strides[d], sizeof *set->strides);
        memcpy(set->strides[d], before.strides[0], sizeof *set->strides);
    }
}

/* Vectors run along the innermost dimension, unless that is short and the other set has a long one. Then patches are
   transposed as they are loaded. */
static bool turn_patches(reduction *job) {
    int64_t lanes = job->loops->lanes;
    if (job->reduced.shape[0] < 2 * lanes)
        lengthen(&job->kept, lanes);
    bool turns = job->along_rows ? job->reduced.shape[0] < 2 * lanes && job->kept.shape[0] >= 2 * lanes
                                 : job->kept.shape[0] < lanes / 2 && job->reduced.shape[0] >= 4 * lanes;
    job->along_rows ^= turns;
    return turns || job->kept.turn != 0;
}

static void plan_pieces(reduction *job) {
    bool is_turned = turn_patches(job);
    dimensions *inner = job->along_rows ? &job->reduced : &job->kept;
    dimensions *outer = job->along_rows ? &job->kept : &job->reduced;
    int64_t capacity = job->loops->tile;
    job->adds_floats = job->op->add_floats && job->input_dtype == TN_FLOAT32 && inner->strides[0][0] == sizeof(float);
    job->in_place =
        !job->op->make_terms && job->input_dtype == job->loops->dtype && inner->strides[0][0] == job->loops->size;
    job->in_place |= job->adds_floats;
    if (is_turned)
        cut(inner, larger(capacity / outer->shape[0] & -job->loops->lanes, job->loops->lanes));
    else
        cut(inner, job->in_place && job->along_rows ? 4 * capacity : capacity);
    cut(outer, job->in_place && !job->along_rows ? STEP_ROWS : larger(1, capacity / inner->piece));
}

/* Gathers the centres of a group's results, if the reduction has any. */
static void load_centres(const reduction *job, piece group, cpu_tile *centres) {
    if (!job->op->centres)
        return;
    int64_t size = element_size(job->result_dtype);
    cpu_patch patch = patch_run(job->op->centres, job->loops->dtype, group.result / size, group.length);
    patch.column_stride *= job->kept.strides[0][1] / size;
    job->loops->load(centres, &patch);
}

/* Folds some of a group's steps into `totals`, one after another. */
static void fold_steps(const reduction *job, piece group, int64_t begin, int64_t end, void *totals,
                       int64_t *positions) {
    cpu_tile buffer, centres;
    int64_t size = job->loops->size;
    load_centres(job, group, &centres);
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
        if (job->adds_floats) {
            job->op->add_floats(totals, &patch, job->op->centres ? centres.doubles : NULL, job->along_rows);
            continue;
        }
        if (!job->in_place) {
            job->loops->load(&buffer, &patch);
            patch = (cpu_patch){buffer.bytes, patch.columns, patch.rows, size, patch.columns * size, job->loops->dtype};
        }
        if (job->op->make_terms)
            job->op->make_terms(&patch, &centres, job->along_rows, job->op->parameter);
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

static void finish_totals(const reduction *job, cpu_tile *totals, const cpu_tile *centres, int64_t count) {
    const cpu_loops *loops = job->loops;
    if (job->op->averages) {
        cpu_tile counts;
        loops->fill(&counts, &job->reduced.numel, TN_INT64, count);
        const void *inputs[CPU_MAX_INPUTS] = {totals, &counts};
        loops->apply(loops->spans[CPU_FORMULA_div], totals, inputs, 2, count, CPU_NEAR);
    }
    if (job->op->finish)
        job->op->finish(totals, centres, count, job->op->parameter);
}

static void store_totals(const reduction *job, piece group, cpu_tile *totals) {
    cpu_tile centres;
    load_centres(job, group, &centres);
    finish_totals(job, totals, &centres, group.length);
    cpu_patch out = {job->result + group.result, group.length, 1, job->kept.strides[0][1], 0, job->result_dtype};
    job->loops->store(&out, totals);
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

/* Every result is the finished total of no terms. */
static void reduce_nothing(const reduction *job, const tn_array *result) {
    cpu_tile total, centre = {{0}};
    job->fold->start(&total, 1);
    finish_totals(job, &total, &centre, 1);
    cpu_copy(result, &(tn_array){.data = &total, .numel = 1, .dtype = job->loops->dtype});
}

/* Every result is its one term. */
static void copy_terms(const cpu_reduction *op, const tn_array *result, const tn_array *input) {
    tn_array spread = *input;
    spread.data = result->data;
    spread.dtype = result->dtype;
    int64_t strides[TN_MAX_DIMS];
    for (int64_t d = input->ndim - 1, stride = 1; d >= 0; stride *= input->shape[d--])
        strides[d] = stride;
    spread.strides = strides;
    cpu_copy(&spread, input);
    if (op->positions)
        memset(op->positions, 0, (size_t)result->numel * sizeof *op->positions);
}

bool cpu_reduce(const tn_kernel_call *call, const cpu_reduction *op, const tn_array *result, const tn_array *input,
                uint32_t dims) {
    reduction job;
    job.op = op;
    job.loops = op->loops;
    job.fold = op->fold;
    job.positions = op->positions;
    bool by_parts = op->loops->dtype != TN_COMPLEX128;
    job.input_dtype = by_parts ? part_dtype(input->dtype) : input->dtype;
    job.result_dtype = by_parts ? part_dtype(result->dtype) : result->dtype;
    if (input->numel == 0) {
        job.reduced.numel = 0;
        reduce_nothing(&job, result);
        return true;
    }
    if (input->numel == result->numel && !op->make_terms && !op->finish) {
        copy_terms(op, result, input);
        return true;
    }
    split_dimensions(&job, input, result, dims);
    plan_pieces(&job);
    /* The real parts of complex numbers, and then the imaginary ones. */
    for (int64_t part = 0; part < (job.input_dtype == input->dtype ? 1 : 2); part++) {
        job.input = (char *)input->data + part * element_size(job.input_dtype);
        job.result = (char *)result->data + part * element_size(job.result_dtype);
        if (!run(call, &job))
            return false;
    }
    return true;
}

/* ---- Products of complex numbers, whose parts cannot be folded apart ---- */

static void start_complex_products(void *totals, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        ((tn_complex128 *)totals)[i] = (tn_complex128){1, 0};
}

static void multiply_complex_rows(void *totals, const cpu_patch *patch) {
    tn_complex128 *products = totals;
    for (int64_t r = 0; r < patch->rows; r++) {
        for (int64_t j = 0; j < patch->columns; j++) {
            const char *factor = patch->data + r * patch->row_stride + j * patch->column_stride;
            products[r] = complex_product(products[r], *(const tn_complex128 *)factor);
        }
    }
}

static void multiply_complex_columns(void *totals, const cpu_patch *patch) {
    cpu_patch transposed = patch_transposed(*patch);
    multiply_complex_rows(totals, &transposed);
}

static const cpu_fold_loops complex_products = {start_complex_products, multiply_complex_rows, multiply_complex_columns,
                                                NULL, NULL};

/* ---- Kernels. The `data` of each is its fold. ---- */

static cpu_reduction plain_reduction(const tn_kernel_call *call) {
    cpu_fold fold = *(const cpu_fold *)call->data;
    tn_dtype dtype = call->results[0].dtype;
    if (fold == CPU_FOLD_PRODUCT && part_dtype(dtype) != dtype)
        return (cpu_reduction){.loops = loops_for(dtype), .fold = &complex_products};
    return reduction_by(loops_for(part_dtype(dtype)), fold);
}

static tn_kernel_result reduce_self(const tn_kernel_call *call, const cpu_reduction *op, uint32_t dims) {
    return cpu_reduce(call, op, &call->results[0], call->args[0].array, dims) ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

static tn_kernel_result reduce_dimensions(const tn_kernel_call *call) {
    cpu_reduction op = plain_reduction(call);
    return reduce_self(call, &op, bits_of(call->args[1].dims));
}

static tn_kernel_result reduce_one_dimension(const tn_kernel_call *call) {
    cpu_reduction op = plain_reduction(call);
    op.positions = call->result_count > 1 ? call->results[1].data : NULL;
    return reduce_self(call, &op, 1u << call->args[1].integer);
}

static tn_kernel_result mean(const tn_kernel_call *call) {
    if (call->args[0].array->numel == 0) {
        tn_complex128 undefined = {NAN, NAN};
        cpu_copy(&call->results[0], &(tn_array){.data = &undefined, .numel = 1, .dtype = TN_COMPLEX128});
        return TN_KERNEL_DONE;
    }
    cpu_reduction op = plain_reduction(call);
    op.averages = true;
    return reduce_self(call, &op, bits_of(call->args[1].dims));
}

static const cpu_fold sum = CPU_FOLD_SUM, product = CPU_FOLD_PRODUCT, maximum = CPU_FOLD_MAX, minimum = CPU_FOLD_MIN;

const cpu_kernel cpu_reduce_kernels[] = {
    {"sum.dim_IntList", reduce_dimensions, &sum},
    {"mean.dim", mean, &sum},
    {"prod.dim_int", reduce_one_dimension, &product},
    {"amax", reduce_dimensions, &maximum},
    {"amin", reduce_dimensions, &minimum},
    {"max.dim", reduce_one_dimension, &maximum},
    {"min.dim", reduce_one_dimension, &minimum},
    {0},
};
