/* Products and lookups in which only the weight is quantized. */
#include "ops/quantized/quantized.h"

static bool check_matrix(const tn_op_call *call, int weight_arg, int scale_arg) {
    const tn_array *weight = tn_arg_array(call, weight_arg);
    if (weight->ndim != 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "the weight must be a matrix, but is %s", array_shape_text(weight).text);
    return check_int8_weight(call, weight_arg) && check_dtype(call, tn_arg_array(call, scale_arg)->dtype, REALS) &&
           check_scale(call, scale_arg, weight->shape[0]);
}

/* ---- Products ---- */

enum { WEIGHT = 1, SCALE, BIAS };

static void linear_shape(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0), *weight = tn_arg_array(call, WEIGHT);
    if (!check_dtype(call, input->dtype, REALS) || !check_matrix(call, WEIGHT, SCALE) ||
        !check_shape(call, BIAS, "a bias", TN_DIMS(weight->shape[0])) ||
        (!arg_is_none(call, BIAS) && !check_dtype(call, tn_arg_array(call, BIAS)->dtype, REALS)))
        return;
    tn_dims shape = tn_array_shape(input);
    if (shape.count == 0 || shape.at[shape.count - 1] != weight->shape[1]) {
        tn_call_fail(call, TN_ERROR_SHAPE, "an input of shape %s does not fit a weight of shape %s",
                     array_shape_text(input).text, array_shape_text(weight).text);
        return;
    }
    shape.at[shape.count - 1] = weight->shape[0];
    if (input->dtype != TN_FLOAT32 || is_reference_engine())
        tn_skip_kernels(call);
    tn_require_arg(call, 0, TN_FLOAT32, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, WEIGHT, TN_INT8, TN_CONTIGUOUS_FORMAT);
    require_scales(call, SCALE);
    tn_require_arg(call, BIAS, TN_FLOAT32, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, input->dtype, shape, TN_CONTIGUOUS_FORMAT);
}

static void linear_compose(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype, wide = compute_dtype(dtype);
    tn_tensor *input = tn_arg_tensor(call, 0), *weight = tn_arg_tensor(call, WEIGHT);
    tn_tensor *scale = tn_arg_tensor(call, SCALE), *bias = tn_arg_tensor(call, BIAS);
    if (wide != dtype) {
        tn_set_result(call, 0, tn_to_dtype(tn_weight_only_linear(widened(input), weight, scale, bias), dtype));
        return;
    }
    tn_tensor *sums = tn_linear(input, tn_to_dtype(weight, dtype), NULL);
    tn_tensor *result =
        tn_mul(sums, tn_reshape(tn_to_dtype(scale, dtype), tn_numel(scale) == 1 ? TN_NO_DIMS : tn_shape(scale)));
    tn_set_result(call, 0, bias ? tn_add(result, tn_to_dtype(bias, dtype)) : result);
}

const tn_op weight_only_linear_op = {
    SCHEMA("weight_only_linear(Tensor input, Tensor weight, Tensor weight_scale, Tensor? bias=None) -> Tensor"),
    .aliases = "_weight_int8pack_mm",
    .tags = TN_OP_MIXES_DEVICES,
    .shape = linear_shape,
    .compose = linear_compose,
};

tn_tensor *tn_weight_only_linear(tn_tensor *input, tn_tensor *weight, tn_tensor *weight_scale, tn_tensor *bias) {
    return CALL(weight_only_linear_op, TENSOR(input), TENSOR(weight), TENSOR(weight_scale), TENSOR(bias));
}

/* ---- Lookups ---- */

static void embedding_compose(tn_op_call *call) {
    if (!check_matrix(call, 0, 2))
        return;
    tn_tensor *indices = tn_arg_tensor(call, 1), *scale = tn_arg_tensor(call, 2);
    tn_dtype dtype = tn_arg_is_number(call, 2) ? TN_FLOAT32 : tn_arg_array(call, 2)->dtype;
    tn_tensor *rows = tn_to_dtype(tn_embedding(indices, tn_arg_tensor(call, 0)), dtype);
    scale = tn_numel(scale) == 1 ? tn_reshape(scale, TN_NO_DIMS) : tn_embedding(indices, tn_unsqueeze(scale, 1));
    tn_set_result(call, 0, tn_mul(rows, scale));
}

const tn_op weight_only_embedding_op = {
    SCHEMA("weight_only_embedding(Tensor weight, Tensor indices, Tensor weight_scale) -> Tensor"),
    .compose = embedding_compose,
};

tn_tensor *tn_weight_only_embedding(tn_tensor *input, tn_tensor *weight, tn_tensor *weight_scale) {
    return CALL(weight_only_embedding_op, TENSOR(weight), TENSOR(input), TENSOR(weight_scale));
}
