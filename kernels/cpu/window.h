/* What convolution and the kernels of patches share. */
#ifndef KERNELS_CPU_WINDOW_H
#define KERNELS_CPU_WINDOW_H

#include "cpu/cpu.h"

/* The windows along one axis for which a tap lies within the input, and where it lies for the first of those. */
typedef struct tap_range {
    int64_t first, count, position;
} tap_range;

/* `origin` is where the tap lies for window 0, which may be in the padding. */
static inline tap_range range_of_tap(int64_t origin, int64_t stride, int64_t size, int64_t windows) {
    int64_t first = divide_up(larger(-origin, 0), stride);
    int64_t end = smaller(divide_up(larger(size - origin, 0), stride), windows);
    return (tap_range){first, larger(end - first, 0), origin + first * stride};
}

#endif
