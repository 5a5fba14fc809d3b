/* The factorizations through their typed functions. Their factors are not unique, so they are multiplied back
   together. The shapes reach each method of each device. */
#include "support/test.h"

#include <float.h>

static const tn_dtype dtypes[] = {TN_FLOAT32, TN_FLOAT64, TN_COMPLEX64, TN_COMPLEX128};
static const tn_dims shapes[] = {{2, {1, 1}},  {2, {5, 5}},      {4, {2, 3, 7, 4}}, {3, {3, 4, 7}},
                                 {2, {40, 3}}, {3, {2, 70, 36}}, {2, {35, 67}}};
enum { CASES = COUNT_OF(dtypes) * COUNT_OF(shapes) };

static tn_tensor *matrices_for(int index) {
    return test_uniform(dtypes[index % COUNT_OF(dtypes)], shapes[index / COUNT_OF(dtypes)], -1, 1);
}

static tn_tensor *square_matrices_for(int index) {
    tn_tensor *A = matrices_for(index);
    int64_t side = tn_size(A, -1) < tn_size(A, -2) ? tn_size(A, -1) : tn_size(A, -2);
    return tn_narrow(tn_narrow(A, -1, 0, side), -2, 0, side);
}

/* Random matrices in the batch of `like`. */
static tn_tensor *others_for(tn_tensor *like, int64_t rows, int64_t columns) {
    tn_dims shape = tn_shape(like);
    shape.at[shape.count - 2] = rows;
    shape.at[shape.count - 1] = columns;
    return test_uniform(tn_tensor_dtype(like), shape, -1, 1);
}

static tn_tensor *scale_columns(tn_tensor *matrices, tn_tensor *factors) {
    return tn_mul(matrices, tn_unsqueeze(factors, -2));
}

static const char *compare_with_identity(tn_tensor *actual) {
    int64_t order = tn_size(actual, -1);
    return test_compare(actual, tn_expand_as(tn_eye(order, order, tn_tensor_dtype(actual), test_device()), actual), -1);
}

#define EXPECT_ORTHONORMAL(columns) EXPECT_NO_PROBLEM(compare_with_identity(tn_matmul(tn_adjoint(columns), columns)))
#define EXPECT_SORTED(values, descending)                                                                              \
    EXPECT_EQUAL(values, tn_gather(values, -1, tn_argsort(values, -1, descending)))

/* ---- Reconstruction ---- */

TEST_LOOP(qr_multiplies_back, CASES) {
    tn_tensor *A = matrices_for(_i), *Q, *R, *alone;
    for (tn_qr_mode mode = TN_QR_REDUCED; mode <= TN_QR_COMPLETE; mode++) {
        EXPECT_OK(tn_linalg_qr(A, mode, &Q, &R));
        EXPECT_CLOSE(tn_matmul(Q, R), A);
        EXPECT_ORTHONORMAL(Q);
        EXPECT_EQUAL(tn_triu(R, 0), R);
    }
    EXPECT(tn_size(Q, -1) == tn_size(A, -2));
    EXPECT_OK(tn_linalg_qr(A, TN_QR_R, NULL, &alone));
    EXPECT_EQUAL(alone, tn_narrow(R, -2, 0, tn_size(alone, -2)));
}

TEST_LOOP(reflectors_act_as_their_product, CASES) {
    tn_tensor *A = matrices_for(_i), *Q, *packed, *tau;
    int64_t m = tn_size(A, -2);
    tn_linalg_qr(A, TN_QR_COMPLETE, &Q, NULL);
    EXPECT_OK(tn_geqrf(A, &packed, &tau));
    int64_t k = tn_size(tau, -1);
    EXPECT_CLOSE(tn_linalg_householder_product(tn_narrow(packed, -1, 0, k), tau), tn_narrow(Q, -1, 0, k));
    tn_tensor *columns = others_for(A, m, 3), *rows = others_for(A, 2, m);
    for (int transpose = 0; transpose < 2; transpose++) {
        tn_tensor *factor = transpose ? tn_adjoint(Q) : Q;
        EXPECT_CLOSE(tn_ormqr(packed, tau, columns, true, transpose), tn_matmul(factor, columns));
        EXPECT_CLOSE(tn_ormqr(packed, tau, rows, false, transpose), tn_matmul(rows, factor));
    }
}

