/* Every optimizer steps without the host, and so can be replayed. */
#include "support/optimizers.h"
#include "cuda/gpu.h"

static void clip_and_step(tn_optimizer *optimizer, tn_tensor *skip) {
    set_batch_gradients(optimizer, 0);
    tn_clip_grad_norm_(tn_optimizer_parameters(optimizer), 1);
    EXPECT_OK(tn_optimizer_step_unless(optimizer, skip));
}

TEST_LOOP(the_host_does_not_wait_for_a_step, OPTIMIZER_CASES) {
    SKIP_UNLESS(is_emulated(), "the emulator's count of waits");
    tn_optimizer *optimizer = optimizer_for_case(_i, two_matrices());
    tn_tensor *skip = SCALAR(0);
    clip_and_step(optimizer, skip);
    int64_t waits = emulator_count(EMULATOR_HOST_WAITS);
    tn_optimizer_set_lr(optimizer, 0, 0.25);
    clip_and_step(optimizer, skip);
    ck_assert_int_eq(emulator_count(EMULATOR_HOST_WAITS), waits);
}

TEST_LOOP(a_replay_follows_the_options_the_flag_and_loaded_state, OPTIMIZER_CASES) {
    const char *followed[] = {"lr", "weight_decay", "beta1", "beta2", "momentum"};
    tn_optimizer *eager = optimizer_for_case(_i, two_matrices()), *replayed = optimizer_for_case(_i, two_matrices());
    tn_tensor *skip = SCALAR(0);
    clip_and_step(eager, skip);
    clip_and_step(replayed, skip);
    tn_list *early = tn_list_clone(tn_optimizer_state_dict(eager));
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    clip_and_step(replayed, skip);
    EXPECT_OK(tn_cuda_graph_end(graph));
    for (int step = 0; step < 4; step++) {
        for (int side = 0; side < 2; side++) {
            tn_optimizer *optimizer = side ? replayed : eager;
            if (step == 2)
                tn_optimizer_load_state_dict(optimizer, early);
            for (int i = 0; i < COUNT_OF(followed); i++)
                if (tn_optimizer_has_option(optimizer, 0, followed[i]))
                    tn_optimizer_set_option(optimizer, 0, followed[i],
                                            0.75 * tn_optimizer_get_option(optimizer, 0, followed[i]));
        }
        tn_fill_(skip, tn_int(step == 1));
        clip_and_step(eager, skip);
        tn_cuda_graph_replay(graph);
    }
    expect_snapshot(replayed, optimizer_snapshot(eager));
}

TEST(state_is_neither_made_nor_loaded_during_a_capture) {
    tn_optimizer *optimizer = tn_adamw(two_matrices(), NULL);
    tn_list *state = tn_optimizer_state_dict(optimizer);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    set_batch_gradients(optimizer, 0);
    EXPECT_ERROR(tn_optimizer_step(optimizer), TN_ERROR_STATE, "take one step before the capture");
    EXPECT_ERROR(tn_optimizer_load_state_dict(optimizer, state), TN_ERROR_STATE, "every replay");
    EXPECT_OK(tn_cuda_graph_end(graph));
}

TEST_LOOP(a_flag_on_the_gpu_skips_parameters_on_the_cpu_too, 2) {
    tn_list *parameters = two_matrices();
    tn_list_set(parameters, 1, test_leaf(on_cpu(tn_list_get(parameters, 1))));
    tn_optimizer *optimizer = _i ? tn_adafactor(parameters, NULL) : tn_adamw(parameters, NULL);
    train_on_batches(optimizer, 0, 1);
    tn_list *before = optimizer_snapshot(optimizer);
    tn_optimizer_step_unless(optimizer, SCALAR(1));
    expect_snapshot(optimizer, before);
}
