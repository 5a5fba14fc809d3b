/* What the ops that solve linear systems share. */
#ifndef OPS_LINALG_SYSTEMS_H
#define OPS_LINALG_SYSTEMS_H

#include "ops/linalg/linalg.h"

/* For check_info. */
#define SINGULAR "is singular: it has a zero at pivot"

/* Whether two arguments make a system A X = B, or X A = B if not `left`. `batch` gets the solution's. */
bool check_system(const tn_op_call *call, int a_arg, int b_arg, bool left, tn_dims *batch);
/* Whether an argument is int32, with a pivot for each diagonal element of the matrices in another. */
bool check_pivots(const tn_op_call *call, int pivots_arg, int factors_arg);

/* The rule for vmap of an op on matrices and pivots, whose batches broadcast. */
void batch_matrices(tn_op_call *call, const tn_batch *batch);

/* The primitive: A^-1 B for a triangular A. */
tn_tensor *triangular_solution(tn_tensor *A, tn_tensor *B, bool upper, bool unitriangular);
/* For X = A^-1 B: the gradient of A, -dB X^H. `a` is the metadata of A. */
tn_tensor *coefficient_gradient(tn_tensor *dB, tn_tensor *X, const tn_array *a);

/* A with its factors. They come from its values alone: ops that take all three give A the whole gradient, and so reuse
   one factorization for derivatives of every order. */
struct factored {
    tn_tensor *A, *LU, *pivots, *info;
};

struct factored factor_values(tn_tensor *A);
/* From the first three arguments, which `saves` must name with SAVE_FACTORED. */
struct factored saved_factored(tn_backward_step *step);
#define SAVE_FACTORED (TN_SAVE_ARG(0) | TN_SAVE_ARG(1) | TN_SAVE_ARG(2))
#define FACTORED(f) TENSOR((f).A), TENSOR((f).LU), TENSOR((f).pivots)

/* A^-1 B, or A^-H B. In the first, the gradient goes to the factors. */
tn_tensor *lu_solution(tn_tensor *LU, tn_tensor *pivots, tn_tensor *B, bool adjoint);
tn_tensor *factored_solution(struct factored factored, tn_tensor *B, bool adjoint);

#endif
