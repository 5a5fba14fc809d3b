/* The three convolution kernels, and their plain forms. */
#include <string.h>

#include "cpu/conv.h"
#include "cpu/window.h"

typedef enum conv_role { CONV_INPUT, CONV_WEIGHT, CONV_OUTPUT } conv_role;

typedef struct conv_op {
    conv_role roles[3]; /* of the first two arguments, and of the result */
    int bias;           /* its place among the arguments, or 0 */
    tn_kernel_result (*tuned)(const tn_kernel_call *call, const conv_problem *problem);
} conv_op;

typedef struct plain_job {
    const conv_problem *problem;
    conv_role result;
} plain_job;

/* Sizes or settings, from a list that has them for two or three axes. */
static void fill_axes(int64_t values[CONV_AXES], const int64_t *list, int64_t count, int64_t flat) {
    values[CONV_Z] = count == 3 ? list[0] : flat;
    values[CONV_Y] = list[count - 2];
    values[CONV_X] = list[count - 1];
}

static conv_image image_of(const tn_array *array, bool channels_last) {
    conv_image image = {.data = array->data, .batch = array->shape[0], .channels = array->shape[1]};
    fill_axes(image.size, array->shape + 2, array->ndim - 2, 1);
    int64_t pixels = image.size[CONV_Z] * image.size[CONV_Y] * image.size[CONV_X];
    image.batch_stride = image.channels * pixels;
    image.channel_stride = channels_last ? 1 : pixels;
    image.stride[CONV_X] = channels_last ? image.channels : 1;
    image.stride[CONV_Y] = image.size[CONV_X] * image.stride[CONV_X];
    image.stride[CONV_Z] = image.size[CONV_Y] * image.stride[CONV_Y];
    return image;
}

static tap_range outputs_of_tap(const conv_problem *problem, int axis, int64_t tap) {
    return range_of_tap(tap * problem->dilation[axis] - problem->padding[axis], problem->stride[axis],
                        problem->input.size[axis], problem->output.size[axis]);
}

/* to[i * steps[0]] += a[i * steps[1]] * b[i * steps[2]], in float, double or int64_t. */
static void add_products(const conv_problem *problem, void *const data[3], const int64_t at[3], const int64_t steps[3],
                         int64_t count) {
    if (problem->dtype == TN_FLOAT32) {
        float *to = (float *)data[0] + at[0], *a = (float *)data[1] + at[1], *b = (float *)data[2] + at[2];
        for (int64_t i = 0; i < count; i++)
            to[i * steps[0]] += a[i * steps[1]] * b[i * steps[2]];
    } else if (problem->dtype == TN_FLOAT64) {
        double *to = (double *)data[0] + at[0], *a = (double *)data[1] + at[1], *b = (double *)data[2] + at[2];
        for (int64_t i = 0; i < count; i++)
            to[i * steps[0]] += a[i * steps[1]] * b[i * steps[2]];
    } else {
        int64_t *to = (int64_t *)data[0] + at[0], *a = (int64_t *)data[1] + at[1], *b = (int64_t *)data[2] + at[2];
        for (int64_t i = 0; i < count; i++)
            to[i * steps[0]] += a[i * steps[1]] * b[i * steps[2]];
    }
}

/* Every term that joins one plane of the input to one plane of the output. All three kernels sum the same terms. */
static void join_planes(const plain_job *job, int64_t image, int64_t out_channel, int64_t weight_channel) {
    const conv_problem *problem = job->problem;
    const conv_image *input = &problem->input, *weight = &problem->weight, *output = &problem->output;
    const int64_t *stride = problem->stride, *taps = weight->size;
    int64_t in_channel = out_channel / (output->channels / problem->groups) * weight->channels + weight_channel;
    /* The result is first. */
    int in = (3 + CONV_INPUT - (int)job->result) % 3, filter = (in + 1) % 3, out = (in + 2) % 3;
    void *data[3];
    int64_t at[3], steps[3];
    data[in] = input->data;
    data[filter] = weight->data;
    data[out] = output->data;
    steps[in] = stride[CONV_X] * input->stride[CONV_X];
    steps[filter] = 0;
    steps[out] = output->stride[CONV_X];
    for (int64_t tap = 0; tap < taps[CONV_Z] * taps[CONV_Y] * taps[CONV_X]; tap++) {
        tap_range slices = outputs_of_tap(problem, CONV_Z, tap / taps[CONV_X] / taps[CONV_Y]);
        tap_range rows = outputs_of_tap(problem, CONV_Y, tap / taps[CONV_X] % taps[CONV_Y]);
        tap_range columns = outputs_of_tap(problem, CONV_X, tap % taps[CONV_X]);
        at[filter] = conv_offset(weight, out_channel, weight_channel, 0, 0, tap);
        for (int64_t z = 0; z < slices.count && columns.count > 0; z++) {
            for (int64_t y = 0; y < rows.count; y++) {
                at[in] = conv_offset(input, image, in_channel, slices.position + z * stride[CONV_Z],
                                     rows.position + y * stride[CONV_Y], columns.position);
                at[out] = conv_offset(output, image, out_channel, slices.first + z, rows.first + y, columns.first);
                add_products(problem, data, at, steps, columns.count);
            }
        }
    }
}

