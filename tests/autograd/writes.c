/* In-place ops: version checks, and the history of a tensor and its views after a write. */
#include "support/test.h"

#include <tensor/call.h>

static void backward_weighted(tn_tensor *output, tn_tensor *weights) {
    tn_backward_with(TN_LIST(output), TN_LIST(weights), NULL);
}

TEST(views_and_detached_tensors_share_a_version) {
    tn_tensor *x = VECTOR(1, 2), *view = tn_select(x, 0, 0), *copy = tn_clone(x);
    int64_t version = tn_tensor_version(x), copy_version = tn_tensor_version(copy);
    tn_neg_(view);
    tn_neg_(tn_detach(x));
    EXPECT(tn_tensor_version(x) == version + 2 && tn_tensor_version(view) == version + 2);
    EXPECT(tn_tensor_version(copy) == copy_version);
}

TEST(a_write_to_a_saved_tensor_is_an_error) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *factor = VECTOR(3, 4), *product = tn_sum(tn_mul(x, factor));
    tn_zero_(tn_select(factor, 0, 1));
    EXPECT_ERROR(tn_backward(product), TN_ERROR_AUTOGRAD, "mul saved (`other`, of shape [2]) was modified in place");
    tn_tensor *y = tn_exp(x);
    tn_add_(y, tn_int(1));
    EXPECT_ERROR(tn_backward(tn_sum(y)), TN_ERROR_AUTOGRAD, "exp saved (`result`");
}

TEST(a_write_to_a_tensor_that_no_gradient_reads_is_fine) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *hidden = tn_neg(x), *y = tn_mul(hidden, VECTOR(3, 4));
    tn_zero_(hidden);
    tn_backward(tn_sum(y));
    EXPECT_EQUAL(tn_grad(x), VECTOR(-3, -4));
}

TEST(a_leaf_is_written_only_without_grad_mode) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *view = tn_select(x, 0, 0);
    EXPECT_ERROR(tn_neg_(x), TN_ERROR_AUTOGRAD, "cannot write to a leaf that requires a gradient");
    EXPECT_ERROR(tn_zero_(view), TN_ERROR_AUTOGRAD, "a view of a leaf");
    EXPECT_ERROR(tn_uniform_(x, 0, 1, NULL), TN_ERROR_AUTOGRAD, "a leaf");
    EXPECT_ERROR(tn_index_add_(x, 0, VECTOR_OF(TN_INT64, 0), VECTOR(1)), TN_ERROR_AUTOGRAD, "a leaf");
    tn_no_grad();
    tn_neg_(x);
    EXPECT_EQUAL(x, VECTOR(-1, -2));
    EXPECT(tn_is_leaf(x) && tn_requires_grad(x));
}

TEST(a_chain_of_writes_keeps_the_values_that_gradients_need) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *y = tn_clone(x);
    tn_mul_(y, y);
    tn_mul_(y, x);
    tn_sin_(y);
    tn_backward(tn_sum(y));
    EXPECT_CLOSE(tn_grad(x), VECTOR(3 * cos(1), 12 * cos(8)));
}

TEST(an_operand_may_be_another_part_of_the_written_storage) {
    tn_tensor *x = test_leaf(VECTOR(2, 3)), *y = tn_clone(x);
    tn_mul_(tn_select(y, 0, 0), tn_select(y, 0, 1));
    tn_backward(tn_sum(y));
    EXPECT_EQUAL(tn_grad(x), VECTOR(3, 3));
}

TEST(a_write_to_a_view_reaches_the_base_and_its_other_views) {
    tn_tensor *x = test_leaf(MATRIX(2, 2, 1, 2, 3, 4)), *scale = test_leaf(SCALAR(10));
    tn_tensor *base = tn_clone(x), *column = tn_select(base, 1, 1);
    tn_mul_(tn_select(base, 0, 0), scale);
    tn_backward_with(TN_LIST(base, column), TN_LIST(MATRIX(2, 2, 1), VECTOR(100, 1000)), NULL);
    EXPECT_EQUAL(tn_grad(x), MATRIX(2, 2, 10, 1010, 1, 1001));
    EXPECT_EQUAL(tn_grad(scale), SCALAR(203));
}

TEST(a_write_to_the_base_reaches_its_views) {
    tn_tensor *x = test_leaf(VECTOR(1, 2, 3)), *base = tn_clone(x), *tail = tn_narrow(base, 0, 1, 2);
    tn_tensor *before = tn_sum(tail);
    tn_mul_(base, tn_int(10));
    tn_backward(tn_add(before, tn_sum(tail)));
    EXPECT_EQUAL(tn_grad(x), VECTOR(0, 11, 11));
}

