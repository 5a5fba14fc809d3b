/* The rates of single schedules. The long decimals are PyTorch 2.13's. */
#include "schedules/rates.h"

TEST(steps_drop_the_rate) {
    EXPECT_RATES(tn_step_lr(at_rate(1), 2, 0.5), 1, 1, 0.5, 0.5, 0.25, 0.25);
    EXPECT_RATES(tn_multi_step_lr(at_rate(1), STEPS(3, 1, 3), 3, 0.5), 1, 0.5, 0.5, 0.125, 0.125);
    EXPECT_RATES(tn_multi_step_lr(at_rate(1), STEPS(0), 1, 0.5), 0.5, 0.5);
    EXPECT_RATES(tn_multi_step_lr(at_rate(1), NULL, 0, 0.5), 1, 1);
    EXPECT_RATES(tn_exponential_lr(at_rate(1), 0.5), 1, 0.5, 0.25);
}

TEST(warm_ups_end_at_the_base_rate) {
    EXPECT_RATES(tn_linear_lr(at_rate(0.1), 0.1, 1, 10), 0.01, 0.019, 0.028, 0.037, 0.046, 0.055, 0.064, 0.073, 0.082,
                 0.091, 0.1, 0.1);
    EXPECT_RATES(tn_constant_lr(at_rate(0.1), 0.1, 5), 0.01, 0.01, 0.01, 0.01, 0.01, 0.1, 0.1);
    EXPECT_RATES(tn_constant_lr(at_rate(0.1), 0, 2), 0, 0, 0.1);
}

TEST(a_warm_up_of_no_steps_is_over) {
    EXPECT_RATES(tn_linear_lr(at_rate(1), 0.1, 1, 0), 1, 1);
    EXPECT_RATES(tn_constant_lr(at_rate(1), 0.1, 0), 1, 1);
}

TEST_LOOP(a_line_down_to_zero_ends_on_it, 12) {
    tn_scheduler *schedule = tn_linear_lr(at_rate(0.3), 0.7, 0, _i + 1);
    for (int step = 0; step < _i + 3; step++)
        EXPECT_OK(tn_scheduler_step(schedule));
    EXPECT(tn_scheduler_get_last_lr(schedule, 0) == 0);
}

TEST(the_polynomial_stays_at_its_end) {
    EXPECT_RATES(tn_polynomial_lr(at_rate(16), 4, 2), 16, 9, 4, 1, 0, 0);
    EXPECT_RATES(tn_polynomial_lr(at_rate(1), 1, 0), 1, 1, 1);
}

TEST(the_cosine_falls_and_climbs_again) {
    const double high = 0.868198051533946, low = 0.231801948466054;
    EXPECT_RATES(tn_cosine_annealing_lr(at_rate(1), 4, 0.1), 1, high, 0.55, low, 0.1, low, 0.55, high, 1, high, 0.55,
                 low, 0.1, low);
    EXPECT_RATES(tn_cosine_annealing_lr(at_rate(1), 1, 0), 1, 0, 1, 0, 1);
}

TEST(the_cosine_restarts) {
    EXPECT_RATES(tn_cosine_annealing_warm_restarts(at_rate(1), 2, 1, 0.5), 1, 0.75, 1, 0.75, 1);
    tn_scheduler *schedule = tn_cosine_annealing_warm_restarts(at_rate(1), 1, 3, 0);
    EXPECT_RATES(schedule, 1, 1, 0.75, 0.25, 1);
    tn_scheduler_step_to(schedule, 1.5);
    EXPECT(tn_scheduler_last_epoch(schedule) == 1);
    EXPECT_RATES(schedule, 0.933012701892219, 0.5);
    EXPECT_ERROR(tn_scheduler_step_to(schedule, -1), TN_ERROR_ARGUMENT, "`epoch`");
    EXPECT_ERROR(tn_scheduler_step_to(schedule, INFINITY), TN_ERROR_ARGUMENT, "`epoch`");
    EXPECT_ERROR(tn_scheduler_step_to(tn_step_lr(at_rate(1), 1, 1), 1), TN_ERROR_ARGUMENT, "tn_step_lr only goes");
}

