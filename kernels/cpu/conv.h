/* What the files of convolution share.

   The tuned kernels are implicit matrix products in float32. The output is cut into boxes of a few hundred pixels. The
   part of the input that a box reads is staged: copied with its padding to a buffer, channels last, whatever its layout
   was. The register tile then reads its patches from that buffer through tables of offsets.

   conv_method lists the variations on that. A depthwise layer that is channels-last needs no boxes, except for its
   weight's gradient.

   In a volume, each slice of the output counts as an image. The slices of the input that it reads are staged side by
   side, as if they were more channels, so all that follows the staging works in two dimensions. */
#ifndef KERNELS_CPU_CONV_H
#define KERNELS_CPU_CONV_H

#include "cpu/packed.h"

enum { CONV_Y, CONV_X, CONV_Z, CONV_AXES };

/* A 4-d array, which has a depth of 1, or a 5-d one. For a weight, `batch` is the output's channels. Strides count
 * elements. */
typedef struct conv_image {
    void *data;
    int64_t batch, channels, size[CONV_AXES];
    int64_t batch_stride, channel_stride, stride[CONV_AXES];
} conv_image;

static inline int64_t conv_offset(const conv_image *image, int64_t batch, int64_t channel, int64_t z, int64_t y,
                                  int64_t x) {
    return batch * image->batch_stride + channel * image->channel_stride + z * image->stride[CONV_Z] +
           y * image->stride[CONV_Y] + x * image->stride[CONV_X];
}

