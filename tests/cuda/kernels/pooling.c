/* Max pooling, with windows that tile, overlap, skip and overhang. Whole numbers make ties, and exact gradients. */
#include "cuda/gpu.h"

static const struct window {
    tn_dims input;
    int64_t size[2], stride[2], padding[2], dilation[2];
    bool ceil_mode;
} cases[] = {
    {{4, {3, 8, 12, 12}}, {2, 2}, {2, 2}, {0, 0}, {1, 1}, false},
    {{4, {2, 5, 13, 11}}, {3, 3}, {2, 2}, {1, 1}, {1, 1}, false},
    {{4, {2, 16, 9, 10}}, {3, 2}, {1, 3}, {1, 0}, {2, 1}, true},
    {{4, {1, 3, 40, 41}}, {2, 2}, {3, 3}, {0, 0}, {1, 2}, true},
};

/* Gives the output, the indices and, for a real input, its gradient. */
static tn_list *pool(const struct window *window, tn_tensor *input) {
    tn_max_pool_options options = tn_max_pool_defaults();
    options.stride = tn_dims_from(window->stride, 2);
    options.padding = tn_dims_from(window->padding, 2);
    options.dilation = tn_dims_from(window->dilation, 2);
    options.ceil_mode = window->ceil_mode;
    bool is_real = tn_dtype_is_floating_point(tn_tensor_dtype(input));
    tn_tensor *output = NULL, *indices = NULL;
    EXPECT_OK(tn_max_pool2d_with_indices(is_real ? test_leaf(input) : input, tn_dims_from(window->size, 2), &options,
                                         &output, &indices));
    tn_list *results = TN_LIST(output, indices);
    if (is_real) {
        tn_seed(1);
        tn_tensor *upstream = whole_numbers(tn_tensor_dtype(input), tn_shape(output), 9);
        tn_list_append(results, tn_list_get(gradients(output, TN_LIST(input), upstream), 0));
    }
    return results;
}

static void expect_pooling(const struct window *window, tn_tensor *input) {
    tn_list *expected = pool(window, on_cpu(input)), *actual = pool(window, input);
    EXPECT(!tn_error());
    for (int64_t i = 0; i < tn_list_size(expected); i++)
        EXPECT_SAME_AS_CPU(tn_list_get(actual, i), tn_list_get(expected, i));
}

TEST_LOOP(every_dtype_and_layout, COUNT_OF(cases)) {
    for (int i = 0; dtypes[i] != TN_BOOL; i++) {
        tn_tensor *input = whole_numbers(dtypes[i], cases[_i].input, 9);
        tn_tensor *channels_last = tn_contiguous_with(input, TN_CHANNELS_LAST);
        expect_pooling(&cases[_i], input);
        expect_pooling(&cases[_i], channels_last);
        expect_pooling(&cases[_i], misaligned(channels_last));
    }
}

TEST_LOOP(nans_and_infinities, COUNT_OF(cases)) {
    tn_tensor *draw = whole_numbers(TN_FLOAT32, cases[_i].input, 5);
    tn_tensor *masked = tn_where(tn_lt(draw, tn_int(4)), tn_float(-INFINITY), draw);
    expect_pooling(&cases[_i], tn_where(tn_eq(draw, tn_int(5)), tn_float(NAN), masked));
}
