/* grad, vjp, jvp, Jacobians and Hessians, against formulas. */
#include "transforms/funcs.h"

FUNCTION(weighted_sines) {
    return tn_sum(tn_mul(tn_sin(x), y));
}

TEST(grad_of_chosen_inputs) {
    tn_tensor *x = doubles(TN_DIMS(3)), *y = doubles(TN_DIMS(3));
    tn_list *both = tn_func_call(tn_func_grad(FUNC(weighted_sines), TN_NONE), TN_LIST(x, y));
    EXPECT_CLOSE(tn_list_get(both, 0), tn_mul(tn_cos(x), y));
    EXPECT_CLOSE(tn_list_get(both, 1), tn_sin(x));
    tn_derivative_options options = tn_derivative_defaults();
    options.first = 1;
    options.with_value = true;
    tn_list *second = tn_func_call(tn_func_grad_with(FUNC(weighted_sines), &options), TN_LIST(x, y));
    EXPECT(tn_list_size(second) == 2);
    EXPECT_CLOSE(tn_list_get(second, 0), tn_sin(x));
    EXPECT_CLOSE(tn_list_get(second, 1), weighted_sines_body(x, y, NULL));
}

TEST(one_tensor_given_twice_has_two_gradients) {
    tn_tensor *x = doubles(TN_DIMS(3));
    EXPECT_CLOSE(APPLY(tn_func_grad(FUNC(weighted_sines), 1), x, x), tn_mul(tn_cos(x), x));
}

TEST(grad_leaves_no_trace_and_follows_grad_mode) {
    tn_tensor *x = test_leaf(doubles(TN_DIMS(3))), *y = test_leaf(doubles(TN_DIMS(3)));
    tn_tensor *gradient = APPLY(tn_func_grad(FUNC(weighted_sines), 1), x, y);
    EXPECT(!tn_grad(x) && !tn_grad(y));
    EXPECT_CLOSE(tape_gradient(tn_sum(gradient), y), tn_cos(x));
    tn_set_inference_mode(true);
    gradient = APPLY(tn_func_grad(FUNC(weighted_sines), 1), x, y);
    EXPECT(!tn_requires_grad(gradient));
    EXPECT_CLOSE(gradient, tn_mul(tn_cos(x), y));
}

FUNCTION(absolute_by_branch) {
    return tn_item(x) < 0 ? tn_neg(x) : x;
}

TEST(a_function_may_read_its_values) {
    EXPECT_EQUAL(APPLY(tn_func_grad(FUNC(absolute_by_branch), 1), SCALAR(-3)), SCALAR(-1));
    tn_list *tangents = tn_func_jvp(FUNC(absolute_by_branch), TN_LIST(SCALAR(-3)), TN_LIST(SCALAR(2)), NULL);
    EXPECT_EQUAL(tn_list_get(tangents, 0), SCALAR(-2));
}

FUNCTION(half_detached) {
    return tn_sum(tn_mul(x, tn_detach(x)));
}

TEST(detach_cuts_every_mode) {
    tn_tensor *x = test_leaf(VECTOR(2, 3));
    EXPECT_EQUAL(APPLY(tn_func_grad(FUNC(half_detached), 1), x), VECTOR(2, 3));
    EXPECT_EQUAL(APPLY(tn_func_jacfwd(FUNC(half_detached), 1), x), VECTOR(2, 3));
    EXPECT_EQUAL(APPLY(tn_func_hessian(FUNC(half_detached), 1), x), MATRIX(2, 2, 0));
    EXPECT_EQUAL(tape_gradient(tn_sum(APPLY(tn_func_vmap(FUNC(half_detached), 0), x)), x), VECTOR(2, 3));
}

/* (x y, sum(x^2), the position of the largest x) */
static tn_list *three_outputs(tn_list *inputs, void *unused) {
    (void)unused;
    tn_tensor *x = tn_list_get(inputs, 0);
    return TN_LIST(tn_matmul(x, tn_list_get(inputs, 1)), tn_sum(tn_square(x)), tn_argmax(x, TN_NONE, false));
}

TEST(a_pullback_can_be_called_again) {
    tn_tensor *x = doubles(TN_DIMS(3)), *y = doubles(TN_DIMS(3, 2)), *u = doubles(TN_DIMS(2));
    tn_list *outputs;
    tn_func *pullback = tn_func_vjp(FUNC(three_outputs), TN_LIST(x, y), &outputs);
    EXPECT_CLOSE(tn_list_get(outputs, 0), tn_matmul(x, y));
    EXPECT_CLOSE(APPLY(pullback, u, NULL, NULL), tn_matmul(y, u));
    tn_list *gradients = tn_func_call(pullback, TN_LIST(NULL, TENSOR(TN_FLOAT64, TN_NO_DIMS, 1), NULL));
    EXPECT_CLOSE(tn_list_get(gradients, 0), tn_add(x, x));
    EXPECT_EQUAL(tn_list_get(gradients, 1), tn_zeros_like(y));
    EXPECT_ERROR(APPLY(pullback, u), TN_ERROR_ARGUMENT, "1 cotangents for 3 outputs");
    EXPECT_ERROR(APPLY(pullback, x, NULL, NULL), TN_ERROR_SHAPE, "its cotangent has shape [3]");
}

TEST(jvp_gives_outputs_and_tangents) {
    tn_tensor *x = doubles(TN_DIMS(3)), *y = doubles(TN_DIMS(3, 2)), *t = doubles(TN_DIMS(3, 2));
    tn_list *outputs, *tangents = tn_func_jvp(FUNC(three_outputs), TN_LIST(x, y), TN_LIST(NULL, t), &outputs);
    EXPECT_CLOSE(tn_list_get(outputs, 0), tn_matmul(x, y));
    EXPECT_CLOSE(tn_list_get(tangents, 0), tn_matmul(x, t));
    EXPECT(tn_item(tn_list_get(tangents, 1)) == 0 && !tn_list_get(tangents, 2));
    EXPECT_ERROR(tn_func_jvp(FUNC(three_outputs), TN_LIST(x, y), TN_LIST(t, t), NULL), TN_ERROR_ARGUMENT,
                 "input 0 is [3] float64");
}

