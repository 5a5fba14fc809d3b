/* Distributed autograd, against the same computation in one process. */
#include "rpc/training/models.h"

#include <signal.h>

static tn_tensor *call(tn_rpc *rpc, const char *to, const char *function, tn_rpc_values *args) {
    return tn_rpc_get_tensor(tn_rpc_sync(rpc, to, function, args), 0);
}

/* Runs a remote module on behalf of the caller, after writing to its argument. */
static tn_rpc_values *relay(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)rpc, (void)unused;
    tn_tensor *x = tn_rpc_get_tensor(args, 1);
    tn_mul_(x, tn_int(2));
    return TN_RPC_VALUES(tn_add(x, tn_forward(tn_remote_module(tn_rpc_get_rref(args, 0)), x)));
}

static tn_rpc_values *square_each(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)rpc, (void)unused;
    tn_rpc_values *results = tn_rpc_values_new();
    for (int64_t i = 0; i < tn_rpc_values_size(args); i++)
        tn_rpc_values_append(results, tn_mul(tn_rpc_get_tensor(args, i), tn_rpc_get_tensor(args, i)));
    return results;
}

static tn_rpc_values *fetch_and_negate(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)rpc, (void)unused;
    return TN_RPC_VALUES(tn_neg(tn_rpc_get_tensor(tn_rref_to_here(tn_rpc_get_rref(args, 0)), 0)));
}

/* Answers later, with what worker2 does. */
static tn_future *pass_on(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)unused;
    return tn_rpc_async(rpc, "worker2", "square", args);
}

static tn_tensor *fail_hook(tn_tensor *grad, void *dies) {
    (void)grad;
    if (dies)
        raise(SIGKILL);
    tn_error_set(TN_ERROR_USER, "the hook objects");
    return NULL;
}

static tn_rpc_values *fail_backward(tn_rpc *rpc, tn_rpc_values *args, void *dies) {
    (void)rpc;
    tn_tensor *y = tn_neg(tn_rpc_get_tensor(args, 0));
    tn_register_hook(y, fail_hook, dies, NULL);
    return TN_RPC_VALUES(y);
}

static void prepare(tn_rpc *rpc, void *data) {
    register_models(rpc, NULL);
    tn_rpc_register(rpc, "relay", relay, NULL, NULL);
    tn_rpc_register(rpc, "square", square_each, NULL, NULL);
    tn_rpc_register(rpc, "fetch_and_negate", fetch_and_negate, NULL, NULL);
    tn_rpc_register(rpc, "fail_backward", fail_backward, data, NULL);
    tn_rpc_register_deferred(rpc, "pass_on", pass_on, NULL, NULL);
}

static const char *on_three(const char *(*body)(tn_rpc *rpc, void *data), uint64_t disorder) {
    return test_on_workers((test_workers){.count = 3, .prepare = prepare, .first = body, .disorder = disorder});
}

static tn_tensor *count_gradient(tn_tensor *grad, void *counter) {
    (void)grad;
    ++*(_Atomic int *)counter;
    return NULL;
}

/* Every value is used twice, so a pass that ran a step for each gradient that came would run the first 3^rounds times.
 */
