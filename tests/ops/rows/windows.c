/* Rows for convolution and pooling. */
#include "ops/table/model.h"

struct window {
    int64_t size[2], stride[2], padding[2], dilation[2];
};

/* `first` is the stride's position among the arguments; padding and dilation follow it. */
static struct window window_of(const struct model *model, int first, const int64_t *size, bool pools) {
    struct window window;
    for (int axis = 0; axis < 2; axis++) {
        window.size[axis] = size[axis];
        window.stride[axis] = model_item(model, first, axis, pools ? size[axis] : 1);
        window.padding[axis] = model_item(model, first + 1, axis, 0);
        window.dilation[axis] = model_item(model, first + 2, axis, 1);
    }
    return window;
}

/* The place in the input's plane that a tap of the window at `at` reads, or -1 in the padding. */
static int64_t source_of(const struct window *window, tn_dims input, tn_dims at, int64_t tap) {
    int64_t row = at.at[2] * window->stride[0] - window->padding[0] + tap / window->size[1] * window->dilation[0];
    int64_t column = at.at[3] * window->stride[1] - window->padding[1] + tap % window->size[1] * window->dilation[1];
    return row < 0 || row >= input.at[2] || column < 0 || column >= input.at[3] ? -1 : row * input.at[3] + column;
}

/* Adds a result with one element for each window, and gives it as a batch. */
static struct array windows_result(const struct model *model, const struct window *window, tn_dims input,
                                   int64_t channels, bool ceil_mode) {
    tn_dims shape = TN_DIMS(input.at[0], channels, 0, 0);
    for (int axis = 0; axis < 2; axis++) {
        int64_t end = input.at[2 + axis] + window->padding[axis], stride = window->stride[axis];
        int64_t reach = window->dilation[axis] * (window->size[axis] - 1) + 1;
        int64_t last_start = end + window->padding[axis] - reach + (ceil_mode ? stride - 1 : 0);
        for (int64_t start = 0; start <= last_start && (!ceil_mode || start < end); start += stride)
            shape.at[2 + axis]++;
    }
    bool batched = tn_dim(model->args[0].as.tensor) == 4;
    struct array result = model_result(model, batched ? shape : tn_dims_from(shape.at + 1, 3));
    result.shape = shape;
    return result;
}

static struct array as_batch(struct array images) {
    if (images.shape.count == 3)
        images.shape = TN_DIMS(1, images.shape.at[0], images.shape.at[1], images.shape.at[2]);
    return images;
}

/* ---- Convolution. Its three arrays meet in the same products, whichever of them is the result. ---- */

enum role { INPUT, WEIGHT, OUTPUT };

static void convolve(const struct model *model, struct array input, struct array weight, struct array output,
                     enum role result) {
    struct window window = window_of(model, 3, weight.shape.at + 2, false);
    int64_t taps = window.size[0] * window.size[1], channels = weight.shape.at[1];
    int64_t filters_in_group = weight.shape.at[0] / model_int(model, 6, 1);
    for (int64_t i = 0; i < output.count; i++) {
        tn_dims at = coordinates_of(output.shape, i);
        for (int64_t k = 0; k < channels * taps; k++) {
            int64_t source = source_of(&window, input.shape, at, k % taps);
            if (source < 0)
                continue;
            int64_t channel = at.at[1] / filters_in_group * channels + k / taps;
            number *terms[] = {element_at(input, TN_DIMS(at.at[0], channel, 0, 0)) + source,
                               weight.at + at.at[1] * channels * taps + k, output.at + i};
            *terms[result] += *terms[(result + 1) % 3] * *terms[(result + 2) % 3];
        }
    }
}

static void conv(const struct model *model) {
    struct array input = as_batch(model_array(model, 0)), weight = model_array(model, 1), bias = model_array(model, 2);
    struct window window = window_of(model, 3, weight.shape.at + 2, false);
    struct array output = windows_result(model, &window, input.shape, weight.shape.at[0], false);
    for (int64_t i = 0; i < output.count && bias.at; i++)
        output.at[i] = bias.at[coordinates_of(output.shape, i).at[1]];
    convolve(model, input, weight, output, OUTPUT);
}

static void conv_backward_input(const struct model *model) {
    convolve(model, model_result(model, *model->args[2].as.dims), model_array(model, 1), model_array(model, 0), INPUT);
}

static void conv_backward_weight(const struct model *model) {
    convolve(model, model_array(model, 1), model_result(model, *model->args[2].as.dims), model_array(model, 0), WEIGHT);
}

ROW("conv2d", REAL,
    {"<2,3,5,4> <4,3,3,2> <4>", "<3,5,4> <2,3,2,2> None 2 1", "<2,4,6,5> <6,2,2,3> <6> [2,1] [1,2] [2,1] 2",
     "<1,3,4,4> <6,1,3,3> None 1 1 1 3", "<2,1,5,5> <3,1,3,3> <3> 1 1", "<0,3,4,4> <2,3,3,3> <2>",
     "<1,3,4,4> <2,2,3,3> ! SHAPE conv2d: an input of shape [1, 3, 4, 4] does not fit a weight of shape [2, 2, 3, 3]",
     "<1,1,2,2> <1,1,3,3> ! SHAPE conv2d: a window of [3, 3] with dilation [1, 1] does not fit",
     "<4,4> <1,1,3,3> ! SHAPE conv2d: expected an input of [N, C, H, W] or [C, H, W], but got [4, 4]",
     "<1,4,4> <2,1,3,3> <3> ! SHAPE conv2d: expected a bias of shape [2], but got [3]",
     "<1,4,4> <1,1,3,3> None 0 ! ARGUMENT conv2d: `stride` must be",
     "<1,4,4> <1,1,3,3> None 1 0 1 0 ! ARGUMENT conv2d: `groups` must be positive"},
    .model = conv);
