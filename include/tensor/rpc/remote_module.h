/* Remote modules: a local module that stands for one on another worker.

       tn_module *table = tn_remote_module(tn_rpc_remote(rpc, "server", "make_table", NULL));
       tn_module *model = TN_SEQUENTIAL(table, tn_nn_linear(16, 8, true));

   Running it is a call, in the caller's grad mode and autograd context. If the real module is on a GPU, the inputs are
   moved there. The stand-in has no parameters, so DDP and state dicts pass over it, and it cannot be cloned. Give its
   reference to a distributed optimizer, or to another worker, which can make a stand-in of its own.

   The stand-in starts in the real module's training mode, and each call puts the real module in the stand-in's. So
   callers that run one module at the same time must agree on that. */
#ifndef TENSOR_RPC_REMOTE_MODULE_H
#define TENSOR_RPC_REMOTE_MODULE_H

#include <tensor/nn.h>
#include <tensor/rpc/rref.h>

/* The reference's first value is a module. It waits for that to be made. */
TN_API tn_module *tn_remote_module(tn_rref *module);
TN_API tn_rref *tn_remote_module_rref(tn_module *remote);

/* The future's one value is the list of outputs. Unlike tn_module_forward, it runs no hooks of the stand-in. */
TN_API tn_future *tn_remote_module_forward_async(tn_module *remote, tn_list *inputs,
                                                 const tn_rpc_call_options *options);

/* A copy of the real module's state dict, taken between the steps of distributed optimizers. */
TN_API tn_list *tn_remote_module_state_dict(tn_module *remote);
TN_API tn_status tn_remote_module_load_state_dict(tn_module *remote, tn_list *state);

#endif
