/* Resizing the spatial dimensions of [N, C, ...], one at a time. docs/kernels/resampling.md has the primitive. */
#ifndef OPS_RESAMPLE_RESIZE_H
#define OPS_RESAMPLE_RESIZE_H

#include "ops/ops.h"

enum filter { NEAREST, NEAREST_EXACT, LINEAR, CUBIC, ANTIALIASED_LINEAR, ANTIALIASED_CUBIC };

struct resizing {
    enum filter filter;
    bool align_corners;
    tn_dims size;
    tn_floats scales; /* one that is not positive follows from the sizes */
};

/* Whether argument 0 has this many spatial dimensions, and is empty at most in its batch. */
bool check_spatial_rank(const tn_op_call *call, int64_t rank);
/* Takes the sizes from a list of them in argument 1, or from a list of scales in argument `scales`. */
bool read_size_or_scales(const tn_op_call *call, int scales, bool one_repeats, struct resizing *resizing);
/* Sets the result from argument 0, whose rank has been checked. */
void resize(tn_op_call *call, const struct resizing *resizing);

#endif
