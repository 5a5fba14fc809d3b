/* The start and end of a call: checking values against the schema, and choosing the device. */
#include "core/heap.h"
#include "dispatch/call.h"

static const char *const type_names[] = {
    [ARG_TENSOR] = "a tensor",
    [ARG_SCALAR] = "a number",
    [ARG_LIST] = "a list of tensors",
    [ARG_BOOL] = "a bool",
    [ARG_INT] = "an int",
    [ARG_DTYPE] = "a dtype",
    [ARG_FORMAT] = "a memory format",
    [ARG_FLOAT] = "a float",
    [ARG_DIMS] = "a list of ints",
    [ARG_FLOATS] = "a list of floats",
    [ARG_STRING] = "a string",
    [ARG_DEVICE] = "a device",
    [ARG_GENERATOR] = "a generator",
};

static const char *const kind_names[] = {"nothing",  "None",     "a bool",      "an int",
                                         "a float",  "a tensor", "a list",      "a list of ints",
                                         "a string", "a device", "a generator", "a list of floats"};

static const struct parameter *parameter_of(const tn_op_call *call, int index) {
    return &call->entry->schema.parameters[index];
}

__attribute__((cold)) static bool wrong_kind(const tn_op_call *call, int index) {
    const struct parameter *parameter = parameter_of(call, index);
    unsigned kind = call->args[index].value.kind;
    tn_call_fail(call, TN_ERROR_ARGUMENT, "`%s` must be %s, but got %s", parameter->name, type_names[parameter->type],
                 kind <= TN_VALUE_FLOATS ? kind_names[kind] : "a value of no known kind");
    return false;
}

static bool is_none(const tn_value *value, enum arg_type type) {
    switch (value->kind) {
    case TN_VALUE_NONE:
        return true;
    case TN_VALUE_INT:
        if (type == ARG_DTYPE)
            return value->as.integer == TN_DTYPE_AUTO;
        return value->as.integer == TN_NONE && type != ARG_TENSOR && type != ARG_SCALAR;
    case TN_VALUE_TENSOR:
    case TN_VALUE_LIST:
    case TN_VALUE_DIMS:
    case TN_VALUE_FLOATS:
    case TN_VALUE_STRING:
    case TN_VALUE_GENERATOR:
        return !value->as.tensor;
    default:
        return false;
    }
}

static void bind_none(tn_op_call *call, int index) {
    enum arg_type type = parameter_of(call, index)->type;
    call->args[index].value.kind = TN_VALUE_NONE;
    call->kernel_args[index].integer = type == ARG_INT || type == ARG_BOOL ? TN_NONE : 0;
    if (type == ARG_FLOAT)
        call->kernel_args[index].real = __builtin_nan("");
}

/* The tensor, if a call can take it; otherwise NULL, with an error. NULL gives NULL. */
static struct tensor *admit(tn_op_call *call, struct tensor *tensor) {
    if (!tensor || __builtin_expect(tensor->storage->data != NULL, 1))
        return tensor;
    if (tensor->storage->wrapping) {
        call->has_wrapped = true;
        call->context->modes.interceptors_on |= WRAPPER_INTERCEPTORS;
    }
    return tensor_if_present(tensor, call_label(call));
}

static void set_tensor(tn_op_call *call, int index, struct tensor *tensor) {
    struct arg *arg = &call->args[index];
    arg->tensor = tensor;
    arg->array = tensor_array(tensor);
    call->kernel_args[index].array = &arg->array;
}

bool call_replace_arg(tn_op_call *call, int index, struct tensor *tensor) {
    if (!tensor)
        return false;
    if (call->replaced >> index & 1)
        object_release(call->args[index].tensor);
    call->replaced |= UINT32_C(1) << index;
    set_tensor(call, index, tensor);
    return true;
}

struct tensor *call_arg_tensor(tn_op_call *call, int index) {
    const struct arg *arg = &call->args[index];
    if (!arg->tensor)
        call_replace_arg(call, index, tensor_number(arg->array.data, arg->array.dtype));
    return arg->tensor;
}

static bool bind_literal(tn_op_call *call, int index) {
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a bool is read from the first byte of an int64");
    struct arg *arg = &call->args[index];
    tn_value_kind kind = arg->value.kind;
    if (kind != TN_VALUE_BOOL && kind != TN_VALUE_INT && kind != TN_VALUE_FLOAT)
        return wrong_kind(call, index);
    if (kind == TN_VALUE_BOOL)
        arg->value.as.integer = arg->value.as.integer != 0;
    arg->array = (tn_array){.data = &arg->value.as, .numel = 1, .dtype = literal_dtype(kind)};
    call->kernel_args[index].array = &arg->array;
    /* Only pointwise ops take a Tensor by value. */
    if (parameter_of(call, index)->type == ARG_TENSOR && !(call->entry->op.tags & TN_OP_POINTWISE))
        return call_arg_tensor(call, index) != NULL;
    return true;
}

