/* The built-in layers: their parameters, their results and the settings that they refuse. */
#include "support/test.h"

static tn_module *placed(tn_module *module) {
    tn_module_to_device(module, test_device());
    return module;
}

static void set_parameter(tn_module *module, const char *path, tn_tensor *value) {
    tn_copy_(tn_detach(tn_module_get_parameter(module, path)), value);
}

/* Uniform within the bound: it is reached and not passed, and the variance is a third of its square. */
static void expect_uniform(tn_tensor *tensor, double bound) {
    double largest = tn_item(tn_max(tn_abs(tensor))), variance = tn_item(tn_mean(tn_mul(tensor, tensor)));
    EXPECT(largest <= bound * (1 + 1e-6) && largest > 0.98 * bound);
    EXPECT(fabs(tn_item(tn_mean(tensor))) < 0.1 * bound);
    EXPECT(fabs(variance / (bound * bound / 3) - 1) < 0.1);
    EXPECT(tn_requires_grad(tensor) && tn_is_leaf(tensor) && tn_tensor_dtype(tensor) == TN_FLOAT32);
}

TEST(linear_starts_as_in_pytorch) {
    tn_module *layer = tn_nn_linear(25, 2000, true);
    EXPECT_DIMS(tn_shape(tn_module_get_parameter(layer, "weight")), TN_DIMS(2000, 25));
    EXPECT_DIMS(tn_shape(tn_module_get_parameter(layer, "bias")), TN_DIMS(2000));
    expect_uniform(tn_module_get_parameter(layer, "weight"), 0.2);
    expect_uniform(tn_module_get_parameter(layer, "bias"), 0.2);
}

TEST(conv2d_starts_from_the_inputs_of_one_group) {
    tn_conv_options options = tn_conv_defaults();
    options.groups = 2;
    tn_module *layer = tn_nn_conv2d_with(12, 2000, TN_DIMS(2, 3), true, TN_PAD_CONSTANT, &options);
    EXPECT_DIMS(tn_shape(tn_module_get_parameter(layer, "weight")), TN_DIMS(2000, 6, 2, 3));
    expect_uniform(tn_module_get_parameter(layer, "weight"), 1.0 / 6);
    expect_uniform(tn_module_get_parameter(layer, "bias"), 1.0 / 6);
}

TEST(a_seed_repeats_the_parameters) {
    tn_seed(7);
    tn_tensor *first = tn_module_get_parameter(tn_nn_linear(3, 4, true), "weight");
    tn_tensor *second = tn_module_get_parameter(tn_nn_linear(3, 4, true), "weight");
    tn_seed(7);
    EXPECT_EQUAL(tn_module_get_parameter(tn_nn_linear(3, 4, true), "weight"), first);
    EXPECT(tn_item_int(tn_sum(tn_eq(first, second))) == 0);
}

TEST(linear_applies_its_parameters) {
    tn_module *layer = placed(tn_nn_linear(2, 3, true));
    set_parameter(layer, "weight", MATRIX(3, 2, 1, 2, 3, 4, 5, 6));
    set_parameter(layer, "bias", VECTOR(10, 20, 30));
    EXPECT_EQUAL(tn_forward(layer, MATRIX(2, 2, 1, 0, 1, -1)), MATRIX(2, 3, 11, 23, 35, 9, 19, 29));
    EXPECT_ERROR(tn_forward(layer, VECTOR(1, 2, 3)), TN_ERROR_SHAPE, "[3]");
}

TEST(a_layer_without_a_bias_reserves_the_name) {
    tn_module *layer = placed(tn_nn_linear(2, 1, false));
    set_parameter(layer, "weight", MATRIX(1, 2, 3, 4));
    EXPECT(!tn_module_get_parameter(layer, "bias") && !tn_error());
    EXPECT(tn_list_size(tn_module_parameters(layer)) == 1);
    EXPECT_EQUAL(tn_forward(layer, VECTOR(1, 2)), VECTOR(11));
}

TEST(linear_without_inputs_gives_zeros) {
    tn_tensor *nothing = tn_empty(TN_DIMS(2, 0), TN_FLOAT32, test_device());
    EXPECT_EQUAL(tn_forward(placed(tn_nn_linear(0, 3, true)), nothing), MATRIX(2, 3, 0));
}

TEST(conv2d_keeps_its_options) {
    tn_tensor *input = test_uniform(TN_FLOAT32, TN_DIMS(2, 4, 9, 8), -1, 1);
    tn_conv_options options = {sizeof options, TN_DIMS(2, 1), TN_DIMS(1), TN_DIMS(1, 2), .groups = 2};
    tn_module *layer = placed(tn_nn_conv2d_with(4, 6, TN_DIMS(3, 2), true, TN_PAD_CONSTANT, &options));
    tn_tensor *expected = tn_conv2d_with(input, tn_module_get_parameter(layer, "weight"),
                                         tn_module_get_parameter(layer, "bias"), &options);
    options.groups = 1;
    EXPECT_CLOSE(tn_forward(layer, input), expected);
    EXPECT_DIMS(tn_shape(tn_forward(placed(tn_nn_conv2d(4, 5, 3, 2, 1, false)), input)), TN_DIMS(2, 5, 5, 4));
}

