/* Sorting, searching and counting, for every dtype but the complex ones.

   NaN sorts after infinity, and the two zeros are equal. Equal elements keep their order, in either direction, so every
   device gives the same indices; PyTorch leaves the choice among them open. Indices are int64. A NULL pointer skips a
   result. A bad value inside a tensor on a GPU is reported by the next call that waits for it. */
#ifndef TENSOR_SORT_H
#define TENSOR_SORT_H

#include <tensor/base.h>

/* ---- Sorting and selecting ---- */

TN_API tn_status tn_sort(tn_tensor *self, int64_t dim, bool descending, tn_tensor **values, tn_tensor **indices);
TN_API tn_tensor *tn_argsort(tn_tensor *self, int64_t dim, bool descending);
/* The values, ascending along dimension 0. */
TN_API tn_tensor *tn_msort(tn_tensor *self);

/* The first k of a descending sort if `largest`, and otherwise of an ascending one, without its cost. Not for bool. */
TN_API tn_status tn_topk(tn_tensor *self, int64_t k, int64_t dim, bool largest, tn_tensor **values,
                         tn_tensor **indices);
/* The k-th smallest, where k counts from 1. Not for bool. */
TN_API tn_status tn_kthvalue(tn_tensor *self, int64_t k, int64_t dim, bool keepdim, tn_tensor **values,
                             tn_tensor **indices);

/* The middle element, or the lower of two; NaN if there is one, or for an empty real tensor. Not for bool. Elements
   that equal it share the gradient, which along a dimension goes to the one chosen. */
TN_API tn_tensor *tn_median(tn_tensor *self);
TN_API tn_status tn_median_dim(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **values, tn_tensor **indices);
/* The same among the elements that are not NaN, if there are any. */
TN_API tn_tensor *tn_nanmedian(tn_tensor *self);
TN_API tn_status tn_nanmedian_dim(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **values, tn_tensor **indices);
/* The smallest of the most frequent values, and the last place where it occurs. */
TN_API tn_status tn_mode(tn_tensor *self, int64_t dim, bool keepdim, tn_tensor **values, tn_tensor **indices);

/* ---- Quantiles, of real dtypes ---- */

/* What to give for a quantile that lies between two elements. */
typedef enum tn_quantile_interpolation {
    TN_QUANTILE_LINEAR = 0,
    TN_QUANTILE_LOWER = 1,
    TN_QUANTILE_HIGHER = 2,
    TN_QUANTILE_MIDPOINT = 3,
    TN_QUANTILE_NEAREST = 4 /* halfway, the one whose rank from 0 is even */
} tn_quantile_interpolation;

/* `q` holds fractions from 0 to 1. It is a number, or has the dtype of `self`; a vector adds a first dimension to the
   result. TN_NONE for `dim` means all elements. Any NaN makes the result NaN. */
TN_API tn_tensor *tn_quantile(tn_tensor *self, tn_tensor *q, int64_t dim, bool keepdim);
TN_API tn_tensor *tn_quantile_with(tn_tensor *self, tn_tensor *q, int64_t dim, bool keepdim,
                                   tn_quantile_interpolation interpolation);
/* The same among the elements that are not NaN, if there are any. */
TN_API tn_tensor *tn_nanquantile(tn_tensor *self, tn_tensor *q, int64_t dim, bool keepdim);
TN_API tn_tensor *tn_nanquantile_with(tn_tensor *self, tn_tensor *q, int64_t dim, bool keepdim,
                                      tn_quantile_interpolation interpolation);

/* ---- Distinct values. These wait for a GPU, since the size of the result depends on the data. ---- */

/* The distinct elements, as an ascending vector. Every NaN is distinct. The first occurrence of each gets its gradient,
   where PyTorch has none. */
TN_API tn_tensor *tn_unique(tn_tensor *self);
/* With a `dim` other than TN_NONE, the distinct slices along it, in lexicographic order. `inverse` gives the place in
   `values` of each element or slice, and `counts` how often each value occurs. */
