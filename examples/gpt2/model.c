/* The network. A module that needs a cache takes it as a second input, which is NULL in training. */
#include "model.h"

#include <math.h>

static tn_tensor *run(tn_module *self, const char *child, tn_tensor *x) {
    return tn_forward(tn_module_get_submodule(self, child), x);
}

static tn_tensor *run_cached(tn_module *module, tn_tensor *x, tn_tensor *cache) {
    return tn_list_get(tn_module_forward(module, TN_LIST(x, cache)), 0);
}

/* The meta device keeps shapes alone, so no time goes into weights that a file will replace. */
static tn_tensor *placeholder(tn_dims shape) {
    return tn_empty(shape, TN_FLOAT32, tn_meta());
}

/* ---- Linear layers. GPT-2's own, "Conv1D", store their weights as [in, out]; the head's is [out, in]. ---- */

static tn_tensor *conv1d_forward(tn_module *self, tn_tensor *x, void *data) {
    (void)data;
    return tn_linear(x, tn_t(tn_module_get_parameter(self, "weight")), tn_module_get_parameter(self, "bias"));
}

static tn_module *conv1d(int64_t inputs, int64_t outputs) {
    tn_module *self = tn_module_new("Conv1D", conv1d_forward, NULL, NULL);
    tn_module_register_parameter(self, "weight", placeholder(TN_DIMS(inputs, outputs)));
    tn_module_register_parameter(self, "bias", placeholder(TN_DIMS(outputs)));
    return self;
}

static tn_tensor *head_forward(tn_module *self, tn_tensor *x, void *data) {
    (void)data;
    return tn_linear(x, tn_module_get_parameter(self, "weight"), NULL);
}

static tn_module *head(tn_tensor *weight) {
    tn_module *self = tn_module_new("Head", head_forward, NULL, NULL);
    tn_module_register_parameter(self, "weight", weight);
    return self;
}

/* ---- Attention ---- */

struct attention {
    int64_t heads;
    double scale, dropout;
};

static tn_list *attention_forward(tn_module *self, tn_list *inputs, void *data) {
    const struct attention *settings = data;
    tn_tensor *x = tn_list_get(inputs, 0), *cache = tn_list_get(inputs, 1);
    int64_t length = tn_size(x, 1);

    /* [batch, length, 3 * width] becomes [3, batch, heads, length, width / heads], without a copy. */
    tn_tensor *projected = tn_unflatten(run(self, "c_attn", x), -1, TN_DIMS(3, settings->heads, -1));
    projected = tn_permute(projected, TN_DIMS(2, 0, 3, 1, 4));
    tn_list *parts = tn_unbind(projected, 0);
    tn_tensor *query = tn_list_get(parts, 0), *key = tn_list_get(parts, 1), *value = tn_list_get(parts, 2);
    if (cache) {
        tn_copy_(tn_narrow(cache, -2, -length, length), tn_narrow(projected, 0, 1, 2));
        key = tn_select(cache, 0, 0);
        value = tn_select(cache, 0, 1);
    }

    tn_attention_options options = tn_attention_defaults();
    options.scale = settings->scale;
    options.dropout_p = tn_module_is_training(self) ? settings->dropout : 0;
    options.is_causal = length > 1; /* one new token sees the whole cache */
    tn_tensor *mixed = tn_scaled_dot_product_attention_with(query, key, value, NULL, &options);
    mixed = tn_flatten(tn_transpose(mixed, 1, 2), 2, 3);
    return TN_LIST(run(self, "resid_dropout", run(self, "c_proj", mixed)));
}

static tn_module *attention(const struct config *config, int64_t layer) {
    struct attention settings = {config->n_head, 1, config->attn_pdrop};
    if (config->scale_attn_weights)
        settings.scale = sqrt((double)config->n_head / (double)config->n_embd);
    if (config->scale_attn_by_inverse_layer_idx)
        settings.scale /= (double)(layer + 1);
    tn_module *self = tn_module_new_with_lists("GPT2Attention", attention_forward, NULL, NULL);
    tn_module_set_settings(self, &settings, sizeof settings);
    tn_module_add_module(self, "c_attn", conv1d(config->n_embd, 3 * config->n_embd));
    tn_module_add_module(self, "c_proj", conv1d(config->n_embd, config->n_embd));
    tn_module_add_module(self, "resid_dropout", tn_nn_dropout(config->resid_pdrop));
    return self;
}

/* ---- Blocks ---- */

