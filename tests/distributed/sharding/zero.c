/* ZeRO against one process. */
#include "distributed/sharding/net.h"
#include "support/optimizers.h"

#include <signal.h>

static tn_training_state zero_run(tn_process_group *world) {
    tn_ddp_options options = tn_ddp_defaults();
    options.find_unused_parameters = true;
    tn_training_state run = net_run(tn_ddp(net_new(0, KEEP_ALL), world, &options));
    tn_zero_shard_optimizer(run.optimizer, world);
    return run;
}

/* Every rank has the plain run's model, and they have its optimizer's state between them. */
static const char *compare_runs(const tn_training_state *run, const tn_training_state *plain, tn_process_group *world) {
    REQUIRE_NO_PROBLEM(
        compare_states(tn_module_state_dict(tn_ddp_module(run->model)), tn_module_state_dict(plain->model), 1e-9));
    tn_list *state = tn_zero_full_state_dict(run->optimizer, 1);
    REQUIRE_OK(state);
    return tn_get_rank(world) == 1 ? compare_states(state, tn_optimizer_state_dict(plain->optimizer), 1e-9) : NULL;
}

static const char *trains(tn_process_group *world, void *data) {
    (void)data;
    tn_training_state plain = net_run(net_new(0, KEEP_ALL)), run = zero_run(world);
    net_train(&plain, NET_STEPS, NULL);
    net_train(&run, NET_STEPS, world);
    return compare_runs(&run, &plain, world);
}

TEST_LOOP(zero_matches_one_process, 2) {
    EXPECT_NO_PROBLEM(on_ranks(2 + _i, trains, NULL));
}

/* A group is added after the first step. */
static tn_optimizer *stepped_case(int number, tn_process_group *world) {
    tn_optimizer *optimizer = optimizer_for_case(number, two_matrices());
    if (world)
        tn_zero_shard_optimizer(optimizer, world);
    for (int batch = 0; batch < 3; batch++) {
        if (batch == 1)
            tn_optimizer_add_group(optimizer, two_matrices());
        set_batch_gradients(optimizer, batch);
        tn_optimizer_step(optimizer);
    }
    return optimizer;
}

static const char *suits_every_optimizer(tn_process_group *world, void *data) {
    (void)data;
    for (int number = 0; number < OPTIMIZER_CASES; number++) {
        tn_optimizer *plain = stepped_case(number, NULL), *sharded = stepped_case(number, world);
        for (int64_t i = 0; i < 4; i++) {
            REQUIRE_EQUAL(tn_list_get(tn_optimizer_parameters(sharded), i),
                          tn_list_get(tn_optimizer_parameters(plain), i));
            REQUIRE(tn_zero_owner(sharded, i) == i % 2);
        }
        tn_list *state = tn_zero_full_state_dict(sharded, 0);
        if (tn_get_rank(world) == 0)
            REQUIRE_NO_PROBLEM(compare_states(state, tn_optimizer_state_dict(plain), 0));
    }
    return NULL;
}

TEST(every_optimizer_gives_the_bits_of_one_process) {
    EXPECT_NO_PROBLEM(on_ranks(2, suits_every_optimizer, NULL));
}

static const char *sends_any_tensor(tn_process_group *world, void *data) {
    (void)data;
    tn_list *parameters = TN_LIST(tn_t(TENSOR(TN_FLOAT32, TN_DIMS(600, 500), 1)), tn_t(MATRIX(2, 3, 1)), SCALAR(1),
                                  VECTOR_OF(TN_FLOAT64, 1), VECTOR_OF(TN_BFLOAT16, 1, 1));
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        tn_set_grad(test_leaf(tn_list_get(parameters, i)), tn_ones_like(tn_list_get(parameters, i)));
    tn_optimizer *optimizer = tn_sgd(parameters, NULL);
    tn_optimizer_set_lr(optimizer, 0, 0.5);
    tn_zero_shard_optimizer(optimizer, world);
    tn_optimizer_step(optimizer);
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        REQUIRE_EQUAL(tn_list_get(parameters, i), tn_full_like(tn_list_get(parameters, i), tn_float(0.5)));
    return NULL;
}

TEST(parameters_may_have_any_size_strides_and_dtype) {
    EXPECT_NO_PROBLEM(on_ranks(2, sends_any_tensor, NULL));
}

/* ---- Join ---- */

enum { OVERFLOWING_STEP = 2 };

/* Rank 0 runs out first, so it has to follow another. */
static int batches_of(int rank) {
    return 1 + 2 * rank;
}

static void finish_step(const tn_training_state *run, tn_tensor *loss, int step) {
    tn_backward(tn_scaler_scale(run->scaler, step == OVERFLOWING_STEP ? tn_mul(loss, tn_float(INFINITY)) : loss));
    tn_scaler_unscale_(run->scaler, run->optimizer);
    tn_clip_grad_norm_(tn_optimizer_parameters(run->optimizer), 0.1);
    tn_scaler_step(run->scaler, run->optimizer);
    tn_scaler_update(run->scaler);
    tn_scheduler_step(run->scheduler);
    tn_optimizer_zero_grad(run->optimizer);
}