TEST(functions_give_factors_for_each_group) {
    int destroyed = 0;
    tn_optimizer *optimizer = at_rate(12);
    add_group_at_rate(optimizer, 5);
    tn_scheduler *schedule = tn_lambda_lr(optimizer, reciprocal, &destroyed, test_count_call);
    EXPECT_RATES(schedule, 6, 4, 3);
    EXPECT_NEAR(tn_optimizer_get_lr(optimizer, 1), 1);
    tn_free(schedule);
    EXPECT(destroyed == 1);
    EXPECT_RATES(tn_multiplicative_lr(at_rate(12), reciprocal, NULL, NULL), 12, 4, 1);
}

static double by_cycle(int64_t cycle, int64_t step, void *data) {
    (void)step;
    (void)data;
    return (double)cycle;
}

TEST(triangles_scale_by_their_mode) {
    tn_cyclic_lr_options options = tn_cyclic_lr_defaults();
    options.step_size_up = 2;
    EXPECT_RATES(tn_cyclic_lr(at_rate(9), 1, 3, &options), 1, 2, 3, 2, 1, 2, 3);
    options.step_size_down = 1;
    options.mode = TN_CYCLIC_TRIANGULAR2;
    EXPECT_RATES(tn_cyclic_lr(at_rate(9), 1, 3, &options), 1, 2, 3, 1, 1.5, 2, 1);
    options.mode = TN_CYCLIC_EXP_RANGE;
    options.gamma = 0.5;
    EXPECT_RATES(tn_cyclic_lr(at_rate(9), 1, 3, &options), 1, 1.5, 1.5, 1, 1.0625);
    options.scale_fn = by_cycle;
    EXPECT_RATES(tn_cyclic_lr(at_rate(9), 1, 3, &options), 1, 2, 3, 1, 3, 5);
}

TEST(momentum_falls_as_the_rate_rises) {
    tn_optimizer *sgd = at_rate(9), *adam = tn_adam(TN_LIST(VECTOR(0)), NULL);
    add_group_at_rate(sgd, 9);
    tn_cyclic_lr_options options = tn_cyclic_lr_defaults();
    options.step_size_up = 2;
    tn_scheduler_step(tn_cyclic_lr(adam, 1, 3, &options));
    EXPECT_NEAR(tn_optimizer_get_option(adam, 0, "beta1"), 0.85);

    options.max_lrs = (const double[]){3, 5};
    options.base_momentums = (const double[]){0.8, 0.1};
    options.group_count = 2;
    tn_scheduler *schedule = tn_cyclic_lr(sgd, 1, 7, &options);
    add_group_at_rate(sgd, 9);
    tn_scheduler_step(schedule);
    for (int group = 0; group < 3; group++) {
        EXPECT_NEAR(tn_optimizer_get_lr(sgd, group), 2 + group);
        EXPECT_NEAR(tn_optimizer_get_option(sgd, group, "momentum"), group == 1 ? 0.5 : 0.85);
    }
}

static tn_one_cycle_lr_options straight_cycle(double pct_start) {
    tn_one_cycle_lr_options options = tn_one_cycle_lr_defaults();
    options.pct_start = pct_start;
    options.div_factor = 2;
    options.final_div_factor = 4;
    options.anneal_strategy = TN_ANNEAL_LINEAR;
    return options;
}

TEST(one_cycle_rises_once_and_ends) {
    tn_one_cycle_lr_options options = straight_cycle(0.5);
    tn_optimizer *optimizer = at_rate(9);
    tn_scheduler *schedule = tn_one_cycle_lr(optimizer, 8, 6, &options);
    EXPECT(tn_optimizer_get_option(optimizer, 0, "initial_lr") == 4);
    EXPECT_RATES(schedule, 4, 6, 8);
    EXPECT_NEAR(tn_optimizer_get_option(optimizer, 0, "momentum"), 0.85);
    EXPECT_RATES(schedule, 8, 17.0 / 3, 10.0 / 3, 1, 1);
    EXPECT_NEAR(tn_optimizer_get_option(optimizer, 0, "momentum"), 0.95);
    EXPECT_ERROR(tn_scheduler_step(schedule), TN_ERROR_STATE, "all of its 6 steps");
    EXPECT(tn_scheduler_last_epoch(schedule) == 6);

    options = straight_cycle(0.375);
    options.three_phase = true;
    EXPECT_RATES(tn_one_cycle_lr(at_rate(9), 8, 8, &options), 4, 6, 8, 6, 4, 3, 2, 1);
    EXPECT_RATES(tn_one_cycle_lr(at_rate(9), 1, 10, NULL), 0.04, 0.52, 1, 0.950484632013474);
}

