/* Static quantization: what joins, what stays in bytes, and that the results stay close. */
#include "quant/models.h"

static int count_all_calls(tn_program *program) {
    int count = 0;
    for (const tn_node *node = tn_program_first(program); node; node = tn_program_node(program, node->next))
        count += node->op != NULL;
    return count;
}

static void count_bytes(const tn_node *node, tn_list *results, void *count) {
    *(int *)count += node->op && tn_tensor_dtype(tn_list_get(results, 0)) == TN_UINT8;
}

static int count_byte_results(tn_program *program, tn_tensor *input) {
    int count = 0;
    tn_program_run_with(program, TN_LIST(input), count_bytes, &count);
    return count;
}

TEST(a_residual_network_stays_in_bytes_at_any_batch_size) {
    tn_module *model = residual_network();
    tn_tensor *input = noise(TN_DIMS(16, 3, 8, 8));
    tn_program *small = quantize_static(model, input);
    EXPECT_NEAR(run_program(small, input), tn_forward(model, input), 0.04);
    EXPECT(count_calls(small, "quantized_conv") == 6 && count_calls(small, "quantized_max_pool2d") == 1);
    /* Those, flatten and the classifier. Only that and the projection give reals. */
    EXPECT(count_all_calls(small) == 9 && count_byte_results(small, input) == 7);
    EXPECT_EQUAL(run_program(small, tn_narrow(input, 0, 3, 1)), tn_narrow(run_program(small, input), 0, 3, 1));
    tn_runner *runner = tn_runner_new(tn_program_optimize(small, NULL), NULL);
    for (int run = 0; run < 2; run++)
        EXPECT_EQUAL(tn_list_get(tn_runner_run(runner, TN_LIST(input)), 0), run_program(small, input));
}

TEST_LOOP(calibration_sees_the_model_in_eval_mode_and_leaves_it_alone, 2) {
    tn_module *model = residual_network();
    tn_tensor *input = noise(TN_DIMS(16, 3, 8, 8));
    tn_list *before = tn_list_clone(tn_module_state_dict(model)), *after = tn_module_state_dict(model);
    tn_qconfig qconfig = tn_qconfig_defaults();
    qconfig.per_channel = _i;
    tn_module *prepared = tn_module_prepare_static(model, TN_LIST(input), &qconfig);
    EXPECT_FAILURE(tn_quantization_convert(prepared), NULL, TN_ERROR_STATE, "beside 0.weight has seen no values");
    tn_tensor *seen = tn_forward(prepared, input);
    EXPECT(!tn_requires_grad(seen) && tn_module_is_training(model));
    for (int64_t i = 0; i < tn_list_size(before); i++)
        EXPECT_EQUAL(tn_list_get(after, i), tn_list_get(before, i));
    tn_module_eval(model);
    EXPECT_CLOSE(seen, tn_forward(model, input));
    EXPECT_NEAR(run_program(tn_quantization_convert(prepared), input), seen, 0.06);
}

/* ---- Between and around convolutions ---- */

struct wiring {
    tn_tensor *(*between)(tn_module *self, tn_tensor *a, tn_tensor *b);
    const char *op; /* that the result has once */
    int bytes;      /* how many results are */
};

static tn_tensor *pooled_sum(tn_module *self, tn_tensor *a, tn_tensor *b) {
    (void)self;
    return tn_relu(tn_add(tn_max_pool2d(a, 2), tn_avg_pool2d(b, 2)));
}

static tn_tensor *broadcast_sum(tn_module *self, tn_tensor *a, tn_tensor *b) {
    (void)self;
    return tn_add(a, tn_adaptive_avg_pool2d(b, TN_DIMS(1, 6)));
}

static tn_tensor *normed_join(tn_module *self, tn_tensor *a, tn_tensor *b) {
    tn_tensor *joined = tn_cat(TN_LIST(a, tn_relu6(b)), 2);
    return tn_relu(run_child(self, "norm", joined));
}

