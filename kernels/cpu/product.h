/* The ways to multiply two matrices. matmul.c chooses one, and as a rule gives each thread a block of its own. */
#ifndef KERNELS_CPU_PRODUCT_H
#define KERNELS_CPU_PRODUCT_H

#include "cpu/loops.h"

typedef struct cpu_matrix {
    char *data;
    int64_t row_stride, column_stride; /* in elements; 1 along a dimension of size 1 */
} cpu_matrix;

/* c = a @ b + bias. No size is 0, the columns of `c` are adjacent, and the dtype is one of the compute types. */
typedef struct cpu_product {
    cpu_matrix a, b, c;
    const char *bias; /* may be NULL */
    int64_t rows, columns, depth;
    tn_dtype dtype;
    const cpu_product_loops *loops; /* for float32 */
    float *buffer;                  /* for large_multiply */
    int64_t columns_beyond;         /* of B, which a later block will read */
} cpu_product;

/* An operand of a batch of products, as lines along the depth: the rows of A, or the columns of B. */
typedef struct cpu_operand {
    char *data;
    int64_t batch, lines, depth;
    int64_t batch_step, line_step, depth_step; /* in elements */
} cpu_operand;

/* Turns an operand of bfloat16 into one of pairs, for cpu_pair_loops. False means that an error has been recorded. */
bool pair_operand(const tn_kernel_call *call, cpu_operand *operand);

/* Sets each row of `c` to the bias, or to zeros. */
void product_start(const cpu_product *product);

/* Whether BLAS takes this dtype, and these sizes and strides. */
bool blas_accepts(const cpu_product *product);
bool blas_accepts_matrix(const cpu_matrix *matrix, int64_t rows, int64_t columns);
void blas_multiply(const cpu_product *product);

/* For float32. The first takes any strides. The second needs a buffer, and operands that lie in rows or in columns. */
void tiled_multiply(const cpu_product *product);
void large_multiply(const cpu_product *product);
int64_t large_buffer_floats(void);

#endif
