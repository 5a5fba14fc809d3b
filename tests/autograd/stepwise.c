/* Backward passes that get their gradients one by one. */
#include "support/test.h"

static tn_tensor *count_gradient(tn_tensor *grad, void *counter) {
    (void)grad;
    test_count_call(counter);
    return NULL;
}

TEST_LOOP(a_step_runs_once_all_its_gradients_have_come, 2) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *y = test_leaf(VECTOR(3, 4)), *shared = tn_mul(x, x);
    int runs = 0;
    tn_register_hook(shared, count_gradient, &runs, NULL);
    tn_backward_pass *pass = tn_backward_pass_new(NULL);
    EXPECT(tn_backward_pass_add_output(pass, tn_mul(shared, tn_int(3))) == 0);
    EXPECT(tn_backward_pass_reaches(pass, x) && !tn_backward_pass_reaches(pass, y));
    EXPECT(tn_backward_pass_add_output(pass, tn_mul(shared, y)) == 1);
    EXPECT(tn_backward_pass_reaches(pass, y));
    EXPECT_OK(tn_backward_pass_supply(pass, _i, VECTOR(1, 1)));
    EXPECT(runs == 0 && !tn_grad(x) && (tn_grad(y) != NULL) == (_i == 1) && tn_is_grad_enabled());
    EXPECT_OK(tn_backward_pass_supply(pass, 1 - _i, VECTOR(1, 1)));
    EXPECT(runs == 1);
    EXPECT_EQUAL(tn_grad(x), VECTOR(12, 28));
    EXPECT_EQUAL(tn_grad(y), VECTOR(1, 4));
}

static tn_tensor *queue_count(tn_tensor *grad, void *counter) {
    (void)grad;
    tn_queue_backward_callback(test_count_call, counter, NULL);
    return NULL;
}

TEST_LOOP(a_pass_ends_with_its_last_gradient_and_fails_without, 2) {
    tn_tensor *x = test_leaf(SCALAR(1)), *first = tn_neg(x);
    int ends = 0;
    tn_register_hook(first, queue_count, &ends, NULL);
    tn_grad_table *table = tn_grad_table_new();
    tn_scope scope = tn_scope_begin();
    tn_set_grad_table(table);
    tn_backward_pass *pass = tn_scope_end_with(scope, tn_backward_pass_new(NULL));
    tn_backward_pass_add_output(pass, first);
    tn_backward_pass_add_output(pass, tn_exp(x));
    tn_backward_pass_supply(pass, 0, SCALAR(2));
    EXPECT(ends == 0);
    if (_i)
        tn_backward_pass_supply(pass, 1, NULL);
    EXPECT_OK(tn_free(pass));
    EXPECT(ends == _i && !tn_grad(x) && tn_grad_is_complete(x));
    tn_set_grad_table(table);
    EXPECT(tn_grad_is_complete(x) == _i);
    if (_i)
        EXPECT_EQUAL(tn_grad(x), SCALAR(-2));
}

TEST(a_pass_refuses_calls_out_of_turn) {
    tn_tensor *x = test_leaf(VECTOR(1, 2));
    tn_backward_pass *pass = tn_backward_pass_new(NULL);
    EXPECT_FAILURE(tn_backward_pass_add_output(pass, SCALAR(1)), -1, TN_ERROR_AUTOGRAD, "does not require");
    tn_backward_pass_add_output(pass, x);
    tn_backward_pass_add_output(pass, x);
    EXPECT_ERROR(tn_backward_pass_supply(pass, 2, NULL), TN_ERROR_INDEX, "no output 2");
    EXPECT_ERROR(tn_backward_pass_supply(pass, 0, VECTOR(1)), TN_ERROR_SHAPE, "has shape [2]");
    EXPECT_OK(tn_backward_pass_supply(pass, 0, VECTOR(1, 1)));
    EXPECT_ERROR(tn_backward_pass_supply(pass, 0, NULL), TN_ERROR_STATE, "has had its gradient");
    EXPECT_ERROR(tn_backward_pass_add_output(pass, x), TN_ERROR_STATE, "its first gradient");
    EXPECT_OK(tn_backward_pass_supply(pass, 1, VECTOR(1, 2)));
    EXPECT_ERROR(tn_backward_pass_supply(pass, 1, NULL), TN_ERROR_STATE, "has ended");
    EXPECT_EQUAL(tn_grad(x), VECTOR(2, 3));
}
