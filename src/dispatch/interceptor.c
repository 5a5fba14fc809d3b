/* The stack of interceptors that a call passes through. */
#include "core/heap.h"
#include "dispatch/call.h"

struct interceptor {
    tn_interceptor function;
    void *data;
    tn_destructor destroy;
};

_Atomic uint64_t registered_interceptors, default_interceptors;
static _Atomic uint64_t claimed_levels;
static struct interceptor interceptors[TN_INTERCEPTOR_LEVELS];

/* The level's bit; or 0, with an error. */
static uint64_t level_bit(int level, const char *caller) {
    if (level >= 0 && level < TN_INTERCEPTOR_LEVELS)
        return UINT64_C(1) << level;
    tn_error_set(TN_ERROR_ARGUMENT, "%s: level %d is not in 0 to %d", caller, level, TN_INTERCEPTOR_LEVELS - 1);
    return 0;
}

tn_status tn_register_interceptor(int level, bool enabled, tn_interceptor function, void *data, tn_destructor destroy) {
    uint64_t bit = level_bit(level, "register_interceptor");
    if (!function)
        tn_error_set(TN_ERROR_ARGUMENT, "register_interceptor: `interceptor` is NULL");
    if (!pending_error() && (atomic_fetch_or(&claimed_levels, bit) & bit))
        tn_error_set(TN_ERROR_STATE, "register_interceptor: level %d is taken", level);
    if (pending_error()) {
        destroy_data(data, destroy);
        return pending_error();
    }
    interceptors[level] = (struct interceptor){function, data, destroy};
    atomic_fetch_or(&default_interceptors, enabled ? bit : 0);
    atomic_fetch_or(&registered_interceptors, bit);
    return TN_OK;
}

tn_status tn_unregister_interceptor(int level) {
    uint64_t bit = level_bit(level, "unregister_interceptor");
    if (!bit)
        return pending_error();
    if (level % 4 == 0)
        return tn_error_set(TN_ERROR_ARGUMENT, "unregister_interceptor: level %d is the library's", level);
    if (!(atomic_fetch_and(&registered_interceptors, ~bit) & bit))
        return tn_error_set(TN_ERROR_NOT_FOUND, "unregister_interceptor: level %d has no interceptor", level);
    struct interceptor gone = interceptors[level];
    atomic_fetch_and(&default_interceptors, ~bit);
    atomic_fetch_and(&claimed_levels, ~bit);
    destroy_data(gone.data, gone.destroy);
    return TN_OK;
}

tn_status tn_set_interceptor_enabled(int level, bool enabled) {
    if (!level_bit(level, "set_interceptor_enabled"))
        return pending_error();
    set_interceptor(&context_get()->modes, level, enabled);
    return TN_OK;
}

bool tn_is_interceptor_enabled(int level) {
    return (active_interceptors(&context_get()->modes) & level_bit(level, "is_interceptor_enabled")) != 0;
}

tn_status tn_call_next(tn_op_call *call) {
    if (!call_is_given(call) || call_failed(call))
        return pending_error();
    int level = call->level;
    uint64_t ahead = level < TN_INTERCEPTOR_LEVELS ? active_interceptors(&call->context->modes) >> level : 0;
    if (ahead) {
        const struct interceptor *next = &interceptors[level + __builtin_ctzll(ahead)];
        call->level = (int)(next - interceptors) + 1;
        next->function(call, next->data);
        call->level = level;
    } else {
        call_execute(call);
    }
    call_settle(call);
    return call->context->error.code;
}
