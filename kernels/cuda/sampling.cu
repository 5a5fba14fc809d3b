/* Draws by rejection, with a thread for each; and the assertion that checks the parameters of draws. */
#include "cuda/families.h"
#include "cuda/problem.cuh"
#include "math/draws.h"
#include "math/gamma_slope.h"

namespace tensor_cuda {

enum class Law { poisson, binomial, von_mises, gamma };

template <Law law>
static __global__ void __launch_bounds__(block_threads)
    draw_each(Elements draws, Elements first, Elements second, int64_t numel, tn_random_state state) {
    int64_t index = global_thread();
    if (index >= numel)
        return;
    uint64_t seed = state.replay ? state.replay[0] : state.seed;
    uint64_t counter = state.offset + (state.replay ? state.replay[1] : 0) + static_cast<uint64_t>(index);
    double parameter = first.load<double>(index);
    if constexpr (law == Law::poisson)
        draws.store(index, poisson_draw(parameter, seed, counter));
    else if constexpr (law == Law::binomial)
        draws.store(index, binomial_draw(parameter, second.load<double>(index), seed, counter));
    else if constexpr (law == Law::von_mises)
        draws.store(index, von_mises_draw(parameter, seed, counter));
    else
        draws.store(index, gamma_draw(parameter, draws.dtype, seed, counter));
}

template <Law law>
static tn_kernel_result draw(const tn_kernel_call *call) {
    const tn_array *draws = &call->results[0], *second = law == Law::binomial ? call->args[1].array : nullptr;
    tn_random_state state = {};
    if (tn_kernel_random(call, static_cast<uint64_t>(draws->numel), &state) != TN_OK)
        return TN_KERNEL_FAILED;
    return launch(call, draw_each<law>, divide_up(draws->numel, block_threads), block_threads, elements_of(draws),
                  elements_of(call->args[0].array), elements_of(second), draws->numel, state);
}

static __global__ void __launch_bounds__(block_threads)
    find_gamma_slopes(Elements slopes, Elements concentrations, Elements draws, int64_t numel) {
    int64_t index = global_thread();
    if (index < numel)
        slopes.store(index, gamma_slope(concentrations.load<double>(index), draws.load<double>(index)));
}

static tn_kernel_result standard_gamma_grad(const tn_kernel_call *call) {
    const tn_array *slopes = &call->results[0];
    return launch(call, find_gamma_slopes, divide_up(slopes->numel, block_threads), block_threads, elements_of(slopes),
                  elements_of(call->args[0].array), elements_of(call->args[1].array), slopes->numel);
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
    return register_kernels({{"_poisson", draw<Law::poisson>},
                             {"_binomial", draw<Law::binomial>},
                             {"_von_mises", draw<Law::von_mises>},
                             {"_standard_gamma", draw<Law::gamma>},
                             {"_standard_gamma_grad", standard_gamma_grad},
                             {"_assert_async.msg", assert_true}});
}

} // namespace tensor_cuda
