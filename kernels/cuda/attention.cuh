/* The tiles of attention's own kernels.

   A block of 128 threads holds a tile of 64 queries by 64 keys in registers: 8 rows of 4 neighbouring columns in each
   thread, which is 128 multiplications for 12 loads from shared memory. Operands pass through shared memory in pieces,
   converted on the way, so one kernel serves every dtype, stride and head size within 48 KB, and several blocks share
   a multiprocessor to hide each other's loads. In double, a tile is half as large each way. */
#ifndef KERNELS_CUDA_ATTENTION_CUH
#define KERNELS_CUDA_ATTENTION_CUH

#include "cuda/attention.h"
#include "cuda/group.cuh"

#define OUT_OF_LINE __device__ __attribute__((noinline))

namespace tensor_cuda {

constexpr int tile_threads = 128;

template <class C>
using Quad = Pack<C, 4>;

/* One thread's share of a tile. */
template <class C>
struct Tile {
    static constexpr int size = std::is_same_v<C, float> ? 64 : 32;
    static constexpr int across = size / 4; /* the threads that share a row, and so its quads */
    static constexpr int rows = size * across / tile_threads;

    static DEVICE int first_row() {
        return static_cast<int>(threadIdx.x) / across * rows;
    }

    static DEVICE int quad() {
        return static_cast<int>(threadIdx.x) % across;
    }

    /* How many of `left` rows lie in a tile. */
    static DEVICE int clipped(int64_t left) {
        return left < size ? static_cast<int>(left) : size;
    }

