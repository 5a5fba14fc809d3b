/* What FSDP refuses, and what a failure leaves. */
#include "distributed/sharding/net.h"

#include <signal.h>

static const char *refuses(tn_process_group *world, void *data) {
    (void)data;
    tn_module *net = net_new(0, KEEP_ALL), *list = tn_module_get_submodule(net, "blocks"), *stranger = tn_nn_tanh();
    tn_fsdp_options options = tn_fsdp_defaults();
    options.unit_type = "Blok";
    REQUIRE_ERROR(tn_fully_shard(net, world, &options), TN_ERROR_NOT_FOUND, "no module of the type \"Blok\"");
    options = tn_fsdp_defaults();
    options.unit_count = 1;
    REQUIRE_ERROR(tn_fully_shard(net, world, &options), TN_ERROR_ARGUMENT, "`units`");
    options.units = &list;
    REQUIRE_ERROR(tn_fully_shard(net, world, &options), TN_ERROR_ARGUMENT, "a ModuleList cannot be a unit");
    options.units = &stranger;
    REQUIRE_ERROR(tn_fully_shard(net, world, &options), TN_ERROR_NOT_FOUND, "units[0] is not in the model");
    options = tn_fsdp_defaults();
    options.param_dtype = TN_INT8;
    REQUIRE_ERROR(tn_fully_shard(net, world, &options), TN_ERROR_DTYPE, "`param_dtype`");
    options.device = test_device();
    options.param_dtype = TN_DTYPE_AUTO;
    REQUIRE_ERROR(tn_fully_shard(stranger, world, &options), TN_ERROR_ARGUMENT, "no parameters");
    REQUIRE_ERROR(tn_fully_shard(tn_nn_linear(2, 2 + tn_get_rank(world), true), world, &options), TN_ERROR_PEER,
                  "models or options differ");
    tn_module *hollow = tn_nn_linear(2, 2, true);
    tn_module_to_empty(hollow, tn_meta());
    REQUIRE_ERROR(tn_fully_shard(hollow, world, NULL), TN_ERROR_DEVICE, "`device` must name another");
    REQUIRE_ERROR(tn_fsdp_set_gradient_sync(net, false), TN_ERROR_ARGUMENT, "has sharded none");

    /* Neither the net nor the group is the worse for all that. */
    REQUIRE_OK(net_sharded(net, world, NULL));
    REQUIRE_ERROR(tn_fully_shard(net, world, NULL), TN_ERROR_STATE, "sharded already");
    REQUIRE_ERROR(tn_zero_shard_optimizer(net_run(net).optimizer, world), TN_ERROR_ARGUMENT, "FSDP has sharded");
    REQUIRE_ERROR(tn_forward(tn_module_get_submodule(net, "table"), VECTOR_OF(TN_INT64, 0)), TN_ERROR_STATE,
                  "Embedding has only shards");
    REQUIRE_ERROR(tn_fsdp_full_state_dict(net, 2), TN_ERROR_ARGUMENT, "no rank 2");
    REQUIRE_ERROR(tn_fsdp_load_full_state_dict(net, tn_module_state_dict(net)), TN_ERROR_SHAPE, "the whole parameter");
    return compare_sharded(net, net_new(0, KEEP_ALL), world, 0);
}

TEST(bad_models_and_options_are_refused_on_all_ranks) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, refuses, NULL));
}

static const char *notices_a_write(tn_process_group *world, void *data) {
    (void)data;
    tn_module *net = net_sharded(net_new(0, KEEP_ALL), world, NULL);
    tn_tensor *loss = net_loss(net, 0, 0, 1);
    tn_zero_(tn_detach(tn_module_get_parameter(net, "blocks.0.up.weight")));
    REQUIRE_ERROR(tn_backward(loss), TN_ERROR_AUTOGRAD, "a parameter of Block was modified");
    REQUIRE(!tn_grad(tn_module_get_parameter(net, "blocks.1.up.weight")));
    return NULL;
}

TEST(a_write_between_the_passes_is_an_error_that_leaves_no_gradients) {
    EXPECT_NO_PROBLEM(test_on_ranks(1, notices_a_write, NULL));
}

/* ---- One rank fails in the middle of a step ---- */

enum mishap { FAILS_FORWARD, FAILS_BACKWARD, DIES_FORWARD, DIES_BACKWARD };

static tn_list *cause_mishap(tn_module *module, tn_list *tensors, void *mishap) {
    (void)module, (void)tensors;
    if (*(enum mishap *)mishap >= DIES_FORWARD)
        raise(SIGKILL);
    tn_error_set(TN_ERROR_USER, "a mishap");
    return NULL;
}

static const char *meets_mishap(tn_process_group *world, void *data) {
    enum mishap mishap = *(enum mishap *)data;
    tn_training_state run = net_run(net_sharded(net_new(0, KEEP_ALL), world, NULL));
    net_train(&run, 1, world);
    REQUIRE_OK(tn_barrier(world));
    tn_list *before = tn_list_clone(tn_module_state_dict(run.model));
    tn_module *layer = tn_module_get_submodule(run.model, "blocks.0.down");
    bool is_culprit = tn_get_rank(world) == 1, forward = mishap == FAILS_FORWARD || mishap == DIES_FORWARD;
    if (is_culprit)
        (forward ? tn_module_register_forward_pre_hook : tn_module_register_full_backward_pre_hook)(layer, cause_mishap,
                                                                                                    data, NULL);
    REQUIRE_ERROR(net_train(&run, 2, world), is_culprit ? TN_ERROR_USER : TN_ERROR_PEER, "");

    /* The net has its shards back, and a step finds nothing to apply. */
    REQUIRE_OK(tn_optimizer_step(run.optimizer));
    tn_list *after = tn_module_state_dict(run.model);
    for (int64_t i = 0; i < tn_list_size(before); i++)
        REQUIRE_EQUAL(tn_list_get(after, i), tn_list_get(before, i));
    net_loss(run.model, 0, 0, 1);
    REQUIRE(tn_error());
    tn_error_clear();
    return NULL;
}

TEST_LOOP(a_peer_that_fails_or_dies_gives_an_error, 4) {
    enum mishap mishap = _i;
    test_job job = {.world_size = 3, .casualties = mishap >= DIES_FORWARD ? 1 << 1 : 0};
    EXPECT_NO_PROBLEM(test_on_job(job, meets_mishap, &mishap));
}
