/* Cancellation, drift, overflow and singular points in reductions, scans and statistics. */
#include "support/test.h"

/* The gradient of the sum of `y`, which is not added to that of `x`. */
static tn_tensor *slope(tn_tensor *y, tn_tensor *x) {
    return tn_list_get(tn_autograd_grad(TN_LIST(tn_sum(y)), TN_LIST(x), NULL, NULL), 0);
}

/* Float32 and float64, with each element once and 67 times. */
TEST_LOOP(large_means_do_not_cancel, 4) {
    tn_dtype dtype = _i % 2 ? TN_FLOAT64 : TN_FLOAT32;
    tn_tensor *offsets = TENSOR(dtype, TN_DIMS(2, _i < 2 ? 4 : 268), 0, 2, 4, 6);
    tn_tensor *x = tn_add(offsets, tn_float(_i % 2 ? 4e15 : 1.6e7));
    EXPECT_CLOSE(tn_var_with(x, TN_DIMS(1), 0, false), VECTOR_OF(dtype, 5, 5));
    EXPECT_CLOSE(tn_std_with(tn_contiguous(tn_t(x)), TN_DIMS(0), 0, false), VECTOR_OF(dtype, sqrt(5), sqrt(5)));
    EXPECT_CLOSE(tn_cov_with(x, 0, NULL, NULL), TENSOR(dtype, TN_DIMS(2, 2), 5));
}

TEST_LOOP(equal_elements_have_no_variance, 2) {
    tn_tensor *x = test_leaf(TENSOR(_i ? TN_FLOAT64 : TN_FLOAT32, TN_DIMS(67), 123456792.1));
    EXPECT_EQUAL(tn_std(x), tn_sum(tn_zeros_like(x)));
    EXPECT_EQUAL(tn_cov(x), tn_sum(tn_zeros_like(x)));
    EXPECT_EQUAL(slope(tn_std(x), x), tn_zeros_like(x));
}

TEST(large_exponents_keep_their_gradients) {
    tn_tensor *x = test_leaf(VECTOR(3e8, 3e8, 3e8));
    EXPECT_CLOSE(slope(tn_logsumexp(x, TN_NO_DIMS, false), x), VECTOR(1. / 3, 1. / 3, 1. / 3));
    EXPECT_CLOSE(slope(tn_logcumsumexp(x, 0), x), VECTOR(11. / 6, 5. / 6, 1. / 3));
    x = test_leaf(VECTOR(-1000, 0, 1000, -1000));
    EXPECT_CLOSE(tn_logcumsumexp(x, 0), VECTOR(-1000, 0, 1000, 1000));
    EXPECT_CLOSE(slope(tn_logcumsumexp(x, 0), x), VECTOR(1, 1, 2, 0));
}

TEST(masked_exponents_have_no_gradient) {
    tn_tensor *x = test_leaf(MATRIX(2, 3, -INFINITY, -INFINITY, -INFINITY, -INFINITY, 1, 1));
    EXPECT_CLOSE(slope(tn_logsumexp(x, TN_DIMS(1), false), x), MATRIX(2, 3, 0, 0, 0, 0, 0.5, 0.5));
    EXPECT_CLOSE(slope(tn_logcumsumexp(x, 1), x), MATRIX(2, 3, 0, 0, 0, 0, 1.5, 0.5));
}

TEST(long_scans_do_not_drift) {
    tn_tensor *tenths = tn_expand(SCALAR(0.1), TN_DIMS(100000, 2));
    EXPECT_WITHIN(tn_select(tn_cumsum(tenths, 0), 0, -1), VECTOR(10000, 10000), 2e-7);
    EXPECT_WITHIN(tn_linalg_vector_norm(tenths, 1, TN_DIMS(0), false), VECTOR(10000, 10000), 2e-7);
    EXPECT_EQUAL(tn_select(tn_cumsum(TENSOR(TN_BFLOAT16, TN_DIMS(1024), 1), 0), 0, -1),
                 TENSOR(TN_BFLOAT16, TN_NO_DIMS, 1024));
}

