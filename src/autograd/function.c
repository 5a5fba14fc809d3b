/* Custom functions. Each call is recorded as if it were of an op of its own, (Tensor[] inputs, Tensor[] saved) ->
   Tensor[], so that it needs nothing special of nodes or of the engine. */
#include "autograd/step.h"
#include "core/error.h"
#include "core/heap.h"
#include "core/observer.h"
#include "core/options.h"
#include "core/wrapping.h"

#include <tensor/autograd.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/function.h>
#include <tensor/list.h>

enum { INPUTS, SAVED, NOWHERE = -1 };

struct output {
    tn_dims shape;
    tn_dtype dtype; /* TN_DTYPE_AUTO for NULL */
    tn_device device;
};

/* Which input or output a saved tensor is, so that it can rejoin the tape for a higher derivative. */
struct origin {
    int64_t input, output;
    bool is_null;
};

/* What the node keeps of one call. */
struct application {
    struct object object;
    struct op_entry entry;
    tn_function function;
    void *data;
    tn_destructor destroy;
    bool materialize;
    struct output *outputs;
    struct origin *origins;
};

struct tn_function_context {
    struct application *application;
    tn_backward_step *step; /* NULL in `forward`, which has the rest */
    struct list *inputs, *saved, *dirty, *constant;
    bool recording;
};

static int64_t position_in(const struct list *list, const struct tensor *tensor) {
    for (int64_t i = 0; list && tensor && i < list->count; i++)
        if (list->items[i].tensor == tensor)
            return i;
    return NOWHERE;
}

/* ---- The callbacks' context ---- */

static bool in_forward(const tn_function_context *context, const char *caller) {
    if (require_pointer(context, caller, "context") && context->step)
        tn_error_set(TN_ERROR_STATE, "%s: this is for `forward`, and not `backward`", caller);
    return context && !pending_error();
}

bool tn_needs_input_grad(const tn_function_context *context, int64_t index) {
    if (!require_pointer(context, "needs_input_grad", "context"))
        return false;
    if (context->step)
        return tn_item_needs_grad(context->step, INPUTS, index);
    if (index >= 0 && index < context->inputs->count)
        return context->recording && tensor_requires_grad(context->inputs->items[index].tensor);
    tn_error_set(TN_ERROR_INDEX, "needs_input_grad: there is no input %lld", (long long)index);
    return false;
}

tn_status tn_save_for_backward(tn_function_context *context, tn_list *tensors) {
    const struct list *given = handle_use(tensors, KIND_LIST, "save_for_backward");
    struct list *copy = given && in_forward(context, "save_for_backward") ? list_copy(given) : NULL;
    if (copy) {
        object_release(context->saved);
        context->saved = copy;
    }
    return pending_error();
}

tn_status tn_mark_dirty(tn_function_context *context, tn_tensor *input) {
    struct tensor *tensor = tensor_use(input, "mark_dirty");
    if (!tensor || !in_forward(context, "mark_dirty"))
        return pending_error();
    if (position_in(context->inputs, tensor) == NOWHERE)
        return tn_error_set(TN_ERROR_ARGUMENT, "mark_dirty: the tensor is not one of the inputs");
    storage_count_write(tensor->storage);
    list_append(context->dirty, NULL, tensor);
    return pending_error();
}

tn_status tn_mark_non_differentiable(tn_function_context *context, tn_tensor *output) {
    struct tensor *tensor = tensor_use(output, "mark_non_differentiable");
    if (tensor && in_forward(context, "mark_non_differentiable"))
        list_append(context->constant, NULL, tensor);
    return pending_error();
}

tn_status tn_set_materialize_grads(tn_function_context *context, bool materialize) {
    if (in_forward(context, "set_materialize_grads"))
        context->application->materialize = materialize;
    return pending_error();
}

tn_list *tn_saved_tensors(tn_function_context *context) {
    if (!require_pointer(context, "saved_tensors", "context"))
        return NULL;
    tn_backward_step *step = context->step;
    if (!step) {
        tn_error_set(TN_ERROR_STATE, "saved_tensors: this is for `backward`, and not `forward`");
        return NULL;
    }
    tn_list *saved = tn_list_new();
    for (int64_t i = 0; i < tn_saved_item_count(step, SAVED); i++) {
        struct origin origin = context->application->origins[i];
        tn_tensor *item = origin.is_null ? NULL : tn_saved_item(step, SAVED, i);
        if (item && step->create_graph && origin.output != NOWHERE)
            tensor_set_edge(tensor_get(item, "saved_tensors"), (struct edge){step->node, (int32_t)origin.output});
        else if (item && step->create_graph && origin.input != NOWHERE)
            tensor_set_edge(tensor_get(item, "saved_tensors"), step->node->inputs[origin.input].edge);
        tn_list_append(saved, item);
    }
    return pending_error() ? NULL : saved;
}

