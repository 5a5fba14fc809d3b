/* Keeping ranks in step when one of them fails, or was given something else than the others. */
#ifndef DISTRIBUTED_SHARDING_ACCORD_H
#define DISTRIBUTED_SHARDING_ACCORD_H

#include "distributed/support.h"

#include <tensor/distributed/group.h>

/* Each adds to a hash, which starts from 0. */
uint64_t digest_number(uint64_t digest, int64_t number);
uint64_t digest_text(uint64_t digest, const char *text);
uint64_t digest_shape_and_dtype(uint64_t digest, tn_tensor *tensor);

/* A collective call, which may be made with an error pending. Unless no rank has one and all pass the same digest, each
   is left with an error, and the group can still be used. `subject` is what the digest covers, in the plural. */
bool ranks_concur(tn_process_group *group, tn_device device, uint64_t digest, const char *subject, const char *caller);

/* Records an error unless the rank is in the group. */
void check_destination(tn_process_group *group, int destination, const char *caller);

/* Opens a scope in which nothing is recorded or autocast. */
tn_scope plain_scope(void);

#endif
