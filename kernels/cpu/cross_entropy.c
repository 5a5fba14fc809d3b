/* Cross-entropy from logits, and its gradient. Neither makes an array of probabilities. */
#include <string.h>

#include "cpu/loops.h"

enum { REDUCE_NONE, REDUCE_MEAN, REDUCE_SUM };

typedef struct loss_job {
    const cpu_loops *loops;
    const tn_array *logits, *weight, *stats;
    const int64_t *targets;
    int64_t rows, classes, reduction, ignored;
    const tn_array *grad, *out; /* in the backward pass */
    double divisor;
    char *buffers; /* a row for each part, if the logits are not of the compute type */
} loss_job;

/* `inputs` starts at the logits, and `options` at the reduction. */
static loss_job describe(const tn_kernel_arg *inputs, const tn_kernel_arg *options, const tn_array *stats) {
    const tn_array *logits = inputs[0].array;
    return (loss_job){.loops = loops_for(logits->dtype),
                      .logits = logits,
                      .targets = inputs[1].array->data,
                      .weight = inputs[2].array,
                      .stats = stats,
                      .rows = logits->shape[0],
                      .classes = logits->shape[1],
                      .reduction = options[0].integer,
                      .ignored = options[1].integer};
}

static tn_kernel_result run_rows(const tn_kernel_call *call, loss_job *job, cpu_part_function function) {
    for (int64_t row = 0; row < job->rows; row++) {
        int64_t target = job->targets[row];
        if (target != job->ignored && (target < 0 || target >= job->classes))
            return tn_kernel_fail(call, TN_ERROR_INDEX, "target %lld is out of range for %lld classes",
                                  (long long)target, (long long)job->classes);
    }
    int64_t parts = cpu_part_count(job->rows, grain_for(4 * job->classes));
    if (job->logits->dtype != job->loops->dtype && job->logits->numel > 0) {
        job->buffers = tn_kernel_scratch(call, (size_t)(parts * 2 * job->classes * job->loops->size));
        if (!job->buffers)
            return TN_KERNEL_FAILED;
    }
    cpu_run_parts(parts, job->rows, function, job);
    return TN_KERNEL_DONE;
}

/* Each part has two buffers of one row. */
static void *row_buffer(const loss_job *job, int64_t part, int64_t which) {
    return job->buffers ? job->buffers + (2 * part + which) * job->classes * job->loops->size : NULL;
}

static const void *row_logits(const loss_job *job, int64_t part, int64_t row) {
    cpu_patch patch = patch_run(job->logits->data, job->logits->dtype, row * job->classes, job->classes);
    return patch_values(job->loops, &patch, row_buffer(job, part, 0));
}

static double row_weight(const loss_job *job, int64_t row) {
    return job->weight ? read_real(job->weight, job->targets[row]) : 1;
}

static void find_statistics(int64_t part, int64_t begin, int64_t end, void *data) {
    const loss_job *job = data;
    for (int64_t row = begin; row < end; row++) {
        double stats[2] = {0};
        if (job->classes > 0)
            job->loops->softmax->statistics(stats, row_logits(job, part, row), job->classes);
        write_real(job->stats, 2 * row, stats[0]);
        write_real(job->stats, 2 * row + 1, stats[1]);
    }
}

static tn_kernel_result cross_entropy(const tn_kernel_call *call) {
    loss_job job = describe(call->args, call->args + 3, &call->results[1]);
    if (run_rows(call, &job, find_statistics) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    double total = 0, total_weight = 0;
    for (int64_t row = 0; row < job.rows; row++) {
        double loss = 0;
        if (job.targets[row] != job.ignored) {
            double weight = row_weight(&job, row), logit = read_real(job.logits, row * job.classes + job.targets[row]);
            loss = weight * (read_real(job.stats, 2 * row + 1) - (logit - read_real(job.stats, 2 * row)));
            total_weight += weight;
        }
        total += loss;
        if (job.reduction == REDUCE_NONE)
            write_real(&call->results[0], row, loss);
    }
    if (job.reduction != REDUCE_NONE)
        write_real(&call->results[0], 0, job.reduction == REDUCE_MEAN ? total / total_weight : total);
    write_real(&call->results[2], 0, total_weight);
    return TN_KERNEL_DONE;
}

static void find_gradients(int64_t part, int64_t begin, int64_t end, void *data) {
    const loss_job *job = data;
    for (int64_t row = begin; row < end; row++) {
        cpu_patch out = patch_run(job->out->data, job->out->dtype, row * job->classes, job->classes);
        if (job->targets[row] == job->ignored) {
            memset(out.data, 0, (size_t)out.row_stride);
            continue;
        }
        double stats[2] = {read_real(job->stats, 2 * row), read_real(job->stats, 2 * row + 1)};
        double grad = read_real(job->grad, job->reduction == REDUCE_NONE ? row : 0) / job->divisor;
        void *values = patch_target(job->loops, &out, row_buffer(job, part, 1));
        job->loops->softmax->loss_gradient(values, row_logits(job, part, row), job->classes, stats, job->targets[row],
                                           grad * row_weight(job, row));
        patch_commit(job->loops, &out, values);
    }
}

static tn_kernel_result cross_entropy_backward(const tn_kernel_call *call) {
    loss_job job = describe(call->args + 1, call->args + 6, call->args[4].array);
    job.grad = call->args[0].array;
    job.out = &call->results[0];
    job.divisor = job.reduction == REDUCE_MEAN ? read_real(call->args[5].array, 0) : 1;
    return run_rows(call, &job, find_gradients);
}

const cpu_kernel cpu_cross_entropy_kernels[] = {
    {"_cross_entropy", cross_entropy, NULL},
    {"_cross_entropy_backward", cross_entropy_backward, NULL},
    {0},
};
