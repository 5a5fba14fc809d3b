/* tensor-bench's command line. */
#include "report.h"

#include <fnmatch.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

struct settings {
    struct report report;
    struct method method;
    tn_dtype dtype; /* TN_DTYPE_AUTO leaves it to each workload */
    double scale;
    bool json, ceilings;
    bool chosen[WORKLOAD_COUNT];
};

/* ---- Options ---- */

static void print_help(void) {
    puts("usage: tensor-bench [OPTION...] [NAME...]\n"
         "Times the named workloads, or all that suit the device. A name may be a pattern, such as 'gpt*'.\n\n"
         "  --device NAME   cpu (the default), cuda or cuda:N\n"
         "  --dtype NAME    float32, float64, bfloat16 or float16; training in the last two uses autocast\n"
         "  --threads N     for the CPU's kernels (one for each core)\n"
         "  --scale X       multiplies each workload's batch (1)\n"
         "  --graph         on a GPU, capture the step as a CUDA graph and time its replay\n"
         "  --warm-up N     steps before the timing (3)\n"
         "  --seconds S     how long to time each workload, for at least five steps (2); 0 takes one\n"
         "  --no-ceilings   do not measure the machine's best GFLOP/s and GB/s\n"
         "  --profile       print the time of each op in a step, to standard error\n"
         "  --json          print an object a line\n"
         "  --compare FILE  add the speed-up over a run that --json saved\n\n"
         "  workload         batch");
    for (int i = 0; i < WORKLOAD_COUNT; i++)
        printf("  %-15s %6lld  %s\n", workloads[i].name, (long long)workloads[i].batch, workloads[i].summary);
}

static double parse_number(const char *option, const char *text, double least, double most) {
    char *end;
    double number = strtod(text, &end);
    if (end != text && !*end && number >= least && number <= most)
        return number;
    tn_error_set(TN_ERROR_USER, "--%s takes a number from %g to %g, not \"%s\"", option, least, most, text);
    return least;
}

static int parse_count(const char *option, const char *text, int most) {
    double number = parse_number(option, text, 1, most);
    if (number != floor(number))
        tn_error_set(TN_ERROR_USER, "--%s takes a whole number, not \"%s\"", option, text);
    return (int)number;
}

static tn_dtype parse_dtype(const char *text) {
    for (tn_dtype dtype = TN_FLOAT16; dtype <= TN_FLOAT64; dtype++)
        if (strcmp(text, tn_dtype_name(dtype)) == 0)
            return dtype;
    tn_error_set(TN_ERROR_USER, "--dtype takes float32, float64, bfloat16 or float16, not \"%s\"", text);
    return TN_DTYPE_AUTO;
}

static void apply_option(struct settings *settings, int option) {
    switch (option) {
    case 'd':
        settings->report.device = tn_device_parse(optarg);
        break;
    case 'y':
        settings->dtype = parse_dtype(optarg);
        break;
    case 't':
        tn_set_num_threads(parse_count("threads", optarg, 1024));
        break;
    case 'x':
        settings->scale = parse_number("scale", optarg, 1e-6, 1e6);
        break;
    case 'g':
        settings->method.graph = settings->report.graph = true;
        break;
    case 'w':
        settings->method.warm_up = parse_count("warm-up", optarg, 1000000);
        break;
    case 's':
        settings->method.seconds = parse_number("seconds", optarg, 0, 1e6);
        break;
    case 'n':
        settings->ceilings = false;
        break;
    case 'p':
        settings->method.profile = true;
        break;
    case 'j':
        settings->json = true;
        break;
    case 'c':
        json_decref(settings->report.saved);
        settings->report.saved = read_saved_run(optarg);
        break;
    case 'h':
        print_help();
        exit(EXIT_SUCCESS);
    default:
        tn_error_set(TN_ERROR_USER, "--help lists the options");
    }
}

static void choose_matching(struct settings *settings, const char *pattern) {
    bool found = false;
    for (int i = 0; i < WORKLOAD_COUNT; i++) {
        bool suits = !workloads[i].for_gpus || settings->report.device.type == TN_DEVICE_CUDA;
        suits &= !settings->method.graph || can_be_captured(&workloads[i]);
        if (suits ? fnmatch(pattern, workloads[i].name, 0) == 0 : strcmp(pattern, workloads[i].name) == 0)
            found = settings->chosen[i] = true;
    }
    if (!found)
        tn_error_set(TN_ERROR_USER, "no workload is named \"%s\"; --help lists them", pattern);
}

