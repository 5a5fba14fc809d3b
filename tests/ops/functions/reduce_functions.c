/* The typed functions of reductions, scans and statistics. */
#include "ops/functions/functions.h"

TEST(reductions) {
    tn_tensor *x = block(), *values = NULL, *indices = NULL;
    EXPECT_EQUAL(tn_sum_dim(x, TN_DIMS(1), true), MATRIX(2, 1, 8, 13));
    EXPECT_EQUAL(tn_sum_with(x, TN_DIMS(1), false, TN_INT16), VECTOR_OF(TN_INT16, 8, 13));
    EXPECT_EQUAL(tn_sum_to_size(x, TN_DIMS(3)), VECTOR(7, 8, 6));
    EXPECT_EQUAL(tn_mean_dim(x, TN_DIMS(0), true), MATRIX(1, 3, 3.5, 4, 3));
    EXPECT_EQUAL(tn_mean_with(VECTOR_OF(TN_INT8, 1, 2), TN_NO_DIMS, true, TN_FLOAT32), VECTOR(1.5));
    EXPECT_EQUAL(tn_amax(x, TN_DIMS(1), true), MATRIX(2, 1, 5, 6));
    EXPECT_EQUAL(tn_amin(x, TN_DIMS(1), false), VECTOR(1, 3));
    EXPECT_EQUAL(tn_argmax(x, TN_NONE, false), TENSOR(TN_INT64, TN_NO_DIMS, 3));
    EXPECT_EQUAL(tn_argmin(x, 0, true), TENSOR(TN_INT64, TN_DIMS(1, 3), 0, 1, 0));
    tn_max_dim(x, 1, false, &values, NULL);
    tn_min_dim(x, 1, true, NULL, &indices);
    EXPECT_EQUAL(values, VECTOR(5, 6));
    EXPECT_EQUAL(indices, TENSOR(TN_INT64, TN_DIMS(2, 1), 0, 1));
}

TEST(products_and_sums_without_nans) {
    tn_tensor *x = block(), *holed = MATRIX(2, 2, 1, NAN, 3, 8), *low = NULL, *high = NULL;
    EXPECT_EQUAL(tn_prod(x), SCALAR(720));
    EXPECT_EQUAL(tn_prod_dim(x, 1, true), MATRIX(2, 1, 10, 72));
    EXPECT_EQUAL(tn_prod_with(x, 0, false, TN_INT16), VECTOR_OF(TN_INT16, 6, 15, 8));
    EXPECT_EQUAL(tn_nansum(holed), SCALAR(12));
    EXPECT_EQUAL(tn_nansum_dim(holed, TN_DIMS(1), true), MATRIX(2, 1, 1, 11));
    EXPECT_EQUAL(tn_nansum_with(holed, TN_DIMS(0), false, TN_INT8), VECTOR_OF(TN_INT8, 4, 8));
    EXPECT_EQUAL(tn_nanmean(holed), SCALAR(4));
    EXPECT_EQUAL(tn_nanmean_dim(holed, TN_DIMS(1), true), MATRIX(2, 1, 1, 5.5));
    EXPECT_EQUAL(tn_nanmean_with(holed, TN_DIMS(0), false, TN_FLOAT64), VECTOR_OF(TN_FLOAT64, 2, 8));
    EXPECT_CLOSE(tn_logsumexp(tn_log(x), TN_DIMS(1), true), MATRIX(2, 1, log(8), log(13)));
    tn_aminmax(x, TN_NONE, false, &low, NULL);
    tn_aminmax(x, 1, true, NULL, &high);
    EXPECT_EQUAL(low, SCALAR(1));
    EXPECT_EQUAL(high, MATRIX(2, 1, 5, 6));
}

