/* Ops that run along a dimension: scans, differences, and the integrals and derivatives of sampled functions. */
#ifndef TENSOR_SCAN_H
#define TENSOR_SCAN_H

#include <tensor/base.h>

/* ---- Scans. Element k of a result sums up elements 0 to k. Reals accumulate in double precision. ---- */

/* Bool and integers give int64. A `dtype` other than TN_DTYPE_AUTO converts the elements first. */
TN_API tn_tensor *tn_cumsum(tn_tensor *self, int64_t dim);
TN_API tn_tensor *tn_cumsum_with(tn_tensor *self, int64_t dim, tn_dtype dtype);
TN_API tn_status tn_cumsum_(tn_tensor *self, int64_t dim);
/* The gradient divides by nothing, so it is right at zeros and beside an infinity. */
TN_API tn_tensor *tn_cumprod(tn_tensor *self, int64_t dim);
TN_API tn_tensor *tn_cumprod_with(tn_tensor *self, int64_t dim, tn_dtype dtype);
TN_API tn_status tn_cumprod_(tn_tensor *self, int64_t dim);

/* The extreme so far and its int64 index: the last NaN, or else the last of equals. Either pointer may be NULL. */
TN_API tn_status tn_cummax(tn_tensor *self, int64_t dim, tn_tensor **values, tn_tensor **indices);
TN_API tn_status tn_cummin(tn_tensor *self, int64_t dim, tn_tensor **values, tn_tensor **indices);

/* log(cumsum(exp(self))) for real and complex dtypes, with no overflow on the way. An imaginary part is defined only up
   to whole turns. An element at -inf has the gradient 0, even if all before it are, where PyTorch gives NaN. */
TN_API tn_tensor *tn_logcumsumexp(tn_tensor *self, int64_t dim);

#endif
