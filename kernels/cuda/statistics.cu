/* The statistics kernels. */
#include "cuda/families.h"

namespace tensor_cuda {

tn_status register_statistics() {
    return TN_OK;
}

} // namespace tensor_cuda
