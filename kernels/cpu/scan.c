/* Running sums, products, extremes and recurrences along one dimension.

   A line is the elements that one scan runs through. A group of neighbouring lines passes through a tile of int64,
   double or complex128 a few steps at a time, and each line carries its running value from tile to tile. Threads share
   the groups. If there are too few, they share the steps instead: each first finds the total of its part, and then
   scans it again from the total of the parts before. */
#include <string.h>

#include "cpu/loops.h"
#include "math/scan.h"

typedef enum scan_kind { SCAN_SUM, SCAN_PRODUCT, SCAN_LOG_SUM, SCAN_LINEAR, SCAN_MAX, SCAN_MIN } scan_kind;

/* The arrays are [lines, steps] if `along`, and otherwise [steps, lines]. Their steps may run from last to first. */
typedef struct scan_tile {
    void *values, *carries;
    const void *factors;
    int64_t *positions, *carried_positions;
    int64_t lines, steps, first;
    bool along, reverse;
} scan_tile;

/* With fewer lines side by side, it is quicker to take them one after another. */
#define FEWEST_LINES 8

/* Where a line of a tile starts, and the distance to its next element. */
typedef struct scan_line {
    int64_t start, stride;
} scan_line;

static inline scan_line line_of(const scan_tile *tile, int64_t line) {
    scan_line found = tile->along ? (scan_line){line * tile->steps, 1} : (scan_line){line, tile->lines};
    return tile->reverse ? (scan_line){found.start + (tile->steps - 1) * found.stride, -found.stride} : found;
}

#define SCALAR int64_t
#define NAME(loop) loop##_integers
#define JOIN(kind, a, b) ((kind) == SCAN_SUM ? (a) + (b) : (a) * (b))
#define ORDERED
#include "cpu/scan.inc"

#define SCALAR double
#define NAME(loop) loop##_reals
#define JOIN(kind, a, b) ((kind) == SCAN_SUM ? (a) + (b) : (kind) == SCAN_PRODUCT ? (a) * (b) : real_log_sum(a, b))
#define ORDERED
#define DAMPED real_damped
#include "cpu/scan.inc"

#define SCALAR tn_complex128
#define NAME(loop) loop##_complexes
#define JOIN(kind, a, b)                                                                                               \
    ((kind) == SCAN_SUM ? complex_sum(a, b) : (kind) == SCAN_PRODUCT ? complex_product(a, b) : complex_log_sum(a, b))
#define DAMPED complex_damped
#include "cpu/scan.inc"

typedef struct scan {
    scan_kind kind;
    const tn_array *input, *factors, *result, *positions; /* contiguous, and of one shape */
    bool reverse;
    const cpu_loops *loops;
    void (*run)(scan_kind kind, const scan_tile *tile);
    cpu_slices slices;
    bool along;                      /* a line's elements are neighbours */
    int64_t group_lines, tile_steps; /* the most of each in a tile */
    int64_t groups, parts;
    cpu_tile *carries; /* [groups, parts], where threads share the steps */
} scan;

typedef struct group {
    int64_t first, lines; /* the element where its first line starts */
} group;

static group group_at(const scan *job, int64_t index) {
    cpu_slices slices = job->slices;
    if (job->along) {
        int64_t line = index * job->group_lines;
        return (group){line * slices.size, smaller(job->group_lines, slices.outer - line)};
    }
    int64_t per_slice = divide_up(slices.inner, job->group_lines), line = index % per_slice * job->group_lines;
    return (group){index / per_slice * slices.size * slices.inner + line,
                   smaller(job->group_lines, slices.inner - line)};
}

static cpu_patch patch_of(const scan *job, const tn_array *array, group lines, const scan_tile *tile) {
    int64_t size = element_size(array->dtype), step = job->slices.inner * size;
    int64_t start = job->reverse ? job->slices.size - tile->steps - tile->first : tile->first;
    cpu_patch patch = {(char *)array->data + lines.first * size + start * step,
                       tile->steps,
                       lines.lines,
                       step,
                       job->along ? job->slices.size * size : size,
                       array->dtype};
    return job->along ? patch : patch_transposed(patch);
}

