/* resnet train: fine-tunes the model on Fashion-MNIST, with checkpoints. */
#include "cli.h"
#include "fashion.h"
#include "folder.h"
#include "resnet.h"

enum { BATCHES_IN_REPORT = 50 };

static const double peak_rate = 0.002;
static const char checkpoint_name[] = "checkpoint.safetensors";

/* ---- Starting and resuming ---- */

/* The options that a resumed run must repeat. */
static tn_tensor *plan_of(const struct options *options) {
    const int64_t plan[] = {options->epochs, options->side, options->limit, options->autocast};
    return tn_from_data(plan, TN_DIMS(sizeof plan / sizeof *plan), TN_INT64, tn_cpu());
}

static tn_training_state new_run(tn_module *model, tn_loader *loader, const struct options *options) {
    tn_training_state run = tn_training_state_defaults();
    run.model = model;
    run.loader = loader;
    run.optimizer = tn_adamw(tn_module_parameters(model), NULL);
    run.scheduler = tn_one_cycle_lr(run.optimizer, peak_rate, options->epochs * tn_loader_batch_count(loader), NULL);
    run.extra = tn_list_new();
    tn_list_append_named(run.extra, "plan", plan_of(options));
    return run;
}

/* Resumes the run in the output folder, or makes sure that a new one overwrites nothing. */
static void open_output(tn_training_state *run, const struct options *options) {
    const char *output = options->output;
    bool begun = exists(output, checkpoint_name);
    if (begun && options->resume)
        tn_load_training_state(run, path_in(output, checkpoint_name).text);
    else if (begun)
        tn_error_set(TN_ERROR_USER, "%s holds a checkpoint: pass --resume, or choose another --output", output);
    else if (exists(output, "config.json") || exists(output, "model.safetensors"))
        tn_error_set(TN_ERROR_USER, "%s holds another model: choose another --output", output);
    if (!tn_equal(tn_list_find(run->extra, "plan"), plan_of(options)))
        tn_error_set(TN_ERROR_USER, "the run in %s had another --epochs, --size, --limit or --autocast", output);
    make_folder(output);
}

/* ---- Training ---- */

static tn_tensor *on_device(tn_list *batch, int64_t entry, const struct options *options) {
    return tn_to(tn_list_get(batch, entry), options->device, TN_DTYPE_AUTO, true, TN_PRESERVE_FORMAT);
}

static tn_tensor *loss_of(tn_module *model, tn_list *batch, const struct options *options) {
    tn_scope scope = tn_scope_begin();
    tn_autocast(options->device.type, options->autocast);
    tn_tensor *logits = tn_forward(model, on_device(batch, 0, options));
    return tn_scope_end_with(scope, tn_cross_entropy(logits, on_device(batch, 1, options), TN_REDUCE_MEAN));
}

static void report(tn_loader *loader, tn_tensor *loss, double start) {
    int64_t done = tn_loader_position(loader), length = tn_loader_batch_count(loader);
    if (done % BATCHES_IN_REPORT != 0 && done != length)
        return;
    double value = tn_item(loss);
    if (!tn_error())
        printf("epoch %lld  batch %4lld/%lld  loss %.4f  %.0f s\n", (long long)tn_loader_epoch(loader) + 1,
               (long long)done, (long long)length, value, seconds_now() - start);
}

static void fit(tn_training_state *run, const struct options *options) {
    int64_t steps = options->epochs * tn_loader_batch_count(run->loader);
    double start = seconds_now();
    while (run->step < steps && !tn_error()) {
        for (tn_list *batch; (batch = tn_loader_next(run->loader)); tn_free(batch)) {
            tn_scope step = tn_scope_begin();
            tn_tensor *loss = loss_of(run->model, batch, options);
            tn_optimizer_zero_grad(run->optimizer);
            tn_backward(loss);
            tn_optimizer_step(run->optimizer);
            tn_scheduler_step(run->scheduler);
            report(run->loader, loss, start);
            if (++run->step % options->save_every == 0 && options->output)
                tn_save_training_state(run, path_in(options->output, checkpoint_name).text);
            tn_scope_end(step);
        }
    }
}

static double accuracy(tn_module *model, tn_loader *loader, const struct options *options) {
    tn_module_eval(model);
    tn_no_grad();
    tn_list *hits = tn_list_new();
    for (tn_list *batch; (batch = tn_loader_next(loader)); tn_free(batch)) {
        tn_scope step = tn_scope_begin();
        tn_tensor *logits = tn_forward(model, on_device(batch, 0, options));
        tn_list_append(hits, tn_eq(tn_argmax(logits, 1, false), on_device(batch, 1, options)));
        tn_scope_end(step);
    }
    return tn_item(tn_mean(tn_to_dtype(tn_cat(hits, 0), TN_FLOAT32)));
}

/* The configuration of the model that training will give. */
static struct config for_fashion(struct config config, int64_t side) {
    json_decref(config.names);
    config.names = json_array();
    for (int i = 0; i < FASHION_CLASSES; i++)
        json_array_append_new(config.names, json_string(fashion_class_names[i]));
    config.classes = FASHION_CLASSES;
    config.side = side;
    config.crop = 1;
    return config;
}

void train(const struct options *options) {
    if (options->resume && !options->output)
        tn_error_set(TN_ERROR_USER, "--resume needs the --output of the run");
    tn_seed((uint64_t)options->seed);
    struct config config = config_read(options->folder);
    tn_module *model = resnet18(config.classes);
    if (!options->scratch)
        load_weights(model, options->folder);
    if (config.classes != FASHION_CLASSES)
        set_classes(model, FASHION_CLASSES);
    tn_module_to(model, options->device, TN_DTYPE_AUTO, TN_CHANNELS_LAST);

    config = for_fashion(config, options->side);
    tn_training_state run = new_run(model, fashion_loader(options, &config, true), options);
    tn_loader *testing = fashion_loader(options, &config, false);
    if (options->output)
        open_output(&run, options);
    if (!tn_error()) {
        printf("training on %s, from step %lld\n", tn_device_name(options->device), (long long)run.step);
        fit(&run, options);
    }
    if (options->output) {
        tn_save_safetensors(tn_module_state_dict(model), path_in(options->output, "model.safetensors").text, NULL);
        config_write(options->output, &config);
    }
    double score = accuracy(model, testing, options);
    if (!tn_error())
        printf("test accuracy %.4f\n", score);
    json_decref(config.names);
}
