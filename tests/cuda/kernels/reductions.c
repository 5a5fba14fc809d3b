/* Reductions in each regime: along rows or across them, by part of a warp, a warp, a block or many blocks. */
#include "cuda/gpu.h"

static const struct {
    tn_dims shape, dims;
} cases[] = {
    /* Along rows. */
    {{2, {700, 1}}, {1, {1}}},
    {{2, {301, 3}}, {1, {1}}},
    {{2, {67, 32}}, {1, {1}}},
    {{2, {35, 67}}, {1, {1}}},
    {{2, {9, 1000}}, {1, {1}}},
    {{2, {3, 4099}}, {1, {1}}},
    {{2, {2, 40000}}, {1, {1}}},
    {{1, {150001}}, {1, {0}}},
    /* Across rows. */
    {{2, {3, 2500}}, {1, {0}}},
    {{2, {70, 136}}, {1, {0}}},
    {{2, {1031, 33}}, {1, {0}}},
    {{2, {2100, 32}}, {1, {0}}},
    {{2, {30011, 2}}, {1, {0}}},
    {{3, {5, 130, 24}}, {1, {1}}},
    /* Over dimensions that do not merge. */
    {{4, {6, 5, 9, 8}}, {3, {0, 2, 3}}},
    {{4, {40, 3, 21, 23}}, {3, {0, 2, 3}}},
    {{5, {4, 3, 5, 6, 7}}, {2, {1, 3}}},
};

/* Float32 takes every layout. The other dtypes take turns, which keeps the test short. */
static tn_tensor *in_some_layout(tn_tensor *values, int layout) {
    return layout % 3 == 0 ? values : layout % 3 == 1 ? misaligned(values) : with_gaps(values);
}

static void expect_sums(tn_tensor *x, tn_dims dims) {
    tn_tensor *cpu_x = on_cpu(x);
    EXPECT_SAME_AS_CPU(tn_sum_dim(x, dims, false), tn_sum_dim(cpu_x, dims, false));
    if (tn_dtype_is_floating_point(tn_tensor_dtype(x)) || tn_dtype_is_complex(tn_tensor_dtype(x)))
        EXPECT_LIKE_CPU(tn_mean_dim(x, dims, true), tn_mean_dim(cpu_x, dims, true));
}

static void expect_extremes(tn_tensor *x, tn_dims dims) {
    tn_tensor *cpu_x = on_cpu(x);
    EXPECT_SAME_AS_CPU(tn_amax(x, dims, false), tn_amax(cpu_x, dims, false));
    EXPECT_SAME_AS_CPU(tn_amin(x, dims, false), tn_amin(cpu_x, dims, false));
    for (int largest = 0; largest < 2; largest++) {
        tn_tensor *values = NULL, *indices = NULL, *cpu_values = NULL, *cpu_indices = NULL;
        (largest ? tn_max_dim : tn_min_dim)(x, dims.at[0], false, &values, &indices);
        (largest ? tn_max_dim : tn_min_dim)(cpu_x, dims.at[0], false, &cpu_values, &cpu_indices);
        EXPECT_SAME_AS_CPU(values, cpu_values);
        EXPECT_SAME_AS_CPU(indices, cpu_indices);
    }
}

TEST_LOOP(sums_and_means, COUNT_OF(cases)) {
    for (int layout = 0; layout < 3; layout++)
        expect_sums(in_some_layout(whole_numbers(TN_FLOAT32, cases[_i].shape, 3), layout), cases[_i].dims);
    for (int i = 1; i < DTYPE_COUNT; i++)
        expect_sums(in_some_layout(whole_numbers(dtypes[i], cases[_i].shape, 3), i + _i), cases[_i].dims);
}

/* Distinct values put the extreme anywhere, and whole numbers make ties, of which the first must win. */
TEST_LOOP(extremes_and_their_places, COUNT_OF(cases)) {
    for (int layout = 0; layout < 3; layout++)
        expect_extremes(in_some_layout(test_uniform(TN_FLOAT32, cases[_i].shape, -9, 9), layout), cases[_i].dims);
    for (int i = 1; i < ORDERED_COUNT; i++)
        expect_extremes(in_some_layout(whole_numbers(dtypes[i], cases[_i].shape, 120), i + _i), cases[_i].dims);
}

TEST_LOOP(the_first_nan_wins, COUNT_OF(cases)) {
    tn_tensor *x = test_uniform(TN_FLOAT32, cases[_i].shape, 0, 1);
    expect_extremes(tn_where(tn_lt(x, tn_float(0.002)), tn_float(NAN), x), cases[_i].dims);
    expect_extremes(tn_full_like(x, tn_float(-INFINITY)), cases[_i].dims);
}

TEST(broadcast_and_permuted_inputs) {
    tn_tensor *x = whole_numbers(TN_FLOAT32, TN_DIMS(37, 1, 50), 3);
    tn_tensor *views[] = {tn_expand(x, TN_DIMS(37, 9, 50)), tn_permute(x, TN_DIMS(2, 1, 0))};
    for (int i = 0; i < COUNT_OF(views); i++)
        for (int dim = 0; dim < 3; dim++) {
            expect_sums(views[i], TN_DIMS(dim));
            expect_extremes(views[i], TN_DIMS(dim, (dim + 1) % 3));
        }
}

TEST(sums_repeat_bit_for_bit) {
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(30011, 5), -1, 1);
    EXPECT_EQUAL(tn_sum(x), tn_sum(x));
    EXPECT_EQUAL(tn_sum_dim(x, TN_DIMS(0), false), tn_sum_dim(x, TN_DIMS(0), false));
}
