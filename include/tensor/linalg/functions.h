/* Determinants, powers, the exponential, and chains of products. <tensor/linalg.h> has the common rules. */
#ifndef TENSOR_LINALG_FUNCTIONS_H
#define TENSOR_LINALG_FUNCTIONS_H

#include <tensor/base.h>

/* The gradient is the matrix of cofactors, also where A is singular. Second derivatives are not reliable there. */
TN_API tn_tensor *tn_linalg_det(tn_tensor *A);
/* det(A) as sign * exp(logabsdet), which does not overflow. A complex sign has modulus 1. A singular matrix gives 0 and
   -inf, and a gradient that is not finite. */
TN_API tn_status tn_linalg_slogdet(tn_tensor *A, tn_tensor **sign, tn_tensor **logabsdet);
/* log(det(A)), which is NaN if a real determinant is negative. */
TN_API tn_tensor *tn_logdet(tn_tensor *A);

/* A to the power n. Any dtype but bool serves, unless n is negative: that takes the inverse. */
TN_API tn_tensor *tn_linalg_matrix_power(tn_tensor *A, int64_t n);
/* The sum of A^k / k!. It also takes float16 and bfloat16. A matrix past 1 x 1 that holds NaN or an infinity gives NaN.
   Rounding errors grow with the norm of A. On a GPU it waits for the device, to learn the largest norm. */
TN_API tn_tensor *tn_linalg_matrix_exp(tn_tensor *A);

/* These take any dtype but bool. */

/* The product of 2 to 1024 matrices, with no batch, in the order that costs least. The first and last may be vectors.
 */
TN_API tn_tensor *tn_linalg_multi_dot(tn_list *tensors);
/* From x of [..., n], the powers x^0 to x^(columns - 1) as [..., n, columns]. TN_NONE means n columns. Integers give
   int64. */
TN_API tn_tensor *tn_linalg_vander(tn_tensor *x, int64_t columns);

#endif
