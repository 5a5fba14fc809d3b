/* What ZeRO keeps beside an optimizer. */
#ifndef DISTRIBUTED_SHARDING_ZERO_H
#define DISTRIBUTED_SHARDING_ZERO_H

#include "distributed/sharding/accord.h"

#include <tensor/distributed/zero.h>

struct zero {
    tn_process_group *group;
    int rank, world_size;
    int *owners; /* of the parameters in the first `group_count` groups */
    int64_t owner_count, owner_capacity, group_count;
    /* The elements that each rank owns, and after those the frozen ones, which have no state unless they are thawed. */
    int64_t *loads;
    tn_list *options; /* for its names */
    tn_join_member *member;
    bool shadowing; /* this rank has run out of inputs, and is following another's step */
};

/* NULL, with no error, for an optimizer that is not under ZeRO. */
struct zero *zero_of(tn_optimizer *optimizer);
/* The same with an error. */
struct zero *zero_require(tn_optimizer *optimizer, const char *caller);
/* Where the tensors of messages lie: with the first parameter, which the group's back end can reach. */
tn_device zero_device(tn_optimizer *optimizer);

/* A collective call that puts the ranks' own state dicts together. Only `destination` gets any entries. */
tn_list *zero_gather_state(const struct zero *zero, tn_device device, tn_list *own, int destination);

#endif
