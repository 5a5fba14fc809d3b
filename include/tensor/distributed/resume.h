/* Saving a distributed run to one file, and resuming it on any number of ranks.

   The file is that of <tensor/resume.h>, with models and optimizers whole, whether FSDP or ZeRO has sharded them or
   not. So one process can load it into a plain model and optimizer, and ranks can load what one process saved.

   Every rank of the group makes these calls, and if one fails, all get an error. The group stays usable, unless the
   fault was in it. */
#ifndef TENSOR_DISTRIBUTED_RESUME_H
#define TENSOR_DISTRIBUTED_RESUME_H

#include <tensor/distributed/group.h>
#include <tensor/resume.h>

/* Rank 0 gathers the shards in its host memory, and replaces the file atomically; on return it is in place. Each rank's
   generators and loaders are saved, in a part that takes the name "per_rank". All else is as rank 0 has it. A weight
   average cannot be saved beside a model under FSDP. */
TN_API tn_status tn_distributed_save_training_state(const tn_training_state *state, const char *path,
                                                    tn_process_group *group);

/* Each rank reads the file, and keeps its own share. On as many ranks as saved it, the run goes on to the same bits.
   On another number, generators and loaders keep their own seeds, and a loader begins the saved epoch again.

   A rank that fails has changed nothing. Nor have the others, if it could not open the file. */
TN_API tn_status tn_distributed_load_training_state(tn_training_state *state, const char *path,
                                                    tn_process_group *group);

#endif
