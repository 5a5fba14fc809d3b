/* What the parts that are built on calls, such as distributed autograd, get beyond the public API. */
#ifndef RPC_EXTENSION_H
#define RPC_EXTENSION_H

/* These depend on nothing but the public API, and are compiled into this library too. */
#include "core/heap.h"
#include "core/options.h"
#include "distributed/support.h"

#include <tensor/object.h>
#include <tensor/rpc.h>

/* Called by tn_rpc_new, for each part to register its functions and state. `rpc` does not keep the worker running. */
void rpc_install_parts(tn_rpc *rpc);

/* Registers a function under a name that begins with "tensor.". One of the two functions is NULL. */
tn_status rpc_register_builtin(tn_rpc *rpc, const char *name, tn_rpc_function function,
                               tn_rpc_deferred_function deferred, void *data, tn_destructor destroy);

/* Keeps a part's state with the worker, under the address `key`; only from rpc_install_parts. `destroy(data)` comes at
   shutdown, once nothing runs on the worker's threads; or at once on failure. */
tn_status rpc_attach(tn_rpc *rpc, const void *key, void *data, tn_destructor destroy);
/* That state; or NULL, with an error that starts with `caller`, for a bad handle or a worker that has shut down. */
void *rpc_attachment(tn_rpc *rpc, const void *key, const char *caller);

/* The mode tag (tn_set_mode_tag in <tensor/object.h>) travels with a call. The function runs under its caller's tag,
   the answer comes back under it, however late and from whichever thread, and a future's callbacks keep the one they
   were chained under. A rider sees each request and each successful answer that has a tag other than 0.

   `tensors` holds those of the message that require a gradient, in the same order at both ends, and may be empty. Both
   functions run in a scope of their own, on any thread, and must not wait for a call. An error fails the call. */
struct rpc_rider {
    /* Before the message goes to the worker of rank `to`, in the sender's modes; it may yet fail to go. Gives a number
       for `arrive`. */
    int64_t (*depart)(tn_rpc *rpc, int64_t tag, int to, bool is_answer, tn_list *tensors, void *data);
    /* Before the function or the future gets the values. The tensors are new leaves that require a gradient, and
       tn_list_set replaces one. A refused request, or an answer that comes after its deadline, does not arrive. */
    void (*arrive)(tn_rpc *rpc, int64_t tag, int from, bool is_answer, int64_t note, tn_list *tensors, void *data);
    void *data;
};

/* Only from rpc_install_parts. The rider is copied. */
void rpc_set_rider(tn_rpc *rpc, const struct rpc_rider *rider);

#endif
