/* Writing and reducing at indices, in the order of the indices.

   No two threads touch one element, so any number of them gives the same bits. They take different lanes; or, where
   long rows share an index, each passes over all the indices and takes those that hash to it. */
#include <math.h>

#include "cpu/formulas.h"
#include "cpu/index.h"

/* Threads do not split a stretch of `self` into pieces of fewer bytes. */
#define SMALLEST_SHARE 256
/* The chip cannot guess where the next rows go. */
#define ROWS_AHEAD 16

typedef struct scatter_rows {
    cpu_patch lanes, source, indices;
    int64_t step, size; /* along a lane: in bytes, and in elements */
} scatter_rows;

static ALWAYS_INLINE scatter_rows row_at(const scatter_rows *rows, int64_t row) {
    return (scatter_rows){patch_row_at(&rows->lanes, row), patch_row_at(&rows->source, row),
                          patch_row_at(&rows->indices, row), rows->step, rows->size};
}

static inline char *place_in_row(const scatter_rows *row, int64_t column) {
    return row->lanes.data + column * row->lanes.column_stride + index_in_row(&row->indices, column) * row->step;
}

/* ---- Elements ---- */

#define NAME(name) name##_uint8
#define SCALAR uint8_t
#define SOURCE uint8_t
#define LOAD
#include "cpu/scatter.inc"

#define NAME(name) name##_int32
#define SCALAR int32_t
#define SOURCE int32_t
#define LOAD
#include "cpu/scatter.inc"

#define NAME(name) name##_int64
#define SCALAR int64_t
#define SOURCE int64_t
#define LOAD
#include "cpu/scatter.inc"

#define NAME(name) name##_float32
#define SCALAR float
#define SOURCE float
#define LOAD
#include "cpu/scatter.inc"

#define NAME(name) name##_float64
#define SCALAR double
#define SOURCE double
#define LOAD
#include "cpu/scatter.inc"

#define NAME(name) name##_float16
#define SCALAR float
#define SOURCE uint16_t
#define LOAD tn_float16_to_float
#include "cpu/scatter.inc"

#define NAME(name) name##_bfloat16
#define SCALAR float
#define SOURCE uint16_t
#define LOAD tn_bfloat16_to_float
#include "cpu/scatter.inc"

static ALWAYS_INLINE void assign_elements(scatter_rows rows, size_t bytes) {
    for (int64_t r = 0; r < rows.indices.rows; r++) {
        scatter_rows row = row_at(&rows, r);
        for (int64_t i = 0; i < row.indices.columns; i++)
            memcpy(place_in_row(&row, i), row.source.data + i * row.source.column_stride, bytes);
    }
}

static void assign(scatter_rule rule, const scatter_rows *rows) {
    (void)rule;
    switch (element_size(rows->source.dtype)) {
    case 1:
        assign_elements(*rows, 1);
        break;
    case 2:
        assign_elements(*rows, 2);
        break;
    case 4:
        assign_elements(*rows, 4);
        break;
    case 8:
        assign_elements(*rows, 8);
        break;
    default:
        assign_elements(*rows, 16);
    }
}

typedef void (*row_function)(scatter_rule rule, const scatter_rows *rows);

/* By the dtype of the source. The 16-bit reals reduce into float32. */
static const row_function reducers[TN_COMPLEX128 + 1] = {
    [TN_BOOL] = reduce_uint8,      [TN_UINT8] = reduce_uint8,     [TN_INT32] = reduce_int32,
    [TN_INT64] = reduce_int64,     [TN_FLOAT16] = reduce_float16, [TN_BFLOAT16] = reduce_bfloat16,
    [TN_FLOAT32] = reduce_float32, [TN_FLOAT64] = reduce_float64,
};

/* ---- Rows ---- */

