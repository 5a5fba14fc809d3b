/* Linear layers and convolutions whose weights are packed already. See packed.h. */
#include <string.h>

#include "cpu/conv.h"

enum { INPUT, PANELS, BIAS, RESIDUAL, ACTIVATION };
enum { OUTPUTS = ACTIVATION + 2 };
enum { STRIDE = ACTIVATION + 1, PADDING, DILATION, GROUPS, WEIGHT_SIZE, SIDE };

/* The multiplications that are worth a thread. Fetching a weight takes as long as a few of them. */
#define PACKED_GRAIN (1 << 18)
#define FETCH_COST 8
/* A block of rows meets every panel, so it should stay in the L2 cache. Yet it must be high enough to hide the fetching
   of the weights. */
#define BLOCK_FLOATS 98304
#define LEAST_BLOCK_ROWS 48
#define MOST_BLOCK_ROWS 192

/* ---- What the two kernels share ---- */

/* Whether the panels are as wide as this instruction set has them, for so many columns in a group. */
static bool panels_suit(const tn_array *panels, int64_t columns) {
    int64_t width = panels->shape[2], usual = cpu_active->product->panel_columns;
    return columns > usual ? width == usual : width >= panel_width(columns);
}

static bool has_strides_of(const tn_array *array, const tn_array *model) {
    for (int back = 1; back <= model->ndim; back++) {
        int at = array->ndim - back, model_at = model->ndim - back;
        if (model->shape[model_at] > 1 &&
            (at < 0 || array->shape[at] == 1 || array->strides[at] != model->strides[model_at]))
            return false;
    }
    return true;
}

/* The elements of `array` as they would lie in `model`, which is dense: its own, or a copy. NULL is an error. */
static void *laid_out_like(const tn_kernel_call *call, const tn_array *array, tn_array model) {
    if (has_strides_of(array, &model))
        return array->data;
    model.data = tn_kernel_scratch(call, (size_t)model.numel * sizeof(float));
    if (model.data)
        cpu_copy(&model, array);
    return model.data;
}

static bool read_epilogue(const tn_kernel_call *call, cpu_epilogue *epilogue) {
    static const char *const names[CPU_ACTIVATION_COUNT] = {"none", "relu",    "relu6", "gelu",        "gelu_tanh",
                                                            "silu", "sigmoid", "tanh",  "hardsigmoid", "hardswish"};
    const tn_array *residual = call->args[RESIDUAL].array;
    *epilogue = (cpu_epilogue){.result = call->results[0].data};
    for (cpu_activation activation = 0; activation < CPU_ACTIVATION_COUNT; activation++)
        if (strcmp(names[activation], call->args[ACTIVATION].string) == 0)
            epilogue->activation = activation;
    epilogue->residual = residual ? laid_out_like(call, residual, call->results[0]) : NULL;
    return !residual || epilogue->residual;
}

static const float *bias_of(const tn_kernel_call *call) {
    return call->args[BIAS].array ? call->args[BIAS].array->data : NULL;
}

/* ---- Rows with no gaps, times the panels ---- */

typedef struct row_job {
    const float *input, *panels, *bias;
    float *output;
    int64_t rows, columns, depth, width;
    int64_t panel_count, block_rows;
    const cpu_epilogue *epilogue;
} row_job;

/* An item is one panel for one block of rows. */
static void multiply_items(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const row_job *job = data;
    const cpu_packed_loops *loops = packed_loops();
    int64_t a_rows[MOST_BLOCK_ROWS], c_rows[MOST_BLOCK_ROWS], a_depth[CPU_PANEL_DEPTH];
    int64_t block = even_piece(job->depth, cpu_active->product->panel_depth);
    fill_steps(a_rows, job->block_rows, job->depth);
    fill_steps(c_rows, job->block_rows, job->columns);
    fill_steps(a_depth, block, 1);
    cpu_panel_product product = {.a_rows = a_rows, .a_depth = a_depth, .c_rows = c_rows, .panel_stride = job->width};
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item / job->panel_count * job->block_rows, column = item % job->panel_count * job->width;
        product.rows = smaller(job->block_rows, job->rows - row);
        product.columns = smaller(job->width, job->columns - column);
        product.c = job->output + row * job->columns + column;
        product.bias = job->bias ? job->bias + column : NULL;
        for (int64_t k = 0; k < job->depth; k += block) {
            product.a = job->input + row * job->depth + k;
            product.panel = job->panels + column * job->depth + k * job->width;
            product.depth = smaller(block, job->depth - k);
            product.accumulate = k > 0;
            loops->stream_panel(&product);
        }
        loops->finish(job->epilogue, product.c, product.rows, product.columns, job->columns);
    }
}

