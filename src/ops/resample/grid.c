/* Sampling at the points of a grid, and the grids of affine maps.

   _grid_sample reads with the filter's derivatives of given orders along each axis, and _grid_splat is its transpose.
   The gradients of each are those two again, so they serve every order of derivative. */
#include "ops/ops.h"

enum { INPUT, GRID, MODE, PADDING, ALIGN_CORNERS, ORDERS, SIZE };

/* The degree of each mode's polynomial. Derivatives above it are zero. */
static const int64_t degrees[] = {[TN_GRID_BILINEAR] = 1, [TN_GRID_NEAREST] = 0, [TN_GRID_BICUBIC] = 3};

/* ---- Checks ---- */

static bool check_grid(const tn_op_call *call, tn_dims image) {
    const tn_array *grid = tn_arg_array(call, GRID);
    int64_t rank = image.count - 2, mode = tn_arg_int(call, MODE), padding = tn_arg_int(call, PADDING);
    if (rank < 2 || rank > 3 || grid->ndim != image.count || grid->shape[0] != image.at[0] ||
        grid->shape[rank + 1] != rank)
        tn_call_fail(call, TN_ERROR_SHAPE,
                     "expected [N, C, H, W] with a grid of [N, H', W', 2], or the same for a volume, but got %s and %s",
                     tn_dims_text(image).text, array_shape_text(grid).text);
    else if (dims_contain(&(tn_dims){rank, {image.at[2], image.at[3], image.at[4]}}, 0))
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot sample an empty image, of shape %s", tn_dims_text(image).text);
    else if (mode < TN_GRID_BILINEAR || mode > TN_GRID_BICUBIC)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%lld is not a tn_grid_mode", (long long)mode);
    else if (padding < TN_GRID_PAD_ZEROS || padding > TN_GRID_PAD_REFLECTION)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%lld is not a tn_grid_padding", (long long)padding);
    else if (mode == TN_GRID_BICUBIC && rank == 3)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "the bicubic mode does not take volumes");
    return !tn_error() && check_dtype(call, tn_arg_array(call, INPUT)->dtype, REALS) &&
           check_same_dtype(call, INPUT, GRID);
}

/* ---- The primitives ---- */

/* The shape of what the grid reads from an image. */
static tn_dims sampled_shape(const tn_op_call *call, tn_dims image) {
    for (int64_t d = 2; d < image.count; d++)
        image.at[d] = tn_arg_array(call, GRID)->shape[d - 1];
    return image;
}

static bool require_operands(tn_op_call *call, tn_dims image) {
    tn_dtype dtype = tn_arg_array(call, INPUT)->dtype;
    tn_dims orders = tn_arg_dims(call, ORDERS);
    if (!check_grid(call, image))
        return false;
    if (dtype != compute_dtype(dtype))
        tn_call_fail(call, TN_ERROR_DTYPE, "takes float32 and float64, and not %s", tn_dtype_name(dtype));
    bool valid = orders.count == image.count - 2;
    for (int64_t axis = 0; axis < orders.count; axis++)
        valid = valid && orders.at[axis] >= 0 && orders.at[axis] <= degrees[tn_arg_int(call, MODE)];
    if (!valid)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "the filter has no derivative of orders %s", tn_dims_text(orders).text);
    tn_require_arg(call, INPUT, dtype, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, GRID, dtype, TN_CONTIGUOUS_FORMAT);
    return !tn_error();
}

static void sample_shape(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, INPUT);
    if (require_operands(call, tn_array_shape(input)))
        tn_define_result(call, 0, input->dtype, sampled_shape(call, tn_array_shape(input)), TN_CONTIGUOUS_FORMAT);
}

static void splat_shape(tn_op_call *call) {
    tn_dims image = tn_arg_dims(call, SIZE);
    if (require_operands(call, image) && check_shape(call, INPUT, "values", sampled_shape(call, image)))
        tn_define_result(call, 0, tn_arg_array(call, INPUT)->dtype, image, TN_CONTIGUOUS_FORMAT);
}

