/* What NCCL cannot do, and peers that never answer. */
#include "distributed/nccl/gpus.h"

#include <stdlib.h>

static tn_tensor *ones_on(tn_process_group *world, tn_dtype dtype) {
    return tn_ones(TN_DIMS(4), dtype, own_gpu(world));
}

static const char *ask_too_much(tn_process_group *world, void *data) {
    (void)data;
    tn_process_group *alone = tn_new_group(world, (int[]){0}, 1);
    REQUIRE_ERROR(tn_all_reduce(ones_on(world, TN_INT32), TN_COLLECTIVE_BOR, alone), TN_ERROR_UNSUPPORTED, "bitwise");
    alone = tn_new_group(world, (int[]){0}, 1);
    REQUIRE_ERROR(tn_all_reduce(ones_on(world, TN_INT16), TN_COLLECTIVE_SUM, alone), TN_ERROR_UNSUPPORTED, "int16");
    REQUIRE_OK(tn_broadcast(ones_on(world, TN_INT16), 0, world));
    if (tn_device_count(TN_DEVICE_CUDA) > 1)
        REQUIRE_ERROR(tn_broadcast(tn_ones(TN_DIMS(1), TN_INT16, tn_cuda(1)), 0, world), TN_ERROR_DEVICE,
                      "uses cuda:0");
    return NULL;
}

TEST(what_nccl_lacks_is_refused) {
    EXPECT_NO_PROBLEM(test_on_gpus((test_job){.world_size = 1}, ask_too_much, NULL));
}

static const char *lack_the_library(tn_process_group *world, void *data) {
    (void)data;
    setenv("TN_NCCL_LIBRARY", "/missing/libnccl.so.2", true);
    REQUIRE_OK(tn_barrier(world));
    REQUIRE_ERROR(tn_broadcast(ones_on(world, TN_FLOAT32), 0, world), TN_ERROR_DEVICE, "NCCL cannot be loaded");
    return NULL;
}

TEST(only_a_tensor_on_a_gpu_needs_nccl) {
    EXPECT_NO_PROBLEM(test_on_gpus((test_job){.world_size = 1}, lack_the_library, NULL));
}

enum absence { NEVER_CONNECTS, FALLS_SILENT, ABORTS };

/* The same two ranks again, with a timeout of their own. */
static tn_process_group *second_group(tn_process_group *world, double timeout) {
    tn_process_group_options options = tn_process_group_defaults();
    options.rank = tn_get_rank(world);
    options.world_size = 2;
    options.timeout = timeout;
    options.store = options.rank == 0 ? tn_tcp_store("127.0.0.1", 0, true, 60) : NULL;
    tn_tensor *port = VECTOR_OF(TN_INT32, options.store ? tn_store_port(options.store) : 0);
    tn_broadcast(port, 0, world);
    if (options.rank == 1)
        options.store = tn_tcp_store("127.0.0.1", (int)tn_item_int(port), false, 60);
    return tn_init_process_group(&options);
}

/* Rank 1 fails to do its part, and waits on the CPU until rank 0 has seen that. */
static const char *be_let_down(tn_process_group *world, void *data) {
    enum absence absence = *(const int *)data;
    int rank = tn_get_rank(world);
    tn_tensor *x = ones_on(world, TN_FLOAT32);
    tn_process_group *group = second_group(world, absence == ABORTS ? 60 : is_emulated() ? 1 : 15);
    if (absence != NEVER_CONNECTS)
        tn_all_reduce(x, TN_COLLECTIVE_SUM, group);
    REQUIRE_OK(tn_synchronize(own_gpu(world)));

    if (rank == 0 && absence == NEVER_CONNECTS)
        REQUIRE_ERROR(tn_all_reduce(x, TN_COLLECTIVE_SUM, group), TN_ERROR_TIMEOUT, "did not reach the other ranks");
    else if (rank == 0)
        REQUIRE_OK(tn_all_reduce(x, TN_COLLECTIVE_SUM, group));
    REQUIRE_OK(tn_barrier(world));
    if (rank == 1 && absence == ABORTS)
        tn_process_group_abort(group);
    if (rank == 0 && absence != NEVER_CONNECTS) {
        /* Only the watchdog can end this wait. */
        REQUIRE_OK(tn_synchronize(own_gpu(world)));
        REQUIRE_ERROR(tn_barrier(group), absence == ABORTS ? TN_ERROR_PEER : TN_ERROR_TIMEOUT,
                      absence == ABORTS ? "NCCL failed" : "all_reduce: the GPU did not finish it");
    }
    REQUIRE_OK(tn_barrier(world));
    return NULL;
}

TEST_LOOP(a_peer_that_never_answers_is_an_error_at_the_timeout, 2) {
    EXPECT_NO_PROBLEM(test_on_gpus((test_job){.world_size = 2}, be_let_down, &_i));
}

/* A real peer's abort shows as an error only on some of NCCL's transports. */
TEST(an_asynchronous_error_is_reported) {
    if (is_emulated())
        EXPECT_NO_PROBLEM(test_on_gpus((test_job){.world_size = 2}, be_let_down, &(int){ABORTS}));
}
