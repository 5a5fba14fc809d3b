/* The parts of attention that lie in different files. */
#ifndef KERNELS_CUDA_ATTENTION_H
#define KERNELS_CUDA_ATTENTION_H

#include "cuda/device.h"
#include "math/attention.h"

#include <array>

namespace tensor_cuda {

/* ---- attention_backward.cu ---- */

tn_kernel_result attention_backward(const tn_kernel_call *call);
tn_kernel_result attention_mask_backward(const tn_kernel_call *call);

/* ---- attention_cudnn.cu. These decline what cuDNN is not to run. ---- */

tn_kernel_result attention_by_cudnn(const tn_kernel_call *call);
tn_kernel_result attention_backward_by_cudnn(const tn_kernel_call *call);

/* ---- attention_graph.cpp ---- */

constexpr int graph_alignment = 16; /* of each array and of its rows, in bytes */

/* [batch, heads, rows, columns] */
using GraphDims = std::array<int64_t, 4>;

struct GraphArray {
    void *data; /* NULL if the graph has no such array */
    tn_dtype dtype;
    GraphDims shape, strides;

    /* The elements that it reaches over, gaps included. */
    int64_t span() const {
        return std::max({shape[0] * strides[0], shape[1] * strides[1], shape[2] * strides[2], shape[3] * strides[3]});
    }
};

/* The backward pass is the one that has a `grad`. `log_sums` holds log(sum(exp(score))) of each row. */
struct AttentionGraph {
    enum Role {
        query,
        key,
        value,
        bias,
        output,
        log_sums,
        grad,
        query_grad,
        key_grad,
        value_grad,
        deltas, /* this and the next are float32 scratch memory */
        query_sums,
        roles
    };
    GraphArray arrays[roles];
    float scale;
    bool causal;
};

/* Whether the installed cuDNN is one that gets attention right. */
bool has_attention_graphs();
tn_kernel_result run_attention_graph(const tn_kernel_call *call, const AttentionGraph &attention);

inline GraphDims dense_strides(const GraphDims &shape) {
    return {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1};
}

} // namespace tensor_cuda

#endif
