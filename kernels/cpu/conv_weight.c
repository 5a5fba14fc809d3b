/* The weight's gradient: transposed patches times the output's gradient, summed over every pixel.

   The sums have a row for each tap and input channel, and a panel's columns. Threads take their own panels if the
   weight is large. Otherwise they take their own boxes and keep their own sums, which are added in a fixed order. */
#include <string.h>

#include "cpu/conv.h"

/* A weight of more floats than this is not worth a copy for each thread. */
#define SMALL_WEIGHT 65536

typedef struct weight_job {
    conv_plan plan;
    const conv_image *weight;
    int64_t rows, panels, panel_floats;
    int64_t box_shares, panel_shares;
    int64_t *patch_offsets, *sum_offsets;
    float *sums;    /* [box_shares, panels, rows, widest] */
    float *buffers; /* for each part, a staged box and then one panel of its gradient */
    int64_t widest, buffer_floats;
} weight_job;

static void add_box(const weight_job *job, const conv_box *box, float *staged, float *sums, int64_t first_panel,
                    int64_t end_panel) {
    const conv_plan *plan = &job->plan;
    const cpu_product_loops *loops = cpu_active->product;
    _Alignas(64) float packed[CPU_PANEL_FLOATS];
    int64_t a_depth[CONV_BOX_PIXELS], b_depth[CONV_BOX_PIXELS];
    float *moved = staged + plan->staged_floats;
    bool in_place = conv_has_adjacent_channels(&plan->target);
    conv_stage(plan, box, staged);
    int64_t pixels = conv_staged_pixels(plan, box, a_depth), block = even_piece(pixels, loops->panel_depth);
    conv_target_pixels(plan, box, b_depth);
    for (int64_t index = first_panel; index < end_panel; index++) {
        conv_panel panel = conv_panel_at(&plan->columns, index);
        const float *grad = in_place ? (const float *)plan->target.data + panel.target_channel : moved;
        if (!in_place) {
            conv_move_target(plan, box, &panel, moved, false);
            for (int64_t pixel = 0; pixel < pixels; pixel++)
                b_depth[pixel] = pixel * panel.columns;
        }
        cpu_panel_product product = {.a = staged + panel.source_channel,
                                     .a_rows = job->patch_offsets,
                                     .panel = packed,
                                     .panel_stride = panel_width(panel.columns),
                                     .c = sums + index * job->panel_floats,
                                     .c_rows = job->sum_offsets,
                                     .rows = job->rows,
                                     .columns = panel.columns,
                                     .accumulate = true,
                                     .diagonal = plan->columns.depthwise};
        for (int64_t k = 0; k < pixels; k += block) {
            product.depth = smaller(block, pixels - k);
            product.a_depth = a_depth + k;
            loops->pack_panel(packed, grad, b_depth + k, product.depth, panel.columns, 1, false);
            loops->multiply_panel(&product);
        }
    }
}

static void add_share(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)begin, (void)end;
    const weight_job *job = data;
    int64_t box_share = part / job->panel_shares, panel_share = part % job->panel_shares, boxes = job->plan.boxes;
    int64_t first_panel = job->panels * panel_share / job->panel_shares;
    int64_t end_panel = job->panels * (panel_share + 1) / job->panel_shares;
    float *sums = job->sums + box_share * job->panels * job->panel_floats;
    memset(sums + first_panel * job->panel_floats, 0,
           (size_t)((end_panel - first_panel) * job->panel_floats) * sizeof *sums);
    for (int64_t index = boxes * box_share / job->box_shares; index < boxes * (box_share + 1) / job->box_shares;
         index++) {
        conv_box box = conv_box_at(&job->plan, index);
        add_box(job, &box, job->buffers + part * job->buffer_floats, sums, first_panel, end_panel);
    }
}

/* Adds up the shares of each panel, and transposes it into the weight's layout. */
static void store_panels(int64_t begin, int64_t end, void *data) {
    const weight_job *job = data;
    const conv_image *weight = job->weight;
    int64_t size = sizeof(float), taps = weight->size[CONV_Y] * weight->size[CONV_X];
    /* A weight that is channels-last has the order of the rows. Another takes them a tap at a time. */
    bool same_order = conv_has_adjacent_channels(weight);
    int64_t runs = same_order ? 1 : taps, length = job->rows / runs, step = same_order ? 1 : taps;
    for (int64_t index = begin; index < end; index++) {
        conv_panel panel = conv_panel_at(&job->plan.columns, index);
        float *sums = job->sums + index * job->panel_floats;
        int64_t share_floats = job->panels * job->panel_floats;
        cpu_patch others = {(char *)(sums + share_floats), job->panel_floats, job->box_shares - 1, size,
                            share_floats * size,           TN_FLOAT32};
        cpu_active->floats->folds[CPU_FOLD_SUM].columns(sums, &others);
        for (int64_t run = 0; run < runs; run++) {
            float *first = (float *)weight->data + panel.target_channel * weight->batch_stride + run;
            cpu_patch to = {(char *)first, length, panel.columns, step * size, weight->batch_stride * size, TN_FLOAT32};
            cpu_patch from = {(char *)(sums + run * length * job->widest),
                              length,
                              panel.columns,
                              job->widest * size,
                              size,
                              TN_FLOAT32};
            cpu_active->move(&to, &from);
        }
    }
}

tn_kernel_result conv_backward_weight(const tn_kernel_call *call, const conv_problem *problem) {
    weight_job job = {.plan = {.source = problem->input,
                               .target = problem->output,
                               .axes = {conv_forward_axis(problem, CONV_Y), conv_forward_axis(problem, CONV_X)}},
                      .weight = &problem->weight};
    const conv_plan *plan = &job.plan;
    if (!conv_plan_boxes(&job.plan, problem->groups))
        return TN_KERNEL_DECLINED;
    job.rows = conv_patch_size(plan);
    job.panels = plan->columns.groups * plan->columns.panels;
    job.widest = panel_width(conv_panel_at(&plan->columns, 0).columns);
    job.panel_floats = job.rows * job.widest;
    job.buffer_floats = plan->staged_floats + CONV_BOX_PIXELS * job.widest;
    int64_t parts = conv_part_count(plan), weight_floats = job.panels * job.panel_floats;
    job.panel_shares = weight_floats > SMALL_WEIGHT || plan->boxes < parts ? common_divisor(parts, job.panels) : 1;
    job.box_shares = smaller(parts / job.panel_shares, plan->boxes);
    parts = job.box_shares * job.panel_shares;

    job.sums = tn_kernel_scratch(call, (size_t)(job.box_shares * weight_floats) * sizeof(float));
    job.buffers = job.sums ? tn_kernel_scratch(call, (size_t)(parts * job.buffer_floats) * sizeof(float)) : NULL;
    job.patch_offsets = job.buffers ? tn_kernel_scratch(call, 2 * (size_t)job.rows * sizeof(int64_t)) : NULL;
    if (!job.patch_offsets)
        return TN_KERNEL_FAILED;
    job.sum_offsets = job.patch_offsets + job.rows;
    conv_staged_patch(plan, job.patch_offsets, true);
    for (int64_t row = 0; row < job.rows; row++)
        job.sum_offsets[row] = row * job.widest;
    cpu_run_parts(parts, parts, add_share, &job);
    tn_parallel_for(job.panels, grain_for(job.panel_floats * job.box_shares), store_panels, &job);
    return TN_KERNEL_DONE;
}
