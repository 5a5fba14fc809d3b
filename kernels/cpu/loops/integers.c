/* The loops that compute in int64_t. */
#include "cpu/loops/vector.h"
#include "math/formula.h"

#define SCALAR int64_t
#define DTYPE TN_INT64
#define MASK int64_t
#define TABLE ISA(cpu_integer_loops)
#define NAME(formula) formula_##formula
#define LOWEST INT64_MIN
#define HIGHEST INT64_MAX
#define FOR_ALL SERVED
#define FOR_ORDERED SERVED
#define FOR_INEXACT SKIPPED
#define FOR_INTEGER SERVED
#define FOR_REAL SKIPPED
#define FOR_COMPLEX SKIPPED

#include "math/integer.inc"
#include "math/ordered.inc"
#include "math/pointwise/integers.inc"

#include "cpu/loops/scalar.inc"

const cpu_loops TABLE = {
    .dtype = DTYPE,
    .size = sizeof(SCALAR),
    .lanes = LANES,
    .tile = CPU_TILE_BYTES / sizeof(SCALAR),
    .load = load,
    .store = store,
    .fill = fill,
    .apply = apply,
    .plain_product = plain_product,
    .spans = SPANS,
    .folds = folds,
};
