/* The kinds of fault that other libraries have had in pooling and convolution. */
#include "support/test.h"

TEST_LOOP(no_max_pooling_loses_nan, 2) {
    int64_t channels = _i ? 67 : 1;
    tn_tensor *x = test_leaf(TENSOR(TN_FLOAT32, TN_DIMS(channels, 4), 2, NAN, -INFINITY, -INFINITY));
    tn_tensor *volume = tn_view(x, TN_DIMS(channels, 4, 1, 1)), *outputs[4], *indices[4];
    tn_max_pool1d_with_indices(x, TN_DIMS(2), NULL, &outputs[0], &indices[0]);
    tn_max_pool3d_with_indices(volume, TN_DIMS(2, 1, 1), NULL, &outputs[1], &indices[1]);
    tn_adaptive_max_pool1d_with_indices(x, 2, &outputs[2], &indices[2]);
    tn_fractional_max_pool3d_with_indices(volume, TN_DIMS(2, 1, 1), TN_DIMS(2, 1, 1), NULL, &outputs[3], &indices[3]);
    tn_dims pooled = TN_DIMS(channels, 2);
    for (int i = 0; i < 4; i++) {
        EXPECT_EQUAL(tn_view(outputs[i], pooled), TENSOR(TN_FLOAT32, pooled, NAN, -INFINITY));
        EXPECT_EQUAL(tn_view(indices[i], pooled), TENSOR(TN_INT64, pooled, 1, 2));
    }
    EXPECT_OK(tn_backward(tn_sum(outputs[0])));
    EXPECT_EQUAL(tn_grad(x), TENSOR(TN_FLOAT32, tn_shape(x), 0, 1, 1, 0));
}

TEST_LOOP(the_average_of_a_long_window_does_not_drift, 2) {
    int64_t length = 20000;
    tn_tensor *x =
        tn_full(_i ? TN_DIMS(1, 2, length) : TN_DIMS(1, length, 2), tn_float(0.1), TN_FLOAT32, test_device());
    tn_tensor *halves = tn_adaptive_avg_pool2d(x, TN_DIMS(2));
    tn_tensor *lines = tn_avg_pool2d_with(x, _i ? TN_DIMS(1, length) : TN_DIMS(length, 1), NULL);
    EXPECT_WITHIN(tn_flatten(halves, 0, -1), VECTOR(0.1, 0.1, 0.1, 0.1), 1e-6);
    EXPECT_WITHIN(tn_flatten(lines, 0, -1), VECTOR(0.1, 0.1), 1e-6);
}

TEST(half_precision_windows_are_summed_in_float32) {
    tn_tensor *large = TENSOR(TN_FLOAT16, TN_DIMS(1, 67), 60000);
    EXPECT_EQUAL(tn_avg_pool1d(large, 67), TENSOR(TN_FLOAT16, TN_DIMS(1, 1), 60000));
    EXPECT_EQUAL(tn_lp_pool1d(TENSOR(TN_FLOAT16, TN_DIMS(1, 2), 300, 400), 2, 2),
                 TENSOR(TN_FLOAT16, TN_DIMS(1, 1), 500));
}

TEST(the_norm_of_a_window_of_zeros_has_a_gradient) {
    tn_tensor *x = test_leaf(MATRIX(2, 2, 0, 0, 3, 4)), *norms = tn_lp_pool1d(x, 2, 2);
    EXPECT_CLOSE(norms, MATRIX(2, 1, 0, 5));
    EXPECT_OK(tn_backward(tn_sum(norms)));
    EXPECT_CLOSE(tn_grad(x), MATRIX(2, 2, 0, 0, 0.6, 0.8));
}

TEST(an_average_of_integers_rounds_towards_zero_and_never_traps) {
    EXPECT_EQUAL(tn_avg_pool1d(TENSOR(TN_INT8, TN_DIMS(1, 4), -3, 0, 127, 126), 2),
                 TENSOR(TN_INT8, TN_DIMS(1, 2), -1, 126));
    tn_avg_pool_options options = tn_avg_pool_defaults();
    options.divisor_override = -1;
    tn_tensor *smallest = TENSOR(TN_INT64, TN_DIMS(1, 1), -0x1p63);
    EXPECT_EQUAL(tn_avg_pool1d_with(smallest, TN_DIMS(1), &options), smallest);
}

TEST(a_sliding_maximum_adds_up_the_gradients_of_a_repeated_index) {
    tn_tensor *x = test_leaf(TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 4), 1, 9, 2, 3));
    tn_tensor *fractional = tn_fractional_max_pool2d(x, TN_DIMS(1, 2), TN_DIMS(1, 3));
    EXPECT_OK(tn_backward(tn_sum(tn_mul(fractional, VECTOR(1, 10, 100)))));
    EXPECT_EQUAL(tn_grad(x), TENSOR(TN_FLOAT32, tn_shape(x), 0, 11, 0, 100));
}
