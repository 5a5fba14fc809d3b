/* Cross-entropy from logits, and its gradient. Neither makes an array of probabilities. */
#include <string.h>

#include "cpu/loops.h"

#define MAX_BLOCK_ROWS 256

enum { REDUCE_NONE, REDUCE_MEAN, REDUCE_SUM };

typedef struct loss_job {
    const cpu_loops *loops;
    const tn_array *logits, *weight, *stats;
    const int64_t *targets;
    int64_t rows, classes, reduction, ignored;
    const tn_array *grad, *out; /* in the backward pass */
    double scale;
    int64_t block_rows;
    char *buffers; /* two blocks for each part, if the logits are not of the compute type */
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
    if (job->rows == 0)
        return TN_KERNEL_DONE;
    job->block_rows = smaller(MAX_BLOCK_ROWS, grain_for(job->classes));
    int64_t parts = cpu_part_count(job->rows, grain_for(4 * job->classes));
    if (job->logits->dtype != job->loops->dtype && job->logits->numel > 0) {
        job->buffers = tn_kernel_scratch(call, (size_t)(parts * 2 * job->block_rows * job->classes * job->loops->size));
        if (!job->buffers)
            return TN_KERNEL_FAILED;
    }
    cpu_run_parts(parts, job->rows, function, job);
    return TN_KERNEL_DONE;
}

static void *buffer_of(const loss_job *job, int64_t part, int64_t which) {
    return job->buffers ? job->buffers + (2 * part + which) * job->block_rows * job->classes * job->loops->size : NULL;
}

static cpu_patch rows_of(const loss_job *job, const tn_array *array, int64_t first, int64_t rows) {
    return patch_run(array->data, array->dtype, first * job->classes, rows * job->classes);
}

static cpu_logits block_at(const loss_job *job, int64_t part, int64_t first, int64_t end) {
    int64_t rows = smaller(job->block_rows, end - first);
    cpu_patch patch = rows_of(job, job->logits, first, rows);
    return (cpu_logits){patch_values(job->loops, &patch, buffer_of(job, part, 0)),
                        (char *)job->stats->data + 2 * first * job->loops->size, rows, job->classes};
}

static double row_weight(const loss_job *job, int64_t row) {
    return job->weight ? read_real(job->weight, job->targets[row]) : 1;
}

static void find_statistics(int64_t part, int64_t begin, int64_t end, void *data) {
    const loss_job *job = data;
    for (int64_t first = begin; first < end && job->classes > 0; first += job->block_rows) {
        cpu_logits block = block_at(job, part, first, end);
        job->loops->softmax->statistics(&block);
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
    double scales[MAX_BLOCK_ROWS];
    for (int64_t first = begin; first < end; first += job->block_rows) {
        cpu_logits block = block_at(job, part, first, end);
        const int64_t *targets = job->targets + first;
        for (int64_t i = 0; i < block.rows; i++) {
            double grad = read_real(job->grad, job->reduction == REDUCE_NONE ? first + i : 0) * job->scale;
            scales[i] = targets[i] == job->ignored ? 0 : grad * row_weight(job, first + i);
        }
        cpu_patch out = rows_of(job, job->out, first, block.rows);
        void *values = patch_target(job->loops, &out, buffer_of(job, part, 1));
        job->loops->softmax->loss_gradient(values, &block, targets, scales);
        patch_commit(job->loops, &out, values);
        /* A scale of 0 is not enough, since an ignored row may hold NaN. */
        for (int64_t i = 0; i < block.rows; i++) {
            if (targets[i] == job->ignored) {
                cpu_patch row = rows_of(job, job->out, first + i, 1);
                memset(row.data, 0, (size_t)row.row_stride);
            }
        }
    }
}

static tn_kernel_result cross_entropy_backward(const tn_kernel_call *call) {
    loss_job job = describe(call->args + 1, call->args + 6, call->args[4].array);
    job.grad = call->args[0].array;
    job.out = &call->results[0];
    job.scale = job.reduction == REDUCE_MEAN ? 1 / read_real(call->args[5].array, 0) : 1;
    return run_rows(call, &job, find_gradients);
}

const cpu_kernel cpu_cross_entropy_kernels[] = {
    {"_cross_entropy", cross_entropy, NULL},
    {"_cross_entropy_backward", cross_entropy_backward, NULL},
    {0},
};
