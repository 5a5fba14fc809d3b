/* Creation and random numbers: from one seed, a GPU draws what the CPU draws. */
#include "cuda/gpu.h"

static const int64_t lengths[] = {1, 2, 7, 1024, 4099};

enum draw { UNIFORM, NORMAL, INTEGERS, CHANCES, DRAW_COUNT };

/* Draws twice, so that the second shows how far the first moved the generator. */
static tn_tensor *drawn(enum draw draw, tn_tensor *target) {
    tn_generator *generator = tn_generator_new(UINT64_C(0x123456789abcdef));
    for (int round = 0; round < 2; round++) {
        if (draw == UNIFORM)
            tn_uniform_(target, 0, 1, generator);
        else if (draw == NORMAL)
            tn_normal_(target, 1, 2, generator);
        else if (draw == INTEGERS)
            tn_random_(target, 0, tn_tensor_dtype(target) == TN_BOOL ? 2 : 100, generator);
        else
            tn_bernoulli_(target, 0.3, generator);
    }
    return target;
}

TEST_LOOP(draws, ORDERED_COUNT) {
    for (enum draw draw = _i < REAL_COUNT ? UNIFORM : INTEGERS; draw < DRAW_COUNT; draw++)
        for (int i = 0; i < COUNT_OF(lengths); i++) {
            tn_tensor *target = tn_zeros(TN_DIMS(lengths[i]), dtypes[_i], test_device());
            tn_tensor *expected = drawn(draw, on_cpu(target));
            double tolerance = draw == NORMAL ? -1 : 0;
            EXPECT_NO_PROBLEM(compare_with_cpu(drawn(draw, misaligned(target)), expected, tolerance));
            EXPECT_NO_PROBLEM(compare_with_cpu(drawn(draw, target), expected, tolerance));
        }
}

TEST(counters_and_ranges_beyond_32_bits) {
    tn_tensor *results[] = {tn_empty(TN_DIMS(999), TN_INT64, test_device()),
                            tn_empty(TN_DIMS(999), TN_INT64, tn_cpu())};
    for (int i = 0; i < COUNT_OF(results); i++) {
        tn_generator_set_state(tn_default_generator(), UINT64_MAX, UINT32_MAX - 100);
        tn_random_(results[i], -(INT64_C(1) << 61), INT64_C(3) << 61, NULL);
    }
    EXPECT_SAME_AS_CPU(results[0], results[1]);
}

static void expect_dropout(tn_tensor *x) {
    tn_seed(5);
    tn_tensor *expected = tn_dropout(on_cpu(x), 0.3, true);
    tn_seed(5);
    EXPECT_LIKE_CPU(tn_dropout(x, 0.3, true), expected);
}

TEST_LOOP(dropout, REAL_COUNT) {
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        tn_tensor *x = test_uniform(dtypes[_i], TN_DIMS(3, lengths[i]), 1, 2);
        expect_dropout(x);
        expect_dropout(tn_t(x));
        expect_dropout(misaligned(x));
    }
}

TEST_LOOP(arange, ORDERED_COUNT - 1) {
    tn_dtype dtype = dtypes[_i];
    int64_t end = tn_dtype_size(dtype) == 1 ? 127 : 9001;
    EXPECT_SAME_AS_CPU(tn_arange(2, end, 3, dtype, test_device()), tn_arange(2, end, 3, dtype, tn_cpu()));
    if (_i < REAL_COUNT)
        EXPECT_LIKE_CPU(tn_arange_with(tn_float(5), tn_float(-5), tn_float(-0.003), dtype, test_device()),
                        tn_arange_with(tn_float(5), tn_float(-5), tn_float(-0.003), dtype, tn_cpu()));
}

static tn_tensor *samples_from(tn_tensor *weights) {
    tn_seed(5);
    tn_tensor *trials = tn_empty(TN_DIMS(500), TN_INT64, tn_tensor_device(weights));
    tn_geometric_(trials, 0.01, NULL);
    tn_list *samples = TN_LIST(trials);
    tn_list_append(samples, tn_randperm(3000, TN_INT64, tn_tensor_device(weights), NULL));
    tn_list_append(samples, tn_multinomial(weights, 500, true, NULL));
    tn_list_append(samples, tn_multinomial(weights, 500, false, NULL));
    tn_list_append(samples, tn_to_dtype(tn_poisson(weights, NULL), TN_INT64));
    tn_list_append(samples, tn_to_dtype(tn_binomial(tn_floor(tn_square(weights)), tn_frac(weights), NULL), TN_INT64));
    tn_list_append(samples, tn_to_dtype(tn_bernoulli(tn_div(weights, tn_int(32)), NULL), TN_INT64));
    return tn_cat(samples, 0);
}

TEST(samples_are_the_same_integers) {
    tn_tensor *weights = test_uniform(TN_FLOAT32, TN_DIMS(5000), 0, 32);
    EXPECT_SAME_AS_CPU(samples_from(weights), samples_from(on_cpu(weights)));
}

TEST(bad_weights_are_reported_once_by_the_next_wait) {
    EXPECT_OK(tn_multinomial(VECTOR(1, -1), 1, true, NULL));
    EXPECT_ERROR(tn_synchronize(test_device()), TN_ERROR_ARGUMENT, "multinomial: weights must be finite");
    EXPECT_OK(tn_synchronize(test_device()));
}
