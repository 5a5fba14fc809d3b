/* Trains a small convolutional network to tell ten kinds of clothing apart. */
#include "cli.h"
#include "fashion.h"

enum { BATCH = 128, BATCHES_IN_REPORT = 100 };

struct settings {
    const char *folder;
    int64_t epochs, seed;
    tn_dtype autocast;
    tn_device device;
};

/* ---- Data ---- */

/* The images are few enough to stay on the device, where a batch is one gather. */
static tn_dataset *load(const struct settings *settings, const char *part) {
    tn_list *tensors = fashion_read(settings->folder, part);
    for (int64_t i = 0; i < tn_list_size(tensors); i++)
        tn_list_set(tensors, i, tn_to_device(tn_list_get(tensors, i), settings->device));
    return tn_tensor_dataset(tensors);
}

static tn_loader *batches_of(tn_dataset *dataset, bool shuffle) {
    tn_loader_options options = tn_loader_defaults();
    options.batch_size = BATCH;
    options.shuffle = shuffle;
    return tn_loader_new(dataset, &options);
}

/* ---- The model ---- */

static tn_module *network(tn_device device) {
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
    tn_module_append(model, tn_nn_dropout(0.25));
    tn_module_append(model, tn_nn_linear(128, FASHION_CLASSES, true));
    tn_module_to_device(model, device);
    tn_module_to_memory_format(model, TN_CHANNELS_LAST);
    return model;
}

/* The logits. It leaves autocast on until the caller's scope ends. */
static tn_tensor *predict(tn_module *model, tn_list *batch, const struct settings *settings) {
    /* To a mean of 0 and a deviation of 1 over the training set. */
    tn_tensor *inputs = tn_div(tn_sub(tn_list_find(batch, "images"), tn_float(72.9)), tn_float(90.0));
    tn_autocast(settings->device.type, settings->autocast);
    return tn_forward(model, inputs);
}

/* ---- Training ---- */

struct trainer {
    tn_module *model;
    tn_optimizer *optimizer;
    tn_scheduler *schedule;
};

static struct trainer trainer_new(int64_t steps, tn_device device) {
    tn_module *model = network(device);
    tn_adamw_options options = tn_adamw_defaults();
    options.lr = 0.002;
    tn_optimizer *optimizer = tn_adamw(tn_module_parameters(model), &options);
    return (struct trainer){model, optimizer, tn_cosine_annealing_lr(optimizer, steps, 0)};
}

/* Learns from the batch, and returns its loss. */
static tn_tensor *train_batch(const struct trainer *trainer, tn_list *batch, const struct settings *settings) {
    tn_scope forward = tn_scope_begin();
    tn_tensor *logits = predict(trainer->model, batch, settings);
    tn_tensor *loss = tn_cross_entropy(logits, tn_list_find(batch, "labels"), TN_REDUCE_MEAN);
    loss = tn_scope_end_with(forward, loss);
    tn_optimizer_zero_grad(trainer->optimizer);
    tn_backward(loss);
    tn_optimizer_step(trainer->optimizer);
    tn_scheduler_step(trainer->schedule);
    return tn_detach(loss);
}

static void train_epoch(const struct trainer *trainer, tn_loader *loader, int64_t count,
                        const struct settings *settings) {
    tn_scope scope = tn_scope_begin();
    /* The sum stays on the device, so that a GPU is waited for only when a line is printed. */
    tn_tensor *loss_sum = tn_zeros(TN_NO_DIMS, TN_FLOAT32, settings->device);
    int64_t images = 0;
    double start = seconds_now();
    for (tn_list *batch; (batch = tn_loader_next(loader)); tn_free(batch)) {
        tn_scope step = tn_scope_begin();
        tn_add_(loss_sum, train_batch(trainer, batch, settings));
        images += tn_numel(tn_list_find(batch, "labels"));
        tn_scope_end(step);
        int64_t done = tn_loader_position(loader);
        if (done % BATCHES_IN_REPORT != 0 && images != count)
            continue;
        double loss = tn_item(loss_sum) / (double)done;
        if (!tn_error())
            printf("epoch %lld  %5lld/%lld  loss %.4f  %.0f images/s\n", (long long)tn_loader_epoch(loader) + 1,
                   (long long)images, (long long)count, loss, (double)images / (seconds_now() - start));
    }
    tn_scope_end(scope);
}

static double accuracy(tn_module *model, tn_dataset *dataset, const struct settings *settings) {
    tn_module_eval(model);
    tn_loader *loader = batches_of(dataset, false);
    int64_t correct = 0;
    for (tn_list *batch; (batch = tn_loader_next(loader)); tn_free(batch)) {
        tn_scope step = tn_scope_begin();
        tn_no_grad();
        tn_tensor *guesses = tn_argmax(predict(model, batch, settings), 1, false);
        correct += tn_item_int(tn_sum(tn_eq(guesses, tn_list_find(batch, "labels"))));
        tn_scope_end(step);
    }
    return (double)correct / (double)tn_dataset_length(dataset);
}

/* ---- The program ---- */

#define AT(member) offsetof(struct settings, member)

static const struct cli_program program = {
    .usage = "usage: fashion_mnist [OPTION...]\n",
    .options = {
        {"data", 0, CLI_TEXT, AT(folder), FASHION_FOLDER, 0, 0, "the data set's folder"},
        {"epochs", 0, CLI_WHOLE, AT(epochs), "4", 1, 1e6, "passes over the training set"},
        {"autocast", 0, CLI_DTYPE, AT(autocast), "float32", 0, 0, "or bfloat16, for mixed precision"},
        {"seed", 0, CLI_WHOLE, AT(seed), "0", 0, CLI_MANY, "for all random numbers"},
        {"device", 0, CLI_DEVICE, AT(device), NULL, 0, 0, "cpu, cuda or cuda:N (a GPU if there is one)"},
    }};

static void run(const struct settings *settings) {
    tn_dataset *train = load(settings, "train"), *test = load(settings, "t10k");
    tn_loader *loader = batches_of(train, true);
    if (tn_error())
        return;
    printf("training on %s\n", tn_device_name(settings->device));
    struct trainer trainer = trainer_new(settings->epochs * tn_loader_length(loader), settings->device);
    while (tn_loader_epoch(loader) < settings->epochs && !tn_error())
        train_epoch(&trainer, loader, tn_dataset_length(train), settings);
    double score = accuracy(trainer.model, test, settings);
    if (!tn_error())
        printf("test accuracy %.4f\n", score);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct settings settings = {0};
    struct cli_call call = cli_parse(&program, argc, argv, &settings);
    cli_expect_arguments(&call, 0, 0, "");
    cli_expect_no_scaling(settings.autocast);
    tn_seed((uint64_t)settings.seed);
    tn_scope scope = tn_scope_begin();
    run(&settings);
    tn_scope_end(scope);
    return cli_finish("fashion_mnist");
}
