/* tensor-run: starts a job's ranks on this machine, and watches over them. It serves the job's store itself, as
   torchrun's agent does, so the port is taken before any rank hears of it. Signals are blocked and then waited for, so
   there are no handlers. */
#include "distributed/launcher/machines.h"
#include "distributed/launcher/ranks.h"

#include <string.h>

/* How often it looks for news of other machines. */
static const double poll_seconds = 0.1;

struct launcher {
    struct job job;
    struct ranks ranks;
    tn_store *store;
    sigset_t signals;
    int ending_signal; /* the first that asked to end the job, or 0 */
};

/* ---- Signals ---- */

static void block_signals(sigset_t *signals) {
    static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP};
    sigemptyset(signals);
    for (size_t i = 0; i < sizeof passed_on / sizeof *passed_on; i++) {
        /* One that is ignored, as under nohup, stays so. */
        struct sigaction action;
        if (sigaction(passed_on[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(signals, passed_on[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigaddset(signals, SIGCHLD);
    sigaddset(signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, signals, NULL);
}

static void handle_signal(struct launcher *launcher, int signal) {
    if (signal == SIGTSTP) {
        ranks_signal(&launcher->ranks, SIGSTOP);
        raise(SIGSTOP);
        ranks_signal(&launcher->ranks, SIGCONT);
        return;
    }
    ranks_signal(&launcher->ranks, signal);
    if (signal != SIGUSR1 && signal != SIGUSR2 && !launcher->ending_signal) {
        say("ending the job on signal %d (%s)", signal, strsignal(signal));
        launcher->ending_signal = signal;
        launcher->ranks.stopping = true;
    }
}

/* Sleeps until something happens, or for a moment, and deals with it. */
static void await_news(struct launcher *launcher) {
    int signal = sigtimedwait(&launcher->signals, NULL, &(struct timespec){.tv_nsec = (long)(1e9 * poll_seconds)});
    if (signal > 0 && signal != SIGCHLD && signal != SIGPIPE)
        handle_signal(launcher, signal);
    ranks_reap(&launcher->ranks);
}

/* ---- One attempt ---- */

/* Whether nothing has gone wrong, here or on another machine. */
static bool goes_well(struct launcher *launcher, int attempt) {
    if (launcher->ending_signal || launcher->ranks.failure)
        return false;
    if (launcher->job.nodes == 1)
        return true;
    bool failed = machines_count(launcher->store, attempt, MILESTONE_FAILED) > 0;
    if (failed)
        say("the job has failed on another machine");
    return !failed && !tn_error();
}

static bool meet_machines(struct launcher *launcher, int attempt, enum milestone milestone) {
    const struct job *job = &launcher->job;
    double deadline = monotonic_seconds() + job->timeout_seconds;
    machines_report(launcher->store, attempt, milestone);
    for (int count; (count = machines_count(launcher->store, attempt, milestone)) < job->nodes;) {
        if (monotonic_seconds() >= deadline)
            tn_error_set(TN_ERROR_TIMEOUT, "only %d of %d machines have %s within %d s", count, job->nodes,
                         milestone == MILESTONE_READY ? "come" : "finished", job->timeout_seconds);
        /* The last machine may have come, and failed, since the count was read. */
        if (tn_error() || !goes_well(launcher, attempt))
            return !launcher->ending_signal && machines_count(launcher->store, attempt, milestone) == job->nodes;
        await_news(launcher);
    }
    return true;
}

static bool watch_ranks(struct launcher *launcher, int attempt) {
    while (launcher->ranks.running && goes_well(launcher, attempt))
        await_news(launcher);
    return !launcher->ranks.running && !launcher->ranks.failure && !launcher->ending_signal;
}

static void stop_ranks(struct launcher *launcher) {
    struct ranks *ranks = &launcher->ranks;
    double deadline = monotonic_seconds() + launcher->job.grace_seconds;
    ranks->stopping = true;
    if (!launcher->ending_signal)
        ranks_signal(ranks, SIGTERM);
    /* A suspended rank could not act on it. */
    ranks_signal(ranks, SIGCONT);
    while (ranks_remain(ranks) && monotonic_seconds() < deadline)
        await_news(launcher);
    ranks_kill(ranks);
}

enum outcome { OUTCOME_SUCCEEDED, OUTCOME_FAILED, OUTCOME_HOPELESS };

/* No machine starts an attempt until all have stopped the ranks of the last. */
static enum outcome run_attempt(struct launcher *launcher, int attempt) {
    launcher->ranks.failure = 0;
    bool started = meet_machines(launcher, attempt, MILESTONE_READY) && ranks_start(&launcher->ranks, attempt);
    bool succeeded = started && watch_ranks(launcher, attempt);
    if (!succeeded)
        machines_report(launcher->store, attempt, MILESTONE_FAILED);
    stop_ranks(launcher);
    if (succeeded && meet_machines(launcher, attempt, MILESTONE_SUCCEEDED))
        return OUTCOME_SUCCEEDED;
    if (started && !launcher->ending_signal && !tn_error())
        return OUTCOME_FAILED;
    /* Other machines must not wait for this one to start again. */
    machines_report(launcher->store, attempt + 1, MILESTONE_FAILED);
    return OUTCOME_HOPELESS;
}

static int run_job(struct launcher *launcher) {
    enum outcome outcome = run_attempt(launcher, 0);
    for (int restarts = 0; outcome == OUTCOME_FAILED && restarts < launcher->job.max_restarts;) {
        say("restart %d of %d", ++restarts, launcher->job.max_restarts);
        outcome = run_attempt(launcher, restarts);
    }
    if (outcome == OUTCOME_SUCCEEDED)
        return EXIT_SUCCESS;
    if (launcher->ending_signal)
        return STATUS_SIGNAL + launcher->ending_signal;
    return launcher->ranks.failure ? launcher->ranks.failure : STATUS_FAILED;
}

int main(int argc, char **argv) {
    struct launcher launcher = {.job = job_from_flags(argc, argv)};
    if (!ranks_init(&launcher.ranks, &launcher.job))
        tn_error_set(TN_ERROR_MEMORY, "out of memory");
    launcher.store = machines_join(&launcher.job);
    int status = STATUS_FAILED;
    if (!tn_error()) {
        block_signals(&launcher.signals);
        status = run_job(&launcher);
    }
    if (tn_error())
        say("%s", tn_error());
    tn_free(launcher.store);
    free(launcher.ranks.each);
    return status;
}
