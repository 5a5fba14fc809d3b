/* A chain of pointwise formulas in one pass. Each tile goes through the spans of all the links while it is in the L1
   cache, so memory is crossed once, and each link gives the very bits that its own kernel would.

   A value that is not in its array's own memory needs a slot of the pool. The more slots, the shorter the tiles. While
   a tile is worked on a later one is fetched, a share before each link, which keeps the memory as busy as the
   arithmetic.
 */
#include <string.h>

#include "cpu/walk.h"
#include "math/chain.h"

#define POOL_BYTES (32 << 10) /* an L1 cache; shorter tiles cost more in calls than they save in misses */
#define FETCH_AHEAD (2 * (int64_t)CPU_TILE_BYTES)
#define CLAIMED_TILES 512 /* a huge page */

/* A link, with all that does not change from tile to tile worked out. */
typedef struct chain_stage {
    cpu_span span;                  /* NULL for a copy */
    uint8_t inputs[CPU_MAX_INPUTS]; /* the first stands in for those that the formula lacks */
    uint8_t input_count;
    bool rounds;   /* a later link reads it, and its dtype is narrower than the chain's */
    bool is_plain; /* a span whose values go to their slot and no further */
} chain_stage;

typedef struct chain_job {
    cpu_walk walk; /* over the results, and then the operands */
    const cpu_loops *loops;
    const chain_link *links;
    const double *numbers;
    int link_count, number_count, result_count, operand_count;
    chain_stage stages[CHAIN_MOST_LINKS];
    int8_t last_readers[CHAIN_VALUES]; /* a link, or -1 */
    uint8_t slots[CHAIN_VALUES];       /* slot 0 is spare */
    int64_t slot_bytes;
    /* The arrays that are fetched ahead, and the bytes of each before each link. */
    struct {
        int array;
        int64_t share;
    } fetched[CHAIN_MOST_ARRAYS];
    int fetched_count;
} chain_job;

/* One thread's tile. */
typedef struct chain_tile {
    _Alignas(CACHE_LINE) char pool[POOL_BYTES];
    const void *values[CHAIN_VALUES];
    cpu_cursor cursor;
} chain_tile;

/* ---- Planning ---- */

