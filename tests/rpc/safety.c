/* What a worker refuses: keys, functions, messages and loads. The stranger is a ZeroMQ socket of the test's own. */
#include "rpc/functions.h"
#include "rpc/relay.h"
#include "support/caps.h"

#include <stdlib.h>
#include <zmq.h>

static const char secret[] = "a secret for one test";
static atomic_int runs;

FUNCTION(count_run) {
    runs++;
    return NULL;
}

static void prepare(tn_rpc *rpc, void *data) {
    register_usual(rpc, data);
    tn_rpc_register(rpc, "run", count_run, NULL, NULL);
}

static const char *run(test_workers job) {
    runs = 0;
    test_close_gate();
    job.count = 2;
    job.prepare = prepare;
    return test_on_workers(job);
}

static const char *require_service(tn_rpc *rpc) {
    tn_tensor *large = tn_arange(0, TN_RPC_COPIED_BYTES, 1, TN_FLOAT32, tn_cpu());
    tn_rpc_values *onward = TN_RPC_VALUES(tn_rpc_string("worker0"), tn_rpc_string("echo"), large);
    REQUIRE_EQUAL(first_tensor(tn_rpc_sync(rpc, "worker1", "pass", onward)), large);
    return NULL;
}

/* ---- A stranger, who writes messages by hand ---- */

struct stranger {
    void *context, *socket;
};

/* With a server's key, it shows a fresh one of its own. */
static struct stranger stranger_connect(tn_rpc *rpc, const uint8_t *server_key) {
    struct stranger stranger = {.context = zmq_ctx_new()};
    zmq_ctx_set(stranger.context, ZMQ_BLOCKY, 0);
    stranger.socket = zmq_socket(stranger.context, ZMQ_PUSH);
    zmq_setsockopt(stranger.socket, ZMQ_RECONNECT_IVL, &(int){-1}, sizeof(int));
    zmq_setsockopt(stranger.socket, ZMQ_SNDHWM, &(int){0}, sizeof(int));
    char public_key[41], secret_key[41], url[64];
    if (server_key && zmq_curve_keypair(public_key, secret_key) == 0) {
        zmq_setsockopt(stranger.socket, ZMQ_CURVE_SERVERKEY, server_key, 32);
        zmq_setsockopt(stranger.socket, ZMQ_CURVE_PUBLICKEY, public_key, sizeof public_key);
        zmq_setsockopt(stranger.socket, ZMQ_CURVE_SECRETKEY, secret_key, sizeof secret_key);
    }
    snprintf(url, sizeof url, "tcp://127.0.0.1:%d", tn_rpc_port(rpc));
    zmq_connect(stranger.socket, url);
    return stranger;
}

static void stranger_leave(struct stranger stranger) {
    zmq_close(stranger.socket);
    zmq_ctx_term(stranger.context);
}

/* A request from worker1 for "run", with a value of each kind. */
struct __attribute__((packed)) request {
    char magic[4];
    uint8_t kind, flags;
    uint16_t sender;
    uint32_t code, count;
    uint64_t id, tag, note;
    uint32_t name_length;
    char name[4];
    uint8_t list_kind, list_named;
    uint32_t item_count;
    uint8_t tensor_kind, tensor_named, dtype, tensor_flags, ndim;
    int64_t sizes[2];
    uint8_t elements[6];
    uint8_t string_kind, string_named;
    uint32_t string_length;
    char string[3];
    uint8_t rref_kind, rref_named;
    uint32_t owner;
    uint64_t rref_id, generation;
};

static const struct request sound = {.magic = {'T', 'N', 'R', 1},
                                     .kind = 2,
                                     .sender = 1,
                                     .count = 3,
                                     .id = UINT64_MAX,
                                     .name_length = 3,
                                     .name = "run",
                                     .list_kind = TN_RPC_LIST,
                                     .item_count = 1,
                                     .tensor_kind = TN_RPC_TENSOR,
                                     .dtype = TN_BOOL,
                                     .ndim = 2,
                                     .sizes = {2, 3},
                                     .string_kind = TN_RPC_STRING,
                                     .string_length = 2,
                                     .string = "hi",
                                     .rref_kind = TN_RPC_RREF,
                                     .rref_id = UINT64_MAX};

static void send_frame(struct stranger stranger, const void *bytes, size_t count, int flags) {
    zmq_send(stranger.socket, bytes, count, flags | ZMQ_DONTWAIT);
}

