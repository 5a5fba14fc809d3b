/* The dynamic and weight-only forms of programs. */
#include "quant/models.h"

static tn_program *(*const quantizers[])(tn_program *, const tn_qconfig *) = {tn_program_quantize_weights,
                                                                              tn_program_quantize_dynamic};
static const char *const products[] = {"weight_only_linear", "quantized_linear"};

static tn_program *capture(tn_list_function function, tn_tensor *input, tn_list *weights) {
    tn_program_capture_options options = tn_program_capture_defaults();
    options.parameters = weights;
    return tn_program_capture(function, TN_LIST(input), weights, &options);
}

/* Each way that exported models spell a linear layer, and a product of two activations. */
static tn_list *language_model(tn_list *inputs, void *weights) {
    tn_tensor *table = tn_list_find(weights, "table"), *square = tn_list_find(weights, "square");
    tn_tensor *x = tn_embedding(tn_list_get(inputs, 0), table);
    x = tn_tanh(tn_addmm(tn_list_find(weights, "bias"), x, square));
    x = tn_dropout(tn_matmul(x, tn_narrow(tn_list_find(weights, "joined"), 1, 16, 16)), 0.5, true);
    x = tn_mm(tn_softmax(tn_mm(x, tn_t(x)), 1), x);
    return TN_LIST(tn_mm(x, tn_t(table)));
}

static tn_list *language_weights(void) {
    tn_list *weights = tn_list_new();
    tn_list_append_named(weights, "table", noise(TN_DIMS(512, 16)));
    tn_list_append_named(weights, "square", tn_div(noise(TN_DIMS(16, 16)), tn_int(4)));
    tn_list_append_named(weights, "bias", noise(TN_DIMS(16)));
    tn_list_append_named(weights, "joined", tn_div(noise(TN_DIMS(16, 32)), tn_int(8)));
    return weights;
}

static tn_program *without_dropout(tn_program *program) {
    tn_program *copy = tn_program_copy(program);
    for (const tn_node *node = tn_program_first(copy); node; node = tn_program_node(copy, node->next))
        if (node->op == tn_op_find("dropout"))
            tn_program_set_arg(copy, node->id, 2, tn_operand_value(tn_value_bool(false)));
    return copy;
}

TEST_LOOP(every_spelling_is_found_and_ties_stay, 2) {
    tn_tensor *tokens = VECTOR_OF(TN_INT64, 5, 511, 0, 5, 77);
    tn_program *program = capture(language_model, tokens, language_weights()), *small = quantizers[_i](program, NULL);
    EXPECT_NEAR(run_program(small, tokens), run_program(without_dropout(program), tokens), 0.03);
    EXPECT(count_calls(small, products[_i]) == 3 && count_calls(small, "weight_only_embedding") == 1);
    EXPECT(count_calls(small, "mm") == 2 && count_calls(small, "dropout") == 0 && count_calls(program, "addmm") == 1);
    /* One table and two matrices, with their scales; then a bias, and the table's three vectors. */
    EXPECT(state_bytes(small) == (512 + 2 * 16) * (16 + 4) + 4 * 16 * 4);
}

TEST_LOOP(a_program_with_packed_weights_is_refused, 2) {
    tn_program *program = capture(language_model, VECTOR_OF(TN_INT64, 1, 2), language_weights());
    tn_program *packed = tn_program_optimize(tn_program_to(program, tn_cpu()), NULL); /* a GPU packs nothing */
    EXPECT(count_calls(packed, "_packed_linear") > 0);
    EXPECT_FAILURE(quantizers[_i](packed, NULL), NULL, TN_ERROR_UNSUPPORTED, "before optimising");
}

TEST(a_pattern_names_the_state_behind_a_weight) {
    tn_qconfig qconfig = tn_qconfig_defaults();
    qconfig.exclude = (const char *[]){"join*", "table"};
    qconfig.exclude_count = 2;
    tn_program *program = capture(language_model, VECTOR_OF(TN_INT64, 1, 2), language_weights());
    tn_program *small = tn_program_quantize_weights(program, &qconfig);
    EXPECT(count_calls(small, "weight_only_linear") == 1 && count_calls(small, "embedding") == 1);
    qconfig.exclude = (const char *[]){"*", "bias"};
    EXPECT_FAILURE(tn_program_quantize_weights(program, &qconfig), NULL, TN_ERROR_NOT_FOUND, "\"bias\"");
    qconfig.exclude_count = 1;
    EXPECT_FAILURE(tn_program_quantize_weights(program, &qconfig), NULL, TN_ERROR_UNSUPPORTED, "found no");
    EXPECT_FAILURE(tn_program_quantize_dynamic(NULL, NULL), NULL, TN_ERROR_HANDLE, "program_quantize_dynamic");
}

