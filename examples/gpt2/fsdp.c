/* Trains GPT-2 with each rank holding 1/N of its weights, gradients and optimizer state.

       tensor-run -n 2 gpt2_fsdp [FOLDER] --text FILE --output FOLDER

   The output is a model that `gpt2 generate` reads, and a checkpoint from which any number of ranks can go on. */
#include "cli.h"
#include "model.h"
#include "tokenizer.h"

#include <math.h>
#include <tensor/distributed.h>

struct options {
    const char *folder, *text, *output;
    tn_device device;
    tn_dtype dtype;
    int64_t layers, heads, width, context, batch, steps, seed, log_every, save_every;
    double lr, clip, dropout;
    bool offload, resume;
};

#define AT(member) offsetof(struct options, member)

static const struct cli_program program = {
    "usage: tensor-run -n N gpt2_fsdp [FOLDER] --text FILE --output FOLDER [OPTION...]\n",
    {NULL},
    {
        {"text", 0, CLI_TEXT, AT(text), NULL, 0, 0, "a UTF-8 file"},
        {"output", 0, CLI_TEXT, AT(output), NULL, 0, 0, "the folder for the model and its checkpoint"},
        {"layers", 0, CLI_WHOLE, AT(layers), "4", 1, 1024, "of a new model, which is made without a FOLDER"},
        {"heads", 0, CLI_WHOLE, AT(heads), "4", 1, 1024, "of a new model"},
        {"width", 0, CLI_WHOLE, AT(width), "128", 1, 65536, "of a new model"},
        {"context", 0, CLI_WHOLE, AT(context), "128", 1, 1 << 24, "tokens in a sequence"},
        {"batch", 0, CLI_WHOLE, AT(batch), "8", 1, CLI_MANY, "sequences in a step, over all ranks"},
        {"steps", 0, CLI_WHOLE, AT(steps), "1000", 1, CLI_MANY, "in the whole run"},
        {"lr", 0, CLI_REAL, AT(lr), NULL, 0, CLI_MANY, "the learning rate (5e-5, or 1e-3 for a new model)"},
        {"clip", 0, CLI_REAL, AT(clip), "1", 0, CLI_MANY, "the gradient's largest norm; 0 is no limit"},
        {"dropout", 0, CLI_REAL, AT(dropout), NULL, 0, 1, "in place of the configuration's three rates"},
        {"dtype", 0, CLI_DTYPE, AT(dtype), "float32", 0, 0, "or bfloat16 or float16, to gather and compute in"},
        {"offload", 0, CLI_FLAG, AT(offload), NULL, 0, 0, "keep the shards and the optimizer on the CPU"},
        {"log-every", 0, CLI_WHOLE, AT(log_every), "10", 1, CLI_MANY, "steps between lines of progress"},
        {"save-every", 0, CLI_WHOLE, AT(save_every), "200", 1, CLI_MANY, "steps between checkpoints"},
        {"resume", 0, CLI_FLAG, AT(resume), NULL, 0, 0, "go on from the output's checkpoint, if there is one"},
        {"seed", 0, CLI_WHOLE, AT(seed), "0", 0, 9e15, "for all random numbers"},
        {"device", 0, CLI_DEVICE, AT(device), NULL, 0, 0, "cpu, or cuda for each rank's own GPU (if there is one)"},
    }};

struct trainer {
    struct options options;
    tn_process_group *world;
    int rank, ranks;
    struct tokenizer *tokenizer;
    json_t *json; /* the model's configuration */
    tn_training_state state;
};

/* ---- Setting up ---- */

static struct options parse_options(int argc, char **argv) {
    struct options options = {.dropout = -1};
    struct cli_call call = cli_parse(&program, argc, argv, &options);
    cli_expect_arguments(&call, 0, 1, "a model's folder");
    options.folder = call.arguments[0];
    if (!options.text || !options.output)
        tn_error_set(TN_ERROR_USER, "it needs --text FILE and --output FOLDER");
    if (options.folder && (cli_given(&call, "layers") || cli_given(&call, "heads") || cli_given(&call, "width")))
        tn_error_set(TN_ERROR_USER, "--layers, --heads and --width shape a new model, so they take no FOLDER");
    if (!cli_given(&call, "lr"))
        options.lr = options.folder ? 5e-5 : 1e-3;
    if (options.device.type == TN_DEVICE_CUDA)
        options.device = tn_cuda(tn_get_local_rank());
    return options;
}

