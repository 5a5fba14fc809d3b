/* One op in forward mode: by its rule, or from its derivative.

   A derivative is a linear map from the results' gradients to the arguments', u -> J^H u. Its own derivative is the
   adjoint, t -> J t, which is the tangent. Where J is diagonal and real, it is that map already. */
#include "transforms/lowering.h"
#include "transforms/passes.h"

static tn_list *input_tangents(const struct lowering *lowering) {
    tn_list *tangents = tn_list_new();
    for (int64_t i = 0; i < lowering->count; i++)
        tn_list_append(tangents, lowering->inputs[i].tangent);
    return tangents;
}

/* ---- By a rule ---- */

static tn_value tangent_of_arg(const struct lowering *lowering, int arg) {
    const struct parts *begin = lowering->inputs + lowering->first[arg],
                       *end = lowering->inputs + lowering->first[arg + 1];
    bool any = false;
    for (const struct parts *input = begin; input < end; input++)
        any |= input->tangent != NULL;
    if (!any)
        return (tn_value){TN_VALUE_NONE, {0}};
    if (!(lowering->call->lists >> arg & 1))
        return tn_value_tensor(begin->tangent);
    tn_list *items = tn_list_new();
    for (const struct parts *input = begin; input < end; input++)
        tn_list_append(items, input->tangent ? input->tangent : tn_zeros_like(input->value));
    return tn_value_list(items);
}

static tn_list *by_rule(const struct lowering *lowering, tn_list *results) {
    tn_value tangents[TN_MAX_ARGS];
    for (int arg = 0; arg < lowering->call->entry->schema.arg_count; arg++)
        tangents[arg] = tangent_of_arg(lowering, arg);
    struct lowered_call for_rule;
    if (lowering_begin(lowering, lowering_values(lowering), &for_rule))
        for_rule.call.entry->op.tangent(&for_rule.call, tangents, results);
    return lowering_end(lowering, &for_rule);
}

/* ---- From the derivative ---- */

/* The op as a function of just the inputs that have tangents. */
static tn_list *call_on_moving(tn_list *moving, void *data) {
    const struct lowering *lowering = data;
    tn_list *tensors = lowering_values(lowering);
    for (int64_t i = 0; i < lowering->count; i++)
        if (lowering->inputs[i].tangent)
            tn_list_set(tensors, i, tn_list_get(moving, i));
    return lowering_call(tensors, data);
}

static tn_list *record_op(const struct lowering *lowering, struct recording *recording) {
    tn_list *moving = tn_list_new();
    for (int64_t i = 0; i < lowering->count; i++)
        tn_list_append(moving, lowering->inputs[i].tangent ? lowering->inputs[i].value : NULL);
    return run_recorded((struct callable){call_on_moving, (void *)lowering}, moving, 0, lowering->count, recording);
}

/* The one input with a tangent, if the op scales each of its elements by a real factor; otherwise -1. */
static int64_t diagonal_input(const struct lowering *lowering, tn_list *results) {
    const struct tensor *result = tn_list_size(results) == 1 ? tensor_or_null(tn_list_get(results, 0)) : NULL;
    if (!(lowering->call->entry->op.tags & TN_OP_POINTWISE) || !result || tn_dtype_is_complex(result->array.dtype))
        return -1;
    int64_t found = -1;
    for (int64_t i = 0; i < lowering->count; i++) {
        const struct tensor *tangent = tensor_or_null(lowering->inputs[i].tangent);
        if (tangent && (found >= 0 || !array_same_kind(&tangent->array, &result->array)))
            return -1;
        found = tangent ? i : found;
    }
    return found;
}

static tn_list *apply_derivative(tn_list *cotangents, void *recording) {
    return pull_back(recording, cotangents, "func_jvp");
}

static tn_list *by_derivative(const struct lowering *lowering, tn_list *results, struct recording *recording) {
    int64_t diagonal = diagonal_input(lowering, results);
    if (diagonal >= 0) {
        tn_list *gradients = apply_derivative(TN_LIST(lowering->inputs[diagonal].tangent), recording);
        return TN_LIST(tn_list_get(gradients, diagonal));
    }
    tn_list *anywhere = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(results); i++)
        tn_list_append(anywhere, tn_list_get(recording->outputs, i) ? tn_zeros_like(tn_list_get(results, i)) : NULL);
    struct recording linear;
    run_recorded((struct callable){apply_derivative, recording}, anywhere, 0, tn_list_size(anywhere), &linear);
    return pull_back(&linear, input_tangents(lowering), "func_jvp");
}

/* ---- The choice ---- */

static tn_list *fit_tangents(tn_list *tangents, tn_list *results) {
    for (int64_t i = 0; tangents && i < tn_list_size(results); i++) {
        const struct tensor *result = tensor_or_null(tn_list_get(results, i));
        tn_tensor *tangent = is_inexact(result) ? tn_list_get(tangents, i) : NULL;
        const struct tensor *given = tensor_or_null(tangent);
        if (given && result && !array_same_kind(&given->array, &result->array))
            tangent = tn_expand(tn_to(tangent, result->array.device, result->array.dtype, false, TN_PRESERVE_FORMAT),
                                tn_array_shape(&result->array));
        tn_list_set(tangents, i, tangent);
    }
    return tangents;
}

static bool check_written_args(const struct lowering *lowering) {
    const tn_op_call *call = lowering->call;
    if (call->entry->schema.written && !call->entry->op.derivative)
        tn_call_fail(call, TN_ERROR_AUTOGRAD, "forward mode cannot follow this op's writes");
    return !call_failed(call);
}

tn_list *call_with_tangents(struct lowering *lowering, tn_list **tangents) {
    struct recording recording;
    tn_list *results = NULL;
    if (!check_written_args(lowering))
        return NULL;
    if (lowering->call->entry->op.tangent) {
        results = lowering_call(lowering_values(lowering), lowering);
        *tangents = results ? by_rule(lowering, results) : NULL;
    }
    if (!*tangents) {
        results = record_op(lowering, &recording);
        *tangents = results ? by_derivative(lowering, results, &recording) : NULL;
    }
    return fit_tangents(*tangents, results) ? results : NULL;
}
