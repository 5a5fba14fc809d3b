/* Faults that attention invites: masks that hide everything, huge scores, dropout, and quadratic memory. */
#include "support/test.h"

static tn_tensor *leaf(int64_t rows, int64_t columns) {
    return test_leaf(test_uniform(TN_FLOAT32, TN_DIMS(rows, columns), -1, 1));
}

static tn_tensor *attend(tn_list *operands, tn_tensor *mask, double dropout_p) {
    return tn_scaled_dot_product_attention(tn_list_get(operands, 0), tn_list_get(operands, 1), tn_list_get(operands, 2),
                                           mask, dropout_p, false);
}

static tn_list *gradients(tn_tensor *output, tn_list *operands, bool create_graph) {
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = create_graph;
    options.retain_graph = true;
    return tn_autograd_grad(TN_LIST(tn_sum(tn_mul(output, output))), operands, NULL, &options);
}

static void expect_all_close(tn_list *actual, tn_list *expected) {
    EXPECT(tn_list_size(actual) == tn_list_size(expected));
    for (int64_t i = 0; i < tn_list_size(expected); i++)
        EXPECT_CLOSE(tn_list_get(actual, i), tn_list_get(expected, i));
}

static void expect_all_finite(tn_list *tensors) {
    EXPECT(tn_list_size(tensors) > 0);
    for (int64_t i = 0; i < tn_list_size(tensors); i++)
        EXPECT(isfinite(tn_item(tn_sum(tn_list_get(tensors, i)))));
}

/* With 2 or 67 tokens, and a mask of either kind. */
TEST_LOOP(a_fully_masked_row_is_zeros_with_finite_gradients, 4) {
    int64_t tokens = _i & 1 ? 67 : 2;
    tn_list *operands = TN_LIST(leaf(tokens, 16), leaf(tokens, 16), leaf(tokens, 16));
    tn_tensor *mask = tn_contiguous(tn_expand(MATRIX(tokens, 1, -INFINITY, 0), TN_DIMS(tokens, tokens)));
    if (_i & 2)
        tn_list_append(operands, test_leaf(mask));
    tn_tensor *output = attend(operands, _i & 2 ? mask : tn_eq(mask, tn_int(0)), 0);
    EXPECT_EQUAL(tn_narrow(output, 0, 0, 1), MATRIX(1, 16, 0));
    EXPECT_CLOSE(tn_select(output, 0, 1), tn_select(attend(operands, NULL, 0), 0, 1));
    tn_list *recorded = gradients(output, operands, true);
    expect_all_finite(recorded);
    expect_all_close(gradients(output, operands, false), recorded);
    expect_all_finite(gradients(tn_list_get(recorded, 0), operands, false));
}

/* A mask of the lowest float makes a row's scores equal. Its logarithm of the sum must not be lost beside them. */
TEST_LOOP(huge_equal_scores_share_the_gradient, 4) {
    int64_t keys = _i & 1 ? 67 : 4;
    tn_tensor *value = leaf(keys, 16), *mask = MATRIX(1, keys, _i & 2 ? -3.4e38 : 3e8);
    tn_tensor *output = attend(TN_LIST(MATRIX(1, 4, 0), MATRIX(keys, 4, 1), value), mask, 0);
    EXPECT_CLOSE(output, tn_mean_dim(value, TN_DIMS(0), true));
    tn_backward(tn_sum(output));
    EXPECT_CLOSE(tn_grad(value), MATRIX(keys, 16, 1.0 / (double)keys));
}

TEST_LOOP(a_nan_key_reaches_the_queries_that_see_it_and_no_others, 2) {
    int64_t tokens = _i ? 67 : 2;
    tn_tensor *ones = MATRIX(tokens, 16, 1), *key = tn_clone(ones), *expected = tn_clone(ones);
    tn_copy_(tn_select(key, 0, -1), SCALAR(NAN));
    tn_copy_(tn_select(expected, 0, -1), SCALAR(NAN));
    EXPECT_CLOSE(tn_scaled_dot_product_attention(ones, key, ones, NULL, 0, true), expected);
}

/* ---- Dropout ---- */

/* With equal scores and an identity for the values, the output is the matrix of weights. */
TEST(dropout_keeps_its_share_and_draws_anew) {
    tn_list *operands = TN_LIST(TENSOR(TN_FLOAT32, TN_DIMS(2, 70, 1), 0), MATRIX(70, 1, 0),
                                tn_diag(TENSOR(TN_FLOAT32, TN_DIMS(70), 70), 0));
    tn_tensor *weights = attend(operands, NULL, 0.25), *kept = tn_to_dtype(tn_ne(weights, tn_int(0)), TN_FLOAT32);
    EXPECT_CLOSE(weights, tn_div(kept, tn_float(0.75)));
    EXPECT_WITHIN(tn_mean(kept), SCALAR(0.75), 0.015);
    EXPECT(tn_item(tn_sum(tn_ne(tn_select(kept, 0, 0), tn_select(kept, 0, 1)))) > 1000);
    EXPECT(tn_item(tn_sum(tn_ne(attend(operands, NULL, 0.25), weights))) > 2000);
    EXPECT_EQUAL(attend(operands, NULL, 1), tn_zeros_like(weights));
}

static tn_list *attend_with_dropout(tn_list *operands, void *unused) {
    (void)unused;
    return TN_LIST(attend(operands, tn_list_get(operands, 3), 0.5));
}

TEST(every_backward_pass_drops_what_the_forward_pass_did) {
    tn_list *operands = TN_LIST(leaf(6, 4), leaf(7, 4), leaf(7, 3), leaf(6, 7));
    tn_seed(2);
    tn_tensor *output = tn_list_get(attend_with_dropout(operands, NULL), 0);
    tn_list *expected = gradients(output, operands, false);
    expect_all_close(gradients(output, operands, true), expected);
    tn_seed(2);
    tn_list *outputs = tn_checkpoint(attend_with_dropout, operands, NULL, NULL);
    expect_all_close(gradients(tn_list_get(outputs, 0), operands, false), expected);
}

/* ---- Memory ---- */

/* The most that a forward and a backward pass hold at once, with their operands. */
static int64_t peak_bytes(int64_t tokens) {
    tn_scope scope = tn_scope_begin();
    tn_memory_stats stats = {.size = sizeof stats};
    int64_t before = tn_memory_allocated(test_device());
    tn_list *operands = TN_LIST(leaf(tokens, 4), leaf(tokens, 4), leaf(tokens, 4));
    tn_memory_reset_peaks(test_device());
    tn_backward(tn_sum(attend(operands, NULL, 0)));
    EXPECT_OK(tn_memory_get_stats(test_device(), &stats));
    tn_scope_end(scope);
    return stats.peak_allocated - before;
}

/* Stored scores would take a hundred times as much: 400 MB. A GPU may be the emulator, which is given fewer tokens. */
TEST(memory_grows_linearly_with_the_tokens) {
    int64_t tokens = test_device().type == TN_DEVICE_CPU ? 1024 : 64;
    int threads = tn_get_num_threads();
    tn_set_num_threads(2); /* each has sums of its own */
    int64_t shorter = peak_bytes(tokens), longer = peak_bytes(10 * tokens);
    tn_set_num_threads(threads);
    ck_assert_int_le(longer, 10 * shorter);
    ck_assert_int_lt(longer, 100 * tokens * tokens / 2);
}
