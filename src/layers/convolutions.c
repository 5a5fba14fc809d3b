/* Convolutions, transposed ones, and the patches of an image. */
#include "core/caller.h"
#include "layers/arguments.h"
#include "layers/window.h"

#include <inttypes.h>
#include <tensor/layers.h>

/* ---- What both kinds of convolution share ---- */

struct channels {
    int64_t in, out, groups;
    bool bias;
};

static bool all_are(tn_dims values, int64_t value) {
    for (int axis = 0; axis < values.count; axis++)
        if (values.at[axis] != value)
            return false;
    return true;
}

static void describe_unless_all(struct draft *draft, const char *name, tn_dims values, int64_t usual) {
    if (!all_are(values, usual))
        describe(draft, "%s=%s", name, tuple_text(values).text);
}

static void describe_convolution(struct draft *draft, struct channels channels, const struct layer_window *window,
                                 bool same_padding, tn_dims output_padding) {
    describe(draft, "%" PRId64 ", %" PRId64 ", kernel_size=%s, stride=%s", channels.in, channels.out,
             tuple_text(window->kernel).text, tuple_text(window->stride).text);
    if (same_padding)
        describe(draft, "padding=same");
    else
        describe_unless_all(draft, "padding", window->padding, 0);
    describe_unless_all(draft, "dilation", window->dilation, 1);
    describe_unless_all(draft, "output_padding", output_padding, 0);
    if (channels.groups != 1)
        describe(draft, "groups=%" PRId64, channels.groups);
    if (!channels.bias)
        describe(draft, "bias=False");
}

static void add_filters(const struct draft *draft, tn_module *layer, struct channels channels, tn_dims kernel,
                        bool transposed) {
    int64_t groups = channels.groups;
    if (groups < 1 || channels.in < 0 || channels.out < 0 || channels.in % groups || channels.out % groups) {
        refuse(draft, "cannot divide %" PRId64 " input and %" PRId64 " output channels into %" PRId64 " groups",
               channels.in, channels.out, groups);
        return;
    }
    tn_dims shape =
        transposed ? TN_DIMS(channels.in, channels.out / groups) : TN_DIMS(channels.out, channels.in / groups);
    double fan_in = (double)shape.at[1];
    for (int axis = 0; axis < kernel.count; axis++) {
        shape.at[shape.count++] = kernel.at[axis];
        fan_in *= (double)kernel.at[axis];
    }
    add_weight_and_bias(layer, shape, channels.bias, channels.out, fan_in);
}

/* ---- Convolutions ---- */

struct convolution {
    int axes;
    tn_pad_mode padding_mode;
    tn_dims pad; /* for tn_pad; empty if the op does the padding, or there is none */
    tn_conv_options options;
};

static tn_tensor *conv_forward(tn_module *self, tn_tensor *input, void *data) {
    static tn_tensor *(*const ops[])(tn_tensor *, tn_tensor *, tn_tensor *,
                                     const tn_conv_options *) = {tn_conv1d_with, tn_conv2d_with, tn_conv3d_with};
    const struct convolution *conv = data;
    if (conv->pad.count > 0 && check_rank(self, input, "input", conv->axes + 1, conv->axes + 2))
        input = tn_pad(input, conv->pad, conv->padding_mode, 0);
    return ops[conv->axes - 1](input, weight_of(self), bias_of(self), &conv->options);
}

/* The op pads only with zeros, so any other padding moves from its options to a call of tn_pad. */
static void pad_separately(struct convolution *conv, const struct layer_window *window) {
    for (int axis = conv->axes - 1; axis >= 0; axis--) {
        int64_t total = conv->options.same_padding ? window->dilation.at[axis] * (window->kernel.at[axis] - 1)
                                                   : 2 * window->padding.at[axis];
        conv->pad.at[conv->pad.count++] = total / 2;
        conv->pad.at[conv->pad.count++] = total - total / 2;
    }
    if (all_are(conv->pad, 0))
        conv->pad = TN_NO_DIMS;
    conv->options.padding = TN_DIMS(0);
    conv->options.same_padding = false;
}

