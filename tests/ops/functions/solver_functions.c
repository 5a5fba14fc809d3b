/* The typed functions that factor and solve, checked by multiplying back, at sizes that reach each kernel. */
#include "ops/functions/functions.h"

static const tn_dtype dtypes[] = {TN_FLOAT32, TN_FLOAT64, TN_COMPLEX64, TN_COMPLEX128};

/* One matrix; groups in lanes, the last partly filled; a batch past that order; and what a GPU gives to cuSOLVER. */
static const struct problem { int64_t count, order; } problems[] = {{1, 5}, {19, 3}, {4, 16}, {3, 17}, {2, 35}};

enum { CASES = COUNT_OF(dtypes) * COUNT_OF(problems) };

static tn_tensor *random_for(int index, int64_t more_rows, int64_t more_columns) {
    struct problem problem = problems[index / COUNT_OF(dtypes)];
    tn_dims shape = TN_DIMS(problem.count, problem.order + more_rows, problem.order + more_columns);
    return test_uniform(dtypes[index % COUNT_OF(dtypes)], shape, -1, 1);
}

static tn_tensor *identity_like(tn_tensor *A) {
    return tn_expand_as(tn_eye(tn_size(A, -2), tn_size(A, -1), tn_tensor_dtype(A), test_device()), A);
}

/* Near the identity, so well-conditioned, and safe without pivots. */
static tn_tensor *dominant(tn_tensor *A) {
    return tn_add(identity_like(A), tn_div(A, tn_int(2 * tn_size(A, -1))));
}

/* The same with its rows in another order. */
static tn_tensor *invertible(tn_tensor *A) {
    return tn_roll(dominant(A), TN_DIMS(2), TN_DIMS(-2));
}

static tn_tensor *sides_for(tn_tensor *A) {
    return test_uniform(tn_tensor_dtype(A), TN_DIMS(tn_size(A, 0), tn_size(A, -1), 2), -1, 1);
}

TEST_LOOP(cholesky_multiplies_back, CASES) {
    tn_tensor *root = dominant(random_for(_i, 0, 0)), *A = tn_matmul(root, tn_adjoint(root)), *B = sides_for(A), *U,
              *info;
    tn_tensor *L = tn_linalg_cholesky(tn_add(A, tn_triu(tn_full_like(A, tn_float(NAN)), 1)), false);
    EXPECT_CLOSE(tn_matmul(L, tn_adjoint(L)), A);
    EXPECT_EQUAL(tn_tril(L, 0), L);
    EXPECT_OK(tn_linalg_cholesky_ex(tn_triu(A, 0), true, &U, &info));
    EXPECT_CLOSE(U, tn_adjoint(L));
    EXPECT_EQUAL(info, tn_zeros(TN_DIMS(tn_size(A, 0)), TN_INT32, test_device()));
    EXPECT_CLOSE(tn_matmul(A, tn_cholesky_solve(B, L, false)), B);
    EXPECT_CLOSE(tn_matmul(A, tn_cholesky_solve(B, U, true)), B);
    if (tn_size(A, -1) < 16)
        EXPECT_CLOSE(tn_matmul(A, tn_cholesky_inverse(_i % 2 ? U : L, _i % 2)), identity_like(A));
}

TEST_LOOP(lu_multiplies_back, CASES) {
    tn_tensor *P, *L, *U, *LU, *pivots;
    for (int64_t shape = -1; shape <= 1; shape++) {
        tn_tensor *A = random_for(_i, shape < 0 ? -2 : 0, shape > 0 ? -2 : 0);
        EXPECT_OK(tn_linalg_lu(A, true, &P, &L, &U));
        EXPECT_CLOSE(tn_matmul(P, tn_matmul(L, U)), A);
        /* Complex pivots are compared by the sum of their parts. */
        EXPECT(tn_item(tn_max(tn_abs(L))) <= (tn_dtype_is_complex(tn_tensor_dtype(A)) ? M_SQRT2 : 1));
        EXPECT_OK(tn_linalg_lu_factor_with(dominant(A), false, &LU, &pivots));
        EXPECT_OK(tn_lu_unpack(LU, pivots, NULL, &L, &U));
        EXPECT_CLOSE(tn_matmul(L, U), dominant(A));
    }
}

