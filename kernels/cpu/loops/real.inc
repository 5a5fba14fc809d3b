/* The loops for float and for double, and their TABLE. Besides what scalar.inc and the formulas need, the includer
   defines unit_interval(words, i), the uniform number of element i. */

#define NAME(formula) formula_##formula
#define LOWEST (-(SCALAR)INFINITY)
#define HIGHEST ((SCALAR)INFINITY)
#define FOR_ALL SERVED
#define FOR_ORDERED SERVED
#define FOR_INEXACT SERVED
#define FOR_INTEGER SKIPPED
#define FOR_REAL SERVED
#define FOR_COMPLEX SKIPPED

#include "math/ordered.inc"
#include "math/real.inc"

#include "math/pointwise/reals.inc"

#include "cpu/loops/scalar.inc"
#include "cpu/loops/softmax.inc"

static void uniform(void *out, const uint32_t *words, int64_t count, double from, double to) {
    SCALAR *values = out, low = (SCALAR)from, high = (SCALAR)to;
    VECTOR_LOOP for (int64_t i = 0; i < count; i++) {
        SCALAR value = low + unit_interval(words, i) * (high - low);
        values[i] = value >= high ? low : value;
    }
}

static void normal(void *out, const uint32_t *words, int64_t count, double mean, double std) {
    SCALAR *values = out, centre = (SCALAR)mean, spread = (SCALAR)std;
    VECTOR_LOOP for (int64_t pair = 0; pair < ((count / 2) & -LANES); pair++) {
        SCALAR first, second;
        NAME(normal_pair)(unit_interval(words, 2 * pair), unit_interval(words, 2 * pair + 1), &first, &second);
        values[2 * pair] = centre + spread * first;
        values[2 * pair + 1] = centre + spread * second;
    }
}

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
    .softmax = &softmax,
    .uniform = uniform,
    .normal = normal,
};
