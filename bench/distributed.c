/* tensor-bench-distributed, which times an all-reduce, and tensor-bench's training steps under DDP, on Gloo. */
#include "jobs.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <tensor/distributed.h>

enum { FLOATS_IN_MIB = (1 << 20) / sizeof(float) };

static const char usage[] =
    "usage: tensor-run -n RANKS tensor-bench-distributed [--steps N] [--json] [NAME...]\n"
    "Times all_reduce, a sum of 25 MiB, or a training workload of tensor-bench under DDP, with its whole batch on "
    "each\n"
    "rank. The default is all_reduce, mlp and cnn, for 50 steps each. The times are the first rank's.";

/* ---- Workloads ---- */

/* A workload's functions take no argument for these. */
static tn_process_group *world;
static const struct workload *chosen;

static void all_reduce_step(const struct job *job) {
    tn_all_reduce(job->input, TN_COLLECTIVE_SUM, world);
}

static struct job prepare_all_reduce(struct variant variant) {
    tn_tensor *input = tn_zeros(TN_DIMS(variant.batch * FLOATS_IN_MIB), variant.dtype, variant.device);
    return (struct job){.step = all_reduce_step, .input = input, .bytes = (double)tn_numel(input) * sizeof(float)};
}

static const struct workload all_reduce = {"all_reduce", "its batch counts MiB", prepare_all_reduce, 25, false};

static struct job prepare_on_ranks(struct variant variant) {
    struct job job = chosen->prepare(variant);
    if (job.optimizer)
        job.model = tn_ddp(job.model, world, NULL);
    else if (chosen != &all_reduce)
        tn_error_set(TN_ERROR_USER, "%s trains no model, so DDP does not apply", chosen->name);
    return job;
}

static const struct workload *find_workload(const char *name) {
    for (int i = 0; i < WORKLOAD_COUNT; i++)
        if (strcmp(name, workloads[i].name) == 0)
            return &workloads[i];
    if (strcmp(name, all_reduce.name) != 0)
        tn_error_set(TN_ERROR_USER, "no workload is named \"%s\"; tensor-bench --help lists them", name);
    return &all_reduce;
}

/* ---- The program ---- */

static void run_workloads(const char *const *names, const struct settings *settings) {
    for (const char *const *name = names; *name; name++)
        find_workload(*name);
    world = tn_init_process_group(NULL);
    bool reports = !tn_error() && tn_get_rank(world) == 0;
    if (reports)
        begin_report(settings);
    for (; *names && !tn_error(); names++) {
        chosen = find_workload(*names);
        struct workload on_ranks = *chosen;
        on_ranks.prepare = prepare_on_ranks;
        struct result result =
            measure(&on_ranks, (struct variant){tn_cpu(), TN_FLOAT32, chosen->batch}, settings->method);
        if (reports)
            report_result(settings, &result);
    }
}

int main(int argc, char **argv) {
    static const char *const usual[] = {"all_reduce", "mlp", "cnn", NULL};
    struct settings settings = parse_settings(argc, argv, usage, 50);
    tn_scope scope = tn_scope_begin();
    run_workloads(optind < argc ? (const char *const *)argv + optind : usual, &settings);
    if (tn_error())
        fprintf(stderr, "tensor-bench-distributed: %s\n", tn_error());
    tn_scope_end(scope);
    return tn_error() ? EXIT_FAILURE : EXIT_SUCCESS;
}
