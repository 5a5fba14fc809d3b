/* What a runner takes from the allocator. */
#include "graph/runner/twins.h"

/* Trimming also empties this thread's cache of small blocks, which the peak would not show being used. */
static void watch_memory(void) {
    tn_memory_trim(test_device());
    tn_memory_reset_peaks(test_device());
}

static tn_memory_stats memory_now(void) {
    tn_memory_stats stats = {.size = sizeof stats};
    EXPECT_OK(tn_memory_get_stats(test_device(), &stats));
    return stats;
}

static bool prints(tn_runner *runner, const char *fragment) {
    char text[4000] = "";
    FILE *file = fmemopen(text, sizeof text - 1, "w");
    tn_runner_fprint(file, runner);
    fclose(file);
    return strstr(text, fragment) != NULL;
}

/* The convolution and the sort take scratch memory. */
FUNCTION(network) {
    tn_tensor *features = tn_gelu(tn_mul(tn_conv2d(INPUT(0), data, NULL, 1, 1), tn_float(0.1)));
    tn_tensor *sorted, *flat = tn_dropout(tn_reshape(features, TN_DIMS(-1)), 0.25, true);
    tn_sort(flat, 0, false, &sorted, NULL);
    return TN_LIST(tn_softmax(sorted, 0), tn_sum(flat));
}

TEST(a_replay_allocates_nothing) {
    tn_list *inputs = TN_LIST(RANDOM(1, 3, 24, 24));
    struct twins twins = twins_of(network, inputs, RANDOM(4, 3, 3, 3));
    tn_list *outputs = tn_runner_run(twins.runner, inputs);
    EXPECT(prints(twins.runner, "bytes of scratch"));
    watch_memory();
    tn_memory_stats before = memory_now();
    for (int step = 0; step < 3; step++)
        tn_runner_run_into(twins.runner, inputs, outputs);
    tn_memory_stats after = memory_now();
    EXPECT(after.peak_allocated == before.peak_allocated && after.system_allocations == before.system_allocations);

    /* The same measure does see two outputs, and the interpreter's temporaries. */
    tn_free(tn_runner_run(twins.runner, inputs));
    EXPECT(memory_now().peak_allocated == before.peak_allocated + 4 * 24 * 24 * 4 + 512);
    tn_free(tn_program_run(twins.program, inputs));
    EXPECT(memory_now().peak_allocated > before.peak_allocated + 2 * 4 * 24 * 24 * 4);
    EXPECT(stats_of(twins.runner).replayed == 4);
}

enum { WIDTH = 1024, BYTES = 4 * WIDTH };

FUNCTION(long_line) {
    tn_tensor *x = INPUT(0);
    for (int i = 0; i < 20; i++)
        x = tn_tanh(tn_softmax(x, 0));
    return TN_LIST(x);
}

TEST(values_that_are_not_alive_together_share_memory) {
    tn_list *inputs = TN_LIST(RANDOM(WIDTH));
    struct twins twins = twins_of(long_line, inputs, NULL);
    watch_memory();
    int64_t before = memory_now().peak_allocated;
    tn_runner_run(twins.runner, inputs);
    EXPECT(memory_now().peak_allocated - before < 12 * BYTES);
    EXPECT(stats_of(twins.runner).arena_bytes == 2 * BYTES);
    EXPECT_REPLAYS(twins, inputs);
}

FUNCTION(two_outputs) {
    return TN_LIST(tn_neg(INPUT(0)), tn_abs(INPUT(0)));
}

TEST(without_room_for_an_arena_the_interpreter_runs) {
    if (test_device().type != TN_DEVICE_CPU) /* too slow on the emulator */
        return;
    tn_list *inputs = TN_LIST(tn_ones(TN_DIMS(3 << 20), TN_INT32, test_device()));
    tn_runner *runner = twins_of(two_outputs, inputs, NULL).runner;
    watch_memory();
    tn_memory_set_limit(test_device(), memory_now().reserved + (30 << 20));
    tn_list *outputs = tn_runner_run(runner, inputs);
    EXPECT(outputs && tn_item_int(tn_select(tn_list_get(outputs, 0), 0, 5)) == -1);
    EXPECT_FALLBACK(runner, "no memory");
    tn_memory_set_limit(test_device(), TN_NONE);
    tn_runner_run_into(runner, inputs, outputs);
    EXPECT(stats_of(runner).plans == 1);
}