static tn_module *layer_norm(const struct config *config) {
    return tn_nn_layer_norm_with(TN_DIMS(config->n_embd), config->layer_norm_epsilon, true, true);
}

static tn_module *mlp(const struct config *config) {
    tn_module *self = tn_nn_sequential();
    tn_module_add_module(self, "c_fc", conv1d(config->n_embd, config->n_inner));
    tn_module_add_module(self, "act", config->new_activation());
    tn_module_add_module(self, "c_proj", conv1d(config->n_inner, config->n_embd));
    tn_module_add_module(self, "dropout", tn_nn_dropout(config->resid_pdrop));
    return self;
}

static tn_list *block_forward(tn_module *self, tn_list *inputs, void *data) {
    (void)data;
    tn_tensor *x = tn_list_get(inputs, 0), *cache = tn_list_get(inputs, 1);
    x = tn_add(x, run_cached(tn_module_get_submodule(self, "attn"), run(self, "ln_1", x), cache));
    return TN_LIST(tn_add(x, run(self, "mlp", run(self, "ln_2", x))));
}

static tn_module *block(const struct config *config, int64_t layer) {
    tn_module *self = tn_module_new_with_lists("GPT2Block", block_forward, NULL, NULL);
    tn_module_add_module(self, "ln_1", layer_norm(config));
    tn_module_add_module(self, "attn", attention(config, layer));
    tn_module_add_module(self, "ln_2", layer_norm(config));
    tn_module_add_module(self, "mlp", mlp(config));
    return self;
}

/* ---- The whole model ---- */

static tn_list *transformer_forward(tn_module *self, tn_list *inputs, void *data) {
    (void)data;
    tn_tensor *tokens = tn_list_get(inputs, 0), *cache = tn_list_get(inputs, 1);
    int64_t length = tn_size(tokens, 1), end = cache ? tn_size(cache, -2) : length;
    tn_tensor *positions = tn_arange(end - length, end, 1, TN_INT64, tn_tensor_device(tokens));
    tn_tensor *x = run(self, "drop", tn_add(run(self, "wte", tokens), run(self, "wpe", positions)));
    tn_module *blocks = tn_module_get_submodule(self, "h");
    for (int64_t i = 0; i < tn_module_child_count(blocks); i++) {
        tn_scope layer = tn_scope_begin();
        tn_assign(x, run_cached(tn_module_child(blocks, i), x, cache ? tn_select(cache, 0, i) : NULL));
        tn_scope_end(layer);
    }
    return TN_LIST(run(self, "ln_f", x));
}

static tn_module *embedding(int64_t rows, int64_t width) {
    return tn_nn_embedding_from_pretrained(placeholder(TN_DIMS(rows, width)), false, NULL);
}

static tn_module *transformer(const struct config *config) {
    tn_module *blocks = tn_nn_module_list();
    for (int64_t layer = 0; layer < config->n_layer; layer++)
        tn_module_append(blocks, block(config, layer));
    tn_module *self = tn_module_new_with_lists("GPT2Model", transformer_forward, NULL, NULL);
    tn_module_add_module(self, "wte", embedding(config->vocab_size, config->n_embd));
    tn_module_add_module(self, "wpe", embedding(config->n_positions, config->n_embd));
    tn_module_add_module(self, "drop", tn_nn_dropout(config->embd_pdrop));
    tn_module_add_module(self, "h", blocks);
    tn_module_add_module(self, "ln_f", layer_norm(config));
    return self;
}

static tn_tensor *model_forward(tn_module *self, tn_tensor *tokens, void *data) {
    (void)data;
    return run(self, "lm_head", run_cached(tn_module_get_submodule(self, "transformer"), tokens, NULL));
}

tn_tensor *model_predict(tn_module *model, tn_tensor *tokens, tn_tensor *cache) {
    tn_tensor *states = run_cached(tn_module_get_submodule(model, "transformer"), tokens, cache);
    return run(model, "lm_head", tn_select(states, 1, -1));
}

tn_module *model_new(const struct config *config) {
    if (tn_error())
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_module *self = tn_module_new("GPT2LMHeadModel", model_forward, NULL, NULL);
    tn_module_add_module(self, "transformer", transformer(config));
    tn_tensor *table = tn_module_get_parameter(self, "transformer.wte.weight");
    tn_module_add_module(self, "lm_head", head(config->tie_word_embeddings ? table : placeholder(tn_shape(table))));
    return tn_scope_end_with(scope, self);
}
