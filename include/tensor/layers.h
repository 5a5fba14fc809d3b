/* PyTorch's layers, as modules. See also <tensor/recurrent_layers.h> and <tensor/transformer.h>.

   A layer has the parameters and buffers of its namesake in torch.nn, with their names, order and initial
   distributions. It applies the op of the same name, whose header has the formula and the shapes. A plain form has
   PyTorch's defaults for what it leaves out. Settings are copied, and no layer works in place.

   tn_forward runs a layer with one input and one output. The list of tn_module_forward holds the arguments of PyTorch's
   `forward`, in their order: NULL, or the list's end, leaves one at its default; a flag is a tn_bool; and a size is an
   int64 vector on the CPU. Each tn_nn_..._forward function builds that list, so hooks run for it too, and it serves any
   module that takes the same list. Of its out-pointers, any may be NULL. */
#ifndef TENSOR_LAYERS_H
#define TENSOR_LAYERS_H

#include <tensor/activation.h>
#include <tensor/conv.h>
#include <tensor/embedding.h>
#include <tensor/nn.h>
#include <tensor/pool.h>
#include <tensor/resample.h>
#include <tensor/shape.h>

/* ---- Linear maps and distances ---- */

TN_API tn_module *tn_nn_identity(void);
TN_API tn_module *tn_nn_linear(int64_t in_features, int64_t out_features, bool bias);
TN_API tn_module *tn_nn_bilinear(int64_t in1_features, int64_t in2_features, int64_t out_features, bool bias);
TN_API tn_tensor *tn_nn_bilinear_forward(tn_module *layer, tn_tensor *input1, tn_tensor *input2);

TN_API tn_module *tn_nn_pairwise_distance(void);
TN_API tn_module *tn_nn_pairwise_distance_with(double p, double eps, bool keepdim);
TN_API tn_module *tn_nn_cosine_similarity(int64_t dim);
TN_API tn_module *tn_nn_cosine_similarity_with(int64_t dim, double eps);
/* For either of those. */
TN_API tn_tensor *tn_nn_distance_forward(tn_module *layer, tn_tensor *x1, tn_tensor *x2);

/* ---- Convolutions. `padding_mode` says what the padding holds, where TN_PAD_CONSTANT means zeros. ---- */

TN_API tn_module *tn_nn_conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride,
                               int64_t padding, bool bias);
TN_API tn_module *tn_nn_conv2d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride,
                               int64_t padding, bool bias);
TN_API tn_module *tn_nn_conv3d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride,
                               int64_t padding, bool bias);
TN_API tn_module *tn_nn_conv1d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                                    tn_pad_mode padding_mode, const tn_conv_options *options);
TN_API tn_module *tn_nn_conv2d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                                    tn_pad_mode padding_mode, const tn_conv_options *options);
TN_API tn_module *tn_nn_conv3d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                                    tn_pad_mode padding_mode, const tn_conv_options *options);

TN_API tn_module *tn_nn_conv_transpose1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride,
                                         int64_t padding, bool bias);
TN_API tn_module *tn_nn_conv_transpose2d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride,
                                         int64_t padding, bool bias);
TN_API tn_module *tn_nn_conv_transpose3d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride,
                                         int64_t padding, bool bias);
TN_API tn_module *tn_nn_conv_transpose1d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                                              const tn_conv_transpose_options *options);
TN_API tn_module *tn_nn_conv_transpose2d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                                              const tn_conv_transpose_options *options);
TN_API tn_module *tn_nn_conv_transpose3d_with(int64_t in_channels, int64_t out_channels, tn_dims kernel_size, bool bias,
                                              const tn_conv_transpose_options *options);
/* A stride lets several sizes of output fit one input, and `output_size` picks one in place of `output_padding`. It
   holds the spatial sizes or the whole shape, or is TN_NO_DIMS. */
