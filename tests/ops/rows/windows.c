/* Rows for convolution, and for the patches of an image. */
#include "ops/rows/window.h"

/* ---- Convolution. Its three arrays meet in the same products, whichever of them is the result. ---- */

enum role { INPUT, WEIGHT, OUTPUT };

static void convolve(const struct window *window, int64_t groups, struct array input, struct array weight,
                     struct array output, enum role result) {
    int64_t taps = window->taps, channels = weight.shape.at[1], filters_in_group = weight.shape.at[0] / groups;
    for (int64_t i = 0; i < output.count; i++) {
        tn_dims at = coordinates_of(output.shape, i);
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t source = source_of(window, input.shape, at, tap);
            for (int64_t k = 0; k < channels && source >= 0; k++) {
                number *terms[] = {plane_of(input, at.at[0], at.at[1] / filters_in_group * channels + k) + source,
                                   plane_of(weight, at.at[1], k) + tap, output.at + i};
                *terms[result] += *terms[(result + 1) % 3] * *terms[(result + 2) % 3];
            }
        }
    }
}

static struct array biased_result(const struct model *model, tn_dims shape, int bias_arg) {
    struct array result = result_batch(model, (int)shape.count - 2, shape), bias = model_array(model, bias_arg);
    for (int64_t i = 0; i < result.count && bias.at; i++)
        result.at[i] = bias.at[coordinates_of(shape, i).at[1]];
    return result;
}

/* A window of the weight's size. The stride is always argument 3. */
static struct window filter_of(const struct model *model, tn_dims weight, int padding, int dilation) {
    return window_of(model, (int)weight.count - 2, weight.at + 2, 3, padding, dilation);
}

static void plain(const struct model *model, int groups) {
    struct array weight = model_array(model, 1), input = input_batch(model, axes_of(model));
    const char *named = model->args[4].kind == TN_VALUE_STRING ? model->args[4].as.string : NULL;
    struct window window = filter_of(model, weight.shape, named ? -1 : 4, 5);
    bool same = named && strcmp(named, "same") == 0;
    tn_dims shape = same ? input.shape : windows_shape(&window, input.shape, false);
    shape.at[1] = weight.shape.at[0];
    for (int axis = 0; axis < window.axes && same; axis++)
        window.padding[axis] = window.dilation[axis] * (window.size[axis] - 1) / 2;
    convolve(&window, model_int(model, groups, 1), input, weight, biased_result(model, shape, 2), OUTPUT);
}

static void transposed(const struct model *model, int output_padding, int groups, int dilation) {
    struct array weight = model_array(model, 1), input = input_batch(model, axes_of(model));
    struct window window = filter_of(model, weight.shape, 4, dilation);
    tn_dims shape = input.shape;
    shape.at[1] = weight.shape.at[1] * model_int(model, groups, 1);
    for (int i = 0; i < window.axes; i++)
        shape.at[2 + i] = (shape.at[2 + i] - 1) * window.stride[i] - 2 * window.padding[i] +
                          window.dilation[i] * (window.size[i] - 1) + model_item(model, output_padding, i, 0) + 1;
    convolve(&window, model_int(model, groups, 1), biased_result(model, shape, 2), weight, input, INPUT);
}

static void conv(const struct model *model) {
    plain(model, 6);
}

static void conv_transpose(const struct model *model) {
    transposed(model, 5, 6, 7);
}

static void general(const struct model *model) {
    if (model_int(model, 6, false))
        transposed(model, 7, 8, 5);
    else
        plain(model, 8);
}

static void conv_backward_input(const struct model *model) {
    struct array weight = model_array(model, 1), input = biased_result(model, *model->args[2].as.dims, 8);
    struct window window = filter_of(model, weight.shape, 4, 5);
    convolve(&window, model_int(model, 6, 1), input, weight, model_array(model, 0), INPUT);
}

static void conv_backward_weight(const struct model *model) {
    struct array weight = model_result(model, *model->args[2].as.dims);
    struct window window = filter_of(model, weight.shape, 4, 5);
    convolve(&window, model_int(model, 6, 1), model_array(model, 1), weight, model_array(model, 0), WEIGHT);
}

ROW("conv1d", NUMBERS,
    {"<2,4,5> <2,2,2> <2> 2 1 2 2", "real: <2,4> <3,2,2>",
     "<1,4> <1,1,2> None [1,1] ! ARGUMENT conv1d: `stride` must be one value",
     "<4> <1,1,2> ! SHAPE conv1d: expected an input of [N, C, L] or [C, L], but got [4]"},
    .model = conv);
