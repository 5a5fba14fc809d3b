/* The forward convolution and the input's gradient. Both multiply patches, a row for each pixel, by packed weights.

   The gradient is a convolution of the output's gradient with the flipped weights. With a stride, the input's pixels
   fall into phases, each reached by its own subset of the taps, and each phase is a pass of its own: no zeros are
   multiplied. */
#include <stdlib.h>
#include <string.h>

#include "cpu/conv.h"

/* Whether the order of a panel has to be got by transposing each channel's taps, and can be. */
static bool has_adjacent_taps(const conv_pass *pass) {
    const conv_axis *axes = pass->plan.axes;
    const int64_t *strides = pass->tap_strides;
    return !pass->is_consecutive && llabs(strides[CONV_X]) == 1 && axes[CONV_Y].taps * axes[CONV_X].taps >= 8 &&
           strides[CONV_Y] == axes[CONV_X].taps * strides[CONV_X];
}

static void pack_share(const conv_pass *pass, int64_t index, int64_t share) {
    const conv_plan *plan = &pass->plan;
    int64_t shares = pass->shares;
    conv_panel panel = conv_panel_at(&plan->columns, index);
    int64_t column = panel.target_channel - panel.group * plan->columns.outputs, width = panel_width(panel.columns);
    const float *weight = pass->weight + panel.group * pass->group_stride + column * pass->output_stride;
    float *packed = pass->panels + index * pass->panel_floats;
    if (plan->method == CONV_THIN) {
        thin_pack(pass, packed, weight);
    } else if (has_adjacent_taps(pass)) {
        int64_t inputs = plan->columns.inputs, begin = inputs * share / shares, end = inputs * (share + 1) / shares;
        for (int64_t tap = 0; tap < conv_tap_count(plan) && panel.columns < width; tap++)
            memset(packed + (tap * inputs + begin) * width, 0, (size_t)((end - begin) * width) * sizeof *packed);
        conv_filters filters = {(float *)weight, pass->tap_strides, pass->input_stride, pass->output_stride,
                                panel.columns};
        conv_move_filters(plan, &filters, packed, width, begin, end, false);
    } else {
        int64_t end = pass->depth * (share + 1) / shares, block = cpu_active->product->panel_depth;
        for (int64_t k = pass->depth * share / shares; k < end; k += block)
            cpu_active->product->pack_panel(packed + k * width, weight, pass->weight_offsets + k,
                                            smaller(block, end - k), panel.columns, pass->output_stride,
                                            pass->is_consecutive);
    }
    if (plan->method == CONV_WINOGRAD)
        winograd_transform_weights(plan, CPU_FROM_TAPS, packed, width);
}

/* Threads share each panel, unless it has to be transformed as a whole. */
static int64_t shares_of_panel(const conv_pass *pass) {
    bool is_whole = pass->plan.method == CONV_WINOGRAD || pass->plan.method == CONV_THIN;
    return is_whole ? 1 : cpu_part_count(pass->panel_floats, CPU_GRAIN);
}

static void pack_panels(int64_t begin, int64_t end, void *data) {
    const conv_pass *pass = data;
    for (int64_t item = begin; item < end; item++)
        pack_share(pass, item % pass->plan.panels, item / pass->plan.panels);
}

/* Adds the terms to the target; or, if it `starts`, to the bias. */
static void multiply_terms(const conv_pass *pass, const conv_work *work, conv_terms terms, const float *weights,
                           const float *bias, bool starts) {
    cpu_panel_product product = {.a = work->staged + work->panel.source_channel,
                                 .a_rows = terms.staged_corners,
                                 .panel_stride = conv_weight_stride(work),
                                 .c = work->target,
                                 .c_rows = terms.target_corners,
                                 .rows = terms.pixels,
                                 .columns = work->panel.columns,
                                 .bias = bias,
                                 .diagonal = pass->plan.columns.depthwise};
    int64_t block = even_piece(terms.count, panel_depth_for(work->panel.columns)), k = 0;
    do { /* once even with no terms, to write the bias */
        product.depth = smaller(block, terms.count - k);
        product.a_depth = pass->patch_offsets + terms.first + k;
        product.panel = weights + (terms.first + k) * product.panel_stride;
        product.accumulate = k > 0 || !starts;
        conv_multiply(&pass->plan, &product);
        k += block;
    } while (k < terms.count);
}

