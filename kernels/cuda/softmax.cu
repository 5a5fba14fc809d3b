/* Softmax, log-softmax and their gradients, along any dimension. row.cuh shares out the work. */
#include "cuda/families.h"
#include "cuda/row.cuh"

namespace tensor_cuda {

template <class T, int WIDTH>
static __global__ void __launch_bounds__(max_block_threads)
    softmax_rows(T *result, const T *input, const Rows rows, bool logarithm) {
    using C = Compute<T>;
    Row<T, WIDTH> row(rows, input);
    Normalizer<C> normalizer = normalizer_of(row, rows.groups);
    if (logarithm) {
        C shift = math_log(normalizer.sum);
        row.write(result, [&](int64_t, C x) { return x - normalizer.maximum - shift; });
    } else {
        C scale = 1 / normalizer.sum;
        row.write(result, [&](int64_t, C x) { return math_exp(x - normalizer.maximum) * scale; });
    }
}

template <class T, int WIDTH>
static __global__ void __launch_bounds__(max_block_threads)
    softmax_backward_rows(T *result, const T *grad, const T *output, const Rows rows, bool logarithm) {
    using C = Compute<T>;
    Row<T, WIDTH, 2> row(rows, grad, output);
    C sum = row.sum(rows.groups, [&](int64_t, C dy, C y) { return logarithm ? dy : dy * y; });
    row.write(result, [&](int64_t, C dy, C y) { return logarithm ? dy - math_exp(y) * sum : y * (dy - sum); });
}

static tn_kernel_result forward(const tn_kernel_call *call, bool logarithm) {
    const tn_array *result = &call->results[0], *input = call->args[0].array;
    Around sizes = around(input, call->args[1].integer);
    bool packed = sizes.inner == 1 && has_whole_packs(sizes.length, {result, input});
    return with_real_packs(input->dtype, packed, [&](auto zero, auto width) {
        using T = decltype(zero);
        Rows rows = plan_rows(sizes, width);
        return launch(call, softmax_rows<T, width>, rows.blocks(), rows.groups.threads, data_of<T>(result),
                      data_of<T>(input), rows, logarithm);
    });
}

static tn_kernel_result backward(const tn_kernel_call *call, bool logarithm) {
    const tn_array *result = &call->results[0], *grad = call->args[0].array, *output = call->args[1].array;
    Around sizes = around(grad, call->args[2].integer);
    bool packed = sizes.inner == 1 && has_whole_packs(sizes.length, {result, grad, output});
    return with_real_packs(grad->dtype, packed, [&](auto zero, auto width) {
        using T = decltype(zero);
        Rows rows = plan_rows(sizes, width);
        return launch(call, softmax_backward_rows<T, width>, rows.blocks(), rows.groups.threads, data_of<T>(result),
                      data_of<T>(grad), data_of<T>(output), rows, logarithm);
    });
}

tn_status register_softmax() {
    return register_kernels({
        {"_softmax", [](const tn_kernel_call *call) { return forward(call, false); }},
        {"_log_softmax", [](const tn_kernel_call *call) { return forward(call, true); }},
        {"_softmax_backward_data", [](const tn_kernel_call *call) { return backward(call, false); }},
        {"_log_softmax_backward_data", [](const tn_kernel_call *call) { return backward(call, true); }},
    });
}

} // namespace tensor_cuda
