/* The optimizer behind a handle, and the interface that each method of optimisation fills in. */
#ifndef OPTIM_OPTIMIZER_H
#define OPTIM_OPTIMIZER_H

#include "core/handle.h"

#include <tensor.h>
#include <tensor/call.h>

enum { STATE_SLOTS = 4 };

/* What a slot of each parameter's state holds. Tensors start as zeros. */
enum state_kind {
    STATE_UNUSED,
    STATE_PER_ELEMENT, /* with the parameter's shape, strides, dtype and device */
    STATE_COUNTER      /* a 0-d int64 on its device, so that a replayed graph keeps counting */
};

/* Parameters of one group that one fused call updates. The handles last for a step; the lists run in parallel. */
struct batch {
    tn_device device;
    tn_dtype dtype;
    bool first_update;
    tn_tensor *lr;
    tn_list *parameters, *grads;
    tn_list *state[STATE_SLOTS]; /* empty for an unused slot */
};

struct method {
    const char *name;    /* for messages */
    const char *op_name; /* the fused op, which `update` is given */
    size_t options_size;
    void (*update)(const tn_op *op, const struct batch *batch, const void *options);
};

struct parameter {
    struct object *tensor;
    struct object *state[STATE_SLOTS];
    bool updated;

    /* During a step: its batch, or -1 if it has no gradient; and the copy that is updated if it is not dense. */
    int64_t batch;
    tn_tensor *dense_copy;
};

/* The learning rate in a device's memory, where a captured graph reads it. */
struct rate_copy {
    tn_device device;
    struct object *tensor;
};

struct group {
    void *options;
    enum state_kind state[STATE_SLOTS];
    double lr;
    double initial_lr; /* the rate when a schedule first saw the group; until then NaN */

    struct parameter *parameters;
    int64_t parameter_count;
    struct rate_copy *rates;
    int64_t rate_count, rate_capacity;
    struct batch *batches;
    int64_t batch_count, batch_capacity;
};

struct optimizer {
    struct object object;
    const struct method *method;
    const tn_op *op;
    struct group *groups;
    int64_t group_count, group_capacity;
};

/* A group as a method describes it. `options` is copied. */
struct group_settings {
    const void *options;
    double lr;
    enum state_kind state[STATE_SLOTS];
};

/* An optimizer is made in two calls, with its first group added between them. The second returns it; or, after an
   error, frees it and gives NULL. */
tn_optimizer *optimizer_begin(const struct method *method);
tn_optimizer *optimizer_finish(tn_optimizer *optimizer);
tn_status optimizer_add_group(tn_optimizer *optimizer, const struct method *method, tn_list *parameters,
                              const struct group_settings *settings);

void group_set_lr(struct group *group, double lr, const char *caller);

/* These record an error unless the value is finite and not negative, or is in [0, 1). */
void check_not_negative(double value, const char *name, const char *caller);
void check_below_one(double value, const char *name, const char *caller);

#endif
