/* Custom functions, and the checks of their derivatives. */
#include "support/test.h"

static tn_tensor *first(tn_list *list) {
    return tn_list_get(list, 0);
}

static tn_tensor *variable(tn_dtype dtype) {
    return test_leaf(test_uniform(dtype, TN_DIMS(2, 2), 0.5, 1.5));
}

static tn_list *apply(tn_list *inputs, void *function) {
    return tn_function_apply(function, inputs, NULL, NULL);
}

/* ---- y = x * exp(x) + bias, which saves an input, a NULL and an output ---- */

static tn_list *swell_forward(tn_function_context *context, tn_list *inputs, void *unused) {
    (void)unused;
    tn_tensor *x = first(inputs), *bias = tn_list_get(inputs, 1), *growth = tn_exp(x), *y = tn_mul(x, growth);
    tn_save_for_backward(context, TN_LIST(x, NULL, growth));
    return TN_LIST(bias ? tn_add(y, bias) : y, growth);
}

static tn_list *swell_backward(tn_function_context *context, tn_list *grads, void *unused) {
    (void)unused;
    tn_list *saved = tn_saved_tensors(context);
    if (tn_list_get(saved, 1))
        tn_error_set(TN_ERROR_USER, "a saved NULL came back as a tensor");
    tn_tensor *from_y = tn_mul(first(grads), tn_conj(tn_add(first(saved), tn_int(1))));
    tn_tensor *dx = tn_mul(tn_add(from_y, tn_list_get(grads, 1)), tn_conj(tn_list_get(saved, 2)));
    return TN_LIST(dx, tn_needs_input_grad(context, 1) ? first(grads) : NULL);
}

static tn_function swell = {sizeof swell, "swell", swell_forward, swell_backward};

TEST_LOOP(a_function_has_first_and_second_derivatives, 2) {
    tn_dtype dtype = _i ? TN_COMPLEX128 : TN_FLOAT64;
    tn_tensor *bias = test_leaf(test_uniform(TN_FLOAT64, TN_DIMS(2), -1, 1));
    EXPECT_OK(tn_gradcheck(apply, TN_LIST(variable(dtype), bias), &swell, NULL));
    EXPECT_OK(tn_gradgradcheck(apply, TN_LIST(variable(dtype), bias), &swell, NULL));
    EXPECT_OK(tn_gradcheck(apply, TN_LIST(tn_t(variable(dtype)), NULL), &swell, NULL));
}

TEST(a_function_is_one_step_that_checks_versions) {
    tn_tensor *x = tn_neg(test_leaf(SCALAR(0)));
    tn_list *outputs = apply(TN_LIST(x, NULL), &swell);
    ck_assert_str_eq(tn_grad_fn_name(first(outputs)), "swell");
    tn_neg_(x);
    EXPECT_ERROR(tn_backward(first(outputs)), TN_ERROR_AUTOGRAD, "a tensor that swell saved");
    EXPECT(!tn_requires_grad(first(apply(TN_LIST(SCALAR(1), NULL), &swell))));
}

TEST(the_data_lasts_as_long_as_the_record) {
    int released = 0;
    tn_function_apply(&swell, TN_LIST(SCALAR(1), NULL), &released, test_count_call);
    EXPECT(released == 1);
    tn_list *outputs = tn_function_apply(&swell, TN_LIST(test_leaf(SCALAR(1)), NULL), &released, test_count_call);
    EXPECT(released == 1);
    tn_free(outputs);
    EXPECT(released == 2);
    tn_function unnamed = swell;
    unnamed.name = "two \"words\"";
    EXPECT_ERROR(tn_function_apply(&unnamed, tn_list_new(), &released, test_count_call), TN_ERROR_ARGUMENT,
                 "a name of");
    EXPECT(released == 3);
}

/* ---- Doubling in place, with a constant second output ---- */

static tn_list *double_forward(tn_function_context *context, tn_list *inputs, void *forget) {
    tn_tensor *x = first(inputs), *sign = tn_sgn(x);
    tn_mul_(x, tn_int(2));
    tn_mark_dirty(context, x);
    tn_mark_non_differentiable(context, sign);
    tn_set_materialize_grads(context, false);
    return forget ? TN_LIST(sign) : TN_LIST(x, sign);
}

static tn_list *double_backward(tn_function_context *context, tn_list *grads, void *unused) {
    (void)context, (void)unused;
    if (tn_list_get(grads, 1))
        tn_error_set(TN_ERROR_USER, "a gradient was materialised");
    return TN_LIST(tn_mul(first(grads), tn_int(2)));
}

