/* The job's store, which machine 0 serves, and what the machines' launchers tell each other through it. A failure is
   left pending, as the library's are. */
#ifndef DISTRIBUTED_LAUNCHER_MACHINES_H
#define DISTRIBUTED_LAUNCHER_MACHINES_H

#include "distributed/launcher/job.h"

#include <tensor/distributed/store.h>

enum milestone { MILESTONE_READY, MILESTONE_SUCCEEDED, MILESTONE_FAILED };

/* Opens the store, checks that the launchers agree on the job, and fills in a port that was left free. */
tn_store *machines_join(struct job *job);
void machines_report(tn_store *store, int attempt, enum milestone milestone);
/* How many have reported it. */
int machines_count(tn_store *store, int attempt, enum milestone milestone);

#endif
