/* What holds for every family: shapes, dtypes, devices, generators and derivatives. */
#include "distributions/fit.h"

/* Those before NORMAL draw from the gamma. */
enum {
    GAMMA,
    BETA,
    DIRICHLET,
    STUDENT_T,
    NORMAL,
    LOG_NORMAL,
    LAPLACE,
    CAUCHY,
    GUMBEL,
    UNIFORM,
    EXPONENTIAL,
    MULTIVARIATE,
    INDEPENDENT,
    FLOW,
    VON_MISES,
    BERNOULLI,
    BINOMIAL,
    POISSON,
    CATEGORICAL,
    MIXTURE,
    CHOICES,
    FAMILIES,
    REPARAMETERISED = VON_MISES
};

/* `a` and `b` have shape [2, 3], and lie from 0.5 to 2. */
static tn_distribution *family(int which, tn_tensor *a, tn_tensor *b) {
    switch (which) {
    case GAMMA:
        return tn_gamma_distribution(a, b);
    case BETA:
        return tn_beta_distribution(a, b);
    case DIRICHLET:
        return tn_dirichlet_distribution(tn_mul(a, b));
    case STUDENT_T:
        return tn_student_t_distribution(tn_add(a, tn_int(2)), b, a);
    case NORMAL:
        return tn_normal_distribution(a, b);
    case LOG_NORMAL:
        return tn_log_normal_distribution(a, b);
    case LAPLACE:
        return tn_laplace_distribution(a, b);
    case CAUCHY:
        return tn_cauchy_distribution(a, b);
    case GUMBEL:
        return tn_gumbel_distribution(a, b);
    case UNIFORM:
        return tn_uniform_distribution(tn_neg(a), b);
    case EXPONENTIAL:
        return tn_exponential_distribution(tn_mul(a, b));
    case MULTIVARIATE:
        return tn_multivariate_normal_distribution(a, tn_add(tn_diag_embed(b, 0, -2, -1), tn_int(1)));
    case INDEPENDENT:
        return tn_independent_distribution(tn_normal_distribution(a, b), 1);
    case FLOW:
        return tn_transformed_distribution(tn_normal_distribution(a, b), tn_stick_breaking_bijector());
    case VON_MISES:
        return tn_von_mises_distribution(a, b);
    case BERNOULLI:
        return tn_bernoulli_distribution(tn_div(a, tn_add(a, b)));
    case BINOMIAL:
        return tn_binomial_distribution_from_logits(tn_int(30), tn_sub(a, b));
    case POISSON:
        return tn_poisson_distribution(tn_mul(a, b));
    case CATEGORICAL:
        return tn_categorical_distribution(tn_mul(a, b));
    case MIXTURE:
        return tn_mixture_distribution(tn_categorical_distribution_from_logits(a), tn_gamma_distribution(a, b));
    default:
        return tn_independent_distribution(tn_categorical_distribution_from_logits(tn_sub(a, b)), 1);
    }
}

static tn_tensor *parameters(tn_dtype dtype) {
    return test_uniform(dtype, TN_DIMS(2, 3), 0.5, 2);
}

static tn_dims joined(tn_dims first, tn_dims second) {
    for (int i = 0; i < second.count; i++)
        first.at[first.count++] = second.at[i];
    return first;
}

TEST_LOOP(samples_have_their_shape_and_can_be_scored, FAMILIES) {
    const tn_dtype dtypes[] = {TN_FLOAT16, TN_BFLOAT16, TN_FLOAT32, TN_FLOAT64};
    const tn_dims shapes[] = {TN_DIMS(40, 2), TN_DIMS(40), TN_NO_DIMS, TN_DIMS(0)};
    for (int k = 0; k < COUNT_OF(dtypes); k++) {
        tn_distribution *d = family(_i, parameters(dtypes[k]), parameters(dtypes[k]));
        EXPECT(tn_distribution_has_rsample(d) == (_i < REPARAMETERISED));
        tn_dims events = joined(shapes[k], tn_distribution_batch_shape(d));
        tn_tensor *draws = tn_distribution_sample(d, shapes[k], NULL), *logs = tn_distribution_log_prob(d, draws);
        EXPECT_OK(logs);
        EXPECT_DIMS(tn_shape(draws), joined(events, tn_distribution_event_shape(d)));
        EXPECT_DIMS(tn_shape(logs), events);
        EXPECT(tn_tensor_dtype(logs) == dtypes[k] && tn_item(tn_all(tn_isfinite(logs))));
    }
}