TEST(a_phase_of_no_length_is_at_its_end) {
    tn_one_cycle_lr_options options = straight_cycle(0.5);
    EXPECT_RATES(tn_one_cycle_lr(at_rate(9), 8, 2, &options), 8, 1, 1);
}

/* Each pair is a metric, and the rate after it. */
static void expect_reactions(const tn_reduce_lr_on_plateau_options *options, const double *pairs, int count) {
    tn_scheduler *schedule = tn_reduce_lr_on_plateau(at_rate(8), options);
    for (int i = 0; i < count; i += 2) {
        EXPECT_OK(tn_scheduler_step_metric(schedule, pairs[i]));
        EXPECT_NEAR(tn_scheduler_get_last_lr(schedule, 0), pairs[i + 1]);
    }
    EXPECT(tn_scheduler_last_epoch(schedule) == count / 2);
}

TEST(a_plateau_lowers_the_rate) {
    tn_reduce_lr_on_plateau_options options = tn_reduce_lr_on_plateau_defaults();
    options.factor = 0.5;
    options.patience = 1;
    options.threshold = 0.1;
    expect_reactions(&options, TEST_VALUES(10, 8, 9.5, 8, 8.9, 8, NAN, 8, 8.5, 4, 9, 4, 9, 2));
    options.patience = 0;
    options.cooldown = 1;
    options.min_lr = 3;
    options.maximize = options.absolute_threshold = true;
    expect_reactions(&options, TEST_VALUES(10, 8, 10.5, 8, 10.55, 4, 0, 4, 0, 3, 0, 3, 0, 3));
    options.eps = 4;
    expect_reactions(&options, TEST_VALUES(10, 8, 0, 8));
}

TEST(the_swa_rate_is_reached_and_held) {
    tn_swa_lr_options options = tn_swa_lr_defaults();
    options.anneal_epochs = 3;
    EXPECT_RATES(tn_swa_lr(at_rate(5), 1, &options), 5, 4, 2, 1, 1);
    options.anneal_strategy = TN_ANNEAL_LINEAR;
    EXPECT_RATES(tn_swa_lr(at_rate(4), 1, &options), 4, 3, 2, 1, 1);
    options.anneal_epochs = 0;
    EXPECT_RATES(tn_swa_lr(at_rate(4), 1, &options), 1, 1);
}

TEST(a_group_added_later_has_its_own_rate) {
    tn_optimizer *optimizer = at_rate(1);
    tn_scheduler *schedule = tn_cosine_annealing_lr(optimizer, 1, 0);
    add_group_at_rate(optimizer, 0.25);
    EXPECT_RATES(schedule, 1, 0, 1);
    EXPECT_NEAR(tn_optimizer_get_lr(optimizer, 1), 0.25);
}

TEST(updates_use_the_scheduled_rate) {
    tn_tensor *parameter = test_leaf(VECTOR(0));
    tn_optimizer *optimizer = tn_sgd(TN_LIST(parameter), NULL);
    tn_optimizer_set_lr(optimizer, 0, 1);
    tn_scheduler *schedule = tn_step_lr(optimizer, 1, 0.5);
    tn_set_grad(parameter, VECTOR(-1));
    for (int step = 0; step < 3; step++) {
        tn_optimizer_step(optimizer);
        tn_scheduler_step(schedule);
    }
    EXPECT_EQUAL(parameter, VECTOR(1.75));
    tn_free(optimizer);
    EXPECT_OK(tn_scheduler_step(schedule));
}
