/* The recurrent kernels. */
#include "cuda/families.h"

namespace tensor_cuda {

tn_status register_recurrent() {
    return TN_OK;
}

} // namespace tensor_cuda