ROW("conv2d", NUMBERS,
    {"<2,2,3,3> <2,2,2,2> <2>", "real: <3,5,4> <2,3,2,2> None 2 1", "real: <2,4,6,5> <6,2,2,3> <6> [2,1] [1,2] [2,1] 2",
     "real: <1,3,4,4> <6,1,3,3> None 1 1 1 3", "real: <2,1,5,5> <3,1,3,3> <3> 1 1", "<0,3,4,4> <2,3,3,3> <2>",
     "<1,3,4,4> <2,2,3,3> ! SHAPE conv2d: an input of shape [1, 3, 4, 4] does not fit a weight of shape [2, 2, 3, 3]",
     "<1,1,2,2> <1,1,3,3> ! SHAPE conv2d: a window of [3, 3] with dilation [1, 1] does not fit",
     "<4,4> <1,1,3,3> ! SHAPE conv2d: expected an input of [N, C, H, W] or [C, H, W], but got [4, 4]",
     "<1,4,4> <2,1,3,3> <3> ! SHAPE conv2d: expected a bias of shape [2], but got [3]",
     "<1,4,4> bool<1,1,3,3> ! DTYPE conv2d: expected tensors of one dtype",
     "<1,4,4> <1,1,3,3> None 0 ! ARGUMENT conv2d: `stride` must be",
     "<1,4,4> <1,1,3,3> None 1 0 1 0 ! ARGUMENT conv2d: `groups` must be positive"},
    .model = conv);
ROW("conv3d", NUMBERS,
    {"<1,3,2,2> <2,1,2,1,2> <2>", "real: <2,2,4,2,3> <2,1,2,1,2> <2> [2,1,2] [1,0,1] [2,1,1] 2",
     "<1,1,2,2,2> <1,1,2,2> ! SHAPE conv3d: an input of shape [1, 1, 2, 2, 2] does not fit"},
    .model = conv);

ROW("conv1d.padding", NUMBERS,
    {"<1,2,3> <1,2,2> <1> 1 'same'", "real: <1,5> <1,1,2> None 2 'valid'",
     "<1,4> <1,1,2> None 2 'same' ! ARGUMENT conv1d: the padding \"same\" needs a stride of 1",
     "<1,4> <1,1,2> None 1 'full' ! ARGUMENT conv1d: `padding` must be \"valid\" or \"same\""},
    .model = conv);
ROW("conv2d.padding", NUMBERS,
    {"real: <1,2,3,2> <2,1,2,4> <2> 1 'same' [2,1] 2", "<1,4,4> <3> None 1 'same' ! SHAPE does not fit a weight"},
    .model = conv);
ROW("conv3d.padding", NUMBERS, {"real: <1,2,2,3> <1,1,2,1,3> None 1 'same'"}, .model = conv);

ROW("conv_transpose1d", NUMBERS,
    {"<2,2,3> <2,1,2> <2> 2 1 1 2", "real: <1,2> <1,2,2> <2> 1 0 2 1 3",
     "<1,2> <1,1,2> None 2 0 2 ! ARGUMENT conv_transpose1d: `output_padding` [2] must be below the stride",
     "<1,2> <1,1,2> None 1 2 ! SHAPE an input of [1, 1, 2] with a window of [2] and padding [2] gives no output",
     "<2,2> <1,1,2> ! SHAPE conv_transpose1d: an input of shape [1, 2, 2] does not fit"},
    .model = conv_transpose);
ROW("conv_transpose2d", NUMBERS,
    {"real: <2,2,2,3> <2,2,3,2> <2> [2,1] [1,0] [1,1] 1 [1,2]", "real: <0,2,2,2> <2,1,2,2> <1>"},
    .model = conv_transpose);
ROW("conv_transpose3d", NUMBERS, {"real: <2,2,1,2> <2,1,2,2,1> <1> [3,1,2] [1,0,0] [1,0,1]"}, .model = conv_transpose);

ROW("convolution", NUMBERS,
    {"real: <1,2,3,3> <2,1,2,2> <2> [1] [1,0] [2,1] False [0] 2", "real: <1,2,2> <2,1,2> None [3] [1] [2] True [2] 2",
     "<1,2> <1,2> None [1] [0] [1] False [0] 1 ! SHAPE convolution: expected a weight of 3 to 5 dimensions"},
    .model = general);

