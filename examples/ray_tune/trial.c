/* A trainer for a hyperparameter search. Each call takes a checkpoint one epoch further, unless it has had all
   its epochs, and prints its score. */
#include "fashion_net.h"

#include <unistd.h>

struct settings {
    struct fashion_settings common;
    struct fashion_hyperparameters hyperparameters;
    const char *checkpoint;
    int64_t limit;
};

#define AT(member) offsetof(struct settings, member)

static const struct cli_program program = {
    .usage = "usage: fashion_mnist_trial --checkpoint FILE [OPTION...]\n",
    .options = {
        FASHION_OPTIONS,
        {"checkpoint", 0, CLI_TEXT, AT(checkpoint), NULL, 0, 0, "the run to go on with, or where to start one"},
        {"lr", 0, CLI_REAL, AT(hyperparameters.lr), "0.002", 0, 10, "the learning rate that a new run starts with"},
        {"dropout", 0, CLI_REAL, AT(hyperparameters.dropout), "0.25", 0, 1, "before the last layer"},
        {"limit", 0, CLI_WHOLE, AT(limit), "60000", 6, CLI_MANY, "training images to use; a sixth are held out"},
    }};

static void train_epoch(tn_training_state *run, const struct fashion_settings *settings) {
    for (tn_list *batch; (batch = tn_loader_next(run->loader)); tn_free(batch)) {
        tn_scope step = tn_scope_begin();
        fashion_step(run, run->model, batch, settings);
        tn_scope_end(step);
    }
}

/* A search must not see the test set, so the score comes from training images that are held out. */
static void advance(const struct settings *settings) {
    const struct fashion_settings *common = &settings->common;
    tn_dataset *all = fashion_load(common, "train");
    int64_t used = settings->limit < tn_dataset_size(all) ? settings->limit : tn_dataset_size(all);
    int64_t held_out = (used + 5) / 6;
    tn_loader *loader = fashion_batches(fashion_slice(all, held_out, used), true);
    tn_training_state run = fashion_new_run(loader, settings->hyperparameters, common);
    if (access(settings->checkpoint, F_OK) == 0)
        tn_load_training_state(&run, settings->checkpoint);
    if (tn_loader_epoch(loader) < common->epochs)
        train_epoch(&run, common);
    tn_save_training_state(&run, settings->checkpoint);
    int64_t correct = fashion_count_correct(run.model, fashion_slice(all, 0, held_out), common);
    if (!tn_error())
        printf("{\"epoch\": %lld, \"accuracy\": %.4f}\n", (long long)tn_loader_epoch(loader),
               (double)correct / (double)held_out);
}

int main(int argc, char **argv) {
    struct settings settings = {0};
    fashion_start(&program, argc, argv, &settings.common);
    tn_scope scope = tn_scope_begin();
    if (settings.checkpoint)
        advance(&settings);
    else
        tn_error_set(TN_ERROR_USER, "--checkpoint is needed; --help says more");
    tn_scope_end(scope);
    return cli_finish("fashion_mnist_trial");
}