TEST_LOOP(svd_multiplies_back, CASES) {
    tn_tensor *A = matrices_for(_i), *U, *S, *Vh;
    for (int full = 0; full < 2; full++) {
        EXPECT_OK(tn_linalg_svd(A, full, &U, &S, &Vh));
        int64_t k = tn_size(S, -1);
        EXPECT(tn_size(U, -1) == (full ? tn_size(A, -2) : k) && tn_size(Vh, -2) == (full ? tn_size(A, -1) : k));
        EXPECT_CLOSE(tn_matmul(scale_columns(tn_narrow(U, -1, 0, k), S), tn_narrow(Vh, -2, 0, k)), A);
        EXPECT_ORTHONORMAL(U);
        EXPECT_ORTHONORMAL(tn_adjoint(Vh));
        EXPECT_SORTED(S, true);
    }
    EXPECT_CLOSE(tn_linalg_svdvals(A), S);
}

TEST_LOOP(eigh_multiplies_back_from_one_triangle, CASES) {
    tn_tensor *half = tn_mul(square_matrices_for(_i), tn_float(0.5)), *A = tn_add(half, tn_adjoint(half));
    tn_tensor *nans = tn_full_like(A, tn_float(NAN)), *values, *vectors;
    for (int upper = 0; upper < 2; upper++) {
        tn_tensor *spoilt = tn_add(A, upper ? tn_tril(nans, -1) : tn_triu(nans, 1));
        EXPECT_OK(tn_linalg_eigh(spoilt, upper, &values, &vectors));
        EXPECT_CLOSE(tn_matmul(scale_columns(vectors, values), tn_adjoint(vectors)), A);
        EXPECT_ORTHONORMAL(vectors);
        EXPECT_SORTED(values, false);
        EXPECT_CLOSE(tn_linalg_eigvalsh(spoilt, upper), values);
    }
}

/* The CPU applies these reflectors in panels. Two blocks on the diagonal make some of them do nothing, and a tiny scale
   leaves the work to LAPACK's driver. */
TEST_LOOP(eigh_of_a_large_real_matrix, 6) {
    int64_t order = (const int64_t[]){193, 194, 256}[_i / 2];
    tn_tensor *half = test_uniform(dtypes[_i % 2], TN_DIMS(order, order), -0.1, 0.1), *values, *vectors;
    tn_tensor *A = tn_add(half, tn_t(half)), *scale = tn_float(_i == 4 ? 1e-20 : 1);
    tn_zero_(tn_narrow(tn_narrow(A, 0, 50, order - 50), 1, 0, 50));
    tn_zero_(tn_narrow(tn_narrow(A, 1, 50, order - 50), 0, 0, 50));
    EXPECT_OK(tn_linalg_eigh(tn_tril(tn_mul(A, scale), 0), false, &values, &vectors));
    EXPECT_CLOSE(tn_matmul(scale_columns(vectors, tn_div(values, scale)), tn_t(vectors)), A);
    EXPECT_ORTHONORMAL(vectors);
    EXPECT_SORTED(values, false);
}

TEST_LOOP(eig_gives_eigenvectors_of_length_one, CASES) {
    tn_tensor *A = square_matrices_for(_i), *values, *vectors;
    EXPECT_OK(tn_linalg_eig(A, &values, &vectors));
    EXPECT_CLOSE(tn_matmul(tn_to_dtype(A, tn_tensor_dtype(vectors)), vectors), scale_columns(vectors, values));
    tn_tensor *lengths = tn_linalg_vector_norm(vectors, 2, TN_DIMS(-2), false);
    EXPECT_CLOSE(lengths, tn_ones_like(lengths));
    tn_tensor *apart = tn_abs(tn_sub(tn_unsqueeze(values, -1), tn_unsqueeze(tn_linalg_eigvals(A), -2)));
    EXPECT_WITHIN(tn_amin(apart, TN_DIMS(-1), false), tn_zeros_like(lengths), 10 * test_tolerance(tn_tensor_dtype(A)));
}

TEST_LOOP(every_driver_agrees_with_the_pseudo_inverse, CASES) {
    tn_tensor *A = matrices_for(_i), *X;
    A = tn_add(tn_mul(A, tn_float(0.125)), tn_eye(tn_size(A, -2), tn_size(A, -1), tn_tensor_dtype(A), test_device()));
    tn_tensor *P = tn_linalg_pinv(A), *B = others_for(A, tn_size(A, -2), 2);
    EXPECT_NO_PROBLEM(compare_with_identity(tn_size(A, -2) > tn_size(A, -1) ? tn_matmul(P, A) : tn_matmul(A, P)));
    EXPECT_CLOSE(tn_linalg_lstsq(A, B), tn_matmul(P, B));
    for (tn_lstsq_driver driver = TN_LSTSQ_GELS; driver <= TN_LSTSQ_GELSS; driver++) {
        EXPECT_OK(tn_linalg_lstsq_with(A, B, NAN, driver, &X, NULL, NULL, NULL));
        EXPECT_CLOSE(X, tn_matmul(P, B));
    }
}

