/* Training on a GPU: it tracks the CPU, and a steady step involves the host only to queue work. */
#include "cuda/trainer.h"

#include <stdatomic.h>
#include <tensor/op.h>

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

static atomic_int cpu_kernel_calls;

static tn_kernel_result count_and_decline(const tn_kernel_call *call) {
    (void)call;
    cpu_kernel_calls++;
    return TN_KERNEL_DECLINED;
}

/* Puts a kernel that counts before the CPU's own, for each op that has kernels. */
static void watch_cpu_kernels(void) {
    for (int64_t i = 0; i < tn_op_count(); i++)
        if (tn_op_at(i)->shape && !(tn_op_at(i)->tags & TN_OP_VIEW))
            EXPECT_OK(tn_register_kernel(tn_op_name(tn_op_at(i)), TN_DEVICE_CPU, count_and_decline, NULL));
}

static int64_t system_allocations(void) {
    tn_memory_stats stats = {.size = sizeof stats};
    tn_memory_get_stats(test_device(), &stats);
    return stats.system_allocations;
}

TEST(a_steady_step_runs_no_cpu_kernel_never_waits_and_asks_for_no_memory) {
    struct trainer trainer = trainer_new(test_device(), TN_FLOAT32, TN_CONTIGUOUS_FORMAT);
    watch_cpu_kernels();
    trainer_load(&trainer, 0);
    EXPECT(cpu_kernel_calls > 0);
    for (int step = 0; step < 2; step++)
        tn_free(trainer_step(&trainer));

    cpu_kernel_calls = 0;
    int64_t allocations = system_allocations(), waits = is_emulated() ? emulator_count(EMULATOR_HOST_WAITS) : 0;
    tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_ERROR);
    for (int step = 0; step < 3; step++) {
        tn_free(trainer_step(&trainer));
        EXPECT_OK(tn_scheduler_step(trainer.scheduler));
    }
    EXPECT(cpu_kernel_calls == 0 && system_allocations() == allocations);
    EXPECT(!is_emulated() || emulator_count(EMULATOR_HOST_WAITS) == waits);
}
