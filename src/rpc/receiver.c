/* The thread that reads messages, checks them, and hands them on. */
#include "rpc/message.h"
#include "rpc/rref.h"

static bool receive_part(void *socket, zmq_msg_t *part) {
    while (zmq_msg_recv(part, socket, 0) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

/* Moves the part into the message, if that stays within the limits. */
static bool keep_part(struct message *message, zmq_msg_t *part) {
    message->bytes += (int64_t)zmq_msg_size(part);
    if (message->bytes > message->worker->options.max_message_bytes || message->count > TN_RPC_MAX_VALUES)
        return false;
    zmq_msg_t **parts = heap_reserve(message->parts, &message->part_capacity, message->count + 1, sizeof *parts);
    message->parts = parts ? parts : message->parts;
    struct wire_frame *frames =
        heap_reserve(message->frames, &message->frame_capacity, message->count + 1, sizeof *frames);
    message->frames = frames ? frames : message->frames;
    zmq_msg_t *kept = parts && frames ? heap_alloc(sizeof *kept) : NULL;
    if (!kept)
        return false;
    zmq_msg_init(kept);
    zmq_msg_move(kept, part);
    frames[message->count] = (struct wire_frame){zmq_msg_data(kept), zmq_msg_size(kept)};
    parts[message->count++] = kept;
    return true;
}

/* Reads all the frames of one message, and gives false once the sockets are closing. `*whole` is NULL if it was too
   large to keep. */
static bool receive(struct worker *worker, struct message **whole) {
    zmq_msg_t part;
    zmq_msg_init(&part);
    bool open = receive_part(worker->inbox, &part);
    /* Only now, so that a lack of memory long ago does not cost this message. */
    struct message *message = open ? heap_zeroed(1, sizeof *message) : NULL;
    if (message)
        message->worker = worker;
    for (bool more = open; more;) {
        more = open && zmq_msg_more(&part);
        if (message && (!open || !keep_part(message, &part))) {
            message_free(message);
            message = NULL;
        }
        if (more)
            open = receive_part(worker->inbox, &part);
    }
    zmq_msg_close(&part);
    *whole = message;
    return open;
}

/* The watcher gave each connection the rank whose key it showed. */
static bool is_from_its_sender(const struct message *message) {
    if (!message->worker->encrypted)
        return true;
    const char *rank = zmq_msg_gets(message->parts[0], "User-Id");
    return rank && strtol(rank, NULL, 10) == message->reader.header.sender;
}

/* What a start or a shutdown may be waiting for. */
static void take_news(struct worker *worker, struct peer *peer, const struct wire_header *header) {
    worker_lock(worker);
    if (header->kind == WIRE_REPORT)
        peer->reports[header->id % 2] = (struct report){header->id, header->flags & WIRE_STIRRED};
    peer->greeted = true;
    pthread_cond_broadcast(&worker->changed);
    worker_unlock(worker);
}

/* Takes over the message. */
static void dispatch(struct worker *worker, struct message *message) {
    const struct wire_header *header = &message->reader.header;
    struct peer *peer = &worker->peers[header->sender];
    peer->silent_beats = 0;
    if (!peer->greeted || header->kind == WIRE_REPORT)
        take_news(worker, peer, header);
    if (header->kind == WIRE_REQUEST) {
        serve_request(worker, message);
        return;
    }
    if (header->kind == WIRE_ANSWER)
        calls_take_answer(worker, message);
    else if (header->kind == WIRE_RELEASE)
        rrefs_take_release(worker, header);
    message_free(message);
}

void *receiver_run(void *data) {
    struct worker *worker = thread_owner = data;
    thread_receives = true;
    for (struct message *message; receive(worker, &message);) {
        tn_scope scope = tn_scope_begin();
        if (message && !wire_open(&message->reader, message->frames, message->count, worker->options.world_size) &&
            is_from_its_sender(message)) {
            dispatch(worker, message);
        } else {
            worker->refused_messages++;
            if (message)
                message_free(message);
        }
        tn_scope_end(scope);
        tn_error_clear();
    }
    return NULL;
}
