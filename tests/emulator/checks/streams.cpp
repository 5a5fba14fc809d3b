/* The order of work on streams, and in graphs. */
#include <emulator/checks/fixture.h>

static void wait_for(cudaStream_t waiter, cudaStream_t other) {
    cudaEvent_t event = record_event(other);
    EXPECT_CUDA(cudaStreamWaitEvent(waiter, event, cudaEventWaitDefault));
    EXPECT_CUDA(cudaEventDestroy(event));
}

TEST(work_stays_queued_until_it_is_waited_for) {
    cudaStream_t stream = new_stream();
    int *pinned = nullptr;
    EXPECT_CUDA(cudaHostAlloc(&pinned, sizeof(int), cudaHostAllocPortable));
    EXPECT_CUDA(launch_kernel(fill, 1, 1, 0, stream, pinned, 1));
    cudaEvent_t between = record_event(stream);
    EXPECT_CUDA(launch_kernel(fill, 1, 1, 0, stream, pinned, 2));
    EXPECT(*pinned == -1 && cudaEventQuery(between) == cudaErrorNotReady);
    EXPECT_CUDA(cudaEventSynchronize(between));
    EXPECT(*pinned == 1 && cudaStreamQuery(stream) == cudaErrorNotReady);
    while (cudaStreamQuery(stream) == cudaErrorNotReady)
        continue;
    EXPECT(*pinned == 2);
    EXPECT_CUDA(cudaEventDestroy(between));
    EXPECT_CUDA(cudaFreeHost(pinned));
}

TEST_LOOP(a_missing_wait_reads_stale_data, 2) {
    bool waits = _i;
    cudaStream_t producer = new_stream(), consumer = new_stream();
    Buffer made(1), seen(1);
    EXPECT_CUDA(launch_kernel(fill, 1, 1, 0, producer, made.data, 1));
    if (waits)
        wait_for(consumer, producer);
    EXPECT_CUDA(launch_kernel(copy, 1, 1, 0, consumer, seen.data, made.data));
    EXPECT(seen.read(consumer)[0] == waits);
}

TEST(a_launch_needs_a_stream_of_the_current_device) {
    cudaStream_t stream = new_stream();
    expect_fault("uses a default stream", [] { launch_kernel(fill, 1, 1, 0, nullptr, nullptr, 0); });
    EXPECT_CUDA(cudaSetDevice(1));
    EXPECT(launch_kernel(fill, 1, 1, 0, stream, nullptr, 0) == cudaErrorInvalidResourceHandle);
    EXPECT_CUDA(cudaSetDevice(0));
}

static cudaGraphExec_t end_capture(cudaStream_t stream) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    EXPECT_CUDA(cudaStreamEndCapture(stream, &graph));
    EXPECT_CUDA(cudaGraphInstantiate(&executable, graph, 0));
    EXPECT_CUDA(cudaGraphDestroy(graph));
    return executable;
}

TEST_LOOP(a_graph_keeps_only_the_order_that_was_asked_for, 2) {
    bool waits = _i;
    cudaStream_t stream = new_stream(), side = new_stream();
    Buffer made(1), seen(1);
    EXPECT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    wait_for(side, stream);
    EXPECT_CUDA(launch_kernel(fill, 1, 1, 0, side, made.data, 1));
    if (waits)
        wait_for(stream, side);
    EXPECT_CUDA(launch_kernel(copy, 1, 1, 0, stream, seen.data, made.data));
    wait_for(stream, side);
    cudaGraphExec_t graph = end_capture(stream);
    EXPECT(made.read(side)[0] == 0);
    EXPECT_CUDA(cudaGraphLaunch(graph, stream));
    EXPECT_CUDA(cudaGraphExecDestroy(graph));
    EXPECT(seen.read(stream)[0] == waits && made.read(stream)[0] == 1);
}

TEST(a_graph_cannot_outlive_its_memory) {
    expect_fault("after its memory was given back", [] {
        cudaStream_t stream = new_stream();
        Buffer buffer(1);
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        launch_kernel(fill, 1, 1, 0, stream, buffer.data, 1);
        cudaGraphExec_t graph = end_capture(stream);
        cudaFree(buffer.data);
        cudaGraphLaunch(graph, stream);
        cudaStreamSynchronize(stream);
    });
}

static cudaError_t outcome_of_capture(cudaStreamCaptureMode mode, const std::function<void(cudaStream_t)> &body) {
    cudaStream_t stream = new_stream();
    cudaGraph_t graph = nullptr;
    EXPECT_CUDA(cudaStreamBeginCapture(stream, mode));
    body(stream);
    cudaError_t outcome = cudaStreamEndCapture(stream, &graph);
    return outcome == cudaSuccess ? cudaGraphDestroy(graph) : outcome;
}

TEST(a_capture_follows_the_rules_of_its_mode) {
    Buffer buffer(1);
    auto allocate = [](cudaStream_t) {
        void *memory = nullptr;
        cudaMalloc(&memory, 1);
        cudaFree(memory);
    };
    auto leave_unjoined = [&](cudaStream_t stream) {
        cudaStream_t side = new_stream();
        wait_for(side, stream);
        launch_kernel(fill, 1, 1, 0, side, buffer.data, 1);
    };
    cudaStreamCaptureMode relaxed = cudaStreamCaptureModeRelaxed;
    EXPECT(outcome_of_capture(relaxed, allocate) == cudaSuccess);
    EXPECT(outcome_of_capture(cudaStreamCaptureModeGlobal, allocate) == cudaErrorStreamCaptureInvalidated);
    EXPECT(outcome_of_capture(relaxed, cudaStreamSynchronize) == cudaErrorStreamCaptureInvalidated);
    EXPECT(outcome_of_capture(relaxed, leave_unjoined) == cudaErrorStreamCaptureUnjoined);
}
