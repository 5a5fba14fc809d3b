/* The p-norms of vectors, and the ops that scale or compare vectors by them. */
#include "ops/reduce/reduce.h"

#include <math.h>

/* ---- The primitive ---- */

static bool norm_exists(const tn_op_call *call, const tn_array *self, const tn_dims *dims, double p) {
    if (isnan(p))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "the order of a norm cannot be NaN");
    else if ((p < 0 || isinf(p)) && term_count(self, dims) == 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "dimensions %s of shape %s hold nothing, which has no norm of order %g",
                     tn_dims_text(*dims).text, array_shape_text(self).text, p);
    return !tn_error();
}

static void real_norm_shape(tn_op_call *call) {
    define_statistics(call, 1);
    tn_dims dims = tn_arg_dims(call, 1);
    if (!tn_error())
        norm_exists(call, tn_arg_array(call, 0), &dims, tn_arg_float(call, 3));
}

/* Zeros have the subgradient 0. They are replaced before a division or a power, to keep higher derivatives finite. */
tn_tensor *norm_slopes(tn_tensor *x, tn_tensor *norm, double p) {
    tn_tensor *zero = tn_int(0), *one = tn_int(1);
    if (p == 0)
        return tn_zeros_like(x);
    if (p == 1)
        return tn_sgn(x);
    if (isinf(p))
        return tn_mul(tn_sgn(x), tn_eq(tn_abs(x), norm));
    tn_tensor *vanishes = tn_eq(norm, zero);
    if (p == 2)
        return tn_div(x, tn_where(vanishes, tn_float(INFINITY), norm));
    tn_tensor *flat = tn_add(tn_eq(x, zero), vanishes), *ratio = tn_div(tn_abs(x), tn_where(vanishes, one, norm));
    return tn_where(flat, zero, tn_mul(tn_sgn(x), tn_pow(tn_where(flat, one, ratio), tn_float(p - 1))));
}

/* Extremes that tie share the gradient. */
static void real_norm_derivative(tn_backward_step *step) {
    tn_dims dims = tn_saved_dims(step, 1);
    double p = tn_saved_float(step, 3);
    tn_tensor *slopes = norm_slopes(widened(tn_saved_arg(step, 0)), keep_dims(step, tn_saved_result(step, 0), dims), p);
    tn_tensor *grad = keep_dims(step, tn_result_grad(step, 0), dims);
    if (isinf(p))
        grad = tn_div(grad, tn_clamp(tn_sum_dim(tn_to_dtype(slopes, TN_BOOL), dims, true), tn_int(1), NULL));
    tn_set_arg_grad(step, 0, tn_mul(slopes, grad));
}

const tn_op real_norm_op = {
    SCHEMA("_vector_norm(Tensor self, int[1]? dim, bool keepdim, float p) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .shape = real_norm_shape,
    .derivative = real_norm_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0)},
    .batch = batch_along_dim,
};

/* The norms of `x` in its real compute_dtype, with errors in the name of `call`. A lone element needs no power. */
static tn_tensor *norms_of(const tn_op_call *call, tn_tensor *x, double p, tn_dims dims, bool keepdim) {
    const tn_array *array = array_of(x, "norm");
    if (!array || !check_dtype(call, array->dtype, INEXACT) || !list_reduced_dims(call, &dims, array->ndim) ||
        !norm_exists(call, array, &dims, p))
        return NULL;
    return CALL(real_norm_op, TENSOR(tn_dtype_is_complex(array->dtype) ? tn_abs(x) : x), DIMS(&dims), BOOL(keepdim),
                FLOAT(p != 0 && term_count(array, &dims) == 1 ? 1 : p));
}

/* A real Scalar argument, or `otherwise` for None. */
static double arg_real(const tn_op_call *call, int arg, double otherwise) {
    const tn_array *number = tn_arg_array(call, arg);
    return number && check_dtype(call, number->dtype, ORDERED) ? tn_array_float(number) : otherwise;
}

/* ---- Norms ---- */

static void vector_norm_compose(tn_op_call *call) {
    tn_dtype own = tn_arg_array(call, 0)->dtype, dtype = arg_dtype(call, 4, own);
    if (!check_dtype(call, own, INEXACT))
        return;
    if (dtype_category(dtype) != dtype_category(own) || tn_promote_types(own, dtype) != dtype) {
        tn_call_fail(call, TN_ERROR_DTYPE, "`dtype` must be %s or a wider one of its kind, but is %s",
                     tn_dtype_name(own), tn_dtype_name(dtype));
        return;
    }
    tn_tensor *x = tn_arg_tensor(call, 0);
    x = dtype == compute_dtype(own) ? x : tn_to_dtype(x, dtype);
    tn_tensor *norms = norms_of(call, x, arg_real(call, 1, 2), tn_arg_dims(call, 2), tn_arg_int(call, 3));
    tn_set_result(call, 0, tn_to_dtype(norms, dtype_real(dtype)));
}

