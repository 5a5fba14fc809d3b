/* From a thread's number to its place in strided arrays, without the cost of a hardware division. */
#ifndef KERNELS_CUDA_INDEXER_CUH
#define KERNELS_CUDA_INDEXER_CUH

#include "cuda/element.cuh"

namespace tensor_cuda {

/* Divides by a fixed number with a multiplication and a shift (Granlund and Montgomery) while both numbers are below
   2^31, and plainly otherwise. So one kernel serves every size. */
struct Divider {
    int64_t divisor;
    uint32_t multiplier, shift;

    DEVICE uint32_t divide_small(uint32_t number) const {
        return (__umulhi(number, multiplier) + number) >> shift;
    }

    DEVICE int64_t divide(int64_t number) const {
        if ((number | divisor) <= INT32_MAX)
            return divide_small(static_cast<uint32_t>(number));
        return static_cast<int64_t>(static_cast<uint64_t>(number) / static_cast<uint64_t>(divisor));
    }

    /* Returns the remainder, and leaves the quotient in `number`. */
    DEVICE int64_t peel(int64_t &number) const {
        int64_t whole = number;
        number = divide(whole);
        return whole - number * divisor;
    }
};

/* A size of 0 is taken as 1: no thread will divide by it. */
inline Divider divider(int64_t divisor) {
    Divider result = {std::max<int64_t>(divisor, 1), 0, 0};
    if (divisor > 1 && divisor <= INT32_MAX) {
        uint64_t size = static_cast<uint64_t>(divisor);
        result.shift = static_cast<uint32_t>(64 - __builtin_clzll(size - 1));
        result.multiplier = static_cast<uint32_t>((((uint64_t{1} << result.shift) - size) << 32) / size + 1);
    }
    return result;
}

template <int COUNT>
struct Offsets {
    int64_t at[COUNT];
};

/* Nested loops over COUNT arrays, innermost first. Strides and offsets count elements. */
template <int COUNT>
struct Indexer {
    int ndim;
    struct {
        Divider size;
        int64_t strides[COUNT];
    } dims[TN_MAX_DIMS];

    DEVICE Offsets<COUNT> offsets(int64_t number) const {
        Offsets<COUNT> result = {};
#pragma unroll 1
        for (int d = 0; d < ndim; d++) {
            int64_t position = d + 1 < ndim ? dims[d].size.peel(number) : number;
#pragma unroll
            for (int k = 0; k < COUNT; k++)
                result.at[k] += position * dims[d].strides[k];
        }
        return result;
    }

    /* Adds an outer loop, or lengthens the last one where every stride allows it. */
    void append(int64_t size, const Offsets<COUNT> &strides) {
        if (size == 1)
            return;
        bool merges = ndim > 0;
        for (int k = 0; merges && k < COUNT; k++)
            merges = dims[ndim - 1].strides[k] * dims[ndim - 1].size.divisor == strides.at[k];
        if (merges) {
            dims[ndim - 1].size = divider(dims[ndim - 1].size.divisor * size);
            return;
        }
        dims[ndim].size = divider(size);
        std::copy_n(strides.at, COUNT, dims[ndim++].strides);
    }
};

/* The loops of a plan, whose operand k has elements of `bytes[k]` bytes. */
template <int COUNT>
Indexer<COUNT> indexer_of(const tn_loop &loop, const Offsets<COUNT> &bytes) {
    Indexer<COUNT> indexer = {};
    for (int d = 0; d < loop.ndim; d++) {
        Offsets<COUNT> strides = {};
        for (int k = 0; k < loop.operand_count; k++)
            strides.at[k] = loop.strides[d][k] / bytes.at[k];
        indexer.append(loop.shape[d], strides);
    }
    return indexer;
}

/* For moving bytes from a loop's operand 1 to its operand 0. Fuses runs of elements into the widest words that
   alignment allows, changes the loop to count those, and calls `body` with a zero word. `jump` is a further stride
   that the kernel will use, in bytes. */
template <class Body>
tn_kernel_result with_words(tn_loop &loop, int64_t element, int64_t jump, Body body) {
    uint64_t bits = pack_bytes | reinterpret_cast<uintptr_t>(loop.data[0]) | reinterpret_cast<uintptr_t>(loop.data[1]);
    bits |= static_cast<uint64_t>(jump);
    bool runs = loop.strides[0][0] == element && loop.strides[0][1] == element;
    for (int k = 2; k < loop.operand_count; k++)
        runs = runs && loop.strides[0][k] == 0;
    bits |= static_cast<uint64_t>(runs ? loop.shape[0] * element : element);
    for (int d = 1; d < loop.ndim; d++)
        bits |= static_cast<uint64_t>(loop.strides[d][0] | loop.strides[d][1]);
    int64_t word = static_cast<int64_t>(bits & (~bits + 1));
    if (word < element) /* a complex number is aligned only to its parts */
        return element == 8 ? body(tn_complex64{}) : body(tn_complex128{});
    if (word > element) {
        loop.shape[0] /= word / element;
        loop.numel /= word / element;
        loop.strides[0][0] = loop.strides[0][1] = word;
    }
    return word == 16  ? body(Pack<uint32_t>{})
           : word == 8 ? body(uint64_t{})
           : word == 4 ? body(uint32_t{})
           : word == 2 ? body(uint16_t{})
                       : body(uint8_t{});
}

} // namespace tensor_cuda

#endif