TEST(truths) {
    tn_tensor *x = MATRIX(3, 2, 0, 0, 0, 2, 3, 4);
    EXPECT_EQUAL(tn_all(x), TENSOR(TN_BOOL, TN_NO_DIMS, 0));
    EXPECT_EQUAL(tn_any(x), TENSOR(TN_BOOL, TN_NO_DIMS, 1));
    EXPECT_EQUAL(tn_all_dim(x, TN_DIMS(1), false), VECTOR_OF(TN_BOOL, 0, 0, 1));
    EXPECT_EQUAL(tn_any_dim(x, TN_NO_DIMS, true), TENSOR(TN_BOOL, TN_DIMS(1, 1), 1));
    EXPECT_EQUAL(tn_count_nonzero(x), TENSOR(TN_INT64, TN_NO_DIMS, 3));
    EXPECT_EQUAL(tn_count_nonzero_dim(x, TN_DIMS(0)), VECTOR_OF(TN_INT64, 1, 2));
}

TEST(scans) {
    tn_tensor *x = block(), *values = NULL, *indices = NULL;
    EXPECT_EQUAL(tn_cumsum(x, 1), MATRIX(2, 3, 1, 6, 8, 6, 9, 13));
    EXPECT_EQUAL(tn_cumprod(x, 0), MATRIX(2, 3, 1, 5, 2, 6, 15, 8));
    EXPECT_EQUAL(tn_cumsum_with(VECTOR(2, 3), 0, TN_INT8), VECTOR_OF(TN_INT8, 2, 5));
    EXPECT_EQUAL(tn_cumprod_with(VECTOR(2, 3), 0, TN_INT8), VECTOR_OF(TN_INT8, 2, 6));
    EXPECT_CLOSE(tn_logcumsumexp(tn_log(x), 1), tn_log(tn_cumsum(x, 1)));
    tn_cummax(x, 1, &values, NULL);
    tn_cummin(x, 1, NULL, &indices);
    EXPECT_EQUAL(values, MATRIX(2, 3, 1, 5, 5, 6, 6, 6));
    EXPECT_EQUAL(indices, TENSOR(TN_INT64, TN_DIMS(2, 3), 0, 0, 0, 0, 1, 1));
    tn_tensor *narrow = VECTOR_OF(TN_INT32, 1, 2, 3);
    tn_cumsum_(narrow, 0);
    tn_cumprod_(narrow, 0);
    EXPECT_EQUAL(narrow, VECTOR_OF(TN_INT32, 1, 3, 18));
}

TEST(sampled_functions) {
    tn_tensor *y = VECTOR(0, 1, 9), *x = VECTOR(0, 1, 3);
    EXPECT_EQUAL(tn_diff(y, 2, 0), VECTOR(7));
    EXPECT_EQUAL(tn_diff_with(y, 1, 0, VECTOR(5), NULL), VECTOR(-5, 1, 8));
    EXPECT_EQUAL(tn_diff_with(y, 1, 0, NULL, VECTOR(5)), VECTOR(1, 8, -4));
    EXPECT_EQUAL(tn_trapezoid(y, x, 0), SCALAR(10.5));
    EXPECT_EQUAL(tn_trapezoid_dx(y, 2, 0), SCALAR(11));
    EXPECT_EQUAL(tn_cumulative_trapezoid(y, x, 0), VECTOR(0.5, 10.5));
    EXPECT_EQUAL(tn_cumulative_trapezoid_dx(y, 2, 0), VECTOR(1, 11));
    EXPECT_EQUAL(tn_list_get(tn_gradient(y, 0.5, TN_NO_DIMS, 1), 0), VECTOR(2, 9, 16));
    EXPECT_CLOSE(tn_list_get(tn_gradient_with(y, TN_LIST(x), TN_DIMS(0), 2), 0), VECTOR(0, 2, 6));
}

