/* For the rows of linear algebra: random matrices that are made well-conditioned just before a call. Matrices with
   fewer than three rows or columns stay as they are, so samples with given values have that size. */
#ifndef TESTS_OPS_ROWS_CONDITIONING_H
#define TESTS_OPS_ROWS_CONDITIONING_H

#include "ops/table/model.h"

enum { SOLVABLE = 1 << TN_FLOAT32 | 1 << TN_FLOAT64 | COMPLEX };

static inline bool is_solvable(tn_tensor *A, int64_t least_side) {
    return SOLVABLE >> tn_tensor_dtype(A) & 1 && tn_dim(A) >= 2 && tn_size(A, -1) >= least_side &&
           tn_size(A, -2) >= least_side;
}

/* A large element in each column, `shift` rows below the diagonal. A shift makes LU exchange rows. */
static inline void make_dominant(tn_value *arg, int64_t shift) {
    tn_tensor *A = arg->as.tensor;
    if (!is_solvable(A, 3))
        return;
    tn_tensor *ones = tn_eye(tn_size(A, -2), tn_size(A, -1), tn_tensor_dtype(A), tn_tensor_device(A));
    arg->as.tensor = tn_add_with(tn_mul(A, tn_float(0.25)), tn_roll(ones, TN_DIMS(shift), TN_DIMS(0)), tn_int(2));
}

static inline void first_dominant(tn_value *args) {
    make_dominant(&args[0], 0);
}

static inline void second_dominant(tn_value *args) {
    make_dominant(&args[1], 0);
}

static inline void first_invertible(tn_value *args) {
    make_dominant(&args[0], 1);
}

/* Arguments 1 and 2 become the factors of argument 0. */
static inline void with_factors(tn_value *args) {
    first_invertible(args);
    if (is_solvable(args[0].as.tensor, 0))
        tn_linalg_lu_factor_ex(tn_detach(args[0].as.tensor), true, &args[1].as.tensor, &args[2].as.tensor, NULL);
}

#endif
