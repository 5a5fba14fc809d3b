/* Checking indices, copying the elements that they name, and listing those of a mask. */
#include "cuda/families.h"
#include "cuda/group.cuh"
#include "cuda/index.cuh"

namespace tensor_cuda {

/* ---- Checking ---- */

struct IndexCheck {
    int64_t *result;
    const int64_t *indices, *earlier;
    int64_t count, stride;
    Bounds bounds;
    bool wraps;
};

static __global__ void __launch_bounds__(block_threads) check_each(const IndexCheck c) {
    int64_t i = global_thread();
    if (i >= c.count)
        return;
    int64_t index = c.indices[i], earlier = c.earlier ? c.earlier[i] : 0;
    if (c.wraps && index < 0 && index >= -c.bounds.size)
        index += c.bounds.size;
    c.result[i] = c.bounds.accepts(index) && earlier != BAD_INDEX ? earlier + index * c.stride : BAD_INDEX;
}

static tn_kernel_result check_indices(const tn_kernel_call *call) {
    IndexCheck c = {};
    c.result = data_of<int64_t>(&call->results[0]);
    c.indices = data_of<int64_t>(call->args[0].array);
    c.earlier = data_of<int64_t>(call->args[5].array);
    c.count = call->results[0].numel;
    c.stride = call->args[4].integer;
    c.wraps = call->args[2].integer;
    set_bounds(c.bounds, call, call->args[3].string, call->args[1].integer);
    if (!c.bounds.flag)
        return TN_KERNEL_FAILED;
    return launch(call, check_each, divide_up(c.count, block_threads), block_threads, c);
}

/* ---- Copying. A thread moves one word. ---- */

template <class Word>
static __global__ void __launch_bounds__(block_threads)
    move_words(Word *self, Word *other, const Lanes lanes, bool writes_self) {
    if (global_thread() >= lanes.count)
        return;
    int64_t in_self = 0, in_other = 0;
    bool found = lanes.locate(in_self, in_other);
    if (!writes_self)
        other[in_other] = found ? self[in_self] : Word{};
    else if (found)
        self[in_self] = other[in_other];
}

tn_kernel_result move_by_index(const tn_kernel_call *call, tn_loop loop, int64_t dim, bool writes_self) {
    const tn_array *self = call->args[0].array;
    int64_t bytes = element_bytes(self);
    return with_words(loop, bytes, lane_stride(self, dim) * bytes, [&](auto zero) {
        using Word = decltype(zero);
        Lanes lanes = {};
        if (!describe_lanes(lanes, call, loop, dim, sizeof zero))
            return TN_KERNEL_FAILED;
        return launch(call, move_words<Word>, divide_up(lanes.count, block_threads), block_threads,
                      reinterpret_cast<Word *>(loop.data[0]), reinterpret_cast<Word *>(loop.data[1]), lanes,
                      writes_self);
    });
}

static tn_kernel_result gather_along(const tn_kernel_call *call, int64_t dim, const tn_array *index,
                                     const tn_array *result) {
    return move_by_index(call, plan_lanes(call->args[0].array, dim, index, result, result), dim, false);
}

static tn_kernel_result gather(const tn_kernel_call *call) {
    return gather_along(call, call->args[1].integer, call->args[2].array, &call->results[0]);
}

tn_kernel_result select_slices(const tn_kernel_call *call, int64_t dim, const tn_array *index, const tn_array *result) {
    int64_t strides[TN_MAX_DIMS] = {};
    strides[dim] = 1;
    tn_array spread = array_over(index, result, strides);
    return gather_along(call, dim, &spread, result);
}

static tn_kernel_result index_select(const tn_kernel_call *call) {
    return select_slices(call, call->args[1].integer, call->args[2].array, &call->results[0]);
}

/* ---- Listing. Each warp counts the true elements of one stretch of the mask, and in a second launch lists them. ----
 */

constexpr int most_stretches = 4096; /* since each warp adds up the counts of all */
constexpr int shortest_stretch = 1024;

struct Listing {
    const uint8_t *mask;
    int64_t *counts, *result;
    int64_t count, stretch, stretches, room, fill;
    int ndim;
    Divider sizes[TN_MAX_DIMS];
};

static DEVICE int64_t sum_warp(int64_t value) {
    for (int distance = 1; distance < warp_threads; distance *= 2)
        value += shuffle_xor(value, distance);
    return value;
}

static __global__ void __launch_bounds__(block_threads) count_stretches(const Listing l) {
    int64_t warp = global_thread() / warp_threads, lane = global_thread() % warp_threads, count = 0;
    int64_t end = (warp + 1) * l.stretch < l.count ? (warp + 1) * l.stretch : l.count;
    for (int64_t i = warp * l.stretch + lane; i < end; i += warp_threads)
        count += l.mask[i] != 0;
    count = sum_warp(count);
    if (lane == 0)
        l.counts[warp] = count;
}

static __global__ void __launch_bounds__(block_threads) list_stretches(const Listing l) {
    int64_t warp = global_thread() / warp_threads, lane = global_thread() % warp_threads, rank = 0, total = 0;
    for (int64_t other = lane; other < l.stretches; other += warp_threads) {
        rank += other < warp ? l.counts[other] : 0;
        total += l.counts[other];
    }
    rank = sum_warp(rank);
    total = sum_warp(total);
    int64_t end = (warp + 1) * l.stretch < l.count ? (warp + 1) * l.stretch : l.count;
    for (int64_t first = warp * l.stretch; first < end && rank < l.room; first += warp_threads) {
        int64_t position = first + lane;
        bool kept = position < end && l.mask[position];
        unsigned votes = __ballot_sync(0xffffffffu, kept);
        int64_t own = rank + __popc(votes & ((1u << lane) - 1));
        for (int d = l.ndim - 1; d >= 0 && kept && own < l.room; d--)
            l.result[d * l.room + own] = l.sizes[d].peel(position);
        rank += __popc(votes);
    }
    for (int64_t spare = total + global_thread(); spare < l.room; spare += l.stretches * warp_threads)
        for (int d = 0; d < l.ndim; d++)
            l.result[d * l.room + spare] = l.fill;
}

static tn_kernel_result nonzero(const tn_kernel_call *call) {
    constexpr int block_warps = block_threads / warp_threads;
    const tn_array *mask = call->args[0].array;
    Listing l = {};
    l.mask = data_of<uint8_t>(mask);
    l.result = data_of<int64_t>(&call->results[0]);
    l.count = mask->numel;
    l.room = call->args[1].integer;
    l.fill = call->args[2].integer;
    l.ndim = mask->ndim;
    std::transform(mask->shape, mask->shape + mask->ndim, l.sizes, divider);
    int64_t wanted = std::min<int64_t>(divide_up(std::max(l.count, l.room), shortest_stretch), most_stretches);
    int64_t blocks = divide_up(wanted, block_warps);
    l.stretches = blocks * block_warps;
    l.stretch = divide_up(l.count, l.stretches * warp_threads) * warp_threads;
    if (!(l.counts = scratch<int64_t>(call, l.stretches)) ||
        launch(call, count_stretches, blocks, block_threads, l) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    return launch(call, list_stretches, blocks, block_threads, l);
}

tn_status register_indexing() {
    return register_kernels(
        {{"_check_index", check_indices}, {"index_select", index_select}, {"gather", gather}, {"_nonzero", nonzero}});
}

} // namespace tensor_cuda
