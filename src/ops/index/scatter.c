/* Writing and reducing elements at the positions that an index names along one dimension. */
#include "core/tensor.h"
#include "ops/index/index.h"

const char *const scatter_reductions[] = {"sum", "prod", "mean", "amax", "amin", NULL};

bool check_scatter_reduction(const tn_op_call *call, int reduction) {
    enum dtype_set allowed = reduction == TN_SCATTER_MEAN ? NUMERIC : ANY_DTYPE;
    if (reduction == TN_SCATTER_AMAX || reduction == TN_SCATTER_AMIN)
        allowed = ORDERED;
    return reduction >= 0 && check_dtype(call, tn_arg_array(call, 0)->dtype, allowed);
}

tn_tensor *result_from_self(tn_op_call *call, tn_memory_format format) {
    tn_tensor *self = tn_arg_tensor(call, 0), *output = tn_call_output(call, 0);
    if (!output || tn_tensor_id(output) != tn_tensor_id(self))
        return tn_clone_with(self, format);
    /* The view that is written to might hide this. */
    if (array_is_expanded(tn_arg_array(call, 0)))
        tn_call_fail(call, TN_ERROR_ARGUMENT,
                     "cannot write to a tensor whose elements share an address; clone it first");
    return output;
}

tn_tensor *single_value(tn_op_call *call, int arg) {
    const tn_array *value = tn_arg_array(call, arg);
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (value->ndim != 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "the value must have no dimensions, but has shape %s",
                     array_shape_text(value).text);
    else if (tn_arg_is_number(call, arg))
        check_number_fits(call, value, dtype);
    return tn_to_dtype(tn_arg_tensor(call, arg), dtype);
}

tn_tensor *value_on(tn_tensor *value, tn_dtype dtype, tn_device device) {
    tn_tensor *copy = tn_empty(TN_NO_DIMS, dtype, device);
    tn_fill_(copy, value);
    return copy;
}

tn_tensor *repeated_value(tn_op_call *call, int arg, tn_dims shape) {
    const tn_array *self = tn_arg_array(call, 0);
    return tn_expand(value_on(single_value(call, arg), self->dtype, self->device), shape);
}

/* A view of the first elements, as many along each dimension as `shape` has. */
static tn_tensor *corner_of(tn_tensor *tensor, tn_dims shape) {
    tn_dims own = tn_shape(tensor);
    for (int64_t d = 0; d < own.count; d++)
        if (own.at[d] != shape.at[d])
            tensor = tn_narrow(tensor, d, 0, shape.at[d]);
    return tensor;
}

/* ---- The primitive ---- */

static void scatter_in_place_shape(tn_op_call *call) {
    static const char *const rules[] = {"sum", "prod", "assign", "amax", "amin", NULL};
    const tn_array *self = tn_arg_array(call, 0), *index = tn_arg_array(call, 2);
    if (self->ndim == 0 || index->ndim == 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "needs tensors with at least one dimension");
    if (check_lanes(call) < 0 || !check_same_dtype(call, 0, 3) ||
        !check_shape(call, 3, "a source", tn_array_shape(index)) ||
        !check_dtype(call, self->dtype, arg_choice(call, 4, rules) >= TN_SCATTER_AMAX ? ORDERED : ANY_DTYPE))
        return;
    if (index->dtype != TN_INT64)
        tn_require_arg(call, 2, TN_INT64, TN_PRESERVE_FORMAT);
    tn_set_call_dtype(call, self->dtype);
}

const tn_op scatter_in_place_op = {
    SCHEMA("_scatter.in_place(Tensor(a!) self, int dim, Tensor index, Tensor src, str rule) -> ()"),
    .shape = scatter_in_place_shape,
};

static void apply_rule(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source, const char *rule) {
    tn_call(&scatter_in_place_op, TN_ARGS(TENSOR(self), INT(dim), TENSOR(index), TENSOR(source), STRING(rule)), NULL,
            0);
}

static void apply_number(tn_tensor *self, int64_t dim, tn_tensor *index, int64_t number, const char *rule) {
    tn_tensor *value = tn_full(TN_NO_DIMS, tn_int(number), tn_tensor_dtype(self), tn_tensor_device(self));
    apply_rule(self, dim, index, tn_expand(value, tn_shape(index)), rule);
}

/* ---- Reductions ---- */

static void reduce_into(tn_tensor *self, struct scattering how) {
    if (!how.include_self && (how.reduction == TN_SCATTER_SUM || how.reduction == TN_SCATTER_PROD))
        apply_number(self, how.dim, how.index, how.reduction == TN_SCATTER_PROD, "assign");
    else if (!how.include_self) /* an extreme can start from any of its terms */
        apply_rule(self, how.dim, how.index, how.source, "assign");
    apply_rule(self, how.dim, how.index, how.source, scatter_reductions[how.reduction]);
}

/* The terms of each element that the index names, with a size of 1 wherever the index is broadcast. The other elements
   are 1 if `all`, and otherwise are never touched. */
