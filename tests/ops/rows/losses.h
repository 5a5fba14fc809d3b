/* What the models of losses share. */
#ifndef TESTS_OPS_ROWS_LOSSES_H
#define TESTS_OPS_ROWS_LOSSES_H

#include "ops/table/model.h"

static inline struct array zero_losses(tn_dims shape) {
    return array_of(tn_zeros(shape, TN_FLOAT64, tn_cpu()));
}

static inline void reduce_losses(const struct model *model, struct array losses, int64_t reduction, double divisor) {
    struct array result = model_result(model, reduction == TN_REDUCE_NONE ? losses.shape : TN_NO_DIMS);
    for (int64_t i = 0; i < losses.count; i++)
        result.at[reduction == TN_REDUCE_NONE ? i : 0] += losses.at[i];
    if (reduction == TN_REDUCE_MEAN)
        result.at[0] = creal(result.at[0]) / divisor;
}

#endif
