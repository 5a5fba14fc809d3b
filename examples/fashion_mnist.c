/* Trains the network of fashion_net.c to tell ten kinds of clothing apart. */
#include "fashion_net.h"

enum { CALIBRATION_IMAGES = 1024 };

struct settings {
    struct fashion_settings common;
    bool int8;
};

static const struct cli_program program = {.usage = "usage: fashion_mnist [OPTION...]\n",
                                           .options = {FASHION_OPTIONS,
                                                       {"int8", 0, CLI_FLAG, offsetof(struct settings, int8), NULL, 0,
                                                        0, "then quantize it, and test that too"}}};

static void train_epoch(tn_training_state *run, int64_t count, const struct fashion_settings *settings) {
    tn_scope scope = tn_scope_begin();
    /* The sum stays on the device, so that a GPU is waited for only when a line is printed. */
    tn_tensor *loss_sum = tn_zeros(TN_NO_DIMS, TN_FLOAT32, settings->device);
    int64_t images = 0;
    double start = seconds_now();
    for (tn_list *batch; (batch = tn_loader_next(run->loader)); tn_free(batch)) {
        tn_scope step = tn_scope_begin();
        tn_add_(loss_sum, fashion_step(run, run->model, batch, settings));
        images += tn_numel(tn_list_find(batch, "labels"));
        tn_scope_end(step);
        int64_t done = tn_loader_position(run->loader);
        if (done % FASHION_BATCHES_IN_REPORT != 0 && images != count)
            continue;
        double loss = tn_item(loss_sum) / (double)done;
        if (!tn_error())
            printf("epoch %lld  %5lld/%lld  loss %.4f  %.0f images/s\n", (long long)tn_loader_epoch(run->loader) + 1,
                   (long long)images, (long long)count, loss, (double)images / (seconds_now() - start));
    }
    tn_scope_end(scope);
}

/* The model on 8-bit integers, with the ranges that its activations have on some training images. */
static tn_module *quantize(tn_module *model, tn_dataset *train) {
    int64_t count = tn_dataset_size(train) < CALIBRATION_IMAGES ? tn_dataset_size(train) : CALIBRATION_IMAGES;
    tn_loader *loader = fashion_batches(fashion_slice(train, 0, count), false);
    tn_module *prepared = NULL;
    for (tn_list *batch; (batch = tn_loader_next(loader));) {
        tn_tensor *inputs = fashion_inputs(batch);
        prepared = prepared ? prepared : tn_module_prepare_static(model, TN_LIST(inputs), NULL);
        tn_forward(prepared, inputs);
    }
    return tn_program_module(tn_program_optimize(tn_quantization_convert(prepared), NULL));
}

static void report(const char *what, tn_module *model, tn_dataset *test, const struct fashion_settings *settings) {
    int64_t correct = fashion_count_correct(model, test, settings);
    if (!tn_error())
        printf("%s accuracy %.4f\n", what, (double)correct / (double)tn_dataset_size(test));
}

static void train_and_test(struct fashion_settings *settings, bool int8) {
    tn_dataset *train = fashion_load(settings, "train"), *test = fashion_load(settings, "t10k");
    tn_training_state run = fashion_new_run(fashion_batches(train, true), fashion_usual, settings);
    if (tn_error())
        return;
    printf("training on %s\n", tn_device_name(settings->device));
    while (tn_loader_epoch(run.loader) < settings->epochs && !tn_error())
        train_epoch(&run, tn_dataset_size(train), settings);
    report("test", run.model, test, settings);
    settings->autocast = TN_FLOAT32;
    if (int8)
        report("int8 test", quantize(run.model, train), test, settings);
}

int main(int argc, char **argv) {
    struct settings settings = {0};
    fashion_start(&program, argc, argv, &settings.common);
    tn_scope scope = tn_scope_begin();
    train_and_test(&settings.common, settings.int8);
    tn_scope_end(scope);
    return cli_finish("fashion_mnist");
}
