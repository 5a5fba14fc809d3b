/* A parameter's state: making it, and carrying it along when the parameter or its group's options change. */
#include "optim/step.h"

bool may_set_up_state(void) {
    if (tn_cuda_graph_is_capturing() || tn_is_interceptor_enabled(TN_LEVEL_CAPTURE))
        tn_error_set(TN_ERROR_STATE, STEP_CALLER ": cannot set up state while a CUDA graph or a program is being "
                                                 "captured; take one step before the capture");
    return !pending_error();
}

uint32_t unused_slots(const struct method *method, const void *options) {
    return method->unused_slots ? method->unused_slots(options) : 0;
}

static bool same_strides(tn_tensor *a, tn_tensor *b) {
    if (tn_is_contiguous(a) && tn_is_contiguous(b))
        return true;
    tn_dims shape = tn_shape(a), a_strides = tn_strides(a), b_strides = tn_strides(b);
    for (int64_t d = 0; d < shape.count; d++)
        if (shape.at[d] > 1 && a_strides.at[d] != b_strides.at[d])
            return false;
    return true;
}

bool is_laid_out_like(tn_tensor *tensor, tn_tensor *like) {
    return tn_tensor_dtype(tensor) == tn_tensor_dtype(like) &&
           tn_device_equal(tn_tensor_device(tensor), tn_tensor_device(like)) && same_strides(tensor, like);
}

tn_list *state_blank(const struct state_request *request) {
    tn_scope scope = tn_scope_begin();
    tn_list *state = tn_list_new();
    if (!pending_error())
        request->optimizer->method->make_state(state, request);
    return tn_scope_end_with(scope, state);
}

void state_fill(tn_list *state, tn_list *source) {
    tn_scope scope = tn_scope_begin();
    for (int64_t i = 0; i < tn_list_size(state); i++) {
        const char *name = tn_list_name(state, i);
        if (name && tn_list_index(source, name) >= 0)
            tn_copy_(tn_list_get(state, i), tn_list_find(source, name));
    }
    tn_scope_end(scope);
}

void state_keep(const struct method *method, const struct group *group, struct parameter *parameter, tn_list *state) {
    struct object *object = state ? handle_use(state, KIND_LIST, STEP_CALLER) : NULL;
    tn_tensor *tensor = handle_share(parameter->tensor);
    if (pending_error())
        return;
    object_retain(object);
    object_release(parameter->state);
    parameter->state = object;
    parameter->fit = (struct fit){tn_tensor_device(tensor), tn_tensor_dtype(tensor),
                                  unused_slots(method, group->options), tn_is_contiguous(tensor), tn_strides(tensor)};
    tn_free(tensor);
}

static bool still_fits(const struct fit *fit, tn_tensor *tensor) {
    return fit->dtype == tn_tensor_dtype(tensor) && tn_device_equal(fit->device, tn_tensor_device(tensor)) &&
           (fit->contiguous ? tn_is_contiguous(tensor) : tn_dims_equal(fit->strides, tn_strides(tensor)));
}

void state_reuse(tn_list *state, tn_list *earlier, tn_list *reused, tn_list *replaced) {
    tn_scope scope = tn_scope_begin();
    for (int64_t i = 0; i < tn_list_size(state) && !pending_error(); i++) {
        const char *name = tn_list_name(state, i);
        if (!name || tn_list_index(earlier, name) < 0)
            continue;
        tn_tensor *old = tn_list_find(earlier, name), *new = tn_list_get(state, i);
        if (!tn_dims_equal(tn_shape(old), tn_shape(new)) || !is_laid_out_like(old, new))
            continue;
        tn_list_set(state, i, old);
        if (reused) {
            tn_list_append(reused, old);
            tn_list_append(replaced, new);
        }
    }
    tn_scope_end(scope);
}

tn_list *state_of(const struct optimizer *optimizer, const struct group *group, struct parameter *parameter,
                  tn_tensor *tensor) {
    tn_list *earlier = handle_share(parameter->state);
    uint32_t newly_used = parameter->fit.unused_slots & ~unused_slots(optimizer->method, group->options);
    if (earlier && !newly_used && still_fits(&parameter->fit, tensor))
        return earlier;
    if (!may_set_up_state())
        return NULL;
    tn_scope scope = tn_scope_begin();
    struct state_request request = {optimizer, group->options, tensor, earlier ? earlier : tn_list_new()};
    tn_list *state = state_blank(&request);
    state_fill(state, request.earlier);
    state_reuse(state, request.earlier, NULL, NULL);
    state_keep(optimizer->method, group, parameter, state);
    return tn_scope_end_with(scope, state);
}

tn_tensor *integer_entry(int64_t value) {
    return tn_full(TN_NO_DIMS, tn_int(value), TN_INT64, tn_cpu());
}

tn_tensor *real_entry(double value) {
    return tn_full(TN_NO_DIMS, tn_float(value), TN_FLOAT64, tn_cpu());
}
