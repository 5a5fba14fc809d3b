/* The window kernels. */
#include "cuda/families.h"

namespace tensor_cuda {

tn_status register_window() {
    return TN_OK;
}

} // namespace tensor_cuda
