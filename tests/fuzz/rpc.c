/* RPC messages. Each is first checked here, in memory of its exact size, which ZeroMQ's buffers would not have. If any
   passes, all go over loopback to a worker in this process, which has functions that make what the library's own
   functions work on. rpc_seeds.c has the seeds. */
#include "fuzz/rpc.h"

#include <semaphore.h>
#include <tensor/rpc.h>
#include <zmq.h>

/* Each new pair of workers leaves ports that cannot be used for a minute. */
enum { INPUTS_PER_JOB = 250 };
/* For a function that waits for a value that no message will make. */
static const double brief_seconds = 0.001;

static struct {
    tn_rpc *workers[WORKERS];
    void *context, *socket;
    uint32_t inputs;
    int64_t malformed;
    sem_t served;
} job;

/* ---- The receiver's functions ---- */

#define UNUSED __attribute__((unused))
#define FUNCTION(name) static tn_rpc_values *name(tn_rpc *rpc UNUSED, tn_rpc_values *args UNUSED, void *data UNUSED)

FUNCTION(echo) {
    return args;
}

FUNCTION(make_layer) {
    return TN_RPC_VALUES(tn_nn_linear(2, 2, true));
}

static tn_list *loss_forward(tn_module *module UNUSED, tn_list *inputs, void *data UNUSED) {
    return TN_LIST(tn_sum(tn_mul(tn_list_get(inputs, 0), tn_list_get(inputs, 1))));
}

FUNCTION(make_loss) {
    return TN_RPC_VALUES(tn_module_new_with_lists("Loss", loss_forward, NULL, NULL));
}

static tn_optimizer *make_adam(tn_list *parameters, tn_rpc_values *args UNUSED, void *data UNUSED) {
    return tn_adam(parameters, NULL);
}

FUNCTION(note_served) {
    sem_post(&job.served);
    return NULL;
}

static tn_future *answer_never(tn_rpc *rpc UNUSED, tn_rpc_values *args UNUSED, void *future) {
    return tn_ref((tn_future *)future);
}

static void free_handle(void *handle) {
    tn_free(handle);
}

/* ---- The job ---- */

static const char *start_worker(int rank, void *store) {
    tn_rpc_options options = tn_rpc_defaults();
    options.store = store;
    options.rank = rank;
    options.world_size = WORKERS;
    options.address = "127.0.0.1";
    options.threads = 1;
    options.timeout = brief_seconds;
    options.peer_timeout = INFINITY;
    tn_rpc *rpc = job.workers[rank] = tn_keep(tn_rpc_new(&options));
    tn_rpc_register(rpc, "echo", echo, NULL, NULL);
    tn_rpc_register(rpc, "layer", make_layer, NULL, NULL);
    tn_rpc_register(rpc, "loss", make_loss, NULL, NULL);
    tn_rpc_register_optimizer(rpc, "adam", make_adam, NULL, NULL);
    tn_rpc_register(rpc, "the harness waits for this", note_served, NULL, NULL);
    tn_rpc_register_deferred(rpc, "never", answer_never, tn_keep(tn_future_new()), free_handle);
    tn_rpc_start(rpc, NULL);
    return NULL;
}

static void job_end(void) {
    zmq_close(job.socket);
    zmq_ctx_term(job.context);
    for (int rank = 0; rank < WORKERS; rank++)
        EXPECT_OK(tn_free(job.workers[rank]));
    sem_destroy(&job.served);
    keeps_objects = false;
}

static void job_end_at_exit(void) {
    if (keeps_objects)
        job_end();
}

static void job_begin(void) {
    static bool has_begun_before;
    unsetenv("TN_RPC_SECRET");
    sem_init(&job.served, 0, 0);
    EXPECT_NO_PROBLEM(test_on_threads(WORKERS, start_worker, tn_tcp_store("127.0.0.1", 0, true, INFINITY)));
    char url[64];
    snprintf(url, sizeof url, "tcp://127.0.0.1:%d", tn_rpc_port(job.workers[RECEIVER]));
    job.context = zmq_ctx_new();
    zmq_ctx_set(job.context, ZMQ_BLOCKY, 0);
    job.socket = zmq_socket(job.context, ZMQ_PUSH);
    zmq_setsockopt(job.socket, ZMQ_RECONNECT_IVL, &(int){-1}, sizeof(int));
    EXPECT(zmq_connect(job.socket, url) == 0);
    job.inputs = 0;
    job.malformed = 0;
    keeps_objects = true;
    if (!has_begun_before)
        atexit(job_end_at_exit);
    has_begun_before = true;
}

/* libFuzzer's timer interrupts this thread. */
static void send_frame(const void *data, size_t size, bool more) {
    while (zmq_send(job.socket, data, size, more ? ZMQ_SNDMORE : 0) < 0)
        EXPECT(errno == EINTR);
}

