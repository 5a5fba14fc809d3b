/* Remote references: using them, and when their values go. */
#include "rpc/functions.h"
#include "rpc/relay.h"

enum { VALUES = 40, WORKERS = 4, HOPS = 5 };

/* A tensor that notes when it is freed. The test counts, apart from the library, the references that it has. */
static struct watched {
    float number;
    atomic_int holders, made, freed;
} watched[VALUES];
static atomic_int freed_early, wrong_values;

static void note_free(void *data) {
    struct watched *value = data;
    freed_early += value->holders > 0;
    value->freed++;
}

FUNCTION(make) {
    struct watched *value = &watched[tn_rpc_get_int(args, 0)];
    value->made++;
    return TN_RPC_VALUES(tn_from_buffer(&value->number, TN_NO_DIMS, TN_FLOAT32, tn_cpu(), value, note_free));
}

FUNCTION(make_layer) {
    tn_module *layer = tn_nn_linear(2, 1, false);
    tn_no_grad();
    tn_copy_(tn_list_get(tn_module_parameters(layer), 0), MATRIX(1, 2, 3, 4));
    return TN_RPC_VALUES(layer);
}

FUNCTION(run_layer) {
    tn_module *layer = tn_rpc_get(tn_rref_local_value(tn_rpc_get_rref(args, 0)), 0);
    return TN_RPC_VALUES(tn_forward(layer, tn_rpc_get_tensor(args, 1)));
}

FUNCTION(fetch) {
    return tn_rref_to_here(tn_rpc_get_rref(args, 0));
}

FUNCTION(wrap) {
    return TN_RPC_VALUES(tn_rref_new(rpc, args));
}

/* ---- A random walk ---- */

CALLBACK(check_fetched) {
    const struct watched *value = data;
    wrong_values += tn_rpc_get_float(tn_future_wait(done), 0) != value->number;
    return NULL;
}

static void send_on(tn_rpc *rpc, tn_rref *rref, int64_t index, int64_t hops, uint64_t *random) {
    const char *to = tn_rpc_worker_name(rpc, (int)(test_random(random) % WORKERS));
    tn_rpc_values *args = TN_RPC_VALUES(rref, tn_int(index), tn_int(hops), tn_int(test_random(random)));
    watched[index].holders++;
    tn_rpc_async(rpc, to, "hop", args);
}

/* Passes a reference to up to two workers, and lets go without waiting. It may fetch the value, send it to a function
   that does not exist, or return it to a caller that is not listening. */
FUNCTION(hop) {
    tn_rref *rref = tn_rpc_get_rref(args, 0);
    int64_t index = tn_rpc_get_int(args, 1), hops = tn_rpc_get_int(args, 2);
    uint64_t random = (uint64_t)tn_rpc_get_int(args, 3);
    for (uint32_t copies = hops > 0 ? (test_random(&random) % 4 + 1) / 2 : 0; copies > 0; copies--)
        send_on(rpc, rref, index, hops - 1, &random);
    uint32_t choice = test_random(&random) % 6;
    if (choice < 2)
        tn_future_then(tn_rref_to_here_async(rref, NULL), check_fetched, &watched[index], NULL);
    if (choice == 2)
        tn_rpc_async(rpc, "worker0", "absent", args);
    wrong_values += tn_error() != NULL;
    watched[index].holders--;
    return choice == 3 ? TN_RPC_VALUES(rref) : NULL;
}

static void prepare(tn_rpc *rpc, void *data) {
    register_usual(rpc, data);
    tn_rpc_register(rpc, "make", make, NULL, NULL);
    tn_rpc_register(rpc, "make_layer", make_layer, NULL, NULL);
    tn_rpc_register(rpc, "run_layer", run_layer, NULL, NULL);
    tn_rpc_register(rpc, "fetch", fetch, NULL, NULL);
    tn_rpc_register(rpc, "wrap", wrap, NULL, NULL);
    tn_rpc_register(rpc, "hop", hop, NULL, NULL);
}

static const char *run(test_workers job) {
    memset(watched, 0, sizeof watched);
    for (int i = 0; i < VALUES; i++)
        watched[i].number = (float)i;
    freed_early = wrong_values = 0;
    test_close_gate();
    job.prepare = prepare;
    return test_on_workers(job);
}

BODY(scatter_references) {
    uint64_t random = *(uint64_t *)data * WORKERS + (uint64_t)tn_rpc_rank(rpc);
    for (int i = tn_rpc_rank(rpc); i < VALUES; i += WORKERS) {
        tn_scope scope = tn_scope_begin();
        tn_rpc_values *args = TN_RPC_VALUES(tn_int(i));
        uint32_t owner = test_random(&random) % (WORKERS + 1);
        watched[i].holders = 1;
        tn_rref *rref = owner < WORKERS ? tn_rpc_remote(rpc, tn_rpc_worker_name(rpc, (int)owner), "make", args)
                                        : tn_rref_new(rpc, make(rpc, args, NULL));
        for (uint32_t copies = test_random(&random) % 4; copies > 0; copies--)
            send_on(rpc, rref, i, HOPS, &random);
        watched[i].holders--;
        tn_scope_end(scope);
    }
    /* A shutdown would free them all anyway, so this comes before. */
    for (int i = 0; i < VALUES; i++)
        REQUIRE_SOON(freed_early || watched[i].freed == 1);
    REQUIRE_SOON(freed_early || (test_stats(rpc).owned_values == 0 && test_stats(rpc).held_references == 0));
    REQUIRE(freed_early == 0);
    return NULL;
}

