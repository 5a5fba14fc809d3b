/* The dynamic and weight-only forms of modules. */
#include "quant/models.h"

static tn_status (*const quantizers[])(tn_module *, const tn_qconfig *) = {tn_module_quantize_weights,
                                                                           tn_module_quantize_dynamic};

static tn_module *perceptron(void) {
    tn_module *model = tn_nn_sequential();
    tn_module_append(model, tn_nn_linear(24, 32, true));
    tn_module_append(model, tn_nn_tanh());
    tn_module_append(model, tn_nn_linear(32, 7, false));
    tn_module_to_device(model, test_device());
    return model;
}

static bool has_bytes(tn_module *model, const char *path) {
    return tn_tensor_dtype(tn_list_find(tn_module_state_dict(model), path)) == TN_INT8;
}

TEST_LOOP(layers_change_in_place_and_take_any_shape, 2) {
    tn_module *model = perceptron(), *original = tn_module_clone(model), *first = tn_module_child(model, 0);
    EXPECT_OK(quantizers[_i](model, NULL));
    ck_assert_str_eq(tn_module_type(first), _i ? "DynamicQuantizedLinear" : "WeightOnlyLinear");
    EXPECT(has_bytes(model, "0.weight") && has_bytes(model, "2.weight"));
    const tn_dims shapes[] = {TN_DIMS(24), TN_DIMS(1, 24), TN_DIMS(3, 11, 24)};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        tn_tensor *input = noise(shapes[i]);
        EXPECT_NEAR(tn_forward(model, input), tn_forward(original, input), 0.02);
    }
    EXPECT_ERROR(quantizers[_i](model, NULL), TN_ERROR_UNSUPPORTED, "found no");
}

TEST_LOOP(a_state_dict_reaches_a_layer_that_has_run, 2) {
    tn_module *model = perceptron(), *other = perceptron();
    tn_tensor *input = noise(TN_DIMS(4, 24));
    quantizers[_i](model, NULL);
    quantizers[_i](other, NULL);
    tn_module *clone = tn_module_clone(other);
    tn_tensor *before = tn_forward(other, input);
    tn_module_load_state_dict(other, tn_module_state_dict(model));
    EXPECT_EQUAL(tn_forward(other, input), tn_forward(model, input));
    EXPECT_EQUAL(tn_forward(clone, input), before);
}

TEST(weights_round_as_the_qconfig_says) {
    tn_qconfig qconfig = tn_qconfig_defaults();
    qconfig.weight_max = 10;
    for (int per_channel = 0; per_channel < 2; per_channel++) {
        tn_module *layer = tn_nn_linear(2, 3, false);
        tn_module_register_parameter(layer, "weight", MATRIX(3, 2, 20, -3.9, -1, 0.32, 0, 0));
        qconfig.per_channel = per_channel;
        tn_module_quantize_weights(layer, &qconfig);
        EXPECT_EQUAL(tn_module_get_buffer(layer, "weight"),
                     TENSOR(TN_INT8, TN_DIMS(3, 2), 10, -2, per_channel ? -10 : 0, per_channel ? 3 : 0, 0, 0));
        EXPECT_CLOSE(tn_module_get_buffer(layer, "weight_scale"), per_channel ? VECTOR(2, 0.1, 1) : VECTOR(2));
    }
}

TEST(weight_only_layers_keep_their_dtype_and_pass_gradients) {
    tn_module *model = perceptron();
    tn_module_to_dtype(model, TN_BFLOAT16);
    tn_tensor *input = test_leaf(tn_to_dtype(noise(TN_DIMS(5, 24)), TN_BFLOAT16)), *expected = tn_forward(model, input);
    tn_list *slope = tn_autograd_grad(TN_LIST(tn_sum(expected)), TN_LIST(input), NULL, NULL);
    EXPECT_ERROR(tn_module_quantize_dynamic(model, NULL), TN_ERROR_UNSUPPORTED, "float32");
    tn_module_quantize_weights(model, NULL);
    tn_tensor *output = tn_forward(model, input);
    tn_backward(tn_sum(output));
    EXPECT(tn_tensor_dtype(output) == TN_BFLOAT16);
    EXPECT_NEAR(output, expected, 0.02);
    EXPECT_NEAR(tn_grad(input), tn_list_get(slope, 0), 0.02);
}

/* A table and a head that share `weight`. */
static tn_module *tied_pair(tn_tensor *weight) {
    tn_module *table = tn_nn_embedding_from_pretrained(weight, false, NULL), *head = tn_nn_linear(0, 0, false);
    tn_module_register_parameter(head, "weight", tn_module_get_parameter(table, "weight"));
    return TN_SEQUENTIAL(table, head);
}

