/* The thread that ends calls at their deadline, notices lost peers, and lets in those with a known key.

   A peer that dies closes its connection. One that freezes, or whose machine vanishes, only falls silent, so every
   worker sends a sign of life on each beat. ZeroMQ's own heartbeat will not do: it starts no timer while a socket is
   stuck in the middle of a message. Silence is counted in beats and not on the clock, so a job that is suspended as a
   whole goes on when it is resumed. */
#include "rpc/worker.h"

#include <string.h>
#include <sys/eventfd.h>
#include <zmq.h>

enum { BEATS_IN_TIMEOUT = 5 };
/* Each sweep visits every call, so deadlines that fall this close together share one. */
static const double sweep_gap = 0.005, longest_sleep = 3600;

/* ---- Lost peers ---- */

static void lose(struct worker *worker, int rank, const char *reason) {
    struct peer *peer = &worker->peers[rank];
    worker_lock(worker);
    bool is_news = !peer->lost && worker->phase == PHASE_RUNNING;
    if (is_news)
        peer->lost = reason;
    pthread_cond_broadcast(&worker->changed);
    worker_unlock(worker);
    if (is_news) {
        sockets_disconnect(peer, 0);
        calls_abandon(worker, rank);
    }
}

/* Every event that the monitor subscribes to is an end of the connection. */
static void read_monitor(struct worker *worker, int rank) {
    void *monitor = worker->peers[rank].monitor;
    uint16_t event;
    if (zmq_recv(monitor, &event, sizeof event, ZMQ_DONTWAIT) < 0)
        return;
    zmq_recv(monitor, &(char){0}, 1, ZMQ_DONTWAIT);
    if (event == ZMQ_EVENT_DISCONNECTED)
        lose(worker, rank, "its connection closed");
    else
        lose(worker, rank, event == ZMQ_EVENT_CLOSED ? "it cannot be reached" : "it refused the handshake");
}

static void beat(struct worker *worker) {
    struct wire_header hello = header_of(worker, WIRE_HELLO, 0);
    for (int rank = 0; rank < worker->options.world_size; rank++) {
        struct peer *peer = &worker->peers[rank];
        worker_lock(worker);
        bool watched = peer->greeted && !peer->lost && rank != worker->options.rank;
        worker_unlock(worker);
        if (watched && ++peer->silent_beats > BEATS_IN_TIMEOUT)
            lose(worker, rank, "it has been silent for longer than peer_timeout");
        signal_send(worker, rank, &hello);
    }
}

/* ---- Keys. ZeroMQ asks about each new connection, by its authentication protocol, ZAP. ---- */

enum { ZAP_REQUEST_ID = 1, ZAP_KEY = 6, ZAP_FRAMES = 7 };

static int rank_with_key(const struct worker *worker, zmq_msg_t *key) {
    for (int rank = 0; zmq_msg_size(key) == KEY_BYTES && rank < worker->options.world_size; rank++)
        if (memcmp(zmq_msg_data(key), worker->peers[rank].card.public_key, KEY_BYTES) == 0)
            return rank;
    return -1;
}

static void send_verdict(void *gate, zmq_msg_t *request_id, int rank) {
    char user[16];
    snprintf(user, sizeof user, "%d", rank);
    const char *const rest[] = {rank < 0 ? "400" : "200", "", rank < 0 ? "" : user};
    zmq_send(gate, "1.0", 3, ZMQ_SNDMORE);
    zmq_msg_send(request_id, gate, ZMQ_SNDMORE);
    for (size_t i = 0; i < sizeof rest / sizeof *rest; i++)
        zmq_send(gate, rest[i], strlen(rest[i]), ZMQ_SNDMORE);
    zmq_send(gate, "", 0, 0);
}

static void keep_gate(struct worker *worker) {
    zmq_msg_t frames[ZAP_FRAMES];
    for (int i = 0; i < ZAP_FRAMES; i++)
        zmq_msg_init(&frames[i]);
    int count = 0;
    for (bool more = true; more; count++) {
        zmq_msg_t *frame = &frames[count < ZAP_KEY ? count : ZAP_KEY];
        more = zmq_msg_recv(frame, worker->gate, ZMQ_DONTWAIT) >= 0 && zmq_msg_more(frame);
    }
    if (count > ZAP_REQUEST_ID) {
        int rank = count == ZAP_FRAMES ? rank_with_key(worker, &frames[ZAP_KEY]) : -1;
        worker->refused_connections += rank < 0;
        send_verdict(worker->gate, &frames[ZAP_REQUEST_ID], rank);
    }
    for (int i = 0; i < ZAP_FRAMES; i++)
        zmq_msg_close(&frames[i]);
}

/* ---- The loop ---- */

void watcher_expect(struct worker *worker, double deadline) {
    worker->next_expiry = fmin(worker->next_expiry, deadline);
    if (deadline < worker->next_waking) {
        worker->next_waking = deadline;
        eventfd_write(worker->alarm, 1);
    }
}

/* Does what is due, and gives the milliseconds until more will be. */
static long keep_time(struct worker *worker, double *next_beat) {
    double now = monotonic_seconds();
    if (now >= *next_beat) {
        beat(worker);
        *next_beat = now + fmin(worker->options.peer_timeout / BEATS_IN_TIMEOUT, INT32_MAX);
    }
    worker_lock(worker);
    if (now >= worker->next_expiry) {
        worker_unlock(worker);
        calls_expire(worker);
        worker_lock(worker);
    }
    worker->next_waking = fmin(*next_beat, worker->next_expiry);
    double sleep = fmin(fmax(worker->next_waking - now, sweep_gap), longest_sleep);
    worker_unlock(worker);
    return (long)ceil(sleep * 1e3);
}

void *watcher_run(void *data) {
    struct worker *worker = thread_owner = data;
    int peers = worker->options.world_size;
    zmq_pollitem_t items[TN_RPC_MAX_WORKERS + 2], *alarm = &items[peers], *gate = alarm + 1;
    for (int rank = 0; rank < peers; rank++)
        items[rank] = (zmq_pollitem_t){.socket = worker->peers[rank].monitor, .events = ZMQ_POLLIN};
    *alarm = (zmq_pollitem_t){.fd = worker->alarm, .events = ZMQ_POLLIN};
    *gate = (zmq_pollitem_t){.socket = worker->gate, .events = ZMQ_POLLIN};
    for (double next_beat = 0;;) {
        if (zmq_poll(items, peers + 2, keep_time(worker, &next_beat)) < 0 && errno != EINTR)
            return NULL;
        if (alarm->revents)
            eventfd_read(worker->alarm, &(eventfd_t){0});
        if (gate->revents)
            keep_gate(worker);
        for (int rank = 0; rank < peers; rank++)
            if (items[rank].revents)
                read_monitor(worker, rank);
    }
}
