/* Pooling and patches, with windows that tile, overlap, skip and overhang. Whole numbers make ties, and exact sums. */
#include "cuda/gpu.h"

static const struct window {
    tn_dims input;
    int64_t size[3], stride[3], padding[3], dilation[3];
    bool ceil_mode;
} cases[] = {
    {{4, {3, 8, 12, 12}}, {2, 2}, {2, 2}, {0, 0}, {1, 1}, false},
    {{4, {2, 5, 13, 11}}, {3, 3}, {2, 2}, {1, 1}, {1, 1}, false},
    {{4, {2, 16, 9, 10}}, {3, 2}, {1, 3}, {1, 0}, {2, 1}, true},
    {{4, {1, 3, 40, 41}}, {2, 2}, {3, 3}, {0, 0}, {1, 2}, true},
    {{5, {2, 2, 8, 5, 7}}, {3, 2, 2}, {2, 1, 3}, {1, 1, 0}, {2, 1, 1}, true},
};

enum method { SLIDING_MAX, ADAPTIVE_MAX, FRACTIONAL_MAX, SLIDING_AVERAGE, ADAPTIVE_AVERAGE, PATCHES };

static tn_tensor *slide(const struct window *window, enum method method, tn_tensor *input, tn_tensor **indices) {
    int64_t axes = window->input.count - 2;
    tn_dims size = tn_dims_from(window->size, axes), stride = tn_dims_from(window->stride, axes);
    tn_dims padding = tn_dims_from(window->padding, axes), dilation = tn_dims_from(window->dilation, axes);
    tn_max_pool_options most = {sizeof most, stride, padding, dilation, window->ceil_mode, {0}};
    tn_avg_pool_options mean = {sizeof mean, stride, padding, TN_NONE, window->ceil_mode, !window->ceil_mode, {0}};
    if (method == PATCHES)
        return tn_im2col_with(input, size, dilation, padding, stride);
    if (method == SLIDING_AVERAGE)
        return (axes == 2 ? tn_avg_pool2d_with : tn_avg_pool3d_with)(input, size, &mean);
    tn_tensor *output;
    (axes == 2 ? tn_max_pool2d_with_indices : tn_max_pool3d_with_indices)(input, size, &most, &output, indices);
    return output;
}

static tn_tensor *resize(const struct window *window, enum method method, tn_tensor *input, tn_tensor **indices) {
    int64_t axes = window->input.count - 2;
    tn_dims size = {axes, {5, 4, 6}};
    tn_tensor *output;
    if (method == ADAPTIVE_AVERAGE)
        return (axes == 2 ? tn_adaptive_avg_pool2d : tn_adaptive_avg_pool3d)(input, size);
    if (method == ADAPTIVE_MAX)
        (axes == 2 ? tn_adaptive_max_pool2d_with_indices : tn_adaptive_max_pool3d_with_indices)(input, size, &output,
                                                                                                indices);
    else
        (axes == 2 ? tn_fractional_max_pool2d_with_indices : tn_fractional_max_pool3d_with_indices)(
            input, tn_dims_from(window->size, axes), size, NULL, &output, indices);
    return output;
}

/* Gives the output, any indices and, for a real input, its gradient. */
static tn_list *pool(const struct window *window, enum method method, tn_tensor *input) {
    bool is_real = tn_dtype_is_floating_point(tn_tensor_dtype(input));
    bool slides = method == SLIDING_MAX || method == SLIDING_AVERAGE || method == PATCHES;
    tn_seed(1);
    tn_tensor *indices = NULL;
    tn_tensor *output = (slides ? slide : resize)(window, method, is_real ? test_leaf(input) : input, &indices);
    tn_list *results = indices ? TN_LIST(output, indices) : TN_LIST(output);
    if (is_real) {
        tn_tensor *upstream = whole_numbers(tn_tensor_dtype(input), tn_shape(output), 9);
        tn_list_append(results, tn_list_get(gradients(output, TN_LIST(input), upstream), 0));
    }
    return results;
}

static void expect_pooling(const struct window *window, enum method method, tn_tensor *input) {
    tn_list *expected = pool(window, method, on_cpu(input)), *actual = pool(window, method, input);
    double tolerance = method == SLIDING_AVERAGE || method == ADAPTIVE_AVERAGE ? -1 : 0;
    EXPECT(!tn_error());
    for (int64_t i = 0; i < tn_list_size(expected); i++)
        EXPECT_NO_PROBLEM(compare_with_cpu(tn_list_get(actual, i), tn_list_get(expected, i), tolerance));
}

static void expect_in_each_layout(const struct window *window, enum method method, tn_dtype dtype) {
    tn_tensor *input = whole_numbers(dtype, window->input, 9);
    expect_pooling(window, method, input);
    if (window->input.count != 4)
        return;
    tn_tensor *channels_last = tn_contiguous_with(input, TN_CHANNELS_LAST);
    expect_pooling(window, method, channels_last);
    expect_pooling(window, method, misaligned(channels_last));
}

TEST_LOOP(sliding_windows_in_every_dtype_and_layout, COUNT_OF(cases)) {
    for (int i = 0; i < ORDERED_COUNT; i++)
        if (dtypes[i] != TN_BOOL)
            expect_in_each_layout(&cases[_i], SLIDING_MAX, dtypes[i]);
    for (int i = 0; i <= REAL_COUNT; i++)
        expect_in_each_layout(&cases[_i], SLIDING_AVERAGE, i < REAL_COUNT ? dtypes[i] : TN_INT64);
}

TEST_LOOP(windows_for_a_given_size, COUNT_OF(cases)) {
    expect_in_each_layout(&cases[_i], ADAPTIVE_MAX, dtypes[_i % REAL_COUNT]);
    expect_in_each_layout(&cases[_i], ADAPTIVE_AVERAGE, dtypes[_i % REAL_COUNT]);
    expect_in_each_layout(&cases[_i], FRACTIONAL_MAX, TN_FLOAT32);
}

TEST_LOOP(patches_and_their_sums, COUNT_OF(cases)) {
    if (cases[_i].input.count == 4)
        expect_pooling(&cases[_i], PATCHES, whole_numbers(dtypes[_i % REAL_COUNT], cases[_i].input, 9));
}

TEST_LOOP(nans_and_infinities, COUNT_OF(cases)) {
    tn_tensor *draw = whole_numbers(TN_FLOAT32, cases[_i].input, 5);
    tn_tensor *masked = tn_where(tn_lt(draw, tn_int(4)), tn_float(-INFINITY), draw);
    expect_pooling(&cases[_i], SLIDING_MAX, tn_where(tn_eq(draw, tn_int(5)), tn_float(NAN), masked));
}