static void plan_stages(chain_job *job) {
    memset(job->last_readers, -1, sizeof job->last_readers);
    for (int i = job->link_count - 1; i >= 0; i--) {
        const chain_link *link = &job->links[i];
        chain_stage *stage = &job->stages[i];
        stage->span = link->formula == CHAIN_COPY ? NULL : job->loops->spans[link->formula - 1];
        stage->input_count = (uint8_t)chain_formula(link->formula)->inputs;
        for (int k = 0; k < CPU_MAX_INPUTS; k++) {
            stage->inputs[k] = (uint8_t)link->inputs[k < stage->input_count ? k : 0];
            if (job->last_readers[stage->inputs[k]] < 0)
                job->last_readers[stage->inputs[k]] = (int8_t)i;
        }
        stage->rounds = job->last_readers[CHAIN_FIRST_LINK + i] >= 0 && link->dtype != TN_BOOL &&
                        element_size((tn_dtype)link->dtype) < job->loops->size;
        stage->is_plain = stage->span && !stage->rounds && link->result == CHAIN_NOT_STORED;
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
    for (job->slot_bytes = CPU_TILE_BYTES; job->slot_bytes * (fixed + count) > POOL_BYTES;)
        job->slot_bytes /= 2;
}

/* Only long runs are fetched: what lies past such a tile is a later one. */
static void plan_fetches(chain_job *job) {
    const tn_loop *loop = &job->walk.loop;
    job->fetched_count = 0;
    if (loop->numel * job->loops->size < CPU_FAR_BYTES)
        return;
    for (int i = job->walk.streams ? job->result_count : 0; i < loop->operand_count; i++) {
        int64_t size = element_size(job->walk.dtypes[i]), bytes = job->walk.columns * job->walk.rows * size;
        if (loop->strides[0][i] != size || (loop->shape[1] > 1 && loop->strides[1][i] != loop->shape[0] * size))
            continue;
        job->fetched[job->fetched_count].array = i;
        job->fetched[job->fetched_count++].share = round_up(divide_up(bytes, job->link_count), CACHE_LINE);
    }
}

/* ---- One tile ---- */

static void *slot_of(const chain_job *job, chain_tile *tile, int value) {
    return tile->pool + job->slots[value] * job->slot_bytes;
}

/* Gives where the link's values lie. Those that it rounds are as they would be after a trip through memory. */
static void *run_link(const chain_job *job, chain_tile *tile, int index, const void *const *inputs, int64_t count) {
    const cpu_loops *loops = job->loops;
    const chain_link *link = &job->links[index];
    const chain_stage *stage = &job->stages[index];
    bool is_stored = link->result != CHAIN_NOT_STORED;
    const cpu_patch *out = &tile->cursor.patches[is_stored ? link->result : 0];
    void *slot = slot_of(job, tile, CHAIN_FIRST_LINK + index);
    void *values = is_stored ? patch_target(loops, out, slot) : slot;
    bool streams = job->walk.streams && values != slot && job->last_readers[CHAIN_FIRST_LINK + index] < 0 &&
                   (uintptr_t)values % CACHE_LINE == 0;
    if (stage->span)
        loops->apply(stage->span, values, inputs, stage->input_count, count, streams ? CPU_STREAMED : CPU_NEAR);
    else
        memmove(values, inputs[0], (size_t)(count * loops->size));
    if (is_stored)
        patch_commit(loops, out, values);
    if (stage->rounds) {
        cpu_patch narrow = patch_run(tile->pool, (tn_dtype)link->dtype, 0, count);
        loops->store(&narrow, values);
        loops->load(values, &narrow);
    }
    return values;
}

static void run_links(const chain_job *job, chain_tile *tile) {
    const cpu_patch *patches = tile->cursor.patches;
    int64_t count = patches[0].columns * patches[0].rows;
    bool is_whole = (count & (job->loops->lanes - 1)) == 0;
    for (int i = 0; i < job->link_count; i++) {
        for (int k = 0; k < job->fetched_count; k++) {
            int64_t share = job->fetched[k].share;
            prefetch_ahead(patches[job->fetched[k].array].data, share, FETCH_AHEAD + i * share);
        }
        const chain_stage *stage = &job->stages[i];
        const void *inputs[CPU_MAX_INPUTS];
        UNROLLED for (int k = 0; k < CPU_MAX_INPUTS; k++) inputs[k] = tile->values[stage->inputs[k]];
        void *values = slot_of(job, tile, CHAIN_FIRST_LINK + i);
        if (stage->is_plain && is_whole)
            stage->span(values, inputs, count, CPU_NEAR);
        else
            values = run_link(job, tile, i, inputs, count);
        tile->values[CHAIN_FIRST_LINK + i] = values;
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
        run_links(job, &tile);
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
    /* A selective build has only the formulas of its ops. */
    for (int i = 0; i < job.link_count; i++)
        if (job.links[i].formula != CHAIN_COPY && !job.loops->spans[job.links[i].formula - 1])
            return tn_kernel_fail(call, TN_ERROR_NOT_FOUND, "the formula of link %d was left out of this build", i);
    job.numbers = call->args[CHAIN_NUMBERS].array->data;
    job.number_count = (int)call->args[CHAIN_NUMBERS].array->numel;
    job.result_count = (int)results->count;
    job.operand_count = (int)operands->count;
    plan_stages(&job);
    assign_slots(&job);
    const tn_array *arrays[CHAIN_MOST_ARRAYS];
    for (int i = 0; i < job.result_count + job.operand_count; i++)
        arrays[i] = i < job.result_count ? &results->at[i] : &operands->at[i - job.result_count];
    walk_plan(&job.walk, arrays, job.result_count + job.operand_count, job.slot_bytes / job.loops->size);
    plan_fetches(&job);
    int64_t parts = cpu_part_count(job.walk.tiles, grain_for(job.walk.columns * job.walk.rows * job.link_count));
    if (job.walk.streams)
        cpu_run_balanced(parts, job.walk.tiles, CLAIMED_TILES, run_tiles, &job);
    else
        cpu_run_parts(parts, job.walk.tiles, run_tiles, &job);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_chain_kernels[] = {{"_pointwise_chain_", pointwise_chain, NULL}, {0}};
