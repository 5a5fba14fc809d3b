/* The pointwise kernels for bool and the integers. */
#include "cuda/pointwise.cuh"

namespace tensor_cuda {

template PackedKernel packed_kernel<int64_t>(Formula, bool);
template StridedKernel strided_kernel<int64_t>(Formula);

} // namespace tensor_cuda
