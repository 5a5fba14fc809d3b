/* Resizing, in packs and not, and grids with several bundles of channels. */
#include "cuda/gpu.h"

static void expect_same_gradients(tn_tensor *y, tn_list *inputs, tn_tensor *cpu_y, tn_list *cpu_inputs) {
    EXPECT_LIKE_CPU(y, cpu_y);
    tn_tensor *upstream = test_uniform(tn_tensor_dtype(y), tn_shape(y), -1, 1);
    tn_list *actual = gradients(y, inputs, upstream), *expected = gradients(cpu_y, cpu_inputs, upstream);
    for (int64_t i = 0; i < tn_list_size(inputs); i++)
        EXPECT_LIKE_CPU(tn_list_get(actual, i), tn_list_get(expected, i));
}

TEST_LOOP(resizing, 4) {
    tn_interpolate_mode mode = _i == 0   ? TN_INTERPOLATE_NEAREST
                               : _i == 1 ? TN_INTERPOLATE_BILINEAR
                                         : TN_INTERPOLATE_BICUBIC;
    tn_interpolate_options options = tn_interpolate_defaults();
    options.output_size = TN_DIMS(3, 300);
    options.antialias = _i == 3;
    for (int i = 0; i < 2 * REAL_COUNT; i++) {
        tn_tensor *x = test_uniform(dtypes[i / 2], TN_DIMS(1, 8, 7, 270), -1, 1);
        x = test_leaf(i % 2 ? tn_contiguous_with(x, TN_CHANNELS_LAST) : x);
        tn_tensor *cpu_x = test_leaf(on_cpu(x));
        expect_same_gradients(tn_interpolate_with(x, mode, &options), TN_LIST(x),
                              tn_interpolate_with(cpu_x, mode, &options), TN_LIST(cpu_x));
    }
}

TEST_LOOP(grids, 6) {
    tn_set_setting(TN_SETTING_DETERMINISTIC, _i % 2);
    tn_grid_mode mode = (tn_grid_mode)(_i / 2);
    tn_grid_padding padding = (tn_grid_padding)(_i % 3);
    tn_tensor *x = test_leaf(test_uniform(TN_FLOAT64, TN_DIMS(2, 19, 5, 6), -1, 1)), *cpu_x = test_leaf(on_cpu(x));
    tn_tensor *grid = test_leaf(test_uniform(TN_FLOAT64, TN_DIMS(2, 17, 19, 2), -1.5, 1.5)),
              *cpu_grid = test_leaf(on_cpu(grid));
    expect_same_gradients(tn_grid_sample_with(x, grid, mode, padding, false), TN_LIST(x, grid),
                          tn_grid_sample_with(cpu_x, cpu_grid, mode, padding, false), TN_LIST(cpu_x, cpu_grid));
}
