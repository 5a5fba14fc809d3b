/* Ops on 8-bit integers that stand for reals. <tensor/quantization.h> converts whole models to use them.

   A quantized tensor is a plain int8 or uint8 tensor, with a scale and a zero point beside it:
       real = (value - zero_point) * scale
       value = clamp(round(real * (1 / scale)) + zero_point)
   The arithmetic is float32, ties round to even, and NaN gives the lowest value. A scale is a positive real, and a zero
   point is an integer that the dtype can hold; NULL means 0. Each is a number or a tensor of one element, unless it is
   said to be per channel. Views, joins and indexing work on the values as they are.

   Only fake quantization and the weight-only ops have gradients. The CPU has integer kernels, and other devices compute
   the same in floating point. docs/kernels/quantized.md has the ops' schemas. */
#ifndef TENSOR_QUANTIZED_OPS_H
#define TENSOR_QUANTIZED_OPS_H

#include <tensor/conv.h>
#include <tensor/pool.h>

/* ---- To and from reals. Results keep the input's order in memory. ---- */

/* `dtype` is TN_INT8 or TN_UINT8, and its whole range is used unless a `_with` form narrows it. */
TN_API tn_tensor *tn_quantize_per_tensor(tn_tensor *input, tn_tensor *scale, tn_tensor *zero_point, tn_dtype dtype);
TN_API tn_tensor *tn_quantize_per_tensor_with(tn_tensor *input, tn_tensor *scale, tn_tensor *zero_point,
                                              int64_t quant_min, int64_t quant_max, tn_dtype dtype);
/* `scales` and `zero_points` have an element for each index of dimension `axis`. */
TN_API tn_tensor *tn_quantize_per_channel(tn_tensor *input, tn_tensor *scales, tn_tensor *zero_points, int64_t axis,
                                          tn_dtype dtype);
TN_API tn_tensor *tn_quantize_per_channel_with(tn_tensor *input, tn_tensor *scales, tn_tensor *zero_points,
                                               int64_t axis, int64_t quant_min, int64_t quant_max, tn_dtype dtype);
/* These give float32. */
TN_API tn_tensor *tn_dequantize_per_tensor(tn_tensor *input, tn_tensor *scale, tn_tensor *zero_point);
TN_API tn_tensor *tn_dequantize_per_channel(tn_tensor *input, tn_tensor *scales, tn_tensor *zero_points, int64_t axis);

/* There and back, in the input's dtype. The input's gradient passes straight through, except where it was clamped. */
TN_API tn_tensor *tn_fake_quantize_per_tensor_affine(tn_tensor *input, tn_tensor *scale, tn_tensor *zero_point,
                                                     int64_t quant_min, int64_t quant_max);
TN_API tn_tensor *tn_fake_quantize_per_channel_affine(tn_tensor *input, tn_tensor *scales, tn_tensor *zero_points,
                                                      int64_t axis, int64_t quant_min, int64_t quant_max);

/* The 0-d float32 scale and int32 zero point that fit the input's range, and 0, from `quant_min` to `quant_max`. */
TN_API tn_status tn_choose_qparams(tn_tensor *input, int64_t quant_min, int64_t quant_max, tn_tensor **scale,
                                   tn_tensor **zero_point);

/* ---- Operands and results ---- */

typedef struct tn_quantized {
    tn_tensor *values, *scale, *zero_point;
} tn_quantized;

typedef enum tn_quantized_activation {
    TN_QUANTIZED_NONE = 0,
    TN_QUANTIZED_RELU = 1,
    TN_QUANTIZED_RELU6 = 2
} tn_quantized_activation;

/* What happens to an op's real result, in this order, before it reaches memory. */
typedef struct tn_quantized_options {
    size_t size;
    /* All NULL. For a product: a tensor of the result's shape to add. It is quantized, or float32 with no scale. */
    tn_quantized residual;
    tn_quantized_activation activation; /* TN_QUANTIZED_NONE */
    uint8_t reserved[4];
    /* NULL, which leaves the result in float32. With a scale, it is quantized to the dtype of the (first) input. */
    tn_tensor *output_scale, *output_zero_point;
    /* NULL. For a product: what tn_quantized_pack made of its weight, which saves doing so in every call. */
    tn_tensor *packed_weight;
} tn_quantized_options;

