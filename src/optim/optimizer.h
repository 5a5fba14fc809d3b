/* The optimizer behind a handle, and the interface that each method of optimisation fills in. */
#ifndef OPTIM_OPTIMIZER_H
#define OPTIM_OPTIMIZER_H

#include "core/handle.h"
#include "nn/changes.h"
#include "optim/options.h"

#include <tensor.h>
#include <tensor/call.h>

struct optimizer;
struct step;

/* ---- Methods ---- */

/* What a parameter's state is made from. */
struct state_request {
    const struct optimizer *optimizer;
    const void *options;
    tn_tensor *parameter;
    tn_list *earlier; /* the state whose values will be copied in by name, or an empty list */
};

/* The state of a fused method has an item for each list of `_optimizer_step_`, and NULL where it is not used. */
enum { FIRST_STATE, SECOND_STATE, THIRD_STATE, STEP_COUNT, FIRST_SCALAR, SECOND_SCALAR, FUSED_SLOTS };

struct method {
    const char *name;
    struct option_table options; /* for a fused method, in the order that its kernel reads them */
    bool real_only, matrices_only, one_group;
    bool any_integers; /* otherwise the integers in its state are counts */
    /* Optional. Records an error if options that are each in range do not go together. */
    void (*check_options)(const void *options, const char *caller);

    /* Appends the tensors of a state that has seen no step. */
    void (*make_state)(tn_list *state, const struct state_request *request);
    /* Gives each of the step's turns its update. */
    void (*update)(struct step *step);
    /* For a method that has no `update`, as it calls the closure itself. Returns the first loss. */
    tn_tensor *(*minimize)(struct optimizer *optimizer, tn_closure closure, void *data);

    /* For a fused method: the names of its slots, and optionally a bit for each that these options do not use. */
    const char *slots[FUSED_SLOTS];
    uint32_t (*unused_slots)(const void *options);
};

/* ---- The optimizer ---- */

/* What a parameter was like when its state was made. */
struct fit {
    tn_device device;
    tn_dtype dtype;
    uint32_t unused_slots;
    bool contiguous;
    tn_dims strides;
};

struct parameter {
    struct object *tensor;
    struct object *state; /* a named list, or NULL before the first update */
    struct fit fit;
};

/* A group's options in a device's memory, where a captured graph reads them. */
struct device_options {
    tn_device device;
    struct object *vector; /* float64, in the order of the table */
    struct object *named;  /* a list of views of its elements */
};

struct group {
    void *options;
    double initial_lr;
    int64_t first, end; /* its stretch of the optimizer's parameters */
    struct device_options *copies;
    int64_t copy_count, copy_capacity;
};

struct optimizer {
    struct object object;
    const struct method *method;
    void *defaults; /* the options of a new group */
    void *data;     /* the method's own, which may hold the method itself */
    tn_destructor destroy;
    bool busy; /* a callback may be running */

    tn_optimizer_partition partition; /* all zeros if it has none */
    void *partition_data;
    tn_destructor destroy_partition;

    struct group *groups;
    int64_t group_count, group_capacity;
    struct parameter *parameters;
    int64_t parameter_count, parameter_capacity;
};

/* `options` is the caller's struct, or NULL. */
tn_optimizer *optimizer_new(const struct method *method, tn_list *parameters, const void *options);
/* The same with data, which it destroys even on failure. */
tn_optimizer *optimizer_new_with(const struct method *method, tn_list *parameters, const void *options, void *data,
                                 tn_destructor destroy);

/* Defines the two exported functions of the method NAME. */
#define EXPORT_OPTIMIZER(name)                                                                                         \
    void tn_##name##_options_init(tn_##name##_options *options, size_t size) {                                         \
        optimizer_write_defaults(&(name), options, size);                                                              \
    }                                                                                                                  \
    tn_optimizer *tn_##name(tn_list *parameters, const tn_##name##_options *options) {                                 \
        return optimizer_new(&(name), parameters, options);                                                            \
    }
void optimizer_write_defaults(const struct method *method, void *options, size_t size);

/* Between these two, a scope is open with grad mode off, and a callback can neither free nor rearrange the optimizer.
   The first gives NULL on failure. The second passes `result` out of the scope, or after an error gives NULL. */
struct optimizer *optimizer_enter(tn_optimizer *handle, tn_scope *scope, const char *caller);
void *optimizer_leave(struct optimizer *optimizer, tn_scope scope, void *result);

/* The group, or NULL with an error. */
struct group *optimizer_group(struct optimizer *optimizer, int64_t index, const char *caller);
tn_list *optimizer_parameters(const struct optimizer *optimizer, int64_t first, int64_t end);

/* ---- Partitions. Without one, an optimizer owns every parameter, and the others do nothing. ---- */

bool partition_owns(struct optimizer *optimizer, int64_t index);
void partition_before_step(struct optimizer *optimizer, tn_tensor *skip);
void partition_after_step(struct optimizer *optimizer);

/* ---- Options ---- */

/* What a group saves beside its options. */
#define INITIAL_LR "initial_lr"
#define PARAMETER_COUNT "parameter_count"

/* A copy on the heap, or NULL after an error. */
void *options_copy(const struct method *method, const void *options);
/* Checks each option, and then that they go together. */
bool options_check(const struct method *method, const void *options, const char *caller);
/* The copy on a device, which is made if need be; or NULL, with an error. It moves when another is made. */
const struct device_options *group_options_on(const struct method *method, struct group *group, tn_device device);
/* Brings one option up to date in all copies. */
void group_publish(const struct method *method, const struct group *group, int64_t option);

/* ---- State ---- */

/* Records an error during the capture of a CUDA graph, which would set up state again on every replay. */
bool may_set_up_state(void);
/* A new state for the parameter as it is now, with the values of `earlier` not yet in it. */
tn_list *state_blank(const struct state_request *request);
/* Copies into each tensor of `state` the one of that name in `source`, if there is one. */
void state_fill(tn_list *state, tn_list *source);
/* Puts into `state` each tensor of `earlier` that is laid out as its namesake there, since a captured graph may hold
   its address. Unless they are NULL, `reused` gets those tensors, and `replaced` the namesakes. */
void state_reuse(tn_list *state, tn_list *earlier, tn_list *reused, tn_list *replaced);
/* Makes `state`, which may be NULL, that of a parameter in this group. */
void state_keep(const struct method *method, const struct group *group, struct parameter *parameter, tn_list *state);
/* The parameter's state, made or converted to suit `tensor`, which is a handle to it. */
tn_list *state_of(const struct optimizer *optimizer, const struct group *group, struct parameter *parameter,
                  tn_tensor *tensor);
uint32_t unused_slots(const struct method *method, const void *options);
/* A number as a state dict holds it. */
tn_tensor *integer_entry(int64_t value);
tn_tensor *real_entry(double value);
/* Whether two tensors of one shape have the same dtype, device and order in memory. */
bool is_laid_out_like(tn_tensor *tensor, tn_tensor *like);

#endif
