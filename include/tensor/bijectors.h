/* Bijectors: invertible maps that know their Jacobians. They are the transforms of torch.distributions, and
   tn_transformed_distribution passes a distribution through one.

   A bijector never changes once it is made, and threads may share it. Inputs are real. A result has the dtype that the
   input and the bijector's parameters promote to. */
#ifndef TENSOR_BIJECTORS_H
#define TENSOR_BIJECTORS_H

#include <tensor/base.h>

typedef struct tn_bijector tn_bijector;

TN_API tn_tensor *tn_bijector_forward(tn_bijector *bijector, tn_tensor *x);
/* NaN for a `y` that no x maps to. */
TN_API tn_tensor *tn_bijector_inverse(tn_bijector *bijector, tn_tensor *y);
/* log |det dy/dx| at `x`, with the shape of y less its last tn_bijector_event_dim dimensions. */
TN_API tn_tensor *tn_bijector_log_abs_det_jacobian(tn_bijector *bijector, tn_tensor *x);
/* How many of the last dimensions are mapped together: 0 for elements, 1 for vectors. */
TN_API int64_t tn_bijector_event_dim(tn_bijector *bijector);

/* ---- Maps of elements ---- */

TN_API tn_bijector *tn_exp_bijector(void);
TN_API tn_bijector *tn_softplus_bijector(void);
/* Results of these two can round to an end of their range. The inverse of an end is that of the next number inside. */
TN_API tn_bijector *tn_sigmoid_bijector(void);
TN_API tn_bijector *tn_tanh_bijector(void);
/* loc + scale * x. The two are finite, and broadcast with x; `scale` is not 0. Either may be a number. */
TN_API tn_bijector *tn_affine_bijector(tn_tensor *loc, tn_tensor *scale);
/* x^exponent, for positive x. `exponent` is finite and not 0. */
TN_API tn_bijector *tn_power_bijector(tn_tensor *exponent);

/* ---- Maps of vectors ---- */

/* From n reals to n + 1 positive numbers that sum to 1. Zeros map to equal shares. */
TN_API tn_bijector *tn_stick_breaking_bijector(void);

/* ---- Bijectors from others ---- */

TN_API tn_bijector *tn_inverse_bijector(tn_bijector *bijector);
/* Applies them in order. None at all give the identity. */
TN_API tn_bijector *tn_compose_bijectors(tn_bijector *const *bijectors, int64_t count);

/* ---- Your own ----

   The functions run in a scope of their own, and give NULL once they have recorded an error. Write them with ops, and
   gradients reach any tensor or module that they find through `data`. Dimensions before the event are a batch. */
typedef struct tn_bijector_type {
    size_t size;      /* sizeof(tn_bijector_type) */
    const char *name; /* for messages */
    int64_t event_dim;
    tn_tensor *(*forward)(tn_tensor *x, void *data);
    /* May be NULL, which leaves sampling and tn_distribution_rsample_and_log_prob. */
    tn_tensor *(*inverse)(tn_tensor *y, void *data);
    /* One value for each event, or anything that broadcasts to that. `y` is the image of `x`. */
    tn_tensor *(*log_abs_det_jacobian)(tn_tensor *x, tn_tensor *y, void *data);
    /* For a map of elements: positive where it rises, and negative where it falls. Only cdf and icdf need it. */
    tn_tensor *(*sign)(void *data);
    /* The shapes that `forward` and `inverse` give for an input of this shape. NULL means the same shape. */
    tn_dims (*forward_shape)(tn_dims shape, void *data);
    tn_dims (*inverse_shape)(tn_dims shape, void *data);
} tn_bijector_type;

/* Copies the type and its name. `destroy(data)` is called when nothing uses the bijector, or at once if this fails. */
TN_API tn_bijector *tn_bijector_new(const tn_bijector_type *type, void *data, tn_destructor destroy);

#endif