TEST_LOOP(solutions_multiply_back, CASES) {
    tn_tensor *A = invertible(random_for(_i, 0, 0)), *B = sides_for(A), *rows = tn_mt(B), *LU, *pivots;
    EXPECT_CLOSE(tn_matmul(A, tn_linalg_solve(A, B)), B);
    EXPECT_CLOSE(tn_matmul(tn_linalg_solve_with(A, rows, false), A), rows);
    tn_tensor *shared = tn_select(A, 0, 0);
    EXPECT_CLOSE(tn_matmul(shared, tn_linalg_solve(shared, B)), B);
    EXPECT_OK(tn_linalg_lu_factor(A, &LU, &pivots));
    EXPECT_CLOSE(tn_matmul(A, tn_linalg_lu_solve(LU, pivots, B)), B);
    EXPECT_CLOSE(tn_matmul(tn_adjoint(A), tn_linalg_lu_solve_with(LU, pivots, B, true, true)), B);
    EXPECT_CLOSE(tn_matmul(tn_linalg_lu_solve_with(LU, pivots, rows, false, true), tn_adjoint(A)), rows);
    if (tn_size(A, -1) < 16)
        EXPECT_CLOSE(tn_matmul(A, tn_linalg_inv(A)), identity_like(A));
}

/* The triangle is a corner of a larger matrix, and what must not be read is NaN. */
TEST_LOOP(triangular_solutions_multiply_back, CASES) {
    tn_tensor *whole = dominant(random_for(_i, 1, 2));
    int64_t order = tn_size(whole, -2) - 1;
    tn_tensor *spoiled = tn_add(whole, tn_tril(tn_full_like(whole, tn_float(NAN)), -1));
    tn_tensor *A = tn_narrow(tn_narrow(spoiled, -2, 1, order), -1, 1, order), *U = tn_triu(A, 0), *B = sides_for(A);
    tn_tensor *column = tn_narrow(B, -1, 0, 1), *unit = tn_add(tn_triu(A, 1), identity_like(A));
    EXPECT_CLOSE(tn_matmul(U, tn_linalg_solve_triangular(A, B, true)), B);
    EXPECT_CLOSE(tn_matmul(tn_mt(U), tn_linalg_solve_triangular(tn_mt(A), column, false)), column);
    EXPECT_CLOSE(tn_matmul(tn_linalg_solve_triangular_with(A, tn_mt(B), true, false, true), unit), tn_mt(B));
}

/* With a zero diagonal, the pivots are blocks of 2 x 2. */
TEST_LOOP(ldl_solves_indefinite_systems, 2 * COUNT_OF(dtypes)) {
    bool hermitian = _i >= COUNT_OF(dtypes);
    tn_tensor *half =
        tn_flip(dominant(test_uniform(dtypes[_i % COUNT_OF(dtypes)], TN_DIMS(3, 70, 70), -1, 1)), TN_DIMS(-1));
    half = tn_tril(half, -1);
    tn_tensor *A = tn_add(half, hermitian ? tn_adjoint(half) : tn_mt(half)), *B = sides_for(A), *LD, *pivots, *info;
    EXPECT_OK(tn_linalg_ldl_factor(A, hermitian, &LD, &pivots));
    EXPECT(tn_item(tn_min(pivots)) < 0);
    EXPECT_CLOSE(tn_matmul(A, tn_linalg_ldl_solve(LD, pivots, B, hermitian)), B);
    EXPECT_OK(tn_linalg_ldl_factor_ex(tn_zeros_like(A), hermitian, NULL, NULL, &info));
    EXPECT_EQUAL(info, VECTOR_OF(TN_INT32, 1, 1, 1));
}

/* Large enough for OpenBLAS's threads, and a batch that our own share. */
TEST(large_problems_multiply_back) {
    if (test_device().type != TN_DEVICE_CPU)
        return;
    const tn_dims shapes[] = {TN_DIMS(1, 300, 300), TN_DIMS(1000, 8, 8), TN_DIMS(40, 24, 24)};
    for (int i = 0; i < 2 * COUNT_OF(shapes); i++) {
        tn_tensor *A = invertible(test_uniform(dtypes[i % 2], shapes[i / 2], -1, 1)), *S = tn_matmul(A, tn_mt(A));
        EXPECT_CLOSE(tn_matmul(A, tn_linalg_inv(A)), identity_like(A));
        EXPECT_CLOSE(tn_matmul(S, tn_cholesky_inverse(tn_linalg_cholesky(S, i / 2 % 2), i / 2 % 2)), identity_like(A));
    }
}

/* The CPU skips the zeros at the top of wide right-hand sides. Here they end unevenly, and some columns are all zeros.
 */
TEST_LOOP(zeros_above_the_right_hand_sides_are_solved_too, COUNT_OF(dtypes)) {
    if (test_device().type != TN_DEVICE_CPU)
        return;
    tn_tensor *L = tn_tril(dominant(test_uniform(dtypes[_i], TN_DIMS(40, 40), -1, 1)), 0);
    tn_tensor *B = tn_tril(test_uniform(dtypes[_i], TN_DIMS(40, 200), -1, 1), 30);
    tn_fill_(tn_select(tn_select(B, 0, 7), 0, 101), tn_int(1));
    EXPECT_CLOSE(tn_matmul(L, tn_linalg_solve_triangular(L, B, false)), B);
}

