/* The typed functions that sort, search and count. */
#include "ops/functions/functions.h"

#define INDICES(...) VECTOR_OF(TN_INT64, __VA_ARGS__)

TEST(sorting) {
    tn_tensor *x = block(), *values = NULL, *indices = NULL;
    tn_sort(x, 1, true, &values, &indices);
    EXPECT_EQUAL(values, MATRIX(2, 3, 5, 2, 1, 6, 4, 3));
    EXPECT_EQUAL(indices, TENSOR(TN_INT64, TN_DIMS(2, 3), 1, 2, 0, 0, 2, 1));
    EXPECT_EQUAL(tn_argsort(x, 1, true), indices);
    EXPECT_EQUAL(tn_msort(x), MATRIX(2, 3, 1, 3, 2, 6, 5, 4));
    tn_topk(x, 2, 1, false, &values, NULL);
    EXPECT_EQUAL(values, MATRIX(2, 2, 1, 2, 3, 4));
    tn_kthvalue(x, 2, 0, true, &values, NULL);
    EXPECT_EQUAL(values, MATRIX(1, 3, 6, 5, 4));
    tn_mode(VECTOR(3, 1, 3, 2), 0, true, NULL, &indices);
    EXPECT_EQUAL(indices, INDICES(2));
}

TEST(medians_and_quantiles) {
    tn_tensor *x = VECTOR(4, NAN, 1, 2), *indices = NULL, *q = tn_float(0.75);
    EXPECT_EQUAL(tn_median(x), SCALAR(NAN));
    EXPECT_EQUAL(tn_nanmedian(x), SCALAR(2));
    tn_median_dim(x, 0, true, NULL, &indices);
    EXPECT_EQUAL(indices, INDICES(1));
    tn_nanmedian_dim(x, 0, true, NULL, &indices);
    EXPECT_EQUAL(indices, INDICES(3));
    EXPECT_EQUAL(tn_quantile(block(), q, 1, true), MATRIX(2, 1, 3.5, 5));
    EXPECT_EQUAL(tn_quantile_with(block(), q, TN_NONE, false, TN_QUANTILE_LOWER), SCALAR(4));
    EXPECT_EQUAL(tn_nanquantile(x, q, 0, true), VECTOR(3));
    EXPECT_EQUAL(tn_nanquantile_with(x, q, 0, false, TN_QUANTILE_HIGHER), SCALAR(4));
}

TEST(distinct_values) {
    tn_tensor *x = MATRIX(3, 2, 2, 2, 1, 2, 2, 2), *values = NULL, *inverse = NULL, *counts = NULL;
    EXPECT_EQUAL(tn_unique(x), VECTOR(1, 2));
    EXPECT_EQUAL(tn_unique_consecutive(x), VECTOR(2, 1, 2));
    tn_unique_with(x, TN_NONE, NULL, NULL, &counts);
    EXPECT_EQUAL(counts, INDICES(1, 5));
    tn_unique_with(x, 0, &values, &inverse, NULL);
    EXPECT_EQUAL(tn_index_select(values, 0, inverse), x);
    tn_unique_consecutive_with(x, TN_NONE, NULL, &inverse, &counts);
    EXPECT_EQUAL(counts, INDICES(2, 1, 3));
    tn_unique_consecutive_with(x, 0, NULL, &inverse, NULL);
    EXPECT_EQUAL(inverse, INDICES(0, 1, 2));
}

TEST(searching) {
    tn_tensor *steps = VECTOR(1, 3, 5), *x = VECTOR(3, 4);
    EXPECT_EQUAL(tn_searchsorted(steps, x, true), INDICES(2, 2));
    EXPECT_EQUAL(tn_searchsorted_with(VECTOR(5, 3, 1), x, true, false, INDICES(2, 1, 0)), VECTOR_OF(TN_INT32, 1, 2));
    EXPECT_EQUAL(tn_bucketize(x, steps, true), INDICES(2, 2));
    EXPECT_EQUAL(tn_bucketize_with(x, steps, true, false), VECTOR_OF(TN_INT32, 1, 2));
    EXPECT_EQUAL(tn_isin(x, steps), VECTOR_OF(TN_BOOL, 1, 0));
    EXPECT_EQUAL(tn_isin_with(x, steps, true), VECTOR_OF(TN_BOOL, 0, 1));
}

TEST(counting) {
    tn_tensor *x = VECTOR(0, 1, 4), *weight = VECTOR(1, 2, 5), *points = tn_unsqueeze(x, 1), *hist = NULL,
              *edges = NULL;
    tn_floats range = TN_FLOATS(0, 8);
    tn_list *all_edges = NULL;
    EXPECT_EQUAL(tn_bincount(INDICES(1, 0, 1), weight, 3), VECTOR(2, 6, 0));
    EXPECT_EQUAL(tn_histc(x, 2, 1, 5), VECTOR(1, 1));
    tn_histogram(x, 2, &hist, &edges);
    EXPECT_EQUAL(tn_cat(TN_LIST(hist, edges), 0), VECTOR(2, 1, 0, 2, 4));
    EXPECT_EQUAL(tn_histogram_by_edges(x, edges, weight, false), VECTOR(3, 5));
    EXPECT_EQUAL(tn_histogramdd_by_edges(points, TN_LIST(edges), weight, false), VECTOR(3, 5));
    tn_histogramdd(points, TN_DIMS(2), NULL, &all_edges);
    EXPECT(tn_list_size(all_edges) == 1);
    EXPECT_EQUAL(tn_list_get(all_edges, 0), edges);
    tn_histogram_with(x, 2, &range, weight, true, &hist, NULL);
    EXPECT_EQUAL(hist, VECTOR(3.0 / 32, 5.0 / 32));
    tn_histogramdd_with(points, TN_DIMS(2), &range, weight, true, &hist, NULL);
    EXPECT_EQUAL(hist, VECTOR(3.0 / 32, 5.0 / 32));
}

TEST(whole_numbers_like_a_tensor) {
    EXPECT_EQUAL(tn_randint_like(block(), 4, 5), MATRIX(2, 3, 4));
}
