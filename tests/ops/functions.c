/* The typed functions. The table checks the ops; this checks that each function reaches its own, with its arguments. */
#include "support/test.h"

#include <tensor/call.h>

static tn_tensor *call(const char *name, const tn_value *args, int count) {
    return tn_call_tensor(tn_op_find(name), args, count);
}

static tn_tensor *block(void) {
    return TENSOR(TN_FLOAT32, TN_DIMS(2, 3), 1, 5, 2, 6, 3, 4);
}

static const struct {
    const char *op;
    tn_tensor *(*function)(tn_tensor *);
    tn_status (*in_place)(tn_tensor *);
} unary[] = {
    {"neg", tn_neg, tn_neg_},
    {"abs", tn_abs, tn_abs_},
    {"sgn", tn_sgn, tn_sgn_},
    {"reciprocal", tn_reciprocal, tn_reciprocal_},
    {"sqrt", tn_sqrt, tn_sqrt_},
    {"rsqrt", tn_rsqrt, tn_rsqrt_},
    {"exp", tn_exp, tn_exp_},
    {"log", tn_log, tn_log_},
    {"sin", tn_sin, tn_sin_},
    {"cos", tn_cos, tn_cos_},
    {"tanh", tn_tanh, tn_tanh_},
    {"sigmoid", tn_sigmoid, tn_sigmoid_},
    {"erf", tn_erf, tn_erf_},
    {"relu", tn_relu, tn_relu_},
    {"silu", tn_silu, tn_silu_},
    {"zeros_like", tn_zeros_like, tn_zero_},
    {"gelu", tn_gelu, NULL},
    {"softplus", tn_softplus, NULL},
    {"sum", tn_sum, NULL},
    {"mean", tn_mean, NULL},
    {"max", tn_max, NULL},
    {"min", tn_min, NULL},
    {"squeeze", tn_squeeze, NULL},
    {"t", tn_t, NULL},
    {"numpy_T", tn_reverse_dims, NULL},
    {"mT", tn_mt, NULL},
    {"adjoint", tn_adjoint, NULL},
    {"atleast_1d", tn_atleast_1d, NULL},
    {"trace", tn_trace, NULL},
    {"ones_like", tn_ones_like, NULL},
};

TEST_LOOP(functions_of_one_tensor, COUNT_OF(unary)) {
    tn_tensor *x = MATRIX(1, 4, -2, 0.5, 3, 1.25), *expected = call(unary[_i].op, TN_ARGS(tn_value_tensor(x)));
    EXPECT_EQUAL(unary[_i].function(x), expected);
    if (unary[_i].in_place) {
        EXPECT(unary[_i].in_place(x) == TN_OK);
        EXPECT_EQUAL(x, expected);
    }
}

static const struct {
    const char *op;
    tn_tensor *(*function)(tn_tensor *, tn_tensor *);
    tn_status (*in_place)(tn_tensor *, tn_tensor *);
} binary[] = {
    {"add.Tensor", tn_add, tn_add_},
    {"sub.Tensor", tn_sub, tn_sub_},
    {"mul.Tensor", tn_mul, tn_mul_},
    {"div.Tensor", tn_div, tn_div_},
    {"floor_divide", tn_floor_divide, tn_floor_divide_},
    {"remainder.Tensor", tn_remainder, tn_remainder_},
    {"pow.Tensor_Tensor", tn_pow, tn_pow_},
    {"eq.Tensor", tn_eq, NULL},
    {"ne.Tensor", tn_ne, NULL},
    {"lt.Tensor", tn_lt, NULL},
    {"le.Tensor", tn_le, NULL},
    {"gt.Tensor", tn_gt, NULL},
    {"ge.Tensor", tn_ge, NULL},
    {"maximum", tn_maximum, NULL},
    {"minimum", tn_minimum, NULL},
    {"mm", tn_mm, NULL},
    {"matmul", tn_matmul, NULL},
};

TEST_LOOP(functions_of_two_tensors, COUNT_OF(binary)) {
    tn_tensor *a = MATRIX(2, 2, -7, 2, 3, 0.5), *b = MATRIX(2, 2, 2, 2, -2, 4);
    tn_tensor *expected = call(binary[_i].op, TN_ARGS(tn_value_tensor(a), tn_value_tensor(b)));
    EXPECT_EQUAL(binary[_i].function(a, b), expected);
    if (binary[_i].in_place) {
        EXPECT(binary[_i].in_place(a, b) == TN_OK);
        EXPECT_EQUAL(a, expected);
    }
}

