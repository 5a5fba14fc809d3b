/* The typed functions of <tensor/special.h>. */
#include "ops/functions/functions.h"

static const struct {
    const char *op;
    tn_tensor *(*function)(tn_tensor *);
    tn_status (*in_place)(tn_tensor *);
} unary[] = {
    {"lgamma", tn_lgamma, tn_lgamma_},
    {"digamma", tn_digamma, tn_digamma_},
    {"special_erfcx", tn_special_erfcx, NULL},
    {"special_ndtr", tn_special_ndtr, NULL},
    {"special_log_ndtr", tn_special_log_ndtr, NULL},
    {"special_ndtri", tn_special_ndtri, NULL},
    {"special_entr", tn_special_entr, NULL},
    {"i0", tn_i0, tn_i0_},
    {"special_i1", tn_special_i1, NULL},
    {"special_i0e", tn_special_i0e, NULL},
    {"special_i1e", tn_special_i1e, NULL},
    {"special_modified_bessel_i0", tn_special_modified_bessel_i0, NULL},
    {"special_modified_bessel_i1", tn_special_modified_bessel_i1, NULL},
    {"special_modified_bessel_k0", tn_special_modified_bessel_k0, NULL},
    {"special_modified_bessel_k1", tn_special_modified_bessel_k1, NULL},
    {"special_scaled_modified_bessel_k0", tn_special_scaled_modified_bessel_k0, NULL},
    {"special_scaled_modified_bessel_k1", tn_special_scaled_modified_bessel_k1, NULL},
    {"special_bessel_j0", tn_special_bessel_j0, NULL},
    {"special_bessel_j1", tn_special_bessel_j1, NULL},
    {"special_bessel_y0", tn_special_bessel_y0, NULL},
    {"special_bessel_y1", tn_special_bessel_y1, NULL},
    {"special_spherical_bessel_j0", tn_special_spherical_bessel_j0, NULL},
    {"special_airy_ai", tn_special_airy_ai, NULL},
};

static const struct {
    const char *op;
    tn_tensor *(*function)(tn_tensor *, tn_tensor *);
    tn_status (*in_place)(tn_tensor *, tn_tensor *);
} binary[] = {
    {"igamma", tn_igamma, tn_igamma_},
    {"igammac", tn_igammac, tn_igammac_},
    {"special_zeta", tn_special_zeta, NULL},
    {"special_xlog1py", tn_special_xlog1py, NULL},
    {"special_chebyshev_polynomial_t", tn_special_chebyshev_polynomial_t, NULL},
    {"special_chebyshev_polynomial_u", tn_special_chebyshev_polynomial_u, NULL},
    {"special_chebyshev_polynomial_v", tn_special_chebyshev_polynomial_v, NULL},
    {"special_chebyshev_polynomial_w", tn_special_chebyshev_polynomial_w, NULL},
    {"special_shifted_chebyshev_polynomial_t", tn_special_shifted_chebyshev_polynomial_t, NULL},
    {"special_shifted_chebyshev_polynomial_u", tn_special_shifted_chebyshev_polynomial_u, NULL},
    {"special_shifted_chebyshev_polynomial_v", tn_special_shifted_chebyshev_polynomial_v, NULL},
    {"special_shifted_chebyshev_polynomial_w", tn_special_shifted_chebyshev_polynomial_w, NULL},
    {"special_hermite_polynomial_h", tn_special_hermite_polynomial_h, NULL},
    {"special_hermite_polynomial_he", tn_special_hermite_polynomial_he, NULL},
    {"special_laguerre_polynomial_l", tn_special_laguerre_polynomial_l, NULL},
    {"special_legendre_polynomial_p", tn_special_legendre_polynomial_p, NULL},
};

TEST_LOOP(special_functions_of_one_tensor, COUNT_OF(unary)) {
    tn_tensor *x = VECTOR(0.25, 0.75, 3), *expected = call(unary[_i].op, TN_ARGS(tn_value_tensor(x)));
    EXPECT_EQUAL(unary[_i].function(x), expected);
    if (unary[_i].in_place) {
        EXPECT_OK(unary[_i].in_place(x));
        EXPECT_EQUAL(x, expected);
    }
}

TEST_LOOP(special_functions_of_two_tensors, COUNT_OF(binary)) {
    tn_tensor *x = block(), *y = VECTOR(2, 3, 4);
    tn_tensor *expected = call(binary[_i].op, TN_ARGS(tn_value_tensor(x), tn_value_tensor(y)));
    EXPECT_EQUAL(binary[_i].function(x, y), expected);
    if (binary[_i].in_place) {
        EXPECT_OK(binary[_i].in_place(x, y));
        EXPECT_EQUAL(x, expected);
    }
}

TEST(polygamma_takes_its_order_first_or_in_place_last) {
    tn_tensor *x = VECTOR(0.5, 1), *expected = VECTOR(M_PI * M_PI / 2, M_PI * M_PI / 6);
    EXPECT_CLOSE(tn_polygamma(1, x), expected);
    EXPECT_OK(tn_polygamma_(x, 1));
    EXPECT_CLOSE(x, expected);
}

TEST(mvlgamma_has_digammas_for_its_gradient) {
    tn_tensor *x = test_leaf(VECTOR(2)), *y = tn_clone(x), *expected = VECTOR(log(M_PI * M_PI / 2));
    EXPECT_CLOSE(tn_mvlgamma(x, 3), expected);
    EXPECT_OK(tn_mvlgamma_(y, 3));
    EXPECT_CLOSE(y, expected);
    EXPECT_OK(tn_backward(tn_sum(y)));
    EXPECT_CLOSE(tn_grad(x), tn_sum_dim(tn_digamma(VECTOR(2, 1.5, 1)), TN_DIMS(0), true));
    EXPECT_CLOSE(tn_mvlgamma(tn_float(1), 1), tn_lgamma(tn_float(1)));
}
