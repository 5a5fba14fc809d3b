/* Activations and dropouts. tn_tanh and tn_sigmoid are in <tensor/pointwise.h>. */
#ifndef TENSOR_ACTIVATION_H
#define TENSOR_ACTIVATION_H

#include <tensor/base.h>

TN_API tn_tensor *tn_relu(tn_tensor *input);
TN_API tn_status tn_relu_(tn_tensor *input);
TN_API tn_tensor *tn_leaky_relu(tn_tensor *input, double negative_slope);
TN_API tn_status tn_leaky_relu_(tn_tensor *input, double negative_slope);
TN_API tn_tensor *tn_elu(tn_tensor *input, double alpha);
TN_API tn_status tn_elu_(tn_tensor *input, double alpha);
TN_API tn_tensor *tn_silu(tn_tensor *input);
TN_API tn_status tn_silu_(tn_tensor *input);

typedef enum tn_gelu_form { TN_GELU_EXACT = 0, TN_GELU_TANH = 1 } tn_gelu_form;

TN_API tn_tensor *tn_gelu(tn_tensor *input);
TN_API tn_tensor *tn_gelu_with(tn_tensor *input, tn_gelu_form approximate);
/* log(1 + exp(beta * x)) / beta, or x where beta * x is over `threshold`. The plain form has 1 and 20. */
TN_API tn_tensor *tn_softplus(tn_tensor *input);
TN_API tn_tensor *tn_softplus_with(tn_tensor *input, double beta, double threshold);

TN_API tn_tensor *tn_softmax(tn_tensor *input, int64_t dim);
TN_API tn_tensor *tn_log_softmax(tn_tensor *input, int64_t dim);

/* In training, zeroes each element with probability p and scales the rest by 1 / (1 - p). Otherwise it gives another
   handle to `input`. */
TN_API tn_tensor *tn_dropout(tn_tensor *input, double p, bool training);

#endif