/* The three arrays, or their gradients, in a compute type. None is empty. */
typedef struct conv_problem {
    conv_image input, weight, output;
    const void *bias; /* for the channels of the result; may be NULL */
    int64_t stride[CONV_AXES], padding[CONV_AXES], dilation[CONV_AXES];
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

/* Some images or slices, and a rectangle of the output in each. */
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

typedef enum conv_method {
    CONV_PATCHES,
    /* For wide 3 x 3 layers: a box is cut into 2 x 2 squares, each becomes 16 points, and each point has a product.
       Packed weights may be for 4 x 4 squares, with 36 points. */
    CONV_WINOGRAD,
    /* Where many taps land in the padding: that is not staged, and each tap has a product over the pixels it serves. */
    CONV_CLIPPED,
    /* For few outputs in a group: the vectors run along the source's channels. */
    CONV_THIN
} conv_method;

typedef struct conv_plan {
    conv_image source, target;
    conv_axis axes[CONV_AXES];
    /* 0, unless the weights come as panels: the stride of those, and the side of the squares that they are for. */
    int64_t packed_width, packed_side;
    conv_columns columns;
    int64_t panels, widest; /* of all groups; and the stride of the widest, packed */
    bool writes_target;     /* and does not read it, as the weight's gradient does */
    conv_method method;
    int64_t side;  /* of a square: 2 or 4 for Winograd's method, and otherwise 1 */
    int64_t terms; /* the taps of a patch, or the points of a square, times its depth and a group's inputs */
    conv_box largest;
    int64_t boxes, squares; /* the squares of the largest box */
    conv_image staged;      /* the layout of a staged box, without data */
    int64_t buffer_floats;  /* for one thread */
} conv_plan;

/* One thread's memory, and the box that it is working on. */
typedef struct conv_work {
    const conv_plan *plan;
    float *staged;
    float *moved;                         /* a panel of the target, where it cannot be used in place */
    float *source_points, *target_points; /* for Winograd's method */
    conv_box box;
    int64_t box_index, squares;
    int64_t staged_corners[CONV_BOX_PIXELS];

    /* The box's part of one panel of the target. */
    conv_panel panel;
    float *target;
    int64_t target_stride[2], target_corners[CONV_BOX_PIXELS];
} conv_work;

/* Some pixels of a box, and the terms of their patches that one product sums. */
typedef struct conv_terms {
    const int64_t *staged_corners, *target_corners;
    int64_t pixels, first, count;
} conv_terms;

/* Every pixel and every term. */
conv_terms conv_all_terms(const conv_work *work);
/* For a clipped plan, in the order that has channels last. `corners` is the room for the two tables. */
conv_terms conv_terms_of_tap(const conv_work *work, int64_t tap, int64_t corners[2][CONV_BOX_PIXELS]);

/* A plan from the input to the output, with its images and axes. */
conv_plan conv_forward_plan(const conv_problem *problem);
/* Completes a plan that has its images and axes. False means that staging would be too wasteful. */
bool conv_plan_boxes(conv_plan *plan, int64_t groups);
conv_panel conv_panel_at(const conv_columns *columns, int64_t index);
/* How many threads a plan's arithmetic is worth. */
int64_t conv_part_count(const conv_plan *plan);

/* The offset of each tap and channel of a patch, given a step along each axis and one between channels. The
   order is a contiguous weight's or, with `channels_last`, rows, columns, slices and then channels. */
void conv_patch_offsets(const conv_plan *plan, int64_t *offsets, const int64_t tap_strides[CONV_AXES],
                        int64_t channel_stride, bool channels_last);
void conv_staged_patch(const conv_plan *plan, int64_t *offsets, bool channels_last);

/* A panel's part of a weight that has each channel's taps side by side, forwards or backwards. */
typedef struct conv_filters {
    float *first;
    const int64_t *tap_strides;
    int64_t channel_stride, column_stride, columns;
} conv_filters;

/* Transposes the channels from `begin` up to `end` into a panel whose order has channels last; or back, if `storing`.
 */
void conv_move_filters(const conv_plan *plan, const conv_filters *filters, float *panel, int64_t width, int64_t begin,
                       int64_t end, bool storing);

void conv_start_work(conv_work *work, const conv_plan *plan, float *buffer);
/* Moves to a box and stages its source, unless it is there already. */
void conv_enter_box(conv_work *work, int64_t index);
/* Moves to a panel of the target. If that is to be written and not read, conv_leave_panel must follow. */
void conv_enter_panel(conv_work *work, int64_t index, bool reading);
void conv_leave_panel(const conv_work *work);
/* Applies an epilogue to the panel that has just been left. */
void conv_finish_panel(const conv_work *work, const cpu_epilogue *epilogue);

static inline int64_t conv_tap_count(const conv_plan *plan) {
    return plan->axes[CONV_Y].taps * plan->axes[CONV_X].taps * plan->axes[CONV_Z].taps;
}

static inline int64_t conv_patch_size(const conv_plan *plan) {
    return conv_tap_count(plan) * plan->columns.inputs;
}

static inline int64_t conv_point_count(const conv_plan *plan) {
    return plan->side > 1 ? (plan->side + 2) * (plan->side + 2) : 0;
}

/* Whether the tile reads the caller's panels. A thin layer has a layout of its own, which is made from those. */
static inline bool conv_streams_weights(const conv_plan *plan) {
    return plan->packed_width > 0 && plan->method != CONV_THIN;
}

/* From one term of the current panel's weights to the next. */
static inline int64_t conv_weight_stride(const conv_work *work) {
    return work->plan->packed_width > 0 ? work->plan->packed_width : panel_width(work->panel.columns);
}

static inline void conv_multiply(const conv_plan *plan, const cpu_panel_product *product) {
    (plan->packed_width > 0 ? packed_loops()->stream_panel : cpu_active->product->multiply_panel)(product);
}

static inline bool conv_is_depthwise(const conv_plan *plan, int64_t groups) {
    return groups > 1 && plan->source.channels == groups && plan->target.channels == groups;
}

/* The images, or the slices of all the volumes. */
static inline int64_t conv_slice_count(const conv_image *image) {
    return image->batch * image->size[CONV_Z];
}

static inline bool conv_is_channels_last(const conv_image *image) {
    return (image->channel_stride == 1 || image->channels == 1) && image->size[CONV_Z] == 1;
}

/* ---- Passes: the forward convolution, or one phase of the input's gradient ---- */

typedef struct conv_pass {
    conv_plan plan;
    const float *bias;
    /* The weight of the first tap, and the steps from it. */
    const float *weight;
    int64_t tap_strides[CONV_AXES], input_stride, output_stride, group_stride;
    const cpu_epilogue *epilogue; /* for a target that is channels-last; may be NULL */

    int64_t depth, panel_floats, shares;
    bool is_consecutive;
    int64_t *weight_offsets, *patch_offsets, *step_offsets;
    float *panels;
    conv_work *works; /* one for each part */
} conv_pass;

/* Runs a pass that has its plan's images and axes, and the members before `depth`. */
tn_kernel_result conv_run_pass(const tn_kernel_call *call, conv_pass *pass, int64_t groups);

bool depthwise_suits(const conv_plan *plan, int64_t groups);
tn_kernel_result depthwise_run(const tn_kernel_call *call, const conv_pass *pass);

bool thin_suits(const conv_plan *plan);
/* The vectors of a patch. */
int64_t thin_steps(const conv_plan *plan);
/* Turns the offsets of a patch's terms, channels last, into those of its vectors. */
void thin_select_steps(const conv_plan *plan, int64_t *steps, const int64_t *offsets);
void thin_pack(const conv_pass *pass, float *packed, const float *weight);
void thin_multiply(const conv_pass *pass, const conv_work *work, const float *weights, const float *bias);

/* ---- Winograd's method ---- */

#define CONV_BOX_SQUARES 128

bool winograd_suits(const conv_plan *plan);
/* The floats between two points of a box, for so many channels. */
int64_t winograd_point_stride(const conv_plan *plan, int64_t channels);
/* Turns [9, inputs, width] taps into [16, inputs, width] points, or back, in place. */
void winograd_transform_weights(const conv_plan *plan, cpu_transform kind, float *weights, int64_t width);
void winograd_transform_source(const conv_work *work);
/* Writes the current panel of the target, from its weights' points. */
void winograd_multiply(const conv_work *work, const float *weights, const float *bias);
/* Adds the current panel's part to the points of the weight's gradient, [16, inputs, widest]. */
void winograd_accumulate(const conv_work *work, float *sums);

#endif
