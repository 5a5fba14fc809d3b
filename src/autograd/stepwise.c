/* Backward passes that get the gradients of their outputs one by one. */
#include "autograd/engine.h"
#include "core/heap.h"
#include "core/options.h"

#include <tensor/autograd.h>
#include <tensor/object.h>

struct output {
    struct edge edge;
    tn_dims shape;
    tn_array array; /* its dtype, device and sizes as they were; `shape` is set when it is used */
    bool supplied;
};

struct stepwise {
    struct pass pass;
    struct engine *engine; /* NULL once the pass has ended */
    struct modes modes;
    void *grad_table; /* the object of that mode, which must outlast its scope */
    struct output *outputs;
    int64_t count, capacity, supplied;
    bool running;
};

static void resume(struct stepwise *stepwise, struct flow *root) {
    struct context *context = context_get();
    struct modes callers = context->modes;
    context->modes = stepwise->modes;
    /* The root's gradient is on the caller's stream, which the engine leaves once it has ordered its own after it. */
    memcpy(context->modes.streams, callers.streams, sizeof callers.streams);
    void *mode = tn_keep(handle_share(stepwise->grad_table));
    context->modes.grad_table = mode;
    stepwise->running = true;
    engine_resume(stepwise->engine, root, stepwise->supplied == stepwise->count);
    stepwise->running = false;
    context->modes = callers;
    tn_free(mode);
    if (stepwise->supplied == stepwise->count || pending_error()) {
        engine_free(stepwise->engine);
        stepwise->engine = NULL;
    }
}

static void stepwise_destroy(void *data) {
    struct stepwise *stepwise = data;
    if (stepwise->engine && stepwise->supplied > 0) {
        tn_saved_error saved;
        tn_error_take(&saved);
        tn_error_set(TN_ERROR_STATE, "backward: the pass was freed before all its gradients came");
        resume(stepwise, NULL);
        tn_error_clear();
        tn_error_restore(&saved);
    }
    engine_free(stepwise->engine);
    for (int64_t i = 0; i < stepwise->count; i++)
        object_release(stepwise->outputs[i].edge.node);
    object_release(stepwise->grad_table);
    free(stepwise->outputs);
    free(stepwise);
}

static const tn_object_type stepwise_type = {sizeof stepwise_type, "a backward pass", stepwise_destroy};

tn_backward_pass *tn_backward_pass_new(const tn_backward_options *given) {
    tn_backward_options options = tn_backward_defaults();
    if (pending_error() || !options_read(&options, sizeof options, given, "backward_pass_new"))
        return NULL;
    struct stepwise *stepwise = heap_zeroed(1, sizeof *stepwise);
    if (!stepwise)
        return NULL;
    stepwise->pass.retain_graph = options.retain_graph || options.create_graph;
    stepwise->pass.create_graph = options.create_graph;
    stepwise->modes = context_get()->modes;
    stepwise->grad_table = object_retain(mode_object(stepwise->modes.grad_table));
    stepwise->engine = engine_new(&stepwise->pass);
    return tn_object_new(&stepwise_type, stepwise);
}

/* A pass that can go on; or NULL, with an error. */
static struct stepwise *stepwise_use(tn_backward_pass *handle, const char *caller) {
    struct stepwise *stepwise = pending_error() ? NULL : tn_object_data(handle, &stepwise_type, caller);
    if (stepwise && (stepwise->running || !stepwise->engine))
        tn_error_set(TN_ERROR_STATE, "%s: the pass %s", caller, stepwise->running ? "is running" : "has ended");
    return pending_error() ? NULL : stepwise;
}

static struct stepwise *unstarted(tn_backward_pass *handle, const char *caller) {
    struct stepwise *stepwise = stepwise_use(handle, caller);
    if (stepwise && stepwise->supplied > 0)
        tn_error_set(TN_ERROR_STATE, "%s: the pass has had its first gradient", caller);
    return pending_error() ? NULL : stepwise;
}

int64_t tn_backward_pass_add_output(tn_backward_pass *handle, tn_tensor *output) {
    const char *caller = "backward_pass_add_output";
    struct stepwise *stepwise = unstarted(handle, caller);
    struct tensor *tensor = tensor_use(output, caller);
    if (!tensor_requires_grad(tensor))
        tn_error_set(TN_ERROR_AUTOGRAD, "%s: the output does not require a gradient", caller);
    struct output *outputs = !stepwise || pending_error() ? NULL
                                                          : heap_reserve(stepwise->outputs, &stepwise->capacity,
                                                                         stepwise->count + 1, sizeof *outputs);
    if (!outputs)
        return -1;
    stepwise->outputs = outputs;
    outputs[stepwise->count] = (struct output){tensor->edge, tn_array_shape(&tensor->array), tensor->array, false};
    object_retain(tensor->edge.node);
    stepwise->count++;
    if (engine_add_root(stepwise->engine, tensor->edge.node))
        return stepwise->count - 1;
    engine_free(stepwise->engine);
    stepwise->engine = NULL;
    return -1;
}

bool tn_backward_pass_reaches(tn_backward_pass *handle, tn_tensor *leaf) {
    const struct stepwise *stepwise = unstarted(handle, "backward_pass_reaches");
    struct tensor *tensor = tensor_use(leaf, "backward_pass_reaches");
    return stepwise && tensor && is_trainable_leaf(tensor) && engine_reaches(stepwise->engine, tensor->edge.node);
}

tn_status tn_backward_pass_supply(tn_backward_pass *handle, int64_t index, tn_tensor *grad) {
    const char *caller = "backward_pass_supply";
    struct stepwise *stepwise = stepwise_use(handle, caller);
    struct tensor *given = grad ? tensor_use(grad, caller) : NULL;
    if (!stepwise || pending_error())
        return pending_error();
    if (index < 0 || index >= stepwise->count)
        return tn_error_set(TN_ERROR_INDEX, "%s: there is no output %lld", caller, (long long)index);
    struct output *output = &stepwise->outputs[index];
    if (output->supplied)
        return tn_error_set(TN_ERROR_STATE, "%s: output %lld has had its gradient", caller, (long long)index);
    tn_scope scope = tn_scope_begin();
    output->array.shape = output->shape.at;
    struct flow root = {.edge = output->edge,
                        .grad = given ? root_gradient(&output->array, given, index, caller) : NULL};
    if (!pending_error()) {
        output->supplied = true;
        stepwise->supplied++;
        resume(stepwise, &root);
    }
    object_release(root.grad);
    tn_scope_end(scope);
    return pending_error();
}
