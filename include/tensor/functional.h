/* The functions that networks are made of, as in torch.nn.functional.

   An options struct starts with its own size, so that it can grow. Get one from its _defaults function (in a binding,
   from _init), change what you need, and pass its address; NULL means the defaults. */
#ifndef TENSOR_FUNCTIONAL_H
#define TENSOR_FUNCTIONAL_H

#include <tensor/base.h>

/* ---- Activations. tn_tanh and tn_sigmoid are in <tensor/pointwise.h>. ---- */

TN_API tn_tensor *tn_relu(tn_tensor *input);
TN_API tn_status tn_relu_(tn_tensor *input);
TN_API tn_tensor *tn_leaky_relu(tn_tensor *input, double negative_slope);
TN_API tn_status tn_leaky_relu_(tn_tensor *input, double negative_slope);
TN_API tn_tensor *tn_elu(tn_tensor *input, double alpha);
TN_API tn_status tn_elu_(tn_tensor *input, double alpha);
TN_API tn_tensor *tn_silu(tn_tensor *input);
TN_API tn_status tn_silu_(tn_tensor *input);

typedef enum tn_gelu_form { TN_GELU_EXACT = 0, TN_GELU_TANH = 1 } tn_gelu_form;

TN_API tn_tensor *tn_gelu(tn_tensor *input);
TN_API tn_tensor *tn_gelu_with(tn_tensor *input, tn_gelu_form approximate);
/* log(1 + exp(beta * x)) / beta, or x where beta * x is over `threshold`. The plain form has 1 and 20. */
TN_API tn_tensor *tn_softplus(tn_tensor *input);
TN_API tn_tensor *tn_softplus_with(tn_tensor *input, double beta, double threshold);

TN_API tn_tensor *tn_softmax(tn_tensor *input, int64_t dim);
TN_API tn_tensor *tn_log_softmax(tn_tensor *input, int64_t dim);

/* In training, zeroes each element with probability p and scales the rest by 1 / (1 - p). Otherwise it gives another
   handle to `input`. */
TN_API tn_tensor *tn_dropout(tn_tensor *input, double p, bool training);

/* ---- Padding ---- */

typedef enum tn_pad_mode {
    TN_PAD_CONSTANT = 0,
    TN_PAD_REFLECT = 1, /* without repeating the edge, so by less than the size */
    TN_PAD_REPLICATE = 2,
    TN_PAD_CIRCULAR = 3 /* by at most the size */
} tn_pad_mode;

/* `pad` holds (before, after) for the last dimension, then for the one before it, and so on. A negative amount crops.
   `value` is 0 unless the mode is constant. */
TN_API tn_tensor *tn_pad(tn_tensor *input, tn_dims pad, tn_pad_mode mode, double value);

/* ---- Linear maps ---- */

/* input @ weight^T + bias, for a weight of [out, in] and an input of [..., in]. `bias` may be NULL. */
TN_API tn_tensor *tn_linear(tn_tensor *input, tn_tensor *weight, tn_tensor *bias);

/* Each list holds one value for every spatial dimension, or one for them all. */
typedef struct tn_conv_options {
    size_t size;
    tn_dims stride;   /* 1 */
    tn_dims padding;  /* 0 */
    tn_dims dilation; /* 1 */
    int64_t groups;   /* 1 */
} tn_conv_options;

TN_API void tn_conv_options_init(tn_conv_options *options, size_t size);
static inline tn_conv_options tn_conv_defaults(void) {
    tn_conv_options options;
    tn_conv_options_init(&options, sizeof options);
    return options;
}

/* `input` is [N, C, H, W] or [C, H, W], `weight` is [out, C / groups, height, width], and `bias` is [out] or NULL.
   The result is channels-last if the input or the weight is, and that is the faster layout. */
TN_API tn_tensor *tn_conv2d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride, int64_t padding);
TN_API tn_tensor *tn_conv2d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, const tn_conv_options *options);

/* ---- Pooling ---- */

typedef struct tn_max_pool_options {
    size_t size;
    tn_dims stride;   /* TN_NO_DIMS, which means the kernel's size */
    tn_dims padding;  /* 0; at most half the kernel's size */
    tn_dims dilation; /* 1 */
    bool ceil_mode;   /* false; with true, a last window may hang over the edge */
    uint8_t reserved[7];
} tn_max_pool_options;

TN_API void tn_max_pool_options_init(tn_max_pool_options *options, size_t size);
static inline tn_max_pool_options tn_max_pool_defaults(void) {
    tn_max_pool_options options;
    tn_max_pool_options_init(&options, sizeof options);
    return options;
}

/* `input` is [N, C, H, W] or [C, H, W]. The plain form has square windows that lie side by side. NaN wins. */
TN_API tn_tensor *tn_max_pool2d(tn_tensor *input, int64_t kernel_size);
TN_API tn_tensor *tn_max_pool2d_with(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options);
/* An index is row * W + column. Either pointer may be NULL. */
TN_API tn_status tn_max_pool2d_with_indices(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options,
                                            tn_tensor **output, tn_tensor **indices);

/* ---- Losses ---- */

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