TN_API tn_tensor *tn_nn_conv_transpose_forward(tn_module *layer, tn_tensor *input, tn_dims output_size);

/* tn_im2col and tn_col2im. */
TN_API tn_module *tn_nn_unfold(tn_dims kernel_size);
TN_API tn_module *tn_nn_unfold_with(tn_dims kernel_size, tn_dims dilation, tn_dims padding, tn_dims stride);
TN_API tn_module *tn_nn_fold(tn_dims output_size, tn_dims kernel_size);
TN_API tn_module *tn_nn_fold_with(tn_dims output_size, tn_dims kernel_size, tn_dims dilation, tn_dims padding,
                                  tn_dims stride);

/* ---- Pooling. A layer `_with_indices` is PyTorch's return_indices=True: it gives the output and the indices. ---- */

TN_API tn_module *tn_nn_max_pool1d(int64_t kernel_size);
TN_API tn_module *tn_nn_max_pool2d(int64_t kernel_size);
TN_API tn_module *tn_nn_max_pool3d(int64_t kernel_size);
TN_API tn_module *tn_nn_max_pool1d_with(tn_dims kernel_size, const tn_max_pool_options *options);
TN_API tn_module *tn_nn_max_pool2d_with(tn_dims kernel_size, const tn_max_pool_options *options);
TN_API tn_module *tn_nn_max_pool3d_with(tn_dims kernel_size, const tn_max_pool_options *options);
TN_API tn_module *tn_nn_max_pool1d_with_indices(tn_dims kernel_size, const tn_max_pool_options *options);
TN_API tn_module *tn_nn_max_pool2d_with_indices(tn_dims kernel_size, const tn_max_pool_options *options);
TN_API tn_module *tn_nn_max_pool3d_with_indices(tn_dims kernel_size, const tn_max_pool_options *options);
/* For any layer `_with_indices`. */
TN_API tn_status tn_nn_max_pool_forward(tn_module *layer, tn_tensor *input, tn_tensor **output, tn_tensor **indices);

TN_API tn_module *tn_nn_avg_pool1d(int64_t kernel_size);
TN_API tn_module *tn_nn_avg_pool2d(int64_t kernel_size);
TN_API tn_module *tn_nn_avg_pool3d(int64_t kernel_size);
TN_API tn_module *tn_nn_avg_pool1d_with(tn_dims kernel_size, const tn_avg_pool_options *options);
TN_API tn_module *tn_nn_avg_pool2d_with(tn_dims kernel_size, const tn_avg_pool_options *options);
TN_API tn_module *tn_nn_avg_pool3d_with(tn_dims kernel_size, const tn_avg_pool_options *options);

TN_API tn_module *tn_nn_lp_pool1d(double norm_type, int64_t kernel_size);
TN_API tn_module *tn_nn_lp_pool2d(double norm_type, int64_t kernel_size);
TN_API tn_module *tn_nn_lp_pool3d(double norm_type, int64_t kernel_size);
TN_API tn_module *tn_nn_lp_pool1d_with(double norm_type, tn_dims kernel_size, tn_dims stride, bool ceil_mode);
TN_API tn_module *tn_nn_lp_pool2d_with(double norm_type, tn_dims kernel_size, tn_dims stride, bool ceil_mode);
TN_API tn_module *tn_nn_lp_pool3d_with(double norm_type, tn_dims kernel_size, tn_dims stride, bool ceil_mode);

TN_API tn_module *tn_nn_adaptive_avg_pool1d(int64_t output_size);
TN_API tn_module *tn_nn_adaptive_avg_pool2d(tn_dims output_size);
TN_API tn_module *tn_nn_adaptive_avg_pool3d(tn_dims output_size);
TN_API tn_module *tn_nn_adaptive_max_pool1d(int64_t output_size);
TN_API tn_module *tn_nn_adaptive_max_pool2d(tn_dims output_size);
TN_API tn_module *tn_nn_adaptive_max_pool3d(tn_dims output_size);
TN_API tn_module *tn_nn_adaptive_max_pool1d_with_indices(int64_t output_size);
TN_API tn_module *tn_nn_adaptive_max_pool2d_with_indices(tn_dims output_size);
TN_API tn_module *tn_nn_adaptive_max_pool3d_with_indices(tn_dims output_size);

