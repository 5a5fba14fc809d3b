/* ResNet-18 learns Fashion-MNIST as a pipeline, with a stage on each rank. The first also feeds it.

       tensor-run -n 2 resnet_pipeline --schedule gpipe --checkpoint */
#include "cli.h"
#include "fashion.h"
#include "resnet.h"

#include <string.h>
#include <tensor/rpc.h>

/* The model's children are those of the stem, four groups of blocks, and the head. It is cut between the groups. */
enum { STEM_CHILDREN = 4, GROUPS = 4 };

struct settings {
    struct options common;
    const char *schedule;
    int64_t microbatches;
    bool checkpoint;
};

#define AT(member) offsetof(struct settings, member)

static const struct cli_program program = {
    .usage = "usage: tensor-run -n STAGES resnet_pipeline [OPTION...]\n"
             "There are 1 to 4 stages. On GPUs, each rank of a machine takes the next one, starting at --device.\n",
    .options = {
        {"data", 0, CLI_TEXT, AT(common.data), FASHION_FOLDER, 0, 0, "the data set's folder"},
        {"epochs", 0, CLI_WHOLE, AT(common.epochs), "1", 1, 1e6, "passes over the training set"},
        {"limit", 0, CLI_WHOLE, AT(common.limit), "60000", 2, CLI_MANY, "the most images to train and to test on"},
        {"side", 0, CLI_WHOLE, AT(common.side), "32", 1, LARGEST_SIDE, "the size that images are brought to"},
        {"schedule", 0, CLI_TEXT, AT(schedule), "1f1b", 0, 0, "or gpipe"},
        {"microbatches", 0, CLI_WHOLE, AT(microbatches), "4", 1, 32, "in each batch of 64"},
        {"checkpoint", 0, CLI_FLAG, AT(checkpoint), NULL, 0, 0, "keep only each stage's inputs, and run it twice"},
        {"seed", 0, CLI_WHOLE, AT(common.seed), "0", 0, CLI_MANY, "for all random numbers"},
        {"device", 0, CLI_DEVICE, AT(common.device), NULL, 0, 0, "cpu, cuda or cuda:N (a GPU if there is one)"},
    }};

/* ---- On every rank ---- */

static int64_t first_child(tn_module *model, int stage, int stages) {
    if (stage == stages)
        return tn_module_child_count(model);
    return stage == 0 ? 0 : STEM_CHILDREN + GROUPS * stage / stages;
}

/* All ranks have the same seed, so they cut up the same model. */
static tn_module *own_stage(tn_rpc *rpc, tn_device device) {
    int rank = tn_rpc_rank(rpc), stages = tn_rpc_world_size(rpc);
    if (stages > GROUPS)
        tn_error_set(TN_ERROR_USER, "there are at most %d stages", GROUPS);
    if (tn_error())
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_module *model = resnet18(FASHION_CLASSES), *stage = tn_nn_sequential();
    for (int64_t i = first_child(model, rank, stages); i < first_child(model, rank + 1, stages); i++)
        tn_module_add_module(stage, tn_module_child_name(model, i), tn_module_child(model, i));
    tn_module_to(stage, device, TN_DTYPE_AUTO, TN_CHANNELS_LAST);
    return tn_scope_end_with(scope, stage);
}

static tn_list *cross_entropy(tn_module *self, tn_list *inputs, void *unused) {
    (void)self;
    (void)unused;
    return TN_LIST(tn_cross_entropy(tn_list_get(inputs, 0), tn_list_get(inputs, 1), TN_REDUCE_MEAN));
}

static tn_rpc_values *give_module(tn_rpc *rpc, tn_rpc_values *args, void *module) {
    (void)rpc;
    (void)args;
    return TN_RPC_VALUES(module);
}

static tn_optimizer *make_adamw(tn_list *parameters, tn_rpc_values *args, void *unused) {
    (void)args;
    (void)unused;
    return tn_adamw(parameters, NULL);
}

/* ---- On the first ---- */

static tn_pipeline_options pipeline_options(const struct settings *settings) {
    tn_pipeline_options options = tn_pipeline_defaults();
    options.microbatches = settings->microbatches;
    options.checkpoint = settings->checkpoint;
    if (strcmp(settings->schedule, "gpipe") == 0)
        options.schedule = TN_PIPELINE_GPIPE;
    else if (strcmp(settings->schedule, "1f1b") != 0)
        tn_error_set(TN_ERROR_USER, "--schedule is 1f1b or gpipe, and not \"%s\"", settings->schedule);
    return options;
}

