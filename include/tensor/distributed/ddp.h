/* Distributed data parallel: every rank trains a replica of the model on its own batches, and each backward pass leaves
   all of them the average gradient.

       tn_module *model = tn_ddp(net, world, NULL);
       tn_backward(tn_cross_entropy(tn_forward(model, x), y, TN_REDUCE_MEAN));
       tn_optimizer_step(optimizer);

   tn_distributed_sampler, in <tensor/data.h>, gives each rank its share of a dataset.

   Gradients are averaged in buckets, while the pass goes on. At its end, each gradient is a view of its bucket, and all
   ranks have the buffers of rank 0. Only backward passes communicate, so one rank may evaluate alone. tn_autograd_grad
   gives this rank's own gradients. A step that fails aborts the group, so that the other ranks do not wait. */
#ifndef TENSOR_DISTRIBUTED_DDP_H
#define TENSOR_DISTRIBUTED_DDP_H

#include <tensor/distributed/join.h>
#include <tensor/nn.h>

typedef struct tn_ddp_options {
    size_t size;
    double bucket_cap_mb;        /* 25; a bucket is closed once it holds this many MiB, and the first at 1 MiB */
    bool broadcast_buffers;      /* true; with false, each rank keeps its own buffers, from the start */
    bool find_unused_parameters; /* false: it is an error if a parameter that requires a gradient gets none. With true,
                                    it counts as zeros, and one that no rank used keeps the gradient that it had. A rank
                                    that left one out waits for its GPU, to learn whether the others did. */
    bool init_sync;              /* true: every rank starts with the parameters and buffers of rank 0 */
    uint8_t reserved[5];
} tn_ddp_options;

TN_API void tn_ddp_options_init(tn_ddp_options *options, size_t size);
static inline tn_ddp_options tn_ddp_defaults(void) {
    tn_ddp_options options;
    tn_ddp_options_init(&options, sizeof options);
    return options;
}

/* A module that runs `module`, its one child, which is named "module" as in PyTorch. Every rank of the group calls it.
   If their options or models differ, all get TN_ERROR_PEER, which names the first difference.

   Between steps, all ranks alike may freeze, thaw, move or convert parameters; adding or replacing one is an error. The
   wrapper cannot be cloned, and one thread at a time may train it. The tape keeps it alive, so detach any result that
   the module keeps. */
TN_API tn_module *tn_ddp(tn_module *module, tn_process_group *group, const tn_ddp_options *options);
/* The module inside. Save that one, for a checkpoint that a plain model can load. */
TN_API tn_module *tn_ddp_module(tn_module *ddp);

/* With false, as under PyTorch's no_sync, the forward passes that follow have backward passes that only accumulate on
   this rank. The next one that is synchronised averages all that has accumulated. */
TN_API tn_status tn_ddp_set_gradient_sync(tn_module *ddp, bool sync);

/* Makes it a member of a join on its group. A rank that has run out contributes zeros and receives the average, and at
   the end all ranks take the parameters and buffers of the last. A model with synchronised batch norms, or one that
   shares a backward pass with another wrapped model, needs the join's throw_on_early_termination. */
TN_API tn_status tn_join_add_ddp(tn_join *join, tn_module *ddp);

/* Gives the parameters and buffers of `source` to every rank, whose modules must have the same shapes and dtypes. */
TN_API tn_status tn_broadcast_module(tn_module *module, int source, tn_process_group *group);

#endif
