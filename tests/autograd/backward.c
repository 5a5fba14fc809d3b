/* What is recorded, and the gradients that a pass gives. */
#include "support/test.h"

#include <string.h>
#include <tensor/op.h>

static tn_tensor *gradient(tn_tensor *output, tn_tensor *input) {
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = true;
    return tn_list_get(tn_autograd_grad(TN_LIST(output), TN_LIST(input), NULL, &options), 0);
}

TEST(an_op_is_recorded_if_an_input_requires_a_gradient) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *constant = VECTOR(3, 4), *y = tn_mul(x, constant);
    EXPECT(tn_is_leaf(x) && !tn_grad_fn_name(x) && !tn_grad(x));
    EXPECT(tn_requires_grad(y) && !tn_is_leaf(y) && strcmp(tn_grad_fn_name(y), "mul") == 0);
    EXPECT(!tn_requires_grad(tn_neg(constant)) && !tn_requires_grad(tn_gt(x, constant)));
    EXPECT(!tn_requires_grad(tn_argmax(x, 0, false)) && !tn_requires_grad(tn_to_dtype(x, TN_INT32)));
    EXPECT(!tn_requires_grad(tn_zeros_like(x)) && !tn_requires_grad(tn_rand_like(x)));
    tn_backward(tn_sum(y));
    EXPECT(!tn_grad(y) && !tn_grad(constant) && !tn_requires_grad(tn_grad(x)));
    EXPECT_ERROR(tn_requires_grad_(y, false), TN_ERROR_AUTOGRAD, "not a leaf");
    EXPECT_ERROR(tn_requires_grad_(VECTOR_OF(TN_INT32, 1), true), TN_ERROR_DTYPE, "int32");
}

TEST(no_grad_and_detach_cut_the_tape) {
    tn_tensor *x = test_leaf(SCALAR(3)), *detached = tn_detach(x);
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_tensor *unrecorded = tn_scope_end_with(scope, tn_mul(x, x));
    EXPECT(!tn_requires_grad(unrecorded) && !tn_requires_grad(detached) && tn_data_ptr(detached) == tn_data_ptr(x));
    tn_backward(tn_mul(x, tn_add(unrecorded, detached)));
    EXPECT_EQUAL(tn_grad(x), SCALAR(12));
}

TEST(a_frozen_leaf_gets_no_gradient) {
    tn_tensor *x = test_leaf(SCALAR(3)), *frozen = test_leaf(SCALAR(4)), *y = tn_mul(x, frozen);
    tn_requires_grad_(frozen, false);
    tn_backward(y);
    EXPECT(tn_item(tn_grad(x)) == 4 && !tn_grad(frozen) && !tn_requires_grad(tn_neg(frozen)));
}

TEST(gradients_accumulate_over_paths_and_passes) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *shared = tn_mul(x, x);
    tn_backward(tn_sum(tn_add(tn_mul(shared, shared), tn_sub(shared, x))));
    EXPECT_EQUAL(tn_grad(x), VECTOR(5, 35));
    tn_backward(tn_sum(x));
    EXPECT_EQUAL(tn_grad(x), VECTOR(6, 36));
    tn_set_grad(x, VECTOR(10, 20));
    tn_backward(tn_sum(x));
    EXPECT_EQUAL(tn_grad(x), VECTOR(11, 21));
    EXPECT_ERROR(tn_set_grad(x, VECTOR(1)), TN_ERROR_ARGUMENT, "[1] float32 on cpu, but the tensor is [2]");
    tn_set_grad(x, NULL);
    EXPECT(!tn_grad(x));
}