static tn_tensor *rectified_twice(tn_module *self, tn_tensor *a, tn_tensor *b) {
    (void)self;
    return tn_cat(TN_LIST(tn_relu(a), a, b), 3);
}

static tn_tensor *shuffled(tn_module *self, tn_tensor *a, tn_tensor *b) {
    (void)self;
    tn_tensor *rows = tn_view(tn_add(a, b), TN_DIMS(tn_size(a, 0) * 2, -1));
    return tn_view(rows, TN_DIMS(tn_size(a, 0), 8, 4, 9));
}

static tn_tensor *gated(tn_module *self, tn_tensor *a, tn_tensor *b) {
    (void)self;
    return tn_mul(a, tn_sigmoid(tn_adaptive_avg_pool2d(b, TN_DIMS(1))));
}

static tn_tensor *strided(tn_module *self, tn_tensor *a, tn_tensor *b) {
    (void)self;
    return tn_mul(tn_as_strided(a, tn_shape(a), TN_DIMS(288, 36, 1, 6), 0), b);
}

static tn_tensor *written_view(tn_module *self, tn_tensor *a, tn_tensor *b) {
    (void)self;
    tn_tensor *product = tn_mul(a, b);
    tn_zero_(tn_slice(tn_view(product, TN_DIMS(-1)), 0, 0, TN_NONE, 5));
    return product;
}

static const struct wiring wirings[] = {
    {pooled_sum, "quantized_avg_pool2d", 5},
    {broadcast_sum, "quantized_add", 4},
    {normed_join, "quantized_batch_norm", 4},
    {rectified_twice, "clamp_min.Tensor", 4},
    {shuffled, "sym_size.int", 3},
    {gated, "adaptive_avg_pool2d", 0},
    {strided, "as_strided", 0},
    {written_view, "view", 0},
};

static tn_tensor *wired_forward(tn_module *self, tn_tensor *input, void *wiring) {
    tn_tensor *a = run_child(self, "a", input), *b = run_child(self, "b", input);
    return run_child(self, "last", ((const struct wiring *)wiring)->between(self, a, b));
}

TEST_LOOP(ops_between_convolutions, COUNT_OF(wirings)) {
    tn_conv_options same = tn_conv_defaults();
    same.same_padding = true;
    same.dilation = TN_DIMS(1, 3);
    same.groups = 2;
    tn_module *model = tn_module_new("Wired", wired_forward, (void *)&wirings[_i], NULL);
    tn_module_add_module(model, "a", tn_nn_conv2d(4, 8, 3, 1, 1, true));
    tn_module_add_module(model, "b", tn_nn_conv2d_with(4, 8, TN_DIMS(2, 4), true, TN_PAD_CONSTANT, &same));
    tn_module_add_module(model, "norm", used_batch_norm(8));
    tn_module_add_module(model, "last", tn_nn_conv2d(8, 4, 1, 1, 0, true));
    tn_tensor *input = noise(TN_DIMS(4, 4, 6, 6));
    tn_program *small = quantize_static(model, input);
    EXPECT_OK(small);
    ck_assert_int_eq(count_calls(small, "quantized_conv"), 3);
    ck_assert_int_eq(count_calls(small, wirings[_i].op), 1);
    ck_assert_int_eq(count_byte_results(small, input), wirings[_i].bytes);
    input = tn_narrow(input, 0, 0, 3);
    EXPECT_NEAR(run_program(small, input), tn_forward(model, input), 0.04);
}

static tn_tensor *unbatched_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    tn_tensor *line = run_child(self, "line", input),
              *volume = run_child(self, "volume", tn_view(line, TN_DIMS(-1, 1, 4, 2, 3)));
    return run_child(self, "line", tn_reshape(tn_select(volume, 0, 0), TN_DIMS(4, 6)));
}

