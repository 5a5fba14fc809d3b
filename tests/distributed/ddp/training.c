/* Whole runs under DDP, against one process that has the whole batch. */
#include "distributed/ddp/models.h"

#include <stdlib.h>
#include <unistd.h>

enum { STEPS = 20 };

/* Trains `net` under DDP, and a copy of rank 0's alone. */
static const char *matches_one_process(tn_module *net, tn_dims shape, const tn_ddp_options *options,
                                       tn_process_group *world) {
    tn_module *model = tn_ddp(net, world, options), *alone = tn_module_clone(net);
    tn_list *start = tn_list_clone(tn_module_parameters(net));
    tn_optimizer *optimizer = momentum_sgd(model), *alone_optimizer = momentum_sgd(alone);
    for (int step = 0; step < STEPS; step++) {
        tn_tensor *whole = noise(shape, step);
        train_step(model, optimizer, share(whole, world));
        train_step(alone, alone_optimizer, whole);
    }
    REQUIRE_NO_PROBLEM(compare_states(net, alone, 1e-9));
    REQUIRE(compare_lists(tn_module_parameters(net), start, 1e-3) != NULL);
    return compare_replicas(tn_module_state_dict(net), world);
}

static const char *trains_a_perceptron(tn_process_group *world, void *unused) {
    (void)unused;
    tn_seed((uint64_t)tn_get_rank(world));
    tn_ddp_options options = small_buckets();
    REQUIRE_NO_PROBLEM(matches_one_process(perceptron(), TN_DIMS(BATCH, WIDTH), NULL, world));
    return matches_one_process(perceptron(), TN_DIMS(BATCH, WIDTH), &options, world);
}

TEST_LOOP(ranks_that_start_apart_match_one_process, 3) {
    EXPECT_NO_PROBLEM(test_on_ranks(_i + 1, trains_a_perceptron, NULL));
}

static tn_list *run_inner(tn_list *inputs, void *inner) {
    return tn_module_forward(inner, inputs);
}

static void free_inner(void *inner) {
    tn_free(inner);
}

static tn_list *run_checkpointed(tn_module *self, tn_list *inputs, void *unused) {
    (void)unused;
    return tn_checkpoint(run_inner, inputs, tn_keep(tn_module_child(self, 0)), free_inner);
}

static tn_module *checkpointed(tn_module *inner) {
    tn_module *module = tn_module_new_with_lists("Checkpointed", run_checkpointed, NULL, NULL);
    tn_module_append(module, inner);
    return module;
}

static const char *trains_awkward_models(tn_process_group *world, void *unused) {
    (void)unused;
    tn_ddp_options options = small_buckets();
    tn_module *shared = tn_nn_linear(WIDTH, WIDTH, true), *frozen = tn_nn_linear(WIDTH, WIDTH, true);
    tn_module_requires_grad_(frozen, false);
    tn_module *tied = TN_SEQUENTIAL(checkpointed(shared), tn_nn_tanh(), frozen, checkpointed(shared), perceptron());
    REQUIRE_NO_PROBLEM(matches_one_process(in_double(tied), TN_DIMS(BATCH, WIDTH), &options, world));

    tn_module *images =
        TN_SEQUENTIAL(tn_nn_conv2d(2, 3, 2, 1, 0, true), tn_nn_tanh(), tn_nn_conv2d(3, 2, 2, 1, 0, true));
    tn_module_to_memory_format(in_double(images), TN_CHANNELS_LAST);
    REQUIRE_NO_PROBLEM(matches_one_process(images, TN_DIMS(BATCH, 2, 3, 3), NULL, world));
    tn_module *model = tn_ddp(images, world, NULL);
    tn_backward(loss_of(model, noise(TN_DIMS(1, 2, 3, 3), 0)));
    REQUIRE(tn_is_contiguous_with(grad_of(images, "0.weight"), TN_CHANNELS_LAST));
    return NULL;
}

TEST_LOOP(tied_frozen_checkpointed_and_channels_last_models_match_one_process, 2) {
    EXPECT_NO_PROBLEM(test_on_ranks(_i + 2, trains_awkward_models, NULL));
}

