/* Cuts a convolution into boxes and panels, and stages their data. See conv.h. */
#include <string.h>

#include "cpu/conv.h"
#include "cpu/window.h"

#define LINE_FLOATS 16
/* A staged box shrinks to this many floats, so that it stays in the L2 cache, but not below MIN_BOX_PIXELS. */
#define STAGED_FLOATS 49152
#define MIN_BOX_PIXELS 192
/* To keep threads busy, it shrinks as far as this. */
#define SHARED_BOX_SQUARES 48
#define BOX_COST 6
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
    bool depthwise = conv_is_depthwise(plan, groups);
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
    if (plan->packed_side > 1) /* enough to hide the fetching of the weights */
        return CONV_BOX_SQUARES / 2;
    if (plan->method == CONV_WINOGRAD) /* large weights leave the cache between boxes, and so need larger ones */
        return channels * plan->target.channels > 128 * 128 ? CONV_BOX_SQUARES : CONV_BOX_SQUARES / 2;
    int64_t fitting = STAGED_FLOATS / channels / plan->axes[CONV_Y].step / plan->axes[CONV_X].step;
    return larger(MIN_BOX_PIXELS, smaller(CONV_BOX_PIXELS, fitting));
}

/* With few images, the threads must have equal shares of each. This finds the rectangle of squares for which the
   busiest has least to do. Going through the weights once more costs as much as a few squares. */
static void balance_box(const conv_plan *plan, int64_t height, int64_t width, int64_t *rows, int64_t *columns) {
    int64_t limit = box_limit(plan), parts = conv_part_count(plan), least = INT64_MAX;
    /* Of a few panels, a narrow one is no fair share. */
    bool has_even_panels = plan->columns.outputs % plan->widest == 0 || plan->columns.panels > 4;
    int64_t shares = conv_slice_count(&plan->target) * (has_even_panels ? plan->panels : plan->columns.groups);
    for (int64_t across = divide_up(width, *columns), end = across + 2; across < end; across++) {
        int64_t wide = divide_up(width, across);
        for (int64_t high = smaller(height, limit / wide); high > 0; high--) {
            int64_t items = shares * divide_up(height, high) * divide_up(width, wide);
            int64_t cost = divide_up(items, parts) * (high * wide + BOX_COST);
            if (cost < least) {
                least = cost;
                *rows = high;
                *columns = wide;
            }
        }
    }
}

static void choose_box(conv_plan *plan) {
    const conv_image *target = &plan->target;
    int64_t limit = box_limit(plan), side = plan->side;
    int64_t height = divide_up(target->size[CONV_Y], side), width = divide_up(target->size[CONV_X], side);
    /* The last panel may be narrow, so each thread should have two to work on. */
    int64_t parts = conv_part_count(plan), boxes = divide_up(2 * parts, plan->panels);
    if (plan->writes_target && parts > 1)
        limit = smaller(limit, larger(SHARED_BOX_SQUARES, divide_up(conv_slice_count(target) * height, boxes) * width));
    /* A box is at least a few rows high, or most of what is staged would be its border. */
    int64_t columns = even_piece(width, limit / smaller(height, 4 / side)), rows = even_piece(height, limit / columns);
    int64_t images = even_piece(conv_slice_count(target), limit / (rows * columns));
    if (plan->packed_width > 0 && images == 1 && parts > 1)
        balance_box(plan, height, width, &rows, &columns);
    plan->largest = (conv_box){.images = images, .size = {rows * side, columns * side}};
    plan->squares = images * rows * columns;
    plan->boxes = divide_up(conv_slice_count(target), images) * divide_up(height, rows) * divide_up(width, columns);
}

/* Sets the offsets of a thread's four buffers, and then their total size. */
static void lay_out_buffers(const conv_plan *plan, int64_t offsets[5]) {
    int64_t points = conv_point_count(plan), pixels = plan->squares * plan->side * plan->side;
    /* The extra line is for the depthwise tile, which reads whole vectors. */
    int64_t sizes[] = {plan->largest.images * plan->staged.batch_stride + LINE_FLOATS, pixels * plan->widest,
                       points * winograd_point_stride(plan, plan->staged.channels),
                       points * winograd_point_stride(plan, plan->widest)};
    offsets[0] = 0;
    for (int i = 0; i < 4; i++)
        offsets[i + 1] = offsets[i] + round_up(sizes[i], LINE_FLOATS);
}

