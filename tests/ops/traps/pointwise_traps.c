/* Faults that pointwise ops are prone to. Inputs are repeated to 67 elements, to reach a vector loop and its tail. */
#include "support/test.h"

#include <float.h>

#define REPEATED(...) REPEATED_OF(TN_FLOAT32, __VA_ARGS__)
#define REPEATED_OF(dtype, ...) TENSOR(dtype, TN_DIMS(67), __VA_ARGS__)

typedef tn_tensor *(*unary)(tn_tensor *);

static tn_tensor *slope_of(tn_tensor *y, tn_tensor *x) {
    return tn_list_get(tn_autograd_grad(TN_LIST(tn_sum(y)), TN_LIST(x), NULL, NULL), 0);
}

static void expect_value_and_slope(unary function, tn_tensor *x, tn_tensor *value, tn_tensor *slope) {
    tn_tensor *y = function(test_leaf(x));
    EXPECT_CLOSE(y, value);
    EXPECT_CLOSE(slope_of(y, x), slope);
}

/* ---- Range and precision ---- */

TEST(nothing_overflows_on_the_way) {
    expect_value_and_slope(tn_log_sigmoid, REPEATED(-200, 0, 200), REPEATED(-200, -M_LN2, 0), REPEATED(1, 0.5, 0));
    expect_value_and_slope(tn_mish, REPEATED(-200, 0, 200), REPEATED(0, 0, 200), REPEATED(0, 0.6, 1));
    tn_tensor *x = test_leaf(REPEATED(1000, -1000, 3e38)), *sum = tn_logaddexp(x, REPEATED(1000, 1000, -3e38));
    EXPECT_CLOSE(sum, REPEATED(1000 + M_LN2, 1000, 3e38));
    EXPECT_CLOSE(slope_of(sum, x), REPEATED(0.5, 0, 1));
    EXPECT_CLOSE(tn_hypot(REPEATED(3e30), REPEATED(4e30)), REPEATED(5e30));
    EXPECT_CLOSE(tn_sinh(REPEATED(-89, 1)), REPEATED(sinh(-89), sinh(1)));
    EXPECT_CLOSE(tn_asinh(REPEATED(-3e38, 1)), REPEATED(asinh(-3e38), asinh(1)));
    EXPECT_EQUAL(tn_fmod(REPEATED(0x1p127, 7), REPEATED(0x3p-100, 4)), REPEATED(0x2p-100, 3));
}

TEST(small_arguments_do_not_cancel) {
    const unary functions[] = {tn_expm1, tn_log1p, tn_sinh, tn_asinh, tn_atanh, tn_asin, tn_atan, tn_tan};
    for (int i = 0; i < COUNT_OF(functions); i++) {
        tn_tensor *x = REPEATED(1e-20, -1e-7), *z = tn_complex(x, tn_mul(x, tn_int(2)));
        EXPECT_CLOSE(tn_div(functions[i](x), x), REPEATED(1));
        EXPECT_CLOSE(tn_div(functions[i](z), z), REPEATED_OF(TN_COMPLEX64, 1));
    }
}

TEST(ldexp_undoes_frexp_over_the_whole_range) {
    tn_tensor *x = REPEATED(FLT_MAX, -FLT_MIN, 0x3p-149, 0), *mantissa, *exponent;
    tn_frexp(x, &mantissa, &exponent);
    EXPECT_EQUAL(mantissa, REPEATED(1 - 0x1p-24, -0.5, 0.75, 0));
    EXPECT_EQUAL(exponent, REPEATED_OF(TN_INT32, 128, -125, -147, 0));
    EXPECT_EQUAL(tn_ldexp(mantissa, exponent), x);
    EXPECT_EQUAL(tn_ldexp(x, tn_int(100000)), REPEATED(INFINITY, -INFINITY, INFINITY, 0));
}

TEST_LOOP(nextafter_steps_through_every_16_bit_number, 2) {
    tn_dtype dtype = _i ? TN_FLOAT16 : TN_BFLOAT16;
    int64_t infinity = _i ? 0x7c00 : 0x7f80;
    tn_tensor *all = tn_view_dtype(tn_arange(0, infinity + 1, 1, TN_INT16, test_device()), dtype);
    tn_tensor *lower = tn_narrow(all, 0, 0, infinity), *upper = tn_narrow(all, 0, 1, infinity);
    EXPECT_EQUAL(tn_nextafter(lower, tn_float(INFINITY)), upper);
    EXPECT_EQUAL(tn_nextafter(tn_neg(upper), tn_int(1)), tn_neg(lower));
}