TEST(pointwise_functions_with_more_arguments) {
    tn_tensor *x = VECTOR(-2, 1, 4), *ones = VECTOR(1, 1, 1);
    EXPECT_EQUAL(tn_add_with(x, ones, tn_int(3)), VECTOR(1, 4, 7));
    EXPECT_EQUAL(tn_sub_with(x, ones, tn_int(3)), VECTOR(-5, -2, 1));
    EXPECT_EQUAL(tn_clamp(x, tn_int(0), tn_int(2)), VECTOR(0, 1, 2));
    EXPECT_EQUAL(tn_where(tn_gt(x, ones), x, tn_int(9)), VECTOR(9, 9, 4));
    EXPECT_EQUAL(tn_leaky_relu(x, 0.25), VECTOR(-0.5, 1, 4));
    EXPECT_CLOSE(tn_elu(x, 2), VECTOR(2 * expm1(-2), 1, 4));
    EXPECT_CLOSE(tn_softplus_with(x, 2, 1), VECTOR(log1p(exp(-4)) / 2, 1, 4));
    EXPECT_CLOSE(tn_gelu_with(x, TN_GELU_TANH), VECTOR(-0.0454023, 0.841192, 3.99993));
    tn_add_with_(x, ones, tn_int(3));
    tn_sub_with_(x, ones, tn_int(5));
    tn_leaky_relu_(x, 0.5);
    tn_clamp_(x, NULL, tn_int(1));
    tn_elu_(x, 2);
    EXPECT_CLOSE(x, VECTOR(2 * expm1(-2), 2 * expm1(-0.5), 1));
}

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

