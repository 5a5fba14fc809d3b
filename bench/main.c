/* tensor-bench: times workloads, and prints a table or JSON. */
#include "workloads.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { WARM_UP_STEPS = 3, FEWEST_SAMPLES = 5, MOST_SAMPLES = 1 << 20, EXIT_USAGE = 2 };

struct settings {
    tn_device device;
    double seconds;
    bool json, graph;
};

struct result {
    double ms;        /* the median step */
    double tensor_mb; /* the most that the allocator held on the device */
};

/* ---- Measuring ---- */

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int compare_times(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static void take_step(const struct job *job) {
    tn_scope scope = tn_scope_begin();
    job->step(job);
    tn_scope_end(scope);
}

static tn_cuda_graph *capture_step(const struct job *job, tn_device device) {
    tn_cuda_graph *graph = tn_cuda_graph_begin(device);
    take_step(job);
    tn_cuda_graph_end(graph);
    return graph;
}

/* Each sample is one step, from an idle device until the device has finished it. */
static double median_ms(const struct job *job, const struct settings *settings) {
    static double samples[MOST_SAMPLES];
    for (int i = 0; i < WARM_UP_STEPS; i++)
        take_step(job);
    tn_cuda_graph *graph = settings->graph ? capture_step(job, settings->device) : NULL;
    tn_synchronize(settings->device);
    size_t count = 0;
    double end = now() + settings->seconds;
    while (count < MOST_SAMPLES && (count < FEWEST_SAMPLES || now() < end) && !tn_error()) {
        double start = now();
        if (graph)
            tn_cuda_graph_replay(graph);
        else
            take_step(job);
        tn_synchronize(settings->device);
        samples[count++] = now() - start;
    }
    qsort(samples, count, sizeof samples[0], compare_times);
    return count ? (samples[(count - 1) / 2] + samples[count / 2]) / 2 * 1e3 : NAN;
}

static struct result measure(const struct workload *workload, const struct settings *settings) {
    tn_memory_trim(settings->device);
    tn_memory_reset_peaks(settings->device);
    tn_scope scope = tn_scope_begin();
    tn_seed(0);
    struct job job = workload->prepare(settings->device);
    double ms = median_ms(&job, settings);
    tn_scope_end(scope);
    tn_memory_stats stats = {.size = sizeof stats};
    tn_memory_get_stats(settings->device, &stats);
    return (struct result){ms, (double)stats.peak_reserved / (1 << 20)};
}

/* ---- Reporting ---- */

static void print_heading(const struct settings *settings) {
    printf("libtensor %s on %s", tn_version(), tn_device_name(settings->device));
    if (settings->device.type == TN_DEVICE_CPU)
        printf(", %s, %d threads", tn_cpu_isa(), tn_get_num_threads());
    printf("%s\n%-10s %10s %10s\n", settings->graph ? ", as CUDA graphs" : "", "workload", "median ms", "tensor MB");
}

static bool report(const struct workload *workload, const struct settings *settings) {
    struct result result = measure(workload, settings);
    if (tn_error()) {
        fprintf(stderr, "tensor-bench: %s: %s\n", workload->name, tn_error());
        tn_error_clear();
        return false;
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    if (settings->json)
        printf("{\"name\": \"%s\", \"ms\": %.5f, \"peak_mb\": %.1f, \"tensor_mb\": %.1f}\n", workload->name, result.ms,
               (double)usage.ru_maxrss / 1024, result.tensor_mb);
    else
        printf("%-10s %10.4f %10.1f  %s\n", workload->name, result.ms, result.tensor_mb, workload->summary);
    fflush(stdout);
    return true;
}

/* ---- The command line ---- */

static void print_help(void) {
    puts("usage: tensor-bench [OPTION...] [NAME...]\n"
         "Times the named workloads, or all of them.\n\n"
         "  --device NAME  cpu (the default), cuda or cuda:N\n"
         "  --graph        on a GPU, capture the step as a CUDA graph and time its replay\n"
         "  --seconds S    how long to time each workload (2)\n"
         "  --json         print an object a line: name, ms (the median step), peak_mb (the process's\n"
         "                 peak resident memory so far) and tensor_mb (the allocator's peak on the device)\n");
    for (int i = 0; i < workload_count; i++)
        printf("  %-10s %s\n", workloads[i].name, workloads[i].summary);
}

static double parse_seconds(const char *text) {
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !isfinite(seconds) || seconds < 0)
        tn_error_set(TN_ERROR_USER, "--seconds takes a number that is not negative, not \"%s\"", text);
    return seconds;
}

static struct settings parse_options(int argc, char **argv) {
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'},  {"graph", no_argument, NULL, 'g'},
        {"seconds", required_argument, NULL, 's'}, {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},          {0}};
    struct settings settings = {.device = tn_cpu(), .seconds = 2};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 'd':
            settings.device = tn_device_parse(optarg);
            break;
        case 'g':
            settings.graph = true;
            break;
        case 's':
            settings.seconds = parse_seconds(optarg);
            break;
        case 'j':
            settings.json = true;
            break;
        case 'h':
            print_help();
            exit(EXIT_SUCCESS);
        default:
            tn_error_set(TN_ERROR_USER, "--help lists the options");
        }
    }
    if (settings.graph && settings.device.type != TN_DEVICE_CUDA)
        tn_error_set(TN_ERROR_USER, "--graph needs --device cuda");
    return settings;
}

static const struct workload *workload_named(const char *name) {
    for (int i = 0; i < workload_count; i++)
        if (strcmp(workloads[i].name, name) == 0)
            return &workloads[i];
    tn_error_set(TN_ERROR_USER, "no workload is named \"%s\"; --help lists them", name);
    return NULL;
}

int main(int argc, char **argv) {
    struct settings settings = parse_options(argc, argv);
    for (int i = optind; i < argc; i++)
        workload_named(argv[i]);
    if (tn_error()) {
        fprintf(stderr, "tensor-bench: %s\n", tn_error());
        return EXIT_USAGE;
    }
    /* peer.py gives PyTorch the same three settings. */
    tn_set_setting(TN_SETTING_MATMUL_TF32, 0);
    tn_set_setting(TN_SETTING_CONV_TF32, 1);
    tn_set_setting(TN_SETTING_CONV_BENCHMARK, 1);
    if (!settings.json)
        print_heading(&settings);
    int named = argc - optind, failures = 0;
    for (int i = 0; i < (named ? named : workload_count); i++)
        failures += !report(named ? workload_named(argv[optind + i]) : &workloads[i], &settings);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
