/* Faults that resampling has had in other tensor libraries. */
#include "support/test.h"

#define IMAGE(...) tn_view(VECTOR(__VA_ARGS__), TN_DIMS(1, 1, 1, -1))

/* Points on the middle row, at these x. */
static tn_tensor *points_at(tn_tensor *x) {
    return tn_view(tn_stack(TN_LIST(x, tn_zeros_like(x)), 1), TN_DIMS(1, 1, -1, 2));
}

TEST(wild_coordinates_read_nothing_outside_the_image) {
    tn_tensor *image = test_leaf(IMAGE(1, 2)), *grid = points_at(VECTOR(NAN, INFINITY, -1e30));
    EXPECT_EQUAL(tn_grid_sample(image, grid), IMAGE(NAN, NAN, 0));
    EXPECT_EQUAL(tn_grid_sample_with(image, grid, TN_GRID_NEAREST, TN_GRID_PAD_ZEROS, false), IMAGE(0, 0, 0));
    EXPECT_EQUAL(tn_grid_sample_with(image, grid, TN_GRID_BILINEAR, TN_GRID_PAD_BORDER, false), IMAGE(1, 2, 1));
    EXPECT_EQUAL(tn_grid_sample_with(image, grid, TN_GRID_BICUBIC, TN_GRID_PAD_REFLECTION, false), IMAGE(NAN, NAN, 1));
    tn_backward(tn_sum(tn_grid_sample(image, grid)));
    EXPECT_EQUAL(tn_grad(image), IMAGE(0, 0));
}

TEST(points_halfway_between_pixels_take_the_even_one) {
    tn_tensor *grid = points_at(VECTOR(-1, -0.5, 0, 0.5, 1));
    EXPECT_EQUAL(tn_grid_sample_with(IMAGE(1, 2, 3, 4), grid, TN_GRID_NEAREST, TN_GRID_PAD_ZEROS, false),
                 IMAGE(1, 1, 3, 3, 0));
}

TEST(points_on_one_pixel_all_add_to_its_gradient) {
    tn_tensor *image = test_leaf(IMAGE(1, 2));
    tn_backward(tn_sum(tn_grid_sample(image, points_at(TENSOR(TN_FLOAT32, TN_DIMS(67), 0.5)))));
    EXPECT_EQUAL(tn_grad(image), IMAGE(0, 67));
}

TEST(nan_spreads_no_further_than_the_filter) {
    EXPECT_EQUAL(tn_interpolate(IMAGE(1, NAN, INFINITY), TN_DIMS(1, 6), TN_INTERPOLATE_NEAREST),
                 IMAGE(1, 1, NAN, NAN, INFINITY, INFINITY));
    EXPECT_EQUAL(tn_interpolate(IMAGE(0, 4, NAN), TN_DIMS(1, 6), TN_INTERPOLATE_BILINEAR),
                 IMAGE(0, 1, 3, NAN, NAN, NAN));
}

TEST(a_16_bit_gradient_is_summed_in_float32) {
    tn_tensor *x = test_leaf(TENSOR(TN_BFLOAT16, TN_DIMS(1, 1, 1), 1));
    tn_backward(tn_sum(tn_interpolate(x, TN_DIMS(1024), TN_INTERPOLATE_NEAREST)));
    EXPECT_EQUAL(tn_grad(x), TENSOR(TN_BFLOAT16, TN_DIMS(1, 1, 1), 1024));
}