const tn_op vector_norm_op = {
    SCHEMA("linalg_vector_norm(Tensor self, Scalar? ord=2, int[1]? dim=None, bool keepdim=False, *, "
           "ScalarType? dtype=None) -> Tensor"),
    .aliases = "norm.Scalar norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype",
    .tags = TN_OP_REDUCTION,
    .compose = vector_norm_compose,
    AUTOCAST(KEEP, FLOAT32_RESULT),
};

tn_tensor *tn_norm(tn_tensor *self) {
    return CALL(vector_norm_op, TENSOR(self));
}

tn_tensor *tn_linalg_vector_norm(tn_tensor *self, double ord, tn_dims dims, bool keepdim) {
    return CALL(vector_norm_op, TENSOR(self), FLOAT(ord), DIMS(&dims), BOOL(keepdim));
}

tn_tensor *tn_linalg_vector_norm_with(tn_tensor *self, double ord, tn_dims dims, bool keepdim, tn_dtype dtype) {
    return CALL(vector_norm_op, TENSOR(self), FLOAT(ord), DIMS(&dims), BOOL(keepdim), INT(dtype));
}

static void norm_in_dtype_compose(tn_op_call *call) {
    FORWARD(call, vector_norm_op, tn_arg_value(call, 0), tn_arg_value(call, 1), NONE, BOOL(false),
            tn_arg_value(call, 2));
}

const tn_op norm_in_dtype_op = {
    SCHEMA("norm.ScalarOpt_dtype(Tensor self, Scalar? p, *, ScalarType dtype) -> Tensor"),
    .tags = TN_OP_REDUCTION,
    .compose = norm_in_dtype_compose,
};

/* ---- Scaling ---- */

static void normalize_compose(tn_op_call *call) {
    tn_tensor *x = tn_arg_tensor(call, 0),
              *norms = norms_of(call, x, tn_arg_float(call, 1), tn_arg_dims(call, 2), true);
    tn_tensor *scaled = tn_div(widened(x), tn_clamp(norms, tn_float(tn_arg_float(call, 3)), NULL));
    tn_set_result(call, 0, tn_to_dtype(scaled, tn_arg_array(call, 0)->dtype));
}

const tn_op normalize_op = {
    SCHEMA("normalize(Tensor input, float p=2., int[1] dim=1, float eps=1e-12) -> Tensor"),
    .compose = normalize_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_normalize(tn_tensor *input, int64_t dim) {
    return CALL(normalize_op, TENSOR(input), FLOAT(2), INT(dim));
}

tn_tensor *tn_normalize_with(tn_tensor *input, double p, tn_dims dims, double eps) {
    return CALL(normalize_op, TENSOR(input), FLOAT(p), DIMS(&dims), FLOAT(eps));
}

static void renorm_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    double p = arg_real(call, 1, NAN), limit = arg_real(call, 3, NAN);
    if (!(p > 0 && limit >= 0))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`p` must be above 0 and `maxnorm` at least 0, but they are %g and %g", p,
                     limit);
    else if (self->ndim < 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected at least 2 dimensions, but got shape %s",
                     array_shape_text(self).text);
    int64_t dim = tn_arg_dim(call, 2, self->ndim);
    tn_dims others = TN_NO_DIMS;
    for (int d = 0; d < self->ndim; d++)
        if (d != dim)
            others.at[others.count++] = d;
    tn_tensor *x = tn_arg_tensor(call, 0), *norms = norms_of(call, x, p, others, true), *one = tn_int(1);
    tn_tensor *too_long = tn_gt(norms, tn_float(limit));
    tn_tensor *factors = tn_div(tn_float(limit), tn_where(too_long, tn_add(norms, tn_float(1e-7)), one));
    tn_set_result(call, 0, tn_contiguous(tn_to_dtype(tn_mul(x, tn_where(too_long, factors, one)), self->dtype)));
}

