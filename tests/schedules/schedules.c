/* Learning-rate schedules. The long decimals are PyTorch 2.13's. */
#include "support/test.h"

static tn_optimizer *at_rate_one(tn_tensor *parameter) {
    tn_optimizer *optimizer = tn_sgd(TN_LIST(parameter), NULL);
    tn_optimizer_set_lr(optimizer, 0, 1);
    return optimizer;
}

/* Steps one scheduler, or two, and checks the rate after each step. */
static void expect_rates(tn_optimizer *optimizer, tn_scheduler *first, tn_scheduler *second, const double *rates,
                         int count) {
    for (int step = 0; step < count; step++) {
        EXPECT_OK(tn_scheduler_step(first));
        if (second)
            EXPECT_OK(tn_scheduler_step(second));
        ck_assert_double_eq_tol(tn_optimizer_get_lr(optimizer, 0), rates[step], 1e-14);
    }
}

TEST(step_lr_drops_at_each_period) {
    tn_optimizer *optimizer = at_rate_one(VECTOR(0));
    expect_rates(optimizer, tn_step_lr(optimizer, 2, 0.5), NULL, TEST_VALUES(1, 0.5, 0.5, 0.25, 0.25));
}

TEST(the_cosine_falls_and_climbs_again) {
    const double high = 0.868198051533946, low = 0.231801948466054;
    tn_optimizer *optimizer = at_rate_one(VECTOR(0));
    expect_rates(optimizer, tn_cosine_annealing_lr(optimizer, 4, 0.1), NULL,
                 TEST_VALUES(high, 0.55, low, 0.1, low, 0.55, high, 1, high, 0.55, low, 0.1, low));
    optimizer = at_rate_one(VECTOR(0));
    expect_rates(optimizer, tn_cosine_annealing_lr(optimizer, 1, 0), NULL, TEST_VALUES(0, 1, 0, 1));
}

TEST(schedules_chain) {
    tn_optimizer *optimizer = at_rate_one(VECTOR(0));
    expect_rates(optimizer, tn_cosine_annealing_lr(optimizer, 4, 0), tn_step_lr(optimizer, 3, 0.5),
                 TEST_VALUES(0.853553390593274, 0.5, 0.0732233047033631, 0, 0.146446609406726, 0.25, 0.426776695296637,
                             0.5, 0.213388347648319));
}

TEST(a_group_added_later_has_its_own_rate) {
    tn_optimizer *optimizer = at_rate_one(VECTOR(0));
    tn_scheduler *schedule = tn_cosine_annealing_lr(optimizer, 1, 0);
    tn_optimizer_add_group(optimizer, TN_LIST(VECTOR(0)));
    expect_rates(optimizer, schedule, NULL, TEST_VALUES(0, 1));
    ck_assert_double_eq_tol(tn_optimizer_get_lr(optimizer, 1), 0.001, 1e-15);
}

TEST(updates_use_the_scheduled_rate) {
    tn_tensor *parameter = test_leaf(VECTOR(0));
    tn_optimizer *optimizer = at_rate_one(parameter);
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

TEST(bad_schedules_are_refused) {
    tn_optimizer *optimizer = at_rate_one(VECTOR(0));
    EXPECT_ERROR(tn_step_lr(optimizer, 0, 0.5), TN_ERROR_ARGUMENT, "`step_size`");
    EXPECT_ERROR(tn_step_lr(optimizer, 1, -1), TN_ERROR_ARGUMENT, "`gamma`");
    EXPECT_ERROR(tn_cosine_annealing_lr(optimizer, -4, 0), TN_ERROR_ARGUMENT, "`t_max`");
    EXPECT_ERROR(tn_cosine_annealing_lr(optimizer, 4, NAN), TN_ERROR_ARGUMENT, "`eta_min`");
    EXPECT_ERROR(tn_cosine_annealing_lr(NULL, 4, 0), TN_ERROR_HANDLE, "expected an optimizer");
    EXPECT_ERROR(tn_scheduler_step((tn_scheduler *)optimizer), TN_ERROR_HANDLE, "expected a scheduler");
}
