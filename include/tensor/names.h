/* Named dimensions, by the rules of PyTorch 1.13.

   Ops check the names of their arguments, and pass them on:
     - Pointwise ops and cat match names from the right, where a dimension without one matches any. A mismatch is an
       error, as is a name at two different positions.
     - Copies, conversions, scans, softmax, sorting, slices and splits keep the names.
     - Reductions, select, unbind and squeeze drop those of the dimensions that they remove.
     - Transposes move them, and matrix products drop the two that they contract.
     - A tensor that is written in place takes the result's names. Any other output must have those, or none.
   Any other op refuses a tensor with names; drop them first. Backward passes ignore names, and files do not hold them.
   A program that sets no name pays nothing for any of this.

   A list of names is one string, with commas or spaces between them: "N, C, H, W". A name is up to 63 ASCII letters,
   digits and underscores, and does not start with a digit. No two dimensions have the same one. Where a function allows
   them, "None" stands for a dimension without a name, and one "..." for all that the list does not mention. */
#ifndef TENSOR_NAMES_H
#define TENSOR_NAMES_H

#include <tensor/base.h>

/* ---- Reading names. These work while an error is pending. ---- */

TN_API bool tn_has_names(tn_tensor *self);
/* NULL, with no error, for a dimension without one. It lasts until the tensor is freed or its names change. */
TN_API const char *tn_dim_name(tn_tensor *self, int64_t dim);
/* The positions of named dimensions, for any op that takes those: tn_sum_dim(x, tn_find_dims(x, "H, W"), false).
   A missing name is an error, and gives -1, or a count of -1. */
TN_API int64_t tn_find_dim(tn_tensor *self, const char *name);
TN_API tn_dims tn_find_dims(tn_tensor *self, const char *names);

/* ---- Setting names. Each result is a view. ---- */

/* `names` has an item for each dimension, and may use None and "...". NULL drops all names. */
TN_API tn_tensor *tn_rename(tn_tensor *self, const char *names);
/* The same for the tensor itself, and not for its other views. */
TN_API tn_status tn_rename_(tn_tensor *self, const char *names);
/* Changes one name, to another or to None. */
TN_API tn_tensor *tn_rename_dim(tn_tensor *self, const char *name, const char *new_name);
/* tn_rename, where it is an error to change or drop a name that the tensor has. */
TN_API tn_tensor *tn_refine_names(tn_tensor *self, const char *names);

/* ---- Arranging by name ---- */

/* A view with the dimensions in this order, and one of size 1 for each name that `self` lacks. Unless `order` has a
   "...", it must name every dimension of `self`. */
TN_API tn_tensor *tn_align_to(tn_tensor *self, const char *order);
/* The same with the names of `other`, which has one for each dimension, so that the two broadcast by name. */
TN_API tn_tensor *tn_align_as(tn_tensor *self, tn_tensor *other);
/* tn_flatten of neighbouring dimensions, given in their order, into one that is called `new_name`. */
TN_API tn_tensor *tn_flatten_named(tn_tensor *self, const char *names, const char *new_name);
/* tn_unflatten of one dimension, with a new name for each size. */
TN_API tn_tensor *tn_unflatten_named(tn_tensor *self, const char *name, const char *new_names, tn_dims sizes);

#endif