/* On the CPU, columns that are 1 KB long are moved apart while LAPACK works on them. */
TEST_LOOP(padded_columns_come_back_in_place, 2) {
    int64_t side = _i ? 64 : 128;
    tn_tensor *A = tn_to_device(test_uniform(_i ? TN_COMPLEX128 : TN_FLOAT64, TN_DIMS(side, side), -1, 1), tn_cpu());
    tn_tensor *hermitian = tn_add(A, tn_adjoint(A)), *Q, *R, *packed, *tau, *values, *vectors, *Vh;
    EXPECT_OK(tn_linalg_qr(A, TN_QR_REDUCED, &Q, &R));
    EXPECT_CLOSE(tn_matmul(Q, R), A);
    tn_geqrf(A, &packed, &tau);
    EXPECT_CLOSE(tn_ormqr(packed, tau, R, true, false), A);
    tn_linalg_svd(A, false, &vectors, &values, &Vh);
    EXPECT_CLOSE(tn_matmul(scale_columns(vectors, values), Vh), A);
    tn_linalg_eigh(hermitian, true, &values, &vectors);
    EXPECT_CLOSE(tn_matmul(scale_columns(vectors, values), tn_adjoint(vectors)), hermitian);
    tn_linalg_eig(A, &values, &vectors);
    EXPECT_CLOSE(tn_matmul(tn_to_dtype(A, TN_COMPLEX128), vectors), scale_columns(vectors, values));
    EXPECT_CLOSE(tn_linalg_vector_norm(vectors, 2, TN_DIMS(0), false), tn_ones(TN_DIMS(side), TN_FLOAT64, tn_cpu()));
}

/* More than a GPU's batched routines take at once, and enough for every thread. */
TEST(a_large_batch_is_factored_throughout) {
    tn_tensor *A = test_uniform(TN_FLOAT32, TN_DIMS(4100, 2, 2), -1, 1), *U, *S, *Vh;
    EXPECT_OK(tn_linalg_svd(A, false, &U, &S, &Vh));
    EXPECT_CLOSE(tn_matmul(scale_columns(U, S), Vh), A);
    EXPECT_CLOSE(tn_flip(tn_linalg_eigvalsh(tn_matmul(A, tn_mt(A)), false), TN_DIMS(1)), tn_square(S));
}

/* ---- Rank ---- */

TEST(each_matrix_has_its_own_rank_and_pivots) {
    tn_tensor *A = TENSOR(TN_FLOAT64, TN_DIMS(2, 3, 2), 1, 1, 2, 2, 2, 2, 0, 3, 0, 0, 0, 0), *X, *rank, *values;
    tn_tensor *B = TENSOR(TN_FLOAT64, TN_DIMS(2, 3), 6, 12, 12);
    EXPECT_OK(tn_linalg_lstsq_with(A, B, 1e-10, TN_LSTSQ_GELSY, &X, NULL, &rank, NULL));
    EXPECT_CLOSE(X, TENSOR(TN_FLOAT64, TN_DIMS(2, 2), 3, 3, 0, 2));
    EXPECT_EQUAL(rank, VECTOR_OF(TN_INT64, 1, 1));
    EXPECT_EQUAL(tn_linalg_matrix_rank(A), rank);
    EXPECT_EQUAL(tn_linalg_matrix_rank_with(A, tn_int(4), NULL, false), VECTOR_OF(TN_INT64, 1, 0));
    EXPECT_OK(tn_linalg_lstsq_with(A, B, NAN, TN_LSTSQ_GELSD, NULL, NULL, NULL, &values));
    EXPECT_CLOSE(values, TENSOR(TN_FLOAT64, TN_DIMS(2, 2), sqrt(18), 0, 3, 0));
}

TEST(an_absolute_tolerance_replaces_the_relative_default) {
    tn_tensor *A = MATRIX(2, 2, 1, 0, 0, 1e-10);
    EXPECT(tn_item_int(tn_linalg_matrix_rank(A)) == 1);
    EXPECT(tn_item_int(tn_linalg_matrix_rank_with(A, tn_float(1e-20), NULL, true)) == 2);
    EXPECT_CLOSE(tn_linalg_pinv_with(A, NULL, tn_float(0), false), MATRIX(2, 2, 1, 0, 0, 1e10));
}

