/* The inner loops of moments, norms and distances, which loops/statistics.c has for each instruction set. */
#ifndef KERNELS_CPU_STATISTICS_H
#define KERNELS_CPU_STATISTICS_H

#include "cpu/reduce.h"

/* The most rows, columns and steps of a cpu_pairs. The three arrays of a block of distances fit the L1 cache. */
#define CPU_PAIR_SIDE 32

/* A block of totals, each of which takes one term at each step. No array has gaps.

                   rows        columns        steps          `own`            `others`
       distances   of x1       rows of x2     coordinates    [rows, steps]    [steps, columns]
       gradients   of x1       coordinates    rows of x2     [rows, columns]  [steps, columns] */
typedef struct cpu_pairs {
    double *totals;
    const double *own, *others;
    const double *grads, *distances; /* [rows, steps], for gradients */
    int64_t rows, columns, steps;
    double p;
    bool single; /* the distances have been rounded to float */
} cpu_pairs;

typedef struct cpu_statistic {
    cpu_term_maker make_terms;
    cpu_finisher finish;
} cpu_statistic;

/* All but those that say otherwise are for doubles. */
typedef struct cpu_statistics_loops {
    cpu_statistic better_mean;                /* centre + the mean of (x - centre) */
    cpu_statistic variance, deviation;        /* about the centre; the parameter is the divisor */
    cpu_statistic norm;                       /* the parameter is p */
    cpu_statistic logsumexp, float_logsumexp; /* the centre is the maximum */
    cpu_statistic nansum, float_nansum;
    cpu_float_adder add_floats, add_squared_floats; /* x - centre, and its square */
    void (*add_distance_terms)(const cpu_pairs *pairs);
    void (*add_gradient_terms)(const cpu_pairs *pairs);
} cpu_statistics_loops;

CPU_ISA_TABLE(cpu_statistics_loops, cpu_statistics)

#endif
