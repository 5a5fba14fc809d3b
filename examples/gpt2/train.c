/* Trains on a text file, with checkpoints from which a run goes on to the same bits. */
#include "commands.h"

#include <math.h>

struct trainer {
    const struct options *options;
    const json_t *json;
    const struct vocabulary *vocabulary;
    tn_training_state state;
};

/* ---- Setting up ---- */

/* Each sequence has one token more than the context, as the target of its last. They are views of the one vector. */
static tn_loader *new_loader(tn_tensor *tokens, int64_t context, const struct options *options) {
    if (tn_numel(tokens) <= options->batch * context)
        tn_error_set(TN_ERROR_USER, "%s has %lld tokens, and needs more than --batch %lld times --context %lld",
                     options->text, (long long)tn_numel(tokens), (long long)options->batch, (long long)context);
    tn_loader_options loader = tn_loader_defaults();
    loader.batch_size = options->batch;
    loader.shuffle = !options->in_order;
    loader.drop_last = true;
    loader.pin_memory = options->device.type == TN_DEVICE_CUDA;
    return tn_loader_new(tn_tensor_dataset(TN_LIST(tn_unfold(tokens, 0, context + 1, context))), &loader);
}

static tn_module *new_model(struct config config, const struct options *options) {
    if (options->dropout >= 0)
        config.embd_pdrop = config.attn_pdrop = config.resid_pdrop = options->dropout;
    tn_module *model = model_new(&config);
    if (options->scratch)
        model_initialise(model, &config, options->device);
    else
        model_load(model, options->folder, options->device, TN_FLOAT32);
    return model;
}

static bool is_matrix(const char *name, tn_tensor *parameter, void *data) {
    (void)name;
    (void)data;
    return tn_dim(parameter) == 2;
}

static bool is_vector(const char *name, tn_tensor *parameter, void *data) {
    return !is_matrix(name, parameter, data);
}

/* Biases and the norms' gains do not decay. */
static tn_optimizer *new_optimizer(tn_list *parameters, const struct options *options) {
    tn_adamw_options adamw = tn_adamw_defaults();
    adamw.lr = options->lr;
    adamw.weight_decay = options->weight_decay;
    tn_optimizer *optimizer = tn_adamw(tn_list_filter(parameters, is_matrix, NULL), &adamw);
    int64_t vectors = tn_optimizer_add_group(optimizer, tn_list_filter(parameters, is_vector, NULL));
    tn_optimizer_set_option(optimizer, vectors, "weight_decay", 0);
    return optimizer;
}

/* A straight rise, and then half a cosine down to a tenth. */
static double rate_factor(int64_t step, int64_t group, void *data) {
    (void)group;
    const struct options *options = data;
    if (step < options->warmup)
        return (double)(step + 1) / (double)options->warmup;
    double progress = (double)(step - options->warmup) / fmax(1, (double)(options->steps - options->warmup));
    return 0.55 + 0.45 * cos(M_PI * progress);
}

static tn_scaler *new_scaler(const struct options *options) {
    tn_scaler_options scaler = tn_scaler_defaults();
    scaler.enabled = options->autocast == TN_FLOAT16; /* bfloat16 has the range of float32 */
    return tn_grad_scaler(options->device, &scaler);
}

/* ---- Checkpoints ---- */

/* FNV-1a, cut to the bits that a double holds. */
static double fingerprint(tn_tensor *tokens) {
    const int32_t *numbers = tn_data_ptr(tokens);
    uint64_t hash = 0xCBF29CE484222325U;
    for (int64_t i = 0, count = tn_numel(tokens); i < count; i++)
        hash = (hash ^ (uint32_t)numbers[i]) * 0x100000001B3U;
    return (double)(hash >> 11);
}

/* What a resumed run must share with the saved one, under the options' names. */
static tn_list *describe_run(const struct options *options, const struct config *config, int64_t context,
                             tn_tensor *tokens) {
    const struct {
        const char *name;
        double value;
    } settings[] = {{"text", fingerprint(tokens)},
                    {"layers", (double)config->n_layer},
                    {"heads", (double)config->n_head},
                    {"width", (double)config->n_embd},
                    {"context", (double)context},
                    {"batch", (double)options->batch},
                    {"in-order", options->in_order},
                    {"lr", options->lr},
                    {"weight-decay", options->weight_decay},
                    {"autocast", options->autocast},
                    {"seed", (double)options->seed}};
    tn_list *list = tn_list_new();
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        tn_list_append_named(list, settings[i].name,
                             tn_from_data(&settings[i].value, TN_NO_DIMS, TN_FLOAT64, tn_cpu()));
    return list;
}

/* The settings are loaded by themselves first, so that an error names the option and not a tensor's shape. */
static void resume(struct trainer *trainer) {
    struct path path = path_in(trainer->options->output, CHECKPOINT);
    tn_list *given = trainer->state.extra;
    tn_training_state saved = tn_training_state_defaults();
    saved.extra = tn_list_clone(given);
    tn_load_training_state(&saved, path.text);
    for (int64_t i = 0; i < tn_list_size(given) && !tn_error(); i++) {
        if (!tn_equal(tn_list_get(given, i), tn_list_get(saved.extra, i)))
            tn_error_set(TN_ERROR_USER, "%s is of a run with another --%s", path.text, tn_list_name(given, i));
    }
    tn_load_training_state(&trainer->state, path.text);
    if (!tn_error())
        printf("resuming after step %lld\n", (long long)trainer->state.step);
}