TEST_LOOP(a_generator_decides_the_draws, FAMILIES) {
    tn_distribution *d = family(_i, test_leaf(parameters(TN_FLOAT32)), parameters(TN_FLOAT32));
    uint64_t before, after;
    tn_generator_get_state(tn_default_generator(), NULL, &before);
    tn_tensor *draws = tn_distribution_sample(d, TN_DIMS(20), tn_generator_new(5));
    EXPECT_EQUAL(tn_distribution_sample(d, TN_DIMS(20), tn_generator_new(5)), draws);
    EXPECT(!tn_equal(tn_distribution_sample(d, TN_DIMS(20), tn_generator_new(6)), draws) && !tn_requires_grad(draws));
    tn_generator_get_state(tn_default_generator(), NULL, &after);
    EXPECT(before == after);
    if (_i >= REPARAMETERISED) {
        EXPECT_ERROR(tn_distribution_rsample(d, TN_NO_DIMS, NULL), TN_ERROR_UNSUPPORTED, "samples have no derivative");
        return;
    }
    tn_tensor *again, *logs;
    EXPECT_OK(tn_distribution_rsample_and_log_prob(d, TN_DIMS(20), tn_generator_new(5), &again, &logs));
    EXPECT_EQUAL(again, draws);
    EXPECT_WITHIN(logs, tn_distribution_log_prob(d, draws), 1e-5);
    EXPECT(tn_requires_grad(again) && tn_requires_grad(logs));
}

TEST_LOOP(an_expanded_batch_draws_each_item_anew, FAMILIES) {
    tn_distribution *d = family(_i, parameters(TN_FLOAT32), parameters(TN_FLOAT32));
    tn_distribution *twice = tn_distribution_expand(d, joined(TN_DIMS(2), tn_distribution_batch_shape(d)));
    tn_tensor *draws = tn_distribution_sample(twice, TN_DIMS(20), NULL);
    EXPECT(!tn_equal(tn_select(draws, 1, 0), tn_select(draws, 1, 1)));
    EXPECT_CLOSE(tn_distribution_log_prob(twice, draws), tn_distribution_log_prob(d, draws));
}

/* The meta device has no values to read. */
TEST_LOOP(nothing_reads_a_value, FAMILIES) {
    tn_tensor *a = tn_empty(TN_DIMS(2, 3), TN_FLOAT32, tn_meta());
    tn_distribution *d = family(_i, a, a);
    EXPECT_OK(tn_distribution_log_prob(d, tn_distribution_sample(d, TN_DIMS(4), NULL)));
    if (_i != FLOW && _i != MIXTURE)
        EXPECT_OK(tn_add(tn_sum(tn_distribution_entropy(d)), tn_sum(tn_distribution_mode(d))));
    if (_i != STUDENT_T && _i != MIXTURE)
        EXPECT_OK(tn_kl_divergence(d, d));
}

/* ---- Derivatives ---- */

/* (a, b, value) -> (log_prob + entropy + a divergence), of those that the family has */
static tn_list *scores(tn_list *inputs, void *data) {
    int which = *(const int *)data;
    tn_tensor *a = tn_list_get(inputs, 0), *b = tn_list_get(inputs, 1);
    tn_distribution *d = family(which, a, b);
    tn_tensor *total = tn_sum(tn_distribution_log_prob(d, tn_list_get(inputs, 2)));
    if (which != FLOW && which != MIXTURE)
        total = tn_add(total, tn_sum(tn_distribution_entropy(d)));
    if (which != STUDENT_T && which != MIXTURE)
        total = tn_add(total, tn_sum(tn_kl_divergence(d, family(which, tn_add(a, b), tn_mul(b, tn_int(2))))));
    return TN_LIST(total);
}

static tn_list *scores_and_draws(tn_list *inputs, void *data) {
    int which = *(const int *)data;
    tn_list *results = scores(inputs, data);
    tn_distribution *d = family(which, tn_list_get(inputs, 0), tn_list_get(inputs, 1));
    if (which >= NORMAL && which < REPARAMETERISED)
        tn_list_append(results, tn_sum(tn_sin(tn_distribution_rsample(d, TN_NO_DIMS, tn_generator_new(1)))));
    return results;
}

TEST_LOOP(derivatives_match_differences, FAMILIES) {
    tn_list *inputs = TN_LIST(test_leaf(parameters(TN_FLOAT64)), test_leaf(parameters(TN_FLOAT64)));
    tn_distribution *d = family(_i, tn_list_get(inputs, 0), tn_list_get(inputs, 1));
    tn_list_append(inputs, tn_distribution_sample(d, TN_DIMS(2), NULL));
    EXPECT_OK(tn_gradcheck(scores_and_draws, inputs, &_i, NULL));
    if (test_device().type == TN_DEVICE_CPU)
        EXPECT_OK(tn_gradgradcheck(scores_and_draws, inputs, &_i, NULL));
}