/* Give `output_size` and TN_NO_FLOATS, or TN_NO_DIMS and ratios between 0 and 1. The windows move at random, in eval
   mode too, unless you register a buffer "_random_samples". */
TN_API tn_module *tn_nn_fractional_max_pool2d(tn_dims kernel_size, tn_dims output_size, tn_floats output_ratio);
TN_API tn_module *tn_nn_fractional_max_pool3d(tn_dims kernel_size, tn_dims output_size, tn_floats output_ratio);
TN_API tn_module *tn_nn_fractional_max_pool2d_with_indices(tn_dims kernel_size, tn_dims output_size,
                                                           tn_floats output_ratio);
TN_API tn_module *tn_nn_fractional_max_pool3d_with_indices(tn_dims kernel_size, tn_dims output_size,
                                                           tn_floats output_ratio);

/* The settings are those of the pooling to undo. TN_NO_DIMS as `stride` is the kernel's size. */
TN_API tn_module *tn_nn_max_unpool1d(int64_t kernel_size);
TN_API tn_module *tn_nn_max_unpool2d(int64_t kernel_size);
TN_API tn_module *tn_nn_max_unpool3d(int64_t kernel_size);
TN_API tn_module *tn_nn_max_unpool1d_with(tn_dims kernel_size, tn_dims stride, tn_dims padding);
TN_API tn_module *tn_nn_max_unpool2d_with(tn_dims kernel_size, tn_dims stride, tn_dims padding);
TN_API tn_module *tn_nn_max_unpool3d_with(tn_dims kernel_size, tn_dims stride, tn_dims padding);
/* With TN_NO_DIMS, an axis of the result has the size (size - 1) * stride - 2 * padding + kernel. Otherwise
   `output_size` holds the spatial sizes or the whole shape, each less than a stride from that. */
TN_API tn_tensor *tn_nn_max_unpool_forward(tn_module *layer, tn_tensor *input, tn_tensor *indices, tn_dims output_size);

/* ---- Norms with running statistics ----

   They have the parameters "weight" and "bias", and the buffers "running_mean", "running_var" and
   "num_batches_tracked". In training they use the input's statistics, and update the buffers; a call that fails on its
   input changes none. In eval mode they use the running statistics, if they have any. */

typedef struct tn_nn_batch_norm_options {
    size_t size;
    double eps;               /* 1e-5 */
    double momentum;          /* 0.1; NaN is PyTorch's None, which gives all batches so far the same weight */
    bool affine;              /* true */
    bool bias;                /* true; with false, an affine layer has only a weight */
    bool track_running_stats; /* true */
    uint8_t reserved[5];
} tn_nn_batch_norm_options;

TN_API void tn_nn_batch_norm_options_init(tn_nn_batch_norm_options *options, size_t size);
static inline tn_nn_batch_norm_options tn_nn_batch_norm_defaults(void) {
    tn_nn_batch_norm_options options;
    tn_nn_batch_norm_options_init(&options, sizeof options);
    return options;
}

/* For [N, C] or [N, C, L]; for [N, C, H, W]; and for [N, C, D, H, W]. */
TN_API tn_module *tn_nn_batch_norm1d(int64_t num_features);
TN_API tn_module *tn_nn_batch_norm2d(int64_t num_features);
TN_API tn_module *tn_nn_batch_norm3d(int64_t num_features);
TN_API tn_module *tn_nn_batch_norm1d_with(int64_t num_features, const tn_nn_batch_norm_options *options);
TN_API tn_module *tn_nn_batch_norm2d_with(int64_t num_features, const tn_nn_batch_norm_options *options);
TN_API tn_module *tn_nn_batch_norm3d_with(int64_t num_features, const tn_nn_batch_norm_options *options);

