/* The two pointwise kernels. The pointwise_TYPE.cu files make them for one type each, so that they compile at once. */
#ifndef KERNELS_CUDA_POINTWISE_CUH
#define KERNELS_CUDA_POINTWISE_CUH

#include "cuda/pointwise_formulas.cuh"

namespace tensor_cuda {

template <class C>
static DEVICE C value_of(const Number &number) {
    if constexpr (std::is_same_v<C, float>)
        return number.single;
    else if constexpr (std::is_same_v<C, double>)
        return number.real;
    else if constexpr (std::is_same_v<C, int64_t>)
        return number.integer;
    else
        return number.complex;
}

/* Only the kernels that may run a comparison or a test hold the code to store its bools. */
template <class Op>
constexpr bool can_store_masks = Op::arity == 2 || std::is_same_v<Op, op_any>;

/* Reads an operand's share of pack number `pack`, or of one element of the tail if WIDTH is 1. A dense pack is not
   touched here, so the loads of all operands are in flight together. */
template <class T, int WIDTH>
static DEVICE Pack<T, WIDTH> fetch(const PackedOperand &operand, uint32_t pack, int64_t first) {
    const T *data = static_cast<const T *>(operand.data);
    Pack<T, WIDTH> values = {};
    if (operand.source == Source::dense) {
        values = load_pack<WIDTH>(data + first);
    } else if (operand.source == Source::mask) {
        auto mask = load_pack<WIDTH>(static_cast<const uint8_t *>(operand.data) + first);
#pragma unroll
        for (int e = 0; e < WIDTH; e++)
            values.at[e] = convert<T>(mask.at[e]);
    } else if (operand.source != Source::number) {
        uint32_t outer = operand.inner.divide_small(pack);
        int64_t place = outer - operand.count.divide_small(outer) * static_cast<uint32_t>(operand.count.divisor);
        if (operand.source == Source::cycled)
            return load_pack<WIDTH>(data + place * WIDTH);
        T value = data[place];
#pragma unroll
        for (int e = 0; e < WIDTH; e++)
            values.at[e] = value;
    }
    return values;
}

template <class Op, class T, int WIDTH>
static DEVICE void finish_pack(const PackedLoop &loop, const Pack<T, WIDTH> (&inputs)[Op::arity], int64_t first) {
    using C = Compute<T>;
    Pack<T, WIDTH> values;
    Pack<bool, WIDTH> mask;
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
        C x[Op::arity];
#pragma unroll
        for (int k = 0; k < Op::arity; k++)
            x[k] = loop.operands[k].source == Source::number ? value_of<C>(loop.operands[k].number)
                                                             : widen(inputs[k].at[e]);
        C y = Op::apply(loop.formula, x);
        values.at[e] = convert<T>(y);
        mask.at[e] = y != 0;
    }
    if (can_store_masks<Op> && loop.result_is_mask)
        store_pack(static_cast<bool *>(loop.result) + first, mask);
    else
        store_pack(static_cast<T *>(loop.result) + first, values);
}

/* Loads COUNT packs a block apart, and then computes them. `skip` elements are added to each pack's position. */
template <class Op, class T, int WIDTH, int COUNT>
static DEVICE void run_packs(const PackedLoop &loop, uint32_t start, uint32_t end, int skip) {
    Pack<T, WIDTH> inputs[COUNT][Op::arity];
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        uint32_t pack = start + i * block_threads;
#pragma unroll
        for (int k = 0; k < Op::arity; k++)
            if (pack < end)
                inputs[i][k] = fetch<T, WIDTH>(loop.operands[k], pack, int64_t{pack} * pack_width<T> + skip);
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        uint32_t pack = start + i * block_threads;
        if (pack < end)
            finish_pack<Op>(loop, inputs[i], int64_t{pack} * pack_width<T> + skip);
    }
}

template <class Op, class T>
static __global__ void __launch_bounds__(block_threads) pointwise_packed(EarlyStart start, const PackedLoop loop) {
    await_predecessor(start);
    constexpr int count = packs_per_thread<T>;
    run_packs<Op, T, pack_width<T>, count>(loop, blockIdx.x * (count * block_threads) + threadIdx.x, loop.packs, 0);
    if (blockIdx.x == 0 && static_cast<int>(threadIdx.x) < loop.tail)
        run_packs<Op, T, 1, 1>(loop, loop.packs, loop.packs + 1, static_cast<int>(threadIdx.x));
}

template <class Op, class C>
static __global__ void __launch_bounds__(block_threads) pointwise_strided(const StridedLoop loop) {
    if (global_thread() >= loop.numel)
        return;
    auto offsets = loop.indexer.offsets(global_thread());
    C x[Op::arity];
#pragma unroll
    for (int k = 0; k < Op::arity; k++) {
        Elements operand = loop.arrays[k + 1];
        x[k] = operand.data ? operand.load<C>(offsets.at[k + 1]) : value_of<C>(loop.numbers[k]);
    }
    loop.arrays[0].store(offsets.at[0], Op::apply(loop.formula, x));
}

template <class T>
PackedKernel packed_kernel(Formula formula, bool result_is_mask) {
    return with_formula<Compute<T>>(formula, [&](auto op) -> PackedKernel {
        using Op = decltype(op);
        if (result_is_mask && !can_store_masks<Op>)
            return nullptr;
        return pointwise_packed<Op, T>;
    });
}

template <class C>
StridedKernel strided_kernel(Formula formula) {
    return with_formula<C>(formula, [](auto op) -> StridedKernel { return pointwise_strided<decltype(op), C>; });
}

} // namespace tensor_cuda

#endif
