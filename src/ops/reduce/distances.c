/* The distances between all pairs of rows. Only second derivatives hold the differences of all pairs at once. */
#include "ops/reduce/reduce.h"

/* PyTorch's default mode multiplies matrices when either has more rows than this. */
#define MOST_DIRECT_ROWS 25

static bool check_order(const tn_op_call *call, int arg) {
    double p = tn_arg_float(call, arg);
    if (!(p >= 0))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`p` must be at least 0, but is %g", p);
    return p >= 0;
}

/* Whether two arguments, from `first` on, are real matrices or batches of them, whose rows have one length. */
static bool check_rows(const tn_op_call *call, int first) {
    const tn_array *x1 = tn_arg_array(call, first), *x2 = tn_arg_array(call, first + 1);
    if (x1->ndim >= 2 && x2->ndim >= 2 && x1->shape[x1->ndim - 1] == x2->shape[x2->ndim - 1])
        return check_dtype(call, x1->dtype, REALS) && check_same_dtype(call, first, first + 1);
    tn_call_fail(call, TN_ERROR_SHAPE, "expected matrices with the same number of columns, but got %s and %s",
                 array_shape_text(x1).text, array_shape_text(x2).text);
    return false;
}

/* ---- The primitives, whose batches do not broadcast ---- */

/* Checks the arguments (x1, x2, p) from `first` on, and gives the shape of their distances. */
static bool require_rows(tn_op_call *call, int first, tn_dims *shape) {
    if (!check_rows(call, first) || !check_order(call, first + 2))
        return false;
    const tn_array *x1 = tn_arg_array(call, first), *x2 = tn_arg_array(call, first + 1);
    tn_dims other = *shape = tn_array_shape(x1);
    shape->at[shape->count - 1] = other.at[other.count - 2] = x2->shape[x2->ndim - 2];
    for (int arg = first; arg < first + 2; arg++)
        tn_require_arg(call, arg, compute_dtype(x1->dtype), TN_CONTIGUOUS_FORMAT);
    return check_shape(call, first + 1, "x2", other);
}

/* The gradient of x1. */
static void backward_shape(tn_op_call *call) {
    const tn_array *x1 = tn_arg_array(call, 1);
    tn_dims shape;
    if (!require_rows(call, 1, &shape) || !check_shape(call, 0, "a gradient", shape) ||
        !check_shape(call, 4, "distances", shape) || !check_same_dtype(call, 1, 0) || !check_same_dtype(call, 1, 4))
        return;
    tn_require_arg(call, 0, compute_dtype(x1->dtype), TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, 4, compute_dtype(x1->dtype), TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, compute_dtype(x1->dtype), tn_array_shape(x1), TN_CONTIGUOUS_FORMAT);
}

static void backward_compose(tn_op_call *call) {
    tn_tensor *x1 = widened(tn_arg_tensor(call, 1)),
              *differences = tn_sub(tn_unsqueeze(x1, -2), tn_unsqueeze(tn_arg_tensor(call, 2), -3));
    tn_tensor *slopes = norm_slopes(differences, tn_unsqueeze(tn_arg_tensor(call, 4), -1), tn_arg_float(call, 3));
    tn_set_result(call, 0, tn_sum_dim(tn_mul(slopes, tn_unsqueeze(tn_arg_tensor(call, 0), -1)), TN_DIMS(-2), false));
}

const tn_op row_distances_backward_op = {
    SCHEMA("_row_distances_backward(Tensor grad, Tensor x1, Tensor x2, float p, Tensor distances) -> Tensor"),
    .shape = backward_shape,
    .compose = backward_compose,
};

static tn_tensor *gradient_of_rows(tn_tensor *grad, tn_tensor *x1, tn_tensor *x2, double p, tn_tensor *distances) {
    return CALL(row_distances_backward_op, TENSOR(grad), TENSOR(widened(x1)), TENSOR(widened(x2)), FLOAT(p),
                TENSOR(distances));
}

static void row_distances_shape(tn_op_call *call) {
    tn_dims shape;
    if (require_rows(call, 0, &shape))
        tn_define_result(call, 0, compute_dtype(tn_arg_array(call, 0)->dtype), shape, TN_CONTIGUOUS_FORMAT);
}

