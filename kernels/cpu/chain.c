/* A chain of pointwise formulas in one pass. Each tile goes through the spans of all the links while it is in the L1
   cache, so memory is crossed once, and each link gives the very bits that its own kernel would.

   A value that is not in its array's own memory needs a slot of the pool. The more slots, the shorter the tiles. While
   a tile is worked on the next is fetched, a share before each link, which keeps the memory as busy as the arithmetic.
 */
#include <string.h>

#include "cpu/walk.h"
#include "math/chain.h"

/* This leaves room in a 32 KB cache for the arrays' own tiles. */
#define POOL_BYTES (24 << 10)
#define LONGEST_TILE_BYTES 2048
#define CLAIMED_TILES 1024

typedef struct chain_job {
    cpu_walk walk; /* over the results, and then the operands */
    const cpu_loops *loops;
    const chain_link *links;
    const double *numbers;
    int link_count, number_count, result_count, operand_count;
    uint8_t inputs[CHAIN_MOST_LINKS];  /* how many each link has */
    int8_t last_readers[CHAIN_VALUES]; /* a link, or -1 */
    uint8_t slots[CHAIN_VALUES];       /* slot 0 is spare */
    int64_t slot_bytes;
    bool is_far;
} chain_job;

/* One thread's tile. */
typedef struct chain_tile {
    _Alignas(CACHE_LINE) char pool[POOL_BYTES];
    const void *values[CHAIN_VALUES];
    cpu_cursor cursor;
} chain_tile;

/* ---- Planning ---- */

static void find_readers(chain_job *job) {
    memset(job->last_readers, -1, sizeof job->last_readers);
    for (int i = 0; i < job->link_count; i++) {
        job->inputs[i] = (uint8_t)chain_formula(job->links[i].formula)->inputs;
        for (int k = 0; k < job->inputs[i]; k++)
            job->last_readers[job->links[i].inputs[k]] = (int8_t)i;
    }
}

/* Operands and numbers keep their slots from tile to tile. A link takes the lowest whose value nothing later reads. */
static void assign_slots(chain_job *job) {
    int fixed = 1, count = 0;
    for (int i = 0; i < job->operand_count; i++)
        job->slots[i] = (uint8_t)fixed++;
    for (int i = 0; i < job->number_count; i++)
        job->slots[CHAIN_FIRST_NUMBER + i] = (uint8_t)fixed++;
    int8_t busy_until[CHAIN_MOST_LINKS];
    for (int i = 0; i < job->link_count; i++) {
        int slot = 0;
        while (slot < count && busy_until[slot] > i)
            slot++;
        count += slot == count;
        busy_until[slot] = job->last_readers[CHAIN_FIRST_LINK + i];
        job->slots[CHAIN_FIRST_LINK + i] = (uint8_t)(fixed + slot);
    }
    for (job->slot_bytes = LONGEST_TILE_BYTES; job->slot_bytes * (fixed + count) > POOL_BYTES;)
        job->slot_bytes /= 2;
}

/* ---- One tile ---- */

static void *slot_of(const chain_job *job, chain_tile *tile, int value) {
    return tile->pool + job->slots[value] * job->slot_bytes;
}

/* Leaves the values as they would be after a trip through memory of the link's dtype. */
static void round_values(const chain_job *job, chain_tile *tile, const chain_link *link, void *values, int64_t count) {
    if (link->dtype == TN_BOOL || element_size((tn_dtype)link->dtype) >= job->loops->size)
        return;
    cpu_patch narrow = patch_run(tile->pool, (tn_dtype)link->dtype, 0, count);
    job->loops->store(&narrow, values);
    job->loops->load(values, &narrow);
}

static void run_link(const chain_job *job, chain_tile *tile, int index, int64_t count) {
    const cpu_loops *loops = job->loops;
    const chain_link *link = &job->links[index];
    const void *inputs[CPU_MAX_INPUTS] = {0};
    for (int k = 0; k < job->inputs[index]; k++)
        inputs[k] = tile->values[link->inputs[k]];
    int own = CHAIN_FIRST_LINK + index;
    bool is_read = job->last_readers[own] >= 0;
    const cpu_patch *out = link->result == CHAIN_NOT_STORED ? NULL : &tile->cursor.patches[link->result];
    void *values = out ? patch_target(loops, out, slot_of(job, tile, own)) : slot_of(job, tile, own);
    bool streams = job->walk.streams && out && values == out->data && !is_read && (uintptr_t)values % CACHE_LINE == 0;
    if (link->formula == CHAIN_COPY)
        memmove(values, inputs[0], (size_t)(count * loops->size));
    else
        loops->apply(loops->spans[link->formula - 1], values, inputs, job->inputs[index], count,
                     streams ? CPU_STREAMED : CPU_NEAR);
    if (out)
        patch_commit(loops, out, values);
    if (is_read)
        round_values(job, tile, link, values, count);
    tile->values[own] = values;
}

