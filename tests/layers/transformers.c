/* Transformer layers, their stacks and the whole, each against its parts. */
#include "layers/helpers.h"

enum { WIDTH = 4, HEADS = 2, BATCH = 2, SOURCE = 3, TARGET = 2 };

static tn_nn_transformer_options small(void) {
    tn_nn_transformer_options options = tn_nn_transformer_defaults();
    options.dim_feedforward = 3;
    options.dropout = 0;
    return options;
}

static tn_tensor *sequences(int length) {
    return noise(TN_DIMS(length, BATCH, WIDTH));
}

/* Masks of all three kinds, which differ from call to call. */
static tn_nn_mask_options some_masks(int queries, int keys, bool is_causal) {
    tn_nn_mask_options masks = tn_nn_mask_defaults();
    masks.attn_mask = noise(TN_DIMS(queries, keys));
    masks.key_padding_mask = noise(TN_DIMS(BATCH, keys));
    masks.is_causal = is_causal;
    return masks;
}

static tn_module *part(tn_module *module, const char *path) {
    return tn_module_get_submodule(module, path);
}

static tn_tensor *run(tn_module *module, const char *path, tn_tensor *input) {
    return tn_forward(part(module, path), input);
}

static tn_tensor *attend(tn_module *layer, const char *path, tn_tensor *x, tn_tensor *source,
                         const tn_nn_mask_options *masks) {
    return tn_nn_multihead_attention_forward(part(layer, path), x, source, source, masks);
}

TEST(an_encoder_layer_normalizes_after_each_sum) {
    tn_nn_transformer_options options = small();
    tn_module *layer = scrambled(tn_nn_transformer_encoder_layer(WIDTH, HEADS, &options));
    tn_nn_mask_options masks = some_masks(SOURCE, SOURCE, true);
    tn_tensor *input = sequences(SOURCE);
    tn_tensor *x = run(layer, "norm1", tn_add(input, attend(layer, "self_attn", input, input, &masks)));
    x = run(layer, "norm2", tn_add(x, run(layer, "linear2", tn_relu(run(layer, "linear1", x)))));
    EXPECT_CLOSE(tn_nn_transformer_encoder_forward(layer, input, &masks), x);
}

TEST(a_decoder_layer_can_normalize_first) {
    tn_nn_transformer_options options = small();
    options.norm_first = true;
    options.bias = false;
    options.activation = tn_nn_prelu(1, 0.25);
    tn_module *layer = scrambled(tn_nn_transformer_decoder_layer(WIDTH, HEADS, &options));
    EXPECT_NAMES(layer, "self_attn.in_proj_weight self_attn.out_proj.weight multihead_attn.in_proj_weight "
                        "multihead_attn.out_proj.weight linear1.weight linear2.weight norm1.weight norm2.weight "
                        "norm3.weight activation.weight");
    tn_nn_mask_options own = some_masks(TARGET, TARGET, true), across = some_masks(TARGET, SOURCE, false);
    tn_tensor *input = sequences(TARGET), *memory = sequences(SOURCE), *normed = run(layer, "norm1", input);
    tn_tensor *x = tn_add(input, attend(layer, "self_attn", normed, normed, &own));
    x = tn_add(x, attend(layer, "multihead_attn", run(layer, "norm2", x), memory, &across));
    x = tn_add(x, run(layer, "linear2", run(layer, "activation", run(layer, "linear1", run(layer, "norm3", x)))));
    EXPECT_CLOSE(tn_nn_transformer_decoder_forward(layer, input, memory, &own, &across), x);
}

TEST(dropout_of_every_block_leaves_the_residual) {
    tn_nn_transformer_options options = small();
    options.norm_first = options.batch_first = true;
    options.dropout = 1;
    tn_module *layer = scrambled(tn_nn_transformer_decoder_layer(WIDTH, HEADS, &options));
    tn_tensor *x = noise(TN_DIMS(BATCH, TARGET, WIDTH)), *memory = noise(TN_DIMS(BATCH, SOURCE, WIDTH));
    EXPECT_EQUAL(tn_nn_transformer_decoder_forward(layer, x, memory, NULL, NULL), x);
    tn_module_eval(layer);
    EXPECT(!tn_allclose(tn_nn_transformer_decoder_forward(layer, x, memory, NULL, NULL), x) && !tn_error());
}

TEST(a_stack_runs_copies_of_its_layer) {
    tn_nn_transformer_options options = small();
    tn_module *layer = scrambled(tn_nn_transformer_encoder_layer(WIDTH, HEADS, &options));
    tn_module *stack = tn_nn_transformer_encoder(layer, 2, NULL);
    EXPECT(tn_module_parameter_count(stack, true) == 2 * tn_module_parameter_count(layer, true));
    tn_tensor *x = sequences(SOURCE), *expected = tn_forward(layer, tn_forward(layer, x));
    set_parameter(layer, "linear1.weight", SCALAR(0));
    EXPECT_CLOSE(tn_forward(stack, x), expected);
}

