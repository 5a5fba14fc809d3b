/* Calling an op again, on other tensors. */
#include "transforms/lowering.h"

tn_list *lowering_values(const struct lowering *lowering) {
    tn_list *values = tn_list_new();
    for (int64_t i = 0; i < lowering->count; i++)
        tn_list_append(values, lowering->inputs[i].value);
    return values;
}

static void lowering_args(const struct lowering *lowering, tn_list *tensors, tn_value *args) {
    const tn_op_call *call = lowering->call;
    for (int arg = 0; arg < call->entry->schema.arg_count; arg++) {
        args[arg] = call->args[arg].value;
        if (call->lists >> arg & 1) {
            args[arg] = tn_value_list(tn_list_new());
            for (int64_t i = lowering->first[arg]; i < lowering->first[arg + 1]; i++)
                tn_list_append(args[arg].as.list, tn_list_get(tensors, i));
        } else if (tensor_count(call, arg) && call->args[arg].tensor) {
            args[arg] = tn_value_tensor(tn_list_get(tensors, lowering->first[arg]));
        }
    }
}

/* A storage offset counts from the start of the storage, where argument 0 may now lie elsewhere. */
static void move_storage_offset(const tn_op_call *call, tn_value *args) {
    const struct schema *schema = &call->entry->schema;
    int last = schema->arg_count - 1;
    if (last > 0 && args[last].kind == TN_VALUE_INT && strcmp(schema->parameters[last].name, "storage_offset") == 0)
        args[last].as.integer += tn_storage_offset(args[0].as.tensor) - call->args[0].tensor->offset;
}

bool lowering_begin(const struct lowering *lowering, tn_list *tensors, struct lowered_call *lowered) {
    const struct op_entry *entry = lowering->call->entry;
    memset(lowered->args, 0, sizeof lowered->args);
    lowering_args(lowering, tensors, lowered->args);
    move_storage_offset(lowering->call, lowered->args);
    return lowered->bound = call_begin(&lowered->call, entry, lowered->args, entry->schema.arg_count, NULL);
}

/* The tape will keep the arguments of the transform's call, and derivatives expect them as the op left them. */
static void take_canonical_args(tn_op_call *call, const struct lowered_call *lowered) {
    for (int arg = 0; arg < call->entry->schema.arg_count; arg++) {
        const tn_value *before = &lowered->args[arg], *after = &lowered->call.args[arg].value;
        if (after->kind == TN_VALUE_DIMS)
            tn_set_arg_dims(call, arg, *after->as.dims);
        else if (after->kind == TN_VALUE_INT && !(call->entry->schema.tensors >> arg & 1) &&
                 (before->kind == TN_VALUE_NONE || before->as.integer != after->as.integer))
            tn_set_arg_int(call, arg, after->as.integer);
    }
}

tn_list *lowering_end(const struct lowering *lowering, struct lowered_call *lowered) {
    tn_op_call *call = &lowered->call;
    if (lowered->bound && !pending_error())
        take_canonical_args(lowering->call, lowered);
    call_end(call);
    bool set = call->results[0] || call->list_result || call->entry->schema.result_count == 0;
    tn_list *results = set ? tn_list_new() : NULL;
    for (int64_t i = 0; set && i < call_result_count(call); i++)
        tn_list_append(results, handle_share(*call_result(call, i)));
    call_drop_results(call);
    return results;
}

tn_list *lowering_call(tn_list *tensors, void *lowering) {
    struct lowered_call lowered;
    if (lowering_begin(lowering, tensors, &lowered))
        tn_call_next(&lowered.call);
    return lowering_end(lowering, &lowered);
}
