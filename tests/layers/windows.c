/* Convolutions, patches and poolings as layers. A loop's index is one less than the number of spatial axes. */
#include "layers/helpers.h"

static tn_dims first(tn_dims values, int count) {
    values.count = count;
    return values;
}

static tn_tensor *images(int axes) {
    return noise(first(TN_DIMS(2, 4, 7, 5, 4), axes + 2));
}

static tn_tensor *weight(tn_module *layer) {
    return tn_module_get_parameter(layer, "weight");
}

static tn_tensor *bias(tn_module *layer) {
    return tn_module_get_parameter(layer, "bias");
}

/* ---- Convolutions ---- */

TEST(convolutions_start_from_the_fan_of_one_group) {
    tn_conv_options options = tn_conv_defaults();
    options.groups = 2;
    options.padding = TN_DIMS(1, 0);
    options.dilation = TN_DIMS(2);
    tn_module *layer = tn_nn_conv2d_with(12, 2000, TN_DIMS(2, 3), true, TN_PAD_CIRCULAR, &options);
    EXPECT_SUMMARY(layer, "Conv2d(12, 2000, kernel_size=(2, 3), stride=(1, 1), padding=(1, 0), dilation=(2, 2), "
                          "groups=2, padding_mode=circular)");
    EXPECT_DIMS(tn_shape(weight(layer)), TN_DIMS(2000, 6, 2, 3));
    EXPECT_UNIFORM(layer, "weight", 1.0 / 6);
    EXPECT_UNIFORM(layer, "bias", 1.0 / 6);

    layer = tn_nn_conv_transpose1d(200, 5, 5, 2, 0, false);
    EXPECT_SUMMARY(layer, "ConvTranspose1d(200, 5, kernel_size=(5,), stride=(2,), bias=False)");
    EXPECT_DIMS(tn_shape(weight(layer)), TN_DIMS(200, 5, 5));
    EXPECT_UNIFORM(layer, "weight", 0.2);
}

TEST_LOOP(convolutions_keep_their_options, 3) {
    __typeof__(tn_nn_conv1d) *plain[] = {tn_nn_conv1d, tn_nn_conv2d, tn_nn_conv3d};
    __typeof__(tn_nn_conv1d_with) *with[] = {tn_nn_conv1d_with, tn_nn_conv2d_with, tn_nn_conv3d_with};
    __typeof__(tn_conv1d_with) *ops[] = {tn_conv1d_with, tn_conv2d_with, tn_conv3d_with};
    tn_tensor *x = images(_i + 1);
    tn_conv_options options = {sizeof options, TN_DIMS(2), TN_DIMS(1), TN_DIMS(1), .groups = 1};
    tn_module *layer = placed(plain[_i](4, 2, 3, 2, 1, true));
    EXPECT_CLOSE(tn_forward(layer, x), ops[_i](x, weight(layer), bias(layer), &options));

    options.groups = 2;
    options.dilation = first(TN_DIMS(2, 1, 1), _i + 1);
    layer = placed(with[_i](4, 2, first(TN_DIMS(3, 2, 1), _i + 1), false, TN_PAD_CONSTANT, &options));
    tn_tensor *expected = ops[_i](x, weight(layer), NULL, &options);
    options.groups = 1;
    EXPECT_CLOSE(tn_forward(layer, x), expected);
}

TEST(padding_modes_fill_the_border) {
    const double sums[][3] = {[TN_PAD_CONSTANT] = {11, 111, 110},
                              [TN_PAD_REFLECT] = {21, 111, 120},
                              [TN_PAD_REPLICATE] = {12, 111, 210},
                              [TN_PAD_CIRCULAR] = {111, 111, 111}};
    tn_conv_options options = tn_conv_defaults();
    options.padding = TN_DIMS(0, 1);
    for (int mode = 0; mode < COUNT_OF(sums); mode++) {
        tn_module *layer = placed(tn_nn_conv2d_with(1, 1, TN_DIMS(1, 3), false, (tn_pad_mode)mode, &options));
        set_parameter(layer, "weight", SCALAR(1));
        EXPECT_EQUAL(tn_forward(layer, TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 3), 1, 10, 100)),
                     test_tensor(TN_FLOAT32, TN_DIMS(1, 1, 3), sums[mode], 3));
    }
}