/* Gives how many it sent. */
static int send_malformed(struct stranger stranger) {
    struct request bad[22];
    for (int i = 0; i < COUNT_OF(bad); i++)
        bad[i] = sound;
    bad[0].magic[3] = 2;
    bad[1].kind = 9;
    bad[2].flags = 1; /* which promises a reference first */
    bad[3].sender = 2;
    bad[4].count = 2;
    bad[5].count = UINT32_MAX;
    bad[6].name_length = UINT32_MAX;
    bad[7].name[3] = 's';
    bad[8].item_count = 2;
    bad[9].item_count = UINT32_MAX;
    bad[10].dtype = 13;
    bad[11].tensor_flags = 1;  /* a number with dimensions */
    bad[12].tensor_flags = 2;  /* bools with a gradient */
    bad[13].tensor_flags = 8;  /* channels-last in two dimensions */
    bad[14].tensor_flags = 16; /* a frame that is not there */
    bad[15].ndim = 17;
    bad[16].sizes[0] = bad[16].sizes[1] = -1;
    bad[17].sizes[0] = INT64_MAX;
    bad[18].elements[5] = 2;
    bad[19].string[0] = '\0';
    bad[20].rref_kind = TN_RPC_OBJECT;
    bad[21].owner = 2;
    for (int i = 0; i < COUNT_OF(bad); i++)
        send_frame(stranger, &bad[i], sizeof sound, 0);
    for (size_t length = 0; length < sizeof sound; length++)
        send_frame(stranger, &sound, length, 0);
    send_frame(stranger, &sound, sizeof sound, ZMQ_SNDMORE);
    send_frame(stranger, "spare", 5, 0);
    return COUNT_OF(bad) + (int)sizeof sound + 1;
}

static const char *pester(tn_rpc *rpc, struct stranger stranger) {
    int malformed = send_malformed(stranger);
    send_frame(stranger, &sound, sizeof sound, 0);
    REQUIRE_SOON(runs == 1);
    REQUIRE(test_stats(rpc).refused_messages == malformed);

    /* Each of these has a few random bytes among its values. It is either refused or run. */
    enum { MUTANTS = 2000, VALUES_AT = offsetof(struct request, list_kind) };
    uint64_t random = 1;
    for (int i = 0; i < MUTANTS; i++) {
        struct request mutant = sound;
        for (uint32_t changes = 1 + test_random(&random) % 3; changes > 0; changes--) {
            size_t at = VALUES_AT + test_random(&random) % (sizeof mutant - VALUES_AT);
            ((uint8_t *)&mutant)[at] = (uint8_t)(test_random(&random) % (i % 2 ? 256 : 8));
        }
        send_frame(stranger, &mutant, sizeof mutant, 0);
    }
    REQUIRE_SOON(runs + test_stats(rpc).refused_messages == 1 + malformed + MUTANTS);
    return require_service(rpc);
}

BODY(receive_malformed_messages) {
    struct stranger stranger = stranger_connect(rpc, NULL);
    const char *problem = pester(rpc, stranger);
    stranger_leave(stranger);
    return problem;
}

TEST(a_malformed_message_is_refused_and_the_worker_serves_on) {
    caps_begin(3, 100 << 20);
    const char *problem = run((test_workers){.first = receive_malformed_messages});
    caps_end();
    EXPECT_NO_PROBLEM(problem);
}

BODY(call_unknown_functions) {
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker0", "tn_seed", TN_RPC_VALUES(tn_int(0))), TN_ERROR_NOT_FOUND,
                  "\"tn_seed\" failed on worker0: it has no function of that name");
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker0", "tensor.rref.fetch", TN_RPC_VALUES(tn_int(0))), TN_ERROR_ARGUMENT,
                  "not a remote reference");
    REQUIRE(test_stats(rpc).refused_calls == 1);
    return require_service(rpc);
}

TEST(an_unknown_function_is_refused_and_the_worker_serves_on) {
    EXPECT_NO_PROBLEM(run((test_workers){.first = call_unknown_functions}));
}

/* ---- Secrets ---- */

static void use_secret(tn_rpc_options *options, void *store) {
    options->secret = secret;
    if (options->rank == 0)
        *(tn_store **)store = options->store;
}

BODY(receive_strangers) {
    /* The store is open to all, and a card ends with a public key and a seal. */
    tn_tensor *card = tn_store_get(*(tn_store **)data, "rpc/card/1/0");
    REQUIRE(tn_numel(card) > 64 && !memmem(tn_data_ptr(card), (size_t)tn_numel(card), secret, strlen(secret)));
    struct stranger keyless = stranger_connect(rpc, NULL);
    struct stranger keyed = stranger_connect(rpc, (uint8_t *)tn_data_ptr(card) + tn_numel(card) - 64);
    send_frame(keyless, &sound, sizeof sound, 0);
    send_frame(keyed, &sound, sizeof sound, 0);
    for (int turns = 0; test_stats(rpc).refused_connections == 0 && test_keep_waiting(&turns);)
        continue;
    const char *problem = require_service(rpc);
    stranger_leave(keyless);
    stranger_leave(keyed);
    REQUIRE(test_stats(rpc).refused_connections == 1 && test_stats(rpc).refused_messages == 0);
    return problem;
}

