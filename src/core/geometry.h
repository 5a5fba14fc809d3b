/* Arithmetic on shapes and strides. Functions that take a tn_array read only its metadata. */
#ifndef CORE_GEOMETRY_H
#define CORE_GEOMETRY_H

#include <tensor/backend.h>

/* Room for a tensor's metadata before the tensor exists. */
struct layout {
    tn_array array; /* points into the two below */
    int64_t shape[TN_MAX_DIMS];
    int64_t strides[TN_MAX_DIMS];
};

/* Sets all but the strides, and checks that no size is negative and that the bytes can be counted. */
bool layout_init(struct layout *layout, int64_t ndim, const int64_t *shape, tn_dtype dtype, tn_device device,
                 const char *caller);
/* Checks that no stride is negative, and that the bytes they reach can be counted. */
bool layout_set_strides(struct layout *layout, const tn_dims *strides, const char *caller);
/* Channels-last needs four dimensions. */
void layout_set_format(struct layout *layout, tn_memory_format format);
bool format_check(const tn_array *array, tn_memory_format format, const char *caller);
/* Both of those, the check first. */
bool layout_choose_format(struct layout *layout, tn_memory_format format, const char *caller);
/* Dense, with the dimensions in the order that the operands, broadcast to this shape, have them in memory. Where they
   disagree, the first that has an opinion wins. */
void layout_follow(struct layout *layout, const tn_array *const *operands, int count);
/* The same for one array of this shape, whose very strides are kept if it is dense. */
void layout_like(struct layout *layout, const tn_array *like);

bool dims_check(const tn_dims *dims, const char *caller);
tn_dims array_strides(const tn_array *array);
tn_text array_shape_text(const tn_array *array);
/* "[2, 3] float32 on cpu" */
tn_text array_kind_text(const tn_array *array);
/* Makes a dimension non-negative; or gives -1, with an error. With no dimensions, 0 and -1 are allowed. */
int64_t wrap_dim(int64_t dim, int64_t ndim, const char *caller);

/* The elements from the first to the last, gaps included. */
int64_t array_span(const tn_array *array);
bool array_has_format(const tn_array *array, tn_memory_format format);
/* No gaps and no overlap, in some order of the dimensions. */
bool array_is_dense(const tn_array *array);
/* False only if no two elements can share an address. */
bool array_may_overlap_itself(const tn_array *array);
/* Whether two elements surely do, through a stride of 0. */
bool array_is_expanded(const tn_array *array);
bool array_broadcasts_to(const tn_array *array, const tn_array *target);
/* Widens a shape so that these sizes broadcast to it too. If they cannot, it gives false and changes nothing. */
bool dims_broadcast(tn_dims *shape, const int64_t *sizes, int64_t count);

static inline bool array_same_shape(const tn_array *a, const tn_array *b) {
    if (a->ndim != b->ndim)
        return false;
    for (int d = 0; d < a->ndim; d++)
        if (a->shape[d] != b->shape[d])
            return false;
    return true;
}

/* The same shape, dtype and device. */
static inline bool array_same_kind(const tn_array *a, const tn_array *b) {
    return array_same_shape(a, b) && a->dtype == b->dtype && tn_device_equal(a->device, b->device);
}

/* The same shape, and the same strides wherever they matter. */
static inline bool array_same_layout(const tn_array *a, const tn_array *b) {
    if (a->ndim != b->ndim)
        return false;
    for (int d = 0; d < a->ndim; d++)
        if (a->shape[d] != b->shape[d] || (a->strides[d] != b->strides[d] && a->shape[d] > 1))
            return false;
    return true;
}

#endif
