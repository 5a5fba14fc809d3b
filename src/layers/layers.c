/* Linear, convolution, pooling, flatten and dropout layers. */
#include "core/options.h"
#include "nn/module.h"

#include <inttypes.h>
#include <math.h>

/* ---- Layers with a weight and a bias ---- */

static tn_tensor *uniform_within(tn_dims shape, double bound) {
    tn_tensor *tensor = tn_empty(shape, TN_FLOAT32, tn_cpu());
    tn_uniform_(tensor, -bound, bound, NULL);
    return tensor;
}

/* Gives a new layer its parameters and returns it, or frees it on failure. Both are uniform within 1 / sqrt(fan_in),
   which is what PyTorch's Kaiming rule with a = sqrt(5) comes to. */
static tn_module *with_parameters(tn_module *layer, tn_dims weight_shape, bool bias) {
    double fan_in = 1;
    for (int64_t d = 1; d < weight_shape.count; d++)
        fan_in *= (double)weight_shape.at[d];
    double bound = fan_in > 0 ? 1 / sqrt(fan_in) : 0;
    tn_scope scope = tn_scope_begin();
    tn_module_register_parameter(layer, "weight", uniform_within(weight_shape, bound));
    tn_module_register_parameter(layer, "bias", bias ? uniform_within(TN_DIMS(weight_shape.at[0]), bound) : NULL);
    tn_scope_end(scope);
    if (!tn_error())
        return layer;
    tn_free(layer);
    return NULL;
}

static tn_tensor *linear_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    return tn_linear(input, tn_module_get_parameter(self, "weight"), tn_module_get_parameter(self, "bias"));
}

tn_module *tn_nn_linear(int64_t in_features, int64_t out_features, bool bias) {
    if (in_features < 0 || out_features < 0)
        tn_error_set(TN_ERROR_ARGUMENT, "nn_linear: cannot map %" PRId64 " features to %" PRId64, in_features,
                     out_features);
    tn_module *layer = tn_module_new("Linear", linear_forward, NULL, NULL);
    return with_parameters(layer, TN_DIMS(out_features, in_features), bias);
}

/* Checks one value for both spatial dimensions, or one for each. */
static void check_pair(tn_dims values, int64_t least, const char *name, const char *caller) {
    if (values.count < 1 || values.count > 2 || values.at[0] < least || values.at[values.count - 1] < least)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `%s` must be one or two values of at least %" PRId64 ", but is %s", caller,
                     name, least, tn_dims_text(values).text);
}

static tn_tensor *conv2d_forward(tn_module *self, tn_tensor *input, void *options) {
    return tn_conv2d_with(input, tn_module_get_parameter(self, "weight"), tn_module_get_parameter(self, "bias"),
                          options);
}

tn_module *tn_nn_conv2d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                             tn_pad_mode padding_mode, const tn_conv_options *given) {
    const char *caller = "nn_conv2d";
    if (padding_mode != TN_PAD_CONSTANT)
        tn_error_set(TN_ERROR_UNSUPPORTED, "%s: can pad only with zeros", caller);
    tn_conv_options options = tn_conv_defaults();
    if (!options_read(&options, sizeof options, given, caller))
        return NULL;
    options.size = sizeof options;
    check_pair(kernel_size, 1, "kernel_size", caller);
    check_pair(options.stride, 1, "stride", caller);
    check_pair(options.padding, 0, "padding", caller);
    check_pair(options.dilation, 1, "dilation", caller);
    int64_t groups = options.groups;
    if (groups < 1 || in_channels < 0 || out_channels < 0 || in_channels % groups || out_channels % groups) {
        tn_error_set(TN_ERROR_ARGUMENT,
                     "%s: cannot divide %" PRId64 " input and %" PRId64 " output channels into %" PRId64 " groups",
                     caller, in_channels, out_channels, groups);
        return NULL;
    }
    if (tn_error())
        return NULL;
    tn_dims shape =
        TN_DIMS(out_channels, in_channels / groups, kernel_size.at[0], kernel_size.at[kernel_size.count - 1]);
    return with_parameters(module_new_with_settings("Conv2d", conv2d_forward, &options, sizeof options), shape, bias);
}

tn_module *tn_nn_conv2d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride, int64_t padding,
                        bool bias) {
    tn_conv_options options = tn_conv_defaults();
    options.stride = TN_DIMS(stride);
    options.padding = TN_DIMS(padding);
    return tn_nn_conv2d_with(in_channels, out_channels, TN_DIMS(kernel_size), bias, TN_PAD_CONSTANT, &options);
}

/* ---- Layers without parameters ---- */

struct pooling {
    tn_dims kernel_size;
    tn_max_pool_options options;
};

static tn_tensor *max_pool2d_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    const struct pooling *pooling = data;
    return tn_max_pool2d_with(input, pooling->kernel_size, &pooling->options);
}

tn_module *tn_nn_max_pool2d_with(tn_dims kernel_size, const tn_max_pool_options *given) {
    const char *caller = "nn_max_pool2d";
    struct pooling pooling = {kernel_size, tn_max_pool_defaults()};
    if (!options_read(&pooling.options, sizeof pooling.options, given, caller))
        return NULL;
    pooling.options.size = sizeof pooling.options;
    check_pair(kernel_size, 1, "kernel_size", caller);
    if (pooling.options.stride.count != 0)
        check_pair(pooling.options.stride, 1, "stride", caller);
    check_pair(pooling.options.padding, 0, "padding", caller);
    check_pair(pooling.options.dilation, 1, "dilation", caller);
    return module_new_with_settings("MaxPool2d", max_pool2d_forward, &pooling, sizeof pooling);
}

tn_module *tn_nn_max_pool2d(int64_t kernel_size) {
    return tn_nn_max_pool2d_with(TN_DIMS(kernel_size), NULL);
}

static tn_tensor *flatten_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    const int64_t *range = data;
    return tn_flatten(input, range[0], range[1]);
}

tn_module *tn_nn_flatten_with(int64_t start_dim, int64_t end_dim) {
    const int64_t range[] = {start_dim, end_dim};
    return module_new_with_settings("Flatten", flatten_forward, range, sizeof range);
}

tn_module *tn_nn_flatten(void) {
    return tn_nn_flatten_with(1, -1);
}

static tn_tensor *dropout_forward(tn_module *self, tn_tensor *input, void *p) {
    return tn_dropout(input, *(double *)p, tn_module_is_training(self));
}

tn_module *tn_nn_dropout(double p) {
    if (!(p >= 0 && p <= 1))
        tn_error_set(TN_ERROR_ARGUMENT, "nn_dropout: the probability %g is not between 0 and 1", p);
    return module_new_with_settings("Dropout", dropout_forward, &p, sizeof p);
}
