/* Reductions. An empty list of dimensions, TN_NO_DIMS, means all of them. */
#ifndef TENSOR_REDUCE_H
#define TENSOR_REDUCE_H

#include <tensor/base.h>

/* Bool and integers sum to int64. A `dtype` other than TN_DTYPE_AUTO converts the elements first. */
TN_API tn_tensor *tn_sum(tn_tensor *self);
TN_API tn_tensor *tn_sum_dim(tn_tensor *self, tn_dims dims, bool keepdim);
TN_API tn_tensor *tn_sum_with(tn_tensor *self, tn_dims dims, bool keepdim, tn_dtype dtype);
/* Sums over the dimensions along which `shape` would broadcast to the shape of `self`. */
TN_API tn_tensor *tn_sum_to_size(tn_tensor *self, tn_dims shape);
/* The sum of a matrix's diagonal. */
TN_API tn_tensor *tn_trace(tn_tensor *self);

/* For real and complex dtypes. The mean of nothing is NaN. */
TN_API tn_tensor *tn_mean(tn_tensor *self);
TN_API tn_tensor *tn_mean_dim(tn_tensor *self, tn_dims dims, bool keepdim);
TN_API tn_tensor *tn_mean_with(tn_tensor *self, tn_dims dims, bool keepdim, tn_dtype dtype);

/* These leave out the NaNs, whose gradient is 0. They take no complex dtype, and the means only real ones. */
TN_API tn_tensor *tn_nansum(tn_tensor *self);
TN_API tn_tensor *tn_nansum_dim(tn_tensor *self, tn_dims dims, bool keepdim);
TN_API tn_tensor *tn_nansum_with(tn_tensor *self, tn_dims dims, bool keepdim, tn_dtype dtype);
TN_API tn_tensor *tn_nanmean(tn_tensor *self);
TN_API tn_tensor *tn_nanmean_dim(tn_tensor *self, tn_dims dims, bool keepdim);
TN_API tn_tensor *tn_nanmean_with(tn_tensor *self, tn_dims dims, bool keepdim, tn_dtype dtype);

/* With the dtypes of a sum. An element's gradient is the product of the others, also where it is 0 or infinite. */
TN_API tn_tensor *tn_prod(tn_tensor *self);
TN_API tn_tensor *tn_prod_dim(tn_tensor *self, int64_t dim, bool keepdim);
TN_API tn_tensor *tn_prod_with(tn_tensor *self, int64_t dim, bool keepdim, tn_dtype dtype);

/* log(sum(exp(self))), with no overflow on the way. Bool and integers give float32. An element at -inf has the
   gradient 0, even if all are, where PyTorch gives NaN. */
TN_API tn_tensor *tn_logsumexp(tn_tensor *self, tn_dims dims, bool keepdim);

/* Whether all, or any, of the elements are not zero. The result is bool, but uint8 for uint8. */
TN_API tn_tensor *tn_all(tn_tensor *self);
TN_API tn_tensor *tn_all_dim(tn_tensor *self, tn_dims dims, bool keepdim);
TN_API tn_tensor *tn_any(tn_tensor *self);
TN_API tn_tensor *tn_any_dim(tn_tensor *self, tn_dims dims, bool keepdim);
/* How many are, as int64. */
TN_API tn_tensor *tn_count_nonzero(tn_tensor *self);
TN_API tn_tensor *tn_count_nonzero_dim(tn_tensor *self, tn_dims dims);

/* NaN wins, and the extreme of nothing is an error. Equal extremes share the gradient. */
TN_API tn_tensor *tn_max(tn_tensor *self);
TN_API tn_tensor *tn_min(tn_tensor *self);
TN_API tn_tensor *tn_amax(tn_tensor *self, tn_dims dims, bool keepdim);
TN_API tn_tensor *tn_amin(tn_tensor *self, tn_dims dims, bool keepdim);
/* Both, along `dim` or with TN_NONE over everything. Either pointer may be NULL. */
TN_API tn_status tn_aminmax(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **min, tn_tensor **max);

/* The first extreme along `dim`, which gets the whole gradient, and its int64 index. Either pointer may be NULL. */
TN_API tn_status tn_max_dim(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **values, tn_tensor **indices);
TN_API tn_status tn_min_dim(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **values, tn_tensor **indices);
/* With TN_NONE for `dim`, the index is into the flattened tensor. */
TN_API tn_tensor *tn_argmax(tn_tensor *self, int64_t dim, bool keepdim);
TN_API tn_tensor *tn_argmin(tn_tensor *self, int64_t dim, bool keepdim);

#endif
