/* Sorting, as a merge sort in which a thread always makes 8 neighbouring entries.

   A block sorts a tile of up to 2048 entries in shared memory: several short lines, or a piece of a long one. Further
   launches merge the sorted runs of long lines in pairs. There, a block finds by binary search which entries make its
   tile of the result, so no block waits for another. The last launch writes the results. */
#include "cuda/families.h"
#include "cuda/order.cuh"
#include "cuda/order.h"

namespace tensor_cuda {

constexpr int thread_entries = 8;
constexpr int tile_entries = block_threads * thread_entries;

/* A gap after each thread's entries keeps the threads of a warp on different banks. */
template <class Entry>
struct SortTile {
    Entry padded[tile_entries + block_threads];

    DEVICE Entry &operator[](int index) {
        return padded[index + static_cast<unsigned>(index) / thread_entries];
    }
};

template <class Entry>
struct Pass {
    Ordering ordering;
    const Entry *from; /* NULL to read the source */
    Entry *to;         /* NULL to write the results */
    int64_t length;    /* of a line in those two */
    Divider tiles;     /* in a line */
    int span_bits;     /* a line, or a piece of one, takes up 2 to this power in a tile */
    int64_t run;       /* the length of the runs to merge */

    DEVICE Entry read(int64_t line, int64_t position) const {
        if (from)
            return from[line * length + position];
        return ordering.entry<Entry>(ordering.starts.offsets(line).at[0], position);
    }

    DEVICE void write(int64_t line, int64_t rank, Entry entry) const {
        if (to) {
            to[line * length + rank] = entry;
            return;
        }
        rank -= ordering.first_rank(line);
        if (rank < 0 || rank >= ordering.wanted)
            return;
        Offsets<2> starts = ordering.starts.offsets(line);
        int64_t position = static_cast<int64_t>(entry) & ((int64_t{1} << ordering.position_bits) - 1);
        int64_t place = starts.at[1] + rank * ordering.result_stride;
        ordering.indices[place] = position;
        if (ordering.values)
            order_store(ordering.values, place, ordering.format.bytes, ordering.bits_at(starts.at[0], position));
    }
};

/* The runs to merge are entries[first .. middle) and entries[middle .. end). This gives how many of the first `count`
   of the result come from the first run. */
template <class Entries, class Index>
static DEVICE Index share_of_first(Entries &entries, Index first, Index middle, Index end, Index count) {
    Index low = count > end - middle ? count - (end - middle) : 0;
    Index high = count < middle - first ? count : middle - first;
    while (low < high) {
        Index share = low + (high - low) / 2;
        if (entries[first + share] <= entries[middle + count - share - 1])
            low = share + 1;
        else
            high = share;
    }
    return low;
}

/* Makes the entries of two merged runs that follow the first `skipped`. Those past the end are all ones. */
template <class Entry>
static DEVICE void merge(SortTile<Entry> &tile, int first, int middle, int end, int skipped,
                         Entry (&own)[thread_entries]) {
    int share = share_of_first(tile, first, middle, end, skipped);
    int a = first + share, b = middle + skipped - share;
    Entry next_a = a < middle ? tile[a] : ~Entry{0}, next_b = b < end ? tile[b] : ~Entry{0};
#pragma unroll
    for (Entry &entry : own) {
        bool takes_a = next_a <= next_b;
        entry = takes_a ? next_a : next_b;
        int at = takes_a ? ++a : ++b;
        Entry next = at < (takes_a ? middle : end) ? tile[at] : ~Entry{0};
        next_a = takes_a ? next : next_a;
        next_b = takes_a ? next_b : next;
    }
}

/* Odd-even transposition, whose indices are all constants, so the entries stay in registers. */
template <class Entry>
static DEVICE void sort_own(Entry (&own)[thread_entries]) {
#pragma unroll
    for (int round = 0; round < thread_entries; round++) {
#pragma unroll
        for (int i = round % 2; i + 1 < thread_entries; i += 2) {
            Entry a = own[i], b = own[i + 1];
            own[i] = a < b ? a : b;
            own[i + 1] = a < b ? b : a;
        }
    }
}

static DEVICE int first_of_thread() {
    return static_cast<int>(threadIdx.x) * thread_entries;
}

/* Replaces the tile with what the threads have made. */
template <class Entry>
static DEVICE void publish(SortTile<Entry> &tile, const Entry (&own)[thread_entries]) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < thread_entries; i++)
        tile[first_of_thread() + i] = own[i];
    __syncthreads();
}

