/* Reading a call's arguments, from a shape rule, a composed op or an interceptor. */
#include "dispatch/call.h"

#include <math.h>

const tn_op *tn_call_op(const tn_op_call *call) {
    return call_is_given(call) ? call->entry->descriptor : NULL;
}

int tn_arg_count(const tn_op_call *call) {
    return call_is_given(call) ? call->entry->schema.arg_count : -1;
}

tn_device tn_call_device(const tn_op_call *call) {
    return call_is_given(call) ? call->device->id : tn_cpu();
}

void tn_call_fail(const tn_op_call *call, tn_status code, const char *format, ...) {
    va_list values;
    va_start(values, format);
    error_set_in(call ? call_label(call) : "call_fail", code, format, values);
    va_end(values);
}

static bool has_arg(const tn_op_call *call, int index, enum arg_type first, enum arg_type last) {
    return call_is_given(call) && schema_has_arg(&call->entry->schema, index, first, last);
}

tn_value tn_arg_value(const tn_op_call *call, int index) {
    return has_arg(call, index, ARG_TENSOR, ARG_GENERATOR) ? call->args[index].value : (tn_value){TN_VALUE_NONE, {0}};
}

tn_tensor *tn_arg_tensor(tn_op_call *call, int index) {
    if (!tn_arg_array(call, index) || !call_arg_tensor(call, index))
        return NULL;
    return call->replaced >> index & 1 ? handle_share(call->args[index].tensor) : call->args[index].value.as.tensor;
}

const tn_array *tn_arg_array(const tn_op_call *call, int index) {
    return has_arg(call, index, ARG_TENSOR, ARG_SCALAR) ? call->kernel_args[index].array : NULL;
}

bool tn_arg_is_number(const tn_op_call *call, int index) {
    return tn_arg_array(call, index) && arg_is_number(&call->args[index]);
}

tn_list *tn_arg_list(const tn_op_call *call, int index) {
    return tn_arg_arrays(call, index) ? call->args[index].value.as.list : NULL;
}

const tn_array_list *tn_arg_arrays(const tn_op_call *call, int index) {
    return has_arg(call, index, ARG_LIST, ARG_LIST) ? call->kernel_args[index].list : NULL;
}

int64_t tn_arg_int(const tn_op_call *call, int index) {
    return has_arg(call, index, ARG_BOOL, ARG_FORMAT) ? call->kernel_args[index].integer : -1;
}

double tn_arg_float(const tn_op_call *call, int index) {
    return has_arg(call, index, ARG_FLOAT, ARG_FLOAT) ? call->kernel_args[index].real : NAN;
}

tn_dims tn_arg_dims(const tn_op_call *call, int index) {
    return has_arg(call, index, ARG_DIMS, ARG_DIMS) && call->kernel_args[index].dims ? call->args[index].dims
                                                                                     : TN_NO_DIMS;
}

tn_floats tn_arg_floats(const tn_op_call *call, int index) {
    bool given = has_arg(call, index, ARG_FLOATS, ARG_FLOATS) && call->kernel_args[index].floats;
    return given ? call->args[index].floats : TN_NO_FLOATS;
}

const char *tn_arg_string(const tn_op_call *call, int index) {
    return has_arg(call, index, ARG_STRING, ARG_STRING) ? call->kernel_args[index].string : NULL;
}

tn_device tn_arg_device(const tn_op_call *call, int index, tn_device otherwise) {
    bool given = has_arg(call, index, ARG_DEVICE, ARG_DEVICE) && call->args[index].value.kind != TN_VALUE_NONE;
    return given ? call->kernel_args[index].device : otherwise;
}

void tn_set_arg_int(tn_op_call *call, int index, int64_t value) {
    if (!has_arg(call, index, ARG_BOOL, ARG_FORMAT))
        return;
    call->args[index].value = tn_value_int(value);
    call->kernel_args[index].integer = value;
}

void tn_set_arg_dims(tn_op_call *call, int index, tn_dims dims) {
    if (!has_arg(call, index, ARG_DIMS, ARG_DIMS) || !dims_check(&dims, call_label(call)))
        return;
    struct arg *arg = &call->args[index];
    arg->dims = dims;
    arg->value = tn_value_dims(&arg->dims);
    call->kernel_args[index].dims = &arg->dims;
}

int64_t tn_arg_dim(tn_op_call *call, int index, int64_t ndim) {
    if (!call_is_given(call))
        return -1;
    int64_t dim = wrap_dim(tn_arg_int(call, index), ndim, call_label(call));
    if (call_failed(call))
        return -1;
    tn_set_arg_int(call, index, dim);
    return dim;
}

/* ---- Promotion ---- */

static tn_dtype promote(tn_dtype so_far, tn_dtype next) {
    return so_far == TN_DTYPE_AUTO || so_far == next ? next : tn_promote_types(so_far, next);
}

/* A weaker operand, such as a number beside a tensor, matters only if it is of a higher category. */
static tn_dtype combine(tn_dtype strong, tn_dtype weak) {
    if (strong == TN_DTYPE_AUTO)
        return weak;
    if (dtype_category(weak) <= dtype_category(strong))
        return strong;
    return dtype_category(strong) == CATEGORY_REAL ? tn_promote_types(strong, TN_COMPLEX64) : weak;
}

tn_dtype tn_promote_args(const tn_op_call *call, int first, int count) {
    tn_dtype tensors = TN_DTYPE_AUTO, zero_dim = TN_DTYPE_AUTO, numbers = TN_DTYPE_AUTO;
    for (int i = first; i - first < count && has_arg(call, i, ARG_TENSOR, ARG_LIST); i++) {
        const struct arg *arg = &call->args[i];
        if (arg->value.kind == TN_VALUE_LIST)
            for (int64_t item = 0; item < arg->arrays.count; item++)
                tensors = arg->arrays.at[item].dtype ? promote(tensors, arg->arrays.at[item].dtype) : tensors;
        else if (arg->value.kind == TN_VALUE_NONE)
            continue;
        else if (arg_is_number(arg))
            numbers = promote(numbers, dtype_default(dtype_category(arg->array.dtype)));
        else if (arg->array.ndim == 0)
            zero_dim = promote(zero_dim, arg->array.dtype);
        else
            tensors = promote(tensors, arg->array.dtype);
    }
    return combine(tensors, combine(zero_dim, numbers));
}
