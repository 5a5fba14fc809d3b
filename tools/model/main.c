/* tensor-model: its command line. */
#include "commands.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: tensor-model COMMAND MODEL [ARGUMENT...]\n"
    "MODEL is a .pt2 file from torch.export.save, or a package.\n"
    "\n"
    "  info MODEL                        describe its inputs, outputs and weights\n"
    "  ops MODEL                         list its ops, one on each line\n"
    "  run MODEL INPUT.npy... -o OUTPUT  run it once\n"
    "  bench MODEL [INPUT.npy...]        time it, by default on inputs of the example's sizes\n"
    "  save MODEL -o PACKAGE             write it as a package\n"
    "  quantize MODEL [SAMPLES.npy...] -o PACKAGE\n"
    "                                    the same in int8, with samples along dimension 0\n"
    "\n"
    "  -o, --output FILE   run: an .npy file for the next output, or an .npz file for all\n"
    "  --optimize          optimise it first, for inference; bench always does\n"
    "  --graph             info: print each node too\n"
    "  --device NAME       run, bench: cpu (the default), cuda or cuda:N\n"
    "  --threads N         run, bench, quantize: the CPU's threads\n"
    "  --runs N            bench: how many to time; by default, as many as take a second\n"
    "  --extra FILE        save: add a file, under its own name\n"
    "  --form NAME         quantize: static, dynamic or weights. By default static with samples,\n"
    "                      else dynamic if it has convolutions, else weights\n"
    "  --exclude PATTERN   quantize: leave the weights with such paths as they are\n"
    "  --min-max           quantize: cover all of each activation, and cut off no rare values\n"
    "  --per-tensor        quantize: give a weight one scale, and not one for each output\n"
    "  -h, --help\n"
    "  --version\n";

enum { USAGE_STATUS = 2, MANY = 1000000 };

static const struct command {
    const char *name;
    void (*run)(const struct request *request);
    const char *options; /* the letters of those that it takes */
    int most_inputs, least_outputs, most_outputs;
} commands[] = {
    {"info", show_info, "Og", 0, 0, 0},
    {"ops", show_ops, "O", 0, 0, 0},
    {"run", run_model, "oOdt", MOST_WORDS, 1, MOST_WORDS},
    {"bench", time_model, "Odtr", MOST_WORDS, 0, 0},
    {"save", save_package, "oOe", 0, 1, 1},
    {"quantize", quantize_model, "otfxmp", MOST_WORDS, 1, 1},
};

static const struct option options[] = {
    {"output", required_argument, NULL, 'o'},  {"optimize", no_argument, NULL, 'O'},
    {"graph", no_argument, NULL, 'g'},         {"device", required_argument, NULL, 'd'},
    {"threads", required_argument, NULL, 't'}, {"runs", required_argument, NULL, 'r'},
    {"extra", required_argument, NULL, 'e'},   {"form", required_argument, NULL, 'f'},
    {"exclude", required_argument, NULL, 'x'}, {"min-max", no_argument, NULL, 'm'},
    {"per-tensor", no_argument, NULL, 'p'},    {0},
};

static int parse_count(const char *option, const char *text, int least) {
    char *end;
    long count = strtol(text, &end, 10);
    if (end != text && !*end && count >= least && count <= MANY)
        return (int)count;
    tn_error_set(TN_ERROR_ARGUMENT, "%s takes a number from %d to %d, but got \"%s\"", option, least, MANY, text);
    return least;
}

static tn_device parse_device(const char *text) {
    if (strncmp(text, "cuda:", 5) == 0)
        return tn_cuda(parse_count("--device cuda:", text + 5, 0));
    if (strcmp(text, "cuda") == 0)
        return tn_cuda(0);
    if (strcmp(text, "cpu") != 0)
        tn_error_set(TN_ERROR_ARGUMENT, "--device takes cpu, cuda or cuda:N, but got \"%s\"", text);
    return tn_cpu();
}