#define SAVED_FILTER(step)                                                                                             \
    TENSOR(tn_saved_arg(step, GRID)), INT(tn_saved_int(step, MODE)), INT(tn_saved_int(step, PADDING)),                 \
        BOOL(tn_saved_int(step, ALIGN_CORNERS))

/* The gradient of sum(values * sample(image)) for the grid. */
static tn_tensor *grid_gradient(tn_backward_step *step, tn_tensor *image, tn_tensor *values) {
    tn_dims orders = tn_saved_dims(step, ORDERS);
    tn_list *components = tn_list_new();
    for (int64_t axis = 0; axis < orders.count; axis++) {
        tn_scope scope = tn_scope_begin();
        tn_dims raised = orders;
        bool is_zero = ++raised.at[axis] > degrees[tn_saved_int(step, MODE)];
        tn_tensor *terms = is_zero
                               ? tn_zeros_like(values)
                               : tn_mul(values, CALL(grid_sample_op, TENSOR(image), SAVED_FILTER(step), DIMS(&raised)));
        tn_list_append(components, tn_sum_dim(terms, TN_DIMS(1), false));
        tn_scope_end(scope);
    }
    return tn_stack(components, -1);
}

static void sample_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_dims orders = tn_saved_dims(step, ORDERS), size = tn_array_shape(tn_saved_array(step, INPUT));
    if (tn_needs_grad(step, INPUT))
        tn_set_arg_grad(step, INPUT, CALL(grid_splat_op, TENSOR(grad), SAVED_FILTER(step), DIMS(&orders), DIMS(&size)));
    if (tn_needs_grad(step, GRID))
        tn_set_arg_grad(step, GRID, grid_gradient(step, tn_saved_arg(step, INPUT), grad));
}

static void splat_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_dims orders = tn_saved_dims(step, ORDERS);
    if (tn_needs_grad(step, INPUT))
        tn_set_arg_grad(step, INPUT, CALL(grid_sample_op, TENSOR(grad), SAVED_FILTER(step), DIMS(&orders)));
    if (tn_needs_grad(step, GRID))
        tn_set_arg_grad(step, GRID, grid_gradient(step, grad, tn_saved_arg(step, INPUT)));
}

#define FILTER_ARGS "Tensor grid, int interpolation_mode, int padding_mode, bool align_corners"

const tn_op grid_sample_op = {
    SCHEMA("_grid_sample(Tensor input, " FILTER_ARGS ", int[] orders) -> Tensor"),
    .shape = sample_shape,
    .derivative = sample_derivative,
    .saves = {TN_SAVE_ARG(GRID), TN_SAVE_ARG(INPUT) | TN_SAVE_ARG(GRID)},
    .batch = batch_items,
};

const tn_op grid_splat_op = {
    SCHEMA("_grid_splat(Tensor values, " FILTER_ARGS ", int[] orders, int[] size) -> Tensor"),
    .shape = splat_shape,
    .derivative = splat_derivative,
    .saves = {TN_SAVE_ARG(GRID), TN_SAVE_ARG(INPUT) | TN_SAVE_ARG(GRID)},
};

/* ---- grid_sampler ---- */

static void grid_sampler_compose(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, INPUT);
    const tn_op *op = tn_call_op(call);
    int ndim = op == &grid_sampler_2d_op ? 4 : op == &grid_sampler_3d_op ? 5 : input->ndim;
    if (input->ndim != ndim)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected an input of %d dimensions, but got %s", ndim,
                     array_shape_text(input).text);
    if (!check_grid(call, tn_array_shape(input)))
        return;
    tn_dims orders = {ndim - 2, {0}};
    tn_tensor *output =
        CALL(grid_sample_op, TENSOR(widened(tn_arg_tensor(call, INPUT))), TENSOR(widened(tn_arg_tensor(call, GRID))),
             tn_arg_value(call, MODE), tn_arg_value(call, PADDING), tn_arg_value(call, ALIGN_CORNERS), DIMS(&orders));
    tn_set_result(call, 0, tn_to_dtype(output, input->dtype));
}