static void row_distances_derivative(tn_backward_step *step) {
    tn_tensor *x1 = tn_saved_arg(step, 0), *x2 = tn_saved_arg(step, 1);
    tn_tensor *grad = tn_result_grad(step, 0), *distances = tn_saved_result(step, 0);
    double p = tn_saved_float(step, 2);
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, gradient_of_rows(grad, x1, x2, p, distances));
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, gradient_of_rows(tn_mt(grad), x2, x1, p, tn_mt(distances)));
}

#define SAVES_ALL (TN_SAVE_ARG(0) | TN_SAVE_ARG(1) | TN_SAVE_RESULT(0))

const tn_op row_distances_op = {
    SCHEMA("_row_distances(Tensor x1, Tensor x2, float p) -> Tensor"),
    .shape = row_distances_shape,
    .derivative = row_distances_derivative,
    .saves = {SAVES_ALL, SAVES_ALL},
};

/* ---- Euclidean distances through a matrix product ---- */

static tn_tensor *squared_lengths(tn_tensor *x) {
    return tn_sum_dim(tn_mul(x, x), TN_DIMS(-1), true);
}

/* |a - b|^2 is the dot product of (-2a, |a|^2, 1) and (b, 1, |b|^2). */
static void euclidean_compose(tn_op_call *call) {
    if (!check_rows(call, 0))
        return;
    tn_tensor *x1 = widened(tn_arg_tensor(call, 0)), *x2 = widened(tn_arg_tensor(call, 1));
    tn_tensor *squares1 = squared_lengths(x1), *squares2 = squared_lengths(x2);
    tn_tensor *left = tn_cat(TN_LIST(tn_mul(x1, tn_int(-2)), squares1, tn_ones_like(squares1)), -1);
    tn_tensor *result = tn_matmul(left, tn_mt(tn_cat(TN_LIST(x2, tn_ones_like(squares2), squares2), -1)));
    tn_relu_(result);
    tn_sqrt_(result);
    tn_set_result(call, 0, tn_to_dtype(result, tn_arg_array(call, 0)->dtype));
}

static tn_tensor *euclidean_gradient(tn_tensor *ratios, tn_tensor *own, tn_tensor *others) {
    return tn_sub(tn_mul(own, tn_sum_dim(ratios, TN_DIMS(-1), true)), tn_matmul(ratios, others));
}

static void euclidean_derivative(tn_backward_step *step) {
    tn_tensor *x1 = widened(tn_saved_arg(step, 0)), *x2 = widened(tn_saved_arg(step, 1));
    tn_tensor *ratios = norm_slopes(widened(tn_result_grad(step, 0)), tn_saved_result(step, 0), 2);
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, euclidean_gradient(ratios, x1, x2));
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, euclidean_gradient(tn_mt(ratios), x2, x1));
}

const tn_op euclidean_op = {
    SCHEMA("_euclidean_dist(Tensor x1, Tensor x2) -> Tensor"),
    .compose = euclidean_compose,
    .derivative = euclidean_derivative,
    .saves = {SAVES_ALL, SAVES_ALL},
};

/* ---- cdist ---- */

static tn_tensor *in_batches(tn_tensor *x, tn_dims batches) {
    batches.at[batches.count++] = -1;
    batches.at[batches.count++] = -1;
    return tn_expand(x, batches);
}

static void cdist_compose(tn_op_call *call) {
    const tn_array *a = tn_arg_array(call, 0), *b = tn_arg_array(call, 1);
    int64_t mode = arg_is_none(call, 3) ? TN_CDIST_AUTO : tn_arg_int(call, 3);
    if (mode < TN_CDIST_AUTO || mode > TN_CDIST_DIRECT)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`compute_mode` must be 0, 1 or 2, but is %lld", (long long)mode);
    if (!check_rows(call, 0) || !check_order(call, 2))
        return;
    tn_dims batches = tn_dims_from(a->shape, a->ndim - 2);
    if (!broadcast_with(call, &batches, &(tn_array){.shape = b->shape, .ndim = b->ndim - 2}))
        return;
    tn_tensor *x1 = widened(tn_arg_tensor(call, 0)), *x2 = widened(tn_arg_tensor(call, 1)), *result;
    bool large = a->shape[a->ndim - 2] > MOST_DIRECT_ROWS || b->shape[b->ndim - 2] > MOST_DIRECT_ROWS;
    if (tn_arg_float(call, 2) == 2 && (mode == TN_CDIST_MATMUL || (mode == TN_CDIST_AUTO && large)))
        result = CALL(euclidean_op, TENSOR(x1), TENSOR(x2));
    else
        result = CALL(row_distances_op, TENSOR(in_batches(x1, batches)), TENSOR(in_batches(x2, batches)),
                      tn_arg_value(call, 2));
    tn_set_result(call, 0, tn_to_dtype(result, a->dtype));
}

