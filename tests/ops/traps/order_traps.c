/* Faults that sorts, quantiles and histograms are prone to. */
#include "support/test.h"

TEST(sorting_keeps_the_sign_of_each_zero) {
    tn_tensor *sorted = tn_msort(VECTOR(0.0, 1, -0.0, 0.0));
    EXPECT_EQUAL(tn_reciprocal(sorted), VECTOR(INFINITY, -INFINITY, INFINITY, 1));
}

TEST(integers_are_not_compared_as_reals) {
    tn_tensor *x = tn_add(VECTOR_OF(TN_INT64, 2, 0, 1), tn_int(INT64_MAX - 2));
    EXPECT_EQUAL(tn_argsort(x, 0, false), VECTOR_OF(TN_INT64, 1, 2, 0));
    EXPECT_EQUAL(tn_isin(x, tn_int(INT64_MAX)), VECTOR_OF(TN_BOOL, 1, 0, 0));
    EXPECT_EQUAL(tn_argsort(tn_add(x, tn_int(1)), 0, true), VECTOR_OF(TN_INT64, 2, 1, 0));
}

TEST(nan_hides_no_small_element_from_topk) {
    tn_tensor *x = TENSOR(TN_FLOAT32, TN_DIMS(667), 5, 6, 7), *indices = NULL;
    tn_copy_(tn_narrow(x, 0, 300, 2), VECTOR(NAN, 1));
    tn_topk(x, 2, 0, false, NULL, &indices);
    EXPECT_EQUAL(indices, VECTOR_OF(TN_INT64, 301, 0));
    tn_topk(x, 2, 0, true, NULL, &indices);
    EXPECT_EQUAL(indices, VECTOR_OF(TN_INT64, 300, 2));
}

TEST(equal_medians_share_the_gradient) {
    tn_tensor *x = test_leaf(VECTOR(1, NAN, 1, 2));
    tn_backward(tn_nanmedian(x));
    EXPECT_EQUAL(tn_grad(x), VECTOR(0.5, 0, 0.5, 0));
}

TEST(quantiles_that_read_one_element_add_their_gradients) {
    tn_tensor *x = test_leaf(VECTOR(9, 1, 5)), *q = test_leaf(VECTOR(0.25, 0.75));
    tn_backward(tn_sum(tn_mul(tn_quantile(x, q, 0, false), VECTOR(2, 20))));
    EXPECT_EQUAL(tn_grad(x), VECTOR(10, 1, 11));
    EXPECT_EQUAL(tn_grad(q), VECTOR(16, 160));
}

TEST(half_precision_ranks_and_counts_stay_exact) {
    tn_tensor *x = TENSOR(TN_BFLOAT16, TN_DIMS(1027), 1);
    tn_zero_(tn_narrow(x, 0, 0, 513));
    EXPECT(tn_item(tn_quantile(x, tn_float(0.5), 0, false)) == 1);
    EXPECT_EQUAL(tn_histc(tn_narrow(x, 0, 1, 1024), 2, 0, 1), VECTOR_OF(TN_BFLOAT16, 512, 512));
}

TEST(weights_in_one_bin_do_not_drift) {
    tn_dims many = TN_DIMS(100000);
    tn_tensor *sums = tn_bincount(tn_expand(VECTOR_OF(TN_INT64, 0), many), tn_expand(VECTOR(0.1), many), 0);
    EXPECT_WITHIN(sums, VECTOR(10000), 1e-6);
}

TEST(whole_numbers_fall_in_their_own_bins) {
    tn_tensor *x = tn_arange(0, 49, 1, TN_FLOAT32, test_device()), *hist = NULL;
    tn_floats range = TN_FLOATS(0, 49);
    tn_histogram_with(x, 49, &range, NULL, false, &hist, NULL);
    EXPECT_EQUAL(hist, tn_ones_like(x));
    EXPECT_EQUAL(tn_histc(x, 49, 0, 49), hist);
}
