/* What the quantized ops share: checks of scales and zero points, the step between bytes and reals, and packing.

   The primitives have TN_OP_MIXES_DEVICES, since a scale may be a number beside tensors on a GPU. */
#ifndef OPS_QUANTIZED_H
#define OPS_QUANTIZED_H

#include "ops/ops.h"

#include <tensor/quantized_ops.h>

/* Arguments that follow each other in several schemas. */
#define OUTPUT_ARGS "Tensor? output_scale=None, Tensor? output_zero_point=None, str activation=\"none\""
#define RESIDUAL_ARGS "Tensor? residual=None, Tensor? residual_scale=None, Tensor? residual_zero_point=None"

static inline bool is_byte(tn_dtype dtype) {
    return dtype == TN_INT8 || dtype == TN_UINT8;
}

static inline int64_t least_byte(tn_dtype dtype) {
    return dtype == TN_INT8 ? INT8_MIN : 0;
}

/* Whether the engine is the one that runs composed forms. */
bool is_reference_engine(void);

/* ---- Checks ---- */

bool check_bytes(const tn_op_call *call, tn_dtype dtype, const char *name);
bool check_byte_range(const tn_op_call *call, int64_t quant_min, int64_t quant_max, tn_dtype dtype);
/* Whether an argument is None, has one element, or is a vector of `channels`. */
bool check_scale(const tn_op_call *call, int arg, int64_t channels);
bool check_zero_point(const tn_op_call *call, int arg, int64_t channels);
/* Values at `arg`, then their scale and zero point. Bytes must have a scale, and a zero point comes only with one. */
bool check_quantized_operand(const tn_op_call *call, int arg, const char *name, bool may_be_real);
bool check_quantized_activation(const tn_op_call *call, int arg);
/* OUTPUT_ARGS, from `arg` on. */
bool check_quantized_output(const tn_op_call *call, int arg);
/* RESIDUAL_ARGS. */
bool check_quantized_residual(const tn_op_call *call, int arg);
/* Whether an argument is int8. */
bool check_int8_weight(const tn_op_call *call, int arg);
/* For a shape rule: kernels get a vector of scales in float32, and read a single one in any dtype. */
void require_scales(tn_op_call *call, int arg);

tn_quantized quantized_arg(tn_op_call *call, int arg);

/* ---- Between bytes and reals ---- */

/* (input - zero point) * scale + bias + residual, through the activation; then quantized, if there is an output scale.
   Any member that is a tensor may be NULL but the input's values, and any but the residual's may be per channel. */
struct requantizing {
    tn_quantized input, residual;
    tn_tensor *bias, *output_scale, *output_zero_point;
    const char *activation; /* NULL for none */
    int64_t axis;
    tn_dtype dtype; /* of a quantized result */
    bool is_narrowed;
    int64_t quant_min, quant_max;
};

/* Fills in what OUTPUT_ARGS say. */
void read_quantized_output(tn_op_call *call, int arg, struct requantizing *step);
tn_tensor *requantize(const struct requantizing *step);
/* A scale, zero point or bias in float32, as it broadcasts along `axis`. NULL stays NULL. */
tn_tensor *qparam_along(tn_tensor *parameter, int64_t axis, int64_t ndim);
/* round(reals / scale) + zero_point, not clamped, in float32. */
tn_tensor *nearest_steps(tn_tensor *reals, tn_tensor *scale, tn_tensor *zero_point, int64_t axis);
/* values - zero_point in a real dtype, for one zero point or none. */
tn_tensor *centred(tn_tensor *values, tn_tensor *zero_point, tn_dtype dtype);

/* ---- Packing ---- */

/* Whether a weight has 2 to 5 dimensions, is not empty, splits into groups, and has sums that fit 32 bits. */
bool check_packable(const char *caller, tn_dims shape, int64_t groups);
tn_dims packed_bytes_shape(tn_dims weight, int64_t groups);
tn_tensor *pack_bytes(tn_tensor *weight, int64_t groups);
tn_tensor *unpack_bytes(tn_tensor *packed, tn_dims shape, int64_t groups);

/* ---- For typed functions ---- */

/* A product's options may have a residual and a packed weight. */
tn_quantized_options read_quantized_options(const tn_op *op, const tn_quantized_options *given, bool is_product);
tn_value quantized_activation(const tn_op *op, tn_quantized_activation activation);

#endif
