/* Sorting and selecting along a dimension. Threads take whole lines, or if those are few and long, share each one. */
#include "cpu/few.h"
#include "cpu/radix.h"
#include "cpu/reduce.h"
#include "cpu/search.h"
#include "cpu/walk.h"

/* An element costs about as much as this many simple ones. */
#define SORT_COST 16
#define SELECT_COST 4

enum { LEAST_BLOCK = 16, MOST_BLOCK = CPU_TILE_BYTES / sizeof(int64_t) };

/* One line, and a thread's room to work on it. */
typedef struct line_work {
    order_line line;
    int64_t number;
    uint64_t *positions, *spare, *chosen;
    void *extremes;
} line_work;

typedef struct order_job {
    const tn_kernel_call *call;
    void (*serve)(const struct order_job *job, const line_work *work);
    const tn_array *self;
    int dim;
    bool descending;
    int64_t length;
    int64_t k; /* for topk, and otherwise 0 */
    order_format format;
    uint64_t *room;
    const radix_team *team;
} order_job;

static int64_t stride_along(const tn_array *array, int dim) {
    return array->ndim > 0 ? array->strides[dim] : 0;
}

/* The first element of a line. Lines are numbered in row-major order. */
static void *line_start(const tn_array *array, int dim, int64_t number) {
    int64_t offset = 0;
    for (int d = array->ndim - 1; d > 0 && number > 0; d--) {
        if (d != dim) {
            offset += number % array->shape[d] * array->strides[d];
            number /= array->shape[d];
        }
    }
    return (char *)array->data +
           (number > 0 ? offset + number * array->strides[0] : offset) * element_size(array->dtype);
}

static int64_t list_all(uint64_t *positions, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        positions[i] = (uint64_t)i;
    return count;
}

/* ---- Results ---- */

typedef struct output {
    order_line line;
    const uint64_t *positions;
    void *values;
    int64_t *indices;
    int64_t stride;
} output;

static void write_range(int64_t begin, int64_t end, void *data) {
    output out = *(const output *)data;
    for (int64_t i = begin; i < end; i++) {
        order_store(out.values, i * out.stride, out.line.format.bytes, line_bits(&out.line, out.positions[i]));
        out.indices[i * out.stride] = (int64_t)out.positions[i];
    }
}

/* Writes the first `count` of these positions, and their elements. */
static void write_line(const order_job *job, const line_work *work, const uint64_t *positions, int64_t count) {
    const tn_array *results = job->call->results;
    output out = {work->line, positions, line_start(&results[0], job->dim, work->number),
                  line_start(&results[1], job->dim, work->number), stride_along(&results[0], job->dim)};
    tn_parallel_for(count, CPU_GRAIN, write_range, &out);
}

/* ---- Candidates for a small k ----

   The best k elements lie in the k blocks that have the best extremes. Finding those is one pass of vector code, and
   only the blocks that win are read again. */

typedef struct block_scan {
    const order_job *job;
    const line_work *work;
    int64_t block;
} block_scan;

/* A fold lets NaN win, but among the smallest it must lose. `format` is that of the extremes. */
static void pass_over_nan(const cpu_loops *loops, order_format format, void *extreme, const char *elements,
                          int64_t count) {
    uint64_t best = order_load(extreme, 0, loops->size);
    if (!format.infinity || (best & (format.sign - 1)) <= format.infinity)
        return;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = order_load(elements, i, loops->size);
        best = order_key(bits, format) < order_key(best, format) ? bits : best;
    }
    order_store(extreme, 0, loops->size, best);
}

