/* Finding, reading and writing the elements that a mask picks. */
#include "ops/checks.h"
#include "ops/index/index.h"

/* ---- Finding ---- */

static void list_nonzero_shape(tn_op_call *call) {
    tn_require_arg(call, 0, TN_BOOL, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, TN_INT64, TN_DIMS(tn_arg_array(call, 0)->ndim, tn_arg_int(call, 1)),
                     TN_CONTIGUOUS_FORMAT);
}

const tn_op list_nonzero_op = {
    SCHEMA("_nonzero(Tensor self, int size, int fill_value=-1) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .shape = list_nonzero_shape,
};

tn_tensor *nonzero_coordinates(tn_tensor *self) {
    tn_tensor *mask = tn_to_dtype(self, TN_BOOL);
    return CALL(list_nonzero_op, TENSOR(mask), INT(tn_item_int(tn_sum(mask))));
}

static void nonzero_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_detach(tn_t(nonzero_coordinates(tn_arg_tensor(call, 0)))));
}

const tn_op nonzero_op = {
    SCHEMA("nonzero(Tensor self) -> Tensor"),
    .aliases = "argwhere",
    .tags = TN_OP_NO_GRADIENT | TN_OP_DYNAMIC_SHAPE,
    .compose = nonzero_compose,
};

tn_tensor *tn_nonzero(tn_tensor *self) {
    return CALL(nonzero_op, TENSOR(self));
}

tn_tensor *tn_argwhere(tn_tensor *self) {
    return tn_nonzero(self);
}

static void nonzero_numpy_compose(tn_op_call *call) {
    tn_set_list_result(call, tn_unbind(nonzero_coordinates(at_least(tn_arg_tensor(call, 0), 1)), 0));
}

const tn_op nonzero_numpy_op = {
    SCHEMA("nonzero_numpy(Tensor self) -> Tensor[]"),
    .aliases = "where",
    .tags = TN_OP_NO_GRADIENT | TN_OP_DYNAMIC_SHAPE,
    .compose = nonzero_numpy_compose,
};

tn_list *tn_nonzero_numpy(tn_tensor *self) {
    return call_for_list(&nonzero_numpy_op, TN_ARGS(TENSOR(self)));
}

static void nonzero_static_compose(tn_op_call *call) {
    if (tn_arg_int(call, 1) < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "the size %lld is negative", (long long)tn_arg_int(call, 1));
    tn_tensor *coordinates =
        CALL(list_nonzero_op, TENSOR(tn_arg_tensor(call, 0)), tn_arg_value(call, 1), tn_arg_value(call, 2));
    tn_set_result(call, 0, tn_clone_with(tn_t(coordinates), TN_CONTIGUOUS_FORMAT));
}

const tn_op nonzero_static_op = {
    SCHEMA("nonzero_static(Tensor self, *, int size, int fill_value=-1) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = nonzero_static_compose,
};

tn_tensor *tn_nonzero_static(tn_tensor *self, int64_t size, int64_t fill_value) {
    return CALL(nonzero_static_op, TENSOR(self), INT(size), INT(fill_value));
}

/* ---- Reading and writing ---- */

/* Checks (self, mask) in arguments 0 and 1, and gives the shape that they broadcast to. */
static bool check_mask(const tn_op_call *call, tn_dims *shape) {
    const tn_array *mask = tn_arg_array(call, 1);
    *shape = tn_array_shape(tn_arg_array(call, 0));
    if (mask->dtype != TN_BOOL)
        tn_call_fail(call, TN_ERROR_DTYPE, "`mask` must be bool, but is %s", tn_dtype_name(mask->dtype));
    return mask->dtype == TN_BOOL && broadcast_with(call, shape, mask);
}

static tn_tensor *flat_broadcast(tn_tensor *tensor, tn_dims shape) {
    return flattened(tn_expand(tensor, shape));
}

static void masked_fill_compose(tn_op_call *call) {
    tn_dims shape;
    if (!check_mask(call, &shape))
        return;
    tn_tensor *value = single_value(call, 2), *result = tn_call_output(call, 0);
    if (!result)
        result = tn_empty(shape, tn_arg_array(call, 0)->dtype, tn_call_device(call));
    tn_call_into(&where_op, TN_ARGS(TENSOR(tn_arg_tensor(call, 1)), TENSOR(value), TENSOR(tn_arg_tensor(call, 0))),
                 &result, 1);
    tn_set_result(call, 0, result);
}

static void masked_fill_derivative(tn_backward_step *step) {
    tn_value mask = TENSOR(tn_saved_arg(step, 1)), grad = TENSOR(tn_result_grad(step, 0));
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, CALL(where_op, mask, INT(0), grad));
    if (tn_needs_grad(step, 2))
        tn_set_arg_grad(step, 2, CALL(where_op, mask, grad, INT(0)));
}