static bool bind_tensor(tn_op_call *call, int index, bool number_only) {
    const tn_value *value = &call->args[index].value;
    if (value->kind != TN_VALUE_TENSOR)
        return bind_literal(call, index);
    struct tensor *tensor = admit(call, tensor_get(value->as.tensor, call_label(call)));
    if (!tensor)
        return false;
    if (number_only && !tensor->is_number)
        return wrong_kind(call, index);
    set_tensor(call, index, tensor);
    if (!number_only || tensor->array.dtype == TN_COMPLEX128)
        return true;
    /* As a literal, the tape can keep it by value. */
    struct arg *arg = &call->args[index];
    arg->tensor = NULL;
    if (arg->array.dtype == TN_FLOAT64)
        arg->value = tn_value_float(tn_array_float(&arg->array));
    else
        arg->value =
            (tn_value){arg->array.dtype == TN_BOOL ? TN_VALUE_BOOL : TN_VALUE_INT, {tn_array_int(&arg->array)}};
    return bind_literal(call, index);
}

/* From the context's reserve if that has room, and otherwise from the heap. */
static tn_array *take_arrays(struct context *context, int64_t count) {
    int64_t start = context->list_array_count, taken = count > 0 ? count : 1;
    if (taken > context->list_array_capacity - start)
        return heap_alloc((size_t)count * sizeof(tn_array));
    context->list_array_count += taken;
    return context->list_arrays + start;
}

/* Those from the reserve go back when the call ends. */
static void drop_arrays(const struct context *context, const tn_array *arrays) {
    if ((uintptr_t)arrays - (uintptr_t)context->list_arrays >= (size_t)context->list_array_capacity * sizeof *arrays)
        free((void *)arrays);
}

static bool bind_list(tn_op_call *call, int index) {
    struct arg *arg = &call->args[index];
    if (arg->value.kind != TN_VALUE_LIST)
        return wrong_kind(call, index);
    struct list *list = handle_get(arg->value.as.list, KIND_LIST, call_label(call));
    tn_array *arrays = list ? take_arrays(call->context, list->count) : NULL;
    if (!arrays)
        return false;
    arg->list = list;
    arg->arrays = (tn_array_list){list->count, arrays};
    call->kernel_args[index].list = &arg->arrays;
    call->lists |= UINT32_C(1) << index;
    for (int64_t i = 0; i < list->count; i++) {
        if (!list->items[i].tensor && !parameter_of(call, index)->optional_items) {
            tn_call_fail(call, TN_ERROR_ARGUMENT, "item %lld of `%s` is NULL", (long long)i,
                         parameter_of(call, index)->name);
            return false;
        }
        if (list->items[i].tensor && !admit(call, list->items[i].tensor))
            return false;
        arrays[i] = list->items[i].tensor ? tensor_array(list->items[i].tensor) : (tn_array){0};
    }
    return true;
}

static bool bind_integer(tn_op_call *call, int index, enum arg_type type) {
    const tn_value *value = &call->args[index].value;
    if (value->kind != TN_VALUE_INT && value->kind != TN_VALUE_BOOL)
        return wrong_kind(call, index);
    int64_t integer = value->as.integer;
    call->kernel_args[index].integer = call->args[index].value.as.integer = type == ARG_BOOL ? integer != 0 : integer;
    if (type == ARG_DTYPE ? dtype_is_valid(integer) : type != ARG_FORMAT || (uint64_t)integer <= TN_CHANNELS_LAST_3D)
        return true;
    tn_call_fail(call, type == ARG_DTYPE ? TN_ERROR_DTYPE : TN_ERROR_ARGUMENT, "%lld is not %s", (long long)integer,
                 type_names[type]);
    return false;
}

static bool bind_float(tn_op_call *call, int index) {
    struct arg *arg = &call->args[index];
    if (!bind_tensor(call, index, true))
        return false;
    if (dtype_category(arg->array.dtype) == CATEGORY_COMPLEX)
        return wrong_kind(call, index);
    arg->value = tn_value_float(tn_array_float(&arg->array));
    arg->tensor = NULL;
    call->kernel_args[index].real = arg->value.as.real;
    return true;
}