/* ---- NaN, zeros and corners ---- */

TEST(nan_is_not_lost) {
    tn_tensor *x = REPEATED(-3, NAN, 3), *bound = REPEATED(0, 0, NAN);
    EXPECT_EQUAL(tn_clamp(x, tn_int(0), tn_int(2)), REPEATED(0, NAN, 2));
    EXPECT_EQUAL(tn_clamp(x, bound, tn_int(2)), REPEATED(0, NAN, NAN));
    EXPECT_EQUAL(tn_clamp(x, tn_int(-1), bound), REPEATED(-1, NAN, NAN));
    EXPECT_EQUAL(tn_relu6(x), REPEATED(0, NAN, 3));
    EXPECT_EQUAL(tn_xlogy(tn_int(0), x), REPEATED(0, NAN, 0));
}

TEST(zero_keeps_its_sign) {
    const unary functions[] = {tn_ceil, tn_floor, tn_trunc, tn_round, tn_log1p, tn_expm1, tn_erfinv};
    for (int i = 0; i < COUNT_OF(functions); i++)
        EXPECT_EQUAL(tn_signbit(functions[i](REPEATED(-0.0, 0))), REPEATED_OF(TN_BOOL, 1, 0));
    EXPECT_EQUAL(tn_signbit(tn_floor_divide(REPEATED(-0.0, 1, -1), REPEATED(2, 2, -2))), REPEATED_OF(TN_BOOL, 1, 0, 0));
}

TEST(singular_points_have_finite_gradients) {
    expect_value_and_slope(tn_sinc, REPEATED(0, 1e-4), REPEATED(1, 1), REPEATED(0, -3.28987e-4));
    tn_tensor *zero = test_leaf(REPEATED(0));
    EXPECT_EQUAL(slope_of(tn_atan2(zero, zero), zero), REPEATED(0));
    EXPECT_EQUAL(slope_of(tn_angle(tn_complex(zero, zero)), zero), REPEATED(0));
    EXPECT_EQUAL(slope_of(tn_xlogy(zero, REPEATED(0)), zero), REPEATED(0));
    EXPECT_EQUAL(slope_of(tn_logit_with(zero, 0.1), zero), REPEATED(0));
}

TEST(corners_have_the_gradients_of_pytorch) {
    expect_value_and_slope(tn_relu6, REPEATED(0, 1, 6), REPEATED(0, 1, 6), REPEATED(0, 1, 0));
    expect_value_and_slope(tn_hardswish, REPEATED(-3, 0, 3), REPEATED(0, 0, 3), REPEATED(0, 0.5, 1));
    tn_tensor *x = test_leaf(REPEATED(1, 1, NAN));
    EXPECT_EQUAL(slope_of(tn_fmax(x, REPEATED(1, NAN, 1)), x), REPEATED(1, 1, 0));
}

/* The sign of a zero imaginary part picks the side of the cut. */
TEST(complex_functions_respect_their_branch_cuts) {
    const double arc = acosh(2);
    tn_tensor *z = tn_complex(REPEATED(2, 2, -2), REPEATED(0, -0.0, 0));
    EXPECT_CLOSE(tn_asin(z), tn_complex(REPEATED(M_PI_2, M_PI_2, -M_PI_2), REPEATED(arc, -arc, arc)));
    EXPECT_CLOSE(tn_acos(z), tn_complex(REPEATED(0, 0, M_PI), REPEATED(-arc, arc, -arc)));
    EXPECT_CLOSE(tn_acosh(z), tn_complex(REPEATED(arc), REPEATED(0, 0, M_PI)));
    EXPECT_CLOSE(tn_imag(tn_atanh(z)), REPEATED(M_PI_2, -M_PI_2, M_PI_2));
}

static tn_list *apply(tn_list *inputs, void *function) {
    return TN_LIST((*(unary *)function)(tn_list_get(inputs, 0)));
}

