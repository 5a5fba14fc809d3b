/* The product of elements. */
#include "ops/reduce/reduce.h"

static void prod_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dtype dtype = arg_dtype(call, 3, summed_dtype(self->dtype));
    tn_dims dims = TN_DIMS(tn_arg_dim(call, 1, self->ndim));
    if (dims.at[0] < 0)
        return;
    if (dtype != summed_dtype(self->dtype))
        tn_require_arg(call, 0, dtype, TN_PRESERVE_FORMAT);
    tn_define_result(call, 0, dtype, reduced_shape(self, &dims, tn_arg_int(call, 2)), TN_CONTIGUOUS_FORMAT);
}

/* The product of all the others, found without dividing. */
static void prod_derivative(tn_backward_step *step) {
    int64_t dim = tn_saved_int(step, 1);
    tn_tensor *grad = keep_dims(step, tn_result_grad(step, 0), TN_DIMS(dim));
    tn_tensor *x = widened(tn_to_dtype(tn_saved_arg(step, 0), tn_tensor_dtype(grad)));
    tn_tensor *after = tn_flip(products_before(tn_flip(x, TN_DIMS(dim)), dim), TN_DIMS(dim));
    tn_set_arg_grad(step, 0, tn_mul(grad, tn_conj(tn_mul(products_before(x, dim), after))));
}

const tn_op prod_dim_op = {
    SCHEMA("prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .shape = prod_shape,
    .derivative = prod_derivative,
    .saves = {TN_SAVE_ARG(0)},
    AUTOCAST(FLOAT32, FLOAT32_RESULT),
    .batch = batch_along_dim,
};

static void prod_compose(tn_op_call *call) {
    tn_tensor *flat = tn_flatten(tn_arg_tensor(call, 0), 0, -1);
    FORWARD(call, prod_dim_op, TENSOR(flat), INT(0), BOOL(false), tn_arg_value(call, 1));
}

const tn_op prod_op = {
    SCHEMA("prod(Tensor self, *, ScalarType? dtype=None) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .compose = prod_compose,
    AUTOCAST(FLOAT32, FLOAT32_RESULT),
};

tn_tensor *tn_prod(tn_tensor *self) {
    return CALL(prod_op, TENSOR(self));
}

tn_tensor *tn_prod_dim(tn_tensor *self, int64_t dim, bool keepdim) {
    return CALL(prod_dim_op, TENSOR(self), INT(dim), BOOL(keepdim));
}

tn_tensor *tn_prod_with(tn_tensor *self, int64_t dim, bool keepdim, tn_dtype dtype) {
    return CALL(prod_dim_op, TENSOR(self), INT(dim), BOOL(keepdim), INT(dtype));
}