static bool bind_dims(tn_op_call *call, int index) {
    struct arg *arg = &call->args[index];
    const struct parameter *parameter = parameter_of(call, index);
    if (arg->value.kind == TN_VALUE_INT)
        arg->dims = TN_DIMS(arg->value.as.integer);
    else if (arg->value.kind == TN_VALUE_DIMS)
        arg->dims = *arg->value.as.dims;
    else
        return wrong_kind(call, index);
    if (!dims_check(&arg->dims, call_label(call)))
        return false;
    if (arg->dims.count == 1)
        while (arg->dims.count < parameter->length)
            arg->dims.at[arg->dims.count++] = arg->dims.at[0];
    /* ATen writes int[1] for any number of dimensions. */
    if (parameter->length > 1 && arg->dims.count != 0 && arg->dims.count != parameter->length) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`%s` must hold 1 or %d values, but is %s", parameter->name,
                     parameter->length, tn_dims_text(arg->dims).text);
        return false;
    }
    arg->value = tn_value_dims(&arg->dims);
    call->kernel_args[index].dims = &arg->dims;
    return true;
}

static bool bind_floats(tn_op_call *call, int index) {
    struct arg *arg = &call->args[index];
    if (arg->value.kind != TN_VALUE_FLOATS && arg->value.kind != TN_VALUE_DIMS)
        return wrong_kind(call, index);
    const tn_dims *whole = arg->value.kind == TN_VALUE_DIMS ? arg->value.as.dims : NULL;
    arg->floats.count = whole ? whole->count : arg->value.as.floats->count;
    if (!dims_check(&(tn_dims){.count = arg->floats.count}, call_label(call)))
        return false;
    for (int i = 0; i < arg->floats.count; i++)
        arg->floats.at[i] = whole ? (double)whole->at[i] : arg->value.as.floats->at[i];
    arg->value = tn_value_floats(&arg->floats);
    call->kernel_args[index].floats = &arg->floats;
    return true;
}

static bool bind_value(tn_op_call *call, int index, enum arg_type type) {
    struct arg *arg = &call->args[index];
    tn_kernel_arg *for_kernel = &call->kernel_args[index];
    switch (type) {
    case ARG_TENSOR:
    case ARG_SCALAR:
        return bind_tensor(call, index, type == ARG_SCALAR);
    case ARG_LIST:
        return bind_list(call, index);
    case ARG_FLOAT:
        return bind_float(call, index);
    case ARG_DIMS:
        return bind_dims(call, index);
    case ARG_FLOATS:
        return bind_floats(call, index);
    case ARG_STRING:
        for_kernel->string = arg->value.as.string;
        return (arg->value.kind == TN_VALUE_STRING && for_kernel->string) || wrong_kind(call, index);
    case ARG_DEVICE:
        for_kernel->device = arg->value.as.device;
        return arg->value.kind == TN_VALUE_DEVICE || wrong_kind(call, index);
    case ARG_GENERATOR:
        if (arg->value.kind != TN_VALUE_GENERATOR)
            return wrong_kind(call, index);
        arg->generator = handle_get(arg->value.as.generator, KIND_GENERATOR, call_label(call));
        return arg->generator != NULL;
    default:
        return bind_integer(call, index, type);
    }
}

static bool bind_arg(tn_op_call *call, int index, const tn_value *given) {
    const struct parameter *parameter = parameter_of(call, index);
    struct arg *arg = &call->args[index];
    arg->value = given && given->kind != TN_VALUE_DEFAULT ? *given : parameter->fallback;
    arg->tensor = NULL;
    if (parameter->optional && is_none(&arg->value, parameter->type)) {
        bind_none(call, index);
        return true;
    }
    if ((arg->value.kind == TN_VALUE_DIMS || arg->value.kind == TN_VALUE_FLOATS) && !arg->value.as.dims)
        arg->value.kind = TN_VALUE_NONE;
    return bind_value(call, index, parameter->type);
}

bool call_rebind_arg(tn_op_call *call, int index, tn_value value) {
    if (call_failed(call))
        return false;
    uint32_t bit = UINT32_C(1) << index;
    if (call->lists & bit)
        drop_arrays(call->context, call->args[index].arrays.at);
    if (call->replaced & bit)
        object_release(call->args[index].tensor);
    call->lists &= ~bit;
    call->replaced &= ~bit;
    return bind_arg(call, index, &value);
}

/* ---- The device ---- */

static bool join_device(tn_op_call *call, const struct tensor *tensor) {
    struct device *device = tensor->storage->device;
    if (!call->device)
        call->device = device;
    if (call->device == device)
        return true;
    call->must_compose = true;
    if (!(call->entry->op.tags & TN_OP_MIXES_DEVICES))
        tn_call_fail(call, TN_ERROR_DEVICE, "expected tensors on one device, but got %s and %s",
                     tn_device_text(call->device->id).text, tn_device_text(device->id).text);
    return !call_failed(call);
}

