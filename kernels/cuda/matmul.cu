/* Matrix products: the choice of kernel, and our own, which serves any dtype and strides.

   Ours is made for small products, where a launch costs more than the arithmetic and the work is to hide latency.
   A block makes a 32 x 32 tile, so that even a small result spreads over many multiprocessors. It takes 64 steps of
   the depth at a time, with the next 64 already on their way into registers. Its four teams of 64 threads each take a
   quarter of those steps, with 4 x 4 sums in each thread, and add their tiles at the end. */
#include "cuda/families.h"
#include "cuda/indexer.cuh"
#include "cuda/matmul.h"

namespace tensor_cuda {

constexpr int tile = 32, patch = 4, team_threads = (tile / patch) * (tile / patch),
              teams = block_threads / team_threads;

/* Wider types take fewer steps at a time, to fit in shared memory. */
template <class C>
constexpr int slab_depth = sizeof(C) <= 8 ? 64 : 32;

/* A tile's rows of `a`, or its columns of `b`, over some steps of the depth. A pack of padding keeps the lines of a
   step aligned, and spreads a line's steps over the banks. */
template <class C>
struct Slab {
    alignas(pack_bytes) C at[slab_depth<C>][tile + pack_width<C>];
};

/* A thread's part in bringing slabs from memory. Neighbouring threads follow the smaller of the two strides: either a
   warp takes the 32 lines at one step, or it takes 8 steps of 4 lines, which are whole sectors and distinct banks. */
template <class T>
struct Fetcher {
    using C = Compute<T>;
    static constexpr int gap = block_threads / tile, count = slab_depth<C> / gap;

    const T *data;
    int64_t offset, step_stride;
    int line, step;
    bool live;
    T values[count];

    DEVICE Fetcher(const void *matrix, int64_t start, int64_t lines, int64_t line_stride, int64_t depth_stride)
        : data(static_cast<const T *>(matrix)), step_stride(depth_stride) {
        int thread = static_cast<int>(threadIdx.x);
        bool along_depth = depth_stride < line_stride;
        line = along_depth ? thread / gap : thread % tile;
        step = along_depth ? thread % gap : thread / tile;
        live = line < lines;
        offset = start + line * line_stride + step * depth_stride;
    }

    /* Starts the loads of the next slab, of which `remaining` steps exist. The rest are zeros. */
    DEVICE void fetch(int64_t remaining) {
#pragma unroll
        for (int i = 0; i < count; i++, offset += gap * step_stride)
            values[i] = live && step + i * gap < remaining ? data[offset] : T{};
    }