/* The places from `first` on, of `count`, for which a tap lies within the source. */
static tap_range places_of_tap(const conv_plan *plan, int axis, int64_t tap, int64_t first, int64_t count) {
    const conv_axis *along = &plan->axes[axis];
    return range_of_tap(along->origin + first * along->step + tap * along->tap_step, along->step,
                        plan->source.size[axis], count);
}

/* A product for each tap loads and stores its sums, which costs as much as about eight more channels. */
static bool clipping_suits(const conv_plan *plan) {
    if (plan->columns.depthwise || conv_tap_count(plan) == 0)
        return false;
    double cost = 1 + 8 / (double)plan->columns.inputs;
    for (int axis = 0; axis < CONV_AXES; axis++) {
        int64_t served = 0, size = plan->target.size[axis];
        for (int64_t tap = 0; tap < plan->axes[axis].taps; tap++)
            served += places_of_tap(plan, axis, tap, 0, size).count;
        cost *= (double)served / (double)(plan->axes[axis].taps * size);
    }
    return cost < 0.95;
}

static conv_method choose_method(const conv_plan *plan) {
    if (plan->packed_side > 0 ? plan->packed_side > 1 : winograd_suits(plan))
        return CONV_WINOGRAD;
    if (thin_suits(plan))
        return CONV_THIN;
    return clipping_suits(plan) ? CONV_CLIPPED : CONV_PATCHES;
}

