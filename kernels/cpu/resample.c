/* Resampling along one dimension, and at the points of a grid. resample.inc has the loops. */
#include "math/resample.h"
#include "cpu/loops.h"
#include "math/grid.h"

/* This many lines, or planes, are taken side by side. */
#define LINES 4
/* With fewer inner elements, a row would not fill the vectors. */
#define SHORTEST_ROW 16
#define POINT_BATCH 64

/* Each of the result's `size` places sums a span of the input's, with the weights from its start on. */
typedef struct resample_job {
    tn_array input, output, weights;
    cpu_slices from;
    int64_t size;
    resample_span *spans;
    int64_t *starts;
} resample_job;

typedef struct grid_job {
    grid_shape shape;
    void *image, *values;
    const void *grid;
} grid_job;

#define SCALAR float
#define NAME(name) name##_in_float
#define math_abs fabsf
#define math_floor floorf
#define math_fmod fmodf
#include "cpu/resample.inc"

#define SCALAR double
#define NAME(name) name##_in_double
#define math_abs fabs
#define math_floor floor
#define math_fmod fmod
#include "cpu/resample.inc"

/* ---- Along one dimension ---- */

/* The spans of the result's places. Those of a transpose are the targets that read each source. */
static bool find_spans(const tn_kernel_call *call, const resample_axis *axis, resample_job *job, double *scales) {
    resample_span *spans = tn_kernel_scratch(call, (size_t)axis->targets * sizeof *spans);
    job->spans = axis->transposed ? tn_kernel_scratch(call, (size_t)axis->sources * sizeof *spans) : spans;
    if (!spans || !job->spans)
        return false;
    for (int64_t target = 0; target < axis->targets; target++) {
        spans[target] = resample_span_of(axis, target);
        scales[target] = resample_scale(axis, target, spans[target]);
    }
    for (int64_t source = 0; source < axis->sources && axis->transposed; source++)
        job->spans[source] = resample_readers(spans, axis->targets, source);
    return true;
}

static bool fill_table(const tn_kernel_call *call, resample_job *job) {
    resample_axis axis = resample_axis_of(call);
    double *scales = tn_kernel_scratch(call, (size_t)axis.targets * sizeof *scales);
    job->starts = tn_kernel_scratch(call, (size_t)job->size * sizeof *job->starts);
    if (!scales || !job->starts || !find_spans(call, &axis, job, scales))
        return false;
    for (int64_t place = 0; place < job->size; place++) {
        job->starts[place] = job->weights.numel;
        job->weights.numel += job->spans[place].end - job->spans[place].begin;
    }
    job->weights.dtype = job->input.dtype;
    job->weights.data = tn_kernel_scratch(call, (size_t)(job->weights.numel * element_size(job->weights.dtype)));
    for (int64_t place = 0, next = 0; place < job->size && job->weights.data; place++) {
        for (int64_t k = job->spans[place].begin; k < job->spans[place].end; k++) {
            int64_t target = axis.transposed ? k : place, source = axis.transposed ? place : k;
            write_real(&job->weights, next++, resample_weight(&axis, target, source) * scales[target]);
        }
    }
    return job->weights.data != NULL;
}

static tn_kernel_result resample(const tn_kernel_call *call) {
    resample_job job = {.from = slices_around(call->args[0].array, call->args[1].integer),
                        .size = call->args[2].integer};
    if (!cpu_widen(call, call->args[0].array, true, &job.input) ||
        !cpu_widen(call, &call->results[0], false, &job.output) || !fill_table(call, &job))
        return TN_KERNEL_FAILED;
    bool in_float = job.input.dtype == TN_FLOAT32;
    if (job.from.inner < SHORTEST_ROW)
        tn_parallel_for(divide_up(job.from.outer * job.from.inner, LINES),
                        grain_for(LINES * (job.weights.numel + job.size)),
                        in_float ? resample_lines_in_float : resample_lines_in_double, &job);
    else
        tn_parallel_for(job.from.outer * job.size, grain_for(job.from.inner * (1 + job.weights.numel / job.size)),
                        in_float ? resample_rows_in_float : resample_rows_in_double, &job);
    cpu_narrow(&call->results[0], &job.output);
    return TN_KERNEL_DONE;
}

/* ---- At a grid's points ---- */

/* Finding a point's taps costs as much as this many simple elements, and using them for a channel a tenth of that. */
#define POINT_COST 80

static tn_kernel_result grid_sample(const tn_kernel_call *call) {
    const tn_array *image = call->args[0].array;
    grid_job job = {grid_shape_of(call, image), image->data, call->results[0].data, call->args[1].array->data};
    tn_parallel_for(job.shape.samples * divide_up(job.shape.points, POINT_BATCH),
                    grain_for(POINT_BATCH * (POINT_COST + POINT_COST / 10 * job.shape.channels)),
                    call->dtype == TN_FLOAT32 ? sample_batches_in_float : sample_batches_in_double, &job);
    return TN_KERNEL_DONE;
}

static tn_kernel_result grid_splat(const tn_kernel_call *call) {
    const tn_array *image = &call->results[0];
    grid_job job = {grid_shape_of(call, image), image->data, call->args[0].array->data, call->args[1].array->data};
    tn_parallel_for(job.shape.samples * job.shape.channels,
                    grain_for(job.shape.pixels + POINT_COST / 10 * job.shape.points),
                    call->dtype == TN_FLOAT32 ? splat_planes_in_float : splat_planes_in_double, &job);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_resample_kernels[] = {
    {"_resample", resample, NULL},
    {"_grid_sample", grid_sample, NULL},
    {"_grid_splat", grid_splat, NULL},
    {0},
};