/* Whether the module is one of those. */
TN_API bool tn_nn_is_batch_norm(tn_module *module);
/* These three refuse any other module. On failure the first gives NaN, and records an error. */
TN_API double tn_nn_batch_norm_get_momentum(tn_module *layer);
TN_API tn_status tn_nn_batch_norm_set_momentum(tn_module *layer, double momentum);
/* Back to means of 0, variances of 1 and a count of 0. */
TN_API tn_status tn_nn_batch_norm_reset_running_stats(tn_module *layer);

/* Does the work of tn_batch_norm_with in training, in a way of its own, such as over the batches of many processes. */
typedef tn_tensor *(*tn_batch_norm_function)(tn_tensor *input, tn_tensor *running_mean, tn_tensor *running_var,
                                             tn_tensor *weight, tn_tensor *bias, double momentum, double eps,
                                             void *data);
/* The layer calls `function` in training mode; NULL restores the usual one. Clones share it. `destroy(data)` is called
   when the last layer stops using it, or at once if this call fails. */
TN_API tn_status tn_nn_batch_norm_set_training_function(tn_module *layer, tn_batch_norm_function function, void *data,
                                                        tn_destructor destroy);
/* NULL, with no error, for the usual one. */
TN_API tn_batch_norm_function tn_nn_batch_norm_get_training_function(tn_module *layer);

typedef struct tn_nn_instance_norm_options {
    size_t size;
    double eps;               /* 1e-5 */
    double momentum;          /* 0.1 */
    bool affine;              /* false */
    bool bias;                /* true; with false, an affine layer has only a weight */
    bool track_running_stats; /* false; as in PyTorch, "num_batches_tracked" stays 0 */
    uint8_t reserved[5];
} tn_nn_instance_norm_options;

TN_API void tn_nn_instance_norm_options_init(tn_nn_instance_norm_options *options, size_t size);
static inline tn_nn_instance_norm_options tn_nn_instance_norm_defaults(void) {
    tn_nn_instance_norm_options options;
    tn_nn_instance_norm_options_init(&options, sizeof options);
    return options;
}

/* For [N, C, ...] or [C, ...], with one, two or three spatial axes. */
TN_API tn_module *tn_nn_instance_norm1d(int64_t num_features);
TN_API tn_module *tn_nn_instance_norm2d(int64_t num_features);
TN_API tn_module *tn_nn_instance_norm3d(int64_t num_features);
TN_API tn_module *tn_nn_instance_norm1d_with(int64_t num_features, const tn_nn_instance_norm_options *options);
TN_API tn_module *tn_nn_instance_norm2d_with(int64_t num_features, const tn_nn_instance_norm_options *options);
TN_API tn_module *tn_nn_instance_norm3d_with(int64_t num_features, const tn_nn_instance_norm_options *options);

/* ---- Other norms. The plain forms are affine, and the first two have a bias. ---- */

TN_API tn_module *tn_nn_layer_norm(tn_dims normalized_shape);
TN_API tn_module *tn_nn_layer_norm_with(tn_dims normalized_shape, double eps, bool elementwise_affine, bool bias);
TN_API tn_module *tn_nn_group_norm(int64_t num_groups, int64_t num_channels);
TN_API tn_module *tn_nn_group_norm_with(int64_t num_groups, int64_t num_channels, double eps, bool affine, bool bias);
/* An `eps` of NaN means that of tn_rms_norm. */
TN_API tn_module *tn_nn_rms_norm(tn_dims normalized_shape);
TN_API tn_module *tn_nn_rms_norm_with(tn_dims normalized_shape, double eps, bool elementwise_affine);
TN_API tn_module *tn_nn_local_response_norm(int64_t size);
TN_API tn_module *tn_nn_local_response_norm_with(int64_t size, double alpha, double beta, double k);

