/* Trains a small convolutional network to tell ten kinds of clothing apart. */
#include "idx.h"

#include <getopt.h>
#include <stdlib.h>
#include <time.h>

enum { SIDE = 28, CLASSES = 10, BATCH = 128, BATCHES_IN_REPORT = 100, MOST_EPOCHS = 1000000 };

static const char usage[] = "usage: fashion_mnist [--data FOLDER] [--epochs N] [--device cpu|cuda]\n";

/* ---- Data ---- */

struct dataset {
    tn_tensor *images; /* uint8, [count, 28, 28] */
    tn_tensor *labels; /* int64, [count] */
    int64_t count;
};

static struct dataset load(const char *folder, const char *images_name, const char *labels_name, tn_device device) {
    tn_tensor *images = idx_read(folder, images_name, TN_DIMS(SIDE, SIDE));
    tn_tensor *labels = idx_read(folder, labels_name, TN_NO_DIMS);
    int64_t count = tn_size(images, 0);
    if (tn_size(labels, 0) != count || tn_item_int(tn_max(labels)) >= CLASSES)
        tn_error_set(TN_ERROR_IO, "%s/%s must hold a label from 0 to %d for each image of %s", folder, labels_name,
                     CLASSES - 1, images_name);
    return (struct dataset){tn_to_device(images, device), tn_to_dtype(tn_to_device(labels, device), TN_INT64), count};
}

/* One channel, with a mean of 0 and a deviation of 1 over the training set. */
static tn_tensor *normalised(tn_tensor *images) {
    return tn_unsqueeze(tn_div(tn_sub(images, tn_float(72.9)), tn_float(90.0)), 1);
}

/* The numbers below `count`, in a random order. */
static tn_tensor *shuffled(int64_t count, tn_device device) {
    tn_tensor *order = tn_arange(0, count, 1, TN_INT64, tn_cpu());
    const double *draws = tn_data_ptr(tn_rand(TN_DIMS(count), TN_FLOAT64, tn_cpu()));
    int64_t *numbers = tn_data_ptr(order);
    for (int64_t i = 0; i < count && !tn_error(); i++) {
        int64_t other = (int64_t)(draws[i] * (double)(i + 1));
        numbers[i] = numbers[other];
        numbers[other] = i;
    }
    return tn_to_device(order, device);
}

/* ---- Training ---- */

struct trainer {
    tn_module *model;
    tn_optimizer *optimizer;
    tn_scheduler *schedule;
};

static tn_module *network(tn_device device) {
    const int64_t channels[] = {1, 32, 64};
    tn_module *model = tn_nn_sequential();
    for (int i = 0; i < 2; i++) {
        tn_module_append(model, tn_nn_conv2d(channels[i], channels[i + 1], 3, 1, 1, true));
        tn_module_append(model, tn_nn_max_pool2d(2));
        tn_module_append(model, tn_nn_relu());
    }
    tn_module_append(model, tn_nn_flatten());
    tn_module_append(model, tn_nn_linear(channels[2] * (SIDE / 4) * (SIDE / 4), 128, true));
    tn_module_append(model, tn_nn_relu());
    tn_module_append(model, tn_nn_dropout(0.25));
    tn_module_append(model, tn_nn_linear(128, CLASSES, true));
    tn_module_to_device(model, device);
    tn_module_to_memory_format(model, TN_CHANNELS_LAST);
    return model;
}

static struct trainer trainer_new(int64_t steps, tn_device device) {
    tn_module *model = network(device);
    tn_adamw_options options = tn_adamw_defaults();
    options.lr = 0.002;
    tn_optimizer *optimizer = tn_adamw(tn_module_parameters(model), &options);
    return (struct trainer){model, optimizer, tn_cosine_annealing_lr(optimizer, steps, 0)};
}

