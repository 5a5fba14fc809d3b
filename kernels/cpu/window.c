/* im2col and col2im. A tap joins a strided rectangle of an image's plane to a rectangle of one row of the patches. */
#include <string.h>

#include "cpu/loops.h"
#include "cpu/window.h"

typedef struct patch_job {
    tn_array images, patches;
    const int64_t *size; /* of a plane */
    const int64_t *kernel, *dilation, *padding, *stride;
    int64_t places[2];
} patch_job;

/* `settings` points to the kernel's size, the dilation, the padding and the stride. */
static patch_job job_of(const tn_array *images, const tn_array *patches, const tn_kernel_arg *settings) {
    patch_job job = {.images = *images,
                     .patches = *patches,
                     .size = images->shape + images->ndim - 2,
                     .kernel = settings[0].dims->at,
                     .dilation = settings[1].dims->at,
                     .padding = settings[2].dims->at,
                     .stride = settings[3].dims->at};
    for (int axis = 0; axis < 2; axis++) {
        int64_t reach = job.dilation[axis] * (job.kernel[axis] - 1) + 1;
        job.places[axis] = (job.size[axis] + 2 * job.padding[axis] - reach) / job.stride[axis] + 1;
    }
    return job;
}

static char *element_of(const tn_array *array, int64_t index) {
    return (char *)array->data + index * element_size(array->dtype);
}

/* The two rectangles of a row of the patches. False means that its tap lies wholly in the padding. */
static bool find_rectangles(const patch_job *job, int64_t row, cpu_patch *in_image, cpu_patch *in_row) {
    const int64_t *kernel = job->kernel, *places = job->places;
    int64_t taps[] = {row / kernel[1] % kernel[0], row % kernel[1]}, plane = row / kernel[1] / kernel[0];
    tap_range ranges[2];
    for (int axis = 0; axis < 2; axis++)
        ranges[axis] = range_of_tap(taps[axis] * job->dilation[axis] - job->padding[axis], job->stride[axis],
                                    job->size[axis], places[axis]);
    if (ranges[0].count == 0 || ranges[1].count == 0)
        return false;
    tn_dtype dtype = job->images.dtype;
    int64_t size = element_size(dtype);
    *in_row = (cpu_patch){element_of(&job->patches, (row * places[0] + ranges[0].first) * places[1] + ranges[1].first),
                          ranges[1].count,
                          ranges[0].count,
                          size,
                          places[1] * size,
                          dtype};
    *in_image = *in_row;
    in_image->data =
        element_of(&job->images, (plane * job->size[0] + ranges[0].position) * job->size[1] + ranges[1].position);
    in_image->column_stride = job->stride[1] * size;
    in_image->row_stride = job->stride[0] * job->size[1] * size;
    return true;
}

static void clear(const tn_array *array, int64_t item, int64_t length) {
    memset(element_of(array, item * length), 0, (size_t)(length * element_size(array->dtype)));
}

static void copy_rows(int64_t begin, int64_t end, void *data) {
    const patch_job *job = data;
    int64_t length = job->places[0] * job->places[1];
    for (int64_t row = begin; row < end; row++) {
        cpu_patch from, to;
        bool reads = find_rectangles(job, row, &from, &to);
        if (!reads || to.rows * to.columns < length)
            clear(&job->patches, row, length);
        if (reads)
            cpu_active->move(&to, &from);
    }
}

static tn_kernel_result im2col(const tn_kernel_call *call) {
    patch_job job = job_of(call->args[0].array, &call->results[0], call->args + 1);
    int64_t length = job.places[0] * job.places[1];
    tn_parallel_for(job.patches.numel / length, grain_for(length), copy_rows, &job);
    return TN_KERNEL_DONE;
}

/* to[i * step] += from[i], in a compute type. */
static void add_row(void *to, int64_t step, const void *from, int64_t count, tn_dtype dtype) {
    for (int64_t i = 0; dtype == TN_FLOAT32 && i < count; i++)
        ((float *)to)[i * step] += ((const float *)from)[i];
    for (int64_t i = 0; dtype == TN_FLOAT64 && i < count; i++)
        ((double *)to)[i * step] += ((const double *)from)[i];
    for (int64_t i = 0; dtype == TN_INT64 && i < count; i++)
        ((int64_t *)to)[i * step] += ((const int64_t *)from)[i];
    for (int64_t i = 0; dtype == TN_COMPLEX128 && i < 2 * count; i++)
        ((double *)to)[i / 2 * 2 * step + i % 2] += ((const double *)from)[i];
}

static void add_planes(int64_t begin, int64_t end, void *data) {
    const patch_job *job = data;
    int64_t taps = job->kernel[0] * job->kernel[1];
    for (int64_t row = begin * taps; row < end * taps; row++) {
        cpu_patch from, to;
        if (row % taps == 0)
            clear(&job->images, row / taps, job->size[0] * job->size[1]);
        if (!find_rectangles(job, row, &to, &from))
            continue;
        for (int64_t y = 0; y < to.rows; y++)
            add_row(to.data + y * to.row_stride, job->stride[1], from.data + y * from.row_stride, to.columns, to.dtype);
    }
}

static tn_kernel_result col2im(const tn_kernel_call *call) {
    tn_array patches, images;
    if (!cpu_widen(call, call->args[0].array, true, &patches) || !cpu_widen(call, &call->results[0], false, &images))
        return TN_KERNEL_FAILED;
    patch_job job = job_of(&images, &patches, call->args + 2);
    int64_t planes = images.numel / (job.size[0] * job.size[1]);
    tn_parallel_for(planes, grain_for(larger(patches.numel, images.numel) / planes), add_planes, &job);
    cpu_narrow(&call->results[0], &images);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_window_kernels[] = {
    {"im2col", im2col, NULL},
    {"col2im", col2im, NULL},
    {0},
};
