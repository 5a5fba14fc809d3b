/* Bad parameters, values, shapes and handles. */
#include "distributions/fit.h"

/* A GPU reports a bad value at the next wait. */
#define EXPECT_REFUSED(call, fragment)                                                                                 \
    EXPECT_ERROR(((void)(call), tn_synchronize(test_device())), TN_ERROR_ARGUMENT, fragment)

TEST_LOOP(what_must_be_positive_is_checked, 4) {
    tn_tensor *bad = VECTOR(1, (double[]){0, -1, NAN, INFINITY}[_i]), *one = tn_int(1);
    EXPECT_REFUSED(tn_normal_distribution(one, bad), "normal_distribution: `scale` must be positive and finite");
    EXPECT_REFUSED(tn_log_normal_distribution(one, bad), "log_normal_distribution: `scale`");
    EXPECT_REFUSED(tn_laplace_distribution(one, bad), "laplace_distribution: `scale`");
    EXPECT_REFUSED(tn_cauchy_distribution(one, bad), "cauchy_distribution: `scale`");
    EXPECT_REFUSED(tn_gumbel_distribution(one, bad), "gumbel_distribution: `scale`");
    EXPECT_REFUSED(tn_student_t_distribution(bad, one, one), "student_t_distribution: `df`");
    EXPECT_REFUSED(tn_student_t_distribution(one, one, bad), "student_t_distribution: `scale`");
    EXPECT_REFUSED(tn_uniform_distribution(tn_int(0), bad), "uniform_distribution: `high` must be above `low`");
    EXPECT_REFUSED(tn_exponential_distribution(bad), "exponential_distribution: `rate`");
    EXPECT_REFUSED(tn_gamma_distribution(bad, one), "gamma_distribution: `concentration`");
    EXPECT_REFUSED(tn_gamma_distribution(one, bad), "gamma_distribution: `rate`");
    EXPECT_REFUSED(tn_beta_distribution(bad, one), "beta_distribution: `concentration1`");
    EXPECT_REFUSED(tn_beta_distribution(one, bad), "beta_distribution: `concentration0`");
    EXPECT_REFUSED(tn_dirichlet_distribution(bad), "dirichlet_distribution: `concentration`");
    EXPECT_REFUSED(tn_von_mises_distribution(one, bad), "von_mises_distribution: `concentration`");
}

TEST(other_parameters_are_checked) {
    tn_tensor *one = tn_int(1), *origin = VECTOR(0, 0);
    EXPECT_REFUSED(tn_normal_distribution(VECTOR(NAN), one), "`loc` must be finite");
    EXPECT_REFUSED(tn_bernoulli_distribution(VECTOR(1.5)), "`probs` must be from 0 to 1");
    EXPECT_REFUSED(tn_bernoulli_distribution_from_logits(VECTOR(NAN)), "`logits` must be a number");
    EXPECT_REFUSED(tn_binomial_distribution(VECTOR(2.5), one), "`total_count` must be a whole number");
    EXPECT_REFUSED(tn_poisson_distribution(VECTOR(-1)), "`rate` must be finite and not negative");
    EXPECT_REFUSED(tn_categorical_distribution(VECTOR(2, -1)), "`probs` must be finite and not negative");
    EXPECT_REFUSED(tn_categorical_distribution(MATRIX(2, 2, 1, 1, 0, 0)), "not all 0 in a row");
    EXPECT_REFUSED(tn_categorical_distribution_from_logits(VECTOR(-INFINITY, -INFINITY)), "not all -inf in a row");
    EXPECT_REFUSED(tn_categorical_distribution_from_logits(VECTOR(0, NAN)), "`logits` must be finite or -inf");
    EXPECT_REFUSED(tn_multivariate_normal_distribution(origin, MATRIX(2, 2, 2, 1, 0, 2)),
                   "`covariance_matrix` must be symmetric");
    EXPECT_REFUSED(tn_multivariate_normal_distribution(origin, MATRIX(2, 2, 1, 2, 2, 1)), "must be positive definite");
    EXPECT_REFUSED(tn_multivariate_normal_distribution(origin, MATRIX(2, 2, 1, 0, 0, NAN)), "must be finite");
    EXPECT_REFUSED(tn_multivariate_normal_distribution_from_precision(origin, MATRIX(2, 2, 1, 1, 1, 1)),
                   "`precision_matrix` must be positive definite");
    EXPECT_REFUSED(tn_multivariate_normal_distribution_from_scale_tril(origin, MATRIX(2, 2, 1, 1, 0, 1)),
                   "lower triangular");
    EXPECT_REFUSED(tn_multivariate_normal_distribution_from_scale_tril(origin, MATRIX(2, 2, 1, 0, 0, -1)),
                   "positive diagonal");
    EXPECT_REFUSED(tn_affine_bijector(one, VECTOR(0)), "affine_bijector: `scale` must be other than 0");
    EXPECT_REFUSED(tn_power_bijector(VECTOR(NAN)), "power_bijector: `exponent` must be finite");
    EXPECT_REFUSED(tn_kl_divergence(tn_binomial_distribution(VECTOR(2), one), tn_binomial_distribution(VECTOR(3), one)),
                   "`total_count` must be at least as large in p as in q");
}

