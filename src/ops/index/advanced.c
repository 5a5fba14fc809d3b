/* Reading and writing at the positions that several integer tensors name together.

   The indexed dimensions are viewed as one, and the indices are merged into offsets along it, so both are ops on
   slices. Arguments 0 to 2 of the private ops are (self, indices, dims), with an index for each of the rising `dims`.
 */
#include "ops/index/index.h"

struct merged {
    tn_tensor *view, *offsets;
    int64_t dim;
    tn_dims shape; /* of what is selected */
};

static int64_t greatest_divisor(int64_t a, int64_t b) {
    return b == 0 ? a : greatest_divisor(b, a % b);
}

static int64_t useful_stride(const tn_array *array, int64_t dim) {
    return array->shape[dim] > 1 && array->numel > 0 ? array->strides[dim] : 0;
}

/* Gives the shape that the indices broadcast to. */
static bool check_indices(const tn_op_call *call, tn_dims *common) {
    const tn_array_list *indices = tn_arg_arrays(call, 1);
    tn_dims dims = tn_arg_dims(call, 2);
    bool fits = dims.count > 0 && dims.count == indices->count;
    for (int64_t i = 0; fits && i < dims.count; i++)
        fits = dims.at[i] > (i > 0 ? dims.at[i - 1] : -1) && dims.at[i] < tn_arg_array(call, 0)->ndim;
    if (!fits)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "needs at least one index, and a rising dimension for each");
    *common = TN_NO_DIMS;
    for (int64_t i = 0; fits && i < dims.count; i++)
        fits = broadcast_with(call, common, &indices->at[i]);
    return fits && check_ndim(call, tn_arg_array(call, 0)->ndim - dims.count + common->count);
}

/* `tensor` has the shape of argument 0. The indices' dimensions replace the indexed ones if those are neighbours, and
   otherwise come first. */
static bool merge(tn_op_call *call, tn_tensor *tensor, tn_dims common, struct merged *merged) {
    const char *op = op_label(tn_call_op(call));
    const tn_array *array = array_of(tensor, op);
    if (!array)
        return false;
    tn_dims dims = tn_arg_dims(call, 2), shape = tn_array_shape(array), strides = array_strides(array);
    int64_t unit = 0, span = 1;
    for (int64_t i = 0; i < dims.count; i++)
        unit = greatest_divisor(unit, useful_stride(array, dims.at[i]));
    merged->offsets = NULL;
    for (int64_t i = dims.count - 1; i >= 0; i--) {
        int64_t size = array->shape[dims.at[i]], step = unit > 0 ? useful_stride(array, dims.at[i]) / unit : 0;
        merged->offsets = CALL(check_index_op, TENSOR(tn_expand(tn_list_get(tn_arg_list(call, 1), i), common)),
                               INT(size), BOOL(true), STRING(op), INT(step), TENSOR(merged->offsets));
        span = size == 0 || span == 0 ? 0 : span + (size - 1) * step;
        dims_remove(&shape, dims.at[i]);
        dims_remove(&strides, dims.at[i]);
    }
    merged->dim = dims.at[dims.count - 1] - dims.at[0] < dims.count ? dims.at[0] : 0;
    merged->shape = shape;
    for (int64_t d = 0; d < common.count; d++)
        dims_insert(&merged->shape, merged->dim + d, common.at[d]);
    dims_insert(&shape, merged->dim, span);
    dims_insert(&strides, merged->dim, unit);
    merged->view = tn_as_strided(tensor, shape, strides, TN_NONE);
    merged->offsets = flattened(merged->offsets);
    return !tn_error();
}

static tn_list *saved_indices(tn_backward_step *step) {
    tn_list *indices = tn_list_new();
    for (int64_t i = 0; i < tn_saved_item_count(step, 1); i++)
        tn_list_append(indices, tn_saved_item(step, 1, i));
    return indices;
}

/* ---- Reading ---- */

/* The dimensions from the largest stride to the smallest, apart from `fixed`, and any whose stride means nothing. */
static tn_dims memory_order(const tn_array *array, int64_t fixed) {
    tn_dims order = {array->ndim, {0}};
    for (int64_t d = 0; d < order.count; d++) {
        order.at[d] = d;
        for (int64_t own = d, at = d - 1; at >= 0 && d != fixed && useful_stride(array, d) > 0; at--) {
            int64_t other = order.at[at];
            if (other != fixed && useful_stride(array, other) > 0 && array->strides[other] < array->strides[d]) {
                order.at[own] = other;
                order.at[at] = d;
                own = at;
            }
        }
    }
    return order;
}

