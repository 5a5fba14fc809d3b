/* Convolutions with few outputs in a group. A patch is read as vectors of one tap's channels: first all the whole ones,
   and then each tap's ragged end. */
#include <string.h>

#include "cpu/conv.h"
#include "cpu/conv_loops.h"

static int64_t lane_count(void) {
    return cpu_active->floats->lanes;
}

static int64_t whole_steps(const conv_plan *plan) {
    return conv_tap_count(plan) * (plan->columns.inputs / lane_count());
}

int64_t thin_steps(const conv_plan *plan) {
    return conv_tap_count(plan) * divide_up(plan->columns.inputs, lane_count());
}

/* Costs are in multiplications. Adding up a vector's lanes takes about eight, and a tile of one vector is bound by its
   loads. */
bool thin_suits(const conv_plan *plan) {
    int64_t outputs = plan->columns.outputs;
    return plan->writes_target && !plan->columns.depthwise && outputs <= lane_count() &&
           thin_steps(plan) * (outputs + 2) + 8 * outputs < conv_patch_size(plan) * 5 / 4;
}

/* The first term of a step. */
static int64_t term_of(const conv_plan *plan, int64_t step) {
    int64_t inputs = plan->columns.inputs, vectors = inputs / lane_count(), whole = whole_steps(plan);
    if (step >= whole)
        return (step - whole) * inputs + vectors * lane_count();
    return step / vectors * inputs + step % vectors * lane_count();
}

void thin_select_steps(const conv_plan *plan, int64_t *steps, const int64_t *offsets) {
    for (int64_t step = 0; step < thin_steps(plan); step++)
        steps[step] = offsets[term_of(plan, step)];
}

void thin_pack(const conv_pass *pass, float *packed, const float *weight) {
    const conv_plan *plan = &pass->plan;
    int64_t steps = thin_steps(plan), whole = whole_steps(plan), lanes = lane_count();
    memset(packed, 0, (size_t)pass->panel_floats * sizeof *packed);
    for (int64_t step = 0; step < steps; step++) {
        const float *first = weight + pass->weight_offsets[term_of(plan, step)];
        int64_t count = step < whole ? lanes : plan->columns.inputs % lanes;
        for (int64_t column = 0; column < plan->columns.outputs; column++)
            for (int64_t lane = 0; lane < count; lane++)
                packed[(column * steps + step) * lanes + lane] =
                    first[column * pass->output_stride + lane * pass->input_stride];
    }
}

void thin_multiply(const conv_pass *pass, const conv_work *work, const float *weights, const float *bias) {
    const conv_plan *plan = &pass->plan;
    conv_loops()->multiply_thin(&(cpu_thin_product){.a = work->staged + work->panel.source_channel,
                                                    .a_rows = work->staged_corners,
                                                    .a_steps = pass->step_offsets,
                                                    .weights = weights,
                                                    .bias = bias,
                                                    .c = work->target,
                                                    .c_rows = work->target_corners,
                                                    .rows = work->squares,
                                                    .columns = work->panel.columns,
                                                    .steps = thin_steps(plan),
                                                    .whole_steps = whole_steps(plan),
                                                    .tail = plan->columns.inputs % lane_count()});
}