void combine_values(const cpu_loops *loops, scatter_rule rule, void *totals, const void *terms, int64_t count) {
    if (rule == SCATTER_PROD) {
        const void *inputs[CPU_MAX_INPUTS] = {totals, terms};
        loops->apply(loops->spans[CPU_FORMULA_mul], totals, inputs, 2, count, CPU_NEAR);
        return;
    }
    if (loops->dtype == TN_COMPLEX128) {
        loops = cpu_active->doubles;
        count *= 2;
    }
    cpu_patch row = patch_run(terms, loops->dtype, 0, count);
    cpu_fold fold = rule == SCATTER_SUM ? CPU_FOLD_SUM : rule == SCATTER_AMAX ? CPU_FOLD_MAX : CPU_FOLD_MIN;
    loops->folds[fold].columns(totals, &row);
}

static ALWAYS_INLINE void scatter_one_row(scatter_rule rule, row_function by_elements, const scatter_rows *row) {
    const cpu_loops *loops = loops_for(row->source.dtype);
    cpu_patch target = row->lanes;
    target.data = place_in_row(row, 0);
    bool is_whole = is_one_index(&row->indices) && target.column_stride != 0;
    if (is_whole && rule == SCATTER_ASSIGN)
        cpu_active->move(&target, &row->source);
    else if (is_whole && target.columns >= loops->lanes && patch_is_run_of(&target, loops->dtype) &&
             patch_is_run_of(&row->source, loops->dtype))
        combine_values(loops, rule, target.data, row->source.data, target.columns);
    else
        by_elements(rule, row);
}

/* ---- Sharing the work ---- */

typedef struct scatter_split {
    const scatter_job *job;
    int dim; /* whose lanes are shared out; or -1, to share out the indices */
    int64_t parts;
} scatter_split;

static int64_t owner_of(int64_t index, int64_t parts) {
    return (int64_t)((uint64_t)((uint32_t)index * UINT32_C(2654435761)) * (uint64_t)parts >> 32);
}

/* Cuts an array down to a range of a dimension, where `like` has been already. */
static tn_array cut_like(const tn_array *array, const tn_array *like, int dim, int64_t begin) {
    tn_array cut = array_over(array, like, array->strides);
    cut.data = (char *)array->data + begin * array->strides[dim] * element_size(array->dtype);
    return cut;
}

/* Rows that each have one index. With several `owners`, this part takes only its own. */
static void scatter_whole_rows(scatter_rule rule, row_function by_elements, const scatter_rows *rows, int64_t part,
                               int64_t owners) {
    for (int64_t r = 0; r < rows->indices.rows; r++) {
        scatter_rows row = row_at(rows, r), later = row_at(rows, smaller(r + ROWS_AHEAD, rows->indices.rows - 1));
        if (owner_of(index_in_row(&later.indices, 0), owners) == part)
            __builtin_prefetch(place_in_row(&later, 0), 1);
        if (owner_of(index_in_row(&row.indices, 0), owners) == part)
            scatter_one_row(rule, by_elements, &row);
    }
}

static void scatter_part(int64_t part, int64_t begin, int64_t end, void *data) {
    const scatter_split *split = data;
    const scatter_job *job = split->job;
    int64_t shape[TN_MAX_DIMS], strides[TN_MAX_DIMS];
    tn_array extent = job->index;
    bool hashes = split->dim < 0;
    if (!hashes) {
        memcpy(shape, extent.shape, (size_t)extent.ndim * sizeof *shape);
        extent.shape = shape;
        extent.numel = extent.numel / shape[split->dim] * (end - begin);
        shape[split->dim] = end - begin;
    }
    int dim = hashes ? 0 : split->dim;
    int64_t first = hashes ? 0 : begin;
    tn_array self = cut_like(&job->self, &extent, dim, first), source = cut_like(&job->source, &extent, dim, first);
    tn_array index = cut_like(&job->index, &extent, dim, first), lanes = lane_starts(&self, job->dim, &index, strides);
    cpu_walk walk;
    cpu_cursor cursor;
    walk_plan(&walk, (const tn_array *[]){&self, &lanes, &source, &index}, 4, INDEX_TILE);
    keep_lanes_cached(&walk, 1, 3);
    walk_seek(&walk, &cursor, 0);
    int64_t step = lane_stride(&job->self, job->dim) * element_size(self.dtype);
    row_function by_elements = job->rule == SCATTER_ASSIGN ? assign : reducers[source.dtype];
    for (int64_t tile = 0; tile < walk.tiles; tile++, walk_advance(&walk, &cursor)) {
        scatter_rows rows = {cursor.patches[1], cursor.patches[2], cursor.patches[3], step, job->self.shape[job->dim]};
        if (hashes && split->parts > 1)
            scatter_whole_rows(job->rule, by_elements, &rows, part, split->parts);
        else if (is_one_index(&rows.indices))
            scatter_whole_rows(job->rule, by_elements, &rows, 0, 1);
        else
            by_elements(job->rule, &rows);
    }
}

