/* Copies of a tensor in which one view has been replaced: what a write to that view would leave. */
#include "ops/ops.h"

/* `view` takes the op's own arguments, without `src`. */
static void replace_view(tn_op_call *call, const tn_op *view) {
    tn_tensor *result = tn_clone(tn_arg_tensor(call, 0));
    tn_value args[TN_MAX_ARGS] = {TENSOR(result)};
    for (int i = 2; i < tn_arg_count(call); i++)
        args[i - 1] = tn_arg_value(call, i);
    tn_tensor *part = tn_call_tensor(view, args, tn_arg_count(call) - 1);
    if (part && check_shape(call, 1, "a source", tn_shape(part)))
        tn_copy_(part, tn_arg_tensor(call, 1));
    tn_set_result(call, 0, result);
}

static void select_scatter_compose(tn_op_call *call) {
    replace_view(call, &select_op);
}

const tn_op select_scatter_op = {
    SCHEMA("select_scatter(Tensor self, Tensor src, int dim, int index) -> Tensor"),
    .compose = select_scatter_compose,
};

tn_tensor *tn_select_scatter(tn_tensor *self, tn_tensor *source, int64_t dim, int64_t index) {
    return CALL(select_scatter_op, TENSOR(self), TENSOR(source), INT(dim), INT(index));
}

static void slice_scatter_compose(tn_op_call *call) {
    replace_view(call, &slice_op);
}

const tn_op slice_scatter_op = {
    SCHEMA("slice_scatter(Tensor self, Tensor src, int dim=0, int? start=None, int? end=None, int step=1) -> Tensor"),
    .compose = slice_scatter_compose,
};

tn_tensor *tn_slice_scatter(tn_tensor *self, tn_tensor *source, int64_t dim, int64_t start, int64_t end, int64_t step) {
    return CALL(slice_scatter_op, TENSOR(self), TENSOR(source), INT(dim), INT(start), INT(end), INT(step));
}

static void diagonal_scatter_compose(tn_op_call *call) {
    replace_view(call, &diagonal_op);
}

const tn_op diagonal_scatter_op = {
    SCHEMA("diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> Tensor"),
    .compose = diagonal_scatter_compose,
};

tn_tensor *tn_diagonal_scatter(tn_tensor *self, tn_tensor *source, int64_t offset, int64_t dim1, int64_t dim2) {
    return CALL(diagonal_scatter_op, TENSOR(self), TENSOR(source), INT(offset), INT(dim1), INT(dim2));
}

static void fill_diagonal_compose(tn_op_call *call) {
    tn_dims shape = tn_array_shape(tn_arg_array(call, 0));
    bool valid = shape.count >= 2;
    for (int64_t d = 1; shape.count > 2 && d < shape.count; d++)
        valid &= shape.at[d] == shape.at[0];
    if (!valid) {
        tn_call_fail(call, TN_ERROR_SHAPE, "expected a matrix, or more dimensions of one size, but got %s",
                     tn_dims_text(shape).text);
        return;
    }
    tn_tensor *result = tn_clone_with(tn_arg_tensor(call, 0), TN_CONTIGUOUS_FORMAT), *diagonal = result;
    /* In a tall matrix, a diagonal that wraps starts again after a gap of one row. */
    if (shape.count == 2 && tn_arg_int(call, 2) && shape.at[0] > shape.at[1])
        diagonal = tn_slice(tn_flatten(result, 0, 1), 0, 0, TN_NONE, shape.at[1] + 1);
    while (tn_dim(diagonal) > 1 && !tn_error())
        diagonal = tn_diagonal(diagonal, 0, 0, 1);
    tn_fill_(diagonal, tn_arg_tensor(call, 1));
    tn_set_result(call, 0, result);
}

const tn_op fill_diagonal_op = {
    SCHEMA("fill_diagonal(Tensor self, Scalar fill_value, bool wrap=False) -> Tensor"),
    .compose = fill_diagonal_compose,
};
