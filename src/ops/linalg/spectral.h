/* What the files of QR, singular values, eigenvalues and least squares share. */
#ifndef OPS_LINALG_SPECTRAL_H
#define OPS_LINALG_SPECTRAL_H

#include "ops/linalg/linalg.h"

/* ---- In `compose`. A matrix that fails is an error in the name of `call`. Vectors are empty unless asked for. ---- */

struct svd {
    tn_tensor *U, *S, *Vh;
};

struct eigen {
    tn_tensor *values, *vectors;
};

struct svd svd_of(const tn_op_call *call, tn_tensor *A, bool full_matrices, bool vectors);
/* These compute the vectors too if a derivative will need them. */
tn_tensor *singular_values_of(const tn_op_call *call, tn_tensor *A);
struct eigen eigh_of(const tn_op_call *call, tn_tensor *A, bool upper, bool vectors);

/* The problem that check_info reports. */
#define NO_CONVERGENCE "did not converge: the solver gave code"

/* Sets a result, in the layout and on the device that the shape rule gave it. `value` broadcasts. */
static inline void set_defined_result(tn_op_call *call, int index, tn_tensor *value) {
    tn_tensor *result = tn_empty_result(call, index);
    tn_copy_(result, value);
    tn_set_result(call, index, result);
}

/* In `shape`, for a result that was not asked for. */
static inline void define_absent(tn_op_call *call, int index, tn_dtype dtype) {
    tn_define_result(call, index, dtype, TN_DIMS(0), TN_CONTIGUOUS_FORMAT);
}

/* ---- Formulas ---- */

static inline tn_tensor *adjoint_times(tn_tensor *a, tn_tensor *b) {
    return tn_matmul(tn_adjoint(a), b);
}

static inline tn_tensor *times_adjoint(tn_tensor *a, tn_tensor *b) {
    return tn_matmul(a, tn_adjoint(b));
}

static inline tn_tensor *minus_adjoint(tn_tensor *matrices) {
    return tn_sub(matrices, tn_adjoint(matrices));
}

/* Vectors as one row or one column of a matrix, which then scale its columns or its rows. */
static inline tn_tensor *as_row(tn_tensor *vectors) {
    return tn_unsqueeze(vectors, -2);
}

static inline tn_tensor *as_column(tn_tensor *vectors) {
    return tn_unsqueeze(vectors, -1);
}

/* Cuts matrices, or fills them up with zeros, to this size along `dim`, which is -1 or -2. */
tn_tensor *resized(tn_tensor *matrices, int64_t dim, int64_t size);
/* 1 / x off the diagonal, and 0 on it, where x may be 0. */
tn_tensor *off_diagonal_reciprocals(tn_tensor *matrices);
/* The matrices of 1 / (values[j] - values[i]), with 0 on the diagonal. */
tn_tensor *inverse_gaps(tn_tensor *values);

/* In a derivative, with `products` the vectors' adjoint times their gradient. The imaginary part of its diagonal is the
   slope of the loss in each vector's phase, which is arbitrary; unless that is about 0, this records an error. */
void check_phases(tn_tensor *products, const char *op);
/* In a derivative: whether a primitive has computed its vectors, as argument `arg` says. If not, it is an error. */
bool check_has_vectors(const tn_backward_step *step, int arg, const char *op);

#endif
