/* The fused products with their weights as panels. A CPU kernel takes those that suit it, in float32. Any other call
   unpacks them, so a packed program is right on every machine, and fast on the one that packed it. */
#include "ops/fused/fused.h"
#include "ops/windows/window.h"

/* ---- What the two share ---- */

static int64_t given_width(const tn_op_call *call) {
    const tn_array *panels = tn_arg_array(call, FUSED_WEIGHT);
    return panels->ndim == 3 && panels->shape[2] > 0 ? panels->shape[2] : 1;
}

static bool check_weight_size(const tn_op_call *call, tn_dims weight) {
    bool valid = weight.at[0] > 0;
    for (int64_t dim = 0, count = 1; dim < weight.count && valid; dim++)
        valid = weight.at[dim] > 0 && !__builtin_mul_overflow(count, weight.at[dim], &count) && count < INT64_MAX / 8;
    if (!valid)
        tn_call_fail(call, TN_ERROR_SHAPE, "panels cannot hold a weight of shape %s", tn_dims_text(weight).text);
    return valid;
}

static bool check_operands(const tn_op_call *call, const struct packing *packing) {
    return check_epilogue(call) && check_same_dtype(call, FUSED_INPUT, FUSED_WEIGHT) &&
           check_same_dtype(call, FUSED_INPUT, FUSED_BIAS) &&
           check_shape(call, FUSED_WEIGHT, "panels", panels_shape(packing)) &&
           check_shape(call, FUSED_BIAS, "a bias", TN_DIMS(packing->weight.at[0]));
}

/* Widens the product's shape for the residual, and sends to the kernels only what they take. */
static bool prepare_kernels(tn_op_call *call, tn_dims *shape) {
    const tn_array *residual = tn_arg_array(call, FUSED_RESIDUAL);
    tn_dtype dtype = tn_arg_array(call, FUSED_INPUT)->dtype;
    tn_dims product = *shape;
    if (residual && !dims_broadcast(shape, residual->shape, residual->ndim)) {
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot add a residual of shape %s to a product of shape %s",
                     array_shape_text(residual).text, tn_dims_text(product).text);
        return false;
    }
    if (dtype != TN_FLOAT32 || !tn_dims_equal(product, *shape))
        tn_skip_kernels(call);
    tn_require_arg(call, FUSED_WEIGHT, dtype, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, FUSED_BIAS, dtype, TN_CONTIGUOUS_FORMAT);
    return true;
}

/* ---- Linear layers ---- */

static struct packing linear_packing(const tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, FUSED_INPUT);
    int64_t inputs = input->ndim > 0 ? input->shape[input->ndim - 1] : 0;
    return (struct packing){TN_DIMS(tn_arg_int(call, PACKED_OUTPUTS), inputs), 1, 1, given_width(call)};
}

static bool check_linear_input(const tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, FUSED_INPUT), *panels = tn_arg_array(call, FUSED_WEIGHT);
    if (input->ndim == 0 || (panels->ndim == 3 && input->shape[input->ndim - 1] != panels->shape[1]))
        tn_call_fail(call, TN_ERROR_SHAPE, "an input of shape %s does not fit panels of shape %s",
                     array_shape_text(input).text, array_shape_text(panels).text);
    return !tn_error();
}

static void linear_shape(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, FUSED_INPUT);
    struct packing packing = linear_packing(call);
    if (!check_linear_input(call) || !check_weight_size(call, packing.weight) || !check_operands(call, &packing))
        return;
    tn_dims shape = tn_array_shape(input);
    shape.at[shape.count - 1] = packing.weight.at[0];
    struct layout product;
    if (!layout_init(&product, shape.count, shape.at, input->dtype, input->device, op_label(tn_call_op(call))) ||
        (!arg_is_none(call, FUSED_SIZE) && !resolve_shape(call, &product.array, FUSED_SIZE, &shape)) ||
        !prepare_kernels(call, &shape))
        return;
    tn_require_arg(call, FUSED_INPUT, input->dtype, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, input->dtype, shape, TN_CONTIGUOUS_FORMAT);
}

static void linear_compose(tn_op_call *call) {
    struct packing packing = linear_packing(call);
    tn_set_result(call, 0,
                  tn_contiguous(compose_linear(call, unpack_panels(&packing, tn_arg_tensor(call, FUSED_WEIGHT)))));
}

