/* The pointwise kernels for float32, and the strided ones for the 16-bit reals. */
#include "cuda/pointwise.cuh"

namespace tensor_cuda {

template PackedKernel packed_kernel<float>(Formula, bool);
template StridedKernel strided_kernel<float>(Formula);

} // namespace tensor_cuda
