/* The ctc kernels. */
#include "cuda/families.h"

namespace tensor_cuda {

tn_status register_ctc() {
    return TN_OK;
}

} // namespace tensor_cuda