/* The receiver has one thread, which takes requests in order. */
static void await_service(void) {
    struct wire_writer writer = {0};
    wire_put_start(&writer, &(struct wire_header){.magic = WIRE_MAGIC, .kind = WIRE_REQUEST, .sender = SENDER},
                   "the harness waits for this");
    send_frame(writer.data, (size_t)writer.bytes, false);
    free(writer.data);
    while (sem_wait(&job.served) != 0)
        EXPECT(errno == EINTR);
    tn_rpc_stats stats = {.size = sizeof stats};
    tn_rpc_get_stats(job.workers[RECEIVER], &stats);
    EXPECT(stats.refused_messages == job.malformed);
}

/* ---- Messages ---- */

static int frame_count(const struct zip_member *first) {
    int count = 1;
    while (first[count].name && strcmp(first[count].name, "more") == 0)
        count++;
    return count;
}

/* What was read must take the same room when it is written again. */
static void expect_to_be_written_back(struct wire_reader *reader) {
    struct wire_writer writer = {0};
    wire_put_start(&writer, &reader->header, reader->text);
    for (int64_t left = reader->header.count; left > 0; left--) {
        struct wire_value value;
        wire_next(reader, &value);
        wire_put_value(&writer, &value);
        left += value.kind == TN_RPC_LIST ? value.item_count : 0;
    }
    EXPECT((size_t)writer.bytes == reader->frames[0].bytes && reader->frames_read == reader->frame_count);
    free(writer.data);
}

static bool is_sound(const struct zip_member *members, int count) {
    struct wire_frame frames[MOST_MEMBERS];
    for (int i = 0; i < count; i++) {
        void *copy = malloc(members[i].size);
        EXPECT(copy);
        frames[i] = (struct wire_frame){memcpy(copy, members[i].data, members[i].size), members[i].size};
    }
    struct wire_reader reader;
    const char *fault = wire_open(&reader, frames, count, WORKERS);
    EXPECT(!fault || *fault);
    if (!fault)
        expect_to_be_written_back(&reader);
    for (int i = 0; i < count; i++)
        free((void *)frames[i].data);
    return !fault;
}

static int sound_count(const struct listing *listing) {
    int count = 0;
    for (const struct zip_member *first = listing->at; first->name; first += frame_count(first))
        count += is_sound(first, frame_count(first));
    return count;
}

static void send_messages(const struct listing *listing) {
    for (const struct zip_member *first = listing->at; first->name; first += frame_count(first)) {
        int count = frame_count(first);
        job.malformed += !is_sound(first, count);
        for (int i = 0; i < count; i++)
            send_frame(first[i].data, first[i].size, i + 1 < count);
    }
    await_service();
}

static void replace_all(char *bytes, size_t size, const void *old, const void *new, size_t width) {
    for (char *at = bytes; (at = memmem(at, size - (size_t)(at - bytes), old, width)); at += width)
        memcpy(at, new, width);
}

/* A worker draws the ids of its references and its calls from one counter. */
static void send_as_answers(char *bytes, size_t size, const struct listing *listing) {
    tn_rpc *rpc = job.workers[RECEIVER];
    tn_rpc_call_options options = tn_rpc_call_defaults();
    options.timeout = INFINITY;
    tn_profiler *profiler = tn_profiler_start(NULL);
    int64_t id = tn_rref_id(tn_rref_new(rpc, NULL)) + TN_RPC_MAX_WORKERS;
    tn_future *call = tn_rpc_async_with(rpc, "worker1", "never", NULL, &options);
    replace_all(bytes, size, &(uint64_t){PENDING_CALL}, &id, sizeof id);
    send_messages(listing);
    if (tn_future_done(call) && !tn_future_wait(call))
        EXPECT(tn_error());
    tn_error_clear();
    tn_profiler_stop(profiler);
    EXPECT_OK(tn_profiler_fprint(nowhere(), profiler, NULL));
}

void try_input(const char *input, size_t size) {
    struct listing listing;
    listing_read(&listing, input, size);
    if (sound_count(&listing) == 0)
        return;
    if (!keeps_objects)
        job_begin();
    job.inputs++;
    char *bytes = malloc(size);
    EXPECT(bytes);
    listing_read(&listing, memcpy(bytes, input, size), size);
    replace_all(bytes, size, &(uint32_t){FRESH}, &job.inputs, sizeof job.inputs);
    if (memmem(bytes, size, &(uint64_t){PENDING_CALL}, sizeof(uint64_t)))
        send_as_answers(bytes, size, &listing);
    else
        send_messages(&listing);
    free(bytes);
    if (job.inputs == INPUTS_PER_JOB)
        job_end();
}
