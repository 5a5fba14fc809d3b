/* Bad values other than indices, which are reported in the same way. */
#ifndef KERNELS_CUDA_PROBLEM_CUH
#define KERNELS_CUDA_PROBLEM_CUH

#include "cuda/element.cuh"

namespace tensor_cuda {

/* Makes the next synchronisation fail with TN_ERROR_ARGUMENT. `message` is what indexed_op gave for the whole text. */
static DEVICE void flag_problem(BadIndex *flag, IndexedOp message) {
    check_index(0, -1, flag, message);
}

} // namespace tensor_cuda

#endif
