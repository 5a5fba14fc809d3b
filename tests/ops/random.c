/* The distributions of the random ops. Each bound is five standard errors, and the seed is fixed. */
#include "support/test.h"

#include <tensor/call.h>

enum { DRAWS = 20000 };
static const tn_dtype reals[] = {TN_FLOAT16, TN_BFLOAT16, TN_FLOAT32, TN_FLOAT64};

static tn_tensor *room(tn_dtype dtype) {
    return tn_empty(TN_DIMS(DRAWS), dtype, test_device());
}

static double mean_of(tn_tensor *draws) {
    return tn_item(tn_mean_with(draws, TN_NO_DIMS, false, TN_FLOAT64));
}

static void expect_mean(tn_tensor *draws, double mean, double deviation) {
    ck_assert_double_eq_tol(mean_of(draws), mean, 5 * deviation / sqrt((double)tn_numel(draws)));
}

static void expect_chance(tn_tensor *events, double p) {
    expect_mean(events, p, sqrt(p * (1 - p)));
}

TEST_LOOP(uniform_fills_a_half_open_range, COUNT_OF(reals)) {
    tn_tensor *x = room(reals[_i]);
    tn_uniform_(x, -1, 3, NULL);
    EXPECT(tn_item(tn_min(x)) >= -1 && tn_item(tn_max(x)) < 3);
    expect_mean(x, 1, 4 / sqrt(12));
    expect_chance(tn_lt(x, tn_int(0)), 0.25);
    tn_tensor *unit = tn_rand_like(x);
    EXPECT(tn_item(tn_min(unit)) >= 0 && tn_item(tn_max(unit)) < 1);
    expect_mean(unit, 0.5, 1 / sqrt(12));
}

TEST_LOOP(normal_has_its_moments_and_tails, COUNT_OF(reals)) {
    tn_tensor *x = room(reals[_i]);
    tn_normal_(x, 3, 2, NULL);
    expect_mean(x, 3, 2);
    expect_chance(tn_gt(x, tn_int(7)), erfc(M_SQRT2) / 2);
    tn_tensor *z = tn_randn_like(x), *pairs = tn_view(z, TN_DIMS(-1, 2));
    expect_mean(tn_mul(z, z), 1, M_SQRT2);
    expect_mean(tn_mul(tn_select(pairs, 1, 0), tn_select(pairs, 1, 1)), 0, 1);
}

TEST(integers_cover_their_range_evenly) {
    tn_tensor *x = tn_randint(-2, 3, TN_DIMS(DRAWS), TN_DTYPE_AUTO, test_device());
    EXPECT(tn_tensor_dtype(x) == TN_INT64 && tn_item_int(tn_min(x)) == -2 && tn_item_int(tn_max(x)) == 2);
    for (int value = -2; value < 3; value++)
        expect_chance(tn_eq(x, tn_int(value)), 0.2);
    tn_random_(x, INT64_MIN + 1, INT64_MAX, NULL);
    expect_chance(tn_gt(x, tn_int(INT64_MAX / 2)), 0.25);
}

TEST(bernoulli_has_its_chance) {
    tn_tensor *x = room(TN_BOOL);
    tn_bernoulli_(x, 0.3, NULL);
    expect_chance(x, 0.3);
    tn_bernoulli_(x, 0, NULL);
    EXPECT(mean_of(x) == 0);
    tn_bernoulli_(x, 1, NULL);
    EXPECT(mean_of(x) == 1);
}

TEST_LOOP(dropout_scales_what_it_keeps, COUNT_OF(reals)) {
    tn_tensor *x = test_leaf(test_uniform(reals[_i], TN_DIMS(DRAWS), 1, 2)), *y = tn_dropout(x, 0.75, true);
    tn_tensor *kept = tn_ne(y, tn_int(0)), *factor = tn_mul(tn_to_dtype(kept, reals[_i]), tn_int(4));
    expect_chance(kept, 0.25);
    EXPECT_EQUAL(y, tn_mul(x, factor));
    tn_backward(tn_sum(y));
    EXPECT_EQUAL(tn_grad(x), factor);
    EXPECT_EQUAL(tn_dropout(x, 1, true), tn_zeros_like(x));
    EXPECT_EQUAL(tn_dropout(x, 0, true), x);
}

/* ---- Distributions made from those ---- */

static tn_tensor *is_at_most(tn_tensor *x, double bound) {
    return tn_le(x, tn_float(bound));
}

