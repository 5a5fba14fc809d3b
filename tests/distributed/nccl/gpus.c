/* See gpus.h. A child cannot use CUDA once its parent has, so the parent never touches a GPU. */
#include "distributed/nccl/gpus.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void *find_in_plugin(const char *name) {
    void *plugin = dlopen(getenv("TN_CUDA_PLUGIN"), RTLD_NOW);
    return plugin ? dlsym(plugin, name) : NULL;
}

bool is_emulated(void) {
    return find_in_plugin("tn_emulator_count") != NULL;
}

__attribute__((constructor)) static void prepare_environment(void) {
    const char *plugin = getenv("TN_CUDA_PLUGIN");
    unsetenv("TN_TEST_DEVICE");
    if (plugin && is_emulated())
        setenv("TN_NCCL_LIBRARY", plugin, true);
    /* The ranks share this machine. */
    setenv("NCCL_SOCKET_IFNAME", "lo", true);
}

int gpu_count(void) {
    static int count;
    if (count)
        return count;
    int status = 0;
    pid_t child = test_fork();
    if (child == 0)
        _exit(tn_device_count(TN_DEVICE_CUDA));
    ck_assert_msg(waitpid(child, &status, 0) == child && WEXITSTATUS(status), "run this program through with-gpu");
    count = WEXITSTATUS(status) < MAX_TEST_RANKS ? WEXITSTATUS(status) : MAX_TEST_RANKS;
    return count;
}

const char *test_on_gpus(test_job job, const char *(*body)(tn_process_group *world, void *data), void *data) {
    if (job.world_size <= gpu_count())
        return test_on_job(job, body, data);
    printf("skipped %s: it needs %d GPUs\n", tcase_name(), job.world_size);
    return NULL;
}

tn_device own_gpu(tn_process_group *world) {
    return trial_device(&(struct trial){.device_type = TN_DEVICE_CUDA}, world);
}

static void pause_briefly(void *unused) {
    (void)unused;
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
}

void hold_back(tn_stream *stream) {
    int (*launch_host_function)(void *, void (*)(void *), void *) = find_in_plugin("cudaLaunchHostFunc");
    if (!is_emulated() &&
        (!launch_host_function || launch_host_function(tn_stream_native(stream), pause_briefly, NULL)))
        tn_error_set(TN_ERROR_USER, "cudaLaunchHostFunc failed");
}
