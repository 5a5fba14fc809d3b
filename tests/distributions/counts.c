/* Distributions of whole numbers, against their chances as written here. */
#include "distributions/fit.h"

enum kind { BERNOULLI, BINOMIAL, POISSON, CATEGORICAL };

static const struct law {
    enum kind kind;
    double n, p;
} laws[] = {
    {BERNOULLI, 1, 0.3},   {BINOMIAL, 1, 0.5},     {BINOMIAL, 12, 0.25}, {BINOMIAL, 19, 0.5},
    {BINOMIAL, 20, 0.5},   {BINOMIAL, 100, 0.875}, {BINOMIAL, 150, 0.5}, {BINOMIAL, 5000, 0.25},
    {BINOMIAL, 1e6, 3e-6}, {BINOMIAL, 1e6, 2e-5},  {POISSON, 0, 0.2},    {POISSON, 0, 9},
    {POISSON, 0, 35.9},    {POISSON, 0, 36},       {POISSON, 0, 1500},   {CATEGORICAL, 5, 0},
};

enum { COUNTS = 2000 };

static double chance_of(const struct law *law, double k) {
    if (law->kind == POISSON)
        return exp(k * log(law->p) - law->p - lgamma(k + 1));
    if (k > law->n)
        return 0;
    if (law->kind == CATEGORICAL)
        return k / 15;
    return exp(lgamma(law->n + 1) - lgamma(k + 1) - lgamma(law->n - k + 1) + k * log(law->p) +
               (law->n - k) * log1p(-law->p));
}

static tn_distribution *make(const struct law *law, bool from_logits) {
    tn_tensor *p = DOUBLE(law->p), *n = tn_int((int64_t)law->n), *weights = DOUBLES(0, 1, 2, 3, 4, 5);
    switch (law->kind) {
    case BERNOULLI:
        return from_logits ? tn_bernoulli_distribution_from_logits(tn_logit(p)) : tn_bernoulli_distribution(p);
    case BINOMIAL:
        return from_logits ? tn_binomial_distribution_from_logits(n, tn_logit(p)) : tn_binomial_distribution(n, p);
    case POISSON:
        return tn_poisson_distribution(p);
    default:
        return from_logits ? tn_categorical_distribution_from_logits(tn_log(weights))
                           : tn_categorical_distribution(weights);
    }
}

/* Pearson's test, with neighbours pooled until 20 draws are expected, and Wilson and Hilferty's critical value. */
TEST_LOOP(samples_fit_the_chances, 2 * COUNT_OF(laws)) {
    const struct law *law = &laws[_i / 2];
    tn_tensor *samples = draws_of(make(law, _i % 2));
    EXPECT(tn_tensor_dtype(samples) == (law->kind == CATEGORICAL ? TN_INT64 : TN_FLOAT64));
    const double *draws = elements_of(samples);
    int tally[COUNTS] = {0};
    for (int64_t i = 0; i < draw_count(); i++) {
        EXPECT(draws[i] >= 0 && draws[i] < COUNTS && draws[i] == floor(draws[i]));
        tally[(int)draws[i]]++;
    }
    double statistic = 0, freedom = -1, seen = 0, expected = 0, left = (double)draw_count();
    for (int k = 0; k < COUNTS; k++) {
        double share = chance_of(law, k) * (double)draw_count();
        EXPECT(share > 0 || tally[k] == 0);
        seen += tally[k];
        expected += share;
        left -= share;
        if ((expected >= 20 && left >= 20) || k == COUNTS - 1) {
            statistic += (seen - expected) * (seen - expected) / expected;
            freedom += 1;
            seen = expected = 0;
        }
    }
    ck_assert_double_lt(statistic, freedom * pow(1 - 2 / (9 * freedom) + 3.09 * sqrt(2 / (9 * freedom)), 3));
}