TEST_LOOP(exponential_is_positive_and_has_its_tail, COUNT_OF(reals)) {
    tn_tensor *x = room(reals[_i]);
    tn_exponential_(x, 0.25, NULL);
    EXPECT(tn_item(tn_min(x)) > 0);
    expect_mean(x, 4, 4);
    expect_chance(is_at_most(x, 12), 1 - exp(-3));
}

TEST_LOOP(cauchy_and_log_normal_have_their_quantiles, COUNT_OF(reals)) {
    tn_tensor *x = room(reals[_i]);
    tn_cauchy_(x, 1, 2, NULL);
    for (int bound = -31; bound <= 9; bound += 4)
        expect_chance(is_at_most(x, bound), 0.5 + atan((bound - 1) / 2.0) / M_PI);
    tn_log_normal_(x, 0.5, 2, NULL);
    for (int power = -4; power <= 4; power += 2)
        expect_chance(is_at_most(x, exp2(power)), erfc((0.5 - power * M_LN2) / (2 * M_SQRT2)) / 2);
}

TEST(geometric_counts_trials) {
    tn_tensor *x = room(TN_INT32);
    tn_geometric_(x, 0.2, NULL);
    EXPECT(tn_item_int(tn_min(x)) == 1);
    for (int trials = 1; trials < 12; trials++)
        expect_chance(tn_eq(x, tn_int(trials)), 0.2 * pow(0.8, trials - 1));
    tn_geometric_(x, 1e-300, NULL);
    EXPECT(tn_item_int(tn_min(x)) == INT32_MAX);
}

static const double rates[] = {0.3, 4, 9.9, 10, 37, 1000};

TEST_LOOP(poisson_has_its_chances, COUNT_OF(rates)) {
    double rate = rates[_i], below = 0;
    tn_tensor *x = tn_poisson(TENSOR(TN_FLOAT64, TN_DIMS(DRAWS), rate), NULL);
    expect_mean(x, rate, sqrt(rate));
    for (int count = 0; below < 0.99; count++) {
        below += exp(count * log(rate) - rate - lgamma(count + 1));
        if (below > 0.002 && count % (int)ceil(sqrt(rate) / 2) == 0)
            expect_chance(is_at_most(x, count), below);
    }
}

TEST(poisson_takes_extreme_rates) {
    tn_tensor *z =
        tn_div(tn_sub(tn_poisson(TENSOR(TN_FLOAT64, TN_DIMS(DRAWS), 1e18), NULL), tn_float(1e18)), tn_float(1e9));
    expect_mean(z, 0, 1);
    expect_mean(tn_mul(z, z), 1, M_SQRT2);
    EXPECT_EQUAL(tn_poisson(VECTOR(0, INFINITY), NULL), VECTOR(0, INFINITY));
}

TEST(tensors_of_parameters_reach_their_own_elements) {
    tn_tensor *p = TENSOR(TN_FLOAT32, TN_DIMS(DRAWS, 3), 0, 0.3, 1),
              *filled = tn_empty(tn_shape(p), TN_BOOL, test_device());
    tn_bernoulli_tensor_(filled, VECTOR(0, 0.3, 1), NULL);
    tn_tensor *draws[] = {tn_bernoulli(p, NULL), filled};
    for (int i = 0; i < COUNT_OF(draws); i++) {
        EXPECT(mean_of(tn_select(draws[i], 1, 0)) == 0 && mean_of(tn_select(draws[i], 1, 2)) == 1);
        expect_chance(tn_select(draws[i], 1, 1), 0.3);
    }
    tn_tensor *x = tn_normal(VECTOR(7, -1, 2), p, NULL), *centred = tn_add(tn_select(x, 1, 1), tn_int(1));
    EXPECT(mean_of(tn_select(x, 1, 0)) == 7);
    expect_mean(tn_mul(centred, centred), 0.09, 0.09 * M_SQRT2);
    expect_mean(tn_select(x, 1, 2), 2, 1);
}

TEST(normal_gives_its_parameters_a_zero_gradient) {
    tn_tensor *mean = test_leaf(VECTOR(1, 2)), *std = test_leaf(VECTOR(3));
    tn_backward(tn_sum(tn_add(tn_normal(mean, std, NULL), tn_mul(mean, std))));
    EXPECT_EQUAL(tn_grad(mean), VECTOR(3, 3));
    EXPECT_EQUAL(tn_grad(std), VECTOR(3));
}