TEST(values_outside_the_support_are_errors) {
    tn_tensor *one = VECTOR(1);
    tn_distribution *normal = tn_normal_distribution(one, one), *dice = tn_categorical_distribution(VECTOR(1, 1));
    EXPECT_REFUSED(tn_distribution_log_prob(normal, VECTOR(NAN)), "normal_distribution: `value` must be a number");
    EXPECT_REFUSED(tn_distribution_icdf(normal, VECTOR(1.5)), "`probability` must be from 0 to 1");
    EXPECT_REFUSED(tn_distribution_log_prob(tn_gamma_distribution(one, one), VECTOR(-1)), "not negative");
    EXPECT_REFUSED(tn_distribution_log_prob(tn_uniform_distribution(one, tn_int(2)), VECTOR(3)),
                   "from `low` to `high`");
    EXPECT_REFUSED(tn_distribution_log_prob(tn_dirichlet_distribution(VECTOR(1, 1)), VECTOR(0.5, 0.6)), "sum to 1");
    EXPECT_REFUSED(tn_distribution_log_prob(tn_poisson_distribution(one), VECTOR(0.5)), "a whole number");
    EXPECT_REFUSED(tn_distribution_log_prob(tn_binomial_distribution(one, one), VECTOR(2)), "from 0 to `total_count`");
    const double indices[] = {-1, 2, 0.5, NAN, 1e30};
    for (int i = 0; i < COUNT_OF(indices); i++)
        EXPECT_REFUSED(tn_distribution_log_prob(dice, VECTOR(indices[i])), "the index of a category");
    tn_distribution *positive = tn_transformed_distribution(normal, tn_exp_bijector());
    EXPECT_REFUSED(tn_distribution_log_prob(positive, VECTOR(0)),
                   "transformed_distribution: `value` must be in the support");
    EXPECT_REFUSED(tn_distribution_cdf(positive, VECTOR(-1)), "transformed_distribution: `value`");
}

TEST(validation_can_be_turned_off) {
    tn_distribution *coin = tn_bernoulli_distribution(VECTOR(0.75));
    EXPECT_REFUSED(tn_distribution_log_prob(coin, VECTOR(0.5)), "`value` must be 0 or 1");
    tn_set_distribution_validation_enabled(false);
    bool was_enabled = tn_is_distribution_validation_enabled();
    tn_tensor *grey = tn_distribution_log_prob(coin, VECTOR(0.5)), *bad = VECTOR(NAN, -1, INFINITY);
    /* The rejection loops must still end. */
    tn_tensor *draws =
        tn_stack(TN_LIST(tn_distribution_sample(tn_gamma_distribution(bad, tn_int(1)), TN_NO_DIMS, NULL),
                         tn_distribution_sample(tn_von_mises_distribution(tn_int(0), bad), TN_NO_DIMS, NULL),
                         tn_distribution_sample(tn_binomial_distribution(tn_int(99), bad), TN_NO_DIMS, NULL)),
                 0);
    tn_set_distribution_validation_enabled(true);
    EXPECT(!was_enabled);
    EXPECT_CLOSE(grey, VECTOR(log(0.75 * 0.25) / 2));
    EXPECT_EQUAL(draws, MATRIX(3, 3, NAN));
}

