/* The command line. */
#include "commands.h"

#define AT(member) offsetof(struct options, member)

static const struct cli_program program = {
    "usage: gpt2 generate FOLDER [--prompt TEXT] [--tokens N] [OPTION...]\n"
    "       gpt2 train [FOLDER] --text FILE --output FOLDER [OPTION...]\n"
    "       gpt2 evaluate FOLDER --text FILE [OPTION...]\n"
    "       gpt2 tokenize FOLDER [--prompt TEXT | --text FILE]\n",
    {"generate", "train", "tokenize", "evaluate"},
    {
        {"prompt", GENERATE | TOKENIZE, CLI_TEXT, AT(prompt), NULL, 0, 0, "the text to start from"},
        {"tokens", GENERATE, CLI_WHOLE, AT(tokens), "64", 0, CLI_MANY, "how many to add"},
        {"sample", GENERATE, CLI_FLAG, AT(sample), NULL, 0, 0,
         "draw tokens at random, as each of the next three also does"},
        {"temperature", GENERATE, CLI_REAL, AT(temperature), "1", 0, CLI_MANY, "divides the logits; 0 is greedy"},
        {"top-k", GENERATE, CLI_WHOLE, AT(top_k), "0", 0, CLI_MANY, "draw from this many best tokens; 0 is all"},
        {"top-p", GENERATE, CLI_REAL, AT(top_p), "1", 0, 1,
         "draw from the fewest best tokens that have this probability"},
        {"dtype", GENERATE | EVALUATE, CLI_DTYPE, AT(dtype), "float32", 0, 0, "or bfloat16 or float16, to compute in"},
        {"int8", GENERATE | EVALUATE, CLI_FLAG, AT(int8), NULL, 0, 0, "keep the matrices in 8 bits"},

        {"text", TRAIN | EVALUATE | TOKENIZE, CLI_TEXT, AT(text), NULL, 0, 0, "a UTF-8 file"},
        {"output", TRAIN, CLI_TEXT, AT(output), NULL, 0, 0, "the folder for the model and its checkpoint"},
        {"scratch", TRAIN, CLI_FLAG, AT(scratch), NULL, 0, 0,
         "take FOLDER's configuration and tokenizer, but no weights"},
        {"layers", TRAIN, CLI_WHOLE, AT(layers), NULL, 1, 1024, "of a new model (FOLDER's, or 4)"},
        {"heads", TRAIN, CLI_WHOLE, AT(heads), NULL, 1, 1024, "of a new model (FOLDER's, or 4)"},
        {"width", TRAIN, CLI_WHOLE, AT(width), NULL, 1, 65536, "of a new model (FOLDER's, or 128)"},
        {"context", TRAIN | EVALUATE, CLI_WHOLE, AT(context), NULL, 1, 1 << 24,
         "tokens in a sequence (128, or the model's limit if less)"},
        {"batch", TRAIN, CLI_WHOLE, AT(batch), "8", 1, CLI_MANY, "sequences in a step"},
        {"in-order", TRAIN, CLI_FLAG, AT(in_order), NULL, 0, 0, "do not shuffle the sequences"},
        {"steps", TRAIN, CLI_WHOLE, AT(steps), "1000", 1, CLI_MANY, "in the whole run"},
        {"warmup", TRAIN, CLI_WHOLE, AT(warmup), NULL, 0, CLI_MANY,
         "steps for the rate to rise (a tenth of all, at most 100)"},
        {"lr", TRAIN, CLI_REAL, AT(lr), NULL, 0, CLI_MANY, "the peak learning rate (5e-5, or 1e-3 for a new model)"},
        {"weight-decay", TRAIN, CLI_REAL, AT(weight_decay), "0.01", 0, CLI_MANY, "of the matrices"},
        {"clip", TRAIN, CLI_REAL, AT(clip), "1", 0, CLI_MANY, "the gradient's largest norm; 0 is no limit"},
        {"dropout", TRAIN, CLI_REAL, AT(dropout), NULL, 0, 1, "in place of the configuration's three rates"},
        {"autocast", TRAIN, CLI_DTYPE, AT(autocast), "float32", 0, 0, "or bfloat16 or float16, for mixed precision"},
        {"log-every", TRAIN, CLI_WHOLE, AT(log_every), "10", 1, CLI_MANY, "steps between lines of progress"},
        {"save-every", TRAIN, CLI_WHOLE, AT(save_every), "200", 1, CLI_MANY, "steps between checkpoints"},
        {"pause-at", TRAIN, CLI_WHOLE, AT(pause_at), NULL, 1, CLI_MANY, "save and stop after this step"},
        {"resume", TRAIN, CLI_FLAG, AT(resume), NULL, 0, 0, "go on from the output's checkpoint, if there is one"},

        {"seed", GENERATE | TRAIN, CLI_WHOLE, AT(seed), "0", 0, 9e15, "for all random numbers"},
        {"device", GENERATE | TRAIN | EVALUATE, CLI_DEVICE, AT(device), NULL, 0, 0,
         "cpu, cuda or cuda:N (a GPU if there is one)"},
    }};

static void complete_training(struct options *options, const struct cli_call *call) {
    options->scratch |= !options->folder;
    if (!options->text || !options->output)
        tn_error_set(TN_ERROR_USER, "train needs --text FILE and --output FOLDER");
    if (!options->scratch && (options->layers || options->heads || options->width))
        tn_error_set(TN_ERROR_USER, "--layers, --heads and --width shape a new model, so they need --scratch");
    if (!cli_given(call, "lr"))
        options->lr = options->scratch ? 1e-3 : 5e-5;
    if (!cli_given(call, "warmup"))
        options->warmup = options->steps < 1000 ? options->steps / 10 : 100;
}

int64_t choose_context(const struct options *options, const struct config *config) {
    int64_t context = options->context;
    if (!context)
        context = config->n_positions < USUAL_CONTEXT ? config->n_positions : USUAL_CONTEXT;
    if (context > config->n_positions)
        tn_error_set(TN_ERROR_USER, "--context is more than the model's %lld positions",
                     (long long)config->n_positions);
    return context;
}

enum command parse_options(int argc, char **argv, struct options *options) {
    *options = (struct options){.prompt = "", .dropout = -1};
    struct cli_call call = cli_parse(&program, argc, argv, options);
    cli_expect_arguments(&call, call.command == TRAIN ? 0 : 1, 1, "a model's folder");
    options->folder = call.arguments[0];
    options->sample |= cli_given(&call, "temperature") || cli_given(&call, "top-k") || cli_given(&call, "top-p");
    if (cli_given(&call, "prompt") && options->text)
        tn_error_set(TN_ERROR_USER, "tokenize takes --prompt or --text, not both");
    if (call.command == EVALUATE && !options->text)
        tn_error_set(TN_ERROR_USER, "evaluate needs --text FILE");
    if (call.command == TRAIN)
        complete_training(options, &call);
    return call.command;
}
