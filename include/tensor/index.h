/* Reading and writing elements at the positions that other tensors hold.

   An index is int64 or int32, with values in [0, size) unless a comment lets it count from the end. A bad one is a
   TN_ERROR_INDEX; a GPU skips it, and reports it at the next wait. Gradients are always dense.

   Indices may repeat. Of several writes to one element the last stays, and reductions go in the order of the indices;
   on a GPU both hold only under TN_SETTING_DETERMINISTIC. The 16-bit reals reduce in float32, and round once. */
#ifndef TENSOR_INDEX_H
#define TENSOR_INDEX_H

#include <tensor/base.h>

/* ---- NumPy's indexing ----

   x[0, 1::2]          tn_index(x, TN_KEYS(tn_key_int(0), tn_key_range(1, TN_NONE, 2)))
   x[..., None, rows]  tn_index(x, TN_KEYS(tn_key_ellipsis(), tn_key_new_axis(), tn_key_tensor(rows)))
   x[:, mask] = 0      tn_index_put_(x, TN_KEYS(tn_key_all(), tn_key_tensor(mask)), tn_int(0)) */

typedef enum tn_key_kind {
    TN_KEY_INT = 1,
    TN_KEY_RANGE = 2,
    TN_KEY_ELLIPSIS = 3,
    TN_KEY_NEW_AXIS = 4,
    TN_KEY_TENSOR = 5
} tn_key_kind;

/* One item between Python's brackets. It is passed and returned by value, and borrows its tensor. */
typedef struct tn_key {
    tn_key_kind kind;
    int32_t reserved;
    int64_t start, end, step; /* an integer is in `start` */
    tn_tensor *tensor;
} tn_key;

/* Integers, bounds and the values of an index tensor may all count from the end. */
TN_API tn_key tn_key_int(int64_t index);
/* start:end:step, as tn_slice takes them. */
TN_API tn_key tn_key_range(int64_t start, int64_t end, int64_t step);
TN_API tn_key tn_key_all(void);
TN_API tn_key tn_key_ellipsis(void);
TN_API tn_key tn_key_new_axis(void);
/* An index, or a bool mask that covers as many dimensions as it has. It may be on the CPU when the indexed tensor is
   not. A 0-d index counts as an integer; that and a mask wait for their device, unless a mask alone gets one value. */
TN_API tn_key tn_key_tensor(tn_tensor *tensor);

/* TN_KEYS(a, b) stands for the two parameters `keys, count`, within a call. */
#ifdef __cplusplus
template <size_t Count>
struct tn_key_array {
    tn_key at[Count];
};
template <class... Keys>
tn_key_array<sizeof...(Keys)> tn_keys_of(Keys... keys) {
    return {{keys...}};
}
#define TN_KEYS(...)                                                                                                   \
    tn_keys_of(__VA_ARGS__).at, int64_t {                                                                              \
        sizeof(tn_keys_of(__VA_ARGS__)) / sizeof(tn_key)                                                               \
    }
#else
#define TN_KEYS(...) (const tn_key[]){__VA_ARGS__}, (int64_t)(sizeof((const tn_key[]){__VA_ARGS__}) / sizeof(tn_key))
#endif

/* self[keys]: a view if no key is a tensor, and otherwise a copy. The tensors broadcast together, and their dimensions
   replace those that they index if these are neighbours, and otherwise come first. As in PyTorch, and unlike in NumPy,
   integers have been applied by then. */
TN_API tn_tensor *tn_index(tn_tensor *self, const tn_key *keys, int64_t count);
/* self[keys] = values, which is a number, or a tensor of the same dtype that broadcasts to self[keys]. */
TN_API tn_status tn_index_put_(tn_tensor *self, const tn_key *keys, int64_t count, tn_tensor *values);
TN_API tn_tensor *tn_index_put(tn_tensor *self, const tn_key *keys, int64_t count, tn_tensor *values);
/* With `accumulate` they are added, as often as an element is named. */
TN_API tn_status tn_index_put_with_(tn_tensor *self, const tn_key *keys, int64_t count, tn_tensor *values,
                                    bool accumulate);
TN_API tn_tensor *tn_index_put_with(tn_tensor *self, const tn_key *keys, int64_t count, tn_tensor *values,
                                    bool accumulate);

/* ---- Reductions ---- */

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

/* ---- Elements of the flattened tensor. Indices may count from the end. ---- */

/* The result has the shape of `index`. */
TN_API tn_tensor *tn_take(tn_tensor *self, tn_tensor *index);
/* `source` has as many elements as `index`. With `accumulate` they are added. */
TN_API tn_tensor *tn_put(tn_tensor *self, tn_tensor *index, tn_tensor *source, bool accumulate);
TN_API tn_status tn_put_(tn_tensor *self, tn_tensor *index, tn_tensor *source, bool accumulate);

/* ---- Masks, which are bool, and broadcast with `self` ---- */

/* `value` is a number or a 0-d tensor. */
TN_API tn_tensor *tn_masked_fill(tn_tensor *self, tn_tensor *mask, tn_tensor *value);
TN_API tn_status tn_masked_fill_(tn_tensor *self, tn_tensor *mask, tn_tensor *value);
/* A vector, in row-major order. It waits for the device, to learn its size. */
TN_API tn_tensor *tn_masked_select(tn_tensor *self, tn_tensor *mask);
/* The picked elements get the first ones of `source`, in row-major order. Too few is an error. */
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
/* The coordinates of row-major positions in `shape`, as a tensor for each dimension. Unlike in PyTorch, a position out
   of range is an error. */
TN_API tn_list *tn_unravel_index(tn_tensor *indices, tn_dims shape);
/* [2, count]: the rows and the columns of the elements that tn_tril, or tn_triu, keeps. `dtype` may also be int32. */
TN_API tn_tensor *tn_tril_indices(int64_t rows, int64_t columns, int64_t offset, tn_dtype dtype, tn_device device);
TN_API tn_tensor *tn_triu_indices(int64_t rows, int64_t columns, int64_t offset, tn_dtype dtype, tn_device device);
/* Adds a last dimension of `num_classes`, with a 1 where `self` says and 0 elsewhere. With TN_NONE or -1 it waits for
   the device, and takes one more than the largest. */
TN_API tn_tensor *tn_one_hot(tn_tensor *self, int64_t num_classes);

/* ---- Repeating and combining ---- */

/* Repeats each slice along `dim` in turn; with TN_NONE, each element of the flattened tensor. `repeats` is a number, or
   an index tensor with one count, or with one for each slice. For a tensor it waits for the device, unless
   `output_size` gives the sum of the counts. */
TN_API tn_tensor *tn_repeat_interleave(tn_tensor *self, tn_tensor *repeats, int64_t dim);
TN_API tn_tensor *tn_repeat_interleave_with(tn_tensor *self, tn_tensor *repeats, int64_t dim, int64_t output_size);
/* A row for each way to choose `r` elements of a vector, in the order of Python's itertools. */
TN_API tn_tensor *tn_combinations(tn_tensor *self, int64_t r, bool with_replacement);
/* A row for each way to choose an element of each vector. One vector gives a copy of itself. */
TN_API tn_tensor *tn_cartesian_prod(tn_list *tensors);

#endif