TEST_LOOP(no_order_of_messages_frees_a_value_early_or_leaks_it, 6) {
    uint64_t seed = (uint64_t)_i + 1;
    int64_t overtakings = relay_overtakings();
    EXPECT_NO_PROBLEM(
        run((test_workers){.count = WORKERS, .every = scatter_references, .data = &seed, .disorder = seed}));
    EXPECT(freed_early == 0 && wrong_values == 0 && relay_overtakings() > overtakings + VALUES);
    for (int i = 0; i < VALUES; i++)
        EXPECT(watched[i].made == 1 && watched[i].freed == 1 && watched[i].holders == 0);
}

/* ---- Using them ---- */

BODY(use_references) {
    tn_rref *layer = tn_rpc_remote(rpc, "worker1", "make_layer", NULL);
    REQUIRE(!tn_rref_is_owner(layer) && strcmp(tn_rref_owner(layer), "worker1") == 0);
    tn_rref *output =
        tn_rpc_remote(tn_rref_rpc(layer), tn_rref_owner(layer), "run_layer", TN_RPC_VALUES(layer, VECTOR(1, 2)));
    REQUIRE_EQUAL(first_tensor(tn_rpc_sync(rpc, "worker2", "fetch", TN_RPC_VALUES(output))), VECTOR(11));
    REQUIRE(tn_rpc_values_size(tn_future_wait(tn_rref_ready(layer, NULL))) == 0);
    REQUIRE_ERROR(tn_rref_to_here(layer), TN_ERROR_ARGUMENT, "failed on worker1: cannot send the results");
    REQUIRE_ERROR(tn_rref_local_value(layer), TN_ERROR_ARGUMENT, "the value is on worker1, and this is worker0");

    tn_tensor *x = VECTOR(5);
    tn_rref *own = tn_rref_new(rpc, TN_RPC_VALUES(x));
    tn_rref *back = tn_rpc_get_rref(tn_rpc_sync(rpc, "worker2", "echo", TN_RPC_VALUES(own)), 0);
    REQUIRE(tn_rref_is_owner(back) && tn_rref_id(back) == tn_rref_id(own) && tn_rref_id(own) != tn_rref_id(layer));
    REQUIRE(tn_tensor_id(first_tensor(tn_rref_local_value(back))) == tn_tensor_id(x));
    REQUIRE(tn_tensor_id(first_tensor(tn_future_wait(tn_rref_to_here_async(back, NULL)))) == tn_tensor_id(x));
    return NULL;
}

TEST_LOOP(a_value_is_used_on_its_owner_and_fetched_by_a_third, 2) {
    EXPECT_NO_PROBLEM(run((test_workers){.count = 3, .first = use_references, .disorder = (uint64_t)_i}));
}

BODY(let_go_in_turn) {
    tn_scope scope = tn_scope_begin();
    tn_rref *inner = tn_rpc_remote(rpc, "worker1", "make", TN_RPC_VALUES(tn_int(3)));
    tn_rref *outer = tn_rpc_get_rref(tn_rpc_sync(rpc, "worker2", "wrap", TN_RPC_VALUES(inner)), 0);
    outer = tn_scope_end_with(scope, outer);
    REQUIRE_SOON(test_stats(rpc).held_references == 1);

    /* Now only a value on worker2 refers to the one on worker1. */
    scope = tn_scope_begin();
    REQUIRE(tn_rpc_get_int(tn_rref_to_here(tn_rpc_get_rref(tn_rref_to_here(outer), 0)), 0) == 3);
    tn_scope_end(scope);
    REQUIRE(watched[3].freed == 0);
    tn_free(outer);
    REQUIRE_SOON(watched[3].freed == 1);
    return NULL;
}

TEST(a_value_can_hold_references) {
    EXPECT_NO_PROBLEM(run((test_workers){.count = 3, .first = let_go_in_turn}));
}

BODY(free_a_long_chain) {
    tn_rref *last = tn_rref_new(rpc, NULL);
    for (int i = 0; i < 20000; i++) {
        tn_rpc_values *link = TN_RPC_VALUES(last);
        tn_free(last);
        last = tn_rref_new(rpc, link);
        tn_free(link);
    }
    REQUIRE(test_stats(rpc).owned_values == 20001);
    tn_free(last);
    REQUIRE_SOON(test_stats(rpc).owned_values == 0);
    return NULL;
}

TEST(a_chain_of_references_is_freed_without_recursion) {
    EXPECT_NO_PROBLEM(run((test_workers){.count = 1, .first = free_a_long_chain}));
}

