/* What the register tiles of float32 products share. */
#ifndef KERNELS_CPU_LOOPS_TILE_H
#define KERNELS_CPU_LOOPS_TILE_H

#include "cpu/loops/vector.h"

/* Writes `start`, or zeros for NULL, plus one row of a tile. Only its last vector can pass the end of the columns. */
__attribute__((nonnull(1))) static ALWAYS_INLINE void finish_row(float *c, const float *start, const float_vector *sums,
                                                                 int64_t vectors, int64_t columns) {
    UNROLLED for (int64_t v = 0; v < vectors; v++) {
        int64_t count = v == vectors - 1 ? columns - v * FLOAT_LANES : FLOAT_LANES;
        float_vector sum = start ? sums[v] + load_some_floats(start + v * FLOAT_LANES, count) : sums[v];
        store_some_floats(c + v * FLOAT_LANES, sum, count);
    }
}

static ALWAYS_INLINE float sum_lanes(float_vector sums) {
    UNROLLED for (int64_t step = FLOAT_LANES / 2; step > 0; step /= 2) {
        float_vector other;
        UNROLLED for (int64_t lane = 0; lane < FLOAT_LANES; lane++) other[lane] = sums[lane ^ step];
        sums += other;
    }
    return sums[0];
}

void ISA(cpu_multiply_block)(const cpu_block_product *block);
void ISA(cpu_stream_panel)(const cpu_panel_product *product);
void ISA(cpu_transform_wide_squares)(cpu_transform kind, const cpu_squares *job);

#endif
