/* Defines the functions of library_math.h. That header stays out, or GCC would make vector forms of its own. */
#include <tgmath.h>

#include "cpu/loops/vector.h"

#if defined(__x86_64__) || defined(__aarch64__)
#include <sleef.h>
#endif

/* On Arm, the caller of a vector form expects it to preserve more registers than a plain function does. */
#ifdef __aarch64__
#define VECTOR_CALL __attribute__((aarch64_vector_pcs))
#else
#define VECTOR_CALL
#endif

#define PARAMETERS_1(type) type x
#define PARAMETERS_2(type) type x, type y
#define ARGUMENTS_1(lane) x lane
#define ARGUMENTS_2(lane) x lane, y lane
#define LETTERS_1 "v"
#define LETTERS_2 "vv"

/* The size of a lane's argument, or for fmod of its quotient. */
#define SIZE_1(lane) fabs(x[lane])
#define SIZE_2(lane) fabs(x[lane] / y[lane])

/* The scalar forms are libm's, and lie in the baseline's build. */
#if VECTOR_BYTES == 16
#define SCALAR_FORM(type, name, count)                                                                                 \
    type cpu_##name(PARAMETERS_##count(type));                                                                         \
    type cpu_##name(PARAMETERS_##count(type)) {                                                                        \
        return (name)(ARGUMENTS_##count());                                                                            \
    }
#else
#define SCALAR_FORM(type, name, count)
#endif

/* A vector form is SLEEF's. Some of those go wrong past a limit, and leave such lanes to libm. */
#define VECTOR_FORM(type, prefix, sleef, name, count, limit)                                                           \
    VECTOR_CALL type vector_##name(PARAMETERS_##count(type)) __asm__(prefix LETTERS_##count "_cpu_" #name);            \
    VECTOR_CALL type vector_##name(PARAMETERS_##count(type)) {                                                         \
        int beyond = 0, lanes = sizeof x / sizeof x[0];                                                                \
        for (int i = 0; i < lanes; i++)                                                                                \
            beyond |= SIZE_##count(i) > (limit);                                                                       \
        if (!beyond)                                                                                                   \
            return sleef(ARGUMENTS_##count());                                                                         \
        type result = sleef(ARGUMENTS_##count());                                                                      \
        for (int i = 0; i < lanes; i++)                                                                                \
            result[i] = SIZE_##count(i) > (limit) ? (name)(ARGUMENTS_##count([i])) : result[i];                        \
        return result;                                                                                                 \
    }

/* Its name holds a letter for the instruction set, the lanes, and a "v" for each argument. */
#if defined(__aarch64__)
/* The attribute also promises a form for two floats, which GCC may call in the tail of a loop. */
#define DOUBLED_1 vcombine_f32(x, x)
#define DOUBLED_2 DOUBLED_1, vcombine_f32(y, y)
#define HALF_FORM(name, count)                                                                                         \
    VECTOR_CALL float32x2_t half_##name(PARAMETERS_##count(float32x2_t)) __asm__("_ZGVnN2" LETTERS_##count             \
                                                                                 "_cpu_" #name);                       \
    VECTOR_CALL float32x2_t half_##name(PARAMETERS_##count(float32x2_t)) {                                             \
        return vget_low_f32(vector_##name(DOUBLED_##count));                                                           \
    }
#define FLOATS(name, count, ulps, limit)                                                                               \
    VECTOR_FORM(float32x4_t, "_ZGVnN4", Sleef_##name##f4_##ulps##advsimd, name##f, count, limit)                       \
    HALF_FORM(name##f, count)
#define DOUBLES(name, count, ulps, limit)                                                                              \
    VECTOR_FORM(float64x2_t, "_ZGVnN2", Sleef_##name##d2_##ulps##advsimd, name, count, limit)
#elif !defined(__x86_64__)
#define FLOATS(name, count, ulps, limit)
#define DOUBLES(name, count, ulps, limit)
#elif defined(CPU_ISA_AVX512)
#define FLOATS(name, count, ulps, limit)                                                                               \
    VECTOR_FORM(__m512, "_ZGVeN16", Sleef_##name##f16_##ulps##avx512f, name##f, count, limit)
#define DOUBLES(name, count, ulps, limit)                                                                              \
    VECTOR_FORM(__m512d, "_ZGVeN8", Sleef_##name##d8_##ulps##avx512f, name, count, limit)
#elif defined(CPU_ISA_AVX2)
#define FLOATS(name, count, ulps, limit)                                                                               \
    VECTOR_FORM(__m256, "_ZGVdN8", Sleef_##name##f8_##ulps##avx2, name##f, count, limit)
#define DOUBLES(name, count, ulps, limit)                                                                              \
    VECTOR_FORM(__m256d, "_ZGVdN4", Sleef_##name##d4_##ulps##avx2, name, count, limit)
#else
#define FLOATS(name, count, ulps, limit)                                                                               \
    VECTOR_FORM(__m128, "_ZGVbN4", Sleef_##name##f4_##ulps##sse2, name##f, count, limit)
#define DOUBLES(name, count, ulps, limit)                                                                              \
    VECTOR_FORM(__m128d, "_ZGVbN2", Sleef_##name##d2_##ulps##sse2, name, count, limit)
#endif

/* `ulps` is SLEEF's bound on the error, in tenths of a unit in the last place, and is empty for an exact function. */
#define FOR_DOUBLE(name, count, ulps, limit) SCALAR_FORM(double, name, count) DOUBLES(name, count, ulps, limit)
#define FOR_BOTH(name, count, ulps, limit)                                                                             \
    FOR_DOUBLE(name, count, ulps, limit) SCALAR_FORM(float, name##f, count) FLOATS(name, count, ulps, limit)

FOR_BOTH(acos, 1, u10, INFINITY)
FOR_BOTH(acosh, 1, u10, 1e18f)
FOR_BOTH(asin, 1, u10, INFINITY)
FOR_BOTH(asinh, 1, u10, 1e18f)
FOR_BOTH(atan, 1, u10, INFINITY)
FOR_BOTH(atan2, 2, u10, INFINITY)
FOR_BOTH(atanh, 1, u10, INFINITY)
FOR_BOTH(cos, 1, u10, INFINITY)
FOR_BOTH(cosh, 1, u10, 80)
FOR_DOUBLE(erf, 1, u10, INFINITY)
FOR_BOTH(erfc, 1, u15, INFINITY)
FOR_DOUBLE(exp, 1, u10, INFINITY)
FOR_BOTH(exp2, 1, u10, INFINITY)
FOR_DOUBLE(expm1, 1, u10, INFINITY)
FOR_BOTH(fmod, 2, , 1e18f)
FOR_BOTH(hypot, 2, u05, INFINITY)
FOR_BOTH(log, 1, u10, INFINITY)
FOR_BOTH(log10, 1, u10, INFINITY)
FOR_BOTH(log2, 1, u10, INFINITY)
FOR_BOTH(pow, 2, u10, INFINITY)
FOR_BOTH(sin, 1, u10, INFINITY)
FOR_BOTH(sinh, 1, u10, 80)
FOR_BOTH(tan, 1, u10, INFINITY)
FOR_DOUBLE(tanh, 1, u10, INFINITY)