TEST(filling_a_plain_tensor_through_views_gives_it_a_history) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *base = tn_clone(tn_t(MATRIX(2, 3, 0))), *whole = tn_t(base);
    tn_list *rows = tn_unbind(base, 0);
    tn_copy_(tn_list_get(rows, 0), x);
    tn_add_(tn_list_get(rows, 2), tn_mul(x, x));
    EXPECT(tn_requires_grad(base) && tn_requires_grad(whole));
    backward_weighted(whole, MATRIX(2, 3, 1, 10, 100));
    EXPECT_EQUAL(tn_grad(x), VECTOR(201, 401));
}

TEST(overwritten_elements_get_no_gradient) {
    tn_tensor *x = test_leaf(VECTOR(1, 2, 3, 4)), *value = test_leaf(SCALAR(5)), *y = tn_clone(x);
    tn_zero_(tn_select(y, 0, 0));
    tn_fill_(tn_slice(y, 0, 1, TN_NONE, 2), value);
    backward_weighted(y, VECTOR(1, 10, 100, 1000));
    EXPECT_EQUAL(tn_grad(x), VECTOR(0, 0, 100, 0));
    EXPECT_EQUAL(tn_grad(value), SCALAR(1010));
}

TEST(a_write_to_a_view_has_a_second_derivative) {
    tn_tensor *x = test_leaf(VECTOR(2, 3)), *y = tn_clone(x);
    tn_pow_(tn_select(y, 0, 1), tn_int(3));
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = true;
    tn_tensor *slope = tn_list_get(tn_autograd_grad(TN_LIST(tn_sum(tn_mul(y, y))), TN_LIST(x), NULL, &options), 0);
    EXPECT_CLOSE(slope, VECTOR(4, 6 * 243));
    tn_backward(tn_sum(slope));
    EXPECT_CLOSE(tn_grad(x), VECTOR(2, 30 * 81));
}

TEST(a_view_made_without_grad_mode_cannot_be_written_with_it) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *base = tn_clone(x);
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_tensor *view = tn_scope_end_with(scope, tn_select(base, 0, 0));
    EXPECT_ERROR(tn_add_(view, tn_sum(x)), TN_ERROR_AUTOGRAD, "made with grad mode off");
}

TEST(a_given_output_is_recorded) {
    tn_tensor *x = test_leaf(MATRIX(2, 2, 1, 2, 3, 4)), *base = MATRIX(2, 3, 0), *part = tn_narrow(base, 1, 1, 2);
    tn_call_into(tn_op_find("mm"), TN_ARGS(tn_value_tensor(x), tn_value_tensor(x)), &part, 1);
    tn_backward(tn_sum(base));
    EXPECT_EQUAL(tn_grad(x), MATRIX(2, 2, 7, 11, 9, 13));
}

TEST(a_write_to_the_real_part_reaches_the_complex_base) {
    tn_tensor *pairs = test_leaf(MATRIX(2, 2, 1, 2, 3, 4)), *scale = test_leaf(VECTOR(5, 7));
    tn_tensor *z = tn_clone(tn_view_as_complex(pairs)), *imag = tn_imag(z);
    tn_mul_(tn_real(z), scale);
    tn_mul_(z, tn_complex_number(0, 1));
    EXPECT_EQUAL(imag, VECTOR(5, 21));
    tn_backward(tn_sum(imag));
    EXPECT_EQUAL(tn_grad(pairs), MATRIX(2, 2, 5, 0, 7, 0));
    EXPECT_EQUAL(tn_grad(scale), VECTOR(1, 3));
}

TEST(a_write_to_a_complex_view_reaches_the_real_base) {
    tn_tensor *leaf = test_leaf(MATRIX(2, 2, 1, 2, 3, 4)), *pairs = tn_clone(leaf), *z = tn_view_as_complex(pairs);
    tn_mul_(tn_select(z, 0, 1), tn_complex_number(0, 2));
    EXPECT_EQUAL(pairs, MATRIX(2, 2, 1, 2, -8, 6));
    tn_backward(tn_sum(tn_real(z)));
    EXPECT_EQUAL(tn_grad(leaf), MATRIX(2, 2, 1, 0, 0, -2));
}

TEST(detaching_in_place_cuts_only_what_comes_after) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *hidden = tn_mul(x, tn_int(3)), *row = tn_select(hidden, 0, 0);
    tn_tensor *before = tn_sum(hidden);
    tn_detach_(hidden);
    EXPECT(tn_is_leaf(hidden) && !tn_requires_grad(hidden) && !tn_requires_grad(tn_neg(hidden)));
    tn_backward(tn_add(before, row));
    EXPECT_EQUAL(tn_grad(x), VECTOR(6, 3));
    tn_detach_(row);
    tn_detach_(x);
    EXPECT(!tn_requires_grad(row) && !tn_requires_grad(x));
}