/* The checkpoint goes first: whatever else a killed run leaves in the folder, --resume writes it again. */
static void save(const struct trainer *trainer) {
    const char *output = trainer->options->output;
    tn_save_training_state(&trainer->state, path_in(output, CHECKPOINT).text);
    model_save(trainer->state.model, output);
    vocabulary_save(trainer->vocabulary, output);
    write_json(path_in(output, "config.json").text, trainer->json);
    if (!tn_error())
        printf("saved step %lld in %s\n", (long long)trainer->state.step, output);
}

/* ---- Training ---- */

static tn_tensor *next_batch(tn_loader *loader, tn_device device) {
    tn_list *batch = tn_loader_next(loader);
    if (!batch) /* the end of an epoch */
        batch = tn_loader_next(loader);
    return tn_to_dtype(tn_to(tn_list_get(batch, 0), device, TN_DTYPE_AUTO, true, TN_PRESERVE_FORMAT), TN_INT64);
}

static tn_tensor *batch_loss(tn_module *model, tn_tensor *batch, const struct options *options) {
    tn_scope forward = tn_scope_begin();
    tn_autocast(options->device.type, options->autocast);
    tn_tensor *logits = tn_forward(model, tn_slice(batch, 1, 0, -1, 1));
    tn_tensor *targets = tn_slice(batch, 1, 1, TN_NONE, 1);
    tn_tensor *loss = tn_cross_entropy(tn_flatten(logits, 0, 1), tn_flatten(targets, 0, 1), TN_REDUCE_MEAN);
    return tn_scope_end_with(forward, loss);
}

/* Returns the loss. Nothing here waits for a GPU. */
static tn_tensor *train_step(const tn_training_state *state, tn_list *parameters, const struct options *options) {
    tn_tensor *loss = batch_loss(state->model, next_batch(state->loader, options->device), options);
    tn_backward(tn_scaler_scale(state->scaler, loss));
    if (options->clip > 0) {
        tn_scaler_unscale_(state->scaler, state->optimizer);
        tn_clip_grad_norm_(parameters, options->clip);
    }
    tn_scaler_step(state->scaler, state->optimizer);
    tn_scaler_update(state->scaler);
    tn_scheduler_step(state->scheduler);
    tn_optimizer_zero_grad(state->optimizer);
    return loss;
}

static void check_finite(tn_tensor *number, const char *what, int64_t step) {
    if (!isfinite(tn_item(number)))
        tn_error_set(TN_ERROR_USER, "after step %lld %s not finite: try a lower --lr", (long long)step, what);
}

static void run(struct trainer *trainer, int64_t context) {
    const struct options *options = trainer->options;
    tn_training_state *state = &trainer->state;
    tn_list *parameters = tn_module_parameters(state->model);
    int64_t last = options->pause_at && options->pause_at < options->steps ? options->pause_at : options->steps;
    int64_t first = state->step;
    double start = seconds_now();
    if (state->step >= last)
        save(trainer);
    while (state->step < last && flush_output()) {
        tn_scope scope = tn_scope_begin();
        double lr = tn_optimizer_get_lr(state->optimizer, 0);
        tn_tensor *loss = train_step(state, parameters, options);
        int64_t step = ++state->step;
        if (step % options->log_every == 0 || step == last) {
            check_finite(loss, "the loss is", step);
            double speed = (double)((step - first) * options->batch * context) / (seconds_now() - start);
            if (!tn_error())
                printf("step %lld/%lld  loss %.6f  lr %.3g  %.0f tokens/s\n", (long long)step,
                       (long long)options->steps, tn_item(loss), lr, speed);
        }
        if (step % options->save_every == 0 || step == last) {
            /* A run that has diverged must not replace a good checkpoint. */
            check_finite(tn_get_total_norm(parameters, 2), "the weights are", step);
            save(trainer);
        }
        tn_scope_end(scope);
    }
}

void train(const struct options *options, const struct config *config, const json_t *json,
           struct tokenizer *tokenizer) {
    int64_t context = choose_context(options, config);
    tn_tensor *tokens = tokenizer_encode_file(tokenizer, options->text);
    config_check_tokens(config, tokens);
    tn_set_setting(TN_SETTING_DETERMINISTIC, 1);

    struct trainer trainer = {options, json, tokenizer_vocabulary(tokenizer), tn_training_state_defaults()};
    tn_training_state *state = &trainer.state;
    state->loader = new_loader(tokens, context, options);
    state->model = new_model(*config, options);
    state->optimizer = new_optimizer(tn_module_parameters(state->model), options);
    state->scheduler = tn_lambda_lr(state->optimizer, rate_factor, (void *)options, NULL);
    state->scaler = new_scaler(options);
    state->extra = describe_run(options, config, context, tokens);
    if (claim_output(options->output, options->resume))
        resume(&trainer);
    if (tn_error())
        return;
    printf("training %lld parameters on %lld tokens, on %s\n", (long long)tn_module_parameter_count(state->model, true),
           (long long)tn_numel(tokens), tn_device_name(options->device));
    run(&trainer, context);
}
