/* The special functions where a careless formula fails: in the tails, at the seams between methods, and at poles. */
#include "support/test.h"

#include <float.h>
#include <tensor/call.h>

/* From mpmath, in 60 digits or more. Only an op of two arguments has a `y`. */
static const struct known_value {
    const char *op;
    double value, x, y;
} known[] = {
    {"lgamma", 69.31471805599453, 0x1p-100, NAN},
    {"lgamma", -5.504750066148867e-07, 0x1.00001p0, NAN},
    {"lgamma", 8.659919334810373e+31, 0x1p100, NAN},
    {"lgamma", -364.90096830942736, -100.5, NAN},
    {"digamma", -1.2676506002282294e+30, 0x1p-100, NAN},
    {"digamma", 0.03648997397857652, 1.5, NAN},
    {"digamma", 2.225109535044576, 9.75, NAN},
    {"digamma", 69.31471805599453, 0x1p100, NAN},
    {"digamma", 1073741823.4227843, -0x1p-30, NAN},
    {"digamma", 7.754238959208646, -100.25, NAN},
    {"special_erfcx", 3.0121946291700612e+35, -9, NAN},
    {"special_erfcx", 0.7703465477309968, 0.25, NAN},
    {"special_erfcx", 0.05756592336481547, 9.75, NAN},
    {"special_erfcx", 0.05614099274382259, 10, NAN},
    {"special_erfcx", 4.450671055937487e-31, 0x1p100, NAN},
    {"special_ndtr", 5.725571222524577e-300, -37, NAN},
    {"special_ndtr", 1.776482112077679e-33, -12, NAN},
    {"special_ndtr", 0.6914624612740131, 0.5, NAN},
    {"special_log_ndtr", -5.764607523034235e+17, -0x1p30, NAN},
    {"special_log_ndtr", -804.6084420137538, -40, NAN},
    {"special_log_ndtr", -184.36612866916096, -19, NAN},
    {"special_log_ndtr", -0.3689464152886564, 0.5, NAN},
    {"special_log_ndtr", -1.776482112077679e-33, 12, NAN},
    {"special_log_ndtr", -5.725571222524577e-300, 37, NAN},
    {"special_ndtri", -38.467405617144344, 4.94066e-324, NAN},
    {"special_ndtri", -11.484540434973038, 0x1p-100, NAN},
    {"special_ndtri", -5.780439324478934, 0x1p-28, NAN},
    {"special_ndtri", -1.229858759216589, 0.109375, NAN},
    {"special_ndtri", -1.150349380376008, 0.125, NAN},
    {"special_ndtri", 1.4940668789333165e-07, 0x1.000002p-1, NAN},
    {"special_ndtri", 5.294704084854598, 0x1.fffffep-1, NAN},
    {"i0", 1.0634833707413236, 0.5, NAN},
    {"i0", 427.5641157218048, 8, NAN},
    {"i0", 540.325079074807, -8.25, NAN},
    {"i0", 6.705128263670996e+307, 713, NAN},
    {"special_i1", 3.944304526105059e-31, 0x1p-100, NAN},
    {"special_i1", -399.8731367825601, -8, NAN},
    {"special_i1", 506.4338383076455, 8.25, NAN},
    {"special_i1", -6.700424559186402e+307, -713, NAN},
    {"special_i0e", 0.2430003541618254, -3, NAN},
    {"special_i0e", 0.134959524581723, 9, NAN},
    {"special_i0e", 3.5433192415850874e-16, 0x1p100, NAN},
    {"special_i1e", -0.19682671329730086, -3, NAN},
    {"special_i1e", 0.1272249839358912, 9, NAN},
    {"special_i1e", -3.5433192415850874e-16, -0x1p100, NAN},
    {"special_modified_bessel_k0", 69.43064957165295, 0x1p-100, NAN},
    {"special_modified_bessel_k0", 0.11389387274953344, 2, NAN},
    {"special_modified_bessel_k0", 0.08404311197465811, 2.25, NAN},
    {"special_modified_bessel_k0", 4.669776431685377e-306, 700, NAN},
    {"special_modified_bessel_k1", 1.2676506002282294e+30, 0x1p-100, NAN},
    {"special_modified_bessel_k1", 0.13986588181652243, 2, NAN},
    {"special_modified_bessel_k1", 0.10121630256832526, 2.25, NAN},
    {"special_modified_bessel_k1", 4.6731107967079664e-306, 700, NAN},
    {"special_scaled_modified_bessel_k0", 1.5241093857739094, 0.5, NAN},
    {"special_scaled_modified_bessel_k0", 1.1131665698687069e-15, 0x1p100, NAN},
    {"special_scaled_modified_bessel_k1", 2.731009708211786, 0.5, NAN},
    {"special_scaled_modified_bessel_k1", 1.1131665698687069e-15, 0x1p100, NAN},
    {"special_bessel_j0", -0.1775967713143383, 5, NAN},
    {"special_bessel_j0", -0.09308098963931788, -5.25, NAN},
    {"special_bessel_j0", -7.290227207855442e-10, 0x1p60, NAN},
    {"special_bessel_j1", 3.944304526105059e-31, 0x1p-100, NAN},
    {"special_bessel_j1", -0.32757913759146523, 5, NAN},
    {"special_bessel_j1", 0.34501397857943766, -5.25, NAN},
    {"special_bessel_j1", -1.4389407485011178e-10, 0x1p60, NAN},
    {"special_bessel_y0", -44.20092432563901, 0x1p-100, NAN},
    {"special_bessel_y0", -0.30851762524903376, 5, NAN},
    {"special_bessel_y0", -0.33477723515498115, 5.25, NAN},
    {"special_bessel_y0", -1.4389407485011178e-10, 0x1p60, NAN},
    {"special_bessel_y1", -8.070114365589233e+29, 0x1p-100, NAN},
    {"special_bessel_y1", 0.14786314339122683, 5, NAN},
    {"special_bessel_y1", -0.17501034430039825, 6, NAN},
    {"special_bessel_y1", 7.290227207855442e-10, 0x1p60, NAN},
    {"special_airy_ai", 0.0618129286260293, -64, NAN},
    {"special_airy_ai", 0.2921527810559595, -4.5, NAN},
    {"special_airy_ai", -0.37553382314043193, -3.5, NAN},
    {"special_airy_ai", 0.03492413042327438, 2, NAN},
    {"special_airy_ai", 0.023654658557747447, 2.25, NAN},
    {"special_airy_ai", 2.6344821520881846e-291, 100, NAN},
    {"erfc", 4.13703174651381e-37, 9, NAN},
    {"erfc", 5.663192408856143e-296, 26, NAN},
    {"logit", -97.04060527839235, 0x1p-140, NAN},
    {"logit", -3.814697265629626e-06, 0x1.ffffcp-2, NAN},
    {"logit", 0.0007324219077418119, 0x1.0018p-1, NAN},
    {"logit", 16.63553227383404, 0x1.fffffep-1, NAN},
    {"sinc", 9.536752259003923e-07, 0x1.ffffep-1, NAN},
    {"sinc", 0.00022502282333344316, -1000.25, NAN},
    {"sinc", 7.589098173100944e-08, 4194304.5, NAN},
    {"_polygamma", 1.152921504606847e+18, 0x1p-30, 1},
    {"_polygamma", 7.888609052210118e-31, 0x1p100, 1},
    {"_polygamma", 19.729283325349364, -100.25, 1},
    {"_polygamma", -9.98002747002644e-07, -1000.5, 2},
    {"_polygamma", -233141556.11225682, 3, 20},
    {"_polygamma", -2.589571292426464e-08, 80, 200},
    {"_polygamma", -5.549995241175476e-08, 300, 800},
    {"special_zeta", 1048576.5772157344, 0x1.00001p0, 1},
    {"special_zeta", 2.409919865102884e-181, 2, 0x1p600},
    {"special_zeta", 3.777893186295716e+22, 2.5, 0x1p-30},
    {"special_zeta", 2.0318602442027246e-68, 40, 50},
    {"special_zeta", 8.104774656527566e-177, 1000, 1.5},
    {"special_zeta", -61.99063218366379, 3, -4.25},
    {"igamma", 0.9999999811712657, 0x1p-30, 0x1p-30},
    {"igamma", 0.5204998778130465, 0.5, 0.25},
    {"igamma", 3.26017467528322e-277, 9, 0x1p-100},
    {"igamma", 0.4295632871726278, 15, 14},
    {"igamma", 0.004498528714581519, 20, 10.25},
    {"igamma", 2.283756456286719e-218, 2000, 900},
    {"igamma", 5.395581740873048e-225, 0x1p40, 0x1.fffcp39},
    {"igamma", 0.5497383486973741, 0x1p40, 0x1.000002p40},
    {"igammac", 4.741466777783859e-22, 0x1p-70, 0.5},
    {"igammac", 1.8582542053128162e-22, 0x1p-70, 1},
    {"igammac", 0.30066586058311334, 0.75, 0.875},
    {"igammac", 2.4225323864783197e-299, 3, 700},
    {"igammac", 0.36752735976556494, 15, 16},
    {"igammac", 0.00023116251419608313, 20, 39.5},
    {"igammac", 2.6459820745442556e-256, 1000, 2500},
    {"igammac", 5.509168456840675e-225, 0x1p40, 0x1.0002p40},
    {"special_legendre_polynomial_p", 0.002344429656018709, 0.25, 1000},
    {"special_legendre_polynomial_p", -2.3090421728702534e+291, -1.5, 701},
    {"special_hermite_polynomial_h", 1.0801614765551905e+283, 0.75, 250},
    {"special_chebyshev_polynomial_t", 0.9908630290911637, 0.25, 100},
    {"special_chebyshev_polynomial_t", -0.37830501403427147, -0.25, 101},
    {"special_chebyshev_polynomial_t", -1.0, -1, 101},
    {"special_chebyshev_polynomial_t", -8.21246127744217e+41, -1.5, 101},
    {"special_chebyshev_polynomial_u", 0.9560392272881023, 0.25, 100},
    {"special_chebyshev_polynomial_u", -0.617314820856297, -0.25, 101},
    {"special_chebyshev_polynomial_u", -102.0, -1, 101},
    {"special_chebyshev_polynomial_u", -1.9230634284809442e+42, -1.5, 101},
    {"special_chebyshev_polynomial_v", 1.0953344345003482, 0.25, 100},
    {"special_chebyshev_polynomial_v", -1.5733540481443993, -0.25, 101},
    {"special_chebyshev_polynomial_v", -203.0, -1, 101},
    {"special_chebyshev_polynomial_v", -2.6576082956387623e+42, -1.5, 101},
    {"special_chebyshev_polynomial_w", 0.8167440200758563, 0.25, 100},
    {"special_chebyshev_polynomial_w", 0.33872440643180524, -0.25, 101},
    {"special_chebyshev_polynomial_w", -1.0, -1, 101},
    {"special_chebyshev_polynomial_w", -1.188518561323126e+42, -1.5, 101},
};