/* ---- Failures ---- */

/* Identities, where the last of the batch has this value at the last place but one of its diagonal. */
static tn_tensor *flawed(int index, double value) {
    tn_tensor *A = tn_contiguous(tn_clone(identity_like(random_for(index, 0, 0))));
    tn_fill_(tn_select(tn_select(tn_select(A, 0, -1), 0, -2), 0, -2), tn_float(value));
    return A;
}

static tn_tensor *info_for_flaw(tn_tensor *A) {
    tn_tensor *info = tn_zeros(TN_DIMS(tn_size(A, 0)), TN_INT32, test_device());
    tn_fill_(tn_select(info, 0, -1), tn_int(tn_size(A, -1) - 1));
    return info;
}

TEST_LOOP(a_failure_names_its_matrix, CASES) {
    tn_tensor *A = flawed(_i, 0), *expected = info_for_flaw(A), *info;
    char place[40];
    snprintf(place, sizeof place, "matrix [%d] of the batch", (int)tn_size(A, 0) - 1);
    EXPECT_ERROR(tn_linalg_inv(A), TN_ERROR_ARGUMENT, place);
    EXPECT_ERROR(tn_linalg_cholesky(A, false), TN_ERROR_ARGUMENT, place);
    EXPECT_OK(tn_linalg_solve_ex(A, sides_for(A), true, NULL, &info));
    EXPECT_EQUAL(info, expected);
    EXPECT_OK(tn_linalg_lu_factor_ex(A, false, NULL, NULL, &info));
    EXPECT_EQUAL(info, expected);
    const double flaws[] = {-1, NAN, INFINITY};
    for (int i = 0; i < COUNT_OF(flaws); i++) {
        EXPECT_OK(tn_linalg_cholesky_ex(flawed(_i, flaws[i]), i % 2, NULL, &info));
        EXPECT_EQUAL(info, expected);
    }
}

TEST_LOOP(nan_stays_in_its_own_matrix, CASES) {
    tn_tensor *A = flawed(_i, NAN), *B = sides_for(A), *LD, *pivots;
    int64_t others = tn_size(A, 0) - 1;
    EXPECT_OK(tn_linalg_ldl_factor(A, true, &LD, &pivots));
    tn_tensor *solutions[] = {tn_linalg_solve(A, B), tn_linalg_ldl_solve(LD, pivots, B, true)};
    for (int i = 0; i < COUNT_OF(solutions); i++) {
        EXPECT_CLOSE(tn_narrow(solutions[i], 0, 0, others), tn_narrow(B, 0, 0, others));
        EXPECT(tn_item(tn_any(tn_isnan(tn_select(solutions[i], 0, -1)))));
    }
    EXPECT(!tn_item(tn_isfinite(tn_select(tn_linalg_det(flawed(_i, INFINITY)), 0, -1))));
}

TEST(the_ex_forms_do_not_wait_for_the_device) {
    tn_tensor *A = test_leaf(MATRIX(2, 2, 2, 1, 1, 1)), *inverse, *factor, *X;
    EXPECT_OK(tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_ERROR));
    EXPECT_OK(tn_linalg_inv_ex(A, &inverse, NULL));
    EXPECT_OK(tn_linalg_cholesky_ex(A, false, &factor, NULL));
    EXPECT_OK(tn_linalg_solve_ex(A, factor, true, &X, NULL));
    EXPECT_OK(tn_backward(tn_sum(tn_add(inverse, X))));
    EXPECT_OK(tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_OFF));
    EXPECT_CLOSE(inverse, MATRIX(2, 2, 1, -1, -1, 2));
}

/* ---- Functions of matrices ---- */

TEST(determinants) {
    tn_tensor *sign, *logarithm, *huge = tn_mul(tn_eye(20, 20, TN_FLOAT32, test_device()), tn_float(1e5));
    EXPECT_OK(tn_linalg_slogdet(tn_roll(huge, TN_DIMS(1), TN_DIMS(0)), &sign, &logarithm));
    EXPECT_EQUAL(sign, SCALAR(-1));
    EXPECT_CLOSE(logarithm, SCALAR(100 * M_LN10));
    EXPECT_CLOSE(tn_logdet(huge), logarithm);
    tn_tensor *Z = test_uniform(TN_COMPLEX128, TN_DIMS(6, 2, 2), -1, 1);
    tn_tensor *rising = tn_diagonal(tn_flip(Z, TN_DIMS(-1)), 0, -2, -1);
    tn_tensor *det = tn_sub(tn_prod_dim(tn_diagonal(Z, 0, -2, -1), -1, false), tn_prod_dim(rising, -1, false));
    EXPECT_CLOSE(tn_linalg_det(Z), det);
    EXPECT_CLOSE(tn_logdet(Z), tn_log(det));
}

