/* A step in progress, as a method's `update` sees it. */
#ifndef OPTIM_STEP_H
#define OPTIM_STEP_H

#include "optim/optimizer.h"

#define STEP_CALLER "optimizer_step"

/* A parameter that has a gradient. */
struct turn {
    int64_t group, index;
    tn_tensor *parameter, *grad;
    tn_list *state;
};

struct step {
    struct optimizer *optimizer;
    tn_tensor *skip;    /* a 0-d bool that the host cannot read, or NULL */
    struct turn *turns; /* in the order of the groups */
    int64_t turn_count;
    tn_list *targets, *values; /* the writes that wait for the end of the step */
};

/* Copies `value` to `target` once every turn has succeeded. */
void step_write(struct step *step, tn_tensor *target, tn_tensor *value);
/* The same, unless the step turns out to be skipped. */
void step_assign(struct step *step, tn_tensor *target, tn_tensor *value);

/* An `update` made of ops: it calls `take` for each turn in a scope of its own, with the options on its device. */
void step_take_turns(struct step *step, void (*take)(struct step *step, const struct turn *turn, tn_list *options));
/* Assigns parameter * (1 - lr * weight_decay) - rate * direction. */
void step_descend(struct step *step, const struct turn *turn, tn_list *options, tn_tensor *direction, tn_tensor *rate);
/* The tensor in float32, if it has less precision than that. */
tn_tensor *at_least_float32(tn_tensor *tensor);

/* The gradient, or NULL. That of a failed backward pass is an error. */
tn_tensor *complete_grad(tn_tensor *parameter, int64_t index, int64_t group);
/* The loss, or NULL with an error. */
tn_tensor *call_closure(tn_closure closure, void *data);

/* The two callbacks of a fused method. */
void fused_make_state(tn_list *state, const struct state_request *request);
void fused_update(struct step *step);
#define FUSED .make_state = fused_make_state, .update = fused_update

#endif
