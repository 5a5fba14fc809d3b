/* Max and average pooling, and their gradients. A thread makes one element or, in the channels-last layout, a pack of
   channels. A gradient is gathered from the windows that cover an element, so it needs neither atomics nor a fill. */
#include "cuda/window.cuh"

namespace tensor_cuda {

/* An array is a number of images, each with its channels last. A contiguous one counts as images of one channel. */
struct Pooling {
    window_axis axes[WINDOW_AXES];
    Divider channels;
    int64_t input_plane, output_plane; /* the pixels of an image */
    int64_t results;
    int64_t divisor; /* of every average; or 0, if that is its window's length */
    int64_t counts_padding;

    DEVICE int64_t length(int axis, int64_t place) const {
        return divisor ? (axis == WINDOW_X ? divisor : 1) : window_length(&axes[axis], place, counts_padding != 0);
    }
};

/* Where a result lies. It is in the output or, for a gradient, in the input. */
struct Spot {
    int64_t image, channel, at[WINDOW_AXES];
    int64_t source; /* the offset of its channel's first pixel in the other array */

    DEVICE Spot(const Pooling &p, int64_t offset, bool in_input) {
        auto peel = [&](Divider size) { return size.divisor == 1 ? 0 : size.peel(offset); };
        channel = peel(p.channels);
#pragma unroll
        for (int axis = WINDOW_X; axis >= WINDOW_Z; axis--)
            at[axis] = peel(in_input ? p.axes[axis].by_size : p.axes[axis].by_places);
        image = offset;
        source = image * (in_input ? p.output_plane : p.input_plane) * p.channels.divisor + channel;
    }
};

/* Calls `visit` with the position in the input's plane of each row of taps. */
template <class Visit>
static DEVICE void visit_rows(const Pooling &p, window_span slices, window_span rows, Visit visit) {
    const window_axis &z = p.axes[WINDOW_Z], &y = p.axes[WINDOW_Y];
#pragma unroll 1
    for (int64_t i = 0; i < slices.count; i++) {
#pragma unroll 1
        for (int64_t j = 0; j < rows.count; j++)
            visit(((slices.first + i * z.dilation.divisor) * y.size + rows.first + j * y.dilation.divisor) *
                  p.axes[WINDOW_X].size);
    }
}

/* Calls `visit` with the offset in the output, and the three coordinates, of each window that spans a spot. */
template <class Visit>
static DEVICE void visit_covering(const Pooling &p, const Spot &spot, Visit visit) {
    window_span slices = window_covering(&p.axes[WINDOW_Z], spot.at[WINDOW_Z]);
    window_span rows = window_covering(&p.axes[WINDOW_Y], spot.at[WINDOW_Y]);
    window_span columns = window_covering(&p.axes[WINDOW_X], spot.at[WINDOW_X]);
#pragma unroll 1
    for (int64_t z = slices.first; z < slices.first + slices.count; z++) {
#pragma unroll 1
        for (int64_t y = rows.first; y < rows.first + rows.count; y++) {
            int64_t row = (z * p.axes[WINDOW_Y].places + y) * p.axes[WINDOW_X].places;
#pragma unroll 1
            for (int64_t x = columns.first; x < columns.first + columns.count; x++)
                visit(spot.source + (row + x) * p.channels.divisor, z, y, x);
        }
    }
}

template <class T, int WIDTH>
static DEVICE void store_sums(T *first, const Compute<T> (&sums)[WIDTH]) {
    Pack<T, WIDTH> values;
#pragma unroll
    for (int e = 0; e < WIDTH; e++)
        values.at[e] = convert<T>(sums[e]);
    store_pack(first, values);
}

template <class T, int WIDTH>
static __global__ void __launch_bounds__(block_threads)
    max_pool(T *output, int64_t *indices, const T *input, const int64_t *starts, int64_t start_count, const Pooling p) {
    int64_t first = global_thread() * WIDTH;
    if (first >= p.results)
        return;
    Spot spot(p, first, false);
    const int64_t *end = starts ? starts + (spot.image + 1) * start_count : nullptr;
    window_span slices = window_taps_from(p.axes, WINDOW_Z, spot.at[WINDOW_Z], end);
    window_span rows = window_taps_from(p.axes, WINDOW_Y, spot.at[WINDOW_Y], end);
    window_span columns = window_taps_from(p.axes, WINDOW_X, spot.at[WINDOW_X], end);
    Pack<T, WIDTH> best = {};
    Pack<int64_t, WIDTH> places = {};
    bool started = false;
    visit_rows(p, slices, rows, [&](int64_t row) {
#pragma unroll 2
        for (int64_t x = 0; x < columns.count; x++) {
            int64_t position = row + columns.first + x * p.axes[WINDOW_X].dilation.divisor;
            auto values = load_pack<WIDTH>(input + spot.source + position * p.channels.divisor);
#pragma unroll
            for (int e = 0; e < WIDTH; e++) {
                Compute<T> value = widen(values.at[e]);
                if (!started || value > widen(best.at[e]) || value != value) {
                    best.at[e] = values.at[e];
                    places.at[e] = position;
                }
            }
            started = true;
        }
    });
    store_pack(output + first, best);
    store_pack(indices + first, places);
}

template <class T, int WIDTH>
static __global__ void __launch_bounds__(block_threads)
    max_pool_backward(T *result, const T *grad, const int64_t *indices, const Pooling p) {
    int64_t first = global_thread() * WIDTH;
    if (first >= p.results)
        return;
    Spot spot(p, first, true);
    int64_t own =
        (spot.at[WINDOW_Z] * p.axes[WINDOW_Y].size + spot.at[WINDOW_Y]) * p.axes[WINDOW_X].size + spot.at[WINDOW_X];
    Compute<T> sums[WIDTH] = {};
    visit_covering(p, spot, [&](int64_t offset, int64_t, int64_t, int64_t) {
        auto places = load_pack<WIDTH>(indices + offset);
        auto values = load_pack<WIDTH>(grad + offset);
#pragma unroll
        for (int e = 0; e < WIDTH; e++)
            sums[e] += places.at[e] == own ? widen(values.at[e]) : 0;
    });
    store_sums(result + first, sums);
}

/* Each row is summed on its own, which keeps the error of a large window small. */
template <class T, int WIDTH>
static __global__ void __launch_bounds__(block_threads) avg_pool(T *output, const T *input, const Pooling p) {
    int64_t first = global_thread() * WIDTH, length = 1;
    if (first >= p.results)
        return;
    Spot spot(p, first, false);
    window_span taps[WINDOW_AXES];
#pragma unroll
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        taps[axis] = window_taps(&p.axes[axis], spot.at[axis]);
        length *= p.length(axis, spot.at[axis]);
    }
    Compute<T> sums[WIDTH] = {};
    visit_rows(p, taps[WINDOW_Z], taps[WINDOW_Y], [&](int64_t row) {
        Compute<T> row_sums[WIDTH] = {};
#pragma unroll 2
        for (int64_t x = 0; x < taps[WINDOW_X].count; x++) {
            auto values = load_pack<WIDTH>(input + spot.source + (row + taps[WINDOW_X].first + x) * p.channels.divisor);
#pragma unroll
            for (int e = 0; e < WIDTH; e++)
                row_sums[e] += widen(values.at[e]);
        }
#pragma unroll
        for (int e = 0; e < WIDTH; e++)
            sums[e] += row_sums[e];
    });
#pragma unroll
    for (int e = 0; e < WIDTH; e++)
        sums[e] /= static_cast<Compute<T>>(length);
    store_sums(output + first, sums);
}

