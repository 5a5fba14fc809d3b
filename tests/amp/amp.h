/* What the tests of mixed precision share. */
#ifndef TESTS_AMP_AMP_H
#define TESTS_AMP_AMP_H

#include "support/test.h"

#define EXPECT_DTYPE(tensor, dtype) EXPECT(tn_tensor_dtype(tensor) == (dtype))

static inline bool on_gpu(void) {
    return test_device().type == TN_DEVICE_CUDA;
}

static inline void autocast_to(tn_dtype dtype) {
    tn_autocast(test_device().type, dtype);
}

static inline tn_tensor *ones(tn_dtype dtype) {
    return tn_ones(TN_DIMS(2, 2), dtype, test_device());
}

#endif
