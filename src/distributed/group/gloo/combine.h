/* The arithmetic of reductions on the CPU. */
#ifndef DISTRIBUTED_GROUP_GLOO_COMBINE_H
#define DISTRIBUTED_GROUP_GLOO_COMBINE_H

#include <tensor/distributed/group.h>

/* One step of a reduction over `total` ranks, which adds one more rank's values to the partial result of `done`. */
struct fold {
    tn_dtype dtype;
    tn_collective_op op;
    int done, total;
};

/* `result` may be either of the operands. */
void combine(struct fold fold, void *result, const void *partial, const void *next, size_t bytes);

#endif
