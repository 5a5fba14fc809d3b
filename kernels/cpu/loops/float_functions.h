/* The functions that the formulas of kernels/math/ call, for float. */
#ifndef KERNELS_CPU_LOOPS_FLOAT_FUNCTIONS_H
#define KERNELS_CPU_LOOPS_FLOAT_FUNCTIONS_H

#include "cpu/loops/float_math.h"
#include "cpu/loops/library_math.h"

#define LIBRARY(function) cpu_##function##f
#define math_abs fabsf
#define math_copysign copysignf
#define math_cos cpu_cosf
#define math_decay float_decay
#define math_erf float_erf
#define math_exp float_exp
#define math_expm1 float_expm1
#define math_floor floorf
#define math_fmod cpu_fmodf
#define math_log cpu_logf
#define math_logb logbf
#define math_nextafter nextafterf
#define math_pow cpu_powf
#define math_rint rintf
#define math_sin cpu_sinf
#define math_sqrt sqrtf
#define math_tanh float_tanh

#endif
