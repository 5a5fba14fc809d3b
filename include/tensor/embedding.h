/* Embeddings: looking up rows of a table, `weight`, by the int64 or int32 indices in `input`.

   Bad and repeated indices behave as in <tensor/index.h>. The table's gradient is always dense, also where a call by
   name passes sparse=True. */
#ifndef TENSOR_EMBEDDING_H
#define TENSOR_EMBEDDING_H

#include <tensor/base.h>

typedef struct tn_embedding_options {
    size_t size;
    int64_t padding_idx;     /* TN_NONE; a row that gets no gradient, and that bags leave out; may count from the end */
    double max_norm;         /* INFINITY; with less, tn_embedding_renorm_ first writes to `weight` */
    double norm_type;        /* 2 */
    bool scale_grad_by_freq; /* false; with true, a row's gradient is divided by how often `input` names it */
    uint8_t reserved[7];
} tn_embedding_options;

TN_API void tn_embedding_options_init(tn_embedding_options *options, size_t size);
static inline tn_embedding_options tn_embedding_defaults(void) {
    tn_embedding_options options;
    tn_embedding_options_init(&options, sizeof options);
    return options;
}

/* The result has the shape of `input`, and a last dimension that runs through each row. */
TN_API tn_tensor *tn_embedding(tn_tensor *input, tn_tensor *weight);
TN_API tn_tensor *tn_embedding_with(tn_tensor *input, tn_tensor *weight, const tn_embedding_options *options);

/* Scales down each named row whose norm is above `max_norm`. The tape does not record it, but it counts as a write: a
   backward pass that needs `weight` as it was before is an error. */
TN_API tn_status tn_embedding_renorm_(tn_tensor *weight, tn_tensor *indices, double max_norm, double norm_type);

/* Of equal maxima the first gets the gradient. Unlike in PyTorch, NaN wins wherever it lies in its bag. */
typedef enum tn_bag_mode { TN_BAG_SUM = 0, TN_BAG_MEAN = 1, TN_BAG_MAX = 2 } tn_bag_mode;

/* [bags, columns]: reduces each bag of rows of a real table, without storing them. An empty bag gives zeros.
   Either `input` is a matrix with a bag in each row, and `offsets` is NULL; or it is a vector, and `offsets` holds
   where each bag starts, from 0 on and in order. */
TN_API tn_tensor *tn_embedding_bag(tn_tensor *input, tn_tensor *weight, tn_tensor *offsets, tn_bag_mode mode);
/* `per_sample_weights` is NULL, or for a sum has a factor for each index. With `include_last_offset`, one more offset
   says where the last bag ends. A maximum cannot scale its gradient by frequency; the others do it as tn_embedding
   does, where PyTorch's CPU kernel divides some rows by the counts of others. */
TN_API tn_tensor *tn_embedding_bag_with(tn_tensor *input, tn_tensor *weight, tn_tensor *offsets, tn_bag_mode mode,
                                        tn_tensor *per_sample_weights, bool include_last_offset,
                                        const tn_embedding_options *options);

#endif
