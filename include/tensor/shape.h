/* Views, joins, rearrangements and padding.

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
/* Replaces one dimension with several, of which one may be -1. */
TN_API tn_tensor *tn_unflatten(tn_tensor *self, int64_t dim, tn_dims sizes);
/* A contiguous vector, which is a view only if `self` is contiguous. */
TN_API tn_tensor *tn_ravel(tn_tensor *self);
/* With the shape of `other`. */
TN_API tn_tensor *tn_view_as(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_reshape_as(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_expand_as(tn_tensor *self, tn_tensor *other);

TN_API tn_tensor *tn_squeeze(tn_tensor *self);
TN_API tn_tensor *tn_squeeze_dim(tn_tensor *self, int64_t dim);
TN_API tn_tensor *tn_squeeze_dims(tn_tensor *self, tn_dims dims);
TN_API tn_tensor *tn_unsqueeze(tn_tensor *self, int64_t dim);
/* [n] becomes [1, n] and [1, n, 1]; [m, n] becomes [m, n, 1]. */
TN_API tn_tensor *tn_atleast_1d(tn_tensor *self);
TN_API tn_tensor *tn_atleast_2d(tn_tensor *self);
TN_API tn_tensor *tn_atleast_3d(tn_tensor *self);

TN_API tn_tensor *tn_permute(tn_tensor *self, tn_dims dims);
TN_API tn_tensor *tn_transpose(tn_tensor *self, int64_t dim0, int64_t dim1);
/* The transpose of a tensor of at most two dimensions. */
TN_API tn_tensor *tn_t(tn_tensor *self);
/* The other dimensions keep their order. */
TN_API tn_tensor *tn_movedim(tn_tensor *self, tn_dims source, tn_dims destination);
/* Python's x.T, x.mT and x.mH. The last conjugates, and so copies a complex tensor. */
TN_API tn_tensor *tn_reverse_dims(tn_tensor *self);
TN_API tn_tensor *tn_mt(tn_tensor *self);
TN_API tn_tensor *tn_adjoint(tn_tensor *self);

/* Broadcasts without copying. A size of -1 keeps that dimension as it is. */
TN_API tn_tensor *tn_expand(tn_tensor *self, tn_dims shape);
TN_API tn_list *tn_broadcast_tensors(tn_list *tensors);
/* Broadcasts vector i along dimension i. `indexing` is "ij", or "xy" to swap the first two. */
TN_API tn_list *tn_meshgrid(tn_list *tensors, const char *indexing);

/* self[start:end:step] along `dim`. The bounds are clamped, and either may be TN_NONE; `step` is positive. */
TN_API tn_tensor *tn_slice(tn_tensor *self, int64_t dim, int64_t start, int64_t end, int64_t step);
TN_API tn_tensor *tn_narrow(tn_tensor *self, int64_t dim, int64_t start, int64_t length);
/* One slice, without that dimension. */
TN_API tn_tensor *tn_select(tn_tensor *self, int64_t dim, int64_t index);
/* Replaces two dimensions with a last one. A positive `offset` is above the main diagonal, here and below. */
TN_API tn_tensor *tn_diagonal(tn_tensor *self, int64_t offset, int64_t dim1, int64_t dim2);
/* The windows of `size` slices along `dim`, with a new last dimension that runs through each. */
TN_API tn_tensor *tn_unfold(tn_tensor *self, int64_t dim, int64_t size, int64_t step);
/* Any view that stays within the storage. With TN_NONE it starts where `self` does. */
TN_API tn_tensor *tn_as_strided(tn_tensor *self, tn_dims shape, tn_dims strides, int64_t storage_offset);

/* A complex tensor as pairs of reals along a new last dimension, and back. The pairs must be aligned in the storage. */
TN_API tn_tensor *tn_view_as_real(tn_tensor *self);
TN_API tn_tensor *tn_view_as_complex(tn_tensor *self);
/* One part of each complex number. A tensor that is not complex is its own real part, and has no imaginary one. */
TN_API tn_tensor *tn_real(tn_tensor *self);
TN_API tn_tensor *tn_imag(tn_tensor *self);
/* The same bytes as another dtype, but not as bool, and without a gradient. If the sizes of the two differ, the last
   dimension must be contiguous, and grows or shrinks. */
TN_API tn_tensor *tn_view_dtype(tn_tensor *self, tn_dtype dtype);

/* Views of `size` slices each along `dim`; the last may have fewer. It and its kin make at most 2^24. */
TN_API tn_list *tn_split(tn_tensor *self, int64_t size, int64_t dim);
/* The same, with the least size that gives at most `chunks` views. */
TN_API tn_list *tn_chunk(tn_tensor *self, int64_t chunks, int64_t dim);
/* Exactly `sections` views, whose sizes differ by at most 1. */
TN_API tn_list *tn_tensor_split(tn_tensor *self, int64_t sections, int64_t dim);
/* Views with these sizes; or that end before these positions, and one more. */
TN_API tn_list *tn_split_with_sizes(tn_tensor *self, tn_dims sizes, int64_t dim);
TN_API tn_list *tn_tensor_split_indices(tn_tensor *self, tn_dims indices, int64_t dim);
/* The same for any number of positions, which are an int64 vector on the CPU. */
TN_API tn_list *tn_tensor_split_tensor(tn_tensor *self, tn_tensor *indices, int64_t dim);
/* Equal views along dimension 1 (0 for a vector), 0 and 2. */
TN_API tn_list *tn_hsplit(tn_tensor *self, int64_t sections);
TN_API tn_list *tn_vsplit(tn_tensor *self, int64_t sections);
TN_API tn_list *tn_dsplit(tn_tensor *self, int64_t sections);
/* One view for each slice, without that dimension. */
TN_API tn_list *tn_unbind(tn_tensor *self, int64_t dim);

/* ---- Copies ---- */

TN_API tn_tensor *tn_cat(tn_list *tensors, int64_t dim);
TN_API tn_tensor *tn_stack(tn_list *tensors, int64_t dim);
/* Join along dimension 1 (0 for vectors), 0 and 2, after tn_atleast_1d, 2d and 3d. */
TN_API tn_tensor *tn_hstack(tn_list *tensors);
TN_API tn_tensor *tn_vstack(tn_list *tensors);
TN_API tn_tensor *tn_dstack(tn_list *tensors);
/* Joins along dimension 1, where a vector is one column. */
TN_API tn_tensor *tn_column_stack(tn_list *tensors);

/* `repeats` has a count for each dimension, and may add leading ones. For tn_tile, it may also leave them out. */
TN_API tn_tensor *tn_repeat(tn_tensor *self, tn_dims repeats);
TN_API tn_tensor *tn_tile(tn_tensor *self, tn_dims repeats);
TN_API tn_tensor *tn_flip(tn_tensor *self, tn_dims dims);
/* Along dimension 0, and 1. */
TN_API tn_tensor *tn_flipud(tn_tensor *self);
TN_API tn_tensor *tn_fliplr(tn_tensor *self);
/* Turns `k` quarters in the plane of two dimensions, from the first towards the second. */
TN_API tn_tensor *tn_rot90(tn_tensor *self, int64_t k, tn_dims dims);
/* With TN_NO_DIMS, one shift applies to the flattened tensor. */
TN_API tn_tensor *tn_roll(tn_tensor *self, tn_dims shifts, tn_dims dims);

/* The matrix of a vector's elements; or a copy of a matrix's diagonal. */
TN_API tn_tensor *tn_diag(tn_tensor *self, int64_t diagonal);
/* The matrix of the flattened tensor. */
TN_API tn_tensor *tn_diagflat(tn_tensor *self, int64_t offset);
/* The inverse of tn_diagonal, with zeros elsewhere. */
TN_API tn_tensor *tn_diag_embed(tn_tensor *self, int64_t offset, int64_t dim1, int64_t dim2);
/* Matrices corner to corner, with zeros elsewhere. A vector is one row. */
TN_API tn_tensor *tn_block_diag(tn_list *tensors);
/* Zero what is above, or below, a diagonal of the last two dimensions. */
TN_API tn_tensor *tn_tril(tn_tensor *self, int64_t diagonal);
TN_API tn_status tn_tril_(tn_tensor *self, int64_t diagonal);
TN_API tn_tensor *tn_triu(tn_tensor *self, int64_t diagonal);
TN_API tn_status tn_triu_(tn_tensor *self, int64_t diagonal);

/* A copy of `self` in which `source`, of the same shape, replaces the view that tn_select, tn_slice or tn_diagonal
   gives. */
TN_API tn_tensor *tn_select_scatter(tn_tensor *self, tn_tensor *source, int64_t dim, int64_t index);
TN_API tn_tensor *tn_slice_scatter(tn_tensor *self, tn_tensor *source, int64_t dim, int64_t start, int64_t end,
                                   int64_t step);
TN_API tn_tensor *tn_diagonal_scatter(tn_tensor *self, tn_tensor *source, int64_t offset, int64_t dim1, int64_t dim2);

/* ---- Padding ---- */

typedef enum tn_pad_mode {
    TN_PAD_CONSTANT = 0,
    TN_PAD_REFLECT = 1, /* without repeating the edge, so by less than the size */
    TN_PAD_REPLICATE = 2,
    TN_PAD_CIRCULAR = 3 /* by at most the size */
} tn_pad_mode;

/* `pad` holds (before, after) for the last dimension, then for the one before it, and so on. A negative amount crops.
   `value` is 0 unless the mode is constant. */
TN_API tn_tensor *tn_pad(tn_tensor *input, tn_dims pad, tn_pad_mode mode, double value);

#endif