TEST(squares_do_not_overflow_on_the_way) {
    tn_tensor *x = test_leaf(VECTOR(3e30, 4e30)), *halves = VECTOR_OF(TN_FLOAT16, 3000, 4000);
    EXPECT_CLOSE(tn_norm(x), SCALAR(5e30));
    EXPECT_CLOSE(slope(tn_norm(x), x), VECTOR(0.6, 0.8));
    EXPECT_CLOSE(tn_std_with(x, TN_NO_DIMS, 0, false), SCALAR(5e29));
    EXPECT_CLOSE(tn_normalize_with(VECTOR(3e-30, 4e-30), 2, TN_NO_DIMS, 0), VECTOR(0.6, 0.8));
    EXPECT_CLOSE(tn_cosine_similarity(x, x, 0), SCALAR(1));
    EXPECT_CLOSE(tn_cosine_similarity(halves, halves, 0), TENSOR(TN_FLOAT16, TN_NO_DIMS, 1));
    EXPECT_CLOSE(tn_nanmean(TENSOR(TN_FLOAT16, TN_DIMS(100), 1000)), TENSOR(TN_FLOAT16, TN_NO_DIMS, 1000));
    EXPECT_CLOSE(tn_norm(VECTOR_OF(TN_FLOAT64, -1e200)), TENSOR(TN_FLOAT64, TN_NO_DIMS, 1e200));
}

TEST(norms_have_subgradients_at_zero) {
    tn_tensor *x = test_leaf(MATRIX(2, 2, 0, 0, 3, 4));
    EXPECT_CLOSE(slope(tn_linalg_vector_norm(x, 2, TN_DIMS(1), false), x), MATRIX(2, 2, 0, 0, 0.6, 0.8));
    EXPECT_CLOSE(slope(tn_renorm(x, 2, 0, 1), x), MATRIX(2, 2, 1, 1, 0.032, -0.024));
    EXPECT_CLOSE(slope(tn_pdist(tn_index_select(x, 0, VECTOR_OF(TN_INT64, 1, 1)), 2), x), tn_zeros_like(x));
    for (tn_cdist_mode mode = TN_CDIST_MATMUL; mode <= TN_CDIST_DIRECT; mode++)
        EXPECT_CLOSE(slope(tn_cdist_with(x, x, 2, mode), x), MATRIX(2, 2, -1.2, -1.6, 1.2, 1.6));
    x = test_leaf(VECTOR(0, 4, -4));
    EXPECT_CLOSE(slope(tn_linalg_vector_norm(x, 0.5, TN_NO_DIMS, false), x), VECTOR(0, 2, -2));
    EXPECT_CLOSE(slope(tn_linalg_vector_norm(x, -1, TN_NO_DIMS, false), x), VECTOR(0, 0, 0));
    EXPECT_CLOSE(slope(tn_linalg_vector_norm(x, INFINITY, TN_NO_DIMS, false), x), VECTOR(0, 0.5, -0.5));
}

TEST(products_have_gradients_at_zeros_and_infinities) {
    tn_tensor *x = test_leaf(MATRIX(3, 4, 2, 0, 3, 5, 2, 0, 3, 0, 2, INFINITY, 3, 1));
    EXPECT_EQUAL(slope(tn_prod_dim(x, 1, false), x),
                 MATRIX(3, 4, 0, 30, 0, 0, 0, 0, 0, 0, INFINITY, 6, INFINITY, INFINITY));
    EXPECT_EQUAL(slope(tn_cumprod(x, 1), x), MATRIX(3, 4, 1, 38, 0, 0, 1, 8, 0, 0, INFINITY, 14, INFINITY, INFINITY));
}

TEST(second_derivatives_of_products_hold_at_zeros) {
    tn_tensor *x = test_leaf(VECTOR(0, 0, 3));
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = true;
    tn_list *first = tn_autograd_grad(TN_LIST(tn_sum(tn_cumprod(x, 0))), TN_LIST(x), NULL, &options);
    EXPECT_EQUAL(slope(tn_list_get(first, 0), x), VECTOR(4, 4, 0));
}

TEST(a_running_extreme_keeps_its_gradient_apart) {
    tn_tensor *x = test_leaf(VECTOR(1, 1, 0, NAN, 3, NAN)), *values = NULL;
    tn_cummax(x, 0, &values, NULL);
    EXPECT_EQUAL(slope(tn_mul(values, VECTOR(1, 2, 4, 8, INFINITY, 32)), x), VECTOR(1, 6, 0, INFINITY, 0, 32));
}

TEST(bad_weights_are_refused) {
    tn_tensor *x = VECTOR(1, 2, 4);
    EXPECT_ERROR(tn_item(tn_cov_with(x, 1, NULL, VECTOR(1, -1, 4))), TN_ERROR_ARGUMENT, "cov: a weight is negative");
    EXPECT_ERROR(tn_item(tn_cov_with(x, 1, VECTOR_OF(TN_INT64, 0, 1, 0), VECTOR(1, 0, 4))), TN_ERROR_ARGUMENT,
                 "sum to zero");
}