TEST(same_padding_puts_an_odd_element_at_the_end) {
    tn_conv_options options = tn_conv_defaults();
    options.same_padding = true;
    tn_module *layer = placed(tn_nn_conv1d_with(1, 1, TN_DIMS(2), false, TN_PAD_REPLICATE, &options));
    set_parameter(layer, "weight", SCALAR(1));
    EXPECT_LAYER(layer, "Conv1d(1, 1, kernel_size=(2,), stride=(1,), padding=same, bias=False, padding_mode=replicate)",
                 MATRIX(1, 3, 1, 10, 100), MATRIX(1, 3, 11, 110, 200));
    EXPECT_ERROR(tn_forward(layer, VECTOR(1, 2)), TN_ERROR_SHAPE, "Conv1d: `input` must have 2 or 3 dimensions");
}

TEST_LOOP(transposed_convolutions_keep_their_options, 3) {
    __typeof__(tn_nn_conv_transpose1d) *plain[] = {tn_nn_conv_transpose1d, tn_nn_conv_transpose2d,
                                                   tn_nn_conv_transpose3d};
    __typeof__(tn_nn_conv_transpose1d_with) *with[] = {tn_nn_conv_transpose1d_with, tn_nn_conv_transpose2d_with,
                                                       tn_nn_conv_transpose3d_with};
    __typeof__(tn_conv_transpose1d_with) *ops[] = {tn_conv_transpose1d_with, tn_conv_transpose2d_with,
                                                   tn_conv_transpose3d_with};
    tn_tensor *x = noise(first(TN_DIMS(1, 4, 3, 2, 2), _i + 3));
    tn_conv_transpose_options options = {sizeof options, TN_DIMS(2), TN_DIMS(1), TN_DIMS(0), TN_DIMS(1), 1};
    tn_module *layer = placed(plain[_i](4, 2, 3, 2, 1, true));
    EXPECT_CLOSE(tn_forward(layer, x), ops[_i](x, weight(layer), bias(layer), &options));

    options.groups = 2;
    options.output_padding = TN_DIMS(1);
    layer = placed(with[_i](4, 2, TN_DIMS(3), true, &options));
    EXPECT_CLOSE(tn_nn_conv_transpose_forward(layer, x, TN_NO_DIMS), ops[_i](x, weight(layer), bias(layer), &options));
    options.output_padding = first(TN_DIMS(0, 1, 0), _i + 1);
    EXPECT_CLOSE(tn_nn_conv_transpose_forward(layer, x, first(TN_DIMS(5, 4, 3), _i + 1)),
                 ops[_i](x, weight(layer), bias(layer), &options));
}

TEST(an_output_size_must_fit_the_stride) {
    tn_module *layer = placed(tn_nn_conv_transpose1d(1, 1, 3, 2, 0, true));
    tn_tensor *x = noise(TN_DIMS(1, 1, 4));
    EXPECT_DIMS(tn_shape(tn_nn_conv_transpose_forward(layer, x, TN_DIMS(1, 1, 10))), TN_DIMS(1, 1, 10));
    EXPECT_ERROR(tn_nn_conv_transpose_forward(layer, x, TN_DIMS(8)), TN_ERROR_SHAPE,
                 "[8], but must equal or exceed [9]");
    EXPECT_ERROR(tn_nn_conv_transpose_forward(layer, x, TN_DIMS(11)), TN_ERROR_SHAPE, "less than the stride, [2]");
    EXPECT_ERROR(tn_nn_conv_transpose_forward(layer, x, TN_DIMS(TN_NONE)), TN_ERROR_SHAPE, "`output_size`");
    EXPECT_ERROR(tn_nn_conv_transpose_forward(layer, x, TN_DIMS(1, 1, 1, 9)), TN_ERROR_ARGUMENT, "whole shape");
    EXPECT_ERROR(tn_nn_conv_transpose_forward(layer, x, (tn_dims){.count = 17}), TN_ERROR_ARGUMENT, "from 0 to 16");
    EXPECT_ERROR(tn_module_forward(layer, TN_LIST(x, VECTOR(9))), TN_ERROR_ARGUMENT, "int64");
    tn_tensor *endless = tn_empty(TN_DIMS(0, 1, INT64_MAX / 2 + 2), TN_FLOAT32, test_device());
    EXPECT_ERROR(tn_nn_conv_transpose_forward(layer, endless, TN_DIMS(9)), TN_ERROR_SHAPE, "overflows");
}

