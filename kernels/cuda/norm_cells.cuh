/* Norms whose parameters are constant along a plane or a column, and the parameters' gradients of every norm.

   A cell is one channel of one section. One kernel sums each cell, split among enough blocks to fill the device; a
   small one settles those sums into statistics, in double; and a third writes the result. There are no atomics. */
#ifndef KERNELS_CUDA_NORM_CELLS_CUH
#define KERNELS_CUDA_NORM_CELLS_CUH

#include "cuda/indexer.cuh"
#include "cuda/norm.cuh"

namespace tensor_cuda {

/* A group of threads takes packs along the planes of one cell or, if channels are last, across neighbouring cells. */
struct Cells {
    Groups groups;
    int64_t count;  /* of the groups of threads in one split */
    int64_t steps;  /* the packs that they share */
    int64_t splits; /* the blocks that they are shared among */
    Divider split_blocks, channels, members;
    Divider run;                      /* the packs that lie side by side */
    int64_t run_stride, section_size; /* in elements */

    int64_t blocks() const {
        return split_blocks.divisor * splits;
    }
};

inline Cells plan_cells(const tn_kernel_call *call, const norm_shape &shape, int width) {
    /* A thread takes enough steps to pay for its set-up, and few enough that its sums do not drift. */
    constexpr int64_t least_steps = 8, most_steps = 512, blocks_per_multiprocessor = 8;
    int64_t sections = shape.is_rows ? 1 : shape.sections, run = shape.channels_last ? 1 : shape.positions / width;
    int64_t length = shape.samples / sections * shape.positions;
    Cells cells = {};
    cells.count = sections * shape.channels / (shape.channels_last ? width : 1);
    cells.steps = shape.channels_last ? length : length / width;
    int side_by_side = shape.channels_last ? power_of_two_above(shape.channels / width, warp_threads) : 1;
    int lanes = power_of_two_above(cells.steps / least_steps, block_threads / side_by_side);
    cells.groups = {block_threads, lanes, shape.channels_last ? block_threads / lanes : 1};
    int64_t split_blocks = divide_up(cells.count, cells.groups.per_block());
    int64_t filling = divide_up(blocks_per_multiprocessor * multiprocessor_count(call->device.index), split_blocks);
    cells.splits =
        std::clamp(filling, divide_up(cells.steps, lanes * most_steps), divide_up(cells.steps, lanes * least_steps));
    cells.split_blocks = divider(split_blocks);
    cells.channels = divider(shape.channels);
    cells.members = divider(shape.members);
    cells.run = divider(run);
    cells.run_stride = shape.channels_last ? shape.channels : shape.channels * shape.positions;
    cells.section_size = length * shape.channels;
    return cells;
}

/* A thread's share. Element e of its packs belongs to channel + e * spread. A thread past the last cell has no steps,
   and may read the first cell's statistics. */
template <int WIDTH>
struct Share {
    const Cells &cells;
    int64_t split, cell, section, channel, start, steps;
    int spread;

    DEVICE Share(const Cells &all, const norm_shape &shape)
        : cells(all), split(blockIdx.x), spread(shape.channels_last) {
        int64_t number = cells.groups.group(cells.split_blocks.peel(split));
        steps = number < cells.count ? cells.steps : 0;
        section = cell = steps == 0 ? 0 : spread ? number * WIDTH : number;
        channel = cells.channels.peel(section);
        start = section * cells.section_size + (spread ? channel : channel * shape.positions);
    }

    DEVICE int64_t group(int e) const {
        return cells.members.divide(channel + e * spread);
    }

    /* Calls `body` with the number and the offset of each pack. */
    template <class Body>
    DEVICE void each_pack(Body body) const {
        int64_t stride = cells.splits * cells.groups.lanes;
#pragma unroll 2
        for (int64_t step = split * cells.groups.lanes + cells.groups.lane(); step < steps; step += stride) {
            int64_t run = step, within = cells.run.peel(run);
            body(step, start + run * cells.run_stride + within * WIDTH);
        }
    }
};

/* Fills `partials`, which is [cell, split]. The cells of rows are their columns, with a statistic for each step. */
template <class T, int WIDTH>
static __global__ void __launch_bounds__(block_threads)
    sum_cells(Sums<Compute<T>> *partials, const Norm<T> norm, const Cells cells) {
    using C = Compute<T>;
    Share<WIDTH> share(cells, norm.shape);
    C centres[WIDTH];
    Sums<C> sums[WIDTH] = {};
#pragma unroll
    for (int e = 0; e < WIDTH; e++)
        centres[e] = e == 0 || share.spread ? norm.centre(share.section, share.group(e)) : centres[0];
    share.each_pack([&](int64_t step, int64_t offset) {
        Pack<T, WIDTH> x = load_pack<WIDTH>(norm.x + offset),
                       grad = norm.grad ? load_pack<WIDTH>(norm.grad + offset) : x;
        C row_mean = norm.shape.is_rows ? norm.mean[step] : 0, scale = norm.shape.is_rows ? norm.rstd[step] : 1;
#pragma unroll
        for (int e = 0; e < WIDTH; e++) {
            C deviation = (widen(x.at[e]) - (norm.shape.is_rows ? row_mean : centres[e])) * scale;
            C term = norm.grad ? widen(grad.at[e]) : deviation;
            sums[e].first += term;
            sums[e].second += term * deviation;
        }
    });
#pragma unroll
    for (int e = 1; e < WIDTH; e++)
        if (!share.spread)
            sums[0] = {sums[0].first + sums[e].first, sums[0].second + sums[e].second};
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
        if (e > 0 && !share.spread)
            break;
        Sums<C> total = sum_group(cells.groups, sums[e]);
        if (share.steps > 0 && cells.groups.lane() == 0)
            partials[(share.cell + e) * cells.splits + share.split] = total;
    }
}

