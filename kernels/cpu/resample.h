/* What the kernels of resampling share with their loops. */
#ifndef KERNELS_CPU_RESAMPLE_H
#define KERNELS_CPU_RESAMPLE_H

#include "cpu/loops.h"
#include "math/resample.h"

/* With fewer inner elements, a row would not fill the vectors. */
#define SHORTEST_ROW 16

/* Each of the result's `size` places sums a span of the input's, with the weights from its start on. The input has
   `sources` places, from `origin` on. */
typedef struct resample_table {
    int64_t size, sources, origin;
    resample_span *spans;
    int64_t *starts;
    tn_array weights;
    bool copies; /* every span is one place, with a weight of 1 */
} resample_table;

/* Arrays of [outer, places, inner]. */
typedef struct resample_job {
    resample_table table;
    const void *input;
    void *output;
    int64_t outer, inner;
} resample_job;

/* An item is the row of inner elements at one place of the result. */
typedef struct resample_loops {
    tn_range_function float_rows, double_rows;
} resample_loops;

CPU_ISA_TABLE(resample_loops, cpu_resample_loops)

#endif
