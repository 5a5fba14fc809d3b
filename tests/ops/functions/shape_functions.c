/* The typed functions of ops that make, view and rearrange tensors. */
#include "ops/functions/functions.h"

TEST(creation) {
    tn_device device = test_device();
    EXPECT_EQUAL(tn_zeros(TN_DIMS(2), TN_DTYPE_AUTO, device), VECTOR(0, 0));
    EXPECT_EQUAL(tn_ones(TN_DIMS(2), TN_INT8, device), VECTOR_OF(TN_INT8, 1, 1));
    EXPECT_EQUAL(tn_full(TN_DIMS(2), tn_int(7), TN_DTYPE_AUTO, device), VECTOR_OF(TN_INT64, 7, 7));
    EXPECT_EQUAL(tn_full_like(VECTOR(1, 2), tn_int(7)), VECTOR(7, 7));
    EXPECT_EQUAL(tn_arange(1, 8, 3, TN_DTYPE_AUTO, device), VECTOR_OF(TN_INT64, 1, 4, 7));
    EXPECT_EQUAL(tn_arange_with(tn_int(1), tn_int(2), tn_float(0.5), TN_DTYPE_AUTO, device), VECTOR(1, 1.5));
    tn_tensor *x = tn_empty_like(tn_empty_strided(TN_DIMS(2, 3), TN_DIMS(1, 2), TN_DTYPE_AUTO, device));
    EXPECT_DIMS(tn_strides(x), TN_DIMS(1, 2));
    tn_fill_(x, SCALAR(3));
    EXPECT_EQUAL(x, MATRIX(2, 3, 3));
    tn_copy_with_(x, VECTOR(1, 2, 3), true);
    EXPECT_EQUAL(x, MATRIX(2, 3, 1, 2, 3));
}

TEST(views_and_joins) {
    tn_tensor *x = block(), *index = VECTOR_OF(TN_INT64, 2, 2);
    EXPECT_EQUAL(tn_flatten(tn_transpose(x, 0, 1), 0, 1), VECTOR(1, 6, 5, 3, 2, 4));
    EXPECT_DIMS(tn_shape(tn_squeeze_dim(tn_view(x, TN_DIMS(1, 6, 1)), 2)), TN_DIMS(1, 6));
    EXPECT_EQUAL(tn_slice(x, 1, TN_NONE, 3, 2), MATRIX(2, 2, 1, 2, 6, 4));
    EXPECT_EQUAL(tn_list_get(tn_split(x, 2, 1), 1), MATRIX(2, 1, 2, 4));
    EXPECT_EQUAL(tn_stack(tn_unbind(x, 1), 0), tn_t(x));
    EXPECT_EQUAL(tn_index_select(x, 1, index), MATRIX(2, 2, 2, 2, 4, 4));
    EXPECT_EQUAL(tn_index_add(x, 1, index, MATRIX(2, 2, 1)), MATRIX(2, 3, 1, 5, 4, 6, 3, 6));
    tn_index_add_(x, 1, index, MATRIX(2, 2, 2));
    EXPECT_EQUAL(x, MATRIX(2, 3, 1, 5, 6, 6, 3, 8));
}

