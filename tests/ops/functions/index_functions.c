/* The typed functions of indexing and embeddings. */
#include "ops/functions/functions.h"

#define INDICES(...) VECTOR_OF(TN_INT64, __VA_ARGS__)
#define MASK(...) VECTOR_OF(TN_BOOL, __VA_ARGS__)

/* An in-place call on `x`, a fresh block, and its twin that returns a tensor. */
#define EXPECT_BOTH_FORMS(function, expected, ...)                                                                     \
    do {                                                                                                               \
        tn_tensor *x = block();                                                                                        \
        EXPECT_EQUAL(function(x, __VA_ARGS__), expected);                                                              \
        EXPECT_OK(function##_(x, __VA_ARGS__));                                                                        \
        EXPECT_EQUAL(x, expected);                                                                                     \
    } while (0)

TEST(slices_by_index) {
    tn_tensor *row = INDICES(1), *source = MATRIX(1, 3, 2, 9, 0);
    EXPECT_EQUAL(tn_index_select(block(), 1, INDICES(2, 0)), MATRIX(2, 2, 2, 1, 4, 6));
    EXPECT_BOTH_FORMS(tn_index_copy, MATRIX(2, 3, 1, 5, 2, 2, 9, 0), 0, row, source);
    EXPECT_BOTH_FORMS(tn_index_fill, MATRIX(2, 3, 1, 7, 2, 6, 7, 4), 1, row, tn_int(7));
    EXPECT_BOTH_FORMS(tn_index_add, MATRIX(2, 3, 1, 5, 2, 8, 12, 4), 0, row, source);
    EXPECT_BOTH_FORMS(tn_index_add_with, MATRIX(2, 3, 1, 5, 2, 4, -6, 4), 0, row, source, tn_int(-1));
    EXPECT_BOTH_FORMS(tn_index_reduce, MATRIX(2, 3, 1, 5, 2, 2, 3, 0), 0, row, source, TN_SCATTER_AMIN, true);
}

TEST(elements_by_index) {
    tn_tensor *index = TENSOR(TN_INT64, TN_DIMS(1, 2), 1, 0), *source = MATRIX(1, 2, 2, 9);
    EXPECT_EQUAL(tn_gather(block(), 0, index), MATRIX(1, 2, 6, 5));
    EXPECT_EQUAL(tn_take_along_dim(block(), index, 1), MATRIX(2, 2, 5, 1, 3, 6));
    EXPECT_EQUAL(tn_take(block(), INDICES(-1, 1)), VECTOR(4, 5));
    EXPECT_BOTH_FORMS(tn_scatter, MATRIX(2, 3, 1, 9, 2, 2, 3, 4), 0, index, source);
    EXPECT_BOTH_FORMS(tn_scatter_add, MATRIX(2, 3, 1, 14, 2, 8, 3, 4), 0, index, source);
    EXPECT_BOTH_FORMS(tn_scatter_reduce, MATRIX(2, 3, 1, 7, 2, 4, 3, 4), 0, index, source, TN_SCATTER_MEAN, true);
    EXPECT_BOTH_FORMS(tn_put, MATRIX(2, 3, 10, 7, 2, 6, 3, 4), index, source, true);
    EXPECT_ERROR(tn_scatter_reduce(block(), 0, index, source, 9, true), TN_ERROR_ARGUMENT,
                 "not a tn_scatter_reduction");
}

TEST(masks) {
    tn_tensor *mask = MASK(0, 1, 1), *found = TENSOR(TN_INT64, TN_DIMS(2, 1), 1, 2);
    EXPECT_BOTH_FORMS(tn_masked_fill, MATRIX(2, 3, 1, 0, 0, 6, 0, 0), mask, tn_int(0));
    EXPECT_BOTH_FORMS(tn_masked_scatter, MATRIX(2, 3, 1, 7, 8, 6, 9, 0), mask, VECTOR(7, 8, 9, 0));
    EXPECT_EQUAL(tn_masked_select(block(), mask), VECTOR(5, 2, 3, 4));
    EXPECT_EQUAL(tn_nonzero(mask), found);
    EXPECT_EQUAL(tn_argwhere(mask), found);
    EXPECT_EQUAL(tn_list_get(tn_nonzero_numpy(mask), 0), INDICES(1, 2));
    EXPECT_EQUAL(tn_nonzero_static(mask, 3, 9), TENSOR(TN_INT64, TN_DIMS(3, 1), 1, 2, 9));
}

TEST(enumerations) {
    tn_device device = test_device();
    EXPECT_EQUAL(tn_list_get(tn_unravel_index(INDICES(5), TN_DIMS(2, 3)), 1), INDICES(2));
    EXPECT_EQUAL(tn_tril_indices(2, 3, -1, TN_DTYPE_AUTO, device), TENSOR(TN_INT64, TN_DIMS(2, 1), 1, 0));
    EXPECT_EQUAL(tn_triu_indices(2, 3, 2, TN_INT32, device), TENSOR(TN_INT32, TN_DIMS(2, 1), 0, 2));
    EXPECT_EQUAL(tn_one_hot(INDICES(1), TN_NONE), TENSOR(TN_INT64, TN_DIMS(1, 2), 0, 1));
    EXPECT_EQUAL(tn_repeat_interleave(VECTOR(1, 2), tn_int(2), TN_NONE), VECTOR(1, 1, 2, 2));
    EXPECT_EQUAL(tn_repeat_interleave_with(block(), INDICES(0, 1), 0, 1), MATRIX(1, 3, 6, 3, 4));
    EXPECT_EQUAL(tn_combinations(VECTOR(1, 2), 2, true), MATRIX(3, 2, 1, 1, 1, 2, 2, 2));
    EXPECT_EQUAL(tn_cartesian_prod(TN_LIST(VECTOR(1, 2), VECTOR(3))), MATRIX(2, 2, 1, 3, 2, 3));
}

/* ---- Keys ---- */

TEST(basic_keys_give_views) {
    tn_tensor *x = block(), *odd = tn_index(x, TN_KEYS(tn_key_int(-1), tn_key_range(TN_NONE, TN_NONE, 2)));
    EXPECT_EQUAL(odd, VECTOR(6, 4));
    EXPECT_EQUAL(tn_index(x, TN_KEYS(tn_key_ellipsis(), tn_key_new_axis(), tn_key_int(1))), MATRIX(2, 1, 5, 3));
    EXPECT_EQUAL(tn_index(x, TN_KEYS(tn_key_tensor(tn_int(0)), tn_key_range(1, 9, 1))), VECTOR(5, 2));
    tn_zero_(odd);
    EXPECT_EQUAL(x, MATRIX(2, 3, 1, 5, 2, 0, 3, 0));
    tn_zero_(tn_index(x, NULL, 0));
    EXPECT_EQUAL(x, MATRIX(2, 3, 0));
}

TEST(tensor_keys) {
    tn_tensor *x = tn_view(tn_arange(0, 24, 1, TN_FLOAT32, test_device()), TN_DIMS(2, 3, 4));
    tn_key pair = tn_key_tensor(INDICES(1, 0)), on_cpu = tn_key_tensor(tn_to_device(INDICES(-1, 2), tn_cpu()));
    EXPECT_EQUAL(tn_index(x, TN_KEYS(pair, tn_key_all(), on_cpu)), MATRIX(2, 3, 15, 19, 23, 2, 6, 10));
    EXPECT_EQUAL(tn_index(x, TN_KEYS(tn_key_int(0), tn_key_all(), pair)), MATRIX(3, 2, 1, 0, 5, 4, 9, 8));
    tn_key mask = tn_key_tensor(TENSOR(TN_BOOL, TN_DIMS(2, 3), 1, 0, 0, 0));
    EXPECT_EQUAL(tn_index(x, TN_KEYS(mask, tn_key_ellipsis(), tn_key_int(1))), VECTOR(1, 17));
    EXPECT_DIMS(tn_shape(tn_index(x, TN_KEYS(tn_key_all(), tn_key_tensor(tn_bool(false))))), TN_DIMS(2, 0, 3, 4));
}

TEST(assignment_by_keys) {
    tn_key twice = tn_key_tensor(INDICES(0, 0)), last = tn_key_int(-1);
    EXPECT_BOTH_FORMS(tn_index_put, MATRIX(2, 3, 1, 5, 7, 6, 3, 8), TN_KEYS(tn_key_all(), last), MATRIX(1, 2, 7, 8));
    EXPECT_BOTH_FORMS(tn_index_put, MATRIX(2, 3, 1, 5, 2, 0, 3, 0), TN_KEYS(last, tn_key_tensor(MASK(1, 0, 1))),
                      tn_int(0));
    EXPECT_BOTH_FORMS(tn_index_put_with, MATRIX(2, 3, 1, 5, 5, 6, 3, 4), TN_KEYS(twice, last), VECTOR(1, 2), true);
    EXPECT_BOTH_FORMS(tn_index_put_with, MATRIX(2, 3, 1, 5, 2, 7, 4, 5), TN_KEYS(last), tn_int(1), true);
}

TEST(gradients_follow_an_assignment_through_a_view) {
    tn_tensor *x = test_leaf(block()), *values = test_leaf(VECTOR(0, 0)), *y = tn_clone(x);
    tn_index_put_(y, TN_KEYS(tn_key_int(1), tn_key_tensor(INDICES(2, 0))), values);
    tn_backward(tn_sum(tn_mul(y, block())));
    EXPECT_EQUAL(tn_grad(x), MATRIX(2, 3, 1, 5, 2, 0, 3, 0));
    EXPECT_EQUAL(tn_grad(values), VECTOR(4, 6));
}

TEST(bad_keys) {
    tn_tensor *x = block();
    tn_key all = tn_key_all(), ellipsis = tn_key_ellipsis();
    EXPECT_FAILURE(tn_index(x, TN_KEYS(all, all, all)), NULL, TN_ERROR_INDEX, "index: too many indices");
    EXPECT_ERROR(tn_index(x, TN_KEYS(ellipsis, ellipsis)), TN_ERROR_ARGUMENT, "only one key can be an ellipsis");
    EXPECT_ERROR(tn_index(x, TN_KEYS(tn_key_int(2))), TN_ERROR_INDEX, "index 2");
    EXPECT_ERROR(tn_index(x, TN_KEYS(tn_key_range(0, 1, -1))), TN_ERROR_ARGUMENT, "step");
    EXPECT_ERROR(tn_index(x, TN_KEYS(tn_key_tensor(NULL))), TN_ERROR_HANDLE, "index");
    EXPECT_ERROR(tn_index(x, &(tn_key){0}, 1), TN_ERROR_ARGUMENT, "0 is not a tn_key_kind");
    EXPECT_ERROR(tn_index(x, NULL, 1), TN_ERROR_ARGUMENT, "keys");
    EXPECT_ERROR(tn_index_put(NULL, TN_KEYS(all), x), TN_ERROR_HANDLE, "index_put");
    EXPECT_ERROR(tn_index_put_(x, TN_KEYS(all), VECTOR(1, 2)), TN_ERROR_SHAPE, "cannot broadcast values");
}

/* ---- Embeddings ---- */

static tn_tensor *table(void) {
    return test_leaf(MATRIX(3, 2, 3, 4, 0, 1, 6, 8));
}

TEST(embedding_with_padding_and_frequencies) {
    tn_tensor *weight = table(), *input = INDICES(0, 2, 0);
    tn_embedding_options options = tn_embedding_defaults();
    options.padding_idx = -1;
    options.scale_grad_by_freq = true;
    EXPECT_EQUAL(tn_embedding(input, weight), MATRIX(3, 2, 3, 4, 6, 8, 3, 4));
    tn_backward(tn_sum(tn_mul(tn_embedding_with(input, weight, &options), MATRIX(3, 1, 1, 1, 5))));
    EXPECT_EQUAL(tn_grad(weight), MATRIX(3, 2, 3, 3, 0, 0, 0, 0));
    options.padding_idx = 3;
    EXPECT_ERROR(tn_embedding_with(input, weight, &options), TN_ERROR_INDEX, "`padding_idx` 3");
}

TEST(embedding_with_a_largest_norm) {
    tn_tensor *weight = table();
    tn_embedding_options options = tn_embedding_defaults();
    options.max_norm = 2;
    EXPECT_CLOSE(tn_embedding_with(INDICES(0, 1), weight, &options), MATRIX(2, 2, 1.2, 1.6, 0, 1));
    tn_embedding_renorm_(weight, INDICES(2), 7, 1);
    EXPECT_CLOSE(weight, MATRIX(3, 2, 1.2, 1.6, 0, 1, 3, 4));
}

TEST(embedding_bags) {
    tn_tensor *weight = table(), *input = INDICES(0, 0, 1, 2), *square = tn_view(input, TN_DIMS(2, 2));
    tn_embedding_options options = tn_embedding_defaults();
    options.scale_grad_by_freq = true;
    EXPECT_EQUAL(tn_embedding_bag(square, weight, NULL, TN_BAG_MEAN), MATRIX(2, 2, 3, 4, 3, 4.5));
    EXPECT_EQUAL(tn_embedding_bag(input, weight, INDICES(0, 3), TN_BAG_MAX), MATRIX(2, 2, 3, 4, 6, 8));
    tn_tensor *sum =
        tn_embedding_bag_with(input, weight, INDICES(0, 4), TN_BAG_SUM, VECTOR(1, 3, 5, 0), true, &options);
    EXPECT_EQUAL(sum, MATRIX(1, 2, 12, 21));
    tn_backward(tn_sum(sum));
    EXPECT_EQUAL(tn_grad(weight), MATRIX(3, 2, 2, 2, 5, 5, 0, 0));
    EXPECT_ERROR(tn_embedding_bag(input, weight, NULL, TN_BAG_SUM), TN_ERROR_SHAPE, "a vector with offsets");
    EXPECT_ERROR(tn_embedding_bag_with(square, weight, NULL, TN_BAG_SUM, VECTOR(1, 1, 1, 1), false, NULL),
                 TN_ERROR_SHAPE, "per-sample weights of shape [2, 2]");
}
