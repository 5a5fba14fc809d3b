/* A distributed optimizer: an ordinary optimizer on each worker that owns some of the parameters, stepped together.

       static tn_optimizer *make_sgd(tn_list *parameters, tn_rpc_values *args, void *data) {
           tn_sgd_options options = tn_sgd_defaults();
           options.lr = tn_rpc_get_float(args, 0);
           return tn_sgd(parameters, &options);
       }

       tn_rpc_register_optimizer(rpc, "sgd", make_sgd, NULL, NULL);   // on every owner
       tn_rpc_optimizer *optimizer = tn_rpc_optimizer_new("sgd", references, 2, TN_RPC_VALUES(tn_float(0.05))); */
#ifndef TENSOR_RPC_OPTIMIZER_H
#define TENSOR_RPC_OPTIMIZER_H

#include <tensor/optim.h>
#include <tensor/rpc/rref.h>

typedef struct tn_rpc_optimizer tn_rpc_optimizer;

/* It runs as a registered function does, and fails by recording an error. */
typedef tn_optimizer *(*tn_rpc_optimizer_maker)(tn_list *parameters, tn_rpc_values *args, void *data);

/* Like tn_rpc_register, with which it shares its names. */
TN_API tn_status tn_rpc_register_optimizer(tn_rpc *rpc, const char *name, tn_rpc_optimizer_maker make, void *data,
                                           tn_destructor destroy);

/* The values of the references are tensors, lists of them, or modules, which stand for their parameters. On each owner,
   the maker of that name gets `args` and all the parameters there, each once. It returns when they have all run. */
TN_API tn_rpc_optimizer *tn_rpc_optimizer_new(const char *maker, tn_rref *const *parameters, int64_t count,
                                              tn_rpc_values *args);

/* Steps on every owner, with the gradients of the current autograd context, and waits. Nothing needs zeroing, since the
   next context starts empty. If one owner fails, the others may have stepped.

   A worker takes one step at a time, whichever optimizer asks. It does not hold back forward passes meanwhile, so
   trainers that share parameters must keep their steps apart from each other's passes. */
TN_API tn_status tn_rpc_optimizer_step(tn_rpc_optimizer *optimizer);

/* tn_optimizer_set_option, for every group on every owner. */
TN_API tn_status tn_rpc_optimizer_set_option(tn_rpc_optimizer *optimizer, const char *name, double value);

/* A copy of the owners' state dicts, with each name after its owner's and a slash: "worker1/state.0.exp_avg". */
TN_API tn_list *tn_rpc_optimizer_state_dict(tn_rpc_optimizer *optimizer);
/* Gives each owner its part of such a list. One that refuses its part keeps the state that it had. */
TN_API tn_status tn_rpc_optimizer_load_state_dict(tn_rpc_optimizer *optimizer, tn_list *state);

#endif