TEST(max_pool2d_keeps_its_options) {
    tn_tensor *input = TENSOR(TN_FLOAT32, TN_DIMS(1, 2, 3), 1, 5, 9, 4, 2, 3);
    tn_max_pool_options options = tn_max_pool_defaults();
    options.ceil_mode = true;
    EXPECT_EQUAL(tn_forward(tn_nn_max_pool2d(2), input), TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 1), 5));
    EXPECT_EQUAL(tn_forward(tn_nn_max_pool2d_with(TN_DIMS(2), &options), input),
                 TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 2), 5, 9));
}

TEST(flatten_spares_the_batch) {
    tn_tensor *input = tn_zeros(TN_DIMS(2, 3, 4, 5), TN_FLOAT32, test_device());
    EXPECT_DIMS(tn_shape(tn_forward(tn_nn_flatten(), input)), TN_DIMS(2, 60));
    EXPECT_DIMS(tn_shape(tn_forward(tn_nn_flatten_with(0, -2), input)), TN_DIMS(24, 5));
}

TEST(dropout_acts_only_in_training) {
    tn_tensor *ones = tn_ones(TN_DIMS(4000), TN_FLOAT32, test_device());
    tn_module *layer = tn_nn_dropout(0.75);
    tn_tensor *dropped = tn_forward(layer, ones);
    EXPECT(tn_item(tn_max(dropped)) == 4 && fabs(tn_item(tn_mean(dropped)) - 1) < 0.15);
    tn_module_eval(layer);
    EXPECT_EQUAL(tn_forward(layer, ones), ones);
}

TEST(activations_give_pytorchs_values) {
    tn_tensor *x = VECTOR(-1, 2);
    EXPECT_CLOSE(tn_forward(tn_nn_relu(), x), VECTOR(0, 2));
    EXPECT_CLOSE(tn_forward(tn_nn_leaky_relu(0.25), x), VECTOR(-0.25, 2));
    EXPECT_CLOSE(tn_forward(tn_nn_elu(2), x), VECTOR(-1.2642411, 2));
    EXPECT_CLOSE(tn_forward(tn_nn_gelu(), x), VECTOR(-0.1586553, 1.9544997));
    EXPECT_CLOSE(tn_forward(tn_nn_gelu_with(TN_GELU_TANH), x), VECTOR(-0.1588080, 1.9545977));
    EXPECT_CLOSE(tn_forward(tn_nn_silu(), x), VECTOR(-0.2689414, 1.7615942));
    EXPECT_CLOSE(tn_forward(tn_nn_softplus(), x), VECTOR(0.3132617, 2.1269280));
    EXPECT_CLOSE(tn_forward(tn_nn_tanh(), x), VECTOR(-0.7615942, 0.9640276));
    EXPECT_CLOSE(tn_forward(tn_nn_sigmoid(), x), VECTOR(0.2689414, 0.8807971));
    EXPECT_CLOSE(tn_forward(tn_nn_softmax(0), tn_unsqueeze(x, 1)), MATRIX(2, 1, 0.0474259, 0.9525741));
    EXPECT_CLOSE(tn_forward(tn_nn_log_softmax(-1), tn_unsqueeze(x, 0)), MATRIX(1, 2, -3.0485874, -0.0485874));
}

TEST(bad_settings_are_refused) {
    tn_conv_options grouped = tn_conv_defaults(), unset = {0};
    grouped.groups = 2;
    int64_t handles = tn_live_handles();
    EXPECT_ERROR(tn_nn_linear(-1, 2, true), TN_ERROR_ARGUMENT, "-1 features");
    EXPECT_ERROR(tn_nn_linear(INT64_MAX, 4, true), TN_ERROR_SHAPE, "9223372036854775807");
    EXPECT_ERROR(tn_nn_conv2d(1, 1, 0, 1, 0, true), TN_ERROR_ARGUMENT, "`kernel_size`");
    EXPECT_ERROR(tn_nn_conv2d(1, 1, 3, 0, 0, true), TN_ERROR_ARGUMENT, "`stride`");
    EXPECT_ERROR(tn_nn_conv2d(1, 1, 3, 1, -1, true), TN_ERROR_ARGUMENT, "`padding`");
    EXPECT_ERROR(tn_nn_conv2d_with(1, 1, TN_NO_DIMS, true, TN_PAD_CONSTANT, NULL), TN_ERROR_ARGUMENT, "`kernel_size`");
    EXPECT_ERROR(tn_nn_conv2d_with(3, 4, TN_DIMS(3), true, TN_PAD_CONSTANT, &grouped), TN_ERROR_ARGUMENT,
                 "into 2 groups");
    EXPECT_ERROR(tn_nn_conv2d_with(1, 1, TN_DIMS(3), true, TN_PAD_CONSTANT, &unset), TN_ERROR_ARGUMENT, "_defaults");
    EXPECT_ERROR(tn_nn_max_pool2d_with(TN_DIMS(2, 2, 2), NULL), TN_ERROR_ARGUMENT, "[2, 2, 2]");
    EXPECT_ERROR(tn_nn_dropout(1.5), TN_ERROR_ARGUMENT, "1.5");
    EXPECT_ERROR(tn_nn_dropout(NAN), TN_ERROR_ARGUMENT, "probability");
    EXPECT_ERROR(tn_nn_gelu_with((tn_gelu_form)7), TN_ERROR_ARGUMENT, "7");
    EXPECT(tn_live_handles() == handles);
}