bool conv_plan_boxes(conv_plan *plan, int64_t groups) {
    plan->columns = plan_columns(plan, groups);
    plan->panels = plan->columns.groups * plan->columns.panels;
    plan->widest = panel_width(conv_panel_at(&plan->columns, 0).columns);
    plan->staged.channels = plan->axes[CONV_Z].taps * plan->source.channels;
    plan->method = choose_method(plan);
    plan->side = plan->method == CONV_WINOGRAD ? larger(plan->packed_side, 2) : 1;
    plan->terms =
        plan->method == CONV_WINOGRAD ? conv_point_count(plan) * plan->staged.channels : conv_patch_size(plan);
    choose_box(plan);

    const conv_axis *y = &plan->axes[CONV_Y], *x = &plan->axes[CONV_X];
    const int64_t *size = plan->largest.size;
    int64_t height = reach(y, size[CONV_Y]), width = reach(x, size[CONV_X]), channels = plan->staged.channels;
    if (plan->method == CONV_CLIPPED) {
        height = smaller(height, plan->source.size[CONV_Y]);
        width = smaller(width, plan->source.size[CONV_X]);
    }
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

/* The part of the source that is staged along an axis. `skipped` is the padding before it that is left out. */
typedef struct staged_range {
    int64_t first, size, skipped;
} staged_range;

static staged_range staged_along(const conv_plan *plan, const conv_box *box, int axis) {
    const conv_axis *along = &plan->axes[axis];
    int64_t first = along->origin + box->first[axis] * along->step;
    int64_t size = reach(along, round_up(box->size[axis], plan->side));
    if (plan->method != CONV_CLIPPED)
        return (staged_range){first, size, 0};
    int64_t begin = larger(first, 0), end = smaller(first + size, plan->source.size[axis]);
    return (staged_range){begin, larger(end - begin, 0), begin - first};
}

static void stage_slice(const conv_plan *plan, const conv_box *box, conv_slice slice, float *staged) {
    const conv_image *source = &plan->source;
    const conv_axis *z = &plan->axes[CONV_Z];
    staged_range down = staged_along(plan, box, CONV_Y), across = staged_along(plan, box, CONV_X);
    int64_t top = down.first, height = down.size, left = across.first, width = across.size;
    int64_t begin = larger(-left, 0), end = smaller(width, source->size[CONV_X] - left);
    int64_t front = z->origin + slice.depth * z->step, pitch = plan->staged.stride[CONV_X];
    bool lacks_slices = plan->method != CONV_CLIPPED && (front < 0 || front + reach(z, 1) > source->size[CONV_Z]);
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

void conv_move_filters(const conv_plan *plan, const conv_filters *filters, float *panel, int64_t width, int64_t begin,
                       int64_t end, bool storing) {
    int64_t area = plan->axes[CONV_Y].taps * plan->axes[CONV_X].taps, slices = plan->axes[CONV_Z].taps;
    int64_t inputs = plan->columns.inputs, sign = filters->tap_strides[CONV_X], lowest = sign > 0 ? 0 : area - 1;
    for (int64_t channel = begin; channel < end; channel++) {
        for (int64_t z = 0; z < slices; z++) {
            float *taps =
                filters->first + channel * filters->channel_stride + z * filters->tap_strides[CONV_Z] - lowest;
            cpu_patch outside = pixel_row(taps, filters->columns, area, filters->column_stride, 1);
            cpu_patch inside = pixel_row(panel + ((lowest * slices + z) * inputs + channel) * width, filters->columns,
                                         area, 1, sign * slices * inputs * width);
            cpu_active->move(storing ? &outside : &inside, storing ? &inside : &outside);
        }
    }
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
    work->box_index = -1;
    work->staged = buffer + offsets[0];
    work->moved = buffer + offsets[1];
    work->source_points = buffer + offsets[2];
    work->target_points = buffer + offsets[3];
}

void conv_enter_box(conv_work *work, int64_t index) {
    const conv_plan *plan = work->plan;
    if (index == work->box_index)
        return;
    work->box_index = index;
    work->box = box_at(plan, index);
    for (int64_t i = 0; i < work->box.images; i++)
        stage_slice(plan, &work->box, slice_at(plan, work->box.image + i),
                    work->staged + i * plan->staged.batch_stride);
    work->squares = fill_corners(work, work->staged_corners, plan->staged.batch_stride,
                                 plan->staged.stride[CONV_Y] * plan->axes[CONV_Y].step,
                                 plan->staged.stride[CONV_X] * plan->axes[CONV_X].step);
    if (plan->method == CONV_WINOGRAD)
        winograd_transform_source(work);
}

conv_terms conv_all_terms(const conv_work *work) {
    return (conv_terms){work->staged_corners, work->target_corners, work->squares, 0, conv_patch_size(work->plan)};
}

conv_terms conv_terms_of_tap(const conv_work *work, int64_t tap, int64_t corners[2][CONV_BOX_PIXELS]) {
    const conv_plan *plan = work->plan;
    const conv_box *box = &work->box;
    conv_terms terms = {corners[0], corners[1], 0, tap * plan->columns.inputs, plan->columns.inputs};
    int64_t slices = plan->axes[CONV_Z].taps, across = plan->axes[CONV_X].taps, skipped = 0;
    int64_t taps[CONV_AXES] = {tap / slices / across, tap / slices % across, tap % slices};
    tap_range served[2];
    for (int axis = CONV_Y; axis <= CONV_X; axis++) {
        served[axis] = places_of_tap(plan, axis, taps[axis], box->first[axis], box->size[axis]);
        skipped += staged_along(plan, box, axis).skipped * plan->staged.stride[axis];
    }
    tap_range deep = places_of_tap(plan, CONV_Z, taps[CONV_Z], 0, plan->target.size[CONV_Z]);
    for (int64_t image = 0; image < box->images; image++) {
        int64_t depth = slice_at(plan, box->image + image).depth - deep.first;
        for (int64_t y = 0; y < served[CONV_Y].count && depth >= 0 && depth < deep.count; y++) {
            int64_t row = image * box->size[CONV_Y] + served[CONV_Y].first + y;
            int64_t first = row * box->size[CONV_X] + served[CONV_X].first;
            for (int64_t x = 0; x < served[CONV_X].count; x++, terms.pixels++) {
                corners[0][terms.pixels] = work->staged_corners[first + x] - skipped;
                corners[1][terms.pixels] = work->target_corners[first + x];
            }
        }
    }
    return terms;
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

void conv_finish_panel(const conv_work *work, const cpu_epilogue *epilogue) {
    const int64_t *stride = work->plan->target.stride, *size = work->box.size;
    for (int64_t image = 0; image < work->box.images; image++) {
        float *corner = target_corner(work, image);
        for (int64_t row = 0; row < size[CONV_Y]; row++)
            packed_loops()->finish(epilogue, corner + row * stride[CONV_Y], size[CONV_X], work->panel.columns,
                                   stride[CONV_X]);
    }
}
