/* Pooling to a given output size: adaptive and fractional. */
#include "layers/arguments.h"
#include "layers/draft.h"

#include <tensor/layers.h>

/* ---- Adaptive pooling. The settings are the output's size along each axis. ---- */

static tn_tensor *average_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    const tn_dims *sizes = data;
    if (sizes->count == 1)
        return tn_adaptive_avg_pool1d(input, sizes->at[0]);
    return (sizes->count == 2 ? tn_adaptive_avg_pool2d : tn_adaptive_avg_pool3d)(input, *sizes);
}

static tn_tensor *max_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    const tn_dims *sizes = data;
    if (sizes->count == 1)
        return tn_adaptive_max_pool1d(input, sizes->at[0]);
    return (sizes->count == 2 ? tn_adaptive_max_pool2d : tn_adaptive_max_pool3d)(input, *sizes);
}

static tn_list *max_forward_with_indices(tn_module *self, tn_list *inputs, void *data) {
    const tn_dims *sizes = data;
    tn_tensor *input, *output = NULL, *indices = NULL;
    take_arguments(self, inputs, 1, 1, &input);
    if (sizes->count == 1)
        tn_adaptive_max_pool1d_with_indices(input, sizes->at[0], &output, &indices);
    else if (sizes->count == 2)
        tn_adaptive_max_pool2d_with_indices(input, *sizes, &output, &indices);
    else
        tn_adaptive_max_pool3d_with_indices(input, *sizes, &output, &indices);
    return TN_LIST(output, indices);
}

enum adaptive_kind { AVERAGE, MAXIMUM, MAXIMUM_WITH_INDICES };

static tn_module *adaptive_new(enum adaptive_kind kind, int axes, tn_dims output_size) {
    struct draft draft = draft_begin(kind == AVERAGE ? "AdaptiveAvgPool" : "AdaptiveMaxPool", axes);
    tn_dims sizes = per_axis(&draft, output_size, axes, TN_NONE, "output_size");
    for (int axis = 0; axis < axes; axis++)
        if (sizes.at[axis] != TN_NONE)
            require_at_least(&draft, sizes.at[axis], 0, "output_size");
    describe(&draft, "output_size=%s", sizes_text(output_size).text);
    if (kind == MAXIMUM_WITH_INDICES)
        return draft_finish(&draft, draft_list_layer(&draft, max_forward_with_indices, &sizes, sizeof sizes));
    tn_forward_function forward = kind == AVERAGE ? average_forward : max_forward;
    return draft_finish(&draft, draft_layer(&draft, forward, &sizes, sizeof sizes));
}

tn_module *tn_nn_adaptive_avg_pool1d(int64_t output_size) {
    return adaptive_new(AVERAGE, 1, TN_DIMS(output_size));
}

tn_module *tn_nn_adaptive_avg_pool2d(tn_dims output_size) {
    return adaptive_new(AVERAGE, 2, output_size);
}

tn_module *tn_nn_adaptive_avg_pool3d(tn_dims output_size) {
    return adaptive_new(AVERAGE, 3, output_size);
}

tn_module *tn_nn_adaptive_max_pool1d(int64_t output_size) {
    return adaptive_new(MAXIMUM, 1, TN_DIMS(output_size));
}

tn_module *tn_nn_adaptive_max_pool2d(tn_dims output_size) {
    return adaptive_new(MAXIMUM, 2, output_size);
}

tn_module *tn_nn_adaptive_max_pool3d(tn_dims output_size) {
    return adaptive_new(MAXIMUM, 3, output_size);
}

tn_module *tn_nn_adaptive_max_pool1d_with_indices(int64_t output_size) {
    return adaptive_new(MAXIMUM_WITH_INDICES, 1, TN_DIMS(output_size));
}

tn_module *tn_nn_adaptive_max_pool2d_with_indices(tn_dims output_size) {
    return adaptive_new(MAXIMUM_WITH_INDICES, 2, output_size);
}

