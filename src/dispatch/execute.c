/* Running an op: its shape rule, then a view, a kernel or its composed form; and writing to given outputs. */
#include "core/tracer.h"
#include "dispatch/call.h"

#include <tensor/creation.h>

static bool writable(const tn_op_call *call, const tn_array *array) {
    if (array_is_expanded(array))
        tn_call_fail(call, TN_ERROR_ARGUMENT,
                     "cannot write to a tensor whose elements share an address (shape %s, strides %s); clone it first",
                     array_shape_text(array).text, tn_dims_text(array_strides(array)).text);
    return !call_failed(call);
}

bool call_output_fits(const tn_op_call *call, const tn_array *output, const tn_array *result) {
    if (!array_same_shape(output, result))
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot write a result of shape %s to a tensor of shape %s",
                     array_shape_text(result).text, array_shape_text(output).text);
    else if (dtype_category(result->dtype) > dtype_category(output->dtype))
        tn_call_fail(call, TN_ERROR_DTYPE, "cannot write a result of dtype %s to a tensor of dtype %s",
                     tn_dtype_name(result->dtype), tn_dtype_name(output->dtype));
    return writable(call, output);
}

void call_settle(tn_op_call *call) {
    const struct schema *schema = &call->entry->schema;
    for (int i = 0; i < schema->result_count && !call_failed(call); i++) {
        if (schema->returns_list ? !call->list_result : !call->results[i])
            tn_call_fail(call, TN_ERROR_STATE, "result %d was not set", i);
        else if (call->has_outputs && call->results[i] != call->outputs[i])
            call_output_fits(call, &call->outputs[i]->array, &call->results[i]->array);
    }
    for (int i = 0; call->has_outputs && i < schema->result_count && !call_failed(call); i++) {
        if (call->results[i] != call->outputs[i]) {
            tn_copy_(call->output_handles[i], handle_new(call->results[i]));
            call->results[i] = object_retain(call->outputs[i]);
        }
    }
}

static void compose(tn_op_call *call) {
    int64_t depth = call->context->scope_count;
    if (scope_push(call->context))
        call->entry->op.compose(call);
    scope_pop(call->context, depth);
}

/* Where argument 0 starts, in elements of the view's dtype; or -1, with an error. */
static int64_t view_start(const tn_op_call *call, const struct tensor *source, tn_dtype dtype) {
    int64_t bytes;
    if (dtype == source->array.dtype)
        return source->offset;
    if (!__builtin_mul_overflow(source->offset, dtype_size(source->array.dtype), &bytes) &&
        bytes % dtype_size(dtype) == 0 && (uintptr_t)source->storage->data % dtype_size(dtype_real(dtype)) == 0)
        return bytes / dtype_size(dtype);
    tn_call_fail(call, TN_ERROR_SHAPE, "a tensor of %s at storage offset %lld is not aligned for %s; clone it first",
                 tn_dtype_name(source->array.dtype), (long long)source->offset, tn_dtype_name(dtype));
    return -1;
}

static void make_view(tn_op_call *call) {
    struct tensor *source = call->args[0].tensor;
    const tn_array *view = &call->layouts[0].array;
    int64_t offset, room = source->storage->bytes / dtype_size(view->dtype), span = array_span(view);
    int64_t start = view_start(call, source, view->dtype);
    if (start < 0)
        return;
    if (__builtin_add_overflow(start, call->view_offset, &offset) || offset < 0 || (span > 0 && offset > room - span) ||
        offset > INT64_MAX / 2) {
        tn_call_fail(call, TN_ERROR_INDEX, "shape %s, strides %s and offset %lld do not fit a storage of %lld elements",
                     array_shape_text(view).text, tn_dims_text(array_strides(view)).text, (long long)offset,
                     (long long)room);
        return;
    }
    call->results[0] = tensor_new(view, object_retain(source->storage), offset);
    if (call->results[0] && !(call->entry->op.tags & TN_OP_NO_GRADIENT))
        call->results[0]->base = object_retain(source->base ? source->base : source);
}

