/* A size as a number, for programs whose shapes are not fixed. */
#include "ops/ops.h"

static void sym_size_compose(tn_op_call *call) {
    int64_t dim = arg_existing_dim(call, 1);
    if (dim >= 0)
        tn_set_result(call, 0, tn_int(tn_arg_array(call, 0)->shape[dim]));
}

const tn_op sym_size_op = {
    SCHEMA("sym_size.int(Tensor self, int dim) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = sym_size_compose,
};
