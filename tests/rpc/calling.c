/* Calls of each kind, their errors and their deadlines. */
#include "rpc/functions.h"

#include <pthread.h>
#include <tensor/object.h>

BODY(add_on_everyone) {
    int rank = tn_rpc_rank(rpc);
    REQUIRE(tn_rpc_world_size(rpc) == 3 && tn_rpc_worker_rank(rpc, tn_rpc_name(rpc)) == rank);
    for (int other = 0; other < 3; other++) {
        const char *to = tn_rpc_worker_name(rpc, other);
        tn_rpc_values *args = TN_RPC_VALUES(VECTOR(1, 2), tn_int(rank));
        tn_tensor *sum = VECTOR(1 + rank, 2 + rank);
        REQUIRE_EQUAL(first_tensor(tn_rpc_sync(rpc, to, "add", args)), sum);
        REQUIRE_EQUAL(first_tensor(tn_future_wait(tn_rpc_async(rpc, to, "add", args))), sum);
        REQUIRE_EQUAL(first_tensor(tn_rref_to_here(tn_rpc_remote(rpc, to, "add", args))), sum);
    }
    return NULL;
}

TEST_LOOP(every_worker_calls_every_worker, 3) {
    EXPECT_NO_PROBLEM(test_on_workers((test_workers){
        .count = 3, .prepare = register_usual, .every = add_on_everyone, .processes = _i == 1, .disorder = _i == 2}));
}

FUNCTION(return_a_tensor) {
    return (tn_rpc_values *)tn_int(1);
}

FUNCTION(return_a_module) {
    return TN_RPC_VALUES(tn_nn_linear(1, 1, false));
}

DEFERRED(forget) {
    return tn_future_new();
}

static void register_faulty(tn_rpc *rpc, void *data) {
    register_usual(rpc, data);
    tn_rpc_register(rpc, "tensor", return_a_tensor, NULL, NULL);
    tn_rpc_register(rpc, "module", return_a_module, NULL, NULL);
    tn_rpc_register_deferred(rpc, "forget", forget, NULL, NULL);
}

BODY(meet_errors) {
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "fail", NULL), TN_ERROR_USER,
                  "rpc: \"fail\" failed on worker1: it went wrong");
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "add", TN_RPC_VALUES(VECTOR(1, 2), VECTOR(1, 2, 3))), TN_ERROR_SHAPE,
                  "worker1: add: ");
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "add", NULL), TN_ERROR_INDEX, "out of range for 0 values");
    tn_rpc_values *onward = TN_RPC_VALUES(tn_rpc_string("worker2"), tn_rpc_string("fail"));
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "pass", onward), TN_ERROR_USER,
                  "\"pass\" failed on worker1: rpc: \"fail\" failed on worker2: it went wrong");
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "tensor", NULL), TN_ERROR_HANDLE, "worker1: the function's result");
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "module", NULL), TN_ERROR_ARGUMENT, "worker1: cannot send the results");
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "forget", NULL), TN_ERROR_STATE, "freed before it was completed");
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "pass", NULL), TN_ERROR_INDEX, "\"pass\" failed on worker1");
    REQUIRE_ERROR(tn_rpc_async(rpc, "worker9", "echo", NULL), TN_ERROR_NOT_FOUND, "no worker is named \"worker9\"");
    REQUIRE_ERROR(tn_rpc_remote(rpc, "worker1", NULL, NULL), TN_ERROR_ARGUMENT, "needs a name");
    tn_rpc_call_options negative = within(-1);
    REQUIRE_ERROR(tn_rpc_sync_with(rpc, "worker1", "echo", NULL, &negative), TN_ERROR_ARGUMENT, "timeout");
    REQUIRE_OK(tn_rpc_sync(rpc, "worker1", "echo", NULL));
    return NULL;
}

TEST(an_error_arrives_with_its_workers_name) {
    EXPECT_NO_PROBLEM(test_on_workers((test_workers){.count = 3, .prepare = register_faulty, .first = meet_errors}));
}

