/* Tables of gradients. */
#include "support/test.h"

TEST(a_table_takes_the_place_of_a_leafs_own_gradient) {
    tn_tensor *x = test_leaf(VECTOR(1, 2));
    tn_backward(tn_sum(x));
    tn_grad_table *table = tn_grad_table_new();
    for (int pass = 1; pass <= 2; pass++) {
        tn_scope scope = tn_scope_begin();
        tn_set_grad_table(table);
        EXPECT((tn_grad(x) != NULL) == (pass == 2));
        tn_backward(tn_sum(tn_mul(x, x)));
        EXPECT_EQUAL(tn_grad(x), VECTOR(2 * pass, 4 * pass));
        tn_scope_end(scope);
        EXPECT_EQUAL(tn_grad(x), VECTOR(1, 1));
    }
    tn_sgd_options options = tn_sgd_defaults();
    options.lr = 0.5;
    tn_optimizer *optimizer = tn_sgd(TN_LIST(x), &options);
    tn_set_grad_table(table);
    tn_optimizer_step(optimizer);
    tn_optimizer_zero_grad(optimizer);
    EXPECT_EQUAL(x, VECTOR(-1, -2));
    EXPECT(!tn_grad(x));
    tn_set_grad_table(NULL);
    EXPECT_EQUAL(tn_grad(x), VECTOR(1, 1));
    EXPECT_ERROR(tn_set_grad_table((tn_grad_table *)x), TN_ERROR_HANDLE, "set_grad_table: expected a table");
}

static const char *accumulate_alone(int thread, void *x) {
    tn_scope scope = tn_scope_begin();
    tn_set_grad_table(tn_grad_table_new());
    for (int i = 0; i < 50; i++)
        tn_backward(tn_sum(tn_mul(x, tn_int(thread))));
    bool right = tn_item(tn_grad(x)) == 50 * thread;
    tn_scope_end(scope);
    return right ? NULL : "a thread saw another's gradient";
}

TEST(threads_with_their_own_tables_do_not_mix) {
    tn_tensor *x = test_leaf(SCALAR(1));
    EXPECT_NO_PROBLEM(test_on_threads(4, accumulate_alone, x));
    EXPECT(!tn_grad(x));
}
