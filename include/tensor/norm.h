/* Normalisation: (input - mean) / sqrt(variance + eps) * weight + bias, with statistics taken over different axes.

   `weight`, `bias` and the running statistics may be NULL. They share the input's dtype, or are all float32 beside a
   16-bit input. The plain forms use an `eps` of 1e-5. */
#ifndef TENSOR_NORM_H
#define TENSOR_NORM_H

#include <tensor/base.h>

/* Over the last dimensions, whose sizes are `normalized_shape`, as are those of `weight` and `bias`. */
TN_API tn_tensor *tn_layer_norm(tn_tensor *input, tn_dims normalized_shape, tn_tensor *weight, tn_tensor *bias);
TN_API tn_tensor *tn_layer_norm_with(tn_tensor *input, tn_dims normalized_shape, tn_tensor *weight, tn_tensor *bias,
                                     double eps);

/* The same, but input / sqrt(mean(input^2) + eps) * weight. In the plain form, `eps` is DBL_EPSILON for an input in
   double precision, and otherwise FLT_EPSILON. The input may be complex, and `weight` of any dtype. */
TN_API tn_tensor *tn_rms_norm(tn_tensor *input, tn_dims normalized_shape, tn_tensor *weight);
TN_API tn_tensor *tn_rms_norm_with(tn_tensor *input, tn_dims normalized_shape, tn_tensor *weight, double eps);

/* ---- Norms of [N, C, ...]. Their other tensors are [C], and arguments come in the order of torch.nn.functional. */

/* Over the whole batch, for each channel. A channels-last input gives a channels-last result.

   In training it uses the batch's statistics, which need more than one value for each channel, and moves the running
   ones in place: running = (1 - momentum) * running + momentum * statistic, with the unbiased variance. An empty batch
   or an error leaves them alone. Outside training it uses the running ones. The plain form's `momentum` is 0.1. */
TN_API tn_tensor *tn_batch_norm(tn_tensor *input, tn_tensor *running_mean, tn_tensor *running_var, tn_tensor *weight,
                                tn_tensor *bias, bool training);
TN_API tn_tensor *tn_batch_norm_with(tn_tensor *input, tn_tensor *running_mean, tn_tensor *running_var,
                                     tn_tensor *weight, tn_tensor *bias, bool training, double momentum, double eps);

/* Over each of a sample's `num_groups` runs of channels. A channels-last input gives a channels-last result. */
TN_API tn_tensor *tn_group_norm(tn_tensor *input, int64_t num_groups, tn_tensor *weight, tn_tensor *bias);
TN_API tn_tensor *tn_group_norm_with(tn_tensor *input, int64_t num_groups, tn_tensor *weight, tn_tensor *bias,
                                     double eps);

/* Over each channel of each sample, which needs more than one value. The running statistics move towards the average
   over the samples, and are used instead of the input's if `use_input_stats` is false. */
TN_API tn_tensor *tn_instance_norm(tn_tensor *input, tn_tensor *weight, tn_tensor *bias);
TN_API tn_tensor *tn_instance_norm_with(tn_tensor *input, tn_tensor *running_mean, tn_tensor *running_var,
                                        tn_tensor *weight, tn_tensor *bias, bool use_input_stats, double momentum,
                                        double eps);

/* input / (k + alpha * m)^beta, where m is the mean square of `size` neighbouring channels, with zeros past the ends.
   The plain form has alpha = 1e-4, beta = 0.75 and k = 1. */
TN_API tn_tensor *tn_local_response_norm(tn_tensor *input, int64_t size);
TN_API tn_tensor *tn_local_response_norm_with(tn_tensor *input, int64_t size, double alpha, double beta, double k);

#endif
