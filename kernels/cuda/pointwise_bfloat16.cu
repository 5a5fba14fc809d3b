/* The pointwise kernels for packs of bfloat16. */
#include "cuda/pointwise.cuh"

namespace tensor_cuda {

template PackedKernel packed_kernel<__nv_bfloat16>(Formula, bool);

} // namespace tensor_cuda
