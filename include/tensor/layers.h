/* PyTorch's layers, as modules. */
#ifndef TENSOR_LAYERS_H
#define TENSOR_LAYERS_H

#include <tensor/activation.h>
#include <tensor/conv.h>
#include <tensor/nn.h>
#include <tensor/pool.h>

TN_API tn_module *tn_nn_linear(int64_t in_features, int64_t out_features, bool bias);
TN_API tn_module *tn_nn_conv2d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride,
                               int64_t padding, bool bias);
TN_API tn_module *tn_nn_conv2d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                                    const tn_conv_options *options);
TN_API tn_module *tn_nn_max_pool2d(int64_t kernel_size);
TN_API tn_module *tn_nn_max_pool2d_with(tn_dims kernel_size, const tn_max_pool_options *options);
/* The plain form flattens all but the first dimension. */
TN_API tn_module *tn_nn_flatten(void);
TN_API tn_module *tn_nn_flatten_with(int64_t start_dim, int64_t end_dim);
TN_API tn_module *tn_nn_dropout(double p);

TN_API tn_module *tn_nn_relu(void);
TN_API tn_module *tn_nn_leaky_relu(double negative_slope);
TN_API tn_module *tn_nn_elu(double alpha);
TN_API tn_module *tn_nn_gelu(void);
TN_API tn_module *tn_nn_gelu_with(tn_gelu_form approximate);
TN_API tn_module *tn_nn_silu(void);
TN_API tn_module *tn_nn_softplus(void);
TN_API tn_module *tn_nn_tanh(void);
TN_API tn_module *tn_nn_sigmoid(void);
TN_API tn_module *tn_nn_softmax(int64_t dim);
TN_API tn_module *tn_nn_log_softmax(int64_t dim);

#endif
