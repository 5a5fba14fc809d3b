/* Convolutions. */
#ifndef TENSOR_CONV_H
#define TENSOR_CONV_H

#include <tensor/base.h>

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

#endif