template <class T, int WIDTH>
static __global__ void __launch_bounds__(block_threads) avg_pool_backward(T *result, const T *grad, const Pooling p) {
    int64_t first = global_thread() * WIDTH;
    if (first >= p.results)
        return;
    Compute<T> sums[WIDTH] = {};
    visit_covering(p, Spot(p, first, true), [&](int64_t offset, int64_t z, int64_t y, int64_t x) {
        auto values = load_pack<WIDTH>(grad + offset);
        int64_t length = p.length(WINDOW_Z, z) * p.length(WINDOW_Y, y) * p.length(WINDOW_X, x);
        Compute<T> share = 1 / static_cast<Compute<T>>(length);
#pragma unroll
        for (int e = 0; e < WIDTH; e++)
            sums[e] += widen(values.at[e]) * share;
    });
    store_sums(result + first, sums);
}

/* In a backward pass, the arrays are the gradients. `dilation` may be NULL. */
static Pooling describe(const tn_kernel_call *call, const tn_array *input, const tn_array *output,
                        const tn_dims *dilation) {
    Pooling p = {};
    p.channels = divider(call->args[2].integer ? input->shape[1] : 1);
    p.input_plane = around(input, 1).inner;
    p.output_plane = around(output, 1).inner;
    p.results = call->results[0].numel;
    for (int axis = 0; axis < WINDOW_AXES; axis++)
        p.axes[axis] = window_axis_of(input, output, call->args + 3, dilation, axis);
    return p;
}

