/* Attention's gradients.

   A block owns a tile of one gradient, and computes again every tile of weights that adds to it: those in a row for the
   queries, and those in a column for the keys and values. That takes seven products where atomic additions would take
   five, and gives the same bits on every run. */
#include "cuda/attention.cuh"

namespace tensor_cuda {

constexpr int delta_lanes = 8;

/* A block takes some rows of one matrix. */
template <class C>
static __global__ void __launch_bounds__(block_threads)
    compute_deltas(const __grid_constant__ attention_problem problem, TileGrid grid) {
    __shared__ Matrix matrices[2];
    if (threadIdx.x < 2)
        matrices[threadIdx.x] = matrix_of(problem, threadIdx.x == 0 ? ATTENTION_OUTPUT : ATTENTION_GRAD, grid.outer());
    __syncthreads();
    Groups groups = {block_threads, delta_lanes, 1};
    int64_t query = groups.group(grid.tile());
    C sum = 0;
    with_stored<C>(matrices[0].dtype, [&](auto zero) {
        auto element = [&](const Matrix &matrix, int64_t column) {
            auto *data = static_cast<const decltype(zero) *>(matrix.data);
            return convert<C>(data[query * matrix.row_stride + column * matrix.column_stride]);
        };
        for (int64_t column = groups.lane(); query < problem.queries && column < problem.value_size;
             column += delta_lanes)
            sum += element(matrices[0], column) * element(matrices[1], column);
    });
    sum = sum_group(groups, sum);
    if (groups.lane() == 0 && query < problem.queries)
        static_cast<C *>(problem.deltas)[grid.outer() * problem.queries + query] = sum;
}

/* False means that an error has been recorded. */
template <class C>
static bool add_deltas(const tn_kernel_call *call, attention_problem &problem) {
    problem.deltas = scratch<C>(call, problem.matrices * problem.queries);
    TileGrid grid = {divide_up(problem.queries, block_threads / delta_lanes), 1};
    return problem.deltas && launch(call, compute_deltas<C>, problem.matrices * grid.tiles, block_threads, problem,
                                    grid) == TN_KERNEL_DONE;
}

template <class C>
struct Slopes {
    Tile<C> weights; /* after dropout */
    Tile<C> scores;  /* their gradient */
};

/* The peak is subtracted on its own, since a large one would swallow the logarithm. The bound keeps a weight within 1
   when the statistics are cuDNN's, which rounds otherwise. */
template <class C>
static DEVICE Slopes<C> compute_slopes(Shared<C> &shared, const attention_problem &problem, int64_t matrix,
                                       int64_t first_query, int64_t first_key) {
    using T = Tile<C>;
    Slopes<C> slopes = {compute_scores(shared, problem, first_query, first_key),
                        multiply_rows(shared, ATTENTION_GRAD, first_query, ATTENTION_VALUE, first_key)};
    uint32_t kept = problem.dropout.seed ? draw_kept<C>(problem, matrix, first_query, first_key) : 0;
    if (problem.dropout.seed)
        drop_out(slopes.scores, problem, kept);
    int64_t row = matrix * problem.queries + first_query + T::first_row();
    int rows = T::clipped(problem.queries - first_query) - T::first_row();
    const C *peaks = static_cast<const C *>(problem.statistics), *logs = peaks + problem.matrices * problem.queries;
#pragma unroll
    for (int r = 0; r < T::rows; r++) {
        C peak = r < rows ? peaks[row + r] : 0, logarithm = r < rows ? logs[row + r] : 0;
        C delta = r < rows ? static_cast<const C *>(problem.deltas)[row + r] : 0;
#pragma unroll
        for (int e = 0; e < 4; e++) {
            C exponent = slopes.weights.at[r].at[e] - peak - logarithm, chance = exp(exponent > 0 ? 0 : exponent);
            slopes.weights.at[r].at[e] = chance;
            slopes.scores.at[r].at[e] = chance * (slopes.scores.at[r].at[e] - delta);
        }
    }
    if (problem.dropout.seed)
        drop_out(slopes.weights, problem, kept);
    return slopes;
}

/* ---- Queries, keys and values ---- */

template <class C, int SLICES>
static __global__ void __launch_bounds__(tile_threads, 4 - SLICES)
    query_gradient(const __grid_constant__ attention_problem problem, TileGrid grid) {
    using T = Tile<C>;
    __shared__ Shared<C> shared;
    int64_t first_query = (grid.tiles - 1 - grid.tile()) * T::size, first_column = grid.chunk() * SLICES * T::size;
    int64_t matrix = grid.outer(), rows_left = problem.queries - first_query;
    locate(shared, problem, matrix);
    T sums[SLICES] = {};
    for (int64_t key = 0; key < attention_key_end(&problem, first_query + T::clipped(rows_left)); key += T::size) {
        publish(shared, compute_slopes(shared, problem, matrix, first_query, key).scores);
        add_product<false>(shared, sums, rows_left, ATTENTION_KEY, key, first_column);
    }
    store_tiles(shared.matrices[ATTENTION_QUERY_GRAD], first_query, first_column, sums, static_cast<C>(problem.scale));
}

/* A block goes through all the heads of a group. */
template <class C, int SLICES>
static __global__ void __launch_bounds__(tile_threads)
    key_gradient(const __grid_constant__ attention_problem problem, TileGrid grid) {
    using T = Tile<C>;
    __shared__ Shared<C> shared;
    int64_t first_key = grid.tile() * T::size, first_column = grid.chunk() * SLICES * T::size;
    int64_t first_matrix = grid.outer() * problem.batch[0], rows_left = problem.keys - first_key;
    T key_sums[SLICES] = {}, value_sums[SLICES] = {};
    for (int64_t matrix = first_matrix; matrix < first_matrix + problem.batch[0]; matrix++) {
        locate(shared, problem, matrix);
        for (int64_t query = problem.causal ? first_key : 0; query < problem.queries; query += T::size) {
            Slopes<C> slopes = compute_slopes(shared, problem, matrix, query, first_key);
            publish(shared, slopes.weights);
            add_product<true>(shared, value_sums, rows_left, ATTENTION_GRAD, query, first_column);
            publish(shared, slopes.scores);
            add_product<true>(shared, key_sums, rows_left, ATTENTION_QUERY, query, first_column);
        }
    }
    store_tiles(shared.matrices[ATTENTION_KEY_GRAD], first_key, first_column, key_sums, static_cast<C>(problem.scale));
    store_tiles(shared.matrices[ATTENTION_VALUE_GRAD], first_key, first_column, value_sums);
}

template <class C, int SLICES>
static tn_kernel_result backward_as(const tn_kernel_call *call, attention_problem &problem) {
    TileGrid queries = tile_grid<C, SLICES>(problem.queries, problem.key_size);
    TileGrid keys = tile_grid<C, SLICES>(problem.keys, std::max(problem.key_size, problem.value_size));
    if (!add_deltas<C>(call, problem) ||
        launch(call, query_gradient<C, SLICES>, problem.matrices * queries.tiles * queries.chunks, tile_threads,
               problem, queries) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    return launch(call, key_gradient<C, SLICES>, problem.matrices / problem.batch[0] * keys.tiles * keys.chunks,
                  tile_threads, problem, keys);
}

tn_kernel_result attention_backward(const tn_kernel_call *call) {
    attention_problem problem;
    attention_read(&problem, call, ATTENTION_QUERY_GRAD);
    return with_slices(problem, std::max(problem.key_size, problem.value_size), [&](auto zero, auto slices) {
        return backward_as<decltype(zero), decltype(slices)::value>(call, problem);
    });
}

/* ---- The mask. Here a chunk is a tile's width of keys. ---- */

/* Leaves the sum of a tile's rows in its first. */
template <class C>
static DEVICE void add_up_rows(Shared<C> &shared, Tile<C> &tile) {
    publish(shared, tile);
    __syncthreads();
    for (int row = 1; row < Tile<C>::size && Tile<C>::first_row() == 0; row++)
        add_multiple(tile.at[0], C{1}, shared.weights[row][Tile<C>::quad()]);
}

template <class C>
static __global__ void __launch_bounds__(tile_threads)
    mask_gradient(const __grid_constant__ attention_problem problem, TileGrid grid, attention_mask_sums sums) {
    using T = Tile<C>;
    __shared__ Shared<C> shared;
    int64_t first_row = grid.tile() * T::size, first_key = grid.chunk() * T::size;
    int64_t first_query = problem.causal && first_key > first_row ? first_key : first_row;
    int64_t query_end = sums.rows == 1 ? problem.queries : first_row + 1;
    T totals[1] = {};
    for (int64_t term = 0; term < sums.terms; term++) {
        int64_t matrix = attention_mask_term(&problem, grid.outer(), term);
        locate(shared, problem, matrix);
        for (int64_t query = first_query; query < query_end; query += T::size) {
            T slopes = compute_slopes(shared, problem, matrix, query, first_key).scores;
#pragma unroll
            for (int r = 0; r < T::rows; r++)
                add_multiple(totals[0].at[r], C{1}, slopes.at[r]);
        }
    }
    if (sums.rows == 1)
        add_up_rows(shared, totals[0]);
    const attention_array &result = problem.arrays[ATTENTION_MASK_GRAD];
    store_tiles(matrix_at(result.data, result.dtype, grid.outer() * sums.rows * problem.keys, sums.rows, problem.keys,
                          problem.keys, 1),
                first_row, first_key, totals);
}

template <class C>
static tn_kernel_result mask_backward_as(const tn_kernel_call *call, attention_problem &problem) {
    attention_mask_sums sums = attention_mask_sums_of(&problem);
    TileGrid grid = tile_grid<C, 1>(sums.rows, problem.keys);
    if (!add_deltas<C>(call, problem))
        return TN_KERNEL_FAILED;
    return launch(call, mask_gradient<C>, sums.count * grid.tiles * grid.chunks, tile_threads, problem, grid, sums);
}

tn_kernel_result attention_mask_backward(const tn_kernel_call *call) {
    attention_problem problem;
    attention_read(&problem, call, ATTENTION_MASK_GRAD);
    bool wide = problem.arrays[ATTENTION_QUERY].dtype == TN_FLOAT64;
    return wide ? mask_backward_as<double>(call, problem) : mask_backward_as<float>(call, problem);
}

} // namespace tensor_cuda
