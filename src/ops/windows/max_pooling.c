/* Max pooling with sliding, adaptive and fractional windows, and its inverse. */
#include "core/options.h"
#include "ops/index/index.h"
#include "ops/windows/pooling.h"

static void set_maxima(tn_op_call *call, const struct pooling *pooling, tn_tensor *starts) {
    bool has_indices = tn_op_result_count(tn_call_op(call)) == 2;
    tn_tensor *indices = NULL;
    tn_set_result(call, 0, pool_maxima(*pooling, tn_arg_tensor(call, 0), starts, has_indices ? &indices : NULL));
    if (has_indices)
        tn_set_result(call, 1, indices);
}

/* ---- Sliding windows ---- */

static void sliding_compose(tn_op_call *call) {
    struct sliding_window window = {tn_arg_dims(call, 1), tn_arg_dims(call, 2), tn_arg_dims(call, 3),
                                    tn_arg_dims(call, 4), tn_arg_int(call, 5)};
    struct pooling pooling;
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, SIGNED_ORDERED) && sliding_pooling(call, window, &pooling))
        set_maxima(call, &pooling, NULL);
}

#define SLIDING_ARGS(n)                                                                                                \
    "(Tensor self, int[" #n "] kernel_size, int[" #n "] stride=[], int[" #n "] padding=0, int[" #n "] dilation=1, "    \
    "bool ceil_mode=False)"
#define PAIR " -> (Tensor, Tensor)"

const tn_op max_pool1d_op = {SCHEMA("max_pool1d" SLIDING_ARGS(1) " -> Tensor"), .compose = sliding_compose};
const tn_op max_pool2d_op = {SCHEMA("max_pool2d" SLIDING_ARGS(2) " -> Tensor"), .compose = sliding_compose};
const tn_op max_pool3d_op = {SCHEMA("max_pool3d" SLIDING_ARGS(3) " -> Tensor"), .compose = sliding_compose,
                             AUTOCAST(FLOAT32, KEEP)};

const tn_op max_pool1d_with_indices_op = {
    SCHEMA("max_pool1d_with_indices" SLIDING_ARGS(1) PAIR),
    .compose = sliding_compose,
};
const tn_op max_pool2d_with_indices_op = {
    SCHEMA("max_pool2d_with_indices" SLIDING_ARGS(2) PAIR),
    .compose = sliding_compose,
};
const tn_op max_pool3d_with_indices_op = {
    SCHEMA("max_pool3d_with_indices" SLIDING_ARGS(3) PAIR),
    .compose = sliding_compose,
};

/* ---- Adaptive windows ---- */

static void adaptive_compose(tn_op_call *call) {
    struct pooling pooling;
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, REALS) && adaptive_pooling(call, 1, &pooling))
        set_maxima(call, &pooling, NULL);
}

const tn_op adaptive_max_pool1d_op = {
    SCHEMA("adaptive_max_pool1d(Tensor self, int[1] output_size)" PAIR),
    .compose = adaptive_compose,
};
const tn_op adaptive_max_pool2d_op = {
    SCHEMA("adaptive_max_pool2d(Tensor self, int[2] output_size)" PAIR),
    .compose = adaptive_compose,
};
const tn_op adaptive_max_pool3d_op = {
    SCHEMA("adaptive_max_pool3d(Tensor self, int[3] output_size)" PAIR),
    .compose = adaptive_compose,
    AUTOCAST(FLOAT32, KEEP),
};

/* ---- Fractional windows ---- */

/* Window i starts at floor((i + u) * step) - floor(u * step) for a plane's sample u, and the last one at `last`. Each
   link rounds to the samples' dtype, as it does in PyTorch. */
static tn_tensor *fractional_starts(tn_tensor *samples, int64_t last, int64_t count) {
    tn_dtype dtype = tn_tensor_dtype(samples);
    tn_device device = tn_tensor_device(samples);
    tn_tensor *final = tn_full(tn_shape(samples), tn_int(last), TN_INT64, device);
    if (count <= 1)
        return final;
    tn_tensor *gaps = tn_full(TN_DIMS(1), tn_int(count - 1), TN_INT64, device);
    tn_tensor *step = tn_div(tn_to_dtype(final, dtype), tn_to_dtype(gaps, dtype));
    tn_tensor *places = tn_add(tn_to_dtype(tn_arange(0, count - 1, 1, TN_INT64, device), dtype), samples);
    tn_tensor *starts = tn_to_dtype(tn_mul(places, step), TN_INT64);
    return tn_cat(TN_LIST(tn_sub(starts, tn_narrow(starts, 2, 0, 1)), final), 2);
}

