/* 3 x 3 convolutions by Winograd's method. loops/winograd.c has the transforms; here are the products between them. */
#include "cpu/conv.h"

/* With fewer channels or squares, the transforms cost more than they save. */
#define MIN_CHANNELS 24
#define MIN_SQUARES 256

bool winograd_suits(const conv_plan *plan) {
    int64_t squares = conv_slice_count(&plan->target), pixels = squares;
    for (int axis = CONV_Y; axis <= CONV_X; axis++) {
        if (plan->axes[axis].taps != 3 || plan->axes[axis].step != 1 || plan->axes[axis].tap_step != 1)
            return false;
        squares *= divide_up(plan->target.size[axis], 2);
        pixels *= plan->target.size[axis];
    }
    return plan->columns.groups == 1 && !plan->columns.depthwise &&
           smaller(plan->staged.channels, plan->columns.outputs) >= MIN_CHANNELS && squares >= MIN_SQUARES &&
           pixels >= 3 * squares && tn_get_setting(TN_SETTING_CONV_WINOGRAD);
}

/* Both strides are odd numbers of cache lines where they can be, which spreads their rows over the cache's sets. */
static int64_t square_stride(int64_t channels) {
    return channels > 64 ? round_up(channels, 16) | 16 : panel_width(channels);
}

int64_t winograd_point_stride(const conv_plan *plan, int64_t channels) {
    return round_up(plan->squares * square_stride(channels), 16) | 16;
}

void winograd_transform_weights(const conv_plan *plan, cpu_transform kind, float *weights, int64_t width) {
    int64_t floats = plan->staged.channels * width;
    cpu_active->transform_squares(kind, &(cpu_squares){.pixels = weights,
                                                       .corners = (const int64_t[]){0},
                                                       .row_stride = 3 * floats,
                                                       .column_stride = floats,
                                                       .points = weights,
                                                       .point_stride = floats,
                                                       .count = 1,
                                                       .channels = floats});
}

static cpu_squares source_squares(const conv_work *work) {
    const conv_plan *plan = work->plan;
    return (cpu_squares){.pixels = work->staged,
                         .corners = work->staged_corners,
                         .row_stride = plan->staged.stride[CONV_Y],
                         .column_stride = plan->staged.stride[CONV_X],
                         .points = work->source_points,
                         .point_stride = winograd_point_stride(plan, plan->staged.channels),
                         .square_stride = square_stride(plan->staged.channels),
                         .count = work->squares,
                         .channels = plan->staged.channels};
}

static cpu_squares target_squares(const conv_work *work) {
    return (cpu_squares){.pixels = work->target,
                         .corners = work->target_corners,
                         .row_stride = work->target_stride[CONV_Y],
                         .column_stride = work->target_stride[CONV_X],
                         .points = work->target_points,
                         .point_stride = winograd_point_stride(work->plan, work->plan->widest),
                         .square_stride = panel_width(work->panel.columns),
                         .count = work->squares,
                         .channels = work->panel.columns};
}

static void transform(const conv_work *work, cpu_transform kind, const cpu_squares *squares) {
    (work->plan->side == 2 ? cpu_active->transform_squares : packed_loops()->transform_wide_squares)(kind, squares);
}

void winograd_transform_source(const conv_work *work) {
    cpu_squares source = source_squares(work);
    transform(work, CPU_FROM_PATCHES, &source);
}

void winograd_multiply(const conv_work *work, const float *weights, const float *bias) {
    cpu_squares source = source_squares(work), target = target_squares(work);
    int64_t inputs = source.channels, width = target.square_stride;
    int64_t block = even_piece(inputs, cpu_active->product->panel_depth);
    int64_t a_rows[CONV_BOX_SQUARES], c_rows[CONV_BOX_SQUARES], a_depth[CPU_PANEL_DEPTH];
    fill_steps(a_rows, work->squares, source.square_stride);
    fill_steps(c_rows, work->squares, width);
    fill_steps(a_depth, block, 1);
    cpu_panel_product product = {.a_rows = a_rows,
                                 .a_depth = a_depth,
                                 .panel_stride = conv_weight_stride(work),
                                 .c_rows = c_rows,
                                 .rows = work->squares,
                                 .columns = width};
    for (int64_t point = 0; point < conv_point_count(work->plan); point++) {
        for (int64_t k = 0; k < inputs; k += block) {
            product.a = source.points + point * source.point_stride + k;
            product.panel = weights + (point * inputs + k) * product.panel_stride;
            product.c = target.points + point * target.point_stride;
            product.depth = smaller(block, inputs - k);
            product.accumulate = k > 0;
            conv_multiply(work->plan, &product);
        }
    }
    target.bias = bias;
    transform(work, CPU_TO_OUTPUTS, &target);
}

void winograd_accumulate(const conv_work *work, float *sums) {
    cpu_squares source = source_squares(work), target = target_squares(work);
    cpu_active->transform_squares(CPU_FROM_OUTPUTS, &target);
    int64_t inputs = source.channels, widest = work->plan->widest, block = smaller(inputs, CPU_PANEL_DEPTH);
    int64_t a_rows[CPU_PANEL_DEPTH], c_rows[CPU_PANEL_DEPTH], a_depth[CONV_BOX_SQUARES];
    fill_steps(a_rows, block, 1);
    fill_steps(c_rows, block, widest);
    fill_steps(a_depth, work->squares, source.square_stride);
    cpu_panel_product product = {.a_rows = a_rows,
                                 .a_depth = a_depth,
                                 .panel_stride = target.square_stride,
                                 .c_rows = c_rows,
                                 .columns = target.square_stride,
                                 .depth = work->squares,
                                 .accumulate = true};
    for (int64_t point = 0; point < conv_point_count(work->plan); point++) {
        for (int64_t row = 0; row < inputs; row += block) {
            product.a = source.points + point * source.point_stride + row;
            product.panel = target.points + point * target.point_stride;
            product.c = sums + (point * inputs + row) * widest;
            product.rows = smaller(block, inputs - row);
            cpu_active->product->multiply_panel(&product);
        }
    }
}
