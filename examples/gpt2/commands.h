/* The program's commands, and the options that they take. They fail by leaving an error pending. */
#ifndef GPT2_COMMANDS_H
#define GPT2_COMMANDS_H

#include "cli.h"
#include "model.h"
#include "tokenizer.h"

/* options.c describes each. */
struct options {
    const char *folder, *prompt, *text, *output;
    tn_device device;
    tn_dtype dtype, autocast;
    int64_t seed, tokens, top_k;
    double temperature, top_p;
    int64_t layers, heads, width;
    int64_t steps, warmup, batch, context, log_every, save_every, pause_at;
    double lr, weight_decay, clip;
    double dropout; /* negative for the configuration's own rates */
    bool sample, scratch, in_order, resume, int8;
};

enum { USUAL_CONTEXT = 128 };

enum command { GENERATE = 1, TRAIN = 2, TOKENIZE = 4, EVALUATE = 8 };

/* Exits after --help, or on an option that the command does not have. */
enum command parse_options(int argc, char **argv, struct options *options);

/* The tokens in a sequence, for training or evaluating. */
int64_t choose_context(const struct options *options, const struct config *config);
/* From the folder, in eval mode. */
tn_module *model_for_inference(const struct options *options, const struct config *config);

void evaluate(const struct options *options, const struct config *config, struct tokenizer *tokenizer);
void generate(const struct options *options, const struct config *config, struct tokenizer *tokenizer);
/* `json` is the configuration as it will be saved. */
void train(const struct options *options, const struct config *config, const json_t *json, struct tokenizer *tokenizer);

#endif