TEST(leaves_do_not_share_a_gradient_with_each_other_or_the_caller) {
    tn_tensor *a = test_leaf(VECTOR(1, 2)), *b = test_leaf(VECTOR(3, 4)), *upstream = VECTOR(5, 6);
    for (int pass = 0; pass < 2; pass++)
        tn_backward_with(TN_LIST(tn_add(tn_add(a, b), a)), TN_LIST(upstream), NULL);
    EXPECT_EQUAL(tn_grad(a), VECTOR(20, 24));
    EXPECT_EQUAL(tn_grad(b), VECTOR(10, 12));
    EXPECT_EQUAL(upstream, VECTOR(5, 6));
}

TEST(several_outputs_are_weighted) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *square = tn_mul(x, x);
    tn_backward_with(TN_LIST(square, tn_sum(square), x, x), TN_LIST(VECTOR(10, 100), NULL, VECTOR(1, 1), VECTOR(1, 1)),
                     NULL);
    EXPECT_EQUAL(tn_grad(x), VECTOR(24, 406));
}

TEST(autograd_grad_returns_gradients_and_accumulates_nothing) {
    tn_tensor *x = test_leaf(SCALAR(2)), *unused = test_leaf(SCALAR(1)), *inner = tn_mul(x, x);
    tn_list *outputs = TN_LIST(tn_mul(inner, inner)), *inputs = TN_LIST(inner, x, unused, x);
    EXPECT_FAILURE(tn_autograd_grad(outputs, inputs, NULL, NULL), NULL, TN_ERROR_AUTOGRAD, "do not depend on input 2");
    tn_backward_options options = tn_backward_defaults();
    options.allow_unused = true;
    tn_list *grads = tn_autograd_grad(outputs, inputs, NULL, &options);
    EXPECT(tn_item(tn_list_get(grads, 0)) == 8 && tn_item(tn_list_get(grads, 1)) == 32);
    EXPECT(!tn_list_get(grads, 2) && tn_item(tn_list_get(grads, 3)) == 32 && !tn_grad(x));
}

TEST(autograd_grad_runs_only_the_steps_that_it_needs) {
    tn_tensor *x = test_leaf(SCALAR(2)), *other = test_leaf(SCALAR(7));
    tn_tensor *y = tn_add(tn_mul(x, x), tn_sin(other));
    tn_zero_(tn_detach(other));
    EXPECT_EQUAL(gradient(y, x), SCALAR(4));
    EXPECT_ERROR(gradient(y, other), TN_ERROR_AUTOGRAD, "modified in place");
}

TEST(derivatives_of_any_order) {
    tn_tensor *x = test_leaf(TENSOR(TN_FLOAT64, TN_NO_DIMS, 0.5)), *y = tn_mul(x, tn_exp(x));
    for (int order = 1; order <= 4; order++) {
        y = gradient(y, x);
        EXPECT_CLOSE(y, TENSOR(TN_FLOAT64, TN_NO_DIMS, (0.5 + order) * exp(0.5)));
    }
}

TEST(an_accumulated_gradient_can_be_differentiated) {
    tn_tensor *x = test_leaf(SCALAR(2));
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = true;
    for (int pass = 0; pass < 2; pass++)
        tn_backward_with(TN_LIST(tn_pow(x, tn_int(3))), NULL, &options);
    tn_tensor *slope = tn_grad(x);
    tn_set_grad(x, NULL);
    tn_backward(slope);
    EXPECT(tn_item(slope) == 24 && tn_item(tn_grad(x)) == 24);
}

TEST(complex_gradients_follow_the_conjugate_convention) {
    tn_tensor *z = test_leaf(tn_full(TN_NO_DIMS, tn_complex_number(3, 4), TN_COMPLEX128, tn_cpu()));
    tn_tensor *real = test_leaf(TENSOR(TN_FLOAT64, TN_NO_DIMS, 2));
    tn_backward(tn_abs(tn_mul(z, real)));
    EXPECT_CLOSE(tn_grad(z), tn_mul(tn_detach(z), tn_float(0.4)));
    EXPECT_CLOSE(tn_grad(real), TENSOR(TN_FLOAT64, TN_NO_DIMS, 5));
}

