/* See functions.h. */
#include "rpc/functions.h"

atomic_bool test_gate_is_open;
atomic_int test_blocked_calls;

void test_close_gate(void) {
    test_gate_is_open = false;
    test_blocked_calls = 0;
}

FUNCTION(echo) {
    return args;
}

FUNCTION(add) {
    return TN_RPC_VALUES(tn_add(tn_rpc_get_tensor(args, 0), tn_rpc_get_tensor(args, 1)));
}

FUNCTION(go_wrong) {
    tn_error_set(TN_ERROR_USER, "it went wrong");
    return NULL;
}

DEFERRED(pass) {
    tn_rpc_values *rest = tn_rpc_values_new();
    for (int64_t i = 2; i < tn_rpc_values_size(args); i++)
        tn_rpc_values_append(rest, tn_rpc_get(args, i));
    return tn_rpc_async(rpc, tn_rpc_get_string(args, 0), tn_rpc_get_string(args, 1), rest);
}

FUNCTION(forward) {
    return tn_future_wait(pass(rpc, args, data));
}

FUNCTION(block) {
    test_blocked_calls++;
    for (int turns = 0; !test_gate_is_open && !tn_error();)
        if (!test_keep_waiting(&turns))
            tn_error_set(TN_ERROR_USER, "the gate never opened");
    return args;
}

DEFERRED(never) {
    return tn_ref((tn_future *)data);
}

static void free_handle(void *handle) {
    tn_free(handle);
}

void register_usual(tn_rpc *rpc, void *unused UNUSED) {
    tn_rpc_register(rpc, "echo", echo, NULL, NULL);
    tn_rpc_register(rpc, "add", add, NULL, NULL);
    tn_rpc_register(rpc, "fail", go_wrong, NULL, NULL);
    tn_rpc_register(rpc, "forward", forward, NULL, NULL);
    tn_rpc_register(rpc, "block", block, NULL, NULL);
    tn_rpc_register_deferred(rpc, "pass", pass, NULL, NULL);
    tn_rpc_register_deferred(rpc, "never", never, tn_keep(tn_future_new()), free_handle);
}

const char *test_with_usual(int count, const char *(*first)(tn_rpc *rpc, void *data)) {
    test_close_gate();
    return test_on_workers((test_workers){.count = count, .prepare = register_usual, .first = first});
}
