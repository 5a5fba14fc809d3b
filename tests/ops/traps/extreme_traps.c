/* Odd and extreme arguments, which random calls meet only once in many thousands. */
#include "support/test.h"

#include <tensor/call.h>

#define POWER(exponent) (INT64_C(1) << (exponent))

static tn_tensor *meta_tensor(tn_dims shape, tn_dtype dtype) {
    return tn_empty(shape, dtype, tn_meta());
}

TEST(sizes_that_overflow_together) {
    tn_tensor *empty = tn_empty(TN_DIMS(1, 0, POWER(62)), TN_BOOL, tn_cpu());
    EXPECT_DIMS(tn_shape(tn_diagonal(empty, 0, 0, 1)), TN_DIMS(POWER(62), 0));
    EXPECT_ERROR(tn_tile(tn_empty(TN_DIMS(2, 0), TN_FLOAT32, tn_cpu()), TN_DIMS(POWER(32), POWER(32), 2)),
                 TN_ERROR_SHAPE, "cannot repeat");
}

TEST(no_work_takes_no_time) {
    tn_tensor *wide = tn_empty(TN_DIMS(0, POWER(40)), TN_FLOAT32, test_device());
    EXPECT_DIMS(tn_shape(tn_cosine_similarity(SCALAR(1), wide, 1)), TN_DIMS(0));
    tn_tensor *line = meta_tensor(TN_DIMS(POWER(40)), TN_FLOAT32);
    EXPECT_DIMS(tn_shape(tn_diff(line, POWER(40) - 3, 0)), TN_DIMS(3));
    EXPECT_DIMS(tn_shape(tn_combinations(line, POWER(40), false)), TN_DIMS(1, POWER(40)));
    EXPECT_ERROR(tn_unbind(meta_tensor(TN_DIMS(POWER(24) + 1), TN_FLOAT32), 0), TN_ERROR_SHAPE, "there can be 2^24");
}

TEST(a_number_must_fit_an_integer_tensor) {
    tn_tensor *whole = VECTOR_OF(TN_INT32, 1, 2);
    EXPECT_ERROR(tn_threshold(whole, 0, INFINITY), TN_ERROR_ARGUMENT, "threshold: int32 cannot hold inf");
    EXPECT_ERROR(tn_addcmul_with(whole, whole, whole, tn_float(1e30)), TN_ERROR_ARGUMENT, "int32 cannot hold");
    EXPECT_ERROR(tn_full(TN_DIMS(1), tn_float(0x1p63), TN_INT64, test_device()), TN_ERROR_ARGUMENT,
                 "int64 cannot hold");
    EXPECT(tn_item_int(tn_full(TN_DIMS(1), tn_int(INT64_MAX), TN_INT64, test_device())) == INT64_MAX);
}

/* bfloat16 cannot hold the position 299. */
TEST(gradients_pass_through_outputs_of_another_dtype) {
    tn_tensor *x = test_leaf(tn_arange(0, 300, 1, TN_FLOAT32, test_device()));
    tn_tensor *outputs[] = {tn_empty(TN_NO_DIMS, TN_FLOAT64, test_device()),
                            tn_empty(TN_NO_DIMS, TN_BFLOAT16, test_device())};
    tn_call_into(tn_op_find("max.dim"), TN_ARGS(tn_value_tensor(x), tn_value_int(0)), outputs, 2);
    tn_backward(outputs[0]);
    EXPECT_EQUAL(tn_grad(x), tn_to_dtype(tn_eq(x, tn_int(299)), TN_FLOAT32));
}
