/* Weight norm and spectral norm. */
#include "support/names.h"

static tn_module *holding(tn_tensor *weight) {
    tn_module *module = tn_nn_identity();
    tn_module_register_parameter(module, "weight", tn_clone(weight));
    return module;
}

static tn_tensor *weight_of(tn_module *module) {
    return tn_module_get_parameter(module, "weight");
}

TEST(weight_norm_splits_length_from_direction) {
    tn_tensor *weight = MATRIX(2, 2, 3, 4, 0, -2);
    tn_module *module = holding(weight);
    EXPECT_OK(tn_parametrize_weight_norm(module, "weight", 0));
    tn_list *state = tn_module_parameters(module);
    EXPECT_LIST_NAMES(state, "parametrizations.weight.original0 parametrizations.weight.original1");
    EXPECT_CLOSE(tn_list_get(state, 0), MATRIX(2, 1, 5, 2));
    EXPECT_CLOSE(weight_of(module), weight);
    tn_init_ones_(tn_list_get(state, 0));
    EXPECT_CLOSE(weight_of(module), MATRIX(2, 2, 0.6, 0.8, 0, -1));
    tn_backward(tn_sum(weight_of(module)));
    EXPECT_CLOSE(tn_grad(tn_list_get(state, 0)), MATRIX(2, 1, 1.4, -1));
    EXPECT_CLOSE(tn_grad(tn_list_get(state, 1)), MATRIX(2, 2, 0.032, -0.024, 0.5, 0));
}

static tn_tensor *lengths(tn_tensor *weight, int64_t dim) {
    tn_module *module = holding(weight);
    tn_parametrize_weight_norm(module, "weight", dim);
    return tn_module_get_parameter(module, "parametrizations.weight.original0");
}

TEST(weight_norm_takes_any_dimension_or_none) {
    tn_tensor *weight = MATRIX(2, 2, 3, 0, 4, 12);
    EXPECT_CLOSE(lengths(weight, 1), MATRIX(1, 2, 5, 12));
    EXPECT_CLOSE(lengths(weight, TN_NONE), SCALAR(13));
    EXPECT_CLOSE(lengths(weight, -1), SCALAR(13));
    EXPECT_CLOSE(lengths(VECTOR(-3, 4), 0), VECTOR(3, 4));
    EXPECT_ERROR(lengths(weight, 2), TN_ERROR_INDEX, "WeightNorm: dim 2 is out of range for shape [2, 2]");
}

TEST(a_recurrent_layer_runs_as_before_under_weight_norm) {
    tn_module *layer = tn_nn_gru_cell(3, 2, true);
    tn_module_to_device(layer, test_device());
    tn_list *inputs = TN_LIST(test_uniform(TN_FLOAT32, TN_DIMS(4, 3), -1, 1), MATRIX(4, 2, 0.5));
    tn_tensor *before = tn_list_get(tn_module_forward(layer, inputs), 0);
    tn_parametrize_weight_norm(layer, "weight_hh", 0);
    EXPECT_CLOSE(tn_list_get(tn_module_forward(layer, inputs), 0), before);
}

TEST(spectral_norm_divides_by_the_largest_singular_value) {
    tn_tensor *weight = TENSOR(TN_FLOAT32, TN_DIMS(2, 1, 3), 0, 0, -4, 1, 0, 0);
    tn_module *module = holding(weight);
    EXPECT_OK(tn_parametrize_spectral_norm(module, "weight", NULL));
    EXPECT_LIST_NAMES(tn_list_select_prefix(tn_module_state_dict(module), "parametrizations.weight."),
                      "original 0._u 0._v");
    EXPECT_CLOSE(weight_of(module), tn_div(weight, tn_int(4)));
    /* As a GAN's discriminator does. */
    EXPECT_OK(tn_backward(tn_sum(tn_sub(weight_of(module), weight_of(module)))));

    tn_module *vector = holding(VECTOR(3, 4));
    tn_parametrize_spectral_norm(vector, "weight", NULL);
    EXPECT_CLOSE(weight_of(vector), VECTOR(0.6, 0.8));
}

TEST(only_training_advances_the_power_method) {
    tn_module *module = holding(MATRIX(2, 2, 4, 0, 0, 1));
    tn_spectral_norm_options options = tn_spectral_norm_defaults();
    options.n_power_iterations = 20;
    tn_parametrize_spectral_norm(module, "weight", &options);
    tn_module_set_parametrized(module, "weight", MATRIX(2, 2, 1, 1, 1, 1));
    tn_module_eval(module);
    EXPECT_CLOSE(weight_of(module), MATRIX(2, 2, 1));
    tn_module_train(module, true);
    EXPECT_CLOSE(weight_of(module), MATRIX(2, 2, 0.5));
}

TEST(a_transposed_convolution_has_its_outputs_second) {
    tn_module *layer = tn_nn_conv_transpose1d(2, 3, 4, 1, 0, true);
    tn_parametrize_spectral_norm(layer, "weight", NULL);
    EXPECT_DIMS(tn_shape(tn_module_get_buffer(layer, "parametrizations.weight.0._u")), TN_DIMS(3));
}

TEST(norms_refuse_what_they_cannot_parametrize) {
    tn_module *module = holding(MATRIX(2, 2, 1));
    tn_module_register_buffer(module, "count", VECTOR_OF(TN_INT64, 1));
    tn_spectral_norm_options options = tn_spectral_norm_defaults();
    options.n_power_iterations = 0;
    EXPECT_ERROR(tn_parametrize_spectral_norm(module, "weight", &options), TN_ERROR_ARGUMENT, "n_power_iterations");
    EXPECT_ERROR(tn_parametrize_spectral_norm(module, "count", NULL), TN_ERROR_DTYPE, "but got int64");
    EXPECT_ERROR(tn_parametrize_spectral_norm(module, "bias", NULL), TN_ERROR_NOT_FOUND, "named \"bias\"");
    EXPECT_ERROR(tn_parametrize_weight_norm(module, "0.weight", 0), TN_ERROR_ARGUMENT, "own tensors");
    EXPECT_ERROR(tn_parametrize_weight_norm(module, NULL, 0), TN_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(tn_parametrize_weight_norm(NULL, "weight", 0), TN_ERROR_HANDLE, "");
    EXPECT(!tn_module_is_parametrized(module, NULL));
    EXPECT_OK(tn_parametrize_spectral_norm(module, "weight", NULL));
    EXPECT_ERROR(tn_parametrize_weight_norm(module, "weight", 0), TN_ERROR_ARGUMENT, "must be the first");
}
