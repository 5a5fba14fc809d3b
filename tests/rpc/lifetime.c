/* Starting and shutting down, and workers that die or freeze. */
#include "rpc/functions.h"

#include <pthread.h>
#include <signal.h>

static tn_rpc_options alone(void) {
    tn_rpc_options options = tn_rpc_defaults();
    options.init_method = "tcp://127.0.0.1:0?rank=0&world_size=1";
    return options;
}

FUNCTION(shut_down) {
    tn_rpc_shutdown(rpc);
    return NULL;
}

TEST(a_worker_has_three_phases) {
    int destroyed = 0;
    tn_rpc_options options = alone();
    tn_rpc *rpc = tn_rpc_new(&options);
    EXPECT(tn_rpc_rank(rpc) == 0 && tn_rpc_world_size(rpc) == 1 && tn_rpc_port(rpc) > 0);
    EXPECT_ERROR(tn_rpc_sync(rpc, "solo", "stop", NULL), TN_ERROR_STATE, "has not started");
    EXPECT_ERROR(tn_rpc_name(rpc), TN_ERROR_STATE, "has not started");
    EXPECT_OK(tn_rpc_start(rpc, "solo"));
    EXPECT_ERROR(tn_rpc_start(rpc, "solo"), TN_ERROR_STATE, "only once");
    EXPECT_ERROR(tn_rpc_worker_name(rpc, 1), TN_ERROR_INDEX, "no rank 1");
    EXPECT_OK(tn_rpc_register(rpc, "stop", shut_down, &destroyed, test_count_call));
    EXPECT_ERROR(tn_rpc_register(rpc, "stop", shut_down, &destroyed, test_count_call), TN_ERROR_ARGUMENT, "already");
    EXPECT_ERROR(tn_rpc_register(rpc, "tensor.stop", shut_down, NULL, NULL), TN_ERROR_ARGUMENT, "library's");
    EXPECT_ERROR(tn_rpc_register(rpc, "none", NULL, NULL, NULL), TN_ERROR_ARGUMENT, "is NULL");
    EXPECT_ERROR(tn_rpc_sync(rpc, "solo", "stop", NULL), TN_ERROR_STATE, "own threads");
    EXPECT(destroyed == 1 && tn_rpc_is_connected(rpc, "solo"));
    EXPECT_OK(tn_rpc_shutdown(rpc));
    EXPECT_OK(tn_rpc_shutdown(rpc));
    EXPECT(destroyed == 2 && !tn_rpc_is_connected(rpc, "solo") && strcmp(tn_rpc_name(rpc), "solo") == 0);
    EXPECT_ERROR(tn_rpc_async(rpc, "solo", "stop", NULL), TN_ERROR_STATE, "has shut down");
    EXPECT_ERROR(tn_rpc_register(rpc, "late", shut_down, NULL, NULL), TN_ERROR_STATE, "has shut down");
}

TEST(bad_options_are_named) {
    tn_rpc_options options = alone();
    options.threads = 0;
    EXPECT_FAILURE(tn_rpc_new(&options), NULL, TN_ERROR_ARGUMENT, "`threads` must be at least 1, but is 0");
    options = alone();
    options.peer_timeout = NAN;
    EXPECT_ERROR(tn_rpc_new(&options), TN_ERROR_ARGUMENT, "`peer_timeout` must be positive");
    options = alone();
    tn_rpc *first = tn_rpc_new(&options);
    options.port = tn_rpc_port(first);
    EXPECT_ERROR(tn_rpc_new(&options), TN_ERROR_IO, "cannot listen on tcp://127.0.0.1:");
    EXPECT_ERROR(tn_rpc_start(first, "two words"), TN_ERROR_ARGUMENT, "not \"two words\"");

    options = tn_rpc_defaults();
    options.store = tn_tcp_store("127.0.0.1", 0, true, 60);
    options.rank = options.world_size = 2;
    EXPECT_ERROR(tn_rpc_new(&options), TN_ERROR_ARGUMENT, "`rank` must be at most 1");
    options.rank = 0;
    options.start_timeout = 0.5;
    EXPECT_ERROR(tn_rpc_start(tn_rpc_new(&options), NULL), TN_ERROR_TIMEOUT, "did not start within 0.5 s");
}

static const char *start_twice(int rank, void *store) {
    tn_rpc_options options = tn_rpc_defaults();
    options.store = store;
    options.rank = rank;
    options.world_size = 2;
    tn_scope scope = tn_scope_begin();
    REQUIRE_ERROR(tn_rpc_start(tn_rpc_new(&options), "twin"), TN_ERROR_ARGUMENT, "two workers are named \"twin\"");
    tn_rpc *rpc = tn_rpc_new(&options);
    tn_rpc_start(rpc, rank ? "ant" : "bee");
    REQUIRE(tn_rpc_worker_rank(rpc, "ant") == 1);
    tn_rpc_shutdown(rpc);
    tn_scope_end(scope);
    return NULL;
}

