/* Generates text with a GPT-2 model, or trains or evaluates one. docs/gpt2.md is the manual. */
#include "commands.h"

static void tokenize(const struct options *options, struct tokenizer *tokenizer) {
    tn_tensor *tokens = options->text ? tokenizer_encode_file(tokenizer, options->text)
                                      : tokenizer_encode_prompt(tokenizer, options->prompt);
    const int32_t *numbers = tn_data_ptr(tokens);
    for (int64_t i = 0, count = tn_numel(tokens); i < count; i++)
        printf("%d\n", numbers[i]);
}

/* A small model for the tokenizer of single bytes. */
static json_t *new_configuration(const struct options *options, int size) {
    return allocated(json_pack("{ss si si si sI si si si}", "model_type", "gpt2", "vocab_size", size, "bos_token_id",
                               size - 1, "eos_token_id", size - 1, "n_positions",
                               (json_int_t)(options->context ? options->context : USUAL_CONTEXT), "n_layer", 4,
                               "n_head", 4, "n_embd", 128));
}

/* Makes the configuration describe the model that training will save. */
static void revise_configuration(json_t *json, const struct options *options) {
    const struct {
        const char *key, *alias;
        int64_t value;
    } sizes[] = {{"n_layer", "num_hidden_layers", options->layers},
                 {"n_head", "num_attention_heads", options->heads},
                 {"n_embd", "hidden_size", options->width}};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        if (!sizes[i].value)
            continue;
        set_json(json, sizes[i].key, json_integer(sizes[i].value));
        json_object_del(json, sizes[i].alias);
    }
    set_json(json, "architectures", json_pack("[s]", "GPT2LMHeadModel"));
    set_json(json, "dtype", json_string("float32"));
    json_object_del(json, "torch_dtype");
}

static void run_model(enum command command, const struct options *options, struct tokenizer *tokenizer) {
    struct path path = options->folder ? path_in(options->folder, "config.json") : (struct path){"the new model"};
    int size = (int)tokenizer_vocabulary(tokenizer)->size;
    json_t *json = options->folder ? read_json(path.text) : new_configuration(options, size);
    if (command == TRAIN)
        revise_configuration(json, options);
    struct config config = config_from_json(json, path.text);
    tn_seed((uint64_t)options->seed);
    if (!tn_error() && command == TRAIN)
        train(options, &config, json, tokenizer);
    else if (!tn_error() && command == EVALUATE)
        evaluate(options, &config, tokenizer);
    else if (!tn_error())
        generate(options, &config, tokenizer);
    json_decref(json);
}

int main(int argc, char **argv) {
    struct options options;
    enum command command = parse_options(argc, argv, &options);
    tn_scope program = tn_scope_begin();
    struct tokenizer *tokenizer = tokenizer_open(options.folder);
    if (tokenizer && command == TOKENIZE)
        tokenize(&options, tokenizer);
    else if (tokenizer)
        run_model(command, &options, tokenizer);
    tokenizer_close(tokenizer);
    tn_scope_end(program);
    return cli_finish("gpt2");
}
