/* Element-by-element ops. Operands broadcast, and promote to one dtype, as in PyTorch. Comparisons, logic and choices
   are in <tensor/compare.h>.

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
/* other - self, and other - alpha * self. */
TN_API tn_tensor *tn_rsub(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_rsub_with(tn_tensor *self, tn_tensor *other, tn_tensor *alpha);
/* True division: integers give float32. */
TN_API tn_tensor *tn_div(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_div_(tn_tensor *self, tn_tensor *other);
/* Integers give integers, and cannot take a negative number as the exponent. */
TN_API tn_tensor *tn_pow(tn_tensor *self, tn_tensor *exponent);
TN_API tn_status tn_pow_(tn_tensor *self, tn_tensor *exponent);
TN_API tn_tensor *tn_square(tn_tensor *self);
TN_API tn_status tn_square_(tn_tensor *self);
/* The power in float64, or in complex128. In place, `self` must have that dtype. */
TN_API tn_tensor *tn_float_power(tn_tensor *self, tn_tensor *exponent);
TN_API tn_status tn_float_power_(tn_tensor *self, tn_tensor *exponent);
/* self + value * tensor1 * tensor2, and self + value * tensor1 / tensor2. `value` is a number, and 1 in the plain
   forms. Two integer tensors cannot be divided here. */
TN_API tn_tensor *tn_addcmul(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2);
TN_API tn_status tn_addcmul_(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2);
TN_API tn_tensor *tn_addcmul_with(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2, tn_tensor *value);
TN_API tn_status tn_addcmul_with_(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2, tn_tensor *value);
TN_API tn_tensor *tn_addcdiv(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2);
TN_API tn_status tn_addcdiv_(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2);
TN_API tn_tensor *tn_addcdiv_with(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2, tn_tensor *value);
TN_API tn_status tn_addcdiv_with_(tn_tensor *self, tn_tensor *tensor1, tn_tensor *tensor2, tn_tensor *value);
/* self + weight * (end - self), which is exact at both ends. They have one real or complex dtype. */
TN_API tn_tensor *tn_lerp(tn_tensor *self, tn_tensor *end, tn_tensor *weight);
TN_API tn_status tn_lerp_(tn_tensor *self, tn_tensor *end, tn_tensor *weight);

/* ---- Signs ---- */

/* Another handle to `self`, which cannot be bool. */
TN_API tn_tensor *tn_positive(tn_tensor *self);
/* These refuse bool. The absolute value of a complex number is real. */
TN_API tn_tensor *tn_neg(tn_tensor *self);
TN_API tn_status tn_neg_(tn_tensor *self);
TN_API tn_tensor *tn_abs(tn_tensor *self);
TN_API tn_status tn_abs_(tn_tensor *self);
/* self / |self|, and 0 at 0 and for a real NaN. tn_sign refuses complex numbers. */
TN_API tn_tensor *tn_sgn(tn_tensor *self);
TN_API tn_status tn_sgn_(tn_tensor *self);
TN_API tn_tensor *tn_sign(tn_tensor *self);
TN_API tn_status tn_sign_(tn_tensor *self);
/* |self|, with the sign of `other`. Integers give float32. */
TN_API tn_tensor *tn_copysign(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_copysign_(tn_tensor *self, tn_tensor *other);

/* ---- Rounding. Integers stay as they are. ---- */

TN_API tn_tensor *tn_floor(tn_tensor *self);
TN_API tn_status tn_floor_(tn_tensor *self);
TN_API tn_tensor *tn_ceil(tn_tensor *self);
TN_API tn_status tn_ceil_(tn_tensor *self);
TN_API tn_tensor *tn_trunc(tn_tensor *self);
TN_API tn_status tn_trunc_(tn_tensor *self);
/* A tie goes to the even neighbour. */
TN_API tn_tensor *tn_round(tn_tensor *self);
TN_API tn_status tn_round_(tn_tensor *self);
/* To a multiple of 10^-decimals. Reals only, unless `decimals` is 0. */
TN_API tn_tensor *tn_round_decimals(tn_tensor *self, int64_t decimals);
TN_API tn_status tn_round_decimals_(tn_tensor *self, int64_t decimals);
/* self - trunc(self). Reals only. */
TN_API tn_tensor *tn_frac(tn_tensor *self);
TN_API tn_status tn_frac_(tn_tensor *self);

/* ---- Whole quotients and remainders. Unlike in PyTorch, an integer divided by zero is no error, and gives 0. ---- */

typedef enum tn_rounding_mode { TN_ROUNDING_TRUNC = 0, TN_ROUNDING_FLOOR = 1 } tn_rounding_mode;

/* The quotient rounded toward zero, or down. */
TN_API tn_tensor *tn_div_with(tn_tensor *self, tn_tensor *other, tn_rounding_mode mode);
TN_API tn_status tn_div_with_(tn_tensor *self, tn_tensor *other, tn_rounding_mode mode);
/* The quotient rounded down, and what remains, with the sign of `other`. */
TN_API tn_tensor *tn_floor_divide(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_floor_divide_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_remainder(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_remainder_(tn_tensor *self, tn_tensor *other);
/* What remains of the quotient rounded toward zero, with the sign of `self`. */
TN_API tn_tensor *tn_fmod(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_fmod_(tn_tensor *self, tn_tensor *other);
/* For integers. The result is not negative, unless it wraps. */
TN_API tn_tensor *tn_gcd(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_gcd_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_lcm(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_lcm_(tn_tensor *self, tn_tensor *other);

/* ---- Bits, of bools and integers ---- */

TN_API tn_tensor *tn_bitwise_not(tn_tensor *self);
TN_API tn_status tn_bitwise_not_(tn_tensor *self);
TN_API tn_tensor *tn_bitwise_and(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_bitwise_and_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_bitwise_or(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_bitwise_or_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_bitwise_xor(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_bitwise_xor_(tn_tensor *self, tn_tensor *other);
/* For integers. A right shift keeps the sign. A count that is negative or too large shifts every bit out. */
TN_API tn_tensor *tn_bitwise_left_shift(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_bitwise_left_shift_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_bitwise_right_shift(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_bitwise_right_shift_(tn_tensor *self, tn_tensor *other);

/* ---- Roots, exponentials and logarithms. From here on, integers give float32 unless they are refused. ---- */

TN_API tn_tensor *tn_reciprocal(tn_tensor *self);
TN_API tn_status tn_reciprocal_(tn_tensor *self);
TN_API tn_tensor *tn_sqrt(tn_tensor *self);
TN_API tn_status tn_sqrt_(tn_tensor *self);
TN_API tn_tensor *tn_rsqrt(tn_tensor *self);
TN_API tn_status tn_rsqrt_(tn_tensor *self);
TN_API tn_tensor *tn_exp(tn_tensor *self);
TN_API tn_status tn_exp_(tn_tensor *self);
TN_API tn_tensor *tn_exp2(tn_tensor *self);
TN_API tn_status tn_exp2_(tn_tensor *self);
/* exp(self) - 1 and log(1 + self), which stay accurate near 0. */
TN_API tn_tensor *tn_expm1(tn_tensor *self);
TN_API tn_status tn_expm1_(tn_tensor *self);
TN_API tn_tensor *tn_log1p(tn_tensor *self);
TN_API tn_status tn_log1p_(tn_tensor *self);
/* In base e, 2 and 10. */
TN_API tn_tensor *tn_log(tn_tensor *self);
TN_API tn_status tn_log_(tn_tensor *self);
TN_API tn_tensor *tn_log2(tn_tensor *self);
TN_API tn_status tn_log2_(tn_tensor *self);
TN_API tn_tensor *tn_log10(tn_tensor *self);
TN_API tn_status tn_log10_(tn_tensor *self);
/* log(exp(self) + exp(other)) without overflow, and the same in base 2. No integers, and the second no complex. */
TN_API tn_tensor *tn_logaddexp(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_logaddexp2(tn_tensor *self, tn_tensor *other);
/* self * log(other), and 0 where `self` is 0 and `other` is not NaN. */
TN_API tn_tensor *tn_xlogy(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_xlogy_(tn_tensor *self, tn_tensor *other);
/* 1 / (1 + exp(-self)). */
TN_API tn_tensor *tn_sigmoid(tn_tensor *self);
TN_API tn_status tn_sigmoid_(tn_tensor *self);
/* log(self / (1 - self)), the inverse of tn_sigmoid. The second form clamps `self` to [eps, 1 - eps] first. */
TN_API tn_tensor *tn_logit(tn_tensor *self);
TN_API tn_status tn_logit_(tn_tensor *self);
TN_API tn_tensor *tn_logit_with(tn_tensor *self, double eps);
TN_API tn_status tn_logit_with_(tn_tensor *self, double eps);

/* ---- Trigonometry, in radians. Complex numbers have the branch cuts of C's functions. ---- */

TN_API tn_tensor *tn_sin(tn_tensor *self);
TN_API tn_status tn_sin_(tn_tensor *self);
TN_API tn_tensor *tn_cos(tn_tensor *self);
TN_API tn_status tn_cos_(tn_tensor *self);
TN_API tn_tensor *tn_tan(tn_tensor *self);
TN_API tn_status tn_tan_(tn_tensor *self);
TN_API tn_tensor *tn_asin(tn_tensor *self);
TN_API tn_status tn_asin_(tn_tensor *self);
TN_API tn_tensor *tn_acos(tn_tensor *self);
TN_API tn_status tn_acos_(tn_tensor *self);
TN_API tn_tensor *tn_atan(tn_tensor *self);
TN_API tn_status tn_atan_(tn_tensor *self);
TN_API tn_tensor *tn_sinh(tn_tensor *self);
TN_API tn_status tn_sinh_(tn_tensor *self);
TN_API tn_tensor *tn_cosh(tn_tensor *self);
TN_API tn_status tn_cosh_(tn_tensor *self);
TN_API tn_tensor *tn_tanh(tn_tensor *self);
TN_API tn_status tn_tanh_(tn_tensor *self);
TN_API tn_tensor *tn_asinh(tn_tensor *self);
TN_API tn_status tn_asinh_(tn_tensor *self);
TN_API tn_tensor *tn_acosh(tn_tensor *self);
TN_API tn_status tn_acosh_(tn_tensor *self);
TN_API tn_tensor *tn_atanh(tn_tensor *self);
TN_API tn_status tn_atanh_(tn_tensor *self);
/* The angle of the point (other, self), from -pi to pi; and its distance from the origin, which refuses integers. */
TN_API tn_tensor *tn_atan2(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_atan2_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_hypot(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_hypot_(tn_tensor *self, tn_tensor *other);
/* From degrees to radians, and back. No complex numbers. */
TN_API tn_tensor *tn_deg2rad(tn_tensor *self);
TN_API tn_status tn_deg2rad_(tn_tensor *self);
TN_API tn_tensor *tn_rad2deg(tn_tensor *self);
TN_API tn_status tn_rad2deg_(tn_tensor *self);

/* ---- Special functions ---- */

/* The error function, 1 minus that, and its inverse. No complex numbers. */
TN_API tn_tensor *tn_erf(tn_tensor *self);
TN_API tn_status tn_erf_(tn_tensor *self);
TN_API tn_tensor *tn_erfc(tn_tensor *self);
TN_API tn_status tn_erfc_(tn_tensor *self);
TN_API tn_tensor *tn_erfinv(tn_tensor *self);
TN_API tn_status tn_erfinv_(tn_tensor *self);
/* sin(pi * self) / (pi * self), and 1 at 0. */
TN_API tn_tensor *tn_sinc(tn_tensor *self);
TN_API tn_status tn_sinc_(tn_tensor *self);

/* ---- Floating-point representation ---- */

/* self * 2^other. If `other` is an integer and `self` is not complex, only a result out of range overflows. */
TN_API tn_tensor *tn_ldexp(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_ldexp_(tn_tensor *self, tn_tensor *other);
/* Its inverse, for reals: a mantissa of a size in [0.5, 1), and an int32 exponent. Zero, NaN and the infinities are
   their own mantissas, with the exponent 0. */
TN_API tn_status tn_frexp(tn_tensor *self, tn_tensor **mantissa, tn_tensor **exponent);
/* The next value of a real dtype in the direction of `other`. */
TN_API tn_tensor *tn_nextafter(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_nextafter_(tn_tensor *self, tn_tensor *other);
/* Replaces NaN with 0, and the infinities with the dtype's largest and smallest finite values. Other dtypes are copied.
   The second form takes numbers to use instead, of which any may be NULL. */
TN_API tn_tensor *tn_nan_to_num(tn_tensor *self);
TN_API tn_status tn_nan_to_num_(tn_tensor *self);
TN_API tn_tensor *tn_nan_to_num_with(tn_tensor *self, tn_tensor *nan, tn_tensor *posinf, tn_tensor *neginf);
TN_API tn_status tn_nan_to_num_with_(tn_tensor *self, tn_tensor *nan, tn_tensor *posinf, tn_tensor *neginf);

#endif
