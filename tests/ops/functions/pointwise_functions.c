/* The typed functions of pointwise ops, and others of one or two tensors. */
#include "ops/functions/functions.h"

static const struct {
    const char *op;
    tn_tensor *(*function)(tn_tensor *);
    tn_status (*in_place)(tn_tensor *);
} unary[] = {
    {"neg", tn_neg, tn_neg_},
    {"abs", tn_abs, tn_abs_},
    {"sgn", tn_sgn, tn_sgn_},
    {"reciprocal", tn_reciprocal, tn_reciprocal_},
    {"sqrt", tn_sqrt, tn_sqrt_},
    {"rsqrt", tn_rsqrt, tn_rsqrt_},
    {"exp", tn_exp, tn_exp_},
    {"log", tn_log, tn_log_},
    {"sin", tn_sin, tn_sin_},
    {"cos", tn_cos, tn_cos_},
    {"tanh", tn_tanh, tn_tanh_},
    {"sigmoid", tn_sigmoid, tn_sigmoid_},
    {"erf", tn_erf, tn_erf_},
    {"relu", tn_relu, tn_relu_},
    {"silu", tn_silu, tn_silu_},
    {"zeros_like", tn_zeros_like, tn_zero_},
    {"gelu", tn_gelu, NULL},
    {"softplus", tn_softplus, NULL},
    {"sum", tn_sum, NULL},
    {"mean", tn_mean, NULL},
    {"max", tn_max, NULL},
    {"min", tn_min, NULL},
    {"squeeze", tn_squeeze, NULL},
    {"t", tn_t, NULL},
    {"numpy_T", tn_reverse_dims, NULL},
    {"mT", tn_mt, NULL},
    {"adjoint", tn_adjoint, NULL},
    {"atleast_1d", tn_atleast_1d, NULL},
    {"trace", tn_trace, NULL},
    {"ones_like", tn_ones_like, NULL},
};

TEST_LOOP(functions_of_one_tensor, COUNT_OF(unary)) {
    tn_tensor *x = MATRIX(1, 4, -2, 0.5, 3, 1.25), *expected = call(unary[_i].op, TN_ARGS(tn_value_tensor(x)));
    EXPECT_EQUAL(unary[_i].function(x), expected);
    if (unary[_i].in_place) {
        EXPECT(unary[_i].in_place(x) == TN_OK);
        EXPECT_EQUAL(x, expected);
    }
}

static const struct {
    const char *op;
    tn_tensor *(*function)(tn_tensor *, tn_tensor *);
    tn_status (*in_place)(tn_tensor *, tn_tensor *);
} binary[] = {
    {"add.Tensor", tn_add, tn_add_},
    {"sub.Tensor", tn_sub, tn_sub_},
    {"mul.Tensor", tn_mul, tn_mul_},
    {"div.Tensor", tn_div, tn_div_},
    {"floor_divide", tn_floor_divide, tn_floor_divide_},
    {"remainder.Tensor", tn_remainder, tn_remainder_},
    {"pow.Tensor_Tensor", tn_pow, tn_pow_},
    {"eq.Tensor", tn_eq, NULL},
    {"ne.Tensor", tn_ne, NULL},
    {"lt.Tensor", tn_lt, NULL},
    {"le.Tensor", tn_le, NULL},
    {"gt.Tensor", tn_gt, NULL},
    {"ge.Tensor", tn_ge, NULL},
    {"maximum", tn_maximum, NULL},
    {"minimum", tn_minimum, NULL},
    {"mm", tn_mm, NULL},
    {"matmul", tn_matmul, NULL},
};

TEST_LOOP(functions_of_two_tensors, COUNT_OF(binary)) {
    tn_tensor *a = MATRIX(2, 2, -7, 2, 3, 0.5), *b = MATRIX(2, 2, 2, 2, -2, 4);
    tn_tensor *expected = call(binary[_i].op, TN_ARGS(tn_value_tensor(a), tn_value_tensor(b)));
    EXPECT_EQUAL(binary[_i].function(a, b), expected);
    if (binary[_i].in_place) {
        EXPECT(binary[_i].in_place(a, b) == TN_OK);
        EXPECT_EQUAL(a, expected);
    }
}

TEST(pointwise_functions_with_more_arguments) {
    tn_tensor *x = VECTOR(-2, 1, 4), *ones = VECTOR(1, 1, 1);
    EXPECT_EQUAL(tn_add_with(x, ones, tn_int(3)), VECTOR(1, 4, 7));
    EXPECT_EQUAL(tn_sub_with(x, ones, tn_int(3)), VECTOR(-5, -2, 1));
    EXPECT_EQUAL(tn_clamp(x, tn_int(0), tn_int(2)), VECTOR(0, 1, 2));
    EXPECT_EQUAL(tn_where(tn_gt(x, ones), x, tn_int(9)), VECTOR(9, 9, 4));
    EXPECT_EQUAL(tn_leaky_relu(x, 0.25), VECTOR(-0.5, 1, 4));
    EXPECT_CLOSE(tn_elu(x, 2), VECTOR(2 * expm1(-2), 1, 4));
    EXPECT_CLOSE(tn_softplus_with(x, 2, 1), VECTOR(log1p(exp(-4)) / 2, 1, 4));
    EXPECT_CLOSE(tn_gelu_with(x, TN_GELU_TANH), VECTOR(-0.0454023, 0.841192, 3.99993));
    tn_add_with_(x, ones, tn_int(3));
    tn_sub_with_(x, ones, tn_int(5));
    tn_leaky_relu_(x, 0.5);
    tn_clamp_(x, NULL, tn_int(1));
    tn_elu_(x, 2);
    EXPECT_CLOSE(x, VECTOR(2 * expm1(-2), 2 * expm1(-0.5), 1));
}
