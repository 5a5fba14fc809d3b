/* Reading and writing elements at the positions that other tensors hold. */
#ifndef TENSOR_INDEX_H
#define TENSOR_INDEX_H

#include <tensor/base.h>

/* The slices along `dim` that `index` names. It is an int64 or int32 vector with values in [0, size). */
TN_API tn_tensor *tn_index_select(tn_tensor *self, int64_t dim, tn_tensor *index);
/* Adds slice i of `source` to slice index[i] of `self`. Indices may repeat. */
TN_API tn_tensor *tn_index_add(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source);
TN_API tn_status tn_index_add_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source);

#endif