static const char *joins(tn_process_group *world, void *data) {
    (void)data;
    tn_training_state plain = net_run(net_new(0, KEEP_ALL)), run = zero_run(world);
    int size = tn_get_world_size(world);
    plain.scaler = tn_grad_scaler(test_device(), NULL);
    for (int step = 0; step < batches_of(size - 1); step++) {
        tn_tensor *sum = tn_int(0);
        for (int rank = 0; rank < size; rank++)
            sum = step < batches_of(rank) ? tn_add(sum, net_loss(plain.model, step, rank, size)) : sum;
        finish_step(&plain, tn_div(sum, tn_int(size)), step);
    }

    run.scaler = tn_grad_scaler(test_device(), NULL);
    tn_join_options options = tn_join_defaults();
    options.device = test_device();
    tn_join *join = tn_join_begin(world, &options);
    tn_join_add_ddp(join, run.model);
    tn_join_add_zero(join, run.optimizer);
    REQUIRE_ERROR(tn_join_add_zero(join, run.optimizer), TN_ERROR_STATE, "in a join already");
    for (int step = 0; step < batches_of(tn_get_rank(world)); step++)
        finish_step(&run, net_loss(run.model, step, tn_get_rank(world), size), step);
    REQUIRE_OK(tn_join_end(join));
    REQUIRE(tn_optimizer_get_lr(run.optimizer, 1) == tn_optimizer_get_lr(plain.optimizer, 1));
    return compare_runs(&run, &plain, world);
}

TEST(a_rank_that_has_run_out_follows_the_schedule_the_clipping_and_the_scaler) {
    EXPECT_NO_PROBLEM(on_ranks(3, joins, NULL));
}

static const char *stops_together(tn_process_group *world, void *data) {
    (void)data;
    tn_optimizer *optimizer = stepped_case(0, world);
    tn_join_options options = tn_join_defaults();
    options.device = test_device();
    options.throw_on_early_termination = true;
    tn_join *join = tn_join_begin(world, &options);
    tn_join_add_zero(join, optimizer);
    REQUIRE_ERROR(tn_get_rank(world) == 0 ? tn_join_end(join) : tn_optimizer_step(optimizer), TN_ERROR_PEER, "");
    REQUIRE_OK(tn_optimizer_step(optimizer));
    return NULL;
}

TEST(a_join_that_stops_all_ranks_leaves_the_optimizer_usable) {
    EXPECT_NO_PROBLEM(on_ranks(2, stops_together, NULL));
}

/* ---- Failures ---- */

static const char *refuses(tn_process_group *world, void *data) {
    (void)data;
    tn_optimizer *optimizer = tn_get_rank(world) == 0 ? tn_sgd(two_matrices(), NULL) : tn_adam(two_matrices(), NULL);
    REQUIRE_ERROR(tn_zero_shard_optimizer(optimizer, world), TN_ERROR_PEER, "optimizers or parameters differ");
    REQUIRE_ERROR(tn_zero_owner(optimizer, 0), TN_ERROR_ARGUMENT, "has not been called");
    REQUIRE_ERROR(tn_zero_shard_optimizer(tn_lbfgs(two_matrices(), NULL), world), TN_ERROR_UNSUPPORTED, "lbfgs");
    optimizer = stepped_case(0, world);
    REQUIRE_ERROR(tn_zero_shard_optimizer(optimizer, world), TN_ERROR_STATE, "already");
    REQUIRE_ERROR(tn_zero_owner(optimizer, 4), TN_ERROR_INDEX, "index 4");
    return NULL;
}

TEST(bad_optimizers_are_refused) {
    EXPECT_NO_PROBLEM(on_ranks(2, refuses, NULL));
}

static const char *loses_a_peer(tn_process_group *world, void *dies) {
    tn_optimizer *optimizer = stepped_case(0, world);
    /* Rank 1 goes on only once rank 0 is past all that must succeed. */
    bool is_culprit = tn_get_rank(world) == 1;
    REQUIRE_OK(optimizer);
    (is_culprit ? tn_recv : tn_send)(SCALAR(0), !is_culprit, 0, world);
    if (is_culprit && *(bool *)dies)
        raise(SIGKILL);
    if (is_culprit)
        tn_error_set(TN_ERROR_USER, "earlier");
    REQUIRE_ERROR(tn_optimizer_step(optimizer), is_culprit ? TN_ERROR_USER : TN_ERROR_PEER, "");
    REQUIRE(tn_barrier(world) != TN_OK);
    tn_error_clear();
    return NULL;
}

TEST_LOOP(a_step_fails_if_a_peer_fails_or_dies, 2) {
    bool dies = _i;
    EXPECT_NO_PROBLEM(test_on_job((test_job){.world_size = 2, .casualties = dies << 1}, loses_a_peer, &dies));
}
