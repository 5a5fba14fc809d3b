/* One kernel for every pointwise formula, and a shortcut for those that work on each bit alone. */
#include "cpu/formulas.h"
#include "cpu/walk.h"

#define CLAIMED_TILES 512 /* a huge page */

typedef struct formula {
    cpu_formula index;
    int inputs;
} formula;

typedef struct pointwise_job {
    cpu_walk walk;
    const cpu_loops *loops;
    cpu_span span;
    int inputs;
} pointwise_job;

static cpu_traffic traffic_to(const pointwise_job *job, const cpu_patch *out, const void *values) {
    if (job->walk.streams && values == out->data && (uintptr_t)values % CACHE_LINE == 0)
        return CPU_STREAMED;
    return job->walk.loop.numel * job->loops->size >= CPU_FAR_BYTES ? CPU_FAR : CPU_NEAR;
}

static void run_tiles(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const pointwise_job *job = data;
    const cpu_loops *loops = job->loops;
    cpu_tile buffers[CPU_MAX_INPUTS], result;
    cpu_patch held[CPU_MAX_INPUTS] = {0};
    const void *inputs[CPU_MAX_INPUTS] = {0};
    cpu_cursor cursor;
    walk_seek(&job->walk, &cursor, begin);
    const cpu_patch *out = &cursor.patches[0];
    for (int64_t tile = begin; tile < end; tile++, walk_advance(&job->walk, &cursor)) {
        for (int i = 0; i < job->inputs; i++) {
            const cpu_patch *patch = &cursor.patches[1 + i];
            if (!still_holds(&held[i], patch)) {
                inputs[i] = patch_values(loops, patch, &buffers[i]);
                held[i] = *patch;
            }
        }
        void *values = patch_target(loops, out, &result);
        loops->apply(job->span, values, inputs, job->inputs, out->columns * out->rows, traffic_to(job, out, values));
        patch_commit(loops, out, values);
    }
    if (job->walk.streams)
        cpu_active->fence();
}

/* Serves a call too small for threads whose operands need no plan: single numbers, or C arrays of the compute type. */
static bool run_small(const tn_kernel_call *call, const cpu_loops *loops, const formula *op) {
    const tn_array *out = &call->results[0];
    if (out->numel >= 2 * CPU_GRAIN || out->dtype != loops->dtype || !is_flat(out))
        return false;
    cpu_tile buffers[CPU_MAX_INPUTS];
    const void *inputs[CPU_MAX_INPUTS] = {0};
    int64_t step = smaller(out->numel, loops->tile);
    for (int i = 0; i < op->inputs; i++) {
        const tn_array *input = call->args[i].array;
        if (input->numel == 1) {
            loops->fill(&buffers[i], input->data, input->dtype, step);
            inputs[i] = &buffers[i];
        } else if (input->numel == out->numel && input->dtype == loops->dtype && is_flat(input)) {
            inputs[i] = input->data;
        } else {
            return false;
        }
    }
    char *values = out->data;
    for (int64_t left = out->numel;; left -= step, values += CPU_TILE_BYTES) {
        loops->apply(loops->spans[op->index], values, inputs, op->inputs, smaller(step, left), CPU_NEAR);
        if (left <= step)
            return true;
        for (int i = 0; i < op->inputs; i++)
            inputs[i] = inputs[i] == &buffers[i] ? inputs[i] : (const char *)inputs[i] + CPU_TILE_BYTES;
    }
}

static __attribute__((noinline)) void run_planned(const tn_kernel_call *call, const cpu_loops *loops,
                                                  const formula *op) {
    const tn_array *operands[1 + CPU_MAX_INPUTS] = {&call->results[0]};
    for (int i = 0; i < op->inputs; i++)
        operands[1 + i] = call->args[i].array;
    pointwise_job job;
    job.loops = loops;
    job.span = loops->spans[op->index];
    job.inputs = op->inputs;
    walk_plan(&job.walk, operands, 1 + op->inputs, loops->tile);
    /* A fixed split keeps each thread on the data that is in its own cache, unless there is too much to stay there. */
    int64_t parts = cpu_part_count(job.walk.tiles, grain_for(job.walk.columns * job.walk.rows));
    if (job.walk.streams)
        cpu_run_balanced(parts, job.walk.tiles, CLAIMED_TILES, run_tiles, &job);
    else
        cpu_run_parts(parts, job.walk.tiles, run_tiles, &job);
}

