/* The norms that look at one sample at a time and keep no statistics: layer, RMS, group and local response norm. */
#include "ops/norms/standardize.h"

#include <float.h>

/* ---- Layer and RMS norm ---- */

/* Whether the input ends with the shape in argument 1, which is also the weight's. */
static bool check_normalized_shape(const tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0);
    tn_dims shape = tn_arg_dims(call, 1);
    int64_t leading = input->ndim - shape.count;
    if (shape.count > 0 && leading >= 0 && tn_dims_equal(shape, tn_dims_from(input->shape + leading, shape.count)))
        return check_shape(call, 2, "a weight", shape);
    tn_call_fail(call, TN_ERROR_SHAPE, "`normalized_shape` must be the last sizes of the input's %s, but is %s",
                 array_shape_text(input).text, tn_dims_text(shape).text);
    return false;
}

static void layer_norm_compose(tn_op_call *call) {
    if (!check_dtype(call, tn_arg_array(call, 0)->dtype, REALS) || !check_normalized_shape(call))
        return;
    tn_dtype dtype = check_parameters(call, 2, 2, tn_arg_dims(call, 1));
    if (!dtype)
        return;
    struct norm norm = {tn_arg_tensor(call, 0),
                        tn_arg_tensor(call, 2),
                        tn_arg_tensor(call, 3),
                        .trailing = tn_arg_dims(call, 1).count,
                        .groups = 1,
                        .eps = tn_arg_float(call, 4)};
    tn_dims statistic_shape = tn_array_shape(tn_arg_array(call, 0));
    for (int64_t back = 1; back <= norm.trailing; back++)
        statistic_shape.at[statistic_shape.count - back] = 1;
    struct standardized results = standardize(norm);
    if (tn_call_op(call) == &native_layer_norm_op) {
        results.mean = tn_detach(results.mean);
        results.rstd = tn_detach(results.rstd);
    }
    set_norm_results(call, results, statistic_shape, dtype);
}

const tn_op layer_norm_op = {
    SCHEMA("layer_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, float eps=1e-05, "
           "bool cudnn_enable=True) -> Tensor"),
    .compose = layer_norm_compose,
    AUTOCAST(KEEP, FLOAT32),
};

const tn_op native_layer_norm_op = {
    SCHEMA("native_layer_norm(Tensor input, int[] normalized_shape, Tensor? weight, Tensor? bias, float eps) "
           "-> (Tensor, Tensor, Tensor)"),
    .compose = layer_norm_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_layer_norm(tn_tensor *input, tn_dims normalized_shape, tn_tensor *weight, tn_tensor *bias) {
    return CALL(layer_norm_op, TENSOR(input), DIMS(&normalized_shape), TENSOR(weight), TENSOR(bias));
}

tn_tensor *tn_layer_norm_with(tn_tensor *input, tn_dims normalized_shape, tn_tensor *weight, tn_tensor *bias,
                              double eps) {
    return CALL(layer_norm_op, TENSOR(input), DIMS(&normalized_shape), TENSOR(weight), TENSOR(bias), FLOAT(eps));
}

/* As in PyTorch, it is the square that is averaged, and not the squared magnitude. */
static tn_tensor *complex_rms_norm(const struct norm *norm) {
    tn_dims dims = {norm->trailing, {0}};
    for (int64_t i = 0; i < dims.count; i++)
        dims.at[i] = -1 - i;
    tn_tensor *mean_square = tn_mean_dim(tn_mul(norm->input, norm->input), dims, true);
    tn_tensor *output = tn_mul(norm->input, tn_rsqrt(tn_add(mean_square, tn_float(norm->eps))));
    return norm->weight ? tn_mul(output, norm->weight) : output;
}

static void rms_norm_compose(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0);
    if (!check_dtype(call, input->dtype, INEXACT) || !check_normalized_shape(call))
        return;
    double epsilon = input->dtype == TN_FLOAT64 || input->dtype == TN_COMPLEX128 ? DBL_EPSILON : FLT_EPSILON;
    struct norm norm = {tn_arg_tensor(call, 0),
                        tn_arg_tensor(call, 2),
                        .trailing = tn_arg_dims(call, 1).count,
                        .groups = 1,
                        .uncentered = true,
                        .eps = arg_is_none(call, 3) ? epsilon : tn_arg_float(call, 3)};
    tn_tensor *output = tn_dtype_is_complex(input->dtype) ? complex_rms_norm(&norm) : standardize(norm).output;
    tn_set_result(call, 0, tn_contiguous_with(tn_to_dtype(output, input->dtype), tn_array_memory_format(input)));
}

