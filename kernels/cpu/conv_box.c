/* Cuts a convolution into boxes and panels, and stages their data. See conv.h. */
#include <string.h>

#include "cpu/conv.h"

#define LINE_FLOATS 16
/* A staged box shrinks to this many floats, so that it stays in the L2 cache, but not below MIN_BOX_PIXELS. */
#define STAGED_FLOATS 49152
#define MIN_BOX_PIXELS 192
/* The multiplications that are worth a thread. */
#define CONV_GRAIN (1 << 18)

conv_plan conv_forward_plan(const conv_problem *problem) {
    conv_plan plan = {.source = problem->input, .target = problem->output};
    for (int axis = 0; axis < CONV_AXES; axis++)
        plan.axes[axis] = (conv_axis){-problem->padding[axis], problem->stride[axis], problem->weight.size[axis],
                                      problem->dilation[axis]};
    return plan;
}

static conv_columns plan_columns(const conv_plan *plan, int64_t groups) {
    bool depthwise = groups > 1 && plan->source.channels == groups && plan->target.channels == groups;
    conv_columns columns = {.groups = depthwise ? 1 : groups, .inputs = plan->source.channels / groups};
    columns.outputs = plan->target.channels / columns.groups;
    columns.panels = divide_up(columns.outputs, cpu_active->product->panel_columns);
    columns.depthwise = depthwise;
    return columns;
}

conv_panel conv_panel_at(const conv_columns *columns, int64_t index) {
    int64_t width = cpu_active->product->panel_columns;
    int64_t group = index / columns->panels, column = index % columns->panels * width;
    return (conv_panel){.group = group,
                        .source_channel = columns->depthwise ? column : group * columns->inputs,
                        .target_channel = group * columns->outputs + column,
                        .columns = smaller(width, columns->outputs - column)};
}

/* How much of the source `outputs` neighbours read along an axis. */
static int64_t reach(const conv_axis *axis, int64_t outputs) {
    return axis->taps == 0 ? 0 : (outputs - 1) * axis->step + (axis->taps - 1) * axis->tap_step + 1;
}

/* The most squares that a box should have. */
static int64_t box_limit(const conv_plan *plan) {
    int64_t channels = larger(plan->staged.channels, 1);
    if (plan->winograd) /* large weights leave the cache between boxes, and so need larger ones */
        return channels * plan->target.channels > 128 * 128 ? CONV_BOX_SQUARES : CONV_BOX_SQUARES / 2;
    int64_t fitting = STAGED_FLOATS / channels / plan->axes[CONV_Y].step / plan->axes[CONV_X].step;
    return larger(MIN_BOX_PIXELS, smaller(CONV_BOX_PIXELS, fitting));
}

static void choose_box(conv_plan *plan) {
    const conv_image *target = &plan->target;
    int64_t limit = box_limit(plan), side = plan->side;
    int64_t height = divide_up(target->size[CONV_Y], side), width = divide_up(target->size[CONV_X], side);
    /* A box is at least a few rows high, or most of what is staged would be its border. */
    int64_t columns = even_piece(width, limit / smaller(height, 4 / side)), rows = even_piece(height, limit / columns);
    int64_t images = even_piece(conv_slice_count(target), limit / (rows * columns));
    plan->largest = (conv_box){.images = images, .size = {rows * side, columns * side}};
    plan->squares = images * rows * columns;
    plan->boxes = divide_up(conv_slice_count(target), images) * divide_up(height, rows) * divide_up(width, columns);
}

/* Sets the offsets of a thread's four buffers, and then their total size. */
static void lay_out_buffers(const conv_plan *plan, int64_t offsets[5]) {
    int64_t points = plan->winograd ? CONV_POINTS : 0;
    /* The extra line is for the depthwise tile, which reads whole vectors. */
    int64_t sizes[] = {plan->largest.images * plan->staged.batch_stride + LINE_FLOATS, CONV_BOX_PIXELS * plan->widest,
                       points * winograd_point_stride(plan, plan->staged.channels),
                       points * winograd_point_stride(plan, plan->widest)};
    offsets[0] = 0;
    for (int i = 0; i < 4; i++)
        offsets[i + 1] = offsets[i] + round_up(sizes[i], LINE_FLOATS);
}

