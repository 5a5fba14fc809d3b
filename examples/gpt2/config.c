/* Checks each key of a configuration, and refuses by name the options that the model lacks. */
#include "config.h"

#include <string.h>

enum { LARGEST_SIZE = 1 << 24, MOST_LAYERS = 1024 };

struct reader {
    const json_t *json;
    const char *source;
};

static const json_t *value_of(struct reader reader, const char *key) {
    const json_t *value = json_object_get(reader.json, key);
    return json_is_null(value) ? NULL : value;
}

/* `alias` is NULL, or the name that the key has in other families, which transformers prefers. */
static int64_t size(struct reader reader, const char *key, const char *alias, int64_t usual, int most) {
    if (alias && value_of(reader, alias))
        key = alias;
    const json_t *value = value_of(reader, key);
    if (!value)
        return usual;
    if (json_integer_value(value) >= 1 && json_integer_value(value) <= most)
        return json_integer_value(value);
    tn_error_set(TN_ERROR_USER, "%s: %s must be a whole number from 1 to %d", reader.source, key, most);
    return usual;
}

static double fraction(struct reader reader, const char *key, double usual) {
    const json_t *value = value_of(reader, key);
    if (value && (!json_is_number(value) || json_number_value(value) < 0 || json_number_value(value) > 1))
        tn_error_set(TN_ERROR_USER, "%s: %s must be a number from 0 to 1", reader.source, key);
    return value ? json_number_value(value) : usual;
}

static bool flag(struct reader reader, const char *key, bool usual) {
    const json_t *value = value_of(reader, key);
    if (value && !json_is_boolean(value))
        tn_error_set(TN_ERROR_USER, "%s: %s must be true or false", reader.source, key);
    return value ? json_is_true(value) : usual;
}

static const char *name(struct reader reader, const char *key, const char *usual) {
    const json_t *value = value_of(reader, key);
    if (value && !json_is_string(value))
        tn_error_set(TN_ERROR_USER, "%s: %s must be a string", reader.source, key);
    return json_is_string(value) ? json_string_value(value) : usual;
}

static tn_module *gelu_tanh(void) {
    return tn_nn_gelu_with(TN_GELU_TANH);
}

static void read_activation(struct reader reader, struct config *config) {
    static const struct {
        const char *name;
        tn_module *(*make)(void);
    } known[] = {{"gelu_new", gelu_tanh}, {"gelu_fast", gelu_tanh}, {"gelu_pytorch_tanh", gelu_tanh},
                 {"gelu", tn_nn_gelu},    {"relu", tn_nn_relu},     {"silu", tn_nn_silu},
                 {"swish", tn_nn_silu},   {"mish", tn_nn_mish},     {"tanh", tn_nn_tanh}};
    const char *wanted = name(reader, "activation_function", "gelu_new");
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (strcmp(wanted, known[i].name) == 0)
            config->new_activation = known[i].make;
    }
    if (!config->new_activation)
        tn_error_set(TN_ERROR_UNSUPPORTED, "%s: activation_function \"%s\" is not supported", reader.source, wanted);
}

static void refuse_unsupported(struct reader reader) {
    const char *type = name(reader, "model_type", "gpt2");
    if (strcmp(type, "gpt2") != 0)
        tn_error_set(TN_ERROR_UNSUPPORTED, "%s: model_type is \"%s\", not \"gpt2\"", reader.source, type);
    const char *const keys[] = {"add_cross_attention", "pruned_heads", "quantization_config"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        const json_t *value = value_of(reader, keys[i]);
        if (json_is_true(value) || json_object_size(value) > 0)
            tn_error_set(TN_ERROR_UNSUPPORTED, "%s: %s is not supported", reader.source, keys[i]);
    }
}

/* reorder_and_upcast_attn needs no code: attention always takes its scores in float32. */
struct config config_from_json(const json_t *json, const char *source) {
    struct reader reader = {json, source};
    refuse_unsupported(reader);
    const json_t *bos = json_object_get(json, "bos_token_id");
    struct config config = {
        .vocab_size = size(reader, "vocab_size", NULL, 50257, LARGEST_SIZE),
        .n_positions = size(reader, "n_positions", "max_position_embeddings", 1024, LARGEST_SIZE),
        .n_embd = size(reader, "n_embd", "hidden_size", 768, LARGEST_SIZE),
        .n_layer = size(reader, "n_layer", "num_hidden_layers", 12, MOST_LAYERS),
        .n_head = size(reader, "n_head", "num_attention_heads", 12, LARGEST_SIZE),
        .bos_token_id = json_is_integer(bos) ? json_integer_value(bos)
                        : bos                ? -1
                                             : 50256,
        .embd_pdrop = fraction(reader, "embd_pdrop", 0.1),
        .attn_pdrop = fraction(reader, "attn_pdrop", 0.1),
        .resid_pdrop = fraction(reader, "resid_pdrop", 0.1),
        .layer_norm_epsilon = fraction(reader, "layer_norm_epsilon", 1e-5),
        .initializer_range = fraction(reader, "initializer_range", 0.02),
        .scale_attn_weights = flag(reader, "scale_attn_weights", true),
        .scale_attn_by_inverse_layer_idx = flag(reader, "scale_attn_by_inverse_layer_idx", false),
        .tie_word_embeddings = flag(reader, "tie_word_embeddings", true),
    };
    config.n_inner = size(reader, "n_inner", NULL, 4 * config.n_embd, LARGEST_SIZE);
    read_activation(reader, &config);
    if (config.n_embd % config.n_head != 0)
        tn_error_set(TN_ERROR_USER, "%s: the width, n_embd = %lld, must be a multiple of n_head = %lld", source,
                     (long long)config.n_embd, (long long)config.n_head);
    return config;
}

void config_check_tokens(const struct config *config, tn_tensor *tokens) {
    int64_t largest = tn_numel(tokens) > 0 ? tn_item_int(tn_max(tokens)) : 0;
    if (largest >= config->vocab_size)
        tn_error_set(TN_ERROR_USER, "the text has token %lld, but the vocab_size in config.json is %lld",
                     (long long)largest, (long long)config->vocab_size);
}