template <class Entry>
static __global__ void __launch_bounds__(block_threads) sort_tiles(EarlyStart start, const Pass<Entry> pass) {
    __shared__ SortTile<Entry> tile;
    await_predecessor(start);
    int threads = static_cast<int>(blockDim.x), size = threads * thread_entries, span = 1 << pass.span_bits;
    int64_t first_line = blockIdx.x, first_position = pass.tiles.peel(first_line) * span;
    first_line *= size >> pass.span_bits;
    auto for_each_slot = [&](auto body) {
        for (int slot = static_cast<int>(threadIdx.x); slot < size; slot += threads) {
            int64_t line = first_line + (slot >> pass.span_bits), position = first_position + (slot & (span - 1));
            body(slot, line, position, line < pass.ordering.lines && position < pass.length);
        }
    };
    for_each_slot([&](int slot, int64_t line, int64_t position, bool exists) {
        tile[slot] = exists ? pass.read(line, position) : ~Entry{0};
    });
    __syncthreads();

    Entry own[thread_entries];
#pragma unroll
    for (int i = 0; i < thread_entries; i++)
        own[i] = tile[first_of_thread() + i];
    sort_own(own);
    publish(tile, own);
    for (int run = thread_entries; run < span; run *= 2) {
        int first = first_of_thread() & -(2 * run);
        merge(tile, first, first + run, first + 2 * run, first_of_thread() - first, own);
        publish(tile, own);
    }
    for_each_slot([&](int slot, int64_t line, int64_t rank, bool exists) {
        if (exists)
            pass.write(line, rank, tile[slot]);
    });
}

template <class Entry>
static __global__ void __launch_bounds__(block_threads) merge_tiles(EarlyStart start, const Pass<Entry> pass) {
    __shared__ SortTile<Entry> tile;
    __shared__ int64_t shares[2]; /* of the first run, in what precedes this tile and in what ends with it */
    await_predecessor(start);
    auto within_line = [&](int64_t position) { return position < pass.length ? position : pass.length; };
    int64_t line = blockIdx.x, first_rank = pass.tiles.peel(line) * tile_entries;
    int64_t first = first_rank & -(2 * pass.run), skipped = first_rank - first;
    int64_t middle = within_line(first + pass.run), end = within_line(first + 2 * pass.run);
    int thread = static_cast<int>(threadIdx.x),
        count = static_cast<int>(within_line(first_rank + tile_entries) - first_rank);
    const Entry *entries = pass.from + line * pass.length;
    if (thread < 2)
        shares[thread] = share_of_first(entries, first, middle, end, skipped + thread * count);
    __syncthreads();

    int from_first = static_cast<int>(shares[1] - shares[0]);
    int64_t a = first + shares[0], b = middle + skipped - shares[0];
    for (int slot = thread; slot < count; slot += block_threads)
        tile[slot] = entries[slot < from_first ? a + slot : b + slot - from_first];
    __syncthreads();
    Entry own[thread_entries];
    merge(tile, 0, from_first, count, first_of_thread() < count ? first_of_thread() : count, own);
    publish(tile, own);
    for (int slot = thread; slot < count; slot += block_threads)
        pass.write(line, first_rank + slot, tile[slot]);
}

/* ---- The host's side ---- */