TEST(shapes_and_pieces) {
    tn_tensor *x = block(), *line = VECTOR(1, 2);
    EXPECT_DIMS(tn_shape(tn_squeeze_dims(tn_unflatten(x, 1, TN_DIMS(1, -1, 1)), TN_DIMS(1))), TN_DIMS(2, 3, 1));
    EXPECT_DIMS(tn_shape(tn_movedim(tn_atleast_3d(x), TN_DIMS(2), TN_DIMS(0))), TN_DIMS(1, 2, 3));
    EXPECT_EQUAL(tn_view_as(tn_ravel(x), x), tn_reshape_as(x, x));
    EXPECT_EQUAL(tn_expand_as(line, MATRIX(3, 2, 0)),
                 tn_list_get(tn_broadcast_tensors(TN_LIST(line, MATRIX(3, 1, 0))), 0));
    EXPECT_EQUAL(tn_list_get(tn_meshgrid(TN_LIST(line, VECTOR(0, 0, 0)), "xy"), 0), MATRIX(3, 2, 1, 2));
    EXPECT_EQUAL(tn_list_get(tn_chunk(x, 2, 1), 1), MATRIX(2, 1, 2, 4));
    EXPECT_EQUAL(tn_list_get(tn_tensor_split(x, 3, 1), 1), MATRIX(2, 1, 5, 3));
    EXPECT_EQUAL(tn_hstack(tn_split_with_sizes(x, TN_DIMS(1, 2), 1)), x);
    EXPECT_EQUAL(tn_vstack(tn_tensor_split_indices(x, TN_DIMS(1), 0)), x);
    EXPECT_EQUAL(tn_column_stack(tn_unbind(x, 1)), tn_squeeze_dim(tn_dstack(tn_unbind(x, 1)), 0));
}

TEST(rearrangements) {
    tn_tensor *x = block(), *line = VECTOR(1, 2);
    EXPECT_EQUAL(tn_diagonal(x, 1, 0, 1), tn_diag(x, 1));
    EXPECT_EQUAL(tn_diag_embed(line, 1, 1, 0), tn_diagflat(line, -1));
    EXPECT_EQUAL(tn_eye(1, 2, TN_DTYPE_AUTO, test_device()), MATRIX(1, 2, 1, 0));
    EXPECT_EQUAL(tn_unfold(VECTOR(1, 2, 3, 4, 5), 0, 3, 2), MATRIX(2, 3, 1, 2, 3, 3, 4, 5));
    EXPECT_EQUAL(tn_repeat(line, TN_DIMS(2, 1)), tn_tile(tn_atleast_2d(line), TN_DIMS(2, 1)));
    EXPECT_EQUAL(tn_flip(x, TN_DIMS(0)), tn_roll(x, TN_DIMS(1), TN_DIMS(0)));
    EXPECT_EQUAL(tn_rot90(x, 1, TN_DIMS(1, 0)), MATRIX(3, 2, 6, 1, 3, 5, 4, 2));
    EXPECT_EQUAL(tn_pad(line, TN_DIMS(1, 0), TN_PAD_CONSTANT, 9), VECTOR(9, 1, 2));
    EXPECT_EQUAL(tn_pad(line, TN_DIMS(0, 2), TN_PAD_CIRCULAR, 0), VECTOR(1, 2, 1, 2));
    EXPECT_ERROR(tn_pad(line, TN_DIMS(0, 2), (tn_pad_mode)4, 0), TN_ERROR_ARGUMENT, "not a tn_pad_mode");
    EXPECT_EQUAL(tn_add(tn_tril(x, 0), tn_triu(x, 1)), x);
    tn_tril_(x, 1);
    tn_triu_(x, 1);
    EXPECT_EQUAL(x, MATRIX(2, 3, 0, 5, 0, 0, 0, 4));
}

TEST(more_ways_to_make) {
    tn_tensor *like = VECTOR_OF(TN_INT8, 1);
    EXPECT_EQUAL(tn_new_zeros(like, TN_DIMS(2)), VECTOR_OF(TN_INT8, 0, 0));
    EXPECT_EQUAL(tn_new_ones(like, TN_DIMS(2)), VECTOR_OF(TN_INT8, 1, 1));
    EXPECT_EQUAL(tn_new_full(like, TN_DIMS(2), tn_int(3)), VECTOR_OF(TN_INT8, 3, 3));
    EXPECT_DIMS(tn_shape(tn_new_empty(like, TN_DIMS(2, 3))), TN_DIMS(2, 3));
    EXPECT_EQUAL(tn_linspace(1, 2, 3, TN_DTYPE_AUTO, test_device()), VECTOR(1, 1.5, 2));
    EXPECT_EQUAL(tn_logspace(1, 3, 3, 2, TN_DTYPE_AUTO, test_device()), VECTOR(2, 4, 8));
    tn_tensor *line = tn_linspace_with(tn_int(0), tn_complex_number(2, 4), 3, TN_DTYPE_AUTO, test_device());
    EXPECT_EQUAL(tn_view_as_real(line), MATRIX(3, 2, 0, 0, 1, 2, 2, 4));
}

