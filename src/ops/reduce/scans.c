/* Running sums, products, extremes and logarithms of sums. Every derivative is a linear scan in the other direction,
   which divides by nothing, and so is right at zeros. */
#include "ops/reduce/reduce.h"

#include <math.h>

/* For the arguments (self, dim), where kernels get `self` in `input`. */
static void define_scan(tn_op_call *call, tn_dtype input, tn_dtype result, enum dtype_set allowed) {
    const tn_array *self = tn_arg_array(call, 0);
    if (!check_dtype(call, result, allowed) || tn_arg_dim(call, 1, self->ndim) < 0)
        return;
    tn_require_arg(call, 0, input, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, result, tn_array_shape(self), TN_CONTIGUOUS_FORMAT);
}

static tn_tensor *linear_scan(tn_tensor *terms, int64_t dim, tn_tensor *factors, bool reverse) {
    return CALL(linear_scan_op, TENSOR(terms), INT(dim), TENSOR(factors), BOOL(reverse));
}

/* Each element moved one place along `dim`, to the end or with `back` to the start, and `fill` where none arrives. */
static tn_tensor *shifted(tn_tensor *tensor, int64_t dim, bool back, double fill) {
    if (tn_dim(tensor) <= 0 || tn_numel(tensor) == 0)
        return tn_full_like(tensor, tn_float(fill));
    tn_tensor *edge = tn_full_like(tn_narrow(tensor, dim, 0, 1), tn_float(fill));
    tn_tensor *rest = tn_narrow(tensor, dim, back, tn_size(tensor, dim) - 1);
    return tn_cat(back ? TN_LIST(rest, edge) : TN_LIST(edge, rest), dim);
}

/* The gradient of a linear scan's terms: each gets its own, and what flows back through the next factor. */
static tn_tensor *flow_back(tn_tensor *grad, int64_t dim, tn_tensor *factors, bool reverse) {
    return linear_scan(grad, dim, factors ? shifted(tn_conj(factors), dim, !reverse, 0) : NULL, !reverse);
}

/* ---- y[k] = self[k] + factors[k] * y[k - 1], or with `reverse` y[k + 1] ---- */

static void linear_scan_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (!check_same_dtype(call, 0, 2) || !check_shape(call, 2, "factors", tn_array_shape(self)))
        return;
    define_scan(call, self->dtype, self->dtype, INEXACT);
    tn_require_arg(call, 2, self->dtype, TN_CONTIGUOUS_FORMAT);
}

static void linear_scan_derivative(tn_backward_step *step) {
    int64_t dim = tn_saved_int(step, 1);
    bool reverse = tn_saved_int(step, 3);
    tn_tensor *grad = flow_back(tn_result_grad(step, 0), dim, tn_saved_arg(step, 2), reverse);
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, grad);
    if (tn_needs_grad(step, 2))
        tn_set_arg_grad(step, 2, tn_mul(grad, shifted(tn_conj(tn_saved_result(step, 0)), dim, reverse, 0)));
}

const tn_op linear_scan_op = {
    SCHEMA("_linear_scan(Tensor self, int dim, Tensor? factors, bool reverse) -> Tensor"),
    .shape = linear_scan_shape,
    .derivative = linear_scan_derivative,
    .saves = {[0] = TN_SAVE_ARG(2), [2] = TN_SAVE_ARG(2) | TN_SAVE_RESULT(0)},
    .batch = batch_along_dim,
};

/* ---- Sums and products ---- */

static void accumulation_shape(tn_op_call *call) {
    tn_dtype own = tn_arg_array(call, 0)->dtype, dtype = arg_dtype(call, 2, summed_dtype(own));
    define_scan(call, dtype == summed_dtype(own) ? own : dtype, dtype, NUMERIC);
}

static void cumsum_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, flow_back(tn_result_grad(step, 0), tn_saved_int(step, 1), NULL, false));
}

const tn_op cumsum_op = {
    SCHEMA("cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor"),
    .shape = accumulation_shape,
    .derivative = cumsum_derivative,
    AUTOCAST(KEEP, FLOAT32_RESULT),
    .batch = batch_along_dim,
    .tangent = tangent_of_linear,
};

tn_tensor *tn_cumsum(tn_tensor *self, int64_t dim) {
    return CALL(cumsum_op, TENSOR(self), INT(dim));
}

tn_tensor *tn_cumsum_with(tn_tensor *self, int64_t dim, tn_dtype dtype) {
    return CALL(cumsum_op, TENSOR(self), INT(dim), INT(dtype));
}

tn_status tn_cumsum_(tn_tensor *self, int64_t dim) {
    return CALL_IN_PLACE(cumsum_op, TENSOR(self), INT(dim));
}

tn_tensor *products_before(tn_tensor *tensor, int64_t dim) {
    return tn_cumprod(shifted(tensor, dim, false, 1), dim);
}