const tn_op rms_norm_op = {
    SCHEMA("rms_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, float? eps=None) -> Tensor"),
    .compose = rms_norm_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_rms_norm(tn_tensor *input, tn_dims normalized_shape, tn_tensor *weight) {
    return CALL(rms_norm_op, TENSOR(input), DIMS(&normalized_shape), TENSOR(weight));
}

tn_tensor *tn_rms_norm_with(tn_tensor *input, tn_dims normalized_shape, tn_tensor *weight, double eps) {
    return CALL(rms_norm_op, TENSOR(input), DIMS(&normalized_shape), TENSOR(weight), FLOAT(eps));
}

/* ---- Group norm ---- */

/* The bias follows the weight, which is argument `weight`. */
static void normalize_groups(tn_op_call *call, int weight, int64_t groups, double eps) {
    const tn_array *input = tn_arg_array(call, 0);
    if (groups < 1 || input->shape[1] % groups != 0) {
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot divide the channels of %s into %lld groups",
                     array_shape_text(input).text, (long long)groups);
        return;
    }
    tn_dtype dtype = check_parameters(call, weight, 2, TN_DIMS(input->shape[1]));
    struct norm norm = {tn_arg_tensor(call, 0), tn_arg_tensor(call, weight), tn_arg_tensor(call, weight + 1),
                        .groups = groups, .eps = eps};
    set_norm_results(call, standardize(norm), TN_DIMS(input->shape[0], groups), dtype);
}

static void group_norm_compose(tn_op_call *call) {
    if (check_has_channels(call))
        normalize_groups(call, 2, tn_arg_int(call, 1), tn_arg_float(call, 4));
}

const tn_op group_norm_op = {
    SCHEMA("group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float eps=1e-05, "
           "bool cudnn_enabled=True) -> Tensor"),
    .compose = group_norm_compose,
    AUTOCAST(KEEP, FLOAT32),
};

static void native_group_norm_compose(tn_op_call *call) {
    if (!check_has_channels(call))
        return;
    tn_dims shape = tn_array_shape(tn_arg_array(call, 0));
    tn_dims given = TN_DIMS(tn_arg_int(call, 3), tn_arg_int(call, 4), tn_arg_int(call, 5));
    if (tn_dims_equal(given, TN_DIMS(shape.at[0], shape.at[1], dims_product(&shape, 2, shape.count))))
        normalize_groups(call, 1, tn_arg_int(call, 6), tn_arg_float(call, 7));
    else
        tn_call_fail(call, TN_ERROR_SHAPE, "N, C and HxW are %s, but the input is %s", tn_dims_text(given).text,
                     tn_dims_text(shape).text);
}

const tn_op native_group_norm_op = {
    SCHEMA("native_group_norm(Tensor input, Tensor? weight, Tensor? bias, int N, int C, int HxW, int group, float eps) "
           "-> (Tensor, Tensor, Tensor)"),
    .compose = native_group_norm_compose,
};

tn_tensor *tn_group_norm(tn_tensor *input, int64_t num_groups, tn_tensor *weight, tn_tensor *bias) {
    return CALL(group_norm_op, TENSOR(input), INT(num_groups), TENSOR(weight), TENSOR(bias));
}

tn_tensor *tn_group_norm_with(tn_tensor *input, int64_t num_groups, tn_tensor *weight, tn_tensor *bias, double eps) {
    return CALL(group_norm_op, TENSOR(input), INT(num_groups), TENSOR(weight), TENSOR(bias), FLOAT(eps));
}

/* ---- Local response norm ---- */

static void local_response_norm_compose(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0);
    tn_dims shape = tn_array_shape(input);
    int64_t size = tn_arg_int(call, 1);
    if (shape.count < 3)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected an input of [N, C, L, ...], but got %s", tn_dims_text(shape).text);
    else if (size < 1)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`size` must be positive, but is %lld", (long long)size);
    if (tn_error() || !check_dtype(call, input->dtype, REALS))
        return;
    tn_tensor *x = widened(tn_arg_tensor(call, 0)), *means = tn_mul(x, x);
    if (input->numel > 0) {
        tn_tensor *planes = tn_reshape(means, TN_DIMS(shape.at[0], 1, shape.at[1], -1));
        tn_dims window = TN_DIMS(size, 1), padding = TN_DIMS(size / 2, 0);
        planes = CALL(avg_pool2d_op, TENSOR(planes), DIMS(&window), INT(1), DIMS(&padding));
        means = tn_reshape(tn_narrow(planes, 2, 0, shape.at[1]), shape);
    }
    tn_tensor *base = tn_add(tn_mul(means, tn_float(tn_arg_float(call, 2))), tn_float(tn_arg_float(call, 4)));
    tn_set_result(call, 0, tn_to_dtype(tn_div(x, tn_pow(base, tn_float(tn_arg_float(call, 3)))), input->dtype));
}

const tn_op local_response_norm_op = {
    SCHEMA("local_response_norm(Tensor input, int size, float alpha=0.0001, float beta=0.75, float k=1) -> Tensor"),
    .compose = local_response_norm_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_local_response_norm(tn_tensor *input, int64_t size) {
    return CALL(local_response_norm_op, TENSOR(input), INT(size));
}

tn_tensor *tn_local_response_norm_with(tn_tensor *input, int64_t size, double alpha, double beta, double k) {
    return CALL(local_response_norm_op, TENSOR(input), INT(size), FLOAT(alpha), FLOAT(beta), FLOAT(k));
}