TEST(a_singular_determinant_has_the_cofactors_as_its_gradient) {
    tn_tensor *A = test_leaf(TENSOR(TN_FLOAT32, TN_DIMS(3, 2, 2), 1, 2, 2, 4, 0, 1, 0, 0, 0, 0, 0, 0));
    tn_backward(tn_sum(tn_linalg_det(A)));
    EXPECT_CLOSE(tn_grad(A), TENSOR(TN_FLOAT32, TN_DIMS(3, 2, 2), 4, -2, -2, 1, 0, 0, -1, 0, 0, 0, 0, 0));
}

TEST(the_exponential_of_a_skew_matrix_is_a_rotation) {
    tn_tensor *skew = TENSOR(TN_FLOAT64, TN_DIMS(2, 2, 2), 0, -100, 100, 0, 0, -1e-9, 1e-9, 0);
    tn_tensor *rotations = tn_linalg_matrix_exp(skew);
    EXPECT_CLOSE(rotations,
                 TENSOR(TN_FLOAT64, TN_DIMS(2, 2, 2), cos(100), -sin(100), sin(100), cos(100), 1, -1e-9, 1e-9, 1));
    tn_tensor *A = test_uniform(TN_FLOAT32, TN_DIMS(24, 24), -1, 1), *Q = tn_linalg_matrix_exp(tn_sub(A, tn_t(A)));
    EXPECT_CLOSE(tn_matmul(Q, tn_t(Q)), identity_like(Q));
    EXPECT_EQUAL(tn_linalg_matrix_exp(MATRIX(2, 2, -1e30, 0, 0, 0)), MATRIX(2, 2, 0, 0, 0, 1));
}

TEST_LOOP(the_exponential_has_a_gradient_at_any_scale, 3) {
    double scale = _i == 0 ? 1e-30 : _i == 1 ? 1 : 1e30;
    tn_tensor *A = test_leaf(MATRIX(2, 2, 0, 0, 0, 1));
    tn_backward(tn_sum(tn_mul(tn_linalg_matrix_exp(A), tn_float(scale))));
    EXPECT_CLOSE(tn_div(tn_grad(A), tn_float(scale)), MATRIX(2, 2, 1, M_E - 1, M_E - 1, M_E));
}

TEST(powers_and_tensors) {
    tn_tensor *A = MATRIX(2, 2, 1, 1, 1, 0), *cube = tn_reshape(A, TN_DIMS(2, 1, 2));
    EXPECT_EQUAL(tn_linalg_matrix_power(A, 10), MATRIX(2, 2, 89, 55, 55, 34));
    EXPECT_EQUAL(tn_linalg_matrix_power(MATRIX(2, 2, 0, 1, 1, 0), INT64_MIN + 2), identity_like(A));
    EXPECT_EQUAL(tn_linalg_vander(VECTOR(2, 3), TN_NONE), MATRIX(2, 2, 1, 2, 1, 3));
    EXPECT_EQUAL(tn_linalg_vander(VECTOR(2), 3), MATRIX(1, 3, 1, 2, 4));
    EXPECT_CLOSE(tn_linalg_tensorinv(cube, 1), TENSOR(TN_FLOAT32, TN_DIMS(1, 2, 2), 0, 1, 1, -1));
    EXPECT_CLOSE(tn_linalg_tensorsolve(cube, VECTOR(3, 1), TN_NO_DIMS), MATRIX(1, 2, 1, 2));
    EXPECT_CLOSE(tn_linalg_tensorsolve(cube, VECTOR(3, 1), TN_DIMS(1)), MATRIX(2, 1, 1, 2));
}

/* In the other order, each would need a matrix of 40 GB. */
TEST(a_chain_is_multiplied_in_the_cheapest_order) {
    tn_tensor *column = tn_ones(TN_DIMS(100000, 1), TN_FLOAT32, test_device()), *row = tn_t(column);
    EXPECT_OK(tn_memory_set_limit(test_device(), 200 << 20));
    EXPECT_EQUAL(tn_linalg_multi_dot(TN_LIST(column, row, column)), tn_mul(column, tn_int(100000)));
    EXPECT_EQUAL(tn_linalg_multi_dot(TN_LIST(row, column, row)), tn_mul(row, tn_int(100000)));
}
