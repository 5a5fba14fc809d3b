/* Calling a function on a worker, which may be this one.

   Calls run in no particular order, and at most once. One that fails on its worker has that error's code, and a message
   with the worker's name, the function's and the error's own. One to a lost worker has TN_ERROR_PEER, and one that
   passes its deadline has TN_ERROR_TIMEOUT; either may have run, or may still. While a profiler records the caller, it
   also gets the events of the function, under the worker's name. */
#ifndef TENSOR_RPC_CALLS_H
#define TENSOR_RPC_CALLS_H

#include <tensor/rpc/worker.h>

typedef struct tn_rpc_call_options {
    size_t size;
    double timeout; /* 0, for the worker's; may be INFINITY */
} tn_rpc_call_options;

TN_API void tn_rpc_call_options_init(tn_rpc_call_options *options, size_t size);
static inline tn_rpc_call_options tn_rpc_call_defaults(void) {
    tn_rpc_call_options options;
    tn_rpc_call_options_init(&options, sizeof options);
    return options;
}

/* Waits for the results. */
TN_API tn_rpc_values *tn_rpc_sync(tn_rpc *rpc, const char *to, const char *function, tn_rpc_values *args);
TN_API tn_rpc_values *tn_rpc_sync_with(tn_rpc *rpc, const char *to, const char *function, tn_rpc_values *args,
                                       const tn_rpc_call_options *options);

/* Returns at once. A call that cannot be made, as with arguments that cannot be sent, is an error here. All that
   depends on the other worker, even that it is already lost, comes through the future. */
TN_API tn_future *tn_rpc_async(tn_rpc *rpc, const char *to, const char *function, tn_rpc_values *args);
TN_API tn_future *tn_rpc_async_with(tn_rpc *rpc, const char *to, const char *function, tn_rpc_values *args,
                                    const tn_rpc_call_options *options);

/* Returns at once with a reference to the results, which stay on that worker. It can be used and passed on before they
   exist. If the function fails, whoever asks for the value gets its error. If the call passes its deadline,
   this reference fails from then on, while copies on other workers can still wait for the value. */
TN_API tn_rref *tn_rpc_remote(tn_rpc *rpc, const char *to, const char *function, tn_rpc_values *args);
TN_API tn_rref *tn_rpc_remote_with(tn_rpc *rpc, const char *to, const char *function, tn_rpc_values *args,
                                   const tn_rpc_call_options *options);

#endif