/* Threads take slices of the result's first dimension: output channels for the weight, and otherwise images. */
static void plain_slices(int64_t begin, int64_t end, void *data) {
    const plain_job *job = data;
    const conv_problem *problem = job->problem;
    bool by_channel = job->result == CONV_WEIGHT;
    int64_t others = by_channel ? problem->output.batch : problem->output.channels;
    for (int64_t slice = begin; slice < end; slice++)
        for (int64_t other = 0; other < others; other++)
            for (int64_t channel = 0; channel < problem->weight.channels; channel++)
                join_planes(job, by_channel ? other : slice, by_channel ? slice : other, channel);
}

/* Sets the result to the bias, or to zeros. */
static void start_result(const tn_array *result, const tn_array *bias) {
    if (!bias->data) {
        memset(result->data, 0, (size_t)(result->numel * element_size(result->dtype)));
        return;
    }
    tn_array along_channels = *bias;
    along_channels.ndim = result->ndim - 1;
    along_channels.shape = (const int64_t[]){bias->numel, 1, 1, 1};
    along_channels.strides = (const int64_t[]){1, 1, 1, 1};
    cpu_copy(result, &along_channels);
}

static tn_kernel_result convolve(const tn_kernel_call *call) {
    const conv_op *op = call->data;
    const tn_kernel_arg *args = call->args;
    tn_array arrays[3], bias = {0}, *result = &arrays[op->roles[2]];
    bool has_bias = op->bias && args[op->bias].array, channels_last = args[7].integer;
    if (!cpu_widen(call, args[0].array, true, &arrays[op->roles[0]]) ||
        !cpu_widen(call, args[1].array, true, &arrays[op->roles[1]]) ||
        !cpu_widen(call, &call->results[0], false, result) ||
        (has_bias && !cpu_widen(call, args[op->bias].array, true, &bias)))
        return TN_KERNEL_FAILED;
    conv_problem problem = {.input = image_of(&arrays[CONV_INPUT], channels_last),
                            .weight = image_of(&arrays[CONV_WEIGHT], channels_last),
                            .output = image_of(&arrays[CONV_OUTPUT], channels_last),
                            .bias = bias.data,
                            .groups = args[6].integer,
                            .dtype = result->dtype};
    fill_axes(problem.stride, args[3].dims->at, result->ndim - 2, 1);
    fill_axes(problem.padding, args[4].dims->at, result->ndim - 2, 0);
    fill_axes(problem.dilation, args[5].dims->at, result->ndim - 2, 1);
    bool has_terms = args[0].array->numel > 0 && args[1].array->numel > 0;
    tn_kernel_result outcome = TN_KERNEL_DECLINED;
    if (has_terms && problem.dtype == TN_FLOAT32 && tuned_kernels_allowed())
        outcome = op->tuned(call, &problem);
    if (outcome == TN_KERNEL_FAILED)
        return outcome;
    if (outcome == TN_KERNEL_DECLINED) {
        start_result(result, &bias);
        int64_t slices = has_terms ? result->shape[0] : 0;
        int64_t cost = arrays[CONV_OUTPUT].numel / result->shape[0] * problem.weight.batch_stride;
        tn_parallel_for(slices, grain_for(cost), plain_slices, &(plain_job){&problem, op->roles[2]});
    }
    cpu_narrow(&call->results[0], result);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_conv_kernels[] = {
    {"_conv", convolve, &(const conv_op){{CONV_INPUT, CONV_WEIGHT, CONV_OUTPUT}, 2, conv_forward}},
    {"_conv_backward_input", convolve,
     &(const conv_op){{CONV_OUTPUT, CONV_WEIGHT, CONV_INPUT}, 8, conv_backward_input}},
    {"_conv_backward_weight", convolve,
     &(const conv_op){{CONV_OUTPUT, CONV_INPUT, CONV_WEIGHT}, 0, conv_backward_weight}},
    {0},
};
