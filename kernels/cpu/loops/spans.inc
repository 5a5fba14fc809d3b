/* A span for each formula that SCALAR has. The includer defines FOR_ALL, and its kin for the other sets of types in
   pointwise_list.h: as SERVED if SCALAR belongs to the set, and as SKIPPED if not. TABLE names its cpu_loops. */
#include "cpu/formulas.h"

/* A selective build lists spans in a table of its own, so each has a name and a section that the linker can drop. */
#define JOIN(table, suffix) table##suffix
#define OF_TABLE(table, suffix) JOIN(table, suffix)
#define SPAN(formula) OF_TABLE(TABLE, _##formula##_span)
#define SPANS OF_TABLE(TABLE, _spans)

#define POINTWISE(op, formula, count, types, tier) FOR_##types(formula, count, tier)
#define SKIPPED(formula, count, tier)
#define ARGUMENTS_1 x[0][at + i]
#define ARGUMENTS_2 ARGUMENTS_1, x[1][at + i]
#define ARGUMENTS_3 ARGUMENTS_2, x[2][at + i]
#define ARGUMENTS_4 ARGUMENTS_3, x[3][at + i]
/* A hot span heeds the kind of traffic. A cold one has the loop that is never far wrong. */
#define TRAFFIC_HOT traffic
#define TRAFFIC_COLD ((void)traffic, CPU_FAR)

/* Prefetches must be spread through the loop: in a burst, they stall the arithmetic that should hide them. */
static ALWAYS_INLINE void emit_vector(SCALAR *out, const SCALAR *values, const SCALAR *const *x, int input_count,
                                      int64_t at, cpu_traffic traffic) {
    if (traffic != CPU_NEAR) {
        UNROLLED for (int i = 0; i < input_count; i++) prefetch_ahead(x[i] + at, 1, CPU_TILE_BYTES);
        if (traffic == CPU_STREAMED) {
            stream_vector(out + at, values);
            return;
        }
        prefetch_ahead(out + at, 1, CPU_TILE_BYTES);
    }
    store_floats((float *)(out + at), load_floats((const float *)values));
}

#define SPAN_LOOP(formula, count, kind_of_traffic)                                                                     \
    for (int64_t at = 0; at < length; at += LANES) {                                                                   \
        SCALAR values[LANES];                                                                                          \
        KEPT_ROLLED for (int64_t i = 0; i < LANES; i++) values[i] = NAME(formula)(ARGUMENTS_##count);                  \
        emit_vector(out, values, x, count, at, kind_of_traffic);                                                       \
    }

/* In the L1 cache, where chains work, asking about the traffic takes longer than a float sum. */
#define SERVED(formula, count, tier)                                                                                   \
    __attribute__((section(".text.span." #formula))) void SPAN(formula)(void *, const void *const *, int64_t,          \
                                                                        cpu_traffic);                                  \
    void SPAN(formula)(void *out, const void *const *inputs, int64_t length, cpu_traffic traffic) {                    \
        const SCALAR *x[] = {inputs[0], inputs[1], inputs[2], inputs[3]};                                              \
        if (DTYPE == TN_FLOAT32 && TRAFFIC_##tier == CPU_NEAR)                                                         \
            SPAN_LOOP(formula, count, CPU_NEAR)                                                                        \
        else                                                                                                           \
            SPAN_LOOP(formula, count, TRAFFIC_##tier)                                                                  \
    }
#include "math/pointwise_list.h"
#undef SERVED

__attribute__((section(".data.rel.ro.spans"))) const cpu_span SPANS[CPU_FORMULA_COUNT] = {
#define SERVED(formula, count, tier) [CPU_FORMULA_##formula] = SPAN(formula),
#include "math/pointwise_list.h"
#undef SERVED
};

/* The ragged end is moved to whole vectors and back, as so many 4-byte words. */
static void apply(cpu_span span, void *out, const void *const *inputs, int input_count, int64_t count,
                  cpu_traffic traffic) {
    int64_t whole = count & -LANES, words = (count - whole) * element_size(DTYPE) / 4;
    if (whole > 0)
        span(out, inputs, whole, traffic);
    if (words == 0)
        return;
    _Alignas(VECTOR_BYTES) float ends[CPU_MAX_INPUTS][FLOAT_LANES];
    const void *end_inputs[CPU_MAX_INPUTS] = {ends[0], ends[1], ends[2], ends[3]};
    for (int i = 0; i < input_count; i++)
        store_floats(ends[i], load_some_floats((const float *)((const SCALAR *)inputs[i] + whole), words));
    span(ends[0], end_inputs, LANES, CPU_NEAR);
    store_some_floats((float *)((SCALAR *)out + whole), load_floats(ends[0]), words);
}
