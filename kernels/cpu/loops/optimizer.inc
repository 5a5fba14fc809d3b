/* A loop for each optimizer's rule, and their TABLE, in one precision. */
#include "math/optimizer.inc"

static ALWAYS_INLINE NAME(states) NAME(states_at)(NAME(states) starts, int64_t i) {
    starts.first = starts.has_first ? starts.first + i : NULL;
    starts.second = starts.has_second ? starts.second + i : NULL;
    starts.third = starts.has_third ? starts.third + i : NULL;
    return starts;
}

/* Each set of states that a rule can have gets a copy of its loop, since a store under a condition does not become
   vector code on every chip. Bit k of a set stands for state k. */
#define LOOP(rule, needed, most, ...)                                                                                  \
    static ALWAYS_INLINE void NAME(rule##_run)(NAME(rule##_constants) c, void *const *arrays, int64_t count,           \
                                               int set) {                                                              \
        SCALAR *parameter = arrays[0], *grad = arrays[1];                                                              \
        NAME(states) starts = {arrays[2], arrays[3], arrays[4], set & 1, set & 2, set & 4};                            \
        VECTOR_LOOP for (int64_t i = 0; i < count; i++) {                                                              \
            parameter[i] = NAME(rule##_update)(c, parameter[i], grad[i], NAME(states_at)(starts, i));                  \
        }                                                                                                              \
    }                                                                                                                  \
    static void NAME(rule##_loop)(const optimizer_turn *turn, void *const *arrays, int64_t count) {                    \
        NAME(rule##_constants) c = NAME(rule##_prepare)(turn->options, turn);                                          \
        int given = ((arrays[2] ? 1 : 0) | (arrays[3] ? 2 : 0) | (arrays[4] ? 4 : 0)) & ((1 << (most)) - 1);           \
        UNROLLED for (int extra = 0; extra < 1 << ((most) - (needed)); extra++) {                                      \
            if (given >> (needed) == extra)                                                                            \
                NAME(rule##_run)(c, arrays, count, extra << (needed) | ((1 << (needed)) - 1));                         \
        }                                                                                                              \
    }
OPTIMIZER_RULES(LOOP)

#define ENTRY(rule, ...) NAME(rule##_loop),
const cpu_update_loops TABLE = {{OPTIMIZER_RULES(ENTRY)}};

#undef ENTRY
#undef LOOP
#undef SCALAR
#undef NAME
#undef TABLE
#undef math_abs
#undef math_sqrt
