/* Moments, norms and distances. An empty list of dimensions, TN_NO_DIMS, means all of them. */
#ifndef TENSOR_STATISTICS_H
#define TENSOR_STATISTICS_H

#include <tensor/base.h>

/* ---- Moments ---- */

/* sum(|self - mean|^2) / max(0, count - correction), which is real, for real and complex dtypes. `correction` is 1 in
   the plain forms. A large mean costs no accuracy. */
TN_API tn_tensor *tn_var(tn_tensor *self);
TN_API tn_tensor *tn_var_dim(tn_tensor *self, tn_dims dims, bool keepdim);
TN_API tn_tensor *tn_var_with(tn_tensor *self, tn_dims dims, double correction, bool keepdim);
/* Its square root. Where that is 0, so is the gradient. */
TN_API tn_tensor *tn_std(tn_tensor *self);
TN_API tn_tensor *tn_std_dim(tn_tensor *self, tn_dims dims, bool keepdim);
TN_API tn_tensor *tn_std_with(tn_tensor *self, tn_dims dims, double correction, bool keepdim);
/* With the mean, at no further cost. Either pointer may be NULL. */
TN_API tn_status tn_var_mean(tn_tensor *self, tn_dims dims, double correction, bool keepdim, tn_tensor **var,
                             tn_tensor **mean);
TN_API tn_status tn_std_mean(tn_tensor *self, tn_dims dims, double correction, bool keepdim, tn_tensor **deviation,
                             tn_tensor **mean);

/* The covariances between the rows of a matrix, whose columns are observations; for one row or a vector, its variance.
   Integers give float32. Each observation counts `fweights` times, an integer, and has the importance `aweights`, a
   real. Either may be NULL. Weights that are negative or sum to 0 are an error, which a GPU reports at the next
   wait. */
TN_API tn_tensor *tn_cov(tn_tensor *self);
TN_API tn_tensor *tn_cov_with(tn_tensor *self, int64_t correction, tn_tensor *fweights, tn_tensor *aweights);
/* Pearson's correlations between the same. */
TN_API tn_tensor *tn_corrcoef(tn_tensor *self);

/* ---- Norms, of real and complex dtypes ---- */

/* sum(|self|^ord)^(1 / ord). The order 0 counts what is not zero, and INFINITY and -INFINITY give the largest and the
   smallest magnitude. Those two and negative orders need an element. Zeros have the gradient 0, and extremes that tie
   share theirs. Powers are summed in double precision, so unlike in PyTorch the squares of a float32 cannot overflow.
   `dtype` is TN_DTYPE_AUTO, or a wider one to convert to first. */
TN_API tn_tensor *tn_linalg_vector_norm(tn_tensor *self, double ord, tn_dims dims, bool keepdim);
TN_API tn_tensor *tn_linalg_vector_norm_with(tn_tensor *self, double ord, tn_dims dims, bool keepdim, tn_dtype dtype);
/* The 2-norm of all the elements. */
TN_API tn_tensor *tn_norm(tn_tensor *self);

/* input / max(norm, eps), with the p-norms over `dims`. The plain form has a `p` of 2 and an `eps` of 1e-12. */
TN_API tn_tensor *tn_normalize(tn_tensor *input, int64_t dim);
TN_API tn_tensor *tn_normalize_with(tn_tensor *input, double p, tn_dims dims, double eps);
/* Scales each slice along `dim` whose p-norm is above `maxnorm` by maxnorm / (norm + 1e-7). `p` is above 0. */
TN_API tn_tensor *tn_renorm(tn_tensor *self, double p, int64_t dim, double maxnorm);
TN_API tn_status tn_renorm_(tn_tensor *self, double p, int64_t dim, double maxnorm);

/* ---- Vectors in pairs. The two tensors broadcast. ---- */

/* sum(conj(x) * y) along `dim`, for one real or complex dtype. */
TN_API tn_tensor *tn_linalg_vecdot(tn_tensor *x, tn_tensor *y, int64_t dim);
/* The p-norm of all of self - other. */
TN_API tn_tensor *tn_dist(tn_tensor *self, tn_tensor *other, double p);
/* The p-norms of x1 - x2 + eps along the last dimension. The plain form has a `p` of 2 and an `eps` of 1e-6. */
TN_API tn_tensor *tn_pairwise_distance(tn_tensor *x1, tn_tensor *x2);
TN_API tn_tensor *tn_pairwise_distance_with(tn_tensor *x1, tn_tensor *x2, double p, double eps, bool keepdim);
/* The cosines between real vectors along `dim`, whose lengths count as at least `eps`: 1e-8 in the plain form. */
TN_API tn_tensor *tn_cosine_similarity(tn_tensor *x1, tn_tensor *x2, int64_t dim);
TN_API tn_tensor *tn_cosine_similarity_with(tn_tensor *x1, tn_tensor *x2, int64_t dim, double eps);

/* ---- All pairs of rows, of one real dtype, for p >= 0 ----
   With a `p` of INFINITY, every coordinate that ties gets the whole gradient. Unlike in PyTorch, NaNs count as they do
   in tn_linalg_vector_norm. */

/* How to find distances with a `p` of 2. A matrix product is faster, but loses the digits of a distance that is much
   smaller than the rows are long. */
typedef enum tn_cdist_mode {
    TN_CDIST_AUTO = 0, /* a product if either matrix has more than 25 rows */
    TN_CDIST_MATMUL = 1,
    TN_CDIST_DIRECT = 2
} tn_cdist_mode;

/* The [..., n, m] distances between the rows of [..., n, d] and [..., m, d], whose leading dimensions broadcast. */
TN_API tn_tensor *tn_cdist(tn_tensor *x1, tn_tensor *x2, double p);
TN_API tn_tensor *tn_cdist_with(tn_tensor *x1, tn_tensor *x2, double p, tn_cdist_mode mode);
/* The n * (n - 1) / 2 distances between the rows of a matrix, in the order (0, 1), (0, 2) ... (1, 2) and so on. */
TN_API tn_tensor *tn_pdist(tn_tensor *self, double p);

#endif