    DEVICE void deliver(Slab<C> &slab) const {
#pragma unroll
        for (int i = 0; i < count; i++)
            slab.at[step + i * gap][line] = widen(values[i]);
    }
};

template <class C>
static DEVICE void multiply_slabs(C (&sums)[patch][patch], const Slab<C> &a, const Slab<C> &b, int team, int row,
                                  int column) {
    constexpr int steps = slab_depth<C> / teams, unrolled = std::is_same_v<C, float> ? steps : 1;
#pragma unroll unrolled
    for (int i = 0; i < steps; i++) {
        auto left = load_pack<patch>(&a.at[team * steps + i][row]);
        auto right = load_pack<patch>(&b.at[team * steps + i][column]);
#pragma unroll
        for (int e = 0; e < patch * patch; e++)
            sums[e / patch][e % patch] =
                plus(sums[e / patch][e % patch], times(left.at[e / patch], right.at[e % patch]));
    }
}

/* Adds all teams' sums into those of team 0, by halves, through the memory of the slabs. */
template <class C>
static DEVICE void gather_teams(C (&sums)[patch][patch], Slab<C> (&slabs)[2], int team, int row, int column) {
    for (int half = teams / 2; half > 0; half /= 2) {
        Slab<C> &slab = slabs[team % half];
        if (team >= half && team < 2 * half) {
#pragma unroll
            for (int e = 0; e < patch * patch; e++)
                slab.at[row + e / patch][column + e % patch] = sums[e / patch][e % patch];
        }
        __syncthreads();
        if (team < half) {
#pragma unroll
            for (int e = 0; e < patch * patch; e++)
                sums[e / patch][e % patch] =
                    plus(sums[e / patch][e % patch], slab.at[row + e / patch][column + e % patch]);
        }
        __syncthreads();
    }
}

template <class T>
static __global__ void __launch_bounds__(block_threads)
    multiply_tiles(EarlyStart start, const Product p, const Divider row_tiles, const Divider column_tiles) {
    await_predecessor(start);
    using C = Compute<T>;
    __shared__ Slab<C> slabs[2];
    int64_t batch = blockIdx.x, left = column_tiles.peel(batch) * tile, top = row_tiles.peel(batch) * tile;
    Fetcher<T> a(p.a.data, batch * p.a.batch_stride + top * p.a.row_stride, p.rows - top, p.a.row_stride,
                 p.a.column_stride);
    Fetcher<T> b(p.b.data, batch * p.b.batch_stride + left * p.b.column_stride, p.columns - left, p.b.column_stride,
                 p.b.row_stride);
    int thread = static_cast<int>(threadIdx.x), team = thread / team_threads;
    int row = thread % team_threads / (tile / patch) * patch, column = thread % (tile / patch) * patch;

    C sums[patch][patch] = {};
    a.fetch(p.depth);
    b.fetch(p.depth);
    for (int64_t remaining = p.depth; remaining > 0; remaining -= slab_depth<C>) {
        a.deliver(slabs[0]);
        b.deliver(slabs[1]);
        __syncthreads();
        a.fetch(remaining - slab_depth<C>);
        b.fetch(remaining - slab_depth<C>);
        multiply_slabs(sums, slabs[0], slabs[1], team, row, column);
        __syncthreads();
    }
    gather_teams(sums, slabs, team, row, column);

#pragma unroll
    for (int e = 0; e < patch * patch; e++) {
        int64_t i = top + row + e / patch, j = left + column + e % patch;
        if (team == 0 && i < p.rows && j < p.columns) {
            C bias = p.bias ? widen(static_cast<const T *>(p.bias)[j]) : C{};
            static_cast<T *>(p.result)[(batch * p.rows + i) * p.columns + j] =
                convert<T>(plus(sums[e / patch][e % patch], bias));
        }
    }
}

static Matrices matrices_of(const tn_array *array, bool transposed) {
    const int64_t *strides = array->strides + array->ndim - 2;
    return {array->data, array->ndim == 3 ? array->strides[0] : 0, strides[transposed ? 1 : 0],
            strides[transposed ? 0 : 1]};
}

static Product describe(const tn_kernel_call *call) {
    const tn_array *a = call->args[0].array, *result = &call->results[0];
    bool transpose_a = call->args[3].integer != 0;
    Product product = {};
    product.a = matrices_of(a, transpose_a);
    product.b = matrices_of(call->args[1].array, call->args[4].integer != 0);
    product.result = result->data;
    product.bias = data_of<void>(call->args[2].array);
    product.batch = result->ndim == 3 ? result->shape[0] : 1;
    product.rows = result->shape[result->ndim - 2];
    product.columns = result->shape[result->ndim - 1];
    product.depth = a->shape[a->ndim - (transpose_a ? 2 : 1)];
    return product;
}

/* Whether our kernel would be done in about the time that the host needs to call cuBLASLt. */
static bool is_small(const tn_kernel_call *call, int64_t tiles, int64_t depth) {
    constexpr int64_t most_slabs = 16; /* for each multiprocessor */
    int64_t waves = divide_up(tiles, multiprocessor_count(call->device.index));
    return waves * divide_up(depth, slab_depth<float>) <= most_slabs;
}

static tn_kernel_result matmul(const tn_kernel_call *call) {
    Product product = describe(call);
    int64_t row_tiles = divide_up(product.rows, tile), column_tiles = divide_up(product.columns, tile);
    int64_t tiles = product.batch * row_tiles * column_tiles;
    tn_dtype dtype = call->results[0].dtype;
    if (tn_dtype_is_floating_point(dtype) && !is_small(call, tiles, product.depth) &&
        is_on(TN_SETTING_VENDOR_KERNELS)) {
        tn_kernel_result outcome = multiply_with_cublas(call, product);
        if (outcome != TN_KERNEL_DECLINED)
            return outcome;
    }
    auto kernel = with_any(dtype, [](auto zero) { return multiply_tiles<decltype(zero)>; });
    return launch(call, kernel, tiles, block_threads, product, divider(row_tiles), divider(column_tiles));
}

tn_status register_matmul() {
    return register_kernels({{"_matmul", matmul}});
}

} // namespace tensor_cuda
