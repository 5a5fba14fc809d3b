/* Convolutions and their gradients, by cuDNN or, under TN_TEST_PLAIN, by the plain kernels. */
#include "cuda/gpu.h"

#include <tensor/call.h>

static const struct geometry {
    tn_dims input, weight;
    int64_t stride[3], padding[3], dilation[3];
    bool transposed;
} cases[] = {
    {{4, {2, 8, 9, 9}}, {4, {16, 8, 3, 3}}, {1, 1}, {1, 1}, {1, 1}, false},
    {{4, {3, 1, 14, 13}}, {4, {5, 1, 5, 5}}, {1, 1}, {0, 0}, {1, 1}, false},
    {{4, {2, 9, 13, 10}}, {4, {7, 9, 3, 2}}, {2, 3}, {2, 0}, {2, 1}, false},
    {{4, {2, 3, 13, 10}}, {4, {7, 3, 3, 2}}, {2, 3}, {2, 0}, {2, 1}, false},
    {{4, {2, 3, 12, 13}}, {4, {37, 3, 3, 3}}, {1, 1}, {1, 1}, {1, 1}, false},
    {{4, {2, 70, 3, 4}}, {4, {67, 70, 1, 1}}, {1, 1}, {0, 0}, {1, 1}, false},
    {{4, {2, 16, 7, 8}}, {4, {4, 8, 3, 3}}, {2, 2}, {1, 1}, {1, 1}, false},
    {{4, {1, 8, 6, 6}}, {4, {8, 1, 3, 3}}, {1, 1}, {1, 1}, {1, 1}, false},
    {{4, {9, 2, 24, 24}}, {4, {2, 2, 2, 2}}, {1, 1}, {0, 0}, {1, 1}, false},
    {{4, {1, 8, 3, 3}}, {4, {1, 8, 3, 3}}, {1, 1}, {0, 0}, {1, 1}, false},
    {{3, {2, 16, 21}}, {3, {8, 16, 3}}, {2}, {1}, {2}, false},
    {{5, {2, 8, 5, 4, 6}}, {5, {8, 8, 3, 2, 3}}, {2, 1, 1}, {1, 0, 2}, {1, 1, 2}, false},
    {{5, {1, 6, 4, 3, 3}}, {5, {4, 3, 2, 3, 1}}, {1, 1, 2}, {0, 1, 0}, {2, 1, 1}, false},
    {{4, {2, 8, 4, 5}}, {4, {8, 12, 4, 3}}, {2, 2}, {1, 0}, {1, 1}, true},
    {{5, {2, 8, 2, 3, 3}}, {5, {8, 4, 2, 2, 3}}, {2, 2, 1}, {0, 0, 1}, {1, 1, 1}, true},
};

/* Gives the output, and the gradients of the input, the weight and the bias. */
static tn_list *convolve(const struct geometry *geometry, tn_tensor *input, tn_tensor *weight, tn_tensor *bias) {
    int64_t axes = geometry->input.count - 2;
    tn_dims stride = tn_dims_from(geometry->stride, axes), padding = tn_dims_from(geometry->padding, axes);
    tn_dims dilation = tn_dims_from(geometry->dilation, axes);
    int64_t groups = geometry->input.at[1] / geometry->weight.at[geometry->transposed ? 0 : 1];
    tn_tensor *output = tn_call_tensor(
        tn_op_find("convolution"),
        TN_ARGS(tn_value_tensor(test_leaf(input)), tn_value_tensor(test_leaf(weight)), tn_value_tensor(test_leaf(bias)),
                tn_value_dims(&stride), tn_value_dims(&padding), tn_value_dims(&dilation),
                tn_value_bool(geometry->transposed), tn_value_int(0), tn_value_int(groups)));
    tn_seed(1);
    tn_tensor *upstream = whole_numbers(tn_tensor_dtype(input), tn_shape(output), 1);
    tn_list *results = gradients(output, TN_LIST(input, weight, bias), upstream);
    tn_list_append(results, output);
    return results;
}

/* The error of Winograd's and Fourier's methods goes with the largest result, so the comparison is at that scale.
   In float32 and float64 it is still far finer than 1, which is the least that a wrong term changes. */
static void expect_like_cpu_at_scale(tn_tensor *actual, tn_tensor *expected) {
    tn_tensor *scale = tn_float(exp2(-floor(log2(1 + tn_item(tn_max(tn_abs(expected)))))));
    double tolerance = tn_tensor_dtype(expected) == TN_FLOAT32 ? 1e-4 : -1;
    EXPECT_NO_PROBLEM(compare_with_cpu(tn_mul(actual, scale), tn_mul(expected, scale), tolerance));
}

static void expect_convolution(const struct geometry *geometry, tn_dtype dtype, tn_memory_format format, bool aligned) {
    format = geometry->input.count == 4 ? format : TN_CONTIGUOUS_FORMAT;
    tn_tensor *input = tn_contiguous_with(whole_numbers(dtype, geometry->input, 2), format);
    tn_tensor *weight = tn_contiguous_with(whole_numbers(dtype, geometry->weight, 2), format);
    tn_tensor *bias = whole_numbers(dtype, TN_DIMS(geometry->weight.at[geometry->transposed ? 1 : 0]), 9);
    tn_list *expected = convolve(geometry, on_cpu(input), on_cpu(weight), on_cpu(bias));
    tn_list *actual =
        convolve(geometry, aligned ? input : misaligned(input), aligned ? weight : misaligned(weight), bias);
    for (int i = 0; i < 4; i++)
        expect_like_cpu_at_scale(tn_list_get(actual, i), tn_list_get(expected, i));
}

TEST_LOOP(both_layouts, COUNT_OF(cases)) {
    expect_convolution(&cases[_i], TN_FLOAT32, TN_CONTIGUOUS_FORMAT, true);
    if (cases[_i].input.count == 4)
        expect_convolution(&cases[_i], TN_FLOAT32, TN_CHANNELS_LAST, true);
}

TEST_LOOP(other_dtypes, COUNT_OF(cases)) {
    for (int i = 1; i < REAL_COUNT; i++)
        expect_convolution(&cases[_i], dtypes[i], (i + _i) % 2 ? TN_CHANNELS_LAST : TN_CONTIGUOUS_FORMAT, true);
}

/* The aligned case comes first, so its plan is cached and must not be used for the other. */
TEST_LOOP(misaligned_operands, 2) {
    expect_convolution(&cases[0], dtypes[_i], TN_CHANNELS_LAST, true);
    expect_convolution(&cases[0], dtypes[_i], TN_CHANNELS_LAST, false);
}

TEST_LOOP(with_each_setting, 3) {
    const tn_setting settings[] = {TN_SETTING_CONV_BENCHMARK, TN_SETTING_DETERMINISTIC, TN_SETTING_CONV_TF32};
    tn_set_setting(settings[_i], 1);
    expect_convolution(&cases[2], TN_FLOAT32, TN_CHANNELS_LAST, true);
}

TEST(an_empty_batch_gives_a_gradient_of_zeros) {
    struct geometry geometry = cases[0];
    geometry.input.at[0] = 0;
    tn_tensor *weight = whole_numbers(TN_FLOAT32, geometry.weight, 2);
    tn_list *results = convolve(&geometry, whole_numbers(TN_FLOAT32, geometry.input, 2), weight,
                                whole_numbers(TN_FLOAT32, TN_DIMS(geometry.weight.at[0]), 2));
    EXPECT_EQUAL(tn_list_get(results, 1), tn_zeros_like(weight));
}
