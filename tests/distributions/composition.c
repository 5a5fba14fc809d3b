/* Independent, mixture and transformed distributions. */
#include "distributions/fit.h"

TEST(independent_sums_over_what_it_takes) {
    tn_tensor *loc = test_uniform(TN_FLOAT32, TN_DIMS(2, 3, 1), -1, 1),
              *x = test_uniform(TN_FLOAT32, TN_DIMS(5, 1, 3, 4), -1, 1);
    tn_distribution *base = tn_normal_distribution(loc, VECTOR(1, 2, 3, 4)),
                    *other = tn_laplace_distribution(loc, VECTOR(2, 2, 1, 1));
    tn_distribution *d = tn_independent_distribution(base, 2);
    EXPECT_DIMS(tn_distribution_batch_shape(d), TN_DIMS(2));
    EXPECT_DIMS(tn_distribution_event_shape(d), TN_DIMS(3, 4));
    tn_dims last = TN_DIMS(-2, -1);
    EXPECT_CLOSE(tn_distribution_log_prob(d, x), tn_sum_dim(tn_distribution_log_prob(base, x), last, false));
    EXPECT_CLOSE(tn_distribution_entropy(d), tn_sum_dim(tn_distribution_entropy(base), last, false));
    EXPECT_CLOSE(tn_kl_divergence(d, tn_independent_distribution(other, 2)),
                 tn_sum_dim(tn_kl_divergence(base, other), last, false));
    EXPECT_EQUAL(tn_distribution_variance(d), TENSOR(TN_FLOAT32, TN_DIMS(2, 3, 4), 1, 4, 9, 16));
    EXPECT_EQUAL(tn_distribution_log_prob(tn_independent_distribution(base, 0), x), tn_distribution_log_prob(base, x));
}

TEST(a_mixture_picks_whole_events_for_each_item_of_its_batch) {
    tn_distribution *corners =
        tn_independent_distribution(tn_normal_distribution(MATRIX(2, 2, 0, 0, 10, 20), tn_float(0.5)), 1);
    tn_distribution *d = tn_mixture_distribution(tn_categorical_distribution(MATRIX(3, 2, 1, 0, 3, 1, 1, 1)), corners);
    tn_tensor *draws = draws_of(d), *far = tn_gt(draws, tn_int(5));
    EXPECT_DIMS(tn_shape(draws), TN_DIMS(draw_count(), 3, 2));
    EXPECT_EQUAL(tn_select(far, 2, 0), tn_select(far, 2, 1));
    for (int row = 0; row < 3; row++)
        expect_mean(tn_to_dtype(tn_select(tn_select(far, 2, 0), 1, row), TN_FLOAT64), row / 4.0);
    EXPECT_CLOSE(tn_distribution_mean(d), MATRIX(3, 2, 0, 0, 2.5, 5, 5, 10));
    EXPECT_CLOSE(tn_distribution_variance(d), MATRIX(3, 2, 0.25, 0.25, 19, 75.25, 25.25, 100.25));
    EXPECT_CLOSE(tn_exp(tn_distribution_log_prob(d, VECTOR(0, 0))), tn_mul(VECTOR(1, 0.75, 0.5), tn_float(M_2_PI)));
}

TEST(the_support_of_a_mixture_is_the_union) {
    tn_bijector *sides = tn_affine_bijector(VECTOR(1, -1), VECTOR(1, -1));
    tn_distribution *d =
        tn_mixture_distribution(tn_categorical_distribution(VECTOR(3, 1)),
                                tn_transformed_distribution(tn_exponential_distribution(tn_int(1)), sides));
    EXPECT_CLOSE(tn_distribution_log_prob(d, VECTOR(2, -3)), VECTOR(log(0.75) - 1, log(0.25) - 2));
    EXPECT_ERROR((tn_distribution_log_prob(d, VECTOR(0)), tn_synchronize(test_device())), TN_ERROR_ARGUMENT,
                 "mixture_distribution: `value` must be in the support");
}

