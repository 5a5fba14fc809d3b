/* The order of NCCL's stream and the caller's. The emulator runs nothing until something waits for it, so there each
   test fails without the wait that it names. */
#include "distributed/nccl/gpus.h"

enum { COUNT = 1000 };

static tn_tensor *filled(double value, tn_device device) {
    return tn_full(TN_DIMS(COUNT), tn_float(value), TN_FLOAT32, device);
}

/* Connects, and leaves the GPU idle. */
static tn_device warm_up(tn_process_group *world) {
    tn_all_reduce(filled(0, own_gpu(world)), TN_COLLECTIVE_SUM, world);
    tn_synchronize(own_gpu(world));
    return own_gpu(world);
}

static const char *run_on_all(const char *(*body)(tn_process_group *, void *)) {
    return test_on_gpus((test_job){.world_size = gpu_count()}, body, NULL);
}

static const char *produce_late(tn_process_group *world, void *data) {
    (void)data;
    tn_device gpu = warm_up(world);
    int size = tn_get_world_size(world);
    tn_tensor *x = filled(1, gpu), *all = tn_zeros(TN_DIMS(size, COUNT), TN_FLOAT32, gpu);
    tn_synchronize(gpu);
    tn_stream *side = tn_stream_new(gpu, 0);
    tn_set_stream(side);
    hold_back(side);
    tn_mul_(x, tn_float(3));
    tn_work *work = tn_all_gather_async(all, x, world);
    tn_set_stream(tn_default_stream(gpu));
    tn_work_wait(work);
    REQUIRE_EQUAL(all, TENSOR(TN_FLOAT32, TN_DIMS(size, COUNT), 3));
    return NULL;
}

TEST(a_collective_waits_for_the_stream_that_made_its_input) {
    EXPECT_NO_PROBLEM(run_on_all(produce_late));
}

static const char *consume_early(tn_process_group *world, void *data) {
    (void)data;
    tn_device gpu = warm_up(world);
    tn_tensor *x = filled(1, gpu), *all = tn_zeros(TN_DIMS(tn_get_world_size(world), COUNT), TN_FLOAT32, gpu);
    tn_tensor *expected = TENSOR(TN_FLOAT32, tn_shape(all), 1);
    hold_back(tn_current_stream(gpu));
    tn_work *work = tn_all_gather_async(all, x, world);
    REQUIRE(!is_emulated() || !tn_work_is_completed(work));
    tn_work_wait(work);
    REQUIRE(!is_emulated() || !tn_work_is_completed(work)); /* the host has gone on */

    /* A second stream that waits gets the results too. */
    tn_set_stream(tn_stream_new(gpu, 0));
    tn_work_wait(work);
    REQUIRE_EQUAL(all, expected);
    REQUIRE(tn_work_is_completed(work));
    return NULL;
}

TEST(waiting_for_a_work_orders_the_stream_and_not_the_host) {
    EXPECT_NO_PROBLEM(run_on_all(consume_early));
}

static const char *overlap(tn_process_group *world, void *data) {
    (void)data;
    tn_device gpu = warm_up(world);
    tn_tensor *x = filled(1, gpu);
    tn_work *work = tn_all_reduce_async(x, TN_COLLECTIVE_SUM, world);
    REQUIRE_EQUAL(tn_neg(filled(2, gpu)), filled(-2, tn_cpu()));
    REQUIRE(!is_emulated() || !tn_work_is_completed(work));
    tn_work_wait(work);
    REQUIRE_EQUAL(x, filled(tn_get_world_size(world), tn_cpu()));
    return NULL;
}

TEST(compute_does_not_wait_for_a_collective_in_flight) {
    EXPECT_NO_PROBLEM(run_on_all(overlap));
}

static const char *free_early(tn_process_group *world, void *data) {
    (void)data;
    tn_device gpu = warm_up(world);
    tn_tensor *x = filled(1, gpu), *all = tn_zeros(TN_DIMS(tn_get_world_size(world), COUNT), TN_FLOAT32, gpu);
    void *address = tn_data_ptr(x);
    tn_work *work = tn_all_gather_async(all, x, world);
    tn_stream *side = tn_stream_new(gpu, 0);
    tn_set_stream(side);
    tn_work_wait(work);
    tn_free(x);

    /* The stream that owns the input has not waited, so it must not get that memory back yet. */
    tn_set_stream(tn_default_stream(gpu));
    tn_tensor *next = filled(7, gpu);
    REQUIRE(!is_emulated() || tn_data_ptr(next) != address);
    tn_stream_synchronize(tn_default_stream(gpu));
    tn_set_stream(side);
    REQUIRE_EQUAL(all, TENSOR(TN_FLOAT32, tn_shape(all), 1));
    return NULL;
}

TEST(freed_memory_is_not_reused_under_a_collective) {
    EXPECT_NO_PROBLEM(run_on_all(free_early));
}

static const char *replay(tn_process_group *world, void *data) {
    (void)data;
    tn_device gpu = warm_up(world);
    int size = tn_get_world_size(world);
    tn_tensor *x = filled(0, gpu);
    tn_cuda_graph *graph = tn_cuda_graph_begin(gpu);
    tn_add_(x, tn_float(1));
    tn_all_reduce(x, TN_COLLECTIVE_SUM, world);
    tn_neg_(x);
    tn_cuda_graph_end(graph);
    tn_cuda_graph_replay(graph);
    tn_cuda_graph_replay(graph);
    REQUIRE_EQUAL(x, filled(size * (size - 1), tn_cpu()));
    tn_free(graph);
    return NULL;
}

TEST(a_graph_can_capture_a_collective) {
    EXPECT_NO_PROBLEM(run_on_all(replay));
}
