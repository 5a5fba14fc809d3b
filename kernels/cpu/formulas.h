/* The number of each pointwise formula, which finds its span in a cpu_loops. */
#ifndef KERNELS_CPU_FORMULAS_H
#define KERNELS_CPU_FORMULAS_H

typedef enum cpu_formula {
#define POINTWISE(op, formula, inputs, types, tier) CPU_FORMULA_##formula,
#include "math/pointwise_list.h"
#undef POINTWISE
    CPU_FORMULA_COUNT
} cpu_formula;

#endif
