/* A span for each formula that SCALAR has. The includer defines, for each set in pointwise_list.h that SCALAR belongs
   to, FOR_ALL and its kin as SERVED; and for the others, as SKIPPED. */

#define ARGUMENTS_1 a[i]
#define ARGUMENTS_2 a[i], b[i]
#define ARGUMENTS_3 a[i], b[i], c[i]
#define ARGUMENTS_4 a[i], b[i], c[i], d[i]
#define SKIPPED(op, formula, count)

/* Masking the count tells the compiler that there is no tail. */
#define SERVED(op, formula, count)                                                                                     \
    static void formula##_span(void *out, const void *const *inputs, int64_t length) {                                 \
        __attribute__((unused)) const SCALAR *a = inputs[0], *b = inputs[1], *c = inputs[2], *d = inputs[3];           \
        VECTOR_LOOP for (int64_t i = 0; i < (length & -LANES); i++)((SCALAR *)out)[i] =                                \
            NAME(formula)(ARGUMENTS_##count);                                                                          \
    }
#include "math/pointwise_list.h"
#undef SERVED

static const cpu_span spans[CPU_FORMULA_COUNT] = {
#define SERVED(op, formula, count) [CPU_FORMULA_##formula] = formula##_span,
#include "math/pointwise_list.h"
#undef SERVED
};

/* The ragged end is moved to whole vectors and back, as so many 4-byte words. */
static void apply(cpu_span span, void *out, const void *const *inputs, int input_count, int64_t count) {
    int64_t whole = count & -LANES, words = (count - whole) * (int64_t)(sizeof(SCALAR) / sizeof(float));
    if (whole > 0)
        span(out, inputs, whole);
    if (words == 0)
        return;
    _Alignas(VECTOR_BYTES) float ends[CPU_MAX_INPUTS][FLOAT_LANES];
    const void *end_inputs[CPU_MAX_INPUTS] = {ends[0], ends[1], ends[2], ends[3]};
    for (int i = 0; i < input_count; i++)
        store_floats(ends[i], load_some_floats((const float *)((const SCALAR *)inputs[i] + whole), words));
    span(ends[0], end_inputs, LANES);
    store_some_floats((float *)((SCALAR *)out + whole), load_floats(ends[0]), words);
}
