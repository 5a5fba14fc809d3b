/* Trains a classifier of sequences into an int8 package, and answers requests from that package on several threads. */
#include "cli.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { TRAIN = 1, SERVE = 2 };
enum { LEVELS = 10, LENGTH = 8, CLASSES = 3, WIDTH = 32, BATCH = 32, MOST_SEQUENCES = 16, MOST_THREADS = 64 };

struct settings {
    int64_t steps, seed, threads;
};

#define AT(member) offsetof(struct settings, member)
static const struct cli_program program = {
    .usage = "usage: trend_server train PACKAGE [OPTION...]\n"
             "       trend_server serve PACKAGE [OPTION...] < REQUESTS\n",
    .commands = {"train", "serve"},
    .options = {{"steps", TRAIN, CLI_WHOLE, AT(steps), "200", 1, CLI_MANY, "batches to learn from"},
                {"seed", TRAIN, CLI_WHOLE, AT(seed), "0", 0, CLI_MANY, "for all random numbers"},
                {"threads", SERVE, CLI_WHOLE, AT(threads), "4", 1, MOST_THREADS, "requests to answer at once"}}};

/* ---- Training ---- */

static tn_tensor *classifier_forward(tn_module *self, tn_tensor *digits, void *unused) {
    (void)unused;
    tn_tensor *channels = tn_transpose(tn_forward(tn_module_get_submodule(self, "embedding"), digits), 1, 2);
    tn_tensor *pairs = tn_relu(tn_forward(tn_module_get_submodule(self, "conv"), channels));
    return tn_forward(tn_module_get_submodule(self, "head"), tn_mean_dim(pairs, TN_DIMS(2), false));
}

static tn_module *new_classifier(void) {
    tn_module *self = tn_module_new("Classifier", classifier_forward, NULL, NULL);
    tn_module_add_module(self, "embedding", tn_nn_embedding(LEVELS, WIDTH));
    tn_module_add_module(self, "conv", tn_nn_conv1d(WIDTH, WIDTH, 2, 1, 0, true));
    tn_module_add_module(self, "head", tn_nn_linear(WIDTH, CLASSES, true));
    return self;
}

/* For each label, digits that count down, stay or count up, and wrap around. One in ten is random instead. */
static tn_tensor *draw_sequences(tn_tensor *labels) {
    tn_tensor *slopes = tn_unsqueeze(tn_sub(labels, tn_int(1)), 1);
    tn_tensor *offsets = tn_mul(slopes, tn_arange(0, LENGTH, 1, TN_INT64, tn_cpu()));
    tn_tensor *digits = tn_remainder(tn_add(tn_randint_like(slopes, 0, LEVELS), offsets), tn_int(LEVELS));
    tn_tensor *noisy = tn_lt(tn_rand(tn_shape(digits), TN_FLOAT32, tn_cpu()), tn_float(0.1));
    return tn_where(noisy, tn_randint_like(digits, 0, LEVELS), digits);
}

static tn_tensor *draw_labels(int64_t count) {
    return tn_randint(0, CLASSES, TN_DIMS(count), TN_INT64, tn_cpu());
}

static double accuracy(tn_program *model, tn_tensor *digits, tn_tensor *labels) {
    tn_tensor *guesses = tn_argmax(tn_list_get(tn_program_run(model, TN_LIST(digits)), 0), 1, false);
    return tn_item(tn_sum(tn_eq(guesses, labels))) / (double)tn_numel(labels);
}

static void train(const char *path, const struct settings *settings) {
    tn_seed((uint64_t)settings->seed);
    tn_module *model = new_classifier();
    tn_adamw_options options = tn_adamw_defaults();
    options.lr = 0.01;
    tn_optimizer *optimizer = tn_adamw(tn_module_parameters(model), &options);
    for (int64_t i = 0; i < settings->steps && !tn_error(); i++) {
        tn_scope step = tn_scope_begin();
        tn_tensor *labels = draw_labels(BATCH);
        tn_optimizer_zero_grad(optimizer);
        tn_backward(tn_cross_entropy(tn_forward(model, draw_sequences(labels)), labels, TN_REDUCE_MEAN));
        tn_optimizer_step(optimizer);
        tn_scope_end(step);
    }

    tn_module_eval(model);
    tn_program *real = tn_program_capture_batched(model, TN_LIST(draw_sequences(draw_labels(2))));
    tn_program *small = tn_program_quantize_dynamic(real, NULL);
    static const char names[] = "falling\nsteady\nrising\n";
    tn_list *files = tn_list_new();
    tn_list_append_named(files, "labels.txt", tn_from_data(names, TN_DIMS(sizeof names - 1), TN_UINT8, tn_cpu()));
    tn_program_save(small, path, files);

    tn_tensor *labels = draw_labels(500), *digits = draw_sequences(labels);
    double before = accuracy(real, digits, labels), after = accuracy(small, digits, labels);
    if (!tn_error())
        printf("accuracy %.3f in float32, and %.3f in int8\n", before, after);
}

