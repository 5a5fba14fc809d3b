/* Reading and writing whole slices at the positions that a vector holds. */
#include "ops/index/index.h"

/* Checks (self, dim, index) in arguments 0 to 2, and gives `dim`; or -1. */
static int64_t check_slices(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0), *index = tn_arg_array(call, 2);
    if (check_index_dtype(call, 2, "index") && index->ndim > 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "an index of shape %s cannot name slices of %s",
                     array_shape_text(index).text, array_shape_text(self).text);
    int64_t dim = tn_arg_dim(call, 1, self->ndim);
    return tn_error() ? -1 : dim;
}

/* The shape of `count` slices, with at least one dimension. */
static tn_dims slices_shape(const tn_array *self, int64_t dim, int64_t count) {
    tn_dims shape = self->ndim > 0 ? tn_array_shape(self) : TN_DIMS(1);
    shape.at[dim] = count;
    return shape;
}

static tn_dims line_through(tn_dims shape, int64_t dim) {
    for (int64_t d = 0; d < shape.count; d++)
        shape.at[d] = d == dim ? shape.at[d] : 1;
    return shape;
}

tn_tensor *spread_index(tn_tensor *index, const tn_array *self, int64_t dim) {
    tn_dims shape = slices_shape(self, dim, tn_numel(index));
    return tn_expand(tn_view(index, line_through(shape, dim)), shape);
}

static tn_tensor *checked_spread(tn_op_call *call, int64_t dim, bool wraps) {
    const tn_array *self = tn_arg_array(call, 0);
    const char *op = op_label(tn_call_op(call));
    return spread_index(checked_index(tn_arg_tensor(call, 2), size_along(self, dim), wraps, op), self, dim);
}

/* ---- index_select ---- */

static void index_select_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t dim = check_slices(call), count = tn_arg_array(call, 2)->numel;
    if (dim < 0)
        return;
    if (self->ndim == 0 && count != 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "a tensor with no dimensions takes one index, but got %lld",
                     (long long)count);
    tn_require_arg(call, 2, TN_INT64, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, self->dtype, self->ndim > 0 ? slices_shape(self, dim, count) : TN_NO_DIMS,
                     TN_CONTIGUOUS_FORMAT);
    if (self->numel == 0)
        tn_skip_kernels(call);
}

void select_from_empty(tn_op_call *call, int index_arg, int64_t dim) {
    const tn_array *self = tn_arg_array(call, 0);
    if (!check_composable(call, self->numel == 0))
        return;
    checked_index(tn_arg_tensor(call, index_arg), self->shape[dim], false, op_label(tn_call_op(call)));
    tn_tensor *result = tn_empty_result(call, 0);
    tn_zero_(result);
    tn_set_result(call, 0, result);
}

static void index_select_compose(tn_op_call *call) {
    select_from_empty(call, 2, tn_arg_int(call, 1));
}

static void index_select_derivative(tn_backward_step *step) {
    tn_tensor *grad = zeros_for_self(step);
    tn_index_add_(grad, tn_saved_int(step, 1), tn_saved_arg(step, 2), tn_result_grad(step, 0));
    tn_set_arg_grad(step, 0, grad);
}

/* Each sample's positions, spread over the slices of a batch with this shape along dimension `dim`. */
static tn_tensor *spread_batch_of_indices(tn_op_call *call, tn_dims shape, int64_t dim) {
    tn_tensor *index = tn_arg_tensor(call, 2);
    shape.at[dim] = tn_dim(index) > 1 ? tn_size(index, 1) : 1;
    tn_dims line = line_through(shape, dim);
    line.at[0] = shape.at[0];
    return tn_expand(tn_reshape(index, line), shape);
}

static void index_select_batch(tn_op_call *call, const tn_batch *batch) {
    int64_t dim = tn_arg_int(call, 1) + 1;
    if (sample_ndim(call, batch, 0) == 0)
        return;
    tn_tensor *self = batched_arg(call, batch, 0);
    tn_set_result(call, 0,
                  is_batched(batch, 2) ? tn_gather(self, dim, spread_batch_of_indices(call, tn_shape(self), dim))
                                       : tn_index_select(self, dim, tn_arg_tensor(call, 2)));
}

const tn_op index_select_op = {
    SCHEMA("index_select(Tensor self, int dim, Tensor index) -> Tensor"),
    .shape = index_select_shape,
    .compose = index_select_compose,
    .derivative = index_select_derivative,
    .saves = {TN_SAVE_ARG(2)},
    .tangent = tangent_of_linear,
    .batch = index_select_batch,
};