BODY(fail_far_away) {
    tn_rpc_values *route = tn_rpc_values_new();
    for (int hop = 0; hop < 50; hop++) {
        tn_rpc_values_append(route, tn_rpc_string(tn_rpc_worker_name(rpc, hop % 2)));
        tn_rpc_values_append(route, tn_rpc_string(hop < 49 ? "pass" : "fail"));
    }
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "pass", route), TN_ERROR_USER,
                  "\"fail\" failed on worker1: it went wrong");
    return NULL;
}

TEST(an_error_keeps_its_cause_through_any_number_of_calls) {
    EXPECT_NO_PROBLEM(test_with_usual(2, fail_far_away));
}

BODY(miss_deadlines) {
    tn_rpc_call_options soon = within(0.02), endless = within(INFINITY);
    tn_future *patient = tn_rpc_async_with(rpc, "worker1", "block", TN_RPC_VALUES(tn_int(4)), &endless);
    REQUIRE_ERROR(tn_rpc_sync_with(rpc, "worker1", "never", NULL, &soon), TN_ERROR_TIMEOUT,
                  "worker1 did not answer \"never\" within 0.02 s");

    /* The answer that comes too late holds a reference, which must still be let go. */
    tn_scope scope = tn_scope_begin();
    REQUIRE_ERROR(tn_rpc_sync_with(rpc, "worker1", "block", TN_RPC_VALUES(tn_rref_new(rpc, NULL)), &soon),
                  TN_ERROR_TIMEOUT, "block");
    tn_scope_end(scope);
    REQUIRE(!tn_future_done(patient) && test_stats(rpc).pending_calls == 1 && test_stats(rpc).owned_values == 1);
    test_gate_is_open = true;
    REQUIRE(tn_rpc_get_int(tn_future_wait(patient), 0) == 4);
    REQUIRE_SOON(test_stats(rpc).owned_values == 0);
    return NULL;
}

TEST(each_call_has_its_own_deadline) {
    EXPECT_NO_PROBLEM(test_with_usual(2, miss_deadlines));
}

/* ---- Answering later ---- */

enum { BATCH = 20 };

struct batch {
    pthread_mutex_t lock;
    tn_future *full;
    int64_t count, sum;
};

DEFERRED(join_batch) {
    struct batch *batch = data;
    pthread_mutex_lock(&batch->lock);
    int64_t sum = batch->sum += tn_rpc_get_int(args, 0), count = ++batch->count;
    pthread_mutex_unlock(&batch->lock);
    if (count == BATCH)
        tn_future_set_result(batch->full, TN_RPC_VALUES(tn_int(sum)));
    return batch->full;
}

static void use_one_thread(tn_rpc_options *options, void *data UNUSED) {
    options->threads = 1;
}

static void register_batch(tn_rpc *rpc, void *data) {
    register_usual(rpc, data);
    tn_rpc_register_deferred(rpc, "join", join_batch, data, NULL);
}

BODY(fill_a_batch) {
    tn_future *futures[BATCH];
    for (int i = 0; i < BATCH; i++)
        futures[i] = tn_rpc_async(rpc, "worker1", "join", TN_RPC_VALUES(tn_int(i)));
    tn_rpc_values *sums = tn_future_wait(tn_future_collect_all(futures, BATCH));
    for (int i = 0; i < BATCH; i++)
        REQUIRE(tn_rpc_get_int(sums, i) == BATCH * (BATCH - 1) / 2);

    /* The only thread of worker1 waits for an answer, which needs no other. */
    tn_rpc_values *back = TN_RPC_VALUES(tn_rpc_string("worker0"), tn_rpc_string("echo"), tn_int(6));
    REQUIRE(tn_rpc_get_int(tn_rpc_sync(rpc, "worker1", "forward", back), 0) == 6);
    return NULL;
}

TEST(one_thread_holds_many_deferred_calls) {
    struct batch batch = {.lock = PTHREAD_MUTEX_INITIALIZER, .full = tn_future_new()};
    EXPECT_NO_PROBLEM(test_on_workers((test_workers){
        .count = 2, .configure = use_one_thread, .prepare = register_batch, .first = fill_a_batch, .data = &batch}));
}

CALLBACK(add_ten_on_worker1) {
    return tn_rpc_sync(data, "worker1", "add", TN_RPC_VALUES(first_tensor(tn_future_wait(done)), tn_int(10)));
}

