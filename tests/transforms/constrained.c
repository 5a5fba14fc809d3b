/* Transforms of parametrized modules, and of functions that name their dimensions. */
#include "names/dim_names.h"

static tn_module *constrained_layer(int kind) {
    tn_module *layer = tn_nn_linear(3, 2, false);
    tn_module_to(layer, test_device(), TN_FLOAT64, TN_PRESERVE_FORMAT);
    tn_orthogonal_options options = tn_orthogonal_defaults();
    options.orthogonal_map = (tn_orthogonal_map)(kind - 1);
    if (kind == 0)
        tn_parametrize_weight_norm(layer, "weight", 0);
    else if (kind == 1)
        tn_parametrize_spectral_norm(layer, "weight", NULL);
    else
        tn_parametrize_orthogonal(layer, "weight", &options);
    return layer;
}

static tn_list *loss_of_sample(tn_list *inputs, void *layer) {
    tn_list *outputs = tn_functional_call(layer, inputs, TN_LIST(tn_list_get(inputs, -1)));
    return TN_LIST(tn_sum(tn_sin(tn_list_get(outputs, 0))));
}

TEST_LOOP(per_sample_gradients_reach_the_originals, 5) {
    tn_module *layer = constrained_layer(_i), *twin = tn_module_clone(layer);
    tn_list *inputs = tn_module_parameters(layer), *parameters = tn_module_parameters(twin);
    int64_t count = tn_list_size(inputs);
    tn_tensor *samples = test_uniform(TN_FLOAT64, TN_DIMS(4, 3), -1, 1);
    tn_list_append(inputs, samples);
    tn_list *each =
        tn_func_call(tn_func_vmap(tn_func_grad(tn_func_new(loss_of_sample, layer, NULL), count), count), inputs);
    tn_backward(tn_sum(tn_sin(tn_forward(twin, samples))));
    for (int64_t i = 0; i < count; i++)
        EXPECT_CLOSE(tn_sum_dim(tn_list_get(each, i), TN_DIMS(0), false), tn_grad(tn_list_get(parameters, i)));
}

static tn_list *squares_by_name(tn_list *inputs, void *data) {
    (void)data;
    tn_tensor *x = tn_align_to(tn_refine_names(tn_list_get(inputs, 0), "H, W"), "W, H");
    tn_tensor *sums = tn_sum_dim(x, tn_find_dims(x, "W"), false);
    return TN_LIST(tn_sum(tn_mul(sums, sums)));
}

TEST(a_transformed_function_can_name_its_dimensions) {
    tn_func *func = tn_func_new(squares_by_name, NULL, NULL);
    tn_tensor *batch = TENSOR(TN_FLOAT32, TN_DIMS(2, 1, 2), 1, 2, 3, 4), *sample = tn_select(batch, 0, 0);
    EXPECT_EQUAL(tn_list_get(tn_func_call(tn_func_vmap(tn_func_grad(func, 1), 0), TN_LIST(batch)), 0),
                 TENSOR(TN_FLOAT32, TN_DIMS(2, 1, 2), 6, 6, 14, 14));
    EXPECT_EQUAL(tn_list_get(tn_func_jvp(func, TN_LIST(sample), TN_LIST(MATRIX(1, 2, 1, 0)), NULL), 0), SCALAR(6));
}

TEST(named_inputs_are_refused) {
    tn_func *func = tn_func_new(squares_by_name, NULL, NULL);
    tn_list *named = TN_LIST(NAMED("H, W", 2, 2));
    EXPECT_ERROR(tn_func_call(tn_func_grad(func, 1), named), TN_ERROR_UNSUPPORTED, "named dimensions");
    EXPECT_ERROR(tn_func_call(tn_func_vmap(func, 0), named), TN_ERROR_UNSUPPORTED, "named dimensions");
    EXPECT_ERROR(tn_func_jvp(func, named, TN_LIST(MATRIX(2, 2, 1)), NULL), TN_ERROR_UNSUPPORTED, "named dimensions");
}
