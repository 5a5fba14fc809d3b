/* The plug-in's entry point and its table of services: memory, copies, streams, events, graphs and ranges. */
#include "cuda/families.h"

#include <cstring>
#include <mutex>
#include <nvtx3/nvToolsExt.h>

namespace tensor_cuda {

#define FAMILY(function) tn_status function();
#include "cuda/family_list.h"
#undef FAMILY

static tn_status (*const families[])() = {
#define FAMILY(function) function,
#include "cuda/family_list.h"
#undef FAMILY
};
namespace {

cudaStream_t as_stream(void *stream) {
    return static_cast<cudaStream_t>(stream);
}

cudaEvent_t as_event(void *event) {
    return static_cast<cudaEvent_t>(event);
}

/* Makes a runtime call with the device current, and records its failure. */
template <class Call>
tn_status on_device(int device, const char *what, Call call) {
    tn_status status = enter_device(device);
    return status != TN_OK ? status : check(call(), what);
}

/* Clean-up can come after the runtime has begun to unload, or in a forked child, and then has nothing to do. */
template <class Call>
void clean_up(int device, Call call) {
    if (try_enter_device(device))
        dismiss(call());
}

/* ---- Memory ---- */

template <class Call>
tn_status allocate_with(int device, const char *what, Call call) {
    if (tn_status status = enter_device(device))
        return status;
    cudaError_t error = call();
    if (error != cudaErrorMemoryAllocation)
        return check(error, what);
    dismiss(error);
    return TN_ERROR_MEMORY;
}

tn_status memory_info(int device, size_t *free_bytes, size_t *total_bytes) {
    return on_device(device, "cudaMemGetInfo", [&] { return cudaMemGetInfo(free_bytes, total_bytes); });
}

tn_status allocate(int device, size_t bytes, void **memory) {
    return allocate_with(device, "cudaMalloc", [&] { return cudaMalloc(memory, bytes); });
}

void release(int device, void *memory, size_t) {
    clean_up(device, [&] { return cudaFree(memory); });
}

tn_status allocate_pinned(int device, size_t bytes, void **memory) {
    return allocate_with(device, "cudaHostAlloc", [&] { return cudaHostAlloc(memory, bytes, cudaHostAllocPortable); });
}

void release_pinned(int device, void *memory, size_t) {
    clean_up(device, [&] { return cudaFreeHost(memory); });
}

/* Opens the direct path from the current device to a peer, if there is one. Without it a copy goes through the host,
   so a refusal is no error. */
void open_path(int device, int peer) {
    static std::once_flag tried[max_devices][max_devices];
    std::call_once(tried[device][peer], [&] {
        int possible = 0;
        dismiss(cudaDeviceCanAccessPeer(&possible, device, peer));
        if (possible)
            dismiss(cudaDeviceEnablePeerAccess(peer, 0));
    });
}

tn_status copy(int device, void *stream, void *to, tn_device to_device, const void *from, tn_device from_device,
               size_t bytes) {
    bool to_gpu = to_device.type == TN_DEVICE_CUDA, from_gpu = from_device.type == TN_DEVICE_CUDA;
    if (to_gpu && from_gpu && to_device.index != from_device.index)
        return on_device(device, "cudaMemcpyPeerAsync", [&] {
            open_path(device, device == to_device.index ? from_device.index : to_device.index);
            return cudaMemcpyPeerAsync(to, to_device.index, from, from_device.index, bytes, as_stream(stream));
        });
    cudaMemcpyKind kind = !to_gpu    ? cudaMemcpyDeviceToHost
                          : from_gpu ? cudaMemcpyDeviceToDevice
                                     : cudaMemcpyHostToDevice;
    return on_device(device, "cudaMemcpyAsync",
                     [&] { return cudaMemcpyAsync(to, from, bytes, kind, as_stream(stream)); });
}

/* ---- Streams and events ---- */

/* A query answers "not yet" with an error code. */
cudaError_t read_answer(cudaError_t answer, bool *done) {
    *done = answer == cudaSuccess;
    if (answer != cudaErrorNotReady)
        return answer;
    dismiss(answer);
    return cudaSuccess;
}

template <class Call>
tn_status wait_with(int device, const char *what, Call call) {
    tn_status status = on_device(device, what, call);
    return status != TN_OK ? status : report_bad_index(device);
}

/* The runtime clamps the priority to the device's range. */
tn_status stream_create(int device, int priority, void **stream) {
    cudaStream_t made = nullptr;
    tn_status status = on_device(device, "cudaStreamCreateWithPriority",
                                 [&] { return cudaStreamCreateWithPriority(&made, cudaStreamNonBlocking, priority); });
    *stream = made;
    return status;
}

tn_status stream_query(int device, void *stream, bool *done) {
    return on_device(device, "cudaStreamQuery", [&] { return read_answer(cudaStreamQuery(as_stream(stream)), done); });
}

tn_status stream_wait_event(int device, void *stream, void *event) {
    return on_device(device, "cudaStreamWaitEvent",
                     [&] { return cudaStreamWaitEvent(as_stream(stream), as_event(event), cudaEventWaitDefault); });
}

tn_status stream_synchronize(int device, void *stream) {
    return wait_with(device, "cudaStreamSynchronize", [&] { return cudaStreamSynchronize(as_stream(stream)); });
}

tn_status device_synchronize(int device) {
    return wait_with(device, "cudaDeviceSynchronize", cudaDeviceSynchronize);
}

tn_status event_synchronize(int device, void *event) {
    return wait_with(device, "cudaEventSynchronize", [&] { return cudaEventSynchronize(as_event(event)); });
}

tn_status event_create(int device, bool timing, void **event) {
    cudaEvent_t made = nullptr;
    unsigned flags = timing ? cudaEventDefault : cudaEventDisableTiming;
    tn_status status = on_device(device, "cudaEventCreate", [&] { return cudaEventCreateWithFlags(&made, flags); });
    *event = made;
    return status;
}

void event_destroy(int device, void *event) {
    clean_up(device, [&] { return cudaEventDestroy(as_event(event)); });
}

tn_status event_record(int device, void *event, void *stream) {
    return on_device(device, "cudaEventRecord", [&] { return cudaEventRecord(as_event(event), as_stream(stream)); });
}

tn_status event_query(int device, void *event, bool *done) {
    return on_device(device, "cudaEventQuery", [&] { return read_answer(cudaEventQuery(as_event(event)), done); });
}

tn_status event_elapsed(int device, void *start, void *end, double *milliseconds) {
    float elapsed = 0;
    tn_status status = on_device(device, "cudaEventElapsedTime",
                                 [&] { return cudaEventElapsedTime(&elapsed, as_event(start), as_event(end)); });
    *milliseconds = elapsed;
    return status;
}

/* ---- Graphs ---- */

/* The relaxed mode lets any thread allocate, and create a vendor library's handle, while the capture is open. */
tn_status capture_begin(int device, void *stream) {
    return on_device(device, "cudaStreamBeginCapture",
                     [&] { return cudaStreamBeginCapture(as_stream(stream), cudaStreamCaptureModeRelaxed); });
}

tn_status capture_end(int device, void *stream, void **graph) {
    cudaGraph_t recorded = nullptr;
    cudaGraphExec_t executable = nullptr;
    tn_status status =
        on_device(device, "cudaStreamEndCapture", [&] { return cudaStreamEndCapture(as_stream(stream), &recorded); });
    if (status == TN_OK) {
        status = check(cudaGraphInstantiate(&executable, recorded, 0), "cudaGraphInstantiate");
        dismiss(cudaGraphDestroy(recorded));
    }
    *graph = executable;
    return status;
}

tn_status graph_launch(int device, void *graph, void *stream) {
    return on_device(device, "cudaGraphLaunch",
                     [&] { return cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), as_stream(stream)); });
}

