/* Matrix products. The operands have one dtype, which is anything but bool. */
#ifndef TENSOR_PRODUCTS_H
#define TENSOR_PRODUCTS_H

#include <tensor/base.h>

/* Vectors, matrices, or batches of matrices whose leading dimensions broadcast. */
TN_API tn_tensor *tn_matmul(tn_tensor *self, tn_tensor *other);
/* Two matrices; and two 3-d batches of the same size. */
TN_API tn_tensor *tn_mm(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_bmm(tn_tensor *self, tn_tensor *other);
/* A matrix and a vector; and two vectors, of which tn_vdot conjugates the first. */
TN_API tn_tensor *tn_mv(tn_tensor *self, tn_tensor *vec);
TN_API tn_tensor *tn_dot(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_vdot(tn_tensor *self, tn_tensor *other);

/* input @ weight^T + bias, for a weight of [out, in] and an input of [..., in]. `bias` may be NULL. */
TN_API tn_tensor *tn_linear(tn_tensor *input, tn_tensor *weight, tn_tensor *bias);

/* input1^T weight[k] input2 + bias[k], for a weight of [out, in1, in2] and inputs of [..., in1] and [..., in2]. */
TN_API tn_tensor *tn_bilinear(tn_tensor *input1, tn_tensor *input2, tn_tensor *weight, tn_tensor *bias);
/* Of the 3-vectors along `dim`. The other dimensions broadcast. */
TN_API tn_tensor *tn_cross(tn_tensor *self, tn_tensor *other, int64_t dim);

/* These two only multiply, so they promote, and take bool. tn_kron takes at most 8 dimensions. */
TN_API tn_tensor *tn_outer(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_kron(tn_tensor *self, tn_tensor *other);

/* beta * self + alpha * product, where `self` broadcasts. The factors are numbers, and 1 in the plain forms. With a
   beta of 0, a NaN in `self` does not spread. */
TN_API tn_tensor *tn_addmm(tn_tensor *self, tn_tensor *mat1, tn_tensor *mat2);
TN_API tn_tensor *tn_addmm_with(tn_tensor *self, tn_tensor *mat1, tn_tensor *mat2, tn_tensor *beta, tn_tensor *alpha);
TN_API tn_tensor *tn_addmv(tn_tensor *self, tn_tensor *mat, tn_tensor *vec);
TN_API tn_tensor *tn_addmv_with(tn_tensor *self, tn_tensor *mat, tn_tensor *vec, tn_tensor *beta, tn_tensor *alpha);
TN_API tn_tensor *tn_addr(tn_tensor *self, tn_tensor *vec1, tn_tensor *vec2);
TN_API tn_tensor *tn_addr_with(tn_tensor *self, tn_tensor *vec1, tn_tensor *vec2, tn_tensor *beta, tn_tensor *alpha);
TN_API tn_tensor *tn_baddbmm(tn_tensor *self, tn_tensor *batch1, tn_tensor *batch2);
TN_API tn_tensor *tn_baddbmm_with(tn_tensor *self, tn_tensor *batch1, tn_tensor *batch2, tn_tensor *beta,
                                  tn_tensor *alpha);
/* The product here is summed over the batch. */
TN_API tn_tensor *tn_addbmm(tn_tensor *self, tn_tensor *batch1, tn_tensor *batch2);
TN_API tn_tensor *tn_addbmm_with(tn_tensor *self, tn_tensor *batch1, tn_tensor *batch2, tn_tensor *beta,
                                 tn_tensor *alpha);

/* Sums over the last dimension of each; or over these pairs of dimensions, where a size of 1 broadcasts. */
TN_API tn_tensor *tn_inner(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_tensordot(tn_tensor *self, tn_tensor *other, tn_dims dims_self, tn_dims dims_other);
/* As in NumPy: "bij,bjk->bik", "ii", "...ij->...ji". Operands are multiplied in pairs from the left, so their order
   decides the cost. */
TN_API tn_tensor *tn_einsum(const char *equation, tn_list *operands);

#endif
