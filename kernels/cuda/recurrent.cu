/* One step of a recurrent cell, and its gradient, with a thread for each unit of each row. They serve the cells, and
   the layers that cuDNN does not take. A step is short, so each starts while the product before it runs. */
#include "cuda/indexer.cuh"
#include "cuda/recurrent.h"

namespace tensor_cuda {

template <class SCALAR>
struct CellFormulas {
#include "math/recurrent.inc"
};

template <class T, class Step>
static __global__ void __launch_bounds__(block_threads)
    step_units(EarlyStart start, recurrent_cell cell, const Step step, int64_t count, const Divider units) {
    await_predecessor(start);
    int64_t row = global_thread();
    if (row >= count)
        return;
    int64_t unit = units.peel(row);
    if constexpr (std::is_same_v<Step, recurrent_step>)
        CellFormulas<T>::formula_step_unit(cell, &step, row, unit);
    else
        CellFormulas<T>::formula_step_unit_backward(cell, &step, row, unit);
}

template <class Step>
static tn_kernel_result run_step(const tn_kernel_call *call, const Step &step) {
    int64_t count = call->results[0].shape[0] * step.units;
    auto kernel = call->dtype == TN_FLOAT32 ? step_units<float, Step> : step_units<double, Step>;
    return launch(call, kernel, divide_up(count, block_threads), block_threads, cell_named(call->args[3].string), step,
                  count, divider(step.units));
}

static tn_kernel_result forward(const tn_kernel_call *call) {
    return run_step(call, step_of(call));
}

static tn_kernel_result backward(const tn_kernel_call *call) {
    return run_step(call, step_backward_of(call));
}

tn_status register_recurrent() {
    return register_kernels({{"_recurrent_step", forward},
                             {"_recurrent_step_backward", backward},
                             {"_vendor_rnn_reserve", cudnn_rnn_reserve},
                             {"_vendor_rnn", cudnn_rnn},
                             {"_vendor_rnn_backward", cudnn_rnn_backward}});
}

} // namespace tensor_cuda
