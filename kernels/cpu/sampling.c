/* Poisson draws, and the assertion that checks the parameters of draws. */
#include "cpu/loops.h"
#include "math/poisson.h"

/* A draw costs about as much as this many simple elements. */
#define POISSON_COST 64

typedef struct poisson_job {
    const tn_array *rates, *counts;
    tn_random_state random;
} poisson_job;

static void draw_range(int64_t begin, int64_t end, void *data) {
    const poisson_job *job = data;
    for (int64_t i = begin; i < end; i++)
        write_real(job->counts, i,
                   poisson_draw(read_real(job->rates, i), job->random.seed, job->random.offset + (uint64_t)i));
}

static tn_kernel_result poisson(const tn_kernel_call *call) {
    poisson_job job = {.rates = call->args[0].array, .counts = &call->results[0]};
    if (tn_kernel_random(call, (uint64_t)job.rates->numel, &job.random) != TN_OK)
        return TN_KERNEL_FAILED;
    tn_parallel_for(job.rates->numel, grain_for(POISSON_COST), draw_range, &job);
    return TN_KERNEL_DONE;
}

static tn_kernel_result assert_true(const tn_kernel_call *call) {
    if (tn_array_int(call->args[0].array))
        return TN_KERNEL_DONE;
    tn_error_set(TN_ERROR_ARGUMENT, "%s", call->args[1].string);
    return TN_KERNEL_FAILED;
}

const cpu_kernel cpu_sampling_kernels[] = {
    {"_poisson", poisson, NULL},
    {"_assert_async.msg", assert_true, NULL},
    {0},
};
