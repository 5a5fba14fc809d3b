/* Faults that norms have had in other tensor libraries. */
#include "support/test.h"

enum { NORM_COUNT = 5 };

/* Each norm of a vector's elements, in each layout that has kernels of its own. */
static tn_tensor *normalized(int which, tn_tensor *vector) {
    tn_tensor *planes = tn_repeat(vector, TN_DIMS(1, 2, 1, 1)), *columns = tn_contiguous_with(planes, TN_CHANNELS_LAST);
    if (which == 0)
        return tn_layer_norm(vector, tn_shape(vector), NULL, NULL);
    tn_tensor *x = which % 2 ? planes : columns;
    tn_tensor *y = which <= 2 ? tn_batch_norm(x, NULL, NULL, NULL, NULL, true) : tn_group_norm(x, 1, NULL, NULL);
    return tn_flatten(tn_select(y, 1, 1), 0, -1);
}

TEST_LOOP(a_large_mean_does_not_cancel, NORM_COUNT) {
    for (int64_t count = 4; count <= 68; count += 64)
        EXPECT_WITHIN(normalized(_i, TENSOR(TN_FLOAT32, TN_DIMS(count), 30000, 30002, 30004, 30006)),
                      TENSOR(TN_FLOAT32, TN_DIMS(count), -1.3416, -0.4472, 0.4472, 1.3416), 1e-4);
}

TEST_LOOP(equal_values_normalize_to_zeros, NORM_COUNT) {
    EXPECT_EQUAL(normalized(_i, TENSOR(TN_FLOAT32, TN_DIMS(67), 123456792)), TENSOR(TN_FLOAT32, TN_DIMS(67), 0));
    tn_tensor *x = TENSOR(TN_FLOAT32, TN_DIMS(2, 1, 5, 5), 123456792);
    EXPECT_EQUAL(tn_batch_norm(x, NULL, NULL, NULL, NULL, true), tn_zeros_like(x));
}

TEST_LOOP(an_outlier_does_not_spoil_the_variance, NORM_COUNT) {
    enum { COUNT = 4000 };
    const int64_t places[] = {0, 944, 2472, 3416};
    for (int i = 0; i < COUNT_OF(places); i++) {
        tn_tensor *x = TENSOR(TN_FLOAT32, TN_DIMS(COUNT), 0.1);
        tn_fill_(tn_select(x, 0, places[i]), tn_float(12345.678));
        EXPECT_CLOSE(tn_select(normalized(_i, x), 0, places[i]), SCALAR(sqrt(COUNT - 1)));
    }
}

TEST_LOOP(long_statistics_do_not_drift, NORM_COUNT) {
    tn_dims shape = TN_DIMS(test_device().type == TN_DEVICE_CPU ? 1000000 : 100000);
    double z = 0.3 / sqrt(0.09 + 1e-5);
    EXPECT_CLOSE(tn_narrow(normalized(_i, TENSOR(TN_FLOAT32, shape, 0.1, 0.7)), 0, 0, 2), VECTOR(-z, z));
}

TEST_LOOP(norms_keep_nan, NORM_COUNT) {
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(67), -1, 1);
    tn_fill_(tn_select(x, 0, 66), tn_float(NAN));
    EXPECT_EQUAL(normalized(_i, x), TENSOR(TN_FLOAT32, TN_DIMS(67), NAN));
}

TEST(squares_of_float16_do_not_overflow) {
    tn_tensor *x = TENSOR(TN_FLOAT16, TN_DIMS(68), -1000, 1000), *signs = TENSOR(TN_FLOAT16, TN_DIMS(68), -1, 1);
    EXPECT_EQUAL(tn_rms_norm(x, TN_DIMS(68), NULL), signs);
    for (int which = 0; which < NORM_COUNT; which++)
        EXPECT_EQUAL(normalized(which, x), signs);
}

TEST(an_error_leaves_running_statistics_alone) {
    tn_tensor *mean = VECTOR(1, 2, 3), *var = VECTOR(4, 5, 6), *x = MATRIX(2, 3, 9, 8, 7, 1);
    EXPECT_ERROR(tn_batch_norm(MATRIX(1, 3, 9), mean, var, NULL, NULL, true), TN_ERROR_SHAPE, "more than one value");
    EXPECT_ERROR(tn_instance_norm_with(tn_unsqueeze(x, 2), mean, var, NULL, NULL, true, 0.1, 1e-5), TN_ERROR_SHAPE,
                 "more than one value");
    EXPECT_ERROR(tn_batch_norm(x, mean, var, NULL, VECTOR(1), true), TN_ERROR_SHAPE, "a bias");
    EXPECT_ERROR(tn_batch_norm(x, mean, tn_expand(VECTOR(1), TN_DIMS(3)), NULL, NULL, true), TN_ERROR_ARGUMENT,
                 "share an address");
    EXPECT_ERROR(tn_batch_norm(x, mean, test_leaf(VECTOR(1, 1, 1)), NULL, NULL, true), TN_ERROR_AUTOGRAD,
                 "a running variance cannot require a gradient");
    EXPECT_EQUAL(tn_cat(TN_LIST(mean, var), 0), VECTOR(1, 2, 3, 4, 5, 6));
}

TEST(updating_running_statistics_spoils_no_earlier_gradient) {
    tn_tensor *x = test_leaf(MATRIX(2, 1, 1, 7)), *mean = VECTOR(0), *var = VECTOR(4);
    int64_t version = tn_tensor_version(mean);
    tn_tensor *evaluated = tn_batch_norm(x, mean, var, NULL, NULL, false);
    EXPECT(tn_tensor_version(mean) == version);
    tn_tensor *trained = tn_batch_norm(x, mean, var, NULL, NULL, true);
    EXPECT(!tn_requires_grad(mean) && !tn_requires_grad(var));
    tn_batch_norm(x, mean, var, NULL, NULL, true);
    tn_backward(tn_sum(tn_add(evaluated, trained)));
    EXPECT_CLOSE(tn_grad(x), MATRIX(2, 1, 0.5));
}
