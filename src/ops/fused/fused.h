/* Products joined with the sum and the activation that follow them, and their weights as panels. docs/kernels/fused.md
   has the contracts. */
#ifndef OPS_FUSED_H
#define OPS_FUSED_H

#include "ops/ops.h"

/* A packed op takes the arguments of its fused one, with panels for the weight, and then some of its own. */
#define FUSED_OPERANDS(weight) "Tensor input, Tensor " weight ", Tensor? bias, Tensor? residual, str activation"
#define FUSED_WINDOW "int[] stride, int[] padding, int[] dilation, int groups"

enum { FUSED_INPUT, FUSED_WEIGHT, FUSED_BIAS, FUSED_RESIDUAL, FUSED_ACTIVATION };
enum { FUSED_SIZE = FUSED_ACTIVATION + 1, PACKED_OUTPUTS };
enum {
    FUSED_STRIDE = FUSED_ACTIVATION + 1,
    FUSED_PADDING,
    FUSED_DILATION,
    FUSED_GROUPS,
    PACKED_WEIGHT_SIZE,
    PACKED_SIDE
};

/* Checks the arguments that say what follows the product. */
bool check_epilogue(const tn_op_call *call);
/* Whether a convolution's padding has two values for each axis: those before, and then those after. */
static inline bool pads_unevenly(const tn_op_call *call, int64_t axes) {
    return tn_arg_dims(call, FUSED_PADDING).count == 2 * axes;
}

/* The result of a fused or packed call, from plain ops and a plain weight. */
tn_tensor *compose_linear(tn_op_call *call, tn_tensor *weight);
tn_tensor *compose_conv(tn_op_call *call, tn_tensor *weight);

/* ---- Panels ---- */

struct packing {
    tn_dims weight; /* its shape: [outputs, inputs of a group, taps...] */
    int64_t groups;
    int64_t side;  /* of the squares of outputs that Winograd's method makes, 2 or 4; or 1 for the plain sum */
    int64_t width; /* the outputs in a panel */
};

/* The width that this machine's kernels take, whatever `packing` has. */
int64_t native_panel_width(const struct packing *packing);
/* Whether Winograd's method can serve a convolution. */
bool allows_squares(const struct packing *packing, tn_dims stride, tn_dims dilation);
/* The side that is fastest on this machine for a result of [N, C, H, W], if allows_squares. */
int64_t fastest_side(const struct packing *packing, tn_dims result);

/* [panels, terms, width]. The weight's shape must be valid, with few enough elements to count. */
tn_dims panels_shape(const struct packing *packing);
tn_tensor *pack_panels(const struct packing *packing, tn_tensor *weight);
tn_tensor *unpack_panels(const struct packing *packing, tn_tensor *panels);

#endif
