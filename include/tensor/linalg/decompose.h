/* Orthogonal factorizations, eigenvalues, least squares, and norms. <tensor/linalg.h> has the common rules.

   A is [..., m, n], and k is min(m, n). In QR and the Householder products, NaN and infinities spread through the
   results of their own matrix. Wherever a rank, singular values or eigenvalues are needed they are an error, as is a
   failure to converge. */
#ifndef TENSOR_LINALG_DECOMPOSE_H
#define TENSOR_LINALG_DECOMPOSE_H

#include <tensor/base.h>

/* ---- QR ---- */

typedef enum tn_qr_mode {
    TN_QR_REDUCED = 0,  /* Q is m by k, and R is k by n */
    TN_QR_COMPLETE = 1, /* Q is m by m, and R is m by n; there is no gradient if m > n */
    TN_QR_R = 2         /* R is k by n, and Q is empty; there is no gradient */
} tn_qr_mode;

/* A = Q R, where Q has orthonormal columns and R is upper triangular. The diagonal of R is real, and can have either
   sign. The gradient grows without bound as the first k columns of A approach dependence. */
TN_API tn_status tn_linalg_qr(tn_tensor *A, tn_qr_mode mode, tn_tensor **Q, tn_tensor **R);

/* The same in LAPACK's packed form, which has no gradient. `packed` holds R, and below its diagonal k reflectors:
   v[i] is column i with zeros above the diagonal and a 1 on it, and Q is the product of the I - tau[i] v[i] v[i]^H. */
TN_API tn_status tn_geqrf(tn_tensor *A, tn_tensor **packed, tn_tensor **tau);
/* The first n columns of that product, for m >= n and at most n values of tau. */
TN_API tn_tensor *tn_linalg_householder_product(tn_tensor *packed, tn_tensor *tau);
/* Q @ other, or unless `left` other @ Q, without forming the m by m matrix Q. With `transpose`, Q^H takes its place.
   The three have the same batch shape. */
TN_API tn_tensor *tn_ormqr(tn_tensor *packed, tn_tensor *tau, tn_tensor *other, bool left, bool transpose);

/* ---- Singular values and eigenvalues ----

   A vector is fixed only up to its sign, or its phase if complex, and that choice can differ between devices. Backward
   fails if it finds that the loss depends on a phase. Gradients through vectors divide by the gaps between values, so
   they are unstable where two are close, and not finite where they are equal. Those of tn_linalg_svdvals and
   tn_linalg_eigvalsh are always stable. */

/* A = U diag(S) Vh, where S is real and descends. U is m by k and Vh is k by n; with `full_matrices` they are square,
   and the vectors past the first k pass no gradient. If A is complex or not square, gradients through vectors also
   divide by S. */
TN_API tn_status tn_linalg_svd(tn_tensor *A, bool full_matrices, tn_tensor **U, tn_tensor **S, tn_tensor **Vh);
TN_API tn_tensor *tn_linalg_svdvals(tn_tensor *A);

/* A = vectors diag(values) vectors^H for a symmetric or Hermitian matrix, of which only the lower or the `upper`
   triangle is read. The values are real and ascend. The gradient is Hermitian too. */
TN_API tn_status tn_linalg_eigh(tn_tensor *A, bool upper, tn_tensor **values, tn_tensor **vectors);
TN_API tn_tensor *tn_linalg_eigvalsh(tn_tensor *A, bool upper);

/* A vectors = vectors diag(values) for any square matrix. Both are complex, the values are in no set order, and each
   vector has length 1. Every gradient is unstable where the vectors are nearly dependent. On a GPU they go
   through the host. */
TN_API tn_status tn_linalg_eig(tn_tensor *A, tn_tensor **values, tn_tensor **vectors);
TN_API tn_tensor *tn_linalg_eigvals(tn_tensor *A);

/* ---- Rank and least squares ----

   A singular value counts as zero unless it is above both `atol` and `rtol` times the largest. Each is NULL, a number,
   or a real tensor that broadcasts with the batch. By default `atol` is 0, and `rtol` is max(m, n) times the dtype's
   epsilon, or 0 where `atol` is positive. With `hermitian` only the lower triangle is read, and eigenvalues serve.
   Gradients hold for changes that keep the rank, and are unstable where a small singular value is kept. */

