/* What sorting and selection share. Both work on entries: numbers that hold an element's key, and below it its position
   in the line. No two entries of a line are equal, so their order is the stable order of the elements. */
#ifndef KERNELS_CUDA_ORDER_CUH
#define KERNELS_CUDA_ORDER_CUH

#include "cuda/indexer.cuh"
#include "math/order.h"

namespace tensor_cuda {

using Tally = unsigned long long; /* as the atomics spell it */

/* Queues the setting of every byte of `count` items. False means that an error has been recorded. */
template <class T>
bool fill_bytes(const tn_kernel_call *call, T *items, int64_t count, int byte) {
    size_t bytes = static_cast<size_t>(count) * sizeof(T);
    return check(cudaMemsetAsync(items, byte, bytes, stream_of(call)), call->op) == TN_OK;
}

/* An entry is a uint64_t if it fits one. */
using WideEntry = unsigned __int128;

/* The lines of an array, and where the wanted part of each sorted line goes. */
struct Ordering {
    const void *source;
    order_format format;
    int64_t lines, length;
    int position_bits;
    Indexer<2> starts; /* of the lines, in the source and in the results */
    int64_t source_stride, result_stride;

    void *values; /* may be NULL */
    int64_t *indices;
    const int64_t *ranks; /* the one rank that is wanted of each line; if NULL, the first `wanted` are */
    int64_t wanted;

    __host__ __device__ int entry_bits() const {
        return 8 * static_cast<int>(format.bytes) + position_bits;
    }

    DEVICE uint64_t bits_at(int64_t start, int64_t position) const {
        return order_load(source, start + position * source_stride, format.bytes);
    }

    template <class Entry>
    DEVICE Entry entry(int64_t start, int64_t position) const {
        return Entry{order_key(bits_at(start, position), format)} << position_bits | static_cast<uint64_t>(position);
    }

    DEVICE int64_t first_rank(int64_t line) const {
        return ranks ? order_clamp_rank(ranks[line], length) : 0;
    }
};

/* For each line, `length` entries among which are the wanted ones. The rest of the room holds entries of all ones. */
template <class Entry>
struct Candidates {
    const Entry *entries;
    int64_t length;
    const int64_t *ranks; /* among these, for an ordering that has ranks */
};

/* Narrows long lines down by radix selection, in select.cu. False means that an error has been recorded. */
template <class Entry>
bool select_candidates(const tn_kernel_call *call, const Ordering &ordering, Candidates<Entry> *candidates);

/* In search.cu. */
tn_status register_searching();

} // namespace tensor_cuda

#endif
