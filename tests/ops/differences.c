/* Where an op's answer is knowingly not PyTorch's. Each comment gives what PyTorch does. */
#include "support/test.h"

/* It first wraps the number, or the tensor with no dimensions, into the narrow dtype: 300 becomes 44. */
TEST(an_integer_out_of_range_keeps_its_value) {
    tn_tensor *bytes = VECTOR_OF(TN_UINT8, 5, 200);
    EXPECT_EQUAL(tn_lt(bytes, tn_int(300)), VECTOR_OF(TN_BOOL, 1, 1));
    EXPECT_EQUAL(tn_floor_divide(bytes, tn_int(300)), VECTOR_OF(TN_UINT8, 0, 0));
    EXPECT_EQUAL(tn_maximum(bytes, TENSOR(TN_INT8, TN_NO_DIMS, -1)), bytes);
}

/* It has no derivative for floor_divide. */
TEST(a_floored_quotient_has_a_gradient_of_zero) {
    tn_tensor *x = test_leaf(SCALAR(7));
    tn_backward(tn_floor_divide(x, tn_int(2)));
    EXPECT_EQUAL(tn_grad(x), SCALAR(0));
}

/* It gives NaN for the first, and for the second the gradient of a positive input. */
TEST(activations_follow_their_limits_and_keep_nan) {
    EXPECT_EQUAL(tn_gelu(TENSOR(TN_FLOAT32, TN_DIMS(67), INFINITY)), TENSOR(TN_FLOAT32, TN_DIMS(67), INFINITY));
    tn_tensor *x = test_leaf(SCALAR(NAN));
    tn_backward(tn_elu(x, 1));
    EXPECT_EQUAL(tn_grad(x), SCALAR(NAN));
}

/* It broadcasts first, so that the target's dtype wins. */
TEST(a_loss_promotes_as_a_subtraction_does) {
    EXPECT_EQUAL(tn_mse_loss(VECTOR_OF(TN_FLOAT16, 3), SCALAR(1), TN_REDUCE_NONE), VECTOR_OF(TN_FLOAT16, 4));
}

/* It takes all of these. */
TEST(some_rare_arguments_are_refused) {
    tn_tensor *square = MATRIX(2, 2, 1);
    EXPECT_ERROR(tn_linear(square, square, square), TN_ERROR_SHAPE, "expected a bias of shape [2], but got [2, 2]");
    EXPECT_ERROR(tn_cross_entropy(VECTOR(1, 2), VECTOR_OF(TN_INT64, 0), TN_REDUCE_MEAN), TN_ERROR_SHAPE,
                 "expected a target of shape []");
}
