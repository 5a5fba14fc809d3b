/* Draws by rejection, and the assertion that checks the parameters of draws. */
#include "cpu/loops.h"
#include "math/draws.h"
#include "math/gamma_slope.h"

/* A draw costs about as much as this many simple elements. */
#define DRAW_COST 64

typedef struct draw_job {
    const tn_kernel_call *call;
    double (*element)(const struct draw_job *job, int64_t i);
    tn_random_state random;
} draw_job;

static double operand(const draw_job *job, int arg, int64_t i) {
    return read_real(job->call->args[arg].array, i);
}

static uint64_t counter_of(const draw_job *job, int64_t i) {
    return job->random.offset + (uint64_t)i;
}

static void fill_range(int64_t begin, int64_t end, void *data) {
    const draw_job *job = data;
    for (int64_t i = begin; i < end; i++)
        write_real(&job->call->results[0], i, job->element(job, i));
}

static tn_kernel_result fill(draw_job *job) {
    tn_parallel_for(job->call->results[0].numel, grain_for(DRAW_COST), fill_range, job);
    return TN_KERNEL_DONE;
}

static tn_kernel_result draw(const tn_kernel_call *call, double (*element)(const draw_job *, int64_t)) {
    draw_job job = {.call = call, .element = element};
    if (tn_kernel_random(call, (uint64_t)call->results[0].numel, &job.random) != TN_OK)
        return TN_KERNEL_FAILED;
    return fill(&job);
}

static double poisson_element(const draw_job *job, int64_t i) {
    return poisson_draw(operand(job, 0, i), job->random.seed, counter_of(job, i));
}

static tn_kernel_result poisson(const tn_kernel_call *call) {
    return draw(call, poisson_element);
}

static double binomial_element(const draw_job *job, int64_t i) {
    return binomial_draw(operand(job, 0, i), operand(job, 1, i), job->random.seed, counter_of(job, i));
}

static tn_kernel_result binomial(const tn_kernel_call *call) {
    return draw(call, binomial_element);
}

static double von_mises_element(const draw_job *job, int64_t i) {
    return von_mises_draw(operand(job, 0, i), job->random.seed, counter_of(job, i));
}

static tn_kernel_result von_mises(const tn_kernel_call *call) {
    return draw(call, von_mises_element);
}

static double gamma_element(const draw_job *job, int64_t i) {
    return gamma_draw(operand(job, 0, i), job->call->results[0].dtype, job->random.seed, counter_of(job, i));
}

static tn_kernel_result standard_gamma(const tn_kernel_call *call) {
    return draw(call, gamma_element);
}

static double gamma_slope_element(const draw_job *job, int64_t i) {
    return gamma_slope(operand(job, 0, i), operand(job, 1, i));
}

static tn_kernel_result standard_gamma_grad(const tn_kernel_call *call) {
    return fill(&(draw_job){.call = call, .element = gamma_slope_element});
}

static tn_kernel_result assert_true(const tn_kernel_call *call) {
    if (tn_array_int(call->args[0].array))
        return TN_KERNEL_DONE;
    tn_error_set(TN_ERROR_ARGUMENT, "%s", call->args[1].string);
    return TN_KERNEL_FAILED;
}

const cpu_kernel cpu_sampling_kernels[] = {
    {"_poisson", poisson, NULL},
    {"_binomial", binomial, NULL},
    {"_von_mises", von_mises, NULL},
    {"_standard_gamma", standard_gamma, NULL},
    {"_standard_gamma_grad", standard_gamma_grad, NULL},
    {"_assert_async.msg", assert_true, NULL},
    {0},
};
