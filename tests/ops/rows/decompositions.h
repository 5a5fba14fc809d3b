/* What the rows of the factorizations and of the norms of matrices share. */
#ifndef TESTS_OPS_ROWS_DECOMPOSITIONS_H
#define TESTS_OPS_ROWS_DECOMPOSITIONS_H

#include "ops/table/row.h"

enum { FACTORED = 1 << TN_FLOAT32 | 1 << TN_FLOAT64 | COMPLEX };

/* A batch, shrunk and added to a diagonal that goes down by `step` to 3, or up from there. A lone matrix stays. */
static inline tn_tensor *near_diagonal(tn_tensor *A, int step) {
    if (tn_dim(A) < 3)
        return A;
    int64_t rows = tn_size(A, -2), columns = tn_size(A, -1), length = rows < columns ? rows : columns;
    int64_t first = step > 0 ? 3 + step * (length - 1) : 3;
    tn_tensor *values = tn_arange(first, first - step * columns, -step, TN_INT64, tn_tensor_device(A));
    tn_tensor *diagonal = tn_mul(tn_eye(rows, columns, TN_INT64, tn_tensor_device(A)), values);
    return tn_add(tn_mul(A, tn_float(0.25)), diagonal);
}

static inline void separate(tn_value *args) {
    args[0].as.tensor = near_diagonal(args[0].as.tensor, 3);
}

#endif
