/* What the recurrent kernels share: the loops over a step's gates, and the kernels for whole sequences. */
#ifndef KERNELS_CPU_RECURRENT_H
#define KERNELS_CPU_RECURRENT_H

#include "cpu/loops.h"
#include "math/recurrent.h"

/* Some units of some rows of a step. */
typedef struct step_piece {
    int64_t first_row, end_row, first_unit, end_unit;
} step_piece;

typedef struct cpu_step_loops {
    void (*forward)(recurrent_cell cell, const recurrent_step *step, step_piece piece);
    void (*backward)(recurrent_cell cell, const recurrent_step_backward *step, step_piece piece);
} cpu_step_loops;

CPU_ISA_TABLE(cpu_step_loops, float_step_loops)
CPU_ISA_TABLE(cpu_step_loops, double_step_loops)

tn_kernel_result cpu_recurrence(const tn_kernel_call *call);
tn_kernel_result cpu_recurrence_backward(const tn_kernel_call *call);

#endif
