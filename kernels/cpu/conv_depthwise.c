/* Depthwise convolutions that are channels-last. They do too little arithmetic to pay for staging, so the source is
   read in place, and a row of the target is cut into runs of pixels that have the same taps within it. */
#include "cpu/conv.h"
#include "cpu/conv_loops.h"
#include "cpu/window.h"

typedef struct pixel_run {
    int64_t first, pixels;
    tap_range taps;
} pixel_run;

typedef struct depthwise_job {
    const conv_pass *pass;
    const float *weights; /* [height, width, channels] */
    int64_t tap_stride;
    pixel_run *runs;
    int64_t run_count;
} depthwise_job;

bool depthwise_suits(const conv_plan *plan, int64_t groups) {
    const conv_axis *z = &plan->axes[CONV_Z];
    return conv_is_depthwise(plan, groups) && z->taps == 1 && z->origin == 0 && conv_is_channels_last(&plan->source) &&
           conv_is_channels_last(&plan->target);
}

/* The taps of one place of the target that lie within the source. */
static tap_range taps_at(const conv_plan *plan, int axis, int64_t place) {
    const conv_axis *along = &plan->axes[axis];
    tap_range taps =
        range_of_tap(along->origin + place * along->step, along->tap_step, plan->source.size[axis], along->taps);
    return taps.count > 0 ? taps : (tap_range){0};
}

static void find_runs(depthwise_job *job) {
    const conv_plan *plan = &job->pass->plan;
    for (int64_t x = 0; x < plan->target.size[CONV_X]; x++) {
        tap_range taps = taps_at(plan, CONV_X, x);
        pixel_run *last = &job->runs[larger(job->run_count - 1, 0)];
        if (x > 0 && taps.count > 0 && last->taps.first == taps.first && last->taps.count == taps.count)
            last->pixels++;
        else
            job->runs[job->run_count++] = (pixel_run){x, 1, taps};
    }
}

static void convolve_rows(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const depthwise_job *job = data;
    const conv_plan *plan = &job->pass->plan;
    const conv_image *source = &plan->source, *target = &plan->target;
    const conv_axis *y = &plan->axes[CONV_Y], *x = &plan->axes[CONV_X];
    cpu_depthwise_run run = {
        .bias = job->pass->bias,
        .channels = source->channels,
        .source_step = x->step * source->stride[CONV_X],
        .target_step = target->stride[CONV_X],
        .source_strides = {y->tap_step * source->stride[CONV_Y], x->tap_step * source->stride[CONV_X]},
        .weight_strides = {x->taps * job->tap_stride, job->tap_stride},
    };
    for (int64_t row = begin; row < end; row++) {
        int64_t image = row / target->size[CONV_Y], height = row % target->size[CONV_Y];
        tap_range down = taps_at(plan, CONV_Y, height);
        run.taps[0] = down.count;
        /* The lowest taps are the ones that read a row for the first time. */
        run.ahead = ((down.count - 1) * run.source_strides[0] + 16 * run.source_step) * (int64_t)sizeof(float);
        for (const pixel_run *across = job->runs; across < job->runs + job->run_count; across++) {
            run.source =
                (const float *)source->data + conv_offset(source, image, 0, 0, down.position, across->taps.position);
            run.weights = job->weights + (down.first * x->taps + across->taps.first) * job->tap_stride;
            run.target = (float *)target->data + conv_offset(target, image, 0, 0, height, across->first);
            run.pixels = across->pixels;
            run.taps[1] = across->taps.count;
            conv_loops()->convolve_depthwise(&run);
        }
        if (job->pass->epilogue)
            packed_loops()->finish(job->pass->epilogue,
                                   (float *)target->data + conv_offset(target, image, 0, 0, height, 0),
                                   target->size[CONV_X], run.channels, run.target_step);
    }
}

static const float *transpose_weights(const tn_kernel_call *call, const conv_pass *pass) {
    int64_t channels = pass->plan.source.channels, taps = conv_tap_count(&pass->plan);
    float *weights = tn_kernel_scratch(call, (size_t)(larger(taps, 1) * channels) * sizeof(float));
    for (int64_t tap = 0, across = pass->plan.axes[CONV_X].taps; tap < taps && weights; tap++) {
        const float *weight =
            pass->weight + tap / across * pass->tap_strides[CONV_Y] + tap % across * pass->tap_strides[CONV_X];
        for (int64_t channel = 0; channel < channels; channel++)
            weights[tap * channels + channel] = weight[channel * pass->group_stride];
    }
    return weights;
}

tn_kernel_result depthwise_run(const tn_kernel_call *call, const conv_pass *pass) {
    const conv_plan *plan = &pass->plan;
    int64_t channels = plan->source.channels, taps = conv_tap_count(plan), width = plan->target.size[CONV_X];
    depthwise_job job = {.pass = pass, .runs = tn_kernel_scratch(call, (size_t)width * sizeof(pixel_run))};
    job.tap_stride = plan->packed_width > 0 ? plan->packed_width : channels;
    if (job.runs)
        job.weights = plan->packed_width > 0 ? pass->weight : transpose_weights(call, pass);
    if (!job.weights)
        return TN_KERNEL_FAILED;
    find_runs(&job);
    int64_t rows = plan->target.batch * plan->target.size[CONV_Y];
    cpu_run_balanced(cpu_part_count(rows, grain_for(width * channels * (1 + taps / 4))), rows, rows, convolve_rows,
                     &job);
    return TN_KERNEL_DONE;
}