ROW("_conv2d", REAL,
    {"<2,3,5,4> <4,3,3,2> <4> 1 0 1 1 False", "<2,4,6,5> <6,2,2,3> <6> [2,1] [1,2] [2,1] 2 True",
     "<1,5,3,3> <19,5,1,1> None 1 0 1 1 True", "<1,2,2,2> <2,2,2,2> <2> 3 3 1 1 False"},
    .model = conv);
ROW("_conv2d_backward_input", REAL,
    {"<2,4,3,3> <4,3,3,2> [2,3,5,4] 1 0 1 1 False", "<2,6,3,7> <6,2,2,3> [2,4,6,5] [2,1] [1,2] [2,1] 2 True",
     "<1,2,2,2> <2,3,1,1> [1,3,5,6] 3 0 1 1 True"},
    .model = conv_backward_input);
ROW("_conv2d_backward_weight", REAL,
    {"<2,4,3,3> <2,3,5,4> [4,3,3,2] 1 0 1 1 False", "<2,6,3,7> <2,4,6,5> [6,2,2,3] [2,1] [1,2] [2,1] 2 True",
     "<0,2,2,2> <0,3,4,4> [2,3,3,3] 1 0 1 1 False"},
    .model = conv_backward_weight);

/* ---- Pooling ---- */

static void pool_into(const struct model *model, const struct model *model_for_indices) {
    struct array input = as_batch(model_array(model, 0));
    int64_t size[] = {model_item(model, 1, 0, 0), model_item(model, 1, 1, 0)};
    struct window window = window_of(model, 2, size, true);
    bool ceil_mode = model_int(model, 5, false);
    struct array output = windows_result(model, &window, input.shape, input.shape.at[1], ceil_mode);
    struct array indices = windows_result(model_for_indices, &window, input.shape, input.shape.at[1], ceil_mode);
    for (int64_t i = 0; i < output.count; i++) {
        tn_dims at = coordinates_of(output.shape, i);
        const number *plane = element_at(input, TN_DIMS(at.at[0], at.at[1], 0, 0));
        int64_t best = -1;
        for (int64_t tap = 0; tap < size[0] * size[1]; tap++) {
            int64_t source = source_of(&window, input.shape, at, tap);
            if (source >= 0 && (best < 0 || isnan(creal(plane[source])) || creal(plane[source]) > creal(plane[best])))
                best = source;
        }
        output.at[i] = plane[best];
        indices.at[i] = (double)best;
    }
}

static void pool(const struct model *model) {
    pool_into(model, &(struct model){.args = model->args, .results = tn_list_new()});
}

static void pool_with_indices(const struct model *model) {
    pool_into(model, model);
}

#define POOL_SAMPLES                                                                                                   \
    "<2,3,4,4> 2", "<3,5,4> [3,2] 1", "<1,2,7,6> [3,2] [2,3] 1 [1,2]", "<1,2,5,5> 2 2 1 1 True",                       \
        "<1,2,6,5> 3 2 0 1 True", "<0,2,4,4> 2"

ROW("max_pool2d", ORDERED,
    {POOL_SAMPLES, "<1,4,4> 2 2 2 ! ARGUMENT max_pool2d: the padding [2, 2] is more than half",
     "<1,4,4> 5 ! SHAPE max_pool2d: a window of [5, 5]",
     "<1,4,4> [2,2,2] ! ARGUMENT max_pool2d: `kernel_size` must hold 1 or 2 values",
     "<1,1,1> 2 1 1 2 ! SHAPE a window holds only padding"},
    .model = pool);
ROW("max_pool2d_with_indices", ORDERED, {POOL_SAMPLES}, .results = {SAME, INDEX}, .model = pool_with_indices);
ROW("_max_pool2d", ORDERED,
    {"<2,3,4,4> 2 2 0 1 False False", "<2,19,4,5> 2 2 0 1 False True", "<1,2,7,6> [3,2] [2,1] 1 [1,2] True True",
     "<1,2,6,5> 3 2 1 1 True False", "real: <1,3,2,2>{nan,1,nan,2,-inf,-inf,-inf,-inf,1,3,3,0} 2 2 0 1 False False",
     "real: <1,3,2,2>{nan,1,nan,2,-inf,-inf,-inf,-inf,1,3,3,0} 2 2 0 1 False True"},
    .results = {SAME, INDEX}, .model = pool_with_indices);
ROW("_max_pool2d_backward", REAL,
    {"<1,2,1,2>{1,2,3,4} int64<1,2,1,2>{1,1,3,5} [1,2,2,3] 2 1 0 1 False -> <1,2,2,3>{0,3,0,0,0,0,0,0,0,3,0,4}",
     "<1,2,1,2>{1,2,3,4} int64<1,2,1,2>{1,1,3,5} [1,2,2,3] 2 1 0 1 True -> <1,2,2,3>{0,3,0,0,0,0,0,0,0,3,0,4}",
     "<2,19,1,2> int64<2,19,1,2>{0,2,5,7,4,3} [2,19,2,4] 2 2 0 1 True"});
