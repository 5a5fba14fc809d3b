/* Comparisons, logic, and choices between elements. They broadcast, promote and work in place as the ops in
   <tensor/pointwise.h> do. In place, a truth value is written as 0 or 1. */
#ifndef TENSOR_COMPARE_H
#define TENSOR_COMPARE_H

#include <tensor/base.h>

/* ---- Comparisons, which give bool. Unlike in PyTorch, a number does not wrap into an integer dtype first. ---- */

TN_API tn_tensor *tn_eq(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_eq_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_ne(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_ne_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_lt(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_lt_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_le(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_le_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_gt(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_gt_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_ge(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_ge_(tn_tensor *self, tn_tensor *other);
/* Whether self == other, or both are finite and |self - other| <= atol + rtol * |other|. They have one dtype. The plain
   form has 1e-5 and 1e-8, and holds no NaN equal to another. */
TN_API tn_tensor *tn_isclose(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_isclose_with(tn_tensor *self, tn_tensor *other, double rtol, double atol, bool equal_nan);

/* ---- Tests of each element, which give bool ---- */

/* A complex number is NaN or infinite if either part is. */
TN_API tn_tensor *tn_isnan(tn_tensor *self);
TN_API tn_tensor *tn_isinf(tn_tensor *self);
TN_API tn_tensor *tn_isfinite(tn_tensor *self);
TN_API tn_tensor *tn_isposinf(tn_tensor *self);
TN_API tn_tensor *tn_isneginf(tn_tensor *self);
/* Whether the sign bit is set, as it is in -0. */
TN_API tn_tensor *tn_signbit(tn_tensor *self);

/* ---- One answer for a whole tensor. These wait for a GPU, and give false on failure. ---- */

/* Whether the shapes are the same, and all the elements are equal. */
TN_API bool tn_equal(tn_tensor *self, tn_tensor *other);
/* Whether tn_isclose holds everywhere. */
TN_API bool tn_allclose(tn_tensor *self, tn_tensor *other);
TN_API bool tn_allclose_with(tn_tensor *self, tn_tensor *other, double rtol, double atol, bool equal_nan);
/* For a tensor of one element. */
TN_API bool tn_is_nonzero(tn_tensor *self);

/* ---- Logic, which gives bool. Any dtype serves, with 0 for false. ---- */

TN_API tn_tensor *tn_logical_not(tn_tensor *self);
TN_API tn_status tn_logical_not_(tn_tensor *self);
TN_API tn_tensor *tn_logical_and(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_logical_and_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_logical_or(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_logical_or_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_logical_xor(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_logical_xor_(tn_tensor *self, tn_tensor *other);

/* ---- Choosing ---- */

/* NaN wins, and a tie halves the gradient. */
TN_API tn_tensor *tn_maximum(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_minimum(tn_tensor *self, tn_tensor *other);
/* NaN loses, and in a tie `self` has the gradient. */
TN_API tn_tensor *tn_fmax(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_fmin(tn_tensor *self, tn_tensor *other);
/* Either bound may be NULL. NaN passes through, and where the bounds cross, `max` decides. */
TN_API tn_tensor *tn_clamp(tn_tensor *self, tn_tensor *min, tn_tensor *max);
TN_API tn_status tn_clamp_(tn_tensor *self, tn_tensor *min, tn_tensor *max);
TN_API tn_tensor *tn_clamp_min(tn_tensor *self, tn_tensor *min);
TN_API tn_status tn_clamp_min_(tn_tensor *self, tn_tensor *min);
TN_API tn_tensor *tn_clamp_max(tn_tensor *self, tn_tensor *max);
TN_API tn_status tn_clamp_max_(tn_tensor *self, tn_tensor *max);
/* 0 below zero, `values` at zero, and 1 above. They have one dtype. It has no derivative. */
TN_API tn_tensor *tn_heaviside(tn_tensor *self, tn_tensor *values);
TN_API tn_status tn_heaviside_(tn_tensor *self, tn_tensor *values);
/* `self` where the bool `condition` holds, and `other` elsewhere. */
TN_API tn_tensor *tn_where(tn_tensor *condition, tn_tensor *self, tn_tensor *other);

#endif