const tn_op grid_sampler_op = {
    SCHEMA("grid_sampler(Tensor input, " FILTER_ARGS ") -> Tensor"),
    .compose = grid_sampler_compose,
    AUTOCAST(FLOAT32, WIDEST),
};

const tn_op grid_sampler_2d_op = {
    SCHEMA("grid_sampler_2d(Tensor input, " FILTER_ARGS ") -> Tensor"),
    .compose = grid_sampler_compose,
    AUTOCAST(FLOAT32, KEEP),
};

const tn_op grid_sampler_3d_op = {
    SCHEMA("grid_sampler_3d(Tensor input, " FILTER_ARGS ") -> Tensor"),
    .compose = grid_sampler_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_grid_sample(tn_tensor *input, tn_tensor *grid) {
    return tn_grid_sample_with(input, grid, TN_GRID_BILINEAR, TN_GRID_PAD_ZEROS, false);
}

tn_tensor *tn_grid_sample_with(tn_tensor *input, tn_tensor *grid, tn_grid_mode mode, tn_grid_padding padding_mode,
                               bool align_corners) {
    return CALL(grid_sampler_op, TENSOR(input), TENSOR(grid), INT(mode), INT(padding_mode), BOOL(align_corners));
}

/* ---- affine_grid_generator ---- */

/* The centres of `count` elements, between -1 and 1. */
static tn_tensor *centres(int64_t count, bool align_corners, tn_dtype dtype, tn_device device) {
    tn_tensor *doubled = tn_arange(1 - count, count, 2, dtype, device);
    return tn_div(doubled, tn_int(align_corners && count > 1 ? count - 1 : count));
}

static bool check_affine(const tn_op_call *call) {
    const tn_array *theta = tn_arg_array(call, 0);
    tn_dims size = tn_arg_dims(call, 1);
    bool valid = size.count == 4 || size.count == 5;
    for (int64_t d = 0; d < size.count; d++)
        valid = valid && size.at[d] > 0;
    if (!valid)
        tn_call_fail(call, TN_ERROR_SHAPE, "`size` must be a positive [N, C, H, W] or [N, C, D, H, W], but is %s",
                     tn_dims_text(size).text);
    return valid && check_dtype(call, theta->dtype, REALS) &&
           check_shape(call, 0, "`theta`", TN_DIMS(size.at[0], size.count - 2, size.count - 1));
}

/* Each point is theta times (x, y, 1) or (x, y, z, 1). */
static void affine_grid_compose(tn_op_call *call) {
    if (!check_affine(call))
        return;
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    tn_dims shape = tn_arg_dims(call, 1);
    int64_t rank = shape.count - 2;
    dims_remove(&shape, 1);
    tn_list *columns = tn_list_new();
    for (int64_t d = rank; d >= 1; d--)
        tn_list_append(columns,
                       lay_along(centres(shape.at[d], tn_arg_int(call, 2), compute_dtype(dtype), tn_call_device(call)),
                                 d - 1, rank));
    tn_list_append(columns, tn_ones(TN_NO_DIMS, compute_dtype(dtype), tn_call_device(call)));
    tn_tensor *points = tn_view(tn_stack(tn_broadcast_tensors(columns), -1), TN_DIMS(1, -1, rank + 1));
    tn_tensor *grid = tn_bmm(tn_expand(points, TN_DIMS(shape.at[0], -1, -1)), tn_mt(widened(tn_arg_tensor(call, 0))));
    dims_insert(&shape, shape.count, rank);
    tn_set_result(call, 0, tn_to_dtype(tn_view(grid, shape), dtype));
}

const tn_op affine_grid_op = {
    SCHEMA("affine_grid_generator(Tensor theta, int[] size, bool align_corners) -> Tensor"),
    .compose = affine_grid_compose,
};

tn_tensor *tn_affine_grid(tn_tensor *theta, tn_dims size, bool align_corners) {
    return CALL(affine_grid_op, TENSOR(theta), DIMS(&size), BOOL(align_corners));
}
