/* The two pointwise kernels. The pointwise_TYPE.cu files make them for each formula, so that they compile at once. */
#ifndef KERNELS_CUDA_POINTWISE_CUH
#define KERNELS_CUDA_POINTWISE_CUH

#include "cuda/pointwise.h"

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

template <class Op, class C>
static DEVICE C evaluate(const C (&x)[Op::arity]) {
    if constexpr (Op::arity == 1)
        return Op::template apply<C>(x[0]);
    else if constexpr (Op::arity == 2)
        return Op::template apply<C>(x[0], x[1]);
    else if constexpr (Op::arity == 3)
        return Op::template apply<C>(x[0], x[1], x[2]);
    else
        return Op::template apply<C>(x[0], x[1], x[2], x[3]);
}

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
        C y = evaluate<Op>(x);
        values.at[e] = convert<T>(y);
        mask.at[e] = y != 0;
    }
    if (Op::arity == 2 && loop.result_is_mask)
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
    loop.arrays[0].store(offsets.at[0], evaluate<Op>(x));
}

/* ---- One type for each formula, and the search for its kernel ---- */

struct op_identity {
    static constexpr int arity = 1;
    template <class C>
    static DEVICE C apply(C x) {
        return x;
    }
};

#define FOR_ALL(op, name, count) POINTWISE(name, count, true)
#define FOR_ORDERED(op, name, count) POINTWISE(name, count, !is_complex<C>)
#define FOR_INEXACT(op, name, count) POINTWISE(name, count, !std::is_integral_v<C>)
#define FOR_REAL(op, name, count) POINTWISE(name, count, is_real<C>)
#define FOR_COMPLEX(op, name, count) POINTWISE(name, count, is_complex<C>)

#define POINTWISE(name, count, applies)                                                                                \
    struct op_##name {                                                                                                 \
        static constexpr int arity = count;                                                                            \
        template <class C, class... X>                                                                                 \
        static DEVICE C apply(X... x) {                                                                                \
            return Math<C>::NAME(name)(x...);                                                                          \
        }                                                                                                              \
    };
#include "math/pointwise_list.h"
#undef POINTWISE

/* Calls `body` with the formula's type, if it is defined for C. */
template <class C, class Body>
static auto with_formula(Formula formula, Body body) -> decltype(body(op_identity{})) {
#define POINTWISE(name, count, applies)                                                                                \
    if constexpr (applies)                                                                                             \
        if (formula == Formula::name)                                                                                  \
            return body(op_##name{});
#include "math/pointwise_list.h"
#undef POINTWISE
    return formula == Formula::identity ? body(op_identity{}) : nullptr;
}

template <class T>
PackedKernel packed_kernel(Formula formula) {
    return with_formula<Compute<T>>(formula, [](auto op) -> PackedKernel { return pointwise_packed<decltype(op), T>; });
}

template <class C>
StridedKernel strided_kernel(Formula formula) {
    return with_formula<C>(formula, [](auto op) -> StridedKernel { return pointwise_strided<decltype(op), C>; });
}

} // namespace tensor_cuda

#endif
