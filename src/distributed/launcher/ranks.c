/* See ranks.h. */
#include "distributed/launcher/ranks.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* With OMP_PROC_BIND set, loading OpenMP ties this process to one core, and every rank would inherit that. So the
   affinity is noted before any library starts, and restored after the fork, in which LLVM's OpenMP sets it again. */
static cpu_set_t first_affinity;

static void note_affinity(void) {
    sched_getaffinity(0, sizeof first_affinity, &first_affinity);
}

__attribute__((section(".preinit_array"), used)) static void (*const before_libraries)(void) = note_affinity;

static int global_rank(const struct job *job, int local_rank) {
    return job->node_rank * job->local_ranks + local_rank;
}

/* ---- Our children, by the kernel's list. A kernel that keeps none shows none. ---- */

static int list_children(pid_t *children, int capacity) {
    FILE *list = fopen("/proc/thread-self/children", "re");
    char word[16];
    int count = 0;
    while (list && count < capacity && fscanf(list, "%15s", word) == 1)
        children[count++] = (pid_t)strtol(word, NULL, 10);
    if (list)
        fclose(list);
    return count;
}

static bool is_inherited(const struct ranks *ranks, pid_t process) {
    for (int i = 0; i < ranks->inherited_count; i++)
        if (ranks->inherited[i] == process)
            return true;
    return false;
}

/* What left its rank's process group has come to us as an orphan, and killing it passes its own children on. The list
   may be in the numbers of another PID namespace, so waitpid confirms that each is ours. */
static void kill_orphans(const struct ranks *ranks) {
    enum { BATCH = 256 };
    for (bool found = true; found;) {
        pid_t children[BATCH];
        int count = list_children(children, BATCH);
        found = false;
        for (int i = 0; i < count; i++) {
            pid_t ended = is_inherited(ranks, children[i]) ? -1 : waitpid(children[i], NULL, WNOHANG);
            if (ended == 0 && kill(children[i], SIGKILL) == 0)
                ended = waitpid(children[i], NULL, 0);
            found = found || ended > 0;
        }
    }
}

bool ranks_init(struct ranks *ranks, const struct job *job) {
    *ranks = (struct ranks){.job = job, .each = calloc((size_t)job->local_ranks, sizeof *ranks->each)};
    sigprocmask(SIG_SETMASK, NULL, &ranks->signal_mask);
    ranks->inherited_count = list_children(ranks->inherited, sizeof ranks->inherited / sizeof *ranks->inherited);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return ranks->each;
}

/* ---- Starting ---- */

static bool export_number(const char *name, int value, bool overwrites) {
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    return setenv(name, text, overwrites) == 0;
}

/* They are set here and not in the child, which may not allocate, since the store has a thread. */
static bool export_variables(const struct job *job, int attempt, int local_rank) {
    int rank = global_rank(job, local_rank), world_size = job->nodes * job->local_ranks;
    const struct {
        const char *name, *text;
        int number;
    } variables[] = {
        {"RANK", NULL, rank},
        {"WORLD_SIZE", NULL, world_size},
        {"LOCAL_RANK", NULL, local_rank},
        {"LOCAL_WORLD_SIZE", NULL, job->local_ranks},
        {"GROUP_RANK", NULL, job->node_rank},
        {"GROUP_WORLD_SIZE", NULL, job->nodes},
        {"ROLE_RANK", NULL, rank},
        {"ROLE_WORLD_SIZE", NULL, world_size},
        {"ROLE_NAME", "default", 0},
        {"MASTER_ADDR", job->master_address, 0},
        {"MASTER_PORT", NULL, job->master_port},
        {"TORCHELASTIC_USE_AGENT_STORE", "True", 0},
        {"TORCHELASTIC_RESTART_COUNT", NULL, attempt},
        {"TORCHELASTIC_MAX_RESTARTS", NULL, job->max_restarts},
        {"TORCHELASTIC_RUN_ID", "none", 0},
    };
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *name = variables[i].name, *text = variables[i].text;
        if (text ? setenv(name, text, true) != 0 : !export_number(name, variables[i].number, true))
            return false;
    }
    int threads = tn_get_num_threads() / job->local_ranks;
    return job->local_ranks == 1 || export_number("OMP_NUM_THREADS", threads > 1 ? threads : 1, false);
}

