/* cuDNN's handle, and its graph API: descriptors, the search for a graph's plan, and running it. */
#ifndef KERNELS_CUDA_CUDNN_GRAPH_H
#define KERNELS_CUDA_CUDNN_GRAPH_H

#include "cuda/device.h"

#include <cudnn.h>
#include <functional>
#include <memory>
#include <vector>

namespace tensor_cuda {

/* Calls `work` with the device's one handle, which is set to the call's stream and is the caller's meanwhile. */
tn_kernel_result with_cudnn(const tn_kernel_call *call, const std::function<tn_kernel_result(cudnnHandle_t)> &work);
/* Records any status but success as an error. */
tn_kernel_result cudnn_result(const tn_kernel_call *call, cudnnStatus_t status);

/* For a real dtype. */
inline cudnnDataType_t cudnn_type(tn_dtype dtype) {
    return dtype == TN_FLOAT32    ? CUDNN_DATA_FLOAT
           : dtype == TN_BFLOAT16 ? CUDNN_DATA_BFLOAT16
           : dtype == TN_FLOAT16  ? CUDNN_DATA_HALF
                                  : CUDNN_DATA_DOUBLE;
}

/* A counted descriptor that keeps alive those it was given, since cuDNN does not promise to copy them.
   The first failure sticks, and passes to any descriptor that is given this one. */
class Descriptor {
  public:
    explicit Descriptor(cudnnBackendDescriptorType_t kind);

    Descriptor &set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                    const void *values);
    Descriptor &set(cudnnBackendAttributeName_t name, std::initializer_list<int64_t> values);
    Descriptor &set(cudnnBackendAttributeName_t name, const Descriptor &child);
    Descriptor &set(cudnnBackendAttributeName_t name, const std::vector<Descriptor> &children);
    Descriptor &keep(const Descriptor &other);
    Descriptor &finalize();

    cudnnStatus_t status() const;
    cudnnBackendDescriptor_t get() const;

  private:
    struct State;
    std::shared_ptr<State> state_;
};

/* A graph's operations, each after those whose results it reads. */
struct Operations {
    Operations() = default;
    Operations(const Descriptor &only) : list{only} {
    }

    std::vector<Descriptor> list;
};

/* One run of a graph. Its tensors in memory have the ids 1, 2 and so on, in the order of `arrays`. */
struct GraphRun {
    std::vector<int64_t> key; /* tells the graph from every other */
    std::vector<const tn_array *> arrays;
    bool tensor_cores;                    /* whether they may be used, which for float32 means TF32 */
    std::function<Operations()> describe; /* called only when the key is new */
    bool is_convolution = true;           /* the benchmark setting applies only to those */
};

/* The alignment to state in a tensor's descriptor, and so in the key. */
inline int64_t cudnn_alignment(const tn_array *array) {
    return alignment_of(array->data, 16);
}

/* Finds or makes the graph's plan, under the benchmark and deterministic settings, and queues it on the call's stream.
   Declines if cuDNN has none. Timing runs the graph several times, so its results must not be among its inputs. */
tn_kernel_result run_graph(const tn_kernel_call *call, GraphRun run);

} // namespace tensor_cuda

#endif
