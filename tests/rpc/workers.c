/* See workers.h. */
#include "rpc/workers.h"
#include "rpc/relay.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 60, PROBLEM_SIZE = 4096 };

struct run {
    test_workers job;
    tn_store *store; /* for threads */
    char path[64];   /* of a file store, for processes */
    char problems[MAX_TEST_RANKS][PROBLEM_SIZE];
};

tn_rpc_stats test_stats(tn_rpc *rpc) {
    tn_rpc_stats stats = {.size = sizeof stats};
    tn_rpc_get_stats(rpc, &stats);
    return stats;
}

bool test_keep_waiting(int *turns) {
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return ++*turns < PATIENCE_SECONDS * 1000;
}

static const char *run_bodies(const test_workers *job, tn_rpc *rpc) {
    const char *problem = job->every ? job->every(rpc, job->data) : NULL;
    if (!problem && !tn_error() && job->first && tn_rpc_rank(rpc) == 0)
        problem = job->first(rpc, job->data);
    return problem;
}

/* Records a problem of this rank, and clears any error. */
static void note(struct run *run, int rank, const char *problem) {
    problem = problem ? problem : tn_error();
    if (problem && !*run->problems[rank])
        snprintf(run->problems[rank], PROBLEM_SIZE, "worker%d: %s", rank, problem);
    tn_error_clear();
}

static void run_worker(struct run *run, int rank, tn_store *store) {
    const test_workers *job = &run->job;
    struct relay *relay = job->disorder ? relay_open(job->disorder * MAX_TEST_RANKS + (uint64_t)rank) : NULL;
    tn_rpc_options options = tn_rpc_defaults();
    options.store = store;
    options.rank = rank;
    options.world_size = job->count;
    options.start_timeout = PATIENCE_SECONDS;
    options.public_endpoint = relay ? relay_endpoint(relay) : NULL;
    if (job->configure)
        job->configure(&options, job->data);

    tn_scope outer = tn_scope_begin();
    tn_rpc *rpc = tn_rpc_new(&options);
    if (rpc && relay)
        relay_start(relay, tn_rpc_port(rpc));
    if (rpc && job->prepare)
        job->prepare(rpc, job->data);
    tn_rpc_start(rpc, NULL);
    tn_scope inner = tn_scope_begin();
    note(run, rank, tn_error() ? NULL : run_bodies(job, rpc));
    tn_scope_end(inner);
    tn_rpc_shutdown_with(rpc, !*run->problems[rank], 2 * PATIENCE_SECONDS);
    tn_scope_end(outer);
    note(run, rank, NULL);
    if (relay)
        relay_close(relay);
}

static const char *on_thread(int rank, void *data) {
    struct run *run = data;
    run_worker(run, rank, run->store);
    return NULL;
}

static const char *in_process(tn_process_group *world, void *data) {
    struct run *run = data;
    int rank = tn_get_rank(world);
    run_worker(run, rank, tn_file_store(run->path, -1, PATIENCE_SECONDS));
    return *run->problems[rank] ? run->problems[rank] : NULL;
}

static const char *run_processes(struct run *run) {
    snprintf(run->path, sizeof run->path, "/tmp/tensor-workers-XXXXXX");
    int file = mkstemp(run->path);
    if (file < 0)
        return "cannot make a file for the store";
    close(file);
    const char *problem =
        test_on_job((test_job){.world_size = run->job.count, .casualties = run->job.casualties}, in_process, run);
    unlink(run->path);
    return problem;
}

/* One worker's problem is often the cause of another's, so all are reported. */
static const char *run_threads(struct run *run) {
    static char all[PROBLEM_SIZE];
    run->store = tn_tcp_store("127.0.0.1", 0, true, PATIENCE_SECONDS);
    if (!run->store)
        return tn_error();
    test_on_threads(run->job.count, on_thread, run);
    tn_free(run->store);
    *all = '\0';
    for (int rank = 0; rank < run->job.count; rank++)
        if (*run->problems[rank])
            snprintf(all + strlen(all), sizeof all - strlen(all), "%.*s\n", PROBLEM_SIZE / 4, run->problems[rank]);
    return *all ? all : NULL;
}

const char *test_on_workers(test_workers job) {
    static struct run run;
    if (job.count < 1 || job.count > MAX_TEST_RANKS)
        return "a test cannot have that many workers";
    run = (struct run){.job = job};
    return job.processes ? run_processes(&run) : run_threads(&run);
}