static tn_function twice = {sizeof twice, "twice", double_forward, double_backward};

TEST(a_dirty_input_takes_the_function_as_its_history) {
    tn_tensor *x = test_leaf(VECTOR(1, 2, 3)), *y = tn_clone(x), *part = tn_narrow(y, 0, 1, 2);
    tn_list *outputs = apply(TN_LIST(part), &twice);
    EXPECT(tn_tensor_id(first(outputs)) == tn_tensor_id(part) && !tn_requires_grad(tn_list_get(outputs, 1)));
    tn_backward(tn_sum(y));
    EXPECT_EQUAL(tn_grad(x), VECTOR(1, 2, 2));
    EXPECT_ERROR(apply(TN_LIST(x), &twice), TN_ERROR_AUTOGRAD, "twice: cannot write to a leaf");
    EXPECT_ERROR(tn_function_apply(&twice, TN_LIST(tn_clone(x)), x, NULL), TN_ERROR_AUTOGRAD, "must also be an output");
}

/* ---- The identity, with a gradient that is scaled, or cut from the tape ---- */

static tn_list *identity_forward(tn_function_context *context, tn_list *inputs, void *unused) {
    (void)context, (void)unused;
    return TN_LIST(first(inputs));
}

static tn_list *reversed_backward(tn_function_context *context, tn_list *grads, void *unused) {
    (void)context, (void)unused;
    return TN_LIST(tn_neg(first(grads)));
}

static tn_list *detached_backward(tn_function_context *context, tn_list *grads, void *unused) {
    (void)context, (void)unused;
    return TN_LIST(tn_detach(first(grads)));
}

static tn_function reversed = {sizeof reversed, "reversed", identity_forward, reversed_backward};
static tn_function detached = {sizeof detached, "detached", identity_forward, detached_backward};

TEST(an_input_that_is_returned_keeps_its_own_history) {
    tn_tensor *x = test_leaf(SCALAR(1)), *y = first(apply(TN_LIST(x), &reversed));
    EXPECT(tn_is_leaf(x));
    tn_backward(tn_add(tn_mul(y, tn_int(3)), x));
    EXPECT_EQUAL(tn_grad(x), SCALAR(-2));
    EXPECT_ERROR(tn_backward(first(apply(TN_LIST(x, x), &reversed))), TN_ERROR_AUTOGRAD, "1 gradients for 2 inputs");
}

TEST(the_checks_catch_wrong_derivatives) {
    tn_list *inputs = TN_LIST(variable(TN_FLOAT64));
    EXPECT_ERROR(tn_gradcheck(apply, inputs, &reversed, NULL), TN_ERROR_AUTOGRAD,
                 "output 0 (element 0) by input 0 (element 0) is -1, but differences give 1");
    EXPECT_OK(tn_gradcheck(apply, inputs, &detached, NULL));
    EXPECT_ERROR(tn_gradgradcheck(apply, inputs, &detached, NULL), TN_ERROR_AUTOGRAD, "by input 1 (element 0) is 0");
    tn_gradcheck_options loose = tn_gradcheck_defaults();
    loose.atol = 3;
    EXPECT_OK(tn_gradcheck(apply, inputs, &reversed, &loose));
}

TEST(the_checks_refuse_what_they_cannot_judge) {
    EXPECT_ERROR(tn_gradcheck(apply, TN_LIST(variable(TN_FLOAT32)), &detached, NULL), TN_ERROR_DTYPE, "too coarse");
    EXPECT_ERROR(tn_gradcheck(apply, TN_LIST(SCALAR(1)), &detached, NULL), TN_ERROR_ARGUMENT, "no input requires");
    EXPECT_ERROR(tn_gradgradcheck(NULL, TN_LIST(variable(TN_FLOAT64)), NULL, NULL), TN_ERROR_ARGUMENT,
                 "needs a function");
    EXPECT_ERROR(tn_gradgradcheck(apply, NULL, &detached, NULL), TN_ERROR_HANDLE, "expected a list");
    tn_tensor *large = test_leaf(tn_zeros(TN_DIMS(5000), TN_FLOAT64, test_device()));
    EXPECT_ERROR(tn_gradcheck(apply, TN_LIST(large), &detached, NULL), TN_ERROR_ARGUMENT, "more than 2^24");
}
