/* The TCP store's client. Each call has a connection to itself, taken from a small pool or opened for it, so a thread
   that waits holds up no other, and a call that fails halfway only closes its own. */
#include "distributed/store/medium.h"
#include "distributed/store/protocol.h"
#include "distributed/store/server.h"
#include "distributed/store/sockets.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum { POOL_SIZE = 4, PING_NONCE = 0x676E6970 };
/* How long one of a host's addresses may take before the next is tried, and how long a cancelled wait may take. */
enum { ATTEMPT_SECONDS = 10, CANCEL_SECONDS = 1 };

struct tcp_store {
    struct medium medium;
    struct server *server; /* if it is in this process */
    struct address address;
    char host[NI_MAXHOST], local_address[NI_MAXHOST];
    pid_t process;              /* a forked child must keep off its parent's connections */
    atomic_int pool[POOL_SIZE]; /* idle sockets, or -1 */
};

/* ---- Connections ---- */

static void put_ping(struct buffer *request) {
    put_byte(request, OP_PING);
    put_word(request, PING_NONCE);
}

static bool conforms(bool condition) {
    if (!condition)
        errno = EPROTO;
    return condition;
}

static bool receive_pong(int socket, double deadline) {
    uint32_t nonce;
    return socket_receive(socket, &nonce, sizeof nonce, deadline) && conforms(nonce == PING_NONCE);
}

/* PyTorch's server needs the validation in one piece. The ping shows that it was accepted. */
static int open_connection(const struct address *address, double deadline) {
    int socket = socket_connect(address, deadline);
    if (socket < 0)
        return -1;
    struct buffer greeting = {0};
    put_byte(&greeting, OP_VALIDATE);
    put_word(&greeting, VALIDATION_MAGIC);
    put_ping(&greeting);
    if (greeting.failed || !socket_send(socket, buffer_span(&greeting), deadline) || !receive_pong(socket, deadline)) {
        socket_close(socket);
        socket = -1;
    }
    buffer_clear(&greeting);
    return socket;
}

static int take_connection(struct tcp_store *store, double deadline) {
    for (int i = 0; i < POOL_SIZE && store->process == getpid(); i++) {
        int socket = atomic_exchange(&store->pool[i], -1);
        if (socket >= 0)
            return socket;
    }
    return open_connection(&store->address, deadline);
}

static void return_connection(struct tcp_store *store, int socket) {
    for (int i = 0; i < POOL_SIZE && store->process == getpid(); i++) {
        int vacant = -1;
        if (atomic_compare_exchange_strong(&store->pool[i], &vacant, socket))
            return;
    }
    socket_close(socket);
}

static const char *describe(int problem) {
    if (problem == ECONNRESET || problem == EPIPE)
        return "it hung up, so it has ended, is full, or refuses the request";
    if (problem == ETIMEDOUT)
        return "it did not answer in time";
    return problem == EPROTO ? "what answers there is not a store" : strerror(problem);
}

/* ---- A request and its reply ---- */

struct exchange {
    const struct store_call *call;
    struct buffer request;
    int socket;
};

static struct exchange exchange_begin(const struct store_call *call, enum opcode opcode) {
    struct exchange exchange = {.call = call, .socket = -1};
    put_byte(&exchange.request, opcode);
    if (opcode == OP_CHECK || opcode == OP_WAIT)
        put_integer(&exchange.request, call->key_count);
    for (int64_t i = 0; i < call->key_count; i++)
        put_string(&exchange.request, call->keys[i]);
    return exchange;
}

static bool exchange_send(struct exchange *exchange) {
    if (!store_require_allocated(&exchange->request))
        return false;
    double deadline = exchange->call->deadline;
    exchange->socket = take_connection((struct tcp_store *)exchange->call->medium, deadline);
    return exchange->socket >= 0 && socket_send(exchange->socket, buffer_span(&exchange->request), deadline);
}

static bool exchange_receive(struct exchange *exchange, void *reply, size_t size) {
    return socket_receive(exchange->socket, reply, size, exchange->call->deadline);
}

