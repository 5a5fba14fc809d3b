/* Resampling on several threads: the two layouts, which take different loops, and the transposes. */
#include "kernels/kernels.h"

/* A linear map f has <f(x), y> = <x, f'(y)>, where f' is its gradient. */
static void expect_transposed_gradient(tn_tensor *x, tn_tensor *result) {
    tn_tensor *y = test_uniform(TN_FLOAT64, tn_shape(result), -1, 1);
    tn_tensor *back = tn_list_get(tn_autograd_grad(TN_LIST(result), TN_LIST(x), TN_LIST(y), NULL), 0);
    EXPECT_WITHIN(tn_sum(tn_mul(result, y)), tn_sum(tn_mul(x, back)), 1e-10);
}

TEST_LOOP(resizing_is_the_same_in_both_layouts, 4) {
    tn_set_num_threads(3);
    tn_interpolate_mode mode = _i == 0   ? TN_INTERPOLATE_NEAREST
                               : _i == 1 ? TN_INTERPOLATE_BILINEAR
                                         : TN_INTERPOLATE_BICUBIC;
    tn_interpolate_options options = tn_interpolate_defaults();
    options.output_size = TN_DIMS(13, 71);
    options.antialias = _i == 3;
    tn_tensor *x = test_leaf(test_uniform(TN_FLOAT64, TN_DIMS(3, 19, 40, 31), -1, 1));
    tn_tensor *last = tn_contiguous_with(x, TN_CHANNELS_LAST), *y = tn_interpolate_with(x, mode, &options);
    EXPECT_CLOSE(tn_interpolate_with(last, mode, &options), y);
    EXPECT_CLOSE(tn_interpolate_with(tn_to_dtype(last, TN_FLOAT32), mode, &options), tn_to_dtype(y, TN_FLOAT32));
    expect_transposed_gradient(x, y);
    expect_transposed_gradient(x, tn_interpolate_with(last, mode, &options));
}

/* Planes of several bands, which shrink, grow, or do one along each dimension. */
TEST_LOOP(resizing_a_plane_is_resizing_each_dimension, 8) {
    tn_set_num_threads(3);
    tn_interpolate_mode mode = _i & 4 ? TN_INTERPOLATE_NEAREST : TN_INTERPOLATE_BICUBIC;
    tn_tensor *x = test_leaf(test_uniform(TN_FLOAT64, TN_DIMS(2, 17, 90, 70), -1, 1));
    tn_dims size = TN_DIMS(_i & 1 ? 31 : 900, _i & 2 ? 33 : 75);
    tn_tensor *y = tn_interpolate(tn_contiguous_with(x, TN_CHANNELS_LAST), size, mode);
    EXPECT_CLOSE(y, tn_interpolate(tn_interpolate(x, TN_DIMS(90, size.at[1]), mode), size, mode));
    expect_transposed_gradient(x, y);
}

TEST_LOOP(a_regular_grid_resizes, 2) {
    tn_set_num_threads(3);
    tn_tensor *x = test_leaf(test_uniform(TN_FLOAT64, TN_DIMS(2, 5, 17, 23), -1, 1));
    tn_tensor *identity = tn_expand(tn_eye(2, 3, TN_FLOAT64, tn_cpu()), TN_DIMS(2, 2, 3));
    tn_tensor *grid = tn_affine_grid(identity, TN_DIMS(2, 5, 31, 29), false);
    tn_tensor *y = tn_grid_sample_with(x, grid, _i ? TN_GRID_BICUBIC : TN_GRID_BILINEAR, TN_GRID_PAD_BORDER, false);
    EXPECT_CLOSE(y, tn_interpolate(x, TN_DIMS(31, 29), _i ? TN_INTERPOLATE_BICUBIC : TN_INTERPOLATE_BILINEAR));
    expect_transposed_gradient(x, y);
}