static const char *crosses_three_workers(tn_rpc *rpc, void *unused) {
    (void)unused;
    tn_module *remote[] = {remote_block(rpc, "worker1", 1), remote_block(rpc, "worker2", 2)};
    tn_module *local[] = {block(1), block(2)};
    tn_tensor *x = test_leaf(seeded(3, TN_DIMS(5, WIDTH))), *twin = test_leaf(seeded(3, TN_DIMS(5, WIDTH)));
    _Atomic int runs = 0;
    tn_register_hook(x, count_gradient, &runs, NULL);
    tn_scope step = tn_scope_begin();
    tn_rpc_autograd_begin(rpc);
    tn_tensor *y = x, *z = twin;
    for (int round = 0; round < 3; round++) {
        tn_tensor *far = call(rpc, "worker1", "relay", TN_RPC_VALUES(tn_remote_module_rref(remote[1]), y));
        y = tn_mul(tn_add(tn_forward(remote[0], y), y), tn_sin(far));
        tn_tensor *doubled = tn_mul(z, tn_int(2));
        z = tn_mul(tn_add(tn_forward(local[0], z), z), tn_sin(tn_add(doubled, tn_forward(local[1], doubled))));
    }
    REQUIRE_OK(tn_rpc_backward(rpc, tn_sum(y)));
    tn_backward(tn_sum(z));
    REQUIRE(runs == 1 && !tn_grad(x));
    REQUIRE_CLOSE(tn_rpc_grad(rpc, x), tn_grad(twin));
    for (int i = 0; i < 2; i++)
        REQUIRE_NO_PROBLEM(compare_gradients(remote[i], local[i]));
    REQUIRE(context_total(rpc) == 3);
    tn_scope_end(step);
    REQUIRE_SOON(context_total(rpc) == 0);
    return NULL;
}

TEST_LOOP(gradients_across_three_workers_match_one_process, 3) {
    EXPECT_NO_PROBLEM(on_three(crosses_three_workers, (uint64_t)_i));
}

static const char *leaves_results_unused(tn_rpc *rpc, void *unused) {
    (void)unused;
    tn_rpc_autograd_begin(rpc);
    tn_tensor *a = test_leaf(VECTOR(1, 2)), *b = test_leaf(VECTOR(3)), *shared = tn_neg(a);
    tn_rpc_sync(rpc, "worker2", "square", TN_RPC_VALUES(shared));
    tn_rpc_values *squares = tn_rpc_sync(rpc, "worker1", "square", TN_RPC_VALUES(b, VECTOR(5), shared));
    REQUIRE(!tn_requires_grad(tn_rpc_get_tensor(squares, 1)));
    /* What was sent is the value before this. */
    tn_mul_(shared, tn_int(10));
    REQUIRE_OK(tn_rpc_backward(rpc, tn_sum(tn_rpc_get_tensor(squares, 2))));
    REQUIRE_EQUAL(tn_rpc_grad(rpc, a), VECTOR(2, 4));
    REQUIRE(!tn_rpc_grad(rpc, b));
    REQUIRE_OK(tn_rpc_backward_with(rpc, TN_LIST(tn_rpc_get_tensor(squares, 0)), TN_LIST(VECTOR(0.5)), NULL));
    REQUIRE_EQUAL(tn_rpc_grad(rpc, b), VECTOR(3));
    REQUIRE_EQUAL(tn_rpc_grad(rpc, a), VECTOR(2, 4));
    return NULL;
}

TEST(unused_results_get_no_gradient_and_hold_nothing_up) {
    EXPECT_NO_PROBLEM(on_three(leaves_results_unused, 0));
}

static const char *takes_every_road(tn_rpc *rpc, void *unused) {
    (void)unused;
    tn_rpc_autograd_begin(rpc);
    tn_tensor *x = test_leaf(VECTOR(1, 2));
    tn_rref *square = tn_rpc_remote(rpc, "worker1", "square", TN_RPC_VALUES(x));
    tn_tensor *negated = call(rpc, "worker2", "fetch_and_negate", TN_RPC_VALUES(square));
    tn_tensor *fourth = call(rpc, "worker1", "pass_on", TN_RPC_VALUES(negated));
    tn_tensor *eighth = call(rpc, "worker0", "square", TN_RPC_VALUES(fourth));
    REQUIRE_OK(tn_rpc_backward(rpc, tn_sum(tn_add(eighth, tn_rpc_get_tensor(tn_rref_to_here(square), 0)))));
    REQUIRE_EQUAL(tn_rpc_grad(rpc, x), VECTOR(8 + 2, 8 * 128 + 4));
    return NULL;
}

TEST_LOOP(gradients_cross_references_late_answers_and_calls_to_oneself, 2) {
    EXPECT_NO_PROBLEM(on_three(takes_every_road, (uint64_t)_i));
}

