/* The multivariate normal and the Dirichlet. */
#include "distributions/fit.h"

#define SQUARE(...) TENSOR(TN_FLOAT64, TN_DIMS(2, 2), __VA_ARGS__)

/* One distribution in its three forms: x = 1 + 2 a, y = -1 + a + 3 b, for standard normal a and b. */
static tn_distribution *correlated(int form) {
    tn_tensor *loc = DOUBLES(1, -1);
    if (form == 0)
        return tn_multivariate_normal_distribution(loc, SQUARE(4, 2, 2, 10));
    if (form == 1)
        return tn_multivariate_normal_distribution_from_scale_tril(loc, SQUARE(2, 0, 1, 3));
    return tn_multivariate_normal_distribution_from_precision(loc, tn_div(SQUARE(10, -2, -2, 4), tn_int(36)));
}

TEST_LOOP(the_three_forms_are_one_normal, 3) {
    tn_distribution *d = correlated(_i);
    tn_tensor *draws = draws_of(d), *x = tn_select(draws, 1, 0), *y = tn_select(draws, 1, 1);
    tn_tensor *a = tn_div(tn_sub(x, tn_int(1)), tn_int(2)), *b = tn_div(tn_sub(tn_add(y, tn_int(1)), a), tn_int(3));
    tn_tensor *half_square = tn_mul(tn_add(tn_square(a), tn_square(b)), tn_float(-0.5));
    expect_standard_normal(a);
    expect_standard_normal(b);
    expect_uniform(tn_exp(half_square));
    EXPECT_WITHIN(tn_distribution_log_prob(d, draws), tn_sub(half_square, tn_float(log(12 * M_PI))), 1e-13);
    EXPECT_WITHIN(tn_distribution_entropy(d), DOUBLE(1 + log(12 * M_PI)), 1e-14);
    EXPECT_WITHIN(tn_distribution_variance(d), DOUBLES(4, 10), 1e-14);
    EXPECT_EQUAL(tn_distribution_mean(d), DOUBLES(1, -1));
    EXPECT_WITHIN(tn_distribution_parameter(d, "scale_tril"), SQUARE(2, 0, 1, 3), 1e-14);
    EXPECT_WITHIN(tn_distribution_parameter(d, "covariance_matrix"), SQUARE(4, 2, 2, 10), 1e-14);
    EXPECT_WITHIN(tn_mul(tn_distribution_parameter(d, "precision_matrix"), tn_int(36)), SQUARE(10, -2, -2, 4), 1e-14);
    tn_distribution *standard = tn_multivariate_normal_distribution(DOUBLES(0, 0), SQUARE(1, 0, 0, 1));
    EXPECT_WITHIN(tn_kl_divergence(d, standard), DOUBLE((14 + 2 - 2) / 2.0 - log(6)), 1e-14);
}

/* With diagonal factors the answer is known, and each arrangement of the batch takes another path. */
TEST(matrices_means_and_values_broadcast) {
    const tn_dims scales[] = {TN_DIMS(3), TN_DIMS(4, 3), TN_DIMS(2, 1, 3), TN_DIMS(1, 2, 4, 3), TN_DIMS(0, 1, 1, 3)};
    const tn_dims values[] = {TN_DIMS(3), TN_DIMS(5, 1, 2, 4, 3), TN_DIMS(0, 1, 1, 1, 3)};
    for (int i = 0; i < COUNT_OF(scales); i++) {
        tn_tensor *scale = test_uniform(TN_FLOAT64, scales[i], 0.5, 2),
                  *loc = test_uniform(TN_FLOAT64, TN_DIMS(4, 3), -1, 1);
        tn_distribution *full =
            tn_multivariate_normal_distribution_from_scale_tril(loc, tn_diag_embed(scale, 0, -2, -1));
        tn_distribution *plain = tn_independent_distribution(tn_normal_distribution(loc, scale), 1);
        for (int k = 0; k < COUNT_OF(values); k++) {
            tn_tensor *x = test_uniform(TN_FLOAT64, values[k], -2, 2);
            EXPECT_WITHIN(tn_distribution_log_prob(full, x), tn_distribution_log_prob(plain, x), 1e-13);
        }
        EXPECT_WITHIN(tn_distribution_sample(full, TN_DIMS(5), tn_generator_new(3)),
                      tn_distribution_sample(plain, TN_DIMS(5), tn_generator_new(3)), 1e-14);
    }
}

