/* The gradient scaler's kernels. */
#include "cuda/batch.cuh"
#include "cuda/families.h"
#include "math/loss_scaling.h"

namespace tensor_cuda {

/* Every thread that writes the flag writes the same value, so none needs an atomic. */
template <class T>
static __global__ void __launch_bounds__(block_threads)
    unscale_elements(EarlyStart start, const __grid_constant__ Batch<T> batch, float *found_inf, const float *inverse) {
    await_predecessor(start);
    Compute<T> factor = *inverse;
    bool finite = true;
    update_block<1>(batch, batch.entry_of(static_cast<int>(blockIdx.x)), [&](Compute<T> *grad) {
        finite = finite && isfinite(*grad);
        *grad *= factor;
    });
    if (!finite)
        *found_inf = 1;
}

static tn_kernel_result unscale(const tn_kernel_call *call) {
    auto *found_inf = static_cast<float *>(call->args[1].array->data);
    const auto *inverse = static_cast<const float *>(call->args[2].array->data);
    return with_batch_element(call, [&](auto zero) {
        using T = decltype(zero);
        for (int64_t first = 0; first < call->args[0].list->count; first += batch_size) {
            Batch<T> batch = batch_from<T>(call, 1, first);
            if (launch(call, unscale_elements<T>, batch.first_blocks[batch.count], block_threads, batch, found_inf,
                       inverse) != TN_KERNEL_DONE)
                return TN_KERNEL_FAILED;
        }
        return TN_KERNEL_DONE;
    });
}

static __global__ void apply_scale_update(EarlyStart start, scale_update update) {
    await_predecessor(start);
    update_scale(update);
}

static tn_kernel_result move_scale(const tn_kernel_call *call) {
    return launch(call, apply_scale_update, 1, 1, scale_update_from(call->args));
}

tn_status register_loss_scaling() {
    return register_kernels(
        {{"_amp_foreach_non_finite_check_and_unscale_", unscale}, {"_amp_update_scale_", move_scale}});
}

} // namespace tensor_cuda