bool conv_plan_boxes(conv_plan *plan, int64_t groups) {
    plan->columns = plan_columns(plan, groups);
    plan->panels = plan->columns.groups * plan->columns.panels;
    plan->widest = panel_width(conv_panel_at(&plan->columns, 0).columns);
    plan->staged.channels = plan->axes[CONV_Z].taps * plan->source.channels;
    plan->winograd = winograd_suits(plan);
    plan->side = plan->winograd ? 2 : 1;
    plan->terms = plan->winograd ? CONV_POINTS * plan->staged.channels : conv_patch_size(plan);
    choose_box(plan);

    const conv_axis *y = &plan->axes[CONV_Y], *x = &plan->axes[CONV_X];
    const int64_t *size = plan->largest.size;
    int64_t height = reach(y, size[CONV_Y]), width = reach(x, size[CONV_X]), channels = plan->staged.channels;
    if ((double)height * (double)width > 64.0 * (double)(size[CONV_Y] * size[CONV_X] * y->taps * x->taps))
        return false;
    /* An odd number of cache lines for each pixel spreads one channel over all the sets of the cache. */
    int64_t pitch = channels % (4 * LINE_FLOATS) == 0 ? channels + LINE_FLOATS : channels, offsets[5];
    plan->staged =
        (conv_image){.channels = channels, .batch_stride = height * width * pitch, .stride = {width * pitch, pitch}};
    lay_out_buffers(plan, offsets);
    plan->buffer_floats = offsets[4];
    return true;
}

int64_t conv_part_count(const conv_plan *plan) {
    const conv_image *target = &plan->target;
    int64_t outputs = conv_slice_count(target) * target->channels * target->size[CONV_Y] * target->size[CONV_X];
    return cpu_part_count(outputs, divide_up(CONV_GRAIN, larger(conv_patch_size(plan), 16)));
}

static conv_box box_at(const conv_plan *plan, int64_t index) {
    conv_box box;
    for (int axis = CONV_X; axis >= CONV_Y; axis--) {
        int64_t step = plan->largest.size[axis], size = plan->target.size[axis], steps = divide_up(size, step);
        box.first[axis] = index % steps * step;
        box.size[axis] = smaller(step, size - box.first[axis]);
        index /= steps;
    }
    box.image = index * plan->largest.images;
    box.images = smaller(plan->largest.images, conv_slice_count(&plan->target) - box.image);
    return box;
}

static void clear(float *values, int64_t count) {
    if (count > 0)
        memset(values, 0, (size_t)count * sizeof *values);
}

/* A row of pixels, with a column for each channel. */
static cpu_patch pixel_row(const float *first, int64_t channels, int64_t pixels, int64_t channel_stride,
                           int64_t pixel_stride) {
    int64_t size = sizeof *first;
    return (cpu_patch){(char *)first, channels, pixels, channel_stride * size, pixel_stride * size, TN_FLOAT32};
}

/* A slice of the target, as a volume and a depth in it. */
typedef struct conv_slice {
    int64_t image, depth;
} conv_slice;

static conv_slice slice_at(const conv_plan *plan, int64_t index) {
    int64_t slices = plan->target.size[CONV_Z];
    return slices == 1 ? (conv_slice){index, 0} : (conv_slice){index / slices, index % slices};
}

