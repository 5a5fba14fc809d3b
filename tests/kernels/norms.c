/* The norms' kernels, against their definitions in double precision. */
#include "support/norms.h"
#include "kernels/kernels.h"

/* Runs shorter and longer than a vector and than a block of sums, and few or many statistics for the threads. */
static const struct norm_case cases[] = {
    {LAYER_NORM, false, {2, {700, 7}}, 1},
    {LAYER_NORM, false, {2, {301, 83}}, 1},
    {LAYER_NORM, false, {2, {19, 2069}}, 1},
    {RMS_NORM, false, {2, {37, 1024}}, 1},
    {GROUP_NORM, false, {4, {5, 12, 19, 31}}, 3},
    {GROUP_NORM, true, {4, {2, 36, 29, 31}}, 4},
    {GROUP_NORM, true, {4, {40, 48, 5, 7}}, 48},
    {GROUP_NORM, false, {4, {33, 12, 1, 1}}, 2},
    {BATCH_NORM, false, {4, {90, 11, 7, 7}}, 0},
    {BATCH_NORM, false, {4, {3, 5, 64, 67}}, 0},
    {BATCH_NORM, true, {4, {7, 35, 17, 19}}, 0},
    {BATCH_NORM, false, {4, {23, 2100, 1, 1}}, 0},
    {FIXED_BATCH_NORM, false, {4, {9, 20, 17, 19}}, 0},
    {FIXED_BATCH_NORM, true, {4, {9, 20, 17, 19}}, 0},
};

static tn_tensor *by_definition(const struct norm_case *norm, tn_tensor *x, tn_tensor *weight, tn_tensor *bias) {
    int64_t samples = norm->shape.at[0], channels = norm->shape.at[1];
    tn_tensor *grouped = tn_reshape(x, TN_DIMS(samples, norm->groups > 0 ? norm->groups : channels, -1));
    tn_dims dims = norm->groups > 0 ? TN_DIMS(2) : TN_DIMS(0, 2);
    bool fixed = norm->kind == FIXED_BATCH_NORM;
    tn_tensor *mean = fixed ? tn_int(2) : norm->kind == RMS_NORM ? tn_int(0) : tn_mean_dim(grouped, dims, true);
    tn_tensor *deviation = tn_sub(grouped, mean);
    tn_tensor *variance = fixed ? tn_int(4) : tn_mean_dim(tn_mul(deviation, deviation), dims, true);
    tn_tensor *z =
        tn_reshape(tn_div(deviation, tn_sqrt(tn_add(variance, tn_float(1e-5)))), TN_DIMS(samples, channels, -1));
    return tn_reshape(tn_add(tn_mul(z, tn_unsqueeze(weight, 1)), tn_unsqueeze(bias, 1)), norm->shape);
}

TEST_LOOP(norms_match_their_definitions, COUNT_OF(cases)) {
    tn_set_num_threads(3);
    tn_list *floats = norm_inputs(&cases[_i], TN_FLOAT32, TN_FLOAT32), *doubles = tn_list_new();
    for (int i = 0; i < 4; i++)
        tn_list_append(doubles, tn_to_dtype(tn_list_get(floats, i), TN_FLOAT64));
    tn_list *expected = norm_outcome(&cases[_i], by_definition, doubles);
    tn_list *in_float = norm_outcome(&cases[_i], apply_norm, floats);
    tn_list *in_double = norm_outcome(&cases[_i], apply_norm, doubles);
    for (int i = 0; i < 4; i++) {
        EXPECT_NO_PROBLEM(test_compare_values(tn_list_get(in_float, i), tn_list_get(expected, i), 1e-5));
        EXPECT_CLOSE(tn_list_get(in_double, i), tn_list_get(expected, i));
    }
}

TEST(threads_claim_every_row_of_a_large_array) {
    enum { ROWS = 8192, LENGTH = 1024 };
    tn_set_num_threads(3);
    tn_tensor *row = test_uniform(TN_FLOAT32, TN_DIMS(1, LENGTH), -1, 1);
    tn_tensor *y = tn_layer_norm(tn_repeat(row, TN_DIMS(ROWS, 1)), TN_DIMS(LENGTH), NULL, NULL);
    tn_tensor *expected = tn_layer_norm(row, TN_DIMS(LENGTH), NULL, NULL);
    EXPECT_EQUAL(tn_amax(y, TN_DIMS(0), true), expected);
    EXPECT_EQUAL(tn_amin(y, TN_DIMS(0), true), expected);
}

/* Rows that are whole cache lines are written past the cache, if there are 32 MB of them. */
TEST_LOOP(very_large_results_equal_their_halves, 2) {
    tn_set_num_threads(3);
    tn_tensor *x = tn_randn(TN_DIMS(8192, 1040), TN_FLOAT32, tn_cpu()), *weight = tn_select(x, 0, 0);
    tn_tensor *whole = _i ? tn_softmax(x, 1) : tn_layer_norm(x, TN_DIMS(1040), weight, weight);
    for (int64_t first = 0; first < 8192; first += 4096) {
        tn_tensor *half = tn_narrow(x, 0, first, 4096);
        half = _i ? tn_softmax(half, 1) : tn_layer_norm(half, TN_DIMS(1040), weight, weight);
        EXPECT(tn_item(tn_max(tn_abs(tn_sub(tn_narrow(whole, 0, first, 4096), half)))) < 1e-7);
    }
}
