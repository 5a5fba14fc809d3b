/* The loop that sorts a few items by comparing every pair. */
#ifndef KERNELS_CPU_FEW_H
#define KERNELS_CPU_FEW_H

#include "cpu/loops.h"

enum { FEW = 64 };

typedef struct cpu_few_loops {
    int64_t limit; /* the most items for which it beats a radix sort; at most FEW */
    /* Sorts items stably by their keys, which may be the items themselves. */
    void (*sort)(uint64_t *items, const uint64_t *keys, int64_t count);
} cpu_few_loops;

CPU_ISA_TABLE(cpu_few_loops, few_loops)

#endif