TEST(patches_unfold_and_fold) {
    tn_tensor *x = images(2), *columns = tn_im2col(x, TN_DIMS(2));
    EXPECT_LAYER(tn_nn_unfold(TN_DIMS(2)), "Unfold(kernel_size=2, dilation=1, padding=0, stride=1)", x, columns);
    EXPECT_LAYER(tn_nn_fold(TN_DIMS(7, 5), TN_DIMS(2)), "Fold(output_size=(7, 5), kernel_size=2, dilation=1,", columns,
                 tn_col2im(columns, TN_DIMS(7, 5), TN_DIMS(2)));
    tn_dims kernel = TN_DIMS(2, 3), dilation = TN_DIMS(2, 1), padding = TN_DIMS(1), stride = TN_DIMS(1, 2);
    columns = tn_im2col_with(x, kernel, dilation, padding, stride);
    EXPECT_EQUAL(tn_forward(tn_nn_unfold_with(kernel, dilation, padding, stride), x), columns);
    EXPECT_CLOSE(tn_forward(tn_nn_fold_with(TN_DIMS(7, 5), kernel, dilation, padding, stride), columns),
                 tn_col2im_with(columns, TN_DIMS(7, 5), kernel, dilation, padding, stride));
}

/* ---- Poolings ---- */

static void expect_maxima(tn_module *layer, tn_tensor *x, tn_tensor *expected, tn_tensor *expected_indices) {
    tn_tensor *output = NULL, *indices = NULL;
    tn_nn_max_pool_forward(layer, x, &output, &indices);
    EXPECT_EQUAL(output, expected);
    EXPECT_EQUAL(indices, expected_indices);
}

TEST_LOOP(max_poolings_keep_their_options, 3) {
    __typeof__(tn_nn_max_pool1d) *plain[] = {tn_nn_max_pool1d, tn_nn_max_pool2d, tn_nn_max_pool3d};
    __typeof__(tn_nn_max_pool1d_with) *with[] = {tn_nn_max_pool1d_with, tn_nn_max_pool2d_with, tn_nn_max_pool3d_with};
    __typeof__(tn_nn_max_pool1d_with) *indexed[] = {tn_nn_max_pool1d_with_indices, tn_nn_max_pool2d_with_indices,
                                                    tn_nn_max_pool3d_with_indices};
    __typeof__(tn_max_pool1d_with_indices) *ops[] = {tn_max_pool1d_with_indices, tn_max_pool2d_with_indices,
                                                     tn_max_pool3d_with_indices};
    tn_tensor *x = images(_i + 1), *output = NULL, *indices = NULL;
    ops[_i](x, TN_DIMS(2), NULL, &output, NULL);
    EXPECT_EQUAL(tn_forward(plain[_i](2), x), output);
    tn_max_pool_options options = {sizeof options, TN_DIMS(2), TN_DIMS(1), TN_DIMS(1), .ceil_mode = true};
    ops[_i](x, TN_DIMS(3), &options, &output, &indices);
    EXPECT_EQUAL(tn_forward(with[_i](TN_DIMS(3), &options), x), output);
    expect_maxima(indexed[_i](TN_DIMS(3), &options), x, output, indices);
    EXPECT_ERROR(tn_nn_max_pool_forward(plain[_i](2), x, &output, NULL), TN_ERROR_ARGUMENT,
                 "with 2 results, and not 1");
}