/* A group of threads adds up the partial sums of one statistic, or of one channel's gradients. */
struct Settling {
    Groups groups;
    int64_t count, length;
    Divider splits;

    int64_t blocks() const {
        return divide_up(count, groups.per_block());
    }
};

inline Settling plan_settling(int64_t count, int64_t cells_each, int64_t splits) {
    int64_t length = cells_each * splits;
    return {{block_threads, power_of_two_above(length / 4, block_threads), 1}, count, length, divider(splits)};
}

/* Stores each statistic or, in the backward pass, its slope and shift in `lines`. */
template <class T>
static __global__ void __launch_bounds__(block_threads)
    settle_statistics(Sums<Compute<T>> *lines, const Sums<Compute<T>> *partials, const Norm<T> norm,
                      const Settling plan) {
    using C = Compute<T>;
    int64_t statistic = plan.groups.group(blockIdx.x), length = statistic < plan.count ? plan.length : 0;
    int64_t section = statistic / norm.shape.groups, group = statistic - section * norm.shape.groups;
    Sums<double> sums = {};
    for (int64_t i = plan.groups.lane(); i < length; i += plan.groups.lanes) {
        Sums<C> partial = partials[statistic * plan.length + i];
        double weight = norm.grad ? norm.weight.at(group * norm.shape.members + plan.splits.divide(i), 1) : 1;
        sums = {sums.first + weight * partial.first, sums.second + weight * partial.second};
    }
    sums = sum_group(plan.groups, sums);
    if (statistic >= plan.count || plan.groups.lane() != 0)
        return;
    if (norm.grad) {
        norm_line line = norm_gradient_line({sums.first, sums.second}, norm.rstd[statistic], norm.shape.count);
        lines[statistic] = {static_cast<C>(line.slope), static_cast<C>(line.shift)};
    } else if (norm.fixed) {
        norm.store_statistic(statistic, norm.given_mean.at(statistic, 0), norm.given_variance.at(statistic, 0));
    } else {
        norm_moments moments =
            norm_moments_of({sums.first, sums.second}, norm.centre(section, group), norm.shape.count);
        norm.store_statistic(statistic, static_cast<C>(moments.mean), static_cast<C>(moments.variance));
    }
}

/* The partial sums of rows hold their rstd already. */
template <class T>
static __global__ void __launch_bounds__(block_threads)
    settle_parameters(const Sums<Compute<T>> *partials, const Norm<T> norm, const Settling plan) {
    using C = Compute<T>;
    int64_t channel = plan.groups.group(blockIdx.x), length = channel < plan.count ? plan.length : 0;
    int64_t group = channel / norm.shape.members;
    Sums<double> sums = {};
    for (int64_t i = plan.groups.lane(); i < length; i += plan.groups.lanes) {
        int64_t section = i, split = plan.splits.peel(section);
        Sums<C> partial = partials[(section * plan.count + channel) * plan.splits.divisor + split];
        double rstd = norm.shape.is_rows ? 1 : norm.rstd[section * norm.shape.groups + group];
        sums = {sums.first + partial.first, sums.second + rstd * partial.second};
    }
    sums = sum_group(plan.groups, sums);
    if (length > 0 && plan.groups.lane() == 0) {
        norm.bias_grad[channel] = static_cast<C>(sums.first);
        norm.weight_grad[channel] = static_cast<C>(sums.second);
    }
}

/* out = (x - centre) * slope + grad * gain + shift. With fixed statistics, the backward pass does not read x. */
template <class T, int WIDTH>
static __global__ void __launch_bounds__(block_threads)
    write_cells(const Sums<Compute<T>> *lines, const Norm<T> norm, const Cells cells) {
    using C = Compute<T>;
    Share<WIDTH> share(cells, norm.shape);
    bool reads_x = !norm.grad || !norm.fixed;
    C centre[WIDTH], slope[WIDTH], gain[WIDTH], shift[WIDTH];
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
        int64_t channel = share.channel + e * share.spread;
        int64_t statistic = share.section * norm.shape.groups + share.group(e);
        centre[e] = norm.mean[statistic];
        gain[e] = norm.rstd[statistic] * norm.weight.at(channel, 1);
        slope[e] = lines ? lines[statistic].first : gain[e];
        shift[e] = lines ? lines[statistic].second : norm.bias.at(channel, 0);
    }
    share.each_pack([&](int64_t, int64_t offset) {
        Pack<T, WIDTH> x = load_pack<WIDTH>((reads_x ? norm.x : norm.grad) + offset), values;
        Pack<T, WIDTH> grad = lines ? load_pack<WIDTH>(norm.grad + offset) : x;
#pragma unroll
        for (int e = 0; e < WIDTH; e++) {
            C value = reads_x ? (widen(x.at[e]) - centre[e]) * slope[e] + shift[e] : 0;
            values.at[e] = convert<T>(norm.grad ? value + widen(grad.at[e]) * gain[e] : value);
        }
        store_pack(norm.out + offset, values);
    });
}

} // namespace tensor_cuda

#endif