TEST(names_are_unique_and_a_store_serves_again) {
    EXPECT_NO_PROBLEM(test_on_threads(2, start_twice, tn_tcp_store("127.0.0.1", 0, true, 60)));
}

/* ---- Shutting down ---- */

/* Answers at once, and leaves a call to the next worker behind. */
FUNCTION(ripple) {
    int64_t left = tn_rpc_get_int(args, 0);
    const char *next = tn_rpc_worker_name(rpc, (tn_rpc_rank(rpc) + 1) % tn_rpc_world_size(rpc));
    if (left > 0)
        tn_rpc_async(rpc, next, "ripple", TN_RPC_VALUES(tn_int(left - 1)));
    *(atomic_int *)data += !tn_error();
    return NULL;
}

static void register_ripple(tn_rpc *rpc, void *data) {
    tn_rpc_register(rpc, "ripple", ripple, data, NULL);
}

BODY(start_a_ripple) {
    REQUIRE_OK(tn_rpc_async(rpc, "worker1", "ripple", TN_RPC_VALUES(tn_int(29))));
    return NULL;
}

TEST_LOOP(shutdown_waits_for_calls_that_calls_made, 4) {
    atomic_int runs = 0;
    EXPECT_NO_PROBLEM(test_on_workers((test_workers){
        .count = 3, .prepare = register_ripple, .first = start_a_ripple, .data = &runs, .disorder = (uint64_t)_i}));
    EXPECT(runs == 30);
}

BODY(leave_at_once) {
    tn_rpc_call_options endless = within(INFINITY);
    if (tn_rpc_rank(rpc) == 1) {
        tn_rpc_values *back = TN_RPC_VALUES(tn_rpc_string("worker1"), tn_rpc_string("never"));
        tn_future *future = tn_rpc_async_with(rpc, "worker0", "forward", back, &endless);
        REQUIRE_ERROR(tn_future_wait(future), TN_ERROR_PEER, "worker0 is lost");
        return NULL;
    }
    /* One of its functions is waiting for a call too. */
    tn_future *future = tn_rpc_async_with(rpc, "worker1", "never", NULL, &endless);
    REQUIRE_SOON(test_stats(rpc).pending_calls == 2);
    int way = *(int *)data;
    if (way == 0)
        REQUIRE_OK(tn_rpc_shutdown_with(rpc, false, 0));
    if (way == 1)
        REQUIRE_ERROR(tn_rpc_shutdown_with(rpc, true, 0.01), TN_ERROR_TIMEOUT, "worker0 was not done within 0.01 s");
    if (way == 2) {
        tn_error_set(TN_ERROR_USER, "training went wrong");
        REQUIRE_ERROR(tn_rpc_shutdown(rpc), TN_ERROR_USER, "training went wrong");
    }
    REQUIRE_ERROR(tn_future_wait(future), TN_ERROR_STATE, "worker0 shut down before worker1 answered \"never\"");
    return NULL;
}

TEST_LOOP(an_immediate_shutdown_fails_calls_at_both_ends, 3) {
    EXPECT_NO_PROBLEM(
        test_on_workers((test_workers){.count = 2, .prepare = register_usual, .every = leave_at_once, .data = &_i}));
}

static void *leave_patiently(void *rpc) {
    tn_rpc_shutdown_with(rpc, true, 30);
    tn_error_clear();
    return NULL;
}

BODY(leave_from_two_threads) {
    tn_rpc_async(rpc, "worker0", "never", NULL);
    pthread_t other;
    REQUIRE(pthread_create(&other, NULL, leave_patiently, rpc) == 0);
    /* This lets the other thread be first, though the outcome is the same if it is not. */
    for (int turns = 0; turns < 20;)
        test_keep_waiting(&turns);
    tn_rpc_shutdown_with(rpc, true, 0.01);
    pthread_join(other, NULL);
    return test_take_error(TN_ERROR_TIMEOUT, "within 0.01 s");
}

TEST(a_second_shutdown_keeps_its_own_deadline) {
    EXPECT_NO_PROBLEM(test_with_usual(1, leave_from_two_threads));
}

static void note_destroyed(void *flag) {
    *(atomic_bool *)flag = true;
}

FUNCTION(free_worker) {
    tn_free(data);
    return NULL;
}

TEST(a_function_may_free_its_own_worker) {
    static atomic_bool destroyed;
    int64_t handles = tn_live_handles();
    tn_scope scope = tn_scope_begin();
    tn_rpc_options options = alone();
    tn_rpc *rpc = tn_rpc_new(&options);
    tn_rpc_register(rpc, "free", free_worker, rpc, NULL);
    tn_rpc_register(rpc, "other", free_worker, &destroyed, note_destroyed);
    tn_rpc_start(rpc, NULL);
    EXPECT_OK(tn_rpc_async(tn_rref_rpc(tn_rref_new(rpc, NULL)), "worker0", "free", NULL));
    for (int turns = 0; !destroyed;)
        EXPECT(test_keep_waiting(&turns));
    tn_scope_end(scope);
    for (int turns = 0; tn_live_handles() > handles;)
        EXPECT(test_keep_waiting(&turns));
}

