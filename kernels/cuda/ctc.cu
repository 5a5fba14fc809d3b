/* Connectionist temporal classification. A block walks through one sample's times, with its threads across the states.
   The gradient then takes a thread for each element, and one for each time, so nothing needs an atomic. */
#include "cuda/indexer.cuh"
#include "math/ctc.h"

namespace tensor_cuda {

struct Ctc {
    ctc_problem problem;
    BadIndex *flag;
    IndexedOp op;

    DEVICE bool accepts(int64_t sample) const {
        ctc_fault fault = ctc_check(&problem, sample);
        return fault.size == 0 || check_index(fault.value, fault.size, flag, op);
    }
};

static __global__ void __launch_bounds__(block_threads) walk_forwards(const Ctc ctc) {
    const ctc_problem *problem = &ctc.problem;
    int64_t n = blockIdx.x;
    bool valid = ctc.accepts(n);
    for (int64_t t = 0; t < problem->times; t++) {
        for (int64_t state = threadIdx.x; state <= 2 * problem->width; state += blockDim.x) {
            if (valid)
                ctc_set_alpha(problem, n, t, state);
            else
                problem->alpha[ctc_row(problem, n, t) + state] = 0;
        }
        __syncthreads();
    }
    if (threadIdx.x == 0)
        problem->losses[n] = valid ? ctc_loss(problem, n) : 0;
}

static __global__ void __launch_bounds__(block_threads) walk_backwards(const Ctc ctc) {
    const ctc_problem *problem = &ctc.problem;
    int64_t n = blockIdx.x;
    for (int64_t t = ctc.accepts(n) ? problem->input_lengths[n] - 1 : -1; t >= 0; t--) {
        for (int64_t state = threadIdx.x; state < ctc_states(problem, n); state += blockDim.x)
            ctc_set_beta(problem, n, t, state);
        __syncthreads();
    }
}

static __global__ void __launch_bounds__(block_threads) start_gradient(const Ctc ctc) {
    const ctc_problem *problem = &ctc.problem;
    int64_t row = global_thread() / problem->classes;
    if (row < problem->times * problem->batch)
        ctc_start_gradient(problem, row % problem->batch, row / problem->batch, global_thread() % problem->classes);
}

static __global__ void __launch_bounds__(block_threads) finish_gradient(const Ctc ctc) {
    const ctc_problem *problem = &ctc.problem;
    int64_t n = global_thread() / problem->times;
    if (n < problem->batch && ctc.accepts(n))
        ctc_finish_gradient(problem, n, global_thread() % problem->times);
}

static bool describe(const tn_kernel_call *call, Ctc *ctc) {
    memset(ctc, 0, sizeof *ctc);
    ctc->problem = ctc_describe(call);
    ctc->op = indexed_op(call->op);
    ctc->flag = bad_index_flag(call->device.index);
    return ctc->flag != nullptr;
}

static tn_kernel_result walk(const tn_kernel_call *call, void (*kernel)(Ctc), const Ctc &ctc) {
    int threads = std::max(warp_threads, power_of_two_above(2 * ctc.problem.width + 1, block_threads));
    return launch(call, kernel, ctc.problem.batch, threads, ctc);
}

static tn_kernel_result forward(const tn_kernel_call *call) {
    Ctc ctc;
    return describe(call, &ctc) ? walk(call, walk_forwards, ctc) : TN_KERNEL_FAILED;
}

static tn_kernel_result backward(const tn_kernel_call *call) {
    Ctc ctc;
    if (!describe(call, &ctc) || !(ctc.problem.beta = scratch<double>(call, call->args[6].array->numel)) ||
        walk(call, walk_backwards, ctc) != TN_KERNEL_DONE ||
        launch(call, start_gradient, divide_up(call->results[0].numel, block_threads), block_threads, ctc) !=
            TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    return launch(call, finish_gradient, divide_up(ctc.problem.times * ctc.problem.batch, block_threads), block_threads,
                  ctc);
}

tn_status register_ctc() {
    return register_kernels({{"_ctc_loss", forward}, {"_ctc_loss_backward", backward}});
}

} // namespace tensor_cuda
