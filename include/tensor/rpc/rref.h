/* Remote references: handles to values that live on one worker, their owner.

   A reference can be an argument or a result of any call. The owner frees the value once every handle to it has gone,
   on every worker. To use the value where it is, pass the reference to a function on its owner, which calls
   tn_rref_local_value. What a lost worker held, and values that refer to each other, stay until shutdown. */
#ifndef TENSOR_RPC_RREF_H
#define TENSOR_RPC_RREF_H

#include <tensor/rpc/calls.h>

/* A reference to values that this worker has, and will own. */
TN_API tn_rref *tn_rref_new(tn_rpc *rpc, tn_rpc_values *value);

/* The worker that holds this reference, by a handle that does not keep it running. */
TN_API tn_rpc *tn_rref_rpc(tn_rref *rref);
/* The owner's name, which lasts as long as the reference. */
TN_API const char *tn_rref_owner(tn_rref *rref);
TN_API bool tn_rref_is_owner(tn_rref *rref);
/* The same on every worker for references to one value, and different for any two values of a job. */
TN_API int64_t tn_rref_id(tn_rref *rref);

/* On the owner: the value itself. It waits for it to be made, for at most the worker's timeout. */
TN_API tn_rpc_values *tn_rref_local_value(tn_rref *rref);
/* A copy of the value; or on its owner, the value itself. */
TN_API tn_rpc_values *tn_rref_to_here(tn_rref *rref);
/* The same as a future. This and the next fail at the deadline, on the owner too. */
TN_API tn_future *tn_rref_to_here_async(tn_rref *rref, const tn_rpc_call_options *options);
/* A future with no values that completes once the value is made, or fails as its function did. */
TN_API tn_future *tn_rref_ready(tn_rref *rref, const tn_rpc_call_options *options);

#endif
