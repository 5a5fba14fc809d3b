/* Reducing at indices, for dtypes that are narrower than the type they are computed in.

   A hash table links the equal indices of each lane into a group. A group's total is then held in a tile, and rounded
   once, with no wide copy of `self`. Dimensions over which the indices are broadcast are the tile's, and not lanes. */
#include "cpu/index.h"

#define NO_POSITION (-1)
/* The cost of reaching a row, in elements. */
#define ROW_COST 64

typedef struct group_link {
    int64_t next; /* the following position with the same index */
    bool is_first;
} group_link;

typedef struct grouping {
    const scatter_job *job;
    tn_loop lanes;     /* over `self`, the source and the indices */
    cpu_walk rows;     /* over `self` and the source */
    int64_t length;    /* of a lane of indices */
    group_link *links; /* [lanes, length] */
    int64_t *tables;
    int table_bits;
} grouping;

/* In bytes. */
static int64_t lane_offset(const tn_loop *lanes, int64_t lane, int operand) {
    int64_t offset = 0;
    for (int d = 0; lane > 0; lane /= lanes->shape[d++])
        offset += lane % lanes->shape[d] * lanes->strides[d][operand];
    return offset;
}

static const int64_t *lane_indices(const grouping *groups, int64_t lane) {
    return (const int64_t *)(groups->lanes.data[2] + lane_offset(&groups->lanes, lane, 2));
}

/* From the last position to the first, so the table holds the earliest position so far of each index. */
static void link_lanes(int64_t part, int64_t begin, int64_t end, void *data) {
    const grouping *groups = data;
    int64_t slots = INT64_C(1) << groups->table_bits, *table = groups->tables + part * slots;
    int64_t stride = lane_stride(&groups->job->index, groups->job->dim);
    for (int64_t lane = begin; lane < end; lane++) {
        const int64_t *indices = lane_indices(groups, lane);
        group_link *links = groups->links + lane * groups->length;
        for (int64_t slot = 0; slot < slots; slot++)
            table[slot] = NO_POSITION;
        for (int64_t i = groups->length - 1; i >= 0; i--) {
            int64_t index = indices[i * stride];
            int64_t slot = (int64_t)((uint64_t)index * UINT64_C(0x9e3779b97f4a7c15) >> (64 - groups->table_bits));
            while (table[slot] != NO_POSITION && indices[table[slot] * stride] != index)
                slot = (slot + 1) & (slots - 1);
            if (table[slot] != NO_POSITION)
                links[table[slot]].is_first = false;
            links[i] = (group_link){table[slot], true};
            table[slot] = i;
        }
    }
}

/* `source` is the patch at position 0. */
static void reduce_group(const scatter_job *job, const group_link *links, int64_t first, cpu_patch target,
                         cpu_patch source) {
    const cpu_loops *loops = loops_for(target.dtype);
    int64_t step = lane_stride(&job->source, job->dim) * element_size(source.dtype);
    cpu_tile total_buffer, term_buffer;
    void *totals = patch_values(loops, &target, &total_buffer);
    for (int64_t i = first; i != NO_POSITION; i = links[i].next) {
        cpu_patch term = source;
        term.data += i * step;
        combine_values(loops, job->rule, totals, patch_values(loops, &term, &term_buffer), term.rows * term.columns);
    }
    patch_commit(loops, &target, totals);
}

/* The items are [lanes, tiles, length]. */
static void reduce_groups(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const grouping *groups = data;
    const scatter_job *job = groups->job;
    int64_t stride = lane_stride(&job->index, job->dim);
    int64_t step = lane_stride(&job->self, job->dim) * element_size(job->self.dtype);
    while (begin < end) {
        int64_t run = begin / groups->length, lane = run / groups->rows.tiles, first = begin - run * groups->length;
        int64_t count = smaller(groups->length - first, end - begin);
        const int64_t *indices = lane_indices(groups, lane);
        const group_link *links = groups->links + lane * groups->length;
        cpu_cursor cursor;
        walk_seek(&groups->rows, &cursor, run % groups->rows.tiles);
        for (int operand = 0; operand < 2; operand++)
            cursor.patches[operand].data += lane_offset(&groups->lanes, lane, operand);
        for (int64_t i = first; i < first + count; i++) {
            cpu_patch target = cursor.patches[0];
            target.data += indices[i * stride] * step;
            if (links[i].is_first)
                reduce_group(job, links, i, target, cursor.patches[1]);
        }
        begin += count;
    }
}

/* The job's arrays over those of the other dimensions along which the indices vary, or over those where they do not. */
static void restrict_to(const scatter_job *job, bool varying, int64_t *shape, tn_array *arrays) {
    tn_array extent = {.shape = shape, .numel = 1, .ndim = job->index.ndim};
    for (int d = 0; d < extent.ndim; d++)
        extent.numel *= shape[d] = d != job->dim && (job->index.strides[d] != 0) == varying ? job->index.shape[d] : 1;
    arrays[0] = array_over(&job->self, &extent, job->self.strides);
    arrays[1] = array_over(&job->source, &extent, job->source.strides);
    arrays[2] = array_over(&job->index, &extent, job->index.strides);
}

tn_kernel_result scatter_by_groups(const tn_kernel_call *call, const scatter_job *job) {
    const cpu_loops *loops = loops_for(job->self.dtype);
    grouping groups = {.job = job, .length = job->index.shape[job->dim], .table_bits = 1};
    int64_t shape[TN_MAX_DIMS];
    tn_array arrays[3];
    const tn_array *operands[] = {&arrays[0], &arrays[1], &arrays[2]};
    restrict_to(job, true, shape, arrays);
    tn_loop_plan(&groups.lanes, operands, 3);
    restrict_to(job, false, shape, arrays);
    walk_plan(&groups.rows, operands, 2, loops->tile);

    int64_t positions = groups.lanes.numel * groups.length;
    if (positions > INT64_MAX / 64)
        return tn_kernel_fail(call, TN_ERROR_MEMORY, "cannot group %lld indices", (long long)positions);
    while (INT64_C(1) << groups.table_bits < 2 * groups.length)
        groups.table_bits++;
    int64_t parts = cpu_part_count(groups.lanes.numel, grain_for(4 * groups.length));
    groups.links = tn_kernel_scratch(call, (size_t)positions * sizeof(group_link));
    groups.tables = groups.links ? tn_kernel_scratch(call, (size_t)parts * sizeof(int64_t) << groups.table_bits) : NULL;
    if (!groups.tables)
        return TN_KERNEL_FAILED;
    cpu_run_parts(parts, groups.lanes.numel, link_lanes, &groups);

    int64_t items = positions * groups.rows.tiles, grain = grain_for(groups.rows.rows * groups.rows.columns + ROW_COST);
    cpu_run_balanced(cpu_part_count(items, grain), items, grain, reduce_groups, &groups);
    return TN_KERNEL_DONE;
}
