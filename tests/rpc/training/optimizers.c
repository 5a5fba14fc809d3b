/* Remote modules and distributed optimizers, alone and beside DDP. */
#include "rpc/training/models.h"

#include <string.h>
#include <tensor/distributed.h>

static const char *on_three(const char *(*body)(tn_rpc *rpc, void *data)) {
    return test_on_workers((test_workers){.count = 3, .prepare = register_models, .first = body});
}

static tn_tensor *loss_of(tn_module *model, int64_t seed) {
    return tn_mse_loss(tn_forward(model, seeded(seed, TN_DIMS(6, WIDTH))), seeded(-seed, TN_DIMS(6, WIDTH)),
                       TN_REDUCE_MEAN);
}

static void step_both(tn_rpc *rpc, tn_module *model, tn_rpc_optimizer *optimizer, tn_module *twin, tn_optimizer *plain,
                      int64_t seed) {
    tn_scope scope = tn_scope_begin();
    tn_rpc_autograd_begin(rpc);
    tn_rpc_backward(rpc, loss_of(model, seed));
    tn_rpc_optimizer_step(optimizer);
    tn_optimizer_zero_grad(plain);
    tn_backward(loss_of(twin, seed));
    tn_optimizer_step(plain);
    tn_scope_end(scope);
}

static const char *trains(tn_rpc *rpc, void *unused) {
    (void)unused;
    tn_module *own = block(4), *twin = TN_SEQUENTIAL(block(1), block(2), block(3), block(4));
    tn_module *model = TN_SEQUENTIAL(remote_block(rpc, "worker1", 1), remote_block(rpc, "worker2", 2),
                                     remote_block(rpc, "worker1", 3), own);
    tn_rref *parameters[] = {
        tn_remote_module_rref(tn_module_child(model, 0)),
        tn_remote_module_rref(tn_module_child(model, 1)),
        tn_remote_module_rref(tn_module_child(model, 2)),
        tn_rref_new(rpc, TN_RPC_VALUES(tn_module_get_parameter(own, "0.bias"), tn_module_parameters(own))),
    };
    tn_rpc_optimizer *optimizer = tn_rpc_optimizer_new("adam", parameters, 4, NULL);
    tn_optimizer *plain = adam(tn_module_parameters(twin));
    for (int64_t seed = 1; seed <= 3; seed++)
        step_both(rpc, model, optimizer, twin, plain, seed);
    tn_rpc_optimizer_set_option(optimizer, "lr", 0.01);
    tn_optimizer_set_lr(plain, 0, 0.01);
    step_both(rpc, model, optimizer, twin, plain, 4);

    tn_list *state = tn_rpc_optimizer_state_dict(optimizer);
    REQUIRE(tn_list_index(state, "worker1/state.3.exp_avg") >= 0 && tn_list_index(state, "worker0/state.2.step") < 0);
    optimizer = tn_rpc_optimizer_new("adam", parameters, 4, NULL);
    REQUIRE_OK(tn_rpc_optimizer_load_state_dict(optimizer, state));
    step_both(rpc, model, optimizer, twin, plain, 5);
    for (int i = 0; i < 3; i++)
        REQUIRE_NO_PROBLEM(compare_states(tn_module_child(model, i), tn_module_child(twin, i)));
    REQUIRE_CLOSE(tn_module_get_parameter(own, "0.bias"), tn_module_get_parameter(twin, "3.0.bias"));

    tn_list_append_named(state, "worker7/lr", SCALAR(1));
    REQUIRE_ERROR(tn_rpc_optimizer_load_state_dict(optimizer, state), TN_ERROR_NOT_FOUND, "worker7/lr");
    REQUIRE_ERROR(tn_rpc_optimizer_step(optimizer), TN_ERROR_STATE, "no autograd context");
    REQUIRE_ERROR(tn_rpc_optimizer_new("absent", parameters, 4, NULL), TN_ERROR_NOT_FOUND, "absent");
    REQUIRE_ERROR(tn_rpc_optimizer_new("adam", parameters, 0, NULL), TN_ERROR_ARGUMENT, "references");
    return NULL;
}

TEST(a_distributed_optimizer_steps_and_resumes_as_a_local_one) {
    EXPECT_NO_PROBLEM(on_three(trains));
}

