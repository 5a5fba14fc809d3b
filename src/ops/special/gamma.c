/* The gamma function and its relatives. */
#include "ops/special/special.h"

/* ---- lgamma and its derivatives ---- */

static void lgamma_derivative(tn_backward_step *step) {
    chain_times(step, tn_digamma(saved_wide(step, 0)));
}

const tn_op lgamma_op = {
    SCHEMA("lgamma(Tensor self) -> Tensor"),
    .aliases = "special_gammaln",
    FUNCTION_OF_SELF(lgamma_derivative),
};

tn_tensor *tn_lgamma(tn_tensor *self) {
    return CALL(lgamma_op, TENSOR(self));
}

tn_status tn_lgamma_(tn_tensor *self) {
    return CALL_IN_PLACE(lgamma_op, TENSOR(self));
}

static void digamma_derivative(tn_backward_step *step) {
    chain_times(step, tn_polygamma(1, saved_wide(step, 0)));
}

const tn_op digamma_op = {
    SCHEMA("digamma(Tensor self) -> Tensor"),
    .aliases = "special_digamma special_psi",
    FUNCTION_OF_SELF(digamma_derivative),
};

tn_tensor *tn_digamma(tn_tensor *self) {
    return CALL(digamma_op, TENSOR(self));
}

tn_status tn_digamma_(tn_tensor *self) {
    return CALL_IN_PLACE(digamma_op, TENSOR(self));
}

static void polygamma_shape(tn_op_call *call) {
    const tn_array *order = tn_arg_array(call, 1);
    if (!check_dtype(call, order->dtype, INTEGERS))
        return;
    if (tn_array_int(order) < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "n must not be negative, but is %lld", (long long)tn_array_int(order));
    else
        real_function_shape(call);
}

/* No double tells the orders apart beyond 2^53, and the largest int64 has no successor. */
static void polygamma_derivative(tn_backward_step *step) {
    int64_t next = (int64_t)fmin(tn_saved_float(step, 1) + 1, 0x1p53);
    chain_times(step, tn_polygamma(next, saved_wide(step, 0)));
}

/* The same as polygamma, with the tensor first as in every other pointwise op. */
const tn_op polygamma_primitive_op = {
    SCHEMA("_polygamma(Tensor self, Scalar n) -> Tensor"),
    .tags = TN_OP_POINTWISE,
    .shape = polygamma_shape,
    .derivative = polygamma_derivative,
    .saves = {TN_SAVE_ARG(0)},
};

static void polygamma_compose(tn_op_call *call) {
    FORWARD(call, polygamma_primitive_op, TENSOR(tn_arg_tensor(call, 1)), INT(tn_arg_int(call, 0)));
}

const tn_op polygamma_op = {
    SCHEMA("polygamma(int n, Tensor self) -> Tensor"),
    .aliases = "special_polygamma",
    .compose = polygamma_compose,
};

tn_tensor *tn_polygamma(int64_t n, tn_tensor *self) {
    return CALL(polygamma_op, INT(n), TENSOR(self));
}

tn_status tn_polygamma_(tn_tensor *self, int64_t n) {
    return CALL_IN_PLACE(polygamma_primitive_op, TENSOR(self), INT(n));
}

/* ---- mvlgamma ---- */

/* p (p - 1) log(pi) / 4, plus the sum of lgamma(x - k / 2) for k below p. */
static void mvlgamma_compose(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    int64_t p = tn_arg_int(call, 1);
    if (p < 1)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "p must be at least 1, but is %lld", (long long)p);
    if (p < 1 || !check_dtype(call, dtype, SIGNED_ORDERED))
        return;
    tn_tensor *x = tn_unsqueeze(tn_to_dtype(tn_arg_tensor(call, 0), TN_FLOAT64), -1);
    tn_tensor *terms = tn_lgamma(tn_sub_with(x, positions_along(p, 0, 1, tn_call_device(call)), tn_float(0.5)));
    tn_tensor *sum =
        tn_add(tn_sum_dim(terms, TN_DIMS(-1), false), tn_float((double)p * (double)(p - 1) * log(M_PI) / 4));
    tn_set_result(call, 0, tn_to_dtype(sum, dtype_is_inexact(dtype) ? dtype : TN_FLOAT32));
}