TEST_LOOP(average_poolings_keep_their_options, 3) {
    __typeof__(tn_nn_avg_pool1d) *plain[] = {tn_nn_avg_pool1d, tn_nn_avg_pool2d, tn_nn_avg_pool3d};
    __typeof__(tn_nn_avg_pool1d_with) *with[] = {tn_nn_avg_pool1d_with, tn_nn_avg_pool2d_with, tn_nn_avg_pool3d_with};
    __typeof__(tn_avg_pool1d_with) *ops[] = {tn_avg_pool1d_with, tn_avg_pool2d_with, tn_avg_pool3d_with};
    tn_tensor *x = images(_i + 1);
    EXPECT_EQUAL(tn_forward(plain[_i](2), x), ops[_i](x, TN_DIMS(2), NULL));
    tn_avg_pool_options options = {sizeof options, TN_DIMS(2), TN_DIMS(1), TN_NONE, .count_include_pad = false};
    EXPECT_EQUAL(tn_forward(with[_i](TN_DIMS(3), &options), x), ops[_i](x, TN_DIMS(3), &options));
}

TEST_LOOP(norm_poolings_keep_their_settings, 3) {
    __typeof__(tn_nn_lp_pool1d) *plain[] = {tn_nn_lp_pool1d, tn_nn_lp_pool2d, tn_nn_lp_pool3d};
    __typeof__(tn_nn_lp_pool1d_with) *with[] = {tn_nn_lp_pool1d_with, tn_nn_lp_pool2d_with, tn_nn_lp_pool3d_with};
    __typeof__(tn_lp_pool1d_with) *ops[] = {tn_lp_pool1d_with, tn_lp_pool2d_with, tn_lp_pool3d_with};
    tn_tensor *x = images(_i + 1);
    EXPECT_EQUAL(tn_forward(plain[_i](2, 2), x), ops[_i](x, 2, TN_DIMS(2), TN_NO_DIMS, false));
    EXPECT_EQUAL(tn_forward(with[_i](4, TN_DIMS(2), TN_DIMS(3), true), x), ops[_i](x, 4, TN_DIMS(2), TN_DIMS(3), true));
}

TEST(adaptive_poolings_reach_their_size) {
    tn_tensor *x = images(2), *output = NULL, *indices = NULL;
    tn_tensor *line = images(1);
    tn_dims plane = TN_DIMS(3, TN_NONE), volume = TN_DIMS(2);
    EXPECT_LAYER(tn_nn_adaptive_avg_pool1d(3), "AdaptiveAvgPool1d(output_size=3)", line,
                 tn_adaptive_avg_pool1d(line, 3));
    EXPECT_LAYER(tn_nn_adaptive_avg_pool2d(plane), "AdaptiveAvgPool2d(output_size=(3, None))", x,
                 tn_adaptive_avg_pool2d(x, plane));
    EXPECT_LAYER(tn_nn_adaptive_avg_pool3d(volume), "AdaptiveAvgPool3d(output_size=2)", x,
                 tn_adaptive_avg_pool3d(x, volume));
    tn_adaptive_max_pool1d_with_indices(line, 3, &output, &indices);
    EXPECT_LAYER(tn_nn_adaptive_max_pool1d(3), "AdaptiveMaxPool1d(output_size=3)", line, output);
    expect_maxima(tn_nn_adaptive_max_pool1d_with_indices(3), line, output, indices);
    tn_adaptive_max_pool2d_with_indices(x, plane, &output, &indices);
    EXPECT_EQUAL(tn_forward(tn_nn_adaptive_max_pool2d(plane), x), output);
    expect_maxima(tn_nn_adaptive_max_pool2d_with_indices(plane), x, output, indices);
    tn_adaptive_max_pool3d_with_indices(x, volume, &output, &indices);
    EXPECT_EQUAL(tn_forward(tn_nn_adaptive_max_pool3d(volume), x), output);
    expect_maxima(tn_nn_adaptive_max_pool3d_with_indices(volume), x, output, indices);
}

