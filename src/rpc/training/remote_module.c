/* The caller's side of remote modules. A stand-in's data is a handle to the reference. */
#include "core/caller.h"
#include "rpc/training/training.h"

#include <string.h>

static const char module_type[] = "RemoteModule";

/* Borrowed; or NULL, with an error. */
static tn_rref *reference_of(tn_module *remote, const char *caller) {
    const char *type = tn_error() ? NULL : tn_module_type(remote);
    if (type && strcmp(type, module_type) != 0)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the module is a %s, and not one from tn_remote_module", caller, type);
    return tn_error() ? NULL : tn_module_data(remote);
}

static tn_rpc_values *ask_owner(tn_rref *module, const char *function, tn_list *state) {
    return tn_rpc_sync(tn_rref_rpc(module), tn_rref_owner(module), function, TN_RPC_VALUES(module, state));
}

void references_wait(tn_rref *const *references, int64_t count, const tn_rpc_call_options *options) {
    tn_future **ready = heap_zeroed((size_t)count, sizeof *ready);
    for (int64_t i = 0; ready && i < count; i++)
        ready[i] = tn_rref_ready(references[i], options);
    tn_future_wait(tn_future_collect_all(ready, count));
    free(ready);
}

void append_module(tn_rpc_values *args, tn_module *remote) {
    tn_rpc_values_append(args, reference_of(remote, "remote_module"));
    tn_rpc_values_append(args, tn_bool(tn_module_is_training(remote)));
}

tn_future *tn_remote_module_forward_async(tn_module *remote, tn_list *inputs, const tn_rpc_call_options *options) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    tn_rref *module = reference_of(remote, "remote_module_forward_async");
    tn_rpc_values *args = tn_rpc_values_new();
    append_module(args, remote);
    tn_rpc_values_append(args, tn_bool(tn_is_grad_enabled()));
    tn_rpc_values_append(args, tn_list_copy(inputs));
    return tn_scope_end_with(
        scope, tn_rpc_async_with(tn_rref_rpc(module), tn_rref_owner(module), "tensor.module.forward", args, options));
}

static tn_list *forward(tn_module *self, tn_list *inputs, void *unused) {
    (void)unused;
    return tn_rpc_get_list(tn_future_wait(tn_remote_module_forward_async(self, inputs, NULL)), 0);
}

tn_module *tn_remote_module(tn_rref *module) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    /* Once the module is there, no call of ours holds a thread of its owner to wait for it. */
    tn_future_wait(tn_rref_ready(module, NULL));
    tn_rpc_values *facts = ask_owner(module, "tensor.module.describe", NULL);
    tn_module *remote = tn_module_new_with_lists(module_type, forward, tn_keep(tn_ref(module)), free_handle);
    const char *type = tn_rpc_get_string(facts, 0);
    if (!tn_error())
        tn_module_set_description(remote, "%s on %s", type, tn_rref_owner(module));
    tn_module_train(remote, tn_rpc_get_int(facts, 1) != 0);
    return tn_scope_end_with(scope, tn_error() ? NULL : remote);
}

tn_rref *tn_remote_module_rref(tn_module *remote) {
    NAME_HANDLE_ERRORS();
    return tn_ref(reference_of(remote, "remote_module_rref"));
}

tn_list *tn_remote_module_state_dict(tn_module *remote) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    tn_rref *module = reference_of(remote, "remote_module_state_dict");
    return tn_scope_end_with(scope, tn_rpc_get_list(ask_owner(module, "tensor.module.state_dict", NULL), 0));
}

tn_status tn_remote_module_load_state_dict(tn_module *remote, tn_list *state) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    tn_rref *module = reference_of(remote, "remote_module_load_state_dict");
    ask_owner(module, "tensor.module.load_state_dict", tn_list_copy(state));
    tn_scope_end(scope);
    return tn_error_code();
}
