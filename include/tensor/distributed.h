/* libtensor_distributed: training in several processes. Link with -ltensor_distributed -ltensor.

   To write a back end for collectives, also include <tensor/distributed/backend.h>. */
#ifndef TENSOR_DISTRIBUTED_H
#define TENSOR_DISTRIBUTED_H

#include <tensor.h>
#include <tensor/distributed/group.h>
#include <tensor/distributed/store.h>

#endif
