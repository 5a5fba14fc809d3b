/* A worker, and what the files that run it share.

   Any thread sends, through a socket for each peer. The receiver reads the one socket that all peers send to: it
   completes answered calls itself, so that a function which waits for one needs no second thread, and queues requests
   for the pool. The watcher keeps the clock: deadlines, signs of life and lost peers. Only the pool runs the program's
   code.

   Nothing relies on the order in which messages arrive. No handle is freed under a lock, since that can run any code.
 */
#ifndef RPC_WORKER_H
#define RPC_WORKER_H

#include "rpc/clock.h"
#include "rpc/future.h"
#include "rpc/wire.h"

#include <stdatomic.h>

enum { KEY_BYTES = 32, NAME_ROOM = TN_RPC_MAX_NAME_BYTES + 1, ENDPOINT_ROOM = 272 };

/* Work for the pool. It runs in a scope, and frees itself. */
struct task {
    void (*run)(struct task *task);
    struct task *next;
    bool urgent;
};

/* What a worker publishes in the store. */
struct card {
    uint32_t magic;
    int32_t rank;
    int64_t max_message_bytes;
    char name[NAME_ROOM], endpoint[ENDPOINT_ROOM];
    char site[64]; /* of one that listens on loopback: its machine and network namespace */
    uint8_t public_key[KEY_BYTES];
    uint8_t seal[KEY_BYTES]; /* a hash of all the above, keyed by the secret; or zeros */
};

struct peer {
    struct card card;
    pthread_mutex_t sending;
    void *socket;  /* under `sending`; NULL once closed */
    void *monitor; /* the watcher's */
    atomic_llong unsent_bytes;
    atomic_int silent_beats;

    /* Under the worker's lock. */
    bool greeted;     /* only the receiver writes it */
    const char *lost; /* why; or NULL */
    struct report {
        uint64_t round;
        bool stirred;
    } reports[2]; /* by the round's parity, as a peer is at most one ahead */
};

struct pool {
    pthread_cond_t has_work;
    struct task *first, *last;
    pthread_t *threads;
    int thread_count, busy_count, waiting_count; /* those that wait for a future are among the busy */
    bool closing;
};

struct attachment {
    struct attachment *next;
    const void *key;
    void *data;
    tn_destructor destroy;
};

enum phase { PHASE_NEW, PHASE_MEETING, PHASE_RUNNING, PHASE_STOPPED };

struct worker {
    atomic_llong references;
    tn_rpc_options options; /* with its rank and world size filled in, and without its pointers */
    tn_rpc *self;           /* a handle that does not keep it running */
    tn_store *store;        /* until it has started */
    struct rpc_rider rider;
    struct attachment *attachments;

    uint8_t job_key[KEY_BYTES], secret_key[KEY_BYTES];
    struct card card;
    char local_endpoint[ENDPOINT_ROOM];
    struct peer *peers;    /* by rank, with this worker among them */
    struct peer **by_name; /* in order */
    bool encrypted;
    atomic_bool met; /* the peers' cards are in, and never change again */

    void *zmq, *inbox, *gate;
    pthread_t receiver, watcher;
    int alarm; /* an eventfd that wakes the watcher */
    bool has_receiver, has_watcher;

    atomic_ullong last_id;
    atomic_llong held_references, refused_calls, refused_messages, refused_connections;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    _Atomic enum phase phase;
    struct pool pool;
    void *functions, *calls, *owned; /* trees of <search.h> */
    int64_t pending_calls, queued_calls, queued_bytes, owned_values;
    atomic_llong deferred_calls; /* whose function has returned, but whose future is not done */
    double next_expiry, next_waking;
    int64_t active; /* tasks, and threads between worker_enter and worker_leave */
    bool stirred;   /* there was work since the last report */
    bool leaving;   /* a graceful shutdown has begun */
};

static inline void worker_lock(struct worker *worker) {
    pthread_mutex_lock(&worker->lock);
}

static inline void worker_unlock(struct worker *worker) {
    pthread_mutex_unlock(&worker->lock);
}

static inline const char *peer_name(const struct worker *worker, int rank) {
    return worker->peers[rank].card.name;
}

static inline struct wire_header header_of(const struct worker *worker, enum wire_kind kind, uint64_t id) {
    return (struct wire_header){.magic = WIRE_MAGIC, .kind = kind, .sender = (uint16_t)worker->options.rank, .id = id};
}

