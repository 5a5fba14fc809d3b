/* What the tests of schedulers share. */
#ifndef TESTS_SCHEDULES_RATES_H
#define TESTS_SCHEDULES_RATES_H

#include "support/test.h"

#define STEPS(...) ((const int64_t[]){__VA_ARGS__})
#define SCHEDULERS(...) ((tn_scheduler *const[]){__VA_ARGS__})

/* SGD without momentum. */
static inline tn_optimizer *at_rate(double lr) {
    tn_optimizer *optimizer = tn_sgd(TN_LIST(VECTOR(0)), NULL);
    tn_optimizer_set_lr(optimizer, 0, lr);
    return optimizer;
}

static inline void add_group_at_rate(tn_optimizer *optimizer, double lr) {
    tn_optimizer_set_lr(optimizer, tn_optimizer_add_group(optimizer, TN_LIST(VECTOR(0))), lr);
}

#define EXPECT_NEAR(actual, expected) ck_assert_double_eq_tol(actual, expected, 1e-14)

/* Checks the first group's present rate, and its rate after each step. */
static inline void expect_rates(tn_scheduler *scheduler, const double *rates, int count) {
    EXPECT_NO_PROBLEM(tn_error());
    for (int step = 0; step < count; step++) {
        if (step > 0)
            EXPECT_OK(tn_scheduler_step(scheduler));
        EXPECT_NEAR(tn_scheduler_get_last_lr(scheduler, 0), rates[step]);
    }
}
#define EXPECT_RATES(scheduler, ...) expect_rates(scheduler, TEST_VALUES(__VA_ARGS__))

static inline double reciprocal(int64_t step, int64_t group, void *data) {
    (void)data;
    return 1 / (double)(step + group + 2);
}

#endif
