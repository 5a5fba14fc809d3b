/* An iteration of the gradient scaler. The scale, the flags of overflow and the count of clean steps are tensors, and
   only kernels look at them, so the host never learns whether a step was skipped and never has to wait. */
#include "amp/scaler.h"
#include "core/heap.h"
#include "core/tensor.h"

#include <inttypes.h>
#include <tensor/autograd.h>
#include <tensor/call.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/list.h>
#include <tensor/pointwise.h>

tn_tensor *tn_scaler_scale(tn_scaler *handle, tn_tensor *loss) {
    const struct scaler *scaler = handle_use(handle, KIND_SCALER, "scaler_scale");
    if (!scaler || !handle_use(loss, KIND_TENSOR, "scaler_scale"))
        return NULL;
    if (!scaler->options.enabled)
        return tn_ref(loss);
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, tn_mul(loss, tn_to_device(handle_share(scaler->scale), tn_tensor_device(loss))));
}

/* ---- Unscaling ---- */

/* Gradients of one device and dtype, which one kernel takes. */
struct batch {
    tn_device device;
    tn_dtype dtype;
    tn_list *grads;
    tn_tensor *found_inf, *inverse;
};

struct plan {
    struct batch *batches;
    int64_t count, capacity;
};

static tn_list *batch_for(struct plan *plan, tn_device device, tn_dtype dtype) {
    for (int64_t i = 0; i < plan->count; i++)
        if (plan->batches[i].dtype == dtype && tn_device_equal(plan->batches[i].device, device))
            return plan->batches[i].grads;
    struct batch *batches = heap_reserve(plan->batches, &plan->capacity, plan->count + 1, sizeof *batches);
    if (!batches)
        return NULL;
    plan->batches = batches;
    batches[plan->count] = (struct batch){.device = device, .dtype = dtype, .grads = tn_list_new()};
    return batches[plan->count++].grads;
}

/* A backward pass gives each leaf a dense gradient of its own, but tn_set_grad takes any, which is then replaced. */
static tn_tensor *dense_grad(tn_tensor *parameter, tn_tensor *grad) {
    if (array_is_dense(&tensor_get(grad, "scaler_unscale_")->array))
        return grad;
    tn_tensor *copy = tn_clone(grad);
    tn_set_grad(parameter, copy);
    return copy;
}

static void plan_batches(struct plan *plan, tn_list *parameters, const char *caller) {
    for (int64_t i = 0; !pending_error() && i < tn_list_size(parameters); i++) {
        tn_tensor *parameter = tn_list_get(parameters, i), *grad = tn_grad(parameter);
        if (pending_error())
            break;
        if (!tn_grad_is_complete(parameter))
            tn_error_set(TN_ERROR_AUTOGRAD,
                         "%s: a backward pass failed, so the gradient of parameter %" PRId64
                         " is incomplete; zero the gradients and run it again",
                         caller, i);
        else if (grad && tn_tensor_dtype(grad) == TN_FLOAT16)
            tn_error_set(TN_ERROR_DTYPE,
                         "%s: the gradient of parameter %" PRId64
                         " is float16, and would underflow; keep the parameters in float32",
                         caller, i);
        else if (grad)
            tn_list_append(batch_for(plan, tn_tensor_device(grad), tn_tensor_dtype(grad)), dense_grad(parameter, grad));
    }
}

/* Gives the flag of overflow. Tensors are made before any gradient changes. */
static tn_tensor *run_batches(const struct scaler *scaler, const struct plan *plan) {
    tn_tensor *found_inf = tn_zeros(TN_NO_DIMS, TN_FLOAT32, scaler->device);
    tn_tensor *inverse = tn_reciprocal(handle_share(scaler->scale));
    int64_t gradient_count = 0;
    for (struct batch *batch = plan->batches; batch < plan->batches + plan->count; batch++) {
        gradient_count += tn_list_size(batch->grads);
        bool at_home = tn_device_equal(batch->device, scaler->device);
        batch->found_inf = at_home ? found_inf : tn_zeros(TN_NO_DIMS, TN_FLOAT32, batch->device);
        batch->inverse = tn_to_device(inverse, batch->device);
    }
    context_reserve(gradient_count);
    for (const struct batch *batch = plan->batches; batch < plan->batches + plan->count; batch++) {
        tn_call_by_name(
            "_amp_foreach_non_finite_check_and_unscale_",
            TN_ARGS(tn_value_list(batch->grads), tn_value_tensor(batch->found_inf), tn_value_tensor(batch->inverse)),
            NULL, 0);
        if (batch->found_inf != found_inf)
            tn_add_(found_inf, tn_to_device(batch->found_inf, scaler->device));
    }
    if (scaler->overflow_hook && !pending_error()) {
        tn_scope scope = tn_scope_begin();
        scaler->overflow_hook(tn_ref(found_inf), scaler->hook_data);
        tn_scope_end(scope);
    }
    return found_inf;
}

tn_status tn_scaler_set_overflow_hook(tn_scaler *handle, void (*hook)(tn_tensor *found_inf, void *data), void *data,
                                      tn_destructor destroy) {
    const char *caller = "scaler_set_overflow_hook";
    struct scaler *scaler = handle_use(handle, KIND_SCALER, caller);
    if (!hook)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `hook` is NULL", caller);
    else if (scaler && scaler->overflow_hook)
        tn_error_set(TN_ERROR_STATE, "%s: the scaler has one already", caller);
    if (!scaler || pending_error()) {
        destroy_data(data, destroy);
        return pending_error();
    }
    scaler->overflow_hook = hook;
    scaler->hook_data = data;
    scaler->destroy_hook_data = destroy;
    return TN_OK;
}