/* The dimensions that are not indexed keep their order in memory, so a batch of channels-last images stays one. */
static void select_compose(tn_op_call *call) {
    struct merged merged;
    tn_dims common;
    if (!check_indices(call, &common) || !merge(call, tn_arg_tensor(call, 0), common, &merged))
        return;
    tn_dims order = memory_order(array_of(merged.view, "index"), merged.dim), inverse = order;
    for (int64_t d = 0; d < order.count; d++)
        inverse.at[order.at[d]] = d;
    tn_tensor *slices = tn_index_select(tn_permute(merged.view, order), merged.dim, merged.offsets);
    tn_set_result(call, 0, tn_detach(tn_view(tn_permute(slices, inverse), merged.shape)));
}

static void select_derivative(tn_backward_step *step) {
    tn_tensor *grad = zeros_for_self(step);
    tn_dims dims = tn_saved_dims(step, 2);
    CALL_IN_PLACE(put_at_indices_op, TENSOR(grad), LIST(saved_indices(step)), DIMS(&dims),
                  TENSOR(tn_result_grad(step, 0)), BOOL(true));
    tn_set_arg_grad(step, 0, grad);
}

/* Neighbouring dimensions leave the batch in front. A batch of indices comes with one more index, of the samples, which
   goes to the front too. */
static void select_batch(tn_op_call *call, const tn_batch *batch) {
    tn_dims dims = tn_arg_dims(call, 2);
    int64_t rank = sample_ndim(call, batch, 1);
    if (dims.count == 0 || dims.at[0] < 0 || dims.at[dims.count - 1] >= sample_ndim(call, batch, 0))
        return;
    bool neighbours = dims.at[dims.count - 1] - dims.at[0] < dims.count;
    if (is_batched(batch, 1) ? rank <= 0 || (neighbours && dims.at[0] > 0) : !neighbours)
        return;
    tn_list *indices = tn_list_new();
    for (int64_t i = 0; i < dims.count; i++)
        dims.at[i]++;
    if (is_batched(batch, 1)) {
        dims_insert(&dims, 0, 0);
        tn_list_append(indices, positions_along(batch->size, 0, rank + 1, tn_call_device(call)));
    }
    tn_list_extend(indices, tn_arg_list(call, 1));
    call_again(call, (tn_value[]){TENSOR(batched_arg(call, batch, 0)), LIST(indices), DIMS(&dims)});
}

const tn_op select_at_indices_op = {
    SCHEMA("_index(Tensor self, Tensor[] indices, int[] dims) -> Tensor"),
    .compose = select_compose,
    .derivative = select_derivative,
    .saves = {TN_SAVE_ARG(1)},
    .tangent = tangent_of_linear,
    .batch = select_batch,
};

/* ---- Writing ---- */

tn_tensor *broadcast_values(tn_tensor *values, tn_dims shape) {
    tn_dims own = tn_shape(values);
    while (own.count > shape.count && own.at[0] == 1)
        dims_remove(&own, 0);
    bool fits = own.count <= shape.count;
    for (int64_t d = 1; fits && d <= own.count; d++)
        fits = own.at[own.count - d] == 1 || own.at[own.count - d] == shape.at[shape.count - d];
    if (!fits)
        tn_error_set(TN_ERROR_SHAPE, "index_put: cannot broadcast values of shape %s to the selection of shape %s",
                     tn_dims_text(tn_shape(values)).text, tn_dims_text(shape).text);
    return tn_expand(tn_view(values, own), shape);
}

static void put_compose(tn_op_call *call) {
    struct merged merged;
    tn_dims common;
    if (!check_indices(call, &common) || !(tn_arg_is_number(call, 3) || check_same_dtype(call, 0, 3)))
        return;
    tn_tensor *values = tn_arg_array(call, 3)->ndim == 0 ? repeated_value(call, 3, TN_NO_DIMS) : tn_arg_tensor(call, 3);
    tn_tensor *result = result_from_self(call, TN_PRESERVE_FORMAT);
    if (!merge(call, result, common, &merged))
        return;
    tn_tensor *index = spread_index(merged.offsets, array_of(merged.view, "index_put"), merged.dim);
    values = tn_reshape(broadcast_values(values, merged.shape), tn_shape(index));
    int reduction = tn_arg_int(call, 4) ? TN_SCATTER_SUM : ASSIGN;
    scatter_into(merged.view, (struct scattering){index, values, merged.dim, reduction, true});
    tn_set_result(call, 0, result);
}