const tn_op cdist_op = {
    SCHEMA("cdist(Tensor x1, Tensor x2, float p=2., int? compute_mode=None) -> Tensor"),
    .aliases = "_cdist_forward",
    .compose = cdist_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

tn_tensor *tn_cdist(tn_tensor *x1, tn_tensor *x2, double p) {
    return CALL(cdist_op, TENSOR(x1), TENSOR(x2), FLOAT(p));
}

tn_tensor *tn_cdist_with(tn_tensor *x1, tn_tensor *x2, double p, tn_cdist_mode mode) {
    return CALL(cdist_op, TENSOR(x1), TENSOR(x2), FLOAT(p), INT(mode));
}

/* ---- pdist ---- */

static bool check_points(const tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (self->ndim != 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected a matrix, but got shape %s", array_shape_text(self).text);
    else if (self->shape[0] > INT32_MAX)
        tn_call_fail(call, TN_ERROR_SHAPE, "%lld rows have too many pairs", (long long)self->shape[0]);
    return !tn_error() && check_dtype(call, self->dtype, REALS) && check_order(call, 1);
}

static void pair_distances_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (!check_points(call))
        return;
    tn_require_arg(call, 0, compute_dtype(self->dtype), TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, compute_dtype(self->dtype), TN_DIMS(self->shape[0] * (self->shape[0] - 1) / 2),
                     TN_CONTIGUOUS_FORMAT);
}

/* For each element of a [rows, rows] matrix, 1 more than the place of its pair in the result; or 0 on the diagonal. */
static tn_tensor *pair_numbers(int64_t rows, tn_device device) {
    tn_tensor *i = positions_along(rows, 0, 2, device), *j = positions_along(rows, 1, 2, device);
    tn_tensor *before = tn_floor_divide(tn_mul(i, tn_sub(tn_int(2 * rows - 3), i)), tn_int(2));
    tn_tensor *upper = tn_triu(tn_add(before, j), 1);
    return tn_flatten(tn_add(upper, tn_t(upper)), 0, 1);
}

static tn_tensor *as_square(tn_tensor *pairs, tn_tensor *numbers, int64_t rows) {
    tn_tensor *padded = tn_pad(pairs, TN_DIMS(1, 0), TN_PAD_CONSTANT, 0);
    return tn_view(tn_index_select(padded, 0, numbers), TN_DIMS(rows, rows));
}

static void pair_distances_derivative(tn_backward_step *step) {
    const tn_array *self = tn_saved_array(step, 0);
    int64_t rows = self->shape[0];
    tn_tensor *x = tn_saved_arg(step, 0), *numbers = pair_numbers(rows, self->device);
    tn_tensor *grad = as_square(tn_result_grad(step, 0), numbers, rows);
    tn_tensor *distances = as_square(tn_saved_result(step, 0), numbers, rows);
    tn_set_arg_grad(step, 0, gradient_of_rows(grad, x, x, tn_saved_float(step, 1), distances));
}

const tn_op pair_distances_op = {
    SCHEMA("_pair_distances(Tensor self, float p) -> Tensor"),
    .shape = pair_distances_shape,
    .derivative = pair_distances_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0)},
};

static void pdist_compose(tn_op_call *call) {
    if (!check_points(call))
        return;
    tn_tensor *distances = CALL(pair_distances_op, tn_arg_value(call, 0), tn_arg_value(call, 1));
    tn_set_result(call, 0, tn_to_dtype(distances, tn_arg_array(call, 0)->dtype));
}

const tn_op pdist_op = {
    SCHEMA("pdist(Tensor self, float p=2.) -> Tensor"),
    .aliases = "_pdist_forward",
    .compose = pdist_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_pdist(tn_tensor *self, double p) {
    return CALL(pdist_op, TENSOR(self), FLOAT(p));
}
