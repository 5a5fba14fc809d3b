/* libtensor_rpc: calling functions in other processes. Link with -ltensor_rpc -ltensor_distributed -ltensor.

       static tn_rpc_values *add(tn_rpc *rpc, tn_rpc_values *args, void *data) {
           return TN_RPC_VALUES(tn_add(tn_rpc_get_tensor(args, 0), tn_rpc_get_tensor(args, 1)));
       }

       tn_rpc *rpc = tn_rpc_new(NULL);
       tn_rpc_register(rpc, "add", add, NULL, NULL);
       tn_rpc_start(rpc, NULL);
       if (tn_rpc_rank(rpc) == 0)
           tn_print(tn_rpc_get_tensor(tn_rpc_sync(rpc, "worker1", "add", TN_RPC_VALUES(x, tn_int(3))), 0));
       tn_rpc_shutdown(rpc); */
#ifndef TENSOR_RPC_H
#define TENSOR_RPC_H

#include <tensor.h>
#include <tensor/rpc/autograd.h>
#include <tensor/rpc/calls.h>
#include <tensor/rpc/future.h>
#include <tensor/rpc/optimizer.h>
#include <tensor/rpc/pipeline.h>
#include <tensor/rpc/remote_module.h>
#include <tensor/rpc/rref.h>
#include <tensor/rpc/values.h>
#include <tensor/rpc/worker.h>

#endif
