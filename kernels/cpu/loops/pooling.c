/* The loops of pooling, in each type. */
#include <math.h>

#include "cpu/loops/vector.h"
#include "cpu/pool.h"

#define SCALAR int64_t
#define MASK int64_t
#define LOWEST INT64_MIN
#define NAME(name) integer_##name
#include "cpu/loops/pool.inc"

#define SCALAR float
#define MASK int32_t
#define LOWEST (-INFINITY)
#define NAME(name) float_##name
#include "cpu/loops/pool.inc"

#define SCALAR double
#define MASK int64_t
#define LOWEST (-(double)INFINITY)
#define NAME(name) double_##name
#include "cpu/loops/pool.inc"

const pool_table ISA(cpu_pool_table) = {
    {integer_maxima, integer_add_rows, integer_add_runs},
    {float_maxima, float_add_rows, float_add_runs},
    {double_maxima, double_add_rows, double_add_runs},
};
