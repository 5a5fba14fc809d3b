/* The typed functions of the norms. */
#include "ops/functions/functions.h"

TEST(layer_and_rms_norm_functions) {
    tn_tensor *x = MATRIX(1, 2, 1, 7), *weight = VECTOR(2, 3), *bias = VECTOR(10, 20);
    EXPECT_CLOSE(tn_layer_norm(x, TN_DIMS(2), weight, bias), MATRIX(1, 2, 8, 23));
    EXPECT_CLOSE(tn_layer_norm_with(x, TN_DIMS(2), weight, bias, 16), MATRIX(1, 2, 8.8, 21.8));
    EXPECT_CLOSE(tn_rms_norm(x, TN_DIMS(2), weight), MATRIX(1, 2, 0.4, 4.2));
    EXPECT_CLOSE(tn_rms_norm_with(x, TN_DIMS(2), weight, 75), MATRIX(1, 2, 0.2, 2.1));
    EXPECT_CLOSE(tn_group_norm(x, 1, weight, bias), MATRIX(1, 2, 8, 23));
    EXPECT_CLOSE(tn_group_norm_with(x, 1, weight, bias, 16), MATRIX(1, 2, 8.8, 21.8));
}

TEST(batch_norm_functions) {
    tn_tensor *x = MATRIX(2, 1, 1, 7), *weight = VECTOR(2), *bias = VECTOR(10), *mean = VECTOR(0), *var = VECTOR(2);
    EXPECT_CLOSE(tn_batch_norm(x, mean, var, weight, bias, true), MATRIX(2, 1, 8, 12));
    EXPECT_CLOSE(tn_cat(TN_LIST(mean, var), 0), VECTOR(0.4, 3.6));
    EXPECT_CLOSE(tn_batch_norm_with(x, mean, var, weight, bias, false, 0.5, 0.4), MATRIX(2, 1, 10.6, 16.6));
    EXPECT_CLOSE(tn_batch_norm_with(x, mean, var, NULL, NULL, true, 0.5, 16), MATRIX(2, 1, -0.6, 0.6));
    EXPECT_CLOSE(tn_cat(TN_LIST(mean, var), 0), VECTOR(2.2, 10.8));
    EXPECT_DIMS(tn_shape(tn_batch_norm(tn_narrow(mean, 0, 0, 0), NULL, NULL, NULL, NULL, true)), TN_DIMS(0));
}

static tn_tensor *line(double first, double second) {
    return TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 2), first, second);
}

TEST(instance_and_local_response_norm_functions) {
    tn_tensor *x = line(1, 7), *mean = VECTOR(0), *var = VECTOR(2);
    EXPECT_CLOSE(tn_instance_norm(x, VECTOR(2), VECTOR(10)), line(8, 12));
    EXPECT_CLOSE(tn_instance_norm_with(x, mean, var, VECTOR(2), VECTOR(10), true, 0.5, 16), line(8.8, 11.2));
    EXPECT_CLOSE(tn_cat(TN_LIST(mean, var), 0), VECTOR(2, 10));
    EXPECT_CLOSE(tn_local_response_norm(line(0, 100), 2), line(0, 100 / pow(1.5, 0.75)));
    EXPECT_CLOSE(tn_local_response_norm_with(x, 2, 4, 1, 2), line(0.25, 0.07));
}

TEST_LOOP(norms_keep_channels_last, 2) {
    tn_dims shape = _i == 0 ? TN_DIMS(2, 3, 5, 4) : TN_DIMS(2, 3, 2, 5, 4);
    tn_tensor *x = test_leaf(tn_movedim(test_uniform(TN_FLOAT32, shape, -1, 1), TN_DIMS(-1), TN_DIMS(1)));
    tn_tensor *plain = tn_contiguous(x), *y = tn_batch_norm(x, NULL, NULL, NULL, NULL, true);
    EXPECT_DIMS(tn_strides(y), tn_strides(x));
    EXPECT_CLOSE(y, tn_batch_norm(plain, NULL, NULL, NULL, NULL, true));
    EXPECT_DIMS(tn_strides(tn_list_get(tn_autograd_grad(TN_LIST(y), TN_LIST(x), TN_LIST(plain), NULL), 0)),
                tn_strides(x));
    y = tn_group_norm(x, 2, NULL, NULL);
    EXPECT_DIMS(tn_strides(y), tn_strides(x));
    EXPECT_CLOSE(y, tn_group_norm(plain, 2, NULL, NULL));
}

TEST(float32_parameters_serve_16_bit_inputs) {
    tn_tensor *x = TENSOR(TN_BFLOAT16, TN_DIMS(2, 2), 1, 7, 7, 1), *weight = test_leaf(VECTOR(1.001, 2));
    tn_tensor *mean = VECTOR(1.001, 0), *var = VECTOR(1, 1), *y = tn_batch_norm(x, mean, var, weight, NULL, true);
    EXPECT_CLOSE(y, TENSOR(TN_BFLOAT16, TN_DIMS(2, 2), -1, 2, 1, -2));
    EXPECT_CLOSE(mean, VECTOR(1.3009, 0.4));
    EXPECT_CLOSE(tn_layer_norm(x, TN_DIMS(2), weight, NULL), y);
    tn_backward(tn_sum(tn_mul(y, x)));
    EXPECT_CLOSE(tn_grad(weight), VECTOR(6, 6));
    EXPECT_ERROR(tn_layer_norm(x, TN_DIMS(2), weight, VECTOR_OF(TN_BFLOAT16, 0, 0)), TN_ERROR_DTYPE, "in float32");
}
