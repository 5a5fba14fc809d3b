/* The three convolution kernels, and their plain forms. */
#include <string.h>

#include "cpu/conv.h"

typedef enum conv_role { CONV_INPUT, CONV_WEIGHT, CONV_OUTPUT } conv_role;

typedef struct conv_op {
    conv_role roles[3]; /* of the first two arguments, and of the result */
    tn_kernel_result (*tuned)(const tn_kernel_call *call, const conv_problem *problem);
} conv_op;

typedef struct plain_job {
    const conv_problem *problem;
    conv_role result;
} plain_job;

static conv_image image_of(const tn_array *array, bool channels_last) {
    int64_t channels = array->shape[1], height = array->shape[2], width = array->shape[3];
    int64_t pixel = channels_last ? channels : 1;
    return (conv_image){.data = array->data,
                        .batch = array->shape[0],
                        .channels = channels,
                        .size = {height, width},
                        .batch_stride = channels * height * width,
                        .channel_stride = channels_last ? 1 : height * width,
                        .stride = {width * pixel, pixel}};
}

static int64_t offset_in(const conv_image *image, int64_t batch, int64_t channel, int64_t y, int64_t x) {
    return batch * image->batch_stride + channel * image->channel_stride + y * image->stride[CONV_Y] +
           x * image->stride[CONV_X];
}

/* The outputs along one axis for which a tap lies within the input, and where that tap of output 0 would lie. */
typedef struct tap_range {
    int64_t begin, end, origin;
} tap_range;

static tap_range range_of_tap(const conv_problem *problem, int axis, int64_t tap) {
    int64_t origin = tap * problem->dilation[axis] - problem->padding[axis], stride = problem->stride[axis];
    int64_t end = divide_up(larger(problem->input.size[axis] - origin, 0), stride);
    return (tap_range){divide_up(larger(-origin, 0), stride), smaller(end, problem->output.size[axis]), origin};
}

/* to[i * steps[0]] += a[i * steps[1]] * b[i * steps[2]], in float or double. */
static void add_products(const conv_problem *problem, void *const data[3], const int64_t at[3], const int64_t steps[3],
                         int64_t count) {
    if (problem->dtype == TN_FLOAT32) {
        float *to = (float *)data[0] + at[0], *a = (float *)data[1] + at[1], *b = (float *)data[2] + at[2];
        for (int64_t i = 0; i < count; i++)
            to[i * steps[0]] += a[i * steps[1]] * b[i * steps[2]];
    } else {
        double *to = (double *)data[0] + at[0], *a = (double *)data[1] + at[1], *b = (double *)data[2] + at[2];
        for (int64_t i = 0; i < count; i++)
            to[i * steps[0]] += a[i * steps[1]] * b[i * steps[2]];
    }
}

/* Every term that joins one plane of the input to one plane of the output. All three kernels sum the same terms. */
static void join_planes(const plain_job *job, int64_t image, int64_t out_channel, int64_t weight_channel) {
    const conv_problem *problem = job->problem;
    const conv_image *input = &problem->input, *weight = &problem->weight, *output = &problem->output;
    int64_t in_channel = out_channel / (output->channels / problem->groups) * weight->channels + weight_channel;
    int in = (3 + CONV_INPUT - (int)job->result) % 3, filter = (in + 1) % 3,
        out = (in + 2) % 3; /* the result is first */
    void *data[3];
    int64_t at[3], steps[3];
    data[in] = input->data;
    data[filter] = weight->data;
    data[out] = output->data;
    steps[in] = problem->stride[CONV_X] * input->stride[CONV_X];
    steps[filter] = 0;
    steps[out] = output->stride[CONV_X];
    for (int64_t tap_y = 0; tap_y < weight->size[CONV_Y]; tap_y++) {
        tap_range rows = range_of_tap(problem, CONV_Y, tap_y);
        for (int64_t tap_x = 0; tap_x < weight->size[CONV_X]; tap_x++) {
            tap_range columns = range_of_tap(problem, CONV_X, tap_x);
            at[filter] = offset_in(weight, out_channel, weight_channel, tap_y, tap_x);
            for (int64_t y = rows.begin; y < rows.end && columns.begin < columns.end; y++) {
                at[in] = offset_in(input, image, in_channel, rows.origin + y * problem->stride[CONV_Y],
                                   columns.origin + columns.begin * problem->stride[CONV_X]);
                at[out] = offset_in(output, image, out_channel, y, columns.begin);
                add_products(problem, data, at, steps, columns.end - columns.begin);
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
    along_channels.ndim = 3;
    along_channels.shape = (const int64_t[]){bias->numel, 1, 1};
    along_channels.strides = (const int64_t[]){1, 1, 1};
    cpu_copy(result, &along_channels);
}

static tn_kernel_result convolve(const tn_kernel_call *call) {
    const conv_op *op = call->data;
    const tn_kernel_arg *args = call->args;
    tn_array arrays[3], bias = {0}, *result = &arrays[op->roles[2]];
    bool has_bias = op->roles[2] == CONV_OUTPUT && args[2].array, channels_last = args[7].integer;
    if (!cpu_widen(call, args[0].array, true, &arrays[op->roles[0]]) ||
        !cpu_widen(call, args[1].array, true, &arrays[op->roles[1]]) ||
        !cpu_widen(call, &call->results[0], false, result) ||
        (has_bias && !cpu_widen(call, args[2].array, true, &bias)))
        return TN_KERNEL_FAILED;
    conv_problem problem = {.input = image_of(&arrays[CONV_INPUT], channels_last),
                            .weight = image_of(&arrays[CONV_WEIGHT], channels_last),
                            .output = image_of(&arrays[CONV_OUTPUT], channels_last),
                            .bias = bias.data,
                            .stride = args[3].dims->at,
                            .padding = args[4].dims->at,
                            .dilation = args[5].dims->at,
                            .groups = args[6].integer,
                            .dtype = result->dtype};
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
    {"_conv2d", convolve, &(const conv_op){{CONV_INPUT, CONV_WEIGHT, CONV_OUTPUT}, conv_forward}},
    {"_conv2d_backward_input", convolve, &(const conv_op){{CONV_OUTPUT, CONV_WEIGHT, CONV_INPUT}, conv_backward_input}},
    {"_conv2d_backward_weight", convolve,
     &(const conv_op){{CONV_OUTPUT, CONV_INPUT, CONV_WEIGHT}, conv_backward_weight}},
    {0},
};
