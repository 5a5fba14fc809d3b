/* Pooling and patches at sizes that fill vectors and threads, against the same windows made as views. */
#include "kernels/kernels.h"

typedef struct pool_case {
    tn_dims input;
    int64_t size, stride, padding;
} pool_case;

static const pool_case cases[] = {
    {{4, {3, 19, 30, 41}}, 2, 2, 0},    /* ragged vectors of channels, and of planes */
    {{4, {2, 5, 37, 150}}, 4, 1, 2},    /* long runs of overlapping windows, and more than a batch of them */
    {{4, {2, 33, 9, 9}}, 2, 3, 1},      /* elements that no window covers */
    {{4, {1, 5, 20, 45}}, 3, 2, 1},     /* too few planes for a bundle */
    {{5, {2, 9, 10, 11, 40}}, 4, 2, 1}, /* volumes */
    {{4, {1, 45, 7, 9}}, 3, 1, 1},      /* in float64, several vectors of channels at once, and then single ones */
    {{4, {2, 149, 8, 6}}, 3, 2, 1},     /* the same in float32 */
};

/* The input's windows, each flattened along a last dimension. */
static tn_tensor *windows_of(const pool_case *c, tn_tensor *input, double padding) {
    int64_t axes = c->input.count - 2, by = c->padding;
    tn_tensor *windows = tn_pad(input, (tn_dims){2 * axes, {by, by, by, by, by, by}}, TN_PAD_CONSTANT, padding);
    for (int64_t axis = 0; axis < axes; axis++)
        windows = tn_unfold(windows, 2 + axis, c->size, c->stride);
    return tn_flatten(windows, -axes, -1);
}

static void expect_same_with_gradient(tn_tensor *actual, tn_tensor *expected, tn_tensor *input) {
    EXPECT_CLOSE(actual, expected);
    tn_list *upstream = TN_LIST(small_integers(tn_shape(expected), tn_tensor_dtype(input)));
    EXPECT_CLOSE(tn_list_get(tn_autograd_grad(TN_LIST(actual), TN_LIST(input), upstream, NULL), 0),
                 tn_list_get(tn_autograd_grad(TN_LIST(expected), TN_LIST(input), upstream, NULL), 0));
}

static void expect_pooling(const pool_case *c, tn_tensor *input) {
    bool is_image = c->input.count == 4;
    tn_dims size = TN_DIMS(c->size), stride = TN_DIMS(c->stride), padding = TN_DIMS(c->padding), last = TN_DIMS(-1);
    tn_max_pool_options most = {sizeof most, stride, padding, TN_DIMS(1), false, {0}};
    tn_tensor *maxima;
    tn_max_dim(windows_of(c, input, -INFINITY), -1, false, &maxima, NULL);
    expect_same_with_gradient((is_image ? tn_max_pool2d_with : tn_max_pool3d_with)(input, size, &most), maxima, input);

    for (int counts_padding = 0; counts_padding < 2; counts_padding++) {
        tn_avg_pool_options mean = {sizeof mean, stride, padding, TN_NONE, false, counts_padding, {0}};
        tn_tensor *counts = tn_sum_dim(windows_of(c, tn_ones_like(input), counts_padding), last, false);
        expect_same_with_gradient((is_image ? tn_avg_pool2d_with : tn_avg_pool3d_with)(input, size, &mean),
                                  tn_div(tn_sum_dim(windows_of(c, input, 0), last, false), counts), input);
    }
}

TEST_LOOP(sliding_windows_are_right, COUNT_OF(cases)) {
    tn_set_num_threads(3);
    tn_tensor *input = small_integers(cases[_i].input, TN_FLOAT32);
    expect_pooling(&cases[_i], test_leaf(input));
    tn_memory_format format = cases[_i].input.count == 4 ? TN_CHANNELS_LAST : TN_CONTIGUOUS_FORMAT;
    expect_pooling(&cases[_i],
                   test_leaf(tn_to(tn_detach(input), tn_cpu(), _i % 2 ? TN_FLOAT64 : TN_FLOAT32, true, format)));
}

TEST_LOOP(patches_are_right, 4) {
    const pool_case *c = &cases[_i];
    tn_set_num_threads(3);
    tn_tensor *input = test_leaf(small_integers(c->input, TN_FLOAT32));
    tn_tensor *by_tap = tn_transpose(tn_flatten(windows_of(c, input, 0), 2, 3), 2, 3);
    expect_same_with_gradient(
        tn_im2col_with(input, TN_DIMS(c->size), TN_DIMS(1), TN_DIMS(c->padding), TN_DIMS(c->stride)),
        tn_flatten(by_tap, 1, 2), input);
}

/* Adaptive averages are separable, so they are a product with a matrix on either side. */
static tn_tensor *averaging_matrix(int64_t from, int64_t to) {
    tn_tensor *matrix = tn_zeros(TN_DIMS(to, from), TN_FLOAT32, tn_cpu());
    for (int64_t row = 0; row < to; row++) {
        int64_t first = row * from / to, count = ((row + 1) * from + to - 1) / to - first;
        tn_fill_(tn_narrow(tn_select(matrix, 0, row), 0, first, count), tn_float(1.0 / (double)count));
    }
    return matrix;
}

TEST_LOOP(adaptive_averages_are_right, 2) {
    tn_set_num_threads(3);
    tn_tensor *values = small_integers(TN_DIMS(3, 19, 31, 40), TN_FLOAT32);
    tn_tensor *input = test_leaf(tn_contiguous_with(values, _i ? TN_CHANNELS_LAST : TN_CONTIGUOUS_FORMAT));
    tn_tensor *expected = tn_matmul(tn_matmul(averaging_matrix(31, 7), input), tn_t(averaging_matrix(40, 53)));
    expect_same_with_gradient(tn_adaptive_avg_pool2d(input, TN_DIMS(7, 53)), expected, input);
}
