/* Embeddings and their bags. A thread reduces one column of one bag, so a warp reads along each row. */
#include "cuda/families.h"
#include "cuda/index.cuh"
#include "math/bags.h"

namespace tensor_cuda {

static tn_kernel_result embedding(const tn_kernel_call *call) {
    const tn_array *weight = call->args[0].array, *indices = call->args[1].array;
    int64_t shape[] = {indices->numel, weight->shape[1]}, strides[] = {weight->shape[1], 1};
    tn_array rows = call->results[0];
    rows.ndim = 2;
    rows.shape = shape;
    rows.strides = strides;
    return select_slices(call, 0, indices, &rows);
}

struct Bags {
    const int64_t *indices, *offsets;
    int64_t *sizes, *chosen;
    int64_t bags, index_count, offset_count, row_stride, column_stride, mode, padding;
    Divider columns;
    bool has_columns;
    Bounds rows;

    /* A bad offset is flagged as an index into those that it could have been, and leaves its bag empty. */
    DEVICE void find(int64_t bag, int64_t &begin, int64_t &end) const {
        begin = offsets[bag];
        end = bag + 1 < offset_count ? offsets[bag + 1] : index_count;
        if (!check_index(end, index_count + 1, rows.flag, rows.op) ||
            !check_index(begin, bag > 0 ? end + 1 : 1, rows.flag, rows.op))
            begin = end = 0;
    }

    DEVICE bool counts(int64_t index) const {
        return (index != padding || padding == TN_NONE) && rows.accepts(index);
    }
};

template <class T>
static __global__ void __launch_bounds__(block_threads)
    reduce_columns(T *result, const T *weight, const Compute<T> *scales, const Bags b) {
    using C = Compute<T>;
    int64_t bag = global_thread(), column = b.columns.peel(bag), begin, end, size = 0, chosen = 0;
    if (bag >= b.bags)
        return;
    b.find(bag, begin, end);
    C value = 0;
    double blocks = 0;
    for (int64_t i = begin; i < end; i++) {
        int64_t index = b.indices[i];
        if (!b.counts(index))
            continue;
        C term = b.has_columns ? widen(weight[index * b.row_stride + column * b.column_stride]) : 0;
        size++;
        if (b.mode != BAG_MAX) {
            value += scales ? scales[i] * term : term;
            if (size % BAG_BLOCK == 0) {
                blocks += value;
                value = 0;
            }
        } else if (size == 1 || (!isnan(value) && !(term <= value))) {
            value = term;
            chosen = index;
        }
    }
    if (b.mode != BAG_MAX && size >= BAG_BLOCK)
        value = static_cast<C>(blocks + value);
    if (column == 0)
        b.sizes[bag] = size;
    if (b.has_columns)
        result[global_thread()] = convert<T>(b.mode == BAG_MEAN && size > 0 ? value / static_cast<C>(size) : value);
    if (b.has_columns && b.mode == BAG_MAX)
        b.chosen[global_thread()] = chosen;
}

static tn_kernel_result reduce_bags(const tn_kernel_call *call) {
    const tn_array *weight = call->args[0].array, *indices = call->args[1].array, *offsets = call->args[2].array;
    Bags b = {};
    b.indices = data_of<int64_t>(indices);
    b.offsets = data_of<int64_t>(offsets);
    b.sizes = data_of<int64_t>(&call->results[1]);
    b.chosen = data_of<int64_t>(&call->results[2]);
    b.bags = call->results[1].numel;
    b.index_count = indices->numel;
    b.offset_count = offsets->numel;
    b.row_stride = weight->strides[0];
    b.column_stride = weight->strides[1];
    b.mode = call->args[3].integer;
    b.padding = call->args[6].integer;
    b.columns = divider(weight->shape[1]);
    b.has_columns = weight->shape[1] > 0;
    set_bounds(b.rows, call, call->op, weight->shape[0]);
    if (!b.rows.flag)
        return TN_KERNEL_FAILED;
    return with_real(weight->dtype, [&](auto zero) {
        using T = decltype(zero);
        return launch(call, reduce_columns<T>, divide_up(b.bags * b.columns.divisor, block_threads), block_threads,
                      data_of<T>(&call->results[0]), data_of<T>(weight), data_of<Compute<T>>(call->args[4].array), b);
    });
}

tn_status register_embedding() {
    return register_kernels({{"embedding", embedding}, {"_embedding_bag.reduce", reduce_bags}});
}

} // namespace tensor_cuda
