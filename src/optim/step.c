/* An optimizer's step. It first plans every group, which does all the checking and allocating and sorts parameters
   into batches, and only then makes one fused call for each batch. */
#include "core/heap.h"
#include "optim/optimizer.h"

#include <inttypes.h>

#define CALLER "optimizer_step"

/* ---- Layouts. A fused kernel treats a parameter, its gradient and its state as flat arrays. ---- */

/* For two tensors of one shape. */
static bool same_strides(tn_tensor *a, tn_tensor *b) {
    if (tn_is_contiguous(a) && tn_is_contiguous(b))
        return true;
    tn_dims shape = tn_shape(a), a_strides = tn_strides(a), b_strides = tn_strides(b);
    for (int64_t d = 0; d < shape.count; d++)
        if (shape.at[d] > 1 && a_strides.at[d] != b_strides.at[d])
            return false;
    return true;
}

/* Whether the elements fill their stretch of memory. Two at one address are an error. */
static bool is_dense(tn_tensor *tensor) {
    if (tn_is_contiguous(tensor))
        return true;
    tn_dims shape = tn_shape(tensor), strides = tn_strides(tensor);
    int64_t filled = 1;
    for (int64_t round = 0; round < shape.count; round++) {
        for (int64_t d = 0; d < shape.count; d++) {
            if (shape.at[d] > 1 && strides.at[d] == 0)
                tn_error_set(TN_ERROR_ARGUMENT, CALLER ": the elements of an expanded parameter share their memory");
            if (strides.at[d] == filled)
                filled *= shape.at[d];
        }
    }
    return filled == tn_numel(tensor);
}

static bool is_laid_out_like(tn_tensor *tensor, tn_tensor *like) {
    return tn_tensor_dtype(tensor) == tn_tensor_dtype(like) &&
           tn_device_equal(tn_tensor_device(tensor), tn_tensor_device(like)) && same_strides(tensor, like);
}

static tn_tensor *copy_laid_out_like(tn_tensor *tensor, tn_tensor *like) {
    tn_tensor *copy = tn_empty_like(like);
    tn_copy_(copy, tensor);
    return copy;
}

/* ---- State ---- */

/* A graph would set up state again on every replay. */
static bool may_set_up_state(void) {
    if (tn_is_capturing())
        tn_error_set(TN_ERROR_STATE, CALLER ": cannot set up state while a CUDA graph is being captured; take one step "
                                            "before the capture");
    return !pending_error();
}

static tn_tensor *store(struct object **place, tn_tensor *tensor) {
    struct object *object = handle_use(tensor, KIND_TENSOR, CALLER);
    if (object) {
        object_release(*place);
        *place = object_retain(object);
    }
    return tensor;
}

/* A slot's tensor, made or converted to suit the parameter as it is now. */
static tn_tensor *state_for(struct object **slot, enum state_kind kind, tn_tensor *parameter) {
    tn_tensor *state = handle_share(*slot);
    tn_device device = tn_tensor_device(parameter);
    bool counter = kind == STATE_COUNTER;
    if (state && (counter ? tn_device_equal(tn_tensor_device(state), device) : is_laid_out_like(state, parameter)))
        return state;
    if (!may_set_up_state())
        return NULL;
    if (counter)
        return store(slot, state ? tn_to_device(state, device) : tn_zeros(TN_NO_DIMS, TN_INT64, device));
    return store(slot, state ? copy_laid_out_like(state, parameter) : tn_zeros_like(parameter));
}

static tn_tensor *rate_on(struct group *group, tn_device device) {
    for (int64_t i = 0; i < group->rate_count; i++)
        if (tn_device_equal(group->rates[i].device, device))
            return handle_share(group->rates[i].tensor);
    struct rate_copy *rates = heap_reserve(group->rates, &group->rate_capacity, group->rate_count + 1, sizeof *rates);
    if (!rates)
        return NULL;
    group->rates = rates;
    tn_tensor *lr = may_set_up_state() ? tn_full(TN_NO_DIMS, tn_float(group->lr), TN_FLOAT64, device) : NULL;
    if (lr)
        rates[group->rate_count++] = (struct rate_copy){device, object_retain(handle_get(lr, KIND_TENSOR, CALLER))};
    return lr;
}

