/* The fused optimizers. All the parameters count as one run of reals, which the threads share evenly. */
#include "cpu/optimizer.h"

typedef struct optimizer_job {
    const tn_kernel_call *call;
    const void *options;
    cpu_update update;
} optimizer_job;

static int64_t real_count(const tn_array *array) {
    return part_dtype(array->dtype) == array->dtype ? array->numel : 2 * array->numel;
}

static void update_run(const optimizer_job *job, int64_t parameter, int64_t begin, int64_t end) {
    const tn_kernel_call *call = job->call;
    optimizer_turn turn = optimizer_turn_of(job->options, optimizer_progress_of(call, parameter));
    tn_dtype dtype = part_dtype(call->dtype);
    const cpu_loops *loops = loops_for(dtype);
    int64_t chunk = dtype == loops->dtype ? end - begin : loops->tile;
    cpu_tile buffers[OPTIMIZER_ARRAYS];
    cpu_patch patches[OPTIMIZER_ARRAYS];
    void *arrays[OPTIMIZER_ARRAYS] = {0};
    for (int64_t at = begin; at < end; at += chunk) {
        int64_t count = smaller(chunk, end - at);
        for (int i = 0; i < OPTIMIZER_ARRAYS; i++) {
            void *data = optimizer_item(call, i, parameter);
            patches[i] = data ? patch_run(data, dtype, at, count) : (cpu_patch){0};
            arrays[i] = data ? patch_values(loops, &patches[i], &buffers[i]) : NULL;
        }
        job->update(&turn, arrays, count);
        for (int i = 0; i < OPTIMIZER_ARRAYS; i++) {
            if (i != OPTIMIZER_GRADS && patches[i].data)
                patch_commit(loops, &patches[i], arrays[i]);
        }
    }
}

static void update_range(int64_t begin, int64_t end, void *data) {
    const optimizer_job *job = data;
    const tn_array_list *parameters = job->call->args[OPTIMIZER_PARAMETERS].list;
    for (int64_t i = 0, first = 0; i < parameters->count && first < end; i++) {
        int64_t count = real_count(&parameters->at[i]);
        if (first + count > begin)
            update_run(job, i, larger(begin - first, 0), smaller(end - first, count));
        first += count;
    }
}

static tn_kernel_result optimizer_step(const tn_kernel_call *call) {
    const tn_array_list *parameters = call->args[OPTIMIZER_PARAMETERS].list;
    const bool *skip = optimizer_skip(call);
    if (parameters->count == 0 || (skip && *skip))
        return TN_KERNEL_DONE;
    optimizer_rule rule = optimizer_rule_of(call);
    if (rule == OPTIMIZER_RULE_COUNT)
        return TN_KERNEL_FAILED;
    const cpu_update_loops *loops =
        part_dtype(call->dtype) == TN_FLOAT64 ? double_update_loops() : float_update_loops();
    optimizer_job job = {call, call->args[OPTIMIZER_OPTIONS].array->data, loops->rules[rule]};
    int64_t total = 0;
    for (int64_t i = 0; i < parameters->count; i++)
        total += real_count(&parameters->at[i]);
    tn_parallel_for(total, CPU_GRAIN / 2, update_range, &job);
    for (int64_t i = 0; i < parameters->count; i++) {
        optimizer_progress progress = optimizer_progress_of(call, i);
        optimizer_turn turn = optimizer_turn_of(job.options, progress);
        optimizer_advance(rule, &turn, progress);
    }
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_optimizer_kernels[] = {
    {"_optimizer_step_", optimizer_step, NULL},
    {0},
};