    Quad<C> at[rows];
};

struct Matrix {
    void *data;
    int64_t rows, columns, row_stride, column_stride;
    tn_dtype dtype;
    bool packed; /* each quad is whole, and one aligned pack */
};

/* Rows are a quad longer than they need be, which spreads a column over the banks. The matrices are here to save
   registers. */
template <class C>
struct Shared {
    Quad<C> weights[Tile<C>::size][Tile<C>::across + 1];
    union {
        Quad<C> panel[Tile<C>::size][Tile<C>::across + 1];
        Quad<C> halves[2][Tile<C>::size][Tile<C>::across / 2 + 1];
    };
    Matrix matrices[ATTENTION_ROLES];
};

/* Calls `body` with a zero of the type to compute in and, as a constant, how many tiles of results a thread should
   hold side by side. Any more `columns` go to further blocks, which compute the same scores again. */
template <class Body>
tn_kernel_result with_slices(const attention_problem &problem, int64_t columns, Body body) {
    if (problem.arrays[ATTENTION_QUERY].dtype == TN_FLOAT64)
        return body(double{}, std::integral_constant<int, 2>{});
    if (columns > Tile<float>::size)
        return body(float{}, std::integral_constant<int, 2>{});
    return body(float{}, std::integral_constant<int, 1>{});
}

/* ---- Moving data ---- */

/* Calls `body` with a zero of the type that a matrix of reals is stored in. */
template <class C, class Body>
static DEVICE void with_stored(tn_dtype dtype, Body body) {
    if (dtype == TN_FLOAT32)
        body(float{});
    else if constexpr (std::is_same_v<C, double>)
        body(double{});
    else if (dtype == TN_BFLOAT16)
        body(__nv_bfloat16{});
    else
        body(__half{});
}

static DEVICE Matrix matrix_at(void *data, tn_dtype dtype, int64_t offset, int64_t rows, int64_t columns,
                               int64_t row_stride, int64_t column_stride) {
    int64_t bytes = dtype == TN_BOOL ? 1 : dtype == TN_FLOAT64 ? 8 : dtype == TN_FLOAT32 ? 4 : 2;
    void *first = static_cast<char *>(data) + offset * bytes;
    uintptr_t misalignment = reinterpret_cast<uintptr_t>(first) & ((bytes == 8 ? pack_bytes : 4 * bytes) - 1);
    bool packed = column_stride == 1 && (columns | row_stride) % 4 == 0 && misalignment == 0;
    return {first, rows, columns, row_stride, column_stride, dtype, packed};
}

static OUT_OF_LINE Matrix matrix_of(const attention_problem &problem, int role, int64_t matrix) {
    const attention_array &array = problem.arrays[role];
    return matrix_at(array.data, array.dtype, attention_offset(&problem, role, matrix),
                     attention_is_shared(role) ? problem.keys : problem.queries, array.columns, array.row_stride,
                     array.column_stride);
}

template <class C>
static DEVICE void locate(Shared<C> &shared, const attention_problem &problem, int64_t matrix) {
    __syncthreads();
    if (threadIdx.x < ATTENTION_ROLES)
        shared.matrices[threadIdx.x] = matrix_of(problem, static_cast<int>(threadIdx.x), matrix);
    __syncthreads();
}

/* Only a mask is bool, and it becomes the numbers to add. */
template <class C, class T>
static DEVICE C computed(T element) {
    if constexpr (std::is_same_v<T, uint8_t>)
        return element ? C{0} : -C{INFINITY};
    else
        return convert<C>(element);
}

template <class C, class T, int QUADS>
static DEVICE void stage_as(Quad<C> (*to)[QUADS + 1], const Matrix from, int64_t first_row, int64_t first_column,
                            bool interleaved) {
    constexpr int step = tile_threads / QUADS, count = Tile<C>::size / step;
    int quad = static_cast<int>(threadIdx.x) % QUADS, own_row = static_cast<int>(threadIdx.x) / QUADS;
    int64_t column = first_column + 4 * quad;
    int rows = column < from.columns ? Tile<C>::clipped(from.rows - first_row) - own_row : 0;
    int64_t offset = (first_row + own_row) * from.row_stride + column * from.column_stride;
    const T *data = static_cast<const T *>(from.data);
    auto put = [&](int i, Pack<T, 4> pack) {
        int row = own_row + i * step;
        to[interleaved ? row % 4 * Tile<C>::across + row / 4 : row][quad] = {
            {computed<C>(pack.at[0]), computed<C>(pack.at[1]), computed<C>(pack.at[2]), computed<C>(pack.at[3])}};
    };
    if (from.packed) {
        Pack<T, 4> packs[count] = {}; /* all the loads are under way before the first is needed */
#pragma unroll
        for (int i = 0; i < count; i++, offset += step * from.row_stride)
            if (i * step < rows)
                packs[i] = load_pack<4>(data + offset);
#pragma unroll
        for (int i = 0; i < count; i++)
            put(i, packs[i]);
        return;
    }
#pragma unroll 2
    for (int i = 0; i < count; i++, offset += step * from.row_stride) {
        Pack<T, 4> pack = {};
#pragma unroll
        for (int e = 0; e < 4; e++)
            if (i * step < rows && column + e < from.columns)
                pack.at[e] = data[offset + e * from.column_stride];
        put(i, pack);
    }
}

/* Copies a tile's height of rows to shared memory, padded with zeros (for a bool, false). If `interleaved`, the four
   rows that one thread will read lie a quarter of the height apart, so that neighbouring threads read neighbouring
   rows. */
template <class C, int QUADS>
static OUT_OF_LINE void stage(Quad<C> (*to)[QUADS + 1], const Matrix &from, int64_t first_row, int64_t first_column,
                              bool interleaved = false) {
    auto run = [&](auto zero) { stage_as<C, decltype(zero), QUADS>(to, from, first_row, first_column, interleaved); };
    if constexpr (QUADS == Tile<C>::across)
        if (from.dtype == TN_BOOL)
            return run(uint8_t{});
    with_stored<C>(from.dtype, run);
}

template <class C>
static OUT_OF_LINE void store_quad(const Matrix &to, int64_t row, int64_t column, Quad<C> quad) {
    if (row >= to.rows || column >= to.columns)
        return;
    with_stored<C>(to.dtype, [&](auto zero) {
        using T = decltype(zero);
        T *first = static_cast<T *>(to.data) + row * to.row_stride + column * to.column_stride;
        Pack<T, 4> pack = {
            {convert<T>(quad.at[0]), convert<T>(quad.at[1]), convert<T>(quad.at[2]), convert<T>(quad.at[3])}};
        if (to.packed)
            return store_pack(first, pack);
#pragma unroll
        for (int e = 0; e < 4; e++)
            if (column + e < to.columns)
                first[e * to.column_stride] = pack.at[e];
    });
}

template <class C>
static DEVICE Quad<C> scaled(Quad<C> quad, C factor) {
    return {{quad.at[0] * factor, quad.at[1] * factor, quad.at[2] * factor, quad.at[3] * factor}};
}

template <class C, int SLICES>
static DEVICE void store_tiles(const Matrix &to, int64_t first_row, int64_t first_column,
                               const Tile<C> (&tiles)[SLICES], C factor = 1) {
#pragma unroll
    for (int i = 0; i < SLICES * Tile<C>::rows; i++) {
        int slice = i / Tile<C>::rows, r = i % Tile<C>::rows;
        store_quad(to, first_row + Tile<C>::first_row() + r, first_column + slice * Tile<C>::size + 4 * Tile<C>::quad(),
                   scaled(tiles[slice].at[r], factor));
    }
}

/* Makes a tile the left operand of add_product. */
template <class C>
static DEVICE void publish(Shared<C> &shared, const Tile<C> &tile) {
    __syncthreads();
#pragma unroll
    for (int r = 0; r < Tile<C>::rows; r++)
        shared.weights[Tile<C>::first_row() + r][Tile<C>::quad()] = tile.at[r];
}

/* ---- Products. A thread whose rows all lie beyond the result only helps to load. ---- */

template <class C>
static DEVICE void add_multiple(Quad<C> &sum, C factor, Quad<C> quad) {
#pragma unroll
    for (int e = 0; e < 4; e++)
        sum.at[e] += factor * quad.at[e];
}

/* A tile of left @ right^T. */
template <class C>
static DEVICE Tile<C> multiply_rows(Shared<C> &shared, int left, int64_t first_query, int right, int64_t first_key) {
    using T = Tile<C>;
    const Matrix &queries = shared.matrices[left];
    T tile = {};
    for (int64_t column = 0; column < queries.columns; column += T::size / 2) {
        __syncthreads();
        stage<C, T::across / 2>(shared.halves[0], queries, first_query, column);
        stage<C, T::across / 2>(shared.halves[1], shared.matrices[right], first_key, column, true);
        __syncthreads();
        int depth = first_query + T::first_row() < queries.rows ? T::clipped(2 * (queries.columns - column)) / 2 : 0;
#pragma unroll 1
        for (int k = 0; 4 * k < depth; k++) {
            Quad<C> keys[4];
#pragma unroll
            for (int c = 0; c < 4; c++)
                keys[c] = shared.halves[1][c * T::across + T::quad()][k];
#pragma unroll
            for (int r = 0; r < T::rows; r++) {
                Quad<C> query = shared.halves[0][T::first_row() + r][k];
#pragma unroll
                for (int e = 0; e < 4; e++)
                    add_multiple(tile.at[r], query.at[e],
                                 {{keys[0].at[e], keys[1].at[e], keys[2].at[e], keys[3].at[e]}});
            }
        }
    }
    return tile;
}

template <class C>
static DEVICE void add_panel_product(const Shared<C> &shared, Tile<C> &sums, int depth) {
#pragma unroll 1
    for (int k = 0; 4 * k < depth; k++) {
        Quad<C> terms[4];
#pragma unroll
        for (int e = 0; e < 4; e++)
            terms[e] = shared.panel[4 * k + e][Tile<C>::quad()];
#pragma unroll
        for (int r = 0; r < Tile<C>::rows; r++) {
            Quad<C> weights = shared.weights[Tile<C>::first_row() + r][k];
#pragma unroll
            for (int e = 0; e < 4; e++)
                add_multiple(sums.at[r], weights.at[e], terms[e]);
        }
    }
}

template <class C>
static DEVICE void add_transposed_panel_product(const Shared<C> &shared, Tile<C> &sums, int depth) {
#pragma unroll 2
    for (int k = 0; k < depth; k++) {
        Quad<C> terms = shared.panel[k][Tile<C>::quad()];
        auto weights = load_pack<Tile<C>::rows>(reinterpret_cast<const C *>(shared.weights[k]) + Tile<C>::first_row());
#pragma unroll
        for (int r = 0; r < Tile<C>::rows; r++)
            add_multiple(sums.at[r], weights.at[r], terms);
    }
}

/* sums += (the published tile, or its transpose) @ (the matrix from `first_row` and `first_column` on). The result has
   `rows_left` rows from the first of `sums` on. */
template <bool TRANSPOSED, class C, int SLICES>
static DEVICE void add_product(Shared<C> &shared, Tile<C> (&sums)[SLICES], int64_t rows_left, int role,
                               int64_t first_row, int64_t first_column) {
    const Matrix &matrix = shared.matrices[role];
#pragma unroll
    for (int slice = 0; slice < SLICES; slice++) {
        if (first_column + slice * Tile<C>::size >= matrix.columns)
            continue;
        __syncthreads();
        stage<C, Tile<C>::across>(shared.panel, matrix, first_row, first_column + slice * Tile<C>::size);
        __syncthreads();
        int depth = Tile<C>::first_row() < rows_left ? Tile<C>::clipped(matrix.rows - first_row) : 0;
        if constexpr (TRANSPOSED)
            add_transposed_panel_product(shared, sums[slice], depth);
        else
            add_panel_product(shared, sums[slice], depth);
    }
}

/* ---- Scores ---- */

/* Scaled and masked, and -inf beyond the last query or key. A causal tile does not lie above the diagonal. */
template <class C>
static DEVICE Tile<C> compute_scores(Shared<C> &shared, const attention_problem &problem, int64_t first_query,
                                     int64_t first_key) {
    using T = Tile<C>;
    T scores = multiply_rows(shared, ATTENTION_QUERY, first_query, ATTENTION_KEY, first_key);
    if (problem.masked) {
        __syncthreads();
        stage<C, T::across>(shared.panel, shared.matrices[ATTENTION_MASK], first_query, first_key);
        __syncthreads();
    }
    C scale = problem.key_size > 0 ? static_cast<C>(problem.scale) : 0;
    /* These three count from the thread's own first element. */
    int rows = T::clipped(problem.queries - first_query) - T::first_row();
    int keys = T::clipped(problem.keys - first_key) - 4 * T::quad();
    int diagonal = (problem.causal ? T::clipped(first_query - first_key) : T::size) + T::first_row() - 4 * T::quad();
#pragma unroll
    for (int r = 0; r < T::rows; r++) {
        Quad<C> added = problem.masked ? shared.panel[T::first_row() + r][T::quad()] : Quad<C>{};
#pragma unroll
        for (int e = 0; e < 4; e++)
            scores.at[r].at[e] =
                r < rows && e < keys && e - r <= diagonal ? scores.at[r].at[e] * scale + added.at[e] : -C{INFINITY};
    }
    return scores;
}

/* A bit for each of a thread's elements, in row-major order, that says whether dropout keeps it. */
template <class C>
static OUT_OF_LINE uint32_t draw_kept(const attention_problem &problem, int64_t matrix, int64_t first_query,
                                      int64_t first_key) {
    uint64_t seed = static_cast<uint64_t>(*problem.dropout.seed);
    int64_t first_row = matrix * problem.queries + first_query + Tile<C>::first_row();
    uint32_t kept = 0;
#pragma unroll 1
    for (int r = 0; r < Tile<C>::rows; r++) {
        philox_words words = attention_draw(seed, first_row + r, first_key + 4 * Tile<C>::quad(), problem.keys);
#pragma unroll
        for (int e = 0; e < 4; e++)
            kept |= uint32_t{philox_chance(words.at[e], problem.dropout.threshold)} << (4 * r + e);
    }
    return kept;
}

template <class C>
static DEVICE void drop_out(Tile<C> &tile, const attention_problem &problem, uint32_t kept) {
#pragma unroll
    for (int i = 0; i < 4 * Tile<C>::rows; i++)
        tile.at[i / 4].at[i % 4] *= kept >> i & 1 ? static_cast<C>(problem.dropout.boost) : C{0};
}

/* A grid of [outer, tiles, chunks], where a chunk is the columns of results that one block holds. */
struct TileGrid {
    int64_t tiles, chunks;

    DEVICE int64_t chunk() const {
        return blockIdx.x % static_cast<unsigned>(chunks);
    }

    DEVICE int64_t tile() const {
        return blockIdx.x / static_cast<unsigned>(chunks) % static_cast<unsigned>(tiles);
    }

    DEVICE int64_t outer() const {
        return blockIdx.x / static_cast<unsigned>(chunks * tiles);
    }
};

template <class C, int SLICES>
TileGrid tile_grid(int64_t rows, int64_t columns) {
    return {divide_up(rows, Tile<C>::size), std::max<int64_t>(divide_up(columns, SLICES * Tile<C>::size), 1)};
}

} // namespace tensor_cuda

#endif
