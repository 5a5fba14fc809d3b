/* The typed functions of products and softmax. */
#include "ops/functions/functions.h"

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
    EXPECT_EQUAL(tn_addbmm(one, xs, columns), MATRIX(2, 1, 6, 15));
    EXPECT_EQUAL(tn_addbmm_with(one, xs, columns, two, ten), MATRIX(2, 1, 52, 142));
    EXPECT_EQUAL(tn_bilinear(u, v, xs, VECTOR(10)), VECTOR(43));
    EXPECT_EQUAL(tn_cross(v, VECTOR(0, 1, 0), -1), VECTOR(-2, 0, 1));
    EXPECT_EQUAL(tn_addr(one, u, u), MATRIX(2, 2, 2, 3, 3, 5));
    EXPECT_EQUAL(tn_addr_with(one, u, u, two, ten), MATRIX(2, 2, 12, 22, 22, 42));
}

TEST(products_and_softmax) {
    tn_tensor *x = block(), *batch = tn_unsqueeze(x, 0), *logits = MATRIX(2, 2, 0, log(3));
    EXPECT_EQUAL(tn_linear(x, MATRIX(1, 3, 1, 0, 2), VECTOR(10)), MATRIX(2, 1, 15, 24));
    EXPECT_EQUAL(tn_bmm(batch, tn_transpose(batch, 1, 2)), TENSOR(TN_FLOAT32, TN_DIMS(1, 2, 2), 30, 29, 29, 61));
    EXPECT_CLOSE(tn_softmax(logits, 1), MATRIX(2, 2, 0.25, 0.75));
    EXPECT_CLOSE(tn_log_softmax(logits, 0), MATRIX(2, 2, -M_LN2));
}

TEST(a_matrix_shared_by_a_batch_gets_its_gradient_with_one_rounding) {
    tn_tensor *shared = test_leaf(TENSOR(TN_BFLOAT16, TN_DIMS(1, 1), 1));
    tn_backward(tn_sum(tn_matmul(shared, TENSOR(TN_BFLOAT16, TN_DIMS(2, 1, 2), 256, 1, -256, 0))));
    EXPECT_EQUAL(tn_grad(shared), TENSOR(TN_BFLOAT16, TN_DIMS(1, 1), 1));
}
