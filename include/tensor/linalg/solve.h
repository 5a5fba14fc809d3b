/* Linear systems and inverses, and the factorizations that solve them. <tensor/linalg.h> has the common rules.

   "Singular" means that a pivot is exactly zero. A nearly singular matrix is no error: results lose a digit for each
   factor of ten in its condition number, and gradients lose more. NaN and infinities spread through the results of
   their own matrix, and only Cholesky counts them as a failure. */
#ifndef TENSOR_LINALG_SOLVE_H
#define TENSOR_LINALG_SOLVE_H

#include <tensor/base.h>

/* ---- General matrices. An `info` of k says that pivot k, counting from 1, is zero. ---- */

/* X such that A X = B; or X A = B, if not `left`. A is [..., n, n]. B is [..., n, k]; or, if `left`, one vector [n], or
   one for each matrix, with exactly the shape of A less its last dimension. */
TN_API tn_tensor *tn_linalg_solve(tn_tensor *A, tn_tensor *B);
TN_API tn_tensor *tn_linalg_solve_with(tn_tensor *A, tn_tensor *B, bool left);
TN_API tn_status tn_linalg_solve_ex(tn_tensor *A, tn_tensor *B, bool left, tn_tensor **result, tn_tensor **info);

/* To multiply by an inverse, solving is faster and more accurate. */
TN_API tn_tensor *tn_linalg_inv(tn_tensor *A);
TN_API tn_status tn_linalg_inv_ex(tn_tensor *A, tn_tensor **inverse, tn_tensor **info);

/* The inverse of `self` as a matrix whose rows are its first `ind` dimensions, which come last in the result. */
TN_API tn_tensor *tn_linalg_tensorinv(tn_tensor *self, int64_t ind);
/* X such that contracting all of it with the last dimensions of `self` gives `other`. `dims`, which may be empty, are
   first moved to the end of `self`. */
TN_API tn_tensor *tn_linalg_tensorsolve(tn_tensor *self, tn_tensor *other, tn_dims dims);

/* ---- Triangular matrices ---- */

/* As tn_linalg_solve, but B is always a matrix. Only one triangle of A is read; with `unitriangular`, its diagonal
   counts as ones. A zero on the diagonal gives infinities or NaN, and no error. */
TN_API tn_tensor *tn_linalg_solve_triangular(tn_tensor *A, tn_tensor *B, bool upper);
TN_API tn_tensor *tn_linalg_solve_triangular_with(tn_tensor *A, tn_tensor *B, bool upper, bool left,
                                                  bool unitriangular);

/* ---- LU, for A of [..., m, n] and k = min(m, n). Gradients need the first k pivots not to be zero. ---- */

/* A = P L U: a permutation [m, m], L [m, k] with a unit diagonal, and U [k, n]. A singular matrix is no error. Without
   `pivot` no rows are exchanged, which is unstable unless the diagonal dominates; P is then empty. */
TN_API tn_status tn_linalg_lu(tn_tensor *A, bool pivot, tn_tensor **P, tn_tensor **L, tn_tensor **U);

/* The same in LAPACK's form. LU holds both triangles. `pivots` is int32 [..., k]: step i exchanged row i with row
   pivots[i], both counting from 1. The plain form pivots. */
TN_API tn_status tn_linalg_lu_factor(tn_tensor *A, tn_tensor **LU, tn_tensor **pivots);
TN_API tn_status tn_linalg_lu_factor_with(tn_tensor *A, bool pivot, tn_tensor **LU, tn_tensor **pivots);
TN_API tn_status tn_linalg_lu_factor_ex(tn_tensor *A, bool pivot, tn_tensor **LU, tn_tensor **pivots, tn_tensor **info);

/* From that form to P, L and U, in 16 bits too. Here and below, a pivot out of range is a TN_ERROR_INDEX. */
TN_API tn_status tn_lu_unpack(tn_tensor *LU, tn_tensor *pivots, tn_tensor **P, tn_tensor **L, tn_tensor **U);
/* As tn_linalg_solve, from the factors of a square A, for a matrix B. With `adjoint`, A^H stands in for A. */
TN_API tn_tensor *tn_linalg_lu_solve(tn_tensor *LU, tn_tensor *pivots, tn_tensor *B);
TN_API tn_tensor *tn_linalg_lu_solve_with(tn_tensor *LU, tn_tensor *pivots, tn_tensor *B, bool left, bool adjoint);

/* ---- Hermitian positive-definite matrices ---- */

/* The lower-triangular L with A = L L^H; or, if `upper`, L^H. Only that triangle of A is read, but both share the
   gradient, as if A changed and stayed Hermitian. An `info` of k says that the leading minor of order k is not
   positive, or not finite; that factor is then meaningless. */
TN_API tn_tensor *tn_linalg_cholesky(tn_tensor *A, bool upper);
TN_API tn_status tn_linalg_cholesky_ex(tn_tensor *A, bool upper, tn_tensor **factor, tn_tensor **info);

/* The X of A X = B, and the inverse of A, from its factor. Only one triangle of that is read, and it is not checked for
   zeros. As in PyTorch, the gradient is that of L L^H for a full matrix L, so it fills both triangles. */
TN_API tn_tensor *tn_cholesky_solve(tn_tensor *B, tn_tensor *factor, bool upper);
TN_API tn_tensor *tn_cholesky_inverse(tn_tensor *factor, bool upper);

/* ---- Symmetric or Hermitian matrices that may be indefinite. These have no gradient, as in PyTorch. On a GPU they go
   through the host. ---- */

/* A = L D L^T, or L D L^H if `hermitian`, from the lower triangle of A, with Bunch-Kaufman pivoting. LD and the int32
   pivots are as LAPACK's sytrf gives them. An `info` of k says that element k of D's diagonal is zero. */
TN_API tn_status tn_linalg_ldl_factor(tn_tensor *A, bool hermitian, tn_tensor **LD, tn_tensor **pivots);
TN_API tn_status tn_linalg_ldl_factor_ex(tn_tensor *A, bool hermitian, tn_tensor **LD, tn_tensor **pivots,
                                         tn_tensor **info);
/* The X of A X = B, for a matrix B. Pivots that sytrf could not have given are a TN_ERROR_INDEX. */
TN_API tn_tensor *tn_linalg_ldl_solve(tn_tensor *LD, tn_tensor *pivots, tn_tensor *B, bool hermitian);

#endif
