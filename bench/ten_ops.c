/* Ten pointwise ops on two large matrices: one after another, and captured and replayed as a chain. */
#include "workloads.h"

enum { COLUMNS = 4096 };

static tn_list *gated_sum(tn_list *inputs, void *unused) {
    (void)unused;
    tn_tensor *x = tn_list_get(inputs, 0), *y = tn_list_get(inputs, 1);
    tn_tensor *gate = tn_sigmoid(tn_add(tn_mul(x, tn_float(1.5)), y));
    tn_tensor *size = tn_add(tn_abs(tn_sub(tn_mul(gate, x), tn_float(0.25))), tn_float(2));
    return TN_LIST(tn_add(tn_relu(tn_mul(size, y)), x));
}

static void eager_step(const struct job *job) {
    gated_sum(TN_LIST(job->input, job->other), NULL);
}

struct job ten_ops_eager(struct variant variant) {
    tn_tensor *x = tn_randn(TN_DIMS(variant.batch, COLUMNS), variant.dtype, variant.device);
    double bytes = 3 * (double)tn_numel(x) * (double)tn_dtype_size(variant.dtype);
    return (struct job){.step = eager_step, .input = x, .other = tn_randn_like(x), .bytes = bytes};
}

static void replay_step(const struct job *job) {
    tn_runner_run(job->runner, TN_LIST(job->input, job->other));
}

struct job ten_ops(struct variant variant) {
    struct job job = ten_ops_eager(variant);
    job.step = replay_step;
    job.runner = tn_runner_new(tn_program_capture(gated_sum, TN_LIST(job.input, job.other), NULL, NULL), NULL);
    take_step(&job); /* makes the plan */
    return job;
}