/* Whether the innermost loop is long, and has one index. */
static bool has_long_rows(const scatter_job *job) {
    tn_array self = array_over(&job->self, &job->index, job->self.strides);
    tn_loop loop;
    tn_loop_plan(&loop, (const tn_array *[]){&self, &job->index}, 2);
    return loop.strides[0][1] == 0 && loop.shape[0] >= 2 * (int64_t)SHORTEST_ROW;
}

/* The outermost dimension that has a lane for each thread; or failing that, the one with the most lanes. */
static scatter_split split_by_lanes(const scatter_job *job, int64_t wanted) {
    scatter_split split = {job, -1, 1};
    for (int d = 0; d < job->index.ndim; d++) {
        int64_t size = job->index.shape[d], stride = job->self.strides[d];
        int64_t bytes = size > 1 && d != job->dim ? size * stride * element_size(job->self.dtype) : 0;
        int64_t parts = smaller(smaller(wanted, size), bytes / SMALLEST_SHARE);
        if (parts > split.parts || (parts == split.parts && parts > 1 && stride > job->self.strides[split.dim]))
            split = (scatter_split){job, d, parts};
    }
    return split;
}

static void scatter_directly(const scatter_job *job) {
    int64_t wanted = cpu_part_count(job->index.numel, CPU_GRAIN);
    scatter_split split = split_by_lanes(job, wanted);
    bool is_outer =
        split.parts == wanted && split.dim >= 0 && job->self.strides[split.dim] > job->self.strides[job->dim];
    if (wanted > 1 && !is_outer && has_long_rows(job))
        split = (scatter_split){job, -1, wanted};
    cpu_run_parts(split.parts, split.dim < 0 ? split.parts : job->index.shape[split.dim], scatter_part, &split);
}

/* ---- The kernel ---- */

/* A float32 copy of `self` is quicker than groups of single elements, unless few of them are written. */
static bool is_worth_widening(const scatter_job *job) {
    return is_flat(&job->self) && job->self.numel / 16 <= job->index.numel && !has_long_rows(job);
}

static tn_kernel_result scatter(const tn_kernel_call *call) {
    const tn_array *self = call->args[0].array;
    scatter_job job = {*self, *call->args[2].array, *call->args[3].array, (int)call->args[1].integer,
                       scatter_rule_named(call->args[4].string, self->dtype)};
    if (job.index.numel == 0)
        return TN_KERNEL_DONE;
    if (!indices_fit(call, &job.index, self->shape[job.dim]))
        return TN_KERNEL_FAILED;
    bool reduces = job.rule != SCATTER_ASSIGN;
    bool widens = reduces && (self->dtype == TN_FLOAT16 || self->dtype == TN_BFLOAT16);
    if (reduces && (!reducers[self->dtype] || (widens && !is_worth_widening(&job))))
        return scatter_by_groups(call, &job);
    if (widens && !cpu_widen(call, self, true, &job.self))
        return TN_KERNEL_FAILED;
    scatter_directly(&job);
    cpu_narrow(self, &job.self);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_scatter_kernels[] = {
    {"_scatter.in_place", scatter, NULL},
    {0},
};