static struct visit *find_visit(const struct scaler *scaler, const struct object *optimizer) {
    for (int64_t i = 0; i < scaler->visit_count; i++)
        if (scaler->visits[i].optimizer == optimizer)
            return &scaler->visits[i];
    return NULL;
}

/* NULL means failure. */
static struct visit *unscale(struct scaler *scaler, tn_optimizer *optimizer, const char *caller) {
    struct visit *visits =
        heap_reserve(scaler->visits, &scaler->visit_capacity, scaler->visit_count + 1, sizeof *visits);
    if (!visits)
        return NULL;
    scaler->visits = visits;
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    struct plan plan = {0};
    plan_batches(&plan, tn_optimizer_parameters(optimizer), caller);
    if (plan.count == 0)
        tn_error_set(TN_ERROR_STATE, "%s: none of the optimizer's parameters has a gradient", caller);
    struct object *found_inf = pending_error() ? NULL : handle_use(run_batches(scaler, &plan), KIND_TENSOR, caller);
    if (found_inf)
        visits[scaler->visit_count++] = (struct visit){object_retain(handle_get(optimizer, KIND_OPTIMIZER, caller)),
                                                       object_retain(found_inf), false};
    free(plan.batches);
    tn_scope_end(scope);
    return found_inf ? &visits[scaler->visit_count - 1] : NULL;
}

tn_status tn_scaler_unscale_(tn_scaler *handle, tn_optimizer *optimizer) {
    const char *caller = "scaler_unscale_";
    struct scaler *scaler = handle_use(handle, KIND_SCALER, caller);
    const struct object *object = handle_use(optimizer, KIND_OPTIMIZER, caller);
    if (!scaler || !object || !scaler->options.enabled)
        return pending_error();
    const struct visit *visit = find_visit(scaler, object);
    if (visit)
        return tn_error_set(TN_ERROR_STATE, "%s: this optimizer has already been %s since the last tn_scaler_update",
                            caller, visit->stepped ? "stepped" : "unscaled");
    unscale(scaler, optimizer, caller);
    return pending_error();
}

tn_tensor *tn_scaler_found_inf(tn_scaler *handle, tn_optimizer *optimizer) {
    const char *caller = "scaler_found_inf";
    const struct scaler *scaler = handle_use(handle, KIND_SCALER, caller);
    const struct object *object = handle_use(optimizer, KIND_OPTIMIZER, caller);
    if (!scaler || !object)
        return NULL;
    if (!scaler->options.enabled)
        return tn_zeros(TN_NO_DIMS, TN_BOOL, scaler->device);
    const struct visit *visit = find_visit(scaler, object);
    if (!visit) {
        tn_error_set(TN_ERROR_STATE, "%s: this optimizer has not been unscaled since the last tn_scaler_update",
                     caller);
        return NULL;
    }
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, tn_to_dtype(handle_share(visit->found_inf), TN_BOOL));
}

/* ---- Stepping and updating ---- */

tn_status tn_scaler_step(tn_scaler *handle, tn_optimizer *optimizer) {
    const char *caller = "scaler_step";
    struct scaler *scaler = handle_use(handle, KIND_SCALER, caller);
    const struct object *object = handle_use(optimizer, KIND_OPTIMIZER, caller);
    if (!scaler || !object)
        return pending_error();
    if (!scaler->options.enabled)
        return tn_optimizer_step(optimizer);
    struct visit *visit = find_visit(scaler, object);
    if (visit && visit->stepped)
        return tn_error_set(TN_ERROR_STATE,
                            "%s: this optimizer has already been stepped since the last tn_scaler_update", caller);
    if (!visit && !unscale(scaler, optimizer, caller))
        return pending_error();
    tn_tensor *skip = tn_scaler_found_inf(handle, optimizer);
    /* An optimizer of the user's may have used the scaler meanwhile. */
    visit = tn_optimizer_step_unless(optimizer, skip) == TN_OK ? find_visit(scaler, object) : NULL;
    if (visit)
        visit->stepped = true;
    tn_free(skip);
    return pending_error();
}

void scaler_end_iteration(struct scaler *scaler) {
    while (scaler->visit_count > 0) {
        struct visit visit = scaler->visits[--scaler->visit_count];
        object_release(visit.optimizer);
        object_release(visit.found_inf);
    }
}

tn_status tn_scaler_update(tn_scaler *handle) {
    struct scaler *scaler = handle_use(handle, KIND_SCALER, "scaler_update");
    if (!scaler || !scaler->options.enabled)
        return pending_error();
    if (scaler->visit_count == 0)
        return tn_error_set(TN_ERROR_STATE, "scaler_update: no optimizer has been unscaled or stepped since the last "
                                            "update; call tn_scaler_step first");
    tn_scope scope = tn_scope_begin();
    tn_tensor *found_inf = handle_share(scaler->visits[0].found_inf);
    for (int64_t i = 1; i < scaler->visit_count; i++)
        found_inf = tn_add(found_inf, handle_share(scaler->visits[i].found_inf));
    const tn_scaler_options *options = &scaler->options;
    if (tn_call_by_name("_amp_update_scale_",
                        TN_ARGS(tn_value_tensor(handle_share(scaler->scale)),
                                tn_value_tensor(handle_share(scaler->growth_tracker)), tn_value_tensor(found_inf),
                                tn_value_float(options->growth_factor), tn_value_float(options->backoff_factor),
                                tn_value_int(options->growth_interval)),
                        NULL, 0) == TN_OK)
        scaler_end_iteration(scaler);
    tn_scope_end(scope);
    return pending_error();
}