static const char *stands_in(tn_rpc *rpc, void *unused) {
    (void)unused;
    tn_module *remote = remote_block(rpc, "worker1", 1), *other = block(2);
    tn_tensor *x = seeded(0, TN_DIMS(3, WIDTH));
    char text[100];
    tn_module_format(remote, text, sizeof text);
    REQUIRE(strstr(text, "Sequential on worker1") && tn_module_parameter_count(remote, false) == 0);
    REQUIRE_OK(tn_remote_module_load_state_dict(remote, tn_module_state_dict(other)));
    tn_future *later = tn_remote_module_forward_async(remote, TN_LIST(x), NULL);
    REQUIRE_EQUAL(tn_list_get(tn_rpc_get_list(tn_future_wait(later), 0), 0), tn_forward(other, x));
    REQUIRE_ERROR(tn_forward(remote, VECTOR(1)), TN_ERROR_SHAPE, "worker1");
    REQUIRE_ERROR(tn_remote_module_rref(other), TN_ERROR_ARGUMENT, "is a Sequential");
    REQUIRE_ERROR(tn_remote_module(tn_rref_new(rpc, TN_RPC_VALUES(x))), TN_ERROR_HANDLE, "module");

    tn_module *dropout = tn_nn_dropout(1);
    tn_module_eval(dropout);
    tn_module *model = TN_SEQUENTIAL(tn_remote_module(tn_rref_new(rpc, TN_RPC_VALUES(dropout))));
    REQUIRE_EQUAL(tn_forward(model, x), x);
    tn_module_train(model, true);
    REQUIRE_EQUAL(tn_forward(model, x), tn_zeros_like(x));
    tn_no_grad();
    REQUIRE(!tn_requires_grad(tn_forward(remote, x)));
    return NULL;
}

TEST(a_remote_module_follows_its_stand_in) {
    EXPECT_NO_PROBLEM(on_three(stands_in));
}

/* Each rank feeds its replica from a module on the other. */
static const char *feeds_ddp(tn_process_group *world, void *unused) {
    (void)unused;
    int rank = tn_get_rank(world);
    tn_store *served = rank == 0 ? tn_tcp_store("127.0.0.1", 0, true, 60) : NULL;
    tn_tensor *port = SCALAR(served ? tn_store_port(served) : 0);
    tn_broadcast(port, 0, world);
    tn_rpc_options options = tn_rpc_defaults();
    options.store = served ? served : tn_tcp_store("127.0.0.1", (int)tn_item(port), false, 60);
    options.rank = rank;
    options.world_size = 2;
    tn_rpc *rpc = tn_rpc_new(&options);
    register_models(rpc, NULL);
    tn_rpc_start(rpc, NULL);
    tn_module *below = remote_block(rpc, rank == 0 ? "worker1" : "worker0", 1), *head = block(2);
    tn_module *model = TN_SEQUENTIAL(below, tn_ddp(head, world, NULL));
    for (int64_t seed = 10; seed <= 20; seed += 10) {
        tn_scope step = tn_scope_begin();
        tn_module *twins[] = {TN_SEQUENTIAL(block(1), block(2)), TN_SEQUENTIAL(block(1), block(2))};
        tn_tensor *sum = tn_int(0), *weight = tn_module_get_parameter(head, "0.weight");
        for (int i = 0; i < 2; i++) {
            tn_backward(loss_of(twins[i], seed + i));
            sum = tn_add(sum, tn_grad(tn_module_get_parameter(twins[i], "1.0.weight")));
        }
        tn_rpc_autograd_begin(rpc);
        REQUIRE_OK(tn_rpc_backward(rpc, loss_of(model, seed + rank)));
        REQUIRE_CLOSE(tn_rpc_grad(rpc, weight), tn_div(sum, tn_int(2)));
        REQUIRE(!tn_grad(weight));
        REQUIRE_NO_PROBLEM(compare_gradients(below, tn_module_child(twins[rank], 0)));
        tn_scope_end(step);
    }
    tn_rpc_shutdown(rpc);
    return NULL;
}

TEST(ddp_averages_the_gradients_of_a_context) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, feeds_ddp, NULL));
}