static enum form parse_form(const char *text) {
    for (enum form form = FORM_STATIC; form < FORM_COUNT; form++)
        if (strcmp(text, form_names[form]) == 0)
            return form;
    tn_error_set(TN_ERROR_ARGUMENT, "--form takes static, dynamic or weights, but got \"%s\"", text);
    return FORM_ANY;
}

static void append(struct words *words, const char *word) {
    if (words->count < MOST_WORDS)
        words->at[words->count++] = word;
    else
        tn_error_set(TN_ERROR_ARGUMENT, "there can be %d files of each kind; an .npz file holds any number of arrays",
                     MOST_WORDS);
}

static void set_option(struct request *request, int letter, const char *value) {
    switch (letter) {
    case 'o':
        append(&request->outputs, value);
        break;
    case 'e':
        append(&request->extra_files, value);
        break;
    case 'O':
        request->optimize = true;
        break;
    case 'g':
        request->graph = true;
        break;
    case 'd':
        request->device = parse_device(value);
        break;
    case 't':
        tn_set_num_threads(parse_count("--threads", value, 1));
        break;
    case 'r':
        request->runs = parse_count("--runs", value, 1);
        break;
    case 'f':
        request->form = parse_form(value);
        break;
    case 'x':
        append(&request->excluded, value);
        break;
    case 'm':
        request->min_max = true;
        break;
    case 'p':
        request->per_tensor = true;
        break;
    default:
        break;
    }
}

static const char *option_name(int letter) {
    const struct option *option = options;
    while (option->val != letter)
        option++;
    return option->name;
}

/* `argv` starts with the command. */
static bool parse(const struct command *command, int argc, char **argv, struct request *request) {
    opterr = 0;
    for (int letter; !tn_error() && (letter = getopt_long(argc, argv, ":o:", options, NULL)) != -1;) {
        if (letter == ':')
            tn_error_set(TN_ERROR_ARGUMENT, "%s needs a value", argv[optind - 1]);
        else if (letter == '?')
            tn_error_set(TN_ERROR_ARGUMENT, "there is no option %s",
                         optopt ? (char[]){'-', (char)optopt, 0} : argv[optind - 1]);
        else if (!strchr(command->options, letter))
            tn_error_set(TN_ERROR_ARGUMENT, "%s does not take --%s", command->name, option_name(letter));
        else
            set_option(request, letter, optarg);
    }
    request->model = argv[optind];
    for (int i = optind + 1; i < argc; i++)
        append(&request->inputs, argv[i]);
    if (!request->model)
        tn_error_set(TN_ERROR_ARGUMENT, "%s needs a model", command->name);
    else if (request->inputs.count > command->most_inputs)
        tn_error_set(TN_ERROR_ARGUMENT, "%s takes only a model, but also got \"%s\"", command->name,
                     request->inputs.at[0]);
    else if (request->outputs.count < command->least_outputs || request->outputs.count > command->most_outputs)
        tn_error_set(TN_ERROR_ARGUMENT, "%s needs one -o FILE", command->name);
    return !tn_error();
}

static bool asks_for_help(int argc, char **argv) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0)
            return true;
    return false;
}

static const struct command *find_command(const char *name) {
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    tn_error_set(TN_ERROR_ARGUMENT, "there is no command \"%s\"", name);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc < 2 || asks_for_help(argc, argv)) {
        fputs(usage, argc < 2 ? stderr : stdout);
        return argc < 2 ? USAGE_STATUS : EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("tensor-model %s\n", tn_version());
        return EXIT_SUCCESS;
    }
    struct request request = {.device = tn_cpu()};
    const struct command *command = find_command(argv[1]);
    if (!command || !parse(command, argc - 1, argv + 1, &request)) {
        fprintf(stderr, "tensor-model: %s; see tensor-model --help\n", tn_error());
        return USAGE_STATUS;
    }
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    command->run(&request);
    tn_scope_end(scope);
    if (fflush(stdout) != 0 || ferror(stdout))
        tn_error_set(TN_ERROR_IO, "cannot write the output: %s", strerror(errno));
    if (tn_error())
        fprintf(stderr, "tensor-model: %s\n", tn_error());
    return tn_error() ? EXIT_FAILURE : EXIT_SUCCESS;
}