/* What lies just past a run is most likely the next tile. */
static void fetch_share(const chain_job *job, const chain_tile *tile, int index) {
    for (int i = job->walk.streams ? job->result_count : 0; i < job->result_count + job->operand_count; i++) {
        const cpu_patch *patch = &tile->cursor.patches[i];
        int64_t bytes = patch->columns * patch->rows * patch->column_stride;
        int64_t share = round_up(divide_up(bytes, job->link_count), CACHE_LINE), start = index * share;
        if (patch_is_run_of(patch, patch->dtype))
            prefetch_ahead(patch->data, smaller(share, bytes - start), CPU_TILE_BYTES + start);
    }
}

static void run_tiles(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const chain_job *job = data;
    chain_tile tile;
    for (int i = 0; i < job->number_count; i++) {
        void *slot = slot_of(job, &tile, CHAIN_FIRST_NUMBER + i);
        job->loops->fill(slot, &job->numbers[i], TN_FLOAT64, job->walk.columns * job->walk.rows);
        tile.values[CHAIN_FIRST_NUMBER + i] = slot;
    }
    cpu_patch held[CHAIN_MOST_ARRAYS];
    walk_seek(&job->walk, &tile.cursor, begin);
    for (int64_t at = begin; at < end; at++, walk_advance(&job->walk, &tile.cursor)) {
        for (int i = 0; i < job->operand_count; i++) {
            const cpu_patch *patch = &tile.cursor.patches[job->result_count + i];
            if (at == begin || !still_holds(&held[i], patch)) {
                tile.values[i] = patch_values(job->loops, patch, slot_of(job, &tile, i));
                held[i] = *patch;
            }
        }
        for (int i = 0; i < job->link_count; i++) {
            if (job->is_far)
                fetch_share(job, &tile, i);
            run_link(job, &tile, i, tile.cursor.patches[0].columns * tile.cursor.patches[0].rows);
        }
    }
    if (job->walk.streams)
        cpu_active->fence();
}

static tn_kernel_result pointwise_chain(const tn_kernel_call *call) {
    const tn_array_list *results = call->args[CHAIN_RESULTS].list, *operands = call->args[CHAIN_OPERANDS].list;
    if (call->args[CHAIN_PREPARE].integer || results->at[0].numel == 0)
        return TN_KERNEL_DONE;
    chain_job job;
    job.loops = loops_for(call->dtype);
    job.links = call->args[CHAIN_LINKS].array->data;
    job.link_count = (int)call->args[CHAIN_LINKS].array->shape[0];
    job.numbers = call->args[CHAIN_NUMBERS].array->data;
    job.number_count = (int)call->args[CHAIN_NUMBERS].array->numel;
    job.result_count = (int)results->count;
    job.operand_count = (int)operands->count;
    job.is_far = results->at[0].numel * job.loops->size >= CPU_FAR_BYTES;
    find_readers(&job);
    assign_slots(&job);
    const tn_array *arrays[CHAIN_MOST_ARRAYS];
    for (int i = 0; i < job.result_count + job.operand_count; i++)
        arrays[i] = i < job.result_count ? &results->at[i] : &operands->at[i - job.result_count];
    walk_plan(&job.walk, arrays, job.result_count + job.operand_count, job.slot_bytes / job.loops->size);
    int64_t parts = cpu_part_count(job.walk.tiles, grain_for(job.walk.columns * job.walk.rows * job.link_count));
    if (job.walk.streams)
        cpu_run_balanced(parts, job.walk.tiles, CLAIMED_TILES, run_tiles, &job);
    else
        cpu_run_parts(parts, job.walk.tiles, run_tiles, &job);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_chain_kernels[] = {{"_pointwise_chain_", pointwise_chain, NULL}, {0}};
