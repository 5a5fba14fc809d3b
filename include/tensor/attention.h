/* Attention. */
#ifndef TENSOR_ATTENTION_H
#define TENSOR_ATTENTION_H

#include <tensor/base.h>

typedef struct tn_attention_options {
    size_t size;
    double dropout_p; /* 0 */
    double scale;     /* NaN, which means 1 / sqrt(E) */
    bool is_causal;   /* false */
    bool enable_gqa;  /* false; lets neighbouring heads of `query` (dimension -3) share one of `key` and of `value` */
    uint8_t reserved[6];
} tn_attention_options;

TN_API void tn_attention_options_init(tn_attention_options *options, size_t size);
static inline tn_attention_options tn_attention_defaults(void) {
    tn_attention_options options;
    tn_attention_options_init(&options, sizeof options);
    return options;
}

/* dropout(softmax(query @ key^T * scale + attn_mask)) @ value.

   `query` is [..., L, E], `key` is [..., S, E] and `value` is [..., S, Ev], of one real dtype, and their leading
   dimensions broadcast. The result is [..., L, Ev]. Views are read in place.

   `attn_mask` is NULL, or broadcasts to [..., L, S]. A bool mask is true where a query may see a key. A mask of float32
   or of the query's dtype is added to the scores, and has a gradient. With `is_causal`, query i sees only keys 0 to i,
   so leave it false for one new query against a cache. A query that sees no key gives zeros.

   Dropout applies whenever `dropout_p` is above 0, and draws from the default generator.

   The L x S scores are never stored, except by a backward pass with `create_graph`.

   Two things hold here for all arguments, and in PyTorch only for those that its fused kernel takes: a mask may be
   given with `is_causal`, and the result's dimensions lie in memory in the order of the query's. */
TN_API tn_tensor *tn_scaled_dot_product_attention(tn_tensor *query, tn_tensor *key, tn_tensor *value,
                                                  tn_tensor *attn_mask, double dropout_p, bool is_causal);
TN_API tn_tensor *tn_scaled_dot_product_attention_with(tn_tensor *query, tn_tensor *key, tn_tensor *value,
                                                       tn_tensor *attn_mask, const tn_attention_options *options);

#endif