TEST(a_wrong_key_is_refused_and_the_worker_serves_on) {
    tn_store *store = NULL;
    EXPECT_NO_PROBLEM(run((test_workers){.configure = use_secret, .first = receive_strangers, .data = &store}));
    EXPECT(runs == 0);
}

static const char *start_with_other_secrets(int rank, void *store) {
    const char *const others[] = {"another secret, as long", NULL};
    for (int i = 0; i < COUNT_OF(others); i++) {
        tn_rpc_options options = tn_rpc_defaults();
        options.store = store;
        options.rank = rank;
        options.world_size = 2;
        options.secret = rank == 0 ? secret : others[i];
        tn_rpc *rpc = tn_rpc_new(&options);
        REQUIRE_ERROR(tn_rpc_start(rpc, NULL), TN_ERROR_PEER, "do not have the same secret");
        tn_free(rpc);
    }
    return NULL;
}

TEST(workers_with_different_secrets_do_not_meet) {
    unsetenv("TN_RPC_SECRET");
    EXPECT_NO_PROBLEM(test_on_threads(2, start_with_other_secrets, tn_tcp_store("127.0.0.1", 0, true, 60)));
}

static bool listens_on_loopback(int port) {
    char line[256], wanted[64];
    snprintf(wanted, sizeof wanted, " 0100007F:%04X 00000000:0000 0A", port);
    FILE *sockets = fopen("/proc/net/tcp", "r");
    EXPECT(sockets);
    bool found = false;
    while (!found && fgets(line, sizeof line, sockets))
        found = strstr(line, wanted);
    fclose(sockets);
    return found;
}

TEST(without_a_secret_a_worker_stays_on_loopback) {
    unsetenv("TN_RPC_SECRET");
    unsetenv("TN_RPC_TRUSTED_NETWORK");
    tn_rpc_options options = tn_rpc_defaults();
    options.init_method = "tcp://127.0.0.1:0?rank=0&world_size=1";
    EXPECT(listens_on_loopback(tn_rpc_port(tn_rpc_new(&options))));
    /* With no public endpoint, this address is refused even where it is allowed, so nothing ever listens on it. */
    options.address = "0.0.0.0";
    EXPECT_ERROR(tn_rpc_new(&options), TN_ERROR_ARGUMENT, "give it a secret, or set trusted_network");
    options.trusted_network = true;
    EXPECT_ERROR(tn_rpc_new(&options), TN_ERROR_ARGUMENT, "needs a public_endpoint");
    options.address = "localhost";
    EXPECT_ERROR(tn_rpc_new(&options), TN_ERROR_ARGUMENT, "not a numeric address");
    options.address = NULL;
    options.secret = "short";
    EXPECT_ERROR(tn_rpc_new(&options), TN_ERROR_ARGUMENT, "at least 16 bytes");
}

/* ---- Limits ---- */

static void be_small(tn_rpc_options *options, void *limit_bytes) {
    options->threads = 1;
    if (options->rank == 0)
        options->max_message_bytes = 4096;
    else if (limit_bytes)
        options->max_queued_bytes = 1500;
    else
        options->max_queued_calls = 2;
}

static tn_rpc_values *bytes_of(int64_t count) {
    return TN_RPC_VALUES(tn_zeros(TN_DIMS(count), TN_UINT8, tn_cpu()));
}

BODY(send_too_much) {
    REQUIRE_OK(tn_rpc_sync(rpc, "worker1", "echo", bytes_of(4000)));
    REQUIRE_ERROR(tn_rpc_async(rpc, "worker0", "run", bytes_of(4090)), TN_ERROR_ARGUMENT, "at most 4096 bytes");
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "echo", bytes_of(5000)), TN_ERROR_ARGUMENT,
                  "failed on worker1: cannot send the results to worker0: a message to it holds at most 4096 bytes");
    tn_list *many = TN_LIST(NULL);
    while (tn_list_size(many) < TN_RPC_MAX_VALUES && !tn_error())
        tn_list_extend(many, many);
    REQUIRE_ERROR(tn_rpc_async(rpc, "worker1", "run", TN_RPC_VALUES(many)), TN_ERROR_ARGUMENT, "1048576 values");

    /* A sender that ignores the limit: the request is sound, but its tensor's frame takes it past. */
    enum { ELEMENTS = 4090, AT = offsetof(struct request, elements) };
    static const uint8_t elements[ELEMENTS];
    struct request request = sound;
    request.count = 1;
    request.tensor_flags = 16;
    struct stranger stranger = stranger_connect(rpc, NULL);
    for (int64_t count = ELEMENTS; count > 0; count -= ELEMENTS / 2) {
        request.sizes[0] = 1;
        request.sizes[1] = count;
        send_frame(stranger, &request, AT, ZMQ_SNDMORE);
        send_frame(stranger, elements, (size_t)count, 0);
    }
    for (int turns = 0; runs == 0 && test_keep_waiting(&turns);)
        continue;
    stranger_leave(stranger);
    REQUIRE(runs == 1 && test_stats(rpc).refused_messages == 1);
    return NULL;
}

