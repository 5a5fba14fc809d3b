/* Convolution and its gradients: the choice of kernel, and the plain kernels that serve every case. */
#include "cuda/conv.h"
#include "cuda/families.h"
#include "cuda/group.cuh"

namespace tensor_cuda {

template <class T>
struct PlainConvolution {
    T *x, *w, *y;
    const T *bias;
    Images input, weight, output;
    Window window;
    Divider group_inputs, group_outputs; /* the channels in one group */
};

/* One thread for each element of the output. */
template <class T>
static __global__ void __launch_bounds__(block_threads) convolve(const PlainConvolution<T> c) {
    if (global_thread() >= c.output.numel)
        return;
    Place at = c.output.place(global_thread());
    int64_t first_channel = c.group_outputs.divide(at.channel) * c.group_inputs.divisor;
    Compute<T> sum = 0;
    for (int64_t i = 0; i < c.window.down.size; i++) {
        for (int64_t j = 0; j < c.window.across.size; j++) {
            int64_t row = c.window.down.input(at.row, i), column = c.window.across.input(at.column, j);
            if (!c.input.contains(row, column))
                continue;
            const T *x = c.x + c.input.offset({at.image, first_channel, row, column});
            const T *w = c.w + c.weight.offset({at.channel, 0, i, j});
            for (int64_t k = 0; k < c.group_inputs.divisor; k++)
                sum += widen(x[k * c.input.strides.channel]) * widen(w[k * c.weight.strides.channel]);
        }
    }
    c.y[global_thread()] = convert<T>(c.bias ? sum + widen(c.bias[at.channel]) : sum);
}

/* One thread for each element of the input. */
template <class T>
static __global__ void __launch_bounds__(block_threads) convolve_to_input(const PlainConvolution<T> c) {
    if (global_thread() >= c.input.numel)
        return;
    Place at = c.input.place(global_thread());
    int64_t group = at.channel, channel = c.group_inputs.peel(group), first_output = group * c.group_outputs.divisor;
    Compute<T> sum = 0;
    for (int64_t i = 0; i < c.window.down.size; i++) {
        for (int64_t j = 0; j < c.window.across.size; j++) {
            int64_t row = c.window.down.output(at.row, i), column = c.window.across.output(at.column, j);
            if (!c.output.contains(row, column))
                continue;
            const T *y = c.y + c.output.offset({at.image, first_output, row, column});
            const T *w = c.w + c.weight.offset({first_output, channel, i, j});
            for (int64_t k = 0; k < c.group_outputs.divisor; k++)
                sum += widen(y[k * c.output.strides.channel]) * widen(w[k * c.weight.strides.image]);
        }
    }
    c.x[global_thread()] = convert<T>(sum);
}

/* One group of threads for each element of the weight. Its lanes share the output's pixels. */
template <class T>
static __global__ void __launch_bounds__(max_block_threads)
    convolve_to_weight(const PlainConvolution<T> c, Groups groups, int64_t pixels) {
    int64_t element = groups.group(blockIdx.x);
    bool live = element < c.weight.numel;
    Place at = c.weight.place(element);
    int64_t channel = c.group_outputs.divide(at.image) * c.group_inputs.divisor + at.channel;
    Compute<T> sum = 0;
    for (int64_t pixel = groups.lane(); live && pixel < pixels; pixel += groups.lanes) {
        int64_t image = pixel, output_column = c.output.columns.peel(image), output_row = c.output.rows.peel(image);
        int64_t row = c.window.down.input(output_row, at.row), column = c.window.across.input(output_column, at.column);
        if (c.input.contains(row, column))
            sum += widen(c.y[c.output.offset({image, at.image, output_row, output_column})]) *
                   widen(c.x[c.input.offset({image, channel, row, column})]);
    }
    sum = sum_group(groups, sum);
    if (live && groups.lane() == 0)
        c.w[element] = convert<T>(sum);
}

template <class T>
static tn_kernel_result convolve_plainly(const tn_kernel_call *call, const Convolution &convolution) {
    constexpr int64_t pixels_per_lane = 16;
    const tn_array *weight = convolution.arrays[Convolution::weight];
    PlainConvolution<T> c = {};
    c.x = data_of<T>(convolution.arrays[Convolution::input]);
    c.w = data_of<T>(weight);
    c.y = data_of<T>(convolution.arrays[Convolution::output]);
    c.bias = data_of<T>(convolution.bias);
    c.input = convolution.images(Convolution::input);
    c.weight = convolution.images(Convolution::weight);
    c.output = convolution.images(Convolution::output);
    c.window = convolution.window;
    c.group_inputs = divider(weight->shape[1]);
    c.group_outputs = divider(weight->shape[0] / convolution.groups);
    if (convolution.result != Convolution::weight)
        return launch(call, convolution.result == Convolution::output ? convolve<T> : convolve_to_input<T>,
                      divide_up(call->results[0].numel, block_threads), block_threads, c);
    int64_t pixels = c.output.numel / weight->shape[0];
    Groups groups = groups_along(pixels / pixels_per_lane);
    return launch(call, convolve_to_weight<T>, divide_up(weight->numel, groups.per_block()), groups.threads, c, groups,
                  pixels);
}

/* The three ops take their geometry at the same places among their arguments. */
static tn_kernel_result run(const tn_kernel_call *call, Convolution convolution) {
    convolution.window = window_of(convolution.arrays[Convolution::weight]->shape + 2, call->args + 3);
    convolution.groups = call->args[6].integer;
    convolution.channels_last = call->args[7].integer != 0;
    bool has_terms = call->args[0].array->numel > 0 && call->args[1].array->numel > 0;
    tn_kernel_result outcome = has_terms ? convolve_if_shallow(call, convolution) : TN_KERNEL_DECLINED;
    if (outcome == TN_KERNEL_DECLINED && has_terms && is_on(TN_SETTING_VENDOR_KERNELS))
        outcome = convolve_with_cudnn(call, convolution);
    if (outcome != TN_KERNEL_DECLINED)
        return outcome;
    return with_real(call->results[0].dtype,
                     [&](auto zero) { return convolve_plainly<decltype(zero)>(call, convolution); });
}

static Convolution computing(Convolution::Role result, const tn_array *input, const tn_array *weight,
                             const tn_array *output, const tn_array *bias = nullptr) {
    return {result, {input, weight, output}, bias, {}, 0, false};
}

static tn_kernel_result forward(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    return run(call, computing(Convolution::output, args[0].array, args[1].array, call->results, args[2].array));
}

static tn_kernel_result backward_input(const tn_kernel_call *call) {
    return run(call, computing(Convolution::input, call->results, call->args[1].array, call->args[0].array));
}

static tn_kernel_result backward_weight(const tn_kernel_call *call) {
    return run(call, computing(Convolution::weight, call->args[1].array, call->results, call->args[0].array));
}

tn_status register_conv() {
    return register_kernels({{"_conv2d", forward},
                             {"_conv2d_backward_input", backward_input},
                             {"_conv2d_backward_weight", backward_weight}});
}

} // namespace tensor_cuda
