/* The weight's gradient: transposed patches times the output's gradient, summed over every pixel.

   The sums have a row for each term of a patch, and a panel's columns. Threads take their own panels if the
   weight is large. Otherwise they take their own boxes and keep their own sums, which are added in a fixed order. */
#include <string.h>

#include "cpu/conv.h"

/* A weight of more floats than this is not worth a copy for each thread. */
#define SMALL_WEIGHT 65536

typedef struct weight_job {
    conv_plan plan;
    const conv_image *weight;
    int64_t panel_floats;
    int64_t box_shares, panel_shares;
    int64_t *patch_offsets, *sum_offsets;
    float *sums;    /* [box_shares, panels, terms, widest] */
    float *buffers; /* one for each part */
} weight_job;

static void add_terms(const weight_job *job, const conv_work *work, conv_terms terms, float *sums) {
    const cpu_product_loops *loops = cpu_active->product;
    _Alignas(64) float packed[CPU_PANEL_FLOATS];
    cpu_panel_product product = {.a = work->staged + work->panel.source_channel,
                                 .a_rows = job->patch_offsets + terms.first,
                                 .panel = packed,
                                 .panel_stride = panel_width(work->panel.columns),
                                 .c = sums,
                                 .c_rows = job->sum_offsets + terms.first,
                                 .rows = terms.count,
                                 .columns = work->panel.columns,
                                 .accumulate = true,
                                 .diagonal = job->plan.columns.depthwise};
    for (int64_t k = 0, block = even_piece(terms.pixels, loops->panel_depth); k < terms.pixels; k += block) {
        product.depth = smaller(block, terms.pixels - k);
        product.a_depth = terms.staged_corners + k;
        loops->pack_panel(packed, work->target, terms.target_corners + k, product.depth, product.columns, 1, false);
        loops->multiply_panel(&product);
    }
}

static void add_panel(const weight_job *job, const conv_work *work, float *sums) {
    if (job->plan.method == CONV_WINOGRAD) {
        winograd_accumulate(work, sums);
    } else if (job->plan.method == CONV_CLIPPED) {
        int64_t corners[2][CONV_BOX_PIXELS];
        for (int64_t tap = 0; tap < conv_tap_count(&job->plan); tap++)
            add_terms(job, work, conv_terms_of_tap(work, tap, corners), sums);
    } else {
        add_terms(job, work, conv_all_terms(work), sums);
    }
}

static void add_share(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)begin, (void)end;
    const weight_job *job = data;
    const conv_plan *plan = &job->plan;
    int64_t box_share = part / job->panel_shares, panels = plan->panels / job->panel_shares;
    int64_t first_panel = part % job->panel_shares * panels, end_box = plan->boxes * (box_share + 1) / job->box_shares;
    float *sums = job->sums + (box_share * plan->panels + first_panel) * job->panel_floats;
    memset(sums, 0, (size_t)(panels * job->panel_floats) * sizeof *sums);
    conv_work work;
    conv_start_work(&work, plan, job->buffers + part * plan->buffer_floats);
    for (int64_t box = plan->boxes * box_share / job->box_shares; box < end_box; box++) {
        conv_enter_box(&work, box);
        for (int64_t i = 0; i < panels; i++) {
            conv_enter_panel(&work, first_panel + i, true);
            add_panel(job, &work, sums + i * job->panel_floats);
        }
    }
}

/* Transposes a panel's sums into the weight. One that is channels-last, or has a single tap, is in their order. */
static void store_panel(const weight_job *job, const conv_panel *panel, float *sums) {
    const conv_plan *plan = &job->plan;
    const conv_image *weight = job->weight;
    float *first = (float *)weight->data + panel->target_channel * weight->batch_stride;
    if (!conv_is_channels_last(weight) && conv_tap_count(plan) > 1) {
        conv_filters filters = {first, weight->stride, weight->channel_stride, weight->batch_stride, panel->columns};
        conv_move_filters(plan, &filters, sums, plan->widest, 0, plan->columns.inputs, true);
        return;
    }
    int64_t size = sizeof(float), length = conv_patch_size(plan);
    cpu_active->move(&(cpu_patch){(char *)first, length, panel->columns, size, weight->batch_stride * size, TN_FLOAT32},
                     &(cpu_patch){(char *)sums, length, panel->columns, plan->widest * size, size, TN_FLOAT32});
}

static void finish_panels(int64_t begin, int64_t end, void *data) {
    const weight_job *job = data;
    const conv_plan *plan = &job->plan;
    for (int64_t index = begin; index < end; index++) {
        float *sums = job->sums + index * job->panel_floats;
        for (int64_t share = 1; share < job->box_shares; share++) {
            cpu_patch other = patch_run(sums, TN_FLOAT32, share * plan->panels * job->panel_floats, job->panel_floats);
            cpu_active->floats->folds[CPU_FOLD_SUM].columns(sums, &other);
        }
        if (plan->method == CONV_WINOGRAD)
            winograd_transform_weights(plan, CPU_TO_TAPS, sums, plan->widest);
        conv_panel panel = conv_panel_at(&plan->columns, index);
        store_panel(job, &panel, sums);
    }
}

tn_kernel_result conv_backward_weight(const tn_kernel_call *call, const conv_problem *problem) {
    weight_job job = {.plan = conv_forward_plan(problem), .weight = &problem->weight};
    const conv_plan *plan = &job.plan;
    if (!conv_plan_boxes(&job.plan, problem->groups))
        return TN_KERNEL_DECLINED;
    job.panel_floats = plan->terms * plan->widest;
    int64_t parts = conv_part_count(plan), weight_floats = plan->panels * job.panel_floats;
    job.panel_shares = weight_floats > SMALL_WEIGHT || plan->boxes < parts ? common_divisor(parts, plan->panels) : 1;
    job.box_shares = smaller(parts / job.panel_shares, plan->boxes);
    parts = job.box_shares * job.panel_shares;

    job.sums = tn_kernel_scratch(call, (size_t)(job.box_shares * weight_floats) * sizeof(float));
    job.buffers = job.sums ? tn_kernel_scratch(call, (size_t)(parts * plan->buffer_floats) * sizeof(float)) : NULL;
    job.patch_offsets = job.buffers ? tn_kernel_scratch(call, 2 * (size_t)plan->terms * sizeof(int64_t)) : NULL;
    if (!job.patch_offsets)
        return TN_KERNEL_FAILED;
    job.sum_offsets = job.patch_offsets + plan->terms;
    conv_staged_patch(plan, job.patch_offsets, true);
    fill_steps(job.sum_offsets, plan->terms, plan->widest);
    cpu_run_parts(parts, parts, add_share, &job);
    tn_parallel_for(plan->panels, grain_for(job.panel_floats * job.box_shares), finish_panels, &job);
    return TN_KERNEL_DONE;
}