template <class Entry>
static tn_kernel_result sort_candidates(const tn_kernel_call *call, const Ordering &ordering,
                                        const Candidates<Entry> &candidates) {
    int64_t lines = ordering.lines, length = candidates.length, tiles = divide_up(length, tile_entries);
    int span = power_of_two_above(std::max<int64_t>(length, thread_entries), tile_entries);
    int size = power_of_two_above(std::max<int64_t>(lines * span, warp_threads * thread_entries), tile_entries);
    Pass<Entry> pass = {ordering, candidates.entries, nullptr, length, divider(tiles), order_width(span - 1u), 0};
    pass.ordering.ranks = candidates.ranks;
    if (tiles == 1)
        return launch(call, sort_tiles<Entry>, divide_up(lines, size / span), size / thread_entries, pass);

    Entry *buffers = scratch<Entry>(call, (tiles > 2 ? 2 : 1) * lines * length);
    if (!buffers)
        return TN_KERNEL_FAILED;
    pass.to = buffers;
    tn_kernel_result result = launch(call, sort_tiles<Entry>, lines * tiles, block_threads, pass);
    for (pass.run = tile_entries; pass.run < length && result == TN_KERNEL_DONE; pass.run *= 2) {
        pass.from = pass.to;
        pass.to = 2 * pass.run >= length ? nullptr : pass.from == buffers ? buffers + lines * length : buffers;
        result = launch(call, merge_tiles<Entry>, lines * tiles, block_threads, pass);
    }
    return result;
}

template <class Entry>
static tn_kernel_result order_entries(const tn_kernel_call *call, const Ordering &ordering) {
    Candidates<Entry> candidates = {nullptr, ordering.length, ordering.ranks};
    bool selects = ordering.length > 2 * tile_entries && ordering.wanted <= ordering.length / 8;
    if (selects && !select_candidates(call, ordering, &candidates))
        return TN_KERNEL_FAILED;
    return sort_candidates(call, ordering, candidates);
}

static tn_kernel_result order(const tn_kernel_call *call, const Ordering &ordering) {
    if (ordering.lines > INT64_MAX / 256 / ordering.length) /* which only an expanded array can be */
        return tn_kernel_fail(call, TN_ERROR_MEMORY, "there are too many elements to order");
    return ordering.entry_bits() <= 64 ? order_entries<uint64_t>(call, ordering)
                                       : order_entries<WideEntry>(call, ordering);
}

/* As many ranks are wanted as `indices` has room for. */
static Ordering ordering_of(const tn_array *self, int64_t dim, bool descending, const tn_array *indices) {
    Ordering ordering = {};
    ordering.source = self->data;
    ordering.format = order_format_of(self->dtype, descending);
    ordering.length = around(self, dim).length;
    ordering.lines = self->numel / ordering.length;
    ordering.position_bits = order_width(static_cast<uint64_t>(ordering.length - 1));
    for (int d = self->ndim - 1; d >= 0; d--)
        if (d != dim)
            ordering.starts.append(self->shape[d], {{self->strides[d], indices->strides[d]}});
    ordering.source_stride = self->ndim > 0 ? self->strides[dim] : 0;
    ordering.result_stride = self->ndim > 0 ? indices->strides[dim] : 0;
    ordering.indices = data_of<int64_t>(indices);
    ordering.wanted = around(indices, dim).length;
    return ordering;
}

const int64_t *stable_order(const tn_kernel_call *call, const int64_t *keys, int64_t rows, int64_t length) {
    int64_t shape[] = {rows, length}, strides[] = {length, 1};
    tn_array matrix = {const_cast<int64_t *>(keys), shape, strides, rows * length, 2, TN_INT64, call->device};
    tn_array positions = matrix;
    positions.data = scratch<int64_t>(call, matrix.numel);
    bool done = positions.data && order(call, ordering_of(&matrix, 1, false, &positions)) == TN_KERNEL_DONE;
    return done ? data_of<int64_t>(&positions) : nullptr;
}

/* For sort and topk, whose direction follows their dimension among the arguments. */
template <int DIM_ARG>
static tn_kernel_result values_and_indices(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    Ordering ordering = ordering_of(args[0].array, args[DIM_ARG].integer, args[DIM_ARG + 1].integer, &call->results[1]);
    ordering.values = call->results[0].data;
    return order(call, ordering);
}

static tn_kernel_result position_of_rank(const tn_kernel_call *call) {
    Ordering ordering = ordering_of(call->args[0].array, call->args[2].integer, false, &call->results[0]);
    ordering.ranks = data_of<int64_t>(call->args[1].array);
    return order(call, ordering);
}

tn_status register_order() {
    if (tn_status status = register_searching())
        return status;
    return register_kernels(
        {{"sort", values_and_indices<1>}, {"topk", values_and_indices<2>}, {"_position_of_rank", position_of_rank}});
}

} // namespace tensor_cuda
