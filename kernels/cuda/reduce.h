/* What the reduction planner (reduce.cu) and its kernels (reduce.cuh) share. */
#ifndef KERNELS_CUDA_REDUCE_H
#define KERNELS_CUDA_REDUCE_H

#include "cuda/group.cuh"
#include "cuda/indexer.cuh"

namespace tensor_cuda {

constexpr int loads_per_round = 4;

/* What the neighbours in a pack are: terms of one result, or one term each of several results. */
enum class Packing : int { none, terms, results };

/* What a reduction may load in packs. Each takes in the one before it, and costs more kernels. Packs of results need
   Values small enough for a thread to hold that many. */
enum class Packs { nothing, float_terms, terms, results };

struct Reduction {
    Elements input;
    Packing packing;
    Groups groups;
    int64_t results;
    int64_t steps; /* the loads that make up a result */
    int64_t splits, steps_per_split;
    Divider blocks_per_split;
    Indexer<2> kept;    /* from a result's number to its first term, and to its place among the results */
    Indexer<1> reduced; /* from a step to its distance from the first term */
};

/* Bit d of `dims` says that dimension d is reduced. There must be at least one result. */
Reduction plan_reduction(const tn_array *input, uint32_t dims, Packs allowed);

inline uint32_t bits_of(const tn_dims *dims) {
    uint32_t bits = 0;
    for (int64_t i = 0; i < dims->count; i++)
        bits |= 1u << dims->at[i];
    return bits;
}

} // namespace tensor_cuda

#endif
