/* Losses. Each takes its tensors, then the reduction, then anything else. The 16-bit reals are computed in float32.
   A GPU reports a bad class or value at the next wait. */
#ifndef TENSOR_LOSS_H
#define TENSOR_LOSS_H

#include <tensor/base.h>

typedef enum tn_reduction {
    TN_REDUCE_NONE = 0,
    TN_REDUCE_MEAN = 1,
    TN_REDUCE_SUM = 2,
    TN_REDUCE_BATCH_MEAN = 3 /* for tn_kl_div alone: the sum over the size of dimension 0 */
} tn_reduction;

/* ---- Regression. The input and the target broadcast. ---- */

TN_API tn_tensor *tn_mse_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction);
TN_API tn_tensor *tn_l1_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction);
/* Half the squared error up to `delta`, and a straight line beyond. PyTorch's default is 1. */
TN_API tn_tensor *tn_huber_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction, double delta);
/* That over its width, so that the line has a slope of 1. A width of 0 gives the L1 loss. */
TN_API tn_tensor *tn_smooth_l1_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction, double beta);

typedef struct tn_poisson_nll_options {
    size_t size;
    double eps;     /* 1e-8; added to a rate before its logarithm is taken */
    bool log_input; /* true: the input is the logarithm of the rate */
    bool full;      /* false; with true, adds Stirling's approximation to log(target!) */
    uint8_t reserved[6];
} tn_poisson_nll_options;

TN_API void tn_poisson_nll_options_init(tn_poisson_nll_options *options, size_t size);
static inline tn_poisson_nll_options tn_poisson_nll_defaults(void) {
    tn_poisson_nll_options options;
    tn_poisson_nll_options_init(&options, sizeof options);
    return options;
}

TN_API tn_tensor *tn_poisson_nll_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction);
TN_API tn_tensor *tn_poisson_nll_loss_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction,
                                           const tn_poisson_nll_options *options);

/* `input` holds means. `variance` has its shape without the last dimension, or else broadcasts to it, and counts as at
   least `eps` (1e-6). A negative one is an error. `full` adds log(2 pi) / 2. */
TN_API tn_tensor *tn_gaussian_nll_loss(tn_tensor *input, tn_tensor *target, tn_tensor *variance,
                                       tn_reduction reduction);
TN_API tn_tensor *tn_gaussian_nll_loss_with(tn_tensor *input, tn_tensor *target, tn_tensor *variance,
                                            tn_reduction reduction, bool full, double eps);

/* ---- One class of many ---- */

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

/* The same for an input of log-probabilities and a target of classes. The mean is over the weights that count. */
TN_API tn_tensor *tn_nll_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction);
TN_API tn_tensor *tn_nll_loss_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction, tn_tensor *weight,
                                   int64_t ignore_index);

/* `input` holds log-probabilities, and `target` probabilities or their logarithms. The divergence of the textbooks is
   TN_REDUCE_BATCH_MEAN. */
TN_API tn_tensor *tn_kl_div(tn_tensor *input, tn_tensor *target, tn_reduction reduction, bool log_target);

typedef struct tn_multi_margin_options {
    size_t size;
    int64_t p;         /* 1; or 2, to square each term */
    double margin;     /* 1 */
    tn_tensor *weight; /* NULL; or [C], a weight for each class */
} tn_multi_margin_options;

TN_API void tn_multi_margin_options_init(tn_multi_margin_options *options, size_t size);
static inline tn_multi_margin_options tn_multi_margin_defaults(void) {
    tn_multi_margin_options options;
    tn_multi_margin_options_init(&options, sizeof options);
    return options;
}

/* The mean over the classes of max(0, margin + score - the target's score), leaving out the target's own term.
   `input` is [N, C] or [C]. */
TN_API tn_tensor *tn_multi_margin_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction);
TN_API tn_tensor *tn_multi_margin_loss_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction,
                                            const tn_multi_margin_options *options);

/* ---- Yes or no. The target has the input's shape; a weight broadcasts to it, or is NULL. ---- */

/* Both hold probabilities. It is an error if one is not from 0 to 1. */
TN_API tn_tensor *tn_binary_cross_entropy(tn_tensor *input, tn_tensor *target, tn_reduction reduction);
TN_API tn_tensor *tn_binary_cross_entropy_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction,
                                               tn_tensor *weight);
