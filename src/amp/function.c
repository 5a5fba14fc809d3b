/* Custom functions under autocast. */
#include "amp/autocast.h"
#include "core/error.h"
#include "core/heap.h"
#include "core/options.h"

#define CALLER "function_apply_autocast"

/* A function, and the mode that its forward ran in. */
struct wrapped {
    tn_function function;
    void *data;
    tn_destructor destroy;
    tn_dtype on_cpu, on_gpu;
};

static tn_list *wrapped_forward(tn_function_context *context, tn_list *inputs, void *data) {
    const struct wrapped *wrapped = data;
    return wrapped->function.forward(context, inputs, wrapped->data);
}

static tn_list *wrapped_backward(tn_function_context *context, tn_list *grads, void *data) {
    const struct wrapped *wrapped = data;
    tn_scope scope = tn_scope_begin();
    tn_autocast(TN_DEVICE_CPU, wrapped->on_cpu);
    tn_autocast(TN_DEVICE_CUDA, wrapped->on_gpu);
    return tn_scope_end_with(scope, wrapped->function.backward(context, grads, wrapped->data));
}

static void wrapped_destroy(void *data) {
    struct wrapped *wrapped = data;
    destroy_data(wrapped->data, wrapped->destroy);
    free(wrapped);
}

static tn_list *apply_in_mode(tn_function function, tn_list *inputs, void *data, tn_destructor destroy) {
    struct wrapped *wrapped = heap_alloc(sizeof *wrapped);
    if (!wrapped) {
        destroy_data(data, destroy);
        return NULL;
    }
    *wrapped = (struct wrapped){function, data, destroy, tn_get_autocast_dtype(TN_DEVICE_CPU),
                                tn_get_autocast_dtype(TN_DEVICE_CUDA)};
    /* A missing callback stays missing, for tn_function_apply to report. */
    tn_function wrapper = {sizeof wrapper, function.name, function.forward ? wrapped_forward : NULL,
                           function.backward ? wrapped_backward : NULL};
    return tn_function_apply(&wrapper, inputs, wrapped, wrapped_destroy);
}

static tn_list *convert_inputs(tn_list *inputs, tn_autocast_policy policy) {
    const struct list *list = handle_use(inputs, KIND_LIST, CALLER);
    uint32_t dtypes = list ? convertible_dtypes(list) : 0;
    if (policy == TN_AUTOCAST_REFUSE && dtypes)
        tn_error_set(TN_ERROR_STATE, CALLER ": the function is unsafe under autocast; call it under tn_no_autocast");
    return list ? convert_items(list, policy, dtypes) : NULL;
}

tn_list *tn_function_apply_autocast(const tn_function *given, tn_autocast_policy policy, tn_list *inputs, void *data,
                                    tn_destructor destroy) {
    tn_function function = {0};
    if ((unsigned)policy > TN_AUTOCAST_REFUSE || policy == TN_AUTOCAST_FLOAT32_RESULT)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": %d is not a policy for a function", (int)policy);
    if (require_pointer(given, CALLER, "function"))
        options_read(&function, sizeof function, given, CALLER);
    if (policy == TN_AUTOCAST_INSIDE)
        return apply_in_mode(function, inputs, data, destroy);
    tn_scope scope = tn_scope_begin();
    tn_list *converted = convert_inputs(inputs, policy);
    tn_no_autocast();
    return tn_scope_end_with(scope, tn_function_apply(given, converted, data, destroy));
}
