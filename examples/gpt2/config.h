/* A model's config.json. */
#ifndef GPT2_CONFIG_H
#define GPT2_CONFIG_H

#include "folder.h"

/* The fields have the names of the file's keys. */
struct config {
    int64_t vocab_size, n_positions, n_embd, n_layer, n_head, n_inner;
    int64_t bos_token_id; /* -1 if there is none */
    double embd_pdrop, attn_pdrop, resid_pdrop, layer_norm_epsilon, initializer_range;
    bool scale_attn_weights, scale_attn_by_inverse_layer_idx, tie_word_embeddings;
    tn_module *(*new_activation)(void); /* from activation_function */
};

/* A key that is missing or null has the default of transformers. Keys that do not bear on the model are ignored.
   `source` names the object in errors. */
struct config config_from_json(const json_t *json, const char *source);

/* It is an error if the model has no embedding for one of these tokens. */
void config_check_tokens(const struct config *config, tn_tensor *tokens);

#endif