static const char *passes_again(tn_rpc *rpc, void *unused) {
    (void)unused;
    tn_rpc_autograd_begin(rpc);
    tn_tensor *x = test_leaf(SCALAR(3));
    tn_tensor *cube = tn_mul(x, call(rpc, "worker1", "square", TN_RPC_VALUES(x)));
    tn_backward_options options = tn_backward_defaults();
    options.retain_graph = true;
    REQUIRE_OK(tn_rpc_backward_with(rpc, TN_LIST(cube), NULL, &options));
    options.create_graph = true;
    REQUIRE_OK(tn_rpc_backward_with(rpc, TN_LIST(cube), NULL, &options));
    tn_tensor *twice_the_slope = tn_clone(tn_rpc_grad(rpc, x));
    REQUIRE_EQUAL(twice_the_slope, SCALAR(54));
    REQUIRE_OK(tn_rpc_backward(rpc, twice_the_slope));
    REQUIRE_EQUAL(tn_rpc_grad(rpc, x), SCALAR(54 + 18));
    REQUIRE_ERROR(tn_rpc_backward(rpc, cube), TN_ERROR_AUTOGRAD, "retain_graph");
    return NULL;
}

TEST(passes_add_up_and_give_second_derivatives) {
    EXPECT_NO_PROBLEM(on_three(passes_again, 0));
}

static const char *train_alone(int thread, void *shared) {
    const char *problem = NULL;
    for (int step = 0; step < 4 && !problem; step++) {
        tn_scope scope = tn_scope_begin();
        tn_rpc *rpc = tn_rref_rpc(tn_remote_module_rref(shared));
        tn_rpc_autograd_begin(rpc);
        tn_tensor *x = seeded(10 * thread + step, TN_DIMS(2, WIDTH));
        tn_module *local = block(1);
        tn_rpc_backward(rpc, tn_sum(tn_forward(shared, tn_forward(shared, x))));
        tn_backward(tn_sum(tn_forward(local, tn_forward(local, x))));
        problem = compare_gradients(shared, local) ? "a context has the wrong gradients" : NULL;
        tn_scope_end(scope);
    }
    return problem;
}

static const char *trains_on_threads(tn_rpc *rpc, void *unused) {
    (void)unused;
    REQUIRE_NO_PROBLEM(test_on_threads(4, train_alone, remote_block(rpc, "worker1", 1)));
    REQUIRE_SOON(context_total(rpc) == 0);
    return NULL;
}

TEST_LOOP(concurrent_contexts_are_kept_apart, 2) {
    EXPECT_NO_PROBLEM(test_on_workers((test_workers){
        .count = 3, .prepare = prepare, .first = trains_on_threads, .disorder = (uint64_t)_i, .processes = true}));
}

static const char *ends_before_its_calls(tn_rpc *rpc, void *unused) {
    (void)unused;
    tn_rpc_autograd_context *lasting = tn_rpc_autograd_begin(rpc);
    tn_tensor *x = test_leaf(SCALAR(3)), *square = call(rpc, "worker1", "pass_on", TN_RPC_VALUES(x));
    tn_future *calls[20];
    for (int i = 0; i < COUNT_OF(calls); i++) {
        tn_scope scope = tn_scope_begin();
        tn_rpc_autograd_begin(rpc);
        calls[i] = tn_scope_end_with(scope, tn_rpc_async(rpc, "worker1", "pass_on", TN_RPC_VALUES(x)));
    }
    REQUIRE_EQUAL(tn_rpc_get_tensor(tn_future_wait(tn_future_collect_all(calls, COUNT_OF(calls))), -1), SCALAR(9));
    tn_rpc_autograd_enter(NULL);
    REQUIRE_SOON(context_total(rpc) == 3);
    tn_rpc_autograd_enter(lasting);
    REQUIRE_OK(tn_rpc_backward(rpc, square));
    REQUIRE_EQUAL(tn_rpc_grad(rpc, x), SCALAR(6));
    tn_free(lasting);
    REQUIRE_ERROR(tn_rpc_grad(rpc, x), TN_ERROR_STATE, "has ended");
    REQUIRE_SOON(context_total(rpc) == 0);
    return NULL;
}

