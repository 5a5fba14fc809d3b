/* Layers that change only where elements lie, or how many there are: padding, resizing, shuffles and flattening. */
#include "layers/arguments.h"
#include "layers/draft.h"

#include <inttypes.h>
#include <tensor/layers.h>

/* ---- Padding ---- */

struct padding {
    tn_dims amounts;
    tn_pad_mode mode;
    double value;
};

static tn_tensor *pad_forward(tn_module *self, tn_tensor *input, void *data) {
    const struct padding *padding = data;
    int axes = (int)padding->amounts.count / 2;
    if (padding->mode != TN_PAD_CONSTANT && !check_rank(self, input, "input", axes + 1, axes + 2))
        return NULL;
    return tn_pad(input, padding->amounts, padding->mode, padding->value);
}

/* `value` is NULL for a layer that has no such setting. */
static tn_module *pad_new(const char *name, int axes, tn_dims amounts, tn_pad_mode mode, const double *value) {
    struct draft draft = draft_begin(name, axes);
    if (amounts.count != 1 && amounts.count != 2 * axes)
        refuse(&draft, "`padding` must hold 1 or %d values, but is %s", 2 * axes, tn_dims_text(amounts).text);
    struct padding padding = {per_axis(&draft, amounts, 2 * axes, -INT64_MAX, "padding"), mode, value ? *value : 0};
    if (value)
        describe(&draft, "padding=%s, value=%s", tuple_text(padding.amounts).text, real_text(*value).text);
    else
        describe(&draft, "%s", tuple_text(padding.amounts).text);
    return draft_finish(&draft, draft_layer(&draft, pad_forward, &padding, sizeof padding));
}

tn_module *tn_nn_zero_pad1d(tn_dims padding) {
    return pad_new("ZeroPad", 1, padding, TN_PAD_CONSTANT, NULL);
}

tn_module *tn_nn_zero_pad2d(tn_dims padding) {
    return pad_new("ZeroPad", 2, padding, TN_PAD_CONSTANT, NULL);
}

tn_module *tn_nn_zero_pad3d(tn_dims padding) {
    return pad_new("ZeroPad", 3, padding, TN_PAD_CONSTANT, NULL);
}

tn_module *tn_nn_constant_pad1d(tn_dims padding, double value) {
    return pad_new("ConstantPad", 1, padding, TN_PAD_CONSTANT, &value);
}

tn_module *tn_nn_constant_pad2d(tn_dims padding, double value) {
    return pad_new("ConstantPad", 2, padding, TN_PAD_CONSTANT, &value);
}

tn_module *tn_nn_constant_pad3d(tn_dims padding, double value) {
    return pad_new("ConstantPad", 3, padding, TN_PAD_CONSTANT, &value);
}

tn_module *tn_nn_reflection_pad1d(tn_dims padding) {
    return pad_new("ReflectionPad", 1, padding, TN_PAD_REFLECT, NULL);
}

tn_module *tn_nn_reflection_pad2d(tn_dims padding) {
    return pad_new("ReflectionPad", 2, padding, TN_PAD_REFLECT, NULL);
}

tn_module *tn_nn_reflection_pad3d(tn_dims padding) {
    return pad_new("ReflectionPad", 3, padding, TN_PAD_REFLECT, NULL);
}

tn_module *tn_nn_replication_pad1d(tn_dims padding) {
    return pad_new("ReplicationPad", 1, padding, TN_PAD_REPLICATE, NULL);
}

tn_module *tn_nn_replication_pad2d(tn_dims padding) {
    return pad_new("ReplicationPad", 2, padding, TN_PAD_REPLICATE, NULL);
}

tn_module *tn_nn_replication_pad3d(tn_dims padding) {
    return pad_new("ReplicationPad", 3, padding, TN_PAD_REPLICATE, NULL);
}

tn_module *tn_nn_circular_pad1d(tn_dims padding) {
    return pad_new("CircularPad", 1, padding, TN_PAD_CIRCULAR, NULL);
}

tn_module *tn_nn_circular_pad2d(tn_dims padding) {
    return pad_new("CircularPad", 2, padding, TN_PAD_CIRCULAR, NULL);
}

tn_module *tn_nn_circular_pad3d(tn_dims padding) {
    return pad_new("CircularPad", 3, padding, TN_PAD_CIRCULAR, NULL);
}

/* ---- Resizing ---- */

struct upsampling {
    tn_interpolate_mode mode;
    tn_interpolate_options options;
};

static tn_tensor *upsample_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    const struct upsampling *upsampling = data;
    return tn_interpolate_with(input, upsampling->mode, &upsampling->options);
}

