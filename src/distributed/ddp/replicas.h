/* Making ranks agree: on bytes, on tensors and on what their models are. */
#ifndef DISTRIBUTED_DDP_REPLICAS_H
#define DISTRIBUTED_DDP_REPLICAS_H

#include "distributed/support.h"

#include <tensor/distributed/ddp.h>

/* Bytes on the heap, with a zero after the last. */
struct bytes {
    char *at;
    size_t size;
};

/* The stream writes to `bytes`, which the caller frees whatever happens. Closing takes NULL. */
FILE *bytes_open(struct bytes *bytes);
bool bytes_close(FILE *stream);

/* A copy of the bytes of `source`, which travel in tensors on `device`; or none, with an error. */
struct bytes broadcast_bytes(struct bytes own, int source, tn_device device, tn_process_group *group);
/* Small tensors travel together. */
tn_status broadcast_tensors(tn_list *tensors, int source, tn_process_group *group);
/* The same for buffers that a tape may still hold, such as a mask: the writes do not count against their versions. */
tn_status broadcast_buffers(tn_module *module, int source, tn_process_group *group);

/* Gives every rank the same error, and leaves the group usable, if any rank's options or model are not rank 0's. */
tn_status check_same_model(tn_module *module, const tn_ddp_options *options, tn_device device, tn_process_group *group);

/* The dtype in which to add up a tensor's values. */
static inline tn_dtype working_dtype(tn_tensor *tensor) {
    return tn_promote_types(tn_tensor_dtype(tensor), TN_FLOAT32);
}

#endif
