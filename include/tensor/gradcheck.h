/* Checking derivatives against central differences.

   Every input that requires a gradient is checked, and must be float64 or complex128; the others pass through. The
   inputs are not changed. The function runs twice for each real number in them, and there is a backward pass for each
   in the outputs, so keep them small: the product of those two counts can be at most 2^24. A mismatch is a
   TN_ERROR_AUTOGRAD that names the two elements and both values. */
#ifndef TENSOR_GRADCHECK_H
#define TENSOR_GRADCHECK_H

#include <tensor/autograd.h>

/* Derivatives match if |analytical - numerical| <= atol + rtol * |numerical|. */
typedef struct tn_gradcheck_options {
    size_t size;
    double eps;  /* 1e-6; the step */
    double atol; /* 1e-5 */
    double rtol; /* 1e-3 */
} tn_gradcheck_options;

TN_API void tn_gradcheck_options_init(tn_gradcheck_options *options, size_t size);
static inline tn_gradcheck_options tn_gradcheck_defaults(void) {
    tn_gradcheck_options options;
    tn_gradcheck_options_init(&options, sizeof options);
    return options;
}

TN_API tn_status tn_gradcheck(tn_list_function function, tn_list *inputs, void *data,
                              const tn_gradcheck_options *options);
/* Checks the derivatives of the function's gradients. In a message, the outputs are those gradients, and the inputs are
   the function's own, followed by a gradient for each of its outputs. */
TN_API tn_status tn_gradgradcheck(tn_list_function function, tn_list *inputs, void *data,
                                  const tn_gradcheck_options *options);

#endif
