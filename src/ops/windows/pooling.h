/* What the poolings share: where their windows lie, and the calls of their primitives. */
#ifndef OPS_POOLING_H
#define OPS_POOLING_H

#include "ops/windows/window.h"

struct pooling {
    struct batch batch;
    struct sliding_window window; /* with an empty kernel, the windows adapt to the sizes */
    tn_dims result;               /* with the batch dimension */
};

/* Checks a pooling's window, and replaces the sizes after the first two with the number of places that it takes. */
bool pooled_shape(const tn_op_call *call, const struct sliding_window *window, tn_dims *shape);
/* Whether adaptive windows can take a batch of one shape to the other. */
bool check_adaptive(const tn_op_call *call, tn_dims input, tn_dims output);

/* These describe a pooling of argument 0. In the window, an empty stride means the kernel's size. */
bool sliding_pooling(const tn_op_call *call, struct sliding_window window, struct pooling *pooling);
/* Argument `size_arg` is the output's size. */
bool adaptive_pooling(const tn_op_call *call, int size_arg, struct pooling *pooling);

/* `input` has the shape of argument 0, and the results are in the caller's form too. `starts` and `indices` may be
   NULL, and `divisor` may be TN_NONE. */
tn_tensor *pool_maxima(struct pooling pooling, tn_tensor *input, tn_tensor *starts, tn_tensor **indices);
tn_tensor *pool_averages(struct pooling pooling, tn_tensor *input, bool counts_padding, int64_t divisor);

#endif