/* As in a language model, one column is nearly constant, and its input is huge. */
TEST_LOOP(balancing_saves_a_head_and_keeps_its_tie, 2) {
    tn_tensor *weight = noise(TN_DIMS(256, 16)), *input = noise(TN_DIMS(6, 16));
    tn_tensor *tokens = VECTOR_OF(TN_INT64, 0, 255, 7);
    tn_copy_(tn_select(weight, 1, 3), tn_add(tn_mul(tn_select(weight, 1, 3), tn_float(0.003)), tn_int(1)));
    tn_fill_(tn_select(input, 1, 3), tn_int(300));
    tn_tensor *expected = tn_log_softmax(tn_linear(input, weight, NULL), 1);
    tn_qconfig plain = tn_qconfig_defaults();
    plain.balance = false;
    tn_module *balanced = tied_pair(weight), *unbalanced = tied_pair(weight);
    quantizers[_i](balanced, NULL);
    quantizers[_i](unbalanced, &plain);
    EXPECT_NEAR(tn_log_softmax(run_child(balanced, "1", input), 1), expected, 0.01);
    EXPECT(relative_error(tn_log_softmax(run_child(unbalanced, "1", input), 1), expected) > 0.05);
    EXPECT_NEAR(run_child(balanced, "1", input), tn_linear(input, weight, NULL), 0.001);
    EXPECT_NEAR(run_child(balanced, "0", tokens), tn_embedding(tokens, weight), 0.01);
    EXPECT(tn_list_size(tn_module_buffers(balanced)) == 4 && tn_list_size(tn_module_buffers(unbalanced)) == 2);
}

TEST(balancing_stands_back_from_one_far_row) {
    tn_tensor *weight = noise(TN_DIMS(4096, 16)), *tokens = VECTOR_OF(TN_INT64, 1, 2, 3);
    tn_mul_(tn_narrow(tn_select(weight, 0, 0), 0, 0, 8), tn_int(300));
    tn_module *model = tied_pair(weight);
    tn_module_quantize_weights(model, NULL);
    EXPECT_NEAR(run_child(model, "0", tokens), tn_embedding(tokens, weight), 0.01);
}

static tn_tensor *negate(tn_module *self, tn_tensor *input, void *data) {
    (void)self, (void)data;
    return tn_neg(input);
}

TEST(other_layers_are_left_alone) {
    tn_embedding_options bounded = tn_embedding_defaults();
    bounded.max_norm = 1;
    tn_module *model = perceptron(), *namesake = tn_module_new("Linear", negate, NULL, NULL);
    tn_module_register_parameter(namesake, "weight", MATRIX(2, 2, 1));
    tn_module_append(model, namesake);
    tn_module_append(model, tn_nn_embedding_with(4, 4, &bounded));
    tn_module_append(model, tn_nn_linear(4, 4, true));
    tn_parametrize_weight_norm(tn_module_child(model, 5), "weight", 0);
    tn_qconfig qconfig = tn_qconfig_defaults();
    qconfig.exclude = (const char *[]){"2.*"};
    qconfig.exclude_count = 1;
    tn_module_quantize_weights(model, &qconfig);
    EXPECT(has_bytes(model, "0.weight") && tn_list_size(tn_module_buffers(model)) == 2);
}

TEST(a_failure_changes_no_layer) {
    tn_module *model = perceptron();
    tn_qconfig qconfig = tn_qconfig_defaults();
    qconfig.exclude = (const char *[]){"head.*", NULL};
    qconfig.exclude_count = 1;
    EXPECT_ERROR(tn_module_quantize_weights(model, &qconfig), TN_ERROR_NOT_FOUND, "\"head.*\" fits");
    qconfig.exclude_count = 2;
    EXPECT_ERROR(tn_module_quantize_weights(model, &qconfig), TN_ERROR_ARGUMENT, "pattern 1");
    qconfig.weight_max = 128;
    EXPECT_ERROR(tn_module_quantize_weights(model, &qconfig), TN_ERROR_ARGUMENT, "`weight_max`");
    tn_fill_(tn_select(tn_detach(tn_module_get_parameter(model, "2.weight")), 0, 1), tn_float(NAN));
    EXPECT_ERROR(tn_module_quantize_dynamic(model, NULL), TN_ERROR_ARGUMENT, "2.weight has values that are not finite");
    EXPECT(!has_bytes(model, "0.weight"));
    tn_module_to_device(model, tn_meta());
    EXPECT_ERROR(tn_module_quantize_weights(model, NULL), TN_ERROR_DEVICE, "meta");
    EXPECT_ERROR(tn_module_quantize_weights(NULL, NULL), TN_ERROR_HANDLE, "module_quantize_weights");
}

struct shared_run {
    tn_module *model;
    tn_tensor *input, *expected;
};

static const char *run_shared(int thread, void *data) {
    (void)thread;
    const struct shared_run *run = data;
    tn_scope scope = tn_scope_begin();
    bool same = tn_equal(tn_forward(run->model, run->input), run->expected);
    tn_scope_end(scope);
    return same ? NULL : "a thread got another result";
}

TEST(threads_share_a_dynamic_layer) {
    struct shared_run run = {perceptron(), noise(TN_DIMS(3, 24)), NULL};
    tn_module_quantize_dynamic(run.model, NULL);
    run.expected = tn_forward(tn_module_clone(run.model), run.input);
    EXPECT_NO_PROBLEM(test_on_threads(4, run_shared, &run));
}
