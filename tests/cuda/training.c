/* Training on a GPU tracks the CPU, and can be repeated. */
#include "cuda/trainer.h"

enum { STEPS = 30 };

static void train(const struct trainer *trainer, double *losses) {
    for (int step = 0; step < STEPS; step++) {
        tn_scope scope = tn_scope_begin();
        trainer_load(trainer, step);
        losses[step] = tn_item(trainer_step(trainer));
        EXPECT_OK(tn_scheduler_step(trainer->scheduler));
        tn_scope_end(scope);
    }
}

/* Both devices draw the same dropout masks, so only rounding sets the two runs apart. */
TEST_LOOP(losses_track_the_cpu, 4) {
    static const struct {
        tn_dtype dtype;
        tn_memory_format format;
        double tolerance;
    } runs[] = {{TN_FLOAT32, TN_CONTIGUOUS_FORMAT, 1e-3},
                {TN_FLOAT32, TN_CHANNELS_LAST, 1e-3},
                {TN_FLOAT64, TN_CONTIGUOUS_FORMAT, 1e-9},
                {TN_BFLOAT16, TN_CHANNELS_LAST, 0.1}};
    double expected[STEPS], losses[STEPS];
    struct trainer on_host = trainer_new(tn_cpu(), runs[_i].dtype, runs[_i].format);
    train(&on_host, expected);
    struct trainer on_device = trainer_new(test_device(), runs[_i].dtype, runs[_i].format);
    train(&on_device, losses);
    for (int step = 0; step < STEPS; step++)
        ck_assert_double_eq_tol(losses[step], expected[step], runs[_i].tolerance);
    ck_assert_double_lt(losses[STEPS - 1], losses[0] / 4);
    if (runs[_i].dtype == TN_FLOAT64)
        expect_same_weights(&on_device, &on_host, runs[_i].tolerance);
}

TEST(deterministic_runs_give_the_same_bits) {
    tn_set_setting(TN_SETTING_DETERMINISTIC, 1);
    double losses[STEPS];
    struct trainer runs[2];
    for (int i = 0; i < 2; i++) {
        runs[i] = trainer_new(test_device(), TN_FLOAT32, TN_CONTIGUOUS_FORMAT);
        train(&runs[i], losses);
    }
    expect_same_weights(&runs[0], &runs[1], 0);
}
