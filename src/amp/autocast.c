/* The autocast mode, and the interceptor that applies each op's policy. It lies above the tape, which therefore records
   the conversions as it does any other op. */
#include "amp/autocast.h"
#include "dispatch/call.h"

#include <tensor/list.h>

/* ---- The mode ---- */

static bool is_on(const struct modes *modes) {
    return modes->interceptors_on >> TN_LEVEL_AUTOCAST & 1;
}

/* TN_DTYPE_AUTO while the mode is off. */
static tn_dtype mode_dtype(tn_device_type type) {
    const struct modes *modes = &context_get()->modes;
    return (unsigned)type < DEVICE_TYPES && is_on(modes) ? modes->autocast[type] : TN_DTYPE_AUTO;
}

tn_status tn_autocast(tn_device_type type, tn_dtype dtype) {
    if (type != TN_DEVICE_CPU && type != TN_DEVICE_CUDA)
        tn_error_set(TN_ERROR_DEVICE, "autocast: expected the CPU or CUDA, but got device type %d", (int)type);
    if (dtype == TN_DTYPE_AUTO)
        dtype = type == TN_DEVICE_CPU ? TN_BFLOAT16 : TN_FLOAT16;
    if (dtype != TN_BFLOAT16 && dtype != TN_FLOAT16 && dtype != TN_FLOAT32)
        tn_error_set(TN_ERROR_DTYPE, "autocast: expected bfloat16, float16 or float32, but got %s",
                     tn_dtype_name(dtype));
    if (pending_error())
        return pending_error();
    struct context *context = context_get();
    struct modes *modes = &context->modes;
    if (!is_on(modes))
        memset(modes->autocast, TN_DTYPE_AUTO, sizeof modes->autocast);
    modes->autocast[type] = dtype == TN_FLOAT32 ? TN_DTYPE_AUTO : dtype;
    set_interceptor(modes, TN_LEVEL_AUTOCAST, modes->autocast[TN_DEVICE_CPU] || modes->autocast[TN_DEVICE_CUDA]);
    if (dtype != TN_FLOAT32)
        cast_cache_open(context);
    return pending_error();
}

void tn_no_autocast(void) {
    set_interceptor(&context_get()->modes, TN_LEVEL_AUTOCAST, false);
}

bool tn_is_autocast_enabled(tn_device_type type) {
    return mode_dtype(type) != TN_DTYPE_AUTO;
}

tn_dtype tn_get_autocast_dtype(tn_device_type type) {
    return tn_is_autocast_enabled(type) ? mode_dtype(type) : TN_FLOAT32;
}

/* ---- Converting tensors ---- */

static uint32_t convertible_dtype(const struct tensor *tensor) {
    const uint32_t convertible = 1u << TN_FLOAT16 | 1u << TN_BFLOAT16 | 1u << TN_FLOAT32;
    return tensor && mode_dtype(tensor->array.device.type) ? convertible & 1u << tensor->array.dtype : 0;
}

uint32_t convertible_dtypes(const struct list *list) {
    uint32_t dtypes = 0;
    for (int64_t i = 0; i < list->count; i++)
        dtypes |= convertible_dtype(list->items[i].tensor);
    return dtypes;
}

/* The dtype that a policy gives to a tensor, or TN_DTYPE_AUTO if it stays as it is. `dtypes` has the bits of all the
   call's tensors. */
static tn_dtype target_dtype(const struct tensor *tensor, tn_autocast_policy policy, uint32_t dtypes) {
    if (!convertible_dtype(tensor))
        return TN_DTYPE_AUTO;
    bool mixed = (dtypes & (dtypes - 1)) != 0;
    tn_dtype dtype = tensor->array.dtype;
    if (policy == TN_AUTOCAST_LOWER)
        dtype = mode_dtype(tensor->array.device.type);
    else if (policy == TN_AUTOCAST_FLOAT32 || (policy == TN_AUTOCAST_WIDEST && mixed))
        dtype = TN_FLOAT32;
    return dtype == tensor->array.dtype ? TN_DTYPE_AUTO : dtype;
}

tn_list *convert_items(const struct list *list, tn_autocast_policy policy, uint32_t dtypes) {
    tn_list *converted = handle_new(list_copy(list));
    for (int64_t i = 0; i < list->count && !pending_error(); i++) {
        tn_dtype dtype = target_dtype(list->items[i].tensor, policy, dtypes);
        if (dtype)
            tn_list_set(converted, i, cast(list->items[i].tensor, dtype));
    }
    return pending_error() ? NULL : converted;
}

/* ---- The interceptor ---- */

static void convert_args(tn_op_call *call, tn_autocast_policy policy) {
    const struct schema *schema = &call->entry->schema;
    uint32_t tensors = schema->tensors & ~schema->written, lists = call->lists & ~schema->written, dtypes = 0;
    FOR_EACH_BIT (i, tensors)
        dtypes |= convertible_dtype(call->args[i].tensor);
    FOR_EACH_BIT (i, lists)
        dtypes |= convertible_dtypes(call->args[i].list);
    FOR_EACH_BIT (i, tensors) {
        tn_dtype dtype = target_dtype(call->args[i].tensor, policy, dtypes);
        if (dtype)
            call_rebind_arg(call, (int)i, tn_value_tensor(cast(call->args[i].tensor, dtype)));
    }
    FOR_EACH_BIT (i, lists)
        call_rebind_arg(call, (int)i, tn_value_list(convert_items(call->args[i].list, policy, dtypes)));
}

static void ask_for_float32(tn_op_call *call) {
    const struct schema *schema = &call->entry->schema;
    if (!(schema->tensors & 1) || !convertible_dtype(call->args[0].tensor))
        return;
    for (int i = 0; i < schema->arg_count; i++)
        if (schema->parameters[i].type == ARG_DTYPE && call->args[i].value.kind == TN_VALUE_NONE)
            call_rebind_arg(call, i, tn_value_int(TN_FLOAT32));
}

static tn_autocast_policy policy_for(const tn_op_call *call) {
    tn_device_type type = call->device->id.type;
    if (call->has_outputs || !mode_dtype(type))
        return TN_AUTOCAST_KEEP;
    return type == TN_DEVICE_CPU ? call->entry->op.autocast.cpu : call->entry->op.autocast.gpu;
}

static void intercept(tn_op_call *call, void *unused) {
    (void)unused;
    tn_autocast_policy policy = policy_for(call);
    if (policy == TN_AUTOCAST_REFUSE)
        tn_call_fail(call, TN_ERROR_STATE,
                     "is unsafe under autocast on %s, since its gradient can overflow; use a form that takes logits, "
                     "or call it under tn_no_autocast",
                     tn_device_text(call->device->id).text);
    else if (policy == TN_AUTOCAST_FLOAT32_RESULT)
        ask_for_float32(call);
    else if (policy != TN_AUTOCAST_KEEP && policy != TN_AUTOCAST_INSIDE)
        convert_args(call, policy);
    set_interceptor(&call->context->modes, TN_LEVEL_AUTOCAST, policy == TN_AUTOCAST_INSIDE);
    tn_call_next(call);
    set_interceptor(&call->context->modes, TN_LEVEL_AUTOCAST, true);
}

void autocast_open(void) {
    tn_register_interceptor(TN_LEVEL_AUTOCAST, false, intercept, NULL, NULL);
}
