/* Faults that other tensor libraries have had, one test for each kind.

   Most run twice: with the shortest input that shows the fault, and with it repeated to 67 elements, so that both the
   body of a vector loop and its tail are reached. */
#include "support/test.h"

/* A float32 vector of these values; in the second run, repeated to 67. */
#define REPEATED(...) REPEATED_OF(TN_FLOAT32, __VA_ARGS__)
#define REPEATED_OF(dtype, ...) (_i == 0 ? VECTOR_OF(dtype, __VA_ARGS__) : TENSOR(dtype, TN_DIMS(67), __VA_ARGS__))

static tn_tensor *int64_tensor(int64_t value, int64_t count) {
    return tn_full(TN_DIMS(count), tn_int(value), TN_INT64, test_device());
}

TEST_LOOP(large_logits_do_not_cancel, 2) {
    tn_tensor *logits = test_leaf(tn_unsqueeze(REPEATED(3e8, 3e8, 3e8, 3e8), 0));
    double classes = (double)tn_size(logits, 1);
    tn_tensor *loss = tn_cross_entropy(logits, VECTOR_OF(TN_INT64, 1), TN_REDUCE_MEAN);
    EXPECT_CLOSE(loss, SCALAR(log(classes)));
    tn_backward(loss);
    EXPECT_CLOSE(tn_narrow(tn_grad(logits), 1, 0, 2), MATRIX(1, 2, 1 / classes, 1 / classes - 1));
    EXPECT_CLOSE(tn_log_softmax(logits, 1), TENSOR(TN_FLOAT32, tn_shape(logits), -log(classes)));
}

TEST_LOOP(long_sums_do_not_drift, 2) {
    tn_tensor *tenths = tn_expand(SCALAR(0.1), TN_DIMS(2000000, 2));
    tenths = _i == 0 ? tn_contiguous(tenths) : tenths;
    EXPECT_WITHIN(tn_mean_dim(tenths, TN_DIMS(0), false), VECTOR(0.1, 0.1), 9e-7);
    EXPECT_WITHIN(tn_mean(tenths), SCALAR(0.1), 9e-7);
}

TEST(half_precision_sums_accumulate_in_float32) {
    EXPECT_EQUAL(tn_sum(TENSOR(TN_BFLOAT16, TN_DIMS(1024), 1)), TENSOR(TN_BFLOAT16, TN_NO_DIMS, 1024));
    EXPECT_EQUAL(tn_mean(TENSOR(TN_FLOAT16, TN_DIMS(100), 1000)), TENSOR(TN_FLOAT16, TN_NO_DIMS, 1000));
    tn_tensor *ones = TENSOR(TN_BFLOAT16, TN_DIMS(1024), 1);
    EXPECT_EQUAL(tn_matmul(ones, ones), TENSOR(TN_BFLOAT16, TN_NO_DIMS, 1024));
}

static void expect_value_and_slope(tn_tensor *(*function)(tn_tensor *), tn_tensor *x, tn_tensor *value,
                                   tn_tensor *slope) {
    tn_tensor *y = function(test_leaf(x));
    EXPECT_CLOSE(y, value);
    tn_backward(tn_sum(y));
    EXPECT_CLOSE(tn_grad(x), slope);
}

static tn_tensor *gelu_tanh(tn_tensor *x) {
    return tn_gelu_with(x, TN_GELU_TANH);
}

static tn_tensor *elu(tn_tensor *x) {
    return tn_elu(x, 1);
}

TEST_LOOP(activations_do_not_overflow_on_the_way, 2) {
    expect_value_and_slope(tn_softplus, REPEATED(-200, 0, 200), REPEATED(0, M_LN2, 200), REPEATED(0, 0.5, 1));
    expect_value_and_slope(tn_sigmoid, REPEATED(-200, 0, 200), REPEATED(0, 0.5, 1), REPEATED(0, 0.25, 0));
    expect_value_and_slope(tn_tanh, REPEATED(-200, 0, 200), REPEATED(-1, 0, 1), REPEATED(0, 1, 0));
    expect_value_and_slope(tn_silu, REPEATED(-200, 0, 200), REPEATED(0, 0, 200), REPEATED(0, 0.5, 1));
    expect_value_and_slope(tn_gelu, REPEATED(-200, 0, 200), REPEATED(0, 0, 200), REPEATED(0, 0.5, 1));
    expect_value_and_slope(gelu_tanh, REPEATED(-200, 0, 200), REPEATED(0, 0, 200), REPEATED(0, 0.5, 1));
    expect_value_and_slope(elu, REPEATED(-200, 0, 200), REPEATED(-1, 0, 200), REPEATED(0, 1, 1));
    EXPECT_CLOSE(tn_softplus_with(REPEATED(-200, 0, 200), 1, 1000), REPEATED(0, M_LN2, 200));
}

