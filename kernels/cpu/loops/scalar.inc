/* The loops that integers and reals share. The includer defines SCALAR, its DTYPE, its LOWEST and HIGHEST values, the
   integer MASK of the same size, and the formulas. */

#define LANES ((int64_t)(VECTOR_BYTES / sizeof(SCALAR)))
#define SCALAR_OF(real, imaginary) ((SCALAR)(real))
#define REAL_PART(x) (x)
#define IMAGINARY_PART(x) 0

typedef SCALAR vector __attribute__((vector_size(VECTOR_BYTES)));
typedef MASK mask_vector __attribute__((vector_size(VECTOR_BYTES)));

static ALWAYS_INLINE vector load_vector(const SCALAR *from) {
    vector values;
    memcpy(&values, from, sizeof values);
    return values;
}

static ALWAYS_INLINE void store_vector(SCALAR *to, vector values) {
    memcpy(to, &values, sizeof values);
}

/* Takes `a` in the lanes where a comparison held, and `b` in the others. */
static ALWAYS_INLINE mask_vector choose(mask_vector held, mask_vector a, mask_vector b) {
    return (held & a) | (~held & b);
}

static ALWAYS_INLINE vector choose_values(mask_vector held, vector a, vector b) {
    return (vector)choose(held, (mask_vector)a, (mask_vector)b);
}

/* Only NaN differs from a copy of itself. */
static ALWAYS_INLINE mask_vector unordered(vector x) {
    vector copy = x;
    return (mask_vector)(x != copy);
}

static ALWAYS_INLINE bool is_nan(SCALAR x) {
    SCALAR copy = x;
    return x != copy;
}

#include "cpu/loops/convert.inc"
#include "cpu/loops/fold.inc"
#include "cpu/loops/plain_product.inc"
#include "cpu/loops/spans.inc"
