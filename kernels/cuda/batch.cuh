/* Updating many dense arrays in one launch.

   The table of a batch of arrays travels among the kernel's arguments, so nothing is copied to the device first and a
   captured graph carries its own copy. Each block finds its array there, and each thread updates one pack. */
#ifndef KERNELS_CUDA_BATCH_CUH
#define KERNELS_CUDA_BATCH_CUH

#include "cuda/element.cuh"
#include "math/optimizer.h"

namespace tensor_cuda {

constexpr int batch_size = 48; /* keeps a table below the 4 KB that every driver takes */

/* Array 0 of an entry is the one to update. For an optimizer, 1 is its gradient, which is only read, and the rest are
   its state, or NULL. */
template <class T>
struct Batch {
    int count;
    int first_blocks[batch_size + 1];
    struct {
        T *arrays[OPTIMIZER_ARRAYS];
        int64_t numel;
    } entries[batch_size];

    DEVICE int entry_of(int block) const {
        int low = 0;
        for (int high = count - 1; low < high;) {
            int middle = (low + high + 1) / 2;
            if (first_blocks[middle] <= block)
                low = middle;
            else
                high = middle - 1;
        }
        return low;
    }
};

/* `update` changes the values of one element in the first USED arrays. */
template <int WIDTH, int USED, class T, class Update>
static DEVICE void update_pack(T *const (&arrays)[OPTIMIZER_ARRAYS], int64_t first, Update update) {
    Pack<T, WIDTH> packs[USED] = {};
#pragma unroll
    for (int k = 0; k < USED; k++)
        if (arrays[k])
            packs[k] = load_pack<WIDTH>(arrays[k] + first);
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
        Compute<T> values[OPTIMIZER_ARRAYS] = {};
#pragma unroll
        for (int k = 0; k < USED; k++)
            values[k] = widen(packs[k].at[e]);
        update(values);
#pragma unroll
        for (int k = 0; k < USED; k++)
            packs[k].at[e] = convert<T>(values[k]);
    }
#pragma unroll
    for (int k = 0; k < USED; k++)
        if (k != OPTIMIZER_GRADS && arrays[k])
            store_pack(arrays[k] + first, packs[k]);
}

template <int USED, class T, class Update>
static DEVICE void update_block(const Batch<T> &batch, int number, Update update) {
    auto entry = batch.entries[number];
    int64_t block = static_cast<int>(blockIdx.x) - batch.first_blocks[number];
    int64_t first = (block * block_threads + threadIdx.x) * pack_width<T>, end = first + pack_width<T>;
    bool whole = end <= entry.numel;
#pragma unroll
    for (int k = 0; k < USED; k++)
        whole = whole && is_aligned(entry.arrays[k], pack_bytes);
    if (whole)
        return update_pack<pack_width<T>, USED>(entry.arrays, first, update);
#pragma unroll 1
    for (int64_t i = first; i < end && i < entry.numel; i++)
        update_pack<1, USED>(entry.arrays, i, update);
}

/* The items from `first` on of the call's first `lists` arguments. A complex element counts as two of T. */
template <class T>
static Batch<T> batch_from(const tn_kernel_call *call, int lists, int64_t first) {
    const tn_array_list *items = call->args[0].list;
    int64_t reals = tn_dtype_is_complex(call->dtype) ? 2 : 1;
    Batch<T> batch = {};
    batch.count = static_cast<int>(std::min<int64_t>(items->count - first, batch_size));
    for (int i = 0; i < batch.count; i++) {
        auto &entry = batch.entries[i];
        entry.numel = items->at[first + i].numel * reals;
        for (int k = 0; k < lists; k++)
            entry.arrays[k] = static_cast<T *>(optimizer_item(call, k, first + i));
        int64_t blocks = divide_up(entry.numel, pack_width<T> * block_threads);
        batch.first_blocks[i + 1] = batch.first_blocks[i] + static_cast<int>(blocks);
    }
    return batch;
}

/* Calls `body` with a zero of the type that the call's batches hold. */
template <class Body>
static tn_kernel_result with_batch_element(const tn_kernel_call *call, Body body) {
    tn_dtype dtype = call->dtype;
    return with_real(dtype == TN_COMPLEX64 ? TN_FLOAT32 : dtype == TN_COMPLEX128 ? TN_FLOAT64 : dtype, body);
}

} // namespace tensor_cuda

#endif
