/* Selecting slices by index, and adding slices at indices. */
#include "cuda/families.h"
#include "cuda/indexer.cuh"

namespace tensor_cuda {

/* ---- Selecting ---- */

struct Selection {
    const int64_t *indices;
    int64_t size, stride; /* of the source's indexed dimension */
    int64_t count;
    BadIndex *flag;
    Indexer<3> indexer; /* over the result, the source's first slice, and the indices */
};

template <class Word>
static __global__ void __launch_bounds__(block_threads) select_words(Word *to, const Word *from, const Selection s) {
    if (global_thread() >= s.count)
        return;
    auto offsets = s.indexer.offsets(global_thread());
    int64_t index = s.indices[offsets.at[2]];
    Word word = {};
    if (check_index(index, s.size, s.flag, IndexedOp::index_select))
        word = from[offsets.at[1] + index * s.stride];
    to[offsets.at[0]] = word;
}

/* A loop over the result in which the source stays on its first slice, and the indices move only along `dim`. */
static tn_loop plan_selection(const tn_array *result, const tn_array *source, const tn_array *index, int64_t dim) {
    int64_t source_strides[TN_MAX_DIMS] = {}, index_strides[TN_MAX_DIMS] = {};
    std::copy_n(source->strides, source->ndim, source_strides);
    source_strides[dim] = 0;
    index_strides[dim] = 1;
    auto spread = [&](const tn_array *array, const int64_t *strides) {
        return tn_array{array->data, result->shape, strides, result->numel, result->ndim, array->dtype, array->device};
    };
    tn_array slice = spread(source, source_strides), indices = spread(index, index_strides);
    const tn_array *operands[] = {result, &slice, &indices};
    tn_loop loop;
    tn_loop_plan(&loop, operands, 3);
    return loop;
}

static tn_kernel_result index_select(const tn_kernel_call *call) {
    const tn_array *source = call->args[0].array, *index = call->args[2].array;
    int64_t dim = call->args[1].integer, bytes = element_bytes(source);
    Selection s = {};
    s.indices = data_of<int64_t>(index);
    s.size = around(source, dim).length;
    if (!(s.flag = bad_index_flag(call->device.index)))
        return TN_KERNEL_FAILED;
    int64_t jump = s.size > 1 ? source->strides[dim] * bytes : 0;
    tn_loop loop = plan_selection(&call->results[0], source, index, dim);
    return with_words(loop, bytes, jump, [&](auto zero) {
        using Word = decltype(zero);
        s.stride = jump / int64_t{sizeof zero};
        s.count = loop.numel;
        s.indexer = indexer_of<3>(loop, {{sizeof zero, sizeof zero, sizeof(int64_t)}});
        return launch(call, select_words<Word>, divide_up(s.count, block_threads), block_threads,
                      reinterpret_cast<Word *>(loop.data[0]), reinterpret_cast<const Word *>(loop.data[1]), s);
    });
}

/* ---- Adding ---- */

/* The source is [outer, length, inner], and the target [outer, size, inner]. A thread serves one source element. */
struct Addition {
    Elements target, source;
    const int64_t *indices;
    int64_t count, size;
    Divider length, inner;
    BadIndex *flag;

