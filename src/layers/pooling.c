/* Pooling and unpooling. In each table of ops, the first is for one axis. */
#include "core/caller.h"
#include "layers/arguments.h"
#include "layers/window.h"

#include <tensor/layers.h>

static tn_dims stride_or_kernel(tn_dims stride, tn_dims kernel_size) {
    return stride.count == 0 ? kernel_size : stride;
}

/* Checks a window, and starts the description with it. */
static void take_window(struct draft *draft, int axes, tn_dims kernel_size, tn_dims stride, tn_dims padding,
                        tn_dims dilation) {
    stride = stride_or_kernel(stride, kernel_size);
    window_from(draft, axes, kernel_size, stride, padding, dilation);
    describe(draft, "kernel_size=%s, stride=%s", sizes_text(kernel_size).text, sizes_text(stride).text);
}

/* ---- The maximum of each window ---- */

struct max_pool {
    int axes;
    tn_dims kernel_size;
    tn_max_pool_options options;
};

static tn_tensor *max_forward(tn_module *self, tn_tensor *input, void *data) {
    static tn_tensor *(*const ops[])(tn_tensor *, tn_dims, const tn_max_pool_options *) = {
        tn_max_pool1d_with, tn_max_pool2d_with, tn_max_pool3d_with};
    (void)self;
    const struct max_pool *pool = data;
    return ops[pool->axes - 1](input, pool->kernel_size, &pool->options);
}

static tn_list *max_forward_with_indices(tn_module *self, tn_list *inputs, void *data) {
    static tn_status (*const ops[])(tn_tensor *, tn_dims, const tn_max_pool_options *, tn_tensor **, tn_tensor **) = {
        tn_max_pool1d_with_indices, tn_max_pool2d_with_indices, tn_max_pool3d_with_indices};
    const struct max_pool *pool = data;
    tn_tensor *input, *output = NULL, *indices = NULL;
    take_arguments(self, inputs, 1, 1, &input);
    ops[pool->axes - 1](input, pool->kernel_size, &pool->options, &output, &indices);
    return TN_LIST(output, indices);
}

static tn_module *max_new(int axes, tn_dims kernel_size, const tn_max_pool_options *given, bool with_indices) {
    struct draft draft = draft_begin("MaxPool", axes);
    struct max_pool pool = {axes, kernel_size, tn_max_pool_defaults()};
    const tn_max_pool_options *options = &pool.options;
    read_options(&draft, &pool.options, sizeof pool.options, given);
    take_window(&draft, axes, kernel_size, options->stride, options->padding, options->dilation);
    describe(&draft, "padding=%s, dilation=%s, ceil_mode=%s", sizes_text(options->padding).text,
             sizes_text(options->dilation).text, bool_text(options->ceil_mode));
    return draft_finish(&draft, with_indices ? draft_list_layer(&draft, max_forward_with_indices, &pool, sizeof pool)
                                             : draft_layer(&draft, max_forward, &pool, sizeof pool));
}

tn_module *tn_nn_max_pool1d(int64_t kernel_size) {
    return max_new(1, TN_DIMS(kernel_size), NULL, false);
}

tn_module *tn_nn_max_pool2d(int64_t kernel_size) {
    return max_new(2, TN_DIMS(kernel_size), NULL, false);
}

tn_module *tn_nn_max_pool3d(int64_t kernel_size) {
    return max_new(3, TN_DIMS(kernel_size), NULL, false);
}

tn_module *tn_nn_max_pool1d_with(tn_dims kernel_size, const tn_max_pool_options *options) {
    return max_new(1, kernel_size, options, false);
}

tn_module *tn_nn_max_pool2d_with(tn_dims kernel_size, const tn_max_pool_options *options) {
    return max_new(2, kernel_size, options, false);
}

tn_module *tn_nn_max_pool3d_with(tn_dims kernel_size, const tn_max_pool_options *options) {
    return max_new(3, kernel_size, options, false);
}

tn_module *tn_nn_max_pool1d_with_indices(tn_dims kernel_size, const tn_max_pool_options *options) {
    return max_new(1, kernel_size, options, true);
}

tn_module *tn_nn_max_pool2d_with_indices(tn_dims kernel_size, const tn_max_pool_options *options) {
    return max_new(2, kernel_size, options, true);
}