static tn_list *with_written_weight(tn_list *inputs, void *weights) {
    tn_mul_(tn_list_find(weights, "joined"), tn_int(-1));
    tn_tensor *x = tn_linear(tn_list_get(inputs, 0), tn_list_find(weights, "joined"), NULL);
    tn_tensor *y = tn_linear(x, tn_list_find(weights, "square"), NULL);
    tn_zero_(tn_select(x, 1, 0));
    return TN_LIST(tn_add(tn_relu(y), x));
}

TEST_LOOP(writes_keep_their_meaning, 2) {
    tn_tensor *input = noise(TN_DIMS(4, 32));
    tn_list *weights = language_weights();
    tn_program *small = quantizers[_i](capture(with_written_weight, input, weights), NULL);
    tn_list *twins = tn_list_clone(weights);
    EXPECT(count_calls(small, products[_i]) == 1 && count_calls(small, "linear") == 1);
    for (int run = 0; run < 2; run++)
        EXPECT_NEAR(run_program(small, input), tn_list_get(with_written_weight(TN_LIST(input), twins), 0), 0.02);
}

TEST(dynamic_convolutions_take_their_norms_and_sums) {
    tn_module *model = residual_network();
    tn_tensor *input = noise(TN_DIMS(4, 3, 8, 8));
    tn_program *small = tn_program_quantize_dynamic(tn_program_capture_module(model, TN_LIST(input)), NULL);
    tn_module_eval(model);
    EXPECT_NEAR(run_program(small, input), tn_forward(model, input), 0.04);
    EXPECT(count_calls(small, "quantized_conv") == 6);
    EXPECT(count_calls(small, "batch_norm") + count_calls(small, "add.Tensor") + count_calls(small, "relu") == 0);
}

TEST(a_sum_that_is_too_long_stays_real) {
    tn_module *wide = tn_nn_linear(65537, 2, false), *model = TN_SEQUENTIAL(wide, tn_nn_linear(2, 2, true));
    tn_module_to_device(model, test_device());
    tn_program *program = tn_program_capture_module(model, TN_LIST(noise(TN_DIMS(1, 65537))));
    tn_program *small = tn_program_quantize_dynamic(program, NULL);
    EXPECT(count_calls(small, "linear") == 1 && count_calls(small, "quantized_linear") == 1);
}

/* A file can hold calls that would fail if they ran. */
TEST(calls_that_make_no_sense_are_left_alone) {
    tn_dims deep = {.count = TN_MAX_DIMS};
    for (int d = 0; d < TN_MAX_DIMS; d++)
        deep.at[d] = 1;
    tn_program *program = tn_program_new();
    tn_input_spec spec = {sizeof spec, deep, NULL, test_device(), TN_FLOAT32, {0}};
    tn_variable input = tn_program_add_input(program, NULL, &spec);
    tn_variable filter = tn_program_add_state(program, TN_NODE_PARAMETER, NULL, noise(deep));
    tn_variable matrix = tn_program_add_state(program, TN_NODE_PARAMETER, NULL, noise(TN_DIMS(2, 2)));
    tn_operand conv[5] = {tn_operand_variable(&input), tn_operand_variable(&filter)};
    conv[4] = tn_operand_value(tn_value_string("same"));
    tn_operand linear[] = {tn_operand_value(tn_value_float(2)), tn_operand_variable(&matrix)};
    tn_program_add_output(program, NULL, tn_program_add_call(program, tn_op_find("conv2d.padding"), conv, 5, NULL));
    tn_program_add_output(program, NULL, tn_program_add_call(program, tn_op_find("linear"), linear, 2, NULL));
    EXPECT_FAILURE(tn_program_prepare_static(program, NULL), NULL, TN_ERROR_UNSUPPORTED, "found no");
}