/* A rejection sampler's draws jump as its parameters change, so these derivatives are right only on average. */
TEST_LOOP(gamma_draws_give_unbiased_gradients, 3) {
    double a = (double[]){0.2, 2.5, 400}[_i], b = 1.5;
    tn_tensor *leaf = test_leaf(TENSOR(TN_FLOAT64, TN_DIMS(draw_count()), a));
    tn_tensor *gamma = tn_distribution_rsample(tn_gamma_distribution(leaf, tn_float(b)), TN_NO_DIMS, NULL);
    tn_tensor *beta = tn_distribution_rsample(tn_beta_distribution(leaf, tn_float(b)), TN_NO_DIMS, NULL);
    tn_tensor *shares = tn_distribution_rsample(
        tn_dirichlet_distribution(tn_stack(TN_LIST(leaf, tn_full_like(leaf, tn_float(b))), 1)), TN_NO_DIMS, NULL);
    tn_tensor *t = tn_distribution_rsample(tn_student_t_distribution(tn_add(leaf, tn_int(10)), tn_int(0), tn_int(1)),
                                           TN_NO_DIMS, NULL);
    tn_tensor *functions[] = {tn_square(gamma), beta, tn_select(shares, 1, 0), tn_square(t)};
    double slopes[] = {(2 * a + 1) / (b * b), b / pow(a + b, 2), b / pow(a + b, 2), -2 / pow(a + 8, 2)};
    for (int i = 0; i < COUNT_OF(functions); i++)
        expect_mean(tn_list_get(tn_autograd_grad(TN_LIST(tn_sum(functions[i])), TN_LIST(leaf), NULL, NULL), 0),
                    slopes[i]);
}

TEST(a_gamma_draw_keeps_its_quantile) {
    tn_tensor *a = test_leaf(TENSOR(TN_FLOAT64, TN_DIMS(100, 7), 0.05, 0.9, 3, 30, 199, 201, 1e5)), *one = tn_int(1);
    tn_distribution *d = tn_gamma_distribution(a, one);
    tn_tensor *x = tn_distribution_rsample(d, TN_NO_DIMS, NULL), *step = tn_mul(tn_sqrt(a), tn_float(1e-5));
    tn_backward(tn_sum(x));
    tn_tensor *rise = tn_sub(tn_igamma(tn_sub(a, step), x), tn_igamma(tn_add(a, step), x));
    tn_tensor *slope = tn_div(rise, tn_mul(tn_mul(step, tn_int(2)), tn_exp(tn_distribution_log_prob(d, x))));
    EXPECT_WITHIN(tn_div(tn_grad(a), slope), tn_ones_like(a), 1e-6);
}

/* ---- Under function transforms ---- */

TEST_LOOP(vmap_and_forward_mode_match_a_loop_of_gradients, FAMILIES) {
    tn_tensor *a = test_uniform(TN_FLOAT64, TN_DIMS(2, 2, 3), 0.5, 2),
              *b = test_uniform(TN_FLOAT64, tn_shape(a), 0.5, 2);
    tn_tensor *values = tn_distribution_sample(family(_i, a, b), TN_NO_DIMS, NULL), *tangent = parameters(TN_FLOAT64);
    tn_func *score = tn_func_new(scores, &_i, NULL), *gradient = tn_func_grad(score, 1);
    tn_tensor *gradients = tn_list_get(tn_func_call(tn_func_vmap(gradient, 0), TN_LIST(a, b, values)), 0);
    for (int k = 0; k < 2; k++) {
        tn_list *inputs = TN_LIST(tn_select(a, 0, k), tn_select(b, 0, k), tn_select(values, 0, k));
        tn_tensor *expected = tn_list_get(tn_func_call(gradient, inputs), 0);
        EXPECT_WITHIN(tn_select(gradients, 0, k), expected, 1e-12);
        EXPECT_WITHIN(tn_list_get(tn_func_jvp(score, inputs, TN_LIST(tangent, NULL, NULL), NULL), 0),
                      tn_sum(tn_mul(expected, tangent)), 1e-12);
    }
}

static tn_list *draws_from(tn_list *inputs, void *data) {
    tn_distribution *d = family(*(const int *)data, tn_list_get(inputs, 0), tn_list_get(inputs, 1));
    if (tn_distribution_has_rsample(d))
        return TN_LIST(tn_distribution_rsample(d, TN_DIMS(20), tn_generator_new(1)));
    return TN_LIST(tn_distribution_sample(d, TN_DIMS(20), tn_generator_new(1)));
}

