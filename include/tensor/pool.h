/* Pooling. */
#ifndef TENSOR_POOL_H
#define TENSOR_POOL_H

#include <tensor/base.h>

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

#endif
