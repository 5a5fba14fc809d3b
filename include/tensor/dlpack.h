/* Sharing tensors with other libraries through DLPack, without a copy. To look inside the structs, include your own
   <dlpack/dlpack.h>, of any version. Autograd does not see what the other library does.

   On a GPU, `stream` is the cudaStream_t on which the other library works; NULL is CUDA's default stream. The receiving
   side's stream is made to wait for the giving side's, and the host does not wait. Ours is the current stream. When the
   receiver lets go of the memory, the host waits for the device, as in cudaFree, so that the owner may reuse it.
   On the CPU, `stream` is ignored. */
#ifndef TENSOR_DLPACK_H
#define TENSOR_DLPACK_H

#include <tensor/base.h>

struct DLManagedTensorVersioned; /* DLPack 1; in Python, a capsule named "dltensor_versioned" */
struct DLManagedTensor;          /* the legacy struct; a capsule named "dltensor" */

/* The result belongs to no scope, and keeps the memory alive until its deleter is called, once, on any thread. */
TN_API struct DLManagedTensorVersioned *tn_to_dlpack(tn_tensor *tensor, void *stream);
TN_API struct DLManagedTensor *tn_to_dlpack_legacy(tn_tensor *tensor, void *stream);

/* Takes over `managed`: its deleter is called once the last tensor that uses it is gone, or at once if this call fails.
   Memory that is marked read-only, or has a negative stride, is copied, since a tensor here can be neither. */
TN_API tn_tensor *tn_from_dlpack(struct DLManagedTensorVersioned *managed, void *stream);
TN_API tn_tensor *tn_from_dlpack_legacy(struct DLManagedTensor *managed, void *stream);

#endif
