/* The sampling kernels. */
#include "cuda/families.h"

namespace tensor_cuda {

tn_status register_sampling() {
    return TN_OK;
}

} // namespace tensor_cuda