static bool fractional_pooling(const tn_op_call *call, struct pooling *pooling) {
    if (!check_dtype(call, tn_arg_array(call, 0)->dtype, REALS) || !check_same_dtype(call, 0, 3) ||
        !adaptive_pooling(call, 2, pooling))
        return false;
    int axes = pooling->batch.axes;
    tn_dims most = pooling->batch.shape;
    pooling->window = (struct sliding_window){tn_arg_dims(call, 1), dims_repeated(1, axes), dims_repeated(0, axes),
                                              dims_repeated(1, axes), false};
    if (!pooled_shape(call, &pooling->window, &most))
        return false;
    for (int dim = 2; dim < most.count; dim++)
        if (pooling->result.at[dim] > most.at[dim])
            tn_call_fail(call, TN_ERROR_SHAPE, "a window of %s has only %s places, but the output's size is %s",
                         tn_dims_text(pooling->window.kernel).text, tn_dims_text(spatial_sizes(most)).text,
                         tn_dims_text(spatial_sizes(pooling->result)).text);
    return !tn_error();
}

/* The samples of a larger batch serve too. */
static tn_tensor *samples_for(tn_op_call *call, const struct batch *batch) {
    const tn_array *self = tn_arg_array(call, 0), *given = tn_arg_array(call, 3);
    tn_dims shape = TN_DIMS(batch->shape.at[0], batch->shape.at[1], batch->axes), accepted = shape;
    if (!given)
        return tn_rand(shape, self->dtype, self->device);
    if (given->ndim == 3 && given->shape[0] > shape.at[0])
        accepted.at[0] = given->shape[0];
    if (!check_shape(call, 3, "random samples", accepted))
        return NULL;
    return tn_narrow(tn_detach(tn_arg_tensor(call, 3)), 0, 0, shape.at[0]);
}

/* PyTorch has an image's samples in the order (width, height), and a volume's in (depth, height, width). */
static void fractional_compose(tn_op_call *call) {
    struct pooling pooling;
    if (!fractional_pooling(call, &pooling))
        return;
    tn_tensor *samples = samples_for(call, &pooling.batch);
    tn_list *starts = tn_list_new();
    for (int i = 0, axes = pooling.batch.axes; i < axes; i++) {
        int64_t last = pooling.batch.shape.at[2 + i] - pooling.window.kernel.at[i];
        tn_tensor *along = tn_narrow(samples, 2, axes == 2 ? 1 - i : i, 1);
        tn_list_append(starts, fractional_starts(along, last, pooling.result.at[2 + i]));
    }
    set_maxima(call, &pooling, tn_cat(starts, 2));
}

#define FRACTIONAL_ARGS(n)                                                                                             \
    "(Tensor self, int[" #n "] kernel_size, int[" #n "] output_size, Tensor? random_samples=None)" PAIR

const tn_op fractional_max_pool2d_op = {
    SCHEMA("fractional_max_pool2d" FRACTIONAL_ARGS(2)),
    .tags = TN_OP_RANDOM,
    .compose = fractional_compose,
    AUTOCAST(FLOAT32, KEEP),
};
const tn_op fractional_max_pool3d_op = {
    SCHEMA("fractional_max_pool3d" FRACTIONAL_ARGS(3)),
    .tags = TN_OP_RANDOM,
    .compose = fractional_compose,
    AUTOCAST(FLOAT32, KEEP),
};

/* ---- Unpooling ---- */

static bool unpooled_shape(const tn_op_call *call, int axes, tn_dims *shape, int64_t *plane) {
    const tn_array *indices = tn_arg_array(call, 1);
    tn_dims size = tn_arg_dims(call, 2);
    *shape = arg_shape(call, 0);
    struct batch batch;
    if (!check_dtype(call, tn_arg_array(call, 0)->dtype, SIGNED_ORDERED) || !batch_of(call, axes, &batch) ||
        !check_shape(call, 1, "indices", *shape))
        return false;
    bool valid = size.count == axes;
    *plane = 1;
    for (int i = 0; i < axes && valid; i++) {
        valid = size.at[i] >= 0 && !__builtin_mul_overflow(*plane, size.at[i], plane);
        shape->at[shape->count - axes + i] = size.at[i];
    }
    if (!valid)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`output_size` must have a size for each axis, but is %s",
                     tn_dims_text(size).text);
    else if (indices->dtype != TN_INT64)
        tn_call_fail(call, TN_ERROR_DTYPE, "expected int64 indices, but got %s", tn_dtype_name(indices->dtype));
    return !tn_error();
}