static void masked_fill_batch(tn_op_call *call, const tn_batch *batch) {
    int64_t ndim = sample_ndim(call, batch, 0);
    if (!is_batched(batch, 2) && sample_ndim(call, batch, 1) <= ndim)
        call_again(call, (tn_value[]){TENSOR(batched_arg(call, batch, 0)), TENSOR(aligned_arg(call, batch, 1, ndim)),
                                      tn_arg_value(call, 2)});
}

const tn_op masked_fill_op = {
    SCHEMA("masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor"),
    .aliases = "masked_fill.Scalar",
    .compose = masked_fill_compose,
    .derivative = masked_fill_derivative,
    .saves = {TN_SAVE_ARG(1), 0, TN_SAVE_ARG(1)},
    .batch = masked_fill_batch,
};

tn_tensor *tn_masked_fill(tn_tensor *self, tn_tensor *mask, tn_tensor *value) {
    return CALL(masked_fill_op, TENSOR(self), TENSOR(mask), TENSOR(value));
}

tn_status tn_masked_fill_(tn_tensor *self, tn_tensor *mask, tn_tensor *value) {
    return CALL_IN_PLACE(masked_fill_op, TENSOR(self), TENSOR(mask), TENSOR(value));
}

static void masked_select_compose(tn_op_call *call) {
    tn_dims shape;
    if (!check_mask(call, &shape))
        return;
    tn_tensor *positions = flattened(nonzero_coordinates(flat_broadcast(tn_arg_tensor(call, 1), shape)));
    FORWARD(call, gather_op, TENSOR(flat_broadcast(tn_arg_tensor(call, 0), shape)), INT(0), TENSOR(positions));
}

const tn_op masked_select_op = {
    SCHEMA("masked_select(Tensor self, Tensor mask) -> Tensor"),
    .tags = TN_OP_DYNAMIC_SHAPE,
    .compose = masked_select_compose,
};

tn_tensor *tn_masked_select(tn_tensor *self, tn_tensor *mask) {
    return CALL(masked_select_op, TENSOR(self), TENSOR(mask));
}

/* The number of true elements is not known on the host, so what is left of the source goes to a spare element. */
static void masked_scatter_compose(tn_op_call *call) {
    tn_dims shape;
    if (!check_mask(call, &shape) || !check_same_dtype(call, 0, 2))
        return;
    tn_tensor *mask = flat_broadcast(tn_arg_tensor(call, 1), shape), *source = flattened(tn_arg_tensor(call, 2));
    int64_t size = tn_numel(mask), used = tn_numel(source) < size ? tn_numel(source) : size;
    if (used < size)
        check_values(call, tn_le(tn_sum(mask), tn_int(used)), "the mask picks more elements than the source has");
    tn_tensor *positions = flattened(CALL(list_nonzero_op, TENSOR(mask), INT(used), INT(size)));
    tn_tensor *spare = tn_zeros(TN_DIMS(1), tn_arg_array(call, 0)->dtype, tn_call_device(call));
    tn_tensor *result = tn_cat(TN_LIST(flat_broadcast(tn_arg_tensor(call, 0), shape), spare), 0);
    tn_scatter_(result, 0, positions, source);
    tn_set_result(call, 0, CALL(unsafe_view_op, TENSOR(tn_narrow(result, 0, 0, size)), DIMS(&shape)));
}

const tn_op masked_scatter_op = {
    SCHEMA("masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor"),
    .compose = masked_scatter_compose,
};

tn_tensor *tn_masked_scatter(tn_tensor *self, tn_tensor *mask, tn_tensor *source) {
    return CALL(masked_scatter_op, TENSOR(self), TENSOR(mask), TENSOR(source));
}

tn_status tn_masked_scatter_(tn_tensor *self, tn_tensor *mask, tn_tensor *source) {
    return CALL_IN_PLACE(masked_scatter_op, TENSOR(self), TENSOR(mask), TENSOR(source));
}