static void start_carries(const scan *job, cpu_tile *carries, int64_t count) {
    static const double identities[] = {[SCAN_SUM] = -0.0, [SCAN_PRODUCT] = 1, [SCAN_LOG_SUM] = -(double)INFINITY};
    if (job->kind == SCAN_MAX || job->kind == SCAN_MIN)
        job->loops->folds[job->kind == SCAN_MAX ? CPU_FOLD_MAX : CPU_FOLD_MIN].start(carries, count);
    else
        job->loops->fill(carries, &identities[job->kind == SCAN_LINEAR ? SCAN_SUM : job->kind], TN_FLOAT64, count);
}

/* The next tile's memory, if it follows this one's. */
static void prefetch_after(const scan *job, const cpu_patch *patch) {
    int64_t bytes = patch->columns * patch->column_stride, is_run = patch->rows == 1 || patch->row_stride == bytes;
    bool goes_back = job->reverse && job->tile_steps < job->slices.size;
    int64_t ahead = job->along || is_run ? 2 * patch->rows * bytes : 2 * patch->rows * patch->row_stride;
    prefetch_ahead(patch->data, is_run ? patch->rows * bytes : bytes, goes_back ? -ahead : ahead);
}

/* Moves a group's carries over some of its steps. */
static void scan_steps(const scan *job, group lines, int64_t begin, int64_t end, cpu_tile *carries, bool storing) {
    cpu_tile values, extras, carried_positions;
    scan_tile tile = {&values,     carries, &extras, extras.integers, carried_positions.integers,
                      lines.lines, 0,       0,       job->along,      job->reverse};
    if (job->positions)
        memset(&carried_positions, 0, (size_t)lines.lines * sizeof(int64_t));
    for (tile.first = begin; tile.first < end; tile.first += job->tile_steps) {
        tile.steps = smaller(job->tile_steps, end - tile.first);
        cpu_patch patch = patch_of(job, job->input, lines, &tile);
        prefetch_after(job, &patch);
        job->loops->load(&values, &patch);
        if (job->factors) {
            patch = patch_of(job, job->factors, lines, &tile);
            job->loops->load(&extras, &patch);
        }
        job->run(job->kind, &tile);
        if (storing) {
            patch = patch_of(job, job->result, lines, &tile);
            prefetch_after(job, &patch);
            job->loops->store(&patch, &values);
        }
        if (job->positions) {
            patch = patch_of(job, job->positions, lines, &tile);
            cpu_active->integers->store(&patch, &extras);
        }
    }
}

static void scan_groups(int64_t begin, int64_t end, void *data) {
    const scan *job = data;
    cpu_tile carries;
    for (int64_t index = begin; index < end; index++) {
        group lines = group_at(job, index);
        start_carries(job, &carries, lines.lines);
        scan_steps(job, lines, 0, job->slices.size, &carries, true);
    }
}

/* Leaves each part's total in the carries of the next. */
static void total_part(int64_t part, int64_t begin, int64_t end, void *data) {
    const scan *job = data;
    for (int64_t index = 0; index < job->groups && part + 1 < job->parts; index++)
        scan_steps(job, group_at(job, index), begin, end, &job->carries[index * job->parts + part + 1], false);
}

static void accumulate_totals(const scan *job) {
    for (int64_t index = 0; index < job->groups; index++) {
        cpu_tile *totals = &job->carries[index * job->parts], running = totals[0];
        scan_tile tile = {.carries = &running, .lines = group_at(job, index).lines, .steps = 1};
        for (int64_t part = 1; part < job->parts; part++) {
            tile.values = &totals[part];
            job->run(job->kind, &tile);
        }
    }
}