static struct config read_config(struct trainer *trainer) {
    const struct options *options = &trainer->options;
    struct path path = options->folder ? path_in(options->folder, "config.json") : (struct path){"the new model"};
    json_int_t size = tokenizer_vocabulary(trainer->tokenizer)->size;
    trainer->json =
        options->folder
            ? read_json(path.text)
            : allocated(json_pack("{ss sI sI sI sI sI sI sI}", "model_type", "gpt2", "vocab_size", size, "bos_token_id",
                                  size - 1, "eos_token_id", size - 1, "n_positions", (json_int_t)options->context,
                                  "n_layer", (json_int_t)options->layers, "n_head", (json_int_t)options->heads,
                                  "n_embd", (json_int_t)options->width));
    set_json(trainer->json, "dtype", json_string("float32"));
    json_object_del(trainer->json, "torch_dtype");
    struct config config = config_from_json(trainer->json, path.text);
    if (options->dropout >= 0)
        config.embd_pdrop = config.attn_pdrop = config.resid_pdrop = options->dropout;
    if (options->context > config.n_positions)
        tn_error_set(TN_ERROR_USER, "--context is more than the model's %lld positions", (long long)config.n_positions);
    return config;
}

/* Only rank 0 ever has the whole model, and only in host memory. The others' is on the meta device until it is sharded.
 */
static tn_module *new_model(const struct trainer *trainer, const struct config *config) {
    const struct options *options = &trainer->options;
    tn_module *model = model_new(config);
    if (trainer->rank == 0 && options->folder)
        model_load(model, options->folder, tn_cpu(), TN_FLOAT32);
    else if (trainer->rank == 0)
        model_initialise(model, config, tn_cpu());

    tn_fsdp_options fsdp = tn_fsdp_defaults();
    fsdp.unit_type = "GPT2Block";
    fsdp.device = options->device;
    fsdp.param_dtype = options->dtype;
    fsdp.reduce_dtype = TN_FLOAT32;
    fsdp.cpu_offload = options->offload;
    tn_fully_shard(model, trainer->world, &fsdp);
    return model;
}

/* Each sequence has one token more than the context, as the target of its last. */
static tn_loader *new_loader(const struct trainer *trainer, const struct config *config) {
    const struct options *options = &trainer->options;
    tn_tensor *tokens = tokenizer_encode_file(trainer->tokenizer, options->text);
    config_check_tokens(config, tokens);
    if (options->batch % trainer->ranks != 0)
        tn_error_set(TN_ERROR_USER, "%d ranks cannot share --batch %lld", trainer->ranks, (long long)options->batch);
    if (tn_numel(tokens) <= options->batch * options->context)
        tn_error_set(TN_ERROR_USER, "%s has %lld tokens, and needs more than --batch times --context", options->text,
                     (long long)tn_numel(tokens));
    tn_dataset *sequences = tn_tensor_dataset(TN_LIST(tn_unfold(tokens, 0, options->context + 1, options->context)));
    tn_loader_options loader = tn_loader_defaults();
    loader.batch_size = options->batch / trainer->ranks;
    loader.drop_last = true;
    loader.sampler = tn_distributed_sampler(tn_random_sampler(tn_dataset_size(sequences)), trainer->ranks,
                                            trainer->rank, options->seed, true);
    return tn_loader_new(sequences, &loader);
}

static void set_up(struct trainer *trainer, const struct config *config) {
    const struct options *options = &trainer->options;
    tn_training_state *state = &trainer->state;
    bool begun = claim_output(options->output, options->resume);
    /* Ranks must differ in their dropout. */
    tn_seed((uint64_t)(options->seed + trainer->rank));
    state->model = new_model(trainer, config);
    state->loader = new_loader(trainer, config);

    tn_adamw_options adamw = tn_adamw_defaults();
    adamw.lr = options->lr;
    state->optimizer = tn_adamw(tn_module_parameters(state->model), &adamw);
    tn_scaler_options scaler = tn_scaler_defaults();
    scaler.enabled = options->dtype == TN_FLOAT16;
    state->scaler = tn_sharded_grad_scaler(options->device, trainer->world, &scaler);
    if (begun)
        tn_distributed_load_training_state(state, path_in(options->output, CHECKPOINT).text, trainer->world);
}

/* ---- Training ---- */

