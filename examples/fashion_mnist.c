/* Trains the network of fashion_net.c to tell ten kinds of clothing apart. */
#include "fashion_net.h"

static const struct cli_program program = {.usage = "usage: fashion_mnist [OPTION...]\n", .options = {FASHION_OPTIONS}};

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

static void train_and_test(const struct fashion_settings *settings) {
    tn_dataset *train = fashion_load(settings, "train"), *test = fashion_load(settings, "t10k");
    tn_training_state run = fashion_new_run(fashion_batches(train, true), fashion_usual, settings);
    if (tn_error())
        return;
    printf("training on %s\n", tn_device_name(settings->device));
    while (tn_loader_epoch(run.loader) < settings->epochs && !tn_error())
        train_epoch(&run, tn_dataset_length(train), settings);
    int64_t correct = fashion_count_correct(run.model, test, settings);
    if (!tn_error())
        printf("test accuracy %.4f\n", (double)correct / (double)tn_dataset_length(test));
}

int main(int argc, char **argv) {
    struct fashion_settings settings = {0};
    fashion_start(&program, argc, argv, &settings);
    tn_scope scope = tn_scope_begin();
    train_and_test(&settings);
    tn_scope_end(scope);
    return cli_finish("fashion_mnist");
}