/* ---- Kernels ---- */

/* Whether a kernel that writes to `output` could spoil an element of this argument before it reads it. */
static bool spoils(const tn_op_call *call, const struct tensor *output, const struct tensor *arg) {
    if (!arg || !tensors_may_overlap(output, arg))
        return false;
    return !(call->entry->op.tags & TN_OP_POINTWISE) || tensor_data(output) != tensor_data(arg) ||
           output->array.dtype != arg->array.dtype || !array_same_layout(&output->array, &arg->array);
}

static bool kernel_can_write(const tn_op_call *call, int index) {
    const struct op_entry *entry = call->entry;
    const struct tensor *output = call->outputs[index];
    const tn_array *result = &call->layouts[index].array;
    if (output->array.dtype != result->dtype ||
        !((entry->op.tags & TN_OP_POINTWISE) || array_same_layout(&output->array, result)))
        return false;
    FOR_EACH_BIT (i, entry->schema.tensors & (entry->op.tags & TN_OP_LIKE_SELF ? ~UINT32_C(1) : UINT32_MAX))
        if (spoils(call, output, call->args[i].tensor))
            return false;
    FOR_EACH_BIT (i, call->lists)
        for (int64_t item = 0; item < call->args[i].list->count; item++)
            if (spoils(call, output, call->args[i].list->items[item].tensor))
                return false;
    for (int other = 0; other < index; other++)
        if (tensors_may_overlap(output, call->outputs[other]))
            return false;
    return true;
}

static bool allocate_results(tn_op_call *call) {
    for (int i = 0; i < call->entry->schema.result_count; i++) {
        const tn_array *result = &call->layouts[i].array;
        if (call->has_outputs && !call_output_fits(call, &call->outputs[i]->array, result))
            return false;
        call->results[i] = call->has_outputs && kernel_can_write(call, i) ? object_retain(call->outputs[i])
                                                                          : tensor_empty(result, call->device);
        if (!call->results[i])
            return false;
        call->results[i]->is_number |= call->gives_number && i == 0;
    }
    return true;
}

static bool overlaps_written_arg(const tn_op_call *call, uint32_t index) {
    const struct schema *schema = &call->entry->schema;
    FOR_EACH_BIT (i, schema->written & schema->tensors & ~(UINT32_C(1) << index))
        if (call->args[i].tensor && tensors_may_overlap(call->args[i].tensor, call->args[index].tensor))
            return true;
    return false;
}

/* Gives the kernel a copy of an argument that it cannot take as it is. Returns the copy, or NULL if none is needed. */
static struct tensor *stage_arg(tn_op_call *call, uint32_t index) {
    struct arg *arg = &call->args[index];
    if (arg->value.kind == TN_VALUE_NONE)
        return NULL;
    bool required = call->required >> index & 1;
    tn_dtype dtype = required ? arg->required_dtype : arg->array.dtype;
    tn_memory_format format = required ? arg->required_format : TN_PRESERVE_FORMAT;
    bool fits = !required || (arg->array.dtype == dtype && array_has_format(&arg->array, format));
    if ((fits && !(arg->tensor && overlaps_written_arg(call, index))) || !call_arg_tensor(call, (int)index))
        return NULL;
    arg->staged = tensor_clone(arg->tensor, dtype, format);
    if (arg->staged)
        arg->array = tensor_array(arg->staged);
    return arg->staged;
}

static void unstage_arg(tn_op_call *call, uint32_t index, struct tensor *copy, bool done) {
    struct arg *arg = &call->args[index];
    if (done && (call->entry->schema.written >> index & 1))
        tensor_copy(arg->tensor, copy);
    arg->array = tensor_array(arg->tensor);
    object_release(copy);
}

