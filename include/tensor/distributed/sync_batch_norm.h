/* Synchronised batch norm: in training, the statistics are those of all ranks' batches together.

   Batches may differ in size, and may be empty, but every rank must run each layer, forward and backward. In eval mode
   a layer does not communicate. The host waits for a GPU only on a rank that has fewer than two values for a channel.
   A backward pass with create_graph is an error. */
#ifndef TENSOR_DISTRIBUTED_SYNC_BATCH_NORM_H
#define TENSOR_DISTRIBUTED_SYNC_BATCH_NORM_H

#include <tensor/distributed/group.h>
#include <tensor/nn.h>

/* Synchronises every batch norm of the tree over `group`, in place; `module` may be a single layer. Each stays the same
   module, with its state dict, settings and hooks, and its clones are synchronised too. A NULL group undoes it. */
TN_API tn_status tn_convert_sync_batchnorm(tn_module *module, tn_process_group *group);
TN_API bool tn_nn_is_sync_batch_norm(tn_module *module);

/* tn_batch_norm_with in training, over the group. Running statistics may be NULL, and come out the same on all ranks.
   The gradients of `weight` and `bias` are this rank's share, for DDP to average. */
TN_API tn_tensor *tn_sync_batch_norm(tn_tensor *input, tn_tensor *running_mean, tn_tensor *running_var,
                                     tn_tensor *weight, tn_tensor *bias, double momentum, double eps,
                                     tn_process_group *group);

#endif