TN_API void tn_quantized_options_init(tn_quantized_options *options, size_t size);
static inline tn_quantized_options tn_quantized_defaults(void) {
    tn_quantized_options options;
    tn_quantized_options_init(&options, sizeof options);
    return options;
}

/* ---- Products ----

   `weight` is int8 with a zero point of 0, in the shape that tn_linear or tn_conv2d takes. `weight_scale` has one
   element, or one for each output. `bias` is real, or NULL. Sums are exact, and may have 65,536 terms.

   Real input values are first quantized to uint8. If they have no scale, tn_choose_qparams finds one in each call,
   which is dynamic quantization. */

TN_API tn_tensor *tn_quantized_linear(tn_quantized input, tn_tensor *weight, tn_tensor *weight_scale, tn_tensor *bias,
                                      const tn_quantized_options *options);
/* The input is [N, C, ...] with one to three axes. Whatever its order in memory, the result has its channels last. */
TN_API tn_tensor *tn_quantized_conv(tn_quantized input, tn_tensor *weight, tn_tensor *weight_scale, tn_tensor *bias,
                                    const tn_conv_options *conv, const tn_quantized_options *options);
/* A weight in the order that the CPU's kernels read, for a convolution with these options or a linear layer. It
   serves every engine, but may change with the library's version, so it is not for saving. */
TN_API tn_tensor *tn_quantized_pack(tn_tensor *weight, const tn_conv_options *conv);

/* ---- Between products ---- */

/* The operands broadcast. */
TN_API tn_tensor *tn_quantized_add(tn_quantized a, tn_quantized b, const tn_quantized_options *options);
/* With fixed statistics, along dimension 1. `weight` and `bias` may be NULL. */
TN_API tn_tensor *tn_quantized_batch_norm(tn_quantized input, tn_tensor *running_mean, tn_tensor *running_var,
                                          tn_tensor *weight, tn_tensor *bias, double eps,
                                          const tn_quantized_options *options);

/* The results of these have the input's scale and zero point. They are fastest with channels last. */
TN_API tn_tensor *tn_quantized_max_pool2d(tn_tensor *input, tn_dims kernel_size, const tn_max_pool_options *options);
TN_API tn_tensor *tn_quantized_avg_pool2d(tn_tensor *input, tn_tensor *zero_point, tn_dims kernel_size,
                                          const tn_avg_pool_options *options);
TN_API tn_tensor *tn_quantized_adaptive_avg_pool2d(tn_tensor *input, tn_tensor *zero_point, tn_dims output_size);

/* ---- Weight-only: real inputs and arithmetic, and a matrix as for products, which is best contiguous ---- */

/* The result has the input's dtype. With few rows it reads a quarter of the bytes that tn_linear would. */
TN_API tn_tensor *tn_weight_only_linear(tn_tensor *input, tn_tensor *weight, tn_tensor *weight_scale, tn_tensor *bias);
/* tn_embedding, in the dtype of `weight_scale`. One table can serve both functions. */
TN_API tn_tensor *tn_weight_only_embedding(tn_tensor *input, tn_tensor *weight, tn_tensor *weight_scale);

/* ---- Engines ----

   An engine is the process's CPU kernels for products: "avx512_vnni", "avx_vnni", "avx512", "avx2", "baseline", "neon",
   or "reference", which is the floating-point form that other devices run. All give the same bits, except that
   weight-only products round as any float32 product may. The default is the fastest that the chip has; or the one that
   TN_QUANTIZED_ENGINE names in the environment; or failing that, TN_CPU_ISA. */

TN_API const char *tn_get_quantized_engine(void);
/* One that the chip cannot run is an error, which lists those that it can. */
TN_API tn_status tn_set_quantized_engine(const char *name);
/* The engines that the chip can run, fastest first; NULL past the last. */
TN_API const char *tn_quantized_engine_at(int64_t index);

#endif