/* ---- Embeddings ----

   A new table is standard normal, with zeros in the row `padding_idx`. A pretrained one shares the storage of
   `embeddings`, a matrix whose rows stay as they are; with `freeze` it requires no gradient. */

TN_API tn_module *tn_nn_embedding(int64_t num_embeddings, int64_t embedding_dim);
TN_API tn_module *tn_nn_embedding_with(int64_t num_embeddings, int64_t embedding_dim,
                                       const tn_embedding_options *options);
TN_API tn_module *tn_nn_embedding_from_pretrained(tn_tensor *embeddings, bool freeze,
                                                  const tn_embedding_options *options);

TN_API tn_module *tn_nn_embedding_bag(int64_t num_embeddings, int64_t embedding_dim, tn_bag_mode mode);
TN_API tn_module *tn_nn_embedding_bag_with(int64_t num_embeddings, int64_t embedding_dim, tn_bag_mode mode,
                                           bool include_last_offset, const tn_embedding_options *options);
TN_API tn_module *tn_nn_embedding_bag_from_pretrained(tn_tensor *embeddings, bool freeze, tn_bag_mode mode,
                                                      bool include_last_offset, const tn_embedding_options *options);
TN_API tn_tensor *tn_nn_embedding_bag_forward(tn_module *layer, tn_tensor *input, tn_tensor *offsets,
                                              tn_tensor *per_sample_weights);

/* ---- Activations. A comment gives PyTorch's defaults. ---- */

TN_API tn_module *tn_nn_relu(void);
TN_API tn_module *tn_nn_relu6(void);
TN_API tn_module *tn_nn_hardtanh(double min_val, double max_val); /* -1, 1 */
TN_API tn_module *tn_nn_threshold(double threshold, double value);
TN_API tn_module *tn_nn_leaky_relu(double negative_slope);          /* 0.01 */
TN_API tn_module *tn_nn_prelu(int64_t num_parameters, double init); /* 1, 0.25 */
TN_API tn_module *tn_nn_rrelu(double lower, double upper);          /* 1/8, 1/3 */
TN_API tn_module *tn_nn_hardsigmoid(void);
TN_API tn_module *tn_nn_hardswish(void);
TN_API tn_module *tn_nn_hardshrink(double lambd); /* 0.5 */
TN_API tn_module *tn_nn_softshrink(double lambd); /* 0.5 */

TN_API tn_module *tn_nn_elu(double alpha);  /* 1 */
TN_API tn_module *tn_nn_celu(double alpha); /* 1 */
TN_API tn_module *tn_nn_selu(void);
TN_API tn_module *tn_nn_silu(void);
TN_API tn_module *tn_nn_mish(void);
TN_API tn_module *tn_nn_gelu(void);
TN_API tn_module *tn_nn_gelu_with(tn_gelu_form approximate);
TN_API tn_module *tn_nn_softplus(void);
TN_API tn_module *tn_nn_softplus_with(double beta, double threshold);
TN_API tn_module *tn_nn_tanh(void);
TN_API tn_module *tn_nn_sigmoid(void);
TN_API tn_module *tn_nn_log_sigmoid(void);
TN_API tn_module *tn_nn_tanhshrink(void);
TN_API tn_module *tn_nn_softsign(void);

TN_API tn_module *tn_nn_softmax(int64_t dim);
TN_API tn_module *tn_nn_log_softmax(int64_t dim);
TN_API tn_module *tn_nn_softmin(int64_t dim);
/* Over the channels of [N, C, H, W] or [C, H, W]. */
TN_API tn_module *tn_nn_softmax2d(void);
TN_API tn_module *tn_nn_glu(int64_t dim); /* -1 */

/* ---- The adaptive softmax, for many classes that are sorted from frequent to rare ----

   The increasing `cutoffs` divide the classes into the frequent ones and up to 16 clusters. Cluster i, from 1, works on
   in_features / div_value^i features. PyTorch's defaults are 4 and false. */

