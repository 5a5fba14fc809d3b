/* What the losses share. */
#ifndef OPS_LOSSES_LOSSES_H
#define OPS_LOSSES_LOSSES_H

#include "ops/ops.h"

/* Whether an int argument is none, mean or sum, and no error is pending. */
bool check_reduction(const tn_op_call *call, int arg);
/* Whether an argument holds classes, as int64 or uint8, and no error is pending. */
bool check_classes(const tn_op_call *call, int arg);
/* The dtype that the first `count` arguments promote to; or TN_DTYPE_AUTO, with an error, if it is not real or the
   reduction is bad. */
tn_dtype loss_dtype(const tn_op_call *call, int count, int reduction_arg);
/* An argument in the dtype that a loss of `dtype` is computed in. None gives NULL. */
tn_tensor *loss_operand(tn_op_call *call, int arg, tn_dtype dtype);

tn_tensor *reduce_losses(tn_tensor *losses, int64_t reduction);
/* Sets the result to the losses, reduced as the argument says, in `dtype`. */
void set_loss(tn_op_call *call, tn_tensor *losses, int reduction_arg, tn_dtype dtype);

#endif
