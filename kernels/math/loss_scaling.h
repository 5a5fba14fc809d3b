/* How the gradient scaler's scale moves after a step. */
#ifndef KERNELS_MATH_LOSS_SCALING_H
#define KERNELS_MATH_LOSS_SCALING_H

#include "math/formula.h"

#include <float.h>

typedef struct scale_update {
    float *scale;
    int64_t *clean_steps;
    const float *found_inf;
    double growth_factor, backoff_factor;
    int64_t growth_interval;
} scale_update;

/* From the arguments of _amp_update_scale_. */
static inline scale_update scale_update_from(const tn_kernel_arg *args) {
    scale_update update = {(float *)args[0].array->data,
                           (int64_t *)args[1].array->data,
                           (const float *)args[2].array->data,
                           args[3].real,
                           args[4].real,
                           args[5].integer};
    return update;
}

/* The scale stays a normal number: at infinity every gradient would overflow, and near 0 the reciprocal would. */
FORMULA void update_scale(scale_update update) {
    bool overflowed = *update.found_inf != 0;
    if (!overflowed && *update.clean_steps + 1 < update.growth_interval) {
        ++*update.clean_steps;
        return;
    }
    float moved = (float)((double)*update.scale * (overflowed ? update.backoff_factor : update.growth_factor));
    if (overflowed ? moved >= FLT_MIN : moved <= FLT_MAX)
        *update.scale = moved;
    *update.clean_steps = 0;
}

#endif