static bool exchange_receive_value(struct exchange *exchange, struct buffer *value) {
    uint64_t size;
    if (!exchange_receive(exchange, &size, sizeof size) || !conforms(size <= MAX_MESSAGE_BYTES))
        return false;
    char *room = buffer_extend(value, size);
    return store_require_allocated(value) && exchange_receive(exchange, room, size);
}

/* Unless it is `complete`, errno says why not. */
static void exchange_end(struct exchange *exchange, bool complete) {
    struct tcp_store *store = (struct tcp_store *)exchange->call->medium;
    int problem = errno;
    buffer_clear(&exchange->request);
    if (complete) {
        return_connection(store, exchange->socket);
        return;
    }
    if (exchange->socket >= 0)
        socket_close(exchange->socket);
    tn_error_set(problem == ETIMEDOUT ? TN_ERROR_TIMEOUT
                 : problem == ENOMEM  ? TN_ERROR_MEMORY
                                      : TN_ERROR_PEER,
                 "%s: the store at %s port %d failed on the key \"%.200s\": %s", exchange->call->caller, store->host,
                 store->medium.port, exchange->call->keys[0].data + 1, describe(problem));
}

/* ---- The methods ---- */

/* A set has no reply, so a ping follows it: the next call may use another connection, and must not overtake it. */
static void tcp_set(const struct store_call *call, struct span value) {
    struct exchange exchange = exchange_begin(call, OP_SET);
    put_string(&exchange.request, value);
    put_ping(&exchange.request);
    exchange_end(&exchange, exchange_send(&exchange) && receive_pong(exchange.socket, call->deadline));
}

static void tcp_get(const struct store_call *call, struct buffer *value) {
    struct exchange exchange = exchange_begin(call, OP_GET);
    exchange_end(&exchange, exchange_send(&exchange) && exchange_receive_value(&exchange, value));
}

static void tcp_add(const struct store_call *call, int64_t amount, int64_t *total) {
    struct exchange exchange = exchange_begin(call, OP_ADD);
    put_integer(&exchange.request, amount);
    exchange_end(&exchange, exchange_send(&exchange) && exchange_receive(&exchange, total, sizeof *total));
}

static void tcp_compare_set(const struct store_call *call, struct span expected, struct span value,
                            struct buffer *held) {
    struct exchange exchange = exchange_begin(call, OP_COMPARE_SET);
    put_string(&exchange.request, expected);
    put_string(&exchange.request, value);
    exchange_end(&exchange, exchange_send(&exchange) && exchange_receive_value(&exchange, held));
}

static bool tcp_check(const struct store_call *call) {
    struct exchange exchange = exchange_begin(call, OP_CHECK);
    uint8_t reply = CHECK_NOT_READY;
    exchange_end(&exchange, exchange_send(&exchange) && exchange_receive(&exchange, &reply, 1));
    return reply == CHECK_READY;
}

/* The wait may end just before the server sees the cancellation, and then both replies come. */
static bool cancel_wait(int socket, uint8_t *outcome) {
    double deadline = monotonic_seconds() + CANCEL_SECONDS;
    char request = OP_CANCEL_WAIT;
    uint8_t last = WAIT_CANCELLED;
    return socket_send(socket, (struct span){&request, 1}, deadline) && socket_receive(socket, outcome, 1, deadline) &&
           (*outcome == WAIT_CANCELLED || socket_receive(socket, &last, 1, deadline)) &&
           conforms(last == WAIT_CANCELLED);
}

static bool tcp_wait(const struct store_call *call) {
    struct exchange exchange = exchange_begin(call, OP_WAIT);
    uint8_t outcome = WAIT_CANCELLED;
    bool complete = exchange_send(&exchange) && (exchange_receive(&exchange, &outcome, 1) ||
                                                 (errno == ETIMEDOUT && cancel_wait(exchange.socket, &outcome)));
    exchange_end(&exchange, complete);
    return complete && outcome == WAIT_ENDED;
}

