/* The results of collectives on GPUs. */
#include "distributed/nccl/gpus.h"

static const char *all_cases(tn_process_group *world, void *data) {
    REQUIRE_NO_PROBLEM(every_collective(world, data));
    REQUIRE_NO_PROBLEM(every_op_and_dtype(world, data));
    REQUIRE_NO_PROBLEM(strided_and_overlapping(world, data));
    return tn_get_world_size(world) > 1 ? messages_both_ways(world, data) : NULL;
}

TEST_LOOP(nccl_is_right_on_one_gpu_and_on_all, 2) {
    struct trial trial = {TN_DEVICE_CUDA, true, {67, 0, 1, is_emulated() ? -1 : 3000001, -1}};
    test_job job = {_i ? gpu_count() : 1, .backend = _i ? NULL : "nccl"};
    EXPECT_NO_PROBLEM(test_on_gpus(job, all_cases, &trial));
}

/* Its ranks may share a GPU. */
TEST(gloo_copies_through_the_host) {
    struct trial trial = {TN_DEVICE_CUDA, false, {67, -1}};
    EXPECT_NO_PROBLEM(test_on_job((test_job){2, .backend = "gloo"}, all_cases, &trial));
}

static const char *both_devices(tn_process_group *world, void *data) {
    (void)data;
    int last = tn_get_world_size(world) - 1;
    tn_tensor *on_host = VECTOR(1, 2), *on_gpu = tn_to_device(on_host, own_gpu(world));
    tn_process_group *alone = tn_new_group(world, &last, 1);
    tn_all_reduce(on_gpu, TN_COLLECTIVE_SUM, world);
    tn_all_reduce(on_host, TN_COLLECTIVE_SUM, world);
    if (alone)
        tn_all_reduce(on_gpu, TN_COLLECTIVE_SUM, alone);
    REQUIRE_EQUAL(on_host, VECTOR(last + 1, 2 * (last + 1)));
    REQUIRE_EQUAL(on_gpu, on_host);
    return NULL;
}

TEST(a_default_group_serves_both_devices_and_has_subgroups) {
    EXPECT_NO_PROBLEM(test_on_gpus((test_job){.world_size = gpu_count()}, both_devices, NULL));
}
