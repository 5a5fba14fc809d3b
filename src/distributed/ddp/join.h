/* What the built-in members of a join need beyond its public functions. */
#ifndef DISTRIBUTED_DDP_JOIN_H
#define DISTRIBUTED_DDP_JOIN_H

#include <tensor/distributed/join.h>

/* Borrowed from the join; or NULL, with an error, unless the join is open to new members. `device` may be NULL. */
tn_process_group *join_group(tn_join *join, tn_device *device, const char *caller);

#endif
