/* The scan kernels. */
#include "cuda/families.h"

namespace tensor_cuda {

tn_status register_scan() {
    return TN_OK;
}

} // namespace tensor_cuda
