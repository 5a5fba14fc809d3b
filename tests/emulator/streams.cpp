/* Streams and events. Work stays queued until a wait needs it, so whatever lacks a wait runs in the wrong order. */
#include <emulator/streams.h>

#include <algorithm>
#include <chrono>

using namespace emulator;
using Clock = std::chrono::steady_clock;

struct CUevent_st {
    int device;
    bool timing;
    /* These describe the last time that it was recorded. */
    cudaStream_t stream = nullptr;
    uint64_t position = 0;
    int polls = 0;
    std::shared_ptr<Clock::time_point> time = nullptr;
    CapturePoint point = {};
};

namespace {

/* Like a real one, a stream holds only so much, and unfinished work does get done while the host polls for it. */
constexpr size_t QUEUE_CAPACITY = 2048;
constexpr int POLLS_UNTIL_DONE = 32;
constexpr int HIGHEST_PRIORITY = -5;

std::vector<cudaStream_t> &streams = *new std::vector<cudaStream_t>;

/* Runs work up to the position, or else as far as it can without waiting. */
bool advance(cudaStream_t stream, uint64_t position) {
    while (stream->finished < position) {
        const Work &work = stream->queue.front();
        if (work.ready && !work.ready())
            return false;
        execute(work);
        stream->queue.pop_front();
        stream->finished++;
    }
    return true;
}

/* If the work waits for another process, that one may in turn be waiting for what other streams here hold. */
bool try_finish(cudaStream_t stream, uint64_t position) {
    if (advance(stream, position))
        return true;
    for (cudaStream_t other : streams)
        advance(other, other->awaited_by_peers);
    return false;
}

void finish(cudaStream_t stream, uint64_t position) {
    while (!try_finish(stream, position))
        pause_unlocked();
}

bool is_finished(cudaStream_t stream, uint64_t position) {
    return !stream || stream->finished >= position;
}

cudaError_t poll(cudaStream_t stream, uint64_t position, int &polls) {
    if (is_finished(stream, position))
        return cudaSuccess;
    if (++polls < POLLS_UNTIL_DONE || !try_finish(stream, position))
        return fail(cudaErrorNotReady);
    polls = 0;
    return cudaSuccess;
}

/* Whether the host may wait for, or ask about, a stream or an event at this point. */
cudaError_t check_observable(const CapturePoint &point, cudaError_t if_captured) {
    return point.capture ? spoil(*point.capture, if_captured) : check_unsafe_call();
}

} // namespace

int emulator::device_of(cudaStream_t stream, const char *caller) {
    REQUIRE(stream && stream != cudaStreamLegacy && stream != cudaStreamPerThread, "%s uses a default stream", caller);
    REQUIRE(std::count(streams.begin(), streams.end(), stream), "%s uses a stream that does not exist", caller);
    return stream->device;
}

bool emulator::is_capturing(cudaStream_t stream) {
    return stream->point.capture != nullptr;
}

cudaError_t emulator::enqueue(cudaStream_t stream, Work work) {
    if (is_capturing(stream))
        return capture_work(stream->point, std::move(work));
    if (stream->queue.size() == QUEUE_CAPACITY)
        finish(stream, stream->finished + 1);
    stream->queued++;
    if (work.awaits_peer)
        stream->awaited_by_peers = stream->queued;
    stream->queue.push_back(std::move(work));
    return cudaSuccess;
}

void emulator::finish_stream(cudaStream_t stream) {
    finish(stream, stream->queued);
}

/* The newest stream goes first, since it is the likeliest to lack a wait for an older one. */
void emulator::finish_device(int device) {
    for (auto stream = streams.rbegin(); stream != streams.rend(); ++stream)
        if ((*stream)->device == device)
            finish_stream(*stream);
}

cudaError_t cudaDeviceSynchronize() {
    Lock lock;
    for (cudaStream_t stream : streams)
        if (stream->device == current_device() && is_capturing(stream))
            return spoil(*stream->point.capture, cudaErrorStreamCaptureUnsupported);
    if (cudaError_t error = check_unsafe_call())
        return error;
    count(EMULATOR_HOST_WAITS);
    finish_device(current_device());
    return cudaSuccess;
}

/* ---- Streams ---- */

cudaError_t cudaDeviceGetStreamPriorityRange(int *lowest, int *highest) {
    if (lowest)
        *lowest = 0;
    if (highest)
        *highest = HIGHEST_PRIORITY;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int) {
    Lock lock;
    REQUIRE(flags == cudaStreamNonBlocking, "a stream without cudaStreamNonBlocking is tied to the default stream");
    *stream = streams.emplace_back(new CUstream_st{current_device()});
    return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    Lock lock;
    device_of(stream, __func__);
    if (cudaError_t error = check_observable(stream->point, cudaErrorStreamCaptureUnsupported))
        return error;
    return poll(stream, stream->queued, stream->polls);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    Lock lock;
    device_of(stream, __func__);
    if (cudaError_t error = check_observable(stream->point, cudaErrorStreamCaptureUnsupported))
        return error;
    count(EMULATOR_HOST_WAITS);
    finish_stream(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    Lock lock;
    device_of(stream, __func__);
    REQUIRE(flags == cudaEventWaitDefault, "external events are not modelled");
    if (!event->stream)
        return cudaSuccess;
    if (is_capturing(stream) || event->point.capture)
        return capture_wait(stream, event->point);
    Work wait = {"a wait", [] {}};
    wait.ready = [other = event->stream, position = event->position] { return advance(other, position); };
    return enqueue(stream, std::move(wait));
}

/* ---- Events ---- */

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    *event = new CUevent_st{current_device(), !(flags & cudaEventDisableTiming)};
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    Lock lock;
    if (!event)
        return fail(cudaErrorInvalidResourceHandle);
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    Lock lock;
    if (device_of(stream, __func__) != event->device)
        return fail(cudaErrorInvalidResourceHandle);
    auto time = std::make_shared<Clock::time_point>();
    if (!is_capturing(stream))
        enqueue(stream, {"an event", [time] { *time = Clock::now(); }});
    *event = {event->device, event->timing, stream, stream->queued, 0, time, stream->point};
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    Lock lock;
    if (cudaError_t error = check_observable(event->point, cudaErrorCapturedEvent))
        return error;
    return poll(event->stream, event->position, event->polls);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    Lock lock;
    if (cudaError_t error = check_observable(event->point, cudaErrorCapturedEvent))
        return error;
    count(EMULATOR_HOST_WAITS);
    if (event->stream)
        finish(event->stream, event->position);
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    Lock lock;
    for (cudaEvent_t event : {start, end}) {
        if (!event->timing || !event->stream || event->device != start->device)
            return fail(cudaErrorInvalidResourceHandle);
        if (event->point.capture)
            return spoil(*event->point.capture, cudaErrorCapturedEvent);
    }
    if (!is_finished(start->stream, start->position) || !is_finished(end->stream, end->position))
        return fail(cudaErrorNotReady);
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return cudaSuccess;
}
