/* Checkpoints of sharded runs, from and to any number of ranks. */
#include "distributed/sharding/net.h"
#include "io/scratch.h"

#include <string.h>

#define CHECKPOINT "run.safetensors"

enum way { PLAIN, UNDER_FSDP, UNDER_ZERO };

/* A stretch of the run. All but the first load the checkpoint, and each saves it. */
struct leg {
    enum way way;
    int ranks, first_step, last_step;
};

static const char *runs_leg(tn_process_group *world, void *data) {
    const struct leg *leg = data;
    tn_module *net = net_new((uint64_t)leg->first_step, KEEP_ALL);
    tn_training_state run = net_run(leg->way == UNDER_FSDP ? net_sharded(net, world, NULL) : net);
    if (leg->way == UNDER_ZERO)
        tn_zero_shard_optimizer(run.optimizer, world);
    if (leg->first_step > 0)
        REQUIRE_OK(leg->way == PLAIN ? tn_load_training_state(&run, CHECKPOINT)
                                     : tn_distributed_load_training_state(&run, CHECKPOINT, world));
    REQUIRE(run.step == leg->first_step);
    /* Under ZeRO each rank takes the whole batch here, which spares the test DDP. */
    net_train(&run, leg->last_step, leg->way == UNDER_FSDP ? world : NULL);
    REQUIRE_OK(leg->way == PLAIN ? tn_save_training_state(&run, CHECKPOINT)
                                 : tn_distributed_save_training_state(&run, CHECKPOINT, world));
    return NULL;
}

static const char *loads_as_plain(tn_process_group *world, void *steps) {
    (void)world;
    tn_training_state loaded = net_run(net_new(1, KEEP_ALL)), unbroken = net_run(net_new(0, KEEP_ALL));
    tn_load_training_state(&loaded, CHECKPOINT);
    net_train(&unbroken, *(int *)steps, NULL);
    REQUIRE_NO_PROBLEM(compare_states(tn_module_state_dict(loaded.model), tn_module_state_dict(unbroken.model), 1e-9));
    return compare_states(tn_optimizer_state_dict(loaded.optimizer), tn_optimizer_state_dict(unbroken.optimizer), 1e-9);
}

TEST(a_run_goes_on_under_any_sharding_and_world_size) {
    scratch_begin();
    struct leg legs[] = {{UNDER_FSDP, 2, 0, 3},  {UNDER_FSDP, 3, 3, 6}, {UNDER_ZERO, 2, 6, 9},
                         {UNDER_ZERO, 3, 9, 12}, {PLAIN, 1, 12, 15},    {UNDER_FSDP, 2, 15, NET_STEPS}};
    for (int i = 0; i < COUNT_OF(legs); i++)
        EXPECT_NO_PROBLEM(on_ranks(legs[i].ranks, runs_leg, &legs[i]));
    EXPECT_NO_PROBLEM(on_ranks(1, loads_as_plain, &(int){NET_STEPS}));
    EXPECT(strcmp(scratch_names(), CHECKPOINT " ") == 0);
}

/* ---- Generators and loaders ---- */

/* Each rank has a seed of its own, from `base`. */
static tn_training_state random_run(tn_process_group *world, uint64_t base) {
    tn_training_state run = tn_training_state_defaults();
    run.model = tn_nn_linear(1, 3, false);
    tn_init_constant_(tn_module_get_parameter(run.model, "weight"), (double)base);
    tn_module_to_device(run.model, test_device());
    tn_fully_shard(run.model, world, NULL);
    tn_seed(base + (uint64_t)tn_get_rank(world));
    tn_loader_options options = tn_loader_defaults();
    options.batch_size = 2;
    options.shuffle = true;
    run.loader = tn_loader_new(tn_tensor_dataset(TN_LIST(tn_arange(0, 40, 1, TN_INT64, tn_cpu()))), &options);
    return run;
}

static tn_tensor *next_draws(const tn_training_state *run) {
    tn_tensor *batch = tn_list_get(tn_loader_next(run->loader), 0);
    return tn_cat(TN_LIST(batch, tn_randint(0, 1000000, TN_DIMS(2), TN_INT64, tn_cpu())), 0);
}

/* With a path, the file is from an earlier release. */
static const char *resumes_its_draws(tn_process_group *world, void *path) {
    tn_training_state run = random_run(world, 10);
    next_draws(&run);
    if (!path)
        tn_distributed_save_training_state(&run, CHECKPOINT, world);
    tn_tensor *expected = next_draws(&run);
    run = random_run(world, 20);
    tn_distributed_load_training_state(&run, path ? path : CHECKPOINT, world);
    REQUIRE_EQUAL(next_draws(&run), expected);
    REQUIRE_EQUAL(tn_forward(run.model, VECTOR(1)), VECTOR(10, 10, 10));
    return NULL;
}

