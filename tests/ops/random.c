/* The distributions of the random ops. Each bound is five standard errors, and the seed is fixed. */
#include "support/test.h"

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