static void multiply_rows(const tn_kernel_call *call, int64_t columns, const cpu_epilogue *epilogue) {
    const tn_array *panels = call->args[PANELS].array;
    row_job job = {.input = call->args[INPUT].array->data,
                   .panels = panels->data,
                   .bias = bias_of(call),
                   .output = call->results[0].data,
                   .rows = call->results[0].numel / columns,
                   .columns = columns,
                   .depth = panels->shape[1],
                   .width = panels->shape[2],
                   .panel_count = panels->shape[0],
                   .epilogue = epilogue};
    int64_t parts = cpu_part_count((job.rows + FETCH_COST) * columns, divide_up(PACKED_GRAIN, larger(job.depth, 16)));
    int64_t limit = larger(LEAST_BLOCK_ROWS, smaller(MOST_BLOCK_ROWS, BLOCK_FLOATS / job.depth));
    int64_t blocks = divide_up(job.rows, limit);
    /* Threads that cannot have the same number of whole panels share the rows instead. */
    if (blocks > 1 || (job.panel_count < 4 * parts && columns % (parts * job.width) != 0))
        blocks = round_up(blocks, parts);
    job.block_rows = smaller(job.rows, round_up(divide_up(job.rows, blocks), 2));
    int64_t items = divide_up(job.rows, job.block_rows) * job.panel_count;
    cpu_run_balanced(smaller(parts, items), items, items, multiply_items, &job);
}

static tn_kernel_result packed_linear(const tn_kernel_call *call) {
    const tn_array *panels = call->args[PANELS].array;
    int64_t outputs = call->args[OUTPUTS].integer;
    cpu_epilogue epilogue;
    if (panels->numel == 0 || !panels_suit(panels, outputs))
        return TN_KERNEL_DECLINED;
    if (!read_epilogue(call, &epilogue))
        return TN_KERNEL_FAILED;
    multiply_rows(call, outputs, &epilogue);
    return TN_KERNEL_DONE;
}

/* ---- Convolutions ---- */

/* An array of images or sequences, with any strides, and with or without a batch. */
static conv_image image_of(const tn_array *array, int64_t axes) {
    const int64_t *shape = array->shape + array->ndim - axes, *strides = array->strides + array->ndim - axes;
    bool has_batch = array->ndim == axes + 2;
    return (conv_image){.data = array->data,
                        .batch = has_batch ? shape[-2] : 1,
                        .channels = shape[-1],
                        .size = {axes == 2 ? shape[0] : 1, shape[axes - 1], 1},
                        .batch_stride = has_batch ? strides[-2] : 0,
                        .channel_stride = strides[-1],
                        .stride = {axes == 2 ? strides[0] : 0, strides[axes - 1]}};
}

static conv_axis axis_of(const tn_kernel_arg *args, int64_t axis) {
    if (axis < 0)
        return (conv_axis){0, 1, 1, 1};
    return (conv_axis){-args[PADDING].dims->at[axis], args[STRIDE].dims->at[axis], args[WEIGHT_SIZE].dims->at[2 + axis],
                       args[DILATION].dims->at[axis]};
}

