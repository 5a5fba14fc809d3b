/* A small training run with every kind of state. */
#include "resume/run.h"

#include <string.h>

enum { FEATURES = 3, OVERFLOWING_STEP = 4 };

static void (*item_hook)(void);

static tn_list *noisy_item(int64_t index, void *data) {
    (void)data;
    if (item_hook)
        item_hook();
    tn_tensor *noise = tn_randn(TN_DIMS(FEATURES), TN_FLOAT32, tn_cpu());
    return TN_LIST(tn_add(noise, tn_int(index)), tn_int(index % 2));
}

tn_training_state run_new(uint64_t seed, tn_device device, int64_t workers, void (*on_item)(void)) {
    tn_seed(seed);
    item_hook = on_item;
    tn_training_state run = tn_training_state_defaults();
    run.model = tn_nn_sequential();
    tn_module_append(run.model, tn_nn_linear(FEATURES, 6, true));
    tn_module_append(run.model, tn_nn_batch_norm1d(6));
    tn_module_append(run.model, tn_nn_dropout(0.3));
    tn_module_append(run.model, tn_nn_linear(6, 2, true));
    tn_module_to_device(run.model, device);
    run.optimizer = tn_adamw(tn_module_parameters(run.model), NULL);
    run.scheduler = tn_one_cycle_lr(run.optimizer, 0.1, RUN_STEPS, NULL);
    run.average = tn_swa_model(run.model, NULL);

    tn_scaler_options scaling = tn_scaler_defaults();
    scaling.growth_interval = 3;
    run.scaler = tn_grad_scaler(device, &scaling);

    tn_loader_options loading = tn_loader_defaults();
    loading.batch_size = RUN_BATCH;
    loading.shuffle = true;
    loading.num_workers = workers;
    run.loader = tn_loader_new(tn_dataset_new(RUN_ITEMS, noisy_item, NULL, NULL), &loading);

    run.extra = tn_list_new();
    tn_list_append_named(run.extra, "losses", tn_zeros(TN_DIMS(RUN_STEPS), TN_FLOAT32, device));
    return run;
}

static void take_step(const tn_training_state *run) {
    tn_tensor *losses = tn_list_find(run->extra, "losses");
    tn_device device = tn_tensor_device(losses);
    tn_list *batch = tn_loader_next(run->loader);
    if (!batch)
        batch = tn_loader_next(run->loader);
    tn_tensor *logits = tn_forward(run->model, tn_to_device(tn_list_get(batch, 0), device));
    tn_tensor *loss = tn_cross_entropy(logits, tn_to_device(tn_list_get(batch, 1), device), TN_REDUCE_MEAN);
    tn_copy_(tn_select(losses, 0, run->step), tn_detach(loss));
    if (run->step == OVERFLOWING_STEP)
        loss = tn_mul(loss, tn_float(1e38));
    tn_optimizer_zero_grad(run->optimizer);
    tn_backward(tn_scaler_scale(run->scaler, loss));
    tn_scaler_step(run->scaler, run->optimizer);
    tn_scaler_update(run->scaler);
    tn_scheduler_step(run->scheduler);
    tn_average_update_parameters(run->average, run->model);
}

void run_until(tn_training_state *run, int64_t step) {
    for (; run->step < step && !tn_error(); run->step++) {
        tn_scope scope = tn_scope_begin();
        take_step(run);
        tn_scope_end(scope);
    }
}

/* ---- Comparing runs ---- */

tn_list *run_snapshot(const tn_training_state *run) {
    uint64_t random[2] = {0};
    tn_generator_get_state(NULL, &random[0], &random[1]);
    tn_list *all = tn_list_new();
    tn_list_append_named(all, "step", tn_int(run->step));
    tn_list_append_named(all, "random", tn_from_data(random, TN_DIMS(2), TN_INT64, tn_cpu()));
    tn_list_extend_with_prefix(all, "model.", tn_module_state_dict(run->model));
    tn_list_extend_with_prefix(all, "optimizer.", tn_optimizer_state_dict(run->optimizer));
    tn_list_extend_with_prefix(all, "scheduler.", tn_scheduler_state_dict(run->scheduler));
    tn_list_extend_with_prefix(all, "scaler.", tn_scaler_state_dict(run->scaler));
    tn_list_extend_with_prefix(all, "loader.", tn_loader_state_dict(run->loader));
    tn_list_extend_with_prefix(all, "average.", tn_average_state_dict(run->average));
    tn_list_extend_with_prefix(all, "extra.", run->extra);
    return tn_list_clone(all);
}

static bool same_bits(tn_tensor *actual, tn_tensor *expected) {
    tn_dtype dtype = tn_tensor_dtype(expected);
    if (tn_tensor_dtype(actual) != dtype || !tn_dims_equal(tn_shape(actual), tn_shape(expected)))
        return false;
    size_t bytes = (size_t)tn_numel(expected) * tn_dtype_size(dtype);
    return bytes == 0 || memcmp(tn_data_ptr(tn_contiguous(tn_to_device(actual, tn_cpu()))),
                                tn_data_ptr(tn_contiguous(tn_to_device(expected, tn_cpu()))), bytes) == 0;
}

void expect_same_bits(tn_list *actual, tn_list *expected) {
    EXPECT_NO_PROBLEM(tn_error());
    EXPECT(tn_list_size(actual) == tn_list_size(expected));
    for (int64_t i = 0; i < tn_list_size(expected); i++) {
        const char *name = tn_list_name(expected, i);
        if (!same_bits(tn_list_find(actual, name), tn_list_get(expected, i)))
            ck_abort_msg("`%s` differs", name);
    }
}
