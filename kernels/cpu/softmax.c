/* Softmax and log-softmax along any dimension, and their gradients. */
#include "cpu/loops.h"

/* The rows of a streamed result are made in a buffer of this size first. */
#define BLOCK_BYTES 65536

typedef struct softmax_op {
    bool logarithm, backward;
} softmax_op;

typedef struct softmax_job {
    const cpu_loops *loops;
    cpu_softmax whole;
    cpu_slices slices;
    int64_t width; /* of a band of columns */
    char *buffers; /* a block of rows for each part, if the result is streamed */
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

static void run_rows(int64_t part, int64_t begin, int64_t end, void *data) {
    const softmax_job *job = data;
    int64_t size = job->slices.size, row_bytes = size * job->loops->size;
    int64_t step = job->buffers ? divide_up(CPU_TILE_BYTES, row_bytes) : end - begin;
    for (int64_t row = begin; row < end; row += step) {
        cpu_softmax block = part_of(job, row * size, smaller(step, end - row), size);
        char *out = block.out;
        block.out = job->buffers ? job->buffers + part * BLOCK_BYTES : out;
        job->loops->softmax->rows(&block);
        if (job->buffers)
            cpu_active->stream(out, block.out, block.count * row_bytes);
    }
    if (job->buffers)
        cpu_active->fence();
}

static void run_bands(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const softmax_job *job = data;
    int64_t inner = job->slices.inner, bands = divide_up(inner, job->width);
    for (int64_t band = begin; band < end; band++) {
        int64_t column = band % bands * job->width, first = band / bands * job->slices.size * inner + column;
        cpu_softmax columns = part_of(job, first, smaller(job->width, inner - column), inner);
        job->loops->softmax->columns(&columns);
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
    int64_t items = slices.outer * divide_up(slices.inner, job.width), size = job.loops->size;
    int64_t parts = cpu_part_count(items, grain_for(4 * slices.size * job.width));
    if (slices.inner == 1 && out.numel * size >= CPU_STREAM_BYTES && slices.size * size <= BLOCK_BYTES) {
        job.buffers = tn_kernel_scratch(call, (size_t)parts * BLOCK_BYTES);
        if (!job.buffers)
            return TN_KERNEL_FAILED;
    }
    cpu_run_parts(parts, items, slices.inner == 1 ? run_rows : run_bands, &job);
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
