/* Reading and adding slices at the positions that a tensor holds. */
#include "ops/ops.h"

/* Checks (self, dim, index) in arguments 0 to 2, and gives the shape of the slices that they name. */
static bool selected_shape(tn_op_call *call, tn_dims *shape) {
    const tn_array *self = tn_arg_array(call, 0), *index = tn_arg_array(call, 2);
    if (index->dtype != TN_INT64 && index->dtype != TN_INT32)
        tn_call_fail(call, TN_ERROR_DTYPE, "`index` must be int64 or int32, but is %s", tn_dtype_name(index->dtype));
    else if (index->ndim > 1 || (self->ndim == 0 && index->numel != 1))
        tn_call_fail(call, TN_ERROR_SHAPE, "an index of shape %s cannot name slices of %s",
                     array_shape_text(index).text, array_shape_text(self).text);
    int64_t dim = tn_arg_dim(call, 1, self->ndim);
    if (dim < 0)
        return false;
    *shape = tn_array_shape(self);
    shape->at[dim] = index->numel;
    tn_require_arg(call, 2, TN_INT64, TN_CONTIGUOUS_FORMAT);
    return true;
}

static void index_select_shape(tn_op_call *call) {
    tn_dims shape;
    if (selected_shape(call, &shape))
        tn_define_result(call, 0, tn_arg_array(call, 0)->dtype, shape, TN_CONTIGUOUS_FORMAT);
}

static void index_select_derivative(tn_backward_step *step) {
    tn_tensor *grad = zeros_for_self(step);
    tn_index_add_(grad, tn_saved_int(step, 1), tn_saved_arg(step, 2), tn_result_grad(step, 0));
    tn_set_arg_grad(step, 0, grad);
}

const tn_op index_select_op = {
    SCHEMA("index_select(Tensor self, int dim, Tensor index) -> Tensor"),
    .shape = index_select_shape,
    .derivative = index_select_derivative,
    .saves = {TN_SAVE_ARG(2)},
};

tn_tensor *tn_index_select(tn_tensor *self, int64_t dim, tn_tensor *index) {
    return CALL(index_select_op, TENSOR(self), INT(dim), TENSOR(index));
}

/* ---- index_add ---- */

static void index_add_in_place_shape(tn_op_call *call) {
    tn_dims shape;
    if (!selected_shape(call, &shape) || !check_same_dtype(call, 0, 3) || !check_shape(call, 3, "a source", shape))
        return;
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    tn_require_arg(call, 0, dtype, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, 3, dtype, TN_CONTIGUOUS_FORMAT);
    tn_set_call_dtype(call, dtype);
}

const tn_op index_add_in_place_op = {
    SCHEMA("_index_add_(Tensor(a!) self, int dim, Tensor index, Tensor source) -> ()"),
    .shape = index_add_in_place_shape,
};

static void index_add_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    index_add_in_place_shape(call);
    check_number_fits(call, tn_arg_array(call, 4), self->dtype);
    tn_define_result(call, 0, self->dtype, tn_array_shape(self), TN_CONTIGUOUS_FORMAT);
    tn_skip_kernels(call);
}

static void index_add_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0), *source = tn_arg_tensor(call, 3), *result = tn_call_output(call, 0);
    if (!result || tn_tensor_id(result) != tn_tensor_id(self))
        result = tn_clone_with(self, TN_CONTIGUOUS_FORMAT);
    tn_complex128 alpha = tn_array_complex(tn_arg_array(call, 4));
    if (alpha.real != 1 || alpha.imag != 0)
        source = tn_to_dtype(tn_mul(source, tn_arg_tensor(call, 4)), tn_tensor_dtype(self));
    tn_call(&index_add_in_place_op,
            TN_ARGS(TENSOR(result), tn_arg_value(call, 1), TENSOR(tn_arg_tensor(call, 2)), TENSOR(source)), NULL, 0);
    tn_set_result(call, 0, result);
}

static void index_add_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_set_arg_grad(step, 0, grad);
    if (!tn_needs_grad(step, 3))
        return;
    grad = tn_index_select(grad, tn_saved_int(step, 1), tn_saved_arg(step, 2));
    tn_set_arg_grad(step, 3, tn_saved_float(step, 4) == 1 ? grad : tn_mul(grad, tn_conj(tn_saved_arg(step, 4))));
}

const tn_op index_add_op = {
    SCHEMA("index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor"),
    .shape = index_add_shape,
    .compose = index_add_compose,
    .derivative = index_add_derivative,
    .saves = {[3] = TN_SAVE_ARG(2)},
};

tn_tensor *tn_index_add(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source) {
    return CALL(index_add_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(source));
}

tn_status tn_index_add_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source) {
    return CALL_IN_PLACE(index_add_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(source));
}
