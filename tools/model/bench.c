/* tensor-model bench. */
#include "commands.h"

#include <stdlib.h>
#include <time.h>

enum { WARM_UP_RUNS = 3, FEWEST_RUNS = 5, MOST_RUNS = 100000 };

static double milliseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Ones suit both token ids and masks. */
static tn_list *made_up_inputs(tn_program *program) {
    tn_list *inputs = tn_program_example_inputs(program);
    for (int64_t i = 0; inputs && i < tn_list_size(inputs); i++) {
        tn_tensor *zeros = tn_list_get(inputs, i);
        tn_list_set(inputs, i,
                    tn_dtype_is_floating_point(tn_tensor_dtype(zeros)) ? tn_randn_like(zeros) : tn_ones_like(zeros));
    }
    return inputs;
}

static double time_one_run(tn_runner *runner, tn_list *inputs, tn_device device) {
    double start = milliseconds_now();
    tn_free(tn_runner_run(runner, inputs));
    tn_synchronize(device);
    return milliseconds_now() - start;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void time_model(const struct request *request) {
    struct request optimized = *request;
    optimized.optimize = true;
    double start = milliseconds_now();
    tn_program *program = load_model(&optimized, NULL);
    double loading = milliseconds_now() - start, total = 0;
    tn_list *inputs = request->inputs.count > 0 ? load_inputs(request, program) : made_up_inputs(program);
    tn_runner *runner = tn_runner_new(program, NULL);
    double first = time_one_run(runner, inputs, request->device);
    for (int i = 1; i < WARM_UP_RUNS; i++)
        time_one_run(runner, inputs, request->device);
    int64_t most = request->runs ? request->runs : MOST_RUNS, count = 0;
    double *times = calloc((size_t)most, sizeof *times);
    if (!times) {
        tn_error_set(TN_ERROR_MEMORY, "out of memory");
        return;
    }
    for (; count < most && !tn_error() && (request->runs || count < FEWEST_RUNS || total < 1000); count++)
        total += times[count] = time_one_run(runner, inputs, request->device);
    qsort(times, (size_t)count, sizeof *times, compare_times);
    if (!tn_error())
        printf("load and optimise  %.1f ms\nfirst run          %.3f ms\n"
               "median             %.3f ms, of %lld runs from %.3f to %.3f, on %s with %d threads\n",
               loading, first, times[count / 2], (long long)count, times[0], times[count - 1],
               tn_device_text(request->device).text, tn_get_num_threads());
    free(times);
}