/* ---- Casualties ---- */

FUNCTION(take_signal) {
    raise((int)tn_rpc_get_int(args, 0));
    return NULL;
}

static void register_signal(tn_rpc *rpc, void *data) {
    register_usual(rpc, data);
    tn_rpc_register(rpc, "signal", take_signal, NULL, NULL);
}

/* worker1 must have heard from worker2 before that is struck. */
static tn_rpc_values *call_through_worker1(tn_rpc *rpc) {
    return tn_rpc_sync(rpc, "worker1", "pass", TN_RPC_VALUES(tn_rpc_string("worker2"), tn_rpc_string("echo")));
}

static const char *require_life_goes_on(tn_rpc *rpc) {
    REQUIRE(!tn_rpc_is_connected(rpc, "worker2") && tn_rpc_is_connected(rpc, "worker1"));
    tn_future *future = tn_rpc_async(rpc, "worker2", "echo", NULL);
    REQUIRE(tn_future_done(future));
    REQUIRE_ERROR(tn_future_wait(future), TN_ERROR_PEER, "worker2 is lost");
    REQUIRE_ERROR(call_through_worker1(rpc), TN_ERROR_PEER,
                  "failed on worker1: rpc: \"echo\" failed, as worker2 is lost");
    REQUIRE(tn_rpc_get_int(tn_rpc_sync(rpc, "worker1", "add", TN_RPC_VALUES(tn_int(1), tn_int(2))), 0) == 3);
    return NULL;
}

BODY(kill_worker2) {
    REQUIRE_OK(call_through_worker1(rpc));
    tn_rref *rref = tn_rpc_remote(rpc, "worker2", "echo", NULL);
    tn_future *waiting = tn_rpc_async(rpc, "worker2", "never", NULL);
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker2", "signal", TN_RPC_VALUES(tn_int(SIGKILL))), TN_ERROR_PEER,
                  "\"signal\" failed, as worker2 is lost: its connection closed");
    REQUIRE_ERROR(tn_future_wait(waiting), TN_ERROR_PEER, "\"never\"");
    REQUIRE_ERROR(tn_rref_to_here(rref), TN_ERROR_PEER, "worker2 is lost");
    return require_life_goes_on(rpc);
}

TEST(a_killed_worker_fails_its_callers_and_the_others_shut_down) {
    EXPECT_NO_PROBLEM(test_on_workers((test_workers){
        .count = 3, .prepare = register_signal, .first = kill_worker2, .processes = true, .casualties = 1 << 2}));
}

static void be_impatient(tn_rpc_options *options, void *data UNUSED) {
    options->peer_timeout = 2.5;
    options->max_queued_bytes = 1 << 20;
}

BODY(freeze_worker2) {
    tn_rpc_values *large = TN_RPC_VALUES(tn_zeros(TN_DIMS(64 << 20), TN_UINT8, tn_cpu()));
    REQUIRE_OK(call_through_worker1(rpc));
    tn_rpc_call_options soon = within(0.2);
    tn_future *stopped = tn_rpc_async(rpc, "worker2", "signal", TN_RPC_VALUES(tn_int(SIGSTOP)));
    for (int turns = 0; tn_rpc_sync_with(rpc, "worker2", "echo", NULL, &soon);)
        REQUIRE(test_keep_waiting(&turns));
    REQUIRE_ERROR(NULL, TN_ERROR_TIMEOUT, "worker2 did not answer \"echo\" within 0.2 s");

    /* This is more than the connection can buffer, so it sticks half sent. */
    tn_future *stuck = tn_rpc_async(rpc, "worker2", "echo", large);
    REQUIRE_ERROR(tn_rpc_async(rpc, "worker2", "echo", NULL), TN_ERROR_STATE, "still to be sent to worker2");
    REQUIRE_ERROR(tn_future_wait(stuck), TN_ERROR_PEER, "worker2 is lost: it has been silent");
    REQUIRE_ERROR(tn_future_wait(stopped), TN_ERROR_PEER, "silent");
    return require_life_goes_on(rpc);
}

TEST(a_frozen_worker_fails_its_callers_and_the_others_shut_down) {
    EXPECT_NO_PROBLEM(test_on_workers((test_workers){.count = 3,
                                                     .configure = be_impatient,
                                                     .prepare = register_signal,
                                                     .first = freeze_worker2,
                                                     .processes = true,
                                                     .casualties = 1 << 2}));
}