/* For trees of structs that start with a uint64_t. */
static inline int compare_ids(const void *first, const void *second) {
    uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

/* ---- worker.c ---- */

struct worker *worker_of(tn_rpc *rpc, const char *caller);
struct worker *worker_retain(struct worker *worker);
void worker_release(struct worker *worker);
/* A new handle that does not keep the worker running. */
tn_rpc *worker_handle(struct worker *worker);
/* A number that no other call or value of the job has. */
uint64_t worker_new_id(struct worker *worker);
/* The rank with this name; or -1, with an error. */
int worker_find_peer(const struct worker *worker, const char *name, const char *caller);
/* Whether it is running, and that peer is not lost. */
bool worker_reaches(struct worker *worker, int rank);
/* Records that the worker has not started, or has shut down. */
void worker_refuse_phase(const struct worker *worker, const char *caller);

/* ---- options.c ---- */

/* Fills in `options`, the keys and the store, and opens the port. */
bool worker_configure(struct worker *worker, const tn_rpc_options *given);

/* ---- meeting.c ---- */

void keys_make(struct worker *worker, const char *secret);
/* Exchanges cards through the store, and fills in the peers. */
bool meeting_hold(struct worker *worker, const char *name);
void meeting_await_greetings(struct worker *worker, double deadline);

/* ---- pool.c ---- */

/* The worker that this thread belongs to, and whether the thread is its receiver. */
extern _Thread_local struct worker *thread_owner;
extern _Thread_local bool thread_receives;

/* It takes none of the program's signals. */
bool thread_start(pthread_t *thread, void *(*function)(void *), void *data);
bool pool_start(struct worker *worker);
/* With the lock held. An urgent task goes before the others, and may run in place of a thread that waits. */
void pool_post(struct worker *worker, struct task *task, bool urgent);
/* Without the lock, while the worker is active. NULL does nothing. */
void pool_post_steps(struct worker *worker, struct step *steps);
/* Around a wait for a future. On a thread that is not a pool's, they do nothing. */
void pool_begin_wait(void);
void pool_end_wait(void);
/* Waits until nothing is active, and ends the threads. */
void pool_stop(struct worker *worker);

/* Work that a shutdown waits for. Entering fails, with no error, unless the worker is running. */
bool worker_enter(struct worker *worker);
void worker_enter_locked(struct worker *worker);
void worker_leave(struct worker *worker);

/* ---- sockets.c ---- */

/* Opens the inbox at the address, and fills in the endpoints. */
bool sockets_listen(struct worker *worker, const char *address, const char *public_endpoint);
bool sockets_connect(struct worker *worker);
/* What is not sent within `linger` milliseconds is dropped. */
void sockets_disconnect(struct peer *peer, int linger);
/* Closes them all, and ends the receiver and the watcher. */
void sockets_close(struct worker *worker, int linger);
/* Sends a message with no text and no values. To a lost peer, it does nothing. */
void signal_send(struct worker *worker, int to, const struct wire_header *header);

/* ---- receiver.c and watcher.c, each a thread ---- */

void *receiver_run(void *worker);
void *watcher_run(void *worker);
/* With the lock held: sees that calls_expire runs by then. */
void watcher_expect(struct worker *worker, double deadline);

/* ---- calls.c ---- */

struct message;

struct request {
    const char *caller, *function;
    int to;
    tn_rpc_values *args;
    tn_rref *keep; /* or NULL */
    const tn_rpc_call_options *options;
};

/* The seconds that a call with these options may take. Bad options record an error. */
double call_timeout(const struct worker *worker, const tn_rpc_call_options *options, const char *caller);
/* Gives one reference to the call's future; or NULL, with an error. */
struct future *call_begin(struct worker *worker, const struct request *request);
void calls_take_answer(struct worker *worker, struct message *message);
void calls_expire(struct worker *worker);
/* Fails the calls to a lost peer, or with -1 those of a worker that has stopped. */
void calls_abandon(struct worker *worker, int rank);

/* ---- serve.c ---- */

/* Takes over the message. */
void serve_request(struct worker *worker, struct message *message);
void functions_destroy(struct worker *worker);

/* ---- shutdown.c ---- */

/* Not from its own threads. Messages that have yet to leave get `linger` milliseconds. */
void worker_stop(struct worker *worker, int linger);
/* Stops it at once, from any thread, and frees `self`. */
void worker_abort(struct worker *worker);

/* ---- profile.c ---- */

/* Starts to record this context, for a caller of this rank. */
tn_profiler *profile_begin(const struct worker *worker, int caller);
/* Stops it, and gives its events as a kept list. It gives NULL if it cannot, and leaves the pending error as it was. */
tn_list *profile_end(const struct worker *worker, tn_profiler *profiler);
/* Adds such a list to the caller's profiler. The call took `seconds` until now. */
void profile_merge(const struct worker *worker, int64_t recording, tn_list *events, double seconds);

#endif