TEST_LOOP(vmap_draws_the_same_or_different_numbers, FAMILIES) {
    tn_tensor *a = parameters(TN_FLOAT32), *b = tn_expand(parameters(TN_FLOAT32), TN_DIMS(2, 2, 3));
    for (int same = 0; same < 2; same++) {
        tn_vmap_options options = tn_vmap_defaults();
        options.shared = 1;
        options.randomness = same ? TN_RANDOMNESS_SAME : TN_RANDOMNESS_DIFFERENT;
        tn_func *mapped = tn_func_vmap_with(tn_func_new(draws_from, &_i, NULL), &options);
        tn_tensor *draws = tn_list_get(tn_func_call(mapped, TN_LIST(a, b)), 0);
        EXPECT_OK(draws);
        EXPECT(tn_equal(tn_select(draws, 0, 0), tn_select(draws, 0, 1)) == same);
    }
}

TEST_LOOP(forward_mode_passes_through_draws, REPARAMETERISED) {
    tn_list *inputs = TN_LIST(test_leaf(parameters(TN_FLOAT64)), parameters(TN_FLOAT64));
    tn_tensor *tangent = parameters(TN_FLOAT64), *draws = tn_list_get(draws_from(inputs, &_i), 0);
    tn_tensor *weights = test_uniform(TN_FLOAT64, tn_shape(draws), -1, 1);
    tn_tensor *change =
        tn_list_get(tn_func_jvp(tn_func_new(draws_from, &_i, NULL), inputs, TN_LIST(tangent, NULL), NULL), 0);
    tn_backward(tn_sum(tn_mul(draws, weights)));
    EXPECT_WITHIN(tn_sum(tn_mul(change, weights)), tn_sum(tn_mul(tn_grad(tn_list_get(inputs, 0)), tangent)), 1e-11);
}

TEST(vmap_reports_a_bad_parameter_of_any_sample) {
    int which = NORMAL;
    tn_list *inputs = TN_LIST(VECTOR(0, 0), VECTOR(1, -1), VECTOR(0, 0));
    tn_func_call(tn_func_vmap(tn_func_new(scores, &which, NULL), 0), inputs);
    EXPECT_ERROR(tn_synchronize(test_device()), TN_ERROR_ARGUMENT, "`scale` must be positive");
}

/* ---- Dtypes and devices ---- */

TEST(numbers_take_on_the_dtype_and_device_of_what_they_meet) {
    tn_distribution *prior = tn_normal_distribution(tn_float(0.1), tn_int(1));
    EXPECT(tn_tensor_dtype(tn_distribution_sample(prior, TN_NO_DIMS, NULL)) == TN_FLOAT32);
    EXPECT_WITHIN(tn_distribution_log_prob(prior, DOUBLES(1.1)), DOUBLES(-0.5 - 0.5 * log(2 * M_PI)), 1e-15);
    tn_tensor *kl = tn_kl_divergence(tn_normal_distribution(VECTOR_OF(TN_FLOAT16, 2), tn_float(1)), prior);
    EXPECT_CLOSE(kl, VECTOR_OF(TN_FLOAT16, 1.9 * 1.9 / 2));
    EXPECT(tn_device_equal(tn_tensor_device(kl), test_device()));
    EXPECT_EQUAL(tn_distribution_mean(tn_normal_distribution(VECTOR(1, 2), DOUBLE(1))), DOUBLES(1, 2));
}

TEST(a_distribution_outlives_its_handles_and_sees_updates) {
    tn_tensor *loc = test_leaf(VECTOR(1));
    tn_scope scope = tn_scope_begin();
    tn_distribution *d = tn_independent_distribution(tn_normal_distribution(loc, VECTOR(2)), 1);
    d = tn_scope_end_with(scope, d);
    for (int step = 0; step < 2; step++) {
        scope = tn_scope_begin();
        tn_backward(tn_distribution_log_prob(d, VECTOR(5)));
        tn_no_grad();
        tn_add_(loc, tn_grad(loc));
        tn_set_grad(loc, NULL);
        tn_scope_end(scope);
    }
    EXPECT_EQUAL(tn_distribution_mean(d), VECTOR(2.75));
}

TEST(rounding_keeps_uniform_draws_below_high) {
    tn_tensor *draws = draws_of(tn_uniform_distribution(VECTOR_OF(TN_BFLOAT16, 1), VECTOR_OF(TN_BFLOAT16, 1.0625)));
    EXPECT(tn_item(tn_min(draws)) == 1 && tn_item(tn_max(draws)) == 1.0625 - 0x1p-7);
}