static void scan_part(int64_t part, int64_t begin, int64_t end, void *data) {
    const scan *job = data;
    for (int64_t index = 0; index < job->groups; index++)
        scan_steps(job, group_at(job, index), begin, end, &job->carries[index * job->parts + part], true);
}

static tn_kernel_result share_steps(const tn_kernel_call *call, scan *job) {
    job->carries = tn_kernel_scratch(call, (size_t)(job->groups * job->parts) * sizeof(cpu_tile));
    if (!job->carries)
        return TN_KERNEL_FAILED;
    for (int64_t i = 0; i < job->groups * job->parts; i++)
        start_carries(job, &job->carries[i], job->group_lines);
    cpu_run_parts(job->parts, job->slices.size, total_part, job);
    accumulate_totals(job);
    cpu_run_parts(job->parts, job->slices.size, scan_part, job);
    return TN_KERNEL_DONE;
}

static void plan_tiles(scan *job, int64_t dim) {
    tn_dtype dtype = job->result->dtype;
    job->loops = tn_dtype_is_floating_point(dtype) ? cpu_active->doubles : loops_for(dtype);
    job->run = job->loops == cpu_active->doubles ? scan_reals
               : tn_dtype_is_complex(dtype)      ? scan_complexes
                                                 : scan_integers;
    cpu_slices slices = job->slices = slices_around(job->input, dim);
    int64_t capacity = job->loops->tile;
    job->along = slices.inner == 1;
    if (job->along) {
        job->tile_steps = smaller(slices.size, capacity);
        job->group_lines = smaller(slices.outer, capacity / job->tile_steps);
        job->groups = divide_up(slices.outer, job->group_lines);
    } else {
        job->group_lines = smaller(slices.inner, capacity);
        job->tile_steps = capacity / job->group_lines;
        job->groups = slices.outer * divide_up(slices.inner, job->group_lines);
    }
}

/* Sharing the steps does most of the work twice, so it must bring in more than twice the threads. */
static tn_kernel_result run_scan(const tn_kernel_call *call, scan *job, int64_t dim) {
    plan_tiles(job, dim);
    if (job->slices.size == 1 && !job->positions) {
        cpu_copy(job->result, job->input);
        return TN_KERNEL_DONE;
    }
    job->parts = cpu_part_count(job->slices.size, grain_for(job->group_lines));
    if (job->parts > 2 * job->groups && !job->factors && !job->positions)
        return share_steps(call, job);
    tn_parallel_for(job->groups, grain_for(job->group_lines * job->slices.size), scan_groups, job);
    return TN_KERNEL_DONE;
}

static tn_kernel_result cumulative(const tn_kernel_call *call) {
    scan job = {.kind = *(const scan_kind *)call->data, .input = call->args[0].array, .result = &call->results[0]};
    job.positions = call->result_count > 1 ? &call->results[1] : NULL;
    return run_scan(call, &job, call->args[1].integer);
}

static tn_kernel_result linear_scan(const tn_kernel_call *call) {
    scan job = {.input = call->args[0].array, .factors = call->args[2].array, .result = &call->results[0]};
    job.kind = job.factors ? SCAN_LINEAR : SCAN_SUM;
    job.reverse = call->args[3].integer;
    return run_scan(call, &job, call->args[1].integer);
}

static const scan_kind sum = SCAN_SUM, product = SCAN_PRODUCT, log_sum = SCAN_LOG_SUM;
static const scan_kind maximum = SCAN_MAX, minimum = SCAN_MIN;

const cpu_kernel cpu_scan_kernels[] = {
    {"cumsum", cumulative, &sum},
    {"cumprod", cumulative, &product},
    {"logcumsumexp", cumulative, &log_sum},
    {"cummax", cumulative, &maximum},
    {"cummin", cumulative, &minimum},
    {"_linear_scan", linear_scan, NULL},
    {0},
};
