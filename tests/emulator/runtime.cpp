/* The two devices, errors, the lock, and what tests can ask. */
#include <emulator/emulator.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

using namespace emulator;

namespace {

/* So few that a small tensor already fills the device, and kernels must loop over their grid. */
constexpr int MULTIPROCESSORS = 2;

std::mutex mutex;
int64_t counters[EMULATOR_COUNTERS];
bool peer_access[DEVICES][DEVICES];
thread_local int selected_device;
thread_local cudaError_t last_error;

bool is_missing(const char *part) {
    const char *missing = getenv("TN_EMULATOR_MISSING");
    return missing && !strcmp(missing, part);
}

cudaError_t check_device(int device) {
    return device >= 0 && device < DEVICES ? cudaSuccess : fail(cudaErrorInvalidDevice);
}

struct ErrorText {
    cudaError_t error;
    const char *name, *meaning;
};

#define NAMED(error) error, #error
constexpr ErrorText ERROR_TEXTS[] = {
    {NAMED(cudaSuccess), "no error"},
    {NAMED(cudaErrorInvalidValue), "an argument is not valid"},
    {NAMED(cudaErrorMemoryAllocation), "out of memory"},
    {NAMED(cudaErrorInvalidConfiguration), "the launch exceeds a limit"},
    {NAMED(cudaErrorInsufficientDriver), "the driver is missing or too old"},
    {NAMED(cudaErrorNoDevice), "no device was found"},
    {NAMED(cudaErrorInvalidDevice), "no device has this index"},
    {NAMED(cudaErrorInvalidResourceHandle), "the stream or event cannot be used here"},
    {NAMED(cudaErrorIllegalState), "the stream is not in the state that this needs"},
    {NAMED(cudaErrorNotReady), "the work is not done"},
    {NAMED(cudaErrorPeerAccessAlreadyEnabled), "peer access is already on"},
    {NAMED(cudaErrorStreamCaptureUnsupported), "this is not allowed during a capture"},
    {NAMED(cudaErrorStreamCaptureInvalidated), "an earlier error spoiled the capture"},
    {NAMED(cudaErrorStreamCaptureMerge), "this would merge two captures"},
    {NAMED(cudaErrorStreamCaptureUnmatched), "the capture began on another stream"},
    {NAMED(cudaErrorStreamCaptureUnjoined), "the capture has unjoined work"},
    {NAMED(cudaErrorStreamCaptureIsolation), "a capture cannot wait for work outside it"},
    {NAMED(cudaErrorCapturedEvent), "the event was last recorded in a capture"},
    {NAMED(cudaErrorStreamCaptureWrongThread), "the capture began on another thread"},
};

const ErrorText &text_of(cudaError_t error) {
    for (const ErrorText &text : ERROR_TEXTS)
        if (text.error == error)
            return text;
    static constexpr ErrorText unknown = {NAMED(cudaErrorUnknown), "an unknown error"};
    return unknown;
}

} // namespace

Lock::Lock() {
    mutex.lock();
}

Lock::~Lock() {
    mutex.unlock();
}

void emulator::pause_unlocked() {
    mutex.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    mutex.lock();
}

void emulator::fault(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("CUDA emulator: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    abort();
}

cudaError_t emulator::fail(cudaError_t error) {
    return last_error = error;
}

int emulator::current_device() {
    return selected_device;
}

void emulator::count(emulator_counter counter) {
    counters[counter]++;
}

int64_t tn_emulator_count(emulator_counter counter) {
    Lock lock;
    return counters[counter];
}

cudaError_t cudaGetLastError() {
    return std::exchange(last_error, cudaSuccess);
}

const char *cudaGetErrorName(cudaError_t error) {
    return text_of(error).name;
}

const char *cudaGetErrorString(cudaError_t error) {
    return text_of(error).meaning;
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = is_missing("driver") ? 0 : CUDART_VERSION;
    return cudaSuccess;
}

/* As in CUDA, a failure leaves the count unwritten. */
cudaError_t cudaGetDeviceCount(int *device_count) {
    if (is_missing("driver"))
        return fail(cudaErrorInsufficientDriver);
    if (is_missing("gpu"))
        return fail(cudaErrorNoDevice);
    *device_count = DEVICES;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    *device = selected_device;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    if (cudaError_t error = check_device(device))
        return error;
    selected_device = device;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
    if (cudaError_t error = check_device(device))
        return error;
    *properties = {};
    snprintf(properties->name, sizeof properties->name, "CUDA emulator, device %d", device);
    properties->totalGlobalMem = DEVICE_BYTES;
    properties->major = 9;
    properties->multiProcessorCount = MULTIPROCESSORS;
    properties->warpSize = warpSize;
    properties->maxThreadsPerBlock = 1024;
    properties->maxThreadsPerMultiProcessor = 2048;
    properties->sharedMemPerBlock = 48 << 10;
    return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int *can_access, int device, int peer) {
    if (check_device(device) || check_device(peer))
        return cudaErrorInvalidDevice;
    *can_access = device != peer;
    return cudaSuccess;
}

/* This changes nothing for kernels, which the library must keep to their own device. */
cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
    Lock lock;
    if (flags)
        return fail(cudaErrorInvalidValue);
    if (check_device(peer) || peer == selected_device)
        return fail(cudaErrorInvalidDevice);
    bool enabled = std::exchange(peer_access[selected_device][peer], true);
    return enabled ? fail(cudaErrorPeerAccessAlreadyEnabled) : cudaSuccess;
}
