/* Matrix products. The operands have one dtype, which is anything but bool. */
#ifndef TENSOR_PRODUCTS_H
#define TENSOR_PRODUCTS_H

#include <tensor/base.h>

/* Vectors, matrices, or batches of matrices whose leading dimensions broadcast. */
TN_API tn_tensor *tn_matmul(tn_tensor *self, tn_tensor *other);
/* Two matrices; and two 3-d batches of the same size. */
TN_API tn_tensor *tn_mm(tn_tensor *self, tn_tensor *other);
TN_API tn_tensor *tn_bmm(tn_tensor *self, tn_tensor *other);

#endif