/* ---- Serving. A request is a line of digits, LENGTH to a sequence; its answer is a line with its number. ---- */

struct server {
    tn_program *model;
    char labels[256];
    const char *names[CLASSES];
    pthread_mutex_t lock; /* for standard input, and the members below */
    int64_t requests, refused;
};

static tn_tensor *parse_request(const char *line) {
    int64_t values[MOST_SEQUENCES * LENGTH], count = 0;
    for (char *end; *(line += strspn(line, " \t\r\n")) && !tn_error(); line = end) {
        int64_t value = strtoll(line, &end, 10);
        if (end == line)
            tn_error_set(TN_ERROR_USER, "a request holds only whole numbers");
        else if (count == (int64_t)MOST_SEQUENCES * LENGTH)
            tn_error_set(TN_ERROR_USER, "a request holds at most %d sequences", MOST_SEQUENCES);
        else
            values[count++] = value;
    }
    /* The library checks the rest: the count, and each value's range. */
    return tn_reshape(tn_from_data(values, TN_DIMS(count), TN_INT64, tn_cpu()), TN_DIMS(-1, LENGTH));
}

/* Returns whether the request was good, and leaves no error pending. */
static bool answer(const struct server *server, tn_runner *runner, int64_t number, const char *line) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *logits = tn_list_get(tn_runner_run(runner, TN_LIST(parse_request(line))), 0);
    int64_t classes[MOST_SEQUENCES];
    bool good = tn_read(tn_argmax(logits, 1, false), TN_INT64, classes, MOST_SEQUENCES) == TN_OK;
    flockfile(stdout);
    printf("%lld:", (long long)number);
    for (int64_t i = 0; good && i < tn_size(logits, 0); i++)
        printf(" %s", classes[i] < CLASSES ? server->names[classes[i]] : "unknown");
    printf("%s%s\n", good ? "" : " error: ", good ? "" : tn_error());
    fflush(stdout);
    funlockfile(stdout);
    tn_error_clear();
    tn_scope_end(scope);
    return good;
}

/* Threads share the program and its weights. Each has its own runner, scopes and pending error. */
static void *work(void *data) {
    struct server *server = data;
    tn_scope scope = tn_scope_begin();
    tn_set_thread_limit(1);
    tn_runner *runner = tn_runner_new(server->model, NULL);
    char *line = NULL;
    size_t room = 0;
    int64_t refused = 0;
    pthread_mutex_lock(&server->lock);
    while (getline(&line, &room, stdin) >= 0) {
        int64_t number = ++server->requests;
        pthread_mutex_unlock(&server->lock);
        refused += !answer(server, runner, number, line);
        pthread_mutex_lock(&server->lock);
    }
    server->refused += refused;
    pthread_mutex_unlock(&server->lock);
    free(line);
    tn_scope_end(scope);
    return NULL;
}

static void load(struct server *server, const char *path) {
    tn_list *files;
    server->model = tn_program_optimize(tn_program_load_with(path, NULL, &files), NULL);
    tn_read(tn_list_find(files, "labels.txt"), TN_UINT8, server->labels, sizeof server->labels - 1);
    char *rest = NULL;
    for (int i = 0; i < CLASSES && !tn_error(); i++) {
        server->names[i] = strtok_r(i == 0 ? server->labels : NULL, "\n", &rest);
        if (!server->names[i])
            tn_error_set(TN_ERROR_USER, "%s: labels.txt must have %d lines", path, CLASSES);
    }
}

static void serve(const char *path, int64_t thread_count) {
    struct server server = {.lock = PTHREAD_MUTEX_INITIALIZER};
    load(&server, path);
    pthread_t threads[MOST_THREADS];
    int started = 0;
    while (started < thread_count && !tn_error()) {
        if (pthread_create(&threads[started], NULL, work, &server) == 0)
            started++;
        else
            tn_error_set(TN_ERROR_USER, "cannot start thread %d", started + 1);
    }
    for (int i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    if (ferror(stdin))
        tn_error_set(TN_ERROR_IO, "cannot read the requests");
    if (!tn_error())
        printf("%lld requests, %lld refused\n", (long long)server.requests, (long long)server.refused);
}

int main(int argc, char **argv) {
    struct settings settings = {0};
    struct cli_call call = cli_parse(&program, argc, argv, &settings);
    cli_expect_arguments(&call, 1, 1, "a package");
    tn_scope scope = tn_scope_begin();
    if (!tn_error() && call.command == TRAIN)
        train(call.arguments[0], &settings);
    else if (!tn_error())
        serve(call.arguments[0], settings.threads);
    tn_scope_end(scope);
    return cli_finish("trend_server");
}