static tn_tensor *count_terms(tn_tensor *self, struct scattering how, bool all) {
    tn_dims shape = tn_shape(how.index), strides = tn_strides(how.index);
    for (int64_t d = 0; d < shape.count; d++)
        shape.at[d] = d != how.dim && strides.at[d] == 0 ? 1 : shape.at[d];
    tn_tensor *index = corner_of(how.index, shape);
    shape.at[how.dim] = tn_size(self, how.dim);
    tn_tensor *counts = (all ? tn_ones : tn_empty)(shape, TN_INT64, tn_tensor_device(self));
    apply_number(counts, how.dim, index, how.include_self, "assign");
    apply_number(counts, how.dim, index, 1, "sum");
    return counts;
}

static tn_tensor *quotient(tn_tensor *totals, tn_tensor *counts, tn_dtype dtype) {
    return tn_to_dtype(dtype_is_inexact(dtype) ? tn_div(totals, counts) : tn_floor_divide(totals, counts), dtype);
}

/* All of `self` is divided if that is no more than the source, and otherwise only the elements that are named. */
static void average_into(tn_tensor *self, struct scattering how) {
    tn_dims shape = tn_shape(how.index);
    shape.at[how.dim] = tn_size(self, how.dim);
    self = corner_of(self, shape);
    tn_dtype dtype = tn_tensor_dtype(self);
    bool all = tn_numel(self) <= tn_numel(how.index);
    tn_tensor *counts = count_terms(self, how, all), *totals = all ? widened(self) : self;
    if (!all && compute_dtype(dtype) != dtype) {
        totals = tn_empty(shape, compute_dtype(dtype), tn_tensor_device(self));
        apply_rule(totals, how.dim, how.index, widened(tn_gather(self, how.dim, how.index)), "assign");
    }
    reduce_into(totals, (struct scattering){how.index, widened(how.source), how.dim, TN_SCATTER_SUM, how.include_self});
    if (all) {
        tn_copy_(self, quotient(totals, counts, dtype));
        return;
    }
    counts = tn_gather(tn_expand(counts, shape), how.dim, how.index);
    apply_rule(self, how.dim, how.index, quotient(tn_gather(totals, how.dim, how.index), counts, dtype), "assign");
}

/* The tensor, or a copy of it if a write to `self` could change it. */
static tn_tensor *apart_from(tn_tensor *self, tn_tensor *tensor) {
    const struct tensor *written = tensor_use(self, "scatter"), *read = tensor_use(tensor, "scatter");
    return written && read && tensors_may_overlap(written, read) ? tn_clone(tensor) : tensor;
}

void scatter_into(tn_tensor *self, struct scattering how) {
    if (tn_error())
        return;
    self = at_least(self, 1);
    if (how.reduction == ASSIGN || tn_numel(how.index) == 0) {
        apply_rule(self, how.dim, how.index, how.source, "assign");
        return;
    }
    how.index = apart_from(self, how.index);
    how.source = apart_from(self, how.source);
    (how.reduction == TN_SCATTER_MEAN ? average_into : reduce_into)(self, how);
}

/* ---- The ops ---- */

static bool check_source(const tn_op_call *call) {
    const tn_array *index = tn_arg_array(call, 2), *source = tn_arg_array(call, 3);
    bool fits = index->ndim == source->ndim || index->ndim + source->ndim == 1;
    for (int d = 0; fits && d < index->ndim; d++)
        fits = index->shape[d] <= size_along(source, d);
    fits = index->numel == 0 || (fits && source->numel > 0);
    if (!fits)
        tn_call_fail(call, TN_ERROR_SHAPE, "an index of shape %s does not fit in a source of shape %s",
                     array_shape_text(index).text, array_shape_text(source).text);
    return fits && check_same_dtype(call, 0, 3);
}

static void scatter_with(tn_op_call *call, int reduction, bool include_self) {
    int64_t dim = check_lanes(call);
    bool is_number = tn_arg_is_number(call, 3);
    if (dim < 0 || !check_scatter_reduction(call, reduction) || !(is_number || check_source(call)))
        return;
    tn_tensor *index = at_least(tn_arg_tensor(call, 2), 1), *source;
    if (is_number)
        source = repeated_value(call, 3, tn_shape(index));
    else if (tn_numel(index) == 0)
        source = tn_empty(tn_shape(index), tn_arg_array(call, 0)->dtype, tn_call_device(call));
    else
        source = corner_of(at_least(tn_arg_tensor(call, 3), 1), tn_shape(index));
    tn_tensor *result = result_from_self(call, TN_CONTIGUOUS_FORMAT);
    scatter_into(result, (struct scattering){index, source, dim, reduction, include_self});
    tn_set_result(call, 0, result);
}

