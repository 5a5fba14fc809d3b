/* PyTorch's rules for the dtype of a result. */
#include "support/test.h"

static tn_tensor *vector(tn_dtype dtype) {
    return VECTOR_OF(dtype, 1, 1);
}

static tn_tensor *single(tn_dtype dtype) {
    return TENSOR(dtype, TN_NO_DIMS, 1);
}

static void expect_product(tn_tensor *a, tn_tensor *b, tn_dtype dtype) {
    ck_assert_str_eq(tn_dtype_name(tn_tensor_dtype(tn_mul(a, b))), tn_dtype_name(dtype));
    ck_assert_str_eq(tn_dtype_name(tn_tensor_dtype(tn_mul(b, a))), tn_dtype_name(dtype));
}

TEST_LOOP(every_pair_of_dtypes_promotes, TN_COMPLEX128) {
    tn_dtype left = (tn_dtype)(_i + 1);
    for (tn_dtype right = TN_BOOL; right <= TN_COMPLEX128; right++) {
        tn_tensor *a = TENSOR(left, TN_DIMS(67), 0, 1), *b = TENSOR(right, TN_DIMS(67), 1, 0, 0);
        tn_dtype dtype = tn_promote_types(left, right);
        EXPECT_EQUAL(tn_mul(a, b), TENSOR(dtype, TN_DIMS(67), 0, 0, 0, 1, 0, 0));
        EXPECT_EQUAL(tn_eq(a, b), TENSOR(TN_BOOL, TN_DIMS(67), 0, 0, 1, 1, 1, 0));
        EXPECT_EQUAL(tn_cat(TN_LIST(vector(left), vector(right)), 0), TENSOR(dtype, TN_DIMS(4), 1));
    }
}

TEST(a_number_counts_only_if_it_is_of_a_higher_kind) {
    expect_product(vector(TN_BOOL), tn_bool(true), TN_BOOL);
    expect_product(vector(TN_BOOL), tn_int(2), TN_INT64);
    expect_product(vector(TN_UINT8), tn_int(2), TN_UINT8);
    expect_product(vector(TN_INT64), tn_float(2), TN_FLOAT32);
    expect_product(vector(TN_FLOAT16), tn_float(2), TN_FLOAT16);
    expect_product(single(TN_FLOAT16), tn_float(2), TN_FLOAT16);
    expect_product(vector(TN_INT8), tn_complex_number(0, 1), TN_COMPLEX64);
    expect_product(vector(TN_FLOAT64), tn_complex_number(0, 1), TN_COMPLEX128);
    expect_product(tn_mul(tn_int(2), tn_float(2)), single(TN_FLOAT16), TN_FLOAT16);
}

TEST(a_tensor_with_no_dimensions_counts_only_if_it_is_of_a_higher_kind) {
    expect_product(vector(TN_INT8), single(TN_INT64), TN_INT8);
    expect_product(vector(TN_FLOAT16), single(TN_FLOAT64), TN_FLOAT16);
    expect_product(vector(TN_INT64), single(TN_FLOAT64), TN_FLOAT64);
    expect_product(vector(TN_INT64), single(TN_FLOAT16), TN_FLOAT16);
    expect_product(vector(TN_FLOAT32), single(TN_COMPLEX128), TN_COMPLEX64);
    expect_product(single(TN_FLOAT32), single(TN_FLOAT64), TN_FLOAT64);
    expect_product(TENSOR(TN_FLOAT64, TN_DIMS(1), 1), vector(TN_FLOAT32), TN_FLOAT64);
}

TEST(a_number_keeps_its_precision_in_half_arithmetic) {
    EXPECT_EQUAL(tn_mul(VECTOR_OF(TN_FLOAT16, 0.125), tn_float(131072)), VECTOR_OF(TN_FLOAT16, 16384));
    EXPECT_EQUAL(tn_div(VECTOR_OF(TN_FLOAT16, 1024), tn_float(131072)), VECTOR_OF(TN_FLOAT16, 0.0078125));
}