TEST(the_whole_hands_each_mask_to_its_attention) {
    tn_nn_transformer_options options = small();
    tn_module *model = scrambled(tn_nn_transformer(WIDTH, HEADS, 1, 2, &options));
    tn_nn_mask_options source = some_masks(SOURCE, SOURCE, false), target = some_masks(TARGET, TARGET, true);
    tn_nn_mask_options across = some_masks(TARGET, SOURCE, false);
    tn_tensor *src = sequences(SOURCE), *tgt = sequences(TARGET);
    tn_tensor *memory =
        run(model, "encoder.norm", tn_nn_transformer_encoder_forward(part(model, "encoder.layers.0"), src, &source));
    tn_tensor *x = tn_nn_transformer_decoder_forward(part(model, "decoder.layers.0"), tgt, memory, &target, &across);
    x = tn_nn_transformer_decoder_forward(part(model, "decoder.layers.1"), x, memory, &target, &across);
    tn_tensor *output = tn_nn_transformer_forward(model, src, tgt, &source, &target, &across);
    EXPECT_CLOSE(output, run(model, "decoder.norm", x));

    tn_backward(tn_sum(tn_square(output)));
    tn_list *parameters = tn_module_parameters(model);
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        EXPECT(tn_grad(tn_list_get(parameters, i)));
}

TEST(the_whole_redraws_every_matrix) {
    tn_nn_transformer_options options = small();
    options.dim_feedforward = 64;
    tn_module *model = tn_nn_transformer(32, HEADS, 2, 1, &options);
    EXPECT_UNIFORM(model, "encoder.layers.1.linear1.weight", 0.25);
    EXPECT_UNIFORM(model, "decoder.layers.0.linear2.weight", 0.25);
    EXPECT(!tn_equal(tn_module_get_parameter(model, "encoder.layers.0.linear1.weight"),
                     tn_module_get_parameter(model, "encoder.layers.1.linear1.weight")) &&
           !tn_error());
}

static tn_list *count_call(tn_module *module, tn_list *inputs, tn_list *outputs, void *counter) {
    (void)module;
    (void)inputs;
    (void)outputs;
    test_count_call(counter);
    return NULL;
}

static tn_list *first_input(tn_module *self, tn_list *inputs, void *data) {
    (void)self;
    (void)data;
    return TN_LIST(tn_list_get(inputs, 0));
}

TEST(parts_can_be_hooked_and_replaced) {
    tn_nn_transformer_options options = small();
    tn_module *model = placed(tn_nn_transformer(WIDTH, HEADS, 1, 1, &options));
    tn_module_add_module(model, "encoder", tn_module_new_with_lists("Mine", first_input, NULL, NULL));
    int calls = 0;
    tn_module_register_forward_hook(part(model, "decoder.layers.0.multihead_attn"), count_call, &calls, NULL);
    tn_tensor *src = sequences(SOURCE), *tgt = sequences(TARGET);
    EXPECT_CLOSE(tn_nn_transformer_forward(model, src, tgt, NULL, NULL, NULL),
                 tn_nn_transformer_decoder_forward(part(model, "decoder"), tgt, src, NULL, NULL));
    EXPECT(calls == 2);
}

TEST(a_transformer_runs_on_the_meta_device) {
    tn_nn_transformer_options options = small();
    tn_module *model = tn_nn_transformer(WIDTH, HEADS, 1, 1, &options);
    tn_module_to_device(model, tn_meta());
    tn_tensor *x = tn_to_device(sequences(SOURCE), tn_meta());
    tn_nn_mask_options masks = {sizeof masks, .is_causal = true};
    masks.key_padding_mask = tn_empty(TN_DIMS(BATCH, SOURCE), TN_BOOL, tn_meta());
    EXPECT_DIMS(tn_shape(tn_nn_transformer_forward(model, x, x, &masks, &masks, &masks)), tn_shape(x));
}

TEST(bad_transformers_and_calls_are_refused) {
    tn_nn_transformer_options options = small(), negative = options;
    negative.dim_feedforward = -1;
    tn_module *model = placed(tn_nn_transformer(WIDTH, HEADS, 1, 1, &options)),
              *layer = part(model, "decoder.layers.0");
    EXPECT_REFUSED(tn_nn_transformer(WIDTH, 3, 1, 1, &options), "among 3 heads");
    EXPECT_REFUSED(tn_nn_transformer(WIDTH, HEADS, 1, 0, &options), "`num_decoder_layers`");
    EXPECT_REFUSED(tn_nn_transformer_encoder_layer(WIDTH, HEADS, &negative), "`dim_feedforward`");
    EXPECT_REFUSED(tn_nn_transformer_decoder(layer, 1025, NULL), "from 1 to 1024");
    EXPECT_ERROR(tn_nn_transformer_encoder(NULL, 1, NULL), TN_ERROR_HANDLE, "NULL");
    tn_tensor *x = sequences(SOURCE);
    EXPECT_ERROR(tn_forward(layer, x), TN_ERROR_ARGUMENT, "TransformerDecoderLayer: the input at index 1 is missing");
    EXPECT_ERROR(tn_nn_transformer_decoder_forward(part(model, "encoder"), x, x, NULL, NULL), TN_ERROR_ARGUMENT,
                 "at most 4");
    EXPECT_ERROR(tn_nn_transformer_forward(model, tn_narrow(x, 1, 0, 1), x, NULL, NULL, NULL), TN_ERROR_SHAPE,
                 "`key` must be [3, 2, 4]");
}
