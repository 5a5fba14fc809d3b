/* The pointwise kernels for float64. */
#include "cuda/pointwise.cuh"

namespace tensor_cuda {

template PackedKernel packed_kernel<double>(Formula, bool);
template StridedKernel strided_kernel<double>(Formula);

} // namespace tensor_cuda
