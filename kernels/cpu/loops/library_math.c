/* Defines the functions of library_math.h. That header stays out, or GCC would make vector forms of its own. */
#include <math.h>

#include "cpu/loops/vector.h"

/* Defines `symbol` as another way into `target`. */
#define FORWARD_1(type, symbol, target)                                                                                \
    type forward_##target(type x) __asm__(symbol);                                                                     \
    type forward_##target(type x) {                                                                                    \
        return target(x);                                                                                              \
    }
#define FORWARD_2(type, symbol, target)                                                                                \
    type forward_##target(type x, type y) __asm__(symbol);                                                             \
    type forward_##target(type x, type y) {                                                                            \
        return target(x, y);                                                                                           \
    }

#if VECTOR_BYTES == 16
FORWARD_1(float, "cpu_cosf", cosf)
FORWARD_1(float, "cpu_expm1f", expm1f)
FORWARD_1(float, "cpu_logf", logf)
FORWARD_1(float, "cpu_log1pf", log1pf)
FORWARD_2(float, "cpu_powf", powf)
FORWARD_1(float, "cpu_sinf", sinf)
FORWARD_1(double, "cpu_cos", cos)
FORWARD_1(double, "cpu_erf", erf)
FORWARD_1(double, "cpu_exp", exp)
FORWARD_1(double, "cpu_expm1", expm1)
FORWARD_1(double, "cpu_log", log)
FORWARD_1(double, "cpu_log1p", log1p)
FORWARD_2(double, "cpu_pow", pow)
FORWARD_1(double, "cpu_sin", sin)
FORWARD_1(double, "cpu_tanh", tanh)
#endif

#ifdef __x86_64__
#include <sleef.h>

/* A vector form's name holds a letter for the instruction set, the lanes, and a "v" for each argument. */
#if defined(CPU_ISA_AVX512)
#define FLOATS(forward, symbol, name) forward(__m512, "_ZGVeN16" symbol, Sleef_##name##f16_u10avx512f)
#define DOUBLES(forward, symbol, name) forward(__m512d, "_ZGVeN8" symbol, Sleef_##name##d8_u10avx512f)
#elif defined(CPU_ISA_AVX2)
#define FLOATS(forward, symbol, name) forward(__m256, "_ZGVdN8" symbol, Sleef_##name##f8_u10avx2)
#define DOUBLES(forward, symbol, name) forward(__m256d, "_ZGVdN4" symbol, Sleef_##name##d4_u10avx2)
#else
#define FLOATS(forward, symbol, name) forward(__m128, "_ZGVbN4" symbol, Sleef_##name##f4_u10sse2)
#define DOUBLES(forward, symbol, name) forward(__m128d, "_ZGVbN2" symbol, Sleef_##name##d2_u10sse2)
#endif

FLOATS(FORWARD_1, "v_cpu_cosf", cos)
FLOATS(FORWARD_1, "v_cpu_expm1f", expm1)
FLOATS(FORWARD_1, "v_cpu_logf", log)
FLOATS(FORWARD_1, "v_cpu_log1pf", log1p)
FLOATS(FORWARD_2, "vv_cpu_powf", pow)
FLOATS(FORWARD_1, "v_cpu_sinf", sin)
DOUBLES(FORWARD_1, "v_cpu_cos", cos)
DOUBLES(FORWARD_1, "v_cpu_erf", erf)
DOUBLES(FORWARD_1, "v_cpu_exp", exp)
DOUBLES(FORWARD_1, "v_cpu_expm1", expm1)
DOUBLES(FORWARD_1, "v_cpu_log", log)
DOUBLES(FORWARD_1, "v_cpu_log1p", log1p)
DOUBLES(FORWARD_2, "vv_cpu_pow", pow)
DOUBLES(FORWARD_1, "v_cpu_sin", sin)
DOUBLES(FORWARD_1, "v_cpu_tanh", tanh)
#endif
