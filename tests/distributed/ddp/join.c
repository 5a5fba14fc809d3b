/* Ranks with different numbers of batches. */
#include "distributed/ddp/models.h"

struct plan {
    int batches[3];
    bool divide_by_initial_world_size;
};

static tn_tensor *batch_of(int epoch, int step, int rank) {
    return noise(TN_DIMS(4, WIDTH), 100 * epoch + 10 * step + rank);
}

/* One process that takes each step on the batches of all ranks that still have one. */
static void epoch_alone(tn_module *model, tn_optimizer *optimizer, tn_scheduler *scheduler, int epoch,
                        const struct plan *plan, int world_size) {
    for (int step = 0;; step++) {
        tn_list *losses = tn_list_new();
        for (int rank = 0; rank < world_size; rank++)
            if (step < plan->batches[rank])
                tn_list_append(losses, loss_of(model, batch_of(epoch, step, rank)));
        if (tn_list_size(losses) < 1)
            return;
        int64_t divisor = plan->divide_by_initial_world_size ? world_size : tn_list_size(losses);
        tn_backward(tn_div(tn_sum(tn_stack(losses, 0)), tn_int(divisor)));
        tn_optimizer_step(optimizer);
        tn_optimizer_zero_grad(optimizer);
        tn_scheduler_step(scheduler);
    }
}

static const char *trains_unevenly(tn_process_group *world, void *data) {
    const struct plan *plan = data;
    int rank = tn_get_rank(world);
    tn_ddp_options ddp_options = small_buckets();
    tn_module *net = perceptron(), *model = tn_ddp(net, world, &ddp_options), *alone = tn_module_clone(net);
    tn_optimizer *optimizer = momentum_sgd(model), *alone_optimizer = momentum_sgd(alone);
    tn_scheduler *scheduler = tn_exponential_lr(optimizer, 0.9),
                 *alone_scheduler = tn_exponential_lr(alone_optimizer, 0.9);
    tn_join_options options = tn_join_defaults();
    options.divide_by_initial_world_size = plan->divide_by_initial_world_size;
    for (int epoch = 0; epoch < 2; epoch++) {
        tn_join *join = tn_join_begin(world, &options);
        tn_join_add_ddp(join, model);
        tn_join_add_optimizer(join, optimizer);
        tn_join_add_scheduler(join, scheduler);
        for (int step = 0; step < plan->batches[rank]; step++) {
            train_step(model, optimizer, batch_of(epoch, step, rank));
            tn_scheduler_step(scheduler);
        }
        tn_join_end(join);
        epoch_alone(alone, alone_optimizer, alone_scheduler, epoch, plan, tn_get_world_size(world));
        REQUIRE_NO_PROBLEM(compare_states(net, alone, 1e-9));
    }
    return compare_replicas(tn_optimizer_state_dict(optimizer), world);
}

TEST(three_batches_against_two_finish_under_a_join) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, trains_unevenly, &(struct plan){{3, 2}, true}));
}

TEST(rank_0_may_have_no_batch_and_the_average_may_leave_it_out) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, trains_unevenly, &(struct plan){{0, 4, 2}, false}));
}

/* The rank that runs out goes on to a barrier, or leaves. */
static const char *trains_without_join(tn_process_group *world, void *leaves) {
    int rank = tn_get_rank(world);
    tn_module *model = tn_ddp(perceptron(), world, NULL);
    tn_optimizer *optimizer = momentum_sgd(model);
    for (int step = 0; step < 2; step++)
        REQUIRE_OK(train_step(model, optimizer, batch_of(0, step, rank)));
    if (rank == 0)
        REQUIRE_ERROR(train_step(model, optimizer, batch_of(0, 2, rank)), TN_ERROR_PEER, "");
    else if (!*(bool *)leaves)
        REQUIRE_ERROR(tn_barrier(world), TN_ERROR_PEER, "");
    return NULL;
}

TEST_LOOP(three_batches_against_two_are_an_error_without_a_join, 2) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, trains_without_join, &(bool){_i}));
}

static const char *throws(tn_process_group *world, void *unused) {
    (void)unused;
    int rank = tn_get_rank(world), steps = 0;
    tn_module *net = in_double(TN_SEQUENTIAL(tn_nn_batch_norm1d(WIDTH), perceptron()));
    tn_convert_sync_batchnorm(net, world);
    tn_module *model = tn_ddp(net, world, NULL);
    tn_optimizer *optimizer = momentum_sgd(model);
    tn_join_options options = tn_join_defaults();
    options.throw_on_early_termination = true;
    tn_join *join = tn_join_begin(world, &options);
    tn_join_add_ddp(join, model);
    for (; steps < (rank == 1 ? 2 : 5) && !tn_error(); steps += !tn_error())
        train_step(model, optimizer, batch_of(0, steps, rank));
    REQUIRE_ERROR(tn_join_end(join), TN_ERROR_PEER, "rank 1 has run out of inputs");
    REQUIRE(steps == 2);
    train_step(model, optimizer, batch_of(1, 0, rank));
    REQUIRE_NO_PROBLEM(compare_replicas(tn_module_state_dict(net), world));

    join = tn_join_begin(world, NULL);
    tn_join_add_ddp(join, model);
    if (rank != 1)
        train_step(model, optimizer, batch_of(2, 0, rank));
    REQUIRE_ERROR(tn_join_end(join), rank == 1 ? TN_ERROR_UNSUPPORTED : TN_ERROR_PEER,
                  rank == 1 ? "set throw_on_early_termination" : "");
    return NULL;
}

