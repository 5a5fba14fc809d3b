/* A worker's ZeroMQ sockets: one that pulls from all peers, and one that pushes to each.

   Their queues have no limit, so that sending never blocks; the limits are on calls, which can be refused. A connection
   that ends is not made again, since messages would have gone missing from it. */
#include "rpc/worker.h"

#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <zmq.h>

/* Encryption adds a little to each frame. */
enum { FRAME_OVERHEAD = 256 };

static bool check(bool succeeded, const char *action, const char *object) {
    if (!succeeded)
        tn_error_set(TN_ERROR_IO, "rpc: cannot %s %s: %s", action, object, zmq_strerror(errno));
    return !tn_error();
}

static void set_bytes(void *socket, int option, const void *value, size_t bytes) {
    if (!tn_error())
        check(zmq_setsockopt(socket, option, value, bytes) == 0, "set up", "a socket");
}

static void set_int(void *socket, int option, int value) {
    set_bytes(socket, option, &value, sizeof value);
}

static void *socket_open(struct worker *worker, int type) {
    void *socket = tn_error() ? NULL : zmq_socket(worker->zmq, type);
    check(socket, "open", "a socket");
    set_int(socket, ZMQ_LINGER, 0);
    set_int(socket, ZMQ_SNDHWM, 0);
    set_int(socket, ZMQ_RCVHWM, 0);
    set_int(socket, ZMQ_HANDSHAKE_IVL, (int)fmin(worker->options.start_timeout * 1e3 + 1, INT32_MAX));
    return socket;
}

/* ---- Listening ---- */

static void open_inbox(struct worker *worker, bool is_ipv6) {
    /* Without the gate, ZeroMQ would admit any key, so it opens first. */
    worker->gate = socket_open(worker, ZMQ_REP);
    if (!tn_error())
        check(zmq_bind(worker->gate, "inproc://zeromq.zap.01") == 0, "set up", "authentication");
    worker->inbox = socket_open(worker, ZMQ_PULL);
    int64_t largest = worker->options.max_message_bytes;
    largest = largest > INT64_MAX - FRAME_OVERHEAD ? INT64_MAX : largest + FRAME_OVERHEAD;
    set_bytes(worker->inbox, ZMQ_MAXMSGSIZE, &largest, sizeof largest);
    set_int(worker->inbox, ZMQ_BACKLOG, TN_RPC_MAX_WORKERS);
    set_int(worker->inbox, ZMQ_IPV6, is_ipv6);
    if (worker->encrypted) {
        set_int(worker->inbox, ZMQ_CURVE_SERVER, 1);
        set_bytes(worker->inbox, ZMQ_CURVE_SECRETKEY, worker->secret_key, KEY_BYTES);
        set_bytes(worker->inbox, ZMQ_ZAP_DOMAIN, "tensor", strlen("tensor"));
    }
}

/* The first context sets up libpgm for the whole process and the last tears it down, neither under a lock. So one is
   kept for good. With no socket, it has no thread. */
static void hold_a_context(void) {
    static void *volatile held;
    held = zmq_ctx_new();
    (void)held;
}

bool sockets_listen(struct worker *worker, const char *address, const char *public_endpoint) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hold_a_context);
    worker->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    worker->zmq = worker->alarm >= 0 ? zmq_ctx_new() : NULL;
    if (!check(worker->zmq && zmq_ctx_set(worker->zmq, ZMQ_MAX_SOCKETS, 3 * worker->options.world_size + 8) == 0,
               "start", "ZeroMQ"))
        return false;
    bool is_ipv6 = strchr(address, ':');
    open_inbox(worker, is_ipv6);
    char url[ENDPOINT_ROOM];
    size_t room = sizeof url;
    snprintf(url, room, is_ipv6 ? "tcp://[%s]:%d" : "tcp://%s:%d", address, worker->options.port);
    if (tn_error() ||
        !check(zmq_bind(worker->inbox, url) == 0 && zmq_getsockopt(worker->inbox, ZMQ_LAST_ENDPOINT, url, &room) == 0,
               "listen on", url))
        return false;
    worker->options.port = (int)strtol(strrchr(url, ':') + 1, NULL, 10);
    snprintf(worker->local_endpoint, ENDPOINT_ROOM, "%s", url + strlen("tcp://"));
    snprintf(worker->card.endpoint, ENDPOINT_ROOM, "%s", public_endpoint ? public_endpoint : worker->local_endpoint);
    return true;
}

