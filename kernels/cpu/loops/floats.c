/* The loops that compute in float. */
#include "cpu/loops/float_math.h"
#include "cpu/loops/library_math.h"
#include "math/philox.h"

#define SCALAR float
#define DTYPE TN_FLOAT32
#define MASK int32_t
#define TABLE ISA(cpu_float_loops)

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

static ALWAYS_INLINE float unit_interval(const uint32_t *words, int64_t i) {
    return philox_float(words[i]);
}

#include "cpu/loops/real.inc"
