/* Copies: moves of whole words, tiled transposes, and packed casts. What is left goes to the pointwise kernels. */
#include "cuda/families.h"
#include "cuda/pointwise.h"

namespace tensor_cuda {

/* ---- Within one dtype ---- */

constexpr int words_per_thread = 4;

template <class Word>
static __global__ void __launch_bounds__(block_threads)
    move_words(Word *to, const Word *from, int64_t count, const Indexer<2> indexer) {
    int64_t first = int64_t{blockIdx.x} * (words_per_thread * block_threads) + threadIdx.x;
    Word words[words_per_thread] = {};
    int64_t places[words_per_thread] = {};
#pragma unroll
    for (int i = 0; i < words_per_thread; i++) {
        if (first + i * block_threads < count) {
            auto offsets = indexer.offsets(first + i * block_threads);
            places[i] = offsets.at[0];
            words[i] = from[offsets.at[1]];
        }
    }
#pragma unroll
    for (int i = 0; i < words_per_thread; i++)
        if (first + i * block_threads < count)
            to[places[i]] = words[i];
}

static tn_kernel_result move(const tn_kernel_call *call, tn_loop &loop, int64_t bytes) {
    return with_words(loop, bytes, 0, [&](auto zero) {
        using Word = decltype(zero);
        return launch(call, move_words<Word>, divide_up(loop.numel, words_per_thread * block_threads), block_threads,
                      reinterpret_cast<Word *>(loop.data[0]), reinterpret_cast<const Word *>(loop.data[1]), loop.numel,
                      indexer_of<2>(loop, {{sizeof zero, sizeof zero}}));
    });
}

/* A block reads a 64 x 64 tile along the source's rows and writes it along the result's, so both sides move whole
   cache lines, and each thread has 16 loads in flight. A column of padding spreads a tile's column over the banks. */
constexpr int tile_size = 64, tile_step = block_threads / tile_size;
constexpr int least_transposed_size = 16; /* with less, most of a tile is empty */

/* The source lies without gaps along `columns`, and the result along `rows`. */
struct Transpose {
    int64_t rows, columns;
    int64_t from_row_stride, to_column_stride;
    Divider row_tiles, column_tiles;
    Indexer<2> batch;
};

template <class Word>
static __global__ void __launch_bounds__(block_threads) transpose_tiles(Word *to, const Word *from, const Transpose t) {
    __shared__ Word tile[tile_size][tile_size + 1];
    int64_t block = blockIdx.x;
    int64_t row = t.row_tiles.peel(block) * tile_size, column = t.column_tiles.peel(block) * tile_size;
    auto offsets = t.batch.offsets(block);
    int rows = t.rows - row < tile_size ? static_cast<int>(t.rows - row) : tile_size;
    int columns = t.columns - column < tile_size ? static_cast<int>(t.columns - column) : tile_size;
    int x = static_cast<int>(threadIdx.x % tile_size), y = static_cast<int>(threadIdx.x / tile_size);

    int64_t source = offsets.at[1] + (row + y) * t.from_row_stride + column + x;
    Word words[tile_size / tile_step];
#pragma unroll
    for (int i = 0; i < tile_size; i += tile_step)
        words[i / tile_step] = x < columns && y + i < rows ? from[source + i * t.from_row_stride] : Word{};
#pragma unroll
    for (int i = 0; i < tile_size; i += tile_step)
        tile[y + i][x] = words[i / tile_step];
    __syncthreads();
    int64_t target = offsets.at[0] + (column + y) * t.to_column_stride + row + x;
#pragma unroll
    for (int i = 0; i < tile_size; i += tile_step)
        if (x < rows && y + i < columns)
            to[target + i * t.to_column_stride] = tile[x][y + i];
}

/* The loop along which the source has no gaps, if that makes the copy a transpose worth tiling; otherwise 0. */
static int transposed_loop(const tn_loop &loop, int64_t bytes) {
    bool in_words = bytes <= 8 && is_aligned(loop.data[0], bytes) && is_aligned(loop.data[1], bytes);
    if (in_words && loop.strides[0][0] == bytes && loop.strides[0][1] > bytes && loop.shape[0] >= least_transposed_size)
        for (int d = 1; d < loop.ndim; d++)
            if (loop.strides[d][1] == bytes && loop.shape[d] >= least_transposed_size)
                return d;
    return 0;
}

static tn_kernel_result transpose(const tn_kernel_call *call, const tn_loop &loop, int across, int64_t bytes) {
    Transpose t = {};
    t.rows = loop.shape[0];
    t.columns = loop.shape[across];
    t.from_row_stride = loop.strides[0][1] / bytes;
    t.to_column_stride = loop.strides[across][0] / bytes;
    t.row_tiles = divider(divide_up(t.rows, tile_size));
    t.column_tiles = divider(divide_up(t.columns, tile_size));
    for (int d = 1; d < loop.ndim; d++)
        if (d != across)
            t.batch.append(loop.shape[d], {{loop.strides[d][0] / bytes, loop.strides[d][1] / bytes}});
    int64_t blocks = loop.numel / (t.rows * t.columns) * t.row_tiles.divisor * t.column_tiles.divisor;
    auto run = [&](auto zero) {
        using Word = decltype(zero);
        return launch(call, transpose_tiles<Word>, blocks, block_threads, reinterpret_cast<Word *>(loop.data[0]),
                      reinterpret_cast<const Word *>(loop.data[1]), t);
    };
    return bytes == 8 ? run(uint64_t{}) : bytes == 4 ? run(uint32_t{}) : bytes == 2 ? run(uint16_t{}) : run(uint8_t{});
}

/* ---- Between the reals ---- */

constexpr int cast_width = 8; /* a whole pack of the narrowest type */

template <class To, class From>
static __global__ void __launch_bounds__(block_threads) cast_packs(To *to, const From *from, int64_t count) {
    int64_t first = global_thread() * cast_width;
    if (first + cast_width > count) {
        for (int64_t i = first; i < count; i++)
            to[i] = convert<To>(from[i]);
        return;
    }
    auto values = load_pack<cast_width>(from + first);
    Pack<To, cast_width> converted;
#pragma unroll
    for (int e = 0; e < cast_width; e++)
        converted.at[e] = convert<To>(values.at[e]);
    store_pack(to + first, converted);
}

static bool is_packed_real(const tn_loop &loop, int slot, const tn_array *array) {
    return tn_dtype_is_floating_point(array->dtype) && loop.ndim == 1 &&
           loop.strides[0][slot] == element_bytes(array) && is_aligned(array->data, pack_bytes);
}

static tn_kernel_result cast(const tn_kernel_call *call, const tn_array *to, const tn_array *from) {
    return with_real(to->dtype, [&](auto to_zero) {
        return with_real(from->dtype, [&](auto from_zero) {
            using To = decltype(to_zero);
            using From = decltype(from_zero);
            return launch(call, cast_packs<To, From>, divide_up(to->numel, cast_width * block_threads), block_threads,
                          data_of<To>(to), data_of<From>(from), to->numel);
        });
    });
}

/* ---- The choice ---- */

/* Converts in the source's type, which loses nothing. A real result's own type gives the same values, and lets a fill
   use the packed kernel. */
static tn_kernel_result convert_each(const tn_kernel_call *call, const tn_array *to, const tn_array *from) {
    tn_dtype through = tn_dtype_is_floating_point(to->dtype) ? to->dtype : from->dtype;
    return run_pointwise(call, Formula::identity, through, to, &from, 1);
}

tn_kernel_result copy_array(const tn_kernel_call *call, const tn_array *to, const tn_array *from) {
    if (from->device.type == TN_DEVICE_CPU)
        return convert_each(call, to, from);
    const tn_array *operands[] = {to, from};
    tn_loop loop;
    tn_loop_plan(&loop, operands, 2);
    if (to->dtype != from->dtype)
        return is_packed_real(loop, 0, to) && is_packed_real(loop, 1, from) ? cast(call, to, from)
                                                                            : convert_each(call, to, from);
    int across = transposed_loop(loop, element_bytes(to));
    return across ? transpose(call, loop, across, element_bytes(to)) : move(call, loop, element_bytes(to));
}

static tn_kernel_result copy(const tn_kernel_call *call) {
    return copy_array(call, &call->results[0], call->args[1].array);
}

tn_status register_copy() {
    return register_kernels({{"copy", copy}});
}

} // namespace tensor_cuda
