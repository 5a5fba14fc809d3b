/* What the files of reductions and scans share. */
#ifndef OPS_REDUCE_REDUCE_H
#define OPS_REDUCE_REDUCE_H

#include "ops/ops.h"

/* For an op that takes None, and not an empty list, for all dimensions. */
static inline tn_value dims_or_all(const tn_dims *dims) {
    return dims->count == 0 ? NONE : DIMS(dims);
}

/* Checks a list of dimensions, and makes it the sorted list of all that are reduced. */
bool list_reduced_dims(const tn_op_call *call, tn_dims *dims, int64_t ndim);
/* How many elements make up each result, for such a list. */
int64_t term_count(const tn_array *self, const tn_dims *dims);
/* The shape rule of a private reduction of reals, with the arguments (self, dim, keepdim). Its results are in the dtype
   that it computes in, so that a derivative reads them unrounded. */
void define_statistics(tn_op_call *call, int count);

/* What a sum or a product of this dtype gives. */
static inline tn_dtype summed_dtype(tn_dtype dtype) {
    return dtype_is_inexact(dtype) ? dtype : TN_INT64;
}

static inline tn_dtype floating_dtype(tn_dtype dtype) {
    return dtype_is_inexact(dtype) ? dtype : TN_FLOAT32;
}

/* The tensor with -inf and inf replaced by the extremes of its dtype, so that differences are never NaN. */
tn_tensor *bounded(tn_tensor *tensor);
/* Element k along `dim` is the product of those before k. */
tn_tensor *products_before(tn_tensor *tensor, int64_t dim);
/* The slope of a p-norm in each element of `x`. `norm` broadcasts to `x`; extremes that tie all have a slope. */
tn_tensor *norm_slopes(tn_tensor *x, tn_tensor *norm, double p);

#endif