TN_API tn_status tn_unique_with(tn_tensor *self, int64_t dim, tn_tensor **values, tn_tensor **inverse,
                                tn_tensor **counts);
/* The same without sorting: only neighbours are merged. */
TN_API tn_tensor *tn_unique_consecutive(tn_tensor *self);
TN_API tn_status tn_unique_consecutive_with(tn_tensor *self, int64_t dim, tn_tensor **values, tn_tensor **inverse,
                                            tn_tensor **counts);

/* ---- Searching. The two tensors are promoted to one dtype, which is not bool. ---- */

/* For each value, how many elements of an ascending sequence are below it, or if `right` not above it. The sequence is
   a vector, or has one along its last dimension for each row of `values`. It should hold no NaN. */
TN_API tn_tensor *tn_searchsorted(tn_tensor *sorted_sequence, tn_tensor *values, bool right);
/* `sorter` is NULL, or the indices that would sort the sequence. */
TN_API tn_tensor *tn_searchsorted_with(tn_tensor *sorted_sequence, tn_tensor *values, bool out_int32, bool right,
                                       tn_tensor *sorter);
/* tn_searchsorted of a vector, with the two tensors swapped. */
TN_API tn_tensor *tn_bucketize(tn_tensor *self, tn_tensor *boundaries, bool right);
TN_API tn_tensor *tn_bucketize_with(tn_tensor *self, tn_tensor *boundaries, bool out_int32, bool right);
/* Whether each element equals one of `test_elements`. Either may be a number. */
TN_API tn_tensor *tn_isin(tn_tensor *elements, tn_tensor *test_elements);
TN_API tn_tensor *tn_isin_with(tn_tensor *elements, tn_tensor *test_elements, bool invert);

/* ---- Counting. Weights may be NULL. Unlike in PyTorch, they and the edges have gradients. ---- */

/* How often 0, 1, 2... occur in a vector of integers, in at least `minlength` bins; it waits for a GPU. With weights,
   their sums: float32 for float32, and otherwise float64. An empty vector gives int64 zeros. */
TN_API tn_tensor *tn_bincount(tn_tensor *self, tn_tensor *weights, int64_t minlength);

/* Histograms take a real dtype, and give the same one. A bin includes its left edge, and the last also its right one.
   NaN and elements outside the bins are not counted; but a range is taken from the elements only if all are finite. */

/* Counts in bins of equal width from `min` to `max`. If those are equal, the range is that of the elements. A 16-bit
   element's bin is found in float32, where PyTorch's CPU rounds at each step. */
TN_API tn_tensor *tn_histc(tn_tensor *self, int64_t bins, double min, double max);

/* Counts in bins of equal width over the range of the elements, and the bins + 1 edges. */
TN_API tn_status tn_histogram(tn_tensor *self, int64_t bins, tn_tensor **hist, tn_tensor **edges);
/* `range` is NULL, or the first and last edge. `weight` has the shape of `self`. With `density`, the histogram's
   integral is 1. */
TN_API tn_status tn_histogram_with(tn_tensor *self, int64_t bins, const tn_floats *range, tn_tensor *weight,
                                   bool density, tn_tensor **hist, tn_tensor **edges);
/* With edges of your own, as an ascending vector. */
TN_API tn_tensor *tn_histogram_by_edges(tn_tensor *self, tn_tensor *edges, tn_tensor *weight, bool density);

/* The same for points, whose coordinates are the last dimension of `self`. There is one count of bins for all
   coordinates or one for each, and a range has two numbers for each. Called by name, the op returns one list: the
   histogram, and then the edges. */
TN_API tn_status tn_histogramdd(tn_tensor *self, tn_dims bins, tn_tensor **hist, tn_list **edges);
TN_API tn_status tn_histogramdd_with(tn_tensor *self, tn_dims bins, const tn_floats *range, tn_tensor *weight,
                                     bool density, tn_tensor **hist, tn_list **edges);
TN_API tn_tensor *tn_histogramdd_by_edges(tn_tensor *self, tn_list *edges, tn_tensor *weight, bool density);

#endif
