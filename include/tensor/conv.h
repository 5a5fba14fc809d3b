/* Convolutions in one to three dimensions, and the patches of an image.

   An input is [N, C, ...] or [C, ...], where the dots are L, or H and W, or D, H and W. A list of settings holds one
   value for each of those axes, or one for them all. The operands have one dtype, which is anything but bool.

   A 2-d result is channels-last if the input or the weight is, and that is the faster layout. Others are contiguous. */
#ifndef TENSOR_CONV_H
#define TENSOR_CONV_H

#include <tensor/base.h>

/* ---- Convolution ---- */

typedef struct tn_conv_options {
    size_t size;
    tn_dims stride;    /* 1 */
    tn_dims padding;   /* 0 */
    tn_dims dilation;  /* 1 */
    int64_t groups;    /* 1 */
    bool same_padding; /* false; true replaces `padding` with what keeps the input's size, and needs a stride of 1 */
    uint8_t reserved[7];
} tn_conv_options;

TN_API void tn_conv_options_init(tn_conv_options *options, size_t size);
static inline tn_conv_options tn_conv_defaults(void) {
    tn_conv_options options;
    tn_conv_options_init(&options, sizeof options);
    return options;
}

/* `weight` is [out, C / groups, ...], and `bias` is [out] or NULL. */
TN_API tn_tensor *tn_conv1d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride, int64_t padding);
TN_API tn_tensor *tn_conv2d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride, int64_t padding);
TN_API tn_tensor *tn_conv3d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride, int64_t padding);
TN_API tn_tensor *tn_conv1d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, const tn_conv_options *options);
TN_API tn_tensor *tn_conv2d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, const tn_conv_options *options);
TN_API tn_tensor *tn_conv3d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, const tn_conv_options *options);

/* ---- Transposed convolution ---- */

typedef struct tn_conv_transpose_options {
    size_t size;
    tn_dims stride;         /* 1 */
    tn_dims padding;        /* 0; cut from both ends of the result */
    tn_dims output_padding; /* 0; added to its far end, and less than the stride or the dilation */
    tn_dims dilation;       /* 1 */
    int64_t groups;         /* 1 */
} tn_conv_transpose_options;

TN_API void tn_conv_transpose_options_init(tn_conv_transpose_options *options, size_t size);
static inline tn_conv_transpose_options tn_conv_transpose_defaults(void) {
    tn_conv_transpose_options options;
    tn_conv_transpose_options_init(&options, sizeof options);
    return options;
}

/* `weight` is [C, out / groups, ...], and `bias` is [out] or NULL. An axis of the result has the size
   (size - 1) * stride - 2 * padding + dilation * (kernel - 1) + output_padding + 1. */
TN_API tn_tensor *tn_conv_transpose1d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride,
                                      int64_t padding);
TN_API tn_tensor *tn_conv_transpose2d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride,
                                      int64_t padding);
TN_API tn_tensor *tn_conv_transpose3d(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, int64_t stride,
                                      int64_t padding);
TN_API tn_tensor *tn_conv_transpose1d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias,
                                           const tn_conv_transpose_options *options);
TN_API tn_tensor *tn_conv_transpose2d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias,
                                           const tn_conv_transpose_options *options);
TN_API tn_tensor *tn_conv_transpose3d_with(tn_tensor *input, tn_tensor *weight, tn_tensor *bias,
                                           const tn_conv_transpose_options *options);

/* ---- Patches, for any dtype ---- */

/* torch.nn.functional.unfold: from [N, C, H, W] to [N, C * the kernel's area, windows], with a column for each window.
   N may be left out. The plain forms have a dilation and a stride of 1, and no padding. */
TN_API tn_tensor *tn_im2col(tn_tensor *input, tn_dims kernel_size);
TN_API tn_tensor *tn_im2col_with(tn_tensor *input, tn_dims kernel_size, tn_dims dilation, tn_dims padding,
                                 tn_dims stride);
/* torch.nn.functional.fold: adds such columns into images of `output_size`. */
TN_API tn_tensor *tn_col2im(tn_tensor *input, tn_dims output_size, tn_dims kernel_size);
TN_API tn_tensor *tn_col2im_with(tn_tensor *input, tn_dims output_size, tn_dims kernel_size, tn_dims dilation,
                                 tn_dims padding, tn_dims stride);

#endif
