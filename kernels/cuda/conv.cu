/* Convolution and its gradients: the choice of kernel, and the plain kernels that serve every case. */
#include "cuda/conv.h"
#include "cuda/families.h"
#include "cuda/group.cuh"

namespace tensor_cuda {

struct PlainConvolution {
    Elements x, w, y, bias;
    Images input, weight, output;
    Window window;
    Divider group_inputs, group_outputs; /* the channels in one group */

    /* Calls `visit` with the row, column and slice of each tap. */
    template <class Visit>
    DEVICE void visit_taps(Visit visit) const {
#pragma unroll 1
        for (int64_t slice = 0; slice < window.deep.size; slice++)
#pragma unroll 1
            for (int64_t row = 0; row < window.down.size; row++)
#pragma unroll 1
                for (int64_t column = 0; column < window.across.size; column++)
                    visit(Place{0, 0, row, column, slice});
    }

    /* The place in the input under a tap of an output's window. It may lie in the padding. */
    DEVICE Place under(Place at, Place tap, int64_t channel) const {
        return {at.image, channel, window.down.input(at.row, tap.row), window.across.input(at.column, tap.column),
                window.deep.input(at.slice, tap.slice)};
    }

    template <class C>
    DEVICE C biased(C sum, int64_t channel) const {
        return bias.data ? sum + bias.load<C>(channel) : sum;
    }
};

/* One thread for each element of the output. */
template <class C>
static __global__ void __launch_bounds__(block_threads) convolve(const PlainConvolution c) {
    if (global_thread() >= c.output.numel)
        return;
    Place at = c.output.place(global_thread());
    int64_t first_channel = c.group_outputs.divide(at.channel) * c.group_inputs.divisor;
    C sum = 0;
    c.visit_taps([&](Place tap) {
        Place from = c.under(at, tap, first_channel);
        if (!c.input.contains(from.row, from.column, from.slice))
            return;
        int64_t x = c.input.offset(from), w = c.weight.offset({at.channel, 0, tap.row, tap.column, tap.slice});
#pragma unroll 1
        for (int64_t k = 0; k < c.group_inputs.divisor; k++)
            sum += c.x.load<C>(x + k * c.input.strides.channel) * c.w.load<C>(w + k * c.weight.strides.channel);
    });
    c.y.store(global_thread(), c.biased(sum, at.channel));
}

/* One thread for each element of the input. */
template <class C>
static __global__ void __launch_bounds__(block_threads) convolve_to_input(const PlainConvolution c) {
    if (global_thread() >= c.input.numel)
        return;
    Place at = c.input.place(global_thread());
    int64_t group = at.channel, channel = c.group_inputs.peel(group), first_output = group * c.group_outputs.divisor;
    C sum = 0;
    c.visit_taps([&](Place tap) {
        Place from = {at.image, first_output, c.window.down.output(at.row, tap.row),
                      c.window.across.output(at.column, tap.column), c.window.deep.output(at.slice, tap.slice)};
        if (!c.output.contains(from.row, from.column, from.slice))
            return;
        int64_t y = c.output.offset(from), w = c.weight.offset({first_output, channel, tap.row, tap.column, tap.slice});
#pragma unroll 1
        for (int64_t k = 0; k < c.group_outputs.divisor; k++)
            sum += c.y.load<C>(y + k * c.output.strides.channel) * c.w.load<C>(w + k * c.weight.strides.image);
    });
    c.x.store(global_thread(), c.biased(sum, at.channel));
}

/* One group of threads for each element of the weight. Its lanes share the output's pixels. */
template <class C>
static __global__ void __launch_bounds__(max_block_threads)
    convolve_to_weight(const PlainConvolution c, Groups groups, int64_t pixels) {
    int64_t element = groups.group(blockIdx.x);
    bool live = element < c.weight.numel;
    Place tap = c.weight.place(element);
    int64_t channel = c.group_outputs.divide(tap.image) * c.group_inputs.divisor + tap.channel;
    C sum = 0;
    for (int64_t pixel = groups.lane(); live && pixel < pixels; pixel += groups.lanes) {
        Place at = {pixel, tap.image, 0, 0, 0};
        at.column = c.output.columns.peel(at.image);
        at.row = c.output.rows.peel(at.image);
        at.slice = c.output.slices.peel(at.image);
        Place from = c.under(at, tap, channel);
        if (c.input.contains(from.row, from.column, from.slice))
            sum += c.y.load<C>(c.output.offset(at)) * c.x.load<C>(c.input.offset(from));
    }
    sum = sum_group(groups, sum);
    if (live && groups.lane() == 0)
        c.w.store(element, sum);
}

template <class C>
static tn_kernel_result convolve_plainly(const tn_kernel_call *call, const Convolution &convolution) {
    constexpr int64_t pixels_per_lane = 16;
    const tn_array *weight = convolution.arrays[Convolution::weight];
    PlainConvolution c = {};
    c.x = elements_of(convolution.arrays[Convolution::input]);
    c.w = elements_of(weight);
    c.y = elements_of(convolution.arrays[Convolution::output]);
    c.bias = elements_of(convolution.bias);
    c.input = convolution.images(Convolution::input);
    c.weight = convolution.images(Convolution::weight);
    c.output = convolution.images(Convolution::output);
    c.window = convolution.window;
    c.group_inputs = divider(weight->shape[1]);
    c.group_outputs = divider(weight->shape[0] / convolution.groups);
    if (convolution.result != Convolution::weight)
        return launch(call, convolution.result == Convolution::output ? convolve<C> : convolve_to_input<C>,
                      divide_up(call->results[0].numel, block_threads), block_threads, c);
    int64_t pixels = c.output.numel / weight->shape[0];
    Groups groups = groups_along(pixels / pixels_per_lane);
    return launch(call, convolve_to_weight<C>, divide_up(weight->numel, groups.per_block()), groups.threads, c, groups,
                  pixels);
}

/* The three ops take their geometry at the same places among their arguments. */
static tn_kernel_result run(const tn_kernel_call *call, Convolution convolution) {
    convolution.window = window_of(convolution.arrays[Convolution::weight], call->args + 3);
    convolution.groups = call->args[6].integer;
    convolution.channels_last = call->args[7].integer != 0;
    tn_dtype dtype = call->results[0].dtype;
    if (!tn_dtype_is_floating_point(dtype))
        return convolve_plainly<int64_t>(call, convolution);
    bool has_terms = call->args[0].array->numel > 0 && call->args[1].array->numel > 0;
    tn_kernel_result outcome = has_terms ? convolve_if_shallow(call, convolution) : TN_KERNEL_DECLINED;
    if (outcome == TN_KERNEL_DECLINED && has_terms && is_on(TN_SETTING_VENDOR_KERNELS))
        outcome = convolve_with_cudnn(call, convolution);
    if (outcome != TN_KERNEL_DECLINED)
        return outcome;
    return (dtype == TN_FLOAT64 ? convolve_plainly<double> : convolve_plainly<float>)(call, convolution);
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
    const tn_kernel_arg *args = call->args;
    return run(call, computing(Convolution::input, call->results, args[1].array, args[0].array, args[8].array));
}

static tn_kernel_result backward_weight(const tn_kernel_call *call) {
    return run(call, computing(Convolution::weight, call->args[1].array, call->results, call->args[0].array));
}

tn_status register_conv() {
    return register_kernels(
        {{"_conv", forward}, {"_conv_backward_input", backward_input}, {"_conv_backward_weight", backward_weight}});
}

} // namespace tensor_cuda
