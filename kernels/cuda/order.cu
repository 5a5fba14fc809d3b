/* The order kernels. */
#include "cuda/families.h"

namespace tensor_cuda {

tn_status register_order() {
    return TN_OK;
}

} // namespace tensor_cuda
