/* What least squares shares with the pseudo-inverse. */
#ifndef OPS_LINALG_RANK_H
#define OPS_LINALG_RANK_H

#include "ops/linalg/spectral.h"

double epsilon_of(tn_dtype dtype);
double default_rtol(const tn_array *A);

/* Which of the singular values `sizes` are above both tolerances. `atol` may be NULL. */
tn_tensor *significant(tn_tensor *sizes, tn_tensor *atol, tn_tensor *rtol);
/* 1 / values, and 0 for those that are not kept. */
tn_tensor *reciprocals_where(tn_tensor *kept, tn_tensor *values);

/* The gradient of A, from that of its pseudo-inverse P. */
tn_tensor *pinv_grad(tn_tensor *A, tn_tensor *P, tn_tensor *G);

#endif