/* Learns from the examples at `indices`, and returns their loss. */
static tn_tensor *train_batch(const struct trainer *trainer, const struct dataset *data, tn_tensor *indices) {
    tn_tensor *logits = tn_forward(trainer->model, normalised(tn_index_select(data->images, 0, indices)));
    tn_tensor *loss = tn_cross_entropy(logits, tn_index_select(data->labels, 0, indices), TN_REDUCE_MEAN);
    tn_optimizer_zero_grad(trainer->optimizer);
    tn_backward(loss);
    tn_optimizer_step(trainer->optimizer);
    tn_scheduler_step(trainer->schedule);
    return tn_detach(loss);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void train_epoch(const struct trainer *trainer, const struct dataset *data, long epoch) {
    tn_scope scope = tn_scope_begin();
    tn_device device = tn_tensor_device(data->images);
    tn_list *batches = tn_split(shuffled(data->count, device), BATCH, 0);
    /* The sum stays on the device, so that a GPU is waited for only when a line is printed. */
    tn_tensor *loss_sum = tn_zeros(TN_NO_DIMS, TN_FLOAT32, device);
    int64_t batch_count = tn_list_size(batches), images = 0;
    double start = now();
    for (int64_t done = 1; done <= batch_count && !tn_error(); done++) {
        tn_scope step = tn_scope_begin();
        tn_tensor *indices = tn_list_get(batches, done - 1);
        tn_add_(loss_sum, train_batch(trainer, data, indices));
        images += tn_numel(indices);
        tn_scope_end(step);
        if (done % BATCHES_IN_REPORT != 0 && done != batch_count)
            continue;
        double loss = tn_item(loss_sum) / (double)done;
        if (!tn_error())
            printf("epoch %ld  %5lld/%lld  loss %.4f  %.0f images/s\n", epoch, (long long)images,
                   (long long)data->count, loss, (double)images / (now() - start));
    }
    tn_scope_end(scope);
}

static double accuracy(tn_module *model, const struct dataset *data) {
    tn_module_eval(model);
    int64_t correct = 0;
    for (int64_t first = 0; first < data->count && !tn_error(); first += BATCH) {
        tn_scope step = tn_scope_begin();
        tn_no_grad();
        tn_tensor *logits = tn_forward(model, normalised(tn_slice(data->images, 0, first, first + BATCH, 1)));
        tn_tensor *labels = tn_slice(data->labels, 0, first, first + BATCH, 1);
        correct += tn_item_int(tn_sum(tn_eq(tn_argmax(logits, 1, false), labels)));
        tn_scope_end(step);
    }
    return (double)correct / (double)data->count;
}

/* ---- The program ---- */

struct settings {
    const char *folder;
    long epochs;
    tn_device device;
};

static long parse_epochs(const char *text) {
    char *end;
    long epochs = strtol(text, &end, 10);
    if (*end || epochs < 1 || epochs > MOST_EPOCHS)
        tn_error_set(TN_ERROR_USER, "--epochs takes a whole number from 1 to %d, not \"%s\"", MOST_EPOCHS, text);
    return epochs;
}

static struct settings parse_options(int argc, char **argv) {
    static const struct option options[] = {{"data", required_argument, NULL, 'f'},
                                            {"epochs", required_argument, NULL, 'e'},
                                            {"device", required_argument, NULL, 'd'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct settings settings = {"/usr/share/datasets/fashion-mnist", 4, tn_best_device()};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'f') {
            settings.folder = optarg;
        } else if (option == 'e') {
            settings.epochs = parse_epochs(optarg);
        } else if (option == 'd') {
            settings.device = tn_device_parse(optarg);
        } else {
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? EXIT_SUCCESS : EXIT_FAILURE);
        }
    }
    if (optind < argc)
        tn_error_set(TN_ERROR_USER, "unexpected argument \"%s\"; --help lists the options", argv[optind]);
    return settings;
}

static void run(const struct settings *settings) {
    tn_device device = settings->device;
    struct dataset train = load(settings->folder, "train-images-idx3-ubyte", "train-labels-idx1-ubyte", device);
    struct dataset test = load(settings->folder, "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte", device);
    if (tn_error())
        return;
    printf("training on %s\n", tn_device_name(device));
    struct trainer trainer = trainer_new(settings->epochs * ((train.count + BATCH - 1) / BATCH), device);
    for (long epoch = 1; epoch <= settings->epochs && !tn_error(); epoch++)
        train_epoch(&trainer, &train, epoch);
    double score = accuracy(trainer.model, &test);
    if (!tn_error())
        printf("test accuracy %.4f\n", score);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct settings settings = parse_options(argc, argv);
    tn_scope program = tn_scope_begin();
    run(&settings);
    tn_scope_end(program);
    if (!tn_error())
        return EXIT_SUCCESS;
    fprintf(stderr, "fashion_mnist: %s\n", tn_error());
    return EXIT_FAILURE;
}
