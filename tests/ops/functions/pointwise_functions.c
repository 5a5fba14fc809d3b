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
    {"square", tn_square, tn_square_},
    {"positive", tn_positive, NULL},
    {"sign", tn_sign, tn_sign_},
    {"floor", tn_floor, tn_floor_},
    {"ceil", tn_ceil, tn_ceil_},
    {"trunc", tn_trunc, tn_trunc_},
    {"round", tn_round, tn_round_},
    {"frac", tn_frac, tn_frac_},
    {"exp2", tn_exp2, tn_exp2_},
    {"expm1", tn_expm1, tn_expm1_},
    {"log1p", tn_log1p, tn_log1p_},
    {"log2", tn_log2, tn_log2_},
    {"log10", tn_log10, tn_log10_},
    {"logit", tn_logit, tn_logit_},
    {"tan", tn_tan, tn_tan_},
    {"asin", tn_asin, tn_asin_},
    {"acos", tn_acos, tn_acos_},
    {"atan", tn_atan, tn_atan_},
    {"sinh", tn_sinh, tn_sinh_},
    {"cosh", tn_cosh, tn_cosh_},
    {"asinh", tn_asinh, tn_asinh_},
    {"acosh", tn_acosh, tn_acosh_},
    {"atanh", tn_atanh, tn_atanh_},
    {"deg2rad", tn_deg2rad, tn_deg2rad_},
    {"rad2deg", tn_rad2deg, tn_rad2deg_},
    {"erfc", tn_erfc, tn_erfc_},
    {"erfinv", tn_erfinv, tn_erfinv_},
    {"sinc", tn_sinc, tn_sinc_},
    {"nan_to_num", tn_nan_to_num, tn_nan_to_num_},
    {"isnan", tn_isnan, NULL},
    {"isinf", tn_isinf, NULL},
    {"isfinite", tn_isfinite, NULL},
    {"isposinf", tn_isposinf, NULL},
    {"isneginf", tn_isneginf, NULL},
    {"signbit", tn_signbit, NULL},
    {"logical_not", tn_logical_not, tn_logical_not_},
    {"angle", tn_angle, NULL},
    {"isreal", tn_isreal, NULL},
    {"relu6", tn_relu6, tn_relu6_},
    {"hardsigmoid", tn_hardsigmoid, tn_hardsigmoid_},
    {"hardswish", tn_hardswish, tn_hardswish_},
    {"selu", tn_selu, tn_selu_},
    {"mish", tn_mish, tn_mish_},
    {"log_sigmoid", tn_log_sigmoid, NULL},
    {"tanhshrink", tn_tanhshrink, NULL},
    {"softsign", tn_softsign, NULL},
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

/* Each runs on finite numbers, and on the others. */
TEST_LOOP(functions_of_one_tensor, 2 * COUNT_OF(unary)) {
    tn_tensor *x = _i % 2 ? MATRIX(1, 3, NAN, INFINITY, -INFINITY) : MATRIX(1, 6, -2.25, -0.75, 0, 0.5, 1.75, 7);
    tn_tensor *expected = call(unary[_i / 2].op, TN_ARGS(tn_value_tensor(x)));
    EXPECT_EQUAL(unary[_i / 2].function(x), expected);
    if (unary[_i / 2].in_place) {
        EXPECT(unary[_i / 2].in_place(x) == TN_OK);
        EXPECT_EQUAL(x, tn_to_dtype(expected, TN_FLOAT32));
    }
}

struct binary {
    const char *op;
    tn_tensor *(*function)(tn_tensor *, tn_tensor *);
    tn_status (*in_place)(tn_tensor *, tn_tensor *);
};

static void expect_binary(const struct binary *binary, tn_tensor *a, tn_tensor *b) {
    tn_tensor *expected = call(binary->op, TN_ARGS(tn_value_tensor(a), tn_value_tensor(b)));
    EXPECT_EQUAL(binary->function(a, b), expected);
    if (binary->in_place) {
        EXPECT(binary->in_place(a, b) == TN_OK);
        EXPECT_EQUAL(a, tn_to_dtype(expected, tn_tensor_dtype(a)));
    }
}