static void stage_slice(const conv_plan *plan, const conv_box *box, conv_slice slice, float *staged) {
    const conv_image *source = &plan->source;
    const conv_axis *y = &plan->axes[CONV_Y], *x = &plan->axes[CONV_X], *z = &plan->axes[CONV_Z];
    int64_t top = y->origin + box->first[CONV_Y] * y->step, height = reach(y, round_up(box->size[CONV_Y], plan->side));
    int64_t left = x->origin + box->first[CONV_X] * x->step, width = reach(x, round_up(box->size[CONV_X], plan->side));
    int64_t begin = larger(-left, 0), end = smaller(width, source->size[CONV_X] - left);
    int64_t front = z->origin + slice.depth * z->step, pitch = plan->staged.stride[CONV_X];
    bool lacks_slices = front < 0 || front + reach(z, 1) > source->size[CONV_Z];
    for (int64_t row = 0; row < height; row++) {
        float *to = staged + row * plan->staged.stride[CONV_Y];
        bool is_padding = top + row < 0 || top + row >= source->size[CONV_Y] || begin >= end;
        if (is_padding || lacks_slices) {
            clear(to, width * pitch);
        } else {
            clear(to, begin * pitch);
            clear(to + end * pitch, (width - end) * pitch);
        }
        for (int64_t tap = 0, depth = front; tap < z->taps && !is_padding; tap++, depth += z->tap_step) {
            if (depth < 0 || depth >= source->size[CONV_Z])
                continue;
            const float *from =
                (const float *)source->data + conv_offset(source, slice.image, 0, depth, top + row, left + begin);
            int64_t channels = source->channels;
            cpu_patch target = pixel_row(to + begin * pitch + tap * channels, channels, end - begin, 1, pitch);
            cpu_patch pixels = pixel_row(from, channels, end - begin, source->channel_stride, source->stride[CONV_X]);
            cpu_active->move(&target, &pixels);
        }
    }
}

/* The offsets of three nested loops, outermost first. */
static int64_t fill_offsets(int64_t *restrict offsets, int64_t start, const int64_t counts[3],
                            const int64_t strides[3]) {
    int64_t filled = 0, inner_count = counts[2], inner_stride = strides[2];
    for (int64_t i = 0; i < counts[0]; i++) {
        for (int64_t j = 0; j < counts[1]; j++) {
            int64_t offset = start + i * strides[0] + j * strides[1];
            for (int64_t k = 0; k < inner_count; k++, offset += inner_stride)
                offsets[filled++] = offset;
        }
    }
    return filled;
}

void conv_patch_offsets(const conv_plan *plan, int64_t *offsets, const int64_t tap_strides[CONV_AXES],
                        int64_t channel_stride, bool channels_last) {
    const conv_axis *axes = plan->axes;
    int64_t channels = plan->columns.inputs, outer = channels_last ? 2 : 0;
    int64_t counts[] = {channels, axes[CONV_Z].taps, axes[CONV_Y].taps, axes[CONV_X].taps, axes[CONV_Z].taps, channels};
    int64_t strides[] = {channel_stride,      tap_strides[CONV_Z], tap_strides[CONV_Y],
                         tap_strides[CONV_X], tap_strides[CONV_Z], channel_stride};
    for (int64_t i = 0; i < counts[outer]; i++)
        offsets += fill_offsets(offsets, i * strides[outer], counts + outer + 1, strides + outer + 1);
}

void conv_staged_patch(const conv_plan *plan, int64_t *offsets, bool channels_last) {
    int64_t tap_strides[] = {plan->staged.stride[CONV_Y] * plan->axes[CONV_Y].tap_step,
                             plan->staged.stride[CONV_X] * plan->axes[CONV_X].tap_step, plan->source.channels};
    conv_patch_offsets(plan, offsets, tap_strides, 1, channels_last);
}

/* The offset of each square of the box, in an image with these strides. Returns their number. */
static int64_t fill_corners(const conv_work *work, int64_t *offsets, int64_t batch_stride, int64_t y_stride,
                            int64_t x_stride) {
    const conv_box *box = &work->box;
    int64_t side = work->plan->side;
    int64_t counts[] = {box->images, divide_up(box->size[CONV_Y], side), divide_up(box->size[CONV_X], side)};
    return fill_offsets(offsets, 0, counts, (const int64_t[]){batch_stride, y_stride * side, x_stride * side});
}

