/* An optimizer's step. It checks every parameter and makes its state, lets the method update them, and last makes the
   writes that the method left for the end. */
#include "optim/step.h"
#include "core/heap.h"
#include "nn/expanded.h"

#include <inttypes.h>

/* ---- Services for methods ---- */

void step_write(struct step *step, tn_tensor *target, tn_tensor *value) {
    tn_list_append(step->targets, target);
    tn_list_append(step->values, value);
}

void step_assign(struct step *step, tn_tensor *target, tn_tensor *value) {
    value = tn_to_dtype(value, tn_tensor_dtype(target));
    if (step->skip)
        value = tn_where(tn_to_device(step->skip, tn_tensor_device(target)), target, value);
    step_write(step, target, value);
}

void step_take_turns(struct step *step, void (*take)(struct step *step, const struct turn *turn, tn_list *options)) {
    const struct optimizer *optimizer = step->optimizer;
    for (int64_t i = 0; i < step->turn_count && !pending_error(); i++) {
        const struct turn *turn = &step->turns[i];
        tn_scope scope = tn_scope_begin();
        const struct device_options *options =
            group_options_on(optimizer->method, &optimizer->groups[turn->group], tn_tensor_device(turn->parameter));
        if (options)
            take(step, turn, handle_share(options->named));
        tn_scope_end(scope);
    }
}

tn_tensor *at_least_float32(tn_tensor *tensor) {
    return tn_to_dtype(tensor, tn_promote_types(tn_tensor_dtype(tensor), TN_FLOAT32));
}

void step_descend(struct step *step, const struct turn *turn, tn_list *options, tn_tensor *direction, tn_tensor *rate) {
    tn_tensor *decay = tn_mul(tn_list_find(options, "lr"), tn_list_find(options, "weight_decay"));
    tn_tensor *value = tn_mul(at_least_float32(turn->parameter), tn_rsub(decay, tn_float(1)));
    tn_addcmul_with_(value, direction, rate, tn_float(-1));
    step_assign(step, turn->parameter, value);
}

tn_tensor *complete_grad(tn_tensor *parameter, int64_t index, int64_t group) {
    if (tn_grad_is_complete(parameter))
        return tn_grad(parameter);
    tn_error_set(TN_ERROR_AUTOGRAD,
                 STEP_CALLER ": a backward pass failed, so the gradient of parameter %" PRId64 " in group %" PRId64
                             " is incomplete; zero the gradients and run it again",
                 index, group);
    return NULL;
}

tn_tensor *call_closure(tn_closure closure, void *data) {
    if (pending_error())
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_set_grad_enabled(true);
    tn_tensor *loss = closure(data);
    if (!loss)
        tn_error_set(TN_ERROR_ARGUMENT, STEP_CALLER ": the closure returned no loss");
    return tn_scope_end_with(scope, handle_use(loss, KIND_TENSOR, STEP_CALLER) ? loss : NULL);
}

/* ---- The step ---- */

static void add_turns(struct step *step, int64_t group_index) {
    struct optimizer *optimizer = step->optimizer;
    const struct group *group = &optimizer->groups[group_index];
    for (int64_t i = group->first; i < group->end && !pending_error(); i++) {
        tn_tensor *tensor = handle_share(optimizer->parameters[i].tensor);
        tn_tensor *grad = complete_grad(tensor, i - group->first, group_index);
        if (!grad || !partition_owns(optimizer, i))
            continue;
        if (!tn_is_contiguous(tensor) && is_expanded(tensor))
            tn_error_set(TN_ERROR_ARGUMENT, STEP_CALLER ": the elements of an expanded parameter share their memory");
        tn_list *state = state_of(optimizer, group, &optimizer->parameters[i], tensor);
        step->turns[step->turn_count++] = (struct turn){group_index, i, tensor, grad, state};
    }
}

/* Whether the host can tell that the step is skipped. If it cannot tell, it leaves the flag in the step. */
static bool read_skip(struct step *step, tn_tensor *skip) {
    if (!skip || !handle_use(skip, KIND_TENSOR, STEP_CALLER))
        return false;
    if (tn_numel(skip) != 1)
        tn_error_set(TN_ERROR_SHAPE, STEP_CALLER ": `skip` must have one element, but has the shape %s",
                     tn_dims_text(tn_shape(skip)).text);
    if (tn_tensor_device(skip).type == TN_DEVICE_CPU)
        return tn_is_nonzero(skip);
    step->skip = tn_to_dtype(tn_reshape(skip, TN_NO_DIMS), TN_BOOL);
    return false;
}

static void take_step(struct optimizer *optimizer, tn_tensor *skip) {
    if (!optimizer->method->update) {
        tn_error_set(TN_ERROR_ARGUMENT, STEP_CALLER ": %s needs a closure; call tn_optimizer_step_with",
                     optimizer->method->name);
        return;
    }
    tn_no_autocast();
    struct step step = {.optimizer = optimizer, .targets = tn_list_new(), .values = tn_list_new()};
    bool skipped = read_skip(&step, skip);
    partition_before_step(optimizer, skip);
    step.turns = heap_alloc((size_t)optimizer->parameter_count * sizeof *step.turns);
    for (int64_t i = 0; step.turns && i < optimizer->group_count; i++)
        add_turns(&step, i);
    if (!skipped && !pending_error())
        optimizer->method->update(&step);
    if (!pending_error() && tn_list_size(step.targets) > 0 && context_reserve(0))
        copy_each(step.targets, step.values);
    free(step.turns);
    partition_after_step(optimizer);
}

/* Tells a partition of a step that an earlier error has stopped. */
static void miss_step(tn_optimizer *handle) {
    struct optimizer *optimizer = handle_get(handle, KIND_OPTIMIZER, STEP_CALLER);
    if (optimizer && !optimizer->busy)
        partition_after_step(optimizer);
}

tn_status tn_optimizer_step_unless(tn_optimizer *handle, tn_tensor *skip) {
    tn_scope scope;
    struct optimizer *optimizer = optimizer_enter(handle, &scope, STEP_CALLER);
    if (optimizer) {
        take_step(optimizer, skip);
        optimizer_leave(optimizer, scope, NULL);
    } else {
        miss_step(handle);
    }
    return pending_error();
}

tn_status tn_optimizer_step(tn_optimizer *optimizer) {
    return tn_optimizer_step_unless(optimizer, NULL);
}

tn_tensor *tn_optimizer_step_with(tn_optimizer *handle, tn_closure closure, void *data) {
    if (!closure)
        tn_error_set(TN_ERROR_ARGUMENT, STEP_CALLER ": `closure` is NULL");
    tn_scope scope;
    struct optimizer *optimizer = closure ? optimizer_enter(handle, &scope, STEP_CALLER) : NULL;
    if (!optimizer) {
        miss_step(handle);
        return NULL;
    }
    if (optimizer->method->minimize)
        return optimizer_leave(optimizer, scope, optimizer->method->minimize(optimizer, closure, data));
    tn_tensor *loss = call_closure(closure, data);
    take_step(optimizer, NULL);
    return optimizer_leave(optimizer, scope, loss);
}