tn_module *tn_nn_max_pool3d_with_indices(tn_dims kernel_size, const tn_max_pool_options *options) {
    return max_new(3, kernel_size, options, true);
}

tn_status tn_nn_max_pool_forward(tn_module *layer, tn_tensor *input, tn_tensor **output, tn_tensor **indices) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    return call_for_results(scope, layer, TN_LIST(input), (tn_tensor * *[]){output, indices}, 2);
}

/* ---- The average of each window ---- */

struct average_pool {
    int axes;
    tn_dims kernel_size;
    tn_avg_pool_options options;
};

static tn_tensor *average_forward(tn_module *self, tn_tensor *input, void *data) {
    static tn_tensor *(*const ops[])(tn_tensor *, tn_dims, const tn_avg_pool_options *) = {
        tn_avg_pool1d_with, tn_avg_pool2d_with, tn_avg_pool3d_with};
    (void)self;
    const struct average_pool *pool = data;
    return ops[pool->axes - 1](input, pool->kernel_size, &pool->options);
}

static tn_module *average_new(int axes, tn_dims kernel_size, const tn_avg_pool_options *given) {
    struct draft draft = draft_begin("AvgPool", axes);
    struct average_pool pool = {axes, kernel_size, tn_avg_pool_defaults()};
    read_options(&draft, &pool.options, sizeof pool.options, given);
    tn_dims stride = stride_or_kernel(pool.options.stride, kernel_size), padding = pool.options.padding;
    window_from(&draft, axes, kernel_size, stride, padding, TN_DIMS(1));
    tn_text (*text)(tn_dims) = axes == 1 ? tuple_text : sizes_text; /* as PyTorch prints them */
    describe(&draft, "kernel_size=%s, stride=%s, padding=%s", text(kernel_size).text, text(stride).text,
             text(padding).text);
    return draft_finish(&draft, draft_layer(&draft, average_forward, &pool, sizeof pool));
}

tn_module *tn_nn_avg_pool1d(int64_t kernel_size) {
    return average_new(1, TN_DIMS(kernel_size), NULL);
}

tn_module *tn_nn_avg_pool2d(int64_t kernel_size) {
    return average_new(2, TN_DIMS(kernel_size), NULL);
}

tn_module *tn_nn_avg_pool3d(int64_t kernel_size) {
    return average_new(3, TN_DIMS(kernel_size), NULL);
}

tn_module *tn_nn_avg_pool1d_with(tn_dims kernel_size, const tn_avg_pool_options *options) {
    return average_new(1, kernel_size, options);
}

tn_module *tn_nn_avg_pool2d_with(tn_dims kernel_size, const tn_avg_pool_options *options) {
    return average_new(2, kernel_size, options);
}

tn_module *tn_nn_avg_pool3d_with(tn_dims kernel_size, const tn_avg_pool_options *options) {
    return average_new(3, kernel_size, options);
}

/* ---- The norm of each window ---- */

struct norm_pool {
    int axes;
    bool ceil_mode;
    double norm_type;
    tn_dims kernel_size, stride;
};

static tn_tensor *norm_forward(tn_module *self, tn_tensor *input, void *data) {
    static tn_tensor *(*const ops[])(tn_tensor *, double, tn_dims, tn_dims,
                                     bool) = {tn_lp_pool1d_with, tn_lp_pool2d_with, tn_lp_pool3d_with};
    (void)self;
    const struct norm_pool *pool = data;
    return ops[pool->axes - 1](input, pool->norm_type, pool->kernel_size, pool->stride, pool->ceil_mode);
}

static tn_module *norm_new(int axes, double norm_type, tn_dims kernel_size, tn_dims stride, bool ceil_mode) {
    struct draft draft = draft_begin("LPPool", axes);
    struct norm_pool pool = {axes, ceil_mode, norm_type, kernel_size, stride};
    describe(&draft, "norm_type=%s", real_text(norm_type).text);
    take_window(&draft, axes, kernel_size, stride, TN_DIMS(0), TN_DIMS(1));
    describe(&draft, "ceil_mode=%s", bool_text(ceil_mode));
    return draft_finish(&draft, draft_layer(&draft, norm_forward, &pool, sizeof pool));
}

