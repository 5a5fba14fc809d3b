/* The scatter kernels. */
#include "cuda/families.h"

namespace tensor_cuda {

tn_status register_scatter() {
    return TN_OK;
}

} // namespace tensor_cuda
