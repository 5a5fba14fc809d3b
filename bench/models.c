/* The networks that the workloads run, written as a user would write them. */
#include "models.h"

/* Runs the child of that name. */
static tn_tensor *run(tn_module *parent, const char *name, tn_tensor *x) {
    return tn_forward(tn_module_get_submodule(parent, name), x);
}

/* ---- Small networks ---- */

tn_module *perceptron(tn_dims widths) {
    tn_module *model = tn_nn_sequential();
    for (int64_t i = 1; i < widths.count; i++) {
        if (i > 1)
            tn_module_append(model, tn_nn_relu());
        tn_module_append(model, tn_nn_linear(widths.at[i - 1], widths.at[i], true));
    }
    return model;
}

tn_module *small_cnn(void) {
    return TN_SEQUENTIAL(tn_nn_conv2d(1, 32, 3, 1, 1, true), tn_nn_relu(), tn_nn_max_pool2d(2),
                         tn_nn_conv2d(32, 64, 3, 1, 1, true), tn_nn_relu(), tn_nn_max_pool2d(2), tn_nn_flatten(),
                         perceptron(TN_DIMS(3136, 128, 10)));
}

static tn_tensor *classify_last_step(tn_module *self, tn_tensor *x, void *unused) {
    (void)unused;
    tn_tensor *states;
    tn_nn_lstm_forward(tn_module_get_submodule(self, "lstm"), x, NULL, NULL, &states, NULL, NULL);
    return run(self, "head", tn_select(states, 1, -1));
}

tn_module *lstm_classifier(void) {
    tn_nn_rnn_options options = tn_nn_rnn_defaults();
    options.num_layers = 2;
    options.batch_first = true;
    tn_module *model = tn_module_new("LstmClassifier", classify_last_step, NULL, NULL);
    tn_module_add_module(model, "lstm", tn_nn_lstm(128, 256, &options));
    tn_module_add_module(model, "head", tn_nn_linear(256, 10, true));
    return model;
}

/* ---- ResNet ---- */

static tn_module *normed_conv(int64_t before, int64_t after, int64_t size, int64_t stride) {
    return TN_SEQUENTIAL(tn_nn_conv2d(before, after, size, stride, size / 2, false), tn_nn_batch_norm2d(after));
}

static tn_tensor *residual_forward(tn_module *self, tn_tensor *x, void *unused) {
    (void)unused;
    tn_tensor *change = run(self, "body", x);
    return tn_relu(tn_add(change, run(self, "skip", x)));
}

static tn_module *residual(int64_t before, int64_t after, int64_t stride) {
    tn_module *block = tn_module_new("Residual", residual_forward, NULL, NULL);
    tn_module_add_module(
        block, "body",
        TN_SEQUENTIAL(normed_conv(before, after, 3, stride), tn_nn_relu(), normed_conv(after, after, 3, 1)));
    tn_module_add_module(block, "skip", stride > 1 ? normed_conv(before, after, 1, stride) : tn_nn_identity());
    return block;
}

tn_module *resnet18(int64_t width, int64_t classes) {
    tn_max_pool_options pooling = tn_max_pool_defaults();
    pooling.stride = TN_DIMS(2);
    pooling.padding = TN_DIMS(1);
    tn_module *model =
        TN_SEQUENTIAL(normed_conv(3, width, 7, 2), tn_nn_relu(), tn_nn_max_pool2d_with(TN_DIMS(3), &pooling));
    for (int stage = 0; stage < 4; stage++) {
        int64_t growth = stage > 0 ? 2 : 1;
        tn_module_append(model, residual(width, growth * width, growth));
        width *= growth;
        tn_module_append(model, residual(width, width, 1));
    }
    tn_module_append(model, tn_nn_adaptive_avg_pool2d(TN_DIMS(1)));
    tn_module_append(model, tn_nn_flatten());
    tn_module_append(model, tn_nn_linear(width, classes, true));
    return model;
}

/* ---- GPT ---- */

const struct gpt_shape gpt2_shape = {50257, 1024, 768, 12, 12};

/* Stores a new key or value, and gives all of them so far. */
static tn_tensor *remember(tn_tensor *cache, tn_tensor *latest, int64_t position) {
    tn_copy_(tn_narrow(cache, 2, position, 1), latest);
    return tn_narrow(cache, 2, 0, position + 1);
}

