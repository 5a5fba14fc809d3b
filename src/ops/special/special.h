/* What the files of special functions share. */
#ifndef OPS_SPECIAL_SPECIAL_H
#define OPS_SPECIAL_SPECIAL_H

#include "ops/pointwise/pointwise.h"

#include <tensor/special.h>

/* The other members of the descriptor of a real function of one tensor, whose derivative reads that tensor. */
#define FUNCTION_OF_SELF(slope)                                                                                        \
    .tags = TN_OP_POINTWISE, .shape = real_function_shape, .derivative = (slope), .saves = {TN_SAVE_ARG(0)}

/* A saved operand in float64, for a slope whose terms cancel, or leave the range of a narrower dtype. */
static inline tn_tensor *saved_double(tn_backward_step *step, int arg) {
    return tn_to_dtype(tn_saved_arg(step, arg), TN_FLOAT64);
}

/* The sum of terms[k] x^k, of at least two terms. */
static inline tn_tensor *power_series(tn_tensor *x, tn_floats terms) {
    tn_tensor *sum = tn_float(terms.at[terms.count - 1]);
    for (int64_t k = terms.count - 2; k >= 0; k--)
        sum = tn_add(tn_mul(sum, x), tn_float(terms.at[k]));
    return sum;
}

#endif
