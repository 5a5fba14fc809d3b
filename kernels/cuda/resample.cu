/* The resample kernels. */
#include "cuda/families.h"

namespace tensor_cuda {

tn_status register_resample() {
    return TN_OK;
}

} // namespace tensor_cuda
