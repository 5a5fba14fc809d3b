/* The typed functions of convolutions and poolings. */
#include "ops/functions/functions.h"

#include <stdio.h>

#define T tn_value_tensor
#define I tn_value_int
#define D(dims) tn_value_dims(&(dims))

/* A batch with so many axes. */
static tn_tensor *batch(int axes, int64_t count, int64_t channels, int64_t size) {
    return test_uniform(TN_FLOAT32, (tn_dims){axes + 2, {count, channels, size, size, size}}, 0.5, 2);
}

/* Result `index` of the op whose name has the number of axes for its %d. */
static tn_tensor *result_of(const char *pattern, int axes, int index, const tn_value *args, int count) {
    char name[40];
    snprintf(name, sizeof name, pattern, axes);
    tn_value results[2];
    EXPECT_OK(tn_call_by_name(name, args, count, results, tn_op_result_count(tn_op_find(name))));
    return results[index].as.tensor;
}

#define BY_NAME(pattern, index, ...) result_of(pattern, _i + 1, index, TN_ARGS(__VA_ARGS__))
/* The function for _i + 1 axes. */
#define PICK(stem, tail) (_i == 0 ? stem##1d##tail : _i == 1 ? stem##2d##tail : stem##3d##tail)

TEST_LOOP(convolutions, 3) {
    tn_tensor *x = batch(_i + 1, 1, 2, 5), *weight = batch(_i + 1, 2, 2, 2), *bias = VECTOR(1, 2);
    EXPECT_EQUAL(PICK(tn_conv, )(x, weight, bias, 2, 1), BY_NAME("conv%dd", 0, T(x), T(weight), T(bias), I(2), I(1)));

    weight = batch(_i + 1, 2, 1, 2);
    tn_conv_options options = {.size = sizeof options, TN_DIMS(4), TN_DIMS(1), TN_DIMS(3), .groups = 2};
    EXPECT_EQUAL(PICK(tn_conv, _with)(x, weight, bias, &options),
                 BY_NAME("conv%dd", 0, T(x), T(weight), T(bias), I(4), I(1), I(3), I(2)));
    options.stride = TN_DIMS(1);
    options.same_padding = true;
    EXPECT_EQUAL(PICK(tn_conv, _with)(x, weight, bias, &options),
                 BY_NAME("conv%dd.padding", 0, T(x), T(weight), T(bias), I(1), tn_value_string("same"), I(3), I(2)));
}

TEST_LOOP(transposed_convolutions, 3) {
    tn_tensor *x = batch(_i + 1, 1, 2, 2), *weight = batch(_i + 1, 2, 1, 2), *bias = VECTOR(1, 2);
    EXPECT_EQUAL(PICK(tn_conv_transpose, )(x, weight, NULL, 2, 1),
                 BY_NAME("conv_transpose%dd", 0, T(x), T(weight), T(NULL), I(2), I(1)));
    tn_conv_transpose_options options = tn_conv_transpose_defaults();
    EXPECT_EQUAL(PICK(tn_conv_transpose, _with)(x, weight, NULL, &options),
                 BY_NAME("conv_transpose%dd", 0, T(x), T(weight)));
    options = (tn_conv_transpose_options){sizeof options, TN_DIMS(4), TN_DIMS(1), TN_DIMS(3), TN_DIMS(5), 2};
    EXPECT_EQUAL(PICK(tn_conv_transpose, _with)(x, weight, bias, &options),
                 BY_NAME("conv_transpose%dd", 0, T(x), T(weight), T(bias), I(4), I(1), I(3), I(2), I(5)));
}

TEST(patches) {
    tn_dims size = TN_DIMS(6, 6), kernel = TN_DIMS(2, 3), dilation = TN_DIMS(2), padding = TN_DIMS(1),
            stride = TN_DIMS(3);
    tn_tensor *x = batch(2, 1, 2, 6), *plain = tn_im2col(x, kernel);
    tn_tensor *sparse = tn_im2col_with(x, kernel, dilation, padding, stride);
    EXPECT_EQUAL(plain, call("im2col", TN_ARGS(T(x), D(kernel), I(1), I(0), I(1))));
    EXPECT_EQUAL(sparse, call("im2col", TN_ARGS(T(x), D(kernel), I(2), I(1), I(3))));
    EXPECT_EQUAL(tn_col2im(plain, size, kernel),
                 call("col2im", TN_ARGS(T(plain), D(size), D(kernel), I(1), I(0), I(1))));
    EXPECT_EQUAL(tn_col2im_with(sparse, size, kernel, dilation, padding, stride),
                 call("col2im", TN_ARGS(T(sparse), D(size), D(kernel), I(2), I(1), I(3))));
}

