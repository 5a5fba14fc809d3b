/* What the kernels of packed products share with their loops.

   Packed weights are the panels of the register tile, one after another in the order of their use. So a product reads
   its weights as one stream, and the tile fetches each block from memory while it multiplies by the one before. */
#ifndef KERNELS_CPU_PACKED_H
#define KERNELS_CPU_PACKED_H

#include "cpu/loops.h"

typedef enum cpu_activation {
    CPU_NO_ACTIVATION,
    CPU_RELU,
    CPU_RELU6,
    CPU_GELU,
    CPU_GELU_TANH,
    CPU_SILU,
    CPU_SIGMOID,
    CPU_TANH,
    CPU_HARDSIGMOID,
    CPU_HARDSWISH,
    CPU_ACTIVATION_COUNT
} cpu_activation;

/* result = activation(result + residual), for each part of a result while it is still in the cache. */
typedef struct cpu_epilogue {
    const float *result;   /* its first element */
    const float *residual; /* with the result's strides; may be NULL */
    cpu_activation activation;
} cpu_epilogue;

typedef struct cpu_packed_loops {
    /* multiply_panel, which meanwhile fetches as much again from just after the panel. That need not exist. */
    void (*stream_panel)(const cpu_panel_product *product);
    /* transform_squares for F(4 x 4, 3 x 3): from patches of 6 x 6, or to outputs of 4 x 4. */
    void (*transform_wide_squares)(cpu_transform kind, const cpu_squares *job);
    void (*finish)(const cpu_epilogue *epilogue, float *part, int64_t rows, int64_t columns, int64_t row_stride);
} cpu_packed_loops;

CPU_ISA_TABLE(cpu_packed_loops, packed_loops)

#endif