static tn_tensor *attend(tn_module *block, tn_tensor *x, int64_t heads, tn_tensor *cache, int64_t position) {
    tn_dims shape = tn_shape(x);
    tn_tensor *joined = tn_view(run(block, "qkv", x), TN_DIMS(shape.at[0], shape.at[1], 3, heads, -1));
    tn_list *parts = tn_unbind(tn_permute(joined, TN_DIMS(2, 0, 3, 1, 4)), 0);
    tn_tensor *query = tn_list_get(parts, 0), *key = tn_list_get(parts, 1), *value = tn_list_get(parts, 2);
    if (cache) {
        key = remember(tn_select(cache, 0, 0), key, position);
        value = remember(tn_select(cache, 0, 1), value, position);
    }
    tn_tensor *mixed = tn_scaled_dot_product_attention(query, key, value, NULL, 0, !cache);
    return run(block, "out", tn_reshape(tn_transpose(mixed, 1, 2), shape));
}

static tn_tensor *gpt_logits(tn_module *model, tn_tensor *tokens, tn_tensor *caches, int64_t position) {
    const struct gpt_shape *shape = tn_module_data(model);
    tn_tensor *places = tn_narrow(tn_module_get_parameter(model, "positions"), 0, position, tn_size(tokens, 1));
    tn_tensor *x = tn_add(run(model, "tokens", tokens), places);
    tn_module *blocks = tn_module_get_submodule(model, "blocks");
    for (int64_t i = 0; i < tn_module_child_count(blocks); i++) {
        tn_scope scope = tn_scope_begin();
        tn_module *block = tn_module_child(blocks, i);
        tn_tensor *cache = caches ? tn_select(caches, 0, i) : NULL;
        tn_tensor *y = tn_add(x, attend(block, run(block, "norm", x), shape->heads, cache, position));
        tn_assign(x, tn_add(y, run(block, "mlp", y)));
        tn_scope_end(scope);
    }
    return tn_flatten(run(model, "head", run(model, "norm", x)), 0, 1);
}

static tn_tensor *gpt_forward(tn_module *self, tn_tensor *tokens, void *unused) {
    (void)unused;
    return gpt_logits(self, tokens, NULL, 0);
}

tn_tensor *gpt_decode(tn_module *model, tn_tensor *token, tn_tensor *caches, int64_t position) {
    return gpt_logits(model, token, caches, position);
}

static tn_module *gpt_block(int64_t width) {
    tn_module *block = tn_nn_module_dict();
    tn_module_add_module(block, "norm", tn_nn_layer_norm(TN_DIMS(width)));
    tn_module_add_module(block, "qkv", tn_nn_linear(width, 3 * width, true));
    tn_module_add_module(block, "out", tn_nn_linear(width, width, true));
    tn_module_add_module(block, "mlp",
                         TN_SEQUENTIAL(tn_nn_layer_norm(TN_DIMS(width)), tn_nn_linear(width, 4 * width, true),
                                       tn_nn_gelu_with(TN_GELU_TANH), tn_nn_linear(4 * width, width, true)));
    return block;
}

static tn_tensor *embedding_table(int64_t rows, int64_t width) {
    tn_tensor *table = tn_empty(TN_DIMS(rows, width), TN_FLOAT32, tn_cpu());
    tn_init_normal_(table, 0, 0.02, NULL);
    return table;
}

tn_module *gpt(struct gpt_shape shape) {
    tn_module *model = tn_module_new("Gpt", gpt_forward, NULL, NULL), *blocks = tn_nn_module_list();
    tn_module_set_settings(model, &shape, sizeof shape);
    tn_module *tokens = tn_nn_embedding_from_pretrained(embedding_table(shape.vocabulary, shape.width), false, NULL);
    tn_module *head = tn_nn_linear(0, 0, false);
    tn_module_register_parameter(head, "weight", tn_module_get_parameter(tokens, "weight"));
    tn_module_add_module(model, "tokens", tokens);
    tn_module_add_module(model, "head", head);
    tn_module_register_parameter(model, "positions", embedding_table(shape.context, shape.width));
    for (int64_t i = 0; i < shape.layers; i++)
        tn_module_append(blocks, gpt_block(shape.width));
    tn_module_add_module(model, "blocks", blocks);
    tn_module_add_module(model, "norm", tn_nn_layer_norm(TN_DIMS(shape.width)));
    return model;
}
