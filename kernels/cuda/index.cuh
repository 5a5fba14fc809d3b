/* What the files of indexing kernels share. */
#ifndef KERNELS_CUDA_INDEX_CUH
#define KERNELS_CUDA_INDEX_CUH

#include "cuda/indexer.cuh"
#include "math/scatter.h"

namespace tensor_cuda {

/* The range of an op's indices, and where to flag one that is outside it. */
struct Bounds {
    int64_t size;
    BadIndex *flag; /* NULL means that an error has been recorded */
    IndexedOp op;

    DEVICE bool accepts(int64_t index) const {
        return check_index(index, size, flag, op);
    }
};

inline void set_bounds(Bounds &bounds, const tn_kernel_call *call, const char *op, int64_t size) {
    bounds.size = size;
    bounds.flag = bad_index_flag(call->device.index);
    bounds.op = indexed_op(op);
}

/* A thread for each index, and the element of `self` that it names. */
struct Lanes {
    const int64_t *indices;
    int64_t count, stride; /* the stride is along a lane */
    Bounds bounds;
    Indexer<3> indexer; /* over the starts of the lanes, another array, and the indices */

    /* Gives the thread's offsets in `self` and the other array, and whether its index is good. */
    DEVICE bool locate(int64_t &in_self, int64_t &in_other) const {
        auto offsets = indexer.offsets(global_thread());
        int64_t index = indices[offsets.at[2]];
        in_other = offsets.at[1];
        if (!bounds.accepts(index))
            return false;
        in_self = offsets.at[0] + index * stride;
        return true;
    }
};

/* The loop for Lanes, in the order of `guide`. All but `self` have one shape. */
inline tn_loop plan_lanes(const tn_array *self, int64_t dim, const tn_array *index, const tn_array *other,
                          const tn_array *guide) {
    int64_t strides[TN_MAX_DIMS];
    tn_array starts = lane_starts(self, dim, index, strides);
    const tn_array *operands[] = {guide, other, index, &starts};
    tn_loop loop;
    tn_loop_plan(&loop, operands, 4);
    loop.operand_count = 3;
    loop.data[0] = loop.data[3];
    for (int d = 0; d < loop.ndim; d++)
        loop.strides[d][0] = loop.strides[d][3];
    return loop;
}

/* Fills in zeroed Lanes, whose offsets count words of `word` bytes. False means that an error has been recorded. */
inline bool describe_lanes(Lanes &lanes, const tn_kernel_call *call, const tn_loop &loop, int64_t dim, int64_t word) {
    const tn_array *self = call->args[0].array;
    lanes.indices = reinterpret_cast<const int64_t *>(loop.data[2]);
    lanes.count = loop.numel;
    lanes.stride = lane_stride(self, dim) * element_bytes(self) / word;
    lanes.indexer = indexer_of<3>(loop, {{word, word, sizeof(int64_t)}});
    set_bounds(lanes.bounds, call, call->op, lane_size(self, dim));
    return lanes.bounds.flag != nullptr;
}

/* Copies between argument 0 and the other array of a loop from plan_lanes, in the widest words that both allow. */
tn_kernel_result move_by_index(const tn_kernel_call *call, tn_loop loop, int64_t dim, bool writes_self);

/* Fills a contiguous `result` with the slices of argument 0 that a contiguous `index` names. */
tn_kernel_result select_slices(const tn_kernel_call *call, int64_t dim, const tn_array *index, const tn_array *result);

} // namespace tensor_cuda

#endif
