/* Attention's forward pass, and dropout's draws.

   A block takes a tile of queries through the keys with a running softmax. When that gives too few blocks, as one query
   against a long cache does, the keys are split among several, and a second kernel joins their results. */
#include "cuda/attention.cuh"
#include "cuda/families.h"

namespace tensor_cuda {

constexpr int blocks_for_each_multiprocessor = 4;
constexpr int64_t max_splits = 64;

/* With more than one, each leaves its [rows, value size] of outputs and its statistics here. */
template <class C>
struct Splits {
    int64_t count, keys;
    C *outputs, *statistics;
};

/* What to subtract from a row's scores. While they are all -inf, their own peak would give NaN. */
template <class C>
static DEVICE C shift_for(C peak) {
    return peak == -C{INFINITY} ? 0 : peak;
}

template <class C, class Combine>
static DEVICE C combine_row(C value, Combine combine) {
#pragma unroll
    for (int distance = 1; distance < Tile<C>::across; distance *= 2)
        value = combine(value, shuffle_xor(value, distance));
    return value;
}

/* A thread sums only its own columns until the end. A NaN misses the peak, but reaches the sum. */
template <class C, int SLICES>
struct RunningSoftmax {
    C peaks[Tile<C>::rows], sums[Tile<C>::rows];
    Tile<C> outputs[SLICES];

    DEVICE void scale_outputs(int r, C factor) {
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++)
            outputs[slice].at[r] = scaled(outputs[slice].at[r], factor);
    }

    /* Turns scores into weights against the peak so far, and brings what came before down to that peak. */
    DEVICE void weigh(Tile<C> &scores) {
#pragma unroll
        for (int r = 0; r < Tile<C>::rows; r++) {
            C *row = scores.at[r].at, own = fmax(fmax(row[0], row[1]), fmax(fmax(row[2], row[3]), peaks[r]));
            C peak = combine_row(own, [](C a, C b) { return fmax(a, b); });
            C fade = exp(peaks[r] - shift_for(peak));
            peaks[r] = peak;
            sums[r] *= fade;
#pragma unroll
            for (int e = 0; e < 4; e++)
                sums[r] += row[e] = exp(row[e] - shift_for(peak));
            scale_outputs(r, fade);
        }
    }

    DEVICE void finish() {
#pragma unroll
        for (int r = 0; r < Tile<C>::rows; r++) {
            C sum = combine_row(sums[r], [](C a, C b) { return a + b; });
            sums[r] = sum == 0 ? 1 : sum;
            scale_outputs(r, 1 / sums[r]);
        }
    }
};

/* The last tiles come first, since under a causal mask they take longest. */
template <class C, int SLICES>
static __global__ void __launch_bounds__(tile_threads, 4 - SLICES)
    attend(const __grid_constant__ attention_problem problem, TileGrid grid, Splits<C> splits) {
    using T = Tile<C>;
    __shared__ Shared<C> shared;
    int64_t matrix = grid.outer() % problem.matrices, split = grid.outer() / problem.matrices;
    int64_t first_query = (grid.tiles - 1 - grid.tile()) * T::size, first_column = grid.chunk() * SLICES * T::size;
    int64_t rows = problem.matrices * problem.queries, first_row = matrix * problem.queries;
    locate(shared, problem, matrix);
    if (splits.count > 1 && threadIdx.x == 0)
        shared.matrices[ATTENTION_OUTPUT] =
            matrix_at(splits.outputs, dtype_of<C>, (split * rows + first_row) * problem.value_size, problem.queries,
                      problem.value_size, problem.value_size, 1);
    __syncthreads();

    RunningSoftmax<C, SLICES> softmax = {};
#pragma unroll
    for (C &peak : softmax.peaks)
        peak = -C{INFINITY};
    int64_t end = attention_key_end(&problem, first_query + T::clipped(problem.queries - first_query));
    for (int64_t key = split * splits.keys; key < end && key < (split + 1) * splits.keys; key += T::size) {
        T weights = compute_scores(shared, problem, first_query, key);
        softmax.weigh(weights);
        if (problem.dropout.seed)
            drop_out(weights, problem, draw_kept<C>(problem, matrix, first_query, key));
        publish(shared, weights);
        add_product<false>(shared, softmax.outputs, problem.queries - first_query, ATTENTION_VALUE, key, first_column);
    }
    softmax.finish();
    store_tiles(shared.matrices[ATTENTION_OUTPUT], first_query, first_column, softmax.outputs);

    C *statistics = splits.statistics + 2 * split * rows + first_row;
#pragma unroll
    for (int r = 0; r < T::rows; r++) {
        int64_t query = first_query + T::first_row() + r;
        if (T::quad() == 0 && first_column == 0 && query < problem.queries) {
            statistics[query] = splits.count > 1 ? softmax.peaks[r] : shift_for(softmax.peaks[r]);
            statistics[rows + query] = log(softmax.sums[r]);
        }
    }
}

