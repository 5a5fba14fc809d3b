/* Binary search, with a thread for each value; and counting the members of bins, with integer atomics, whose order does
   not matter. */
#include "cuda/order.cuh"

namespace tensor_cuda {

/* ---- Searching ---- */

struct Search {
    const void *sequence, *values;
    void *found;
    int64_t count, length, found_bytes;
    Divider row; /* the values that share a sequence */
    order_format format;
    int right;
};

static __global__ void __launch_bounds__(block_threads) search_values(EarlyStart start, const Search s) {
    await_predecessor(start);
    int64_t index = global_thread();
    if (index >= s.count)
        return;
    int64_t first = s.row.divide(index) * s.length;
    order_search search = {order_key(order_load(s.values, index, s.format.bytes), s.format), first, s.length};
    while (search.left > 0)
        order_search_step(&search, s.sequence, s.format, s.right);
    order_store(s.found, index, s.found_bytes, static_cast<uint64_t>(search.at - first));
}

static tn_kernel_result search(const tn_kernel_call *call) {
    const tn_array *sequence = call->args[0].array, *values = call->args[1].array, *found = &call->results[0];
    Search s = {sequence->data,
                values->data,
                found->data,
                values->numel,
                sequence->shape[sequence->ndim - 1],
                element_bytes(found),
                divider(sequence->ndim > 1 ? values->shape[values->ndim - 1] : values->numel),
                order_format_of(values->dtype, false),
                call->args[3].integer != 0};
    return launch(call, search_values, divide_up(s.count, block_threads), block_threads, s);
}

/* ---- Counting ---- */

/* A block counts this many elements. The first bins, which are often all of them, it counts in shared memory. */
constexpr int piece_elements = 64 * block_threads;
constexpr int shared_bins = 4096;

static __global__ void __launch_bounds__(block_threads)
    count_members(Tally *counts, int64_t size, const int64_t *bins, int64_t count) {
    __shared__ unsigned own[shared_bins];
    int kept = size < shared_bins ? static_cast<int>(size) : shared_bins, thread = static_cast<int>(threadIdx.x);
    for (int bin = thread; bin < kept; bin += block_threads)
        own[bin] = 0;
    __syncthreads();
    int64_t first = int64_t{blockIdx.x} * piece_elements;
    int64_t end = first + piece_elements < count ? first + piece_elements : count;
    for (int64_t index = first + thread; index < end; index += block_threads) {
        int64_t bin = bins[index];
        if (bin >= 0 && bin < kept)
            atomicAdd(&own[bin], 1u);
        else if (bin >= 0 && bin < size)
            atomicAdd(&counts[bin], Tally{1});
    }
    __syncthreads();
    for (int bin = thread; bin < kept; bin += block_threads)
        if (own[bin] > 0)
            atomicAdd(&counts[bin], Tally{own[bin]});
}

static tn_kernel_result count_bins(const tn_kernel_call *call) {
    const tn_array *bins = call->args[0].array, *counts = &call->results[0];
    if (!fill_bytes(call, data_of<Tally>(counts), counts->numel, 0))
        return TN_KERNEL_FAILED;
    return launch(call, count_members, divide_up(bins->numel, piece_elements), block_threads, data_of<Tally>(counts),
                  counts->numel, data_of<int64_t>(bins), bins->numel);
}

tn_status register_searching() {
    return register_kernels({{"_search", search}, {"_count_bins", count_bins}});
}

} // namespace tensor_cuda