tn_tensor *tn_index_select(tn_tensor *self, int64_t dim, tn_tensor *index) {
    return CALL(index_select_op, TENSOR(self), INT(dim), TENSOR(index));
}

/* ---- Writing a source ---- */

/* Checks all four arguments, and gives `dim`; or -1. */
static int64_t check_source_slices(tn_op_call *call) {
    int64_t dim = check_slices(call);
    if (dim < 0 || !check_same_dtype(call, 0, 3))
        return -1;
    tn_dims shape = slices_shape(tn_arg_array(call, 0), dim, tn_arg_array(call, 2)->numel);
    bool is_single = tn_arg_array(call, 3)->ndim == 0 && tn_dims_equal(shape, TN_DIMS(1));
    return is_single || check_shape(call, 3, "a source", shape) ? dim : -1;
}

static void write_slices(tn_op_call *call, int64_t dim, tn_tensor *source, int reduction, bool include_self) {
    if (dim < 0 || !check_scatter_reduction(call, reduction))
        return;
    tn_tensor *index = checked_spread(call, dim, false), *result = result_from_self(call, TN_CONTIGUOUS_FORMAT);
    scatter_into(result, (struct scattering){index, at_least(source, 1), dim, reduction, include_self});
    tn_set_result(call, 0, result);
}

static void set_slice_gradients(tn_backward_step *step, tn_tensor *source, int reduction, bool include_self) {
    int64_t dim = tn_saved_int(step, 1);
    tn_tensor *index = spread_index(tn_to_dtype(tn_saved_arg(step, 2), TN_INT64), tn_saved_array(step, 0), dim);
    tn_set_arg_grad(step, 3, scatter_gradients(step, (struct scattering){index, source, dim, reduction, include_self}));
}

static void index_copy_compose(tn_op_call *call) {
    write_slices(call, check_source_slices(call), tn_arg_tensor(call, 3), ASSIGN, true);
}

static void index_copy_derivative(tn_backward_step *step) {
    set_slice_gradients(step, NULL, ASSIGN, true);
}

const tn_op index_copy_op = {
    SCHEMA("index_copy(Tensor self, int dim, Tensor index, Tensor source) -> Tensor"),
    .compose = index_copy_compose,
    .derivative = index_copy_derivative,
    .saves = {TN_SAVE_ARG(2), 0, 0, TN_SAVE_ARG(2)},
    AUTOCAST(WIDEST, KEEP),
};

tn_tensor *tn_index_copy(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source) {
    return CALL(index_copy_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(source));
}

tn_status tn_index_copy_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source) {
    return CALL_IN_PLACE(index_copy_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(source));
}

static void index_add_compose(tn_op_call *call) {
    tn_tensor *source = tn_arg_tensor(call, 3);
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    int64_t dim = check_source_slices(call);
    tn_complex128 alpha = tn_array_complex(tn_arg_array(call, 4));
    if (check_number_fits(call, tn_arg_array(call, 4), dtype) && (alpha.real != 1 || alpha.imag != 0))
        source = tn_to_dtype(tn_mul(source, tn_arg_tensor(call, 4)), dtype);
    write_slices(call, dim, source, TN_SCATTER_SUM, true);
}

static void index_add_derivative(tn_backward_step *step) {
    pass_gradient(step);
    if (!tn_needs_grad(step, 3))
        return;
    tn_tensor *grad =
        tn_index_select(at_least(tn_result_grad(step, 0), 1), tn_saved_int(step, 1), tn_saved_arg(step, 2));
    tn_set_arg_grad(step, 3, tn_saved_float(step, 4) == 1 ? grad : tn_mul(grad, tn_conj(tn_saved_arg(step, 4))));
}

static void index_add_batch(tn_op_call *call, const tn_batch *batch) {
    int64_t ndim = sample_ndim(call, batch, 0);
    if (ndim == 0 || sample_ndim(call, batch, 3) != ndim || sample_ndim(call, batch, 2) != 1)
        return;
    int64_t dim = tn_arg_dim(call, 1, ndim) + 1;
    tn_tensor *self = batched_arg(call, batch, 0), *source = batched_arg(call, batch, 3);
    if (tn_error())
        return;
    if (!is_batched(batch, 2)) {
        call_again(call,
                   (tn_value[]){TENSOR(self), INT(dim), tn_arg_value(call, 2), TENSOR(source), tn_arg_value(call, 4)});
        return;
    }
    tn_tensor *index = spread_batch_of_indices(call, tn_shape(self), dim);
    tn_value alpha = tn_arg_value(call, 4);
    if (tn_dims_equal(tn_shape(index), tn_shape(source)) && alpha.kind == TN_VALUE_INT && alpha.as.integer == 1)
        tn_set_result(call, 0, tn_scatter_add(self, dim, index, source));
}

