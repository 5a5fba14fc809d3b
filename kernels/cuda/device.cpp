/* Finds the GPUs, makes one current, and turns the runtime's errors and the kernels' flags into the library's. */
#include "cuda/device.h"

#include <atomic>
#include <cinttypes>
#include <cstring>
#include <deque>
#include <mutex>
#include <new>
#include <pthread.h>
#include <string>

namespace tensor_cuda {
namespace {

struct Device {
    char name[sizeof(cudaDeviceProp::name)];
    int multiprocessors;
    std::mutex flag_lock;
    std::atomic<BadIndex *> flag;
};

Device devices[max_devices];
int device_count;
bool forked;

tn_status explain_missing_gpu(cudaError_t error) {
    dismiss(error);
    int driver = 0;
    dismiss(cudaDriverGetVersion(&driver));
    if (error == cudaSuccess || error == cudaErrorNoDevice)
        return tn_error_set(TN_ERROR_DEVICE, "the NVIDIA driver is installed, but it finds no GPU");
    if (error == cudaErrorStubLibrary || driver == 0)
        return tn_error_set(TN_ERROR_DEVICE, "no NVIDIA driver is installed");
    if (error == cudaErrorInsufficientDriver)
        return tn_error_set(TN_ERROR_DEVICE, "the NVIDIA driver serves CUDA %d.%d, but the plug-in needs CUDA %d",
                            driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    return tn_error_set(TN_ERROR_DEVICE, "the NVIDIA driver did not start: %s", cudaGetErrorString(error));
}

/* A new thread reports device 0 but has no context, which cuBLASLt and cuDNN need and cudaSetDevice gives it.
   After that the program may change the current device behind our back, so it is asked for each time. */
cudaError_t make_current(int device) {
    static thread_local bool has_context;
    if (!has_context) {
        cudaError_t error = cudaSetDevice(device);
        has_context = error == cudaSuccess;
        return error;
    }
    if (device_count == 1)
        return cudaSuccess;
    int current = -1;
    cudaError_t error = cudaGetDevice(&current);
    return error == cudaSuccess && current != device ? cudaSetDevice(device) : error;
}

tn_status status_of(cudaError_t error) {
    if (error == cudaErrorMemoryAllocation)
        return TN_ERROR_MEMORY;
    bool about_capture = error >= cudaErrorStreamCaptureUnsupported && error <= cudaErrorStreamCaptureWrongThread;
    return about_capture ? TN_ERROR_STATE : TN_ERROR_DEVICE;
}

std::mutex indexed_names_lock;
std::deque<std::string> indexed_names = {"cross_entropy"}; /* by IndexedOp; they never move */

const char *name_of(IndexedOp op) {
    std::lock_guard<std::mutex> guard(indexed_names_lock);
    return indexed_names[static_cast<size_t>(op)].c_str();
}

/* Every kernel is reached through this, so no exception crosses into C. */
tn_kernel_result run_on_device(const tn_kernel_call *call) {
    if (enter_device(call->device.index) != TN_OK)
        return TN_KERNEL_FAILED;
    try {
        return reinterpret_cast<tn_kernel>(const_cast<void *>(call->data))(call);
    } catch (const std::bad_alloc &) {
        return tn_kernel_fail(call, TN_ERROR_MEMORY, "out of host memory");
    }
}

} // namespace

tn_status open_devices(int *count) {
    int found = 0;
    cudaError_t error = cudaGetDeviceCount(&found);
    if (error != cudaSuccess || found == 0)
        return explain_missing_gpu(error);
    device_count = std::min(found, max_devices);
    for (int device = 0; device < device_count; device++) {
        cudaDeviceProp properties;
        if (tn_status status = check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties"))
            return status;
        memcpy(devices[device].name, properties.name, sizeof properties.name);
        devices[device].multiprocessors = properties.multiProcessorCount;
    }
    if (pthread_atfork(nullptr, nullptr, [] { forked = true; }) != 0)
        return tn_error_set(TN_ERROR_MEMORY, "out of host memory");
    *count = device_count;
    return TN_OK;
}

const char *device_name(int device) {
    return devices[device].name;
}

int multiprocessor_count(int device) {
    return devices[device].multiprocessors;
}

tn_status enter_device(int device) {
    if (forked)
        return tn_error_set(TN_ERROR_DEVICE, "cuda:%d cannot be used in a child that was forked after CUDA had started",
                            device);
    return check(make_current(device), "cudaSetDevice");
}

bool try_enter_device(int device) {
    if (forked)
        return false;
    cudaError_t error = make_current(device);
    dismiss(error);
    return error == cudaSuccess;
}

tn_status check(cudaError_t error, const char *what) {
    if (error == cudaSuccess)
        return TN_OK;
    dismiss(error);
    tn_error_set(status_of(error), "%s: CUDA error %d: %s", what, static_cast<int>(error), cudaGetErrorString(error));
    return status_of(error);
}

void dismiss(cudaError_t error) {
    if (error != cudaSuccess)
        cudaGetLastError();
}

/* The flag is made on first use, so that a device that is never used gets no context. */
BadIndex *bad_index_flag(int device) {
    Device &state = devices[device];
    if (BadIndex *flag = state.flag.load(std::memory_order_acquire))
        return flag;
    std::lock_guard<std::mutex> guard(state.flag_lock);
    if (!state.flag.load()) {
        void *memory = nullptr;
        if (check(cudaHostAlloc(&memory, sizeof(BadIndex), cudaHostAllocPortable | cudaHostAllocMapped),
                  "cudaHostAlloc") != TN_OK)
            return nullptr;
        state.flag.store(new (memory) BadIndex{});
    }
    return state.flag.load();
}

IndexedOp indexed_op(const char *name) {
    std::lock_guard<std::mutex> guard(indexed_names_lock);
    auto found = std::find(indexed_names.begin(), indexed_names.end(), name);
    if (found == indexed_names.end())
        found = indexed_names.emplace(found, name);
    return static_cast<IndexedOp>(found - indexed_names.begin());
}

tn_status report_bad_index(int device) {
    Device &state = devices[device];
    BadIndex *flag = state.flag.load(std::memory_order_acquire);
    if (!flag)
        return TN_OK;
    std::unique_lock<std::mutex> guard(state.flag_lock);
    if (__atomic_load_n(&flag->state, __ATOMIC_ACQUIRE) != BadIndex::written)
        return TN_OK;
    BadIndex seen = *flag;
    __atomic_store_n(&flag->state, BadIndex::none, __ATOMIC_RELEASE);
    guard.unlock();
    if (seen.size < 0) /* from flag_problem */
        return tn_error_set(TN_ERROR_ARGUMENT, "%s, found on cuda:%d", name_of(seen.op), device);
    tn_error_set(TN_ERROR_INDEX, "%s: index %" PRId64 " is out of range for size %" PRId64 ", found on cuda:%d",
                 name_of(seen.op), seen.index, seen.size, device);
    return TN_ERROR_INDEX;
}

tn_status register_kernels(std::initializer_list<NamedKernel> kernels) {
    for (const NamedKernel &named : kernels) {
        const void *kernel = reinterpret_cast<const void *>(named.kernel);
        if (tn_status status = tn_register_kernel(named.op, TN_DEVICE_CUDA, run_on_device, kernel))
            return status;
    }
    return TN_OK;
}

} // namespace tensor_cuda
