/* Backward passes that cannot start, or that fail on the way. */
#include "support/test.h"

TEST(a_pass_needs_a_recorded_output_and_a_gradient_for_it) {
    tn_tensor *x = test_leaf(VECTOR(1, 2));
    tn_list *outputs = TN_LIST(tn_neg(x));
    EXPECT_ERROR(tn_backward(SCALAR(1)), TN_ERROR_AUTOGRAD, "does not require a gradient");
    EXPECT_ERROR(tn_backward(x), TN_ERROR_AUTOGRAD, "float32 [2]; only a real tensor of one element");
    EXPECT_ERROR(tn_backward(test_leaf(VECTOR_OF(TN_COMPLEX64, 1))), TN_ERROR_AUTOGRAD, "complex64");
    EXPECT_ERROR(tn_backward_with(outputs, TN_LIST(VECTOR(1)), NULL), TN_ERROR_SHAPE, "its gradient has shape [1]");
    EXPECT_ERROR(tn_backward_with(outputs, TN_LIST(x, x), NULL), TN_ERROR_ARGUMENT, "2 gradients for 1 outputs");
    EXPECT_ERROR(tn_backward_with(tn_list_new(), NULL, NULL), TN_ERROR_ARGUMENT, "no outputs");
    EXPECT_ERROR(tn_autograd_grad(TN_LIST(tn_sum(x)), TN_LIST(SCALAR(1)), NULL, NULL), TN_ERROR_AUTOGRAD, "input 0");
    EXPECT(!tn_grad(x) && tn_grad_is_complete(x));
}

TEST(a_second_pass_needs_retain_graph) {
    tn_tensor *x = test_leaf(SCALAR(3)), *y = tn_mul(x, x);
    tn_backward_options options = tn_backward_defaults();
    options.retain_graph = true;
    tn_backward_with(TN_LIST(y), NULL, &options);
    tn_backward(y);
    EXPECT_EQUAL(tn_grad(x), SCALAR(12));
    EXPECT_ERROR(tn_backward(y), TN_ERROR_AUTOGRAD, "freed the tensors that mul saved; set retain_graph");
}

TEST(a_failed_pass_marks_the_leaves_that_it_was_to_reach) {
    tn_tensor *early = test_leaf(SCALAR(1)), *late = test_leaf(SCALAR(2)), *other = test_leaf(SCALAR(3));
    tn_tensor *hidden = tn_exp(early), *loss = tn_add(hidden, late);
    tn_zero_(tn_detach(hidden));
    EXPECT_FAILURE(tn_backward(loss), TN_ERROR_AUTOGRAD, TN_ERROR_AUTOGRAD, "modified in place");
    EXPECT(!tn_grad_is_complete(early) && !tn_grad_is_complete(late) && tn_grad_is_complete(other));
    EXPECT(tn_is_grad_enabled());

    tn_backward(tn_neg(late));
    EXPECT(!tn_grad_is_complete(late));
    tn_set_grad(late, NULL);
    tn_backward(tn_neg(late));
    EXPECT(tn_grad_is_complete(late) && tn_item(tn_grad(late)) == -1);
}

TEST(running_out_of_memory_fails_the_pass_and_not_the_program) {
    tn_tensor *x = test_leaf(tn_ones(TN_DIMS(8 << 20), TN_FLOAT32, tn_cpu())), *loss = tn_sum(tn_mul(x, x));
    tn_memory_trim(tn_cpu());
    tn_memory_set_limit(tn_cpu(), tn_memory_reserved(tn_cpu()));
    EXPECT_ERROR(tn_backward(loss), TN_ERROR_MEMORY, "asked for 32.00 MiB");
    EXPECT(!tn_grad_is_complete(x));
    tn_memory_set_limit(tn_cpu(), TN_NONE);
    tn_set_grad(x, NULL);
    tn_backward(tn_sum(tn_mul(x, x)));
    EXPECT_EQUAL(tn_mean(tn_grad(x)), SCALAR(2));
}