/* Gives the mean loss. */
static double train_epoch(tn_rpc *rpc, tn_pipeline *pipeline, tn_rpc_optimizer *optimizer, tn_loader *loader) {
    double sum = 0;
    for (tn_list *batch; (batch = tn_loader_next(loader)); tn_free(batch)) {
        tn_scope step = tn_scope_begin();
        tn_rpc_autograd_begin(rpc);
        sum += tn_item(tn_pipeline_step(pipeline, TN_LIST(tn_list_get(batch, 0)), TN_LIST(tn_list_get(batch, 1))));
        tn_rpc_optimizer_step(optimizer);
        tn_scope_end(step);
    }
    return sum / (double)tn_loader_batch_count(loader);
}

static double accuracy(tn_pipeline *pipeline, tn_loader *loader) {
    double correct = 0, count = 0;
    for (tn_list *batch; (batch = tn_loader_next(loader)); tn_free(batch)) {
        tn_scope step = tn_scope_begin();
        tn_tensor *logits = tn_list_get(tn_pipeline_forward(pipeline, TN_LIST(tn_list_get(batch, 0))), 0);
        correct += tn_item(tn_sum(tn_eq(tn_argmax(logits, 1, false), tn_list_get(batch, 1))));
        count += (double)tn_size(logits, 0);
        tn_scope_end(step);
    }
    return correct / count;
}

static void drive(tn_rpc *rpc, const struct options *common, const tn_pipeline_options *options) {
    int count = tn_rpc_world_size(rpc);
    tn_rref *references[GROUPS] = {0};
    tn_module *stages[GROUPS] = {0};
    for (int rank = 0; rank < count; rank++) {
        references[rank] = tn_rpc_remote(rpc, tn_rpc_worker_name(rpc, rank), "stage", NULL);
        stages[rank] = tn_remote_module(references[rank]);
    }
    tn_module *loss = tn_remote_module(tn_rpc_remote(rpc, tn_rpc_worker_name(rpc, count - 1), "loss", NULL));
    tn_pipeline *pipeline = tn_pipeline_new(stages, count, loss, options);
    tn_rpc_optimizer *optimizer = tn_rpc_optimizer_new("adamw", references, count, NULL);

    const struct config config = {.side = common->side,
                                  .mode = TN_INTERPOLATE_BILINEAR,
                                  .mean = {0.286, 0.286, 0.286},
                                  .std = {0.353, 0.353, 0.353}};
    tn_loader *training = fashion_loader(common, &config, true), *test = fashion_loader(common, &config, false);
    double start = seconds_now();
    for (long long epoch = 1; epoch <= common->epochs && !tn_error(); epoch++) {
        double mean = train_epoch(rpc, pipeline, optimizer, training);
        if (!tn_error())
            printf("epoch %lld  loss %.4f  %.0f s\n", epoch, mean, seconds_now() - start);
    }
    for (int rank = 0; rank < count; rank++)
        tn_module_eval(stages[rank]);
    double score = accuracy(pipeline, test);
    if (!tn_error())
        printf("test accuracy %.4f\n", score);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct settings settings = {0};
    struct cli_call call = cli_parse(&program, argc, argv, &settings);
    cli_expect_arguments(&call, 0, 0, "");
    tn_pipeline_options options = pipeline_options(&settings);
    if (settings.common.device.type == TN_DEVICE_CUDA)
        settings.common.device.index += tn_get_local_rank();
    tn_seed((uint64_t)settings.common.seed);

    tn_scope scope = tn_scope_begin();
    tn_rpc *rpc = tn_rpc_new(NULL);
    tn_rpc_register(rpc, "stage", give_module, own_stage(rpc, settings.common.device), NULL);
    tn_rpc_register(rpc, "loss", give_module, tn_module_new_with_lists("Loss", cross_entropy, NULL, NULL), NULL);
    tn_rpc_register_optimizer(rpc, "adamw", make_adamw, NULL, NULL);
    if (tn_rpc_start(rpc, NULL) == TN_OK && tn_rpc_rank(rpc) == 0)
        drive(rpc, &settings.common, &options);
    if (!tn_error())
        tn_rpc_shutdown(rpc);
    int status = cli_finish("resnet_pipeline");
    tn_rpc_shutdown(rpc);
    tn_scope_end(scope);
    return status;
}