const tn_op index_add_op = {
    SCHEMA("index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor"),
    .compose = index_add_compose,
    .derivative = index_add_derivative,
    .saves = {[3] = TN_SAVE_ARG(2)},
    .batch = index_add_batch,
};

tn_tensor *tn_index_add(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source) {
    return CALL(index_add_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(source));
}

tn_status tn_index_add_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source) {
    return CALL_IN_PLACE(index_add_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(source));
}

tn_tensor *tn_index_add_with(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source, tn_tensor *alpha) {
    return CALL(index_add_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(source), TENSOR(alpha));
}

tn_status tn_index_add_with_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source, tn_tensor *alpha) {
    return CALL_IN_PLACE(index_add_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(source), TENSOR(alpha));
}

static void index_reduce_compose(tn_op_call *call) {
    int64_t dim = check_source_slices(call);
    write_slices(call, dim, tn_arg_tensor(call, 3), arg_choice(call, 4, scatter_reductions), tn_arg_int(call, 5));
}

static void index_reduce_derivative(tn_backward_step *step) {
    set_slice_gradients(step, at_least(tn_saved_arg(step, 3), 1), saved_choice(step, 4, scatter_reductions),
                        tn_saved_int(step, 5));
}

const tn_op index_reduce_op = {
    SCHEMA("index_reduce(Tensor self, int dim, Tensor index, Tensor source, str reduce, *, bool include_self=True) -> "
           "Tensor"),
    .compose = index_reduce_compose,
    .derivative = index_reduce_derivative,
    .saves = {SAVES_ALL_THREE, 0, 0, SAVES_ALL_THREE},
};

tn_tensor *tn_index_reduce(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source,
                           tn_scatter_reduction reduce, bool include_self) {
    return CALL(index_reduce_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(source),
                scatter_reduction_value(&index_reduce_op, reduce), BOOL(include_self));
}

tn_status tn_index_reduce_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source,
                           tn_scatter_reduction reduce, bool include_self) {
    return CALL_IN_PLACE(index_reduce_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(source),
                         scatter_reduction_value(&index_reduce_op, reduce), BOOL(include_self));
}

/* ---- index_fill ---- */

static void index_fill_compose(tn_op_call *call) {
    int64_t dim = check_slices(call);
    if (dim < 0)
        return;
    tn_tensor *index = checked_spread(call, dim, true), *source = repeated_value(call, 3, tn_shape(index));
    tn_tensor *result = result_from_self(call, TN_PRESERVE_FORMAT);
    scatter_into(result, (struct scattering){index, source, dim, ASSIGN, true});
    tn_set_result(call, 0, result);
}

/* A mask counts a slice once, however often it is named. */
static void index_fill_derivative(tn_backward_step *step) {
    const tn_array *self = tn_saved_array(step, 0);
    int64_t dim = tn_saved_int(step, 1);
    tn_tensor *grad = at_least(tn_result_grad(step, 0), 1);
    tn_tensor *filled = tn_zeros(line_through(tn_shape(grad), dim), TN_BOOL, self->device);
    tn_index_fill_(filled, dim, tn_saved_arg(step, 2), tn_bool(true));
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, tn_where(filled, tn_int(0), grad));
    if (tn_needs_grad(step, 3))
        tn_set_arg_grad(step, 3, tn_where(filled, grad, tn_int(0)));
}

const tn_op index_fill_op = {
    SCHEMA("index_fill.int_Tensor(Tensor self, int dim, Tensor index, Tensor value) -> Tensor"),
    .aliases = "index_fill.int_Scalar",
    .compose = index_fill_compose,
    .derivative = index_fill_derivative,
    .saves = {TN_SAVE_ARG(2), 0, 0, TN_SAVE_ARG(2)},
};

tn_tensor *tn_index_fill(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *value) {
    return CALL(index_fill_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(value));
}

tn_status tn_index_fill_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *value) {
    return CALL_IN_PLACE(index_fill_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(value));
}
