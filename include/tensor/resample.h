/* Resizing and warping images, and moving pixels between space and channels. */
#ifndef TENSOR_RESAMPLE_H
#define TENSOR_RESAMPLE_H

#include <tensor/base.h>

/* ---- Resizing ---- */

typedef enum tn_interpolate_mode {
    TN_INTERPOLATE_NEAREST = 0,       /* the element under an output's first corner */
    TN_INTERPOLATE_NEAREST_EXACT = 1, /* the element under its centre */
    TN_INTERPOLATE_LINEAR = 2,        /* for [N, C, L] */
    TN_INTERPOLATE_BILINEAR = 3,      /* for [N, C, H, W] */
    TN_INTERPOLATE_BICUBIC = 4,       /* the same */
    TN_INTERPOLATE_TRILINEAR = 5,     /* for [N, C, D, H, W] */
    TN_INTERPOLATE_AREA = 6           /* adaptive average pooling */
} tn_interpolate_mode;

/* Set one of the two lists. It holds one value for every spatial dimension, or one for them all. */
typedef struct tn_interpolate_options {
    size_t size;
    tn_dims output_size;         /* TN_NO_DIMS */
    tn_floats scale_factor;      /* TN_NO_FLOATS; the sizes that it gives are rounded down */
    bool align_corners;          /* false; with true, the centres of the corner elements stay in place */
    bool recompute_scale_factor; /* false; with true, positions follow the rounded sizes and not `scale_factor` */
    bool antialias;              /* false; with true, a bilinear or bicubic filter widens as the image shrinks */
    uint8_t reserved[5];
} tn_interpolate_options;

TN_API void tn_interpolate_options_init(tn_interpolate_options *options, size_t size);
static inline tn_interpolate_options tn_interpolate_defaults(void) {
    tn_interpolate_options options;
    tn_interpolate_options_init(&options, sizeof options);
    return options;
}

/* Resizes the one to three dimensions after [N, C], and keeps a channels-last layout. The input is real; in the
   nearest, bilinear and bicubic modes it may also be uint8, which can differ from PyTorch's fixed-point result by a
   level or two. The nearest modes always follow `scale_factor`, as PyTorch does on a GPU; some of its CPU kernels
   ignore a factor just above 1 or 2. */
TN_API tn_tensor *tn_interpolate(tn_tensor *input, tn_dims size, tn_interpolate_mode mode);
TN_API tn_tensor *tn_interpolate_with(tn_tensor *input, tn_interpolate_mode mode,
                                      const tn_interpolate_options *options);

/* ---- Warping ---- */

typedef enum tn_grid_mode {
    TN_GRID_BILINEAR = 0,
    TN_GRID_NEAREST = 1,
    TN_GRID_BICUBIC = 2 /* not for volumes */
} tn_grid_mode;

/* What lies outside the input. */
typedef enum tn_grid_padding {
    TN_GRID_PAD_ZEROS = 0,
    TN_GRID_PAD_BORDER = 1,
    TN_GRID_PAD_REFLECTION = 2
} tn_grid_padding;

/* Reads [N, C, H, W] at the (x, y) points of a grid of [N, H', W', 2], and gives [N, C, H', W']; or the same for a
   volume, with (x, y, z). -1 and 1 are the input's edges or, with `align_corners`, the centres of its first and last
   elements. The plain form is bilinear, pads with zeros and does not align corners. */
TN_API tn_tensor *tn_grid_sample(tn_tensor *input, tn_tensor *grid);
TN_API tn_tensor *tn_grid_sample_with(tn_tensor *input, tn_tensor *grid, tn_grid_mode mode,
                                      tn_grid_padding padding_mode, bool align_corners);

/* The grid that applies affine maps: `theta` is [N, 2, 3] for an output `size` of [N, C, H, W], or [N, 3, 4] for
   [N, C, D, H, W]. */
TN_API tn_tensor *tn_affine_grid(tn_tensor *theta, tn_dims size, bool align_corners);

/* ---- Shuffles. They copy, and keep a channels-last layout. ---- */

/* From [..., C * r * r, H, W] to [..., C, H * r, W * r], and back. */
TN_API tn_tensor *tn_pixel_shuffle(tn_tensor *input, int64_t upscale_factor);
TN_API tn_tensor *tn_pixel_unshuffle(tn_tensor *input, int64_t downscale_factor);
/* Cuts the channels of [N, C, L, ...] into `groups` runs, and interleaves those. */
TN_API tn_tensor *tn_channel_shuffle(tn_tensor *input, int64_t groups);

#endif
