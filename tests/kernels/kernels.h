/* What the tests of the CPU kernels share. */
#ifndef TESTS_KERNELS_KERNELS_H
#define TESTS_KERNELS_KERNELS_H

#include "support/test.h"

/* Whole numbers from -3 to 3. Their sums and products are exact in any order, so kernels must agree to the bit. */
static inline tn_tensor *small_integers(tn_dims shape, tn_dtype dtype) {
    return tn_to_dtype(tn_randint(-3, 4, shape, TN_INT8, tn_cpu()), dtype);
}

/* A number from `low` to `high`, both included, from the seeded generator. */
static inline int64_t draw(int64_t low, int64_t high) {
    return tn_item_int(tn_randint(low, high + 1, TN_NO_DIMS, TN_INT64, tn_cpu()));
}

/* The elements as doubles, in row-major order. They last to the end of the scope. */
static inline double *values_of(tn_tensor *tensor) {
    tn_tensor *copy = tn_empty(tn_shape(tensor), TN_FLOAT64, tn_cpu());
    EXPECT_OK(tn_copy_(copy, tn_detach(tensor)));
    return tn_data_ptr(copy);
}

static inline void use_tuned_kernels(bool tuned) {
    EXPECT_OK(tn_set_setting(TN_SETTING_VENDOR_KERNELS, tuned));
}

#endif