/* In the child. If the program cannot be run, errno goes down the pipe. */
static _Noreturn void become_rank(const struct ranks *ranks, pid_t launcher, int pipe) {
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != launcher)
        _exit(STATUS_FAILED);
    sigprocmask(SIG_SETMASK, &ranks->signal_mask, NULL);
    if (CPU_COUNT(&first_affinity))
        sched_setaffinity(0, sizeof first_affinity, &first_affinity);
    execvp(ranks->job->command[0], ranks->job->command);
    int problem = errno;
    _exit(write(pipe, &problem, sizeof problem) > 0 ? STATUS_CANNOT_RUN : STATUS_FAILED);
}

/* Gives 0, or an errno. The pipe closes when the program starts, and so its process group exists by then. */
static int start_rank(struct ranks *ranks, struct rank *rank) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    pid_t launcher = getpid(), child = fork();
    if (child == 0)
        become_rank(ranks, launcher, ends[1]);
    int problem = child < 0 ? errno : 0;
    close(ends[1]);
    if (child > 0 && read(ends[0], &problem, sizeof problem) > 0) {
        waitpid(child, NULL, 0);
    } else if (child > 0) {
        rank->process = rank->group = child;
        ranks->running++;
    }
    close(ends[0]);
    return problem;
}

bool ranks_start(struct ranks *ranks, int attempt) {
    const struct job *job = ranks->job;
    ranks->stopping = false;
    for (int i = 0; i < job->local_ranks; i++) {
        int problem = export_variables(job, attempt, i) ? start_rank(ranks, &ranks->each[i]) : ENOMEM;
        if (problem) {
            say("cannot run %s as rank %d: %s", job->command[0], global_rank(job, i), strerror(problem));
            ranks->failure = problem == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
            return false;
        }
    }
    return true;
}

/* ---- Ending ---- */

void ranks_signal(const struct ranks *ranks, int signal) {
    for (int i = 0; i < ranks->job->local_ranks; i++)
        if (ranks->each[i].group)
            kill(-ranks->each[i].group, signal);
}

/* A rank that is killed takes its peers down with errors, and they may be collected first. So a death by a signal
   outranks an exit, and a crash is named even while the ranks are being stopped. */
static void note_end(struct ranks *ranks, int local_rank, int status) {
    int rank = global_rank(ranks->job, local_rank), process = ranks->each[local_rank].process;
    ranks->each[local_rank].process = 0;
    ranks->running--;
    if (WIFEXITED(status) && WEXITSTATUS(status) != 0 && !ranks->stopping) {
        say("rank %d (process %d) exited with status %d", rank, process, WEXITSTATUS(status));
        ranks->failure = ranks->failure ? ranks->failure : WEXITSTATUS(status);
    }
    if (!WIFSIGNALED(status))
        return;
    int signal = WTERMSIG(status);
    if (ranks->stopping && (signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT))
        return;
    say("rank %d (process %d) was killed by signal %d (%s)", rank, process, signal, strsignal(signal));
    if (ranks->failure <= STATUS_SIGNAL)
        ranks->failure = STATUS_SIGNAL + signal;
}

void ranks_reap(struct ranks *ranks) {
    int status, count = ranks->job->local_ranks;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
        for (int i = 0; i < count; i++)
            if (ranks->each[i].process == ended)
                note_end(ranks, i, status);
    /* An empty group's number may be given to a stranger, so it is forgotten at once. */
    for (int i = 0; i < count; i++)
        if (!ranks->each[i].process && ranks->each[i].group && kill(-ranks->each[i].group, 0) != 0)
            ranks->each[i].group = 0;
}

bool ranks_remain(const struct ranks *ranks) {
    for (int i = 0; i < ranks->job->local_ranks; i++)
        if (ranks->each[i].group)
            return true;
    return false;
}

void ranks_kill(struct ranks *ranks) {
    ranks_signal(ranks, SIGKILL);
    for (int i = 0; i < ranks->job->local_ranks; i++) {
        struct rank *rank = &ranks->each[i];
        if (rank->process)
            say("rank %d (process %d) did not stop in time, and was killed", global_rank(ranks->job, i), rank->process);
        while (rank->group && waitpid(-rank->group, NULL, 0) > 0)
            continue;
        *rank = (struct rank){0};
    }
    ranks->running = 0;
    kill_orphans(ranks);
}
