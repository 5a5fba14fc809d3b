/* Pooling in one to three dimensions.

   An input is [N, C, ...] or [C, ...], where the dots are L, or H and W, or D, H and W. A list of settings holds one
   value for each of those axes, or one for them all. A plain form with an int for `kernel_size` has square windows
   that lie side by side. A channels-last batch of images gives a channels-last result, and volumes a contiguous one.

   An index is a position among those axes, flattened: row * W + column in an image. It names a window's first maximum,
   or its last NaN. Either of the pointers `output` and `indices` may be NULL. */
#ifndef TENSOR_POOL_H
#define TENSOR_POOL_H

#include <tensor/base.h>

/* ---- Sliding windows, for reals and integers ---- */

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

/* Unlike in PyTorch, it is an error if dilation leaves a window with only padding. */
TN_API tn_tensor *tn_max_pool1d(tn_tensor *input, int64_t kernel_size);
TN_API tn_tensor *tn_max_pool2d(tn_tensor *input, int64_t kernel_size);
TN_API tn_tensor *tn_max_pool3d(tn_tensor *input, int64_t kernel_size);
TN_API tn_tensor *tn_max_pool1d_with(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options);
TN_API tn_tensor *tn_max_pool2d_with(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options);
TN_API tn_tensor *tn_max_pool3d_with(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options);
TN_API tn_status tn_max_pool1d_with_indices(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options,
                                            tn_tensor **output, tn_tensor **indices);
TN_API tn_status tn_max_pool2d_with_indices(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options,
                                            tn_tensor **output, tn_tensor **indices);
TN_API tn_status tn_max_pool3d_with_indices(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options,
                                            tn_tensor **output, tn_tensor **indices);

typedef struct tn_avg_pool_options {
    size_t size;
    tn_dims stride;           /* TN_NO_DIMS, which means the kernel's size */
    tn_dims padding;          /* 0; at most half the kernel's size */
    int64_t divisor_override; /* TN_NONE; or what every sum is divided by */
    bool ceil_mode;           /* false; with true, a last window may hang over the edge, and that part never counts */
    bool count_include_pad;   /* true: the padding counts as zeros */
    uint8_t reserved[6];
} tn_avg_pool_options;

TN_API void tn_avg_pool_options_init(tn_avg_pool_options *options, size_t size);
static inline tn_avg_pool_options tn_avg_pool_defaults(void) {
    tn_avg_pool_options options;
    tn_avg_pool_options_init(&options, sizeof options);
    return options;
}

/* An average of integers rounds towards zero. Unlike in PyTorch, a volume may need its padding to fit a window. */
TN_API tn_tensor *tn_avg_pool1d(tn_tensor *input, int64_t kernel_size);
TN_API tn_tensor *tn_avg_pool2d(tn_tensor *input, int64_t kernel_size);
TN_API tn_tensor *tn_avg_pool3d(tn_tensor *input, int64_t kernel_size);
TN_API tn_tensor *tn_avg_pool1d_with(tn_tensor *input, tn_dims kernel_size, const tn_avg_pool_options *options);
TN_API tn_tensor *tn_avg_pool2d_with(tn_tensor *input, tn_dims kernel_size, const tn_avg_pool_options *options);
TN_API tn_tensor *tn_avg_pool3d_with(tn_tensor *input, tn_dims kernel_size, const tn_avg_pool_options *options);

/* (The sum of x^p)^(1/p) for p = `norm_type`; or for an infinite p, the largest or the least |x|. A window that hangs
   over the edge is scaled up to a whole one. Integers give float32. TN_NO_DIMS as `stride` is the kernel's size. */
TN_API tn_tensor *tn_lp_pool1d(tn_tensor *input, double norm_type, int64_t kernel_size);
TN_API tn_tensor *tn_lp_pool2d(tn_tensor *input, double norm_type, int64_t kernel_size);
TN_API tn_tensor *tn_lp_pool3d(tn_tensor *input, double norm_type, int64_t kernel_size);
TN_API tn_tensor *tn_lp_pool1d_with(tn_tensor *input, double norm_type, tn_dims kernel_size, tn_dims stride,
                                    bool ceil_mode);
TN_API tn_tensor *tn_lp_pool2d_with(tn_tensor *input, double norm_type, tn_dims kernel_size, tn_dims stride,
                                    bool ceil_mode);
TN_API tn_tensor *tn_lp_pool3d_with(tn_tensor *input, double norm_type, tn_dims kernel_size, tn_dims stride,
                                    bool ceil_mode);

/* ---- A given output size, for reals. In it, TN_NONE keeps the input's size. ---- */

/* Along an axis, window i runs from floor(i * size / output_size) up to ceil((i + 1) * size / output_size). An output
   size of 1 is global pooling. */
TN_API tn_tensor *tn_adaptive_avg_pool1d(tn_tensor *input, int64_t output_size);
TN_API tn_tensor *tn_adaptive_avg_pool2d(tn_tensor *input, tn_dims output_size);
TN_API tn_tensor *tn_adaptive_avg_pool3d(tn_tensor *input, tn_dims output_size);
TN_API tn_tensor *tn_adaptive_max_pool1d(tn_tensor *input, int64_t output_size);
TN_API tn_tensor *tn_adaptive_max_pool2d(tn_tensor *input, tn_dims output_size);
TN_API tn_tensor *tn_adaptive_max_pool3d(tn_tensor *input, tn_dims output_size);
TN_API tn_status tn_adaptive_max_pool1d_with_indices(tn_tensor *input, int64_t output_size, tn_tensor **output,
                                                     tn_tensor **indices);
TN_API tn_status tn_adaptive_max_pool2d_with_indices(tn_tensor *input, tn_dims output_size, tn_tensor **output,
                                                     tn_tensor **indices);
TN_API tn_status tn_adaptive_max_pool3d_with_indices(tn_tensor *input, tn_dims output_size, tn_tensor **output,
                                                     tn_tensor **indices);

/* Graham's fractional max pooling, whose windows start at random places. It gives a contiguous result.
   `random_samples` is [N, C, axes] in [0, 1), with the input's dtype, and for images in the order (W, H). With NULL,
   and in the plain form, they come from the default generator. */
TN_API tn_tensor *tn_fractional_max_pool2d(tn_tensor *input, tn_dims kernel_size, tn_dims output_size);
TN_API tn_tensor *tn_fractional_max_pool3d(tn_tensor *input, tn_dims kernel_size, tn_dims output_size);
TN_API tn_status tn_fractional_max_pool2d_with_indices(tn_tensor *input, tn_dims kernel_size, tn_dims output_size,
                                                       tn_tensor *random_samples, tn_tensor **output,
                                                       tn_tensor **indices);
TN_API tn_status tn_fractional_max_pool3d_with_indices(tn_tensor *input, tn_dims kernel_size, tn_dims output_size,
                                                       tn_tensor *random_samples, tn_tensor **output,
                                                       tn_tensor **indices);

/* ---- Unpooling ---- */

/* Zeros with the axes of `output_size`, and each element of `input` at its int64 index. If two elements of a channel
   have one index, the CPU keeps the last and a GPU either. */
TN_API tn_tensor *tn_max_unpool1d(tn_tensor *input, tn_tensor *indices, int64_t output_size);
TN_API tn_tensor *tn_max_unpool2d(tn_tensor *input, tn_tensor *indices, tn_dims output_size);
TN_API tn_tensor *tn_max_unpool3d(tn_tensor *input, tn_tensor *indices, tn_dims output_size);

#endif
