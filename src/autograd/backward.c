/* The public ways to start a backward pass. */
#include "autograd/engine.h"
#include "core/heap.h"
#include "core/options.h"

#include <tensor/autograd.h>
#include <tensor/creation.h>
#include <tensor/list.h>

static const tn_backward_options default_options = {.size = sizeof default_options};

void tn_backward_options_init(tn_backward_options *options, size_t size) {
    options_write(options, size, &default_options, sizeof default_options);
}

static void flows_free(struct flow *flows, int64_t count) {
    for (int64_t i = 0; flows && i < count; i++) {
        object_release(flows[i].edge.node);
        object_release(flows[i].grad);
    }
    free(flows);
}

/* The edges of a list's tensors, which are the pass's `role`s. */
static struct flow *flows_from(const struct list *list, const char *role, const char *caller) {
    if (list->count == 0)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: there are no %ss", caller, role);
    struct flow *flows = heap_zeroed((size_t)list->count, sizeof *flows);
    for (int64_t i = 0; flows && i < list->count && !pending_error(); i++) {
        struct tensor *tensor = list->items[i].tensor;
        if (tensor_requires_grad(tensor))
            flows[i].edge = tensor_edge(tensor);
        else
            tn_error_set(TN_ERROR_AUTOGRAD, "%s: %s %lld %s", caller, role, (long long)i,
                         tensor ? "does not require a gradient, so nothing was recorded for it" : "is NULL");
        object_retain(flows[i].edge.node);
    }
    return flows;
}

struct tensor *root_gradient(const tn_array *output, struct tensor *given, int64_t index, const char *caller) {
    if (!given && (output->numel != 1 || dtype_category(output->dtype) != CATEGORY_REAL))
        tn_error_set(TN_ERROR_AUTOGRAD,
                     "%s: output %lld is %s %s; only a real tensor of one element can start a backward pass by itself, "
                     "so reduce it or give its gradient",
                     caller, (long long)index, tn_dtype_name(output->dtype), array_shape_text(output).text);
    if (!given)
        return tensor_from_handle(tn_ones(tn_array_shape(output), output->dtype, output->device));
    if (!array_same_shape(&given->array, output))
        tn_error_set(TN_ERROR_SHAPE, "%s: output %lld has shape %s, but its gradient has shape %s", caller,
                     (long long)index, array_shape_text(output).text, array_shape_text(&given->array).text);
    else if (tn_dtype_is_complex(given->array.dtype) != tn_dtype_is_complex(output->dtype))
        tn_error_set(TN_ERROR_DTYPE, "%s: output %lld is %s, but its gradient is %s", caller, (long long)index,
                     tn_dtype_name(output->dtype), tn_dtype_name(given->array.dtype));
    else if (given->array.ndim > 0 && !device_equal(given->array.device, output->device))
        tn_error_set(TN_ERROR_DEVICE, "%s: output %lld is on %s, but its gradient is on %s", caller, (long long)index,
                     tn_device_text(output->device).text, tn_device_text(given->array.device).text);
    return tensor_from_handle(tn_to(handle_share(given), output->device, output->dtype, false, TN_PRESERVE_FORMAT));
}

/* Fills in all of a pass but its targets. */
static bool pass_init(struct pass *pass, tn_list *output_list, tn_list *grad_list, const tn_backward_options *given,
                      const char *caller) {
    tn_backward_options options = default_options;
    const struct list *outputs = handle_use(output_list, KIND_LIST, caller);
    const struct list *grads = grad_list ? handle_use(grad_list, KIND_LIST, caller) : NULL;
    if (!outputs || pending_error() || !options_read(&options, sizeof options, given, caller))
        return false;
    if (grads && grads->count != outputs->count)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: got %lld gradients for %lld outputs", caller, (long long)grads->count,
                     (long long)outputs->count);
    pass->retain_graph = options.retain_graph || options.create_graph;
    pass->create_graph = options.create_graph;
    pass->allow_unused = options.allow_unused;
    pass->roots = flows_from(outputs, "output", caller);
    pass->root_count = outputs->count;
    for (int64_t i = 0; i < outputs->count && !pending_error(); i++)
        pass->roots[i].grad =
            root_gradient(&outputs->items[i].tensor->array, grads ? grads->items[i].tensor : NULL, i, caller);
    return !pending_error();
}

tn_status tn_backward_with(tn_list *outputs, tn_list *grad_outputs, const tn_backward_options *options) {
    tn_scope scope = tn_scope_begin();
    struct pass pass = {0};
    if (pass_init(&pass, outputs, grad_outputs, options, "backward"))
        engine_run(&pass);
    flows_free(pass.roots, pass.root_count);
    tn_scope_end(scope);
    return pending_error();
}

tn_status tn_backward(tn_tensor *loss) {
    tn_list *outputs = tensor_use(loss, "backward") ? TN_LIST(loss) : NULL;
    tn_status status = tn_backward_with(outputs, NULL, NULL);
    tn_free(outputs);
    return status;
}

static tn_list *list_gradients(const struct pass *pass, const struct list *inputs) {
    tn_list *grads = tn_list_new();
    for (int64_t i = 0; i < inputs->count; i++) {
        const struct flow *target = &pass->targets[i];
        tn_tensor *grad = handle_share(target->grad);
        if (!target->grad && target->reached)
            grad = tn_zeros_like(handle_share(inputs->items[i].tensor));
        tn_list_append_named(grads, inputs->items[i].name, grad);
    }
    return pending_error() ? NULL : grads;
}

tn_list *tn_autograd_grad(tn_list *outputs, tn_list *input_list, tn_list *grad_outputs,
                          const tn_backward_options *options) {
    tn_scope scope = tn_scope_begin();
    struct pass pass = {0};
    const struct list *inputs = handle_use(input_list, KIND_LIST, "autograd_grad");
    if (inputs && pass_init(&pass, outputs, grad_outputs, options, "autograd_grad")) {
        pass.targets = flows_from(inputs, "input", "autograd_grad");
        pass.target_count = inputs->count;
    }
    tn_list *grads =
        pass.targets && !pending_error() && engine_run(&pass) == TN_OK ? list_gradients(&pass, inputs) : NULL;
    flows_free(pass.roots, pass.root_count);
    flows_free(pass.targets, pass.target_count);
    return tn_scope_end_with(scope, grads);
}
