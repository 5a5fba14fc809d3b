/* Workers: the named members of a job, each of which serves its registered functions and calls those of the others.

   A worker is made, given its functions, started, and shut down. Any thread may use it, and a process may have several.
   A forked child must leave its parent's alone. Times are in seconds, and may be INFINITY. */
#ifndef TENSOR_RPC_WORKER_H
#define TENSOR_RPC_WORKER_H

#include <tensor/distributed/store.h>
#include <tensor/rpc/future.h>

typedef struct tn_rpc tn_rpc;

#define TN_RPC_MAX_WORKERS 4096
#define TN_RPC_MAX_NAME_BYTES 127 /* of a worker or a function */

typedef struct tn_rpc_options {
    size_t size;
    /* Where the workers meet: a URL for tn_rendezvous, or a store with `rank` and `world_size`. By default, env://. */
    const char *init_method;
    tn_store *store;
    int32_t rank, world_size; /* -1, for those of the URL or the environment */

    double timeout;       /* 60; of each call that names none */
    double start_timeout; /* 300; for all the workers to come */
    /* 30. A worker that is silent for this long is lost for good. Workers send signs of life by themselves, however
       busy they are, but not in the middle of a message: allow for the longest one. */
    double peer_timeout;

    /* NULL, for TN_RPC_SECRET in the environment. With a secret, of 16 bytes or more, only workers that know it can
       connect, and all traffic is encrypted. */
    const char *secret;
    /* The numeric address to listen on. With NULL it is the one that reaches the store, if there is a secret or the
       network is trusted; and otherwise 127.0.0.1, as only loopback is then allowed. */
    const char *address;
    /* NULL; or the "HOST:PORT" at which the others find this worker, if it is behind a tunnel or a mapped port. */
    const char *public_endpoint;

    int64_t max_message_bytes; /* 1 GiB; of the arguments or the results that this worker takes */
    /* Calls are refused with TN_ERROR_STATE while this many wait for a thread here, or hold this many bytes; those
       of deferred functions, also while this many wait for their futures. This worker also makes no call to one to
       which it has yet to send that many bytes. */
    int64_t max_queued_calls; /* 65536 */
    int64_t max_queued_bytes; /* 4 GiB */

    tn_device device; /* the CPU; where tensors arrive that were sent from a GPU */
    int32_t port;     /* 0, for a free one */
    /* 16; the most functions and callbacks that run at once. While one waits for a future, a callback may run in its
       place, up to as many again. */
    int32_t threads;
    /* false, unless TN_RPC_TRUSTED_NETWORK is 1. With true, a worker without a secret may listen beyond loopback, where
       anyone who reaches it can call its functions. */
    bool trusted_network;
    uint8_t reserved[7];
} tn_rpc_options;

TN_API void tn_rpc_options_init(tn_rpc_options *options, size_t size);
static inline tn_rpc_options tn_rpc_defaults(void) {
    tn_rpc_options options;
    tn_rpc_options_init(&options, sizeof options);
    return options;
}

/* Finds this worker's rank, and opens its port. Freeing it shuts it down at once. */
TN_API tn_rpc *tn_rpc_new(const tn_rpc_options *options);

/* A function runs on one of the worker's threads, beside others, in a scope of its own and in the default modes. An
   error that it leaves pending goes to its caller. `rpc` is the worker, by a handle that does not keep it running. */
typedef tn_rpc_values *(*tn_rpc_function)(tn_rpc *rpc, tn_rpc_values *args, void *data);
/* This kind answers later, and holds no thread meanwhile: its caller gets what the future does. */
typedef tn_future *(*tn_rpc_deferred_function)(tn_rpc *rpc, tn_rpc_values *args, void *data);

/* Lets any worker call the function by this name. Calls can come as soon as the worker starts, so register first.
   Names that begin with "tensor." are the library's. `destroy(data)` comes at shutdown, or at once on failure. */
TN_API tn_status tn_rpc_register(tn_rpc *rpc, const char *name, tn_rpc_function function, void *data,
                                 tn_destructor destroy);
TN_API tn_status tn_rpc_register_deferred(tn_rpc *rpc, const char *name, tn_rpc_deferred_function function, void *data,
                                          tn_destructor destroy);

/* Begins to serve, and returns once it has heard from every worker. The name is unique in the job, and made of letters,
   digits and "-_:."; NULL means "worker" and the rank. If the meeting fails, the worker is shut down. */
TN_API tn_status tn_rpc_start(tn_rpc *rpc, const char *name);

/* Serves on until every worker has called this or is lost, and all their calls have ended, with any that those made.
   Then it frees the values that this worker owns. With an error pending, it shuts down at once. */
TN_API tn_status tn_rpc_shutdown(tn_rpc *rpc);
/* Unless it is graceful, or once the timeout runs out, it fails this worker's calls, drops those that are queued, and
   waits only for functions that are running. The others then find it lost. Shutting down again does nothing. */
TN_API tn_status tn_rpc_shutdown_with(tn_rpc *rpc, bool graceful, double timeout);

/* ---- Inspecting ---- */

TN_API int tn_rpc_rank(tn_rpc *rpc);
TN_API int tn_rpc_world_size(tn_rpc *rpc);
TN_API int tn_rpc_port(tn_rpc *rpc);
/* These need a worker that has started. Names last as long as it does. */
TN_API const char *tn_rpc_name(tn_rpc *rpc);
TN_API const char *tn_rpc_worker_name(tn_rpc *rpc, int rank);
TN_API int tn_rpc_worker_rank(tn_rpc *rpc, const char *name);
/* False once that worker is lost, or this one has shut down. */
TN_API bool tn_rpc_is_connected(tn_rpc *rpc, const char *name);

typedef struct tn_rpc_stats {
    size_t size;                 /* set by you to sizeof(tn_rpc_stats) */
    int64_t pending_calls;       /* that this worker made, and that have no answer yet */
    int64_t queued_calls;        /* that wait for a thread here */
    int64_t owned_values;        /* that references, here or elsewhere, keep alive */
    int64_t held_references;     /* to the values of other workers */
    int64_t refused_calls;       /* so far: for an unknown function, or a full queue */
    int64_t refused_messages;    /* so far: malformed or too large */
    int64_t refused_connections; /* so far: for a key that no worker has */
} tn_rpc_stats;

TN_API tn_status tn_rpc_get_stats(tn_rpc *rpc, tn_rpc_stats *stats);

#endif