const tn_op mvlgamma_op = {
    SCHEMA("mvlgamma(Tensor self, int p) -> Tensor"),
    .aliases = "special_multigammaln",
    .compose = mvlgamma_compose,
};

tn_tensor *tn_mvlgamma(tn_tensor *self, int64_t p) {
    return CALL(mvlgamma_op, TENSOR(self), INT(p));
}

tn_status tn_mvlgamma_(tn_tensor *self, int64_t p) {
    return CALL_IN_PLACE(mvlgamma_op, TENSOR(self), INT(p));
}

/* ---- Functions with a derivative in their second operand only ---- */

static bool check_first_is_constant(const tn_backward_step *step, const tn_op *op) {
    if (!tn_needs_grad(step, 0))
        return true;
    tn_error_set(TN_ERROR_AUTOGRAD, "%s: there is no derivative with respect to `self`; detach it", op_label(op));
    return false;
}

static void incomplete_gamma_shape(tn_op_call *call) {
    define_promoted(call, 2, REALS);
}

/* The density x^(a - 1) exp(-x) / gamma(a), times the result's gradient. */
static tn_tensor *weighted_density(tn_backward_step *step) {
    tn_tensor *a = saved_double(step, 0), *x = saved_double(step, 1);
    tn_tensor *log_density = tn_sub(tn_sub(tn_xlogy(tn_sub(a, tn_int(1)), x), x), tn_lgamma(a));
    return tn_mul(tn_result_grad(step, 0), tn_exp(log_density));
}

static void igamma_derivative(tn_backward_step *step) {
    if (check_first_is_constant(step, &igamma_op))
        tn_set_arg_grad(step, 1, weighted_density(step));
}

const tn_op igamma_op = {
    SCHEMA("igamma(Tensor self, Tensor other) -> Tensor"),
    .aliases = "special_gammainc",
    .tags = TN_OP_POINTWISE,
    .shape = incomplete_gamma_shape,
    .derivative = igamma_derivative,
    .saves = {0, BOTH_OPERANDS},
};

tn_tensor *tn_igamma(tn_tensor *self, tn_tensor *other) {
    return CALL(igamma_op, TENSOR(self), TENSOR(other));
}

tn_status tn_igamma_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(igamma_op, TENSOR(self), TENSOR(other));
}

static void igammac_derivative(tn_backward_step *step) {
    if (check_first_is_constant(step, &igammac_op))
        tn_set_arg_grad(step, 1, tn_neg(weighted_density(step)));
}

const tn_op igammac_op = {
    SCHEMA("igammac(Tensor self, Tensor other) -> Tensor"),
    .aliases = "special_gammaincc",
    .tags = TN_OP_POINTWISE,
    .shape = incomplete_gamma_shape,
    .derivative = igammac_derivative,
    .saves = {0, BOTH_OPERANDS},
};

tn_tensor *tn_igammac(tn_tensor *self, tn_tensor *other) {
    return CALL(igammac_op, TENSOR(self), TENSOR(other));
}

tn_status tn_igammac_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(igammac_op, TENSOR(self), TENSOR(other));
}

static void zeta_derivative(tn_backward_step *step) {
    if (!check_first_is_constant(step, &zeta_op))
        return;
    tn_tensor *s = saved_double(step, 0), *q = saved_double(step, 1);
    tn_tensor *slope = tn_mul(tn_neg(s), tn_special_zeta(tn_add(s, tn_int(1)), q));
    tn_set_arg_grad(step, 1, tn_mul(tn_result_grad(step, 0), slope));
}

const tn_op zeta_op = {
    SCHEMA("special_zeta(Tensor self, Tensor other) -> Tensor"),
    .aliases = "special_zeta.self_scalar special_zeta.other_scalar",
    .tags = TN_OP_POINTWISE,
    .shape = real_pair_shape,
    .derivative = zeta_derivative,
    .saves = {0, BOTH_OPERANDS},
};

tn_tensor *tn_special_zeta(tn_tensor *self, tn_tensor *other) {
    return CALL(zeta_op, TENSOR(self), TENSOR(other));
}