/* Scatters along flattened planes. A channels-last image has those before its channels. */
static void unpool_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int axes = op_axes(call);
    tn_dims shape;
    int64_t plane;
    if (!unpooled_shape(call, axes, &shape, &plane))
        return;
    int64_t dim = axes == 2 && tn_array_memory_format(self) == TN_CHANNELS_LAST ? 1 : self->ndim - axes;
    tn_tensor *values = tn_transpose(tn_flatten(tn_arg_tensor(call, 0), -axes, -1), dim, -1);
    tn_tensor *indices = tn_transpose(tn_flatten(tn_arg_tensor(call, 1), -axes, -1), dim, -1);
    tn_dims flat = tn_shape(values);
    flat.at[dim] = plane;
    tn_tensor *result = tn_zeros(flat, self->dtype, self->device);
    tn_scatter_(result, dim, checked_index(indices, plane, false, op_label(tn_call_op(call))), values);
    tn_set_result(call, 0, tn_view(tn_transpose(result, dim, -1), shape));
}

const tn_op max_unpool1d_op = {
    SCHEMA("max_unpool1d(Tensor self, Tensor indices, int[1] output_size) -> Tensor"),
    .compose = unpool_compose,
    AUTOCAST(FLOAT32, KEEP),
};
const tn_op max_unpool2d_op = {
    SCHEMA("max_unpool2d(Tensor self, Tensor indices, int[2] output_size) -> Tensor"),
    .compose = unpool_compose,
    AUTOCAST(FLOAT32, KEEP),
};
/* ATen's last two arguments have no effect. */
const tn_op max_unpool3d_op = {
    SCHEMA(
        "max_unpool3d(Tensor self, Tensor indices, int[3] output_size, int[3] stride=1, int[3] padding=0) -> Tensor"),
    .compose = unpool_compose,
    AUTOCAST(FLOAT32, KEEP),
};

/* ---- Typed functions ---- */

static const tn_max_pool_options defaults = {.size = sizeof defaults, .padding = {1, {0}}, .dilation = {1, {1}}};

