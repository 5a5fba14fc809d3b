/* libtensor_distributed: training in several processes. Link with -ltensor_distributed -ltensor.

   To write a back end for collectives, also include <tensor/distributed/backend.h>. */
#ifndef TENSOR_DISTRIBUTED_H
#define TENSOR_DISTRIBUTED_H

#include <tensor.h>
#include <tensor/distributed/comm_hooks.h>
#include <tensor/distributed/ddp.h>
#include <tensor/distributed/fsdp.h>
#include <tensor/distributed/group.h>
#include <tensor/distributed/join.h>
#include <tensor/distributed/resume.h>
#include <tensor/distributed/store.h>
#include <tensor/distributed/sync_batch_norm.h>
#include <tensor/distributed/zero.h>

#endif
