/* Losses. */
#ifndef TENSOR_LOSS_H
#define TENSOR_LOSS_H

#include <tensor/base.h>

typedef enum tn_reduction { TN_REDUCE_NONE = 0, TN_REDUCE_MEAN = 1, TN_REDUCE_SUM = 2 } tn_reduction;

TN_API tn_tensor *tn_mse_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction);

typedef struct tn_cross_entropy_options {
    size_t size;
    tn_tensor *weight;      /* NULL; or [C], a weight for each class */
    int64_t ignore_index;   /* -100; a target that adds nothing to the loss */
    double label_smoothing; /* 0 */
} tn_cross_entropy_options;

TN_API void tn_cross_entropy_options_init(tn_cross_entropy_options *options, size_t size);
static inline tn_cross_entropy_options tn_cross_entropy_defaults(void) {
    tn_cross_entropy_options options;
    tn_cross_entropy_options_init(&options, sizeof options);
    return options;
}

/* `input` holds logits, as [C], [N, C] or [N, C, ...]. `target` holds int64 (or uint8) classes, in that shape without
   C; or probabilities, in the very same shape. */
TN_API tn_tensor *tn_cross_entropy(tn_tensor *input, tn_tensor *target, tn_reduction reduction);
TN_API tn_tensor *tn_cross_entropy_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction,
                                        const tn_cross_entropy_options *options);

#endif
