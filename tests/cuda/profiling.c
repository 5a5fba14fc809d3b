/* The profiler on a GPU: events that nothing waits for, captures, and NVTX. */
#include "cuda/gpu.h"
#include "profiler/profile.h"

#include <dlfcn.h>
#include <stdlib.h>

TEST(profiling_waits_only_when_it_stops) {
    SKIP_UNLESS(is_emulated(), "the emulator's counters");
    tn_tensor *x = VECTOR(1, 2);
    tn_stream *side = tn_stream_new(test_device(), 0);
    int64_t waits = emulator_count(EMULATOR_HOST_WAITS);
    tn_profiler *profiler = tn_profiler_start(NULL);
    tn_set_stream(side);
    tn_neg(x);
    EXPECT(emulator_count(EMULATOR_HOST_WAITS) == waits && is_still_busy(side));
    tn_profiler_stop(profiler);
    EXPECT(tn_stream_query(side) && event_named(profiler, "neg").self.gpu_time > 0);
}

TEST(a_composed_op_has_the_gpu_time_of_its_kernels) {
    tn_profiler *profiler = profile_step("step", NULL);
    tn_profiler_event linear = event_named(profiler, "linear");
    EXPECT(linear.self.gpu_time == 0 && linear.total.gpu_time == event_named(profiler, "_matmul").self.gpu_time);
    EXPECT(linear.total.gpu_time > 0 && linear.total.gpu_memory > 0 && linear.total.cpu_memory == 0);
}

TEST(captured_ops_are_recorded_but_not_timed) {
    tn_tensor *x = VECTOR(1, 2);
    tn_profiler *profiler = tn_profiler_start(NULL);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_tensor *y = tn_neg(x);
    tn_cuda_graph_end(graph);
    tn_cuda_graph_replay(graph);
    tn_profiler_stop(profiler);
    EXPECT(event_named(profiler, "neg").total.gpu_time == 0);
    EXPECT_EQUAL(y, VECTOR(-1, -2));
}

TEST(a_profiler_that_stops_during_a_capture_keeps_all_but_gpu_times) {
    tn_profiler *profiler = tn_profiler_start(NULL);
    tn_neg(VECTOR(1, 2));
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    EXPECT_ERROR(tn_profiler_stop(profiler), TN_ERROR_STATE, "profiler_stop");
    EXPECT_OK(tn_cuda_graph_end(graph));
    EXPECT(event_named(profiler, "neg").total.gpu_time == 0);
}

TEST(events_become_nvtx_ranges_even_when_none_is_kept) {
    setenv("NVTX_INJECTION64_PATH", NVTX_SPY_PATH, true);
    const char *transcript = dlsym(dlopen(NVTX_SPY_PATH, RTLD_NOW), "nvtx_transcript");
    tn_tensor *x = MATRIX(1, 1, 2);
    tn_profiler_options options = tn_profiler_defaults();
    options.emit_nvtx = true;
    options.max_bytes = 0;
    tn_profiler *profiler = tn_profiler_start(&options);
    tn_scope step = tn_scope_begin();
    tn_record_function("step");
    tn_mm(x, x);
    tn_profiler_stop(profiler);
    tn_neg(x);
    tn_scope_end(step);
    ck_assert_str_eq(transcript, "step(mm(_matmul()))");
}