/* ---- Norms ---- */

TEST(each_order_reaches_its_norm) {
    static const double norms[] = {3, 2.236068, 5, 7.0710678, 7, 6.7082039, 9, 8.9442719};
    static const double conds[] = {1, 1 / 3., 1, 10 / 3., 4.2, 3, 4.2, 16 / 3.};
    tn_tensor *A = MATRIX(2, 2, 3, 0, -4, 5);
    for (tn_matrix_norm ord = TN_NORM_MINUS_INFINITY; ord <= TN_NORM_NUCLEAR; ord++) {
        EXPECT_CLOSE(tn_linalg_matrix_norm(A, ord), SCALAR(norms[ord - TN_NORM_MINUS_INFINITY]));
        EXPECT_CLOSE(tn_linalg_cond(A, ord), SCALAR(conds[ord - TN_NORM_MINUS_INFINITY]));
    }
    EXPECT_EQUAL(tn_linalg_matrix_norm_with(A, TN_NORM_1, TN_DIMS(1, 0), true, TN_FLOAT64),
                 TENSOR(TN_FLOAT64, TN_DIMS(1, 1), 9));
    EXPECT_EQUAL(tn_linalg_norm(A, INFINITY, TN_NO_DIMS, false), SCALAR(9));
    EXPECT_CLOSE(tn_linalg_norm(A, NAN, TN_DIMS(0), true), MATRIX(1, 2, 5, 5));
}

TEST(values_outside_the_enums_are_refused) {
    tn_tensor *A = MATRIX(1, 1, 1);
    EXPECT_ERROR(tn_linalg_cond(A, (tn_matrix_norm)5), TN_ERROR_ARGUMENT, "5 is not a tn_matrix_norm");
    EXPECT_ERROR(tn_linalg_qr(A, (tn_qr_mode)3, NULL, NULL), TN_ERROR_ARGUMENT, "3 is not a tn_qr_mode");
    EXPECT_ERROR(tn_linalg_lstsq_with(A, A, NAN, (tn_lstsq_driver)4, NULL, NULL, NULL, NULL), TN_ERROR_ARGUMENT,
                 "4 is not a tn_lstsq_driver");
}

/* ---- Extreme values ---- */

TEST_LOOP(a_matrix_that_is_not_finite_is_named, 2 * COUNT_OF(dtypes)) {
    tn_tensor *A = test_uniform(dtypes[_i / 2], TN_DIMS(2, 2, 3, 3), -1, 1), *R;
    tn_fill_(tn_index(A, TN_KEYS(tn_key_int(1), tn_key_int(0), tn_key_int(2), tn_key_int(1))),
             tn_float(_i % 2 ? NAN : INFINITY));
    const char *message = "matrix [1, 0] of the batch holds NaN or an infinity";
    EXPECT_ERROR(tn_linalg_svd(A, true, NULL, NULL, NULL), TN_ERROR_ARGUMENT, message);
    EXPECT_ERROR(tn_linalg_eigh(A, false, NULL, NULL), TN_ERROR_ARGUMENT, message);
    EXPECT_ERROR(tn_linalg_eig(A, NULL, NULL), TN_ERROR_ARGUMENT, message);
    EXPECT_ERROR(tn_linalg_pinv(A), TN_ERROR_ARGUMENT, message);
    EXPECT_ERROR(tn_linalg_lstsq(A, A), TN_ERROR_ARGUMENT, message);
    EXPECT_OK(tn_linalg_qr(A, TN_QR_R, NULL, &R));
    EXPECT_EQUAL(tn_all_dim(tn_isfinite(R), TN_DIMS(2, 3), false), TENSOR(TN_BOOL, TN_DIMS(2, 2), 1, 1, 0, 1));
}

TEST(a_nan_on_the_right_stays_in_its_column) {
    EXPECT_CLOSE(tn_linalg_lstsq(MATRIX(2, 1, 1), MATRIX(2, 2, 1, NAN, 3, 0)), MATRIX(1, 2, 2, NAN));
}