static void multiply_patches(const conv_pass *pass, const conv_work *work, const float *weights, const float *bias) {
    multiply_terms(pass, work, conv_all_terms(work), weights, bias, true);
}

static void multiply_taps(const conv_pass *pass, const conv_work *work, const float *weights, const float *bias) {
    int64_t corners[2][CONV_BOX_PIXELS];
    conv_terms none = conv_all_terms(work);
    none.count = 0;
    multiply_terms(pass, work, none, weights, bias, true);
    for (int64_t tap = 0; tap < conv_tap_count(&pass->plan); tap++)
        multiply_terms(pass, work, conv_terms_of_tap(work, tap, corners), weights, NULL, false);
}

/* An item is one panel of one box. */
static void run_items(int64_t part, int64_t begin, int64_t end, void *data) {
    const conv_pass *pass = data;
    const conv_plan *plan = &pass->plan;
    conv_work *work = &pass->works[part];
    for (int64_t item = begin; item < end; item++) {
        int64_t index = item % plan->panels;
        conv_enter_box(work, item / plan->panels);
        conv_enter_panel(work, index, false);
        const float *weights = pass->panels + index * pass->panel_floats;
        const float *bias = pass->bias ? pass->bias + work->panel.target_channel : NULL;
        if (plan->method == CONV_WINOGRAD)
            winograd_multiply(work, weights, bias);
        else if (plan->method == CONV_THIN)
            thin_multiply(pass, work, weights, bias);
        else if (plan->method == CONV_CLIPPED)
            multiply_taps(pass, work, weights, bias);
        else
            multiply_patches(pass, work, weights, bias);
        conv_leave_panel(work);
        if (pass->epilogue)
            conv_finish_panel(work, pass->epilogue);
    }
}

/* One allocation serves every pass of a call, so it grows to the largest that they ask for. */
typedef struct pass_memory {
    char *data;
    int64_t bytes;
} pass_memory;

static bool allocate(const tn_kernel_call *call, conv_pass *pass, int64_t parts, pass_memory *memory) {
    const conv_plan *plan = &pass->plan;
    int64_t steps = plan->method == CONV_THIN ? thin_steps(plan) : 0;
    bool streams = conv_streams_weights(plan);
    pass->panel_floats =
        (steps > 0 ? steps * plan->columns.outputs : plan->terms) * (streams ? plan->packed_width : plan->widest);
    int64_t packed_floats = streams ? 0 : round_up(plan->panels * pass->panel_floats, 16);
    int64_t floats = packed_floats + parts * plan->buffer_floats;
    int64_t bytes = floats * (int64_t)sizeof(float) + (2 * pass->depth + steps) * (int64_t)sizeof(int64_t) +
                    parts * (int64_t)sizeof(conv_work);
    if (bytes > memory->bytes)
        *memory = (pass_memory){tn_kernel_scratch(call, (size_t)bytes), bytes};
    if (!memory->data)
        return false;
    float *first = (float *)memory->data;
    pass->panels = streams ? (float *)pass->weight : first;
    pass->works = (conv_work *)(first + floats);
    for (int64_t part = 0; part < parts; part++)
        conv_start_work(&pass->works[part], plan, first + packed_floats + part * plan->buffer_floats);
    pass->weight_offsets = (int64_t *)(pass->works + parts);
    pass->patch_offsets = pass->weight_offsets + pass->depth;
    pass->step_offsets = pass->patch_offsets + pass->depth;
    return true;
}

/* Also sets the offsets of a patch, whose order is that of the panels. */
static void pack_weights(conv_pass *pass) {
    const conv_plan *plan = &pass->plan;
    /* The depth follows the weight's own order, where that lets packing transpose whole blocks. */
    bool channels_last = plan->method != CONV_PATCHES || pass->input_stride == 1 || pass->tap_strides[CONV_X] != 1;
    conv_patch_offsets(plan, pass->weight_offsets, pass->tap_strides, pass->input_stride, channels_last);
    conv_staged_patch(plan, pass->patch_offsets, channels_last);
    if (plan->method == CONV_THIN)
        thin_select_steps(plan, pass->step_offsets, pass->patch_offsets);
    pass->is_consecutive = true;
    for (int64_t k = 0; k < pass->depth; k++)
        pass->is_consecutive &= pass->weight_offsets[k] == k;
    pass->shares = shares_of_panel(pass);
    tn_parallel_for(plan->panels * pass->shares, grain_for(pass->panel_floats / pass->shares), pack_panels, pass);
}

