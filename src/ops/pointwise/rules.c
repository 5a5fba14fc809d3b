/* Defines the functions of pointwise.h. */
#include "ops/pointwise/pointwise.h"

/* ---- Shape rules ---- */

void function_shape(tn_op_call *call) {
    define_inexact(call, 1, ANY_DTYPE);
}

void real_function_shape(tn_op_call *call) {
    define_inexact(call, 1, ORDERED);
}

void real_pair_shape(tn_op_call *call) {
    define_inexact(call, 2, ORDERED);
}

void define_with_real_scalars(tn_op_call *call, int tensors, enum dtype_set allowed) {
    tn_dtype dtype = define_promoted(call, tensors, allowed);
    for (int arg = tensors; dtype && arg < tn_arg_count(call); arg++)
        if (check_dtype(call, tn_arg_array(call, arg)->dtype, ORDERED) && !dtype_is_inexact(dtype))
            check_number_fits(call, tn_arg_array(call, arg), dtype);
}

void activation_shape(tn_op_call *call) {
    define_with_real_scalars(call, 1, REALS);
}

void activation_backward_shape(tn_op_call *call) {
    define_with_real_scalars(call, 2, REALS);
}

void define_truth(tn_op_call *call, int count, tn_dtype dtype) {
    tn_define_pointwise_result(call, TN_BOOL, count);
    tn_set_call_dtype(call, dtype);
}

bool check_operands_alike(const tn_op_call *call) {
    return tn_arg_is_number(call, 0) || tn_arg_is_number(call, 1) || check_same_dtype(call, 0, 1);
}

/* ---- Composed ops ---- */

void set_narrowed(tn_op_call *call, tn_tensor *wide) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    tn_set_result(call, 0, compute_dtype(dtype) == dtype ? wide : tn_to_dtype(wide, dtype));
}

void set_promoted(tn_op_call *call, int count, tn_tensor *result) {
    tn_set_result(call, 0, tn_to_dtype(result, tn_promote_args(call, 0, count)));
}

/* ---- Derivatives ---- */

void chain_times(tn_backward_step *step, tn_tensor *slope) {
    tn_set_arg_grad(step, 0, tn_mul(tn_result_grad(step, 0), tn_conj(slope)));
}

void chain_over(tn_backward_step *step, tn_tensor *run) {
    tn_set_arg_grad(step, 0, tn_div(tn_result_grad(step, 0), tn_conj(run)));
}

void chain_through(tn_backward_step *step, const tn_op *backward) {
    tn_set_arg_grad(step, 0, CALL(*backward, TENSOR(tn_result_grad(step, 0)), TENSOR(tn_saved_arg(step, 0))));
}

void zero_gradients(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, NULL);
    tn_set_arg_grad(step, 1, NULL);
}

tn_tensor *saved_wide(tn_backward_step *step, int arg) {
    return tn_to_dtype(tn_saved_arg(step, arg), compute_dtype(tn_tensor_dtype(tn_result_grad(step, 0))));
}
