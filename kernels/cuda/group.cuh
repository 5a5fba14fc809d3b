/* Groups of threads within a block that work on one result, and how they combine what they found. */
#ifndef KERNELS_CUDA_GROUP_CUH
#define KERNELS_CUDA_GROUP_CUH

#include "cuda/element.cuh"

#include <cstring>

namespace tensor_cuda {

constexpr int max_block_threads = 1024;

/* A block is cut into groups of `lanes` threads that are `spacing` apart. All are powers of two. A spacing of 1 puts
   a group's lanes side by side, to read along a row; the largest puts the groups side by side, to read across rows. */
struct Groups {
    int threads, lanes, spacing;

    __host__ __device__ int per_block() const {
        return threads / lanes;
    }

    DEVICE int lane() const {
        return static_cast<int>(threadIdx.x / static_cast<unsigned>(spacing)) & (lanes - 1);
    }

    /* The number of this thread's group, if its block is number `block`. */
    DEVICE int64_t group(int64_t block) const {
        unsigned within = spacing == 1 ? threadIdx.x / static_cast<unsigned>(lanes) : threadIdx.x & (spacing - 1u);
        return block * per_block() + within;
    }
};

/* These two give a group the lanes that are wanted, rounded up, as far as a block has room. */
inline Groups groups_along(int64_t wanted_lanes) {
    int lanes = power_of_two_above(wanted_lanes, max_block_threads);
    return {std::max(lanes, block_threads), lanes, 1};
}

inline Groups groups_across(int64_t wanted_lanes, int64_t side_by_side) {
    int least_groups = power_of_two_above(side_by_side, warp_threads);
    int lanes = power_of_two_above(wanted_lanes, max_block_threads / least_groups);
    int threads = std::max(lanes * least_groups, block_threads);
    return {threads, lanes, threads / lanes};
}

/* For combining over a whole block. */
static DEVICE Groups one_group() {
    return {static_cast<int>(blockDim.x), static_cast<int>(blockDim.x), 1};
}

template <class Value>
static DEVICE Value shuffle_xor(Value value, int distance) {
    unsigned words[sizeof(Value) / sizeof(unsigned)];
    static_assert(sizeof words == sizeof value, "a value is made of whole words");
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (unsigned &word : words)
        word = __shfl_xor_sync(0xffffffffu, word, distance);
    memcpy(&value, words, sizeof value);
    return value;
}

/* Combines the values of each group, in an order that the layout alone decides, for the lanes that want the result.
   All threads of the block must call it. Lanes of one warp meet by shuffles, and warps in shared memory. */
template <class Value, class Combine>
static DEVICE Value combine_group(Groups groups, Value value, Combine combine, bool wanted = true) {
    __shared__ Value exchanged[max_block_threads];
    int span = groups.lanes * groups.spacing, distance = groups.spacing;
    for (; distance < span && distance < warp_threads; distance *= 2)
        value = combine(value, shuffle_xor(value, distance));
    if (distance >= span)
        return value;
    exchanged[threadIdx.x] = value;
    __syncthreads();
    int first = static_cast<int>(threadIdx.x) & ~(span - distance);
    value = exchanged[first];
    for (int other = distance; wanted && other < span; other += distance)
        value = combine(value, exchanged[first + other]);
    __syncthreads();
    return value;
}

template <class C>
static DEVICE C sum_group(Groups groups, C value) {
    return combine_group(groups, value, [](C a, C b) { return a + b; });
}

} // namespace tensor_cuda

#endif