static tn_kernel_result run_on_staged_args(tn_op_call *call) {
    const struct schema *schema = &call->entry->schema;
    uint32_t candidates = schema->written ? schema->tensors : call->required;
    struct tensor *copies[TN_MAX_ARGS];
    FOR_EACH_BIT (i, candidates)
        copies[i] = call_failed(call) ? NULL : stage_arg(call, i);
    tn_kernel_result outcome = call_failed(call) ? TN_KERNEL_FAILED : call_run_kernels(call);
    FOR_EACH_BIT (i, candidates)
        if (copies[i])
            unstage_arg(call, i, copies[i], outcome == TN_KERNEL_DONE);
    return outcome;
}

static bool count_write(const tn_op_call *call, const struct tensor *tensor) {
    if (tensor && writable(call, &tensor->array))
        storage_count_write(tensor->storage);
    return !call_failed(call);
}

static bool count_written_args(const tn_op_call *call) {
    const struct schema *schema = &call->entry->schema;
    FOR_EACH_BIT (i, schema->written & schema->tensors)
        if (!count_write(call, call->args[i].tensor))
            return false;
    FOR_EACH_BIT (i, schema->written & call->lists)
        for (int64_t item = 0; item < call->args[i].list->count; item++)
            if (!count_write(call, call->args[i].list->items[item].tensor))
                return false;
    return true;
}

static bool has_work(const tn_op_call *call) {
    bool any = call->entry->schema.result_count == 0;
    for (int i = 0; i < call->entry->schema.result_count; i++)
        any |= call->results[i]->array.numel > 0;
    return any && call->device->id.type != TN_DEVICE_META;
}

static tn_kernel_result run_primitive(tn_op_call *call) {
    if (call->has_wrapped) {
        tn_call_fail(call, TN_ERROR_STATE, "got a tensor of a transform, whose interceptors are switched off");
        return TN_KERNEL_FAILED;
    }
    if (!allocate_results(call) || (call->entry->schema.written && !count_written_args(call)))
        return TN_KERNEL_FAILED;
    tn_kernel_result outcome = has_work(call) ? run_on_staged_args(call) : TN_KERNEL_DONE;
    for (int i = 0; call->has_outputs && outcome != TN_KERNEL_DECLINED && i < call->entry->schema.result_count; i++) {
        if (call->results[i] == call->outputs[i]) {
            storage_count_write(call->outputs[i]->storage);
        } else if (outcome == TN_KERNEL_DONE) {
            tensor_copy(call->outputs[i], call->results[i]);
            object_release(call->results[i]);
            call->results[i] = object_retain(call->outputs[i]);
        }
    }
    return outcome;
}

bool call_apply_shape_rule(tn_op_call *call) {
    int count = call->entry->schema.result_count;
    call->dtype = TN_DTYPE_AUTO;
    call->defined = call->required = 0;
    call->view_offset = 0;
    call->gives_number = false;
    call->entry->op.shape(call);
    if (!call_failed(call) && call->defined != (UINT32_C(1) << count) - 1)
        tn_call_fail(call, TN_ERROR_STATE, "its shape rule did not define result %d", __builtin_ctz(~call->defined));
    if (call_failed(call))
        return false;
    if (call->dtype == TN_DTYPE_AUTO && count > 0)
        call->dtype = call->layouts[0].array.dtype;
    if (call->gives_number)
        call->dtype = dtype_widest(call->dtype);
    return true;
}

void call_execute(tn_op_call *call) {
    const tn_op *op = &call->entry->op;
    TRACE(call->context, called, call);
    /* An interceptor may pass a call on more than once. */
    if (call->results[0] || call->list_result)
        call_drop_results(call);
    if (op->shape && !call_apply_shape_rule(call))
        return;
    if (op->shape && (op->tags & TN_OP_VIEW)) {
        make_view(call);
        return;
    }
    if (op->shape && !call->must_compose && run_primitive(call) != TN_KERNEL_DECLINED)
        return;
    call_drop_results(call);
    if (op->compose)
        compose(call);
    else
        call_lacks_kernel(call);
}