BODY(chain_calls) {
    tn_future *future = tn_rpc_async(rpc, "worker1", "block", TN_RPC_VALUES(tn_int(1)));
    for (int i = 0; i < 3; i++)
        future = tn_future_then(future, add_ten_on_worker1, rpc, NULL);
    test_gate_is_open = true;
    REQUIRE(tn_rpc_get_int(tn_future_wait(future), 0) == 31);
    return NULL;
}

TEST(a_callback_may_wait_for_another_call) {
    EXPECT_NO_PROBLEM(test_with_usual(2, chain_calls));
}

/* It waits for a future that follows a call to the named function of worker0. The bound only ends a test that fails. */
FUNCTION(gather) {
    tn_rpc_call_options options = within(tn_rpc_get_float(args, 1));
    tn_future *call = tn_rpc_async_with(rpc, "worker0", tn_rpc_get_string(args, 0), TN_RPC_VALUES(tn_int(1)), &options);
    tn_future *gathered = tn_future_collect_all(&call, 1);
    test_gate_is_open = true;
    return tn_future_wait_for(gathered, 30);
}

static void register_gather(tn_rpc *rpc, void *data) {
    register_usual(rpc, data);
    tn_rpc_register(rpc, "gather", gather, NULL, NULL);
}

BODY(gather_on_worker1) {
    tn_rpc_values *answered = TN_RPC_VALUES(tn_rpc_string("block"), tn_float(0));
    REQUIRE_EQUAL(first_tensor(tn_rpc_sync(rpc, "worker1", "gather", answered)), tn_int(1));
    tn_future *late[3];
    for (int i = 0; i < 3; i++)
        late[i] = tn_rpc_async(rpc, "worker1", "gather", TN_RPC_VALUES(tn_rpc_string("never"), tn_float(0.01)));
    for (int i = 0; i < 3; i++)
        REQUIRE_ERROR(tn_future_wait(late[i]), TN_ERROR_TIMEOUT, "did not answer \"never\"");
    return NULL;
}

TEST(callbacks_run_while_every_thread_waits_for_them) {
    test_close_gate();
    EXPECT_NO_PROBLEM(test_on_workers((test_workers){
        .count = 2, .configure = use_one_thread, .prepare = register_gather, .first = gather_on_worker1}));
}

/* ---- Threads and modes ---- */

BODY(call_in_bulk) {
    enum { CALLS = 300 };
    tn_future *futures[CALLS];
    for (int i = 0; i < CALLS; i++)
        futures[i] = tn_rpc_async(rpc, tn_rpc_worker_name(rpc, i % 4), "add", TN_RPC_VALUES(tn_int(i), tn_int(i)));
    for (int i = 0; i < CALLS; i++)
        REQUIRE(tn_rpc_get_int(tn_future_wait(futures[i]), 0) == 2 * i);
    return NULL;
}

TEST(answers_find_their_calls_in_any_order) {
    EXPECT_NO_PROBLEM(
        test_on_workers((test_workers){.count = 4, .prepare = register_usual, .every = call_in_bulk, .disorder = 7}));
}

FUNCTION(tell_modes) {
    tn_rpc_values *modes = TN_RPC_VALUES(tn_bool(tn_is_grad_enabled()), tn_int(tn_get_mode_tag()));
    tn_no_grad();
    return modes;
}

static void register_modes(tn_rpc *rpc, void *data UNUSED) {
    tn_rpc_register(rpc, "modes", tell_modes, NULL, NULL);
}

BODY(call_in_modes) {
    tn_no_grad();
    for (int i = 0; i < 2; i++) {
        tn_rpc_values *modes = tn_rpc_sync(rpc, "worker0", "modes", NULL);
        REQUIRE(tn_rpc_get_int(modes, 0) == 1 && tn_rpc_get_int(modes, 1) == 0);
    }
    return NULL;
}

TEST(a_function_starts_in_the_default_modes) {
    EXPECT_NO_PROBLEM(test_on_workers(
        (test_workers){.count = 1, .configure = use_one_thread, .prepare = register_modes, .first = call_in_modes}));
}
