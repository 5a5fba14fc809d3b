/* Faults that indexing and embeddings are prone to. */
#include "support/test.h"

#define INDICES(...) VECTOR_OF(TN_INT64, __VA_ARGS__)

TEST(repeated_indices_add_their_gradients) {
    tn_tensor *x = test_leaf(VECTOR(1, 2, 3)), *index = INDICES(2, 2, 0), *upstream = VECTOR(1, 10, 100);
    tn_tensor *results[] = {
        tn_gather(x, 0, index),
        tn_take(x, index),
        tn_take_along_dim(x, index, 0),
        tn_index(x, TN_KEYS(tn_key_tensor(index))),
        tn_squeeze(tn_embedding(index, tn_unsqueeze(x, 1))),
        tn_squeeze(tn_embedding_bag(tn_unsqueeze(index, 1), tn_unsqueeze(x, 1), NULL, TN_BAG_SUM)),
        tn_squeeze(tn_embedding_bag(tn_unsqueeze(index, 1), tn_unsqueeze(x, 1), NULL, TN_BAG_MAX)),
    };
    for (int i = 0; i < COUNT_OF(results); i++)
        EXPECT_EQUAL(tn_list_get(tn_autograd_grad(TN_LIST(results[i]), TN_LIST(x), TN_LIST(upstream), NULL), 0),
                     VECTOR(100, 0, 11));
}

TEST(a_largest_norm_counts_as_a_write_to_the_table) {
    tn_tensor *weight = test_leaf(MATRIX(2, 2, 3, 4)), *y = tn_sum(tn_mul(weight, weight));
    tn_embedding_options options = tn_embedding_defaults();
    options.max_norm = 1;
    EXPECT_OK(tn_embedding_with(INDICES(0), weight, &options));
    EXPECT_ERROR(tn_backward(y), TN_ERROR_AUTOGRAD, "modified");
}

/* In bfloat16, 256 + 1 is 256. The sizes are those of a `self` that is mostly written, and one that mostly is not. */
TEST_LOOP(sums_at_an_index_round_once, 2) {
    tn_tensor *x = tn_zeros(TN_DIMS(_i ? 40000 : 2), TN_BFLOAT16, test_device());
    tn_tensor *index = TENSOR(TN_INT64, TN_DIMS(1024), 1), *ones = TENSOR(TN_BFLOAT16, TN_DIMS(1024), 1);
    EXPECT(tn_item(tn_select(tn_scatter_add(x, 0, index, ones), 0, 1)) == 1024);
    tn_tensor *large = TENSOR(TN_FLOAT16, TN_DIMS(1024), 1000);
    tn_tensor *mean = tn_index_reduce(tn_to_dtype(x, TN_FLOAT16), 0, index, large, TN_SCATTER_MEAN, false);
    EXPECT(tn_item(tn_select(mean, 0, 1)) == 1000);
}

TEST(a_long_bag_does_not_drift) {
    tn_tensor *input = tn_zeros(TN_DIMS(1, 200000), TN_INT64, test_device());
    EXPECT_WITHIN(tn_embedding_bag(input, MATRIX(1, 2, 0.1), NULL, TN_BAG_MEAN), MATRIX(1, 2, 0.1), 1e-6);
}

TEST(extremes_at_an_index_keep_nan) {
    tn_tensor *source = MATRIX(3, 67, 1), *index = INDICES(0, 0, 0), *expected = MATRIX(1, 67, NAN);
    tn_fill_(tn_select(source, 0, 1), tn_float(NAN));
    EXPECT_EQUAL(tn_index_reduce(MATRIX(1, 67, 0), 0, index, source, TN_SCATTER_AMAX, true), expected);
    EXPECT_EQUAL(tn_scatter_reduce(VECTOR(0), 0, index, VECTOR(1, NAN, -1), TN_SCATTER_AMIN, false), VECTOR(NAN));
    EXPECT_EQUAL(tn_embedding_bag(INDICES(0, 1, 2), source, INDICES(0), TN_BAG_MAX), expected);
}

TEST(a_product_with_zeros_has_finite_gradients) {
    tn_tensor *source = test_leaf(VECTOR(0, 3, 0, 0, 5));
    tn_backward(tn_sum(tn_scatter_reduce(VECTOR(2, 2), 0, INDICES(0, 0, 1, 1, 1), source, TN_SCATTER_PROD, true)));
    EXPECT_EQUAL(tn_grad(source), VECTOR(6, 0, 0, 0, 0));
}

TEST(an_element_that_is_left_out_does_not_tie) {
    tn_tensor *source = test_leaf(VECTOR(0, 1, 1));
    tn_backward(tn_sum(tn_scatter_reduce(VECTOR(0, 0), 0, INDICES(0, 1, 1), source, TN_SCATTER_AMAX, false)));
    EXPECT_EQUAL(tn_grad(source), VECTOR(1, 0.5, 0.5));
}

TEST(a_scatter_reads_its_operands_as_they_were) {
    tn_tensor *x = INDICES(1, 2, 0);
    tn_scatter_(x, 0, x, x);
    EXPECT_EQUAL(x, INDICES(0, 1, 2));
    tn_scatter_reduce_(x, 0, INDICES(2, 0, 0), x, TN_SCATTER_SUM, false);
    EXPECT_EQUAL(x, INDICES(3, 1, 0));
}

TEST(an_expanded_tensor_cannot_be_assigned_to) {
    tn_tensor *x = VECTOR(5), *index = INDICES(1);
    EXPECT_ERROR(tn_index_put_(tn_expand(x, TN_DIMS(4)), TN_KEYS(tn_key_tensor(index)), VECTOR(1)), TN_ERROR_ARGUMENT,
                 "share an address");
    EXPECT_EQUAL(x, VECTOR(5));
}

TEST(a_small_write_in_place_copies_nothing_large) {
    tn_tensor *x = tn_t(tn_zeros(TN_DIMS(2048, 2048), TN_BFLOAT16, test_device())), *index = INDICES(3, 3);
    tn_tensor *pair = VECTOR_OF(TN_BFLOAT16, 1, 2), *rows = tn_expand(tn_unsqueeze(pair, 1), TN_DIMS(2, 2048));
    test_leaf(pair);
    tn_memory_reset_peaks(test_device());
    int64_t before = tn_memory_allocated(test_device());
    tn_index_add_(x, 0, index, rows);
    tn_put_(x, index, pair, true);
    tn_index_put_with_(x, TN_KEYS(tn_key_tensor(index), tn_key_tensor(index)), pair, true);
    tn_index_fill_(x, 1, INDICES(0), tn_int(0));
    tn_memory_stats stats = {.size = sizeof stats};
    tn_memory_get_stats(test_device(), &stats);
    EXPECT(stats.peak_allocated - before < tn_numel(x));
    EXPECT(tn_item(tn_sum_with(tn_narrow(x, 0, 0, 4), TN_NO_DIMS, false, TN_FLOAT32)) == 3 * 2047 + 6);
}

TEST(a_selection_of_images_stays_channels_last) {
    tn_tensor *images = tn_contiguous_with(tn_zeros(TN_DIMS(3, 2, 4, 5), TN_FLOAT32, test_device()), TN_CHANNELS_LAST);
    EXPECT_DIMS(tn_strides(tn_index(images, TN_KEYS(tn_key_tensor(INDICES(2, 0))))), TN_DIMS(40, 1, 10, 2));
}
