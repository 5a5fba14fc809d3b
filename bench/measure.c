/* Timing a workload. */
#include "measure.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

enum { FEWEST_SAMPLES = 5, MOST_SAMPLES = 1 << 20 };

static double samples[MOST_SAMPLES];

double seconds_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int compare_times(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

void sort_times(double *times, size_t count) {
    qsort(times, count, sizeof *times, compare_times);
}

static double quantile(int64_t count, double share) {
    double place = share * (double)(count - 1);
    int64_t below = (int64_t)place, above = below + 1 < count ? below + 1 : below;
    return samples[below] + (place - (double)below) * (samples[above] - samples[below]);
}

static tn_cuda_graph *capture_step(const struct job *job, tn_device device) {
    tn_cuda_graph *graph = tn_cuda_graph_begin(device);
    take_step(job);
    tn_cuda_graph_end(graph);
    return graph;
}

/* Each sample is one step, from an idle device until the device has finished it. Returns their count, and sorts them.
 */
static int64_t take_samples(const struct job *job, tn_device device, struct method method) {
    tn_cuda_graph *graph = method.graph ? capture_step(job, device) : NULL;
    tn_synchronize(device);
    int64_t count = 0, fewest = method.seconds > 0 ? FEWEST_SAMPLES : method.steps;
    double end = seconds_now() + method.seconds;
    do {
        double start = seconds_now();
        if (graph)
            tn_cuda_graph_replay(graph);
        else
            take_step(job);
        tn_synchronize(device);
        samples[count++] = seconds_now() - start;
    } while (count < MOST_SAMPLES && (count < fewest || seconds_now() < end) && !tn_error());
    sort_times(samples, (size_t)count);
    return count;
}

static void print_profile(const struct job *job, tn_device device) {
    tn_profiler *profiler = tn_profiler_start(NULL);
    take_step(job);
    tn_profiler_stop(profiler);
    tn_profiler_table_options table = tn_profiler_table_defaults();
    table.row_limit = 30;
    table.group_by_input_shape = true;
    table.sort_by = device.type == TN_DEVICE_CPU ? TN_PROFILER_BY_SELF_CPU_TIME : TN_PROFILER_BY_SELF_GPU_TIME;
    tn_profiler_fprint(stderr, profiler, &table);
}

struct result measure(const struct workload *workload, struct variant variant, struct method method) {
    tn_memory_trim(variant.device);
    tn_memory_reset_peaks(variant.device);
    tn_scope scope = tn_scope_begin();
    tn_seed(0);
    struct job job = workload->prepare(variant);
    double operations = count_operations(&job);
    for (int64_t i = 1; i < method.warm_up && !tn_error(); i++)
        take_step(&job);
    int64_t count = take_samples(&job, variant.device, method);
    if (method.profile)
        print_profile(&job, variant.device);
    tn_scope_end(scope);

    tn_memory_stats stats = {.size = sizeof stats};
    tn_memory_get_stats(variant.device, &stats);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    double median = quantile(count, 0.5);
    return (struct result){.workload = workload,
                           .variant = variant,
                           .samples = count,
                           .ms = median * 1e3,
                           .spread = (quantile(count, 0.75) - quantile(count, 0.25)) / median,
                           .rates = {operations / median * 1e-9, job.bytes / median * 1e-9},
                           .peak_mb = (double)usage.ru_maxrss / 1024,
                           .tensor_mb = (double)stats.peak_reserved / (1 << 20)};
}
