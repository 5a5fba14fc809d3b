/* The geometry of _grid_sample and _grid_splat, for every device. grid.inc has the formulas. */
#ifndef KERNELS_MATH_GRID_H
#define KERNELS_MATH_GRID_H

#include "math/formula.h"

enum { GRID_BILINEAR, GRID_NEAREST, GRID_BICUBIC };
enum { GRID_PAD_ZEROS, GRID_PAD_BORDER, GRID_PAD_REFLECTION };

/* A bicubic point in an image has the most. */
#define GRID_MAX_TAPS 16

/* The image is [samples, channels, pixels], the grid [samples, points, rank], and the values at its points
   [samples, channels, points]. Axes are in the grid's order, x first. */
typedef struct grid_shape {
    int64_t samples, channels, pixels, points;
    int64_t sizes[3];
    int orders[3];
    int rank, mode, padding;
    bool align_corners;
} grid_shape;

static inline grid_shape grid_shape_of(const tn_kernel_call *call, const tn_array *image) {
    const tn_kernel_arg *args = call->args;
    grid_shape shape = {
        image->shape[0],      image->shape[1],     1, 1, {1, 1, 1}, {0, 0, 0}, image->ndim - 2, (int)args[2].integer,
        (int)args[3].integer, args[4].integer != 0};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.sizes[axis] = image->shape[image->ndim - 1 - axis];
        shape.orders[axis] = (int)args[5].dims->at[axis];
        shape.pixels *= shape.sizes[axis];
        shape.points *= args[1].array->shape[1 + axis];
    }
    return shape;
}

#endif