static tn_tensor *gradient_of(tn_tensor *output, tn_tensor *input) {
    return gradient(tn_sum(output), input);
}

TEST(ties_share_a_gradient_as_in_pytorch) {
    tn_tensor *x = test_leaf(VECTOR(1, 3, 3)), *threes = VECTOR(3, 3, 3), *first = NULL;
    tn_max_dim(x, 0, false, &first, NULL);
    EXPECT_EQUAL(gradient_of(first, x), VECTOR(0, 1, 0));
    EXPECT_EQUAL(gradient_of(tn_max(x), x), VECTOR(0, 0.5, 0.5));
    EXPECT_EQUAL(gradient_of(tn_amax(x, TN_DIMS(0), false), x), VECTOR(0, 0.5, 0.5));
    EXPECT_EQUAL(gradient_of(tn_maximum(x, threes), x), VECTOR(0, 0.5, 0.5));
    EXPECT_EQUAL(gradient_of(tn_minimum(x, threes), x), VECTOR(1, 0.5, 0.5));
    EXPECT_EQUAL(gradient_of(tn_clamp(x, tn_int(1), tn_int(3)), x), VECTOR(1, 1, 1));
}

enum { BYTES = 4 << 20 };

static tn_tensor *large(void) {
    return tn_zeros(TN_DIMS(BYTES / 4), TN_FLOAT32, tn_cpu());
}

static int64_t large_tensors_alive(void) {
    return tn_memory_allocated(tn_cpu()) / BYTES;
}

TEST(the_tape_keeps_only_what_gradients_read_and_only_until_they_have) {
    tn_tensor *x = test_leaf(large());
    tn_scope scope = tn_scope_begin();
    tn_tensor *loss = tn_scope_end_with(scope, tn_sum(tn_exp(tn_mul(tn_add(x, large()), tn_int(2)))));
    EXPECT(large_tensors_alive() == 2);
    tn_backward(loss);
    tn_set_grad(x, NULL);
    EXPECT(large_tensors_alive() == 1);
    scope = tn_scope_begin();
    tn_exp(tn_exp(x));
    tn_scope_end(scope);
    EXPECT(large_tensors_alive() == 1);
}

TEST(a_deep_graph_of_diamonds_is_walked_once) {
    tn_tensor *x = test_leaf(SCALAR(1)), *y = tn_ref(x);
    for (int i = 0; i < 100000; i++) {
        tn_scope step = tn_scope_begin();
        tn_assign(y, tn_view(tn_mul(tn_add(y, y), tn_float(0.5)), TN_NO_DIMS));
        tn_scope_end(step);
    }
    tn_backward(y);
    EXPECT_EQUAL(tn_grad(x), SCALAR(1));
}

static void sine(tn_op_call *call) {
    tn_set_result(call, 0, tn_sin(tn_arg_tensor(call, 0)));
}

static void recompute_sine(tn_backward_step *step) {
    tn_set_grad_enabled(true);
    tn_tensor *x = test_leaf(tn_detach(tn_saved_arg(step, 0)));
    tn_backward_with(TN_LIST(tn_sin(x)), TN_LIST(tn_result_grad(step, 0)), NULL);
    tn_set_arg_grad(step, 0, tn_grad(x));
}

TEST(a_derivative_may_run_a_pass_of_its_own) {
    static const tn_op op = {sizeof op, "recomputed(Tensor self) -> Tensor", .compose = sine,
                             .derivative = recompute_sine, .saves = {TN_SAVE_ARG(0)}};
    tn_register_op(&op);
    tn_tensor *x = test_leaf(SCALAR(1));
    tn_backward(tn_mul(tn_call_tensor(&op, TN_ARGS(tn_value_tensor(tn_mul(x, x)))), x));
    EXPECT_CLOSE(tn_grad(x), SCALAR(sin(1) + 2 * cos(1)));
    EXPECT(!tn_requires_grad(tn_grad(x)));
}
