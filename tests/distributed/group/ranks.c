/* See ranks.h. */
#include "distributed/group/ranks.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

enum { PATIENCE_SECONDS = 60, HANG_SECONDS = 150, PROBLEM_SIZE = 4096 };

/* What the parent and its ranks share. */
struct board {
    test_job job;
    bool parent_had_threads;
    atomic_int port;
    atomic_uint finished; /* a bit for each rank that no longer needs the store */
    atomic_flag has_problem;
    char problem[PROBLEM_SIZE];
};

static void pause_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static void report(struct board *board, int rank, const char *problem) {
    if (problem && !atomic_flag_test_and_set(&board->has_problem))
        snprintf(board->problem, sizeof board->problem, "rank %d of %d: %s", rank, board->job.world_size, problem);
}

const char *test_place_problem(const char *file, int line, const char *problem) {
    static char text[PROBLEM_SIZE];
    char placed[PROBLEM_SIZE];
    const char *error = tn_error() && !strstr(problem, tn_error()) ? tn_error() : NULL;
    snprintf(placed, sizeof placed, "%s:%d: %s%s%s", basename(file), line, problem, error ? "; " : "",
             error ? error : "");
    return memcpy(text, placed, sizeof text);
}

static unsigned survivors(const test_job *job) {
    return ((1u << job->world_size) - 1) & ~job->casualties;
}

/* ---- In a rank ---- */

static tn_store *open_store(struct board *board, int rank) {
    if (rank == 0) {
        tn_store *store = tn_tcp_store("127.0.0.1", 0, true, PATIENCE_SECONDS);
        board->port = store ? tn_store_port(store) : -1;
        return store;
    }
    while (!board->port)
        pause_briefly();
    return tn_tcp_store("127.0.0.1", board->port, false, PATIENCE_SECONDS);
}

static tn_process_group *join(struct board *board, tn_store *store, int rank) {
    /* The test's own timeout may be too short for the ranks to start. */
    int64_t arrived = 0;
    for (int amount = 1; tn_store_add(store, "arrived", amount, &arrived) == TN_OK; amount = 0) {
        if (arrived == board->job.world_size)
            break;
        pause_briefly();
    }
    tn_process_group_options options = tn_process_group_defaults();
    options.backend = board->job.backend;
    options.store = store;
    options.timeout = board->job.timeout > 0 ? board->job.timeout : PATIENCE_SECONDS;
    options.rank = rank;
    options.world_size = board->job.world_size;
    return tn_init_process_group(&options);
}

/* What only a parent's other threads could reach would look leaked here, where they do not exist. */
static bool heap_has_leaks(const struct board *board) {
#ifdef __SANITIZE_ADDRESS__
    return !board->parent_had_threads && __lsan_do_recoverable_leak_check();
#else
    (void)board;
    return false;
#endif
}

static void run_rank(struct board *board, int rank, const char *(*body)(tn_process_group *, void *), void *data) {
    int64_t handles = tn_live_handles(), bytes = tn_memory_allocated(tn_cpu());
    tn_scope outer = tn_scope_begin();
    tn_store *store = open_store(board, rank);
    tn_scope inner = tn_scope_begin();
    tn_process_group *world = join(board, store, rank);
    if (world)
        report(board, rank, body(world, data));
    report(board, rank, tn_error());
    tn_scope_end(inner);
    report(board, rank, tn_error());

    atomic_fetch_or(&board->finished, 1u << rank);
    while (rank == 0 && survivors(&board->job) & ~board->finished)
        pause_briefly();
    tn_scope_end(outer);
    report(board, rank, tn_live_handles() > handles ? "it leaked handles" : NULL);
    report(board, rank, tn_memory_allocated(tn_cpu()) > bytes ? "it leaked tensors" : NULL);
    report(board, rank, heap_has_leaks(board) ? "it leaked memory" : NULL);
}

/* ---- In the parent ---- */

static bool has_threads(void) {
    struct stat tasks;
    return stat("/proc/self/task", &tasks) != 0 || tasks.st_nlink > 3;
}

static void kill_ranks(pid_t *pids, unsigned which) {
    for (int rank = 0; rank < MAX_TEST_RANKS; rank++) {
        if (which >> rank & 1 && pids[rank] > 0 && kill(pids[rank], SIGKILL) == 0) {
            waitpid(pids[rank], NULL, 0);
            pids[rank] = 0;
        }
    }
}

/* Returns once the ranks that should survive have ended, or one has crashed. Those that ended get a pid of 0. */
static void supervise(struct board *board, pid_t *pids) {
    time_t deadline = time(NULL) + HANG_SECONDS;
    for (unsigned running = survivors(&board->job); running; pause_briefly()) {
        /* The store's server would linger for a frozen client. */
        if (!(survivors(&board->job) & ~board->finished))
            kill_ranks(pids, board->job.casualties);
        for (int rank = 0; rank < board->job.world_size; rank++) {
            int status = 0;
            if (!(running >> rank & 1))
                continue;
            if (time(NULL) > deadline) {
                report(board, rank, "it hung");
                return;
            }
            if (waitpid(pids[rank], &status, WNOHANG) != pids[rank])
                continue;
            pids[rank] = 0;
            running &= ~(1u << rank);
            if (status != 0) {
                report(board, rank, WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited with a failure");
                return;
            }
        }
    }
}

const char *test_on_job(test_job job, const char *(*body)(tn_process_group *world, void *data), void *data) {
    static char problem[PROBLEM_SIZE];
    if (job.world_size < 1 || job.world_size > MAX_TEST_RANKS)
        return "a test cannot have that many ranks";
    struct board *board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (board == MAP_FAILED)
        return "mmap failed";
    board->job = job;
    board->parent_had_threads = has_threads();

    pid_t pids[MAX_TEST_RANKS] = {0};
    bool forked = true;
    fflush(NULL);
    for (int rank = 0; rank < job.world_size && forked; rank++) {
        pids[rank] = test_fork();
        forked = pids[rank] >= 0;
        if (pids[rank] == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            run_rank(board, rank, body, data);
            fflush(stdout);
            _exit(EXIT_SUCCESS);
        }
    }
    if (forked)
        supervise(board, pids);
    kill_ranks(pids, ~0u);
    snprintf(problem, sizeof problem, "%s", forked ? board->problem : "fork failed");
    munmap(board, sizeof *board);
    return *problem ? problem : NULL;
}

const char *test_on_ranks(int world_size, const char *(*body)(tn_process_group *world, void *data), void *data) {
    return test_on_job((test_job){.world_size = world_size}, body, data);
}
