/* The norms and their gradients. Layer and RMS norm hold a row in registers (row.cuh), and so read it once.
   norm_cells.cuh has the rest. */
#include "cuda/families.h"
#include "cuda/norm_cells.cuh"
#include "cuda/row.cuh"

namespace tensor_cuda {

/* ---- Rows ---- */

template <class T, int WIDTH>
static __global__ void __launch_bounds__(max_block_threads) normalize_rows(const Norm<T> norm, const Rows rows) {
    using C = Compute<T>;
    Row<T, WIDTH> row(rows, norm.x);
    C count = static_cast<C>(rows.length), mean = 0;
    if (norm.centered) {
        C centre = row.length > 0 ? norm.centre(row.number, 0) : 0;
        mean = centre + row.sum(rows.groups, [&](int64_t, C x) { return x - centre; }) / count;
    }
    C variance = row.sum(rows.groups, [&](int64_t, C x) { return (x - mean) * (x - mean); }) / count;
    C rstd = norm.rstd_of(variance);
    if (row.length > 0 && row.first == 0)
        norm.store_statistic(row.number, mean, variance);
    row.each_pack([&](int64_t position, const auto &packs) {
        auto weight = norm.weight.template load<WIDTH>(position, 1), bias = norm.bias.template load<WIDTH>(position, 0);
        Pack<T, WIDTH> values;
#pragma unroll
        for (int e = 0; e < WIDTH; e++)
            values.at[e] = convert<T>((widen(packs[0].at[e]) - mean) * rstd * weight.at[e] + bias.at[e]);
        store_pack(norm.out + row.start + position, values);
    });
}

/* A larger block would leave a thread too few registers to hold its share of two arrays. */
constexpr int most_backward_threads = 512;

/* With z = (x - mean) * rstd and g = dy * weight: dx = rstd * (g - mean(g) - z * mean(g * z)). */
template <class T, int WIDTH>
static __global__ void __launch_bounds__(most_backward_threads)
    normalize_rows_backward(const Norm<T> norm, const Rows rows) {
    using C = Compute<T>;
    Row<T, WIDTH, 2> row(rows, norm.x, norm.grad);
    C mean = row.length > 0 ? norm.mean[row.number] : 0, rstd = row.length > 0 ? norm.rstd[row.number] : 0;
    Sums<C> sums = {};
    row.each_pack([&](int64_t position, const auto &packs) {
        auto weight = norm.weight.template load<WIDTH>(position, 1);
#pragma unroll
        for (int e = 0; e < WIDTH; e++) {
            C g = widen(packs[1].at[e]) * weight.at[e];
            sums = {sums.first + g, sums.second + g * (widen(packs[0].at[e]) - mean)};
        }
    });
    sums = sum_group(rows.groups, sums);
    C count = static_cast<C>(rows.length);
    C shift = norm.centered ? sums.first / count : 0, slope = sums.second * rstd * rstd / count;
    row.each_pack([&](int64_t position, const auto &packs) {
        auto weight = norm.weight.template load<WIDTH>(position, 1);
        Pack<T, WIDTH> values;
#pragma unroll
        for (int e = 0; e < WIDTH; e++) {
            C g = widen(packs[1].at[e]) * weight.at[e];
            values.at[e] = convert<T>(rstd * (g - shift - (widen(packs[0].at[e]) - mean) * slope));
        }
        store_pack(norm.out + row.start + position, values);
    });
}

/* ---- The steps. Each gives false after an error. ---- */

template <class T, int WIDTH>
static bool write_rows(const tn_kernel_call *call, const Norm<T> &norm) {
    Rows rows = plan_rows({norm.shape.samples, norm.shape.channels, 1}, WIDTH);
    if (norm.grad)
        rows.groups = groups_along(std::min(rows.groups.lanes, most_backward_threads));
    return launch(call, norm.grad ? normalize_rows_backward<T, WIDTH> : normalize_rows<T, WIDTH>, rows.blocks(),
                  rows.groups.threads, norm, rows) == TN_KERNEL_DONE;
}

template <class T, int WIDTH>
static bool write_by_cells(const tn_kernel_call *call, const Norm<T> &norm, const Cells &cells,
                           const Sums<Compute<T>> *partials) {
    int64_t statistics = norm.shape.sections * norm.shape.groups;
    Sums<Compute<T>> *lines = nullptr;
    if (norm.grad && !norm.fixed && !(lines = scratch<Sums<Compute<T>>>(call, statistics)))
        return false;
    Settling plan = plan_settling(statistics, norm.fixed ? 0 : norm.shape.members, cells.splits);
    if ((lines || !norm.grad) &&
        launch(call, settle_statistics<T>, plan.blocks(), block_threads, lines, partials, norm, plan) != TN_KERNEL_DONE)
        return false;
    return launch(call, write_cells<T, WIDTH>, cells.blocks(), block_threads, lines, norm, cells) == TN_KERNEL_DONE;
}

template <class T, int WIDTH>
static bool run_steps(const tn_kernel_call *call, const Norm<T> &norm) {
    const norm_shape &shape = norm.shape;
    Cells cells = plan_cells(call, shape, WIDTH);
    int64_t sections = shape.is_rows ? 1 : shape.sections;
    Sums<Compute<T>> *partials = nullptr;
    if (norm.weight_grad || !(shape.is_rows || norm.fixed)) {
        partials = scratch<Sums<Compute<T>>>(call, sections * shape.channels * cells.splits);
        if (!partials ||
            launch(call, sum_cells<T, WIDTH>, cells.blocks(), block_threads, partials, norm, cells) != TN_KERNEL_DONE)
            return false;
    }
    Settling plan = plan_settling(shape.channels, sections, cells.splits);
    if (norm.weight_grad &&
        launch(call, settle_parameters<T>, plan.blocks(), block_threads, partials, norm, plan) != TN_KERNEL_DONE)
        return false;
    if (!norm.out)
        return true;
    return shape.is_rows ? write_rows<T, WIDTH>(call, norm) : write_by_cells<T, WIDTH>(call, norm, cells, partials);
}

/* ---- The kernels ---- */

template <class T>
static T *wanted(const tn_array *result) {
    return result->numel > 0 ? data_of<T>(result) : nullptr;
}

template <class T>
static bool can_pack(const Norm<T> &norm) {
    const norm_shape &shape = norm.shape;
    auto are_aligned = [](std::initializer_list<const void *> addresses) {
        return std::all_of(addresses.begin(), addresses.end(),
                           [](const void *at) { return is_aligned(at, pack_bytes); });
    };
    return (shape.channels_last ? shape.channels : shape.positions) % pack_width<T> == 0 &&
           are_aligned({norm.out, norm.x, norm.grad}) &&
           (!shape.is_rows || are_aligned({norm.weight.narrow, norm.weight.wide, norm.bias.narrow, norm.bias.wide}));
}

/* Fills in what the two passes have in common, and runs one. */
template <class T>
static tn_kernel_result run(const tn_kernel_call *call, Norm<T> &norm) {
    norm.shape = norm_shape_of(call);
    norm.out = wanted<T>(&call->results[0]);
    norm.x = data_of<T>(call->args[NORM_INPUT].array);
    norm.centered = call->args[NORM_CENTERED].integer;
    /* One double is wide enough to use the memory well. */
    constexpr int width = std::is_same_v<T, double> ? 1 : pack_width<T>;
    bool done = can_pack(norm) ? run_steps<T, width>(call, norm) : run_steps<T, 1>(call, norm);
    return done ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

static tn_kernel_result standardize(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    return with_real(call->dtype, [&](auto zero) {
        using T = decltype(zero);
        using C = Compute<T>;
        Norm<T> norm = {};
        norm.weight = parameter_of<T>(args[NORM_WEIGHT].array);
        norm.bias = parameter_of<T>(args[NORM_BIAS].array);
        norm.given_mean = parameter_of<T>(args[NORM_MEAN].array);
        norm.given_variance = parameter_of<T>(args[NORM_VARIANCE].array);
        norm.mean = data_of<C>(&call->results[1]);
        norm.rstd = data_of<C>(&call->results[2]);
        norm.variance = data_of<C>(&call->results[3]);
        norm.eps = static_cast<C>(args[NORM_EPS].real);
        norm.fixed = args[NORM_MEAN].array != nullptr;
        return run(call, norm);
    });
}

static tn_kernel_result standardize_backward(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    return with_real(call->dtype, [&](auto zero) {
        using T = decltype(zero);
        using C = Compute<T>;
        Norm<T> norm = {};
        norm.grad = data_of<T>(args[NORM_GRAD].array);
        norm.weight = parameter_of<T>(args[NORM_GRAD_WEIGHT].array);
        norm.mean = data_of<C>(args[NORM_MEAN].array);
        norm.rstd = data_of<C>(args[NORM_RSTD].array);
        norm.weight_grad = wanted<C>(&call->results[1]);
        norm.bias_grad = wanted<C>(&call->results[2]);
        norm.fixed = args[NORM_FIXED].integer;
        return run(call, norm);
    });
}

tn_status register_norm() {
    return register_kernels({{"_standardize", standardize}, {"_standardize_backward", standardize_backward}});
}

} // namespace tensor_cuda
