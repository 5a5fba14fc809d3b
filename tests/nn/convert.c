/* Moving a module to another dtype, device or memory format. */
#include "support/test.h"

TEST(parameters_keep_their_identity_values_and_gradients) {
    tn_module *layer = tn_nn_linear(3, 2, true);
    tn_tensor *weight = tn_module_get_parameter(layer, "weight"), *before = tn_clone(tn_detach(weight));
    tn_backward(tn_sum(tn_mul(weight, tn_float(3))));
    tn_module_to_device(layer, test_device());
    EXPECT_OK(tn_module_to_dtype(layer, TN_FLOAT64));
    EXPECT(tn_tensor_id(tn_module_get_parameter(layer, "weight")) == tn_tensor_id(weight));
    EXPECT(tn_device_equal(tn_tensor_device(weight), test_device()) && tn_requires_grad(weight) && tn_is_leaf(weight));
    EXPECT_EQUAL(weight, tn_to_dtype(before, TN_FLOAT64));
    EXPECT_EQUAL(tn_grad(weight), TENSOR(TN_FLOAT64, TN_DIMS(2, 3), 3));
}

TEST(integer_buffers_keep_their_dtype) {
    tn_module *module = tn_nn_sequential();
    tn_module_register_buffer(module, "count", VECTOR_OF(TN_INT64, 5));
    tn_module_register_buffer(module, "mean", VECTOR(0.5));
    tn_module_to_dtype(module, TN_BFLOAT16);
    EXPECT_EQUAL(tn_module_get_buffer(module, "count"), VECTOR_OF(TN_INT64, 5));
    EXPECT_EQUAL(tn_module_get_buffer(module, "mean"), VECTOR_OF(TN_BFLOAT16, 0.5));
    EXPECT_ERROR(tn_module_to_dtype(module, TN_INT32), TN_ERROR_DTYPE, "int32");
}

TEST(complex_tensors_follow_only_a_complex_dtype) {
    tn_module *module = tn_nn_sequential();
    tn_tensor *turn = tn_full(TN_DIMS(1), tn_complex_number(0, 1), TN_COMPLEX64, test_device()), *mean = VECTOR(0.5);
    tn_module_register_buffer(module, "turn", tn_clone(turn));
    tn_module_register_buffer(module, "mean", mean);
    tn_module_to_dtype(module, TN_BFLOAT16);
    EXPECT_EQUAL(tn_module_get_buffer(module, "turn"), turn);
    tn_module_to_dtype(module, TN_COMPLEX128);
    EXPECT_EQUAL(tn_module_get_buffer(module, "turn"), tn_to_dtype(turn, TN_COMPLEX128));
    EXPECT_EQUAL(mean, VECTOR_OF(TN_COMPLEX128, 0.5));
}

TEST(channels_last_flows_from_a_layer_with_one_input_channel) {
    tn_module *layer = tn_nn_conv2d(1, 4, 3, 1, 1, true);
    tn_module_to_device(layer, test_device());
    tn_tensor *input = test_uniform(TN_FLOAT32, TN_DIMS(2, 1, 5, 5), -1, 1), *expected = tn_forward(layer, input);
    EXPECT_OK(tn_module_to_memory_format(layer, TN_CHANNELS_LAST));
    tn_tensor *output = tn_forward(layer, input);
    EXPECT_DIMS(tn_strides(output), TN_DIMS(100, 1, 20, 4));
    EXPECT_CLOSE(output, expected);
}

TEST(a_model_on_the_meta_device_gives_shapes) {
    tn_module *layer = tn_nn_linear(3, 2, true);
    tn_module_to_device(layer, tn_meta());
    EXPECT_DIMS(tn_shape(tn_forward(layer, tn_empty(TN_DIMS(7, 3), TN_FLOAT32, tn_meta()))), TN_DIMS(7, 2));
}

TEST(running_out_of_memory_changes_nothing) {
    tn_module *module = tn_nn_sequential();
    tn_module_register_parameter(module, "small", VECTOR(1));
    tn_module_register_parameter(module, "large", tn_zeros(TN_DIMS(3 << 20), TN_FLOAT32, test_device()));
    tn_memory_trim(test_device());
    tn_memory_set_limit(test_device(), tn_memory_reserved(test_device()));
    EXPECT_ERROR(tn_module_to_dtype(module, TN_FLOAT64), TN_ERROR_MEMORY, "out of memory");
    EXPECT(tn_tensor_dtype(tn_module_get_parameter(module, "small")) == TN_FLOAT32);
}
