/* Element-by-element ops. Operands broadcast, and promote to one dtype, as in PyTorch.

   An in-place form keeps the shape and dtype of `self`. It is an error if the result would have to broadcast `self`
   or be of a higher kind (real into integer, say), or if several elements of `self` share one address. Operands may
   overlap `self`: they are read as they were before the call. */
#ifndef TENSOR_POINTWISE_H
#define TENSOR_POINTWISE_H

#include <tensor/base.h>

/* ---- Arithmetic. Integers wrap on overflow. ---- */

TN_API tn_tensor *tn_add(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_add_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_sub(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_sub_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_mul(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_mul_(tn_tensor *self, tn_tensor *other);
/* self + alpha * other, and self - alpha * other. `alpha` is a number. */
TN_API tn_tensor *tn_add_with(tn_tensor *self, tn_tensor *other, tn_tensor *alpha);
TN_API tn_status tn_add_with_(tn_tensor *self, tn_tensor *other, tn_tensor *alpha);
TN_API tn_tensor *tn_sub_with(tn_tensor *self, tn_tensor *other, tn_tensor *alpha);
TN_API tn_status tn_sub_with_(tn_tensor *self, tn_tensor *other, tn_tensor *alpha);
/* True division: integers give float32. */
TN_API tn_tensor *tn_div(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_div_(tn_tensor *self, tn_tensor *other);
/* The quotient rounded down, and what remains, with the sign of `other`. An integer divided by zero gives 0. */
TN_API tn_tensor *tn_floor_divide(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_floor_divide_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_remainder(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_remainder_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_pow(tn_tensor *self, tn_tensor *exponent);
TN_API tn_status tn_pow_(tn_tensor *self, tn_tensor *exponent);
TN_API tn_tensor *tn_neg(tn_tensor *self);
TN_API tn_status tn_neg_(tn_tensor *self);
TN_API tn_tensor *tn_abs(tn_tensor *self);
TN_API tn_status tn_abs_(tn_tensor *self);
/* self / |self|, and 0 at 0. */
TN_API tn_tensor *tn_sgn(tn_tensor *self);
TN_API tn_status tn_sgn_(tn_tensor *self);
/* The complex conjugate, computed at once. For a real tensor it is another handle to `self`. */
TN_API tn_tensor *tn_conj(tn_tensor *self);

/* ---- Functions. Integers give float32. ---- */

TN_API tn_tensor *tn_reciprocal(tn_tensor *self);
TN_API tn_status tn_reciprocal_(tn_tensor *self);
TN_API tn_tensor *tn_sqrt(tn_tensor *self);
TN_API tn_status tn_sqrt_(tn_tensor *self);
TN_API tn_tensor *tn_rsqrt(tn_tensor *self);
TN_API tn_status tn_rsqrt_(tn_tensor *self);
TN_API tn_tensor *tn_exp(tn_tensor *self);
TN_API tn_status tn_exp_(tn_tensor *self);
TN_API tn_tensor *tn_log(tn_tensor *self);
TN_API tn_status tn_log_(tn_tensor *self);
TN_API tn_tensor *tn_sin(tn_tensor *self);
TN_API tn_status tn_sin_(tn_tensor *self);
TN_API tn_tensor *tn_cos(tn_tensor *self);
TN_API tn_status tn_cos_(tn_tensor *self);
TN_API tn_tensor *tn_tanh(tn_tensor *self);
TN_API tn_status tn_tanh_(tn_tensor *self);
TN_API tn_tensor *tn_sigmoid(tn_tensor *self);
TN_API tn_status tn_sigmoid_(tn_tensor *self);
TN_API tn_tensor *tn_erf(tn_tensor *self);
TN_API tn_status tn_erf_(tn_tensor *self);

/* ---- Comparisons, which give bool. Unlike in PyTorch, a number does not wrap into an integer dtype first. ---- */

TN_API tn_tensor *tn_eq(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_ne(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_lt(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_le(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_gt(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_ge(tn_tensor *self, tn_tensor *other);

/* ---- Choosing. NaN passes through. ---- */

TN_API tn_tensor *tn_maximum(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_minimum(tn_tensor *self, tn_tensor *other);
/* Either bound may be NULL. */
TN_API tn_tensor *tn_clamp(tn_tensor *self, tn_tensor *min, tn_tensor *max);
TN_API tn_status tn_clamp_(tn_tensor *self, tn_tensor *min, tn_tensor *max);
/* `self` where the bool `condition` holds, and `other` elsewhere. */
TN_API tn_tensor *tn_where(tn_tensor *condition, tn_tensor *self, tn_tensor *other);

#endif