static tn_tensor *doubles(double value) {
    return VECTOR_OF(TN_FLOAT64, value);
}

static void check_known(const struct known_value *point, tn_dtype dtype, double tolerance) {
    tn_value args[] = {tn_value_tensor(TENSOR(dtype, TN_DIMS(67), point->x)), tn_value_float(point->y)};
    if (strcmp(point->op, "_polygamma") == 0)
        args[1] = tn_value_int((int64_t)point->y);
    tn_tensor *result = tn_call_tensor(tn_op_find(point->op), args, isnan(point->y) ? 1 : 2);
    double error = tn_item(tn_max(tn_abs(tn_sub(tn_to_dtype(result, TN_FLOAT64), doubles(point->value)))));
    if (!(error <= tolerance * fabs(point->value)))
        ck_abort_msg("%s of %g, %g is off by %g of itself", point->op, point->x, point->y, error / point->value);
}

TEST(float64_has_twelve_digits) {
    for (int i = 0; i < COUNT_OF(known); i++)
        check_known(&known[i], TN_FLOAT64, 1e-12);
}

TEST(float32_has_six_digits) {
    for (int i = 0; i < COUNT_OF(known); i++) {
        double x = known[i].x, size = fabs(known[i].value);
        if (fabs(x) < FLT_MAX && (float)x == x && size > FLT_MIN && size < FLT_MAX)
            check_known(&known[i], TN_FLOAT32, 1e-6);
    }
}

