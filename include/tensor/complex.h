/* Complex numbers, element by element. The views of their parts are in <tensor/shape.h>. */
#ifndef TENSOR_COMPLEX_H
#define TENSOR_COMPLEX_H

#include <tensor/base.h>

/* real + i * imag, and abs * exp(i * angle). The operands broadcast, and are both float32 or both float64.
   Unlike in PyTorch, the gradient of `abs` is exact where that is 0 or negative too. */
TN_API tn_tensor *tn_complex(tn_tensor *real, tn_tensor *imag);
TN_API tn_tensor *tn_polar(tn_tensor *abs, tn_tensor *angle);
/* The argument, from -pi to pi. That of a real is 0 or pi, and integers give float32. */
TN_API tn_tensor *tn_angle(tn_tensor *self);
/* Whether the imaginary part is 0, as a bool. */
TN_API tn_tensor *tn_isreal(tn_tensor *self);

/* The conjugate. Unlike in PyTorch it is computed at once, so nothing is left for a resolve_conj to do. For a real
   tensor it is another handle to `self`. */
TN_API tn_tensor *tn_conj(tn_tensor *self);
/* The same, under the name that has an in-place form. */
TN_API tn_tensor *tn_conj_physical(tn_tensor *self);
TN_API tn_status tn_conj_physical_(tn_tensor *self);

#endif
