/* Loading custom ops from a shared library. */
#include "support/test.h"

#include <tensor/op.h>

TEST(a_library_is_opened_once_and_adds_its_op) {
    int64_t before = tn_op_count();
    EXPECT_OK(tn_load_library(EXAMPLE_LIBRARY));
    EXPECT_OK(tn_load_library(EXAMPLE_LIBRARY));
    EXPECT(tn_op_count() == before + 1);
    tn_tensor *y = tn_call_tensor(tn_op_find("example::soft_clip"), TN_ARGS(tn_value_tensor(VECTOR(1, -3))));
    EXPECT_EQUAL(y, VECTOR(0.5, -0.75));
}

TEST(a_file_that_is_no_library_of_ops_is_named) {
    EXPECT_ERROR(tn_load_library("/no/such/ops.so"), TN_ERROR_IO, "/no/such/ops.so");
    EXPECT_ERROR(tn_load_library("libm.so.6"), TN_ERROR_NOT_FOUND, "libm.so.6 does not export tn_library_open");
}
