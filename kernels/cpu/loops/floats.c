/* The loops that compute in float. */
#include "cpu/loops/float_functions.h"
#include "math/philox.h"

#define SCALAR float
#define DTYPE TN_FLOAT32
#define MASK int32_t
#define TABLE ISA(cpu_float_loops)

static ALWAYS_INLINE float unit_interval(const uint32_t *words, int64_t i) {
    return philox_float(words[i]);
}

#include "cpu/loops/real.inc"
