/* One step of a recurrent cell, and its gradient. */
#include "cpu/recurrent.h"

/* A gate costs about as much as this many simple elements. */
#define GATE_COST 4

static const cpu_step_loops *loops_of(const tn_kernel_call *call) {
    return call->dtype == TN_FLOAT32 ? float_step_loops() : double_step_loops();
}

static void forward_rows(int64_t begin, int64_t end, void *data) {
    const tn_kernel_call *call = data;
    recurrent_step step = step_of(call);
    loops_of(call)->forward(cell_named(call->args[3].string), &step, (step_piece){begin, end, 0, step.units});
}

static void backward_rows(int64_t begin, int64_t end, void *data) {
    const tn_kernel_call *call = data;
    recurrent_step_backward step = step_backward_of(call);
    loops_of(call)->backward(cell_named(call->args[3].string), &step, (step_piece){begin, end, 0, step.units});
}

static tn_kernel_result share_rows(const tn_kernel_call *call, tn_range_function rows) {
    const int64_t *shape = call->args[0].array->shape;
    tn_parallel_for(shape[0], grain_for(GATE_COST * shape[1]), rows, (void *)call);
    return TN_KERNEL_DONE;
}

static tn_kernel_result forward(const tn_kernel_call *call) {
    return share_rows(call, forward_rows);
}

static tn_kernel_result backward(const tn_kernel_call *call) {
    return share_rows(call, backward_rows);
}

const cpu_kernel cpu_recurrent_kernels[] = {
    {"_recurrent_step", forward, NULL},
    {"_recurrent_step_backward", backward, NULL},
    {"_recurrence", cpu_recurrence, NULL},
    {"_recurrence_backward", cpu_recurrence_backward, NULL},
    {0},
};
