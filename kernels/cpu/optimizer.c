/* The fused optimizers. All the parameters count as one run of reals, which the threads share evenly. */
#include "cpu/loops.h"

#define MAX_LISTS 5
#define GRADS 1

typedef struct optimizer_job {
    const tn_kernel_arg *lists; /* parameters, gradients, and then the state */
    int list_count;
    const tn_array_list *steps; /* NULL for SGD */
    cpu_optimizer options;
} optimizer_job;

static int64_t real_count(const tn_array *array) {
    return part_dtype(array->dtype) == array->dtype ? array->numel : 2 * array->numel;
}

static void update_run(const optimizer_job *job, int64_t parameter, int64_t begin, int64_t end) {
    tn_dtype dtype = part_dtype(job->lists[0].list->at[parameter].dtype);
    const cpu_loops *loops = loops_for(dtype);
    int64_t chunk = dtype == loops->dtype ? end - begin : loops->tile;
    cpu_tile buffers[MAX_LISTS];
    cpu_patch patches[MAX_LISTS] = {0};
    void *arrays[MAX_LISTS] = {0};
    for (int64_t at = begin; at < end; at += chunk) {
        int64_t count = smaller(chunk, end - at);
        for (int i = 0; i < job->list_count; i++) {
            patches[i] = patch_run(job->lists[i].list->at[parameter].data, dtype, at, count);
            arrays[i] = patch_values(loops, &patches[i], &buffers[i]);
        }
        if (job->steps)
            loops->adamw(&job->options, *(const int64_t *)job->steps->at[parameter].data, arrays, count);
        else
            loops->sgd(&job->options, 0, arrays, count);
        for (int i = 0; i < job->list_count; i++) {
            if (i != GRADS)
                patch_commit(loops, &patches[i], arrays[i]);
        }
    }
}

static void update_range(int64_t begin, int64_t end, void *data) {
    const optimizer_job *job = data;
    const tn_array_list *parameters = job->lists[0].list;
    for (int64_t i = 0, first = 0; i < parameters->count && first < end; i++) {
        int64_t count = real_count(&parameters->at[i]);
        if (first + count > begin)
            update_run(job, i, larger(begin - first, 0), smaller(end - first, count));
        first += count;
    }
}

static tn_kernel_result update(optimizer_job *job) {
    const tn_array_list *parameters = job->lists[0].list;
    int64_t total = 0;
    for (int64_t i = 0; i < parameters->count; i++)
        total += real_count(&parameters->at[i]);
    tn_parallel_for(total, CPU_GRAIN / 2, update_range, job);
    return TN_KERNEL_DONE;
}

static tn_kernel_result sgd_step(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    return update(&(optimizer_job){.lists = args,
                                   .list_count = args[2].list->count > 0 ? 3 : 2,
                                   .options = {.lr = tn_array_float(args[3].array),
                                               .momentum = args[4].real,
                                               .dampening = args[5].real,
                                               .weight_decay = args[6].real,
                                               .nesterov = args[7].integer,
                                               .maximize = args[8].integer,
                                               .first_step = args[9].integer}});
}

static tn_kernel_result adamw_step(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    const tn_array_list *steps = args[5].list;
    for (int64_t i = 0; i < steps->count; i++)
        ++*(int64_t *)steps->at[i].data;
    return update(&(optimizer_job){.lists = args,
                                   .list_count = args[11].integer ? 5 : 4,
                                   .steps = steps,
                                   .options = {.lr = tn_array_float(args[6].array),
                                               .beta1 = args[7].real,
                                               .beta2 = args[8].real,
                                               .eps = args[9].real,
                                               .weight_decay = args[10].real,
                                               .amsgrad = args[11].integer,
                                               .maximize = args[12].integer}});
}

const cpu_kernel cpu_optimizer_kernels[] = {
    {"_sgd_step_", sgd_step, NULL},
    {"_adamw_step_", adamw_step, NULL},
    {0},
};