TEST_LOOP(jacobians_of_several_outputs_and_inputs, 2) {
    tn_tensor *x = doubles(TN_DIMS(3)), *y = doubles(TN_DIMS(3, 2));
    tn_derivative_options options = tn_derivative_defaults();
    options.aux_count = 1;
    tn_func *jacobian = (_i ? tn_func_jacfwd_with : tn_func_jacrev_with)(FUNC(three_outputs), &options);
    tn_list *blocks = tn_func_call(jacobian, TN_LIST(x, y));
    EXPECT(tn_list_size(blocks) == 5);
    EXPECT_CLOSE(tn_list_get(blocks, 0), tn_t(y));
    tn_tensor *identity = TENSOR(TN_FLOAT64, TN_DIMS(2, 1, 2), 1, 0, 0, 1);
    EXPECT_CLOSE(tn_list_get(blocks, 1), tn_mul(identity, tn_unsqueeze(x, 1)));
    EXPECT_CLOSE(tn_list_get(blocks, 2), tn_add(x, x));
    EXPECT_EQUAL(tn_list_get(blocks, 3), tn_zeros_like(y));
    EXPECT_EQUAL(tn_list_get(blocks, 4), tn_argmax(x, TN_NONE, false));
}

TEST(hessian_with_its_value) {
    tn_tensor *x = doubles(TN_DIMS(3)), *y = doubles(TN_DIMS(3));
    tn_derivative_options options = tn_derivative_defaults();
    options.with_value = true;
    tn_list *blocks = tn_func_call(tn_func_hessian_with(FUNC(weighted_sines), &options), TN_LIST(x, y));
    EXPECT(tn_list_size(blocks) == 5);
    EXPECT_CLOSE(tn_list_get(blocks, 0), tn_diag(tn_neg(tn_mul(tn_sin(x), y)), 0));
    EXPECT_CLOSE(tn_list_get(blocks, 1), tn_diag(tn_cos(x), 0));
    EXPECT_CLOSE(tn_list_get(blocks, 2), tn_diag(tn_cos(x), 0));
    EXPECT_CLOSE(tn_list_get(blocks, 4), weighted_sines_body(x, y, NULL));
}

FUNCTION(same) {
    return x;
}

TEST(refuses_what_has_no_gradient) {
    EXPECT_ERROR(APPLY(tn_func_grad(FUNC(same), 1), VECTOR(1, 2)), TN_ERROR_SHAPE, "must have no dimensions");
    EXPECT_ERROR(APPLY(tn_func_grad(FUNC(same), 1), VECTOR_OF(TN_INT64, 1)), TN_ERROR_DTYPE, "input 0 must be real");
    EXPECT_ERROR(APPLY(tn_func_grad(FUNC(same), 2), SCALAR(1)), TN_ERROR_ARGUMENT, "only 1 inputs");
    EXPECT_ERROR(APPLY(tn_func_jacrev(FUNC(same), 1), VECTOR_OF(TN_COMPLEX64, 1)), TN_ERROR_DTYPE, "complex64");
    EXPECT_ERROR(tn_func_grad(FUNC(same), 0), TN_ERROR_ARGUMENT, "`count`");
}

/* ---- Custom functions and checkpoints ---- */

static tn_list *round_forward(tn_function_context *context, tn_list *inputs, void *data) {
    (void)context, (void)data;
    return TN_LIST(tn_round(tn_list_get(inputs, 0)));
}

static tn_list *pass_backward(tn_function_context *context, tn_list *grads, void *data) {
    (void)context, (void)data;
    return grads;
}

FUNCTION(straight_through) {
    static const tn_function function = {
        .size = sizeof function, .name = "rounding", .forward = round_forward, .backward = pass_backward};
    return tn_square(tn_list_get(tn_function_apply(&function, TN_LIST(x), NULL, NULL), 0));
}

TEST(a_custom_function_has_one_derivative) {
    tn_func *gradient = tn_func_grad(FUNC(straight_through), 1);
    EXPECT_EQUAL(APPLY(tn_func_vmap(gradient, 0), VECTOR(1.2, 2.9)), VECTOR(2, 6));
    EXPECT_ERROR(APPLY(tn_func_grad(gradient, 1), SCALAR(1)), TN_ERROR_UNSUPPORTED, "rounding: a tn_function");
    EXPECT_ERROR(APPLY(tn_func_jacfwd(FUNC(straight_through), 1), SCALAR(1)), TN_ERROR_UNSUPPORTED, "forward mode");
}

static tn_list *checkpointed(tn_list *inputs, void *unused) {
    return tn_checkpoint(weighted_sines, inputs, unused, NULL);
}

static tn_list *transformed(tn_list *inputs, void *unused) {
    (void)unused;
    return tn_func_call(tn_func_vmap(tn_func_grad(FUNC(checkpointed), 1), 0), inputs);
}

TEST(checkpoints_inside_and_around) {
    tn_tensor *x = doubles(TN_DIMS(2, 3)), *y = test_leaf(doubles(TN_DIMS(2, 3)));
    tn_tensor *gradients = tn_list_get(tn_checkpoint(transformed, TN_LIST(x, y), NULL, NULL), 0);
    EXPECT_CLOSE(gradients, tn_mul(tn_cos(x), y));
    EXPECT_CLOSE(tape_gradient(tn_sum(gradients), y), tn_cos(x));
}
