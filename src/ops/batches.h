/* Adding the dimension of vmap's samples, for batching rules and for vmap itself. */
#ifndef OPS_BATCHES_H
#define OPS_BATCHES_H

#include <tensor/core.h>
#include <tensor/error.h>
#include <tensor/shape.h>

#include <string.h>

/* A sample's sizes or strides, after the batch's. */
static inline tn_dims with_first(tn_dims dims, int64_t first) {
    if (dims.count == TN_MAX_DIMS)
        tn_error_set(TN_ERROR_SHAPE, "vmap: a sample can have at most %d dimensions", TN_MAX_DIMS - 1);
    if (dims.count < 0 || dims.count == TN_MAX_DIMS)
        return dims;
    memmove(dims.at + 1, dims.at, (size_t)dims.count++ * sizeof *dims.at);
    dims.at[0] = first;
    return dims;
}

/* A view that is the same for all samples. */
static inline tn_tensor *repeat_for_batch(tn_tensor *tensor, int64_t size) {
    return tn_expand(tensor, with_first(tn_shape(tensor), size));
}

#endif
