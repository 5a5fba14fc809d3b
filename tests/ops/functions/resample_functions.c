/* The typed functions of resampling. */
#include "ops/functions/functions.h"

#define ROW_IMAGE(dtype, ...) tn_view(VECTOR_OF(dtype, __VA_ARGS__), TN_DIMS(1, 1, 1, -1))
#define IMAGE(...) ROW_IMAGE(TN_FLOAT32, __VA_ARGS__)

TEST(interpolate_functions) {
    EXPECT_EQUAL(tn_interpolate(IMAGE(0, 4), TN_DIMS(1, 4), TN_INTERPOLATE_BILINEAR), IMAGE(0, 1, 3, 4));
    EXPECT_ERROR(tn_interpolate(IMAGE(0), TN_DIMS(2), (tn_interpolate_mode)7), TN_ERROR_ARGUMENT,
                 "7 is not a tn_interpolate_mode");
    EXPECT_ERROR(tn_interpolate_with(IMAGE(0), TN_INTERPOLATE_NEAREST, NULL), TN_ERROR_ARGUMENT, "needs either");
    tn_interpolate_options options = tn_interpolate_defaults();
    options.scale_factor = TN_FLOATS(1, 1.3);
    EXPECT_EQUAL(tn_interpolate_with(IMAGE(1, 2, 3), TN_INTERPOLATE_NEAREST, &options), IMAGE(1, 1, 2));
    options.recompute_scale_factor = true;
    EXPECT_EQUAL(tn_interpolate_with(IMAGE(1, 2, 3), TN_INTERPOLATE_NEAREST, &options), IMAGE(1, 2, 3));
    options.scale_factor = TN_FLOATS(1, 0.5);
    options.antialias = true;
    EXPECT_CLOSE(tn_interpolate_with(IMAGE(0, 7, 0, 14), TN_INTERPOLATE_BILINEAR, &options), IMAGE(3, 7));
    options.antialias = false;
    options.align_corners = true;
    EXPECT_CLOSE(tn_interpolate_with(IMAGE(0, 7, 0, 14), TN_INTERPOLATE_BICUBIC, &options), IMAGE(0, 14));
}

TEST(bytes_are_rounded_and_do_not_wrap) {
    EXPECT_EQUAL(tn_interpolate(ROW_IMAGE(TN_UINT8, 0, 255), TN_DIMS(1, 4), TN_INTERPOLATE_BICUBIC),
                 ROW_IMAGE(TN_UINT8, 0, 58, 197, 255));
}

TEST(resampling_keeps_channels_last) {
    tn_tensor *plain = test_uniform(TN_FLOAT32, TN_DIMS(2, 8, 2, 4), -1, 1),
              *x = tn_contiguous_with(plain, TN_CHANNELS_LAST);
    EXPECT_DIMS(tn_strides(tn_interpolate(x, TN_DIMS(3), TN_INTERPOLATE_BILINEAR)), TN_DIMS(72, 1, 24, 8));
    EXPECT_DIMS(tn_strides(tn_pixel_shuffle(x, 2)), TN_DIMS(64, 1, 16, 2));
    EXPECT_DIMS(tn_strides(tn_channel_shuffle(x, 2)), tn_strides(x));
    EXPECT_DIMS(tn_strides(tn_pixel_unshuffle(tn_pixel_shuffle(x, 2), 2)), tn_strides(x));
    EXPECT_EQUAL(tn_pixel_unshuffle(tn_pixel_shuffle(x, 2), 2), plain);
    tn_tensor *volume = tn_movedim(test_uniform(TN_FLOAT32, TN_DIMS(1, 2, 3, 2, 4), -1, 1), TN_DIMS(4), TN_DIMS(1));
    tn_tensor *resized = tn_interpolate(volume, TN_DIMS(3), TN_INTERPOLATE_TRILINEAR);
    EXPECT_DIMS(tn_strides(resized), TN_DIMS(108, 1, 36, 12, 4));
    EXPECT_CLOSE(resized, tn_interpolate(tn_contiguous(volume), TN_DIMS(3), TN_INTERPOLATE_TRILINEAR));
}

TEST(grid_functions) {
    tn_tensor *x = IMAGE(2, 4, 8, 16), *shift = TENSOR(TN_FLOAT32, TN_DIMS(1, 2, 3), 1, 0, 0.25, 0, 1, 0);
    tn_tensor *grid = tn_affine_grid(shift, tn_shape(x), false);
    EXPECT_CLOSE(tn_grid_sample(x, grid), IMAGE(3, 6, 12, 8));
    EXPECT_CLOSE(tn_grid_sample_with(x, grid, TN_GRID_BILINEAR, TN_GRID_PAD_BORDER, false), IMAGE(3, 6, 12, 16));
    EXPECT_EQUAL(
        tn_grid_sample_with(x, tn_affine_grid(shift, tn_shape(x), true), TN_GRID_NEAREST, TN_GRID_PAD_ZEROS, true), x);
}