TEST(views_of_another_dtype) {
    tn_tensor *pairs = MATRIX(2, 2, 1, 2, 3, 4), *z = tn_view_as_complex(pairs);
    EXPECT_EQUAL(tn_real(z), VECTOR(1, 3));
    EXPECT_EQUAL(tn_imag(tn_select(z, 0, 1)), SCALAR(4));
    EXPECT_EQUAL(tn_view_dtype(tn_select(pairs, 0, 1), TN_BFLOAT16), VECTOR_OF(TN_BFLOAT16, 0, 3, 0, 4));
    EXPECT_ERROR(tn_view_as_complex(tn_t(pairs)), TN_ERROR_SHAPE, "strides [1, 2] does not split");
    EXPECT_ERROR(tn_view_as_complex(tn_narrow(tn_ravel(pairs), 0, 1, 2)), TN_ERROR_SHAPE, "offset 1 is not aligned");
}

TEST(replacements_and_numpy_splits) {
    tn_tensor *x = block(), *pair = VECTOR(8, 9);
    EXPECT_EQUAL(tn_select_scatter(x, pair, 1, 2), MATRIX(2, 3, 1, 5, 8, 6, 3, 9));
    EXPECT_EQUAL(tn_slice_scatter(VECTOR(1, 2, 3, 4), pair, 0, 1, 4, 2), VECTOR(1, 8, 3, 9));
    EXPECT_EQUAL(tn_diagonal_scatter(x, pair, 1, 0, 1), MATRIX(2, 3, 1, 8, 2, 6, 3, 9));
    EXPECT_EQUAL(tn_block_diag(TN_LIST(pair, SCALAR(1))), MATRIX(2, 3, 8, 9, 0, 0, 0, 1));
    EXPECT_EQUAL(tn_fliplr(tn_flipud(x)), tn_flip(x, TN_DIMS(0, 1)));
    EXPECT_EQUAL(tn_list_get(tn_hsplit(x, 3), 1), MATRIX(2, 1, 5, 3));
    EXPECT_EQUAL(tn_list_get(tn_vsplit(x, 2), 1), MATRIX(1, 3, 6, 3, 4));
    EXPECT_EQUAL(tn_ravel(tn_list_get(tn_dsplit(tn_unsqueeze(x, 0), 3), 2)), VECTOR(2, 4));
    tn_tensor *cuts = tn_arange(1, 20, 1, TN_INT64, tn_cpu());
    EXPECT_EQUAL(tn_list_get(tn_tensor_split_tensor(tn_arange(0, 20, 1, TN_FLOAT32, test_device()), cuts, 0), 19),
                 VECTOR(19));
}

/* As with the query, key and value of attention, whose projection then gets its gradient without another copy. */
TEST(the_pieces_of_a_permuted_tensor_have_a_gradient_in_its_order) {
    tn_tensor *base = test_leaf(test_uniform(TN_FLOAT32, TN_DIMS(2, 4, 3, 5), -1, 1));
    tn_tensor *permuted = tn_permute(base, TN_DIMS(2, 0, 3, 1));
    tn_tensor *weights = test_uniform(TN_FLOAT32, tn_shape(permuted), -1, 1);
    tn_list *grads = tn_autograd_grad(tn_unbind(permuted, 0), TN_LIST(permuted), tn_unbind(weights, 0), NULL);
    EXPECT_EQUAL(tn_list_get(grads, 0), weights);
    EXPECT_DIMS(tn_strides(tn_list_get(grads, 0)), tn_strides(permuted));
}