tn_module *tn_nn_adaptive_max_pool3d_with_indices(tn_dims output_size) {
    return adaptive_new(MAXIMUM_WITH_INDICES, 3, output_size);
}

/* ---- Fractional max pooling ---- */

struct fractional {
    bool with_indices;
    tn_dims kernel_size;
    tn_dims output_size; /* empty if the ratios decide */
    double ratios[3];
};

static tn_list *fractional_forward(tn_module *self, tn_list *inputs, void *data) {
    const struct fractional *pool = data;
    int axes = (int)pool->kernel_size.count;
    tn_tensor *input, *output = NULL, *indices = NULL;
    if (!take_arguments(self, inputs, 1, 1, &input) || !check_rank(self, input, "input", axes + 1, axes + 2))
        return NULL;
    tn_dims sizes = pool->output_size;
    for (int64_t axis = sizes.count; axis < axes; axis++)
        sizes.at[sizes.count++] = (int64_t)((double)tn_size(input, axis - axes) * pool->ratios[axis]);
    tn_tensor *samples = tn_module_get_buffer(self, "_random_samples");
    if (axes == 2)
        tn_fractional_max_pool2d_with_indices(input, pool->kernel_size, sizes, samples, &output, &indices);
    else
        tn_fractional_max_pool3d_with_indices(input, pool->kernel_size, sizes, samples, &output, &indices);
    return pool->with_indices ? TN_LIST(output, indices) : TN_LIST(output);
}

static void take_ratios(struct draft *draft, struct fractional *pool, int axes, tn_floats ratios) {
    if (ratios.count != 1 && ratios.count != axes)
        refuse(draft, "`output_ratio` must hold one value, or one for each axis");
    for (int axis = 0; axis < axes; axis++) {
        pool->ratios[axis] = ratios.at[ratios.count == 1 ? 0 : axis];
        if (!(pool->ratios[axis] > 0 && pool->ratios[axis] < 1))
            refuse(draft, "`output_ratio` must lie between 0 and 1, but is %g", pool->ratios[axis]);
    }
    describe(draft, "output_ratio=%s", reals_text(ratios).text);
}

static tn_module *fractional_new(int axes, tn_dims kernel_size, tn_dims output_size, tn_floats output_ratio,
                                 bool with_indices) {
    struct draft draft = draft_begin("FractionalMaxPool", axes);
    struct fractional pool = {.with_indices = with_indices};
    pool.kernel_size = per_axis(&draft, kernel_size, axes, 1, "kernel_size");
    describe(&draft, "kernel_size=%s", sizes_text(kernel_size).text);
    if ((output_size.count == 0) == (output_ratio.count == 0)) {
        refuse(&draft, "needs exactly one of `output_size` and `output_ratio`");
    } else if (output_size.count == 0) {
        take_ratios(&draft, &pool, axes, output_ratio);
    } else {
        pool.output_size = per_axis(&draft, output_size, axes, 1, "output_size");
        describe(&draft, "output_size=%s", sizes_text(output_size).text);
    }
    tn_module *layer = draft_list_layer(&draft, fractional_forward, &pool, sizeof pool);
    tn_module_register_buffer(layer, "_random_samples", NULL);
    return draft_finish(&draft, layer);
}

tn_module *tn_nn_fractional_max_pool2d(tn_dims kernel_size, tn_dims output_size, tn_floats output_ratio) {
    return fractional_new(2, kernel_size, output_size, output_ratio, false);
}

tn_module *tn_nn_fractional_max_pool3d(tn_dims kernel_size, tn_dims output_size, tn_floats output_ratio) {
    return fractional_new(3, kernel_size, output_size, output_ratio, false);
}

tn_module *tn_nn_fractional_max_pool2d_with_indices(tn_dims kernel_size, tn_dims output_size, tn_floats output_ratio) {
    return fractional_new(2, kernel_size, output_size, output_ratio, true);
}

tn_module *tn_nn_fractional_max_pool3d_with_indices(tn_dims kernel_size, tn_dims output_size, tn_floats output_ratio) {
    return fractional_new(3, kernel_size, output_size, output_ratio, true);
}