TEST_LOOP(a_context_ends_everywhere_even_if_that_overtakes_its_calls, 4) {
    EXPECT_NO_PROBLEM(on_three(ends_before_its_calls, (uint64_t)_i));
}

static const char *misuses(tn_rpc *rpc, void *unused) {
    (void)unused;
    tn_tensor *x = test_leaf(VECTOR(1, 2));
    REQUIRE_ERROR(tn_rpc_backward(rpc, tn_sum(x)), TN_ERROR_STATE, "no autograd context");
    tn_rpc_autograd_begin(rpc);
    tn_tensor *y = call(rpc, "worker1", "square", TN_RPC_VALUES(x));
    REQUIRE_ERROR(tn_rpc_backward(rpc, y), TN_ERROR_AUTOGRAD, "needs a gradient");
    REQUIRE_ERROR(tn_rpc_backward(rpc, SCALAR(1)), TN_ERROR_AUTOGRAD, "does not require");
    REQUIRE_ERROR(tn_rpc_backward_with(rpc, TN_LIST(y), tn_list_new(), NULL), TN_ERROR_ARGUMENT, "0 gradients for 1");
    REQUIRE_ERROR(tn_backward(tn_sum(y)), TN_ERROR_AUTOGRAD, "needs tn_rpc_backward");
    REQUIRE_OK(tn_rpc_backward(rpc, tn_sum(y)));
    tn_rpc_autograd_begin(rpc);
    REQUIRE_ERROR(tn_rpc_backward(rpc, tn_sum(y)), TN_ERROR_AUTOGRAD, "in the autograd context of that call");
    return NULL;
}

TEST(a_pass_without_its_context_is_refused) {
    EXPECT_NO_PROBLEM(on_three(misuses, 0));
}

static const char *fails_far_away(tn_rpc *rpc, void *dies) {
    tn_tensor *x = test_leaf(SCALAR(1));
    tn_rref *parameter = tn_rref_new(rpc, TN_RPC_VALUES(x));
    tn_rpc_optimizer *optimizer = tn_rpc_optimizer_new("adam", &parameter, 1, NULL);
    tn_scope step = tn_scope_begin();
    tn_rpc_autograd_begin(rpc);
    tn_tensor *y = call(rpc, "worker2", "fail_backward", TN_RPC_VALUES(x));
    for (int i = 0; i < 30; i++)
        y = call(rpc, "worker1", "square", TN_RPC_VALUES(y));
    REQUIRE_ERROR(tn_rpc_backward(rpc, y), dies ? TN_ERROR_PEER : TN_ERROR_USER, dies ? "worker2" : "the hook objects");
    REQUIRE_ERROR(tn_rpc_optimizer_step(optimizer), TN_ERROR_AUTOGRAD, "incomplete");
    REQUIRE_ERROR(tn_rpc_backward(rpc, tn_neg(x)), TN_ERROR_AUTOGRAD, "incomplete");
    tn_scope_end(step);
    REQUIRE_SOON(tn_rpc_get_int(tn_rpc_sync(rpc, "worker1", "contexts", NULL), 0) == 0);
    tn_rpc_autograd_begin(rpc);
    REQUIRE_OK(tn_rpc_backward(rpc, call(rpc, "worker1", "square", TN_RPC_VALUES(x))));
    REQUIRE_EQUAL(tn_rpc_grad(rpc, x), SCALAR(2));
    return NULL;
}

TEST(a_failure_far_back_reaches_the_caller_with_its_cause) {
    EXPECT_NO_PROBLEM(on_three(fails_far_away, 0));
}

TEST(a_worker_that_dies_fails_the_pass) {
    EXPECT_NO_PROBLEM(test_on_workers((test_workers){
        .count = 3, .prepare = prepare, .first = fails_far_away, .data = "", .processes = true, .casualties = 1 << 2}));
}
