/* The functions that come from a library: SLEEF where a loop is vectorised, and libm elsewhere.

   The `simd` attribute tells GCC that each has vector forms under the names of the machine's vector ABI, and
   library_math.c defines those. So any formula that calls them can become vector code. */
#ifndef KERNELS_CPU_LOOPS_LIBRARY_MATH_H
#define KERNELS_CPU_LOOPS_LIBRARY_MATH_H

#if (defined(__x86_64__) || defined(__aarch64__)) && !defined(__clang__)
#define VECTORISABLE __attribute__((simd("notinbranch"), const, nothrow))
#else
#define VECTORISABLE __attribute__((const, nothrow))
#endif

VECTORISABLE float cpu_acosf(float x);
VECTORISABLE float cpu_acoshf(float x);
VECTORISABLE float cpu_asinf(float x);
VECTORISABLE float cpu_asinhf(float x);
VECTORISABLE float cpu_atanf(float x);
VECTORISABLE float cpu_atan2f(float x, float y);
VECTORISABLE float cpu_atanhf(float x);
VECTORISABLE float cpu_cosf(float x);
VECTORISABLE float cpu_coshf(float x);
VECTORISABLE float cpu_erfcf(float x);
VECTORISABLE float cpu_exp2f(float x);
VECTORISABLE float cpu_fmodf(float x, float y);
VECTORISABLE float cpu_hypotf(float x, float y);
VECTORISABLE float cpu_logf(float x);
VECTORISABLE float cpu_log10f(float x);
VECTORISABLE float cpu_log2f(float x);
VECTORISABLE float cpu_powf(float x, float y);
VECTORISABLE float cpu_sinf(float x);
VECTORISABLE float cpu_sinhf(float x);
VECTORISABLE float cpu_tanf(float x);

VECTORISABLE double cpu_acos(double x);
VECTORISABLE double cpu_acosh(double x);
VECTORISABLE double cpu_asin(double x);
VECTORISABLE double cpu_asinh(double x);
VECTORISABLE double cpu_atan(double x);
VECTORISABLE double cpu_atan2(double x, double y);
VECTORISABLE double cpu_atanh(double x);
VECTORISABLE double cpu_cos(double x);
VECTORISABLE double cpu_cosh(double x);
VECTORISABLE double cpu_erf(double x);
VECTORISABLE double cpu_erfc(double x);
VECTORISABLE double cpu_exp(double x);
VECTORISABLE double cpu_exp2(double x);
VECTORISABLE double cpu_expm1(double x);
VECTORISABLE double cpu_fmod(double x, double y);
VECTORISABLE double cpu_hypot(double x, double y);
VECTORISABLE double cpu_log(double x);
VECTORISABLE double cpu_log10(double x);
VECTORISABLE double cpu_log2(double x);
VECTORISABLE double cpu_pow(double x, double y);
VECTORISABLE double cpu_sin(double x);
VECTORISABLE double cpu_sinh(double x);
VECTORISABLE double cpu_tan(double x);
VECTORISABLE double cpu_tanh(double x);

#endif
