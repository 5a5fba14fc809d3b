/* The pointwise kernels for packs of float16. */
#include "cuda/pointwise.cuh"

namespace tensor_cuda {

template PackedKernel packed_kernel<__half>(Formula, bool);

} // namespace tensor_cuda