TEST_LOOP(multinomial_follows_its_weights, COUNT_OF(reals)) {
    static const double weights[] = {0, 1, 5, 0, 2, 0};
    tn_tensor *row = test_tensor(reals[_i], TN_DIMS(6), weights, 6), *rows = tn_expand(row, TN_DIMS(DRAWS / 10, 6));
    tn_tensor *many = tn_multinomial(row, DRAWS, true, NULL), *distinct = tn_multinomial(rows, 3, false, NULL);
    tn_tensor *first = tn_select(distinct, 1, 0), *second = tn_select(distinct, 1, 1);
    for (int category = 1; category < 5; category += category) {
        expect_chance(tn_eq(many, tn_int(category)), weights[category] / 8);
        expect_chance(tn_eq(first, tn_int(category)), weights[category] / 8);
    }
    EXPECT_EQUAL(tn_unique(many), VECTOR_OF(TN_INT64, 1, 2, 4));
    expect_chance(tn_mul(tn_eq(first, tn_int(2)), tn_eq(second, tn_int(4))), 5.0 / 8 * 2 / 3);
    EXPECT_EQUAL(tn_msort(tn_t(distinct)), tn_expand(TENSOR(TN_INT64, TN_DIMS(3, 1), 1, 2, 4), TN_DIMS(3, DRAWS / 10)));
}

TEST(multinomial_takes_weights_of_any_size) {
    static const double scales[] = {1e308, 1e-320};
    for (int i = 0; i < COUNT_OF(scales); i++)
        expect_chance(tn_multinomial(VECTOR_OF(TN_FLOAT64, scales[i], scales[i]), DRAWS, true, NULL), 0.5);
}

TEST(randperm_is_a_permutation_with_no_trend) {
    tn_tensor *x = tn_randperm(DRAWS, TN_DTYPE_AUTO, test_device(), NULL);
    tn_tensor *positions = tn_arange(0, DRAWS, 1, TN_INT64, test_device());
    EXPECT_EQUAL(tn_msort(x), positions);
    expect_chance(tn_lt(x, positions), 0.5);
    expect_chance(tn_lt(tn_slice(x, 0, 0, DRAWS, 2), tn_slice(x, 0, 1, DRAWS, 2)), 0.5);
}

/* ---- Generators ---- */

TEST(every_overload_draws_from_its_own_generator) {
    tn_generator *generator = tn_generator_new(7);
    tn_dims size = TN_DIMS(4);
    tn_value own = tn_value_generator(generator), x = tn_value_tensor(VECTOR(0.1, 0.2, 0.3, 0.4));
    tn_value shape = tn_value_dims(&size), one = tn_value_int(1), two = tn_value_int(2);
    const struct {
        const char *name;
        tn_value args[4];
    } calls[] = {
        {"rand.generator", {shape, own}},
        {"randn.generator", {shape, own}},
        {"rand_like.generator", {x, own}},
        {"randn_like.generator", {x, own}},
        {"randint.generator", {two, shape, own}},
        {"randint.low_generator", {one, two, shape, own}},
        {"randint_like.generator", {x, two, own}},
        {"randint_like.low_generator_dtype", {x, one, two, own}},
        {"randperm.generator", {two, own}},
        {"normal.float_float", {one, two, shape, own}},
        {"normal.float_Tensor", {one, x, own}},
        {"random", {x, own}},
        {"random.to", {x, two, own}},
        {"exponential", {x, one, own}},
        {"cauchy", {x, one, one, own}},
        {"log_normal", {x, one, one, own}},
        {"geometric", {x, tn_value_float(0.5), own}},
        {"bernoulli", {x, own}},
        {"bernoulli.Tensor", {x, x, own}},
        {"poisson", {x, own}},
        {"binomial", {tn_value_tensor(VECTOR(5)), x, own}},
        {"multinomial", {x, one, one, own}},
        {"multinomial", {x, two, tn_value_bool(false), own}},
    };
    for (int i = 0; i < COUNT_OF(calls); i++) {
        int count = 4;
        while (calls[i].args[count - 1].kind == TN_VALUE_DEFAULT)
            count--;
        uint64_t own_offset, default_offset;
        tn_generator_set_state(generator, 7, 0);
        EXPECT_OK(tn_call_tensor(tn_op_find(calls[i].name), calls[i].args, count));
        tn_generator_get_state(generator, NULL, &own_offset);
        tn_generator_get_state(tn_default_generator(), NULL, &default_offset);
        ck_assert_msg(own_offset > 0 && default_offset == 0, "%s used the wrong generator", calls[i].name);
    }
}
