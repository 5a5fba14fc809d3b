/* What every part of libtensor_distributed uses. */
#ifndef DISTRIBUTED_SUPPORT_H
#define DISTRIBUTED_SUPPORT_H

/* These depend on nothing but the public API, and are compiled into both libraries. */
#include "core/heap.h"
#include "core/options.h"

#include <tensor.h>
#include <tensor/distributed/group.h>
#include <tensor/object.h>

/* Seconds on a clock that never goes back. */
double monotonic_seconds(void);

/* The destructor of a callback's data that is a kept handle. */
static inline void free_handle(void *handle) {
    tn_free(handle);
}

/* Whether two tensors can travel in one buffer. */
static inline bool same_kind(tn_tensor *a, tn_tensor *b) {
    return tn_tensor_dtype(a) == tn_tensor_dtype(b) && tn_device_equal(tn_tensor_device(a), tn_tensor_device(b));
}

/* Aborts the group if an error is pending, so that no peer waits for this rank. Returns whether one is. */
static inline bool abort_on_error(tn_process_group *group) {
    if (tn_error())
        tn_process_group_abort(group);
    return tn_error() != NULL;
}

#endif
