/* What distributions and bijectors share: dtypes and devices, shapes, and checks of values. */
#ifndef DISTRIBUTIONS_SUPPORT_H
#define DISTRIBUTIONS_SUPPORT_H

#include <math.h>
#include <tensor.h>
#include <tensor/call.h>

/* ---- Placement: the dtype and the device that some tensors agree on. All zeros leave both open. ---- */

struct placement {
    tn_dtype dtype; /* TN_DTYPE_AUTO until a real tensor has a say */
    tn_device device;
    bool has_device; /* numbers and 0-d CPU tensors have no say */
};

/* These two record an error if they give false. `name` is the tensor's. */
bool placement_add(struct placement *placement, tn_tensor *tensor, const char *caller, const char *name);
bool placement_merge(struct placement *placement, struct placement other, const char *caller);

static inline tn_dtype placement_dtype(struct placement placement) {
    return placement.dtype == TN_DTYPE_AUTO ? TN_FLOAT32 : placement.dtype;
}

/* A tensor or a number as a tensor of this dtype and device, with no copy from the host. */
tn_tensor *placed(tn_tensor *tensor, tn_dtype dtype, tn_device device);

/* Of a real dtype: the smallest normal number, and the gap below 1. */
double smallest_normal_of(tn_dtype dtype);
double gap_below_one(tn_dtype dtype);

/* ---- Shapes. A count of -1 stands for a failure, and passes through. ---- */

/* The first `count` sizes, and the last. */
tn_dims shape_head(tn_dims shape, int64_t count);
tn_dims shape_tail(tn_dims shape, int64_t count);
/* These two record an error if they fail. */
tn_dims shape_join(tn_dims first, tn_dims second, const char *caller);
tn_dims shape_broadcast(tn_dims a, tn_dims b, const char *caller);
/* Whether a caller's shape is one; otherwise it records an error. */
bool check_sizes_of(tn_dims shape, const char *caller, const char *name);
/* Whether `shape` broadcasts to this very `target`. It records no error. */
bool shape_expands_to(tn_dims shape, tn_dims target);

/* Over the last `count` dimensions, which may be none. */
tn_tensor *sum_last(tn_tensor *tensor, int64_t count);
tn_tensor *all_last(tn_tensor *tensor, int64_t count);

/* ---- Values ---- */

/* Records "caller: `name` must be RULE" unless every element of `valid` is true. On a GPU the error comes later, so
   what follows must be safe for any values. */
bool require_all(tn_tensor *valid, const char *caller, const char *name, const char *rule);
/* Whether each vector has no negative element, and sums to 1 as nearly as `dtype` allows. */
tn_tensor *lies_on_simplex(tn_tensor *vectors, tn_dtype dtype);

static inline tn_tensor *one_minus(tn_tensor *x) {
    return tn_rsub(x, tn_int(1));
}

static inline tn_tensor *plus(tn_tensor *x, double number) {
    return tn_add(x, tn_float(number));
}

static inline tn_tensor *times(tn_tensor *x, double number) {
    return tn_mul(x, tn_float(number));
}

#endif