#define DOUBLES(...) VECTOR_OF(TN_FLOAT64, __VA_ARGS__)
#define INF INFINITY

TEST(gamma_functions_at_poles_and_infinities) {
    tn_tensor *x = DOUBLES(0, -0.0, -3, INF, NAN);
    EXPECT_EQUAL(tn_lgamma(x), DOUBLES(INF, INF, INF, INF, NAN));
    EXPECT_EQUAL(tn_digamma(x), DOUBLES(-INF, INF, NAN, INF, NAN));
    EXPECT_EQUAL(tn_polygamma(1, x), DOUBLES(INF, INF, INF, 0, NAN));
    EXPECT_EQUAL(tn_polygamma(2, x), DOUBLES(-INF, -INF, -INF, 0, NAN));
    EXPECT_EQUAL(tn_polygamma(200, DOUBLES(-0.75, -0.25)), DOUBLES(-INF, INF));
    EXPECT_EQUAL(tn_special_zeta(DOUBLES(1, 0.5, 2, 2.5, INF, NAN), DOUBLES(2, 2, -1, -0.5, 1, 1)),
                 DOUBLES(INF, NAN, INF, NAN, 1, NAN));
    tn_tensor *a = DOUBLES(0, 0, 1, 1, INF, INF, -1, 1, 50, 2),
              *limit = DOUBLES(0, 1, 0, INF, 1, INF, 1, -1, DBL_MAX, DBL_MAX);
    EXPECT_EQUAL(tn_igamma(a, limit), DOUBLES(NAN, 1, 0, 1, 0, NAN, NAN, NAN, 1, 1));
    EXPECT_EQUAL(tn_igammac(a, limit), DOUBLES(NAN, 0, 1, 0, 1, NAN, NAN, NAN, 0, 0));
}

