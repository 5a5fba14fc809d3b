/* Layers put together as a user would: trained, in other precisions and layouts, and copied. */
#include "layers/helpers.h"

enum { TOKENS = 4, WIDTH = 8, MODELS = 3 };

static tn_tensor *recurrent_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    tn_tensor *output = NULL;
    tn_nn_lstm_forward(tn_module_get_submodule(self, "lstm"), input, NULL, NULL, &output, NULL, NULL);
    return output;
}

static tn_module *recurrent_body(void) {
    tn_module *body = tn_module_new("Recurrent", recurrent_forward, NULL, NULL);
    tn_module_add_module(body, "lstm", tn_nn_lstm(WIDTH, WIDTH, NULL));
    return body;
}

static tn_module *transformer_body(void) {
    tn_nn_transformer_options options = tn_nn_transformer_defaults();
    options.dim_feedforward = WIDTH;
    options.dropout = 0;
    return tn_nn_transformer_encoder_layer(WIDTH, 2, &options);
}

static tn_module *convolutional_body(void) {
    tn_module *convolution = tn_nn_conv1d(2, 2, 3, 1, 1, false);
    return TN_SEQUENTIAL(tn_nn_unflatten(1, TN_DIMS(2, -1)), convolution, tn_nn_batch_norm1d(2), tn_nn_gelu(),
                         tn_nn_flatten());
}

/* Maps a vector of tokens to a row of logits for each. */
static tn_module *token_model(int index) {
    tn_module *(*const bodies[MODELS])(void) = {recurrent_body, transformer_body, convolutional_body};
    tn_module *model = TN_SEQUENTIAL(tn_nn_embedding(TOKENS, WIDTH));
    tn_module_append(model, bodies[index]());
    tn_module_append(model, tn_nn_linear(WIDTH, TOKENS, true));
    return placed(model);
}

static tn_tensor *tokens(void) {
    return VECTOR_OF(TN_INT64, 0, 1, 2, 3);
}

TEST_LOOP(models_learn_the_next_token_under_autocast, MODELS) {
    tn_module *model = token_model(_i);
    tn_adamw_options options = tn_adamw_defaults();
    options.lr = 0.1;
    tn_optimizer *optimizer = tn_adamw(tn_module_parameters(model), &options);
    tn_tensor *next = VECTOR_OF(TN_INT64, 1, 2, 3, 0);
    for (int step = 0; step < 8; step++) {
        tn_scope scope = tn_scope_begin();
        tn_autocast(test_device().type, TN_BFLOAT16);
        tn_tensor *logits = tn_forward(model, tokens());
        EXPECT(tn_tensor_dtype(logits) == TN_BFLOAT16);
        tn_backward(tn_scope_end_with(scope, tn_cross_entropy(logits, next, TN_REDUCE_MEAN)));
        tn_optimizer_step(optimizer);
        tn_optimizer_zero_grad(optimizer);
    }
    EXPECT_EQUAL(tn_argmax(tn_forward(model, tokens()), 1, false), next);
}

TEST_LOOP(a_copy_in_another_dtype_computes_the_same, MODELS) {
    const tn_dtype dtypes[] = {TN_FLOAT64, TN_FLOAT16, TN_BFLOAT16};
    tn_module *model = token_model(_i);
    tn_tensor *expected = tn_forward(model, tokens());
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        tn_module *copy = tn_module_clone(model);
        tn_module_to_dtype(copy, dtypes[i]);
        tn_tensor *found = tn_forward(copy, tokens());
        EXPECT(tn_tensor_dtype(found) == dtypes[i]);
        EXPECT_NO_PROBLEM(test_compare_values(found, expected, test_tolerance(i == 0 ? TN_FLOAT32 : dtypes[i])));
    }
}

TEST(channels_last_flows_through_a_network) {
    tn_module *model = placed(TN_SEQUENTIAL(tn_nn_conv2d(3, 4, 3, 1, 1, false), tn_nn_batch_norm2d(4), tn_nn_relu(),
                                            tn_nn_max_pool2d(2), tn_nn_upsample(2, TN_INTERPOLATE_NEAREST)));
    tn_tensor *x = noise(TN_DIMS(2, 3, 4, 4)), *expected = tn_forward(model, x);
    tn_module_to_memory_format(model, TN_CHANNELS_LAST);
    tn_tensor *found = tn_forward(model, x);
    EXPECT_CLOSE(found, expected);
    EXPECT_DIMS(tn_strides(found), TN_DIMS(64, 1, 16, 4));
}