ROW("_conv", ORDERED,
    {"<2,3,3,3> <2,3,2,2> <2> [1,1] [0,0] [1,1] 1 False", "real: <2,4,6,5> <6,2,2,3> <6> [2,1] [1,2] [2,1] 2 True",
     "real: <1,5,3,3> <19,5,1,1> None [1,1] [0,0] [1,1] 1 True",
     "real: <1,2,2,2> <2,2,2,2> <2> [3,3] [3,3] [1,1] 1 False",
     "<1,1,2> <1,1,2> None [1] [0] [1] 1 False ! SHAPE expected a shape of [N, C, H, W] or",
     "<1,1,1,1,1> <1,1,1,1,1> None [1,1,1] [0,0,0] [1,1,1] 1 True ! SHAPE channels-last needs 4 dimensions"},
    .model = conv);
ROW("_conv_backward_input", ORDERED,
    {"<1,2,2,2> <2,3,1,1> [1,3,5,6] [3,3] [0,0] [1,1] 1 True <3>",
     "real: <2,6,3,7> <6,2,2,3> [2,4,6,5] [2,1] [1,2] [2,1] 2 True"},
    .model = conv_backward_input);
ROW("_conv_backward_weight", ORDERED,
    {"<2,2,2,1,2> <2,1,3,2,2> [2,1,2,2,1] [1,1,1] [0,0,0] [1,1,1] 1 False",
     "real: <2,6,3,7> <2,4,6,5> [6,2,2,3] [2,1] [1,2] [2,1] 2 True",
     "real: <0,2,2,2> <0,3,4,4> [2,3,3,3] [1,1] [0,0] [1,1] 1 False"},
    .model = conv_backward_weight);

/* ---- Patches ---- */

/* The kernel's size is argument `first`. */
static struct window patch_of(const struct model *model, int first) {
    int64_t size[] = {model_item(model, first, 0, 0), model_item(model, first, 1, 0)};
    return window_of(model, 2, size, first + 3, first + 2, first + 1);
}

static void move_patches(const struct window *window, struct array images, struct array patches, bool to_patches) {
    tn_dims places = windows_shape(window, images.shape, false);
    for (int64_t i = 0; i < patches.count; i++) {
        tn_dims at = coordinates_of(patches.shape, i);
        int64_t source = source_of(window, images.shape, coordinates_of(places, at.at[2]), at.at[1] % window->taps);
        if (source < 0)
            continue;
        number *pixel = plane_of(images, at.at[0], at.at[1] / window->taps) + source;
        *(to_patches ? patches.at + i : pixel) += *(to_patches ? pixel : patches.at + i);
    }
}

static void im2col(const struct model *model) {
    struct array images = input_batch(model, 2);
    struct window window = patch_of(model, 1);
    tn_dims places = windows_shape(&window, images.shape, false);
    tn_dims shape = TN_DIMS(places.at[0], places.at[1] * window.taps, places.at[2] * places.at[3]);
    move_patches(&window, images, result_batch(model, 2, shape), true);
}

static void col2im(const struct model *model) {
    struct array patches = input_batch(model, 1);
    struct window window = patch_of(model, 2);
    tn_dims shape = TN_DIMS(patches.shape.at[0], patches.shape.at[1] / window.taps, model_item(model, 1, 0, 0),
                            model_item(model, 1, 1, 0));
    move_patches(&window, result_batch(model, 1, shape), patches, false);
}

ROW("im2col", ALL,
    {"<2,2,4,3> [2,3] [2,1] [1,2] [1,2]", "real: <1,3,3> 2", "real: <1,1,1> 2 3 2", "real: <0,1,2,2> 2",
     "<1,2,2> 3 ! SHAPE im2col: a window of [3, 3]", "<1,0,2,2> 1 ! SHAPE im2col: cannot cut images of [1, 0, 2, 2]"},
    .model = im2col);
ROW("col2im", ALL,
    {"<2,6,12> [4,3] [2,3] [2,1] [1,2] [1,2]", "real: <8,4> 3 2", "real: <4,1> [6,7] 2 [2,4] 0 [6,3]",
     "<4,5> 3 2 ! SHAPE col2im: an input of [4, 5] does not hold the patches of [2, 2] in an image of [3, 3]",
     "<5,4> 3 2 ! SHAPE col2im: an input of [5, 4] does not hold"},
    .model = col2im);
