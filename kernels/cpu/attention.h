/* Attention's loops, which each take one block of queries through the keys. attention.c shares the blocks out. */
#ifndef KERNELS_CPU_ATTENTION_H
#define KERNELS_CPU_ATTENTION_H

#include "cpu/loops.h"
#include "math/attention.h"

/* The queries in a block, and the keys in a step. A tile of their scores takes half of an L1 cache. */
#define ATTENTION_BLOCK ((int64_t)64)

/* The elements of the compute type that a thread needs as `workspace`. */
static inline int64_t attention_workspace_size(const attention_problem *problem) {
    return 4 * ATTENTION_BLOCK * (problem->key_size + problem->value_size + ATTENTION_BLOCK + 3);
}

/* `sums` holds the gradients of one matrix of keys and then of its values, contiguous and in the compute type. */
typedef struct cpu_attention_loops {
    void (*forward)(const attention_problem *problem, int64_t matrix, int64_t first_query, void *workspace);
    /* Writes the block's deltas, from an output that it computes again and does not round. */
    void (*exact_deltas)(const attention_problem *problem, int64_t matrix, int64_t first_query, void *workspace);
    /* Writes the gradient of the block's queries, and adds its terms to `sums`. */
    void (*backward)(const attention_problem *problem, int64_t matrix, int64_t first_query, void *sums,
                     void *workspace);
    /* Adds up `count` such sums, which lie end to end, and writes the gradients. */
    void (*store_sums)(const attention_problem *problem, int64_t matrix, void *sums, int64_t count);
    /* Writes one tile of one matrix of the mask's gradient. */
    void (*mask_backward)(const attention_problem *problem, int64_t sum, int64_t first_row, int64_t first_key,
                          void *workspace);
} cpu_attention_loops;

CPU_ISA_TABLE(cpu_attention_loops, cpu_attention_floats)
CPU_ISA_TABLE(cpu_attention_loops, cpu_attention_doubles)

#endif