tn_module *tn_nn_upsample_with(tn_interpolate_mode mode, const tn_interpolate_options *given) {
    static const char *const mode_names[] = {"nearest", "nearest-exact", "linear", "bilinear",
                                             "bicubic", "trilinear",     "area"};
    struct draft draft = draft_begin("Upsample", 0);
    struct upsampling upsampling = {mode, tn_interpolate_defaults()};
    const tn_interpolate_options *options = &upsampling.options;
    read_options(&draft, &upsampling.options, sizeof upsampling.options, given);
    require_within(&draft, options->output_size.count, 0, TN_MAX_DIMS, "output_size.count");
    require_within(&draft, options->scale_factor.count, 0, TN_MAX_DIMS, "scale_factor.count");
    if ((options->output_size.count == 0) == (options->scale_factor.count == 0))
        refuse(&draft, "needs exactly one of `output_size` and `scale_factor`");
    else if (options->output_size.count == 0)
        describe(&draft, "scale_factor=%s", reals_text(options->scale_factor).text);
    else
        describe(&draft, "size=%s", sizes_text(options->output_size).text);
    if (require_choice(&draft, mode, sizeof mode_names / sizeof *mode_names, "tn_interpolate_mode"))
        describe(&draft, "mode='%s'", mode_names[mode]);
    return draft_finish(&draft, draft_layer(&draft, upsample_forward, &upsampling, sizeof upsampling));
}

tn_module *tn_nn_upsample(double scale_factor, tn_interpolate_mode mode) {
    tn_interpolate_options options = tn_interpolate_defaults();
    options.scale_factor = TN_FLOATS(scale_factor);
    return tn_nn_upsample_with(mode, &options);
}

/* ---- Shuffles ---- */

struct shuffle {
    tn_tensor *(*function)(tn_tensor *input, int64_t factor);
    int64_t factor;
};

static tn_tensor *shuffle_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    const struct shuffle *shuffle = data;
    return shuffle->function(input, shuffle->factor);
}

static tn_module *shuffle_new(const char *type, const char *factor_name, struct shuffle shuffle) {
    struct draft draft = draft_begin(type, 0);
    require_at_least(&draft, shuffle.factor, 1, factor_name);
    describe(&draft, "%s=%" PRId64, factor_name, shuffle.factor);
    return draft_finish(&draft, draft_layer(&draft, shuffle_forward, &shuffle, sizeof shuffle));
}

tn_module *tn_nn_pixel_shuffle(int64_t upscale_factor) {
    return shuffle_new("PixelShuffle", "upscale_factor", (struct shuffle){tn_pixel_shuffle, upscale_factor});
}

tn_module *tn_nn_pixel_unshuffle(int64_t downscale_factor) {
    return shuffle_new("PixelUnshuffle", "downscale_factor", (struct shuffle){tn_pixel_unshuffle, downscale_factor});
}

tn_module *tn_nn_channel_shuffle(int64_t groups) {
    return shuffle_new("ChannelShuffle", "groups", (struct shuffle){tn_channel_shuffle, groups});
}

/* ---- Flattening ---- */

static tn_tensor *flatten_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    const int64_t *range = data;
    return tn_flatten(input, range[0], range[1]);
}

tn_module *tn_nn_flatten_with(int64_t start_dim, int64_t end_dim) {
    struct draft draft = draft_begin("Flatten", 0);
    describe(&draft, "start_dim=%" PRId64 ", end_dim=%" PRId64, start_dim, end_dim);
    const int64_t range[] = {start_dim, end_dim};
    return draft_finish(&draft, draft_layer(&draft, flatten_forward, range, sizeof range));
}

tn_module *tn_nn_flatten(void) {
    return tn_nn_flatten_with(1, -1);
}

struct unflattening {
    int64_t dim;
    tn_dims sizes;
};

static tn_tensor *unflatten_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    const struct unflattening *unflattening = data;
    return tn_unflatten(input, unflattening->dim, unflattening->sizes);
}

tn_module *tn_nn_unflatten(int64_t dim, tn_dims unflattened_size) {
    struct draft draft = draft_begin("Unflatten", 0);
    require_within(&draft, unflattened_size.count, 0, TN_MAX_DIMS, "unflattened_size.count");
    describe(&draft, "dim=%" PRId64 ", unflattened_size=%s", dim, tuple_text(unflattened_size).text);
    struct unflattening unflattening = {dim, unflattened_size};
    return draft_finish(&draft, draft_layer(&draft, unflatten_forward, &unflattening, sizeof unflattening));
}
