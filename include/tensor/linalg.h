/* Linear algebra, as torch.linalg has it. These rules hold for all of it:

   - A matrix is the last two dimensions of a tensor, and any before those are a batch. Batches broadcast.
   - The dtype is float32, float64, complex64 or complex128, unless a function says otherwise. Operands share one.
   - As in PyTorch, results often lie in column-major order: tn_reshape takes them, and tn_view may not.
   - A matrix that cannot be factored is a TN_ERROR_ARGUMENT that names its place in the batch. On a GPU that check
     waits for the device. An _ex form does not check: it gives `info`, an int32 for each matrix, which is 0 on success.
   - ^H is the conjugate transpose. For real matrices, read "Hermitian" as symmetric and "unitary" as orthogonal. */
#ifndef TENSOR_LINALG_H
#define TENSOR_LINALG_H

#include <tensor/linalg/decompose.h>
#include <tensor/linalg/functions.h>
#include <tensor/linalg/solve.h>

#endif