void tn_max_pool_options_init(tn_max_pool_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

/* The op has one result or two. */
static tn_status pool_with(const tn_op *op, tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *given,
                           tn_tensor **output, tn_tensor **indices) {
    tn_max_pool_options options = defaults;
    options_read(&options, sizeof options, given, op_label(op));
    return call_for_tensors(op,
                            TN_ARGS(TENSOR(input), DIMS(&kernel_size), DIMS(&options.stride), DIMS(&options.padding),
                                    DIMS(&options.dilation), BOOL(options.ceil_mode)),
                            (tn_tensor * *const[]){output, indices}, tn_op_result_count(op));
}

tn_tensor *tn_max_pool1d(tn_tensor *input, int64_t kernel_size) {
    return CALL(max_pool1d_op, TENSOR(input), INT(kernel_size));
}

tn_tensor *tn_max_pool2d(tn_tensor *input, int64_t kernel_size) {
    return CALL(max_pool2d_op, TENSOR(input), INT(kernel_size));
}

tn_tensor *tn_max_pool3d(tn_tensor *input, int64_t kernel_size) {
    return CALL(max_pool3d_op, TENSOR(input), INT(kernel_size));
}

tn_tensor *tn_max_pool1d_with(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options) {
    tn_tensor *output;
    pool_with(&max_pool1d_op, input, kernel_size, options, &output, NULL);
    return output;
}

tn_tensor *tn_max_pool2d_with(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options) {
    tn_tensor *output;
    pool_with(&max_pool2d_op, input, kernel_size, options, &output, NULL);
    return output;
}

tn_tensor *tn_max_pool3d_with(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options) {
    tn_tensor *output;
    pool_with(&max_pool3d_op, input, kernel_size, options, &output, NULL);
    return output;
}

tn_status tn_max_pool1d_with_indices(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options,
                                     tn_tensor **output, tn_tensor **indices) {
    return pool_with(&max_pool1d_with_indices_op, input, kernel_size, options, output, indices);
}

tn_status tn_max_pool2d_with_indices(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options,
                                     tn_tensor **output, tn_tensor **indices) {
    return pool_with(&max_pool2d_with_indices_op, input, kernel_size, options, output, indices);
}

tn_status tn_max_pool3d_with_indices(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options,
                                     tn_tensor **output, tn_tensor **indices) {
    return pool_with(&max_pool3d_with_indices_op, input, kernel_size, options, output, indices);
}

tn_tensor *tn_adaptive_max_pool1d(tn_tensor *input, int64_t output_size) {
    tn_tensor *output;
    tn_adaptive_max_pool1d_with_indices(input, output_size, &output, NULL);
    return output;
}

tn_tensor *tn_adaptive_max_pool2d(tn_tensor *input, tn_dims output_size) {
    tn_tensor *output;
    tn_adaptive_max_pool2d_with_indices(input, output_size, &output, NULL);
    return output;
}

tn_tensor *tn_adaptive_max_pool3d(tn_tensor *input, tn_dims output_size) {
    tn_tensor *output;
    tn_adaptive_max_pool3d_with_indices(input, output_size, &output, NULL);
    return output;
}

tn_status tn_adaptive_max_pool1d_with_indices(tn_tensor *input, int64_t output_size, tn_tensor **output,
                                              tn_tensor **indices) {
    return call_for_pair(&adaptive_max_pool1d_op, TN_ARGS(TENSOR(input), INT(output_size)), output, indices);
}

tn_status tn_adaptive_max_pool2d_with_indices(tn_tensor *input, tn_dims output_size, tn_tensor **output,
                                              tn_tensor **indices) {
    return call_for_pair(&adaptive_max_pool2d_op, TN_ARGS(TENSOR(input), DIMS(&output_size)), output, indices);
}

tn_status tn_adaptive_max_pool3d_with_indices(tn_tensor *input, tn_dims output_size, tn_tensor **output,
                                              tn_tensor **indices) {
    return call_for_pair(&adaptive_max_pool3d_op, TN_ARGS(TENSOR(input), DIMS(&output_size)), output, indices);
}

tn_tensor *tn_fractional_max_pool2d(tn_tensor *input, tn_dims kernel_size, tn_dims output_size) {
    tn_tensor *output;
    tn_fractional_max_pool2d_with_indices(input, kernel_size, output_size, NULL, &output, NULL);
    return output;
}

tn_tensor *tn_fractional_max_pool3d(tn_tensor *input, tn_dims kernel_size, tn_dims output_size) {
    tn_tensor *output;
    tn_fractional_max_pool3d_with_indices(input, kernel_size, output_size, NULL, &output, NULL);
    return output;
}

tn_status tn_fractional_max_pool2d_with_indices(tn_tensor *input, tn_dims kernel_size, tn_dims output_size,
                                                tn_tensor *random_samples, tn_tensor **output, tn_tensor **indices) {
    return call_for_pair(&fractional_max_pool2d_op,
                         TN_ARGS(TENSOR(input), DIMS(&kernel_size), DIMS(&output_size), TENSOR(random_samples)), output,
                         indices);
}

tn_status tn_fractional_max_pool3d_with_indices(tn_tensor *input, tn_dims kernel_size, tn_dims output_size,
                                                tn_tensor *random_samples, tn_tensor **output, tn_tensor **indices) {
    return call_for_pair(&fractional_max_pool3d_op,
                         TN_ARGS(TENSOR(input), DIMS(&kernel_size), DIMS(&output_size), TENSOR(random_samples)), output,
                         indices);
}

tn_tensor *tn_max_unpool1d(tn_tensor *input, tn_tensor *indices, int64_t output_size) {
    return CALL(max_unpool1d_op, TENSOR(input), TENSOR(indices), INT(output_size));
}

tn_tensor *tn_max_unpool2d(tn_tensor *input, tn_tensor *indices, tn_dims output_size) {
    return CALL(max_unpool2d_op, TENSOR(input), TENSOR(indices), DIMS(&output_size));
}

tn_tensor *tn_max_unpool3d(tn_tensor *input, tn_tensor *indices, tn_dims output_size) {
    return CALL(max_unpool3d_op, TENSOR(input), TENSOR(indices), DIMS(&output_size));
}
