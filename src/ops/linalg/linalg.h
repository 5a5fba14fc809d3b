/* What the files of linear algebra share: checks, the shapes of batches, and shorthand for formulas. */
#ifndef OPS_LINALG_LINALG_H
#define OPS_LINALG_LINALG_H

#include "ops/ops.h"

#include <tensor/linalg.h>

/* ---- Checks. Each records an error in the op's name when it gives false. `name` is the argument's, for that. ---- */

/* Whether an argument has two dimensions or more, and one of LAPACK's four dtypes. */
bool check_matrices(const tn_op_call *call, int arg, const char *name);
bool check_square_matrices(const tn_op_call *call, int arg, const char *name);
/* The same whatever the dtype. */
bool check_two_dims(const tn_op_call *call, int arg, const char *name);
bool check_square_shape(const tn_op_call *call, int arg, const char *name);

/* The `info` of a matrix that was kept from LAPACK because it holds NaN or an infinity. */
enum { INFO_NOT_FINITE = -1 };

/* Whether every code in `info` is 0, which waits for a GPU. The message reads "inv: matrix [1, 0] of the batch", then
   `problem`, then the code; so `problem` is like "is singular: it has a zero at pivot". */
bool check_info(const tn_op_call *call, tn_tensor *info, const char *problem);

/* ---- Shapes ---- */

static inline int64_t rows_of(const tn_array *matrices) {
    return matrices->shape[matrices->ndim - 2];
}

static inline int64_t columns_of(const tn_array *matrices) {
    return matrices->shape[matrices->ndim - 1];
}

/* The length of the diagonal. */
static inline int64_t shorter_side(const tn_array *matrices) {
    return rows_of(matrices) < columns_of(matrices) ? rows_of(matrices) : columns_of(matrices);
}

static inline tn_dims batch_of(const tn_array *matrices) {
    return tn_dims_from(matrices->shape, matrices->ndim - 2);
}

static inline tn_dims vectors_shape(tn_dims batch, int64_t length) {
    batch.at[batch.count++] = length;
    return batch;
}

static inline tn_dims matrices_shape(tn_dims batch, int64_t rows, int64_t columns) {
    return vectors_shape(vectors_shape(batch, rows), columns);
}

/* The batch to which two arguments' batches broadcast. False means that an error has been recorded. */
bool broadcast_batches(const tn_op_call *call, int first, int second, tn_dims *batch);

/* In `shape`: column-major matrices, one after another; contiguous vectors; and an int32 for each matrix. */
void define_matrices(tn_op_call *call, int index, tn_dtype dtype, tn_dims batch, int64_t rows, int64_t columns);
void define_vectors(tn_op_call *call, int index, tn_dtype dtype, tn_dims batch, int64_t length);
void define_info(tn_op_call *call, int index, tn_dims batch);

/* ---- Formulas ---- */

static inline tn_tensor *diagonal_of(tn_tensor *matrices) {
    return tn_diagonal(matrices, 0, -2, -1);
}

/* One number for each matrix, as [..., 1, 1]. */
static inline tn_tensor *per_matrix(tn_tensor *numbers) {
    return tn_unsqueeze(tn_unsqueeze(numbers, -1), -1);
}

/* One identity matrix, with the dtype and device of `like`. */
static inline tn_tensor *identity_for(tn_tensor *like, int64_t order) {
    return tn_eye(order, order, tn_tensor_dtype(like), tn_tensor_device(like));
}

/* a + b, where NULL stands for zero, as it does among gradients. */
static inline tn_tensor *add_present(tn_tensor *a, tn_tensor *b) {
    return a && b ? tn_add(a, b) : a ? a : b;
}

/* In `compose`: calls an op of `count` results, which go to `results`. False means that an error has been recorded. */
bool call_for_several(const tn_op *op, const tn_value *args, int arg_count, tn_tensor **results, int count);
void set_results(tn_op_call *call, tn_tensor *const *results, int count);

#endif