static const char *runs_inside_a_checkpoint(tn_process_group *world, void *unused) {
    (void)unused;
    tn_module *net = perceptron(), *alone = tn_module_clone(net);
    tn_module *model = checkpointed(TN_SEQUENTIAL(tn_ddp(net, world, NULL), tn_nn_tanh()));
    tn_tensor *whole = noise(TN_DIMS(BATCH, WIDTH), 0);
    tn_backward(loss_of(model, share(whole, world)));
    tn_backward(loss_of(TN_SEQUENTIAL(alone, tn_nn_tanh()), whole));
    return compare_grads(net, alone, 1e-12);
}

TEST(the_wrapper_can_itself_be_checkpointed) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, runs_inside_a_checkpoint, NULL));
}

static const char *keeps_buffers(tn_process_group *world, void *unused) {
    (void)unused;
    int rank = tn_get_rank(world);
    for (int broadcast = 0; broadcast < 2; broadcast++) {
        tn_ddp_options options = tn_ddp_defaults();
        options.broadcast_buffers = broadcast;
        tn_module *net = tn_nn_batch_norm1d(1);
        tn_fill_(tn_module_get_buffer(net, "running_mean"), tn_int(10 * rank));
        tn_module *model = tn_ddp(net, world, &options);
        tn_backward(loss_of(model, MATRIX(2, 1, rank, rank + 2)));
        REQUIRE_WITHIN(tn_module_get_buffer(net, "running_mean"), VECTOR(broadcast ? 0.1 : 0.1 + 9.1 * rank), 1e-6);
        /* One rank evaluates alone. */
        tn_scope scope = tn_scope_begin();
        tn_no_grad();
        if (rank == 0)
            tn_forward(model, MATRIX(2, 1, 0, 1));
        tn_scope_end(scope);
        /* A tape that holds the buffers outlives their broadcast. */
        tn_module_eval(model);
        tn_tensor *first = loss_of(model, MATRIX(1, 1, 1)), *second = loss_of(model, MATRIX(1, 1, 2));
        tn_backward(first);
        REQUIRE_OK(tn_backward(second));
    }
    return NULL;
}

TEST(buffers_follow_rank_0_unless_told_not_to) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, keeps_buffers, NULL));
}

static tn_training_state new_run(tn_process_group *world) {
    tn_loader_options options = tn_loader_defaults();
    options.batch_size = 3;
    options.sampler =
        tn_distributed_sampler(tn_random_sampler(23), tn_get_world_size(world), tn_get_rank(world), 7, false);
    tn_training_state run = tn_training_state_defaults();
    run.loader = tn_loader_new(tn_tensor_dataset(TN_LIST(noise(TN_DIMS(23, WIDTH), 0))), &options);
    run.model = tn_ddp(perceptron(), world, NULL);
    run.optimizer = momentum_sgd(run.model);
    return run;
}

static void run_until(tn_training_state *run, int64_t steps) {
    while (run->step < steps && !tn_error()) {
        tn_list *batch = tn_loader_next(run->loader);
        if (batch) {
            train_step(run->model, run->optimizer, tn_list_get(batch, 0));
            run->step++;
        }
    }
}

static const char *resumes(tn_process_group *world, void *path) {
    tn_training_state unbroken = new_run(world), resumed = new_run(world);
    run_until(&unbroken, 6);
    if (tn_get_rank(world) == 0)
        tn_save_training_state(&unbroken, path);
    tn_barrier(world);
    tn_load_training_state(&resumed, path);
    run_until(&unbroken, 11);
    run_until(&resumed, 11);
    return compare_states(resumed.model, unbroken.model, 0);
}

TEST(all_ranks_resume_in_mid_epoch_from_the_checkpoint_of_rank_0) {
    char path[] = "/tmp/tensor-ddp-XXXXXX";
    int file = mkstemp(path);
    EXPECT(file >= 0 && close(file) == 0);
    const char *problem = test_on_ranks(2, resumes, path);
    unlink(path);
    EXPECT_NO_PROBLEM(problem);
}
