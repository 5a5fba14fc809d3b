/* Whether all or any elements are not zero, and how many. */
#include "ops/reduce/reduce.h"

static tn_tensor *truth_of(tn_op_call *call) {
    return tn_to_dtype(tn_arg_tensor(call, 0), TN_BOOL);
}

/* All is the smallest truth, and any the largest. Only an empty list of dimensions reduces none. */
static void find_truth(tn_op_call *call, bool all) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dtype dtype = self->dtype == TN_UINT8 ? TN_UINT8 : TN_BOOL;
    tn_dims dims = tn_arg_dims(call, 1);
    bool keepdim = tn_arg_int(call, 2);
    if (dims.count == 0 && !arg_is_none(call, 1))
        tn_set_result(call, 0, tn_to_dtype(tn_ne(tn_arg_tensor(call, 0), tn_int(0)), dtype));
    else if (!list_reduced_dims(call, &dims, self->ndim))
        return;
    else if (self->numel == 0)
        tn_set_result(call, 0, tn_full(reduced_shape(self, &dims, keepdim), tn_bool(all), dtype, self->device));
    else
        tn_set_result(call, 0, tn_to_dtype((all ? tn_amin : tn_amax)(truth_of(call), dims, keepdim), dtype));
}

static void all_compose(tn_op_call *call) {
    find_truth(call, true);
}

const tn_op all_op = {
    SCHEMA("all.dims(Tensor self, int[1]? dim=None, bool keepdim=False) -> Tensor"),
    .aliases = "all all.dim",
    .tags = TN_OP_REDUCTION | TN_OP_NO_GRADIENT,
    .compose = all_compose,
};

tn_tensor *tn_all(tn_tensor *self) {
    return CALL(all_op, TENSOR(self));
}

tn_tensor *tn_all_dim(tn_tensor *self, tn_dims dims, bool keepdim) {
    return CALL(all_op, TENSOR(self), dims_or_all(&dims), BOOL(keepdim));
}

static void any_compose(tn_op_call *call) {
    find_truth(call, false);
}

const tn_op any_op = {
    SCHEMA("any.dims(Tensor self, int[1]? dim=None, bool keepdim=False) -> Tensor"),
    .aliases = "any any.dim",
    .tags = TN_OP_REDUCTION | TN_OP_NO_GRADIENT,
    .compose = any_compose,
};

tn_tensor *tn_any(tn_tensor *self) {
    return CALL(any_op, TENSOR(self));
}

tn_tensor *tn_any_dim(tn_tensor *self, tn_dims dims, bool keepdim) {
    return CALL(any_op, TENSOR(self), dims_or_all(&dims), BOOL(keepdim));
}

static void count_nonzero_compose(tn_op_call *call) {
    FORWARD(call, sum_dim_op, TENSOR(truth_of(call)), tn_arg_value(call, 1));
}

const tn_op count_nonzero_op = {
    SCHEMA("count_nonzero(Tensor self, int[1]? dim=None) -> Tensor"),
    .aliases = "count_nonzero.dim_IntList",
    .tags = TN_OP_REDUCTION | TN_OP_NO_GRADIENT,
    .compose = count_nonzero_compose,
};

tn_tensor *tn_count_nonzero(tn_tensor *self) {
    return CALL(count_nonzero_op, TENSOR(self));
}

tn_tensor *tn_count_nonzero_dim(tn_tensor *self, tn_dims dims) {
    return CALL(count_nonzero_op, TENSOR(self), DIMS(&dims));
}
