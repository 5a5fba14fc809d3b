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

/* NaN wins, and the extreme of nothing is an error. Equal extremes share the gradient. */
TN_API tn_tensor *tn_max(tn_tensor *self);
TN_API tn_tensor *tn_min(tn_tensor *self);
TN_API tn_tensor *tn_amax(tn_tensor *self, tn_dims dims, bool keepdim);
TN_API tn_tensor *tn_amin(tn_tensor *self, tn_dims dims, bool keepdim);

/* The first extreme along `dim`, which gets the whole gradient, and its int64 index. Either pointer may be NULL. */
TN_API tn_status tn_max_dim(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **values, tn_tensor **indices);
TN_API tn_status tn_min_dim(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **values, tn_tensor **indices);
/* With TN_NONE for `dim`, the index is into the flattened tensor. */
TN_API tn_tensor *tn_argmax(tn_tensor *self, int64_t dim, bool keepdim);
TN_API tn_tensor *tn_argmin(tn_tensor *self, int64_t dim, bool keepdim);

#endif