static Pooling describe_average(const tn_kernel_call *call, const tn_array *input, const tn_array *output) {
    Pooling p = describe(call, input, output, nullptr);
    p.counts_padding = call->args[6].integer;
    p.divisor = call->args[7].integer == TN_NONE ? 0 : call->args[7].integer;
    return p;
}

static int64_t blocks_for(const Pooling &p, int width) {
    return divide_up(p.results, width * block_threads);
}

using Unpacked = std::integral_constant<int, 1>;

static tn_kernel_result max_forward(const tn_kernel_call *call) {
    const tn_array *input = call->args[0].array, *starts = call->args[7].array;
    const tn_array *output = &call->results[0], *indices = &call->results[1];
    Pooling p = describe(call, input, output, call->args[6].dims);
    auto run = [&](auto zero, auto width) {
        using T = decltype(zero);
        return launch(call, max_pool<T, width>, blocks_for(p, width), block_threads, data_of<T>(output),
                      data_of<int64_t>(indices), data_of<T>(input), data_of<int64_t>(starts),
                      starts ? starts->shape[2] : 0, p);
    };
    if (!tn_dtype_is_floating_point(input->dtype))
        return with_ordered(input->dtype, [&](auto zero) { return run(zero, Unpacked{}); });
    return with_real_packs(input->dtype, has_whole_packs(p.channels.divisor, {input, output, indices}), run);
}

static tn_kernel_result max_backward(const tn_kernel_call *call) {
    const tn_array *grad = call->args[0].array, *indices = call->args[7].array, *result = &call->results[0];
    Pooling p = describe(call, result, grad, call->args[6].dims);
    bool packed = has_whole_packs(p.channels.divisor, {result, grad, indices});
    return with_real_packs(grad->dtype, packed, [&](auto zero, auto width) {
        using T = decltype(zero);
        return launch(call, max_pool_backward<T, width>, blocks_for(p, width), block_threads, data_of<T>(result),
                      data_of<T>(grad), data_of<int64_t>(indices), p);
    });
}

static tn_kernel_result average_forward(const tn_kernel_call *call) {
    const tn_array *input = call->args[0].array, *output = &call->results[0];
    Pooling p = describe_average(call, input, output);
    auto run = [&](auto zero, auto width) {
        using T = decltype(zero);
        return launch(call, avg_pool<T, width>, blocks_for(p, width), block_threads, data_of<T>(output),
                      data_of<T>(input), p);
    };
    if (input->dtype == TN_INT64)
        return run(int64_t{}, Unpacked{});
    return with_real_packs(input->dtype, has_whole_packs(p.channels.divisor, {input, output}), run);
}

static tn_kernel_result average_backward(const tn_kernel_call *call) {
    const tn_array *grad = call->args[0].array, *result = &call->results[0];
    Pooling p = describe_average(call, result, grad);
    bool packed = has_whole_packs(p.channels.divisor, {result, grad});
    return with_real_packs(grad->dtype, packed, [&](auto zero, auto width) {
        using T = decltype(zero);
        return launch(call, avg_pool_backward<T, width>, blocks_for(p, width), block_threads, data_of<T>(result),
                      data_of<T>(grad), p);
    });
}

tn_status register_pooling() {
    return register_kernels({{"_max_pool", max_forward},
                             {"_max_pool_backward", max_backward},
                             {"_avg_pool", average_forward},
                             {"_avg_pool_backward", average_backward}});
}

} // namespace tensor_cuda
