/* Clipping gradients. */
#include "support/test.h"

static tn_tensor *with_gradient(tn_tensor *grad) {
    tn_tensor *parameter = test_leaf(tn_zeros_like(grad));
    tn_set_grad(parameter, grad);
    return parameter;
}

static tn_tensor *grad_at(tn_list *parameters, int64_t index) {
    return tn_grad(tn_list_get(parameters, index));
}

/* The gradients hold 3, -4 and 12. */
static tn_list *some_parameters(void) {
    return TN_LIST(with_gradient(VECTOR(3, -4)), with_gradient(SCALAR(12)), NULL, test_leaf(VECTOR(1)),
                   with_gradient(tn_empty(TN_DIMS(0), TN_FLOAT32, test_device())));
}

TEST(gradients_shrink_together_and_only_if_they_are_too_long) {
    tn_list *parameters = some_parameters();
    EXPECT_CLOSE(tn_clip_grad_norm_(parameters, 14), SCALAR(13));
    EXPECT_EQUAL(grad_at(parameters, 0), VECTOR(3, -4));
    EXPECT_CLOSE(tn_clip_grad_norm_(parameters, 6.5), SCALAR(13));
    EXPECT_CLOSE(grad_at(parameters, 0), VECTOR(1.5, -2));
    EXPECT_CLOSE(grad_at(parameters, 1), SCALAR(6));
    tn_clip_grads_with_norm_(parameters, 1, tn_float(2));
    EXPECT_CLOSE(grad_at(parameters, 1), SCALAR(3));
}

TEST_LOOP(other_norms, 3) {
    const double types[] = {1, INFINITY, -INFINITY}, norms[] = {19, 12, 3};
    tn_list *parameters = some_parameters();
    EXPECT_CLOSE(tn_clip_grad_norm_with_(parameters, 1, types[_i], true), SCALAR(norms[_i]));
    EXPECT_CLOSE(grad_at(parameters, 1), SCALAR(12 / norms[_i]));
}

TEST(no_gradients_have_a_norm_of_zero) {
    EXPECT(tn_item(tn_clip_grad_norm_(TN_LIST(test_leaf(VECTOR(1))), 1)) == 0);
    EXPECT(tn_item(tn_get_total_norm(tn_list_new(), 2)) == 0);
}

TEST(the_norm_outgrows_float16_and_takes_mixed_dtypes_and_devices) {
    tn_list *parameters = TN_LIST(with_gradient(TENSOR(TN_FLOAT16, TN_DIMS(64), 32768)));
    EXPECT_CLOSE(tn_clip_grad_norm_(parameters, 1.0 / 128), SCALAR(262144));
    EXPECT_EQUAL(grad_at(parameters, 0), TENSOR(TN_FLOAT16, TN_DIMS(64), 1.0 / 1024));

    tn_tensor *on_cpu = tn_to_device(VECTOR_OF(TN_FLOAT64, 12), tn_cpu());
    parameters = TN_LIST(with_gradient(VECTOR_OF(TN_BFLOAT16, 3)), with_gradient(VECTOR_OF(TN_COMPLEX64, 4)),
                         with_gradient(on_cpu));
    EXPECT_CLOSE(tn_clip_grad_norm_(parameters, 6.5), TENSOR(TN_FLOAT64, TN_NO_DIMS, 13));
    EXPECT_EQUAL(grad_at(parameters, 0), VECTOR_OF(TN_BFLOAT16, 1.5));
    EXPECT_WITHIN(grad_at(parameters, 2), VECTOR_OF(TN_FLOAT64, 6), 1e-6);
}

TEST(a_norm_that_is_not_finite_is_an_error_on_request) {
    tn_list *parameters = TN_LIST(with_gradient(VECTOR(2, NAN)));
    EXPECT_FAILURE(tn_clip_grad_norm_with_(parameters, 1, 2, true), NULL, TN_ERROR_AUTOGRAD, "cannot be clipped");
    EXPECT_EQUAL(grad_at(parameters, 0), VECTOR(2, NAN));
    EXPECT_EQUAL(tn_clip_grad_norm_(parameters, 1), SCALAR(NAN));
    EXPECT_EQUAL(grad_at(parameters, 0), VECTOR(NAN, NAN));
}

TEST(clipping_by_value) {
    tn_list *parameters = some_parameters();
    tn_clip_grad_value_(parameters, 3.5);
    EXPECT_EQUAL(grad_at(parameters, 0), VECTOR(3, -3.5));
    EXPECT_EQUAL(grad_at(parameters, 1), SCALAR(3.5));
}

TEST(bad_arguments_change_no_gradient) {
    tn_list *parameters = some_parameters();
    tn_list_append(parameters, with_gradient(VECTOR_OF(TN_COMPLEX64, 1)));
    EXPECT_ERROR(tn_clip_grad_norm_(NULL, 1), TN_ERROR_HANDLE, "expected a list");
    EXPECT_ERROR(tn_clip_grad_norm_(parameters, -1), TN_ERROR_ARGUMENT, "`max_norm`");
    EXPECT_ERROR(tn_clip_grad_norm_with_(parameters, 1, NAN, false), TN_ERROR_ARGUMENT, "`norm_type`");
    EXPECT_ERROR(tn_clip_grads_with_norm_(parameters, 1, VECTOR(1, 2)), TN_ERROR_SHAPE, "one element");
    EXPECT_ERROR(tn_clip_grad_value_(parameters, NAN), TN_ERROR_ARGUMENT, "`clip_value`");
    EXPECT_ERROR(tn_clip_grad_value_(parameters, 1), TN_ERROR_DTYPE, "complex");
    EXPECT_EQUAL(grad_at(parameters, 0), VECTOR(3, -4));
}
