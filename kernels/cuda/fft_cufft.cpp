/* cuFFT's plans, and the cache of them that each device has. */
#include "cuda/fft.h"

#include <cufftXt.h>
#include <list>
#include <mutex>
#include <tuple>

namespace tensor_cuda {
namespace {

/* Plans hold tables in device memory, which our allocator does not see. Their workspaces are the call's scratch. */
constexpr size_t most_plans = 64;

using Key = std::tuple<cudaDataType, cudaDataType, int, std::array<long long, max_fft_rank>, long long>;

struct Plan {
    Key key;
    cufftHandle handle;
    size_t workspace_bytes;
    bool captured; /* a graph may still read its tables, so it stays */
};

/* A plan remembers its stream and workspace, so the lock is held until its work has been queued. */
struct Cache {
    std::mutex lock;
    std::list<Plan> plans; /* the latest first */
};

Cache caches[max_devices];

bool succeeded(const tn_kernel_call *call, cufftResult result, const char *what) {
    if (result != CUFFT_SUCCESS)
        tn_kernel_fail(call, result == CUFFT_ALLOC_FAILED ? TN_ERROR_MEMORY : TN_ERROR_DEVICE, "cuFFT error %d in %s",
                       static_cast<int>(result), what);
    return result == CUFFT_SUCCESS;
}

Key key_of(const FftBatch &batch) {
    cudaDataType real = batch.is_double ? CUDA_R_64F : CUDA_R_32F, complex = batch.is_double ? CUDA_C_64F : CUDA_C_32F;
    return {batch.kind == FFT_FROM_REAL ? real : complex, batch.kind == FFT_TO_REAL ? real : complex, batch.rank,
            batch.lengths, batch.count};
}

bool make_plan(const tn_kernel_call *call, Plan &plan) {
    auto [input, output, rank, lengths, count] = plan.key;
    cudaDataType complex = input == CUDA_R_64F || input == CUDA_C_64F ? CUDA_C_64F : CUDA_C_32F;
    if (!succeeded(call, cufftCreate(&plan.handle), "cufftCreate"))
        return false;
    bool made = succeeded(call, cufftSetAutoAllocation(plan.handle, 0), "cufftSetAutoAllocation") &&
                succeeded(call,
                          cufftXtMakePlanMany(plan.handle, rank, lengths.data(), nullptr, 1, 1, input, nullptr, 1, 1,
                                              output, count, &plan.workspace_bytes, complex),
                          "cufftXtMakePlanMany");
    if (!made)
        cufftDestroy(plan.handle);
    return made;
}

/* Queued work on any stream may still need the plan that goes. */
bool make_room(const tn_kernel_call *call, std::list<Plan> &plans) {
    auto is_spare = [](const Plan &plan) { return !plan.captured; };
    if (static_cast<size_t>(std::count_if(plans.begin(), plans.end(), is_spare)) < most_plans)
        return true;
    if (check(cudaDeviceSynchronize(), call->op) != TN_OK)
        return false;
    /* Half go at once, so that the wait is rare. */
    size_t kept = 0;
    plans.remove_if([&](const Plan &plan) {
        bool goes = is_spare(plan) && ++kept > most_plans / 2;
        if (goes)
            cufftDestroy(plan.handle);
        return goes;
    });
    return true;
}

Plan *find_plan(const tn_kernel_call *call, std::list<Plan> &plans, const Key &key) {
    auto found = std::find_if(plans.begin(), plans.end(), [&](const Plan &plan) { return plan.key == key; });
    if (found != plans.end()) {
        plans.splice(plans.begin(), plans, found);
        return &plans.front();
    }
    if (call->capturing) {
        tn_kernel_fail(call, TN_ERROR_STATE, "cuFFT cannot plan during a capture; run this shape once before it");
        return nullptr;
    }
    std::list<Plan> made = {{key, 0, 0, false}};
    if (!make_room(call, plans) || !make_plan(call, made.front()))
        return nullptr;
    plans.splice(plans.begin(), made);
    return &plans.front();
}

} // namespace

bool run_cufft(const tn_kernel_call *call, const FftBatch &batch, void *to, void *from) {
    Cache &cache = caches[call->device.index];
    std::lock_guard<std::mutex> guard(cache.lock);
    Plan *plan = find_plan(call, cache.plans, key_of(batch));
    if (!plan)
        return false;
    plan->captured |= call->capturing;
    void *workspace = tn_kernel_scratch(call, std::max<size_t>(plan->workspace_bytes, 1));
    int direction = batch.kind == FFT_FORWARD || batch.kind == FFT_FROM_REAL ? CUFFT_FORWARD : CUFFT_INVERSE;
    return workspace && succeeded(call, cufftSetStream(plan->handle, stream_of(call)), "cufftSetStream") &&
           succeeded(call, cufftSetWorkArea(plan->handle, workspace), "cufftSetWorkArea") &&
           succeeded(call, cufftXtExec(plan->handle, from, to, direction), "cufftXtExec");
}

} // namespace tensor_cuda
