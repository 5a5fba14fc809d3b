/* The attention kernels. */
#include "cuda/families.h"

namespace tensor_cuda {

tn_status register_attention() {
    return TN_OK;
}

} // namespace tensor_cuda
