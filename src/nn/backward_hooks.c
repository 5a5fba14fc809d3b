/* Backward hooks on a module.

   A hooked run passes its inputs through one identity function, and its outputs through another. The backward step of
   each then has a whole side's gradients at once: the outputs' step runs the pre-hooks and notes the result, and the
   inputs' step, which comes after all of the module's own, runs the hooks that see both. */
#include "core/heap.h"
#include "nn/hooks.h"

#include <inttypes.h>
#include <tensor/autograd.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/function.h>

struct hooked_run {
    struct object object;
    struct module *module;
    struct hook_set before, after;
    int64_t input_count;
    bool inputs_are_recorded;
    /* During the forward pass: the recorded inputs, and the writes to them so far. */
    tn_list *inputs;
    int64_t input_writes;
    /* A kept handle, from the outputs' step until the inputs' step or the end of the backward pass. */
    tn_list *_Atomic grad_outputs;
};

static void hooked_run_destroy(struct object *object) {
    struct hooked_run *run = (struct hooked_run *)object;
    hooks_release(&run->before);
    hooks_release(&run->after);
    object_release(run->module);
    free(run);
}

/* ---- The backward pass ---- */

static void check_replacements(const struct hooked_run *run, tn_list *grads, tn_list *replacements) {
    int64_t count = tn_list_size(grads);
    if (tn_list_size(replacements) != count)
        tn_error_set(TN_ERROR_AUTOGRAD, "backward: a hook on %s got %" PRId64 " gradients, but returned %" PRId64,
                     run->module->type, count, tn_list_size(replacements));
    for (int64_t i = 0; i < count && !pending_error(); i++) {
        tn_tensor *grad = tn_list_get(grads, i), *replacement = tn_list_get(replacements, i);
        if (grad && replacement && !tn_dims_equal(tn_shape(grad), tn_shape(replacement)))
            tn_error_set(TN_ERROR_AUTOGRAD, "backward: a hook on %s got a gradient of shape %s, but returned one of %s",
                         run->module->type, tn_dims_text(tn_shape(grad)).text,
                         tn_dims_text(tn_shape(replacement)).text);
    }
}

static tn_list *hooked_grads(const struct hooked_run *run, const struct hook_set *hooks, tn_list *grads,
                             tn_list *other) {
    tn_list *replacements = hooks_apply(hooks, handle_share(run->module), grads, other);
    if (replacements && replacements != grads)
        check_replacements(run, grads, replacements);
    return pending_error() ? NULL : replacements;
}

static void end_of_pass(void *run) {
    (void)run;
}

/* As the destructor of a queued callback, this also runs after a pass that fails or never reaches the inputs. */
static void forget_grad_outputs(void *data) {
    struct hooked_run *run = data;
    tn_free(atomic_exchange(&run->grad_outputs, NULL));
    object_release(run);
}

static tn_list *outputs_backward(tn_function_context *context, tn_list *grads, void *data) {
    (void)context;
    struct hooked_run *run = data;
    grads = hooked_grads(run, &run->before, grads, NULL);
    if (run->inputs_are_recorded) {
        if (tn_queue_backward_callback(end_of_pass, object_retain(run), forget_grad_outputs) == TN_OK)
            tn_free(atomic_exchange(&run->grad_outputs, tn_keep(tn_list_copy(grads))));
    } else if (run->after.count > 0) {
        tn_list *no_grads = tn_list_new();
        for (int64_t i = 0; i < run->input_count; i++)
            tn_list_append(no_grads, NULL);
        hooked_grads(run, &run->after, no_grads, grads);
    }
    return grads;
}

static tn_list *inputs_backward(tn_function_context *context, tn_list *grads, void *data) {
    (void)context;
    struct hooked_run *run = data;
    tn_list *grad_outputs = atomic_exchange(&run->grad_outputs, NULL);
    /* A higher derivative can reach the inputs without passing the outputs. */
    if (grad_outputs)
        grads = hooked_grads(run, &run->after, grads, grad_outputs);
    tn_free(grad_outputs);
    return grads;
}

