/* The classical orthogonal polynomials. As in PyTorch, their results never require a gradient. */
#include "ops/special/special.h"

/* The members of a descriptor, under the names that ATen has for two tensors, and for a number in either place. */
#define POLYNOMIAL(name)                                                                                               \
    SCHEMA(name "(Tensor x, Tensor n) -> Tensor"), .aliases = name ".x_scalar " name ".n_scalar",                      \
                                                   .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,                        \
                                                   .shape = real_pair_shape

const tn_op chebyshev_t_op = {POLYNOMIAL("special_chebyshev_polynomial_t")};

tn_tensor *tn_special_chebyshev_polynomial_t(tn_tensor *x, tn_tensor *n) {
    return CALL(chebyshev_t_op, TENSOR(x), TENSOR(n));
}

const tn_op chebyshev_u_op = {POLYNOMIAL("special_chebyshev_polynomial_u")};

tn_tensor *tn_special_chebyshev_polynomial_u(tn_tensor *x, tn_tensor *n) {
    return CALL(chebyshev_u_op, TENSOR(x), TENSOR(n));
}

const tn_op chebyshev_v_op = {POLYNOMIAL("special_chebyshev_polynomial_v")};

tn_tensor *tn_special_chebyshev_polynomial_v(tn_tensor *x, tn_tensor *n) {
    return CALL(chebyshev_v_op, TENSOR(x), TENSOR(n));
}

const tn_op chebyshev_w_op = {POLYNOMIAL("special_chebyshev_polynomial_w")};

tn_tensor *tn_special_chebyshev_polynomial_w(tn_tensor *x, tn_tensor *n) {
    return CALL(chebyshev_w_op, TENSOR(x), TENSOR(n));
}

const tn_op shifted_chebyshev_t_op = {POLYNOMIAL("special_shifted_chebyshev_polynomial_t")};

tn_tensor *tn_special_shifted_chebyshev_polynomial_t(tn_tensor *x, tn_tensor *n) {
    return CALL(shifted_chebyshev_t_op, TENSOR(x), TENSOR(n));
}

const tn_op shifted_chebyshev_u_op = {POLYNOMIAL("special_shifted_chebyshev_polynomial_u")};

tn_tensor *tn_special_shifted_chebyshev_polynomial_u(tn_tensor *x, tn_tensor *n) {
    return CALL(shifted_chebyshev_u_op, TENSOR(x), TENSOR(n));
}

const tn_op shifted_chebyshev_v_op = {POLYNOMIAL("special_shifted_chebyshev_polynomial_v")};

tn_tensor *tn_special_shifted_chebyshev_polynomial_v(tn_tensor *x, tn_tensor *n) {
    return CALL(shifted_chebyshev_v_op, TENSOR(x), TENSOR(n));
}

const tn_op shifted_chebyshev_w_op = {POLYNOMIAL("special_shifted_chebyshev_polynomial_w")};

tn_tensor *tn_special_shifted_chebyshev_polynomial_w(tn_tensor *x, tn_tensor *n) {
    return CALL(shifted_chebyshev_w_op, TENSOR(x), TENSOR(n));
}

const tn_op hermite_h_op = {POLYNOMIAL("special_hermite_polynomial_h")};

tn_tensor *tn_special_hermite_polynomial_h(tn_tensor *x, tn_tensor *n) {
    return CALL(hermite_h_op, TENSOR(x), TENSOR(n));
}

const tn_op hermite_he_op = {POLYNOMIAL("special_hermite_polynomial_he")};

tn_tensor *tn_special_hermite_polynomial_he(tn_tensor *x, tn_tensor *n) {
    return CALL(hermite_he_op, TENSOR(x), TENSOR(n));
}

const tn_op laguerre_l_op = {POLYNOMIAL("special_laguerre_polynomial_l")};

tn_tensor *tn_special_laguerre_polynomial_l(tn_tensor *x, tn_tensor *n) {
    return CALL(laguerre_l_op, TENSOR(x), TENSOR(n));
}

const tn_op legendre_p_op = {POLYNOMIAL("special_legendre_polynomial_p")};

tn_tensor *tn_special_legendre_polynomial_p(tn_tensor *x, tn_tensor *n) {
    return CALL(legendre_p_op, TENSOR(x), TENSOR(n));
}
