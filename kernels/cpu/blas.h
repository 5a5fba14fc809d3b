/* Turns at OpenBLAS. Every call of BLAS or LAPACK lies between blas_begin and blas_end, which do not nest. */
#ifndef KERNELS_CPU_BLAS_H
#define KERNELS_CPU_BLAS_H

#include <stdbool.h>

typedef struct blas_turn {
    int outer_threads; /* OpenMP's setting, to be put back */
    bool locked;
} blas_turn;

/* Whether this thread can let OpenBLAS use more than one. */
bool blas_has_threads(void);
/* Turns with several threads go one at a time, since concurrent ones would each spin for the others' workers. */
blas_turn blas_begin(int threads);
void blas_end(blas_turn turn);

#endif