const tn_op packed_linear_op = {
    SCHEMA("_packed_linear(" FUSED_OPERANDS("panels") ", int[]? size, int outputs) -> Tensor"),
    .shape = linear_shape,
    .compose = linear_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

/* ---- Convolutions ---- */

static struct packing conv_packing(const tn_op_call *call) {
    return (struct packing){tn_arg_dims(call, PACKED_WEIGHT_SIZE), tn_arg_int(call, FUSED_GROUPS),
                            tn_arg_int(call, PACKED_SIDE), given_width(call)};
}

static bool check_side(const tn_op_call *call, const struct packing *packing, const struct sliding_window *window) {
    if (packing->side != 1 && packing->side != 2 && packing->side != 4)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`side` must be 1, 2 or 4, but is %lld", (long long)packing->side);
    else if (packing->side > 1 && !allows_squares(packing, window->stride, window->dilation))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "squares need one group of 3 x 3 taps, with a stride and dilation of 1");
    return !tn_error();
}

/* The order of the dimensions in memory, outermost first. */
static tn_dims channels_last_order(int64_t ndim, int64_t axes) {
    tn_dims order = {ndim, {0}};
    for (int64_t dim = 0, channels = ndim - axes - 1; dim < ndim; dim++)
        order.at[dim] = dim < channels ? dim : dim < ndim - 1 ? dim + 1 : channels;
    return order;
}

static void define_channels_last(tn_op_call *call, tn_dims shape, int64_t axes) {
    tn_dims order = channels_last_order(shape.count, axes), strides = shape;
    for (int64_t i = shape.count - 1, stride = 1; i >= 0; i--) {
        strides.at[order.at[i]] = stride;
        if (shape.at[order.at[i]] > 0 && __builtin_mul_overflow(stride, shape.at[order.at[i]], &stride))
            stride = INT64_MAX;
    }
    tn_define_result_strided(call, 0, tn_arg_array(call, FUSED_INPUT)->dtype, shape, strides);
}

/* Counts uneven padding as a part of the input. An empty axis must stay so, to be refused. */
static bool include_padding(const tn_op_call *call, struct sliding_window *window, tn_dims *input) {
    int64_t axes = input->count - 2;
    if (!pads_unevenly(call, axes))
        return true;
    for (int64_t end = 0; end < 2; end++) {
        tn_dims zeros = tn_dims_from(window->padding.at + end * axes, axes);
        if (!check_axis_values(call, "each half of `padding`", &zeros, axes, 0))
            return false;
        for (int64_t axis = 0, *size = input->at + 2; axis < axes; axis++, size++)
            if (*size > 0 && __builtin_add_overflow(*size, zeros.at[axis], size))
                *size = INT64_MAX;
    }
    window->padding = dims_repeated(0, axes);
    return true;
}

static void conv_shape(tn_op_call *call) {
    struct packing packing = conv_packing(call);
    struct sliding_window window = {.stride = tn_arg_dims(call, FUSED_STRIDE),
                                    .padding = tn_arg_dims(call, FUSED_PADDING),
                                    .dilation = tn_arg_dims(call, FUSED_DILATION)};
    int axes = (int)packing.weight.count - 2;
    if (axes != 1 && axes != 2) {
        tn_call_fail(call, TN_ERROR_SHAPE, "expected a weight of 3 or 4 dimensions, but got %s",
                     tn_dims_text(packing.weight).text);
        return;
    }
    struct batch batch;
    if (!check_weight_size(call, packing.weight) || !batch_of(call, axes, &batch) ||
        !include_padding(call, &window, &batch.shape) ||
        !convolved_shape(call, &window, packing.groups, packing.weight, &batch.shape) ||
        !check_side(call, &packing, &window) || !check_operands(call, &packing))
        return;
    if (!batch.is_given)
        dims_remove(&batch.shape, 0);
    if (prepare_kernels(call, &batch.shape))
        define_channels_last(call, batch.shape, axes);
}

static void conv_compose(tn_op_call *call) {
    struct packing packing = conv_packing(call);
    tn_tensor *result = compose_conv(call, unpack_panels(&packing, tn_arg_tensor(call, FUSED_WEIGHT)));
    tn_dims channels = TN_DIMS(1 - packing.weight.count), last = TN_DIMS(-1);
    tn_set_result(call, 0,
                  tn_movedim(tn_clone_with(tn_movedim(result, channels, last), TN_CONTIGUOUS_FORMAT), last, channels));
}

const tn_op packed_conv_op = {
    SCHEMA("_packed_conv(" FUSED_OPERANDS("panels") ", " FUSED_WINDOW ", int[] weight_size, int side) -> Tensor"),
    .shape = conv_shape,
    .compose = conv_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};