/* The number of the other singular values, in int64. */
TN_API tn_tensor *tn_linalg_matrix_rank(tn_tensor *A);
TN_API tn_tensor *tn_linalg_matrix_rank_with(tn_tensor *A, tn_tensor *atol, tn_tensor *rtol, bool hermitian);
/* The Moore-Penrose inverse, n by m. */
TN_API tn_tensor *tn_linalg_pinv(tn_tensor *A);
TN_API tn_tensor *tn_linalg_pinv_with(tn_tensor *A, tn_tensor *atol, tn_tensor *rtol, bool hermitian);

/* The methods have the names of LAPACK's drivers. Unlike in PyTorch, a GPU has them all, and the same default. */
typedef enum tn_lstsq_driver {
    TN_LSTSQ_GELSY = 0, /* QR with pivoting, or on a GPU the SVD; it gives `rank` */
    TN_LSTSQ_GELS = 1,  /* plain QR, the fastest; A must have full rank; it gives `residuals` */
    TN_LSTSQ_GELSD = 2, /* the SVD, the surest; it gives all the results */
    TN_LSTSQ_GELSS = 3  /* the same */
} tn_lstsq_driver;

/* The shortest X that minimises |A X - B|. B is a batch of matrices, which broadcasts with that of A and has as
   many dimensions, or one vector for each matrix of A. */
TN_API tn_tensor *tn_linalg_lstsq(tn_tensor *A, tn_tensor *B);
/* `rcond` is the `rtol` above, or NAN for its default. A result that the driver does not give is empty. `residuals`
   has |A X - B|^2 for each column of B, and is also empty unless m > n and every matrix has rank n; so
   vmap refuses the last two drivers if m > n. `singular_values` passes no gradient. */
TN_API tn_status tn_linalg_lstsq_with(tn_tensor *A, tn_tensor *B, double rcond, tn_lstsq_driver driver,
                                      tn_tensor **solution, tn_tensor **residuals, tn_tensor **rank,
                                      tn_tensor **singular_values);

/* ---- Norms. Those that need no singular values also take float16 and bfloat16. ---- */

/* A negative order takes the smallest where the positive one takes the largest, and so needs a row or column. */
typedef enum tn_matrix_norm {
    TN_NORM_FROBENIUS = 0, /* the 2-norm of all the elements */
    TN_NORM_1 = 1,         /* the largest sum of magnitudes in a column */
    TN_NORM_2 = 2,         /* the largest singular value */
    TN_NORM_INFINITY = 3,  /* the largest sum of magnitudes in a row */
    TN_NORM_NUCLEAR = 4,   /* the sum of the singular values */
    TN_NORM_MINUS_1 = -1,
    TN_NORM_MINUS_2 = -2,
    TN_NORM_MINUS_INFINITY = -3
} tn_matrix_norm;

TN_API tn_tensor *tn_linalg_matrix_norm(tn_tensor *A, tn_matrix_norm ord);
/* `dims` has the two that number the rows and the columns. `dtype` is TN_DTYPE_AUTO, or a wider one to convert to. */
TN_API tn_tensor *tn_linalg_matrix_norm_with(tn_tensor *A, tn_matrix_norm ord, tn_dims dims, bool keepdim,
                                             tn_dtype dtype);
/* NumPy's norm: that of vectors over one dimension, and that of matrices over two, where `ord` is 1, 2, INFINITY or
   the negative of one. TN_NO_DIMS means all the dimensions. An `ord` of NAN gives the 2-norm of the elements. */
TN_API tn_tensor *tn_linalg_norm(tn_tensor *A, double ord, tn_dims dims, bool keepdim);

/* The condition number |A| |A^-1|, which is infinite if A has no finite inverse. With TN_NORM_2 and its negative it is
   a ratio of singular values, so A need not be square, and a matrix of zeros gives NaN. */
TN_API tn_tensor *tn_linalg_cond(tn_tensor *A, tn_matrix_norm ord);

#endif
