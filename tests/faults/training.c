/* Training steps without memory: the whole loop, and the passes through each kind of layer. */
#include "faults/trainer.h"

/* ---- The loop ---- */

static void begin_second_step(void) {
    training_begin_small();
    take_step();
}

TEST_LOOP(a_training_step, 2) {
    EXPECT_SURVIVES(.name = _i ? "a later training step" : "the first training step",
                    .prepare = _i ? begin_second_step : training_begin_small,
                    .stages = {{"the loader", take_batch},
                               {"the passes", find_gradients, restore_forward_state},
                               {"unscaling", unscale_gradients},
                               {"clipping", clip_gradients},
                               {"the optimizer", step_optimizer},
                               {"the scaler", update_scale},
                               {"the scheduler", step_scheduler},
                               {"the average", update_average}},
                    .note_state = note_training, .note_results = note_forward_state);
}

/* ---- Layers ---- */

static tn_list *parameters;

static void begin_with(tn_module *model, tn_tensor *inputs) {
    training_begin(model, inputs);
    parameters = tn_module_parameters(model);
    take_batch();
}

static void begin_cnn(void) {
    begin_with(small_cnn(), random_floats(TN_DIMS(SAMPLES, 1, 4, 4)));
}

static void begin_attention(void) {
    begin_with(TN_SEQUENTIAL(tn_nn_embedding(5, 4), tn_nn_layer_norm(TN_DIMS(4)), self_attention(), tn_nn_gelu(),
                             tn_nn_flatten()),
               tn_randint(0, 5, TN_DIMS(SAMPLES, 3), TN_INT64, tn_cpu()));
}

static void begin_lstm(void) {
    begin_with(last_of_lstm(), random_floats(TN_DIMS(SAMPLES, 2, 4)));
}

static tn_list *run_child(tn_list *inputs, void *data) {
    return tn_module_forward(data, inputs);
}

static tn_tensor *recompute_in_bfloat16(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    tn_autocast(TN_DEVICE_CPU, TN_BFLOAT16);
    return tn_list_get(tn_checkpoint(run_child, TN_LIST(input), data, NULL), 0);
}

static tn_list *halve_gradients(tn_module *module, tn_list *gradients, void *data) {
    (void)module, (void)data;
    return TN_LIST(tn_mul(tn_list_get(gradients, 0), tn_float(0.5)));
}

static void begin_checkpointed(void) {
    tn_module *block = TN_SEQUENTIAL(tn_nn_linear(3, CLASSES, false), tn_nn_dropout(0.25));
    tn_module *model = tn_module_new("Checkpointed", recompute_in_bfloat16, block, NULL);
    tn_module_add_module(model, "block", block);
    tn_module_register_full_backward_pre_hook(model, halve_gradients, NULL, NULL);
    begin_with(model, random_floats(TN_DIMS(SAMPLES, 3)));
}

static void note_parameters(void) {
    note_list(parameters);
}

static void note_passes(void) {
    note_gradients(parameters);
    note_forward_state();
}

static const struct {
    const char *name;
    void (*prepare)(void);
} models[] = {
    {"convolution, batch norm and dropout", begin_cnn},
    {"embedding, layer norm and attention", begin_attention},
    {"an LSTM", begin_lstm},
    {"autocast, checkpointing and hooks", begin_checkpointed},
};

TEST_LOOP(the_passes_through_a_model, COUNT_OF(models)) {
    EXPECT_SURVIVES(models[_i].name, models[_i].prepare, {{"the passes", find_gradients, restore_forward_state}},
                    note_parameters, note_passes);
}

/* ---- A loader's workers ---- */

static tn_loader *loader;
static tn_list *batches;

static tn_list *noisy_item(int64_t index, void *data) {
    (void)data;
    return TN_LIST(random_floats(TN_DIMS(2)), tn_int(index));
}

static void make_loader(void) {
    tn_loader_options options = tn_loader_defaults();
    options.batch_size = 2;
    options.shuffle = true;
    options.num_workers = 2;
    loader = tn_loader_new(tn_dataset_new(4, noisy_item, NULL, NULL), &options);
    batches = TN_LIST(NULL, NULL);
}

/* After a failure it goes on from the batch that failed. */
static bool finish_epoch(void) {
    for (tn_list *batch; (batch = tn_loader_next(loader)); tn_free(batch)) {
        int64_t position = tn_loader_position(loader) - 1;
        if (tn_list_set(batches, position, tn_list_get(batch, 0)) == TN_OK)
            continue;
        tn_saved_error error;
        tn_error_take(&error);
        tn_loader_seek(loader, 0, position);
        tn_error_restore(&error);
    }
    return !tn_error();
}

static void note_batches(void) {
    note_list(batches);
}

TEST(a_loader_with_workers) {
    EXPECT_SURVIVES("a loader with workers", make_loader, {{"an epoch", finish_epoch}}, NULL, note_batches,
                    .threaded = true);
}
