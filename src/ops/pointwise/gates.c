/* Activations that work along a dimension. */
#include "ops/pointwise/pointwise.h"

#include <float.h>

static void glu_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t dim = check_dtype(call, self->dtype, REALS) ? arg_existing_dim(call, 1) : -1;
    if (dim < 0)
        return;
    int64_t size = self->shape[dim];
    if (size % 2 != 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot halve dimension %lld of shape %s", (long long)dim,
                     array_shape_text(self).text);
    tn_list *halves = tn_split_with_sizes(tn_arg_tensor(call, 0), TN_DIMS(size / 2, size / 2), dim);
    FORWARD(call, mul_op, TENSOR(tn_list_get(halves, 0)), TENSOR(tn_sigmoid(tn_list_get(halves, 1))));
}

const tn_op glu_op = {
    SCHEMA("glu(Tensor self, int dim=-1) -> Tensor"),
    .compose = glu_compose,
};

tn_tensor *tn_glu(tn_tensor *input, int64_t dim) {
    return CALL(glu_op, TENSOR(input), INT(dim));
}

static void softmin_compose(tn_op_call *call) {
    tn_dtype dtype = arg_dtype(call, 2, tn_arg_array(call, 0)->dtype);
    if (check_dtype(call, dtype, REALS) && tn_arg_dim(call, 1, tn_arg_array(call, 0)->ndim) >= 0)
        FORWARD(call, softmax_op, TENSOR(tn_neg(tn_to_dtype(tn_arg_tensor(call, 0), dtype))), tn_arg_value(call, 1));
}

const tn_op softmin_op = {
    SCHEMA("softmin(Tensor self, int dim, ScalarType? dtype=None) -> Tensor"),
    .compose = softmin_compose,
    AUTOCAST(KEEP, FLOAT32_RESULT),
};

tn_tensor *tn_softmin(tn_tensor *input, int64_t dim) {
    return CALL(softmin_op, TENSOR(input), INT(dim));
}

/* One-hot at the largest along `dim`, with the gradient of `soft`. */
static tn_tensor *straight_through(tn_tensor *soft, int64_t dim) {
    const tn_array *array = array_of(soft, "gumbel_softmax");
    if (!array || array->numel == 0)
        return soft;
    tn_tensor *positions = positions_along(size_along(array, dim), dim, array->ndim, array->device);
    return tn_add(tn_sub(soft, tn_detach(soft)), tn_eq(positions, tn_argmax(soft, dim, true)));
}

static void gumbel_softmax_compose(tn_op_call *call) {
    const tn_array *logits = tn_arg_array(call, 0);
    int64_t dim = check_dtype(call, logits->dtype, REALS) ? tn_arg_dim(call, 3, logits->ndim) : -1;
    if (dim < 0)
        return;
    tn_tensor *uniform = new_like(call, compute_dtype(logits->dtype), logits->device, TN_PRESERVE_FORMAT);
    tn_uniform_(uniform, FLT_MIN, 1, NULL);
    tn_tensor *noisy = tn_sub(widened(tn_arg_tensor(call, 0)), tn_log(tn_neg(tn_log(uniform))));
    tn_tensor *soft = tn_softmax(tn_div(noisy, tn_float(tn_arg_float(call, 1))), dim);
    set_narrowed(call, tn_arg_int(call, 2) ? straight_through(soft, dim) : soft);
}

const tn_op gumbel_softmax_op = {
    SCHEMA("gumbel_softmax(Tensor logits, float tau=1, bool hard=False, int dim=-1) -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = gumbel_softmax_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_gumbel_softmax(tn_tensor *logits, double tau, bool hard, int64_t dim) {
    return CALL(gumbel_softmax_op, TENSOR(logits), FLOAT(tau), BOOL(hard), INT(dim));
}
