/* Initialising parameters, by the rules of torch.nn.init.

   Each function fills a tensor in place with grad mode off, so it takes a parameter or a view of one. A NULL generator
   means the default one. A tensor without elements is left as it is. */
#ifndef TENSOR_INIT_H
#define TENSOR_INIT_H

#include <tensor/base.h>

/* ---- Fixed values ---- */

TN_API tn_status tn_init_constant_(tn_tensor *tensor, double value);
TN_API tn_status tn_init_zeros_(tn_tensor *tensor);
TN_API tn_status tn_init_ones_(tn_tensor *tensor);
/* The identity, for a matrix of any shape. */
TN_API tn_status tn_init_eye_(tn_tensor *tensor);
/* For a convolution's weight, of 3 to 5 dimensions: each group passes on as many of its input channels as it can. */
TN_API tn_status tn_init_dirac_(tn_tensor *tensor, int64_t groups);

/* ---- Draws ---- */

TN_API tn_status tn_init_uniform_(tn_tensor *tensor, double a, double b, tn_generator *generator);
TN_API tn_status tn_init_normal_(tn_tensor *tensor, double mean, double std, tn_generator *generator);
/* The normal distribution within [a, b], for a real tensor. The bounds are values, and not multiples of `std`; either
   may be infinite. */
TN_API tn_status tn_init_trunc_normal_(tn_tensor *tensor, double mean, double std, double a, double b,
                                       tn_generator *generator);
/* For a matrix: normal around 0, but for ceil(sparsity * rows) zeros at random places in each column. */
TN_API tn_status tn_init_sparse_(tn_tensor *tensor, double sparsity, double std, tn_generator *generator);

/* ---- Draws scaled to a weight of shape [outputs, inputs, kernel sizes...] ---- */

typedef enum tn_nonlinearity {
    TN_NONLINEARITY_LINEAR = 0, /* convolutions too */
    TN_NONLINEARITY_SIGMOID = 1,
    TN_NONLINEARITY_TANH = 2,
    TN_NONLINEARITY_RELU = 3,
    TN_NONLINEARITY_LEAKY_RELU = 4,
    TN_NONLINEARITY_SELU = 5
} tn_nonlinearity;

/* Whether the variance is preserved in the forward pass, or in the backward pass. */
typedef enum tn_fan_mode { TN_FAN_IN = 0, TN_FAN_OUT = 1 } tn_fan_mode;

/* The gain recommended before a nonlinearity. Only leaky ReLU reads `negative_slope`. */
TN_API double tn_init_calculate_gain(tn_nonlinearity nonlinearity, double negative_slope);
/* The inputs and the outputs, each times the kernel's elements. Either pointer may be NULL. */
TN_API tn_status tn_init_calculate_fans(tn_tensor *tensor, int64_t *fan_in, int64_t *fan_out);

/* The standard deviation is gain * sqrt(2 / (fan_in + fan_out)). PyTorch's default gain is 1. */
TN_API tn_status tn_init_xavier_uniform_(tn_tensor *tensor, double gain, tn_generator *generator);
TN_API tn_status tn_init_xavier_normal_(tn_tensor *tensor, double gain, tn_generator *generator);
/* It is gain / sqrt(fan). PyTorch's defaults are 0, TN_FAN_IN and TN_NONLINEARITY_LEAKY_RELU. */
TN_API tn_status tn_init_kaiming_uniform_(tn_tensor *tensor, double negative_slope, tn_fan_mode mode,
                                          tn_nonlinearity nonlinearity, tn_generator *generator);
TN_API tn_status tn_init_kaiming_normal_(tn_tensor *tensor, double negative_slope, tn_fan_mode mode,
                                         tn_nonlinearity nonlinearity, tn_generator *generator);
/* As a matrix of [outputs, the rest], its rows or its columns are orthogonal, of length `gain`, and uniformly
   distributed among all such. */
TN_API tn_status tn_init_orthogonal_(tn_tensor *tensor, double gain, tn_generator *generator);

#endif
