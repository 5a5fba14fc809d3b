/* What autocast and the gradient scaler promise on a GPU: no waits, and steps that a graph can replay. */
#include "cuda/gpu.h"

enum { STEPS = 10 };

struct run {
    tn_tensor *weight, *inputs, *targets;
    tn_optimizer *optimizer;
    tn_scaler *scaler;
};

/* The first scale overflows, and so does a later one that it grows to. */
static struct run run_new(void) {
    struct run run = {test_leaf(MATRIX(3, 4, 0.5, -0.25, 0.125, 1, -0.75)), MATRIX(2, 4, 1, 2, -1),
                      VECTOR_OF(TN_INT64, 0, 2), NULL, NULL};
    tn_scaler_options options = tn_scaler_defaults();
    options.init_scale = 0x1p18;
    options.growth_interval = 2;
    run.optimizer = tn_adamw(TN_LIST(run.weight), NULL);
    run.scaler = tn_grad_scaler(test_device(), &options);
    return run;
}

static void step(const struct run *run) {
    tn_scope scope = tn_scope_begin();
    tn_autocast(TN_DEVICE_CUDA, TN_FLOAT16);
    tn_tensor *loss = tn_cross_entropy(tn_linear(run->inputs, run->weight, NULL), run->targets, TN_REDUCE_MEAN);
    tn_optimizer_zero_grad(run->optimizer);
    tn_backward(tn_scaler_scale(run->scaler, loss));
    tn_scaler_unscale_(run->scaler, run->optimizer);
    tn_clip_grad_norm_(TN_LIST(run->weight), 1);
    tn_scaler_step(run->scaler, run->optimizer);
    tn_scaler_update(run->scaler);
    tn_scope_end(scope);
}

TEST(scaled_steps_never_wait_whether_or_not_they_are_skipped) {
    struct run run = run_new();
    tn_tensor *first_weight = on_cpu(run.weight);
    int skipped = 0;
    for (int i = 0; i < STEPS; i++) {
        double scale = tn_scaler_get_scale(run.scaler);
        int64_t waits = is_emulated() ? emulator_count(EMULATOR_HOST_WAITS) : 0;
        tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_ERROR);
        EXPECT_OK(step(&run));
        tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_OFF);
        EXPECT(!is_emulated() || emulator_count(EMULATOR_HOST_WAITS) == waits);
        skipped += tn_scaler_get_scale(run.scaler) < scale;
        EXPECT(tn_equal(on_cpu(run.weight), first_weight) == (skipped == i + 1));
    }
    EXPECT(skipped > 1 && skipped < STEPS - 1);
}

/* One region of autocast spans it all, so a cached copy of the weight would go stale both ways. */
TEST(a_replayed_step_skips_and_rescales_as_an_eager_one_does) {
    struct run eager = run_new(), replayed = run_new();
    tn_autocast(TN_DEVICE_CUDA, TN_FLOAT16);
    step(&eager);
    step(&replayed);
    tn_linear(replayed.inputs, replayed.weight, NULL);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    step(&replayed);
    EXPECT_OK(tn_cuda_graph_end(graph));
    for (int i = 1; i < STEPS; i++) {
        step(&eager);
        tn_cuda_graph_replay(graph);
        EXPECT(tn_scaler_get_scale(replayed.scaler) == tn_scaler_get_scale(eager.scaler));
        EXPECT_EQUAL(replayed.weight, eager.weight);
        EXPECT_EQUAL(tn_linear(replayed.inputs, replayed.weight, NULL), tn_linear(eager.inputs, eager.weight, NULL));
    }
}

TEST(a_cached_copy_stays_on_its_stream) {
    tn_tensor *weight = test_leaf(MATRIX(1, 1, 3)), *x = TENSOR(TN_FLOAT16, TN_DIMS(1, 1), 2);
    tn_synchronize(test_device());
    tn_autocast(TN_DEVICE_CUDA, TN_FLOAT16);
    hold_back(tn_current_stream(test_device()));
    tn_mm(x, weight);
    tn_set_stream(tn_stream_new(test_device(), 0));
    EXPECT(tn_item(tn_mm(x, weight)) == 6);
    tn_synchronize(test_device());
}

TEST(unscaling_covers_more_gradients_than_one_launch_holds) {
    enum { COUNT = 130 };
    tn_list *parameters = tn_list_new(), *expected = tn_list_new();
    for (int i = 0; i < COUNT; i++) {
        tn_tensor *grad = whole_numbers(TN_FLOAT32, TN_DIMS(i == 7 ? 4099 : i), 100);
        if (i == COUNT - 1)
            tn_fill_(tn_select(grad, 0, 5), tn_float(NAN));
        tn_list_append(expected, tn_div(on_cpu(grad), tn_int(65536)));
        tn_list_append(parameters, test_leaf(tn_zeros_like(grad)));
        tn_set_grad(tn_list_get(parameters, i), i % 5 == 4 ? misaligned(grad) : grad);
    }
    tn_scaler *scaler = tn_grad_scaler(test_device(), NULL);
    tn_optimizer *optimizer = tn_sgd(parameters, NULL);
    tn_scaler_unscale_(scaler, optimizer);
    for (int i = 0; i < COUNT; i++)
        EXPECT_SAME_AS_CPU(tn_grad(tn_list_get(parameters, i)), tn_list_get(expected, i));
    EXPECT(tn_item(tn_scaler_found_inf(scaler, optimizer)) == 1);
}
