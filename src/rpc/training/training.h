/* What remote modules, distributed optimizers and pipelines share. */
#ifndef RPC_TRAINING_TRAINING_H
#define RPC_TRAINING_TRAINING_H

#include "rpc/extension.h"

/* ---- owner.c: on the worker that has the module ---- */

void training_install(tn_rpc *rpc);
/* The first value of the reference among the arguments. */
void *owned_value(tn_rpc_values *args, int64_t index);
/* That, as a module that is put in the training mode that the next argument names. */
tn_module *owned_module(tn_rpc *rpc, tn_rpc_values *args, int64_t index);
/* The tensors, moved to the module's device if that is not the CPU. */
tn_list *beside_module(tn_module *module, tn_list *tensors);

/* ---- remote_module.c ---- */

/* Appends the two arguments that owned_module reads. */
void append_module(tn_rpc_values *args, tn_module *remote);
/* Waits until the values of all the references are made. */
void references_wait(tn_rref *const *references, int64_t count, const tn_rpc_call_options *options);

#endif