void conv_start_work(conv_work *work, const conv_plan *plan, float *buffer) {
    int64_t offsets[5];
    lay_out_buffers(plan, offsets);
    work->plan = plan;
    work->staged = buffer + offsets[0];
    work->moved = buffer + offsets[1];
    work->source_points = buffer + offsets[2];
    work->target_points = buffer + offsets[3];
}

void conv_enter_box(conv_work *work, int64_t index) {
    const conv_plan *plan = work->plan;
    work->box = box_at(plan, index);
    for (int64_t i = 0; i < work->box.images; i++)
        stage_slice(plan, &work->box, slice_at(plan, work->box.image + i),
                    work->staged + i * plan->staged.batch_stride);
    work->squares = fill_corners(work, work->staged_corners, plan->staged.batch_stride,
                                 plan->staged.stride[CONV_Y] * plan->axes[CONV_Y].step,
                                 plan->staged.stride[CONV_X] * plan->axes[CONV_X].step);
    if (plan->winograd)
        winograd_transform_source(work);
}

/* The first element of the panel in one of the box's images. */
static float *target_corner(const conv_work *work, int64_t image) {
    const conv_image *target = &work->plan->target;
    const int64_t *first = work->box.first;
    conv_slice slice = slice_at(work->plan, work->box.image + image);
    return (float *)target->data +
           conv_offset(target, slice.image, work->panel.target_channel, slice.depth, first[CONV_Y], first[CONV_X]);
}

/* The `moved` buffer holds whole squares, with the panel's channels last. */
static int64_t moved_image_floats(const conv_work *work) {
    return round_up(work->box.size[CONV_Y], work->plan->side) * work->target_stride[CONV_Y];
}

static void move_panel(const conv_work *work, bool storing) {
    const conv_image *target = &work->plan->target;
    int64_t rows = work->box.size[CONV_Y], width = work->box.size[CONV_X], columns = work->panel.columns;
    if (target->stride[CONV_Y] == width * target->stride[CONV_X] && work->target_stride[CONV_Y] == width * columns) {
        width *= rows;
        rows = 1;
    }
    for (int64_t image = 0; image < work->box.images; image++) {
        const float *corner = target_corner(work, image);
        const float *moved = work->moved + image * moved_image_floats(work);
        for (int64_t row = 0; row < rows; row++) {
            cpu_patch outside = pixel_row(corner + row * target->stride[CONV_Y], columns, width, target->channel_stride,
                                          target->stride[CONV_X]);
            cpu_patch inside = pixel_row(moved + row * work->target_stride[CONV_Y], columns, width, 1, columns);
            cpu_active->move(storing ? &outside : &inside, storing ? &inside : &outside);
        }
    }
}

void conv_enter_panel(conv_work *work, int64_t index, bool reading) {
    const conv_plan *plan = work->plan;
    const int64_t *size = work->box.size;
    int64_t *stride = work->target_stride;
    bool has_whole_squares = size[CONV_Y] % plan->side == 0 && size[CONV_X] % plan->side == 0;
    bool in_place = has_whole_squares && conv_is_channels_last(&plan->target);
    work->panel = conv_panel_at(&plan->columns, index);
    work->target = in_place ? target_corner(work, 0) : work->moved;
    stride[CONV_X] = in_place ? plan->target.stride[CONV_X] : work->panel.columns;
    stride[CONV_Y] = in_place ? plan->target.stride[CONV_Y] : round_up(size[CONV_X], plan->side) * stride[CONV_X];
    fill_corners(work, work->target_corners, in_place ? plan->target.batch_stride : moved_image_floats(work),
                 stride[CONV_Y], stride[CONV_X]);
    if (reading && !has_whole_squares)
        clear(work->moved, work->box.images * moved_image_floats(work));
    if (reading && !in_place)
        move_panel(work, false);
}

void conv_leave_panel(const conv_work *work) {
    if (work->target == work->moved)
        move_panel(work, true);
}
