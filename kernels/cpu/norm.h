/* The inner loops of the norms. Arrays are of the compute type, and math/norm.h explains the sums. */
#ifndef KERNELS_CPU_NORM_H
#define KERNELS_CPU_NORM_H

#include "cpu/loops.h"
#include "math/norm.h"

/* Columns are summed in registers over this many rows, and then added up in double. */
#define CPU_NORM_BAND 16

/* Runs of elements, in arrays of one layout. Sizes count elements. */
typedef struct cpu_norm_block {
    void *out;
    const void *x;
    const void *grad; /* NULL in the forward pass */
    int64_t rows, length, stride;
    int64_t ahead; /* how far ahead to prefetch, in bytes */
    bool streams;  /* `out` is written past the cache */
} cpu_norm_block;

/* out = (x - centre) * slope + grad * gain + shift */
enum { CPU_NORM_CENTRE, CPU_NORM_SLOPE, CPU_NORM_GAIN, CPU_NORM_SHIFT, CPU_NORM_TERMS };

typedef struct cpu_norm_loops {
    /* For `count` blocks that lie `length` apart, each with its own centre and sums, or its own terms. `weight` and
       `bias` run along the rows, and may be NULL. The weight multiplies `grad` if there is one, and otherwise the
       result. */
    void (*sum)(const cpu_norm_block *block, int64_t count, const double *centres, const void *weight, norm_sums *sums);
    void (*write)(const cpu_norm_block *block, int64_t count, const double *terms, const void *weight,
                  const void *bias);

    /* Adds each column's sums to `totals`, which holds all the first ones and then all the second. Each column has a
       centre. If `scales` is given, each row has one instead, and a factor for x - centre. */
    void (*sum_columns)(const cpu_norm_block *block, const void *centres, const void *scales, double *totals);
    /* `terms` has a row for each term, with a value for each column. */
    void (*write_columns)(const cpu_norm_block *block, const void *terms);
} cpu_norm_loops;

CPU_ISA_TABLE(cpu_norm_loops, cpu_norm_floats)
CPU_ISA_TABLE(cpu_norm_loops, cpu_norm_doubles)

#endif
