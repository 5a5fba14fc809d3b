/* What the files of formulas in this folder have in common.

   A back end includes an .inc file once for each type that it computes in, after defining:
     SCALAR          the type: int64_t, float, double, or tn_complex128
     NAME(formula)   the function's name for that type
     math_exp, math_log, math_sin, math_cos, math_sqrt, math_tanh, math_erf, math_pow and math_abs, for SCALAR
     (real.inc and optimizer.inc only)

   int64_t takes ordered.inc and integer.inc; float and double take ordered.inc and real.inc; tn_complex128 takes
   complex.inc. Signed arithmetic must wrap (-fwrapv). Formulas select instead of branching where they can, so that a
   compiler can vectorise a loop over them. pointwise/ has the formulas that no other kernel uses. */
#ifndef KERNELS_MATH_FORMULA_H
#define KERNELS_MATH_FORMULA_H

#include <math.h>
#include <tensor/backend.h>

#ifdef __CUDACC__
#define FORMULA static __host__ __device__ __forceinline__ __attribute__((unused))
#else
#define FORMULA static inline __attribute__((always_inline, unused))
#endif

#endif