TEST(gradients_hold_across_narrow_domains) {
    unary functions[] = {tn_erfinv, tn_logit, tn_asin, tn_acos, tn_atanh};
    tn_list *inputs = TN_LIST(test_leaf(VECTOR_OF(TN_FLOAT64, 0.01, 0.3, 0.5, 0.8, 0.99)));
    for (int i = 0; i < COUNT_OF(functions); i++) {
        EXPECT_OK(tn_gradcheck(apply, inputs, &functions[i], NULL));
        EXPECT_OK(tn_gradgradcheck(apply, inputs, &functions[i], NULL));
    }
}

/* ---- Integers ---- */

TEST(integer_division_raises_no_signal) {
    tn_tensor *lowest = REPEATED_OF(TN_INT64, -0x1p63), *divisors = REPEATED_OF(TN_INT64, -1, 0);
    EXPECT_EQUAL(tn_div_with(lowest, divisors, TN_ROUNDING_TRUNC), REPEATED_OF(TN_INT64, -0x1p63, 0));
    EXPECT_EQUAL(tn_fmod(lowest, divisors), REPEATED_OF(TN_INT64, 0));
    EXPECT_EQUAL(tn_gcd(lowest, divisors), REPEATED_OF(TN_INT64, 1, -0x1p63));
    EXPECT_EQUAL(tn_lcm(lowest, divisors), REPEATED_OF(TN_INT64, -0x1p63, 0));
}

TEST(large_integers_never_pass_through_a_real) {
    tn_tensor *odd = tn_add(REPEATED_OF(TN_INT64, 0x1p60), tn_int(1));
    EXPECT_EQUAL(tn_round(odd), odd);
    EXPECT_EQUAL(tn_div_with(tn_mul(odd, tn_int(3)), tn_int(3), TN_ROUNDING_TRUNC), odd);
    EXPECT_EQUAL(tn_hardtanh(odd, 0, 0x1p61), odd);
}

/* ---- Random ops, whose rows cannot check a distribution ---- */

static void expect_moments(tn_tensor *x, double mean, double square) {
    EXPECT_WITHIN(tn_mean(x), SCALAR(mean), 0.03);
    EXPECT_WITHIN(tn_mean(tn_square(x)), SCALAR(square), 0.03);
}

TEST(alpha_dropout_keeps_the_mean_and_the_variance) {
    tn_tensor *x = tn_randn(TN_DIMS(100, 100, 2), TN_FLOAT32, test_device());
    expect_moments(tn_alpha_dropout(x, 0.3, true), 0, 1);
    expect_moments(tn_feature_alpha_dropout(x, 0.3, true), 0, 1);
}

TEST(feature_dropouts_take_whole_channels) {
    tn_tensor *ones = TENSOR(TN_FLOAT32, TN_DIMS(100, 100, 2), 1);
    tn_tensor *results[] = {tn_feature_dropout(ones, 0.25, true), tn_feature_alpha_dropout(ones, 0.25, true)};
    expect_moments(results[0], 1, 1 / 0.75);
    for (int i = 0; i < COUNT_OF(results); i++)
        EXPECT_EQUAL(tn_select(results[i], 2, 0), tn_select(results[i], 2, 1));
}

TEST(rrelu_draws_a_slope_for_each_element) {
    expect_moments(tn_rrelu(TENSOR(TN_FLOAT32, TN_DIMS(10000), -1), 0, 1, true), -0.5, 1.0 / 3);
    EXPECT_EQUAL(tn_rrelu(REPEATED(2), 0, 1, true), REPEATED(2));
}

TEST(gumbel_softmax_draws_from_the_softmax) {
    tn_tensor *logits = test_leaf(MATRIX(5000, 3, log(0.1), log(0.2), log(0.7))), *weights = VECTOR(1, 2, 4);
    tn_seed(1);
    tn_tensor *hard = tn_gumbel_softmax(logits, 0.5, true, 1);
    tn_seed(1);
    tn_tensor *soft = tn_gumbel_softmax(logits, 0.5, false, 1);
    EXPECT_WITHIN(tn_mean_dim(hard, TN_DIMS(0), false), VECTOR(0.1, 0.2, 0.7), 0.02);
    EXPECT_EQUAL(tn_square(hard), hard);
    EXPECT_CLOSE(slope_of(tn_mul(hard, weights), logits), slope_of(tn_mul(soft, weights), logits));
}