/* With y[k] = x[k] * y[k - 1], the products are a linear scan whose factors are x. */
static void cumprod_derivative(tn_backward_step *step) {
    int64_t dim = tn_saved_int(step, 1);
    tn_tensor *grad = tn_result_grad(step, 0), *x = widened(tn_to_dtype(tn_saved_arg(step, 0), tn_tensor_dtype(grad)));
    tn_set_arg_grad(step, 0, tn_mul(flow_back(widened(grad), dim, x, false), tn_conj(products_before(x, dim))));
}

const tn_op cumprod_op = {
    SCHEMA("cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor"),
    .shape = accumulation_shape,
    .derivative = cumprod_derivative,
    .saves = {TN_SAVE_ARG(0)},
    AUTOCAST(KEEP, FLOAT32_RESULT),
    .batch = batch_along_dim,
};

tn_tensor *tn_cumprod(tn_tensor *self, int64_t dim) {
    return CALL(cumprod_op, TENSOR(self), INT(dim));
}

tn_tensor *tn_cumprod_with(tn_tensor *self, int64_t dim, tn_dtype dtype) {
    return CALL(cumprod_op, TENSOR(self), INT(dim), INT(dtype));
}

tn_status tn_cumprod_(tn_tensor *self, int64_t dim) {
    return CALL_IN_PLACE(cumprod_op, TENSOR(self), INT(dim));
}

/* ---- logcumsumexp ---- */

static void logcumsumexp_shape(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    define_scan(call, dtype, dtype, INEXACT);
}

/* dx[k] is the sum over j >= k of dy[j] * exp(x[k] - y[j]), whose exponent is split into steps that cannot overflow.
   The weights of each j would total 1 but for the rounding of y, which is large if y is, so they are divided by their
   total. */
static void logcumsumexp_derivative(tn_backward_step *step) {
    int64_t dim = tn_saved_int(step, 1);
    tn_tensor *x = widened(tn_saved_arg(step, 0)), *y = bounded(widened(tn_detach(tn_saved_result(step, 0))));
    tn_tensor *weights = tn_exp(tn_sub(x, y)), *decays = tn_exp(tn_sub(shifted(y, dim, false, -INFINITY), y));
    tn_tensor *totals = linear_scan(weights, dim, decays, false);
    tn_tensor *grad = tn_div(widened(tn_result_grad(step, 0)), tn_conj(tn_add(totals, tn_eq(totals, tn_int(0)))));
    tn_set_arg_grad(step, 0, tn_mul(flow_back(grad, dim, decays, false), tn_conj(weights)));
}

const tn_op logcumsumexp_op = {
    SCHEMA("logcumsumexp(Tensor self, int dim) -> Tensor"),
    .aliases = "_logcumsumexp",
    .shape = logcumsumexp_shape,
    .derivative = logcumsumexp_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0)},
    .batch = batch_along_dim,
};

tn_tensor *tn_logcumsumexp(tn_tensor *self, int64_t dim) {
    return CALL(logcumsumexp_op, TENSOR(self), INT(dim));
}

/* ---- Extremes ---- */

static void extremes_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    define_scan(call, self->dtype, self->dtype, ORDERED);
    tn_define_result(call, 1, TN_INT64, tn_array_shape(self), TN_CONTIGUOUS_FORMAT);
}

/* A record gets the gradients of all the places up to the next one. */
static void extremes_derivative(tn_backward_step *step) {
    const tn_array *self = tn_saved_array(step, 0);
    int64_t dim = tn_saved_int(step, 1);
    tn_tensor *positions = positions_along(size_along(self, dim), dim, self->ndim, self->device);
    tn_tensor *inherits = tn_ne(tn_saved_result(step, 1), positions);
    tn_tensor *grad = flow_back(tn_result_grad(step, 0), dim, tn_to_dtype(inherits, self->dtype), false);
    tn_set_arg_grad(step, 0, tn_where(inherits, tn_int(0), grad));
}

const tn_op cummax_op = {
    SCHEMA("cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)"),
    .shape = extremes_shape,
    .derivative = extremes_derivative,
    .saves = {TN_SAVE_RESULT(1)},
    .batch = batch_along_dim,
};

tn_status tn_cummax(tn_tensor *self, int64_t dim, tn_tensor **values, tn_tensor **indices) {
    return call_for_pair(&cummax_op, TN_ARGS(TENSOR(self), INT(dim)), values, indices);
}

const tn_op cummin_op = {
    SCHEMA("cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)"),
    .shape = extremes_shape,
    .derivative = extremes_derivative,
    .saves = {TN_SAVE_RESULT(1)},
    .batch = batch_along_dim,
};

tn_status tn_cummin(tn_tensor *self, int64_t dim, tn_tensor **values, tn_tensor **indices) {
    return call_for_pair(&cummin_op, TN_ARGS(TENSOR(self), INT(dim)), values, indices);
}
