/* The public ways to call an op. */
#include "dispatch/call.h"
#include "core/error.h"

#include <stdio.h>

static tn_status run(tn_op_call *call, const struct op_entry *entry, const tn_value *args, int arg_count,
                     tn_tensor *const *outputs) {
    if (call_begin(call, entry, args, arg_count, outputs))
        tn_call_next(call);
    return call_end(call);
}

static void clear_results(tn_value *results, int count) {
    for (int i = 0; results && i < count; i++)
        results[i] = (tn_value){TN_VALUE_NONE, {0}};
}

static bool result_count_check(const struct schema *schema, const tn_value *results, int count) {
    if (count < 0 || count > schema->result_count)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: has %d results, but %d were asked for", schema->label,
                     schema->result_count, count);
    else if (count > 0)
        require_pointer(results, schema->label, "results");
    return !pending_error();
}

static tn_value result_value(const tn_op_call *call, int index) {
    if (call->list_result)
        return tn_value_list(handle_share(call->list_result));
    if (!call->entry->schema.returns_bool)
        return tn_value_tensor(handle_share(call->results[index]));
    tn_array number = tensor_array(call->results[index]);
    return tn_value_bool(tn_array_int(&number) != 0);
}

static tn_status call_for_values(const struct op_entry *entry, const tn_value *args, int arg_count,
                                 tn_tensor *const *outputs, tn_value *results, int result_count) {
    tn_op_call call;
    if (!result_count_check(&entry->schema, results, result_count) ||
        run(&call, entry, args, arg_count, outputs) != TN_OK) {
        clear_results(results, result_count);
        return pending_error();
    }
    for (int i = 0; i < result_count; i++)
        results[i] = result_value(&call, i);
    call_drop_results(&call);
    if (!call_failed(&call))
        return TN_OK;
    for (int i = 0; i < result_count; i++)
        tn_free(results[i].as.tensor);
    clear_results(results, result_count);
    return pending_error();
}

tn_status tn_call(const tn_op *op, const tn_value *args, int arg_count, tn_value *results, int result_count) {
    const struct op_entry *entry = op_entry_get(op, "call");
    if (entry)
        return call_for_values(entry, args, arg_count, NULL, results, result_count);
    clear_results(results, result_count);
    return pending_error();
}

static bool returns_tensors(const struct schema *schema) {
    if (schema->result_count > 0 && !schema->returns_list)
        return true;
    tn_error_set(TN_ERROR_ARGUMENT, "%s: returns %s, and not a tensor", schema->label,
                 schema->returns_list ? "a list" : "nothing");
    return false;
}

tn_tensor *tn_call_tensor(const tn_op *op, const tn_value *args, int arg_count) {
    const struct op_entry *entry = op_entry_get(op, "call_tensor");
    tn_op_call call;
    if (!entry || !returns_tensors(&entry->schema) || run(&call, entry, args, arg_count, NULL) != TN_OK)
        return NULL;
    for (int i = 1; i < entry->schema.result_count; i++)
        object_release(call.results[i]);
    return handle_new(call.results[0]);
}

static bool outputs_check(const struct op_entry *entry, tn_tensor *const *outputs, int count) {
    const struct schema *schema = &entry->schema;
    if (!returns_tensors(schema) || !require_pointer(outputs, schema->label, "outputs"))
        return false;
    if (entry->op.tags & TN_OP_VIEW)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: gives a view, and so cannot write to an output", schema->label);
    else if (count != schema->result_count)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: has %d results, but got %d outputs", schema->label, schema->result_count,
                     count);
    return !pending_error();
}

tn_status tn_call_into(const tn_op *op, const tn_value *args, int arg_count, tn_tensor *const *outputs,
                       int output_count) {
    const struct op_entry *entry = op_entry_get(op, "call_into");
    if (!entry || !outputs_check(entry, outputs, output_count))
        return pending_error();
    tn_op_call call;
    tn_status status = run(&call, entry, args, arg_count, outputs);
    call_drop_results(&call);
    return status;
}

/* The op whose in-place form has this name: "add.Tensor" for "add_.Tensor". */
static const struct op_entry *functional_form(const char *name) {
    char plain[256];
    size_t stem = strcspn(name, ".");
    if (stem == 0 || name[stem - 1] != '_' || strlen(name) >= sizeof plain)
        return NULL;
    snprintf(plain, sizeof plain, "%.*s%s", (int)stem - 1, name, name + stem);
    return op_entry_named(plain);
}

tn_status tn_call_by_name(const char *name, const tn_value *args, int arg_count, tn_value *results, int result_count) {
    const struct op_entry *entry = require_pointer(name, "call_by_name", "name") ? op_entry_named(name) : NULL;
    if (entry)
        return call_for_values(entry, args, arg_count, NULL, results, result_count);
    entry = name ? functional_form(name) : NULL;
    if (!entry)
        op_not_found(name ? name : "", "call_by_name");
    else if (arg_count < 1 || !args || args[0].kind != TN_VALUE_TENSOR)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the first argument must be the tensor to write to", name);
    else if (outputs_check(entry, &args[0].as.tensor, 1))
        return call_for_values(entry, args, arg_count, &args[0].as.tensor, results, result_count);
    clear_results(results, result_count);
    return pending_error();
}

tn_status tensor_copy(struct tensor *to, struct tensor *from) {
    const struct op_entry *copy = op_entry_named("copy");
    tn_tensor *destination = handle_share(to), *source = handle_share(from);
    tn_op_call call;
    if (call_begin(&call, copy, TN_ARGS(tn_value_tensor(destination), tn_value_tensor(source)), &destination)) {
        call.context->modes.interceptors_off = UINT64_MAX;
        tn_call_next(&call);
    }
    tn_status status = call_end(&call);
    call_drop_results(&call);
    tn_free(destination);
    tn_free(source);
    return status;
}

struct tensor *tensor_clone(struct tensor *source, tn_dtype dtype, tn_memory_format format) {
    const tn_array *array = &source->array;
    struct layout layout;
    if (!layout_init(&layout, array->ndim, array->shape, dtype, array->device, "clone"))
        return NULL;
    if (format == TN_PRESERVE_FORMAT)
        layout_like(&layout, array);
    else
        layout_set_format(&layout, format);
    struct tensor *clone = tensor_empty(&layout.array, source->storage->device);
    if (clone && tensor_copy(clone, source) != TN_OK) {
        object_release(clone);
        return NULL;
    }
    return clone;
}
