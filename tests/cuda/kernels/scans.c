/* Scans in each regime: by one lane, part of a warp, a warp or a block, in one round or many, whole or in chunks. */
#include "cuda/gpu.h"

#include <tensor/call.h>

/* Outer, scanned and inner sizes. */
static const int64_t shapes[][3] = {
    {301, 3, 1}, {37, 13, 1}, {9, 128, 1},  {3, 1500, 1}, {1, 20001, 1},
    {2, 3, 300}, {3, 70, 5},  {1, 5001, 2}, {1, 300, 33},
};

/* Whole numbers, or signs to multiply, keep every order of work exact. */
TEST_LOOP(sums_and_products, COUNT_OF(shapes)) {
    const tn_dtype kinds[] = {TN_FLOAT32, TN_INT16, TN_BFLOAT16, TN_COMPLEX64};
    for (int i = 0; i < 2; i++) {
        tn_tensor *x = whole_numbers(kinds[i * (1 + _i % 3)], tn_dims_from(shapes[_i], 3), 3);
        tn_tensor *signs = tn_to_dtype(tn_where(tn_eq(x, tn_int(0)), tn_int(-1), tn_int(1)), tn_tensor_dtype(x));
        EXPECT_SAME_AS_CPU(tn_cumsum(x, 1), tn_cumsum(on_cpu(x), 1));
        EXPECT_SAME_AS_CPU(tn_cumprod(signs, 1), tn_cumprod(on_cpu(signs), 1));
    }
}

TEST_LOOP(logarithms_of_sums, COUNT_OF(shapes)) {
    tn_tensor *x = test_uniform(TN_FLOAT32, tn_dims_from(shapes[_i], 3), -9, 9);
    x = tn_where(tn_lt(x, tn_int(-5)), tn_float(-INFINITY), x);
    EXPECT_LIKE_CPU(tn_logcumsumexp(x, 1), tn_logcumsumexp(on_cpu(x), 1));
}

/* Ties and NaNs show whether values are joined in order. */
TEST_LOOP(extremes_and_their_places, COUNT_OF(shapes)) {
    tn_tensor *whole = whole_numbers(TN_INT32, tn_dims_from(shapes[_i], 3), 500);
    tn_tensor *inputs[] = {whole, tn_where(tn_eq(whole, tn_int(7)), tn_float(NAN), whole)};
    for (int i = 0; i < COUNT_OF(inputs); i++) {
        tn_tensor *values = NULL, *indices = NULL, *cpu_values = NULL, *cpu_indices = NULL;
        ((i + _i) % 2 ? tn_cummax : tn_cummin)(inputs[i], 1, &values, &indices);
        ((i + _i) % 2 ? tn_cummax : tn_cummin)(on_cpu(inputs[i]), 1, &cpu_values, &cpu_indices);
        EXPECT_SAME_AS_CPU(values, cpu_values);
        EXPECT_SAME_AS_CPU(indices, cpu_indices);
    }
}

static tn_tensor *backwards(tn_tensor *terms, tn_tensor *factors) {
    return tn_call_tensor(tn_op_find("_linear_scan"), TN_ARGS(tn_value_tensor(terms), tn_value_int(1),
                                                              tn_value_tensor(factors), tn_value_bool(true)));
}

TEST_LOOP(recurrences, COUNT_OF(shapes)) {
    tn_tensor *x = whole_numbers(TN_FLOAT32, tn_dims_from(shapes[_i], 3), 3);
    tn_tensor *signs = tn_sgn(test_uniform(TN_FLOAT32, tn_shape(x), -1, 1));
    EXPECT_SAME_AS_CPU(backwards(x, signs), backwards(on_cpu(x), on_cpu(signs)));
}
