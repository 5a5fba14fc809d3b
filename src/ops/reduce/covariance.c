/* The covariances and correlations of variables, each a row of observations. */
#include "ops/checks.h"
#include "ops/reduce/reduce.h"

static bool check_variables(const tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (self->ndim > 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected at most 2 dimensions, but got shape %s",
                     array_shape_text(self).text);
    return self->ndim <= 2 && check_dtype(call, self->dtype, NUMERIC);
}

/* An argument's weights in `dtype`, or NULL. */
static tn_tensor *weights_of(tn_op_call *call, int arg, const char *name, enum dtype_set allowed, tn_dtype dtype) {
    const tn_array *self = tn_arg_array(call, 0), *given = tn_arg_array(call, arg);
    int64_t count = size_along(self, self->ndim - 1);
    if (!given || !check_dtype(call, given->dtype, allowed) ||
        !check_shape(call, arg, name, given->ndim == 0 && count == 1 ? TN_NO_DIMS : TN_DIMS(count)))
        return NULL;
    tn_tensor *weights = tn_to_dtype(tn_arg_tensor(call, arg), dtype);
    return check_values(call, tn_ge(weights, tn_int(0)), "a weight is negative or NaN") ? weights : NULL;
}

/* The first observation is taken off first, so that equal ones have no variance, whatever their mean rounds to. */
static tn_tensor *centred(tn_tensor *x, tn_tensor *shares) {
    x = tn_size(x, 1) > 0 ? tn_sub(x, tn_detach(tn_narrow(x, 1, 0, 1))) : x;
    return tn_sub(x, shares ? tn_sum_dim(tn_mul(x, shares), TN_DIMS(1), true) : tn_mean_dim(x, TN_DIMS(1), true));
}

/* A matrix, even for one variable. `frequencies` and `importances` may be NULL. */
static tn_tensor *covariances(const tn_op_call *call, tn_tensor *variables, int64_t correction, tn_tensor *frequencies,
                              tn_tensor *importances) {
    tn_tensor *x = tn_atleast_2d(variables);
    tn_tensor *weights = frequencies ? frequencies : importances;
    if (frequencies && importances)
        weights = tn_mul(frequencies, importances);
    tn_tensor *total = weights ? tn_sum(weights) : tn_float((double)tn_size(x, 1));
    if (weights && !check_values(call, tn_ne(total, tn_int(0)), "the weights sum to zero"))
        return NULL;
    tn_tensor *shares = weights ? tn_div(weights, total) : NULL, *lost = tn_float((double)correction);
    lost = importances ? tn_mul(tn_sum(tn_mul(shares, importances)), lost) : lost;
    x = centred(x, shares);
    tn_tensor *products = tn_mm(x, tn_adjoint(weights ? tn_mul(x, weights) : x));
    /* Rounding can leave an imaginary part on the diagonal. */
    if (tn_dtype_is_complex(tn_tensor_dtype(x)))
        products = tn_mul(tn_add(products, tn_adjoint(products)), tn_float(0.5));
    return tn_div(products, tn_relu(tn_sub(total, lost)));
}

static void cov_compose(tn_op_call *call) {
    const tn_array *importances = tn_arg_array(call, 3);
    tn_dtype own = tn_arg_array(call, 0)->dtype;
    tn_dtype dtype = importances ? tn_promote_types(own, importances->dtype) : floating_dtype(own);
    if (!check_variables(call))
        return;
    tn_dtype real = dtype_real(compute_dtype(dtype));
    tn_tensor *fweights = weights_of(call, 2, "`fweights`", INTEGERS, real);
    tn_tensor *aweights = weights_of(call, 3, "`aweights`", REALS, real);
    tn_tensor *x = tn_to_dtype(tn_arg_tensor(call, 0), compute_dtype(dtype));
    tn_tensor *matrix = covariances(call, x, tn_arg_int(call, 1), fweights, aweights);
    tn_set_result(call, 0, tn_to_dtype(tn_squeeze(matrix), dtype));
}

const tn_op cov_op = {
    SCHEMA("cov(Tensor self, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None) -> Tensor"),
    .compose = cov_compose,
};

tn_tensor *tn_cov(tn_tensor *self) {
    return CALL(cov_op, TENSOR(self));
}

tn_tensor *tn_cov_with(tn_tensor *self, int64_t correction, tn_tensor *fweights, tn_tensor *aweights) {
    return CALL(cov_op, TENSOR(self), INT(correction), TENSOR(fweights), TENSOR(aweights));
}

/* Takes off what rounding has put beyond -1 and 1, which has no slope. */
static tn_tensor *within_one(tn_tensor *x) {
    tn_tensor *fixed = tn_detach(x);
    return tn_sub(x, tn_sub(fixed, tn_clamp(fixed, tn_int(-1), tn_int(1))));
}

static void corrcoef_compose(tn_op_call *call) {
    tn_dtype dtype = floating_dtype(tn_arg_array(call, 0)->dtype);
    if (!check_variables(call))
        return;
    tn_tensor *c = covariances(call, tn_to_dtype(tn_arg_tensor(call, 0), compute_dtype(dtype)), 1, NULL, NULL);
    tn_tensor *deviations = tn_sqrt(tn_real(tn_diagonal(c, 0, 0, 1)));
    c = tn_div(tn_div(c, tn_unsqueeze(deviations, 1)), deviations);
    c = tn_dtype_is_complex(dtype) ? tn_view_as_complex(within_one(tn_view_as_real(c))) : within_one(c);
    tn_set_result(call, 0, tn_to_dtype(tn_squeeze(c), dtype));
}

const tn_op corrcoef_op = {
    SCHEMA("corrcoef(Tensor self) -> Tensor"),
    .compose = corrcoef_compose,
};

tn_tensor *tn_corrcoef(tn_tensor *self) {
    return CALL(corrcoef_op, TENSOR(self));
}
