/* The norm kernels. */
#include "cuda/families.h"

namespace tensor_cuda {

tn_status register_norm() {
    return TN_OK;
}

} // namespace tensor_cuda