static tn_kernel_result pointwise(const tn_kernel_call *call) {
    const formula *op = call->data;
    const cpu_loops *loops = loops_for(call->dtype);
    if (!loops->spans[op->index])
        return TN_KERNEL_DECLINED;
    if (!run_small(call, loops, op))
        run_planned(call, loops, op);
    return TN_KERNEL_DONE;
}

/* ---- And, or and xor on plain bytes, since widening a bool to int64 would take ten times as long as the op ---- */

typedef struct bytewise_job {
    cpu_formula formula;
    uint8_t *out;
    const uint8_t *self, *other; /* `other` is NULL for a number, which `repeated` then holds */
    int64_t bytes;
    cpu_tile repeated;
} bytewise_job;

static void run_bytes(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const bytewise_job *job = data;
    const uint8_t *repeated = (const uint8_t *)job->repeated.bytes;
    /* As a | b is (a ^ b) ^ (a & b), two masks choose among the three. */
    uint8_t differing = job->formula == CPU_FORMULA_bitwise_and ? 0 : UINT8_MAX;
    uint8_t shared = job->formula == CPU_FORMULA_bitwise_xor ? 0 : UINT8_MAX;
    for (int64_t at = begin * CPU_TILE_BYTES; at < end * CPU_TILE_BYTES; at += CPU_TILE_BYTES) {
        const uint8_t *a = job->self + at, *b = job->other ? job->other + at : repeated;
        uint8_t *out = job->out + at;
        int64_t count = smaller(CPU_TILE_BYTES, job->bytes - at);
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            out[i] = ((a[i] ^ b[i]) & differing) ^ (a[i] & b[i] & shared);
    }
}

static bool lies_like(const tn_array *input, const tn_array *out) {
    return input->dtype == out->dtype && input->numel == out->numel && is_flat(input);
}

static tn_kernel_result bytewise(const tn_kernel_call *call) {
    const tn_array *out = &call->results[0], *self = call->args[0].array, *other = call->args[1].array;
    bool is_number = other->ndim == 0;
    if (call->dtype != out->dtype || !is_flat(out) || !lies_like(self, out) || !(is_number || lies_like(other, out)))
        return TN_KERNEL_DECLINED;
    bytewise_job job;
    job.formula = *(const cpu_formula *)call->data;
    job.out = out->data;
    job.self = self->data;
    job.other = is_number ? NULL : other->data;
    job.bytes = out->numel * element_size(out->dtype);
    if (is_number) {
        int64_t count = smaller(job.bytes, CPU_TILE_BYTES) / element_size(out->dtype), stride = 1;
        cpu_copy(&(tn_array){.data = &job.repeated,
                             .shape = &count,
                             .strides = &stride,
                             .numel = count,
                             .ndim = 1,
                             .dtype = out->dtype},
                 other);
    }
    int64_t tiles = divide_up(job.bytes, CPU_TILE_BYTES);
    cpu_run_parts(cpu_part_count(tiles, grain_for(CPU_TILE_BYTES / sizeof(float))), tiles, run_bytes, &job);
    return TN_KERNEL_DONE;
}

/* Of two kernels for one op, the later is tried first. */
const cpu_kernel cpu_pointwise_kernels[] = {
#define POINTWISE(op, name, inputs, types, tier) {op, pointwise, &(const formula){CPU_FORMULA_##name, inputs}},
#include "math/pointwise_list.h"
    {"bitwise_and.Tensor", bytewise, &(const cpu_formula){CPU_FORMULA_bitwise_and}},
    {"logical_and", bytewise, &(const cpu_formula){CPU_FORMULA_bitwise_and}},
    {"bitwise_or.Tensor", bytewise, &(const cpu_formula){CPU_FORMULA_bitwise_or}},
    {"logical_or", bytewise, &(const cpu_formula){CPU_FORMULA_bitwise_or}},
    {"bitwise_xor.Tensor", bytewise, &(const cpu_formula){CPU_FORMULA_bitwise_xor}},
    {"logical_xor", bytewise, &(const cpu_formula){CPU_FORMULA_bitwise_xor}},
    {0},
};