static tn_kernel_result run_pass(const tn_kernel_call *call, conv_pass *pass, int64_t groups, pass_memory *memory) {
    conv_plan *plan = &pass->plan;
    if (depthwise_suits(plan, groups))
        return depthwise_run(call, pass);
    plan->writes_target = true;
    if (!conv_plan_boxes(plan, groups))
        return TN_KERNEL_DECLINED;
    if (plan->columns.depthwise)
        pass->output_stride = pass->group_stride;
    pass->depth = conv_patch_size(plan);
    int64_t items = plan->boxes * plan->panels, parts = smaller(conv_part_count(plan), items);
    if (!allocate(call, pass, parts, memory))
        return TN_KERNEL_FAILED;
    if (!conv_streams_weights(plan))
        pack_weights(pass);
    else if (plan->method != CONV_WINOGRAD)
        conv_staged_patch(plan, pass->patch_offsets, true);
    cpu_run_balanced(parts, items, items, run_items, pass);
    return TN_KERNEL_DONE;
}

tn_kernel_result conv_run_pass(const tn_kernel_call *call, conv_pass *pass, int64_t groups) {
    return run_pass(call, pass, groups, &(pass_memory){0});
}

tn_kernel_result conv_forward(const tn_kernel_call *call, const conv_problem *problem) {
    const conv_image *weight = &problem->weight;
    conv_pass pass = {
        .plan = conv_forward_plan(problem),
        .bias = problem->bias,
        .weight = weight->data,
        .tap_strides = {weight->stride[CONV_Y], weight->stride[CONV_X], weight->stride[CONV_Z]},
        .input_stride = weight->channel_stride,
        .output_stride = weight->batch_stride,
        .group_stride = weight->batch / problem->groups * weight->batch_stride,
    };
    return conv_run_pass(call, &pass, problem->groups);
}

/* Narrows a pass to the input's positions phase, phase + stride and so on, along one axis. Tap t reaches those if
   phase + padding - t * dilation is a multiple of the stride. The last such tap reads furthest back, so it is first. */
static void select_phase(conv_pass *pass, const conv_problem *problem, int axis, int64_t phase) {
    conv_image *target = &pass->plan.target;
    int64_t stride = problem->stride[axis], dilation = problem->dilation[axis], shift = phase + problem->padding[axis];
    int64_t divisor = common_divisor(stride, dilation), period = stride / divisor;
    int64_t tap = problem->weight.size[axis] - 1;
    while (tap >= 0 && (shift - tap * dilation) % stride != 0)
        tap--;
    pass->plan.axes[axis] = (conv_axis){.origin = (shift - tap * dilation) / stride,
                                        .step = 1,
                                        .taps = tap < 0 ? 0 : tap / period + 1,
                                        .tap_step = dilation / divisor};
    pass->weight += larger(tap, 0) * problem->weight.stride[axis];
    pass->tap_strides[axis] = -period * problem->weight.stride[axis];
    target->data = (float *)target->data + phase * target->stride[axis];
    target->size[axis] = divide_up(target->size[axis] - phase, stride);
    target->stride[axis] *= stride;
}

tn_kernel_result conv_backward_input(const tn_kernel_call *call, const conv_problem *problem) {
    const conv_image *weight = &problem->weight;
    pass_memory memory = {0};
    int64_t phases[CONV_AXES];
    for (int axis = 0; axis < CONV_AXES; axis++)
        phases[axis] = smaller(problem->stride[axis], problem->input.size[axis]);
    tn_kernel_result outcome = TN_KERNEL_DONE;
    for (int64_t i = 0; i < phases[CONV_Z] * phases[CONV_Y] * phases[CONV_X] && outcome == TN_KERNEL_DONE; i++) {
        conv_pass pass = {.plan = {.source = problem->output, .target = problem->input},
                          .bias = problem->bias,
                          .weight = weight->data,
                          .input_stride = weight->batch_stride,
                          .output_stride = weight->channel_stride,
                          .group_stride = weight->batch / problem->groups * weight->batch_stride};
        select_phase(&pass, problem, CONV_Z, i / phases[CONV_X] / phases[CONV_Y]);
        select_phase(&pass, problem, CONV_Y, i / phases[CONV_X] % phases[CONV_Y]);
        select_phase(&pass, problem, CONV_X, i % phases[CONV_X]);
        outcome = run_pass(call, &pass, problem->groups, &memory);
    }
    return outcome;
}
