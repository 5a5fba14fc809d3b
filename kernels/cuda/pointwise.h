/* What the pointwise planner (pointwise.cu) and its kernels (pointwise.cuh) share. */
#ifndef KERNELS_CUDA_POINTWISE_H
#define KERNELS_CUDA_POINTWISE_H

#include "cuda/indexer.cuh"

namespace tensor_cuda {

enum class Formula {
    identity,
#define POINTWISE(op, name, arity, types, tier) name,
#include "math/pointwise_list.h"
#undef POINTWISE
};

constexpr int max_arity = 4;

/* Applies a formula to `arity` operands, in the type that serves `dtype`. */
tn_kernel_result run_pointwise(const tn_kernel_call *call, Formula formula, tn_dtype dtype, const tn_array *result,
                               const tn_array *const *operands, int arity);

/* A number from the host, in the type that the formula runs in. */
union Number {
    tn_complex128 complex;
    int64_t integer;
    float single;
    double real;
};

/* Where the operand of the result's pack p lies. With q = p / inner % count: */
enum class Source : int {
    number,  /* in the launch's parameters */
    dense,   /* in its pack p */
    mask,    /* in its pack p, of bools */
    cycled,  /* in its pack q, as a bias along the innermost dimension does */
    repeated /* in its element q, for the whole pack */
};

struct PackedOperand {
    const void *data;
    Source source;
    Number number;
    Divider inner, count;
};

/* For a dense result of fewer than 2^31 packs, whose type the operands share. */
struct PackedLoop {
    void *result;
    uint32_t packs;
    int tail; /* the elements after the last whole pack */
    bool result_is_mask;
    Formula formula;
    PackedOperand operands[max_arity];
};

/* Two loads in flight for each operand keep memory busy while a float formula runs. */
template <class T>
constexpr int packs_per_thread = sizeof(T) == 4 ? 2 : 1;

/* For any strides and dtypes. Array 0 is the result, and an operand with no data is a number. */
struct StridedLoop {
    int64_t numel;
    Formula formula;
    Elements arrays[1 + max_arity];
    Number numbers[max_arity];
    Indexer<1 + max_arity> indexer;
};

using PackedKernel = void (*)(EarlyStart, PackedLoop);
using StridedKernel = void (*)(StridedLoop);

/* A formula's kernel for elements of type T, or computing in type C. NULL if there is none for that type, or none that
   can store a mask. */
template <class T>
PackedKernel packed_kernel(Formula formula, bool result_is_mask);
template <class C>
StridedKernel strided_kernel(Formula formula);

} // namespace tensor_cuda

#endif