static const char *keeps_its_seed(tn_process_group *world, void *data) {
    (void)data;
    tn_training_state run = random_run(world, 20);
    REQUIRE_OK(tn_distributed_load_training_state(&run, CHECKPOINT, world));
    uint64_t seed = 0, offset = 0;
    tn_generator_get_state(tn_default_generator(), &seed, &offset);
    REQUIRE(seed == 20 + (uint64_t)tn_get_rank(world) && offset > 0 && tn_loader_position(run.loader) == 0);
    return NULL;
}

TEST(each_rank_resumes_its_own_random_numbers_and_batches) {
    scratch_begin();
    EXPECT_NO_PROBLEM(test_on_ranks(2, resumes_its_draws, NULL));
    EXPECT_NO_PROBLEM(test_on_ranks(3, keeps_its_seed, NULL));
}

TEST(the_frozen_file_of_two_ranks_loads) {
    EXPECT_NO_PROBLEM(on_ranks(2, resumes_its_draws, TWO_RANKS_FILE));
}

/* ---- Failures ---- */

static const char *fails_together(tn_process_group *world, void *data) {
    (void)data;
    bool first = tn_get_rank(world) == 0;
    tn_training_state run = net_run(net_sharded(net_new(0, KEEP_ALL), world, NULL));
    REQUIRE_OK(tn_distributed_save_training_state(&run, CHECKPOINT, world));
    net_train(&run, 1, world);
    REQUIRE_ERROR(tn_distributed_save_training_state(&run, "missing/run", world), first ? TN_ERROR_IO : TN_ERROR_PEER,
                  first ? "missing/run" : "failed on rank 0");
    REQUIRE_ERROR(tn_distributed_load_training_state(&run, first ? CHECKPOINT : "missing", world),
                  first ? TN_ERROR_PEER : TN_ERROR_IO, first ? "failed on rank 1" : "missing");
    REQUIRE(run.step == 1);

    tn_training_state other = run;
    other.scheduler = first ? NULL : run.scheduler;
    REQUIRE_ERROR(tn_distributed_save_training_state(&other, CHECKPOINT, world), TN_ERROR_PEER, "states differ");
    other.scheduler = NULL;
    other.optimizer = tn_adafactor(TN_LIST(tn_module_get_parameter(run.model, "head.weight")), NULL);
    tn_backward(net_loss(run.model, 0, 0, 1));
    tn_optimizer_step_unless(other.optimizer, tn_bool(true));
    REQUIRE_ERROR(tn_distributed_save_training_state(&other, CHECKPOINT, world), TN_ERROR_UNSUPPORTED, "row_var");

    /* The first file is still there, and the group still works. */
    REQUIRE_OK(tn_distributed_load_training_state(&run, CHECKPOINT, world));
    return compare_sharded(run.model, net_new(0, KEEP_ALL), world, 0);
}

TEST(a_failure_on_one_rank_reaches_all_and_loses_nothing) {
    scratch_begin();
    EXPECT_NO_PROBLEM(on_ranks(2, fails_together, NULL));
}

static const char *loads_the_wrong_shards(tn_process_group *world, void *data) {
    (void)data;
    tn_training_state run = tn_training_state_defaults();
    run.model = tn_nn_linear(1, 4, true);
    tn_module_to_device(run.model, test_device());
    tn_fully_shard(run.model, world, NULL);
    if (tn_get_rank(world) == 0)
        tn_save_training_state(&run, CHECKPOINT);
    tn_barrier(world);
    REQUIRE_OK(tn_load_training_state(&run, CHECKPOINT));
    if (tn_get_rank(world) == 1) {
        REQUIRE_OK(tn_recv(SCALAR(0), 0, 0, world));
        REQUIRE_ERROR(tn_forward(run.model, VECTOR(1)), TN_ERROR_STATE, "rank 1 of 2 has loaded the shards of rank 0");
    } else {
        tn_send(SCALAR(0), 1, 0, world);
        REQUIRE_ERROR(tn_forward(run.model, VECTOR(1)), TN_ERROR_PEER, "");
    }
    return NULL;
}

TEST(a_model_refuses_to_run_on_the_shards_of_another_rank) {
    scratch_begin();
    EXPECT_NO_PROBLEM(test_on_ranks(2, loads_the_wrong_shards, NULL));
}