static tn_module *conv_new(int axes, int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                           tn_pad_mode padding_mode, const tn_conv_options *given) {
    static const char *const mode_names[] = {"zeros", "reflect", "replicate", "circular"};
    struct draft draft = draft_begin("Conv", axes);
    struct convolution conv = {.axes = axes, .padding_mode = padding_mode, .options = tn_conv_defaults()};
    const tn_conv_options *options = &conv.options;
    read_options(&draft, &conv.options, sizeof conv.options, given);
    struct layer_window window =
        window_from(&draft, axes, kernel_size, options->stride, options->padding, options->dilation);
    if (options->same_padding && !all_are(window.stride, 1))
        refuse(&draft, "`same_padding` needs a stride of 1, but that is %s", tn_dims_text(window.stride).text);
    struct channels channels = {in_channels, out_channels, options->groups, bias};
    describe_convolution(&draft, channels, &window, options->same_padding, TN_NO_DIMS);
    if (require_choice(&draft, padding_mode, 4, "tn_pad_mode") && padding_mode != TN_PAD_CONSTANT && !tn_error()) {
        describe(&draft, "padding_mode=%s", mode_names[padding_mode]);
        pad_separately(&conv, &window);
    }
    tn_module *layer = draft_layer(&draft, conv_forward, &conv, sizeof conv);
    add_filters(&draft, layer, channels, window.kernel, false);
    return draft_finish(&draft, layer);
}

static tn_module *plain_conv_new(int axes, int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                                 int64_t stride, int64_t padding, bool bias) {
    tn_conv_options options = tn_conv_defaults();
    options.stride = TN_DIMS(stride);
    options.padding = TN_DIMS(padding);
    return conv_new(axes, in_channels, out_channels, TN_DIMS(kernel_size), bias, TN_PAD_CONSTANT, &options);
}

tn_module *tn_nn_conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride, int64_t padding,
                        bool bias) {
    return plain_conv_new(1, in_channels, out_channels, kernel_size, stride, padding, bias);
}

tn_module *tn_nn_conv2d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride, int64_t padding,
                        bool bias) {
    return plain_conv_new(2, in_channels, out_channels, kernel_size, stride, padding, bias);
}

tn_module *tn_nn_conv3d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride, int64_t padding,
                        bool bias) {
    return plain_conv_new(3, in_channels, out_channels, kernel_size, stride, padding, bias);
}

tn_module *tn_nn_conv1d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                             tn_pad_mode padding_mode, const tn_conv_options *options) {
    return conv_new(1, in_channels, out_channels, kernel_size, bias, padding_mode, options);
}

tn_module *tn_nn_conv2d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                             tn_pad_mode padding_mode, const tn_conv_options *options) {
    return conv_new(2, in_channels, out_channels, kernel_size, bias, padding_mode, options);
}

tn_module *tn_nn_conv3d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                             tn_pad_mode padding_mode, const tn_conv_options *options) {
    return conv_new(3, in_channels, out_channels, kernel_size, bias, padding_mode, options);
}

/* ---- Transposed convolutions ---- */

struct transposed {
    struct layer_window window;
    tn_conv_transpose_options options;
};

static tn_list *transposed_forward(tn_module *self, tn_list *inputs, void *data) {
    static tn_tensor *(*const ops[])(tn_tensor *, tn_tensor *, tn_tensor *, const tn_conv_transpose_options *) = {
        tn_conv_transpose1d_with, tn_conv_transpose2d_with, tn_conv_transpose3d_with};
    enum { INPUT, OUTPUT_SIZE, ARGUMENTS };
    const struct transposed *conv = data;
    tn_conv_transpose_options options = conv->options;
    tn_tensor *arguments[ARGUMENTS];
    if (take_arguments(self, inputs, 1, ARGUMENTS, arguments) && arguments[OUTPUT_SIZE]) {
        tn_dims least = window_source_sizes(self, &conv->window, arguments[INPUT]);
        options.output_padding = requested_sizes(self, &conv->window, arguments[OUTPUT_SIZE], least, false);
        for (int axis = 0; axis < least.count; axis++)
            options.output_padding.at[axis] -= least.at[axis];
    }
    return TN_LIST(ops[conv->window.kernel.count - 1](arguments[INPUT], weight_of(self), bias_of(self), &options));
}

static tn_module *transposed_new(int axes, int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                                 const tn_conv_transpose_options *given) {
    struct draft draft = draft_begin("ConvTranspose", axes);
    struct transposed conv = {.options = tn_conv_transpose_defaults()};
    const tn_conv_transpose_options *options = &conv.options;
    read_options(&draft, &conv.options, sizeof conv.options, given);
    conv.window = window_from(&draft, axes, kernel_size, options->stride, options->padding, options->dilation);
    tn_dims output_padding = per_axis(&draft, options->output_padding, axes, 0, "output_padding");
    struct channels channels = {in_channels, out_channels, options->groups, bias};
    describe_convolution(&draft, channels, &conv.window, false, output_padding);
    tn_module *layer = draft_list_layer(&draft, transposed_forward, &conv, sizeof conv);
    add_filters(&draft, layer, channels, conv.window.kernel, true);
    return draft_finish(&draft, layer);
}

