/* Getting data in and out of tensors. */
#include "support/test.h"

#include <string.h>

TEST(from_data_copies) {
    int16_t data[] = {1, 2, 3, 4, 5, 6};
    tn_tensor *x = tn_from_data(data, TN_DIMS(2, 3), TN_INT16, tn_cpu());
    data[0] = 9;
    EXPECT_EQUAL(x, TENSOR(TN_INT16, TN_DIMS(2, 3), 1, 2, 3, 4, 5, 6));
    EXPECT(tn_numel(tn_from_data(NULL, TN_DIMS(0, 3), TN_INT16, tn_cpu())) == 0);
    EXPECT_ERROR(tn_from_data(NULL, TN_DIMS(1), TN_INT16, tn_cpu()), TN_ERROR_ARGUMENT, "data");
    EXPECT_ERROR(tn_from_data(data, TN_DIMS(1), TN_DTYPE_AUTO, tn_cpu()), TN_ERROR_DTYPE, "from_data");
}

TEST(from_buffer_shares_memory) {
    float data[] = {1, 2, 3, 4, 5, 6};
    tn_tensor *x = tn_from_buffer_strided(data, TN_DIMS(2, 2), TN_DIMS(1, 3), TN_FLOAT32, tn_cpu(), NULL, NULL);
    EXPECT(tn_data_ptr(x) == data);
    EXPECT_EQUAL(x, MATRIX(2, 2, 1, 4, 2, 5));
    tn_neg_(x);
    EXPECT(data[3] == -4 && data[2] == 3 && tn_tensor_version(x) == 1);
    EXPECT_ERROR(tn_as_strided(x, TN_DIMS(6), TN_DIMS(1), 0), TN_ERROR_INDEX, "storage of 5 elements");
}

TEST(a_write_through_the_data_pointer_can_be_counted) {
    tn_tensor *x = test_leaf(tn_ones(TN_DIMS(3), TN_FLOAT32, tn_cpu()));
    tn_tensor *loss = tn_sum(tn_mul(x, x));
    int64_t version = tn_tensor_version(x);
    EXPECT_OK(tn_increment_version(tn_detach(x)));
    EXPECT(tn_tensor_version(x) == version + 1);
    EXPECT_ERROR(tn_backward(loss), TN_ERROR_AUTOGRAD, "modified");
    EXPECT_ERROR(tn_increment_version(NULL), TN_ERROR_HANDLE, "increment_version");
}

TEST(two_tensors_that_borrow_the_same_memory_count_as_overlapping) {
    float data[68];
    for (int i = 0; i < COUNT_OF(data); i++)
        data[i] = (float)i;
    tn_copy_(tn_from_buffer(data + 1, TN_DIMS(67), TN_FLOAT32, tn_cpu(), NULL, NULL),
             tn_from_buffer(data, TN_DIMS(67), TN_FLOAT32, tn_cpu(), NULL, NULL));
    for (int i = 1; i < COUNT_OF(data); i++)
        EXPECT(data[i] == (float)(i - 1));
}

TEST(a_failed_from_buffer_releases_at_once) {
    double data[2];
    int releases = 0;
    EXPECT_ERROR(tn_from_buffer((char *)data + 1, TN_DIMS(1), TN_FLOAT64, tn_cpu(), &releases, test_count_call),
                 TN_ERROR_ARGUMENT, "not aligned for float64");
    EXPECT_ERROR(
        tn_from_buffer_strided(data, TN_DIMS(2), TN_DIMS(-1), TN_FLOAT64, tn_cpu(), &releases, test_count_call),
        TN_ERROR_SHAPE, "strides [-1]");
    tn_error_set(TN_ERROR_USER, "earlier");
    EXPECT_ERROR(tn_from_buffer(data, TN_DIMS(2), TN_FLOAT64, tn_cpu(), &releases, test_count_call), TN_ERROR_USER,
                 "earlier");
    EXPECT(releases == 3);
}

TEST(read_converts_and_goes_in_row_major_order) {
    tn_tensor *x = tn_t(test_leaf(MATRIX(2, 2, 1.5, 2.5, 3.5, 4.5)));
    int32_t out[5] = {0, 0, 0, 0, 9};
    EXPECT_ERROR(tn_read(x, TN_INT32, out, 3), TN_ERROR_ARGUMENT, "3");
    EXPECT_ERROR(tn_read(x, TN_INT32, NULL, 4), TN_ERROR_ARGUMENT, "NULL");
    EXPECT(out[0] == 0 && tn_read(x, TN_INT32, out, 5) == TN_OK);
    EXPECT(memcmp(out, (int32_t[]){1, 3, 2, 4, 9}, sizeof out) == 0);
}

TEST(item_needs_one_element) {
    EXPECT(tn_item(MATRIX(1, 1, 2.5)) == 2.5 && tn_item(tn_bool(true)) == 1);
    EXPECT(tn_item_int(tn_int(INT64_MAX)) == INT64_MAX && tn_item_int(tn_float(-2.5)) == -2);
    tn_complex128 z = tn_item_complex(tn_complex_number(1, -2));
    EXPECT(z.real == 1 && z.imag == -2);
    EXPECT_FAILURE(tn_item_int(VECTOR(1, 2)), -1, TN_ERROR_SHAPE, "[2]");
    EXPECT_ERROR(tn_item(tn_complex_number(1, 0)), TN_ERROR_DTYPE, "complex");
}

TEST(sizes_count_from_either_end) {
    tn_tensor *x = MATRIX(2, 3, 1);
    EXPECT(tn_dim(x) == 2 && tn_numel(x) == 6 && tn_size(x, 0) == 2 && tn_size(x, -1) == 3);
    EXPECT_FAILURE(tn_size(x, 2), -1, TN_ERROR_INDEX, "dimension 2 is out of range; expected -2 to 1");
    EXPECT_FAILURE(tn_size(SCALAR(1), 0), -1, TN_ERROR_INDEX, "size");
    EXPECT(strcmp(tn_dims_text(tn_shape(x)).text, "[2, 3]") == 0 && strcmp(tn_dims_text(TN_NO_DIMS).text, "[]") == 0);
}

TEST(set_data_shows_through_every_handle) {
    tn_tensor *x = test_leaf(VECTOR(1, 2));
    tn_list *list = TN_LIST(x);
    tn_backward(tn_sum(x));
    tn_set_data(x, VECTOR_OF(TN_FLOAT64, 3, 4));
    EXPECT_EQUAL(tn_list_get(list, 0), VECTOR_OF(TN_FLOAT64, 3, 4));
    EXPECT_EQUAL(tn_grad(x), VECTOR_OF(TN_FLOAT64, 1, 1));
    tn_backward(tn_sum(tn_mul(x, x)));
    EXPECT_EQUAL(tn_grad(x), VECTOR_OF(TN_FLOAT64, 7, 9));
    EXPECT_ERROR(tn_set_data(x, VECTOR(1, 2, 3)), TN_ERROR_SHAPE, "[3]");
    EXPECT_ERROR(tn_set_data(x, VECTOR_OF(TN_INT32, 1, 2)), TN_ERROR_AUTOGRAD, "int32");
}
