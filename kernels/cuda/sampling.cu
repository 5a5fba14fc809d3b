/* Poisson draws, with a thread for each; and the assertion that checks the parameters of draws. */
#include "cuda/families.h"
#include "cuda/problem.cuh"
#include "math/poisson.h"

namespace tensor_cuda {

static __global__ void __launch_bounds__(block_threads)
    draw_counts(Elements counts, Elements rates, int64_t numel, tn_random_state state) {
    int64_t index = global_thread();
    if (index >= numel)
        return;
    uint64_t seed = state.replay ? state.replay[0] : state.seed;
    uint64_t counter = state.offset + (state.replay ? state.replay[1] : 0) + static_cast<uint64_t>(index);
    counts.store(index, poisson_draw(rates.load<double>(index), seed, counter));
}

static tn_kernel_result poisson(const tn_kernel_call *call) {
    const tn_array *rates = call->args[0].array;
    tn_random_state state = {};
    if (tn_kernel_random(call, static_cast<uint64_t>(rates->numel), &state) != TN_OK)
        return TN_KERNEL_FAILED;
    return launch(call, draw_counts, divide_up(rates->numel, block_threads), block_threads,
                  elements_of(&call->results[0]), elements_of(rates), rates->numel, state);
}

static __global__ void check_true(EarlyStart start, const bool *value, BadIndex *flag, IndexedOp message) {
    await_predecessor(start);
    if (!*value)
        flag_problem(flag, message);
}

static tn_kernel_result assert_true(const tn_kernel_call *call) {
    BadIndex *flag = bad_index_flag(call->device.index);
    if (!flag)
        return TN_KERNEL_FAILED;
    return launch(call, check_true, 1, 1, data_of<bool>(call->args[0].array), flag, indexed_op(call->args[1].string));
}

tn_status register_sampling() {
    return register_kernels({{"_poisson", poisson}, {"_assert_async.msg", assert_true}});
}

} // namespace tensor_cuda