TEST_LOOP(formulas_agree_with_the_chances, 2 * COUNT_OF(laws)) {
    const struct law *law = &laws[_i / 2];
    tn_distribution *d = make(law, _i % 2);
    int count = law->kind == POISSON ? COUNTS : (int)fmin(law->n + 1, COUNTS);
    double chances[COUNTS] = {0}, mean = 0, square = 0, entropy = 0, top = 0;
    for (int k = 0; k < count; k++) {
        chances[k] = chance_of(law, k);
        mean += k * chances[k];
        entropy -= chances[k] > 0 ? chances[k] * log(chances[k]) : 0;
        top = fmax(top, chances[k]);
    }
    for (int k = 0; k < count; k++)
        square += (k - mean) * (k - mean) * chances[k];
    double tolerance = law->n > 1e5 ? 1e-8 : 1e-10; /* the rounding of lgamma(n) above */
    tn_tensor *logs = tn_distribution_log_prob(d, tn_arange(0, count, 1, TN_INT64, test_device()));
    EXPECT_WITHIN(tn_exp(logs), test_tensor(TN_FLOAT64, TN_DIMS(count), chances, count), tolerance);
    EXPECT_WITHIN(tn_distribution_entropy(d), DOUBLE(entropy), tolerance);
    EXPECT_WITHIN(tn_distribution_mean(d), DOUBLE(law->kind == CATEGORICAL ? NAN : mean), tolerance);
    EXPECT_WITHIN(tn_distribution_variance(d), DOUBLE(law->kind == CATEGORICAL ? NAN : square), tolerance);
    EXPECT_WITHIN(tn_exp(tn_distribution_log_prob(d, tn_distribution_mode(d))), DOUBLE(top), tolerance);
}

TEST(a_vast_binomial_is_normal) {
    tn_tensor *draws = tn_binomial(TENSOR(TN_FLOAT64, TN_DIMS(draw_count()), 1e15), DOUBLE(0.75), NULL);
    expect_standard_normal(tn_div(tn_sub(draws, tn_float(0.75e15)), tn_float(sqrt(1e15 * 0.75 * 0.25))));
}

TEST(each_row_of_a_categorical_has_its_own_draws) {
    tn_tensor *draws = draws_of(tn_categorical_distribution(TENSOR(TN_FLOAT32, TN_DIMS(3, 1, 2), 1, 0, 1, 3, 0, 1)));
    EXPECT_DIMS(tn_shape(draws), TN_DIMS(draw_count(), 3, 1));
    for (int row = 0; row < 3; row++)
        expect_mean(tn_to_dtype(tn_select(draws, 1, row), TN_FLOAT64), (double[]){0, 0.75, 1}[row]);
}

TEST(divergences_are_sums_over_the_counts) {
    tn_distribution *pairs[][2] = {
        {tn_bernoulli_distribution(DOUBLE(0.3)), tn_bernoulli_distribution_from_logits(DOUBLE(2))},
        {tn_bernoulli_distribution(DOUBLE(0.3)), tn_poisson_distribution(DOUBLE(2))},
        {tn_binomial_distribution(tn_int(9), DOUBLE(0.3)), tn_binomial_distribution(tn_int(9), DOUBLE(0.6))},
        {tn_poisson_distribution(DOUBLE(3)), tn_poisson_distribution(DOUBLE(0.5))},
        {tn_categorical_distribution(DOUBLES(1, 2, 4)), tn_categorical_distribution_from_logits(DOUBLES(1, 0, -3))},
    };
    const int counts[] = {2, 2, 10, 60, 3};
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        tn_tensor *k = tn_arange(0, counts[i], 1, TN_FLOAT64, test_device());
        tn_tensor *p = tn_distribution_log_prob(pairs[i][0], k), *q = tn_distribution_log_prob(pairs[i][1], k);
        EXPECT_WITHIN(tn_kl_divergence(pairs[i][0], pairs[i][1]), tn_sum(tn_mul(tn_exp(p), tn_sub(p, q))), 1e-13);
    }
    EXPECT_CLOSE(
        tn_kl_divergence(tn_poisson_distribution(VECTOR(0, 1)), tn_binomial_distribution(tn_int(3), SCALAR(0.5))),
        VECTOR(3 * M_LN2, INFINITY));
    EXPECT_CLOSE(tn_kl_divergence(tn_binomial_distribution(VECTOR(3, 4), SCALAR(0.5)),
                                  tn_binomial_distribution(tn_int(3), SCALAR(0.5))),
                 VECTOR(0, INFINITY));
}