tn_module *tn_nn_lp_pool1d(double norm_type, int64_t kernel_size) {
    return norm_new(1, norm_type, TN_DIMS(kernel_size), TN_NO_DIMS, false);
}

tn_module *tn_nn_lp_pool2d(double norm_type, int64_t kernel_size) {
    return norm_new(2, norm_type, TN_DIMS(kernel_size), TN_NO_DIMS, false);
}

tn_module *tn_nn_lp_pool3d(double norm_type, int64_t kernel_size) {
    return norm_new(3, norm_type, TN_DIMS(kernel_size), TN_NO_DIMS, false);
}

tn_module *tn_nn_lp_pool1d_with(double norm_type, tn_dims kernel_size, tn_dims stride, bool ceil_mode) {
    return norm_new(1, norm_type, kernel_size, stride, ceil_mode);
}

tn_module *tn_nn_lp_pool2d_with(double norm_type, tn_dims kernel_size, tn_dims stride, bool ceil_mode) {
    return norm_new(2, norm_type, kernel_size, stride, ceil_mode);
}

tn_module *tn_nn_lp_pool3d_with(double norm_type, tn_dims kernel_size, tn_dims stride, bool ceil_mode) {
    return norm_new(3, norm_type, kernel_size, stride, ceil_mode);
}

/* ---- Unpooling ---- */

static tn_list *unpool_forward(tn_module *self, tn_list *inputs, void *data) {
    enum { INPUT, INDICES, OUTPUT_SIZE, ARGUMENTS };
    const struct layer_window *window = data;
    tn_tensor *arguments[ARGUMENTS];
    if (!take_arguments(self, inputs, 2, ARGUMENTS, arguments))
        return NULL;
    tn_tensor *input = arguments[INPUT], *indices = arguments[INDICES];
    tn_dims sizes = window_source_sizes(self, window, input);
    if (arguments[OUTPUT_SIZE])
        sizes = requested_sizes(self, window, arguments[OUTPUT_SIZE], sizes, true);
    if (sizes.count == 1)
        return TN_LIST(tn_max_unpool1d(input, indices, sizes.at[0]));
    return TN_LIST((sizes.count == 2 ? tn_max_unpool2d : tn_max_unpool3d)(input, indices, sizes));
}

static tn_module *unpool_new(int axes, tn_dims kernel_size, tn_dims stride, tn_dims padding) {
    struct draft draft = draft_begin("MaxUnpool", axes);
    struct layer_window window =
        window_from(&draft, axes, kernel_size, stride_or_kernel(stride, kernel_size), padding, TN_DIMS(1));
    describe(&draft, "kernel_size=%s, stride=%s, padding=%s", tuple_text(window.kernel).text,
             tuple_text(window.stride).text, tuple_text(window.padding).text);
    return draft_finish(&draft, draft_list_layer(&draft, unpool_forward, &window, sizeof window));
}

tn_module *tn_nn_max_unpool1d(int64_t kernel_size) {
    return unpool_new(1, TN_DIMS(kernel_size), TN_NO_DIMS, TN_DIMS(0));
}

tn_module *tn_nn_max_unpool2d(int64_t kernel_size) {
    return unpool_new(2, TN_DIMS(kernel_size), TN_NO_DIMS, TN_DIMS(0));
}

tn_module *tn_nn_max_unpool3d(int64_t kernel_size) {
    return unpool_new(3, TN_DIMS(kernel_size), TN_NO_DIMS, TN_DIMS(0));
}

tn_module *tn_nn_max_unpool1d_with(tn_dims kernel_size, tn_dims stride, tn_dims padding) {
    return unpool_new(1, kernel_size, stride, padding);
}

tn_module *tn_nn_max_unpool2d_with(tn_dims kernel_size, tn_dims stride, tn_dims padding) {
    return unpool_new(2, kernel_size, stride, padding);
}

tn_module *tn_nn_max_unpool3d_with(tn_dims kernel_size, tn_dims stride, tn_dims padding) {
    return unpool_new(3, kernel_size, stride, padding);
}

tn_tensor *tn_nn_max_unpool_forward(tn_module *layer, tn_tensor *input, tn_tensor *indices, tn_dims output_size) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    return call_for_result(scope, layer, TN_LIST(input, indices, output_size_argument(output_size)));
}