/* The same for logits, which is more accurate. `pos_weight` scales the term for yes. */
TN_API tn_tensor *tn_binary_cross_entropy_with_logits(tn_tensor *input, tn_tensor *target, tn_reduction reduction);
TN_API tn_tensor *tn_binary_cross_entropy_with_logits_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction,
                                                           tn_tensor *weight, tn_tensor *pos_weight);
/* The mean of that over the last dimension. */
TN_API tn_tensor *tn_multilabel_soft_margin_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction);
TN_API tn_tensor *tn_multilabel_soft_margin_loss_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction,
                                                      tn_tensor *weight);
/* log(1 + exp(-target * input)), for targets of 1 and -1. */
TN_API tn_tensor *tn_soft_margin_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction);
/* The sum of max(0, 1 + wrong score - right score) over such pairs, divided by C. Each row of the int64 target lists
   the right classes, up to the first -1. */
TN_API tn_tensor *tn_multilabel_margin_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction);

/* ---- Pairs and triplets. A target is 1 or -1. ---- */

/* max(0, margin - target * (input1 - input2)). PyTorch's default margin is 0. */
TN_API tn_tensor *tn_margin_ranking_loss(tn_tensor *input1, tn_tensor *input2, tn_tensor *target,
                                         tn_reduction reduction, double margin);
/* A distance itself for 1, and max(0, margin - distance) for -1. PyTorch's default margin is 1. */
TN_API tn_tensor *tn_hinge_embedding_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction, double margin);
/* For the cosine between rows: 1 - cosine for 1, and max(0, cosine - margin) for -1. PyTorch's default margin is 0. */
TN_API tn_tensor *tn_cosine_embedding_loss(tn_tensor *input1, tn_tensor *input2, tn_tensor *target,
                                           tn_reduction reduction, double margin);

typedef tn_tensor *(*tn_distance_function)(tn_tensor *a, tn_tensor *b, void *data);

typedef struct tn_triplet_margin_options {
    size_t size;
    double margin; /* 1 */
    double p, eps; /* 2 and 1e-6, for tn_pairwise_distance */
    tn_distance_function
        distance; /* NULL; or a function to call in place of that, with `data`, before the loss returns */
    void *data;
    bool swap; /* false; with true, the negative's distance is to the nearer of the other two */
    uint8_t reserved[7];
} tn_triplet_margin_options;

TN_API void tn_triplet_margin_options_init(tn_triplet_margin_options *options, size_t size);
static inline tn_triplet_margin_options tn_triplet_margin_defaults(void) {
    tn_triplet_margin_options options;
    tn_triplet_margin_options_init(&options, sizeof options);
    return options;
}

/* max(0, margin + distance(anchor, positive) - distance(anchor, negative)). */
TN_API tn_tensor *tn_triplet_margin_loss(tn_tensor *anchor, tn_tensor *positive, tn_tensor *negative,
                                         tn_reduction reduction);
TN_API tn_tensor *tn_triplet_margin_loss_with(tn_tensor *anchor, tn_tensor *positive, tn_tensor *negative,
                                              tn_reduction reduction, const tn_triplet_margin_options *options);

/* ---- Sequences ---- */

/* Connectionist temporal classification. `log_probs` is [T, N, C] or [T, C], and must come from tn_log_softmax: as in
   PyTorch, its gradient is right only once it has passed through that. There is no second derivative.
   `targets` is [N, S], padded, or a vector of all the targets end to end. The lengths are integers of [N], on any
   device; for a vector of targets they are read on the host. The mean first divides each loss by its target's length.
   A target that does not fit its input has an infinite loss and NaN gradients, or with `zero_infinity` zeros. The plain
   form has a blank of 0. */
TN_API tn_tensor *tn_ctc_loss(tn_tensor *log_probs, tn_tensor *targets, tn_tensor *input_lengths,
                              tn_tensor *target_lengths, tn_reduction reduction);
TN_API tn_tensor *tn_ctc_loss_with(tn_tensor *log_probs, tn_tensor *targets, tn_tensor *input_lengths,
                                   tn_tensor *target_lengths, tn_reduction reduction, int64_t blank,
                                   bool zero_infinity);

#endif