/* ---- Backward ---- */

static void function_derivative(tn_backward_step *step) {
    struct application *application = (struct application *)step->node->attachment;
    tn_list *grads = tn_list_new();
    for (int i = 0; i < tn_result_grad_count(step); i++) {
        const struct output *output = &application->outputs[i];
        tn_tensor *grad = tn_result_grad(step, i);
        if (!grad && application->materialize && output->dtype)
            grad = tn_zeros(output->shape, output->dtype, output->device);
        tn_list_append(grads, grad);
    }
    if (pending_error())
        return;
    tn_function_context context = {.application = application, .step = step};
    const char *name = application->entry.schema.label;
    const struct list *given =
        handle_use(application->function.backward(&context, grads, application->data), KIND_LIST, name);
    int64_t count = tn_saved_item_count(step, INPUTS);
    if (given && given->count != count)
        tn_error_set(TN_ERROR_AUTOGRAD, "backward: %s returned %lld gradients for %lld inputs", name,
                     (long long)given->count, (long long)count);
    for (int64_t i = 0; given && i < count && !pending_error(); i++)
        tn_set_item_grad(step, INPUTS, i, handle_share(given->items[i].tensor));
}

/* ---- Forward ---- */

static void application_destroy(struct object *object) {
    struct application *application = (struct application *)object;
    destroy_data(application->data, application->destroy);
    free(application->entry.schema.label);
    free(application->outputs);
    free(application->origins);
    free(application);
}

static struct application *application_new(const tn_function *given, void *data, tn_destructor destroy) {
    tn_function function = {0};
    if (require_pointer(given, "function_apply", "function") &&
        options_read(&function, sizeof function, given, "function_apply") &&
        !(function.forward && function.backward && function.name && is_identifier(function.name)))
        tn_error_set(TN_ERROR_ARGUMENT,
                     "function_apply: a function needs `forward`, `backward`, and a name of letters, "
                     "digits and underscores");
    struct application *application = pending_error() ? NULL : heap_alloc(sizeof *application);
    if (!application) {
        destroy_data(data, destroy);
        return NULL;
    }
    *application = (struct application){.function = function, .data = data, .destroy = destroy, .materialize = true};
    object_init(&application->object, KIND_INTERNAL, application_destroy);
    application->entry.op =
        (tn_op){.tags = TN_OP_MIXES_DEVICES, .derivative = function_derivative, .saves = {TN_SAVE_ARG(SAVED)}};
    application->entry.schema = (struct schema){
        .label = heap_string(function.name),
        .arg_count = 2,
        .result_count = 1,
        .returns_list = true,
        .lists = 1 << INPUTS | 1 << SAVED,
        .parameters = {{.type = ARG_LIST, .name = "inputs"}, {.type = ARG_LIST, .name = "saved"}},
    };
    return application;
}

/* A list for a Tensor[] argument, which cannot hold NULL. */
static tn_list *as_argument(const struct list *list, bool detach) {
    tn_list *argument = tn_list_new();
    for (int64_t i = 0; list && i < list->count; i++) {
        struct tensor *tensor = list->items[i].tensor;
        tn_list_append(argument, !tensor  ? tn_int(0)
                                 : detach ? handle_new(tensor_alias(tensor))
                                          : handle_share(tensor));
    }
    return argument;
}

static bool is_differentiable(const tn_function_context *context, const struct tensor *output) {
    return output && dtype_is_inexact(output->array.dtype) && position_in(context->constant, output) == NOWHERE;
}

static bool describe(const tn_function_context *context, const struct list *outputs) {
    struct application *application = context->application;
    int64_t saved_count = context->saved ? context->saved->count : 0;
    application->outputs = heap_zeroed((size_t)outputs->count, sizeof *application->outputs);
    application->origins = heap_zeroed((size_t)saved_count, sizeof *application->origins);
    if (!application->outputs || !application->origins)
        return false;
    for (int64_t i = 0; i < outputs->count; i++) {
        const struct tensor *output = outputs->items[i].tensor;
        if (output)
            application->outputs[i] =
                (struct output){tn_array_shape(&output->array), output->array.dtype, output->array.device};
    }
    for (int64_t i = 0; i < saved_count; i++) {
        const struct tensor *saved = context->saved->items[i].tensor;
        int64_t input = position_in(context->dirty, saved) == NOWHERE ? position_in(context->inputs, saved) : NOWHERE;
        int64_t output = input == NOWHERE && is_differentiable(context, saved) ? position_in(outputs, saved) : NOWHERE;
        application->origins[i] = (struct origin){input, output, !saved};
    }
    return true;
}