TEST(autocast_does_not_coarsen_draws) {
    tn_tensor *factor = MATRIX(2, 2, 1.2345678, 0, 0.7654321, 3.1415927);
    tn_distribution *d = tn_multivariate_normal_distribution_from_scale_tril(VECTOR(0, 0), factor);
    tn_tensor *plain = tn_distribution_sample(d, TN_DIMS(9), tn_generator_new(1));
    tn_autocast(test_device().type, TN_BFLOAT16);
    EXPECT_EQUAL(tn_distribution_sample(d, TN_DIMS(9), tn_generator_new(1)), plain);
}

/* With concentrations (a, 1, 1), x0 is beta(a, 2), and x1 / (x1 + x2) is uniform. */
TEST_LOOP(dirichlet_samples_fit, 2) {
    double a = _i ? 0.05 : 3;
    tn_distribution *d = tn_dirichlet_distribution(DOUBLES(a, 1, 1));
    tn_tensor *draws = draws_of(d), *x = tn_select(draws, 1, 0), *y = tn_select(draws, 1, 1);
    expect_uniform(tn_mul(tn_pow(x, tn_float(a)), tn_rsub(tn_mul(x, tn_float(a)), tn_float(a + 1))));
    expect_uniform(tn_div(y, tn_add(y, tn_select(draws, 1, 2))));
    tn_tensor *logs = tn_add(tn_mul(tn_log(x), tn_float(a - 1)), tn_float(log(a * (a + 1))));
    EXPECT_WITHIN(tn_distribution_log_prob(d, draws), logs, 1e-13);
    expect_mean(tn_neg(logs), tn_item(tn_distribution_entropy(d)));
    EXPECT_WITHIN(tn_distribution_mean(d), tn_div(DOUBLES(a, 1, 1), tn_float(a + 2)), 1e-15);
    expect_mean(tn_square(tn_sub(y, tn_float(1 / (a + 2)))), tn_item(tn_select(tn_distribution_variance(d), 0, 1)));
    tn_distribution *q = tn_dirichlet_distribution(DOUBLES(2, 0.5, 4));
    expect_mean(tn_sub(logs, tn_distribution_log_prob(q, draws)), tn_item(tn_kl_divergence(d, q)));
}

TEST(tiny_concentrations_pick_corners_in_proportion) {
    tn_tensor *draws = draws_of(tn_dirichlet_distribution(VECTOR(1e-6, 3e-6)));
    expect_mean(tn_to_dtype(tn_gt(tn_select(draws, 1, 0), tn_float(0.5)), TN_FLOAT64), 0.25);
    tn_distribution *beta = tn_beta_distribution(SCALAR(1e-6), SCALAR(3e-6));
    draws = draws_of(beta);
    expect_mean(tn_to_dtype(tn_gt(draws, tn_float(0.5)), TN_FLOAT64), 0.25);
    EXPECT(tn_item(tn_all(tn_isfinite(tn_distribution_log_prob(beta, draws)))));
}

TEST(dirichlet_modes) {
    tn_distribution *d = tn_dirichlet_distribution(MATRIX(3, 3, 2, 3, 2, 0.5, 3, 2, 0.5, 0.2, 0.9));
    EXPECT_CLOSE(tn_distribution_mode(d), MATRIX(3, 3, 0.25, 0.5, 0.25, 0, 2.0 / 3, 1.0 / 3, 1, 0, 0));
}