TEST(operands_are_compared_in_the_promoted_dtype) {
    EXPECT_EQUAL(tn_eq(VECTOR(0.1), tn_float(0.1)), VECTOR_OF(TN_BOOL, 1));
    EXPECT_EQUAL(tn_eq(VECTOR_OF(TN_FLOAT16, 0.1), tn_float(0.1)), VECTOR_OF(TN_BOOL, 1));
    EXPECT_EQUAL(tn_eq(VECTOR(0.1), VECTOR_OF(TN_FLOAT64, 0.1)), VECTOR_OF(TN_BOOL, 0));
    EXPECT_EQUAL(tn_lt(VECTOR_OF(TN_INT8, -1), VECTOR_OF(TN_UINT8, 255)), VECTOR_OF(TN_BOOL, 1));
    EXPECT_EQUAL(tn_gt(VECTOR_OF(TN_INT32, 1, 2), tn_float(1.5)), VECTOR_OF(TN_BOOL, 0, 1));
}

TEST(narrow_integers_wrap) {
    EXPECT_EQUAL(tn_add(VECTOR_OF(TN_UINT8, 200), VECTOR_OF(TN_UINT8, 100)), VECTOR_OF(TN_UINT8, 44));
    EXPECT_EQUAL(tn_mul(VECTOR_OF(TN_INT8, 100), tn_int(2)), VECTOR_OF(TN_INT8, -56));
    EXPECT_EQUAL(tn_neg(VECTOR_OF(TN_UINT8, 1)), VECTOR_OF(TN_UINT8, 255));
    EXPECT_EQUAL(tn_sum(VECTOR_OF(TN_UINT8, 200, 100)), TENSOR(TN_INT64, TN_NO_DIMS, 300));
}

TEST(a_write_in_place_may_narrow_but_not_change_kind) {
    tn_tensor *x = VECTOR(1, 2), *whole = VECTOR_OF(TN_INT32, 1, 2);
    tn_add_(x, VECTOR_OF(TN_FLOAT64, 0.5, 0.25));
    EXPECT_EQUAL(x, VECTOR(1.5, 2.25));
    EXPECT_ERROR(tn_add_(whole, x), TN_ERROR_DTYPE, "float32 to a tensor of dtype int32");
    EXPECT_ERROR(tn_div_(whole, tn_int(2)), TN_ERROR_DTYPE, "float32 to a tensor of dtype int32");
    EXPECT_ERROR(tn_mul_(x, tn_complex_number(0, 1)), TN_ERROR_DTYPE, "complex64 to a tensor of dtype float32");
    EXPECT_ERROR(tn_add_(x, MATRIX(2, 2, 1)), TN_ERROR_SHAPE, "[2, 2] to a tensor of shape [2]");
    EXPECT_EQUAL(whole, VECTOR_OF(TN_INT32, 1, 2));
}

TEST(conversions_truncate_and_round_to_even) {
    EXPECT_EQUAL(tn_to_dtype(VECTOR(-1.9, -0.5, 0.5, 2.9), TN_INT8), VECTOR_OF(TN_INT8, -1, 0, 0, 2));
    EXPECT_EQUAL(tn_to_dtype(VECTOR(0, -0.0, 0.1, NAN), TN_BOOL), VECTOR_OF(TN_BOOL, 0, 0, 1, 1));
    EXPECT_EQUAL(tn_to_dtype(VECTOR_OF(TN_INT32, 256, -1), TN_UINT8), VECTOR_OF(TN_UINT8, 0, 255));
    tn_tensor *half = tn_to_dtype(VECTOR(2049, 2051, 65520), TN_FLOAT16);
    EXPECT_EQUAL(tn_to_dtype(half, TN_FLOAT32), VECTOR(2048, 2052, INFINITY));
    EXPECT_EQUAL(tn_to_dtype(tn_to_dtype(VECTOR(257, 259), TN_BFLOAT16), TN_FLOAT32), VECTOR(256, 260));
    EXPECT_EQUAL(tn_to_dtype(tn_mul(VECTOR(0, 1), tn_complex_number(0, 1)), TN_BOOL), VECTOR_OF(TN_BOOL, 0, 1));
}

TEST(a_gradient_has_the_dtype_of_its_leaf) {
    tn_tensor *half = test_leaf(VECTOR_OF(TN_FLOAT16, 1, 2)), *wide = test_leaf(VECTOR_OF(TN_FLOAT64, 3, 4));
    tn_backward(tn_sum(tn_mul(half, wide)));
    EXPECT_EQUAL(tn_grad(half), VECTOR_OF(TN_FLOAT16, 3, 4));
    EXPECT_EQUAL(tn_grad(wide), VECTOR_OF(TN_FLOAT64, 1, 2));
}
