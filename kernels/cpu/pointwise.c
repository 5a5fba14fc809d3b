/* One kernel for every pointwise formula. */
#include "cpu/walk.h"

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

/* Whether a buffer that was filled from `held` also serves `wanted`, as it does for a number or a broadcast row. */
static bool still_holds(const cpu_patch *held, const cpu_patch *wanted) {
    return held->data == wanted->data && held->columns == wanted->columns && held->rows >= wanted->rows;
}

static void run_tiles(int64_t begin, int64_t end, void *data) {
    const pointwise_job *job = data;
    const cpu_loops *loops = job->loops;
    cpu_tile buffers[CPU_MAX_INPUTS], result;
    cpu_patch held[CPU_MAX_INPUTS] = {0};
    const void *inputs[CPU_MAX_INPUTS] = {0};
    cpu_cursor cursor;
    walk_seek(&job->walk, &cursor, begin);
    const cpu_patch *out = &cursor.patches[0];
    bool streams = job->walk.streams && out->dtype == loops->dtype;
    for (int64_t tile = begin; tile < end; tile++, walk_advance(&job->walk, &cursor)) {
        for (int i = 0; i < job->inputs; i++) {
            const cpu_patch *patch = &cursor.patches[1 + i];
            if (!still_holds(&held[i], patch)) {
                inputs[i] = patch_values(loops, patch, &buffers[i]);
                held[i] = *patch;
            }
        }
        void *values = streams ? &result : patch_target(loops, out, &result);
        loops->apply(job->span, values, inputs, job->inputs, out->columns * out->rows);
        if (streams)
            cpu_active->stream(out, values);
        else
            patch_commit(loops, out, values);
    }
    if (streams)
        cpu_active->fence();
}

/* Serves a call that fits one tile and needs no plan: its operands are single numbers, or C arrays of the compute type.
 */
static bool run_small(const tn_kernel_call *call, const cpu_loops *loops, const formula *op) {
    const tn_array *out = &call->results[0];
    if (out->numel > CPU_TILE_BYTES || out->numel * loops->size > CPU_TILE_BYTES || out->dtype != loops->dtype ||
        !is_flat(out))
        return false;
    cpu_tile buffers[CPU_MAX_INPUTS];
    const void *inputs[CPU_MAX_INPUTS] = {0};
    for (int i = 0; i < op->inputs; i++) {
        const tn_array *input = call->args[i].array;
        if (input->numel == 1) {
            loops->fill(&buffers[i], input->data, input->dtype, out->numel);
            inputs[i] = &buffers[i];
        } else if (input->numel == out->numel && input->dtype == loops->dtype && is_flat(input)) {
            inputs[i] = input->data;
        } else {
            return false;
        }
    }
    loops->apply(loops->spans[op->index], out->data, inputs, op->inputs, out->numel);
    return true;
}

static __attribute__((noinline)) void run_planned(const tn_kernel_call *call, const cpu_loops *loops,
                                                  const formula *op) {
    const tn_array *operands[CPU_WALK_OPERANDS] = {&call->results[0]};
    for (int i = 0; i < op->inputs; i++)
        operands[1 + i] = call->args[i].array;
    pointwise_job job;
    job.loops = loops;
    job.span = loops->spans[op->index];
    job.inputs = op->inputs;
    walk_plan(&job.walk, operands, 1 + op->inputs, CPU_TILE_BYTES / loops->size);
    tn_parallel_for(job.walk.tiles, grain_for(job.walk.columns * job.walk.rows), run_tiles, &job);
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

const cpu_kernel cpu_pointwise_kernels[] = {
#define FOR_ALL(op, name, inputs) {op, pointwise, &(const formula){CPU_FORMULA_##name, inputs}},
#define FOR_ORDERED FOR_ALL
#define FOR_INEXACT FOR_ALL
#define FOR_REAL FOR_ALL
#define FOR_COMPLEX FOR_ALL
#include "math/pointwise_list.h"
    {0},
};
