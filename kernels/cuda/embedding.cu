/* The embedding kernels. */
#include "cuda/families.h"

namespace tensor_cuda {

tn_status register_embedding() {
    return TN_OK;
}

} // namespace tensor_cuda
