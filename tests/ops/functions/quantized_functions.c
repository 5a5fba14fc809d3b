/* The typed functions of quantized ops, against the float ops that they stand for. */
#include "support/test.h"

static tn_quantized quantized(tn_tensor *reals) {
    tn_quantized result = {0};
    tn_choose_qparams(reals, 0, 255, &result.scale, &result.zero_point);
    result.values = tn_quantize_per_tensor(reals, result.scale, result.zero_point, TN_UINT8);
    return result;
}

static tn_tensor *restored(tn_quantized operand) {
    return tn_dequantize_per_tensor(operand.values, operand.scale, operand.zero_point);
}

static tn_tensor *uniform(tn_dims shape) {
    return test_uniform(TN_FLOAT32, shape, -1, 2);
}

TEST(a_round_trip_is_within_half_a_step) {
    tn_tensor *x = uniform(TN_DIMS(67));
    tn_quantized q = quantized(x);
    EXPECT(tn_item(tn_max(tn_abs(tn_sub(restored(q), x)))) <= 0.5001 * tn_item(q.scale));
    EXPECT_EQUAL(tn_fake_quantize_per_tensor_affine(x, q.scale, q.zero_point, 0, 255), restored(q));
}

TEST(quantizing_saturates_and_takes_nan_to_the_lowest_value) {
    tn_tensor *x = TENSOR(TN_FLOAT32, TN_DIMS(67), NAN, INFINITY, -INFINITY, 1e30, 2.5);
    EXPECT_EQUAL(tn_quantize_per_tensor(x, tn_float(1), tn_int(1), TN_INT8),
                 TENSOR(TN_INT8, TN_DIMS(67), -128, 127, -128, 127, 3));
}

TEST(fake_quantization_passes_the_gradient_unless_it_clamps) {
    tn_tensor *x = test_leaf(MATRIX(2, 3, -1.3, 0.2, 1.7, -1.3, 0.2, 1.8)), *upstream = VECTOR(1, 2, 3);
    tn_backward(tn_sum(tn_mul(tn_fake_quantize_per_tensor_affine(x, tn_float(0.5), tn_int(2), 0, 5), upstream)));
    EXPECT_EQUAL(tn_grad(x), MATRIX(2, 3, 0, 2, 3, 0, 2, 0));
    tn_set_grad(x, NULL);
    tn_backward(tn_sum(tn_fake_quantize_per_channel_affine(x, VECTOR(0.1, 1), NULL, -2, -3, 3)));
    EXPECT_EQUAL(tn_grad(x), MATRIX(2, 3, 0, 1, 0, 1, 1, 1));
}

TEST_LOOP(a_quantized_convolution_is_the_float_one_of_its_operands, 2) {
    tn_quantized x = quantized(uniform(TN_DIMS(2, 4, 5, 6)));
    tn_tensor *scales = test_uniform(TN_FLOAT32, TN_DIMS(6), 0.01, 0.02), *bias = uniform(TN_DIMS(6));
    tn_tensor *weight = tn_quantize_per_channel(uniform(TN_DIMS(6, 2, 2, 3)), scales, NULL, 0, TN_INT8);
    tn_conv_options conv = tn_conv_defaults();
    conv.groups = 2;
    conv.dilation = TN_DIMS(3, 2);
    conv.same_padding = true;
    tn_quantized_options options = tn_quantized_defaults();
    options.residual = quantized(uniform(TN_DIMS(2, 6, 5, 6)));
    options.activation = TN_QUANTIZED_RELU;
    options.packed_weight = _i ? tn_quantized_pack(weight, &conv) : NULL;
    tn_tensor *sums = tn_conv2d_with(restored(x), tn_dequantize_per_channel(weight, scales, NULL, 0), bias, &conv);
    tn_tensor *result = tn_quantized_conv(x, weight, scales, bias, &conv, &options);
    EXPECT_WITHIN(result, tn_relu(tn_add(sums, restored(options.residual))), 1e-5);
    EXPECT(tn_strides(result).at[1] == 1);
    conv.stride = TN_DIMS(2);
    EXPECT_ERROR(tn_quantized_conv(x, weight, scales, bias, &conv, &options), TN_ERROR_ARGUMENT, "needs a stride of 1");
}

TEST(a_real_input_is_quantized_by_its_own_range) {
    tn_tensor *x = uniform(TN_DIMS(3, 9)), *weight = TENSOR(TN_INT8, TN_DIMS(2, 9), 5, -128, 127, 0),
              *scale = SCALAR(0.5);
    EXPECT_EQUAL(tn_quantized_linear((tn_quantized){x, NULL, NULL}, weight, scale, NULL, NULL),
                 tn_quantized_linear(quantized(x), weight, scale, NULL, NULL));
    tn_tensor *broken = TENSOR(TN_FLOAT32, TN_DIMS(9), 1, NAN);
    EXPECT_EQUAL(tn_quantized_linear((tn_quantized){broken, NULL, NULL}, weight, scale, NULL, NULL), VECTOR(NAN, NAN));
}

TEST(sums_norms_and_pools_are_the_float_ones_of_their_operands) {
    tn_quantized a = quantized(uniform(TN_DIMS(2, 3, 4, 4))), b = quantized(uniform(TN_DIMS(3, 1, 4)));
    EXPECT_CLOSE(tn_quantized_add(b, a, NULL), tn_add(restored(a), restored(b)));
    tn_tensor *mean = VECTOR(0, 1, -1), *variance = VECTOR(1, 4, 0.25), *weight = VECTOR(1, -2, 3),
              *bias = VECTOR(1, 0, 2);
    EXPECT_CLOSE(tn_quantized_batch_norm(a, mean, variance, weight, bias, 1e-3, NULL),
                 tn_batch_norm_with(restored(a), mean, variance, weight, bias, false, 0, 1e-3));
    tn_quantized pooled = {tn_quantized_max_pool2d(a.values, TN_DIMS(2), NULL), a.scale, a.zero_point};
    EXPECT_EQUAL(restored(pooled), tn_max_pool2d(restored(a), 2));
    pooled.values = tn_quantized_avg_pool2d(a.values, a.zero_point, TN_DIMS(2), NULL);
    EXPECT_WITHIN(restored(pooled), tn_avg_pool2d(restored(a), 2), 0.501 * tn_item(a.scale));
    EXPECT_EQUAL(tn_quantized_adaptive_avg_pool2d(a.values, a.zero_point, TN_DIMS(2)), pooled.values);
    tn_quantized_options options = tn_quantized_defaults();
    options.residual = a;
    EXPECT_ERROR(tn_quantized_add(a, b, &options), TN_ERROR_ARGUMENT, "only a product takes a residual");
}

TEST(one_table_serves_weight_only_lookups_and_products) {
    tn_tensor *table = TENSOR(TN_INT8, TN_DIMS(3, 2), 1, -2, 3, 4, -128, 127), *scales = VECTOR(1, 0.5, 2);
    tn_tensor *row = tn_weight_only_embedding(VECTOR_OF(TN_INT64, 1), table, scales);
    EXPECT_EQUAL(row, MATRIX(1, 2, 1.5, 2));
    EXPECT_EQUAL(tn_weight_only_linear(row, table, scales, NULL), MATRIX(1, 3, -2.5, 6.25, 124));
}
