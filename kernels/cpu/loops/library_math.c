/* Defines the functions of library_math.h. That header stays out, or GCC would make vector forms of its own. */
#include <math.h>

#include "cpu/loops/vector.h"

#ifdef __x86_64__
#include <sleef.h>
#endif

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

/* The baseline's build also holds the scalar forms. */
#if VECTOR_BYTES == 16
#define SCALAR_FORM(forward, type, name) forward(type, "cpu_" #name, name)
#else
#define SCALAR_FORM(forward, type, name)
#endif

/* A vector form's name holds a letter for the instruction set, the lanes, and a "v" for each argument. */
#if !defined(__x86_64__)
#define FLOATS(forward, symbol, name, ulps)
#define DOUBLES(forward, symbol, name, ulps)
#elif defined(CPU_ISA_AVX512)
#define FLOATS(forward, symbol, name, ulps) forward(__m512, "_ZGVeN16" symbol, Sleef_##name##f16_##ulps##avx512f)
#define DOUBLES(forward, symbol, name, ulps) forward(__m512d, "_ZGVeN8" symbol, Sleef_##name##d8_##ulps##avx512f)
#elif defined(CPU_ISA_AVX2)
#define FLOATS(forward, symbol, name, ulps) forward(__m256, "_ZGVdN8" symbol, Sleef_##name##f8_##ulps##avx2)
#define DOUBLES(forward, symbol, name, ulps) forward(__m256d, "_ZGVdN4" symbol, Sleef_##name##d4_##ulps##avx2)
#else
#define FLOATS(forward, symbol, name, ulps) forward(__m128, "_ZGVbN4" symbol, Sleef_##name##f4_##ulps##sse2)
#define DOUBLES(forward, symbol, name, ulps) forward(__m128d, "_ZGVbN2" symbol, Sleef_##name##d2_##ulps##sse2)
#endif

/* All the forms of a function. `ulps` is SLEEF's bound on the error, in tenths of a unit in the last place. */
#define FOR_DOUBLE(forward, arguments, name, ulps)                                                                     \
    SCALAR_FORM(forward, double, name) DOUBLES(forward, arguments "_cpu_" #name, name, ulps)
#define FOR_BOTH(forward, arguments, name, ulps)                                                                       \
    FOR_DOUBLE(forward, arguments, name, ulps)                                                                         \
    SCALAR_FORM(forward, float, name##f) FLOATS(forward, arguments "_cpu_" #name "f", name, ulps)

FOR_BOTH(FORWARD_1, "v", acos, u10)
FOR_BOTH(FORWARD_1, "v", acosh, u10)
FOR_BOTH(FORWARD_1, "v", asin, u10)
FOR_BOTH(FORWARD_1, "v", asinh, u10)
FOR_BOTH(FORWARD_1, "v", atan, u10)
FOR_BOTH(FORWARD_2, "vv", atan2, u10)
FOR_BOTH(FORWARD_1, "v", atanh, u10)
FOR_BOTH(FORWARD_1, "v", cos, u10)
FOR_BOTH(FORWARD_1, "v", cosh, u10)
FOR_DOUBLE(FORWARD_1, "v", erf, u10)
FOR_BOTH(FORWARD_1, "v", erfc, u15)
FOR_DOUBLE(FORWARD_1, "v", exp, u10)
FOR_BOTH(FORWARD_1, "v", exp2, u10)
FOR_BOTH(FORWARD_1, "v", expm1, u10)
FOR_BOTH(FORWARD_2, "vv", hypot, u05)
FOR_BOTH(FORWARD_1, "v", log, u10)
FOR_BOTH(FORWARD_1, "v", log10, u10)
FOR_BOTH(FORWARD_1, "v", log1p, u10)
FOR_BOTH(FORWARD_1, "v", log2, u10)
FOR_BOTH(FORWARD_2, "vv", pow, u10)
FOR_BOTH(FORWARD_1, "v", sin, u10)
FOR_BOTH(FORWARD_1, "v", sinh, u10)
FOR_BOTH(FORWARD_1, "v", tan, u10)
FOR_DOUBLE(FORWARD_1, "v", tanh, u10)