void graph_destroy(int device, void *graph) {
    clean_up(device, [&] { return cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(graph)); });
}

/* ---- Ranges. They do nothing unless a tool such as Nsight Systems has attached itself. ---- */

void range_push(const char *name) {
    nvtxRangePushA(name);
}

void range_pop() {
    nvtxRangePop();
}

tn_backend services() {
    tn_backend table = {};
    table.device_name = device_name;
    table.memory_info = memory_info;
    table.allocate = allocate;
    table.release = release;
#ifdef TN_CUDA_EMULATOR
    table.annotate = emulator::annotate;
#endif
    table.allocate_pinned = allocate_pinned;
    table.release_pinned = release_pinned;
    table.copy = copy;
    table.stream_create = stream_create;
    table.stream_query = stream_query;
    table.stream_wait_event = stream_wait_event;
    table.stream_synchronize = stream_synchronize;
    table.device_synchronize = device_synchronize;
    table.event_synchronize = event_synchronize;
    table.event_create = event_create;
    table.event_destroy = event_destroy;
    table.event_record = event_record;
    table.event_query = event_query;
    table.event_elapsed = event_elapsed;
    table.capture_begin = capture_begin;
    table.capture_end = capture_end;
    table.graph_launch = graph_launch;
    table.graph_destroy = graph_destroy;
    table.range_push = range_push;
    table.range_pop = range_pop;
    return table;
}

} // namespace
} // namespace tensor_cuda

tn_status tn_backend_open(tn_backend *backend) {
    using namespace tensor_cuda;
    int count = 0;
    if (tn_status status = open_devices(&count))
        return status;
    for (auto register_family : families)
        if (tn_status status = register_family())
            return status;
    tn_backend table = services();
    table.size = backend->size;
    table.device_count = count;
    memcpy(backend, &table, std::min(table.size, sizeof table));
    return TN_OK;
}
