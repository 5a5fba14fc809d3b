/* DDP on GPUs: the results of the CPU, with no wait of the host in a steady step. */
#include "distributed/nccl/gpus.h"
#include "distributed/ddp/models.h"

enum variant { PLAIN, FLOAT16_HOOK, POWER_SGD, JOINED, VARIANT_COUNT };

static tn_module *train_on(tn_device device, enum variant variant, tn_process_group *world) {
    tn_scope scope = tn_scope_begin();
    tn_seed(0);
    tn_module *net = in_double(TN_SEQUENTIAL(tn_nn_linear(WIDTH, WIDTH, false), tn_nn_batch_norm1d(WIDTH), tn_nn_tanh(),
                                             tn_nn_linear(WIDTH, WIDTH, true)));
    tn_module_to_device(net, device);
    tn_convert_sync_batchnorm(net, variant == JOINED ? NULL : world);
    tn_ddp_options options = small_buckets();
    options.find_unused_parameters = variant == FLOAT16_HOOK;
    tn_module *model = tn_ddp(net, world, &options);
    tn_optimizer *optimizer = momentum_sgd(model);
    tn_join *join = tn_join_begin(world, NULL);
    tn_power_sgd_options compression = tn_power_sgd_defaults();
    compression.start_iteration = 0;
    compression.scaler = tn_grad_scaler(device, NULL);
    if (variant == FLOAT16_HOOK)
        tn_ddp_register_comm_hook(model, tn_fp16_compress_hook, NULL, NULL);
    if (variant == POWER_SGD)
        tn_ddp_register_power_sgd_hook(model, &compression);
    if (variant == JOINED) {
        tn_join_add_ddp(join, model);
        tn_join_add_optimizer(join, optimizer);
    }
    tn_tensor *batches = tn_to_device(noise(TN_DIMS(3, 4, WIDTH), tn_get_rank(world)), device);
    /* The steps run on a stream that is not the default one. */
    tn_synchronize(device);
    tn_set_stream(tn_stream_new(device, 0));
    for (int step = 0; step < (variant == JOINED && tn_get_rank(world) == 1 ? 2 : 3); step++) {
        train_step(model, optimizer, tn_select(batches, 0, step));
        tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_ERROR);
    }
    tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_OFF);
    tn_join_end(join);
    tn_synchronize(device);
    return tn_scope_end_with(scope, net);
}

static const char *matches_the_cpu(tn_process_group *world, void *data) {
    enum variant variant = *(enum variant *)data;
    tn_module *on_cpu = train_on(tn_cpu(), variant, world), *on_gpu = train_on(own_gpu(world), variant, world);
    return compare_states(on_gpu, on_cpu, variant == FLOAT16_HOOK ? test_tolerance(TN_FLOAT16) : 1e-9);
}

TEST_LOOP(steady_steps_match_the_cpu_without_waiting, VARIANT_COUNT) {
    enum variant variant = _i;
    EXPECT_NO_PROBLEM(test_on_gpus((test_job){.world_size = gpu_count()}, matches_the_cpu, &variant));
}