/* The input with no gaps and its channels last, whose strides go to `strides`. Its data is still the given one's. */
static tn_array with_channels_last(tn_array array, int64_t axes, int64_t *strides) {
    int64_t channels = array.ndim - axes - 1, stride = array.shape[channels];
    for (int64_t dim = array.ndim - 1; dim >= 0; dim--) {
        strides[dim] = dim == channels ? 1 : stride;
        stride *= dim == channels ? 1 : array.shape[dim];
    }
    array.strides = strides;
    return array;
}

/* Whether each pixel of the target reads the same one of the source, and no other. */
static bool is_pointwise(const conv_plan *plan) {
    bool is_same = conv_tap_count(plan) == 1;
    for (int axis = CONV_Y; axis <= CONV_X; axis++)
        is_same &= plan->axes[axis].origin == 0 && plan->axes[axis].step == 1 &&
                   plan->source.size[axis] == plan->target.size[axis];
    return is_same;
}

/* With one tap along an axis, the pixels that a stride steps over need not be staged. */
static void skip_unread_pixels(conv_plan *plan) {
    for (int axis = CONV_Y; axis <= CONV_X; axis++) {
        conv_axis *along = &plan->axes[axis];
        if (along->taps == 1 && along->origin == 0 && plan->target.size[axis] > 1) {
            plan->source.stride[axis] *= along->step;
            plan->source.size[axis] = divide_up(plan->source.size[axis], along->step);
            along->step = 1;
        }
    }
}

static conv_pass describe_pass(const tn_kernel_call *call, const tn_array *input, const cpu_epilogue *epilogue) {
    const tn_kernel_arg *args = call->args;
    const tn_array *panels = args[PANELS].array;
    int64_t axes = args[STRIDE].dims->count, width = panels->shape[2], tap = args[WEIGHT_SIZE].dims->at[1] * width;
    conv_plan plan = {.source = image_of(input, axes),
                      .target = image_of(&call->results[0], axes),
                      .axes = {axis_of(args, axes - 2), axis_of(args, axes - 1), axis_of(args, -1)},
                      .packed_width = width,
                      .packed_side = args[SIDE].integer};
    return (conv_pass){.plan = plan,
                       .bias = bias_of(call),
                       .weight = panels->data,
                       .tap_strides = {plan.axes[CONV_X].taps * tap, tap},
                       .input_stride = width,
                       .output_stride = 1,
                       .group_stride = conv_is_depthwise(&plan, args[GROUPS].integer) ? 1 : panels->shape[1] * width,
                       .epilogue = epilogue};
}

static tn_kernel_result packed_conv(const tn_kernel_call *call) {
    const tn_array *input = call->args[INPUT].array, *panels = call->args[PANELS].array;
    int64_t axes = call->args[STRIDE].dims->count, groups = call->args[GROUPS].integer, strides[TN_MAX_DIMS];
    cpu_epilogue epilogue = {0};
    conv_pass pass = describe_pass(call, input, &epilogue);
    bool is_depthwise = conv_is_depthwise(&pass.plan, groups);
    if (panels->numel == 0 ||
        !(is_depthwise ? panels->shape[0] == 1 : panels_suit(panels, pass.plan.target.channels / groups)))
        return TN_KERNEL_DECLINED;
    if (!read_epilogue(call, &epilogue))
        return TN_KERNEL_FAILED;
    tn_array pixels = with_channels_last(*input, axes, strides);
    if (groups == 1 && is_pointwise(&pass.plan) && has_strides_of(input, &pixels)) {
        multiply_rows(call, pass.plan.target.channels, &epilogue);
        return TN_KERNEL_DONE;
    }
    if (is_depthwise && !conv_is_channels_last(&pass.plan.source)) {
        pixels.data = laid_out_like(call, input, pixels);
        if (!pixels.data)
            return TN_KERNEL_FAILED;
        pass.plan.source = image_of(&pixels, axes);
    }
    skip_unread_pixels(&pass.plan);
    return conv_run_pass(call, &pass, groups);
}

const cpu_kernel cpu_packed_kernels[] = {
    {"_packed_linear", packed_linear, NULL},
    {"_packed_conv", packed_conv, NULL},
    {0},
};