const tn_op renorm_op = {
    SCHEMA("renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor"),
    .compose = renorm_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_renorm(tn_tensor *self, double p, int64_t dim, double maxnorm) {
    return CALL(renorm_op, TENSOR(self), FLOAT(p), INT(dim), FLOAT(maxnorm));
}

tn_status tn_renorm_(tn_tensor *self, double p, int64_t dim, double maxnorm) {
    return CALL_IN_PLACE(renorm_op, TENSOR(self), FLOAT(p), INT(dim), FLOAT(maxnorm));
}

/* ---- Comparing vectors in pairs ---- */

static tn_tensor *computed_in(tn_op_call *call, int arg, tn_dtype dtype) {
    return tn_to_dtype(tn_arg_tensor(call, arg), compute_dtype(dtype));
}

/* The shape that the first two arguments broadcast to. */
static bool pair_shape(const tn_op_call *call, tn_dims *shape) {
    *shape = tn_array_shape(tn_arg_array(call, 0));
    return broadcast_with(call, shape, tn_arg_array(call, 1));
}

static void dist_compose(tn_op_call *call) {
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    tn_dims shape;
    if (!check_dtype(call, dtype, INEXACT) || !pair_shape(call, &shape))
        return;
    tn_tensor *differences = tn_sub(computed_in(call, 0, dtype), computed_in(call, 1, dtype));
    tn_set_result(call, 0,
                  tn_to_dtype(norms_of(call, differences, arg_real(call, 2, 2), TN_NO_DIMS, false), dtype_real(dtype)));
}

const tn_op dist_op = {
    SCHEMA("dist(Tensor self, Tensor other, Scalar p=2) -> Tensor"),
    .compose = dist_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_dist(tn_tensor *self, tn_tensor *other, double p) {
    return CALL(dist_op, TENSOR(self), TENSOR(other), FLOAT(p));
}

static void pairwise_distance_compose(tn_op_call *call) {
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    tn_dims shape;
    if (!check_dtype(call, dtype, NUMERIC) || !pair_shape(call, &shape))
        return;
    tn_tensor *differences = tn_sub(computed_in(call, 0, dtype), computed_in(call, 1, dtype));
    tn_tensor *norms = norms_of(call, tn_add(differences, tn_float(tn_arg_float(call, 3))), tn_arg_float(call, 2),
                                TN_DIMS(-1), tn_arg_int(call, 4));
    tn_set_result(call, 0, tn_to_dtype(norms, dtype_real(floating_dtype(dtype))));
}

const tn_op pairwise_distance_op = {
    SCHEMA("pairwise_distance(Tensor x1, Tensor x2, float p=2., float eps=1e-06, bool keepdim=False) -> Tensor"),
    .compose = pairwise_distance_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_pairwise_distance(tn_tensor *x1, tn_tensor *x2) {
    return CALL(pairwise_distance_op, TENSOR(x1), TENSOR(x2));
}

tn_tensor *tn_pairwise_distance_with(tn_tensor *x1, tn_tensor *x2, double p, double eps, bool keepdim) {
    return CALL(pairwise_distance_op, TENSOR(x1), TENSOR(x2), FLOAT(p), FLOAT(eps), BOOL(keepdim));
}

/* `x` over its length along `dim`, where it alone is broadcast. A length below `eps` is raised but keeps its slope. */
static tn_tensor *directions(tn_tensor *x, tn_dims shape, int64_t dim, double eps) {
    tn_dims own = tn_shape(x);
    if (tn_error())
        return NULL;
    while (own.count < shape.count)
        dims_insert(&own, 0, 1);
    own.at[dim] = shape.at[dim];
    x = tn_expand(x, dims_contain(&shape, 0) ? shape : own);
    tn_tensor *lengths = tn_linalg_vector_norm(x, 2, TN_DIMS(dim), true), *least = tn_float(eps);
    return tn_div(x, tn_where(tn_lt(lengths, least), tn_add(tn_sub(lengths, tn_detach(lengths)), least), lengths));
}

static void cosine_similarity_compose(tn_op_call *call) {
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    double eps = tn_arg_float(call, 3);
    tn_dims shape;
    if (!(eps >= 0))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`eps` must be at least 0, but is %g", eps);
    if (!check_dtype(call, dtype, REALS) || !pair_shape(call, &shape))
        return;
    int64_t dim = tn_arg_dim(call, 2, shape.count);
    tn_tensor *first = directions(computed_in(call, 0, dtype), shape, dim, eps);
    tn_tensor *second = directions(computed_in(call, 1, dtype), shape, dim, eps);
    tn_set_result(call, 0, tn_to_dtype(tn_linalg_vecdot(first, second, dim), dtype));
}

const tn_op cosine_similarity_op = {
    SCHEMA("cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor"),
    .compose = cosine_similarity_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_cosine_similarity(tn_tensor *x1, tn_tensor *x2, int64_t dim) {
    return CALL(cosine_similarity_op, TENSOR(x1), TENSOR(x2), INT(dim));
}

tn_tensor *tn_cosine_similarity_with(tn_tensor *x1, tn_tensor *x2, int64_t dim, double eps) {
    return CALL(cosine_similarity_op, TENSOR(x1), TENSOR(x2), INT(dim), FLOAT(eps));
}

/* As in PyTorch, 16-bit products are rounded before they are summed, unless those of two vectors. */
static void vecdot_compose(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    tn_dims shape;
    if (!check_dtype(call, dtype, INEXACT) || !check_same_dtype(call, 0, 1) || !pair_shape(call, &shape))
        return;
    tn_dims dims = TN_DIMS(tn_arg_dim(call, 2, shape.count));
    tn_tensor *x = tn_arg_tensor(call, 0), *y = tn_arg_tensor(call, 1);
    bool vectors = shape.count == 1 && array_same_shape(tn_arg_array(call, 0), tn_arg_array(call, 1));
    tn_set_result(call, 0, vectors ? tn_vdot(x, y) : tn_sum_dim(tn_mul(tn_conj(x), y), dims, false));
}

const tn_op vecdot_op = {
    SCHEMA("linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor"),
    .compose = vecdot_compose,
    AUTOCAST(LOWER, LOWER),
};

tn_tensor *tn_linalg_vecdot(tn_tensor *x, tn_tensor *y, int64_t dim) {
    return CALL(vecdot_op, TENSOR(x), TENSOR(y), INT(dim));
}