/* A written input takes the node as its history. Any other output becomes a tensor of its own, since it may be one that
   has a history already. */
static void attach(const tn_function_context *context, struct node *node, struct list *outputs, int64_t index) {
    struct tensor **output = &outputs->items[index].tensor;
    if (!*output)
        return;
    struct edge edge = {is_differentiable(context, *output) ? node : NULL, (int32_t)index};
    if (position_in(context->dirty, *output) != NOWHERE && position_in(outputs, *output) == index) {
        if (dtype_is_inexact((*output)->array.dtype))
            write_record(*output, edge);
    } else {
        struct tensor *alias = tensor_alias(*output);
        object_release(*output);
        *output = alias;
        if (alias)
            tensor_set_edge(alias, edge);
    }
}

static void record(const tn_function_context *context, struct list *outputs) {
    struct application *application = context->application;
    tn_op_call call;
    tn_value args[] = {tn_value_list(as_argument(context->inputs, false)),
                       tn_value_list(as_argument(context->saved, true))};
    if (call_begin(&call, &application->entry, args, 2, NULL) && describe(context, outputs)) {
        for (int64_t i = 0; i < context->dirty->count; i++)
            if (write_check(&call, context->dirty->items[i].tensor) &&
                position_in(outputs, context->dirty->items[i].tensor) == NOWHERE)
                tn_call_fail(&call, TN_ERROR_AUTOGRAD, "an input that is marked dirty must also be an output");
        call.list_result = object_retain(outputs);
        struct node *node = call_failed(&call) ? NULL : node_new(&call, &application->object);
        for (int64_t i = 0; node && i < outputs->count; i++)
            attach(context, node, outputs, i);
        object_release(node);
    }
    call_end(&call);
    call_drop_results(&call);
}

/* The outputs, in a list of our own. */
static struct list *run_forward(tn_function_context *context) {
    const struct application *application = context->application;
    tn_scope scope = tn_scope_begin();
    OBSERVE(range, application->entry.schema.label);
    tn_list *inputs = handle_new(list_copy(context->inputs));
    tn_no_grad();
    const struct list *given = inputs ? handle_use(application->function.forward(context, inputs, application->data),
                                                   KIND_LIST, application->entry.schema.label)
                                      : NULL;
    struct list *outputs = given ? list_copy(given) : NULL;
    tn_scope_end(scope);
    return outputs;
}

/* Only the tape of the innermost transform that has a part in the inputs can record the function. */
static bool check_recordable(const tn_function_context *context) {
    const struct list *inputs = context->inputs;
    const struct transform *innermost = NULL;
    for (int64_t i = 0; i < inputs->count; i++) {
        const struct transform *transform = tensor_transform(inputs->items[i].tensor);
        if (transform && (!innermost || transform->serial > innermost->serial))
            innermost = transform;
    }
    bool recording = tn_is_grad_enabled();
    for (int64_t i = 0; innermost && i < inputs->count; i++) {
        struct tensor *input = inputs->items[i].tensor;
        if (wrapped_needs_derivative(input, recording) ||
            (recording && tensor_transform(input) != innermost && tensor_requires_grad(input)))
            tn_error_set(TN_ERROR_UNSUPPORTED,
                         "%s: a tn_function cannot be differentiated in forward mode, or from outside a transform "
                         "that it runs in; detach that transform's inputs, or register an op",
                         context->application->entry.schema.label);
    }
    return !pending_error();
}

tn_list *tn_function_apply(const tn_function *function, tn_list *inputs, void *data, tn_destructor destroy) {
    tn_scope scope = tn_scope_begin();
    tn_function_context context = {.application = application_new(function, data, destroy),
                                   .inputs = handle_use(inputs, KIND_LIST, "function_apply"),
                                   .dirty = list_new(),
                                   .constant = list_new()};
    struct list *outputs = NULL;
    if (context.application && context.inputs && !pending_error() && check_recordable(&context)) {
        for (int64_t i = 0; i < context.inputs->count && tn_is_grad_enabled(); i++)
            context.recording |= tensor_requires_grad(context.inputs->items[i].tensor);
        outputs = run_forward(&context);
    }
    if (outputs && context.recording)
        record(&context, outputs);
    object_release(context.application);
    object_release(context.saved);
    object_release(context.dirty);
    object_release(context.constant);
    tn_list *result = handle_new(outputs);
    return tn_scope_end_with(scope, pending_error() ? NULL : result);
}
