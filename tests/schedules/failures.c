/* What schedulers refuse, and that a refusal changes nothing. */
#include "schedules/rates.h"

#define EXPECT_REFUSED(call, fragment) EXPECT_FAILURE(call, NULL, TN_ERROR_ARGUMENT, fragment)

TEST(bad_arguments_are_refused) {
    tn_optimizer *optimizer = at_rate(1);
    EXPECT_REFUSED(tn_step_lr(optimizer, 0, 0.5), "step_lr: `step_size` must be at least 1, but is 0");
    EXPECT_REFUSED(tn_step_lr(optimizer, 1, -1), "`gamma`");
    EXPECT_REFUSED(tn_multi_step_lr(optimizer, STEPS(2, -1), 2, 0.5), "`milestones`");
    EXPECT_REFUSED(tn_multi_step_lr(optimizer, NULL, 1, 0.5), "`milestones` is NULL");
    EXPECT_REFUSED(tn_multi_step_lr(optimizer, STEPS(2), -1, 0.5), "`count`");
    EXPECT_REFUSED(tn_exponential_lr(optimizer, INFINITY), "`gamma`");
    EXPECT_REFUSED(tn_constant_lr(optimizer, 1.5, 5), "`factor`");
    EXPECT_REFUSED(tn_linear_lr(optimizer, 0, 1, 5), "`start_factor` must be in (0, 1]");
    EXPECT_REFUSED(tn_polynomial_lr(optimizer, -1, 1), "`total_iters`");
    EXPECT_REFUSED(tn_cosine_annealing_lr(optimizer, -4, 0), "`t_max`");
    EXPECT_REFUSED(tn_cosine_annealing_lr(optimizer, 4, NAN), "`eta_min`");
    EXPECT_REFUSED(tn_cosine_annealing_warm_restarts(optimizer, 4, 0, 0), "`t_mult`");
    EXPECT_REFUSED(tn_cyclic_lr(optimizer, -1, 1, NULL), "`base_lr`");
    EXPECT_REFUSED(tn_one_cycle_lr(optimizer, 1, 0, NULL), "`total_steps`");
    EXPECT_REFUSED(tn_swa_lr(optimizer, NAN, NULL), "`swa_lr`");
    EXPECT_REFUSED(tn_one_cycle_lr(tn_adagrad(TN_LIST(VECTOR(0)), NULL), 1, 9, NULL), "`cycle_momentum`");
    EXPECT(tn_optimizer_get_lr(optimizer, 0) == 1 && isnan(tn_optimizer_get_option(optimizer, 0, "initial_lr")));
}

TEST(bad_options_are_refused) {
    tn_optimizer *optimizer = at_rate(1);
    tn_cyclic_lr_options cyclic = tn_cyclic_lr_defaults();
    cyclic.mode = (tn_cyclic_mode)3;
    EXPECT_REFUSED(tn_cyclic_lr(optimizer, 1, 2, &cyclic), "`mode`");
    cyclic.size = 0;
    EXPECT_REFUSED(tn_cyclic_lr(optimizer, 1, 2, &cyclic), "size");
    tn_reduce_lr_on_plateau_options plateau = tn_reduce_lr_on_plateau_defaults();
    plateau.min_lrs = (const double[]){-1};
    EXPECT_REFUSED(tn_reduce_lr_on_plateau(optimizer, &plateau), "`min_lrs` needs a value for each of 1 groups");
    plateau.group_count = 1;
    EXPECT_REFUSED(tn_reduce_lr_on_plateau(optimizer, &plateau), "`min_lr`");
    plateau.factor = 1;
    EXPECT_REFUSED(tn_reduce_lr_on_plateau(optimizer, &plateau), "`factor` must be in [0, 1)");
}