static bool check_on_host(const tn_op_call *call, int index) {
    tn_device device = call->args[index].array.device;
    if (device.type != TN_DEVICE_CPU)
        tn_call_fail(call, TN_ERROR_DEVICE, "`%s` must be on the CPU, but is on %s", parameter_of(call, index)->name,
                     tn_device_text(device).text);
    return device.type == TN_DEVICE_CPU;
}

static tn_device device_argument(const tn_op_call *call) {
    for (int i = 0; i < call->entry->schema.arg_count; i++)
        if (call->args[i].value.kind == TN_VALUE_DEVICE)
            return call->args[i].value.as.device;
    return tn_cpu();
}

static bool choose_device(tn_op_call *call) {
    const struct op_entry *entry = call->entry;
    /* The arguments that may be 0-d CPU tensors beside another device. A composed op leaves that to the ops inside. */
    uint32_t lenient = (entry->op.tags & TN_OP_POINTWISE) || !entry->op.shape ? ~entry->schema.written : 0;
    if (entry->op.tags & (TN_OP_LIKE_SELF | TN_OP_MIXES_DEVICES))
        lenient &= ~UINT32_C(1);
    bool has_tensors = false;
    FOR_EACH_BIT (i, entry->schema.tensors) {
        const struct tensor *tensor = call->args[i].tensor;
        if (!tensor)
            continue;
        has_tensors = true;
        bool by_value = (lenient >> i & 1) && tensor->array.ndim == 0 && tensor->array.device.type == TN_DEVICE_CPU;
        if (parameter_of(call, (int)i)->on_host ? !check_on_host(call, (int)i)
                                                : !by_value && !join_device(call, tensor))
            return false;
    }
    FOR_EACH_BIT (i, call->lists)
        for (int64_t item = 0; item < call->args[i].list->count; item++)
            if (call->args[i].list->items[item].tensor && !join_device(call, call->args[i].list->items[item].tensor))
                return false;
    for (int i = 0; call->has_outputs && i < entry->schema.result_count; i++)
        if (!join_device(call, call->outputs[i]))
            return false;
    if (!call->device)
        call->device = device_get(has_tensors ? tn_cpu() : device_argument(call), call_label(call));
    return call->device != NULL;
}

/* ---- The whole call ---- */

bool call_begin(tn_op_call *call, const struct op_entry *entry, const tn_value *args, int arg_count,
                tn_tensor *const *outputs) {
    const struct schema *schema = &entry->schema;
    call->entry = entry;
    call->context = context_get();
    call->outer_scopes = call->context->scope_count;
    call->outer_list_arrays = call->context->list_array_count;
    call->device = NULL;
    call->level = 0;
    call->must_compose = call->has_wrapped = false;
    call->lists = call->replaced = call->required = call->defined = 0;
    call->has_outputs = outputs != NULL;
    call->output_handles = outputs;
    memset(call->results, 0, sizeof call->results);
    call->list_result = NULL;
    if (call_failed(call) || !scope_push(call->context))
        return false;
    if (arg_count < 0 || arg_count > schema->arg_count || (arg_count > 0 && !args)) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "takes at most %d arguments, but got %d%s", schema->arg_count, arg_count,
                     args ? "" : " at NULL");
        return false;
    }
    for (int i = 0; i < schema->arg_count; i++)
        if (!bind_arg(call, i, i < arg_count ? &args[i] : NULL))
            return false;
    for (int i = 0; outputs && i < schema->result_count; i++) {
        call->outputs[i] = admit(call, tensor_get(outputs[i], schema->label));
        if (!call->outputs[i])
            return false;
    }
    return choose_device(call);
}

void call_drop_results(tn_op_call *call) {
    for (int i = 0; i < call->entry->schema.result_count; i++) {
        object_release(call->results[i]);
        call->results[i] = NULL;
    }
    object_release(call->list_result);
    call->list_result = NULL;
}

tn_status call_end(tn_op_call *call) {
    FOR_EACH_BIT (i, call->lists)
        drop_arrays(call->context, call->args[i].arrays.at);
    call->context->list_array_count = call->outer_list_arrays;
    FOR_EACH_BIT (i, call->replaced)
        object_release(call->args[i].tensor);
    scope_pop(call->context, call->outer_scopes);
    if (call_failed(call))
        call_drop_results(call);
    return call->context->error.code;
}
