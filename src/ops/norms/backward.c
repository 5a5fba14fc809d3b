/* ATen's ops for the gradients of layer norm and group norm, which an exported training graph calls. A gradient that
   `output_mask` leaves out is empty. */
#include "ops/ops.h"

enum { GRAD, INPUT };

/* The tensors are [samples, groups, channels, positions], and the first two pick a statistic. A layer norm has one
   group and one position. */
struct normalization {
    tn_dims shape;
    int mean_arg, weight_arg, mask_arg; /* `rstd` follows the mean */
    tn_dims parameter_shape;
};

static tn_tensor *reshaped_arg(tn_op_call *call, int arg, tn_dims shape) {
    tn_tensor *tensor = tn_arg_tensor(call, arg);
    return tensor ? tn_reshape(widened(tensor), shape) : NULL;
}

static void set_gradient(tn_op_call *call, int index, tn_tensor *gradient, tn_dims shape) {
    tn_dtype dtype = tn_arg_array(call, INPUT)->dtype;
    tn_set_result(call, index,
                  gradient ? tn_to_dtype(tn_reshape(gradient, shape), dtype)
                           : tn_zeros(TN_DIMS(0), dtype, tn_call_device(call)));
}

/* With z = (x - mean) * rstd and dz = dy * weight: dx = rstd * (dz - mean(dz) - z * mean(dz * z)). */
static void set_gradients(tn_op_call *call, const struct normalization *norm) {
    const tn_array *input = tn_arg_array(call, INPUT);
    if (!check_dtype(call, input->dtype, REALS) || !check_same_dtype(call, INPUT, GRAD) ||
        !check_shape(call, GRAD, "a gradient", tn_array_shape(input)) ||
        !check_shape(call, norm->weight_arg, "a weight", norm->parameter_shape))
        return;
    const int64_t *sizes = norm->shape.at;
    tn_dims statistic = TN_DIMS(sizes[0], sizes[1], 1, 1), within = TN_DIMS(2, 3), across = TN_DIMS(0, 3);
    tn_tensor *dy = reshaped_arg(call, GRAD, norm->shape), *rstd = reshaped_arg(call, norm->mean_arg + 1, statistic);
    tn_tensor *z =
        tn_mul(tn_sub(reshaped_arg(call, INPUT, norm->shape), reshaped_arg(call, norm->mean_arg, statistic)), rstd);
    tn_tensor *weight = reshaped_arg(call, norm->weight_arg, TN_DIMS(sizes[1], sizes[2], 1)), *dx = NULL;
    tn_dims mask = tn_arg_dims(call, norm->mask_arg);
    if (mask.count > 0 && mask.at[0]) {
        tn_tensor *dz = weight ? tn_mul(dy, weight) : dy;
        tn_tensor *along_z = tn_mul(z, tn_mean_dim(tn_mul(dz, z), within, true));
        dx = tn_mul(rstd, tn_sub(tn_sub(dz, tn_mean_dim(dz, within, true)), along_z));
    }
    set_gradient(call, 0, dx, tn_array_shape(input));
    set_gradient(call, 1, mask.count > 0 && mask.at[1] ? tn_sum_dim(tn_mul(dy, z), across, false) : NULL,
                 norm->parameter_shape);
    set_gradient(call, 2, mask.count > 0 && mask.at[2] ? tn_sum_dim(dy, across, false) : NULL, norm->parameter_shape);
}

static void layer_norm_backward_compose(tn_op_call *call) {
    tn_dims shape = tn_array_shape(tn_arg_array(call, INPUT)), normalized = tn_arg_dims(call, 2);
    int64_t leading = shape.count - normalized.count;
    if (leading < 0 || !tn_dims_equal(tn_dims_from(shape.at + leading, normalized.count), normalized)) {
        tn_call_fail(call, TN_ERROR_SHAPE, "an input of shape %s does not end in %s", tn_dims_text(shape).text,
                     tn_dims_text(normalized).text);
        return;
    }
    tn_dims split = TN_DIMS(dims_product(&shape, 0, leading), 1, dims_product(&shape, leading, shape.count), 1);
    set_gradients(call, &(struct normalization){split, 3, 5, 7, normalized});
}

const tn_op native_layer_norm_backward_op = {
    SCHEMA(
        "native_layer_norm_backward(Tensor grad_out, Tensor input, int[] normalized_shape, Tensor mean, Tensor rstd, "
        "Tensor? weight, Tensor? bias, int[3] output_mask) -> (Tensor, Tensor, Tensor)"),
    .compose = layer_norm_backward_compose,
};

static void group_norm_backward_compose(tn_op_call *call) {
    int64_t channels = tn_arg_int(call, 6), groups = tn_arg_int(call, 8);
    if (groups < 1 || channels % groups != 0) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot split %lld channels into %lld groups", (long long)channels,
                     (long long)groups);
        return;
    }
    tn_dims split = TN_DIMS(tn_arg_int(call, 5), groups, channels / groups, tn_arg_int(call, 7));
    set_gradients(call, &(struct normalization){split, 2, 4, 9, TN_DIMS(channels)});
}

const tn_op native_group_norm_backward_op = {
    SCHEMA("native_group_norm_backward(Tensor grad_out, Tensor input, Tensor mean, Tensor rstd, Tensor? weight, int N, "
           "int C, int HxW, int group, int[3] output_mask) -> (Tensor, Tensor, Tensor)"),
    .compose = group_norm_backward_compose,
};
