/* Telling an expanded tensor, which cannot be written to. */
#ifndef NN_EXPANDED_H
#define NN_EXPANDED_H

#include <tensor/core.h>

static inline bool is_expanded(tn_tensor *tensor) {
    tn_dims shape = tn_shape(tensor), strides = tn_strides(tensor);
    for (int64_t d = 0; d < shape.count; d++)
        if (shape.at[d] > 1 && strides.at[d] == 0)
            return tn_numel(tensor) > 0;
    return false;
}

#endif
