/* The job that tensor-run's command line describes. */
#ifndef DISTRIBUTED_LAUNCHER_JOB_H
#define DISTRIBUTED_LAUNCHER_JOB_H

#include "distributed/support.h"

/* The exit statuses that are not a rank's own. The last three are a shell's. */
enum { STATUS_FAILED = 1, STATUS_USAGE = 2, STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127, STATUS_SIGNAL = 128 };

struct job {
    char **command;
    int local_ranks, max_restarts;
    int nodes, node_rank;
    const char *master_address;
    int master_port;
    int grace_seconds, timeout_seconds;
};

/* Exits if it is wrong, or asks for help. */
struct job job_from_flags(int argc, char **argv);

/* Prints a line on standard error, in one piece, since the ranks print there too. */
void say(const char *format, ...) TN_PRINTF(1, 2);

#endif