    DEVICE bool accepts(int64_t index) const {
        return check_index(index, size, flag, IndexedOp::index_add);
    }
};

static __global__ void __launch_bounds__(block_threads) check_indices(const Addition a) {
    if (global_thread() < a.length.divisor)
        a.accepts(a.indices[global_thread()]);
}

template <class T>
static __global__ void __launch_bounds__(block_threads) add_atomically(const Addition a) {
    int64_t outer = global_thread();
    if (outer >= a.count)
        return;
    int64_t within = a.inner.peel(outer), index = a.indices[a.length.peel(outer)];
    if (a.accepts(index))
        atomicAdd(static_cast<T *>(a.target.data) + (outer * a.size + index) * a.inner.divisor + within,
                  static_cast<const T *>(a.source.data)[global_thread()]);
}

/* An order lists the positions of the indices. NULL is the order in which they came. */
static DEVICE int64_t position_at(const int64_t *order, int64_t rank) {
    return order ? order[rank] : rank;
}

/* One pass of a stable merge sort, over sorted runs of `run` entries, a power of two. Each entry finds its new place
   by a binary search of the neighbouring run. */
static __global__ void __launch_bounds__(block_threads)
    merge_runs(int64_t *merged, const int64_t *order, const int64_t *indices, int64_t count, int64_t run) {
    int64_t rank = global_thread();
    if (rank >= count)
        return;
    int64_t position = position_at(order, rank), index = indices[position];
    int64_t neighbour = (rank & -run) ^ run, low = neighbour, high = neighbour + run < count ? neighbour + run : count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2, other = indices[position_at(order, middle)];
        if (other < index || (other == index && neighbour < rank))
            low = middle + 1;
        else
            high = middle;
    }
    merged[(rank & ~run) + (low - neighbour)] = position;
}

/* The thread of the first of a run of equal indices adds up the whole run, and rounds once. */
template <class C>
static __global__ void __launch_bounds__(block_threads) add_in_order(const Addition a, const int64_t *order) {
    int64_t outer = global_thread();
    if (outer >= a.count)
        return;
    int64_t within = a.inner.peel(outer), rank = a.length.peel(outer), index = a.indices[position_at(order, rank)];
    if ((rank > 0 && a.indices[position_at(order, rank - 1)] == index) || !a.accepts(index))
        return;
    int64_t place = (outer * a.size + index) * a.inner.divisor + within;
    C sum = a.target.load<C>(place);
    for (; rank < a.length.divisor && a.indices[position_at(order, rank)] == index; rank++) {
        int64_t slice = outer * a.length.divisor + position_at(order, rank);
        sum = plus(sum, a.source.load<C>(slice * a.inner.divisor + within));
    }
    a.target.store(place, sum);
}

static tn_kernel_result sort_and_add(const tn_kernel_call *call, const Addition &a) {
    int64_t length = a.length.divisor, *buffers = scratch<int64_t>(call, 2 * length), *order = nullptr;
    if (!buffers)
        return TN_KERNEL_FAILED;
    for (int64_t run = 1; run < length; run *= 2) {
        int64_t *merged = order == buffers ? buffers + length : buffers;
        if (launch(call, merge_runs, divide_up(length, block_threads), block_threads, merged, order, a.indices, length,
                   run) != TN_KERNEL_DONE)
            return TN_KERNEL_FAILED;
        order = merged;
    }
    auto kernel = with_compute(a.target.dtype, [](auto zero) { return add_in_order<decltype(zero)>; });
    return launch(call, kernel, divide_up(a.count, block_threads), block_threads, a, order);
}

/* Atomics are quickest, but add in any order, and would round a 16-bit sum after each term. */
static tn_kernel_result index_add(const tn_kernel_call *call) {
    const tn_array *target = call->args[0].array, *index = call->args[2].array, *source = call->args[3].array;
    if (index->numel == 0)
        return TN_KERNEL_DONE;
    Around sizes = around(target, call->args[1].integer);
    Addition a = {
        elements_of(target), elements_of(source),   data_of<int64_t>(index), source->numel,
        sizes.length,        divider(index->numel), divider(sizes.inner),    bad_index_flag(call->device.index)};
    if (!a.flag)
        return TN_KERNEL_FAILED;
    if (source->numel == 0)
        return launch(call, check_indices, divide_up(index->numel, block_threads), block_threads, a);
    if (is_on(TN_SETTING_DETERMINISTIC) || (target->dtype != TN_FLOAT32 && target->dtype != TN_FLOAT64))
        return sort_and_add(call, a);
    return launch(call, target->dtype == TN_FLOAT32 ? add_atomically<float> : add_atomically<double>,
                  divide_up(a.count, block_threads), block_threads, a);
}

tn_status register_indexing() {
    return register_kernels({{"index_select", index_select}, {"_index_add_", index_add}});
}

} // namespace tensor_cuda