/* A thread makes one element of the output. */
template <class C>
static __global__ void __launch_bounds__(block_threads)
    join_splits(const __grid_constant__ attention_problem problem, Splits<C> splits) {
    int64_t rows = problem.matrices * problem.queries, row = global_thread() / problem.value_size;
    if (row >= rows)
        return;
    C peak = -C{INFINITY}, sum = 0, total = 0;
    for (int64_t split = 0; split < splits.count; split++)
        peak = fmax(peak, splits.statistics[2 * split * rows + row]);
    for (int64_t split = 0; split < splits.count; split++) {
        const C *statistics = splits.statistics + 2 * split * rows + row;
        C weight = exp(statistics[0] - shift_for(peak) + statistics[rows]);
        sum += weight;
        total += weight * splits.outputs[split * rows * problem.value_size + global_thread()];
    }
    sum = sum == 0 ? 1 : sum;
    int64_t column = global_thread() - row * problem.value_size;
    Matrix output = matrix_of(problem, ATTENTION_OUTPUT, row / problem.queries);
    Elements{output.data, output.dtype}.store(row % problem.queries * output.row_stride + column * output.column_stride,
                                              total / sum);
    if (column == 0) {
        static_cast<C *>(problem.statistics)[row] = shift_for(peak);
        static_cast<C *>(problem.statistics)[rows + row] = log(sum);
    }
}

template <class C, int SLICES>
static tn_kernel_result forward_as(const tn_kernel_call *call, const attention_problem &problem) {
    TileGrid grid = tile_grid<C, SLICES>(problem.queries, problem.value_size);
    int64_t blocks = problem.matrices * grid.tiles * grid.chunks, rows = problem.matrices * problem.queries;
    int64_t steps = divide_up(attention_key_end(&problem, problem.queries), Tile<C>::size);
    int64_t wanted = blocks_for_each_multiprocessor * multiprocessor_count(call->device.index) / blocks;
    if (std::min(wanted, steps) < 2 || problem.value_size == 0)
        return launch(call, attend<C, SLICES>, blocks, tile_threads, problem, grid,
                      Splits<C>{1, problem.keys, nullptr, static_cast<C *>(problem.statistics)});

    int64_t steps_each = divide_up(steps, std::min(wanted, max_splits)), count = divide_up(steps, steps_each);
    Splits<C> splits = {count, steps_each * Tile<C>::size, scratch<C>(call, count * rows * problem.value_size),
                        scratch<C>(call, count * rows * 2)};
    if (!splits.outputs || !splits.statistics ||
        launch(call, attend<C, SLICES>, count * blocks, tile_threads, problem, grid, splits) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    return launch(call, join_splits<C>, divide_up(rows * problem.value_size, block_threads), block_threads, problem,
                  splits);
}

static tn_kernel_result attention_forward(const tn_kernel_call *call) {
    attention_problem problem;
    attention_read(&problem, call, ATTENTION_OUTPUT);
    return with_slices(problem, problem.value_size, [&](auto zero, auto slices) {
        return forward_as<decltype(zero), decltype(slices)::value>(call, problem);
    });
}

/* ---- Dropout's draws, written out. A thread makes one element. ---- */

static __global__ void __launch_bounds__(block_threads)
    write_kept(bool *kept, int64_t count, int64_t keys, const int64_t *seed, uint64_t threshold) {
    if (global_thread() >= count)
        return;
    int64_t key = global_thread() % keys;
    philox_words words = attention_draw(static_cast<uint64_t>(*seed), global_thread() / keys, key, keys);
    kept[global_thread()] = philox_chance(words.at[key % 4], threshold);
}

static tn_kernel_result attention_keep(const tn_kernel_call *call) {
    const tn_array *result = &call->results[0], *seed = call->args[0].array;
    return launch(call, write_kept, divide_up(result->numel, block_threads), block_threads, data_of<bool>(result),
                  result->numel, attention_size(result, -1), data_of<const int64_t>(seed),
                  attention_dropout_of(seed, call->args[2].real).threshold);
}

tn_status register_attention() {
    return register_kernels({{"_attention", attention_forward},
                             {"_attention", attention_by_cudnn},
                             {"_attention_backward", attention_backward},
                             {"_attention_backward", attention_backward_by_cudnn},
                             {"_attention_mask_backward", attention_mask_backward},
                             {"_attention_keep", attention_keep}});
}

} // namespace tensor_cuda
