/* Max pooling and its gradient. A contiguous array is treated as images of one channel. */
#include <stdatomic.h>
#include <string.h>

#include "cpu/loops.h"

#define WINDOW_BATCH 64

typedef struct pool_job {
    const cpu_loops *loops;
    tn_array input, output; /* in the backward pass, their gradients */
    int64_t *indices;
    int64_t images, channels;
    int64_t bundle; /* images of one channel are pooled a vector of them at a time */
    const int64_t *kernel, *stride, *padding, *dilation;
    _Atomic(const int64_t *) bad_index;
} pool_job;

static void count_images(pool_job *job, bool channels_last) {
    const int64_t *shape = job->output.shape;
    job->loops = loops_for(job->output.dtype);
    job->images = channels_last ? shape[0] : shape[0] * shape[1];
    job->channels = channels_last ? shape[1] : 1;
}

/* How many taps of window `at` lie within the input along one axis, and where the first of those is. */
static int64_t clip_window(const pool_job *job, int axis, int64_t at, int64_t *first) {
    int64_t taps = job->kernel[axis], step = job->dilation[axis], size = job->input.shape[2 + axis];
    *first = at * job->stride[axis] - job->padding[axis];
    if (*first < 0) {
        int64_t skipped = divide_up(-*first, step);
        *first += skipped * step;
        taps -= skipped;
    }
    return *first + (taps - 1) * step < size ? taps : divide_up(size - *first, step);
}

/* An item is one row of the output, in an image that is channels-last or else in a bundle of planes. */
static void pool_rows(int64_t begin, int64_t end, void *data) {
    const pool_job *job = data;
    int64_t width = job->input.shape[3], rows = job->output.shape[2], columns = job->output.shape[3];
    int64_t input_plane = job->input.shape[2] * width, output_plane = rows * columns, size = job->loops->size;
    cpu_window windows[WINDOW_BATCH];
    cpu_pooling part = {.windows = windows, .channels = job->channels};
    for (int64_t row = begin; row < end; row++) {
        int64_t image = row / rows * job->bundle, y = row % rows, top, left, height = clip_window(job, 0, y, &top);
        if (job->channels == 1) {
            part.channels = smaller(job->bundle, job->images - image);
            part.input_plane = input_plane;
            part.output_plane = output_plane;
        }
        part.image = (const char *)job->input.data + image * input_plane * job->channels * size;
        for (int64_t x = 0; x < columns; x += WINDOW_BATCH) {
            int64_t first = (image * output_plane + y * columns + x) * job->channels;
            part.count = smaller(WINDOW_BATCH, columns - x);
            part.out = (char *)job->output.data + first * size;
            part.indices = job->indices + first;
            for (int64_t i = 0; i < part.count; i++) {
                int64_t taps = clip_window(job, 1, x + i, &left);
                windows[i] = (cpu_window){top * width + left, height, taps, job->dilation[0] * width, job->dilation[1]};
            }
            job->loops->max_pool(&part);
        }
    }
}

static tn_kernel_result max_pool(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    pool_job job = {.indices = call->results[1].data,
                    .kernel = args[1].dims->at,
                    .stride = args[2].dims->at,
                    .padding = args[3].dims->at,
                    .dilation = args[4].dims->at};
    if (!cpu_widen(call, args[0].array, true, &job.input) || !cpu_widen(call, &call->results[0], false, &job.output))
        return TN_KERNEL_FAILED;
    count_images(&job, args[6].integer);
    job.bundle = job.channels == 1 ? job.loops->lanes : 1;
    int64_t row_cost = job.output.shape[3] * job.channels * job.bundle * job.kernel[0] * job.kernel[1];
    tn_parallel_for(divide_up(job.images, job.bundle) * job.output.shape[2], grain_for(row_cost), pool_rows, &job);
    cpu_narrow(&call->results[0], &job.output);
    return TN_KERNEL_DONE;
}

/* Adds one image's gradients, which are floats or doubles, and returns NULL or the first bad index. */
static ALWAYS_INLINE const int64_t *scatter(void *to, const void *from, const int64_t *indices, int64_t count,
                                            int64_t channels, int64_t pixels, bool is_float) {
    for (int64_t first = 0; first < count; first += channels) {
        for (int64_t c = 0; c < channels; c++) {
            int64_t position = indices[first + c];
            if ((uint64_t)position >= (uint64_t)pixels)
                return &indices[first + c];
            if (is_float)
                ((float *)to)[position * channels + c] += ((const float *)from)[first + c];
            else
                ((double *)to)[position * channels + c] += ((const double *)from)[first + c];
        }
    }
    return NULL;
}

static void scatter_images(int64_t begin, int64_t end, void *data) {
    pool_job *job = data;
    int64_t pixels = job->input.shape[2] * job->input.shape[3], size = job->loops->size, channels = job->channels;
    int64_t count = job->output.shape[2] * job->output.shape[3] * channels;
    for (int64_t image = begin; image < end; image++) {
        char *to = (char *)job->input.data + image * pixels * channels * size;
        const char *from = (const char *)job->output.data + image * count * size;
        const int64_t *indices = job->indices + image * count;
        memset(to, 0, (size_t)(pixels * channels * size));
        const int64_t *bad = size == sizeof(float) ? scatter(to, from, indices, count, channels, pixels, true)
                                                   : scatter(to, from, indices, count, channels, pixels, false);
        if (bad)
            atomic_store(&job->bad_index, bad);
    }
}

static tn_kernel_result max_pool_backward(const tn_kernel_call *call) {
    pool_job job = {.indices = call->args[1].array->data};
    if (!cpu_widen(call, call->args[0].array, true, &job.output) ||
        !cpu_widen(call, &call->results[0], false, &job.input))
        return TN_KERNEL_FAILED;
    count_images(&job, call->args[7].integer);
    tn_parallel_for(job.images, grain_for(job.input.numel / job.images), scatter_images, &job);
    const int64_t *bad = atomic_load(&job.bad_index);
    if (bad)
        return tn_kernel_fail(call, TN_ERROR_INDEX, "index %lld is out of range for a plane of size %lld",
                              (long long)*bad, (long long)job.input.shape[2] * job.input.shape[3]);
    cpu_narrow(&call->results[0], &job.input);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_pool_kernels[] = {
    {"_max_pool2d", max_pool, NULL},
    {"_max_pool2d_backward", max_pool_backward, NULL},
    {0},
};
