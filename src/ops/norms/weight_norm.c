/* Weight norm, which gives each slice of a direction its own length. */
#include "ops/ops.h"

/* As in ATen, a `dim` of -1 takes the norm of the whole. */
static void weight_norm_compose(tn_op_call *call) {
    const tn_array *v = tn_arg_array(call, 0);
    bool whole = tn_arg_int(call, 2) == -1;
    int64_t kept = whole ? -1 : arg_existing_dim(call, 2);
    if (!check_dtype(call, v->dtype, REALS) || !check_same_dtype(call, 0, 1))
        return;
    tn_dims others = TN_NO_DIMS;
    for (int64_t d = 0; d < v->ndim; d++)
        if (d != kept)
            others.at[others.count++] = d;
    tn_tensor *direction = widened(tn_arg_tensor(call, 0));
    tn_tensor *norms = others.count > 0 ? tn_linalg_vector_norm(direction, 2, others, true) : tn_abs(direction);
    tn_set_result(call, 0, tn_to_dtype(tn_mul(direction, tn_div(widened(tn_arg_tensor(call, 1)), norms)), v->dtype));
}

const tn_op weight_norm_op = {
    SCHEMA("_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor"),
    .compose = weight_norm_compose,
};