TEST(certainty_gives_exact_values_and_finite_gradients) {
    tn_tensor *probs = test_leaf(VECTOR(0, 1)), *logits = test_leaf(VECTOR(-INFINITY, INFINITY));
    tn_distribution *coins[] = {tn_bernoulli_distribution(probs), tn_bernoulli_distribution_from_logits(logits)};
    for (int i = 0; i < COUNT_OF(coins); i++) {
        EXPECT_EQUAL(tn_distribution_sample(coins[i], TN_DIMS(50), NULL), MATRIX(50, 2, 0, 1));
        EXPECT_EQUAL(tn_distribution_log_prob(coins[i], MATRIX(2, 1, 0, 1)), MATRIX(2, 2, 0, -INFINITY, -INFINITY, 0));
        EXPECT_EQUAL(tn_distribution_entropy(coins[i]), VECTOR(0, 0));
        EXPECT_EQUAL(tn_kl_divergence(coins[i], tn_bernoulli_distribution(tn_int(1))), VECTOR(INFINITY, 0));
        tn_backward(tn_sum(tn_distribution_log_prob(coins[i], VECTOR(0, 1))));
    }
    EXPECT_EQUAL(tn_grad(probs), VECTOR(-1, 1));
    EXPECT_EQUAL(tn_grad(logits), VECTOR(0, 0));

    tn_tensor *rate = test_leaf(SCALAR(0));
    tn_backward(tn_distribution_log_prob(tn_poisson_distribution(rate), tn_int(0)));
    EXPECT_EQUAL(tn_grad(rate), SCALAR(-1));
    EXPECT_EQUAL(tn_distribution_entropy(tn_poisson_distribution(rate)), SCALAR(0));
    EXPECT_EQUAL(tn_distribution_entropy(tn_binomial_distribution(VECTOR(0, 5, 5), VECTOR(0.5, 0, 1))),
                 VECTOR(0, 0, 0));
}

TEST(masked_categories_spoil_no_gradient) {
    tn_tensor *logits = test_leaf(VECTOR(3e8, -INFINITY, 3e8)), *probs = test_leaf(VECTOR(2, 0, 2));
    tn_distribution *p = tn_categorical_distribution_from_logits(logits), *q = tn_categorical_distribution(probs);
    tn_tensor *total = tn_add(tn_add(tn_distribution_entropy(p), tn_distribution_entropy(q)), tn_kl_divergence(p, q));
    EXPECT_CLOSE(total, SCALAR(2 * M_LN2));
    tn_backward(tn_add(total, tn_distribution_log_prob(p, tn_int(0))));
    EXPECT_CLOSE(tn_grad(logits), VECTOR(0.5, 0, -0.5));
    EXPECT(tn_item(tn_all(tn_isfinite(tn_grad(probs)))));
}

TEST(probs_and_logits_come_from_each_other) {
    tn_distribution *dice = tn_categorical_distribution(VECTOR(1, 3));
    EXPECT_CLOSE(tn_distribution_parameter(dice, "probs"), VECTOR(0.25, 0.75));
    EXPECT_CLOSE(tn_distribution_parameter(dice, "logits"), VECTOR(log(0.25), log(0.75)));
    EXPECT_CLOSE(tn_distribution_parameter(tn_bernoulli_distribution(VECTOR(0.75)), "logits"), VECTOR(log(3)));
    tn_distribution *trials = tn_binomial_distribution_from_logits(tn_int(7), VECTOR(0, log(3)));
    EXPECT_CLOSE(tn_distribution_parameter(trials, "probs"), VECTOR(0.5, 0.75));
    EXPECT_EQUAL(tn_distribution_parameter(trials, "total_count"), VECTOR(7, 7));
}

TEST(sixteen_bit_parameters_do_not_round_counts) {
    tn_tensor *logits = tn_zeros(TN_DIMS(1000), TN_BFLOAT16, test_device());
    tn_fill_(tn_select(logits, 0, 999), tn_int(50));
    tn_distribution *d = tn_categorical_distribution_from_logits(logits);
    EXPECT_EQUAL(tn_distribution_log_prob(d, VECTOR_OF(TN_INT64, 998, 999)), VECTOR_OF(TN_BFLOAT16, -50, 0));
}
