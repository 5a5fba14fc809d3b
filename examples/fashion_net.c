/* A small convolutional network that tells ten kinds of clothing apart, and how it learns. */
#include "fashion_net.h"

const struct fashion_hyperparameters fashion_usual = {.lr = 0.002, .dropout = 0.25};

void fashion_start(const struct cli_program *program, int argc, char **argv, struct fashion_settings *settings) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct cli_call call = cli_parse(program, argc, argv, settings);
    cli_expect_arguments(&call, 0, 0, "");
    cli_expect_no_scaling(settings->autocast);
    tn_seed((uint64_t)settings->seed);
}

/* ---- Data ---- */

/* The images are few enough to stay on the device, where a batch is one gather. */
tn_dataset *fashion_load(const struct fashion_settings *settings, const char *part) {
    tn_list *tensors = fashion_read(settings->folder, part);
    for (int64_t i = 0; i < tn_list_size(tensors); i++)
        tn_list_set(tensors, i, tn_to_device(tn_list_get(tensors, i), settings->device));
    return tn_tensor_dataset(tensors);
}

tn_dataset *fashion_slice(tn_dataset *dataset, int64_t start, int64_t end) {
    return tn_subset(dataset, tn_arange(start, end, 1, TN_INT64, tn_cpu()));
}

tn_loader *fashion_batches(tn_dataset *dataset, bool shuffle) {
    tn_loader_options options = tn_loader_defaults();
    options.batch_size = FASHION_BATCH;
    options.shuffle = shuffle;
    return tn_loader_new(dataset, &options);
}

/* ---- The model ---- */

static tn_module *network(double dropout, tn_device device) {
    const int64_t channels[] = {1, 32, 64};
    tn_module *model = tn_nn_sequential();
    for (int i = 0; i < 2; i++) {
        tn_module_append(model, tn_nn_conv2d(channels[i], channels[i + 1], 3, 1, 1, true));
        tn_module_append(model, tn_nn_max_pool2d(2));
        tn_module_append(model, tn_nn_relu());
    }
    tn_module_append(model, tn_nn_flatten());
    tn_module_append(model, tn_nn_linear(channels[2] * (FASHION_SIDE / 4) * (FASHION_SIDE / 4), 128, true));
    tn_module_append(model, tn_nn_relu());
    tn_module_append(model, tn_nn_dropout(dropout));
    tn_module_append(model, tn_nn_linear(128, FASHION_CLASSES, true));
    tn_module_to_device(model, device);
    tn_module_to_memory_format(model, TN_CHANNELS_LAST);
    return model;
}

/* To a mean of 0 and a deviation of 1 over the training set. */
tn_tensor *fashion_inputs(tn_list *batch) {
    return tn_div(tn_sub(tn_list_find(batch, "images"), tn_float(72.9)), tn_float(90.0));
}

tn_tensor *fashion_predict(tn_module *model, tn_list *batch, const struct fashion_settings *settings) {
    tn_tensor *inputs = fashion_inputs(batch);
    tn_autocast(settings->device.type, settings->autocast);
    return tn_forward(model, inputs);
}

/* ---- Training ---- */

tn_training_state fashion_new_run(tn_loader *loader, struct fashion_hyperparameters hyperparameters,
                                  const struct fashion_settings *settings) {
    tn_training_state run = tn_training_state_defaults();
    run.loader = loader;
    run.model = network(hyperparameters.dropout, settings->device);
    tn_adamw_options options = tn_adamw_defaults();
    options.lr = hyperparameters.lr;
    run.optimizer = tn_adamw(tn_module_parameters(run.model), &options);
    run.scheduler = tn_cosine_annealing_lr(run.optimizer, settings->epochs * tn_loader_batch_count(loader), 0);
    return run;
}

tn_tensor *fashion_step(tn_training_state *run, tn_module *model, tn_list *batch,
                        const struct fashion_settings *settings) {
    tn_scope forward = tn_scope_begin();
    tn_tensor *logits = fashion_predict(model, batch, settings);
    tn_tensor *loss = tn_cross_entropy(logits, tn_list_find(batch, "labels"), TN_REDUCE_MEAN);
    loss = tn_scope_end_with(forward, loss);
    tn_optimizer_zero_grad(run->optimizer);
    tn_backward(loss);
    tn_optimizer_step(run->optimizer);
    tn_scheduler_step(run->scheduler);
    run->step++;
    return tn_detach(loss);
}

int64_t fashion_count_correct(tn_module *model, tn_dataset *dataset, const struct fashion_settings *settings) {
    tn_module_eval(model);
    tn_loader *loader = fashion_batches(dataset, false);
    int64_t correct = 0;
    for (tn_list *batch; (batch = tn_loader_next(loader)); tn_free(batch)) {
        tn_scope step = tn_scope_begin();
        tn_no_grad();
        tn_tensor *guesses = tn_argmax(fashion_predict(model, batch, settings), 1, false);
        correct += tn_item_int(tn_sum(tn_eq(guesses, tn_list_find(batch, "labels"))));
        tn_scope_end(step);
    }
    return correct;
}