/* Returns this rank's loss. */
static tn_tensor *train_step(const tn_training_state *state, const struct options *options) {
    tn_list *items = tn_loader_next(state->loader);
    if (!items) /* the end of an epoch */
        items = tn_loader_next(state->loader);
    tn_tensor *batch = tn_to(tn_list_get(items, 0), options->device, TN_INT64, false, TN_PRESERVE_FORMAT);
    tn_tensor *logits = tn_to_dtype(tn_forward(state->model, tn_slice(batch, 1, 0, -1, 1)), TN_FLOAT32);
    tn_tensor *targets = tn_slice(batch, 1, 1, TN_NONE, 1);
    tn_tensor *loss = tn_cross_entropy(tn_flatten(logits, 0, 1), tn_flatten(targets, 0, 1), TN_REDUCE_MEAN);
    tn_backward(tn_scaler_scale(state->scaler, loss));
    if (options->clip > 0) {
        tn_scaler_unscale_(state->scaler, state->optimizer);
        tn_fsdp_clip_grad_norm_(tn_optimizer_parameters(state->optimizer), options->clip, 2);
    }
    tn_scaler_step(state->scaler, state->optimizer);
    tn_scaler_update(state->scaler);
    tn_optimizer_zero_grad(state->optimizer);
    return tn_detach(loss);
}

/* Every rank gets the same answer, so that all stop or none does. */
static double finite_average(const struct trainer *trainer, tn_tensor *own, const char *what) {
    tn_tensor *average = tn_clone(tn_to_device(own, trainer->options.device));
    tn_all_reduce(average, TN_COLLECTIVE_AVG, trainer->world);
    if (!isfinite(tn_item(average)))
        tn_error_set(TN_ERROR_USER, "after step %lld %s not finite: try a lower --lr", (long long)trainer->state.step,
                     what);
    return tn_item(average);
}

/* The checkpoint goes first: whatever else a killed run leaves in the folder, --resume writes it again. */
static void save(const struct trainer *trainer, const struct config *config) {
    const char *output = trainer->options.output;
    tn_scope scope = tn_scope_begin();
    /* A run that has diverged must not replace a good checkpoint. */
    finite_average(trainer, tn_get_total_norm(tn_module_parameters(trainer->state.model), 2), "the weights are");
    tn_distributed_save_training_state(&trainer->state, path_in(output, CHECKPOINT).text, trainer->world);
    tn_list *weights = tn_fsdp_full_state_dict(trainer->state.model, 0);
    if (trainer->rank == 0) {
        tn_module *plain = model_new(config);
        tn_load_state_dict_options assign = tn_load_state_dict_defaults();
        assign.assign = true;
        tn_module_load_state_dict_with(plain, weights, &assign, NULL, NULL, NULL);
        model_save(plain, output);
        vocabulary_save(tokenizer_vocabulary(trainer->tokenizer), output);
        write_json(path_in(output, "config.json").text, trainer->json);
    }
    if (trainer->rank == 0 && !tn_error())
        printf("saved step %lld in %s\n", (long long)trainer->state.step, output);
    tn_scope_end(scope);
}

static void train(struct trainer *trainer, const struct config *config) {
    const struct options *options = &trainer->options;
    tn_training_state *state = &trainer->state;
    if (state->step >= options->steps)
        save(trainer, config);
    while (state->step < options->steps && flush_output()) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *loss = train_step(state, options);
        bool is_last = ++state->step == options->steps;
        if (state->step % options->log_every == 0 || is_last) {
            double average = finite_average(trainer, loss, "the loss is");
            if (trainer->rank == 0 && !tn_error())
                printf("step %lld/%lld  loss %.6f\n", (long long)state->step, (long long)options->steps, average);
        }
        tn_scope_end(scope);
        if (state->step % options->save_every == 0 || is_last)
            save(trainer, config);
    }
}

int main(int argc, char **argv) {
    struct trainer trainer = {.options = parse_options(argc, argv), .state = tn_training_state_defaults()};
    tn_scope scope = tn_scope_begin();
    trainer.world = tn_init_process_group(NULL);
    trainer.rank = tn_get_rank(trainer.world);
    trainer.ranks = tn_get_world_size(trainer.world);
    trainer.tokenizer = tn_error() ? NULL : tokenizer_open(trainer.options.folder);
    if (trainer.tokenizer) {
        struct config config = read_config(&trainer);
        set_up(&trainer, &config);
        train(&trainer, &config);
    }
    json_decref(trainer.json);
    tokenizer_close(trainer.tokenizer);
    tn_scope_end(scope);
    return cli_finish("gpt2_fsdp");
}
