/* This machine's ranks, as processes. Each leads a session and a process group of its own, so that a signal reaches
   whatever it has started, and the terminal's signals reach it only through the launcher. */
#ifndef DISTRIBUTED_LAUNCHER_RANKS_H
#define DISTRIBUTED_LAUNCHER_RANKS_H

#include "distributed/launcher/job.h"

#include <signal.h>
#include <sys/types.h>

struct rank {
    pid_t process; /* 0 once it has ended */
    pid_t group;   /* 0 once that is empty too */
};

struct ranks {
    const struct job *job;
    struct rank *each;
    sigset_t signal_mask; /* which they start with */
    /* A shell may hand us children of its own, such as the `tee` that takes our output. */
    pid_t inherited[64];
    int inherited_count;

    /* Of the current attempt. */
    int running;
    bool stopping; /* they have been told to, so an exit is no longer news */
    int failure;   /* the exit status that the first failure calls for, or 0 */
};

/* Makes this process the parent of the ranks' orphans. It fails only for lack of memory. */
bool ranks_init(struct ranks *ranks, const struct job *job);
/* If one cannot be started, it says why, sets `failure` and gives false. */
bool ranks_start(struct ranks *ranks, int attempt);
void ranks_signal(const struct ranks *ranks, int signal);
/* Collects the processes that have ended, and names the ranks that failed. */
void ranks_reap(struct ranks *ranks);
/* Whether a rank, or anything in its process group, is left. */
bool ranks_remain(const struct ranks *ranks);
/* Kills and collects all that is left of them. */
void ranks_kill(struct ranks *ranks);

#endif