TEST(shapes_are_checked) {
    tn_tensor *two = VECTOR(1, 1), *three = VECTOR(1, 1, 1);
    tn_distribution *normal = tn_normal_distribution(two, two), *simplex = tn_dirichlet_distribution(three);
    EXPECT_ERROR(tn_normal_distribution(two, three), TN_ERROR_SHAPE,
                 "normal_distribution: the shapes [2] and [3] do not broadcast");
    EXPECT_ERROR(tn_dirichlet_distribution(SCALAR(1)), TN_ERROR_SHAPE, "`concentration` must end with a vector");
    EXPECT_ERROR(tn_categorical_distribution(tn_narrow(two, 0, 0, 0)), TN_ERROR_SHAPE, "not empty, but has shape [0]");
    EXPECT_ERROR(tn_multivariate_normal_distribution(two, MATRIX(3, 2, 1)), TN_ERROR_SHAPE, "needs matrices of 2 by 2");
    EXPECT_ERROR(tn_distribution_log_prob(normal, three), TN_ERROR_SHAPE, "[3] and [2] do not broadcast");
    EXPECT_ERROR(tn_distribution_log_prob(simplex, VECTOR(1)), TN_ERROR_SHAPE,
                 "[1] does not end with the event shape [3]");
    EXPECT_ERROR(tn_distribution_sample(normal, TN_DIMS(-1), NULL), TN_ERROR_SHAPE, "`sample_shape`");
    EXPECT_ERROR(tn_distribution_sample(normal, (tn_dims){.count = 99}, NULL), TN_ERROR_SHAPE, "`sample_shape`");
    EXPECT_ERROR(tn_distribution_sample(simplex, (tn_dims){.count = 16}, NULL), TN_ERROR_SHAPE,
                 "more than 16 dimensions");
    EXPECT_ERROR(tn_distribution_expand(normal, TN_DIMS(2, 3)), TN_ERROR_SHAPE, "[2] does not broadcast to [2, 3]");
    EXPECT_ERROR(tn_independent_distribution(normal, 2), TN_ERROR_ARGUMENT,
                 "cannot take 2 dimensions from a batch of shape [2]");
    EXPECT_ERROR(tn_mixture_distribution(tn_categorical_distribution(three), normal), TN_ERROR_SHAPE,
                 "there are 3 weights");
    EXPECT_ERROR(tn_mixture_distribution(tn_categorical_distribution(three), simplex), TN_ERROR_SHAPE,
                 "there are 3 weights");
    EXPECT_ERROR(tn_mixture_distribution(normal, normal), TN_ERROR_ARGUMENT, "must be a categorical_distribution");
    EXPECT_ERROR(tn_kl_divergence(simplex, tn_dirichlet_distribution(two)), TN_ERROR_SHAPE,
                 "event shapes [3] and [2] differ");
    EXPECT_ERROR(tn_kl_divergence(tn_categorical_distribution(VECTOR(1)), tn_categorical_distribution(two)),
                 TN_ERROR_SHAPE, "p has 1 categories, but q has 2");
    EXPECT_ERROR(
        tn_transformed_distribution(tn_normal_distribution(tn_int(0), tn_int(1)), tn_stick_breaking_bijector()),
        TN_ERROR_SHAPE, "stick_breaking_bijector: it maps events of 1 dimensions");
}

TEST(handles_dtypes_and_devices_are_checked) {
    tn_tensor *one = VECTOR(1), *draws = one;
    tn_distribution *normal = tn_normal_distribution(one, one);
    EXPECT_FAILURE(tn_normal_distribution(one, NULL), NULL, TN_ERROR_HANDLE, "normal_distribution: `scale` is NULL");
    EXPECT_ERROR(tn_normal_distribution(VECTOR_OF(TN_COMPLEX64, 1), one), TN_ERROR_DTYPE, "`loc` must be real");
    EXPECT_ERROR(tn_normal_distribution(tn_to_device(one, tn_meta()), one), TN_ERROR_DEVICE, "one device");
    EXPECT_ERROR(tn_distribution_parameter(normal, "rate"), TN_ERROR_NOT_FOUND, "no parameter named \"rate\"");
    EXPECT_ERROR(tn_distribution_mean((tn_distribution *)one), TN_ERROR_HANDLE,
                 "expected a distribution, but got a tensor");
    EXPECT_ERROR(tn_transformed_distribution(normal, (tn_bijector *)normal), TN_ERROR_HANDLE, "expected a bijector");
    EXPECT_ERROR(tn_compose_bijectors(NULL, 1), TN_ERROR_ARGUMENT, "expected an array");
    tn_free(normal);
    EXPECT_ERROR(tn_distribution_rsample_and_log_prob(normal, TN_NO_DIMS, NULL, &draws, NULL), TN_ERROR_HANDLE,
                 "stale");
    EXPECT(draws == NULL);
}

TEST(running_out_of_memory_is_an_error) {
    tn_tensor *a = test_uniform(TN_FLOAT32, TN_DIMS(2, 3), 0.5, 2);
    tn_distribution *flow = tn_transformed_distribution(tn_gamma_distribution(a, a), tn_stick_breaking_bijector());
    tn_distribution *d = tn_mixture_distribution(tn_categorical_distribution(VECTOR(1, 2)), flow);
    EXPECT_FAILURE(tn_distribution_sample(d, TN_DIMS(1 << 30, 1 << 20), NULL), NULL, TN_ERROR_MEMORY, "");
    EXPECT_OK(tn_distribution_log_prob(d, tn_distribution_sample(d, TN_DIMS(2), NULL)));
}
