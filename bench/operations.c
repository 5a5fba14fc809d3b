/* Counts the arithmetic of a step, by watching the primitives that it calls. A convolution counts as the direct sum,
   and attention as the whole score matrix, whatever the kernel saves. */
#include "measure.h"

#include <string.h>
#include <tensor/op.h>

enum { LEVEL = TN_INTERCEPTOR_LEVELS - 1 };

static double elements(const tn_array *array) {
    return (double)array->numel;
}

static double last_size(const tn_array *array, int from_end) {
    return (double)array->shape[array->ndim - from_end];
}

/* Each element of a convolution's output meets one filter. */
static double convolution(const tn_array *output, const tn_array *weight) {
    return elements(output) * elements(weight) / (double)weight->shape[0];
}

/* The two products of attention, whose arguments start with the query, the key and the value. */
static double attention(const tn_op_call *call) {
    const tn_array *query = tn_arg_array(call, 0), *value = tn_arg_array(call, 2);
    double scores = elements(query) / last_size(query, 1) * last_size(value, 2);
    return scores * (last_size(query, 1) + last_size(value, 1));
}

/* Each row of a sequence meets each weight matrix of a stack. */
static double recurrent_stack(const tn_op_call *call) {
    const tn_array_list *parameters = tn_arg_arrays(call, 4);
    double weights = 0;
    for (int64_t i = 0; i < parameters->count; i++)
        weights += parameters->at[i].ndim == 2 ? elements(&parameters->at[i]) : 0;
    return weights * elements(tn_arg_array(call, 0)) / last_size(tn_arg_array(call, 0), 1);
}

static double multiplications(const tn_op_call *call) {
    const char *name = tn_op_name(tn_call_op(call));
    if (strcmp(name, "_matmul") == 0)
        return elements(tn_result_array(call, 0)) * last_size(tn_arg_array(call, 0), tn_arg_int(call, 3) ? 2 : 1);
    if (strcmp(name, "_conv") == 0)
        return convolution(tn_result_array(call, 0), tn_arg_array(call, 1));
    if (strcmp(name, "_conv_backward_input") == 0)
        return convolution(tn_arg_array(call, 0), tn_arg_array(call, 1));
    if (strcmp(name, "_conv_backward_weight") == 0)
        return convolution(tn_arg_array(call, 0), tn_result_array(call, 0));
    if (strcmp(name, "_attention") == 0)
        return attention(call);
    if (strcmp(name, "_attention_backward") == 0)
        return 2 * attention(call);
    if (strcmp(name, "_recurrence") == 0 || strcmp(name, "_recurrence_backward") == 0)
        return (double)tn_arg_array(call, 0)->shape[0] * elements(tn_arg_array(call, 4));
    if (strcmp(name, "_vendor_rnn") == 0)
        return recurrent_stack(call);
    if (strcmp(name, "_vendor_rnn_backward") == 0)
        return 2 * recurrent_stack(call);
    return 0;
}

static void count(tn_op_call *call, void *data) {
    double *total = data, before = *total;
    /* A primitive that runs its composed form has had its parts counted. */
    if (tn_call_next(call) == TN_OK && *total == before)
        *total += 2 * multiplications(call);
}

double count_operations(const struct job *job) {
    double total = 0;
    if (tn_register_interceptor(LEVEL, true, count, &total, NULL) != TN_OK)
        return 0;
    take_step(job);
    tn_unregister_interceptor(LEVEL);
    return total;
}
