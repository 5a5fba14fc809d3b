/* The network that the fashion_mnist programs train, its training step, and the options that they share. */
#ifndef EXAMPLES_FASHION_NET_H
#define EXAMPLES_FASHION_NET_H

#include "cli.h"
#include "fashion.h"

enum { FASHION_BATCH = 128, FASHION_BATCHES_IN_REPORT = 100 };

/* A program's own settings start with these. */
struct fashion_settings {
    const char *folder;
    int64_t epochs, seed;
    tn_dtype autocast;
    tn_device device;
};

#define FASHION_AT(member) offsetof(struct fashion_settings, member)
// clang-format off
#define FASHION_OPTIONS                                                                                  \
    {"data", 0, CLI_TEXT, FASHION_AT(folder), FASHION_FOLDER, 0, 0, "the data set's folder"},            \
    {"epochs", 0, CLI_WHOLE, FASHION_AT(epochs), "4", 1, 1e6, "passes over the training set"},           \
    {"autocast", 0, CLI_DTYPE, FASHION_AT(autocast), "float32", 0, 0, "or bfloat16, for mixed precision"}, \
    {"seed", 0, CLI_WHOLE, FASHION_AT(seed), "0", 0, CLI_MANY, "for all random numbers"},                \
    {"device", 0, CLI_DEVICE, FASHION_AT(device), NULL, 0, 0, "cpu, cuda or cuda:N (a GPU if there is one)"}
// clang-format on

struct fashion_hyperparameters {
    double lr, dropout;
};

extern const struct fashion_hyperparameters fashion_usual;

/* Reads the command line into `settings`, checks it, and seeds the random numbers. */
void fashion_start(const struct cli_program *program, int argc, char **argv, struct fashion_settings *settings);

/* The part "train" or "t10k", on the device. */
tn_dataset *fashion_load(const struct fashion_settings *settings, const char *part);
/* The items from `start` up to `end`. */
tn_dataset *fashion_slice(tn_dataset *dataset, int64_t start, int64_t end);
tn_loader *fashion_batches(tn_dataset *dataset, bool shuffle);
/* What the network takes for a batch's images. */
tn_tensor *fashion_inputs(tn_list *batch);

/* A new network, with AdamW and a schedule that lasts for all the epochs of `loader`. */
tn_training_state fashion_new_run(tn_loader *loader, struct fashion_hyperparameters hyperparameters,
                                  const struct fashion_settings *settings);
/* The logits. It leaves autocast on until the caller's scope ends. */
tn_tensor *fashion_predict(tn_module *model, tn_list *batch, const struct fashion_settings *settings);
/* Learns from the batch, counts the step, and returns the loss. `model` is the run's, or a wrapper around it. */
tn_tensor *fashion_step(tn_training_state *run, tn_module *model, tn_list *batch,
                        const struct fashion_settings *settings);
/* How many items the model classifies correctly. It leaves the model in eval mode. */
int64_t fashion_count_correct(tn_module *model, tn_dataset *dataset, const struct fashion_settings *settings);

#endif
