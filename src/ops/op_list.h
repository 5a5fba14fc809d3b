/* The built-in ops, by the names of their descriptors. The includer defines OP. */
#include "ops/attention/op_list.h"
#include "ops/fft/op_list.h"
#include "ops/fused/op_list.h"
#include "ops/index/op_list.h"
#include "ops/linalg/op_list.h"
#include "ops/losses/op_list.h"
#include "ops/norms/op_list.h"
#include "ops/order/op_list.h"
#include "ops/pointwise/op_list.h"
#include "ops/products/op_list.h"
#include "ops/quantized/op_list.h"
#include "ops/random/op_list.h"
#include "ops/recurrent/op_list.h"
#include "ops/reduce/op_list.h"
#include "ops/resample/op_list.h"
#include "ops/shape/op_list.h"
#include "ops/special/op_list.h"
#include "ops/windows/op_list.h"

/* checks.c */
OP(assert_async_op)

/* loss_scaling.c */
OP(unscale_op)
OP(update_scale_op)

/* optimizer_steps.c */
OP(optimizer_step_op)