TEST(wrong_handles_and_wrong_steps_are_refused) {
    tn_optimizer *optimizer = at_rate(1);
    tn_scheduler *schedule = tn_step_lr(optimizer, 1, 0.5);
    EXPECT_ERROR(tn_cosine_annealing_lr(NULL, 4, 0), TN_ERROR_HANDLE, "expected an optimizer");
    EXPECT_ERROR(tn_scheduler_step((tn_scheduler *)optimizer), TN_ERROR_HANDLE, "expected a scheduler");
    EXPECT_FAILURE(tn_scheduler_last_epoch(NULL), -1, TN_ERROR_HANDLE, "expected a scheduler");
    EXPECT_ERROR(tn_scheduler_get_last_lr(schedule, 1), TN_ERROR_INDEX, "group 1");
    EXPECT_ERROR(tn_scheduler_step_metric(schedule, 1), TN_ERROR_ARGUMENT, "follows no metric");
    EXPECT_ERROR(tn_scheduler_step(tn_reduce_lr_on_plateau(optimizer, NULL)), TN_ERROR_ARGUMENT,
                 "needs tn_scheduler_step_metric");
    tn_error_set(TN_ERROR_USER, "earlier");
    EXPECT(tn_scheduler_get_last_lr(schedule, 0) == 1);
    EXPECT_FAILURE(tn_scheduler_step(schedule), TN_ERROR_USER, TN_ERROR_USER, "earlier");
    EXPECT_RATES(schedule, 1, 0.5);
}

TEST(data_is_destroyed_when_a_scheduler_cannot_be_made) {
    int destroyed = 0;
    EXPECT_ERROR(tn_lambda_lr(NULL, reciprocal, &destroyed, test_count_call), TN_ERROR_HANDLE, "lambda_lr");
    EXPECT_REFUSED(tn_multiplicative_lr(at_rate(1), NULL, &destroyed, test_count_call), "`function` is NULL");
    tn_cyclic_lr_options options = tn_cyclic_lr_defaults();
    options.scale_fn = reciprocal;
    options.scale_data = &destroyed;
    options.destroy_scale_data = test_count_call;
    EXPECT_REFUSED(tn_cyclic_lr(at_rate(1), 1, NAN, &options), "`max_lr`");
    EXPECT(destroyed == 3);
}

/* The second group gets `*data`, where NaN stands for an error. */
static double second_group_gets(int64_t step, int64_t group, void *data) {
    (void)step;
    double factor = group == 1 ? *(const double *)data : 1;
    if (isnan(factor))
        tn_error_set(TN_ERROR_USER, "no factor");
    return factor;
}

TEST(a_failed_step_moves_no_group_and_no_part) {
    double factor = -1;
    tn_optimizer *optimizer = at_rate(1);
    add_group_at_rate(optimizer, 1);
    tn_scheduler *chain =
        tn_chained_scheduler(SCHEDULERS(tn_polynomial_lr(optimizer, 4, 1),
                                        tn_multiplicative_lr(optimizer, second_group_gets, &factor, NULL)),
                             2);
    EXPECT_ERROR(tn_scheduler_step(chain), TN_ERROR_ARGUMENT, "group 1 would get the learning rate -0.75 at step 1");
    factor = NAN;
    EXPECT_ERROR(tn_scheduler_step(chain), TN_ERROR_USER, "no factor");
    EXPECT_ERROR(tn_lambda_lr(optimizer, second_group_gets, &factor, NULL), TN_ERROR_USER, "no factor");
    factor = 1;
    EXPECT(tn_scheduler_last_epoch(chain) == 0);
    EXPECT_RATES(chain, 1, 0.75, 0.5);
}

TEST(a_momentum_that_the_optimizer_refuses_leaves_it_as_it_was) {
    tn_optimizer *optimizer = tn_adam(TN_LIST(VECTOR(0)), NULL);
    add_group_at_rate(optimizer, 0.5);
    tn_one_cycle_lr_options options = tn_one_cycle_lr_defaults();
    options.max_momentums = (const double[]){0.95, 1};
    options.group_count = 2;
    EXPECT_REFUSED(tn_one_cycle_lr(optimizer, 1, 10, &options), "beta1");
    EXPECT(tn_optimizer_get_lr(optimizer, 0) == 0.001 && tn_optimizer_get_lr(optimizer, 1) == 0.5);
    EXPECT(tn_optimizer_get_option(optimizer, 0, "beta1") == 0.9);
    EXPECT(isnan(tn_optimizer_get_option(optimizer, 0, "initial_lr")));
}

TEST(a_cuda_graph_cannot_capture_a_step) {
    if (test_device().type != TN_DEVICE_CUDA)
        return;
    tn_scheduler *schedule = tn_exponential_lr(at_rate(1), 0.5);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    EXPECT_ERROR(tn_scheduler_step(schedule), TN_ERROR_STATE, "between replays");
    tn_cuda_graph_end(graph);
    EXPECT_RATES(schedule, 1, 0.5);
}
