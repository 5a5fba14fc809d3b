/* PyTorch's rules for the strides of a result, and for when a view is possible. */
#include "support/test.h"

static tn_tensor *plain(tn_dims shape) {
    return tn_ones(shape, TN_FLOAT32, test_device());
}

static tn_tensor *channels_last(tn_dims shape) {
    return tn_contiguous_with(plain(shape), TN_CHANNELS_LAST);
}

#define EXPECT_STRIDES(tensor, ...) EXPECT_DIMS(tn_strides(tensor), TN_DIMS(__VA_ARGS__))

TEST(pointwise_results_follow_the_first_operand_that_has_an_order) {
    tn_tensor *rows = plain(TN_DIMS(2, 3)), *columns = tn_t(plain(TN_DIMS(3, 2)));
    EXPECT_STRIDES(tn_exp(columns), 1, 2);
    EXPECT_STRIDES(tn_add(columns, rows), 1, 2);
    EXPECT_STRIDES(tn_add(rows, columns), 3, 1);
    EXPECT_STRIDES(tn_add(tn_float(1), columns), 1, 2);
    EXPECT_STRIDES(tn_add(plain(TN_DIMS(3)), columns), 1, 2);
    EXPECT_STRIDES(tn_neg(tn_slice(tn_t(plain(TN_DIMS(3, 4))), 0, 0, TN_NONE, 2)), 1, 2);
    EXPECT_STRIDES(tn_neg(tn_expand(plain(TN_DIMS(3)), TN_DIMS(2, 3))), 3, 1);
}

TEST(channels_last_flows_through_a_network) {
    tn_tensor *x = test_leaf(channels_last(TN_DIMS(2, 3, 6, 6))), *weight = plain(TN_DIMS(4, 3, 3, 3));
    tn_tensor *y = tn_conv2d(x, weight, plain(TN_DIMS(4)), 1, 0);
    EXPECT_STRIDES(y, 64, 1, 16, 4);
    EXPECT_STRIDES(tn_add(y, plain(TN_DIMS(4, 1, 1))), 64, 1, 16, 4);
    EXPECT_STRIDES(tn_dropout(tn_relu(y), 0.5, true), 64, 1, 16, 4);
    EXPECT_STRIDES(tn_max_pool2d(y, 2), 16, 1, 8, 4);
    EXPECT_STRIDES(tn_cat(TN_LIST(y, y), 1), 128, 1, 32, 8);
    EXPECT_STRIDES(tn_cat(TN_LIST(y, tn_contiguous(y)), 1), 128, 16, 4, 1);
    EXPECT_STRIDES(tn_conv2d(tn_contiguous(x), channels_last(tn_shape(weight)), NULL, 1, 0), 64, 1, 16, 4);
    EXPECT_STRIDES(tn_conv2d(tn_contiguous(x), weight, NULL, 1, 0), 64, 16, 4, 1);
    tn_backward(tn_sum(y));
    EXPECT_DIMS(tn_strides(tn_grad(x)), tn_strides(x));
}

TEST(copies_keep_the_order_and_close_the_gaps) {
    tn_tensor *gapped = tn_slice(tn_permute(plain(TN_DIMS(2, 3, 4)), TN_DIMS(2, 0, 1)), 0, 0, TN_NONE, 2);
    EXPECT_STRIDES(gapped, 2, 12, 4);
    EXPECT_STRIDES(tn_clone(gapped), 1, 6, 2);
    EXPECT_STRIDES(tn_zeros_like(gapped), 1, 6, 2);
    EXPECT_STRIDES(tn_to_dtype(gapped, TN_FLOAT64), 1, 6, 2);
    EXPECT_STRIDES(tn_contiguous(gapped), 6, 3, 1);
    EXPECT_STRIDES(tn_clone_with(gapped, TN_CONTIGUOUS_FORMAT), 6, 3, 1);
    EXPECT_STRIDES(tn_clone(tn_expand(plain(TN_DIMS(3)), TN_DIMS(2, 3))), 3, 1);
}

TEST(nothing_is_copied_when_nothing_has_to_change) {
    tn_tensor *x = plain(TN_DIMS(2, 3));
    EXPECT(tn_tensor_id(tn_contiguous(x)) == tn_tensor_id(x));
    EXPECT(tn_tensor_id(tn_to_dtype(x, TN_FLOAT32)) == tn_tensor_id(x));
    EXPECT(tn_tensor_id(tn_to_device(x, test_device())) == tn_tensor_id(x));
    EXPECT(tn_tensor_id(tn_conj(x)) == tn_tensor_id(x));
    EXPECT(tn_tensor_id(tn_dropout(x, 0.5, false)) == tn_tensor_id(x));
}

TEST(dimensions_of_size_one_do_not_count_for_contiguity) {
    EXPECT(tn_is_contiguous(tn_t(plain(TN_DIMS(1, 3)))));
    EXPECT(!tn_is_contiguous(tn_t(plain(TN_DIMS(2, 3)))));
    EXPECT(tn_is_contiguous(tn_t(plain(TN_DIMS(0, 3)))));
    EXPECT(tn_is_contiguous_with(plain(TN_DIMS(2, 1, 3, 3)), TN_CHANNELS_LAST));
    tn_tensor *restrided = tn_to(plain(TN_DIMS(2, 1, 3, 3)), test_device(), TN_DTYPE_AUTO, false, TN_CHANNELS_LAST);
    EXPECT_STRIDES(restrided, 9, 1, 3, 1);
}

TEST(views_have_strides_and_offsets) {
    tn_tensor *x = plain(TN_DIMS(2, 3, 4));
    EXPECT_STRIDES(tn_unsqueeze(x, 1), 12, 12, 4, 1);
    EXPECT_STRIDES(tn_unsqueeze(x, 3), 12, 4, 1, 1);
    EXPECT_STRIDES(tn_expand(tn_narrow(x, 1, 0, 1), TN_DIMS(5, 2, 3, 4)), 0, 12, 0, 1);
    EXPECT_STRIDES(tn_select(x, 1, 2), 12, 1);
    EXPECT(tn_storage_offset(tn_select(tn_slice(x, 2, 1, TN_NONE, 2), 1, 2)) == 9);
    EXPECT(tn_storage_offset(tn_as_strided(tn_select(x, 0, 1), TN_DIMS(2), TN_DIMS(1), TN_NONE)) == 12);
}

TEST(reshape_copies_only_where_view_cannot_serve) {
    tn_tensor *x = tn_narrow(plain(TN_DIMS(2, 3, 6)), 2, 0, 4);
    EXPECT_STRIDES(tn_view(x, TN_DIMS(6, 2, 2)), 6, 2, 1);
    EXPECT(tn_data_ptr(tn_reshape(x, TN_DIMS(6, 4))) == tn_data_ptr(x));
    EXPECT_ERROR(tn_view(x, TN_DIMS(2, 12)), TN_ERROR_SHAPE, "reshape");
    EXPECT_STRIDES(tn_reshape(x, TN_DIMS(2, 12)), 12, 1);
    EXPECT(tn_data_ptr(tn_reshape(x, TN_DIMS(2, 12))) != tn_data_ptr(x));
}
