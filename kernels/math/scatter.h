/* What the kernels of gather and _scatter share on every device. */
#ifndef KERNELS_MATH_SCATTER_H
#define KERNELS_MATH_SCATTER_H

#include <string.h>
#include <tensor/backend.h>

/* What _check_index gives in place of a bad index. It stays out of range when a size is added to it. */
#define BAD_INDEX (INT64_MIN / 2)

typedef enum scatter_rule { SCATTER_SUM, SCATTER_PROD, SCATTER_AMAX, SCATTER_AMIN, SCATTER_ASSIGN } scatter_rule;

/* For bool, a sum is a maximum and a product a minimum. */
static inline scatter_rule scatter_rule_named(const char *name, tn_dtype dtype) {
    if (strcmp(name, "sum") == 0)
        return dtype == TN_BOOL ? SCATTER_AMAX : SCATTER_SUM;
    if (strcmp(name, "prod") == 0)
        return dtype == TN_BOOL ? SCATTER_AMIN : SCATTER_PROD;
    if (strcmp(name, "amax") == 0)
        return SCATTER_AMAX;
    return strcmp(name, "amin") == 0 ? SCATTER_AMIN : SCATTER_ASSIGN;
}

/* An array's data, seen with the shape of `like` and other strides. */
static inline tn_array array_over(const tn_array *array, const tn_array *like, const int64_t *strides) {
    tn_array result = *array;
    result.shape = like->shape;
    result.strides = strides;
    result.numel = like->numel;
    result.ndim = like->ndim;
    return result;
}

/* For each element of `index`, the first element of the lane of `self` that it points into. `strides` is filled in. */
static inline tn_array lane_starts(const tn_array *self, int64_t dim, const tn_array *index, int64_t *strides) {
    for (int d = 0; d < index->ndim; d++)
        strides[d] = d == dim ? 0 : self->strides[d];
    return array_over(self, index, strides);
}

/* The size of a lane, and the stride along it in elements. */
static inline int64_t lane_size(const tn_array *self, int64_t dim) {
    return self->ndim > 0 ? self->shape[dim] : 1;
}

static inline int64_t lane_stride(const tn_array *self, int64_t dim) {
    return lane_size(self, dim) > 1 ? self->strides[dim] : 0;
}

#endif
