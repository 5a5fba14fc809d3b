/* The pointwise kernels for complex numbers. */
#include "cuda/pointwise.cuh"

namespace tensor_cuda {

template StridedKernel strided_kernel<tn_complex128>(Formula);

} // namespace tensor_cuda
