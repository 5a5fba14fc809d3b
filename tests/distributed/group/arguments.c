/* Bad arguments. Each aborts its group, so each gets a new one. */
#include "distributed/group/ranks.h"

#include <stdlib.h>

static tn_process_group_options lone_options(void) {
    tn_process_group_options options = tn_process_group_defaults();
    options.store = tn_tcp_store("127.0.0.1", 0, true, 60);
    options.rank = 0;
    options.world_size = 1;
    return options;
}

#define EXPECT_REFUSED(call, code, fragment)                                                                           \
    do {                                                                                                               \
        tn_process_group *group = tn_init_process_group(&options);                                                     \
        EXPECT_ERROR(call, code, fragment);                                                                            \
        EXPECT_ERROR(tn_barrier(group), TN_ERROR_STATE, fragment);                                                     \
        tn_free(group);                                                                                                \
    } while (0)

TEST(a_bad_call_is_refused_and_aborts_the_group) {
    tn_process_group_options options = lone_options();
    tn_tensor *x = VECTOR(1, 2), *whole = VECTOR_OF(TN_INT32, 1, 2);
    EXPECT_REFUSED(tn_all_reduce(NULL, TN_COLLECTIVE_SUM, group), TN_ERROR_HANDLE, "all_reduce: expected a tensor");
    EXPECT_REFUSED(tn_all_reduce(x, (tn_collective_op)8, group), TN_ERROR_ARGUMENT, "8 is no tn_collective_op");
    EXPECT_REFUSED(tn_all_reduce(x, TN_COLLECTIVE_BOR, group), TN_ERROR_DTYPE, "float32 takes no bitwise op");
    EXPECT_REFUSED(tn_all_reduce_async(whole, TN_COLLECTIVE_AVG, group), TN_ERROR_DTYPE, "int32 takes no average");
    EXPECT_REFUSED(tn_all_reduce(VECTOR_OF(TN_COMPLEX64, 1), TN_COLLECTIVE_MAX, group), TN_ERROR_DTYPE, "only a sum");
    EXPECT_REFUSED(tn_all_reduce(tn_expand(x, TN_DIMS(3, 2)), TN_COLLECTIVE_SUM, group), TN_ERROR_ARGUMENT, "expanded");
    EXPECT_REFUSED(tn_broadcast(tn_to_device(x, tn_meta()), 0, group), TN_ERROR_DEVICE, "takes no tensor on meta");
    EXPECT_REFUSED(tn_broadcast(x, 1, group), TN_ERROR_INDEX, "a group of 1 has no rank 1");
    EXPECT_REFUSED(tn_all_gather(VECTOR(1, 2, 3), x, group), TN_ERROR_SHAPE, "input [2] does not fit the output [3]");
    EXPECT_REFUSED(tn_all_gather(whole, x, group), TN_ERROR_DTYPE, "the input is float32, but the output is int32");
    EXPECT_REFUSED(tn_gather_to_rank(NULL, x, 0, group), TN_ERROR_HANDLE, "gather_to_rank");
    EXPECT_REFUSED(tn_all_to_all(x, x, NULL, (int64_t[]){3}, group), TN_ERROR_SHAPE, "add up to its 2 rows");
    EXPECT_REFUSED(tn_all_to_all(x, x, (int64_t[]){INT64_MIN}, NULL, group), TN_ERROR_SHAPE, "must be 0 or more");
    EXPECT_REFUSED(tn_all_to_all(x, VECTOR(1), NULL, NULL, group), TN_ERROR_SHAPE, "sends itself 1 elements");
    EXPECT_REFUSED(tn_send(x, 0, 0, group), TN_ERROR_ARGUMENT, "with itself");
    EXPECT_REFUSED(tn_new_group(group, (int[]){1}, 1), TN_ERROR_INDEX, "has no rank 1");
    EXPECT_REFUSED(tn_new_group(group, NULL, 1), TN_ERROR_ARGUMENT, "from 1 to 1 ranks");
    EXPECT_EQUAL(x, VECTOR(1, 2));
}

TEST(bad_handles_are_errors) {
    EXPECT_ERROR(tn_barrier(NULL), TN_ERROR_HANDLE, "barrier: expected a process group");
    EXPECT_FAILURE(tn_get_rank((tn_process_group *)VECTOR(1)), -1, TN_ERROR_HANDLE, "get_rank");
    EXPECT_ERROR(tn_work_wait(NULL), TN_ERROR_HANDLE, "expected a work");
}

TEST(bad_options_are_errors) {
    const tn_process_group_options good = lone_options();
    tn_process_group_options options = good;
    options.timeout = NAN;
    EXPECT_ERROR(tn_init_process_group(&options), TN_ERROR_ARGUMENT, "timeout");
    options = good;
    options.rank = 1;
    EXPECT_ERROR(tn_init_process_group(&options), TN_ERROR_ARGUMENT, "rank within the world size");
    options = good;
    options.backend = "mpi";
    EXPECT_ERROR(tn_init_process_group(&options), TN_ERROR_NOT_FOUND, "\"mpi\"");
    options = good;
    options.init_method = "env://";
    EXPECT_ERROR(tn_init_process_group(&options), TN_ERROR_ARGUMENT, "not both");
    options = good;
    options.world_size = 2;
    options.timeout = 0.05;
    EXPECT_ERROR(tn_init_process_group(&options), TN_ERROR_TIMEOUT, "rank 1 was not heard from");
    options = good;
    options.timeout = INFINITY;
    EXPECT_OK(tn_barrier(tn_init_process_group(&options)));
}

TEST(nccl_takes_no_tensor_on_the_cpu) {
    tn_process_group_options options = lone_options();
    options.backend = "nccl";
    EXPECT_REFUSED(tn_broadcast(VECTOR(1), 0, group), TN_ERROR_DEVICE, "\"nccl\" takes no tensor on cpu");
}
