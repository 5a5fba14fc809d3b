/* The packing of a program's quantized weights. */
#include "graph/programs.h"

static tn_tensor *random_weight(tn_dims shape) {
    return tn_to_dtype(test_uniform(TN_FLOAT32, shape, -127, 127), TN_INT8);
}

static tn_list *random_weights(void) {
    return TN_LIST(random_weight(TN_DIMS(4, 2, 3, 3)), random_weight(TN_DIMS(5, 36)), random_weight(TN_DIMS(3, 5)));
}

FUNCTION(small_network) {
    tn_list *weights = data;
    tn_tensor *scale = tn_float(0.01), *zero_point = tn_int(100);
    tn_conv_options conv = tn_conv_defaults();
    conv.groups = 2;
    conv.padding = TN_DIMS(1);
    tn_quantized_options options = tn_quantized_defaults();
    options.residual = (tn_quantized){tn_quantize_per_tensor(x, scale, zero_point, TN_UINT8), scale, zero_point};
    options.activation = TN_QUANTIZED_RELU;
    options.output_scale = tn_float(0.02);
    tn_tensor *hidden = tn_quantized_conv(options.residual, tn_list_get(weights, 0), scale, NULL, &conv, &options);
    tn_quantized rows = {tn_flatten(hidden, 1, -1), options.output_scale, NULL};
    tn_tensor *features = tn_quantized_linear(rows, tn_list_get(weights, 1), scale, NULL, NULL);
    features = tn_quantized_linear((tn_quantized){features, NULL, NULL}, tn_list_get(weights, 2), scale, NULL, NULL);
    return tn_weight_only_linear(features, tn_t(tn_list_get(weights, 2)), scale, NULL);
}

TEST_LOOP(packing_changes_no_result, 2) {
    tn_list *weights = random_weights();
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(2, 4, 3, 3), -1, 1);
    tn_program_optimize_options options = tn_program_optimize_defaults();
    options.pack = _i;
    tn_program *program = tn_program_optimize(CAPTURE(small_network, weights, tn_zeros_like(x)), &options);
    bool packs = options.pack && test_device().type == TN_DEVICE_CPU;
    EXPECT_CALLS(program, packs ? "quantize_per_tensor _packed_quantized_product flatten _packed_quantized_product "
                                  "_packed_quantized_product weight_only_linear"
                                : "quantize_per_tensor quantized_conv flatten quantized_linear quantized_linear "
                                  "weight_only_linear");
    EXPECT_EQUAL(RUN(program, x), tn_list_get(small_network(TN_LIST(x), weights), 0));
    for (const tn_node *node = tn_program_first(program); packs && node; node = tn_program_node(program, node->next)) {
        tn_tensor *state = tn_program_tensor(program, (tn_variable){node->id, 0});
        if (state && tn_tensor_dtype(state) == TN_INT8)
            EXPECT(tn_dims_equal(tn_shape(state), TN_DIMS(5, 3)) && tn_is_contiguous(state));
    }
}

/* Engines differ in the scratch memory that they take. */
TEST(a_runner_outlasts_a_change_of_engine) {
    tn_list *weights = random_weights();
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(2, 4, 3, 3), -1, 1);
    tn_runner *runner = tn_runner_new(tn_program_optimize(CAPTURE(small_network, weights, x), NULL), NULL);
    const char *present = tn_get_quantized_engine();
    for (int64_t i = 0; tn_quantized_engine_at(i); i++) {
        tn_set_quantized_engine(tn_quantized_engine_at(i));
        x = test_uniform(TN_FLOAT32, tn_shape(x), -1, 1);
        EXPECT_CLOSE(tn_list_get(tn_runner_run(runner, TN_LIST(x)), 0),
                     tn_list_get(small_network(TN_LIST(x), weights), 0));
    }
    EXPECT_OK(tn_set_quantized_engine(present));
}
