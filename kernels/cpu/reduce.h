/* The tree of folds in reduce.c, for kernels that fold some function of their input. */
#ifndef KERNELS_CPU_REDUCE_H
#define KERNELS_CPU_REDUCE_H

#include "cpu/loops.h"

/* Turns a patch with no gaps into terms, in place. There is a centre for each of its rows, or else for each column. */
typedef void (*cpu_term_maker)(const cpu_patch *patch, const void *centres, bool along_rows, double parameter);
/* Adds the terms of float32 rows to totals that are doubles, with no copy. The centres may be NULL, for zeros. */
typedef void (*cpu_float_adder)(double *totals, const cpu_patch *patch, const double *centres, bool along_rows);
/* Turns totals into results, in place. There is a centre for each. */
typedef void (*cpu_finisher)(void *totals, const void *centres, int64_t count, double parameter);

/* All values are of the type of `loops`. The members after `fold` are optional. */
typedef struct cpu_reduction {
    const cpu_loops *loops;
    const cpu_fold_loops *fold;
    cpu_term_maker make_terms;
    cpu_float_adder add_floats; /* does the work of those two where it can */
    bool averages;              /* divides by the number of terms, before `finish` */
    cpu_finisher finish;
    const void *centres; /* one for each result, in their order; it may be the result's own memory */
    double parameter;
    int64_t *positions; /* where an extreme's go */
} cpu_reduction;

static inline cpu_reduction reduction_by(const cpu_loops *loops, cpu_fold fold) {
    return (cpu_reduction){.loops = loops, .fold = &loops->folds[fold]};
}

static inline uint32_t bits_of(const tn_dims *dims) {
    uint32_t bits = 0;
    for (int64_t i = 0; dims && i < dims->count; i++)
        bits |= 1u << dims->at[i];
    return bits;
}

/* Reduces the dimensions whose bits are set. `result` is contiguous and not empty. With real loops, the two parts of
   complex numbers are reduced apart. False means that an error has been recorded. */
bool cpu_reduce(const tn_kernel_call *call, const cpu_reduction *op, const tn_array *result, const tn_array *input,
                uint32_t dims);

#endif