TEST(convolutions_of_other_ranks) {
    tn_module *model = tn_module_new("Ranks", unbatched_forward, NULL, NULL);
    tn_module_add_module(model, "line", tn_nn_conv1d(4, 4, 3, 1, 1, true));
    tn_module_add_module(model, "volume", tn_nn_conv3d(1, 1, 3, 1, 1, true));
    tn_tensor *input = noise(TN_DIMS(2, 4, 6));
    tn_program *small = quantize_static(model, input);
    EXPECT_NEAR(run_program(small, input), tn_forward(model, input), 0.03);
    EXPECT(count_calls(small, "quantized_conv") == 2 && count_calls(small, "conv1d") == 1);
}

TEST(a_transformer_layer_keeps_its_stream_real) {
    tn_nn_transformer_options options = tn_nn_transformer_defaults();
    options.dim_feedforward = 32;
    options.batch_first = true;
    tn_module *model = tn_nn_transformer_encoder_layer(16, 2, &options);
    tn_tensor *input = noise(TN_DIMS(3, 5, 16));
    tn_program *small = quantize_static(model, input);
    input = tn_narrow(input, 0, 0, 2);
    EXPECT_NEAR(run_program(small, input), tn_forward(model, input), 0.02);
    EXPECT(count_calls(small, "quantized_linear") >= 4 && count_calls(small, "linear") == 0);
    EXPECT(count_byte_results(small, input) == 1);
}

/* ---- Batch sizes and errors ---- */

static tn_tensor *averaged_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    return tn_div(run_child(self, "layer", input), tn_float((double)tn_size(input, 0)));
}

static tn_tensor *fixed_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    return run_child(self, "layer", tn_view(input, TN_DIMS(3, 4)));
}

TEST_LOOP(a_model_that_depends_on_its_batch_size_keeps_it, 2) {
    tn_module *model = tn_module_new("Fixed", _i ? fixed_forward : averaged_forward, NULL, NULL);
    tn_module_add_module(model, "layer", tn_nn_linear(4, 4, true));
    tn_tensor *input = noise(TN_DIMS(3, 4));
    tn_program *small = quantize_static(model, input);
    EXPECT_NEAR(run_program(small, input), tn_forward(model, input), 0.02);
    EXPECT_ERROR(run_program(small, noise(TN_DIMS(6, 4))), TN_ERROR_SHAPE, "[3, 4]");
}

TEST(bad_models_and_qconfigs_are_errors) {
    tn_module *model = residual_network();
    tn_list *inputs = TN_LIST(noise(TN_DIMS(2, 3, 8, 8)));
    tn_observer_options observer = tn_observer_defaults();
    tn_qconfig qconfig = tn_qconfig_defaults();
    observer.dtype = TN_INT8;
    qconfig.activation = &observer;
    EXPECT_FAILURE(tn_module_prepare_static(model, inputs, &qconfig), NULL, TN_ERROR_UNSUPPORTED, "uint8");
    EXPECT_FAILURE(tn_module_prepare_static(tn_nn_relu(), inputs, NULL), NULL, TN_ERROR_UNSUPPORTED, "found no");
    EXPECT_FAILURE(tn_module_prepare_qat(model, TN_LIST(VECTOR(1)), NULL), NULL, TN_ERROR_SHAPE, "conv2d");
    EXPECT_FAILURE(tn_program_prepare_qat(NULL, NULL), NULL, TN_ERROR_HANDLE, "program_prepare_qat");
    EXPECT_FAILURE(tn_quantization_convert(model), NULL, TN_ERROR_ARGUMENT, "not a Sequential");
    tn_module *prepared = tn_module_prepare_static(model, inputs, NULL);
    tn_forward(prepared, tn_div(tn_list_get(inputs, 0), tn_int(0)));
    EXPECT_FAILURE(tn_quantization_convert(prepared), NULL, TN_ERROR_STATE, "not finite");
}