TN_API tn_module *tn_nn_adaptive_log_softmax_with_loss(int64_t in_features, int64_t n_classes, tn_dims cutoffs,
                                                       double div_value, bool head_bias);
/* For an `input` of [N, in_features] and an int64 `target` of [N], or both without N. `output` is the log-probability
   of each target, and `loss` minus their mean. It waits for the device, to skip the clusters that have no target. */
TN_API tn_status tn_nn_adaptive_log_softmax_forward(tn_module *layer, tn_tensor *input, tn_tensor *target,
                                                    tn_tensor **output, tn_tensor **loss);
/* For [N, in_features]: the log-probabilities, [N, n_classes], and the likeliest classes, [N]. These two refuse any
   other module, and run no hook of the layer's own. */
TN_API tn_tensor *tn_nn_adaptive_log_softmax_log_prob(tn_module *layer, tn_tensor *input);
TN_API tn_tensor *tn_nn_adaptive_log_softmax_predict(tn_module *layer, tn_tensor *input);

/* ---- Dropouts, which act only in training ---- */

TN_API tn_module *tn_nn_dropout(double p);
/* These drop whole channels of [N, C, ...]. The first and the last also take [C, ...]; as in PyTorch, the second reads
   three dimensions as [N, C, L]. */
TN_API tn_module *tn_nn_dropout1d(double p);
TN_API tn_module *tn_nn_dropout2d(double p);
TN_API tn_module *tn_nn_dropout3d(double p);
TN_API tn_module *tn_nn_alpha_dropout(double p);
TN_API tn_module *tn_nn_feature_alpha_dropout(double p);

/* ---- Padding. `padding` is one amount for all sides, or two for each axis in the order of tn_pad. ---- */

TN_API tn_module *tn_nn_zero_pad1d(tn_dims padding);
TN_API tn_module *tn_nn_zero_pad2d(tn_dims padding);
TN_API tn_module *tn_nn_zero_pad3d(tn_dims padding);
TN_API tn_module *tn_nn_constant_pad1d(tn_dims padding, double value);
TN_API tn_module *tn_nn_constant_pad2d(tn_dims padding, double value);
TN_API tn_module *tn_nn_constant_pad3d(tn_dims padding, double value);
TN_API tn_module *tn_nn_reflection_pad1d(tn_dims padding);
TN_API tn_module *tn_nn_reflection_pad2d(tn_dims padding);
TN_API tn_module *tn_nn_reflection_pad3d(tn_dims padding);
TN_API tn_module *tn_nn_replication_pad1d(tn_dims padding);
TN_API tn_module *tn_nn_replication_pad2d(tn_dims padding);
TN_API tn_module *tn_nn_replication_pad3d(tn_dims padding);
TN_API tn_module *tn_nn_circular_pad1d(tn_dims padding);
TN_API tn_module *tn_nn_circular_pad2d(tn_dims padding);
TN_API tn_module *tn_nn_circular_pad3d(tn_dims padding);

/* ---- Resizing and reshaping ---- */

/* tn_interpolate_with. */
TN_API tn_module *tn_nn_upsample(double scale_factor, tn_interpolate_mode mode);
TN_API tn_module *tn_nn_upsample_with(tn_interpolate_mode mode, const tn_interpolate_options *options);
TN_API tn_module *tn_nn_pixel_shuffle(int64_t upscale_factor);
TN_API tn_module *tn_nn_pixel_unshuffle(int64_t downscale_factor);
TN_API tn_module *tn_nn_channel_shuffle(int64_t groups);
/* The plain form flattens all but the first dimension. */
TN_API tn_module *tn_nn_flatten(void);
TN_API tn_module *tn_nn_flatten_with(int64_t start_dim, int64_t end_dim);
TN_API tn_module *tn_nn_unflatten(int64_t dim, tn_dims unflattened_size);

#endif
