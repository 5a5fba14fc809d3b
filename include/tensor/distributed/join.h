/* Join, for ranks that have different numbers of batches. A rank that has run out goes on answering the collectives of
   the others, until all have run out:

       tn_join *join = tn_join_begin(world, NULL);
       tn_join_add_ddp(join, model);
       tn_join_add_optimizer(join, optimizer);
       for (tn_list *batch; (batch = tn_loader_next(loader)); tn_free(batch))
           train_step(batch);
       tn_join_end(join);

   Each member announces its collectives before it makes them, so members may take turns in any order and at any rate.
   A collective that no member announces, such as an all-reduce of the loss, goes unanswered and fails. */
#ifndef TENSOR_DISTRIBUTED_JOIN_H
#define TENSOR_DISTRIBUTED_JOIN_H

#include <tensor/amp.h>
#include <tensor/distributed/group.h>
#include <tensor/scheduler.h>

typedef struct tn_join tn_join;
typedef struct tn_join_member tn_join_member;

typedef struct tn_join_options {
    size_t size;
    /* The CPU. Announcements travel in tensors on it. Name this rank's GPU if the group has only NCCL; the host then
       waits for the GPU at each one. */
    tn_device device;
    /* false. With true, once one rank has run out every rank gets TN_ERROR_PEER: that one from tn_join_end, and the
       others from their next announcement. The join is then over, and the group can still be used. */
    bool throw_on_early_termination;
    /* true: gradients are averaged over all ranks, and those that have run out count as zeros. With false, they are
       averaged over the ranks that still have inputs. */
    bool divide_by_initial_world_size;
    uint8_t reserved[6];
} tn_join_options;

TN_API void tn_join_options_init(tn_join_options *options, size_t size);
static inline tn_join_options tn_join_defaults(void) {
    tn_join_options options;
    tn_join_options_init(&options, sizeof options);
    return options;
}

/* Every rank passes the same options, and adds the same members in the same order. */
TN_API tn_join *tn_join_begin(tn_process_group *group, const tn_join_options *options);
/* Says that this rank has run out. It returns once all have, and each member has finished. With an error pending it
   aborts the group instead. Either way the join is over, as it is once its last handle is freed. */
TN_API tn_status tn_join_end(tn_join *join);

/* A rank that runs out early misses steps, so its momentum, learning rate and loss scale fall behind, and the replicas
   would drift apart in the next epoch. With these, it loads the state of the last rank when the join ends. They are not
   for state that is sharded. */
TN_API tn_status tn_join_add_optimizer(tn_join *join, tn_optimizer *optimizer);
TN_API tn_status tn_join_add_scheduler(tn_join *join, tn_scheduler *scheduler);
TN_API tn_status tn_join_add_scaler(tn_join *join, tn_scaler *scaler);

/* ---- Members of your own ---- */

/* Each may be NULL. They run inside tn_join_end, in a scope of their own, and fail by recording an error, which aborts
   the group. */
typedef struct tn_join_hooks {
    size_t size; /* sizeof(tn_join_hooks) */
    /* On a rank that has run out, once for each tn_join_notify of this member on the others: makes the collectives that
       they make next. It is PyTorch's main_hook. */
    void (*shadow)(int64_t message, void *data);
    /* On every rank at the end, in the order of the members. `last_rank` is the same on all: the lowest of the ranks
       that ran out last. It is PyTorch's post_hook. */
    void (*finish)(int last_rank, void *data);
} tn_join_hooks;

/* `hooks` is copied. `destroy(data)` is called when the join is over, or at once if this call fails. A member does not
   keep its join alive, so an object may keep the member while `data` keeps the object. */
TN_API tn_join_member *tn_join_add(tn_join *join, const tn_join_hooks *hooks, void *data, tn_destructor destroy);

/* The rest take NULL, or a member whose join is over, as a member of no join. */

/* Announces the member's next collectives. It waits for all ranks, and those that still have inputs must pass the same
   member and message. It does nothing outside a join, or inside tn_join_end, so a hook may call the code that it
   shadows. */
TN_API tn_status tn_join_notify(tn_join_member *member, int64_t message);
/* Whether the member's join is still going. */
TN_API bool tn_join_is_open(tn_join_member *member);
/* Whether this rank of the group still had inputs at the last announcement. Outside a join it gives true. */
TN_API bool tn_join_is_active(tn_join_member *member, int rank);
/* What a sum over the ranks is divided by, as the join's options and last announcement say. Outside a join it gives 0.
 */
TN_API int tn_join_divisor(tn_join_member *member);

#endif