static struct settings parse_arguments(int argc, char **argv) {
    static const struct option options[] = {{"device", required_argument, NULL, 'd'},
                                            {"dtype", required_argument, NULL, 'y'},
                                            {"threads", required_argument, NULL, 't'},
                                            {"scale", required_argument, NULL, 'x'},
                                            {"graph", no_argument, NULL, 'g'},
                                            {"warm-up", required_argument, NULL, 'w'},
                                            {"seconds", required_argument, NULL, 's'},
                                            {"no-ceilings", no_argument, NULL, 'n'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"compare", required_argument, NULL, 'c'},
                                            {"profile", no_argument, NULL, 'p'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct settings settings = {
        .report.device = tn_cpu(), .method = {.warm_up = 3, .seconds = 2}, .scale = 1, .ceilings = true};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;)
        apply_option(&settings, option);
    if (settings.report.device.type == TN_DEVICE_META)
        tn_error_set(TN_ERROR_USER, "the meta device computes nothing to time");
    if (settings.method.graph && settings.report.device.type != TN_DEVICE_CUDA)
        tn_error_set(TN_ERROR_USER, "--graph needs --device cuda");
    for (int i = optind; i < argc; i++)
        choose_matching(&settings, argv[i]);
    if (optind == argc)
        choose_matching(&settings, "*");
    return settings;
}

/* ---- Running ---- */

/* Prints and clears any error. */
static bool failed(const char *subject) {
    if (!tn_error())
        return false;
    fprintf(stderr, "tensor-bench: %s: %s\n", subject, tn_error());
    tn_error_clear();
    return true;
}

static struct variant variant_of(const struct workload *workload, const struct settings *settings) {
    tn_dtype usual = workload->for_gpus ? TN_BFLOAT16 : TN_FLOAT32;
    return (struct variant){settings->report.device, settings->dtype ? settings->dtype : usual,
                            (int64_t)fmax(1, round((double)workload->batch * settings->scale))};
}

/* The ceilings come last, so that their memory is no part of any workload's peak. */
static bool finish_report(const struct settings *settings, const struct result *results, int count) {
    struct rates ceilings[TN_FLOAT64 + 1] = {0};
    for (int i = 0; i < count && settings->ceilings && !tn_error(); i++) {
        tn_dtype dtype = results[i].variant.dtype;
        if (ceilings[dtype].gbps > 0)
            continue;
        ceilings[dtype] = measure_ceilings(settings->report.device, dtype, fmin(settings->method.seconds, 0.2));
        if (tn_error())
            ceilings[dtype] = (struct rates){0};
        else if (!settings->json)
            print_ceilings(ceilings[dtype], dtype);
    }
    bool measured = !failed("ceilings");
    for (int i = 0; i < count && settings->json; i++)
        print_json(&settings->report, &results[i], ceilings[results[i].variant.dtype]);
    return !failed("--json") && measured;
}

static bool run_workloads(const struct settings *settings) {
    /* peer.py gives PyTorch the same three settings. */
    tn_set_setting(TN_SETTING_MATMUL_TF32, 0);
    tn_set_setting(TN_SETTING_CONV_TF32, 1);
    tn_set_setting(TN_SETTING_CONV_BENCHMARK, 1);
    if (!settings->json)
        print_heading(&settings->report);
    struct result results[WORKLOAD_COUNT];
    int count = 0, failures = 0;
    for (int i = 0; i < WORKLOAD_COUNT; i++) {
        if (!settings->chosen[i])
            continue;
        results[count] = measure(&workloads[i], variant_of(&workloads[i], settings), settings->method);
        if (failed(workloads[i].name)) {
            failures++;
            continue;
        }
        if (!settings->json)
            print_row(&settings->report, &results[count]);
        count++;
    }
    return finish_report(settings, results, count) && failures == 0;
}

int main(int argc, char **argv) {
    struct settings settings = parse_arguments(argc, argv);
    int status = EXIT_USAGE;
    if (tn_error())
        fprintf(stderr, "tensor-bench: %s\n", tn_error());
    else
        status = run_workloads(&settings) ? EXIT_SUCCESS : EXIT_FAILURE;
    json_decref(settings.report.saved);
    return status;
}
