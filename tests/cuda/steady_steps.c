/* A steady training step involves the host only to queue work: a small network's, and those of tensor-bench. */
#include "cuda/trainer.h"
#include "models.h"
#include "workloads.h"

#include <stdatomic.h>
#include <tensor/op.h>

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

/* gpt2_gpu and resnet18_gpu, with the same layers at small sizes. */
static struct job small_gpu_workload(bool is_gpt) {
    struct variant variant = {test_device(), TN_BFLOAT16, 2};
    if (!is_gpt)
        return training(resnet18(8, 16), tn_randn(TN_DIMS(2, 3, 32, 32), TN_FLOAT32, tn_cpu()), 16, variant);
    struct gpt_shape shape = {.vocabulary = 41, .context = 16, .width = 32, .heads = 2, .layers = 2};
    return training(gpt(shape), tn_randint(0, 41, TN_DIMS(2, 16), TN_INT64, tn_cpu()), 41, variant);
}

TEST_LOOP(the_gpu_workloads_are_steady_and_replay_as_graphs, 2) {
    SKIP_UNLESS(is_emulated(), "the emulator's counts");
    static const int64_t most_launches[] = {359, 139}; /* of ResNet, and of a GPT of two layers */
    struct job job = small_gpu_workload(_i);
    take_step(&job);
    take_step(&job);
    watch_cpu_kernels();
    cpu_kernel_calls = 0;
    int64_t allocations = system_allocations(), waits = emulator_count(EMULATOR_HOST_WAITS);
    int64_t launches = emulator_count(EMULATOR_LAUNCHES);
    take_step(&job);
    EXPECT(!tn_error() && cpu_kernel_calls == 0 && system_allocations() == allocations);
    ck_assert_int_eq(emulator_count(EMULATOR_HOST_WAITS), waits);
    ck_assert_int_le(emulator_count(EMULATOR_LAUNCHES) - launches, most_launches[_i]);

    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    take_step(&job);
    EXPECT_OK(tn_cuda_graph_end(graph));
    tn_tensor *weight = tn_list_get(tn_module_parameters(job.model), 0), *before = on_cpu(weight);
    EXPECT_OK(tn_cuda_graph_replay(graph));
    EXPECT(test_compare(on_cpu(weight), before, 0) != NULL && !tn_error());
}
