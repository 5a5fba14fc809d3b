/* ZeRO: the ranks of a data-parallel job share out an optimizer's state, so that each holds about 1/N of it.

       tn_module *model = tn_ddp(net, world, NULL);
       tn_optimizer *optimizer = tn_adamw(tn_module_parameters(model), NULL);
       tn_zero_shard_optimizer(optimizer, world);

   It is still the same optimizer, so its groups, schedulers and the gradient scaler work as before. Each parameter has
   one owner, which keeps its state, updates it, and sends the result to the others. So a step is a collective call,
   and one that fails aborts the group. */
#ifndef TENSOR_DISTRIBUTED_ZERO_H
#define TENSOR_DISTRIBUTED_ZERO_H

#include <tensor/distributed/join.h>
#include <tensor/optim.h>

/* Every rank calls it, with the same kind of optimizer over equal parameters, and must bring the same gradients to each
   step, as DDP sees to. Groups that are added later are shared out too. L-BFGS is refused. */
TN_API tn_status tn_zero_shard_optimizer(tn_optimizer *optimizer, tn_process_group *group);
/* The rank that owns the parameter at this index of tn_optimizer_parameters, or -1 on failure. */
TN_API int tn_zero_owner(tn_optimizer *optimizer, int64_t index);

/* Every rank calls it. `destination` gets the state dict of a plain optimizer, on the CPU, and the others an empty
   list. tn_optimizer_load_state_dict takes such a list at any world size, and keeps this rank's share.
   tn_optimizer_state_dict gives only that share. Here and in a checkpoint the state travels by tn_send, so no message
   of your own may be under way in the group. */
TN_API tn_list *tn_zero_full_state_dict(tn_optimizer *optimizer, int destination);

/* Makes it a member of a join on its group; use this, and not tn_join_add_optimizer. A rank that has run out goes on
   updating the parameters that it owns, with the gradients, options and skipped steps of a rank that has not. */
TN_API tn_status tn_join_add_zero(tn_join *join, tn_optimizer *optimizer);

#endif
