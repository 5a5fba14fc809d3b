/* Releasing a storage's bytes, and refilling them. */
#include "support/test.h"

TEST(the_tape_reads_a_refilled_storage) {
    tn_tensor *x = test_leaf(VECTOR(1, 2, 3)), *loss = tn_sum(tn_mul(x, x)), *tail = tn_narrow(x, 0, 1, 2);
    int64_t before = tn_memory_allocated(test_device());
    EXPECT_OK(tn_storage_release(x));
    EXPECT_OK(tn_storage_release(tail));
    EXPECT(tn_memory_allocated(test_device()) < before && tn_storage_is_released(tail));
    EXPECT_DIMS(tn_shape(tail), TN_DIMS(2));

    tn_tensor *source = VECTOR(1, 2, 3);
    EXPECT_OK(tn_storage_refill(x, source));
    EXPECT(tn_storage_is_released(source) && !tn_storage_is_released(x));
    EXPECT_EQUAL(tail, VECTOR(2, 3));
    EXPECT_OK(tn_backward(loss));
    EXPECT_EQUAL(tn_grad(x), VECTOR(2, 4, 6));
}

TEST(every_use_of_a_released_storage_is_an_error) {
    tn_tensor *x = VECTOR(5), *y = test_leaf(VECTOR(1)), *loss = tn_sum(tn_mul(x, y));
    EXPECT_OK(tn_storage_release(x));
    float value;
    EXPECT_ERROR(tn_relu(x), TN_ERROR_STATE, "relu: the storage of a tensor of shape [1] has been released");
    EXPECT_ERROR(tn_cat(TN_LIST(y, x), 0), TN_ERROR_STATE, "released");
    EXPECT_ERROR(tn_zero_(x), TN_ERROR_STATE, "released");
    EXPECT_ERROR(tn_item(x), TN_ERROR_STATE, "released");
    EXPECT_ERROR(tn_read(x, TN_FLOAT32, &value, 1), TN_ERROR_STATE, "released");
    EXPECT_ERROR(tn_format(x, NULL, 0), TN_ERROR_STATE, "released");
    EXPECT_FAILURE(tn_data_ptr(x), NULL, TN_ERROR_STATE, "released");
    EXPECT_ERROR(tn_backward(loss), TN_ERROR_STATE, "released");
}

TEST(a_refill_must_fit) {
    tn_tensor *x = VECTOR(1, 2);
    EXPECT_ERROR(tn_storage_refill(x, VECTOR(3, 4)), TN_ERROR_STATE, "must be released");
    EXPECT_OK(tn_storage_release(x));
    EXPECT_ERROR(tn_storage_refill(x, x), TN_ERROR_STATE, "the source's not");
    EXPECT_ERROR(tn_storage_refill(x, VECTOR(3)), TN_ERROR_SHAPE, "had 8 bytes, but the source's has 4");
    EXPECT_ERROR(tn_storage_refill(x, tn_empty(TN_DIMS(2), TN_FLOAT32, tn_meta())), TN_ERROR_DEVICE, "one device");
    float values[2] = {0};
    EXPECT_ERROR(tn_storage_release(tn_from_buffer(values, TN_DIMS(2), TN_FLOAT32, tn_cpu(), NULL, NULL)),
                 TN_ERROR_ARGUMENT, "borrowed");
    EXPECT_ERROR(tn_storage_release(tn_float(1)), TN_ERROR_ARGUMENT, "a number");
}
