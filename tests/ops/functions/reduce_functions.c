/* The typed functions of reductions. */
#include "ops/functions/functions.h"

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
