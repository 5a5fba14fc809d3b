/* What kernels need in order to call LAPACK, whose Fortran symbols lie in OpenBLAS.

   A kernel declares a routine's four forms with one function type, and calls them only inside for_each_matrix, which
   decides on the threads. Queries for the size of a workspace may come before it.

       typedef void potrf_routine(const char *uplo, const int *n, void *a, const int *lda, int *info, size_t uplo_size);
       potrf_routine spotrf_, dpotrf_, cpotrf_, zpotrf_;
       BY_DTYPE(dtype, spotrf_, dpotrf_, cpotrf_, zpotrf_)("L", &n, a, &n, &info, 1);

   Each character argument has a hidden length at the end. OpenBLAS prints if an argument is bad, so sizes pass
   fits_lapack, and a leading dimension is never 0. Factorizations get finite input only: an infinity can make gesdd
   hang, and geev write out of bounds. */
#ifndef KERNELS_CPU_LINALG_LAPACK_H
#define KERNELS_CPU_LINALG_LAPACK_H

#include "cpu/cpu.h"

#define BY_DTYPE(dtype, float32, float64, complex64, complex128)                                                       \
    ((dtype) == TN_FLOAT32     ? (float32)                                                                             \
     : (dtype) == TN_FLOAT64   ? (float64)                                                                             \
     : (dtype) == TN_COMPLEX64 ? (complex64)                                                                           \
                               : (complex128))

/* ---- Batches ---- */

static inline int64_t rows_of(const tn_array *matrices) {
    return matrices->shape[matrices->ndim - 2];
}

static inline int64_t columns_of(const tn_array *matrices) {
    return matrices->shape[matrices->ndim - 1];
}

/* The size of the batch, even if the matrices are empty. */
int64_t matrix_count(const tn_array *matrices);

/* Item `index` of a dense batch, where each has `elements` elements. */
static inline void *item_at(const tn_array *array, int64_t index, int64_t elements) {
    return elements == 0 ? array->data : (char *)array->data + index * elements * element_size(array->dtype);
}

/* The item of `array` that serves matrix `index` of `result`. The array's batch, which is all but its last `item_dims`
   dimensions, has any strides, and broadcasts to the result's. */
char *broadcast_item(const tn_array *array, int item_dims, const tn_array *result, int64_t index);

/* Copies the matrices to scratch memory, each in column-major order. NULL means that an error has been recorded.
   A spare column follows the last. OpenBLAS 0.3.21's complex gemv reads one step past the end of its vector, and LAPACK
   hands it the rows of matrices, so without that it could touch a page that is not mapped. */
void *column_major_copy(const tn_kernel_call *call, const tn_array *matrices);

/* ---- Values. These take runs of adjacent elements. ---- */

bool all_finite(const void *data, tn_dtype dtype, int64_t count);
void fill_with_nan(void *data, tn_dtype dtype, int64_t count);

/* The size of workspace that a query with lwork = -1 wrote to `answer`. Single precision may have rounded it down, so
   it is rounded up. 0 means that it is past LAPACK's integers, and that an error has been recorded. */
int workspace_elements(const tn_kernel_call *call, const void *answer, tn_dtype dtype);

/* ---- Calls ---- */

/* Whether a matrix of this size can be indexed with LAPACK's 32-bit integers. If not, it records an error. */
bool fits_lapack(const tn_kernel_call *call, int64_t rows, int64_t columns);

/* `workspace` is aligned to a cache line, and belongs to the thread. The function cannot record an error. */
typedef void (*matrix_function)(int64_t index, void *workspace, void *data);

/* Calls `function` for each of `count` matrices, of which one takes about `multiplications`. Many matrices, or small
   ones, are shared among our threads, and a few large ones each get all of OpenBLAS's. */
tn_kernel_result for_each_matrix(const tn_kernel_call *call, int64_t count, double multiplications,
                                 size_t workspace_bytes, matrix_function function, void *data);

#endif
