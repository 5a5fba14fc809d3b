/* The loops of the fused optimizers. */
#ifndef KERNELS_CPU_OPTIMIZER_H
#define KERNELS_CPU_OPTIMIZER_H

#include "cpu/loops.h"
#include "math/optimizer.h"

/* `arrays` holds a run of the parameter, its gradient and its states, with NULL for a state that is not used. */
typedef void (*cpu_update)(const optimizer_turn *turn, void *const *arrays, int64_t count);

typedef struct cpu_update_loops {
    cpu_update rules[OPTIMIZER_RULE_COUNT];
} cpu_update_loops;

CPU_ISA_TABLE(cpu_update_loops, float_update_loops)
CPU_ISA_TABLE(cpu_update_loops, double_update_loops)

#endif
