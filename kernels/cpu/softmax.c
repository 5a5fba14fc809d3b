/* Softmax and log-softmax along any dimension, and their gradients. */
#include "cpu/loops.h"

typedef struct softmax_op {
    bool logarithm, backward;
} softmax_op;

typedef struct softmax_job {
    const cpu_loops *loops;
    cpu_softmax whole;
    cpu_slices slices;
    int64_t width; /* of a band of columns */
} softmax_job;

static cpu_softmax part_of(const softmax_job *job, int64_t first, int64_t count, int64_t stride) {
    cpu_softmax part = job->whole;
    int64_t offset = first * job->loops->size;
    part.out = (char *)part.out + offset;
    part.x = (const char *)part.x + offset;
    part.grad = part.grad ? (const char *)part.grad + offset : NULL;
    part.count = count;
    part.stride = stride;
    return part;
}

static void run_rows(int64_t begin, int64_t end, void *data) {
    const softmax_job *job = data;
    cpu_softmax part = part_of(job, begin * job->slices.size, end - begin, job->slices.size);
    job->loops->softmax->rows(&part);
}

static void run_bands(int64_t begin, int64_t end, void *data) {
    const softmax_job *job = data;
    int64_t inner = job->slices.inner, bands = divide_up(inner, job->width);
    for (int64_t band = begin; band < end; band++) {
        int64_t column = band % bands * job->width, first = band / bands * job->slices.size * inner + column;
        cpu_softmax part = part_of(job, first, smaller(job->width, inner - column), inner);
        job->loops->softmax->columns(&part);
    }
}

static tn_kernel_result softmax(const tn_kernel_call *call) {
    const softmax_op *op = call->data;
    const tn_kernel_arg *args = call->args + op->backward; /* the backward forms take the gradient first */
    tn_array out, x, grad = {0};
    if (!cpu_widen(call, &call->results[0], false, &out) || !cpu_widen(call, args[0].array, true, &x) ||
        (op->backward && !cpu_widen(call, call->args[0].array, true, &grad)))
        return TN_KERNEL_FAILED;
    cpu_slices slices = slices_around(&x, args[1].integer);
    softmax_job job = {
        .loops = loops_for(x.dtype),
        .whole = {.out = out.data, .x = x.data, .grad = grad.data, .size = slices.size, .logarithm = op->logarithm},
        .slices = slices,
        .width = smaller(slices.inner, CPU_SOFTMAX_WIDTH),
    };
    tn_parallel_for(slices.outer * divide_up(slices.inner, job.width), grain_for(4 * slices.size * job.width),
                    slices.inner == 1 ? run_rows : run_bands, &job);
    cpu_narrow(&call->results[0], &out);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_softmax_kernels[] = {
    {"_softmax", softmax, &(const softmax_op){.logarithm = false}},
    {"_log_softmax", softmax, &(const softmax_op){.logarithm = true}},
    {"_softmax_backward_data", softmax, &(const softmax_op){.backward = true}},
    {"_log_softmax_backward_data", softmax, &(const softmax_op){.logarithm = true, .backward = true}},
    {0},
};
