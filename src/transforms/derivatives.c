/* grad, vjp and jvp, and the options that all derivatives share. */
#include "core/heap.h"
#include "core/options.h"
#include "transforms/func.h"

/* ---- Options ---- */

static const tn_derivative_options default_options = {.size = sizeof default_options, .count = TN_NONE};

void tn_derivative_options_init(tn_derivative_options *options, size_t size) {
    options_write(options, size, &default_options, sizeof default_options);
}

tn_derivative_options options_for_first(int64_t count) {
    tn_derivative_options options = default_options;
    options.count = count;
    return options;
}

tn_func *derivative_of(tn_func *inner, tn_list_function function, const tn_derivative_options *given,
                       const char *caller) {
    tn_derivative_options options = default_options;
    if (options_read(&options, sizeof options, given, caller) &&
        (options.first < 0 || options.aux_count < 0 || (options.count < 1 && options.count != TN_NONE)))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `first` and `aux_count` cannot be negative, and `count` must be positive",
                     caller);
    struct func *func = func_around(inner, function, 0, caller);
    if (func)
        func->options.derivative = options;
    return handle_new(func);
}

int64_t count_variables(const struct func *func, tn_list *inputs, bool may_be_complex, const char *caller) {
    const tn_derivative_options *options = &func->options.derivative;
    int64_t left = tn_list_size(inputs) - options->first, count = options->count == TN_NONE ? left : options->count;
    if (left < 1 || count > left)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: got only %lld inputs", caller, (long long)tn_list_size(inputs));
    for (int64_t i = options->first; !pending_error() && i < options->first + count; i++) {
        const struct tensor *input = tensor_or_null(tn_list_get(inputs, i));
        if (!is_inexact(input) || (!may_be_complex && tn_dtype_is_complex(input->array.dtype)))
            tn_error_set(TN_ERROR_DTYPE, "%s: input %lld must be real%s, but is %s", caller, (long long)i,
                         may_be_complex ? " or complex" : "", input ? tn_dtype_name(input->array.dtype) : "NULL");
    }
    return pending_error() ? -1 : count;
}

int64_t count_values(const struct func *func, tn_list *outputs, const char *caller) {
    int64_t count = pending_error() ? -1 : tn_list_size(outputs) - func->options.derivative.aux_count;
    if (count < 1)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the function gave no output to differentiate", caller);
    for (int64_t i = 0; i < count && !pending_error(); i++) {
        const struct tensor *output = tensor_or_null(tn_list_get(outputs, i));
        if (!output || !tn_dtype_is_floating_point(output->array.dtype))
            tn_error_set(TN_ERROR_DTYPE, "%s: output %lld must be real, but is %s", caller, (long long)i,
                         output ? tn_dtype_name(output->array.dtype) : "NULL");
    }
    return pending_error() ? -1 : count;
}

tn_list *with_outputs(const struct func *func, tn_list *derivatives, tn_list *outputs) {
    const tn_derivative_options *options = &func->options.derivative;
    if (pending_error())
        return NULL;
    int64_t count = tn_list_size(outputs);
    tn_list_extend(derivatives, list_part(outputs, options->with_value ? 0 : count - options->aux_count, count));
    return derivatives;
}

/* ---- grad ---- */

static tn_list *call_grad(tn_list *inputs, void *data) {
    const struct func *func = data;
    int64_t first = func->options.derivative.first, count = count_variables(func, inputs, true, "grad");
    struct recording recording;
    tn_list *outputs = run_recorded(func->inner->callable, inputs, first, count, &recording);
    int64_t values = count_values(func, outputs, "grad");
    if (values < 0)
        return NULL;
    tn_tensor *value = tn_list_get(outputs, 0);
    if (values > 1)
        tn_error_set(TN_ERROR_ARGUMENT, "grad: the function gave %lld outputs to differentiate; see `aux_count`",
                     (long long)values);
    else if (tn_dim(value) != 0)
        tn_error_set(TN_ERROR_SHAPE, "grad: the output must have no dimensions, but has shape %s",
                     tn_dims_text(tn_shape(value)).text);
    tn_list *gradients = pull_back(&recording, TN_LIST(tn_ones_like(value)), "grad");
    return gradients ? with_outputs(func, list_part(gradients, first, first + count), outputs) : NULL;
}

tn_func *tn_func_grad_with(tn_func *func, const tn_derivative_options *options) {
    return derivative_of(func, call_grad, options, "func_grad");
}

tn_func *tn_func_grad(tn_func *func, int64_t count) {
    tn_derivative_options options = options_for_first(count);
    return tn_func_grad_with(func, &options);
}

/* ---- vjp and jvp ---- */

struct pullback {
    struct list *leaves, *outputs;
};

static void pullback_free(void *data) {
    struct pullback *pullback = data;
    object_release(pullback->leaves);
    object_release(pullback->outputs);
    free(pullback);
}

static tn_list *call_pullback(tn_list *cotangents, void *data) {
    const struct pullback *pullback = data;
    if (tn_list_size(cotangents) != pullback->outputs->count)
        tn_error_set(TN_ERROR_ARGUMENT, "pullback: got %lld cotangents for %lld outputs",
                     (long long)tn_list_size(cotangents), (long long)pullback->outputs->count);
    struct recording recording = {handle_share(pullback->leaves), handle_share(pullback->outputs)};
    return pending_error() ? NULL : pull_back(&recording, cotangents, "pullback");
}

tn_func *tn_func_vjp(tn_func *handle, tn_list *inputs, tn_list **outputs) {
    tn_scope scope = tn_scope_begin();
    const struct func *func = handle_use(handle, KIND_FUNC, "func_vjp");
    struct recording recording;
    struct list *values = NULL;
    struct pullback *pullback = NULL;
    if (func && handle_share((void *)func) && handle_use(inputs, KIND_LIST, "func_vjp")) {
        values = handle_use(run_recorded(func->callable, inputs, 0, INT64_MAX, &recording), KIND_LIST, "func_vjp");
        pullback = object_retain(values) ? heap_alloc(sizeof *pullback) : NULL;
    }
    if (pullback)
        *pullback = (struct pullback){object_retain(handle_get(recording.leaves, KIND_LIST, "func_vjp")),
                                      object_retain(handle_get(recording.outputs, KIND_LIST, "func_vjp"))};
    tn_scope_end(scope);
    tn_func *result = pullback ? tn_func_new(call_pullback, pullback, pullback_free) : NULL;
    if (outputs)
        *outputs = result ? handle_share(values) : NULL;
    object_release(values);
    return result;
}

tn_list *tn_func_jvp(tn_func *handle, tn_list *inputs, tn_list *tangents, tn_list **outputs) {
    tn_scope scope = tn_scope_begin();
    const struct func *func = handle_use(handle, KIND_FUNC, "func_jvp");
    const struct list *values = handle_use(inputs, KIND_LIST, "func_jvp");
    const struct list *changes = handle_use(tangents, KIND_LIST, "func_jvp");
    if (values && changes && values->count != changes->count)
        tn_error_set(TN_ERROR_ARGUMENT, "func_jvp: got %lld tangents for %lld inputs", (long long)changes->count,
                     (long long)values->count);
    tn_list *primals = NULL, *result = NULL;
    if (func && !pending_error() && handle_share((void *)func))
        result = run_with_tangents(func->callable, inputs, tangents, &primals);
    struct list *kept = result ? object_retain(handle_get(primals, KIND_LIST, "func_jvp")) : NULL;
    result = tn_scope_end_with(scope, result);
    if (outputs)
        *outputs = handle_share(kept);
    object_release(kept);
    return result;
}
