/* The gradient scaler behind a handle. */
#ifndef AMP_SCALER_H
#define AMP_SCALER_H

#include "core/handle.h"

#include <tensor/amp.h>

/* An optimizer whose gradients have been unscaled in this iteration. */
struct visit {
    struct object *optimizer;
    struct object *found_inf; /* a 0-d float32 tensor */
    bool stepped;
};

struct scaler {
    struct object object;
    tn_scaler_options options;
    tn_device device;
    /* 0-d tensors of float32 and int64; or NULL if it is not enabled. They change in place, as a CUDA graph needs. */
    struct object *scale, *growth_tracker;
    struct visit *visits;
    int64_t visit_count, visit_capacity;
    void (*overflow_hook)(tn_tensor *found_inf, void *data);
    void *hook_data;
    tn_destructor destroy_hook_data;
};

void scaler_end_iteration(struct scaler *scaler);

#endif
