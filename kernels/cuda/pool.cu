/* Max pooling and its gradient. A thread makes one element or, in the channels-last layout, a pack of channels.
   The gradient is gathered from the windows that cover an element, so it needs neither atomics nor a fill. */
#include "cuda/families.h"
#include "cuda/image.cuh"

namespace tensor_cuda {

struct Pooling {
    Images input, output;
    Window window;
};

template <class T, int WIDTH>
static __global__ void __launch_bounds__(block_threads)
    max_pool(T *output, int64_t *indices, const T *input, const Pooling p) {
    int64_t first = global_thread() * WIDTH;
    if (first >= p.output.numel)
        return;
    Place at = p.output.place(first);
    Pack<T, WIDTH> best = {};
    Pack<int64_t, WIDTH> places = {};
    bool started = false;
    for (int64_t i = 0; i < p.window.down.size; i++) {
        for (int64_t j = 0; j < p.window.across.size; j++) {
            int64_t row = p.window.down.input(at.row, i), column = p.window.across.input(at.column, j);
            if (!p.input.contains(row, column))
                continue;
            auto values = load_pack<WIDTH>(input + p.input.offset({at.image, at.channel, row, column}));
#pragma unroll
            for (int e = 0; e < WIDTH; e++) {
                Compute<T> value = widen(values.at[e]);
                if (!started || value > widen(best.at[e]) || value != value) {
                    best.at[e] = values.at[e];
                    places.at[e] = row * p.input.columns.divisor + column;
                }
            }
            started = true;
        }
    }
    store_pack(output + first, best);
    store_pack(indices + first, places);
}

/* The outputs, from `begin` up to `end`, whose windows span an input position. */
struct Span {
    int64_t begin, end;
};

static DEVICE Span covering(const Slide &slide, int64_t position, int64_t outputs) {
    int64_t last = position + slide.padding, first = last - (slide.size - 1) * slide.dilation;
    int64_t end = slide.stride.divide(last) + 1;
    return {first > 0 ? slide.stride.divide(first - 1) + 1 : 0, end < outputs ? end : outputs};
}

template <class T, int WIDTH>
static __global__ void __launch_bounds__(block_threads)
    max_pool_backward(T *result, const T *grad, const int64_t *indices, const Pooling p) {
    int64_t first = global_thread() * WIDTH;
    if (first >= p.input.numel)
        return;
    Place at = p.input.place(first);
    int64_t own = at.row * p.input.columns.divisor + at.column;
    Span rows = covering(p.window.down, at.row, p.output.rows.divisor);
    Span columns = covering(p.window.across, at.column, p.output.columns.divisor);
    Compute<T> sums[WIDTH] = {};
    for (int64_t row = rows.begin; row < rows.end; row++) {
        for (int64_t column = columns.begin; column < columns.end; column++) {
            int64_t offset = p.output.offset({at.image, at.channel, row, column});
            auto places = load_pack<WIDTH>(indices + offset);
            auto values = load_pack<WIDTH>(grad + offset);
#pragma unroll
            for (int e = 0; e < WIDTH; e++)
                sums[e] += places.at[e] == own ? widen(values.at[e]) : 0;
        }
    }
    Pack<T, WIDTH> values;
#pragma unroll
    for (int e = 0; e < WIDTH; e++)
        values.at[e] = convert<T>(sums[e]);
    store_pack(result + first, values);
}

/* `geometry` points to the kernel size, stride, padding and dilation. */
static Pooling describe(const tn_array *input, const tn_array *output, const tn_kernel_arg *geometry,
                        bool channels_last) {
    return {images_of(input, channels_last), images_of(output, channels_last),
            window_of(geometry[0].dims->at, geometry + 1)};
}

static tn_kernel_result forward(const tn_kernel_call *call) {
    const tn_array *input = call->args[0].array, *output = &call->results[0], *indices = &call->results[1];
    Pooling p = describe(input, output, call->args + 1, call->args[6].integer != 0);
    auto run = [&](auto zero, auto width) {
        using T = decltype(zero);
        return launch(call, max_pool<T, width>, divide_up(output->numel, width * block_threads), block_threads,
                      data_of<T>(output), data_of<int64_t>(indices), data_of<T>(input), p);
    };
    if (!tn_dtype_is_floating_point(input->dtype))
        return with_ordered(input->dtype, [&](auto zero) { return run(zero, std::integral_constant<int, 1>{}); });
    bool packed = p.input.channels_last && has_whole_packs(input->shape[1], {input, output, indices});
    return with_real_packs(input->dtype, packed, run);
}

static tn_kernel_result backward(const tn_kernel_call *call) {
    const tn_array *grad = call->args[0].array, *indices = call->args[1].array, *result = &call->results[0];
    Pooling p = describe(result, grad, call->args + 3, call->args[7].integer != 0);
    bool packed = p.input.channels_last && has_whole_packs(grad->shape[1], {result, grad, indices});
    return with_real_packs(grad->dtype, packed, [&](auto zero, auto width) {
        using T = decltype(zero);
        return launch(call, max_pool_backward<T, width>, divide_up(result->numel, width * block_threads), block_threads,
                      data_of<T>(result), data_of<T>(grad), data_of<int64_t>(indices), p);
    });
}

tn_status register_pooling() {
    return register_kernels({{"_max_pool2d", forward}, {"_max_pool2d_backward", backward}});
}

} // namespace tensor_cuda
