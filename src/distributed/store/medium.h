/* What lies under a store's handle: a server's table or a file. Prefix stores share their parent's. */
#ifndef DISTRIBUTED_STORE_MEDIUM_H
#define DISTRIBUTED_STORE_MEDIUM_H

#include "distributed/store/bytes.h"
#include "distributed/support.h"

#include <stdatomic.h>
#include <tensor/distributed/store.h>

/* One call, with checked arguments. Its keys are whole: a slash, as PyTorch puts first, then any prefixes. */
struct store_call {
    const char *caller;
    struct medium *medium;
    double deadline;
    struct span *keys;
    int64_t key_count;
};

/* A failure records an error. */
struct medium_methods {
    void (*set)(const struct store_call *call, struct span value);
    /* Does not wait: a missing key gives no bytes. */
    void (*get)(const struct store_call *call, struct buffer *value);
    void (*add)(const struct store_call *call, int64_t amount, int64_t *total);
    void (*compare_set)(const struct store_call *call, struct span expected, struct span value, struct buffer *held);
    bool (*check)(const struct store_call *call);
    /* Gives false, with no error, if a key is still missing at the deadline. */
    bool (*wait)(const struct store_call *call);
    bool (*delete_key)(const struct store_call *call);
    void (*destroy)(struct medium *medium);
};

struct medium {
    const struct medium_methods *methods;
    atomic_int references;
    double timeout;
    int port;                  /* or -1 */
    const char *local_address; /* or NULL */
};

/* A handle to a store on the medium. If that fails, a medium that no other store uses is destroyed. */
tn_store *store_new(struct medium *medium);
/* tn_tcp_store and tn_file_store, with another name in their messages. The first connects by `deadline`. */
tn_store *tcp_store_open(const char *host, int port, bool serves, double timeout, double deadline, const char *caller);
tn_store *file_store_open(const char *path, int world_size, double timeout, const char *caller);

/* These record an error if they give false. */
bool store_require_timeout(double timeout, const char *caller);
bool store_require_allocated(const struct buffer *buffer);

/* Paces a loop that polls: it sleeps, for longer each time up to `longest`, and gives false once the deadline has
   passed. */
struct pacer {
    double deadline, longest, pause;
};

bool pacer_sleep(struct pacer *pacer);

#endif