TEST(moments) {
    tn_tensor *x = MATRIX(2, 2, 1, 3, 1, 7), *spread = NULL, *mean = NULL;
    EXPECT_EQUAL(tn_var(x), SCALAR(8));
    EXPECT_CLOSE(tn_std(x), SCALAR(sqrt(8)));
    EXPECT_EQUAL(tn_var_dim(x, TN_DIMS(1), true), MATRIX(2, 1, 2, 18));
    EXPECT_CLOSE(tn_std_dim(x, TN_DIMS(0), false), VECTOR(0, sqrt(8)));
    EXPECT_EQUAL(tn_var_with(x, TN_DIMS(1), 0, false), VECTOR(1, 9));
    EXPECT_EQUAL(tn_std_with(x, TN_DIMS(1), 0, true), MATRIX(2, 1, 1, 3));
    tn_var_mean(x, TN_NO_DIMS, 0, false, &spread, &mean);
    EXPECT_EQUAL(tn_stack(TN_LIST(spread, mean), 0), VECTOR(6, 3));
    tn_std_mean(x, TN_DIMS(1), 0, true, &spread, &mean);
    EXPECT_EQUAL(tn_cat(TN_LIST(spread, mean), 1), MATRIX(2, 2, 1, 2, 3, 4));
    EXPECT_EQUAL(tn_cov(x), MATRIX(2, 2, 2, 6, 6, 18));
    EXPECT_CLOSE(tn_cov_with(VECTOR(0, 4), 0, VECTOR_OF(TN_INT64, 1, 2), VECTOR(1, 1.5)), SCALAR(3));
    EXPECT_CLOSE(tn_corrcoef(MATRIX(2, 2, 1, 2, 5, 3)), MATRIX(2, 2, 1, -1, -1, 1));
}

TEST(norms_and_distances) {
    tn_tensor *x = MATRIX(2, 2, 3, 4, 0, 12), *y = VECTOR(0, 8);
    EXPECT_EQUAL(tn_norm(x), SCALAR(13));
    EXPECT_EQUAL(tn_linalg_vector_norm(x, INFINITY, TN_DIMS(1), true), MATRIX(2, 1, 4, 12));
    EXPECT_EQUAL(tn_linalg_vector_norm_with(x, 1, TN_DIMS(0), false, TN_FLOAT64), VECTOR_OF(TN_FLOAT64, 3, 16));
    EXPECT_CLOSE(tn_normalize(x, 1), MATRIX(2, 2, 0.6, 0.8, 0, 1));
    EXPECT_CLOSE(tn_normalize_with(x, 1, TN_DIMS(0), 6), MATRIX(2, 2, 0.5, 0.25, 0, 0.75));
    EXPECT_CLOSE(tn_renorm(x, 2, 0, 6), MATRIX(2, 2, 3, 4, 0, 6));
    EXPECT_EQUAL(tn_linalg_vecdot(x, y, 1), VECTOR(32, 96));
    EXPECT_EQUAL(tn_dist(x, y, 1), SCALAR(11));
    EXPECT_CLOSE(tn_pairwise_distance(x, y), VECTOR(5, 4));
    EXPECT_EQUAL(tn_pairwise_distance_with(x, y, 1, 1, true), MATRIX(2, 1, 7, 6));
    EXPECT_CLOSE(tn_cosine_similarity(x, y, 1), VECTOR(0.8, 1));
    EXPECT_CLOSE(tn_cosine_similarity_with(x, y, 1, 10), VECTOR(0.32, 0.8));
    EXPECT_EQUAL(tn_cdist(x, tn_unsqueeze(y, 0), 1), MATRIX(2, 1, 7, 4));
    EXPECT_EQUAL(tn_cdist_with(x, tn_unsqueeze(y, 0), 2, TN_CDIST_MATMUL), MATRIX(2, 1, 5, 4));
    EXPECT_EQUAL(tn_pdist(x, 1), VECTOR(11));
    tn_renorm_(x, 1, 1, 4);
    EXPECT_CLOSE(x, MATRIX(2, 2, 3, 1, 0, 3));
}

TEST(older_overloads_are_found_by_name) {
    tn_value x = tn_value_tensor(MATRIX(2, 2, 1, 3, 1, 7)), last = tn_value_int(-1);
    EXPECT_EQUAL(call("var.dim", TN_ARGS(x, last, tn_value_bool(false))), VECTOR(1, 9));
    EXPECT_EQUAL(call("var.dim", TN_ARGS(x, last, tn_value_bool(true))), VECTOR(2, 18));
    EXPECT_EQUAL(call("norm.ScalarOpt_dim", TN_ARGS(x, tn_value_int(1), last)), VECTOR(4, 8));
    EXPECT_EQUAL(call("trapz.dx", TN_ARGS(x, tn_value_float(2))), VECTOR(4, 8));
}
