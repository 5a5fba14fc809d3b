/* See relay.h. */
#include "rpc/relay.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <zmq.h>

enum { MOST_FRAMES = 64, USUAL_DELAY_MS = 3, LONG_DELAY_MS = 25, ONE_LONG_DELAY_IN = 8 };

struct held {
    struct held *next;
    int64_t due;
    int count;
    zmq_msg_t frames[MOST_FRAMES];
};

struct relay {
    void *context, *in, *out;
    char url[64];
    uint64_t random;
    struct held *first; /* in the order in which they came */
    pthread_t thread;
    bool started;
};

static atomic_llong overtakings;

int64_t relay_overtakings(void) {
    return overtakings;
}

uint32_t test_random(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*state >> 33);
}

static int64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void held_free(struct held *held) {
    for (int i = 0; i < held->count; i++)
        zmq_msg_close(&held->frames[i]);
    free(held);
}

static void hold_one(struct relay *relay) {
    struct held *held = calloc(1, sizeof *held), **end = &relay->first;
    for (bool more = true; more;) {
        if (!held || held->count == MOST_FRAMES)
            abort();
        zmq_msg_t *frame = &held->frames[held->count++];
        zmq_msg_init(frame);
        more = zmq_msg_recv(frame, relay->in, 0) >= 0 && zmq_msg_more(frame);
    }
    uint32_t longest = test_random(&relay->random) % ONE_LONG_DELAY_IN ? USUAL_DELAY_MS : LONG_DELAY_MS;
    held->due = milliseconds() + test_random(&relay->random) % (longest + 1);
    while (*end)
        end = &(*end)->next;
    *end = held;
}

static void pass_on_due(struct relay *relay) {
    int64_t now = milliseconds();
    for (struct held **link = &relay->first, *held; (held = *link);) {
        if (held->due > now) {
            link = &held->next;
            continue;
        }
        overtakings += held != relay->first;
        for (int i = 0; i < held->count; i++)
            zmq_msg_send(&held->frames[i], relay->out, i + 1 < held->count ? ZMQ_SNDMORE : 0);
        *link = held->next;
        held_free(held);
    }
}

static void *run(void *data) {
    struct relay *relay = data;
    zmq_pollitem_t item = {.socket = relay->in, .events = ZMQ_POLLIN};
    while (zmq_poll(&item, 1, relay->first ? 1 : -1) >= 0 || errno == EINTR) {
        if (item.revents)
            hold_one(relay);
        pass_on_due(relay);
    }
    return NULL;
}

struct relay *relay_open(uint64_t seed) {
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay)
        abort();
    relay->random = seed;
    relay->context = zmq_ctx_new();
    zmq_ctx_set(relay->context, ZMQ_BLOCKY, 0);
    relay->in = zmq_socket(relay->context, ZMQ_PULL);
    relay->out = zmq_socket(relay->context, ZMQ_PUSH);
    if (zmq_bind(relay->in, "tcp://127.0.0.1:*") != 0 ||
        zmq_getsockopt(relay->in, ZMQ_LAST_ENDPOINT, relay->url, &(size_t){sizeof relay->url}) != 0)
        abort();
    return relay;
}

const char *relay_endpoint(const struct relay *relay) {
    return relay->url + strlen("tcp://");
}

void relay_start(struct relay *relay, int worker_port) {
    char url[64];
    snprintf(url, sizeof url, "tcp://127.0.0.1:%d", worker_port);
    /* Once the worker has gone, its port may be another's. */
    zmq_setsockopt(relay->out, ZMQ_RECONNECT_IVL, &(int){-1}, sizeof(int));
    relay->started = zmq_connect(relay->out, url) == 0 && pthread_create(&relay->thread, NULL, run, relay) == 0;
    if (!relay->started)
        abort();
}

void relay_close(struct relay *relay) {
    zmq_ctx_shutdown(relay->context);
    if (relay->started)
        pthread_join(relay->thread, NULL);
    for (struct held *next; relay->first; relay->first = next) {
        next = relay->first->next;
        held_free(relay->first);
    }
    zmq_close(relay->in);
    zmq_close(relay->out);
    zmq_ctx_term(relay->context);
    free(relay);
}
