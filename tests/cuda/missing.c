/* What a program sees on a machine that lacks something. Each test has a process of its own, since the plug-in is
   opened only once. */
#include "cuda/gpu.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void expect_only_the_cpu(const char *cause) {
    EXPECT(tn_device_count(TN_DEVICE_CUDA) == 0 && tn_device_equal(tn_best_device(), tn_cpu()) && !tn_error());
    EXPECT_ERROR(tn_device_parse("cuda"), TN_ERROR_DEVICE, cause);
    EXPECT_ERROR(tn_zeros(TN_DIMS(1), TN_FLOAT32, tn_cuda(0)), TN_ERROR_DEVICE, cause);
    EXPECT_ERROR(tn_to_device(VECTOR(1), tn_cuda(0)), TN_ERROR_DEVICE, cause);
    EXPECT_ERROR(tn_pin_memory(VECTOR(1)), TN_ERROR_DEVICE, cause);
    EXPECT_ERROR(tn_stream_new(tn_cuda(0), 0), TN_ERROR_DEVICE, cause);
    EXPECT_ERROR(tn_cuda_graph_begin(tn_cuda(0)), TN_ERROR_DEVICE, cause);
    EXPECT_EQUAL(tn_neg(VECTOR(1)), VECTOR(-1));
}

TEST(no_plugin) {
    setenv("TN_CUDA_PLUGIN", "./no-such-plugin.so", true);
    expect_only_the_cpu("plug-in cannot be loaded: ./no-such-plugin.so");
}

TEST(a_library_that_is_no_plugin) {
    setenv("TN_CUDA_PLUGIN", "libm.so.6", true);
    expect_only_the_cpu("tn_backend_open");
}

TEST(the_real_plugin_with_every_gpu_hidden) {
    SKIP_UNLESS(*PLUGIN_PATH, "the plug-in");
    unsetenv("TN_CUDA_PLUGIN");
    setenv("CUDA_VISIBLE_DEVICES", "-1", true);
    expect_only_the_cpu("NVIDIA driver");
}

TEST_LOOP(no_driver_or_no_gpu, 2) {
    SKIP_UNLESS(*EMULATOR_PATH, "the emulator");
    setenv("TN_CUDA_PLUGIN", EMULATOR_PATH, true);
    setenv("TN_EMULATOR_MISSING", _i ? "gpu" : "driver", true);
    expect_only_the_cpu(_i ? "it finds no GPU" : "no NVIDIA driver is installed");
}

TEST(a_child_forked_after_cuda_started_is_refused_the_gpu) {
    SKIP_UNLESS(*EMULATOR_PATH, "the emulator");
    setenv("TN_CUDA_PLUGIN", EMULATOR_PATH, true);
    tn_tensor *x = tn_to_device(VECTOR(1), tn_cuda(0));
    pid_t child = fork();
    if (child == 0) {
        tn_neg(x);
        _exit(test_take_error(TN_ERROR_DEVICE, "forked") != NULL);
    }
    int status = -1;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    EXPECT_EQUAL(tn_neg(x), VECTOR(-1));
}
