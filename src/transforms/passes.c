/* One run of a function in reverse or forward mode. */
#include "transforms/passes.h"

tn_list *run_callable(struct callable callable, tn_list *inputs) {
    tn_scope scope = tn_scope_begin();
    tn_list *outputs = pending_error() ? NULL : callable.function(inputs, callable.data);
    if (!outputs)
        tn_error_set(TN_ERROR_ARGUMENT, "func_call: the function returned NULL, and recorded no error");
    return tn_scope_end_with(scope, tn_list_copy(outputs));
}

tn_list *list_part(tn_list *list, int64_t begin, int64_t end) {
    tn_list *part = tn_list_new();
    for (int64_t i = begin; i < end; i++)
        tn_list_append_named(part, tn_list_name(list, i), tn_list_get(list, i));
    return part;
}

/* ---- Reverse mode ---- */

tn_list *run_recorded(struct callable callable, tn_list *inputs, int64_t first, int64_t count,
                      struct recording *recording) {
    *recording = (struct recording){tn_list_new(), tn_list_new()};
    tn_list *outputs = tn_list_new(), *given = tn_list_copy(inputs);
    tn_scope scope = tn_scope_begin();
    struct transform *transform = transform_begin(TRANSFORM_REVERSE);
    tn_set_inference_mode(false);
    tn_set_grad_enabled(true);
    context_get()->modes.saver = NULL;
    for (int64_t i = 0; transform && i < tn_list_size(given); i++) {
        tn_tensor *input = unwrap_ended(tn_list_get(given, i)), *leaf = NULL;
        if (i >= first && i - first < count && is_inexact(tensor_or_null(input))) {
            leaf = wrap(transform, (struct parts){.value = require_unnamed(input)});
            tn_requires_grad_(leaf, true);
            tn_list_set(given, i, leaf);
        }
        tn_list_append_named(recording->leaves, tn_list_name(given, i), leaf);
    }
    tn_list *returned = run_callable(callable, given);
    for (int64_t i = 0; returned && i < tn_list_size(returned); i++) {
        tn_tensor *handle = tn_list_get(returned, i);
        struct tensor *output = tensor_or_null(handle);
        bool own = tensor_transform(output) == transform;
        tn_list_append(recording->outputs, own && tensor_requires_grad(output) ? handle : NULL);
        tn_list_append_named(outputs, tn_list_name(returned, i), unwrap(transform, output).value);
    }
    transform_end(transform);
    tn_scope_end(scope);
    return pending_error() ? NULL : outputs;
}

/* The transform has ended, so the steps of its tape work on the wrapped values, and are recorded below. */
tn_list *pull_back(const struct recording *recording, tn_list *cotangents, const char *caller) {
    tn_scope scope = tn_scope_begin();
    tn_list *roots = tn_list_new(), *seeds = tn_list_new(), *leaves = tn_list_new();
    tn_list *gradients = tn_list_copy(recording->leaves);
    for (int64_t i = 0; i < tn_list_size(cotangents); i++) {
        tn_tensor *output = tn_list_get(recording->outputs, i), *cotangent = tn_list_get(cotangents, i);
        if (!output || !cotangent)
            continue;
        if (!tn_dims_equal(tn_shape(output), tn_shape(cotangent)))
            tn_error_set(TN_ERROR_SHAPE, "%s: output %lld has shape %s, but its cotangent has shape %s", caller,
                         (long long)i, tn_dims_text(tn_shape(output)).text, tn_dims_text(tn_shape(cotangent)).text);
        tn_list_append(roots, output);
        tn_list_append(seeds, cotangent);
    }
    for (int64_t i = 0; i < tn_list_size(gradients); i++)
        if (tn_list_get(gradients, i))
            tn_list_append(leaves, tn_list_get(gradients, i));
    tn_backward_options options = tn_backward_defaults();
    options.retain_graph = options.allow_unused = true;
    options.create_graph = tn_is_grad_enabled();
    bool any = tn_list_size(roots) > 0 && tn_list_size(leaves) > 0;
    tn_list *found = any ? tn_autograd_grad(roots, leaves, seeds, &options) : NULL;
    for (int64_t i = 0, next = 0; i < tn_list_size(gradients) && !pending_error(); i++) {
        tn_tensor *leaf = tn_list_get(gradients, i), *gradient = leaf && found ? tn_list_get(found, next++) : NULL;
        if (leaf)
            tn_list_set(gradients, i, gradient ? unwrap_ended(gradient) : tn_zeros_like(leaf));
    }
    return tn_scope_end_with(scope, pending_error() ? NULL : gradients);
}

/* ---- Forward mode ---- */

static tn_tensor *make_dual(struct transform *transform, tn_tensor *input, tn_tensor *tangent, int64_t index) {
    const struct tensor *value = tensor_or_null(input), *change = tensor_or_null(tangent);
    if (!change)
        return input;
    if (!is_inexact(value))
        tn_error_set(TN_ERROR_DTYPE, "func_jvp: input %lld has a tangent, but is neither real nor complex",
                     (long long)index);
    else if (!array_same_kind(&value->array, &change->array))
        tn_error_set(TN_ERROR_ARGUMENT, "func_jvp: input %lld is %s, but its tangent is %s", (long long)index,
                     array_kind_text(&value->array).text, array_kind_text(&change->array).text);
    return wrap(transform, (struct parts){.value = require_unnamed(input), .tangent = require_unnamed(tangent)});
}

tn_list *run_with_tangents(struct callable callable, tn_list *inputs, tn_list *tangents, tn_list **outputs) {
    tn_list *values = tn_list_new(), *changes = tn_list_new(), *given = tn_list_copy(inputs);
    tn_scope scope = tn_scope_begin();
    struct transform *transform = transform_begin(TRANSFORM_FORWARD);
    context_get()->modes.saver = NULL;
    for (int64_t i = 0; transform && i < tn_list_size(given); i++)
        tn_list_set(
            given, i,
            make_dual(transform, unwrap_ended(tn_list_get(given, i)), unwrap_ended(tn_list_get(tangents, i)), i));
    tn_list *returned = run_callable(callable, given);
    for (int64_t i = 0; returned && i < tn_list_size(returned); i++) {
        struct tensor *output = tensor_or_null(tn_list_get(returned, i));
        struct parts parts = unwrap(transform, output);
        if (!parts.tangent && is_inexact(output))
            parts.tangent = tn_zeros_like(parts.value);
        tn_list_append_named(values, tn_list_name(returned, i), parts.value);
        tn_list_append_named(changes, tn_list_name(returned, i), parts.tangent);
    }
    transform_end(transform);
    tn_scope_end(scope);
    if (outputs)
        *outputs = pending_error() ? NULL : values;
    return pending_error() ? NULL : changes;
}