TEST(a_transformed_normal_is_the_log_normal) {
    tn_tensor *loc = DOUBLES(0.5, -1), *scale = DOUBLES(2, -0.5), *x = TENSOR(TN_FLOAT64, TN_DIMS(3, 1), 0.1, 0.5, 0.9);
    tn_bijector *chain = tn_compose_bijectors((tn_bijector *[]){tn_affine_bijector(loc, scale), tn_exp_bijector()}, 2);
    tn_distribution *d = tn_transformed_distribution(tn_normal_distribution(tn_int(0), tn_int(1)), chain);
    tn_distribution *direct = tn_log_normal_distribution(loc, tn_abs(scale));
    EXPECT_WITHIN(tn_distribution_log_prob(d, x), tn_distribution_log_prob(direct, x), 1e-14);
    EXPECT_WITHIN(tn_distribution_cdf(d, x), tn_distribution_cdf(direct, x), 1e-14);
    EXPECT_WITHIN(tn_distribution_icdf(d, x), tn_distribution_icdf(direct, x), 1e-14);
    tn_tensor *quantiles = tn_distribution_cdf(direct, draws_of(d));
    expect_uniform(quantiles);
    /* The bijector made the batch, whose items must still be independent. */
    expect_mean(tn_prod_dim(quantiles, 1, false), 0.25);
}

TEST(a_map_of_vectors_takes_its_event_from_the_batch) {
    /* Stick breaking with beta shares makes a Dirichlet. */
    tn_bijector *steps[] = {tn_inverse_bijector(tn_sigmoid_bijector()),
                            tn_affine_bijector(DOUBLES(M_LN2, 0), tn_int(1)), tn_stick_breaking_bijector()};
    tn_distribution *d =
        tn_transformed_distribution(tn_beta_distribution(DOUBLES(2, 3), DOUBLES(7, 4)), tn_compose_bijectors(steps, 3));
    EXPECT_DIMS(tn_distribution_batch_shape(d), TN_NO_DIMS);
    EXPECT_DIMS(tn_distribution_event_shape(d), TN_DIMS(3));
    tn_tensor *x = tn_distribution_sample(d, TN_DIMS(4), NULL);
    EXPECT_WITHIN(tn_distribution_log_prob(d, x),
                  tn_distribution_log_prob(tn_dirichlet_distribution(DOUBLES(2, 3, 4)), x), 1e-13);
}

TEST(a_squashed_normal_scores_its_saturated_draws) {
    tn_distribution *base = tn_normal_distribution(SCALAR(30), SCALAR(1));
    tn_tensor *x = tn_distribution_sample(base, TN_DIMS(9), tn_generator_new(2)), *y, *logs;
    tn_distribution_rsample_and_log_prob(tn_transformed_distribution(base, tn_tanh_bijector()), TN_DIMS(9),
                                         tn_generator_new(2), &y, &logs);
    EXPECT_EQUAL(y, tn_ones_like(x));
    EXPECT_CLOSE(logs, tn_add(tn_distribution_log_prob(base, x), tn_mul(tn_sub(x, tn_float(M_LN2)), tn_int(2))));
}

TEST(one_bijector_leaves_a_divergence_as_it_is) {
    tn_distribution *p = tn_normal_distribution(VECTOR(0, 1), tn_int(1)),
                    *q = tn_normal_distribution(VECTOR(2, 2), tn_int(3));
    tn_distribution *squashed = tn_transformed_distribution(p, tn_tanh_bijector());
    EXPECT_EQUAL(tn_kl_divergence(squashed, tn_transformed_distribution(q, tn_tanh_bijector())),
                 tn_kl_divergence(p, q));
    EXPECT_ERROR(tn_kl_divergence(squashed, tn_transformed_distribution(q, tn_exp_bijector())), TN_ERROR_UNSUPPORTED,
                 "no formula");
    tn_bijector *shift = tn_affine_bijector(tn_int(1), tn_int(2)), *other = tn_affine_bijector(tn_int(1), tn_int(3));
    tn_distribution *shifted = tn_transformed_distribution(p, shift);
    EXPECT_EQUAL(tn_kl_divergence(shifted, tn_transformed_distribution(q, shift)), tn_kl_divergence(p, q));
    EXPECT_ERROR(tn_kl_divergence(shifted, tn_transformed_distribution(q, other)), TN_ERROR_UNSUPPORTED, "no formula");
}

TEST(nesting_has_a_limit) {
    tn_distribution *d = tn_normal_distribution(SCALAR(0), SCALAR(1));
    for (int depth = 0; depth < 32; depth++)
        d = tn_transformed_distribution(d, tn_affine_bijector(tn_int(1), tn_int(1)));
    EXPECT_CLOSE(tn_distribution_cdf(d, SCALAR(32)), SCALAR(0.5));
    EXPECT_FAILURE(tn_independent_distribution(d, 0), NULL, TN_ERROR_ARGUMENT, "nest at most 32 deep");
}
