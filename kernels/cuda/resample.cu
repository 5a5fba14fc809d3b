/* Resampling along one dimension, and at the points of a grid.

   _resample fills a table of spans and weights, and then a thread gathers one element or pack of the result. Its
   transpose gathers too, so it needs no atomics. For a grid, a thread takes one point in a few channels. */
#include "cuda/families.h"
#include "cuda/indexer.cuh"
#include "math/grid.h"
#include "math/resample.h"

namespace tensor_cuda {

/* ---- Along one dimension ---- */

template <class C>
struct Table {
    resample_axis axis;
    resample_span *spans, *readers; /* of each target; and of each source, for a transpose */
    C *weights;                     /* [target, tap] */
};

template <class C>
static __global__ void __launch_bounds__(block_threads) fill_table(const Table<C> table) {
    int64_t target = global_thread();
    if (target >= table.axis.targets)
        return;
    resample_span span = table.spans[target] = resample_span_of(&table.axis, target);
    double scale = resample_scale(&table.axis, target, span);
    for (int64_t source = span.begin; source < span.end; source++)
        table.weights[target * table.axis.taps + source - span.begin] =
            static_cast<C>(resample_weight(&table.axis, target, source) * scale);
}

static __global__ void __launch_bounds__(block_threads)
    find_readers(resample_span *readers, const resample_span *spans, int64_t sources, int64_t targets) {
    if (global_thread() < sources)
        readers[global_thread()] = resample_readers(spans, targets, global_thread());
}

/* The result is [outer, size, inner], and the input has `length` in place of `size`. */
struct Lines {
    int64_t numel, length;
    Divider size, inner;
};

template <class T, int WIDTH>
static __global__ void __launch_bounds__(block_threads)
    gather_spans(T *result, const T *input, const Table<Compute<T>> table, const Lines lines) {
    using C = Compute<T>;
    int64_t first = global_thread() * WIDTH, outer = first;
    if (first >= lines.numel)
        return;
    int64_t within = lines.inner.peel(outer), place = lines.size.peel(outer);
    resample_span span = (table.readers ? table.readers : table.spans)[place];
    C sums[WIDTH] = {};
    for (int64_t k = span.begin; k < span.end; k++) {
        C weight = table.weights[table.readers ? k * table.axis.taps + place - table.spans[k].begin
                                               : place * table.axis.taps + k - span.begin];
        auto values = load_pack<WIDTH>(input + (outer * lines.length + k) * lines.inner.divisor + within);
#pragma unroll
        for (int e = 0; e < WIDTH; e++)
            sums[e] += weight * widen(values.at[e]);
    }
    Pack<T, WIDTH> values;
#pragma unroll
    for (int e = 0; e < WIDTH; e++)
        values.at[e] = convert<T>(sums[e]);
    store_pack(result + first, values);
}

template <class C>
static tn_kernel_result make_table(const tn_kernel_call *call, Table<C> &table) {
    const resample_axis &axis = table.axis = resample_axis_of(call);
    if (axis.taps > INT64_MAX / 16 / axis.targets)
        return tn_kernel_fail(call, TN_ERROR_MEMORY, "the filter's weights do not fit in memory");
    table.spans = scratch<resample_span>(call, axis.targets + (axis.transposed ? axis.sources : 0));
    table.weights = table.spans ? scratch<C>(call, axis.targets * axis.taps) : nullptr;
    if (!table.weights ||
        launch(call, fill_table<C>, divide_up(axis.targets, block_threads), block_threads, table) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    if (!axis.transposed)
        return TN_KERNEL_DONE;
    table.readers = table.spans + axis.targets;
    return launch(call, find_readers, divide_up(axis.sources, block_threads), block_threads, table.readers, table.spans,
                  axis.sources, axis.targets);
}

static tn_kernel_result resample(const tn_kernel_call *call) {
    const tn_array *input = call->args[0].array, *result = &call->results[0];
    Around sizes = around(input, call->args[1].integer);
    Lines lines = {result->numel, sizes.length, divider(call->args[2].integer), divider(sizes.inner)};
    return with_real_packs(input->dtype, has_whole_packs(sizes.inner, {input, result}), [&](auto zero, auto width) {
        using T = decltype(zero);
        Table<Compute<T>> table = {};
        if (make_table(call, table) != TN_KERNEL_DONE)
            return TN_KERNEL_FAILED;
        return launch(call, gather_spans<T, width>, divide_up(result->numel, width * block_threads), block_threads,
                      data_of<T>(result), data_of<T>(input), table, lines);
    });
}

/* ---- At a grid's points ---- */

template <class SCALAR>
struct GridMath {
#include "math/grid.inc"
};

/* Threads are [sample, bundle of channels, slot], and a slot takes every so-manyth point. */
struct Points {
    grid_shape shape;
    int64_t threads, bundle;
    Divider bundles, slots;
};

template <class C>
static __global__ void __launch_bounds__(block_threads)
    visit_points(C *image, C *values, const C *grid, const Points plan, bool splats) {
    const grid_shape &shape = plan.shape;
    int64_t sample = global_thread();
    if (sample >= plan.threads)
        return;
    int64_t slot = plan.slots.peel(sample), first = plan.bundles.peel(sample) * plan.bundle;
    int64_t end = first + plan.bundle < shape.channels ? first + plan.bundle : shape.channels;
    for (int64_t point = slot; point < shape.points; point += plan.slots.divisor) {
        typename GridMath<C>::formula_taps taps;
        GridMath<C>::formula_point_taps(&shape, grid + (sample * shape.points + point) * shape.rank, &taps);
        for (int64_t plane = sample * shape.channels + first; plane < sample * shape.channels + end; plane++) {
            C *pixels = image + plane * shape.pixels, *value = values + plane * shape.points + point;
            if (splats) {
                for (int i = 0; i < taps.count; i++)
                    atomicAdd(pixels + taps.pixels[i], taps.weights[i] * *value);
                continue;
            }
            C sum = taps.start;
            for (int i = 0; i < taps.count; i++)
                sum += taps.weights[i] * pixels[taps.pixels[i]];
            *value = sum;
        }
    }
}

/* In deterministic mode one thread adds all of a plane's points, in order. */
static tn_kernel_result visit(const tn_kernel_call *call, const tn_array *image, const tn_array *values, bool splats) {
    bool in_order = splats && is_on(TN_SETTING_DETERMINISTIC);
    Points plan = {};
    plan.shape = grid_shape_of(call, image);
    plan.bundle = in_order ? 1 : 16;
    plan.bundles = divider(divide_up(plan.shape.channels, plan.bundle));
    plan.slots = divider(in_order ? 1 : plan.shape.points);
    plan.threads = plan.shape.samples * plan.bundles.divisor * plan.slots.divisor;
    auto run = [&](auto zero) {
        using C = decltype(zero);
        return launch(call, visit_points<C>, divide_up(plan.threads, block_threads), block_threads, data_of<C>(image),
                      data_of<C>(values), data_of<C>(call->args[1].array), plan, splats);
    };
    return call->dtype == TN_FLOAT32 ? run(float{}) : run(double{});
}

static tn_kernel_result grid_sample(const tn_kernel_call *call) {
    return visit(call, call->args[0].array, &call->results[0], false);
}

static tn_kernel_result grid_splat(const tn_kernel_call *call) {
    const tn_array *image = &call->results[0];
    size_t bytes = static_cast<size_t>(image->numel * element_bytes(image));
    if (check(cudaMemsetAsync(image->data, 0, bytes, stream_of(call)), call->op) != TN_OK)
        return TN_KERNEL_FAILED;
    return visit(call, image, call->args[0].array, true);
}

tn_status register_resample() {
    return register_kernels({{"_resample", resample}, {"_grid_sample", grid_sample}, {"_grid_splat", grid_splat}});
}

} // namespace tensor_cuda
