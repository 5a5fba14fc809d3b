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

/* ---- Differences ---- */

/* self[k + 1] - self[k] along `dim`, `n` times over; for bool, whether they differ. Unless `n` is 0, `prepend` and
   `append` are first joined to `self`. Either may be NULL. */
TN_API tn_tensor *tn_diff(tn_tensor *self, int64_t n, int64_t dim);
TN_API tn_tensor *tn_diff_with(tn_tensor *self, int64_t n, int64_t dim, tn_tensor *prepend, tn_tensor *append);

/* ---- Sampled functions. Integers give float32; unlike in PyTorch, narrow ones do not wrap on the way. ---- */

/* The integral along `dim` by the trapezoidal rule. The samples lie `dx` apart, or at the coordinates `x`: a vector
   with one for each, or a tensor that broadcasts with `y`. */
TN_API tn_tensor *tn_trapezoid(tn_tensor *y, tn_tensor *x, int64_t dim);
TN_API tn_tensor *tn_trapezoid_dx(tn_tensor *y, double dx, int64_t dim);
/* The integral up to each sample but the first. */
TN_API tn_tensor *tn_cumulative_trapezoid(tn_tensor *y, tn_tensor *x, int64_t dim);
TN_API tn_tensor *tn_cumulative_trapezoid_dx(tn_tensor *y, double dx, int64_t dim);

/* Estimates the derivative along each of `dims`, or with TN_NO_DIMS along every dimension. An inner sample gets the
   slope of the parabola through it and its neighbours. The two ends get that of a line, or with an `edge_order` of 2 of
   a parabola. The samples lie `spacing` apart, or at `coordinates`, which has a vector for each of the dimensions. */
TN_API tn_list *tn_gradient(tn_tensor *self, double spacing, tn_dims dims, int64_t edge_order);
TN_API tn_list *tn_gradient_with(tn_tensor *self, tn_list *coordinates, tn_dims dims, int64_t edge_order);

#endif