TEST(fractional_poolings_take_a_size_or_ratios) {
    tn_tensor *x = images(3), *output = NULL, *indices = NULL;
    tn_module *layer = tn_nn_fractional_max_pool3d(TN_DIMS(2), TN_NO_DIMS, TN_FLOATS(0.5, 0.7, 0.5));
    EXPECT_SUMMARY(layer, "FractionalMaxPool3d(kernel_size=2, output_ratio=(0.5, 0.7, 0.5))");
    EXPECT_DIMS(tn_shape(tn_forward(layer, x)), TN_DIMS(2, 4, 3, 3, 2));
    tn_nn_max_pool_forward(tn_nn_fractional_max_pool3d_with_indices(TN_DIMS(2), TN_DIMS(3), TN_NO_FLOATS), x, NULL,
                           &indices);
    EXPECT_DIMS(tn_shape(indices), TN_DIMS(2, 4, 3, 3, 3));

    x = images(2);
    EXPECT_DIMS(tn_shape(tn_forward(tn_nn_fractional_max_pool2d(TN_DIMS(2), TN_NO_DIMS, TN_FLOATS(0.5)), x)),
                TN_DIMS(2, 4, 3, 2));
    tn_tensor *samples = test_uniform(TN_FLOAT32, TN_DIMS(2, 4, 2), 0, 1);
    layer = tn_nn_fractional_max_pool2d_with_indices(TN_DIMS(2), TN_DIMS(4, 3), TN_NO_FLOATS);
    tn_module_register_buffer(layer, "_random_samples", samples);
    tn_fractional_max_pool2d_with_indices(x, TN_DIMS(2), TN_DIMS(4, 3), samples, &output, &indices);
    expect_maxima(layer, x, output, indices);
}

TEST_LOOP(unpooling_works_out_its_size, 3) {
    __typeof__(tn_nn_max_unpool1d) *plain[] = {tn_nn_max_unpool1d, tn_nn_max_unpool2d, tn_nn_max_unpool3d};
    __typeof__(tn_nn_max_unpool1d_with) *with[] = {tn_nn_max_unpool1d_with, tn_nn_max_unpool2d_with,
                                                   tn_nn_max_unpool3d_with};
    tn_dims shape = first(TN_DIMS(1, 2, 1, 1), _i + 2);
    tn_tensor *x = TENSOR(TN_FLOAT32, shape, 5, 7), *indices = TENSOR(TN_INT64, shape, 1, 2);
    tn_tensor *spread = tn_nn_max_unpool_forward(plain[_i](2), x, indices, TN_NO_DIMS);
    EXPECT_DIMS(tn_shape(spread), first(TN_DIMS(1, 4, 2, 2), _i + 2));
    EXPECT_EQUAL(tn_narrow(tn_ravel(spread), 0, 0, 4), VECTOR(0, 5, 7, 0));

    tn_module *layer = with[_i](TN_DIMS(4), TN_DIMS(3), TN_DIMS(1));
    EXPECT_DIMS(tn_shape(tn_nn_max_unpool_forward(layer, x, indices, TN_NO_DIMS)), first(TN_DIMS(1, 5, 2, 2), _i + 2));
    shape = first(TN_DIMS(1, 3, 4, 2), _i + 2);
    EXPECT_DIMS(tn_shape(tn_nn_max_unpool_forward(layer, x, indices, shape)), shape);
    shape.at[1] = 2;
    EXPECT_ERROR(tn_nn_max_unpool_forward(layer, x, indices, shape), TN_ERROR_SHAPE, "must differ from [5");
    EXPECT_ERROR(tn_nn_max_unpool_forward(layer, x, NULL, shape), TN_ERROR_ARGUMENT, "index 1 is missing");
    EXPECT_ERROR(tn_nn_max_unpool_forward(layer, SCALAR(1), indices, shape), TN_ERROR_SHAPE, "dimensions, but is []");
}

