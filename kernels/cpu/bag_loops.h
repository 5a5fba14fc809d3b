/* The inner loop of embedding bags. */
#ifndef KERNELS_CPU_BAG_LOOPS_H
#define KERNELS_CPU_BAG_LOOPS_H

#include "cpu/loops.h"

/* totals[j] += the sum over i of scales[i] * table[indices[i] * stride + j], leaving out the padding. */
typedef struct cpu_row_sum {
    float *totals;
    const void *table;
    tn_dtype dtype;      /* of the table: float32, or a 16-bit real */
    const float *scales; /* NULL for 1 */
    const int64_t *indices;
    int64_t count, width, stride, padding;
    int64_t readable; /* indices, those of later bags included, whose rows are worth prefetching */
} cpu_row_sum;

typedef struct cpu_bag_loops {
    void (*add_rows)(const cpu_row_sum *sum);
} cpu_bag_loops;

CPU_ISA_TABLE(cpu_bag_loops, bag_loops)

#endif
