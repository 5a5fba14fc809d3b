/* The loops that compute in tn_complex128. They are mostly scalar code, so every instruction set shares this build.
   Reductions and optimizers need none, since they treat a complex number as two reals. */
#include "cpu/loops/vector.h"
#include "math/formula.h"

#define SCALAR tn_complex128
#define DTYPE TN_COMPLEX128
#define TABLE cpu_complex_loops
#define LANES ((int64_t)1)
#define NAME(formula) formula_##formula
#define SCALAR_OF(real, imaginary) ((SCALAR){(double)(real), (double)(imaginary)})
#define REAL_PART(x) ((x).real)
#define IMAGINARY_PART(x) ((x).imag)
#define FOR_ALL SERVED
#define FOR_ORDERED SKIPPED
#define FOR_INEXACT SERVED
#define FOR_INTEGER SKIPPED
#define FOR_REAL SKIPPED
#define FOR_COMPLEX SERVED

#include "math/complex.inc"
#include "math/pointwise/complexes.inc"

#include "cpu/loops/convert.inc"
#include "cpu/loops/plain_product.inc"
#include "cpu/loops/spans.inc"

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
};
