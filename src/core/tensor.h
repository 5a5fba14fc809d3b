/* The tensor behind a handle. */
#ifndef CORE_TENSOR_H
#define CORE_TENSOR_H

#include "core/dtype.h"
#include "core/geometry.h"
#include "core/handle.h"
#include "core/storage.h"

/* Where a tensor's gradient goes: to one result of a node of the tape. The core only counts the reference. */
struct edge {
    struct node *node;
    int32_t result;
};

/* A name or NULL for each dimension, of which at least one is a name. It never changes, so tensors share it. */
struct dim_names {
    struct object object;
    const char *at[TN_MAX_DIMS];
};

struct tensor {
    struct object object;
    tn_array array; /* `data` is NULL, since a storage's bytes may move; tensor_array fills it in */
    struct storage *storage;
    int64_t offset;          /* in elements */
    struct dim_names *names; /* counted; or NULL */
    bool is_number;

    /* A view keeps the tensor at the root of its chain of views. It is `tracked` if the tape saw it being made. */
    bool tracked;
    struct tensor *base;
    struct edge edge;
    /* For a base, how often its edge was replaced. For a view, the base's count when its own edge was made. */
    uint64_t rewrites;

    int64_t sizes[]; /* the shape, then the strides */
};

/* A tensor with the metadata of `like` over a storage. It takes over one reference to that, even on failure; a NULL
   storage gives NULL. */
struct tensor *tensor_new(const tn_array *like, struct storage *storage, int64_t offset);
/* The same over new, uninitialised memory. */
struct tensor *tensor_empty(const tn_array *like, struct device *device);
/* The same data and names, with no history and no base. */
struct tensor *tensor_alias(const struct tensor *source);
struct tensor *tensor_number(const void *value, tn_dtype dtype);
/* Gives a tensor the storage and metadata of another with as many dimensions. It stops being a view. */
void tensor_replace_data(struct tensor *tensor, const struct tensor *source);
/* Whether the caller's reference is the only way to reach these bytes, so that it may write to them or keep them. */
bool tensor_is_exclusive(const struct tensor *tensor);
/* Whether the stretches of memory that the two span meet. */
bool tensors_may_overlap(const struct tensor *a, const struct tensor *b);

static inline void *tensor_data(const struct tensor *tensor) {
    char *start = tensor->storage->data;
    return start && tensor->array.numel > 0 ? start + tensor->offset * dtype_size(tensor->array.dtype) : NULL;
}

static inline tn_array tensor_array(const struct tensor *tensor) {
    tn_array array = tensor->array;
    array.data = tensor_data(tensor);
    return array;
}

static inline struct place tensor_place(const struct tensor *tensor) {
    return (struct place){tensor_data(tensor), tensor->storage};
}

static inline struct tensor *tensor_get(tn_tensor *handle, const char *caller) {
    return handle_get(handle, KIND_TENSOR, caller);
}

/* Records that the tensor's storage is released, and gives NULL. */
__attribute__((cold)) struct tensor *tensor_refuse_released(const struct tensor *tensor, const char *caller);

/* For code that goes on to the elements. NULL gives NULL. */
static inline struct tensor *tensor_if_present(struct tensor *tensor, const char *caller) {
    return tensor && storage_is_released(tensor->storage) ? tensor_refuse_released(tensor, caller) : tensor;
}

static inline struct tensor *tensor_use(tn_tensor *handle, const char *caller) {
    return handle_use(handle, KIND_TENSOR, caller);
}

#endif