static void find_extremes(int64_t begin, int64_t end, void *data) {
    const block_scan *scan = data;
    const order_line *line = &scan->work->line;
    const cpu_loops *loops = loops_for(scan->job->self->dtype);
    const cpu_fold_loops *fold = &loops->folds[scan->job->descending ? CPU_FOLD_MAX : CPU_FOLD_MIN];
    order_format format = order_format_of(loops->dtype, false);
    int64_t block = scan->block, step = line->stride * line->format.bytes, rows = loops->tile / block;
    cpu_tile buffer;
    for (int64_t first = begin; first < end; first += rows) {
        cpu_patch blocks = {(char *)line->data + first * block * step,
                            block,
                            smaller(rows, end - first),
                            step,
                            block * step,
                            scan->job->self->dtype};
        cpu_patch wide = {
            patch_values(loops, &blocks, &buffer), block, blocks.rows, loops->size, block * loops->size, loops->dtype};
        char *extremes = (char *)scan->work->extremes + first * loops->size;
        fold->start(extremes, wide.rows);
        fold->rows(extremes, &wide);
        for (int64_t row = 0; row < wide.rows && !scan->job->descending; row++)
            pass_over_nan(loops, format, extremes + row * loops->size, wide.data + row * wide.row_stride, block);
    }
}

/* Lists the positions from `begin` up to `end` whose keys are within the bound, and returns how many they are. */
static int64_t list_within(order_line line, int64_t begin, int64_t end, uint64_t bound, uint64_t *positions) {
    int64_t count = 0;
    for (uint64_t position = (uint64_t)begin; position < (uint64_t)end; position++) {
        positions[count] = position;
        count += line_key(&line, position) <= bound;
    }
    return count;
}

static uint64_t best_key(order_line line, int64_t begin, int64_t end) {
    uint64_t best = UINT64_MAX;
    for (uint64_t position = (uint64_t)begin; position < (uint64_t)end; position++) {
        uint64_t key = line_key(&line, position);
        best = key < best ? key : best;
    }
    return best;
}

/* Lists positions among which are the best k, in increasing order, and returns how many they are. */
static int64_t list_candidates(const order_job *job, const line_work *work) {
    int64_t block = LEAST_BLOCK, each = job->length / job->k;
    if (each < 4 * block)
        return list_all(work->positions, job->length);
    while (block < MOST_BLOCK && block * block < 2 * each) /* which balances the two readings */
        block *= 2;
    int64_t blocks = job->length / block, count = 0;
    tn_parallel_for(blocks, 4 * grain_for(block), find_extremes, &(block_scan){job, work, block});

    order_line extremes = {work->extremes, 1, order_format_of(loops_for(job->self->dtype)->dtype, job->descending)};
    uint64_t last =
        radix_select(&extremes, work->positions, work->spare, list_all(work->positions, blocks), job->k - 1, NULL);
    uint64_t last_key = line_key(&extremes, last);
    uint64_t bound = best_key(work->line, (int64_t)last * block, ((int64_t)last + 1) * block);
    for (int64_t i = 0; i < blocks; i++) {
        uint64_t key = line_key(&extremes, (uint64_t)i);
        if (key < last_key || (key == last_key && (uint64_t)i <= last))
            count += list_within(work->line, i * block, (i + 1) * block, bound, work->positions + count);
    }
    return count + list_within(work->line, blocks * block, job->length, bound, work->positions + count);
}

/* ---- What is done with a line ---- */

/* Writes as much of the sorted line as the results have room for. */
static void sort_line(const order_job *job, const line_work *work) {
    radix_sort(&work->line, job->length, work->positions, work->spare, list_all(work->positions, job->length),
               job->team);
    write_line(job, work, work->positions, job->k > 0 ? job->k : job->length);
}

static void find_top(const order_job *job, const line_work *work) {
    int64_t count = list_candidates(job, work), k = job->k;
    work->chosen[k - 1] = radix_select(&work->line, work->positions, work->spare, count, k - 1, work->chosen);
    radix_sort(&work->line, job->length, work->chosen, work->spare, k - 1, job->team);
    write_line(job, work, work->chosen, k);
}

