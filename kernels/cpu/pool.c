/* Max pooling and its gradient, and the list of all pooling kernels. */
#include <stdatomic.h>
#include <string.h>

#include "cpu/pool.h"

#define WINDOW_BATCH 64

pool_geometry pool_geometry_of(const tn_kernel_call *call, const tn_array *input, const tn_array *output,
                               const tn_dims *dilation) {
    bool channels_last = call->args[2].integer;
    pool_geometry geometry = {.images = channels_last ? input->shape[0] : input->shape[0] * input->shape[1],
                              .channels = channels_last ? input->shape[1] : 1,
                              .input_plane = 1,
                              .output_plane = 1};
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        geometry.axes[axis] = window_axis_of(input, output, call->args + 3, dilation, axis);
        geometry.input_plane *= geometry.axes[axis].size;
        geometry.output_plane *= geometry.axes[axis].places;
    }
    return geometry;
}

typedef struct pool_job {
    pool_geometry geometry;
    tn_array input, output; /* in the backward pass, their gradients */
    int64_t *indices;
    int64_t bundle;         /* images of one channel are pooled a vector of them at a time */
    const tn_array *starts; /* may be NULL */
    _Atomic(const int64_t *) bad_index;
} pool_job;

static void pool_row(const pool_job *job, pool_maxima part, int64_t image, int64_t z, int64_t y) {
    const pool_geometry *geometry = &job->geometry;
    const window_axis *axes = geometry->axes;
    int64_t size = element_size(job->output.dtype), columns = axes[WINDOW_X].places;
    const int64_t *end = job->starts ? (const int64_t *)job->starts->data + (image + 1) * job->starts->shape[2] : NULL;
    window_span slices = window_taps_from(axes, WINDOW_Z, z, end), rows = window_taps_from(axes, WINDOW_Y, y, end);
    int64_t corner = (slices.first * axes[WINDOW_Y].size + rows.first) * axes[WINDOW_X].size;
    int64_t pixel = image * geometry->output_plane + (z * axes[WINDOW_Y].places + y) * columns;
    pool_window windows[WINDOW_BATCH];
    part.image = (const char *)job->input.data + image * geometry->input_plane * geometry->channels * size;
    part.windows = windows;
    part.slices = slices.count;
    part.rows = rows.count;
    for (int64_t x = 0; x < columns; x += WINDOW_BATCH) {
        part.count = smaller(WINDOW_BATCH, columns - x);
        part.out = (char *)job->output.data + (pixel + x) * geometry->channels * size;
        part.indices = job->indices + (pixel + x) * geometry->channels;
        for (int64_t i = 0; i < part.count; i++) {
            window_span taps = window_taps_from(axes, WINDOW_X, x + i, end);
            windows[i] = (pool_window){corner + taps.first, taps.count};
        }
        pool_loops_for(job->output.dtype)->maxima(&part);
    }
}

/* An item is one row of the output, in an image that is channels-last or else in a bundle of planes. */
static void pool_items(int64_t begin, int64_t end, void *data) {
    const pool_job *job = data;
    const pool_geometry *geometry = &job->geometry;
    const window_axis *z = &geometry->axes[WINDOW_Z], *y = &geometry->axes[WINDOW_Y], *x = &geometry->axes[WINDOW_X];
    pool_maxima part = {
        .channels = geometry->channels,
        .steps = {z->dilation.divisor * y->size * x->size, y->dilation.divisor * x->size, x->dilation.divisor}};
    for (int64_t row = begin; row < end;) {
        int64_t slice = row / y->places, image = slice / z->places * job->bundle, depth = slice % z->places;
        if (geometry->channels == 1) {
            part.channels = smaller(job->bundle, geometry->images - image);
            part.input_plane = geometry->input_plane;
            part.output_plane = geometry->output_plane;
        }
        for (int64_t height = row % y->places; height < y->places && row < end; height++, row++)
            pool_row(job, part, image, depth, height);
    }
}

static tn_kernel_result max_pool(const tn_kernel_call *call) {
    pool_job job = {.indices = call->results[1].data, .starts = call->args[7].array};
    if (!cpu_widen(call, call->args[0].array, true, &job.input) ||
        !cpu_widen(call, &call->results[0], false, &job.output))
        return TN_KERNEL_FAILED;
    job.geometry = pool_geometry_of(call, &job.input, &job.output, call->args[6].dims);
    job.bundle = job.geometry.channels == 1 && !job.starts ? loops_for(job.output.dtype)->lanes : 1;
    const window_axis *axes = job.geometry.axes;
    int64_t rows = divide_up(job.geometry.images, job.bundle) * axes[WINDOW_Z].places * axes[WINDOW_Y].places;
    int64_t row_cost = axes[WINDOW_X].places * job.geometry.channels * job.bundle;
    for (int axis = 0; axis < WINDOW_AXES; axis++)
        row_cost = smaller(row_cost, CPU_GRAIN) * window_taps(&axes[axis], axes[axis].places / 2).count;
    tn_parallel_for(rows, grain_for(row_cost), pool_items, &job);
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
    int64_t pixels = job->geometry.input_plane, channels = job->geometry.channels;
    int64_t count = job->geometry.output_plane * channels, size = element_size(job->input.dtype);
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
    pool_job job = {.indices = call->args[7].array->data};
    if (!cpu_widen(call, call->args[0].array, true, &job.output) ||
        !cpu_widen(call, &call->results[0], false, &job.input))
        return TN_KERNEL_FAILED;
    job.geometry = pool_geometry_of(call, &job.input, &job.output, call->args[6].dims);
    tn_parallel_for(job.geometry.images, grain_for(job.input.numel / job.geometry.images), scatter_images, &job);
    const int64_t *bad = atomic_load(&job.bad_index);
    if (bad)
        return tn_kernel_fail(call, TN_ERROR_INDEX, "index %lld is out of range for a plane of size %lld",
                              (long long)*bad, (long long)job.geometry.input_plane);
    cpu_narrow(&call->results[0], &job.input);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_pool_kernels[] = {
    {"_max_pool", max_pool, NULL},
    {"_max_pool_backward", max_pool_backward, NULL},
    {"_avg_pool", cpu_avg_pool, NULL},
    {"_avg_pool_backward", cpu_avg_pool_backward, NULL},
    {0},
};