TEST(poolings_describe_their_windows) {
    EXPECT_SUMMARY(tn_nn_max_pool2d(2), "MaxPool2d(kernel_size=2, stride=2, padding=0, dilation=1, ceil_mode=False)");
    EXPECT_SUMMARY(tn_nn_avg_pool2d_with(TN_DIMS(2, 3), NULL),
                   "AvgPool2d(kernel_size=(2, 3), stride=(2, 3), padding=0)");
    EXPECT_SUMMARY(tn_nn_lp_pool1d(1.5, 2), "LPPool1d(norm_type=1.5, kernel_size=2, stride=2, ceil_mode=False)");
    EXPECT_SUMMARY(tn_nn_max_unpool1d(2), "MaxUnpool1d(kernel_size=(2,), stride=(2,), padding=(0,))");
}

TEST(bad_windows_are_refused) {
    tn_conv_options grouped = tn_conv_defaults(), same = grouped, unset = {0};
    grouped.groups = 2;
    same.same_padding = true;
    same.stride = TN_DIMS(2);
    EXPECT_REFUSED(tn_nn_conv2d(1, 1, 0, 1, 0, true), "Conv2d: `kernel_size` must be at least 1, but is 0");
    EXPECT_REFUSED(tn_nn_conv2d(1, 1, 3, 0, 0, true), "`stride`");
    EXPECT_REFUSED(tn_nn_conv_transpose2d(1, 1, 3, 1, -1, true), "`padding`");
    EXPECT_REFUSED(tn_nn_conv1d(1, 1, 3, 1, INT64_MAX, true), "below 2^31");
    EXPECT_REFUSED(tn_nn_conv2d_with(1, 1, TN_NO_DIMS, true, TN_PAD_CONSTANT, NULL), "`kernel_size`");
    EXPECT_REFUSED(tn_nn_conv2d_with(3, 4, TN_DIMS(3), true, TN_PAD_CONSTANT, &grouped), "into 2 groups");
    EXPECT_REFUSED(tn_nn_conv2d_with(1, 1, TN_DIMS(3), true, TN_PAD_CONSTANT, &same), "needs a stride of 1");
    EXPECT_REFUSED(tn_nn_conv2d_with(1, 1, TN_DIMS(3), true, TN_PAD_CONSTANT, &unset), "_defaults");
    EXPECT_REFUSED(tn_nn_conv2d_with(1, 1, TN_DIMS(3), true, (tn_pad_mode)4, NULL), "4 is not a tn_pad_mode");
    EXPECT_REFUSED(tn_nn_fold(TN_DIMS(0), TN_DIMS(1)), "`output_size`");
    EXPECT_REFUSED(tn_nn_max_pool2d_with(TN_DIMS(2, 2, 2), NULL), "[2, 2, 2]");
    EXPECT_REFUSED(tn_nn_avg_pool1d_with((tn_dims){.count = 99}, NULL), "`kernel_size` must hold one value");
    EXPECT_REFUSED(tn_nn_adaptive_avg_pool2d(TN_DIMS(-1)), "`output_size`");
    EXPECT_REFUSED(tn_nn_fractional_max_pool2d(TN_DIMS(2), TN_DIMS(2), TN_FLOATS(0.5)), "exactly one");
    EXPECT_REFUSED(tn_nn_fractional_max_pool2d(TN_DIMS(2), TN_NO_DIMS, TN_FLOATS(1)), "between 0 and 1");
    EXPECT_REFUSED(tn_nn_fractional_max_pool3d(TN_DIMS(2), TN_NO_DIMS, TN_FLOATS(0.5, 0.5)), "one for each axis");
}
