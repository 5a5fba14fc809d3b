/* The kernels behind every reduction.

   A group of threads shares each result. Where the input's nearest neighbours belong to one result, the group's lanes
   lie side by side; otherwise the groups do. If there are too few results to fill the device, or a thread's sum would
   grow long enough to drift, the terms are split among blocks and a second kernel combines their partial results.
   Nothing is atomic, so the bits are the same on every run.

   A reduction is a struct with the types Input and Value, the constant `packs`, and these members:
     identity()                the Value of no terms
     term(input, position)     the Value of one term
     combine(a, b)             commutative and associative
     finish(offset, value)     stores a result */
#ifndef KERNELS_CUDA_REDUCE_CUH
#define KERNELS_CUDA_REDUCE_CUH

#include "cuda/group.cuh"
#include "cuda/reduce.h"

namespace tensor_cuda {

/* The values of the results that one group works on. */
template <class Value, int COUNT>
struct Values {
    Value at[COUNT];
};

template <class Op, int COUNT>
static DEVICE auto combine_each(const Op &op, Values<typename Op::Value, COUNT> a,
                                const Values<typename Op::Value, COUNT> &b) {
#pragma unroll
    for (int e = 0; e < COUNT; e++)
        a.at[e] = op.combine(a.at[e], b.at[e]);
    return a;
}

/* Single elements may have any dtype. A pack's is T. */
template <class T, int WIDTH>
static DEVICE Pack<T, WIDTH> load_terms(Elements input, int64_t offset) {
    if constexpr (WIDTH == 1)
        return {{input.load<T>(offset)}};
    else
        return load_pack<WIDTH>(static_cast<const T *>(input.data) + offset);
}

/* One round of a thread's work: all its loads first, and then their values, combined. A pack holds either one term
   for each of COUNT results, or WIDTH terms of one. */
template <class Op, class T, int WIDTH, int COUNT>
static DEVICE auto reduce_round(const Op &op, const Reduction &plan, int64_t start, int64_t first, int64_t end) {
    Pack<T, WIDTH> packs[loads_per_round];
#pragma unroll
    for (int i = 0; i < loads_per_round; i++)
        if (first + i * plan.groups.lanes < end)
            packs[i] =
                load_terms<T, WIDTH>(plan.input, start + plan.reduced.offsets(first + i * plan.groups.lanes).at[0]);
    Values<typename Op::Value, COUNT> values;
#pragma unroll
    for (int e = 0; e < COUNT; e++)
        values.at[e] = op.identity();
#pragma unroll
    for (int i = 0; i < loads_per_round; i++) {
        int64_t step = first + i * plan.groups.lanes;
#pragma unroll
        for (int e = 0; e < WIDTH; e++)
            if (step < end)
                values.at[e % COUNT] = op.combine(values.at[e % COUNT],
                                                  op.term(widen(packs[i].at[e]), COUNT == 1 ? step * WIDTH + e : step));
    }
    return values;
}

template <class Op, class T, int WIDTH, int COUNT>
static __global__ void __launch_bounds__(max_block_threads)
    reduce_terms(EarlyStart start, const Op op, const Reduction plan, typename Op::Value *partials) {
    await_predecessor(start);
    int64_t split = blockIdx.x, group = plan.groups.group(plan.blocks_per_split.peel(split));
    bool live = group * COUNT < plan.results;
    auto place = plan.kept.offsets(live ? group * COUNT : 0);
    int64_t begin = split * plan.steps_per_split, limit = begin + plan.steps_per_split;
    int64_t end = !live ? 0 : limit < plan.steps ? limit : plan.steps;

    Values<typename Op::Value, COUNT> values;
#pragma unroll
    for (int e = 0; e < COUNT; e++)
        values.at[e] = op.identity();
    for (int64_t first = begin + plan.groups.lane(); first < end; first += loads_per_round * plan.groups.lanes)
        values = combine_each(op, values, reduce_round<Op, T, WIDTH, COUNT>(op, plan, place.at[0], first, end));

    bool leader = live && plan.groups.lane() == 0;
    values = combine_group(
        plan.groups, values, [&](const auto &a, const auto &b) { return combine_each(op, a, b); }, leader);
#pragma unroll
    for (int e = 0; e < COUNT; e++) {
        int64_t offset = place.at[1] + e * plan.kept.dims[0].strides[1];
        if (leader && partials)
            partials[offset * plan.splits + split] = values.at[e];
        else if (leader)
            op.finish(offset, values.at[e]);
    }
}

template <class Op>
static __global__ void __launch_bounds__(max_block_threads)
    reduce_partials(EarlyStart start, const Op op, Groups groups, const typename Op::Value *partials, int64_t results,
                    int64_t splits) {
    await_predecessor(start);
    int64_t result = groups.group(blockIdx.x);
    typename Op::Value value = op.identity();
#pragma unroll 4
    for (int64_t split = groups.lane(); result < results && split < splits; split += groups.lanes)
        value = op.combine(value, partials[result * splits + split]);
    bool leader = result < results && groups.lane() == 0;
    value = combine_group(
        groups, value, [&](const auto &a, const auto &b) { return op.combine(a, b); }, leader);
    if (leader)
        op.finish(result, value);
}

template <class Op>
auto reduction_kernel(const Reduction &plan) {
    constexpr bool narrow = std::is_same_v<typename Op::Input, float>;
    if constexpr (narrow && Op::packs == Packs::float_terms) {
        if (plan.packing != Packing::none)
            return reduce_terms<Op, float, pack_width<float>, 1>;
    } else if constexpr (narrow && Op::packs != Packs::nothing) {
        auto packed = [&](auto zero) {
            using T = decltype(zero);
            if constexpr (Op::packs == Packs::results)
                if (plan.packing == Packing::results)
                    return reduce_terms<Op, T, pack_width<T>, pack_width<T>>;
            return reduce_terms<Op, T, pack_width<T>, 1>;
        };
        if (plan.packing != Packing::none)
            return with_narrow_real(plan.input.dtype, packed);
    }
    return reduce_terms<Op, typename Op::Input, 1, 1>;
}

/* Reduces `input` over the dimensions whose bits are set. */
template <class Op>
tn_kernel_result reduce(const tn_kernel_call *call, const Op &op, const tn_array *input, uint32_t dims) {
    Reduction plan = plan_reduction(input, dims, Op::packs);
    typename Op::Value *partials = nullptr;
    if (plan.splits > 1 && !(partials = scratch<typename Op::Value>(call, plan.results * plan.splits)))
        return TN_KERNEL_FAILED;
    tn_kernel_result outcome = launch(call, reduction_kernel<Op>(plan), plan.blocks_per_split.divisor * plan.splits,
                                      plan.groups.threads, op, plan, partials);
    if (outcome != TN_KERNEL_DONE || !partials)
        return outcome;
    Groups groups = groups_along(divide_up(plan.splits, loads_per_round));
    return launch(call, reduce_partials<Op>, divide_up(plan.results, groups.per_block()), groups.threads, op, groups,
                  partials, plan.results, plan.splits);
}

} // namespace tensor_cuda

#endif