TEST(a_magnitude_that_overflows_is_kept_from_lapack) {
    tn_tensor *parts = tn_full(TN_DIMS(3, 3), tn_float(FLT_MAX), TN_FLOAT32, tn_cpu()), *A = tn_complex(parts, parts);
    EXPECT_ERROR(tn_linalg_svdvals(A), TN_ERROR_ARGUMENT, "an infinity");
    EXPECT_ERROR(tn_linalg_eigvals(A), TN_ERROR_ARGUMENT, "an infinity");
}

TEST_LOOP(scale_does_not_matter, 2) {
    tn_tensor *scale = tn_float(_i ? 1e30 : 1e-30), *A = MATRIX(2, 2, 3, 0, 4, 5), *R, *U;
    tn_tensor *leaves[] = {test_leaf(tn_clone(A)), test_leaf(tn_mul(A, scale))};
    EXPECT_OK(tn_linalg_qr(tn_mul(A, scale), TN_QR_R, NULL, &R));
    EXPECT_CLOSE(tn_div(R, scale), MATRIX(2, 2, -5, -4, 0, 3));
    for (int i = 0; i < 2; i++) {
        tn_linalg_svd(leaves[i], false, &U, NULL, NULL);
        EXPECT_OK(tn_backward(tn_sum(tn_mul(tn_square(U), A))));
    }
    EXPECT_CLOSE(tn_mul(tn_grad(leaves[1]), scale), tn_grad(leaves[0]));
}

TEST(a_matrix_past_32_bit_indices_is_refused_before_any_work) {
    tn_tensor *A = tn_expand(SCALAR(1), TN_DIMS(50000, 50000));
    EXPECT_ERROR(tn_linalg_svdvals(A), TN_ERROR_UNSUPPORTED, "at most 2147483647 elements");
    EXPECT_ERROR(tn_linalg_eigvalsh(A, false), TN_ERROR_UNSUPPORTED, "at most 2147483647 elements");
}

/* ---- Gradients ---- */

TEST(repeated_values_leave_these_gradients_finite) {
    tn_tensor *identity = tn_eye(3, 3, TN_FLOAT32, test_device()), *A = test_leaf(tn_clone(identity));
    tn_backward(tn_add(tn_linalg_matrix_norm(A, TN_NORM_NUCLEAR), tn_sum(tn_linalg_eigvalsh(A, false))));
    EXPECT_CLOSE(tn_grad(A), tn_mul(identity, tn_int(2)));
    tn_set_grad(A, NULL);
    tn_backward(tn_sum(tn_linalg_pinv(A)));
    EXPECT_CLOSE(tn_grad(A), tn_full_like(A, tn_int(-1)));
}

TEST(a_conjugate_pair_has_a_real_gradient) {
    tn_tensor *A = test_leaf(MATRIX(2, 2, 1, -4, 1, 1));
    tn_backward(tn_real(tn_prod(tn_linalg_eigvals(A))));
    EXPECT_CLOSE(tn_grad(A), MATRIX(2, 2, 1, -1, 4, 1));
}

/* A GPU reports it at the next wait. */
static void backward_through_phase(tn_tensor *vectors) {
    tn_backward(tn_sum(tn_imag(tn_mul(vectors, tn_conj(tn_detach(vectors))))));
    tn_synchronize(test_device());
}

TEST(a_loss_that_depends_on_a_phase_is_refused) {
    tn_tensor *A = test_leaf(test_uniform(TN_COMPLEX64, TN_DIMS(3, 3), -1, 1)), *vectors;
    tn_linalg_svd(A, false, &vectors, NULL, NULL);
    EXPECT_ERROR(backward_through_phase(vectors), TN_ERROR_ARGUMENT, "linalg_svd: the loss depends on the phase");
    tn_linalg_eigh(A, false, NULL, &vectors);
    EXPECT_ERROR(backward_through_phase(vectors), TN_ERROR_ARGUMENT, "linalg_eigh: the loss depends on the phase");
    tn_linalg_eig(A, NULL, &vectors);
    EXPECT_ERROR(backward_through_phase(vectors), TN_ERROR_ARGUMENT, "linalg_eig: the loss depends on the phase");
}

TEST(qr_has_no_gradient_without_a_matching_q) {
    tn_tensor *A = test_leaf(MATRIX(3, 2, 1, 2, 3, 5, 8, 13)), *R;
    for (tn_qr_mode mode = TN_QR_COMPLETE; mode <= TN_QR_R; mode++) {
        tn_linalg_qr(A, mode, NULL, &R);
        EXPECT_ERROR(tn_backward(tn_sum(R)), TN_ERROR_AUTOGRAD, "use \"reduced\"");
    }
}