/* ---- The forward pass ---- */

static tn_list *inputs_forward(tn_function_context *context, tn_list *tensors, void *data) {
    (void)data;
    tn_set_materialize_grads(context, false);
    return tensors;
}

/* An output may share memory with a tensor from before the module, whose history would miss a later write to it. */
static tn_list *outputs_forward(tn_function_context *context, tn_list *tensors, void *data) {
    for (int64_t i = 0; i < tn_list_size(tensors); i++)
        if (tn_needs_input_grad(context, i))
            tn_list_set(tensors, i, tn_clone(tn_list_get(tensors, i)));
    return inputs_forward(context, tensors, data);
}

static const tn_function inputs_function = {sizeof(tn_function), "module_inputs", inputs_forward, inputs_backward};
static const tn_function outputs_function = {sizeof(tn_function), "module_outputs", outputs_forward, outputs_backward};

static bool item_requires_grad(tn_list *list, int64_t index) {
    tn_tensor *item = tn_list_get(list, index);
    return item && tn_requires_grad(item);
}

static bool any_requires_grad(tn_list *list) {
    for (int64_t i = 0; i < tn_list_size(list); i++)
        if (item_requires_grad(list, i))
            return true;
    return false;
}

/* Those that require no gradient stay the tensors that they are. */
static tn_list *passed_through(const tn_function *function, struct hooked_run *run, tn_list *tensors) {
    tn_list *results = tn_function_apply(function, tensors, object_retain(run), object_release);
    for (int64_t i = 0; i < tn_list_size(results); i++)
        if (!item_requires_grad(tensors, i))
            tn_list_set(results, i, tn_list_get(tensors, i));
    return results;
}

static int64_t count_writes(tn_list *tensors) {
    int64_t writes = 0;
    for (int64_t i = 0; i < tn_list_size(tensors); i++)
        writes += tn_tensor_version(tn_list_get(tensors, i));
    return writes;
}

static bool is_recorded(const char *name, tn_tensor *tensor, void *data) {
    (void)name;
    (void)data;
    return tensor && tn_requires_grad(tensor);
}

struct hooked_run *hooked_run_begin(struct module *module, tn_list **inputs) {
    struct hooked_run *run = tn_is_grad_enabled() && !pending_error() ? heap_zeroed(1, sizeof *run) : NULL;
    if (!run)
        return NULL;
    object_init(&run->object, KIND_INTERNAL, hooked_run_destroy);
    run->module = object_retain(module);
    run->before = hooks_of_kind(&module->hooks, HOOK_BACKWARD_PRE);
    run->after = hooks_of_kind(&module->hooks, HOOK_BACKWARD);
    if (run->before.count + run->after.count == 0) {
        object_release(run);
        return NULL;
    }
    run->input_count = tn_list_size(*inputs);
    run->inputs_are_recorded = run->after.count > 0 && any_requires_grad(*inputs);
    if (run->inputs_are_recorded) {
        *inputs = passed_through(&inputs_function, run, *inputs);
        run->inputs = tn_list_filter(*inputs, is_recorded, NULL);
        run->input_writes = count_writes(run->inputs);
    }
    return run;
}

tn_list *hooked_run_end(struct hooked_run *run, tn_list *outputs) {
    if (!run)
        return outputs;
    /* The write would be missing from the history of the caller's own tensor. */
    if (run->inputs_are_recorded && count_writes(run->inputs) != run->input_writes)
        tn_error_set(TN_ERROR_AUTOGRAD, "forward: %s has a backward hook, and so cannot write to its input",
                     run->module->type);
    if (!pending_error() && any_requires_grad(outputs))
        outputs = passed_through(&outputs_function, run, outputs);
    object_release(run);
    return pending_error() ? NULL : outputs;
}
