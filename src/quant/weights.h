/* Quantizing weights, whose dimension 0 is that of the outputs. */
#ifndef QUANT_WEIGHTS_H
#define QUANT_WEIGHTS_H

#include <tensor.h>

/* The members of tn_qconfig. */
struct weight_rule {
    int32_t max;
    bool per_channel, balance;
};

/* weight = values * scale; or if it is balanced, values * scale * column_scale + column_offset. The last two are
   [columns] and [1, columns]. All but the values have the weight's dtype. */
struct quantized_weight {
    tn_tensor *values, *scale, *column_scale, *column_offset;
};

/* Weights that have been quantized, so that those which are tied stay so. Empty when zeroed. */
struct weight_store {
    struct stored_weight *at;
    int64_t count, capacity;
};

bool is_balanced(struct weight_rule rule, tn_dims shape);
/* The handles belong to the innermost scope, which must outlast the store. `path` is for the message. */
struct quantized_weight quantize_weight(struct weight_store *store, tn_tensor *weight, struct weight_rule rule,
                                        const char *caller, const char *path);
void weight_store_free(const struct weight_store *store);
/* What quantize_weight's result stands for, without balancing, and with the gradient of the weight itself. */
tn_tensor *fake_quantize_weight(tn_tensor *weight, struct weight_rule rule);

#endif
