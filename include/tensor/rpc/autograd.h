/* Distributed autograd: gradients that flow back across calls.

       tn_scope step = tn_scope_begin();
       tn_rpc_autograd_begin(rpc);
       tn_tensor *y = tn_rpc_get_tensor(tn_rpc_sync(rpc, "worker1", "layer", TN_RPC_VALUES(x)), 0);
       tn_rpc_backward(rpc, tn_sum(y));
       tn_print(tn_rpc_grad(rpc, x));
       tn_scope_end(step);

   A context holds what one training step records, on every worker that it touches. The current context is a mode, and
   travels with calls: a function runs in its caller's. While one is current and grad mode is on, a tensor that requires
   a gradient keeps its history as an argument, a result, or the fetched value of a reference.

   Each context keeps its own gradients, so any number can train the same parameters at once. A leaf's own gradient is
   left alone. Only tn_rpc_backward crosses calls: tn_backward fails at a tensor that came from one, and to
   tn_autograd_grad the history of such a tensor begins on its arrival. */
#ifndef TENSOR_RPC_AUTOGRAD_H
#define TENSOR_RPC_AUTOGRAD_H

#include <tensor/autograd.h>
#include <tensor/rpc/worker.h>

typedef struct tn_rpc_autograd_context tn_rpc_autograd_context;

/* Makes a context, which is current until the innermost scope ends. When its last handle goes, it ends here at once and
   on the other workers soon after; calls that are still running then record nothing more. */
TN_API tn_rpc_autograd_context *tn_rpc_autograd_begin(tn_rpc *rpc);
/* A mode: makes the context current, as on another thread; or with NULL, none. */
TN_API tn_status tn_rpc_autograd_enter(tn_rpc_autograd_context *context);
/* How many contexts this worker has a part in. Those of a lost worker stay until shutdown. */
TN_API int64_t tn_rpc_autograd_context_count(tn_rpc *rpc);

/* ---- In the current context ---- */

/* tn_backward and tn_backward_with, across workers. They return once every worker is done. Each of the two rounds of
   calls must end within the worker's timeout. Results that the outputs do not use are no obstacle. Each worker runs one
   pass, in which every hook runs once, so a model may be wrapped in DDP.

   A context runs one pass at a time, and adds up their gradients. After one fails, it refuses further passes and the
   steps of tn_rpc_optimizer_step on this worker. */
TN_API tn_status tn_rpc_backward(tn_rpc *rpc, tn_tensor *loss);
TN_API tn_status tn_rpc_backward_with(tn_rpc *rpc, tn_list *outputs, tn_list *grad_outputs,
                                      const tn_backward_options *options);

/* The gradient of one of this worker's leaves; or NULL, with no error, if it has none. */
TN_API tn_tensor *tn_rpc_grad(tn_rpc *rpc, tn_tensor *leaf);
/* All of them. Under tn_set_grad_table, they are what ordinary optimizers and clipping use. */
TN_API tn_grad_table *tn_rpc_grad_table(tn_rpc *rpc);

#endif
