/* Defining results in a shape rule, and setting them in a composed op. */
#include "dispatch/results.h"
#include "dispatch/call.h"

static bool has_result(const tn_op_call *call, int index) {
    if (!call_is_given(call))
        return false;
    const struct schema *schema = &call->entry->schema;
    if (index >= 0 && index < schema->result_count && !schema->returns_list)
        return true;
    tn_call_fail(call, TN_ERROR_ARGUMENT, "has no tensor as result %d", index);
    return false;
}

/* Starts a result's layout, which then needs its strides. */
static struct layout *define(tn_op_call *call, int index, tn_dtype dtype, int64_t ndim, const int64_t *shape) {
    if (!has_result(call, index) || call_failed(call) ||
        !layout_init(&call->layouts[index], ndim, shape, dtype, call->device->id, call_label(call)))
        return NULL;
    call->defined |= UINT32_C(1) << index;
    return &call->layouts[index];
}

void tn_define_result(tn_op_call *call, int index, tn_dtype dtype, tn_dims shape, tn_memory_format format) {
    struct layout *layout = define(call, index, dtype, shape.count, shape.at);
    if (layout)
        layout_choose_format(layout, format, call_label(call));
}

void tn_define_result_like(tn_op_call *call, int index, tn_dtype dtype, int arg) {
    const tn_array *like = tn_arg_array(call, arg);
    if (!like)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "a result cannot be like argument %d, which is None", arg);
    struct layout *layout = like ? define(call, index, dtype, like->ndim, like->shape) : NULL;
    if (layout)
        layout_like(layout, like);
}

void tn_define_result_strided(tn_op_call *call, int index, tn_dtype dtype, tn_dims shape, tn_dims strides) {
    struct layout *layout = define(call, index, dtype, shape.count, shape.at);
    if (layout)
        layout_set_strides(layout, &strides, call_label(call));
}

bool broadcast_with(const tn_op_call *call, tn_dims *shape, const tn_array *array) {
    if (dims_broadcast(shape, array->shape, array->ndim))
        return true;
    tn_call_fail(call, TN_ERROR_SHAPE, "cannot broadcast %s with %s", tn_dims_text(*shape).text,
                 array_shape_text(array).text);
    return false;
}

void tn_define_pointwise_result(tn_op_call *call, tn_dtype dtype, int count) {
    if (!call_is_given(call))
        return;
    const tn_array *operands[TN_MAX_ARGS];
    tn_dims shape;
    shape.count = 0;
    int used = 0;
    bool contiguous = true, numbers = !call->has_outputs;
    for (int i = 0; i < count && !call_failed(call); i++) {
        const tn_array *operand = tn_arg_array(call, i);
        numbers = numbers && (!operand || arg_is_number(&call->args[i]));
        if (!operand || operand->ndim == 0)
            continue;
        broadcast_with(call, &shape, operand);
        operands[used++] = operand;
        contiguous = contiguous && tn_array_is_contiguous(operand);
    }
    call->gives_number = numbers && dtype_is_valid(dtype);
    struct layout *layout = define(call, 0, call->gives_number ? dtype_widest(dtype) : dtype, shape.count, shape.at);
    if (layout && contiguous)
        layout_set_format(layout, TN_CONTIGUOUS_FORMAT);
    else if (layout)
        layout_follow(layout, operands, used);
}

void tn_define_view(tn_op_call *call, tn_dims shape, tn_dims strides, int64_t offset) {
    if (call_is_given(call))
        tn_define_view_as(call, call->args[0].array.dtype, shape, strides, offset);
}

void tn_define_view_as(tn_op_call *call, tn_dtype dtype, tn_dims shape, tn_dims strides, int64_t offset) {
    if (!call_is_given(call))
        return;
    if (!(call->entry->op.tags & TN_OP_VIEW)) {
        tn_call_fail(call, TN_ERROR_STATE, "defines a view, but lacks the tag TN_OP_VIEW");
        return;
    }
    tn_define_result_strided(call, 0, dtype, shape, strides);
    call->view_offset = offset;
}

void tn_set_call_dtype(tn_op_call *call, tn_dtype dtype) {
    if (call_is_given(call) && (dtype_is_valid(dtype) || dtype_check(dtype, call_label(call))))
        call->dtype = dtype;
}

void tn_require_arg(tn_op_call *call, int index, tn_dtype dtype, tn_memory_format format) {
    const tn_array *array = tn_arg_array(call, index);
    if (!array || !dtype_check(dtype, call_label(call)) || !format_check(array, format, call_label(call)))
        return;
    call->args[index].required_dtype = dtype;
    call->args[index].required_format = format;
    call->required |= UINT32_C(1) << index;
}

void tn_skip_kernels(tn_op_call *call) {
    if (call_is_given(call))
        call->must_compose = true;
}

void tn_set_result(tn_op_call *call, int index, tn_tensor *result) {
    struct tensor *tensor = has_result(call, index) ? tensor_use(result, call_label(call)) : NULL;
    if (tensor && call->entry->schema.returns_bool && !tensor->is_number)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "returns a bool, so its result must be a number");
    if (!tensor || call_failed(call))
        return;
    object_retain(tensor);
    object_release(call->results[index]);
    call->results[index] = tensor;
}

tn_tensor *tn_empty_result(const tn_op_call *call, int index) {
    if (!has_result(call, index))
        return NULL;
    if (!(call->defined >> index & 1))
        tn_call_fail(call, TN_ERROR_STATE, "no shape rule has defined result %d", index);
    return call_failed(call) ? NULL : handle_new(tensor_empty(&call->layouts[index].array, call->device));
}

void tn_set_list_result(tn_op_call *call, tn_list *result) {
    if (!call_is_given(call))
        return;
    if (!call->entry->schema.returns_list)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "does not return a list");
    struct list *list = handle_use(result, KIND_LIST, call_label(call));
    if (!list)
        return;
    object_retain(list);
    object_release(call->list_result);
    call->list_result = list;
}

tn_tensor *tn_call_output(const tn_op_call *call, int index) {
    return call_is_given(call) && call->has_outputs && has_result(call, index) ? call->output_handles[index] : NULL;
}

const tn_array *tn_result_array(const tn_op_call *call, int index) {
    bool exists = call_is_given(call) && index >= 0 && index < call->entry->schema.result_count && call->results[index];
    return exists ? &call->results[index]->array : NULL;
}