static tn_tensor *power_zero(tn_tensor *x) {
    return tn_pow(x, tn_int(0));
}

static tn_tensor *zero_to_the(tn_tensor *x) {
    return tn_pow(tn_zeros_like(x), x);
}

TEST_LOOP(singular_points_have_finite_gradients, 2) {
    expect_value_and_slope(tn_abs, REPEATED(-2, 0, 2), REPEATED(2, 0, 2), REPEATED(-1, 0, 1));
    expect_value_and_slope(tn_relu, REPEATED(-2, 0, 2), REPEATED(0, 0, 2), REPEATED(0, 0, 1));
    expect_value_and_slope(power_zero, REPEATED(0, 2), REPEATED(1, 1), REPEATED(0, 0));
    expect_value_and_slope(zero_to_the, REPEATED(0, 2), REPEATED(1, 0), REPEATED(0, 0));
    tn_tensor *origin = test_leaf(REPEATED_OF(TN_COMPLEX64, 0, 3));
    tn_backward(tn_sum(tn_abs(origin)));
    EXPECT_CLOSE(tn_grad(origin), REPEATED_OF(TN_COMPLEX64, 0, 1));
}

TEST(masked_logits_keep_gradients_finite) {
    tn_tensor *logits = test_leaf(MATRIX(2, 3, 0, -INFINITY, 0, -INFINITY, -INFINITY, -INFINITY));
    tn_tensor *loss = tn_cross_entropy(logits, VECTOR_OF(TN_INT64, 0, -100), TN_REDUCE_MEAN);
    EXPECT_CLOSE(loss, SCALAR(M_LN2));
    tn_backward(loss);
    EXPECT_CLOSE(tn_grad(logits), MATRIX(2, 3, -0.5, 0, 0.5, 0, 0, 0));
}

TEST_LOOP(nan_is_not_lost_in_activations, 2) {
    EXPECT_EQUAL(tn_relu(REPEATED(-3, NAN, 3)), REPEATED(0, NAN, 3));
    EXPECT_EQUAL(tn_clamp(REPEATED(-3, NAN, 3), tn_int(0), NULL), REPEATED(0, NAN, 3));
    EXPECT_EQUAL(tn_clamp(REPEATED(-3, NAN, 3), NULL, tn_int(0)), REPEATED(-3, NAN, 0));
    EXPECT_EQUAL(tn_max(REPEATED(-3, NAN, 3)), SCALAR(NAN));
    EXPECT_EQUAL(tn_min(REPEATED(-3, NAN, 3)), SCALAR(NAN));
    EXPECT(tn_item_int(tn_argmax(REPEATED(-3, NAN, 3), 0, false)) == 1);
}

TEST_LOOP(nan_is_not_lost_in_pooling, 4) {
    int64_t channels = _i % 2 ? 67 : 1;
    tn_memory_format format = _i / 2 ? TN_CHANNELS_LAST : TN_CONTIGUOUS_FORMAT;
    tn_dims shape = TN_DIMS(1, channels, 1, 4), pooled = TN_DIMS(1, channels, 1, 2);
    tn_tensor *x = test_leaf(tn_clone_with(TENSOR(TN_FLOAT32, shape, 2, NAN, -INFINITY, -INFINITY), format));
    tn_tensor *output = NULL, *indices = NULL;
    tn_max_pool2d_with_indices(x, TN_DIMS(1, 2), NULL, &output, &indices);
    EXPECT_EQUAL(output, TENSOR(TN_FLOAT32, pooled, NAN, -INFINITY));
    EXPECT_EQUAL(indices, TENSOR(TN_INT64, pooled, 1, 2));
    tn_backward(tn_sum(output));
    EXPECT_EQUAL(tn_grad(x), TENSOR(TN_FLOAT32, shape, 0, 1, 1, 0));
}

TEST_LOOP(division_rounds_down, 2) {
    static const tn_dtype dtypes[] = {TN_INT8, TN_INT32, TN_INT64, TN_FLOAT32};
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        tn_tensor *a = REPEATED_OF(dtypes[i], -9, 9), *b = REPEATED_OF(dtypes[i], 4, -4);
        EXPECT_EQUAL(tn_floor_divide(a, b), REPEATED_OF(dtypes[i], -3, -3));
        EXPECT_EQUAL(tn_remainder(a, b), REPEATED_OF(dtypes[i], 3, -3));
    }
}

TEST_LOOP(integer_division_raises_no_signal, 2) {
    int64_t count = _i ? 67 : 1;
    tn_tensor *smallest = int64_tensor(INT64_MIN, count), *zeros = int64_tensor(0, count);
    EXPECT_EQUAL(tn_floor_divide(smallest, int64_tensor(-1, count)), smallest);
    EXPECT_EQUAL(tn_floor_divide(smallest, tn_int(-1)), smallest);
    EXPECT_EQUAL(tn_remainder(smallest, tn_int(-1)), zeros);
    EXPECT_EQUAL(tn_floor_divide(smallest, zeros), zeros);
    EXPECT_EQUAL(tn_remainder(smallest, zeros), zeros);
    EXPECT_EQUAL(tn_abs(smallest), smallest);
    tn_tensor *narrow = REPEATED_OF(TN_INT32, INT32_MIN);
    EXPECT_EQUAL(tn_floor_divide(narrow, tn_int(-1)), narrow);
}

