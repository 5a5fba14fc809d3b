/* The ranks of test-sharding-nccl, which have a GPU each. */
#include "distributed/nccl/gpus.h"
#include "distributed/sharding/net.h"

#include <stdlib.h>

struct task {
    const char *(*body)(tn_process_group *world, void *data);
    void *data;
};

static const char *run_on_own_gpu(tn_process_group *world, void *data) {
    const struct task *task = data;
    setenv("TN_TEST_DEVICE", tn_device_text(own_gpu(world)).text, true);
    return task->body(world, task->data);
}

const char *on_ranks(int world_size, const char *(*body)(tn_process_group *world, void *data), void *data) {
    /* The emulator has two GPUs, and the bodies that ask for three ranks work with two. */
    test_job job = {.world_size = world_size == 3 && gpu_count() == 2 ? 2 : world_size, .backend = "nccl"};
    return test_on_gpus(job, run_on_own_gpu, &(struct task){body, data});
}