/* ---- Planning ---- */

/* The index of the batch for such a parameter, which is begun if need be; or -1, with an error. */
static int64_t batch_for(struct group *group, tn_device device, tn_dtype dtype, bool first_update) {
    for (int64_t i = 0; i < group->batch_count; i++) {
        const struct batch *batch = &group->batches[i];
        if (batch->dtype == dtype && batch->first_update == first_update && tn_device_equal(batch->device, device))
            return i;
    }
    struct batch *batches =
        heap_reserve(group->batches, &group->batch_capacity, group->batch_count + 1, sizeof *batches);
    if (!batches)
        return -1;
    group->batches = batches;
    struct batch *batch = &batches[group->batch_count];
    *batch = (struct batch){.device = device, .dtype = dtype, .first_update = first_update};
    batch->lr = rate_on(group, device);
    batch->parameters = tn_list_new();
    batch->grads = tn_list_new();
    for (int slot = 0; slot < STATE_SLOTS; slot++)
        batch->state[slot] = tn_list_new();
    return group->batch_count++;
}

static void plan_parameter(struct group *group, struct parameter *parameter, tn_tensor *tensor, tn_tensor *grad) {
    if (!parameter->updated && !may_set_up_state())
        return;
    if (!is_dense(tensor))
        tensor = parameter->dense_copy = tn_clone_with(tensor, TN_CONTIGUOUS_FORMAT);
    parameter->batch = batch_for(group, tn_tensor_device(tensor), tn_tensor_dtype(tensor), !parameter->updated);
    if (parameter->batch < 0)
        return;
    const struct batch *batch = &group->batches[parameter->batch];
    tn_list_append(batch->parameters, tensor);
    tn_list_append(batch->grads, is_laid_out_like(grad, tensor) ? grad : copy_laid_out_like(grad, tensor));
    for (int slot = 0; slot < STATE_SLOTS; slot++)
        if (group->state[slot] != STATE_UNUSED)
            tn_list_append(batch->state[slot], state_for(&parameter->state[slot], group->state[slot], tensor));
}

static void plan_group(struct group *group, int64_t index) {
    group->batch_count = 0;
    for (int64_t i = 0; i < group->parameter_count && !pending_error(); i++) {
        struct parameter *parameter = &group->parameters[i];
        parameter->batch = -1;
        parameter->dense_copy = NULL;
        tn_tensor *tensor = handle_share(parameter->tensor), *grad = tn_grad(tensor);
        if (!tn_grad_is_complete(tensor))
            tn_error_set(TN_ERROR_AUTOGRAD,
                         CALLER ": a backward pass failed, so the gradient of parameter %" PRId64 " in group %" PRId64
                                " is incomplete; zero the gradients and run it again",
                         i, index);
        else if (grad)
            plan_parameter(group, parameter, tensor, grad);
    }
}

/* ---- Updating ---- */

static void update_group(const struct optimizer *optimizer, struct group *group) {
    for (int64_t index = 0; index < group->batch_count; index++) {
        optimizer->method->update(optimizer->op, &group->batches[index], group->options);
        for (int64_t i = 0; i < group->parameter_count && !pending_error(); i++) {
            struct parameter *parameter = &group->parameters[i];
            if (parameter->batch != index)
                continue;
            parameter->updated = true;
            if (parameter->dense_copy)
                tn_copy_(handle_share(parameter->tensor), parameter->dense_copy);
        }
    }
}

tn_status tn_optimizer_step(tn_optimizer *handle) {
    struct optimizer *optimizer = handle_use(handle, KIND_OPTIMIZER, CALLER);
    if (!optimizer)
        return pending_error();
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    for (int64_t i = 0; i < optimizer->group_count; i++)
        plan_group(&optimizer->groups[i], i);
    for (int64_t i = 0; i < optimizer->group_count && !pending_error(); i++)
        update_group(optimizer, &optimizer->groups[i]);
    tn_scope_end(scope);
    return pending_error();
}
