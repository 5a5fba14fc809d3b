/* Radix sort and selection along one line of an array. Both work on positions within the line, and move no element. */
#ifndef KERNELS_CPU_RADIX_H
#define KERNELS_CPU_RADIX_H

#include "cpu/cpu.h"
#include "math/order.h"

typedef struct order_line {
    const void *data;
    int64_t stride; /* in elements */
    order_format format;
} order_line;

static ALWAYS_INLINE uint64_t line_bits(const order_line *line, uint64_t position) {
    return order_load(line->data, (int64_t)position * line->stride, line->format.bytes);
}

static ALWAYS_INLINE uint64_t line_key(const order_line *line, uint64_t position) {
    return order_key(line_bits(line, position), line->format);
}

#define RADIX_BUCKETS 1024

/* Room for up to `parts` threads to share one sort. */
typedef struct radix_team {
    int64_t parts;
    int64_t (*tallies)[RADIX_BUCKETS]; /* one for each */
} radix_team;

/* In both of these, positions that have equal keys must come in increasing order, and `spare` has room for `count`. */

/* Puts positions below `length` in the order of their keys, stably. `team` is NULL for one thread. */
void radix_sort(const order_line *line, int64_t length, uint64_t *positions, uint64_t *spare, int64_t count,
                const radix_team *team);

/* The position that a sort would put at `rank`. Those that it would put earlier go to `earlier`, unless that is NULL;
   it has room for `rank + 1`. `positions` is spoilt. */
uint64_t radix_select(const order_line *line, uint64_t *positions, uint64_t *spare, int64_t count, int64_t rank,
                      uint64_t *earlier);

#endif