static void find_rank(const order_job *job, const line_work *work) {
    const int64_t *ranks = job->call->args[1].array->data;
    int64_t *found = job->call->results[0].data, rank = order_clamp_rank(ranks[work->number], job->length);
    int64_t count = list_all(work->positions, job->length);
    found[work->number] = (int64_t)radix_select(&work->line, work->positions, work->spare, count, rank, NULL);
}

/* ---- Kernels ---- */

/* In words, and in whole cache lines. */
static int64_t room_of_part(const order_job *job) {
    return round_up(2 * job->length + job->k + job->length / LEAST_BLOCK, CACHE_LINE / sizeof(uint64_t));
}

static void serve_lines(int64_t part, int64_t begin, int64_t end, void *data) {
    const order_job *job = data;
    line_work work = {.line = {NULL, stride_along(job->self, job->dim), job->format}};
    work.positions = job->room + part * room_of_part(job);
    work.spare = work.positions + job->length;
    work.chosen = work.spare + job->length;
    work.extremes = work.chosen + job->k;
    for (work.number = begin; work.number < end; work.number++) {
        work.line.data = line_start(job->self, job->dim, work.number);
        job->serve(job, &work);
    }
}

/* `job` has its own members, and gets the rest here. */
static tn_kernel_result run(const tn_kernel_call *call, order_job job, int64_t cost) {
    job.call = call;
    job.self = call->args[0].array;
    job.length = slices_around(job.self, job.dim).size;
    job.format = order_format_of(job.self->dtype, job.descending);
    if (job.self->numel > INT64_MAX / 64) /* which only an expanded array can be */
        return tn_kernel_fail(call, TN_ERROR_MEMORY, "cannot order %lld elements", (long long)job.self->numel);
    int64_t lines = job.self->numel / job.length, parts = cpu_part_count(lines, grain_for(cost * job.length));
    radix_team team = {cpu_part_count(job.length, 4 * CPU_GRAIN), NULL};
    if (team.parts > parts) {
        parts = 1;
        job.team = &team;
        team.tallies = tn_kernel_scratch(call, (size_t)team.parts * sizeof *team.tallies);
        if (!team.tallies)
            return TN_KERNEL_FAILED;
    }
    job.room = tn_kernel_scratch(call, (size_t)(parts * room_of_part(&job)) * sizeof *job.room);
    if (!job.room)
        return TN_KERNEL_FAILED;
    cpu_run_parts(parts, lines, serve_lines, &job);
    return TN_KERNEL_DONE;
}

static tn_kernel_result sort(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    return run(call, (order_job){.serve = sort_line, .dim = (int)args[1].integer, .descending = args[2].integer},
               SORT_COST);
}

static tn_kernel_result topk(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    order_job job = {
        .serve = find_top, .k = args[1].integer, .dim = (int)args[2].integer, .descending = args[3].integer};
    /* Only the largest is a plain extreme: NaN counts as large here, and wins a minimum there. */
    if (job.k == 1 && job.descending && is_flat(&call->results[0]) && is_flat(&call->results[1])) {
        cpu_reduction op = reduction_by(loops_for(args[0].array->dtype), CPU_FOLD_MAX);
        op.positions = call->results[1].data;
        return cpu_reduce(call, &op, &call->results[0], args[0].array, 1u << job.dim) ? TN_KERNEL_DONE
                                                                                      : TN_KERNEL_FAILED;
    }
    if (slices_around(args[0].array, job.dim).size <= few_loops()->limit / 2)
        job.serve = sort_line;
    return run(call, job, SELECT_COST);
}

static tn_kernel_result position_of_rank(const tn_kernel_call *call) {
    return run(call, (order_job){.serve = find_rank, .dim = (int)call->args[2].integer}, SELECT_COST);
}

const cpu_kernel cpu_order_kernels[] = {
    {"sort", sort, NULL},
    {"topk", topk, NULL},
    {"_position_of_rank", position_of_rank, NULL},
    {"_search", cpu_search, NULL},
    {"_count_bins", cpu_count_bins, NULL},
    {0},
};
