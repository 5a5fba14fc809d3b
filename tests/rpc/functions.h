/* Functions that many tests call. */
#ifndef TESTS_RPC_FUNCTIONS_H
#define TESTS_RPC_FUNCTIONS_H

#include "rpc/workers.h"

#include <stdatomic.h>
#include <string.h>

/* These open a function that may ignore its parameters. */
#define UNUSED __attribute__((unused))
#define FUNCTION(name) static tn_rpc_values *name(tn_rpc *rpc UNUSED, tn_rpc_values *args UNUSED, void *data UNUSED)
#define DEFERRED(name) static tn_future *name(tn_rpc *rpc UNUSED, tn_rpc_values *args UNUSED, void *data UNUSED)
#define CALLBACK(name) static tn_rpc_values *name(tn_future *done UNUSED, void *data UNUSED)
#define BODY(name) static const char *name(tn_rpc *rpc UNUSED, void *data UNUSED)

/* Registers, and serves as `prepare`:
     echo(...)                   its arguments
     add(a, b)                   a + b
     fail()                      TN_ERROR_USER, "it went wrong"
     forward(to, function, ...)  that call, which it waits for
     pass(to, function, ...)     the same, deferred
     block(...)                  its arguments, once the gate is open
     never()                     deferred, and no answer */
void register_usual(tn_rpc *rpc, void *unused);

/* The gate is the process's. test_close_gate also sets the count of blocked calls to 0. */
extern atomic_bool test_gate_is_open;
extern atomic_int test_blocked_calls;
void test_close_gate(void);

/* Runs `first` on worker0, with the usual functions and the gate closed. */
const char *test_with_usual(int count, const char *(*first)(tn_rpc *rpc, void *data));

static inline tn_tensor *first_tensor(tn_rpc_values *values) {
    return tn_rpc_get_tensor(values, 0);
}

static inline tn_rpc_call_options within(double timeout) {
    tn_rpc_call_options options = tn_rpc_call_defaults();
    options.timeout = timeout;
    return options;
}

#endif