static void scatter_derivative_with(tn_backward_step *step, int reduction, bool include_self, tn_tensor *source) {
    if (tn_saved_array(step, 2)->numel == 0) {
        pass_gradient(step);
        tn_set_arg_grad(step, 3, NULL);
        return;
    }
    const tn_array *given = tn_saved_array(step, 3);
    tn_tensor *index = at_least(tn_saved_arg(step, 2), 1);
    tn_dims shape = tn_shape(index);
    if (source && given->ndim == 0)
        source = tn_expand(value_on(source, tn_saved_array(step, 0)->dtype, tn_tensor_device(index)), shape);
    tn_tensor *grad = scatter_gradients(step, (struct scattering){index, source ? corner_of(source, shape) : NULL,
                                                                  tn_saved_int(step, 1), reduction, include_self});
    if (grad && given->numel != tn_numel(grad)) {
        tn_tensor *padded = tn_zeros(tn_array_shape(given), given->dtype, given->device);
        tn_copy_(corner_of(padded, shape), grad);
        grad = padded;
    }
    tn_set_arg_grad(step, 3, grad);
}

static void scatter_compose(tn_op_call *call) {
    scatter_with(call, ASSIGN, true);
}

static void scatter_derivative(tn_backward_step *step) {
    scatter_derivative_with(step, ASSIGN, true, NULL);
}

const tn_op scatter_op = {
    SCHEMA("scatter.src(Tensor self, int dim, Tensor index, Tensor src) -> Tensor"),
    .aliases = "scatter.value",
    .compose = scatter_compose,
    .derivative = scatter_derivative,
    .saves = {TN_SAVE_ARG(2), 0, 0, TN_SAVE_ARG(2)},
    .batch = batch_along_dim,
};

tn_tensor *tn_scatter(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *src) {
    return CALL(scatter_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(src));
}

tn_status tn_scatter_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *src) {
    return CALL_IN_PLACE(scatter_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(src));
}

static void scatter_add_compose(tn_op_call *call) {
    scatter_with(call, TN_SCATTER_SUM, true);
}

static void scatter_add_derivative(tn_backward_step *step) {
    scatter_derivative_with(step, TN_SCATTER_SUM, true, NULL);
}

const tn_op scatter_add_op = {
    SCHEMA("scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor"),
    .compose = scatter_add_compose,
    .derivative = scatter_add_derivative,
    .saves = {TN_SAVE_ARG(2), 0, 0, TN_SAVE_ARG(2)},
    AUTOCAST(KEEP, WIDEST),
    .batch = batch_along_dim,
};

tn_tensor *tn_scatter_add(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *src) {
    return CALL(scatter_add_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(src));
}

tn_status tn_scatter_add_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *src) {
    return CALL_IN_PLACE(scatter_add_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(src));
}

static void scatter_reduce_compose(tn_op_call *call) {
    scatter_with(call, arg_choice(call, 4, scatter_reductions), tn_arg_int(call, 5));
}

static void scatter_reduce_derivative(tn_backward_step *step) {
    scatter_derivative_with(step, saved_choice(step, 4, scatter_reductions), tn_saved_int(step, 5),
                            tn_saved_arg(step, 3));
}

const tn_op scatter_reduce_op = {
    SCHEMA("scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src, str reduce, *, bool include_self=True) "
           "-> Tensor"),
    .compose = scatter_reduce_compose,
    .derivative = scatter_reduce_derivative,
    .saves = {SAVES_ALL_THREE, 0, 0, SAVES_ALL_THREE},
    .batch = batch_along_dim,
};

tn_tensor *tn_scatter_reduce(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *src,
                             tn_scatter_reduction reduce, bool include_self) {
    return CALL(scatter_reduce_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(src),
                scatter_reduction_value(&scatter_reduce_op, reduce), BOOL(include_self));
}

tn_status tn_scatter_reduce_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *src,
                             tn_scatter_reduction reduce, bool include_self) {
    return CALL_IN_PLACE(scatter_reduce_op, TENSOR(self), INT(dim), TENSOR(index), TENSOR(src),
                         scatter_reduction_value(&scatter_reduce_op, reduce), BOOL(include_self));
}

/* The older spelling of two of those reductions. */
static void scatter_by_operator_compose(tn_op_call *call) {
    static const char *const operators[] = {[TN_SCATTER_SUM] = "add", [TN_SCATTER_PROD] = "multiply", NULL};
    int reduction = arg_choice(call, 4, operators);
    if (reduction < 0)
        return;
    FORWARD(call, scatter_reduce_op, TENSOR(tn_arg_tensor(call, 0)), tn_arg_value(call, 1),
            TENSOR(tn_arg_tensor(call, 2)), TENSOR(tn_arg_tensor(call, 3)), STRING(scatter_reductions[reduction]));
}

const tn_op scatter_by_operator_op = {
    SCHEMA("scatter.reduce(Tensor self, int dim, Tensor index, Tensor src, *, str reduce) -> Tensor"),
    .aliases = "scatter.value_reduce",
    .compose = scatter_by_operator_compose,
};
