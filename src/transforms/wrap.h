/* Running a transform, and moving tensors into and out of it. core/wrapping.h says what a wrapped tensor is. */
#ifndef TRANSFORMS_WRAP_H
#define TRANSFORMS_WRAP_H

#include "autograd/node.h"
#include "core/wrapping.h"
#include "ops/batches.h"

#include <tensor.h>

/* Makes a new transform the innermost, in the innermost scope. NULL means failure. */
struct transform *transform_begin(enum transform_kind kind);
/* Takes NULL too. Tensors that outlive it stand for their values from then on; a batch becomes an error. */
void transform_end(struct transform *transform);

/* A tensor as a transform sees it from below. */
struct parts {
    tn_tensor *value;
    tn_tensor *tangent; /* or NULL */
    bool batched;
};

/* A new tensor of the transform, or NULL if `value` is. */
tn_tensor *wrap(struct transform *transform, struct parts parts);
/* The parts of a tensor of this transform. Any other, and NULL, is its own value. */
struct parts unwrap(const struct transform *transform, struct tensor *tensor);
/* The same tensor, without the wrappings of transforms that have ended. */
tn_tensor *unwrap_ended(tn_tensor *tensor);

/* Whether the function that the transform is running made this tensor, and so owns it. */
bool is_made_inside(const struct transform *transform, const struct tensor *tensor);
/* Turns such a tensor, and all that share its storage, into the transform's, so that it can be written with its values.
 */
bool adopt(struct transform *transform, struct tensor *tensor);
/* These two give a tensor of the transform its own memory for each sample, or for a tangent, before a write. */
bool make_room_for_batch(struct tensor *tensor);
bool make_room_for_tangent(struct tensor *tensor);

/* The batch itself if its samples each have these dense strides already, and otherwise a copy whose samples have. */
tn_tensor *with_sample_strides(tn_tensor *batch, tn_dims strides);

static inline struct tensor *tensor_or_null(tn_tensor *handle) {
    return handle ? tensor_use(handle, "transform") : NULL;
}

/* An input of a transform, unless it has named dimensions, which its wrapper would not show. */
static inline tn_tensor *require_unnamed(tn_tensor *input) {
    if (input && tn_has_names(input))
        tn_error_set(TN_ERROR_UNSUPPORTED, "transform: an input has named dimensions; drop them with "
                                           "tn_rename(x, NULL), and name them inside the function");
    return input;
}

static inline bool is_inexact(const struct tensor *tensor) {
    return tensor && dtype_is_inexact(tensor->array.dtype);
}

#endif
