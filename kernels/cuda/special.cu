/* One kernel for every special function, dtype and layout. A thread takes one element, and computes in double. Beside
   that arithmetic, neither the switch nor the strided loads cost much. */
#include "cuda/indexer.cuh"
#include "math/special.h"

namespace tensor_cuda {
namespace {

constexpr int max_inputs = 2;

enum class Special {
#define SPECIAL(op, name, inputs, value) name,
#include "math/special_list.h"
#undef SPECIAL
};

/* An input with no elements on the device is a number from the host. */
struct SpecialLoop {
    Indexer<1 + max_inputs> indexer;
    int64_t numel;
    Elements result, inputs[max_inputs];
    double numbers[max_inputs];
    Special function;
};

} // namespace

static DEVICE double evaluate(Special function, double x, double y) {
    switch (function) {
#define SPECIAL(op, name, inputs, value)                                                                               \
    case Special::name:                                                                                                \
        return value;
#include "math/special_list.h"
#undef SPECIAL
    }
    return 0;
}

static __global__ void __launch_bounds__(block_threads) special_elements(const __grid_constant__ SpecialLoop loop) {
    if (global_thread() >= loop.numel)
        return;
    Offsets<1 + max_inputs> offsets = loop.indexer.offsets(global_thread());
    auto input = [&](int k) {
        return loop.inputs[k].data ? loop.inputs[k].load<double>(offsets.at[1 + k]) : loop.numbers[k];
    };
    loop.result.store(offsets.at[0], evaluate(loop.function, input(0), input(1)));
}

static tn_kernel_result run_special(const tn_kernel_call *call, Special function, int inputs) {
    SpecialLoop loop = {};
    const tn_array *operands[1 + max_inputs] = {&call->results[0]};
    Offsets<1 + max_inputs> bytes = {{element_bytes(operands[0])}};
    for (int k = 0; k < inputs; k++) {
        const tn_array *input = operands[1 + k] = call->args[k].array;
        bytes.at[1 + k] = element_bytes(input);
        if (input->device.type == TN_DEVICE_CPU)
            loop.numbers[k] = tn_array_float(input);
        else
            loop.inputs[k] = elements_of(input);
    }
    tn_loop plan;
    tn_loop_plan(&plan, operands, 1 + inputs);
    loop.indexer = indexer_of(plan, bytes);
    loop.numel = plan.numel;
    loop.result = elements_of(operands[0]);
    loop.function = function;
    return launch(call, special_elements, divide_up(loop.numel, block_threads), block_threads, loop);
}

tn_status register_special() {
#define SPECIAL(op, name, inputs, value)                                                                               \
    {op, [](const tn_kernel_call *call) { return run_special(call, Special::name, inputs); }},
    return register_kernels({
#include "math/special_list.h"
    });
}

} // namespace tensor_cuda
