/* A small language model with each kind of parameter that sharding has to get right, and its training. */
#ifndef TESTS_DISTRIBUTED_SHARDING_NET_H
#define TESTS_DISTRIBUTED_SHARDING_NET_H

#include "distributed/group/ranks.h"

#include <tensor/distributed.h>

/* test_on_ranks, with test_device() as the CPU or as each rank's own GPU, whichever the program is for. */
const char *on_ranks(int world_size, const char *(*body)(tn_process_group *world, void *data), void *data);

/* Two ranks and three both divide the batch. */
enum { NET_BATCH = 6, NET_STEPS = 20 };

enum recomputation { KEEP_ALL, INSIDE_BLOCKS, AROUND_BLOCKS, AROUND_BOTH_BLOCKS };

/* In float64. "head" is tied to "table", "blocks.0.up.bias" is frozen, "gain" is 0-d, "spare" is never used, and "rare"
   is used only by a batch with the token 0, which is in the first rank's share on even steps. Its one row leaves the
   other ranks empty shards, and no other count of rows is a multiple of 2 or 3. */
tn_module *net_new(uint64_t seed, enum recomputation recomputation);
/* The loss on one of `parts` shares of a step's batch. */
tn_tensor *net_loss(tn_module *net, int step, int part, int parts);

/* A net with AdamW in two groups, and a schedule. */
tn_training_state net_run(tn_module *net);
/* Takes steps until `run->step` is `step`, on this rank's share; or with a NULL group on the whole batches. */
void net_train(tn_training_state *run, int64_t step, tn_process_group *group);

/* Sharded with each block as a unit, unless the options choose others. They may be NULL. */
tn_module *net_sharded(tn_module *net, tn_process_group *group, const tn_fsdp_options *options);

/* That the lists have the same names, in any order, and values that differ by no more than the bound. */
const char *compare_states(tn_list *actual, tn_list *expected, double bound);
/* The same between a model under FSDP and a plain one. Every rank calls it. */
const char *compare_sharded(tn_module *sharded, tn_module *plain, tn_process_group *group, double bound);

#endif
