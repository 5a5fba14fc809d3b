/* The inner loops of the convolutions whose channels would leave the register tile of products idle. */
#ifndef KERNELS_CPU_CONV_LOOPS_H
#define KERNELS_CPU_CONV_LOOPS_H

#include "cpu/loops.h"

/* A product with few columns, whose vectors run along the depth. Step s reads a vector at a[a_rows[i] + a_steps[s]].
   The steps from `whole_steps` on read only `tail` floats. */
typedef struct cpu_thin_product {
    const float *a;
    const int64_t *a_rows, *a_steps;
    const float *weights; /* [columns, steps, lanes] */
    const float *bias;    /* may be NULL */
    float *c;
    const int64_t *c_rows;
    int64_t rows, columns, steps, whole_steps, tail;
} cpu_thin_product;

/* Neighbouring pixels of a depthwise convolution, channels last, whose taps all lie within the source. Each pair is
   along the height and then the width. */
typedef struct cpu_depthwise_run {
    const float *source, *weights, *bias;
    float *target;
    int64_t pixels, channels, source_step, target_step;
    int64_t taps[2], source_strides[2], weight_strides[2];
    int64_t ahead; /* from `source` to what is worth prefetching, in bytes */
} cpu_depthwise_run;

typedef struct cpu_conv_loops {
    void (*multiply_thin)(const cpu_thin_product *product);
    void (*convolve_depthwise)(const cpu_depthwise_run *run);
} cpu_conv_loops;

CPU_ISA_TABLE(cpu_conv_loops, conv_loops)

#endif