static bool tcp_delete_key(const struct store_call *call) {
    struct exchange exchange = exchange_begin(call, OP_DELETE_KEY);
    int64_t deleted = 0;
    exchange_end(&exchange, exchange_send(&exchange) && exchange_receive(&exchange, &deleted, sizeof deleted));
    return deleted == 1;
}

static void tcp_destroy(struct medium *medium) {
    struct tcp_store *store = (struct tcp_store *)medium;
    for (int i = 0; i < POOL_SIZE; i++) {
        if (store->pool[i] >= 0 && store->process == getpid())
            socket_close(store->pool[i]);
        else if (store->pool[i] >= 0)
            close(store->pool[i]);
    }
    server_release(store->server);
    free(store);
}

static const struct medium_methods tcp_methods = {tcp_set,   tcp_get,  tcp_add,        tcp_compare_set,
                                                  tcp_check, tcp_wait, tcp_delete_key, tcp_destroy};

/* ---- Opening ---- */

/* Tries each of the host's addresses once. The deadline's own timeout does not hide an earlier problem. */
static bool try_host(struct tcp_store *store, double deadline, const char **problem) {
    struct address addresses[MAX_ADDRESSES];
    const char *host = store->server ? server_host(store->server) : store->host;
    int count = address_resolve(host, store->medium.port, addresses, problem);
    for (int i = 0; i < count; i++) {
        int socket = open_connection(&addresses[i], fmin(deadline, monotonic_seconds() + ATTEMPT_SECONDS));
        if (socket >= 0) {
            store->address = addresses[i];
            store->pool[0] = socket;
            socket_local_address(socket, store->local_address);
            return true;
        }
        if (!*problem || errno != ETIMEDOUT)
            *problem = describe(errno);
    }
    return false;
}

/* The server may not have started yet, and in a cluster its name may not exist yet either. */
static bool reach_server(struct tcp_store *store, double deadline, const char *caller) {
    struct pacer pacer = {.deadline = deadline, .longest = 0.25};
    const char *problem = NULL;
    do {
        errno = 0;
        if (try_host(store, deadline, &problem))
            return true;
        if (errno == ENOMEM) {
            tn_error_set(TN_ERROR_MEMORY, "%s: out of memory for a connection to the store", caller);
            return false;
        }
    } while (pacer_sleep(&pacer));
    tn_error_set(TN_ERROR_TIMEOUT, "%s: cannot reach a store at %s port %d within %g s: %s", caller, store->host,
                 store->medium.port, store->medium.timeout, problem);
    return false;
}

static bool require_endpoint(const char *host, int port, bool serves, const char *caller) {
    int lowest = serves ? 0 : 1;
    if (!host || !*host || strlen(host) >= NI_MAXHOST)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the host must be a name or an address of 1 to %d bytes", caller,
                     NI_MAXHOST - 1);
    else if (port < lowest || port > UINT16_MAX)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the port must be from %d to 65535, but is %d", caller, lowest, port);
    else
        return true;
    return false;
}

tn_store *tcp_store_open(const char *host, int port, bool serves, double timeout, double deadline, const char *caller) {
    if (tn_error() || !store_require_timeout(timeout, caller) || !require_endpoint(host, port, serves, caller))
        return NULL;
    struct tcp_store *store = heap_zeroed(1, sizeof *store);
    if (!store)
        return NULL;
    snprintf(store->host, sizeof store->host, "%s", host);
    store->process = getpid();
    for (int i = 0; i < POOL_SIZE; i++)
        atomic_init(&store->pool[i], -1);
    store->server = server_acquire(host, port, serves, caller);
    store->medium = (struct medium){.methods = &tcp_methods,
                                    .timeout = timeout,
                                    .port = store->server ? server_port(store->server) : port,
                                    .local_address = store->local_address};
    if (!tn_error() && reach_server(store, deadline, caller))
        return store_new(&store->medium);
    tcp_destroy(&store->medium);
    return NULL;
}

tn_store *tn_tcp_store(const char *host, int port, bool serves, double timeout) {
    return tcp_store_open(host, port, serves, timeout, monotonic_seconds() + timeout, "tcp_store");
}