TEST(reductions) {
    tn_tensor *x = block(), *values = NULL, *indices = NULL;
    EXPECT_EQUAL(tn_sum_dim(x, TN_DIMS(1), true), MATRIX(2, 1, 8, 13));
    EXPECT_EQUAL(tn_sum_with(x, TN_DIMS(1), false, TN_INT16), VECTOR_OF(TN_INT16, 8, 13));
    EXPECT_EQUAL(tn_sum_to_size(x, TN_DIMS(3)), VECTOR(7, 8, 6));
    EXPECT_EQUAL(tn_mean_dim(x, TN_DIMS(0), true), MATRIX(1, 3, 3.5, 4, 3));
    EXPECT_EQUAL(tn_mean_with(VECTOR_OF(TN_INT8, 1, 2), TN_NO_DIMS, true, TN_FLOAT32), VECTOR(1.5));
    EXPECT_EQUAL(tn_amax(x, TN_DIMS(1), true), MATRIX(2, 1, 5, 6));
    EXPECT_EQUAL(tn_amin(x, TN_DIMS(1), false), VECTOR(1, 3));
    EXPECT_EQUAL(tn_argmax(x, TN_NONE, false), TENSOR(TN_INT64, TN_NO_DIMS, 3));
    EXPECT_EQUAL(tn_argmin(x, 0, true), TENSOR(TN_INT64, TN_DIMS(1, 3), 0, 1, 0));
    tn_max_dim(x, 1, false, &values, NULL);
    tn_min_dim(x, 1, true, NULL, &indices);
    EXPECT_EQUAL(values, VECTOR(5, 6));
    EXPECT_EQUAL(indices, TENSOR(TN_INT64, TN_DIMS(2, 1), 0, 1));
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

TEST(contractions) {
    tn_tensor *x = block(), *u = VECTOR(1, 2), *v = VECTOR(1, 0, 2), *one = SCALAR(1), *two = tn_int(2),
              *ten = tn_int(10);
    tn_tensor *column = tn_unsqueeze(v, 1), *xs = tn_unsqueeze(x, 0), *columns = tn_unsqueeze(column, 0);
    EXPECT_EQUAL(tn_mv(x, v), tn_inner(x, v));
    EXPECT_EQUAL(tn_tensordot(x, u, TN_DIMS(0), TN_DIMS(0)), tn_einsum("ij,i", TN_LIST(x, u)));
    EXPECT_EQUAL(tn_dot(v, v), tn_vdot(v, v));
    EXPECT_EQUAL(tn_ravel(tn_outer(u, v)), tn_kron(u, v));
    EXPECT_EQUAL(tn_addmv(one, x, v), VECTOR(6, 15));
    EXPECT_EQUAL(tn_addmv_with(one, x, v, two, ten), VECTOR(52, 142));
    EXPECT_EQUAL(tn_addmm(one, x, column), MATRIX(2, 1, 6, 15));
    EXPECT_EQUAL(tn_addmm_with(one, x, column, two, ten), MATRIX(2, 1, 52, 142));
    EXPECT_EQUAL(tn_ravel(tn_baddbmm(one, xs, columns)), VECTOR(6, 15));
    EXPECT_EQUAL(tn_ravel(tn_baddbmm_with(one, xs, columns, two, ten)), VECTOR(52, 142));
    EXPECT_EQUAL(tn_addr(one, u, u), MATRIX(2, 2, 2, 3, 3, 5));
    EXPECT_EQUAL(tn_addr_with(one, u, u, two, ten), MATRIX(2, 2, 12, 22, 22, 42));
}

TEST(products_and_losses) {
    tn_tensor *x = block(), *batch = tn_unsqueeze(x, 0), *logits = MATRIX(2, 2, 0, log(3));
    EXPECT_EQUAL(tn_linear(x, MATRIX(1, 3, 1, 0, 2), VECTOR(10)), MATRIX(2, 1, 15, 24));
    EXPECT_EQUAL(tn_bmm(batch, tn_transpose(batch, 1, 2)), TENSOR(TN_FLOAT32, TN_DIMS(1, 2, 2), 30, 29, 29, 61));
    EXPECT_CLOSE(tn_softmax(logits, 1), MATRIX(2, 2, 0.25, 0.75));
    EXPECT_CLOSE(tn_log_softmax(logits, 0), MATRIX(2, 2, -M_LN2));
    EXPECT_EQUAL(tn_mse_loss(VECTOR(1, 2), VECTOR(3, 5), TN_REDUCE_SUM), SCALAR(13));
    tn_cross_entropy_options options = tn_cross_entropy_defaults();
    options.weight = VECTOR(2, 4);
    options.ignore_index = 1;
    options.label_smoothing = 0.5;
    EXPECT_CLOSE(tn_cross_entropy_with(logits, VECTOR_OF(TN_INT64, 0, 1), TN_REDUCE_NONE, &options),
                 VECTOR(-1.5 * log(0.25) - log(0.75), 0));
}

TEST(convolution_and_pooling_options) {
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(1, 4, 7, 6), -1, 1);
    tn_tensor *weight = test_uniform(TN_FLOAT32, TN_DIMS(2, 2, 2, 2), -1, 1), *bias = VECTOR(1, 2);
    tn_conv_options conv = {sizeof conv, TN_DIMS(2, 1), TN_DIMS(1, 0), TN_DIMS(1, 3), 2};
    EXPECT_EQUAL(tn_conv2d_with(x, weight, bias, &conv),
                 call("conv2d", TN_ARGS(tn_value_tensor(x), tn_value_tensor(weight), tn_value_tensor(bias),
                                        tn_value_dims(&conv.stride), tn_value_dims(&conv.padding),
                                        tn_value_dims(&conv.dilation), tn_value_int(2))));
    EXPECT_DIMS(tn_shape(tn_conv2d(tn_narrow(x, 1, 0, 2), weight, NULL, 2, 1)), TN_DIMS(1, 2, 4, 4));

    tn_max_pool_options pool = {sizeof pool, TN_DIMS(2, 3), TN_DIMS(1, 0), TN_DIMS(1, 2), true, {0}};
    EXPECT_EQUAL(
        tn_max_pool2d_with(x, TN_DIMS(3), &pool),
        call("max_pool2d", TN_ARGS(tn_value_tensor(x), tn_value_int(3), tn_value_dims(&pool.stride),
                                   tn_value_dims(&pool.padding), tn_value_dims(&pool.dilation), tn_value_bool(true))));
    EXPECT_DIMS(tn_shape(tn_max_pool2d(x, 3)), TN_DIMS(1, 4, 2, 2));
}
