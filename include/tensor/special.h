/* Special functions, element by element. Operands broadcast and promote; bool and the integers give float32, and
   complex numbers are refused. An argument outside a function's domain gives NaN, and is not an error.

   Values are computed in float64 on every device, and rounded once. docs/special.md gives their accuracy, and the
   names under which <tensor/pointwise.h> has the rest of torch.special, such as erf, expit and logit. Every function
   can be differentiated any number of times, except where it says otherwise. */
#ifndef TENSOR_SPECIAL_H
#define TENSOR_SPECIAL_H

#include <tensor/base.h>

/* ---- The gamma function ---- */

/* log |gamma(self)|, which is +inf at 0 and the negative integers. */
TN_API tn_tensor *tn_lgamma(tn_tensor *self);
TN_API tn_status tn_lgamma_(tn_tensor *self);
/* Its derivative: -inf at 0, +inf at -0, and NaN at the negative integers. */
TN_API tn_tensor *tn_digamma(tn_tensor *self);
TN_API tn_status tn_digamma_(tn_tensor *self);
/* The nth derivative of tn_digamma, for n >= 0. At 0 and the negative integers, an odd n gives +inf, and an even one
   above 0 gives -inf. */
TN_API tn_tensor *tn_polygamma(int64_t n, tn_tensor *self);
TN_API tn_status tn_polygamma_(tn_tensor *self, int64_t n);
/* The logarithm of the multivariate gamma function in p >= 1 dimensions. It is meant for self > (p - 1) / 2, which is
   not checked, and takes p times the memory of `self`. Bool is refused. */
TN_API tn_tensor *tn_mvlgamma(tn_tensor *self, int64_t p);
TN_API tn_status tn_mvlgamma_(tn_tensor *self, int64_t p);
/* The share of the gamma integral of shape self >= 0 that lies below other >= 0, and the share above it. Each is
   accurate where the other rounds to 1. Only `other` has a gradient, and two integer operands are refused. */
TN_API tn_tensor *tn_igamma(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_igamma_(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_igammac(tn_tensor *self, tn_tensor *other);
TN_API tn_status tn_igammac_(tn_tensor *self, tn_tensor *other);
/* Hurwitz's zeta function, the sum of (other + k)^-self over k >= 0, for self >= 1. `other` may be negative only if
   `self` is whole. Only `other` has a gradient. */
TN_API tn_tensor *tn_special_zeta(tn_tensor *self, tn_tensor *other);

/* ---- The normal distribution ---- */

/* exp(self^2) * erfc(self), which does not underflow. */
TN_API tn_tensor *tn_special_erfcx(tn_tensor *self);
/* The chance that a standard normal number is below `self`, its logarithm, and its inverse. */
TN_API tn_tensor *tn_special_ndtr(tn_tensor *self);
TN_API tn_tensor *tn_special_log_ndtr(tn_tensor *self);
TN_API tn_tensor *tn_special_ndtri(tn_tensor *self);

/* ---- Entropy ---- */

/* -self * log(self), which is 0 at 0 and -inf below. */
TN_API tn_tensor *tn_special_entr(tn_tensor *self);
/* self * log1p(other), and 0 where `self` is 0 and `other` is not NaN. */
TN_API tn_tensor *tn_special_xlog1py(tn_tensor *self, tn_tensor *other);

/* ---- Bessel functions of orders 0 and 1 ---- */

/* The modified ones of the first kind, and the same times exp(-|self|), which do not overflow. */
TN_API tn_tensor *tn_i0(tn_tensor *self);
TN_API tn_status tn_i0_(tn_tensor *self);
TN_API tn_tensor *tn_special_i1(tn_tensor *self);
TN_API tn_tensor *tn_special_i0e(tn_tensor *self);
TN_API tn_tensor *tn_special_i1e(tn_tensor *self);

/* ---- Further Bessel functions. As in PyTorch, their results never require a gradient, even if `self` does. ---- */

/* The values of tn_i0 and tn_special_i1. */
TN_API tn_tensor *tn_special_modified_bessel_i0(tn_tensor *self);
TN_API tn_tensor *tn_special_modified_bessel_i1(tn_tensor *self);
/* The modified ones of the second kind, for self >= 0, and the same times exp(self), which do not underflow. */
TN_API tn_tensor *tn_special_modified_bessel_k0(tn_tensor *self);
TN_API tn_tensor *tn_special_modified_bessel_k1(tn_tensor *self);
TN_API tn_tensor *tn_special_scaled_modified_bessel_k0(tn_tensor *self);
TN_API tn_tensor *tn_special_scaled_modified_bessel_k1(tn_tensor *self);
/* The ordinary ones of the first kind, and of the second for self >= 0. */
TN_API tn_tensor *tn_special_bessel_j0(tn_tensor *self);
TN_API tn_tensor *tn_special_bessel_j1(tn_tensor *self);
TN_API tn_tensor *tn_special_bessel_y0(tn_tensor *self);
TN_API tn_tensor *tn_special_bessel_y1(tn_tensor *self);
/* sin(self) / self, and 1 at 0. */
TN_API tn_tensor *tn_special_spherical_bessel_j0(tn_tensor *self);
/* The solution of y'' = x y that decays as x grows. */
TN_API tn_tensor *tn_special_airy_ai(tn_tensor *self);

/* ---- Orthogonal polynomials of degree n, which is rounded toward zero. A negative degree gives 0. As in PyTorch,
   their results never require a gradient. ---- */

/* Chebyshev's four kinds, of any degree. */
TN_API tn_tensor *tn_special_chebyshev_polynomial_t(tn_tensor *x, tn_tensor *n);
TN_API tn_tensor *tn_special_chebyshev_polynomial_u(tn_tensor *x, tn_tensor *n);
TN_API tn_tensor *tn_special_chebyshev_polynomial_v(tn_tensor *x, tn_tensor *n);
TN_API tn_tensor *tn_special_chebyshev_polynomial_w(tn_tensor *x, tn_tensor *n);
/* The same at 2 x - 1. */
TN_API tn_tensor *tn_special_shifted_chebyshev_polynomial_t(tn_tensor *x, tn_tensor *n);
TN_API tn_tensor *tn_special_shifted_chebyshev_polynomial_u(tn_tensor *x, tn_tensor *n);
TN_API tn_tensor *tn_special_shifted_chebyshev_polynomial_v(tn_tensor *x, tn_tensor *n);
TN_API tn_tensor *tn_special_shifted_chebyshev_polynomial_w(tn_tensor *x, tn_tensor *n);
/* The physicists' and the probabilists' Hermite polynomials, Laguerre's and Legendre's. Their time grows with the
   degree, and one above 2^20 gives NaN. */
TN_API tn_tensor *tn_special_hermite_polynomial_h(tn_tensor *x, tn_tensor *n);
TN_API tn_tensor *tn_special_hermite_polynomial_he(tn_tensor *x, tn_tensor *n);
TN_API tn_tensor *tn_special_laguerre_polynomial_l(tn_tensor *x, tn_tensor *n);
TN_API tn_tensor *tn_special_legendre_polynomial_p(tn_tensor *x, tn_tensor *n);

#endif
