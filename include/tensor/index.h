/* Reading and writing elements at the positions that other tensors hold.

   An index is int64 or int32, with values in [0, size) unless a comment lets it count from the end. A bad one is a
   TN_ERROR_INDEX; a GPU skips it, and reports it at the next wait. Gradients are always dense.

   Indices may repeat. Of several writes to one element the last stays, and reductions go in the order of the indices;
   on a GPU both hold only under TN_SETTING_DETERMINISTIC. The 16-bit reals reduce in float32, and round once. */
#ifndef TENSOR_INDEX_H
#define TENSOR_INDEX_H

#include <tensor/base.h>

/* Integer means round down. Equal extremes share the gradient; unlike in PyTorch, an element of `self` that is not
   included takes no share. */
typedef enum tn_scatter_reduction {
    TN_SCATTER_SUM = 0,
    TN_SCATTER_PROD = 1,
    TN_SCATTER_MEAN = 2,
    TN_SCATTER_AMAX = 3,
    TN_SCATTER_AMIN = 4
} tn_scatter_reduction;

/* ---- Slices. `index` is a vector, and slice i of `source` goes with slice index[i] of `self`. ---- */

TN_API tn_tensor *tn_index_select(tn_tensor *self, int64_t dim, tn_tensor *index);
TN_API tn_tensor *tn_index_copy(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source);
TN_API tn_status tn_index_copy_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source);
/* `value` is a number or a 0-d tensor. Indices may count from the end. */
TN_API tn_tensor *tn_index_fill(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *value);
TN_API tn_status tn_index_fill_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *value);
TN_API tn_tensor *tn_index_add(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source);
TN_API tn_status tn_index_add_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source);
/* Adds alpha * source. `alpha` is a number. */
TN_API tn_tensor *tn_index_add_with(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source,
                                    tn_tensor *alpha);
TN_API tn_status tn_index_add_with_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source,
                                    tn_tensor *alpha);
/* Without `include_self`, a slice that is named is reduced from the source alone. */
TN_API tn_tensor *tn_index_reduce(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source,
                                  tn_scatter_reduction reduce, bool include_self);
TN_API tn_status tn_index_reduce_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source,
                                  tn_scatter_reduction reduce, bool include_self);

/* ---- Elements along a dimension ----

   `index` has as many dimensions as `self`, and apart from `dim` is no larger. With `dim` 1, index[i][j][k] names
   self[i][index[i][j][k]][k]. */

/* The result has the shape of `index`. */
TN_API tn_tensor *tn_gather(tn_tensor *self, int64_t dim, tn_tensor *index);
/* The same, where the other dimensions broadcast, and indices may count from the end. TN_NONE flattens both. */
TN_API tn_tensor *tn_take_along_dim(tn_tensor *self, tn_tensor *indices, int64_t dim);
/* `src` is a number, or a tensor that is at least as large as `index` along each dimension. */
TN_API tn_tensor *tn_scatter(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *src);
TN_API tn_status tn_scatter_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *src);
TN_API tn_tensor *tn_scatter_add(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *src);
TN_API tn_status tn_scatter_add_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *src);
/* Without `include_self`, an element that is named is reduced from the source alone. */
TN_API tn_tensor *tn_scatter_reduce(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *src,
                                    tn_scatter_reduction reduce, bool include_self);
TN_API tn_status tn_scatter_reduce_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *src,
                                    tn_scatter_reduction reduce, bool include_self);

/* ---- Masks, which are bool, and broadcast with `self` ---- */

/* `value` is a number or a 0-d tensor. */
TN_API tn_tensor *tn_masked_fill(tn_tensor *self, tn_tensor *mask, tn_tensor *value);
TN_API tn_status tn_masked_fill_(tn_tensor *self, tn_tensor *mask, tn_tensor *value);
/* A vector, in row-major order. It waits for the device, to learn its size. */
TN_API tn_tensor *tn_masked_select(tn_tensor *self, tn_tensor *mask);
/* The picked elements get the first ones of `source`, in row-major order. Too few is a TN_ERROR_INDEX. */
TN_API tn_tensor *tn_masked_scatter(tn_tensor *self, tn_tensor *mask, tn_tensor *source);
TN_API tn_status tn_masked_scatter_(tn_tensor *self, tn_tensor *mask, tn_tensor *source);

/* ---- Making indices, which are int64 ---- */

/* [count, dimensions]: the coordinates of the elements that are not zero, in row-major order. It waits for the device,
   to learn the count. The two names are one op. */
TN_API tn_tensor *tn_nonzero(tn_tensor *self);
TN_API tn_tensor *tn_argwhere(tn_tensor *self);
/* The same as a vector for each dimension, like nonzero(as_tuple=True) and where(condition) in Python. */
TN_API tn_list *tn_nonzero_numpy(tn_tensor *self);
/* The same as tn_nonzero, cut or padded to `size` rows. It does not wait. */
TN_API tn_tensor *tn_nonzero_static(tn_tensor *self, int64_t size, int64_t fill_value);

#endif
