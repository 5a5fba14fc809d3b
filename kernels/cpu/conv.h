/* What the files of convolution share.

   The tuned kernels are implicit matrix products in float32. The output is cut into boxes of a few hundred pixels. The
   part of the input that a box reads is staged: copied with its padding to a buffer, channels last, whatever its layout
   was. The register tile then reads its patches from that buffer through tables of offsets. */
#ifndef KERNELS_CPU_CONV_H
#define KERNELS_CPU_CONV_H

#include "cpu/loops.h"

enum { CONV_Y, CONV_X };

/* A 4-d array. For a weight, `batch` is the output's channels. Strides count elements. */
typedef struct conv_image {
    void *data;
    int64_t batch, channels, size[2];
    int64_t batch_stride, channel_stride, stride[2];
} conv_image;

/* The three arrays, or their gradients, in a compute type. None is empty. */
typedef struct conv_problem {
    conv_image input, weight, output;
    const void *bias; /* may be NULL */
    const int64_t *stride, *padding, *dilation;
    int64_t groups;
    tn_dtype dtype;
} conv_problem;

/* The tuned kernels. They decline shapes whose staged input would be mostly unread. */
tn_kernel_result conv_forward(const tn_kernel_call *call, const conv_problem *problem);
tn_kernel_result conv_backward_input(const tn_kernel_call *call, const conv_problem *problem);
tn_kernel_result conv_backward_weight(const tn_kernel_call *call, const conv_problem *problem);

/* ---- Boxes ---- */

#define CONV_BOX_PIXELS 512

/* Along one axis, tap t of output i reads the source at origin + i * step + t * tap_step. */
typedef struct conv_axis {
    int64_t origin, step, taps, tap_step;
} conv_axis;

/* Some images, and a rectangle of the output in each. */
typedef struct conv_box {
    int64_t image, images;
    int64_t first[2], size[2];
} conv_box;

/* How a target's channels become the columns of panels. A depthwise convolution counts as one group, in which each
   column reads a channel of its own. */
typedef struct conv_columns {
    int64_t groups;
    int64_t inputs, outputs; /* the channels of one group */
    int64_t panels;          /* of one group */
    bool depthwise;
} conv_columns;

typedef struct conv_panel {
    int64_t group;
    int64_t source_channel, target_channel; /* the first of each */
    int64_t columns;
} conv_panel;

typedef struct conv_plan {
    conv_image source, target;
    conv_axis axes[2];
    conv_columns columns;
    conv_box largest;
    int64_t boxes;
    conv_image staged; /* the layout of a staged box, without data */
    int64_t staged_floats;
} conv_plan;

conv_axis conv_forward_axis(const conv_problem *problem, int axis);
/* Completes a plan that has its images and axes. False means that staging would be too wasteful. */
bool conv_plan_boxes(conv_plan *plan, int64_t groups);
conv_box conv_box_at(const conv_plan *plan, int64_t index);
conv_panel conv_panel_at(const conv_columns *columns, int64_t index);
void conv_stage(const conv_plan *plan, const conv_box *box, float *staged);

/* The offset of each pixel of a box in the staged source, or in the target. Both return the number of pixels. */
int64_t conv_staged_pixels(const conv_plan *plan, const conv_box *box, int64_t *offsets);
int64_t conv_target_pixels(const conv_plan *plan, const conv_box *box, int64_t *offsets);
/* The offset of each tap and channel of a patch, given a step along each axis and one between channels. */
void conv_patch_offsets(const conv_plan *plan, int64_t *offsets, const int64_t tap_strides[2], int64_t channel_stride,
                        bool channels_last);
void conv_staged_patch(const conv_plan *plan, int64_t *offsets, bool channels_last);

/* Copies some of the target's channels in a box, to or from a buffer with a row of `panel->columns` for each pixel. */
void conv_move_target(const conv_plan *plan, const conv_box *box, const conv_panel *panel, float *buffer, bool storing);

static inline int64_t conv_patch_size(const conv_plan *plan) {
    return plan->axes[CONV_Y].taps * plan->axes[CONV_X].taps * plan->columns.inputs;
}

static inline bool conv_has_adjacent_channels(const conv_image *image) {
    return image->channel_stride == 1 || image->channels == 1;
}

/* How many threads a plan's arithmetic is worth. */
int64_t conv_part_count(const conv_plan *plan);

#endif
