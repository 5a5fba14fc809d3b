/* Multi-head attention and transformers, as modules. <tensor/layers.h> has the rules for all layers.

   A sequence is [length, batch, features], or with `batch_first` [batch, length, features], or without a batch
   [length, features]. Below, N is the batch's size, L the length of the queries, and S that of the keys. */
#ifndef TENSOR_TRANSFORMER_H
#define TENSOR_TRANSFORMER_H

#include <tensor/nn.h>

/* ---- Masks ----

   Which keys a query may not see. A bool mask is true where a key is hidden, which is the opposite of
   tn_scaled_dot_product_attention; a real one is added to the scores. A key is hidden if any of the three hides it.

   Two things differ from PyTorch. `is_causal` is no hint about `attn_mask`: it masks by itself, and is fastest alone.
   And a query that sees no key has weights of zero, never NaN. */

typedef struct tn_nn_mask_options {
    size_t size;
    tn_tensor *attn_mask;        /* NULL; [L, S], or [N * heads, L, S] */
    tn_tensor *key_padding_mask; /* NULL; [N, S], or without a batch [S] */
    bool is_causal;              /* false; with true, query i sees only keys 0 to i */
    uint8_t reserved[7];
} tn_nn_mask_options;

TN_API void tn_nn_mask_options_init(tn_nn_mask_options *options, size_t size);
static inline tn_nn_mask_options tn_nn_mask_defaults(void) {
    tn_nn_mask_options options;
    tn_nn_mask_options_init(&options, sizeof options);
    return options;
}

/* A causal `attn_mask` of [size, size]: -inf above the diagonal, and 0 elsewhere. TN_DTYPE_AUTO means float32. */
TN_API tn_tensor *tn_nn_square_subsequent_mask(int64_t size, tn_dtype dtype, tn_device device);

/* ---- Multi-head attention ---- */

typedef struct tn_nn_multihead_attention_options {
    size_t size;
    double dropout;     /* 0; in training, it applies to the weights */
    int64_t kdim;       /* TN_NONE, which means `embed_dim`: the features of a key */
    int64_t vdim;       /* the same, for a value */
    bool bias;          /* true */
    bool add_bias_kv;   /* false; with true, a learned key and value follow the others, and no mask hides them */
    bool add_zero_attn; /* false; the same, with a key and a value of zeros */
    bool batch_first;   /* false */
    uint8_t reserved[4];
} tn_nn_multihead_attention_options;

TN_API void tn_nn_multihead_attention_options_init(tn_nn_multihead_attention_options *options, size_t size);
static inline tn_nn_multihead_attention_options tn_nn_multihead_attention_defaults(void) {
    tn_nn_multihead_attention_options options;
    tn_nn_multihead_attention_options_init(&options, sizeof options);
    return options;
}

/* `num_heads` divides `embed_dim`. As a list, the layer maps
   [query, key, value, key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal] to [output, weights].
   There, as in PyTorch, the first two flags default to true, and `weights` is NULL if it is not needed. */
TN_API tn_module *tn_nn_multihead_attention(int64_t embed_dim, int64_t num_heads,
                                            const tn_nn_multihead_attention_options *options);
/* Runs on the fused op, which stores no scores. Arguments that are one tensor are projected by one product. */
TN_API tn_tensor *tn_nn_multihead_attention_forward(tn_module *layer, tn_tensor *query, tn_tensor *key,
                                                    tn_tensor *value, const tn_nn_mask_options *masks);
/* Also gives the weights after dropout: [N, heads, L, S], or their average over the heads, [N, L, S]. */
TN_API tn_status tn_nn_multihead_attention_forward_with_weights(tn_module *layer, tn_tensor *query, tn_tensor *key,
                                                                tn_tensor *value, const tn_nn_mask_options *masks,
                                                                bool average_attn_weights, tn_tensor **output,
                                                                tn_tensor **weights);

/* ---- Transformers ----

   They find their parts by PyTorch's names whenever they run, so tn_module_add_module can replace any part with a
   module that takes the same list. */

typedef struct tn_nn_transformer_options {
    size_t size;
    int64_t dim_feedforward; /* 2048 */
    double dropout;          /* 0.1 */
    tn_module *activation;   /* NULL, which means ReLU; or a module to add as the child "activation" */
    double layer_norm_eps;   /* 1e-5 */
    bool batch_first;        /* false */
    bool norm_first;         /* false; with true, each norm comes before its block instead of after the sum */
    bool bias;               /* true */
    uint8_t reserved[5];
} tn_nn_transformer_options;

TN_API void tn_nn_transformer_options_init(tn_nn_transformer_options *options, size_t size);
static inline tn_nn_transformer_options tn_nn_transformer_defaults(void) {
    tn_nn_transformer_options options;
    tn_nn_transformer_options_init(&options, sizeof options);
    return options;
}

TN_API tn_module *tn_nn_transformer_encoder_layer(int64_t d_model, int64_t nhead,
                                                  const tn_nn_transformer_options *options);
TN_API tn_module *tn_nn_transformer_decoder_layer(int64_t d_model, int64_t nhead,
                                                  const tn_nn_transformer_options *options);

/* Stacks of 1 to 1024 "layers", and then `norm`, which may be NULL. The layers are made by tn_module_clone, so all
   start with the same values. Padded positions get their computed values, which PyTorch's nested-tensor path would
   zero. */
TN_API tn_module *tn_nn_transformer_encoder(tn_module *encoder_layer, int64_t num_layers, tn_module *norm);
TN_API tn_module *tn_nn_transformer_decoder(tn_module *decoder_layer, int64_t num_layers, tn_module *norm);

/* An "encoder" and a "decoder", each of which ends in a layer norm. Every matrix starts from Xavier's uniform rule. */
TN_API tn_module *tn_nn_transformer(int64_t d_model, int64_t nhead, int64_t num_encoder_layers,
                                    int64_t num_decoder_layers, const tn_nn_transformer_options *options);

/* For a layer or a stack. The list is [src, mask, key_padding_mask, is_causal], so tn_forward works too. */
TN_API tn_tensor *tn_nn_transformer_encoder_forward(tn_module *encoder, tn_tensor *src,
                                                    const tn_nn_mask_options *masks);
/* For a layer or a stack. The list is [tgt, memory], and then the two masks, the two key padding masks and the two
   flags, with those of `tgt` first. */
TN_API tn_tensor *tn_nn_transformer_decoder_forward(tn_module *decoder, tn_tensor *tgt, tn_tensor *memory,
                                                    const tn_nn_mask_options *tgt_masks,
                                                    const tn_nn_mask_options *memory_masks);
/* The list is [src, tgt], and then three of each in the same way. */
TN_API tn_tensor *tn_nn_transformer_forward(tn_module *transformer, tn_tensor *src, tn_tensor *tgt,
                                            const tn_nn_mask_options *src_masks, const tn_nn_mask_options *tgt_masks,
                                            const tn_nn_mask_options *memory_masks);

#endif