TEST(large_integers_do_not_pass_through_double) {
    int64_t odd = (INT64_C(1) << 60) + 1;
    tn_tensor *large = int64_tensor(odd, 67);
    EXPECT_EQUAL(tn_add(large, tn_int(2)), int64_tensor(odd + 2, 67));
    EXPECT(tn_item_int(tn_sum(tn_narrow(large, 0, 0, 3))) == 3 * odd);
    EXPECT(tn_item_int(tn_max(large)) == odd);
    EXPECT(tn_item_int(tn_sum(tn_gt(large, tn_int(odd - 1)))) == 67);
    EXPECT_EQUAL(tn_arange(odd, odd + 1, 1, TN_INT64, test_device()), int64_tensor(odd, 1));
}

TEST(an_expanded_tensor_is_not_written) {
    tn_tensor *five = VECTOR(5), *expanded = tn_expand(five, TN_DIMS(4));
    EXPECT_ERROR(tn_add_(expanded, tn_int(1)), TN_ERROR_ARGUMENT, "elements share an address");
    EXPECT_ERROR(tn_copy_(expanded, VECTOR(1, 2, 3, 4)), TN_ERROR_ARGUMENT, "elements share an address");
    EXPECT_EQUAL(five, VECTOR(5));
}

TEST(overlapping_operands_are_read_first) {
    tn_tensor *x = MATRIX(2, 2, 1, 2, 5, 9);
    tn_add_(x, tn_t(x));
    EXPECT_EQUAL(x, MATRIX(2, 2, 2, 7, 7, 18));
    tn_sub_(x, tn_select(x, 0, 0));
    EXPECT_EQUAL(x, MATRIX(2, 2, 0, 0, 5, 11));

    tn_tensor *line = tn_arange(0, 68, 1, TN_FLOAT32, test_device());
    tn_copy_(tn_narrow(line, 0, 1, 67), tn_narrow(line, 0, 0, 67));
    EXPECT_EQUAL(tn_narrow(line, 0, 1, 67), tn_arange(0, 67, 1, TN_FLOAT32, test_device()));
}

TEST(a_product_follows_strides) {
    EXPECT_EQUAL(tn_matmul(tn_t(MATRIX(2, 3, 1, 2, 3, 4, 5, 6)), MATRIX(2, 2, 1, 0, 1, 2)),
                 MATRIX(3, 2, 5, 8, 7, 10, 9, 12));
}

TEST(repeated_indices_add_their_gradients) {
    tn_tensor *x = test_leaf(VECTOR(7, 8, 9));
    tn_backward_with(TN_LIST(tn_index_select(x, 0, VECTOR_OF(TN_INT64, 2, 2, 0))), TN_LIST(VECTOR(1, 10, 100)), NULL);
    EXPECT_EQUAL(tn_grad(x), VECTOR(100, 0, 11));
}

TEST(an_empty_dimension_has_an_empty_softmax) {
    tn_tensor *x = test_leaf(MATRIX(3, 0, 0)), *y = tn_log_softmax(x, 1);
    EXPECT_DIMS(tn_shape(y), TN_DIMS(3, 0));
    tn_backward(tn_sum(y));
    EXPECT_DIMS(tn_shape(tn_grad(x)), TN_DIMS(3, 0));
}

TEST(a_hidden_write_is_caught_by_backward) {
    tn_tensor *w = test_leaf(MATRIX(2, 2, 3, 4, 6, 8)), *y = tn_sum(tn_mul(w, w));
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_mul_(tn_select(w, 0, 1), tn_float(0.1));
    tn_scope_end(scope);
    EXPECT_ERROR(tn_backward(y), TN_ERROR_AUTOGRAD, "was modified in place");
}

/* The tape's depth does not depend on the device. */
TEST_LOOP(a_deep_graph_does_not_overflow_the_stack, 2) {
    tn_tensor *x = test_leaf(tn_zeros(TN_NO_DIMS, TN_FLOAT32, tn_cpu())), *y = tn_ref(x), *one = tn_int(1);
    for (int i = 0; i < 1000000; i++) {
        tn_tensor *next = tn_add(y, one);
        tn_assign(y, next);
        tn_free(next);
    }
    EXPECT(tn_item(y) == 1000000);
    if (_i == 1) {
        tn_backward(y);
        EXPECT(tn_item(tn_grad(x)) == 1);
    }
    EXPECT(tn_free(y) == TN_OK);
}
