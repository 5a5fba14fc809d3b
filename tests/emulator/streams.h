/* How streams.cpp and capture.cpp describe streams and events. */
#ifndef TESTS_EMULATOR_STREAMS_H
#define TESTS_EMULATOR_STREAMS_H

#include <emulator/emulator.h>

#include <deque>

namespace emulator {

struct Capture;

/* A place in a capture: the nodes that whatever comes next must follow. */
struct CapturePoint {
    std::shared_ptr<Capture> capture; /* null outside a capture */
    std::vector<size_t> nodes;
};

cudaError_t capture_work(CapturePoint &point, Work work);
/* Makes the stream follow an event's point, where at least one of the two is in a capture. */
cudaError_t capture_wait(cudaStream_t stream, const CapturePoint &event);
/* Makes the capture fail from now on, and returns the error of the call that spoils it. */
cudaError_t spoil(Capture &capture, cudaError_t error);

} // namespace emulator

struct CUstream_st {
    int device;
    std::deque<emulator::Work> queue = {};
    uint64_t queued = 0, finished = 0; /* counts since the stream was made */
    uint64_t awaited_by_peers = 0;     /* the position of the last work that involves another process */
    int polls = 0;
    emulator::CapturePoint point = {};
};

#endif
