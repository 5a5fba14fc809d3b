/* Tensors that are sent from a GPU. */
#include "rpc/functions.h"

static void take_on_gpu(tn_rpc_options *options, void *data UNUSED) {
    if (options->rank == 1)
        options->device = test_device();
}

FUNCTION(twice) {
    tn_tensor *x = first_tensor(args);
    return TN_RPC_VALUES(tn_add(x, x), tn_bool(tn_device_equal(tn_tensor_device(x), test_device())));
}

static void prepare(tn_rpc *rpc, void *data UNUSED) {
    tn_rpc_register(rpc, "twice", twice, NULL, NULL);
}

BODY(send_from_a_gpu) {
    tn_set_stream(tn_stream_new(test_device(), 0));
    for (int64_t columns = 2; columns <= 6000; columns *= 3000) {
        tn_tensor *on_cpu = tn_rand(TN_DIMS(3, columns), TN_FLOAT32, tn_cpu());
        tn_tensor *on_gpu = tn_t(tn_neg(tn_to_device(on_cpu, test_device())));
        for (int rank = 0; rank < 2; rank++) {
            tn_rpc_values *back = tn_rpc_sync(rpc, tn_rpc_worker_name(rpc, rank), "twice", TN_RPC_VALUES(on_gpu));
            REQUIRE(tn_rpc_get_int(back, 1) == rank && tn_tensor_device(first_tensor(back)).type == TN_DEVICE_CPU);
            REQUIRE_EQUAL(first_tensor(back), tn_t(tn_mul(on_cpu, tn_int(-2))));
        }
        REQUIRE(tn_rpc_get_int(tn_rpc_sync(rpc, "worker1", "twice", TN_RPC_VALUES(on_cpu)), 1) == 0);
    }
    return NULL;
}

TEST(a_gpu_tensor_arrives_on_the_workers_device) {
    EXPECT(test_device().type == TN_DEVICE_CUDA);
    EXPECT_NO_PROBLEM(test_on_workers(
        (test_workers){.count = 2, .configure = take_on_gpu, .prepare = prepare, .first = send_from_a_gpu}));
}