TEST(a_message_has_a_limit_at_both_ends) {
    caps_begin(2, 100 << 20);
    const char *problem = run((test_workers){.configure = be_small, .first = send_too_much});
    caps_end();
    EXPECT_NO_PROBLEM(problem);
}

BODY(send_many_values) {
    enum { COUNT = 50000 };
    tn_list *named = tn_list_new();
    tn_rpc_values *values = TN_RPC_VALUES(named);
    for (int i = 0; i < COUNT; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        tn_list_append_named(named, name, NULL);
        tn_rpc_values_append(values, tn_int(i));
    }
    tn_rpc_values *echoed = tn_rpc_sync(rpc, "worker1", "echo", values);
    REQUIRE(tn_list_index(tn_rpc_get_list(echoed, 0), "49999") == COUNT - 1 && tn_rpc_get_int(echoed, -1) == COUNT - 1);
    return NULL;
}

TEST(the_cost_of_a_message_is_linear_in_its_values) {
    caps_begin(3, 200 << 20);
    const char *problem = run((test_workers){.first = send_many_values});
    caps_end();
    EXPECT_NO_PROBLEM(problem);
}

BODY(fill_the_queue) {
    tn_future *futures[] = {tn_rpc_async(rpc, "worker1", "block", NULL), NULL, NULL};
    REQUIRE_SOON(test_blocked_calls == 1);
    futures[1] = tn_rpc_async(rpc, "worker1", "run", bytes_of(1000));
    futures[2] = tn_rpc_async(rpc, "worker1", "run", bytes_of(1000));
    tn_scope scope = tn_scope_begin();
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "run", TN_RPC_VALUES(tn_rref_new(rpc, NULL))), TN_ERROR_STATE,
                  "failed on worker1: its queue is full, with 2 calls");
    tn_scope_end(scope);
    REQUIRE_SOON(test_stats(rpc).owned_values == 0);
    test_gate_is_open = true;
    REQUIRE_OK(tn_future_wait(tn_future_collect_all(futures, COUNT_OF(futures))));
    REQUIRE_OK(tn_rpc_sync(rpc, "worker1", "run", NULL));
    REQUIRE(runs == 3);
    return NULL;
}

TEST_LOOP(a_full_queue_refuses_calls_until_it_drains, 2) {
    EXPECT_NO_PROBLEM(run((test_workers){.configure = be_small, .first = fill_the_queue, .data = _i ? &_i : NULL}));
}

static atomic_int postponed;

static tn_future *postpone(tn_rpc *rpc UNUSED, tn_rpc_values *args UNUSED, void *later) {
    postponed++;
    return tn_ref((tn_future *)later);
}

static void allow_two_postponed(tn_rpc_options *options, void *later UNUSED) {
    options->max_queued_calls = 2;
    options->threads = 1;
}

static void register_postpone(tn_rpc *rpc, void *later) {
    register_usual(rpc, NULL);
    tn_rpc_register_deferred(rpc, "postpone", postpone, later, NULL);
}

static const char *postpone_too_many(tn_rpc *rpc, void *later) {
    tn_future *futures[2];
    for (int i = 0; i < 2; i++) {
        futures[i] = tn_rpc_async(rpc, "worker1", "postpone", NULL);
        /* With one thread, this answer shows that the call before it has returned. */
        REQUIRE_SOON(postponed == i + 1);
        REQUIRE_OK(tn_rpc_sync(rpc, "worker1", "echo", NULL));
    }
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "postpone", NULL), TN_ERROR_STATE, "2 deferred calls yet to answer");
    tn_future_set_result(later, NULL);
    REQUIRE_OK(tn_future_wait(tn_future_collect_all(futures, 2)));
    REQUIRE_OK(tn_rpc_sync(rpc, "worker1", "postpone", NULL));
    return NULL;
}

TEST(deferred_calls_have_a_limit_too) {
    EXPECT_NO_PROBLEM(test_on_workers((test_workers){.count = 2,
                                                     .configure = allow_two_postponed,
                                                     .prepare = register_postpone,
                                                     .first = postpone_too_many,
                                                     .data = tn_future_new()}));
}