static const struct binary binary[] = {
    {"float_power.Tensor_Tensor", tn_float_power, tn_float_power_},
    {"add.Tensor", tn_add, tn_add_},
    {"sub.Tensor", tn_sub, tn_sub_},
    {"mul.Tensor", tn_mul, tn_mul_},
    {"div.Tensor", tn_div, tn_div_},
    {"floor_divide", tn_floor_divide, tn_floor_divide_},
    {"remainder.Tensor", tn_remainder, tn_remainder_},
    {"pow.Tensor_Tensor", tn_pow, tn_pow_},
    {"eq.Tensor", tn_eq, tn_eq_},
    {"ne.Tensor", tn_ne, tn_ne_},
    {"lt.Tensor", tn_lt, tn_lt_},
    {"le.Tensor", tn_le, tn_le_},
    {"gt.Tensor", tn_gt, tn_gt_},
    {"ge.Tensor", tn_ge, tn_ge_},
    {"maximum", tn_maximum, NULL},
    {"minimum", tn_minimum, NULL},
    {"rsub.Tensor", tn_rsub, NULL},
    {"copysign.Tensor", tn_copysign, tn_copysign_},
    {"fmod.Tensor", tn_fmod, tn_fmod_},
    {"logaddexp", tn_logaddexp, NULL},
    {"logaddexp2", tn_logaddexp2, NULL},
    {"xlogy.Tensor", tn_xlogy, tn_xlogy_},
    {"atan2", tn_atan2, tn_atan2_},
    {"hypot", tn_hypot, tn_hypot_},
    {"ldexp.Tensor", tn_ldexp, tn_ldexp_},
    {"nextafter", tn_nextafter, tn_nextafter_},
    {"isclose", tn_isclose, NULL},
    {"logical_and", tn_logical_and, tn_logical_and_},
    {"logical_or", tn_logical_or, tn_logical_or_},
    {"logical_xor", tn_logical_xor, tn_logical_xor_},
    {"fmax", tn_fmax, NULL},
    {"fmin", tn_fmin, NULL},
    {"clamp_min.Tensor", tn_clamp_min, tn_clamp_min_},
    {"clamp_max.Tensor", tn_clamp_max, tn_clamp_max_},
    {"heaviside", tn_heaviside, tn_heaviside_},
    {"complex", tn_complex, NULL},
    {"polar", tn_polar, NULL},
    {"mm", tn_mm, NULL},
    {"matmul", tn_matmul, NULL},
};

TEST_LOOP(functions_of_two_tensors, COUNT_OF(binary)) {
    expect_binary(&binary[_i], TENSOR(TN_FLOAT64, TN_DIMS(3, 3), -7, 2, 3, 0.5, 0, 0, 1, 5, NAN),
                  TENSOR(TN_FLOAT64, TN_DIMS(3, 3), 2, 2, -2, 4, 3, 0, 0, 3, 1));
}

static const struct binary of_integers[] = {
    {"gcd", tn_gcd, tn_gcd_},
    {"lcm", tn_lcm, tn_lcm_},
    {"bitwise_and.Tensor", tn_bitwise_and, tn_bitwise_and_},
    {"bitwise_or.Tensor", tn_bitwise_or, tn_bitwise_or_},
    {"bitwise_xor.Tensor", tn_bitwise_xor, tn_bitwise_xor_},
    {"bitwise_left_shift.Tensor", tn_bitwise_left_shift, tn_bitwise_left_shift_},
    {"bitwise_right_shift.Tensor", tn_bitwise_right_shift, tn_bitwise_right_shift_},
};