static void put_derivative(tn_backward_step *step) {
    tn_dims dims = tn_saved_dims(step, 2);
    tn_value grad = TENSOR(tn_result_grad(step, 0)), indices = LIST(saved_indices(step));
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0,
                        tn_saved_int(step, 4) ? grad.as.tensor
                                              : CALL(put_at_indices_op, grad, indices, DIMS(&dims), INT(0)));
    if (!tn_needs_grad(step, 3))
        return;
    tn_tensor *selected = CALL(select_at_indices_op, grad, indices, DIMS(&dims));
    while (selected && tn_dim(selected) < tn_saved_array(step, 3)->ndim)
        selected = tn_unsqueeze(selected, 0);
    tn_set_arg_grad(step, 3, selected);
}

const tn_op put_at_indices_op = {
    SCHEMA("_index_put(Tensor self, Tensor[] indices, int[] dims, Tensor values, bool accumulate=False) -> Tensor"),
    .compose = put_compose,
    .derivative = put_derivative,
    .saves = {TN_SAVE_ARG(1), 0, 0, TN_SAVE_ARG(1)},
};

/* ---- take and put, whose index counts through all of `self` in row-major order ---- */

struct indexed {
    tn_tensor *tensor;
    tn_list *indices;
    tn_dims dims;
};

/* Coordinates spare the copy that would flatten a tensor that is not contiguous. */
static struct indexed by_positions(tn_op_call *call, tn_tensor *tensor) {
    tn_tensor *positions = checked_index(tn_arg_tensor(call, 1), tn_numel(tensor), true, op_label(tn_call_op(call)));
    if (tn_numel(tensor) == 0 || tn_is_contiguous(tensor))
        tensor = flattened(tensor);
    tn_dims dims = tn_shape(tensor);
    tn_list *indices = coordinates_in(positions, dims);
    for (int64_t d = 0; d < dims.count; d++)
        dims.at[d] = d;
    return (struct indexed){tensor, indices, dims};
}

static void take_compose(tn_op_call *call) {
    if (!check_index_dtype(call, 1, "index"))
        return;
    struct indexed named = by_positions(call, tn_arg_tensor(call, 0));
    FORWARD(call, select_at_indices_op, TENSOR(named.tensor), LIST(named.indices), DIMS(&named.dims));
}

const tn_op take_op = {
    SCHEMA("take(Tensor self, Tensor index) -> Tensor"),
    .compose = take_compose,
};

tn_tensor *tn_take(tn_tensor *self, tn_tensor *index) {
    return CALL(take_op, TENSOR(self), TENSOR(index));
}

static void put_flat_compose(tn_op_call *call) {
    const tn_array *index = tn_arg_array(call, 1), *source = tn_arg_array(call, 2);
    if (check_index_dtype(call, 1, "index") && check_same_dtype(call, 0, 2) && index->numel != source->numel)
        tn_call_fail(call, TN_ERROR_SHAPE, "the index has %lld elements, but the source has %lld",
                     (long long)index->numel, (long long)source->numel);
    tn_tensor *result = result_from_self(call, TN_PRESERVE_FORMAT);
    if (tn_error())
        return;
    struct indexed named = by_positions(call, result);
    CALL_IN_PLACE(put_at_indices_op, TENSOR(named.tensor), LIST(named.indices), DIMS(&named.dims),
                  TENSOR(tn_reshape(tn_arg_tensor(call, 2), tn_array_shape(index))), tn_arg_value(call, 3));
    tn_set_result(call, 0, result);
}

static void put_flat_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0), *index = tn_saved_arg(step, 1);
    if (tn_needs_grad(step, 0) && tn_saved_int(step, 3))
        pass_gradient(step);
    else if (tn_needs_grad(step, 0))
        tn_set_arg_grad(
            step, 0,
            tn_put(grad, index, tn_zeros(tn_shape(index), tn_tensor_dtype(grad), tn_tensor_device(grad)), false));
    if (tn_needs_grad(step, 2))
        tn_set_arg_grad(step, 2, tn_reshape(tn_take(grad, index), tn_array_shape(tn_saved_array(step, 2))));
}

const tn_op put_op = {
    SCHEMA("put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor"),
    .compose = put_flat_compose,
    .derivative = put_flat_derivative,
    .saves = {TN_SAVE_ARG(1), 0, TN_SAVE_ARG(1)},
};

tn_tensor *tn_put(tn_tensor *self, tn_tensor *index, tn_tensor *source, bool accumulate) {
    return CALL(put_op, TENSOR(self), TENSOR(index), TENSOR(source), BOOL(accumulate));
}

tn_status tn_put_(tn_tensor *self, tn_tensor *index, tn_tensor *source, bool accumulate) {
    return CALL_IN_PLACE(put_op, TENSOR(self), TENSOR(index), TENSOR(source), BOOL(accumulate));
}
