/* Cuts a convolution into boxes and panels, and stages their data. See conv.h. */
#include <string.h>

#include "cpu/conv.h"

#define LINE_FLOATS 16
/* A staged box shrinks to this many floats, so that it stays in the L2 cache, but not below MIN_BOX_PIXELS. */
#define STAGED_FLOATS 49152
#define MIN_BOX_PIXELS 192
/* The multiplications that are worth a thread. */
#define CONV_GRAIN (1 << 18)

conv_axis conv_forward_axis(const conv_problem *problem, int axis) {
    return (conv_axis){-problem->padding[axis], problem->stride[axis], problem->weight.size[axis],
                       problem->dilation[axis]};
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

bool conv_plan_boxes(conv_plan *plan, int64_t groups) {
    const conv_image *target = &plan->target;
    const conv_axis *y = &plan->axes[CONV_Y], *x = &plan->axes[CONV_X];
    conv_box *box = &plan->largest;
    int64_t channels = plan->source.channels;
    int64_t pixels = larger(MIN_BOX_PIXELS, smaller(CONV_BOX_PIXELS, STAGED_FLOATS / channels / y->step / x->step));
    /* A box is at least a few rows high, or most of what is staged would be its border. */
    box->size[CONV_X] = even_piece(target->size[CONV_X], pixels / smaller(target->size[CONV_Y], 4));
    box->size[CONV_Y] = even_piece(target->size[CONV_Y], pixels / box->size[CONV_X]);
    box->images = even_piece(target->batch, pixels / (box->size[CONV_X] * box->size[CONV_Y]));
    plan->boxes = divide_up(target->batch, box->images) * divide_up(target->size[CONV_Y], box->size[CONV_Y]) *
                  divide_up(target->size[CONV_X], box->size[CONV_X]);
    plan->columns = plan_columns(plan, groups);

    int64_t height = reach(y, box->size[CONV_Y]), width = reach(x, box->size[CONV_X]);
    if ((double)height * (double)width > 64.0 * (double)(box->size[CONV_Y] * box->size[CONV_X] * y->taps * x->taps))
        return false;
    /* An odd number of cache lines for each pixel spreads one channel over all the sets of the cache. */
    int64_t pitch = channels % (4 * LINE_FLOATS) == 0 ? channels + LINE_FLOATS : channels;
    plan->staged = (conv_image){.batch_stride = height * width * pitch, .stride = {width * pitch, pitch}};
    /* The extra line is for the depthwise tile, which reads whole vectors. */
    plan->staged_floats = round_up(box->images * plan->staged.batch_stride, LINE_FLOATS) + LINE_FLOATS;
    return true;
}

int64_t conv_part_count(const conv_plan *plan) {
    const conv_image *target = &plan->target;
    int64_t outputs = target->batch * target->channels * target->size[CONV_Y] * target->size[CONV_X];
    return cpu_part_count(outputs, divide_up(CONV_GRAIN, larger(conv_patch_size(plan), 16)));
}

conv_box conv_box_at(const conv_plan *plan, int64_t index) {
    conv_box box;
    for (int axis = CONV_X; axis >= CONV_Y; axis--) {
        int64_t step = plan->largest.size[axis], size = plan->target.size[axis], steps = divide_up(size, step);
        box.first[axis] = index % steps * step;
        box.size[axis] = smaller(step, size - box.first[axis]);
        index /= steps;
    }
    box.image = index * plan->largest.images;
    box.images = smaller(plan->largest.images, plan->target.batch - box.image);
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

void conv_stage(const conv_plan *plan, const conv_box *box, float *staged) {
    const conv_image *source = &plan->source;
    const conv_axis *y = &plan->axes[CONV_Y], *x = &plan->axes[CONV_X];
    int64_t top = y->origin + box->first[CONV_Y] * y->step, height = reach(y, box->size[CONV_Y]);
    int64_t left = x->origin + box->first[CONV_X] * x->step, width = reach(x, box->size[CONV_X]);
    int64_t begin = larger(-left, 0), end = smaller(width, source->size[CONV_X] - left);
    int64_t pitch = plan->staged.stride[CONV_X];
    for (int64_t image = 0; image < box->images; image++) {
        for (int64_t row = 0; row < height; row++) {
            float *to = staged + image * plan->staged.batch_stride + row * plan->staged.stride[CONV_Y];
            if (top + row < 0 || top + row >= source->size[CONV_Y] || begin >= end) {
                clear(to, width * pitch);
                continue;
            }
            const float *from = (const float *)source->data + (box->image + image) * source->batch_stride +
                                (top + row) * source->stride[CONV_Y] + (left + begin) * source->stride[CONV_X];
            cpu_patch target = pixel_row(to + begin * pitch, source->channels, end - begin, 1, pitch);
            cpu_patch pixels =
                pixel_row(from, source->channels, end - begin, source->channel_stride, source->stride[CONV_X]);
            clear(to, begin * pitch);
            cpu_active->move(&target, &pixels);
            clear(to + end * pitch, (width - end) * pitch);
        }
    }
}

/* The offsets of three nested loops, outermost first. */
static int64_t fill_offsets(int64_t *restrict offsets, int64_t base, const int64_t counts[3],
                            const int64_t strides[3]) {
    int64_t filled = 0, inner_count = counts[2], inner_stride = strides[2];
    for (int64_t i = 0; i < counts[0]; i++) {
        for (int64_t j = 0; j < counts[1]; j++) {
            int64_t offset = base + i * strides[0] + j * strides[1];
            for (int64_t k = 0; k < inner_count; k++, offset += inner_stride)
                offsets[filled++] = offset;
        }
    }
    return filled;
}

int64_t conv_staged_pixels(const conv_plan *plan, const conv_box *box, int64_t *offsets) {
    const conv_image *staged = &plan->staged;
    return fill_offsets(offsets, 0, (const int64_t[]){box->images, box->size[CONV_Y], box->size[CONV_X]},
                        (const int64_t[]){staged->batch_stride, staged->stride[CONV_Y] * plan->axes[CONV_Y].step,
                                          staged->stride[CONV_X] * plan->axes[CONV_X].step});
}

static int64_t target_corner(const conv_image *target, const conv_box *box) {
    return box->image * target->batch_stride + box->first[CONV_Y] * target->stride[CONV_Y] +
           box->first[CONV_X] * target->stride[CONV_X];
}

int64_t conv_target_pixels(const conv_plan *plan, const conv_box *box, int64_t *offsets) {
    const conv_image *target = &plan->target;
    return fill_offsets(offsets, target_corner(target, box),
                        (const int64_t[]){box->images, box->size[CONV_Y], box->size[CONV_X]},
                        (const int64_t[]){target->batch_stride, target->stride[CONV_Y], target->stride[CONV_X]});
}

void conv_patch_offsets(const conv_plan *plan, int64_t *offsets, const int64_t tap_strides[2], int64_t channel_stride,
                        bool channels_last) {
    int64_t channels = plan->columns.inputs;
    int64_t counts[] = {channels, plan->axes[CONV_Y].taps, plan->axes[CONV_X].taps, channels};
    int64_t strides[] = {channel_stride, tap_strides[CONV_Y], tap_strides[CONV_X], channel_stride};
    fill_offsets(offsets, 0, counts + channels_last, strides + channels_last);
}

void conv_staged_patch(const conv_plan *plan, int64_t *offsets, bool channels_last) {
    int64_t tap_strides[] = {plan->staged.stride[CONV_Y] * plan->axes[CONV_Y].tap_step,
                             plan->staged.stride[CONV_X] * plan->axes[CONV_X].tap_step};
    conv_patch_offsets(plan, offsets, tap_strides, 1, channels_last);
}

void conv_move_target(const conv_plan *plan, const conv_box *box, const conv_panel *panel, float *buffer,
                      bool storing) {
    const conv_image *target = &plan->target;
    float *corner = (float *)target->data + target_corner(target, box) + panel->target_channel * target->channel_stride;
    int64_t rows = box->size[CONV_Y], width = box->size[CONV_X], columns = panel->columns;
    if (target->stride[CONV_Y] == width * target->stride[CONV_X]) {
        width *= rows;
        rows = 1;
    }
    for (int64_t image = 0; image < box->images; image++) {
        for (int64_t row = 0; row < rows; row++, buffer += width * columns) {
            float *first = corner + image * target->batch_stride + row * target->stride[CONV_Y];
            cpu_patch outside = pixel_row(first, columns, width, target->channel_stride, target->stride[CONV_X]);
            cpu_patch inside = pixel_row(buffer, columns, width, 1, columns);
            cpu_active->move(storing ? &outside : &inside, storing ? &inside : &outside);
        }
    }
}
