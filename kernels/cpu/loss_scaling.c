/* The gradient scaler's kernels. All the gradients count as one run of reals, which the threads share evenly. */
#include "math/loss_scaling.h"
#include "cpu/loops.h"

#include <stdatomic.h>

typedef struct unscale_job {
    const tn_array_list *grads;
    float inverse;
    atomic_bool found_inf;
} unscale_job;

/* These two return whether every value was finite beforehand. */
static bool unscale_floats(float *values, int64_t count, float inverse) {
    int faults = 0;
    for (int64_t i = 0; i < count; i++) {
        faults |= !(fabsf(values[i]) <= FLT_MAX);
        values[i] *= inverse;
    }
    return !faults;
}

static bool unscale_doubles(double *values, int64_t count, double inverse) {
    int64_t faults = 0;
    for (int64_t i = 0; i < count; i++) {
        faults |= !(fabs(values[i]) <= DBL_MAX);
        values[i] *= inverse;
    }
    return !faults;
}

static int64_t real_count(const tn_array *array) {
    return array->numel * (element_size(array->dtype) / element_size(part_dtype(array->dtype)));
}

static void unscale_run(unscale_job *job, const tn_array *grad, int64_t begin, int64_t end) {
    tn_dtype dtype = part_dtype(grad->dtype);
    const cpu_loops *loops = loops_for(dtype);
    int64_t chunk = dtype == loops->dtype ? end - begin : loops->tile;
    cpu_tile buffer;
    for (int64_t at = begin; at < end; at += chunk) {
        cpu_patch patch = patch_run(grad->data, dtype, at, smaller(chunk, end - at));
        void *values = patch_values(loops, &patch, &buffer);
        if (!(dtype == TN_FLOAT64 ? unscale_doubles(values, patch.columns, job->inverse)
                                  : unscale_floats(values, patch.columns, job->inverse)))
            job->found_inf = true;
        patch_commit(loops, &patch, values);
    }
}

static void unscale_range(int64_t begin, int64_t end, void *data) {
    unscale_job *job = data;
    for (int64_t i = 0, first = 0; i < job->grads->count && first < end; i++) {
        int64_t count = real_count(&job->grads->at[i]);
        if (first + count > begin)
            unscale_run(job, &job->grads->at[i], larger(begin - first, 0), smaller(end - first, count));
        first += count;
    }
}

static tn_kernel_result unscale(const tn_kernel_call *call) {
    unscale_job job = {call->args[0].list, *(const float *)call->args[2].array->data, false};
    int64_t total = 0;
    for (int64_t i = 0; i < job.grads->count; i++)
        total += real_count(&job.grads->at[i]);
    tn_parallel_for(total, CPU_GRAIN, unscale_range, &job);
    if (job.found_inf)
        *(float *)call->args[1].array->data = 1;
    return TN_KERNEL_DONE;
}

static tn_kernel_result move_scale(const tn_kernel_call *call) {
    update_scale(scale_update_from(call->args));
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_loss_scaling_kernels[] = {
    {"_amp_foreach_non_finite_check_and_unscale_", unscale, NULL},
    {"_amp_update_scale_", move_scale, NULL},
    {0},
};