TEST_LOOP(sliding_poolings, 3) {
    tn_tensor *x = batch(_i + 1, 1, 1, 8), *output, *indices;
    tn_value yes = tn_value_bool(true), no = tn_value_bool(false);
    EXPECT_EQUAL(PICK(tn_max_pool, )(x, 3), BY_NAME("max_pool%dd", 0, T(x), I(3)));
    tn_max_pool_options most = {sizeof most, TN_DIMS(4), TN_DIMS(1), TN_DIMS(2), true, {0}};
    EXPECT_OK(PICK(tn_max_pool, _with_indices)(x, TN_DIMS(3), &most, &output, &indices));
    EXPECT_EQUAL(indices, BY_NAME("max_pool%dd_with_indices", 1, T(x), I(3), I(4), I(1), I(2), yes));
    EXPECT_EQUAL(PICK(tn_max_pool, _with)(x, TN_DIMS(3), &most), output);

    tn_avg_pool_options mean = tn_avg_pool_defaults();
    mean.padding = TN_DIMS(1);
    EXPECT_EQUAL(PICK(tn_avg_pool, )(x, 3), BY_NAME("avg_pool%dd", 0, T(x), I(3)));
    EXPECT_EQUAL(PICK(tn_avg_pool, _with)(x, TN_DIMS(3), &mean), BY_NAME("avg_pool%dd", 0, T(x), I(3), I(3), I(1)));
    mean = (tn_avg_pool_options){sizeof mean, TN_DIMS(2), TN_DIMS(1), TN_NONE, true, false, {0}};
    EXPECT_EQUAL(PICK(tn_avg_pool, _with)(x, TN_DIMS(3), &mean),
                 BY_NAME("avg_pool%dd", 0, T(x), I(3), I(2), I(1), yes, no));
    mean.divisor_override = 7;
    EXPECT_EQUAL(PICK(tn_avg_pool, _with)(x, TN_DIMS(3), &mean),
                 BY_NAME("avg_pool%dd", 0, T(x), I(3), I(2), I(1), yes, no, I(7)));

    EXPECT_EQUAL(PICK(tn_lp_pool, )(x, 2, 3), BY_NAME("lp_pool%dd", 0, T(x), I(2), I(3)));
    EXPECT_EQUAL(PICK(tn_lp_pool, _with)(x, 2, TN_DIMS(3), TN_DIMS(4), true),
                 BY_NAME("lp_pool%dd", 0, T(x), I(2), I(3), I(4), yes));
}

/* For the functions whose one size is an int for a sequence. */
#define PICK_SIZED(stem, tail, before, size, ...)                                                                      \
    (_i == 0 ? stem##1d##tail(before, size, ##__VA_ARGS__)                                                             \
             : (_i == 1 ? stem##2d##tail : stem##3d##tail)(before, TN_DIMS(size), ##__VA_ARGS__))

TEST_LOOP(adaptive_poolings_and_unpooling, 3) {
    tn_tensor *x = batch(_i + 1, 1, 2, 4), *output, *indices;
    EXPECT_EQUAL(PICK_SIZED(tn_adaptive_avg_pool, , x, 3), BY_NAME("adaptive_avg_pool%dd", 0, T(x), I(3)));
    EXPECT_OK(PICK_SIZED(tn_adaptive_max_pool, _with_indices, x, 2, &output, &indices));
    EXPECT_EQUAL(indices, BY_NAME("adaptive_max_pool%dd", 1, T(x), I(2)));
    EXPECT_EQUAL(PICK_SIZED(tn_adaptive_max_pool, , x, 2), output);
    tn_tensor *unpooled = _i == 0 ? tn_max_unpool1d(output, indices, 4)
                                  : (_i == 1 ? tn_max_unpool2d : tn_max_unpool3d)(output, indices, TN_DIMS(4));
    EXPECT_EQUAL(unpooled, BY_NAME("max_unpool%dd", 0, T(output), T(indices), I(4)));
}

TEST(an_absent_output_size_is_the_inputs) {
    EXPECT_DIMS(tn_shape(tn_adaptive_avg_pool2d(batch(2, 1, 2, 5), TN_DIMS(TN_NONE, 3))), TN_DIMS(1, 2, 5, 3));
}

TEST_LOOP(fractional_pooling_draws_its_samples, 2) {
    int axes = _i + 2;
    tn_tensor *x = batch(axes, 2, 3, 7), *output, *indices;
    tn_seed(5);
    tn_tensor *samples = tn_rand(TN_DIMS(2, 3, axes), TN_FLOAT32, test_device());
    EXPECT_OK((_i ? tn_fractional_max_pool3d_with_indices
                  : tn_fractional_max_pool2d_with_indices)(x, TN_DIMS(2), TN_DIMS(4), samples, &output, &indices));
    EXPECT_EQUAL(indices, result_of("fractional_max_pool%dd", axes, 1, TN_ARGS(T(x), I(2), I(4), T(samples))));
    tn_seed(5);
    EXPECT_EQUAL((_i ? tn_fractional_max_pool3d : tn_fractional_max_pool2d)(x, TN_DIMS(2), TN_DIMS(4)), output);
}

TEST(channels_last_flows_through) {
    tn_tensor *x = tn_contiguous_with(batch(2, 2, 3, 4), TN_CHANNELS_LAST), *weight = batch(2, 3, 3, 2), *most,
              *indices;
    EXPECT_OK(tn_adaptive_max_pool2d_with_indices(x, TN_DIMS(2), &most, &indices));
    tn_conv_options same = tn_conv_defaults();
    same.same_padding = true;
    tn_tensor *results[] = {most,
                            tn_conv2d_with(x, weight, NULL, &same),
                            tn_conv2d(tn_to_dtype(x, TN_COMPLEX64), tn_to_dtype(weight, TN_COMPLEX64), NULL, 1, 0),
                            tn_conv_transpose2d(x, weight, NULL, 2, 0),
                            tn_avg_pool2d(x, 2),
                            tn_lp_pool2d(x, 2, 2),
                            tn_adaptive_avg_pool2d(x, TN_DIMS(3)),
                            tn_adaptive_avg_pool2d(x, TN_DIMS(1)),
                            tn_max_unpool2d(most, indices, TN_DIMS(4))};
    for (int i = 0; i < COUNT_OF(results); i++) {
        int64_t side = tn_shape(results[i]).at[3];
        EXPECT_DIMS(tn_strides(results[i]), TN_DIMS(side * side * 3, 1, side * 3, 3));
    }
}
