/* Stream capture and graphs, with CUDA's rules on what may happen during a capture. */
#include <emulator/streams.h>

#include <algorithm>
#include <queue>
#include <thread>

namespace emulator {

struct Node {
    Work work;
    std::vector<size_t> follows;
};

struct Capture {
    cudaStreamCaptureMode mode;
    std::thread::id thread;
    std::vector<cudaStream_t> streams; /* the first is where it began; none once it has ended */
    std::vector<Node> nodes = {};
    bool spoiled = false;
};

} // namespace emulator

using namespace emulator;

struct CUgraph_st {
    std::shared_ptr<const std::vector<Work>> steps;
};

struct CUgraphExec_st : CUgraph_st {};

namespace {

std::vector<Capture *> &open_captures = *new std::vector<Capture *>;
thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

bool forbids_unsafe_calls(const Capture &capture) {
    if (thread_mode == cudaStreamCaptureModeRelaxed || capture.mode == cudaStreamCaptureModeRelaxed)
        return false;
    return capture.thread == std::this_thread::get_id() ||
           (thread_mode == cudaStreamCaptureModeGlobal && capture.mode == cudaStreamCaptureModeGlobal);
}

/* Whether every node comes before the point. */
bool all_joined(const CapturePoint &point) {
    const std::vector<Node> &nodes = point.capture->nodes;
    std::vector<bool> reached(nodes.size());
    for (size_t node : point.nodes)
        reached[node] = true;
    for (size_t node = nodes.size(); node-- > 0;) {
        if (!reached[node])
            return false;
        for (size_t earlier : nodes[node].follows)
            reached[earlier] = true;
    }
    return true;
}

/* Of the nodes that may run, the one captured last goes first, so that a missing dependency shows. */
std::vector<Work> schedule(std::vector<Node> nodes) {
    std::vector<std::vector<size_t>> followers(nodes.size());
    std::vector<size_t> awaited(nodes.size());
    std::priority_queue<size_t> ready;
    for (size_t node = 0; node < nodes.size(); node++) {
        awaited[node] = nodes[node].follows.size();
        for (size_t earlier : nodes[node].follows)
            followers[earlier].push_back(node);
        if (awaited[node] == 0)
            ready.push(node);
    }
    std::vector<Work> steps;
    while (!ready.empty()) {
        size_t node = ready.top();
        ready.pop();
        steps.push_back(std::move(nodes[node].work));
        for (size_t later : followers[node])
            if (--awaited[later] == 0)
                ready.push(later);
    }
    return steps;
}

} // namespace

cudaError_t emulator::spoil(Capture &capture, cudaError_t error) {
    capture.spoiled = true;
    return fail(error);
}

cudaError_t emulator::check_unsafe_call() {
    for (Capture *capture : open_captures)
        if (forbids_unsafe_calls(*capture))
            return spoil(*capture, cudaErrorStreamCaptureUnsupported);
    return cudaSuccess;
}

cudaError_t emulator::capture_work(CapturePoint &point, Work work) {
    if (point.capture->spoiled)
        return fail(cudaErrorStreamCaptureInvalidated);
    std::vector<Node> &nodes = point.capture->nodes;
    nodes.push_back({std::move(work), point.nodes});
    point.nodes = {nodes.size() - 1};
    return cudaSuccess;
}

cudaError_t emulator::capture_wait(cudaStream_t stream, const CapturePoint &event) {
    CapturePoint &point = stream->point;
    if (!event.capture)
        return spoil(*point.capture, cudaErrorStreamCaptureIsolation);
    if (event.capture->streams.empty())
        return fail(cudaErrorInvalidValue);
    if (event.capture->spoiled)
        return fail(cudaErrorStreamCaptureInvalidated);
    if (!point.capture) {
        point.capture = event.capture;
        point.capture->streams.push_back(stream);
    }
    if (point.capture != event.capture)
        return spoil(*point.capture, cudaErrorStreamCaptureMerge);
    point.nodes.insert(point.nodes.end(), event.nodes.begin(), event.nodes.end());
    return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
    std::swap(*mode, thread_mode);
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus *status) {
    Lock lock;
    device_of(stream, __func__);
    if (!is_capturing(stream))
        *status = cudaStreamCaptureStatusNone;
    else
        *status = stream->point.capture->spoiled ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    Lock lock;
    device_of(stream, __func__);
    if (is_capturing(stream))
        return fail(cudaErrorIllegalState);
    stream->point.capture = std::make_shared<Capture>(Capture{mode, std::this_thread::get_id(), {stream}});
    open_captures.push_back(stream->point.capture.get());
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    Lock lock;
    device_of(stream, __func__);
    *graph = nullptr;
    if (!is_capturing(stream))
        return fail(cudaErrorIllegalState);
    CapturePoint end = stream->point;
    Capture &capture = *end.capture;
    if (stream != capture.streams.front())
        return spoil(capture, cudaErrorStreamCaptureUnmatched);
    if (capture.mode != cudaStreamCaptureModeRelaxed && capture.thread != std::this_thread::get_id())
        return spoil(capture, cudaErrorStreamCaptureWrongThread);

    for (cudaStream_t member : capture.streams)
        member->point = {};
    capture.streams.clear();
    open_captures.erase(std::find(open_captures.begin(), open_captures.end(), &capture));
    if (capture.spoiled)
        return fail(cudaErrorStreamCaptureInvalidated);
    if (!all_joined(end))
        return fail(cudaErrorStreamCaptureUnjoined);
    *graph = new CUgraph_st{std::make_shared<std::vector<Work>>(schedule(std::move(capture.nodes)))};
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long) {
    if (!graph)
        return fail(cudaErrorInvalidValue);
    *executable = new CUgraphExec_st{*graph};
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    Lock lock;
    device_of(stream, __func__);
    if (!executable)
        return fail(cudaErrorInvalidValue);
    if (is_capturing(stream))
        return spoil(*stream->point.capture, cudaErrorStreamCaptureUnsupported);
    /* The steps run as the graph is asked whether it is ready, so that it can stand still at any of them. */
    Work graph = {"a graph", [] {}};
    graph.ready = [steps = executable->steps, next = size_t{0}]() mutable {
        for (; next < steps->size() && (!(*steps)[next].ready || (*steps)[next].ready()); next++)
            execute((*steps)[next]);
        return next == steps->size();
    };
    return enqueue(stream, std::move(graph));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return graph ? cudaSuccess : fail(cudaErrorInvalidValue);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    delete executable;
    return executable ? cudaSuccess : fail(cudaErrorInvalidValue);
}