TEST(other_functions_at_the_ends_of_their_domains) {
    tn_tensor *x = DOUBLES(-INF, 0, INF, NAN);
    EXPECT_EQUAL(tn_special_erfcx(x), DOUBLES(INF, 1, 0, NAN));
    EXPECT_CLOSE(tn_special_log_ndtr(x), DOUBLES(-INF, -M_LN2, 0, NAN));
    EXPECT_EQUAL(tn_special_ndtri(DOUBLES(-1, 0, 0.5, 1, 2, NAN)), DOUBLES(NAN, -INF, 0, INF, NAN, NAN));
    EXPECT_EQUAL(tn_i0(x), DOUBLES(INF, 1, INF, NAN));
    EXPECT_EQUAL(tn_special_i1(x), DOUBLES(-INF, 0, INF, NAN));
    EXPECT_EQUAL(tn_special_i0e(x), DOUBLES(0, 1, 0, NAN));
    EXPECT_EQUAL(tn_special_modified_bessel_k1(x), DOUBLES(NAN, INF, 0, NAN));
    EXPECT_EQUAL(tn_special_bessel_j0(x), DOUBLES(0, 1, 0, NAN));
    EXPECT_EQUAL(tn_special_bessel_y1(x), DOUBLES(NAN, -INF, 0, NAN));
    EXPECT_EQUAL(tn_special_airy_ai(DOUBLES(-INF, INF, NAN)), DOUBLES(0, 0, NAN));
}