/* Each echo gives a reference that is two generations on. They are let go from both ends, towards the middle. */
BODY(hold_many_generations) {
    enum { ECHOES = 300 };
    tn_rref *held[ECHOES + 1] = {tn_rpc_remote(rpc, "worker1", "make", TN_RPC_VALUES(tn_int(3)))};
    for (int i = 0; i < ECHOES; i++) {
        tn_scope scope = tn_scope_begin();
        tn_rpc_values *answer = tn_rpc_sync(rpc, "worker1", "echo", TN_RPC_VALUES(held[i]));
        held[i + 1] = tn_scope_end_with(scope, tn_rpc_get_rref(answer, 0));
    }
    for (int i = 0; i < ECHOES / 2; i++) {
        tn_free(held[i]);
        tn_free(held[ECHOES - i]);
    }
    tn_scope scope = tn_scope_begin();
    REQUIRE(tn_rpc_get_int(tn_rref_to_here(held[ECHOES / 2]), 0) == 3 && watched[3].freed == 0);
    tn_scope_end(scope);
    tn_free(held[ECHOES / 2]);
    REQUIRE_SOON(watched[3].freed == 1);
    return NULL;
}

TEST(a_value_outlives_all_of_many_generations_of_references) {
    EXPECT_NO_PROBLEM(run((test_workers){.count = 2, .first = hold_many_generations}));
}

BODY(fail_to_make) {
    tn_rref *failed = tn_rpc_remote(rpc, "worker1", "fail", NULL), *absent = tn_rpc_remote(rpc, "worker1", "no", NULL);
    REQUIRE_ERROR(tn_rref_to_here(failed), TN_ERROR_USER, "\"fail\" failed on worker1: it went wrong");
    REQUIRE_ERROR(tn_future_wait(tn_rref_ready(failed, NULL)), TN_ERROR_USER, "it went wrong");
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker2", "fetch", TN_RPC_VALUES(absent)), TN_ERROR_NOT_FOUND,
                  "\"no\" failed on worker1: it has no function");

    tn_rpc_call_options soon = within(0.01);
    tn_rref *late = tn_rpc_remote_with(rpc, "worker1", "block", TN_RPC_VALUES(tn_int(8)), &soon);
    REQUIRE_SOON(test_stats(rpc).pending_calls == 0);
    tn_future *elsewhere = tn_rpc_async(rpc, "worker2", "fetch", TN_RPC_VALUES(late));
    test_gate_is_open = true;
    REQUIRE(tn_rpc_get_int(tn_future_wait(elsewhere), 0) == 8);
    REQUIRE_ERROR(tn_rref_to_here(late), TN_ERROR_TIMEOUT, "did not answer \"block\"");
    return NULL;
}

TEST(a_reference_carries_its_functions_error) {
    EXPECT_NO_PROBLEM(run((test_workers){.count = 3, .first = fail_to_make}));
}

BODY(wait_on_the_owner) {
    tn_rref *slow = tn_rpc_remote(rpc, "worker0", "block", TN_RPC_VALUES(tn_int(8)));
    tn_rpc_call_options soon = within(0.01);
    tn_future *patient = tn_rref_to_here_async(slow, NULL);
    tn_future *hasty[] = {tn_rref_ready(slow, &soon), tn_rref_to_here_async(slow, &soon)};
    tn_future_wait_for(tn_future_collect_all(hasty, COUNT_OF(hasty)), 30);
    tn_error_clear();
    test_gate_is_open = true;
    for (int i = 0; i < COUNT_OF(hasty); i++)
        REQUIRE_ERROR(tn_future_wait(hasty[i]), TN_ERROR_TIMEOUT, "within 0.01 s");
    REQUIRE(tn_tensor_id(first_tensor(tn_future_wait(patient))) == tn_tensor_id(first_tensor(tn_rref_to_here(slow))));
    REQUIRE_OK(tn_future_wait(tn_rref_ready(slow, &soon)));
    return NULL;
}

TEST(the_owner_waits_for_its_value_under_a_deadline_too) {
    EXPECT_NO_PROBLEM(run((test_workers){.count = 1, .first = wait_on_the_owner}));
}

BODY(outlive_the_worker) {
    tn_rref *far = tn_rpc_remote(rpc, "worker1", "make", TN_RPC_VALUES(tn_int(0)));
    tn_rref *near = tn_rpc_remote(rpc, "worker0", "make", TN_RPC_VALUES(tn_int(1)));
    REQUIRE_OK(tn_rpc_shutdown(rpc));
    REQUIRE_SOON(watched[0].freed == 1 && watched[1].freed == 1);
    REQUIRE(strcmp(tn_rref_owner(far), "worker1") == 0);
    REQUIRE_ERROR(tn_rref_to_here(far), TN_ERROR_STATE, "has shut down");
    REQUIRE_ERROR(tn_rref_local_value(near), TN_ERROR_STATE, "has shut down");
    REQUIRE_ERROR(tn_rref_new(rpc, NULL), TN_ERROR_STATE, "has shut down");
    return NULL;
}

TEST(shutdown_frees_values_that_still_have_references) {
    EXPECT_NO_PROBLEM(run((test_workers){.count = 2, .first = outlive_the_worker}));
}
