/* Activations and dropouts. They take reals, unless a comment says otherwise. tn_tanh and tn_sigmoid are in
   <tensor/pointwise.h>, which also has the rules for in-place forms. */
#ifndef TENSOR_ACTIVATION_H
#define TENSOR_ACTIVATION_H

#include <tensor/base.h>

/* ---- In straight pieces ---- */

/* This and the next three take integers too. */
TN_API tn_tensor *tn_relu(tn_tensor *input);
TN_API tn_status tn_relu_(tn_tensor *input);
/* x, kept within [0, 6], and within [min_val, max_val]. At a bound the gradient is 0, unlike in tn_clamp. */
TN_API tn_tensor *tn_relu6(tn_tensor *input);
TN_API tn_status tn_relu6_(tn_tensor *input);
TN_API tn_tensor *tn_hardtanh(tn_tensor *input, double min_val, double max_val);
TN_API tn_status tn_hardtanh_(tn_tensor *input, double min_val, double max_val);
/* x where it is above `threshold`, and `value` elsewhere. */
TN_API tn_tensor *tn_threshold(tn_tensor *input, double threshold, double value);
TN_API tn_status tn_threshold_(tn_tensor *input, double threshold, double value);
/* x where it is positive, and x times the slope elsewhere. */
TN_API tn_tensor *tn_leaky_relu(tn_tensor *input, double negative_slope);
TN_API tn_status tn_leaky_relu_(tn_tensor *input, double negative_slope);
/* The same, where `weight` is one slope, or has one for each channel (dimension 1). */
TN_API tn_tensor *tn_prelu(tn_tensor *input, tn_tensor *weight);
/* The same with slopes drawn evenly from [lower, upper) in training, and otherwise with their mean. */
TN_API tn_tensor *tn_rrelu(tn_tensor *input, double lower, double upper, bool training);
TN_API tn_status tn_rrelu_(tn_tensor *input, double lower, double upper, bool training);
/* relu6(x + 3) / 6, and x times that. */
TN_API tn_tensor *tn_hardsigmoid(tn_tensor *input);
TN_API tn_status tn_hardsigmoid_(tn_tensor *input);
TN_API tn_tensor *tn_hardswish(tn_tensor *input);
TN_API tn_status tn_hardswish_(tn_tensor *input);
/* 0 where |x| <= lambd. Elsewhere the first gives x, and the second moves it toward 0 by `lambd`. */
TN_API tn_tensor *tn_hardshrink(tn_tensor *input, double lambd);
TN_API tn_tensor *tn_softshrink(tn_tensor *input, double lambd);

/* ---- Smooth ---- */

/* x where it is positive. Elsewhere, alpha * (exp(x) - 1), and alpha * (exp(x / alpha) - 1). */
TN_API tn_tensor *tn_elu(tn_tensor *input, double alpha);
TN_API tn_status tn_elu_(tn_tensor *input, double alpha);
TN_API tn_tensor *tn_celu(tn_tensor *input, double alpha);
TN_API tn_status tn_celu_(tn_tensor *input, double alpha);
/* 1.0507 * elu(x, 1.6733), which keeps a mean of 0 and a variance of 1. */
TN_API tn_tensor *tn_selu(tn_tensor *input);
TN_API tn_status tn_selu_(tn_tensor *input);
/* x * sigmoid(x), for complex numbers too; and x * tanh(softplus(x)). */
TN_API tn_tensor *tn_silu(tn_tensor *input);
TN_API tn_status tn_silu_(tn_tensor *input);
TN_API tn_tensor *tn_mish(tn_tensor *input);
TN_API tn_status tn_mish_(tn_tensor *input);

typedef enum tn_gelu_form { TN_GELU_EXACT = 0, TN_GELU_TANH = 1 } tn_gelu_form;

TN_API tn_tensor *tn_gelu(tn_tensor *input);
TN_API tn_tensor *tn_gelu_with(tn_tensor *input, tn_gelu_form approximate);
/* log(1 + exp(beta * x)) / beta, or x where beta * x is over `threshold`. The plain form has 1 and 20. */
TN_API tn_tensor *tn_softplus(tn_tensor *input);
TN_API tn_tensor *tn_softplus_with(tn_tensor *input, double beta, double threshold);
/* log(sigmoid(x)), without overflow. */
TN_API tn_tensor *tn_log_sigmoid(tn_tensor *input);
/* x - tanh(x), and x / (1 + |x|). These take complex numbers too, and integers give float32. */
TN_API tn_tensor *tn_tanhshrink(tn_tensor *input);
TN_API tn_tensor *tn_softsign(tn_tensor *input);

/* ---- Along a dimension ---- */

TN_API tn_tensor *tn_softmax(tn_tensor *input, int64_t dim);
TN_API tn_tensor *tn_log_softmax(tn_tensor *input, int64_t dim);
/* The softmax of -x. */
TN_API tn_tensor *tn_softmin(tn_tensor *input, int64_t dim);
/* softmax((logits + noise) / tau), with Gumbel noise. If `hard`, the result is one-hot at the largest of those, which
   is a draw from softmax(logits), and has their gradient. */
TN_API tn_tensor *tn_gumbel_softmax(tn_tensor *logits, double tau, bool hard, int64_t dim);
/* a * sigmoid(b), where a and b are the halves of `input` along `dim`. */
TN_API tn_tensor *tn_glu(tn_tensor *input, int64_t dim);

/* ---- Dropouts. Outside training, each gives another handle to `input`, of any dtype. ---- */

/* Zeroes each element with probability p, and scales the rest by 1 / (1 - p). */
TN_API tn_tensor *tn_dropout(tn_tensor *input, double p, bool training);
TN_API tn_status tn_dropout_(tn_tensor *input, double p, bool training);
/* The same for whole channels of [batch, channels, ...], as in PyTorch's dropout1d, dropout2d and dropout3d. */
TN_API tn_tensor *tn_feature_dropout(tn_tensor *input, double p, bool training);
TN_API tn_status tn_feature_dropout_(tn_tensor *input, double p, bool training);
/* The two above for networks of tn_selu: they keep a mean of 0 and a variance of 1. */
TN_API tn_tensor *tn_alpha_dropout(tn_tensor *input, double p, bool training);
TN_API tn_status tn_alpha_dropout_(tn_tensor *input, double p, bool training);
TN_API tn_tensor *tn_feature_alpha_dropout(tn_tensor *input, double p, bool training);
TN_API tn_status tn_feature_alpha_dropout_(tn_tensor *input, double p, bool training);

#endif