/* A loop that counted up to any of these would never end. */
TEST(huge_arguments_take_no_longer) {
    EXPECT_CLOSE(tn_igamma(doubles(DBL_MAX), doubles(DBL_MAX)), doubles(0.5));
    EXPECT_CLOSE(tn_polygamma(1, doubles(0.5 - 0x1p50)), doubles(M_PI * M_PI));
    EXPECT_EQUAL(tn_polygamma(INT64_MAX, doubles(1e300)), doubles(0));
    EXPECT_EQUAL(tn_special_zeta(doubles(1e300), doubles(1e17)), doubles(0));
    EXPECT_EQUAL(tn_special_chebyshev_polynomial_u(doubles(1), doubles(1e15)), doubles(1e15 + 1));
    EXPECT_EQUAL(tn_special_legendre_polynomial_p(doubles(1), DOUBLES(0x1p20, 0x1p20 + 1, INF)), DOUBLES(1, NAN, NAN));
}

TEST(polynomials_overflow_with_the_right_sign) {
    tn_tensor *x = DOUBLES(-INF, -1e300, -1e30, 1e30), *expected = DOUBLES(-INF, -INF, -INF, INF);
    EXPECT_EQUAL(tn_special_chebyshev_polynomial_t(x, tn_int(31)), expected);
    EXPECT_EQUAL(tn_special_chebyshev_polynomial_t(x, tn_int(33)), expected);
    EXPECT_EQUAL(tn_special_laguerre_polynomial_l(x, tn_int(33)), tn_neg(expected));
    EXPECT_EQUAL(tn_special_hermite_polynomial_h(doubles(0), DOUBLES(1000, 1001, 1002)), DOUBLES(INF, 0, -INF));
}

/* ---- Gradients ---- */

static double derivative_at(tn_tensor *(*function)(tn_tensor *), int order, double x) {
    tn_tensor *leaf = test_leaf(VECTOR(x)), *value = function(leaf);
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = true;
    for (int i = 0; i < order; i++)
        value = tn_list_get(tn_autograd_grad(TN_LIST(tn_sum(value)), TN_LIST(leaf), NULL, &options), 0);
    return tn_item(value);
}

#define EXPECT_DERIVATIVE(function, order, x, expected)                                                                \
    EXPECT(fabs(derivative_at(function, order, x) - (expected)) <= 1e-6 * fabs(expected))

TEST(removable_singularities_have_every_derivative) {
    EXPECT_DERIVATIVE(tn_i0, 2, 0, 1.0 / 2);
    EXPECT_DERIVATIVE(tn_i0, 4, 0, 3.0 / 8);
    EXPECT_DERIVATIVE(tn_special_i1e, 1, 0, 1.0 / 2);
}

TEST(float32_gradients_hold_in_the_tails) {
    EXPECT_DERIVATIVE(tn_special_log_ndtr, 1, -1e10, 1e10);
    EXPECT_DERIVATIVE(tn_special_log_ndtr, 2, -1e10, -1.0);
    EXPECT_DERIVATIVE(tn_special_log_ndtr, 2, 100, 0.0);
    EXPECT_DERIVATIVE(tn_special_erfcx, 1, 1e10, -M_2_SQRTPI / 2e20);
    EXPECT_DERIVATIVE(tn_special_i0e, 1, 1e7, -0.5 / (1e7 * sqrt(2e7 * M_PI)));
}

TEST(a_missing_derivative_is_an_error) {
    tn_tensor *leaf = test_leaf(VECTOR(2));
    EXPECT_ERROR(tn_backward(tn_sum(tn_igamma(leaf, VECTOR(1)))), TN_ERROR_AUTOGRAD, "igamma: there is no derivative");
    EXPECT_ERROR(tn_backward(tn_sum(tn_special_zeta(leaf, VECTOR(1)))), TN_ERROR_AUTOGRAD, "with respect to `self`");
}
