/* Views, joins and selections.

   A view shares its source's storage, so a write to either shows in both, and autograd follows it. */
#ifndef TENSOR_SHAPE_H
#define TENSOR_SHAPE_H

#include <tensor/base.h>

/* ---- Views ---- */

/* One size may be -1, to be worked out. It is an error if the strides do not allow a view. */
TN_API tn_tensor *tn_view(tn_tensor *self, tn_dims shape);
/* These two give a view if the strides allow one, and otherwise a copy. */
TN_API tn_tensor *tn_reshape(tn_tensor *self, tn_dims shape);
TN_API tn_tensor *tn_flatten(tn_tensor *self, int64_t start_dim, int64_t end_dim);

TN_API tn_tensor *tn_squeeze(tn_tensor *self);
TN_API tn_tensor *tn_squeeze_dim(tn_tensor *self, int64_t dim);
TN_API tn_tensor *tn_unsqueeze(tn_tensor *self, int64_t dim);
TN_API tn_tensor *tn_permute(tn_tensor *self, tn_dims dims);
TN_API tn_tensor *tn_transpose(tn_tensor *self, int64_t dim0, int64_t dim1);
/* The transpose of a tensor of at most two dimensions. */
TN_API tn_tensor *tn_t(tn_tensor *self);
/* Broadcasts without copying. A size of -1 keeps that dimension as it is. */
TN_API tn_tensor *tn_expand(tn_tensor *self, tn_dims shape);

/* self[start:end:step] along `dim`. The bounds are clamped, and either may be TN_NONE; `step` is positive. */
TN_API tn_tensor *tn_slice(tn_tensor *self, int64_t dim, int64_t start, int64_t end, int64_t step);
TN_API tn_tensor *tn_narrow(tn_tensor *self, int64_t dim, int64_t start, int64_t length);
/* One slice, without that dimension. */
TN_API tn_tensor *tn_select(tn_tensor *self, int64_t dim, int64_t index);
/* Any view that stays within the storage. With TN_NONE it starts where `self` does. */
TN_API tn_tensor *tn_as_strided(tn_tensor *self, tn_dims shape, tn_dims strides, int64_t storage_offset);

/* Views of `size` slices each along `dim`; the last may have fewer. */
TN_API tn_list *tn_split(tn_tensor *self, int64_t size, int64_t dim);
/* One view for each slice, without that dimension. */
TN_API tn_list *tn_unbind(tn_tensor *self, int64_t dim);

/* ---- Copies ---- */

TN_API tn_tensor *tn_cat(tn_list *tensors, int64_t dim);
TN_API tn_tensor *tn_stack(tn_list *tensors, int64_t dim);

/* The slices along `dim` that `index` names. It is an int64 or int32 vector with values in [0, size). */
TN_API tn_tensor *tn_index_select(tn_tensor *self, int64_t dim, tn_tensor *index);
/* Adds slice i of `source` to slice index[i] of `self`. Indices may repeat. */
TN_API tn_tensor *tn_index_add(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source);
TN_API tn_status tn_index_add_(tn_tensor *self, int64_t dim, tn_tensor *index, tn_tensor *source);

#endif