static tn_module *plain_transposed_new(int axes, int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                                       int64_t stride, int64_t padding, bool bias) {
    tn_conv_transpose_options options = tn_conv_transpose_defaults();
    options.stride = TN_DIMS(stride);
    options.padding = TN_DIMS(padding);
    return transposed_new(axes, in_channels, out_channels, TN_DIMS(kernel_size), bias, &options);
}

tn_module *tn_nn_conv_transpose1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride,
                                  int64_t padding, bool bias) {
    return plain_transposed_new(1, in_channels, out_channels, kernel_size, stride, padding, bias);
}

tn_module *tn_nn_conv_transpose2d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride,
                                  int64_t padding, bool bias) {
    return plain_transposed_new(2, in_channels, out_channels, kernel_size, stride, padding, bias);
}

tn_module *tn_nn_conv_transpose3d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride,
                                  int64_t padding, bool bias) {
    return plain_transposed_new(3, in_channels, out_channels, kernel_size, stride, padding, bias);
}

tn_module *tn_nn_conv_transpose1d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                                       const tn_conv_transpose_options *options) {
    return transposed_new(1, in_channels, out_channels, kernel_size, bias, options);
}

tn_module *tn_nn_conv_transpose2d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                                       const tn_conv_transpose_options *options) {
    return transposed_new(2, in_channels, out_channels, kernel_size, bias, options);
}

tn_module *tn_nn_conv_transpose3d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                                       const tn_conv_transpose_options *options) {
    return transposed_new(3, in_channels, out_channels, kernel_size, bias, options);
}

tn_tensor *tn_nn_conv_transpose_forward(tn_module *layer, tn_tensor *input, tn_dims output_size) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    return call_for_result(scope, layer, TN_LIST(input, output_size_argument(output_size)));
}

/* ---- Patches ---- */

struct patches {
    tn_dims output_size; /* empty for unfolding */
    struct layer_window window;
};

static tn_tensor *patches_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    const struct patches *patches = data;
    const struct layer_window *window = &patches->window;
    if (patches->output_size.count == 0)
        return tn_im2col_with(input, window->kernel, window->dilation, window->padding, window->stride);
    return tn_col2im_with(input, patches->output_size, window->kernel, window->dilation, window->padding,
                          window->stride);
}

static tn_module *patches_finish(struct draft *draft, tn_dims output_size, tn_dims kernel_size, tn_dims dilation,
                                 tn_dims padding, tn_dims stride) {
    struct patches patches = {output_size, window_from(draft, 2, kernel_size, stride, padding, dilation)};
    describe(draft, "kernel_size=%s, dilation=%s, padding=%s, stride=%s", sizes_text(kernel_size).text,
             sizes_text(dilation).text, sizes_text(padding).text, sizes_text(stride).text);
    return draft_finish(draft, draft_layer(draft, patches_forward, &patches, sizeof patches));
}

tn_module *tn_nn_unfold_with(tn_dims kernel_size, tn_dims dilation, tn_dims padding, tn_dims stride) {
    struct draft draft = draft_begin("Unfold", 0);
    return patches_finish(&draft, TN_NO_DIMS, kernel_size, dilation, padding, stride);
}

tn_module *tn_nn_unfold(tn_dims kernel_size) {
    return tn_nn_unfold_with(kernel_size, TN_DIMS(1), TN_DIMS(0), TN_DIMS(1));
}

tn_module *tn_nn_fold_with(tn_dims output_size, tn_dims kernel_size, tn_dims dilation, tn_dims padding,
                           tn_dims stride) {
    struct draft draft = draft_begin("Fold", 0);
    describe(&draft, "output_size=%s", sizes_text(output_size).text);
    tn_dims image = per_axis(&draft, output_size, 2, 1, "output_size");
    return patches_finish(&draft, image, kernel_size, dilation, padding, stride);
}

tn_module *tn_nn_fold(tn_dims output_size, tn_dims kernel_size) {
    return tn_nn_fold_with(output_size, kernel_size, TN_DIMS(1), TN_DIMS(0), TN_DIMS(1));
}
