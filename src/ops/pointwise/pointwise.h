/* The shape rules and the parts of derivatives that several files of pointwise ops use. */
#ifndef OPS_POINTWISE_POINTWISE_H
#define OPS_POINTWISE_POINTWISE_H

#include "ops/ops.h"

#include <math.h>

#define BOTH_OPERANDS (TN_SAVE_ARG(0) | TN_SAVE_ARG(1))
#define ALL_OPERANDS (BOTH_OPERANDS | TN_SAVE_ARG(2))

/* The constants with which SELU keeps a mean of 0 and a variance of 1 (Klambauer and others, 2017). */
#define SELU_ALPHA 1.6732632423543772848
#define SELU_SCALE 1.0507009873554804934

/* Functions of one and of two operands, where bool and the integers give float32. */
void function_shape(tn_op_call *call);
void real_function_shape(tn_op_call *call);
void real_pair_shape(tn_op_call *call);
/* The first `tensors` arguments promote. The Scalars after them must not be complex, and must fit an integer dtype. */
void define_with_real_scalars(tn_op_call *call, int tensors, enum dtype_set allowed);
/* An activation of one tensor, and its backward op of two. */
void activation_shape(tn_op_call *call);
void activation_backward_shape(tn_op_call *call);
/* A bool for each element of the first `count` arguments, which are computed in `dtype`. */
void define_truth(tn_op_call *call, int count, tn_dtype dtype);
/* Whether the first two arguments have one dtype. A number goes with any. */
bool check_operands_alike(const tn_op_call *call);
/* Sets a result that was computed from argument 0, widened. If that is a 16-bit real, so is the result. */
void set_narrowed(tn_op_call *call, tn_tensor *wide);
/* Sets a result in the dtype that the first `count` arguments promote to, as the op's kernel gives it. */
void set_promoted(tn_op_call *call, int count, tn_tensor *result);

/* The chain rule for a holomorphic function with this slope, and with a slope of 1 / `run`. */
void chain_times(tn_backward_step *step, tn_tensor *slope);
void chain_over(tn_backward_step *step, tn_tensor *run);
/* The derivative of an op whose backward op takes (grad, input). */
void chain_through(tn_backward_step *step, const tn_op *backward);
/* The derivative of an op of two operands that is flat between its steps. */
void zero_gradients(tn_backward_step *step);
/* A saved operand in the compute_dtype of the result, for a slope that takes several ops. */
tn_tensor *saved_wide(tn_backward_step *step, int arg);

#endif
