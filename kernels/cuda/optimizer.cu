/* Optimizer steps that update many parameters in one launch.

   The table of a batch of parameters travels among the kernel's arguments, so nothing is copied to the device first
   and a captured graph carries its own copy. Each block finds its parameter there, and each thread updates one pack. */
#include "cuda/element.cuh"
#include "cuda/families.h"

namespace tensor_cuda {

constexpr int batch_size = 48; /* keeps a table below the 4 KB that every driver takes */

/* Array 0 of an entry is the parameter, 1 is its gradient, and the rest are the optimizer's state, or NULL. */
template <class T, int ARRAYS>
struct Batch {
    int count;
    int first_blocks[batch_size + 1];
    struct {
        T *arrays[ARRAYS];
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

/* `update` changes the values of one element in all arrays. */
template <int WIDTH, class T, int ARRAYS, class Update>
static DEVICE void update_pack(T *const (&arrays)[ARRAYS], int64_t first, Update update) {
    Pack<T, WIDTH> packs[ARRAYS] = {};
#pragma unroll
    for (int k = 0; k < ARRAYS; k++)
        if (arrays[k])
            packs[k] = load_pack<WIDTH>(arrays[k] + first);
#pragma unroll
    for (int e = 0; e < WIDTH; e++) {
        Compute<T> values[ARRAYS];
#pragma unroll
        for (int k = 0; k < ARRAYS; k++)
            values[k] = widen(packs[k].at[e]);
        update(values);
#pragma unroll
        for (int k = 0; k < ARRAYS; k++)
            packs[k].at[e] = convert<T>(values[k]);
    }
#pragma unroll
    for (int k = 0; k < ARRAYS; k++)
        if (k != 1 && arrays[k])
            store_pack(arrays[k] + first, packs[k]);
}

template <class T, int ARRAYS, class Update>
static DEVICE void update_block(const Batch<T, ARRAYS> &batch, int number, Update update) {
    auto entry = batch.entries[number];
    int64_t block = static_cast<int>(blockIdx.x) - batch.first_blocks[number];
    int64_t first = (block * block_threads + threadIdx.x) * pack_width<T>, end = first + pack_width<T>;
    bool whole = end <= entry.numel;
#pragma unroll
    for (int k = 0; k < ARRAYS; k++)
        whole = whole && is_aligned(entry.arrays[k], pack_bytes);
    if (whole)
        return update_pack<pack_width<T>>(entry.arrays, first, update);
#pragma unroll 1
    for (int64_t i = first; i < end && i < entry.numel; i++)
        update_pack<1>(entry.arrays, i, update);
}

/* Calls `body` with each batch of the call's first ARRAYS lists, and the number of its first parameter. */
template <class T, int ARRAYS, class Body>
static tn_kernel_result each_batch(const tn_kernel_call *call, Body body) {
    const tn_array_list *parameters = call->args[0].list;
    int64_t reals = tn_dtype_is_complex(parameters->at[0].dtype) ? 2 : 1;
    for (int64_t first = 0; first < parameters->count; first += batch_size) {
        Batch<T, ARRAYS> batch = {};
        batch.count = static_cast<int>(std::min<int64_t>(parameters->count - first, batch_size));
        for (int i = 0; i < batch.count; i++) {
            auto &entry = batch.entries[i];
            entry.numel = parameters->at[first + i].numel * reals;
            for (int k = 0; k < ARRAYS; k++)
                if (call->args[k].list->count > 0)
                    entry.arrays[k] = data_of<T>(&call->args[k].list->at[first + i]);
            int64_t blocks = divide_up(entry.numel, pack_width<T> * block_threads);
            batch.first_blocks[i + 1] = batch.first_blocks[i] + static_cast<int>(blocks);
        }
        if (body(batch, first) != TN_KERNEL_DONE)
            return TN_KERNEL_FAILED;
    }
    return TN_KERNEL_DONE;
}

/* Calls `body` with a zero of the parameters' real type, if there are any. */
template <class Body>
static tn_kernel_result with_parameter_type(const tn_kernel_call *call, Body body) {
    if (call->args[0].list->count == 0)
        return TN_KERNEL_DONE;
    tn_dtype dtype = call->args[0].list->at[0].dtype;
    return with_real(dtype == TN_COMPLEX64 ? TN_FLOAT32 : dtype == TN_COMPLEX128 ? TN_FLOAT64 : dtype, body);
}

/* ---- SGD ---- */

template <class T>
using SgdConstants = typename Math<Compute<T>>::formula_sgd_constants;

template <class T>
static __global__ void __launch_bounds__(block_threads)
    sgd_update(EarlyStart start, const __grid_constant__ Batch<T, 3> batch, SgdConstants<T> constants,
               const double *lr) {
    await_predecessor(start);
    using C = Compute<T>;
    constants.lr = static_cast<C>(*lr);
    update_block(batch, batch.entry_of(static_cast<int>(blockIdx.x)),
                 [&](C *x) { x[0] = Math<C>::formula_sgd_update(constants, x[0], x[1], &x[2]); });
}

static tn_kernel_result sgd_step(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    return with_parameter_type(call, [&](auto zero) {
        using T = decltype(zero);
        using C = Compute<T>;
        SgdConstants<T> constants = {};
        constants.momentum = static_cast<C>(args[4].real);
        constants.dampening = static_cast<C>(args[5].real);
        constants.weight_decay = static_cast<C>(args[6].real);
        constants.nesterov = args[7].integer != 0;
        constants.sign = args[8].integer ? -1 : 1;
        constants.first_step = args[9].integer != 0;
        return each_batch<T, 3>(call, [&](const Batch<T, 3> &batch, int64_t) {
            return launch(call, sgd_update<T>, batch.first_blocks[batch.count], block_threads, batch, constants,
                          data_of<double>(args[3].array));
        });
    });
}

/* ---- AdamW ---- */

template <class T>
using AdamwConstants = typename Math<Compute<T>>::formula_adamw_constants;

struct AdamwSettings {
    int64_t *steps[batch_size];
    const double *lr;
    double beta1, beta2, eps, weight_decay;
    bool amsgrad, maximize;
};

/* One thread for each parameter. This is a launch of its own since no block may read a count that another changes. */
template <class C>
static __global__ void adamw_advance(EarlyStart start, AdamwConstants<C> *constants,
                                     const __grid_constant__ AdamwSettings s) {
    await_predecessor(start);
    int64_t step = ++*s.steps[threadIdx.x];
    constants[threadIdx.x] =
        Math<C>::formula_adamw_prepare(*s.lr, s.beta1, s.beta2, s.eps, s.weight_decay, s.amsgrad, s.maximize, step);
}

template <class T>
static __global__ void __launch_bounds__(block_threads)
    adamw_update(EarlyStart start, const __grid_constant__ Batch<T, 5> batch, const AdamwConstants<T> *all_constants) {
    await_predecessor(start);
    using C = Compute<T>;
    int number = batch.entry_of(static_cast<int>(blockIdx.x));
    AdamwConstants<T> constants = all_constants[number];
    update_block(batch, number,
                 [&](C *x) { x[0] = Math<C>::formula_adamw_update(constants, x[0], x[1], &x[2], &x[3], &x[4]); });
}

static AdamwSettings adamw_settings(const tn_kernel_arg *args, int64_t first, int count) {
    AdamwSettings settings = {};
    for (int i = 0; i < count; i++)
        settings.steps[i] = data_of<int64_t>(&args[5].list->at[first + i]);
    settings.lr = data_of<double>(args[6].array);
    settings.beta1 = args[7].real;
    settings.beta2 = args[8].real;
    settings.eps = args[9].real;
    settings.weight_decay = args[10].real;
    settings.amsgrad = args[11].integer != 0;
    settings.maximize = args[12].integer != 0;
    return settings;
}

static tn_kernel_result adamw_step(const tn_kernel_call *call) {
    return with_parameter_type(call, [&](auto zero) {
        using T = decltype(zero);
        auto *constants = scratch<AdamwConstants<T>>(call, batch_size);
        if (!constants)
            return TN_KERNEL_FAILED;
        return each_batch<T, 5>(call, [&](const Batch<T, 5> &batch, int64_t first) {
            AdamwSettings settings = adamw_settings(call->args, first, batch.count);
            if (launch(call, adamw_advance<Compute<T>>, 1, batch.count, constants, settings) != TN_KERNEL_DONE)
                return TN_KERNEL_FAILED;
            return launch(call, adamw_update<T>, batch.first_blocks[batch.count], block_threads, batch, constants);
        });
    });
}

tn_status register_optimizers() {
    return register_kernels({{"_sgd_step_", sgd_step}, {"_adamw_step_", adamw_step}});
}

} // namespace tensor_cuda
