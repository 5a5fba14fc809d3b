/* What stands for the NCCL back end in a build without NCCL's header. */
#include "distributed/group/group.h"

static void *absent_open(const tn_group_setup *setup, void *data) {
    static char state;
    (void)setup;
    (void)data;
    return &state;
}

static tn_status absent_start(void *state, const tn_collective *call, void **work) {
    (void)state;
    (void)work;
    return tn_error_set(TN_ERROR_UNSUPPORTED,
                        "%s: this library was built without NCCL; the back end \"gloo\" copies through the host",
                        call->name);
}

const tn_collective_backend nccl_backend = {
    .size = sizeof nccl_backend,
    .name = "nccl",
    .open = absent_open,
    .start = absent_start,
    .device_type = TN_DEVICE_CUDA,
};
