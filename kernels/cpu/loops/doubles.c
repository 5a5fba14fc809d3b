/* The loops that compute in double. */
#include "cpu/loops/library_math.h"
#include "cpu/loops/vector.h"
#include "math/philox.h"

#define SCALAR double
#define DTYPE TN_FLOAT64
#define MASK int64_t
#define TABLE ISA(cpu_double_loops)

#define LIBRARY(function) cpu_##function
#define math_abs fabs
#define math_copysign copysign
#define math_cos cpu_cos
#define math_decay cpu_exp
#define math_erf cpu_erf
#define math_exp cpu_exp
#define math_expm1 cpu_expm1
#define math_floor floor
#define math_fmod cpu_fmod
#define math_log cpu_log
#define math_logb logb
#define math_nextafter nextafter
#define math_pow cpu_pow
#define math_rint rint
#define math_sin cpu_sin
#define math_sqrt sqrt
#define math_tanh cpu_tanh

static ALWAYS_INLINE double unit_interval(const uint32_t *words, int64_t i) {
    return philox_double(philox_wide(words[2 * i], words[2 * i + 1]));
}

#include "cpu/loops/real.inc"
