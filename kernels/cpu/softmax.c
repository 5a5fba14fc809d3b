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
    /* With too few columns to fill a vector, batches of slices are transposed through three buffers for each part. */
    int64_t batch, buffer_bytes;
    char *buffers;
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

static void run_rows(int64_t thread, int64_t begin, int64_t end, void *data) {
    (void)thread;
    const softmax_job *job = data;
    cpu_softmax part = part_of(job, begin * job->slices.size, end - begin, job->slices.size);
    job->loops->softmax->rows(&part);
}

static void run_bands(int64_t thread, int64_t begin, int64_t end, void *data) {
    (void)thread;
    const softmax_job *job = data;
    int64_t inner = job->slices.inner, bands = divide_up(inner, job->width);
    for (int64_t band = begin; band < end; band++) {
        int64_t column = band % bands * job->width, first = band / bands * job->slices.size * inner + column;
        cpu_softmax part = part_of(job, first, smaller(job->width, inner - column), inner);
        job->loops->softmax->columns(&part);
    }
}

static void run_transposed(int64_t thread, int64_t begin, int64_t end, void *data) {
    const softmax_job *job = data;
    int64_t inner = job->slices.inner, size = job->loops->size, bytes = job->buffer_bytes;
    char *buffers = job->buffers + 3 * thread * bytes;
    for (int64_t slice = begin; slice < end; slice += job->batch) {
        int64_t slices = smaller(job->batch, end - slice), length = slices * job->slices.size;
        cpu_softmax outside = part_of(job, slice * job->slices.size * inner, slices * inner, 0), inside = outside;
        cpu_patch patch = {(char *)outside.x, length, inner, inner * size, size, job->loops->dtype};
        inside.out = buffers;
        inside.x = buffers + bytes;
        job->loops->load(buffers + bytes, &patch);
        if (outside.grad) {
            inside.grad = buffers + 2 * bytes;
            patch.data = (char *)outside.grad;
            job->loops->load(buffers + 2 * bytes, &patch);
        }
        job->loops->softmax->rows(&inside);
        patch.data = outside.out;
        job->loops->store(&patch, buffers);
    }
}

static bool run(const tn_kernel_call *call, softmax_job *job) {
    cpu_slices slices = job->slices;
    int64_t items = slices.outer * divide_up(slices.inner, job->width), row_bytes = slices.size * job->loops->size;
    int64_t parts = cpu_part_count(items, grain_for(4 * slices.size * job->width));
    cpu_part_function function = slices.inner == 1 ? run_rows : run_bands;
    if (slices.inner > 1 && slices.inner < job->loops->lanes) {
        function = run_transposed;
        job->batch = smaller(slices.outer, larger(2 * CPU_TILE_BYTES / (slices.inner * row_bytes), 1));
        job->buffer_bytes = round_up(job->batch * slices.inner * row_bytes, CACHE_LINE);
        job->buffers = tn_kernel_scratch(call, (size_t)(3 * parts * job->buffer_bytes));
        if (!job->buffers)
            return false;
    }
    /* Short rows share their vectors, so their bits would depend on where a thread's claim ends. */
    bool has_long_rows = slices.inner == 1 && slices.size >= CPU_SOFTMAX_SHORT_VECTORS * job->loops->lanes;
    job->whole.streams = has_long_rows && rows_should_stream(job->whole.out, slices.outer * row_bytes, row_bytes);
    if (job->whole.streams)
        cpu_run_balanced(parts, items, items, function, job);
    else
        cpu_run_parts(parts, items, function, job);
    return true;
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
    if (!run(call, &job))
        return TN_KERNEL_FAILED;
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