TEST_LOOP(functions_of_two_integers, COUNT_OF(of_integers)) {
    expect_binary(&of_integers[_i], VECTOR_OF(TN_INT32, 12, -7, 90), VECTOR_OF(TN_INT32, 8, 2, 3));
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

/* Checks a function and its in-place form, on `x` and any further arguments. */
#define EXPECT_BOTH(expected, function, in_place, ...)                                                                 \
    do {                                                                                                               \
        tn_tensor *copy = tn_clone(x);                                                                                 \
        tn_seed(1);                                                                                                    \
        EXPECT_CLOSE(function(x, __VA_ARGS__), expected);                                                              \
        tn_seed(1);                                                                                                    \
        in_place(copy, __VA_ARGS__);                                                                                   \
        EXPECT_CLOSE(copy, expected);                                                                                  \
    } while (0)

TEST(arithmetic_with_more_arguments) {
    tn_tensor *x = VECTOR(-7, 1, 4), *a = VECTOR(2, 4, 6), *b = VECTOR(2, 1, -2);
    EXPECT_EQUAL(tn_rsub_with(x, a, tn_int(2)), VECTOR(16, 2, -2));
    EXPECT_BOTH(VECTOR(-3, 5, -8), tn_addcmul, tn_addcmul_, a, b);
    EXPECT_BOTH(VECTOR(1, 9, -20), tn_addcmul_with, tn_addcmul_with_, a, b, tn_int(2));
    EXPECT_BOTH(VECTOR(-6, 5, 1), tn_addcdiv, tn_addcdiv_, a, b);
    EXPECT_BOTH(VECTOR(-5, 9, -2), tn_addcdiv_with, tn_addcdiv_with_, a, b, tn_int(2));
    EXPECT_BOTH(VECTOR(-4.75, 1.75, 4.5), tn_lerp, tn_lerp_, a, tn_float(0.25));
    EXPECT_BOTH(VECTOR(-3, 0, 0), tn_div_with, tn_div_with_, a, TN_ROUNDING_TRUNC);
    EXPECT_BOTH(VECTOR(-4, 0, 0), tn_div_with, tn_div_with_, a, TN_ROUNDING_FLOOR);
    EXPECT_ERROR(tn_div_with(x, a, (tn_rounding_mode)7), TN_ERROR_ARGUMENT, "7 is not a tn_rounding_mode");
    EXPECT_BOTH(VECTOR(-10, 0, 0), tn_round_decimals, tn_round_decimals_, -1);
    EXPECT_BOTH(VECTOR(-log(3), log(3), log(3)), tn_logit_with, tn_logit_with_, 0.25);
}

TEST(the_parts_of_numbers) {
    tn_tensor *x = VECTOR(NAN, INFINITY, -INFINITY), *mantissa, *exponent;
    EXPECT_BOTH(VECTOR(0, 2, 3), tn_nan_to_num_with, tn_nan_to_num_with_, NULL, tn_int(2), tn_float(3));
    tn_frexp(VECTOR(-12), &mantissa, &exponent);
    EXPECT_EQUAL(mantissa, VECTOR(-0.75));
    EXPECT_EQUAL(exponent, VECTOR_OF(TN_INT32, 4));

    tn_tensor *bits = VECTOR_OF(TN_INT8, 5), *z = tn_complex(VECTOR(1), VECTOR(2));
    EXPECT_EQUAL(tn_bitwise_not(bits), VECTOR_OF(TN_INT8, -6));
    tn_bitwise_not_(bits);
    EXPECT_EQUAL(bits, VECTOR_OF(TN_INT8, -6));
    EXPECT_EQUAL(tn_imag(tn_conj_physical(z)), VECTOR(-2));
    tn_conj_physical_(z);
    EXPECT_EQUAL(tn_imag(z), VECTOR(-2));
}

TEST(whole_tensors_are_compared) {
    tn_tensor *x = VECTOR(100, NAN), *near = VECTOR(101, NAN), *ones = VECTOR(1, 1);
    EXPECT_EQUAL(tn_isclose_with(x, near, 0.02, 0, false), VECTOR_OF(TN_BOOL, 1, 0));
    EXPECT(tn_allclose_with(x, near, 0.02, 0, true) && !tn_allclose_with(x, near, 0, 0.02, true));
    EXPECT(tn_allclose(ones, VECTOR(1.000001)) && !tn_allclose(ones, VECTOR(1.001)));
    EXPECT(tn_equal(ones, VECTOR(1, 1)) && !tn_equal(ones, VECTOR(1)));
    EXPECT(tn_is_nonzero(VECTOR(-2)) && !tn_is_nonzero(SCALAR(0)));
    EXPECT_FAILURE(tn_is_nonzero(ones), false, TN_ERROR_SHAPE, "needs one element");
}

TEST(activations_with_more_arguments) {
    tn_tensor *x = VECTOR(-2, 1, 4, 0);
    EXPECT_BOTH(VECTOR(-1, 1, 3, 0), tn_hardtanh, tn_hardtanh_, -1, 3);
    EXPECT_BOTH(VECTOR(9, 9, 4, 9), tn_threshold, tn_threshold_, 1, 9);
    EXPECT_BOTH(VECTOR(2 * expm1(-1), 1, 4, 0), tn_celu, tn_celu_, 2);
    EXPECT_BOTH(VECTOR(-0.5, 1, 4, 0), tn_rrelu, tn_rrelu_, 0.125, 0.375, false);
    EXPECT_EQUAL(tn_prelu(x, VECTOR(0.5)), VECTOR(-1, 1, 4, 0));
    EXPECT_EQUAL(tn_hardshrink(x, 1), VECTOR(-2, 0, 4, 0));
    EXPECT_EQUAL(tn_softshrink(x, 1), VECTOR(-1, 0, 3, 0));
    EXPECT_CLOSE(tn_glu(x, 0), VECTOR(-2 / (1 + exp(-4)), 0.5));
    EXPECT_CLOSE(tn_softmin(x, 0), tn_softmax(tn_neg(x), 0));
}

static const struct {
    const char *op;
    tn_tensor *(*function)(tn_tensor *, double, bool);
    tn_status (*in_place)(tn_tensor *, double, bool);
} dropouts[] = {
    {"dropout", tn_dropout, tn_dropout_},
    {"feature_dropout", tn_feature_dropout, tn_feature_dropout_},
    {"alpha_dropout", tn_alpha_dropout, tn_alpha_dropout_},
    {"feature_alpha_dropout", tn_feature_alpha_dropout, tn_feature_alpha_dropout_},
};

TEST_LOOP(dropouts_reach_their_ops, COUNT_OF(dropouts)) {
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(4, 5, 3), 1, 2);
    tn_seed(1);
    tn_tensor *dropped = call(dropouts[_i].op, TN_ARGS(tn_value_tensor(x), tn_value_float(0.4), tn_value_bool(true)));
    EXPECT_BOTH(dropped, dropouts[_i].function, dropouts[_i].in_place, 0.4, true);
    EXPECT_BOTH(x, dropouts[_i].function, dropouts[_i].in_place, 0.4, false);
}
