/* What the ops that sort, search and count share. */
#ifndef OPS_ORDER_ORDER_H
#define OPS_ORDER_ORDER_H

#include "ops/ops.h"

/* True at the first element along `dim`, and wherever one differs from the one before it. */
tn_tensor *run_starts(tn_tensor *tensor, int64_t dim);
/* A Tensor argument, which may be a number, in this dtype and on the call's device. */
tn_tensor *arg_on_device(tn_op_call *call, int arg, tn_dtype dtype);

#endif
