/* Remote modules and stages on a GPU, between others on the CPU. */
#include "rpc/training/models.h"

static tn_rpc_values *make_block_on_gpu(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)rpc, (void)unused;
    tn_module *module = block(tn_rpc_get_int(args, 0));
    tn_module_to_device(module, test_device());
    return TN_RPC_VALUES(module);
}

static tn_list *squared_error(tn_module *self, tn_list *inputs, void *unused) {
    (void)self, (void)unused;
    return TN_LIST(tn_mse_loss(tn_list_get(inputs, 0), tn_list_get(inputs, 1), TN_REDUCE_MEAN));
}

static void prepare(tn_rpc *rpc, void *unused) {
    register_models(rpc, unused);
    tn_rpc_register(rpc, "block_on_gpu", make_block_on_gpu, NULL, NULL);
}

static tn_module *gpu_block(tn_rpc *rpc, const char *owner, int64_t seed) {
    return tn_remote_module(tn_rpc_remote(rpc, owner, "block_on_gpu", TN_RPC_VALUES(tn_int(seed))));
}

static const char *trains_both_ways(tn_rpc *rpc, void *unused) {
    (void)unused;
    tn_module *stages[] = {gpu_block(rpc, "worker1", 1), remote_block(rpc, "worker1", 2), gpu_block(rpc, "worker0", 3)};
    tn_module *twin = TN_SEQUENTIAL(block(1), block(2), block(3));
    tn_module *loss = tn_module_new_with_lists("Loss", squared_error, NULL, NULL);
    tn_pipeline *pipeline = tn_pipeline_new(stages, 3, tn_remote_module(tn_rref_new(rpc, TN_RPC_VALUES(loss))), NULL);
    tn_tensor *x = seeded(4, TN_DIMS(8, WIDTH)), *y = seeded(5, TN_DIMS(8, WIDTH));
    tn_backward(tn_mse_loss(tn_forward(twin, x), y, TN_REDUCE_MEAN));
    for (int pipelined = 0; pipelined < 2; pipelined++) {
        tn_rpc_autograd_begin(rpc);
        if (pipelined)
            tn_pipeline_step(pipeline, TN_LIST(x), TN_LIST(y));
        else
            tn_rpc_backward(rpc, tn_mse_loss(tn_forward(tn_nn_sequential_from(stages, 3), x), y, TN_REDUCE_MEAN));
        for (int i = 0; i < 3; i++)
            REQUIRE_NO_PROBLEM(compare_gradients(stages[i], tn_module_child(twin, i)));
    }
    return NULL;
}

TEST(gradients_cross_between_devices_and_workers) {
    EXPECT(test_device().type == TN_DEVICE_CUDA);
    EXPECT_NO_PROBLEM(test_on_workers((test_workers){.count = 2, .prepare = prepare, .first = trains_both_ways}));
}