TEST(a_join_can_fail_on_all_ranks_at_once_and_leave_the_group_usable) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, throws, NULL));
}

/* Buffers, unused parameters, a hook, accumulation and a scaler, with rank 0 the first to run out. */
static const char *shadows_everything(tn_process_group *world, void *unused) {
    (void)unused;
    int rank = tn_get_rank(world);
    tn_ddp_options options = tn_ddp_defaults();
    options.find_unused_parameters = true;
    tn_module *net = branches();
    tn_tensor *seen = VECTOR(0);
    tn_module_register_buffer(net, "seen", seen);
    tn_module *model = tn_ddp(net, world, &options);
    tn_ddp_register_comm_hook(model, tn_fp16_compress_hook, NULL, NULL);
    tn_scaler *scaler = tn_grad_scaler(tn_cpu(), NULL);
    tn_join *join = tn_join_begin(world, NULL);
    tn_join_add_ddp(join, model);
    tn_join_add_scaler(join, scaler);
    for (int step = 0; step < (rank ? 4 : 1); step++) {
        tn_ddp_set_gradient_sync(model, step % 2 == 1);
        tn_add_(seen, tn_int(1));
        tn_scaler_set_scale(scaler, step + 1);
        tn_backward(tn_forward(model, VECTOR(rank ? -1 : 8)));
        if (step % 2 == 0)
            continue;
        /* What rank 0 had accumulated counts once. */
        REQUIRE_EQUAL(grad_of(net, "a"), VECTOR(step == 1 ? 3 : -1));
        REQUIRE(step == 1 ? tn_item(grad_of(net, "b")) == 4 : !grad_of(net, "b"));
        tn_module_zero_grad(model);
    }
    REQUIRE_OK(tn_join_end(join));
    REQUIRE(tn_item(seen) == 4 && tn_scaler_get_scale(scaler) == 4 && !grad_of(net, "a"));
    return NULL;
}

TEST(a_rank_that_has_run_out_stands_in_for_every_feature) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, shadows_everything, NULL));
}

/* ---- A member of the user's, which counts the items of all ranks ---- */

struct counter {
    tn_process_group *group;
    tn_join_member *member;
    int64_t total, fewest_ranks;
    int last_rank, destroyed;
};

static void count(struct counter *counter, int64_t kinds, int64_t items) {
    tn_join_notify(counter->member, kinds);
    tn_tensor *counts = tn_full(TN_DIMS(kinds), tn_int(items), TN_INT64, tn_cpu());
    tn_all_reduce(counts, TN_COLLECTIVE_SUM, counter->group);
    counter->total += tn_item_int(tn_sum(counts));
    counter->fewest_ranks = tn_join_divisor(counter->member);
}

static void count_nothing(int64_t kinds, void *counter) {
    count(counter, kinds, 0);
}

static void note_last(int last_rank, void *counter) {
    ((struct counter *)counter)->last_rank = last_rank;
}

static void note_destroyed(void *counter) {
    ((struct counter *)counter)->destroyed++;
}

static const char *counts_items(tn_process_group *world, void *unused) {
    (void)unused;
    static const tn_join_hooks hooks = {sizeof hooks, count_nothing, note_last};
    int rank = tn_get_rank(world);
    struct counter often = {.group = world}, seldom = {.group = world};
    tn_join_options options = tn_join_defaults();
    options.divide_by_initial_world_size = false;
    tn_join *join = tn_join_begin(world, &options);
    often.member = tn_join_add(join, &hooks, &often, note_destroyed);
    seldom.member = tn_join_add(join, &hooks, &seldom, note_destroyed);
    for (int step = 0; step < (rank ? 4 : 1); step++) {
        count(&often, step + 1, 1);
        if (step % 2)
            count(&seldom, 1, 10);
    }
    REQUIRE(tn_join_is_open(often.member) && tn_join_is_active(often.member, 0) == (rank == 0));
    REQUIRE_OK(tn_join_end(join));
    REQUIRE(often.total == 21 && seldom.total == 40 && often.fewest_ranks == 2 && often.last_rank == 1);
    REQUIRE(often.destroyed == 1 && !tn_join_is_open(often.member));
    REQUIRE_OK(count(&often, 1, 1));
    REQUIRE_ERROR(tn_join_end(join), TN_ERROR_STATE, "the join is over");
    REQUIRE_ERROR(tn_join_add(join, &hooks, &often, note_destroyed), TN_ERROR_STATE, "the join is over");
    REQUIRE(often.destroyed == 2);

    join = tn_join_begin(world, NULL);
    REQUIRE_ERROR(tn_join_add_optimizer(join, (tn_optimizer *)world), TN_ERROR_HANDLE, "optimizer");
    REQUIRE_ERROR(tn_join_notify(tn_join_add(join, NULL, NULL, NULL), rank / 2), TN_ERROR_PEER,
                  "rank 0 announced member 0 with message 0, but rank 2 member 0 with 1");
    return NULL;
}

TEST(members_of_the_users_act_at_their_own_rates) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, counts_items, NULL));
}