/* ---- Connecting ---- */

static void watch(struct worker *worker, struct peer *peer) {
    const int endings = ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CLOSED | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
                        ZMQ_EVENT_HANDSHAKE_FAILED_AUTH;
    char url[32];
    snprintf(url, sizeof url, "inproc://monitor.%d", peer->card.rank);
    peer->monitor = socket_open(worker, ZMQ_PAIR);
    if (!tn_error())
        check(zmq_socket_monitor(peer->socket, url, endings) == 0 && zmq_connect(peer->monitor, url) == 0, "watch",
              peer->card.name);
}

static void connect_to(struct worker *worker, struct peer *peer) {
    const char *endpoint = peer->card.rank == worker->options.rank ? worker->local_endpoint : peer->card.endpoint;
    peer->socket = socket_open(worker, ZMQ_PUSH);
    set_int(peer->socket, ZMQ_RECONNECT_IVL, -1);
    set_int(peer->socket, ZMQ_IPV6, endpoint[0] == '[');
    if (worker->encrypted) {
        set_bytes(peer->socket, ZMQ_CURVE_SERVERKEY, peer->card.public_key, KEY_BYTES);
        set_bytes(peer->socket, ZMQ_CURVE_PUBLICKEY, worker->card.public_key, KEY_BYTES);
        set_bytes(peer->socket, ZMQ_CURVE_SECRETKEY, worker->secret_key, KEY_BYTES);
    }
    watch(worker, peer);
    char url[ENDPOINT_ROOM + 8];
    snprintf(url, sizeof url, "tcp://%s", endpoint);
    if (!tn_error())
        check(zmq_connect(peer->socket, url) == 0, "connect to", url);
}

bool sockets_connect(struct worker *worker) {
    for (int rank = 0; rank < worker->options.world_size && !tn_error(); rank++)
        connect_to(worker, &worker->peers[rank]);
    return !tn_error();
}

void signal_send(struct worker *worker, int to, const struct wire_header *header) {
    struct peer *peer = &worker->peers[to];
    struct wire_signal signal = wire_signal_of(header);
    pthread_mutex_lock(&peer->sending);
    for (bool again = peer->socket; again;)
        again = zmq_send(peer->socket, signal.bytes, sizeof signal.bytes, ZMQ_DONTWAIT) < 0 && errno == EINTR;
    pthread_mutex_unlock(&peer->sending);
}

/* ---- Closing ---- */

void sockets_disconnect(struct peer *peer, int linger) {
    pthread_mutex_lock(&peer->sending);
    if (peer->socket) {
        /* ZeroMQ's own thread would block on an event that nobody reads. */
        zmq_socket_monitor(peer->socket, NULL, 0);
        zmq_setsockopt(peer->socket, ZMQ_LINGER, &linger, sizeof linger);
        zmq_close(peer->socket);
    }
    peer->socket = NULL;
    pthread_mutex_unlock(&peer->sending);
}

static void socket_close(void *socket) {
    if (socket)
        zmq_close(socket);
}

void sockets_close(struct worker *worker, int linger) {
    int peers = worker->peers ? worker->options.world_size : 0;
    for (int rank = 0; rank < peers; rank++)
        sockets_disconnect(&worker->peers[rank], linger);
    if (worker->zmq)
        zmq_ctx_shutdown(worker->zmq);
    if (worker->has_receiver)
        pthread_join(worker->receiver, NULL);
    if (worker->has_watcher)
        pthread_join(worker->watcher, NULL);
    for (int rank = 0; rank < peers; rank++)
        socket_close(worker->peers[rank].monitor);
    socket_close(worker->inbox);
    socket_close(worker->gate);
    for (bool again = worker->zmq; again;)
        again = zmq_ctx_term(worker->zmq) != 0 && errno == EINTR;
    if (worker->alarm >= 0)
        close(worker->alarm);
}
