/* Sorting a few items: the rank of each is the number that come before it, counted for a vector of them at a time.
   No branch depends on a key. */
#include "cpu/few.h"
#include "cpu/loops/vector.h"

enum { LANES = VECTOR_BYTES / sizeof(int64_t) };
typedef int64_t vector __attribute__((vector_size(VECTOR_BYTES)));

static void sort_few(uint64_t *items, const uint64_t *keys, int64_t count) {
    /* Only AVX-512 compares unsigned numbers. */
    int64_t shifted[FEW];
    for (int64_t i = 0; i < round_up(count, LANES); i++)
        shifted[i] = i < count ? (int64_t)keys[i] ^ INT64_MIN : 0;
    vector lanes;
    UNROLLED for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane;

    uint64_t sorted[FEW];
    for (int64_t first = 0; first < count; first += LANES) {
        int64_t end = smaller(first + LANES, count), other = 0;
        vector own, ranks = (vector){0} + first;
        memcpy(&own, shifted + first, sizeof own);
        for (; other < first; other++)
            ranks += own < shifted[other];
        for (; other < end; other++)
            ranks -= (own > shifted[other]) | ((own == shifted[other]) & (lanes > other - first));
        for (; other < count; other++)
            ranks -= own > shifted[other];
        for (int64_t i = first; i < end; i++)
            sorted[ranks[i - first]] = items[i];
    }
    memcpy(items, sorted, (size_t)count * sizeof *items);
}

const cpu_few_loops ISA(few_loops) = {.limit = LANES >= 8 ? FEW : LANES >= 4 ? FEW * 3 / 4 : FEW / 2, .sort = sort_few};
