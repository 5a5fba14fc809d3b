/* What the emulator's own tests share. They call it as a CUDA program would, and commit the mistakes it must catch. */
#ifndef TESTS_EMULATOR_CHECKS_FIXTURE_H
#define TESTS_EMULATOR_CHECKS_FIXTURE_H

#include <emulator/device.h>
#include <support/test.h>

#include <functional>
#include <vector>

#define EXPECT_CUDA(call) ck_assert_int_eq(call, cudaSuccess)

cudaStream_t new_stream();
cudaEvent_t record_event(cudaStream_t stream);

/* Integers on the current device, which start as zeros. */
struct Buffer {
    explicit Buffer(size_t size);
    ~Buffer();
    Buffer(const Buffer &) = delete;
    /* Waits for the stream, and for nothing else. */
    std::vector<int> read(cudaStream_t stream) const;

    int *data = nullptr;
    size_t count;
};

/* Runs `mistake` in a child process, which must die with `fragment` in its standard error. */
void expect_fault(const char *fragment, const std::function<void()> &mistake);

/* Sets data[threadIdx.x] to `value`. */
__global__ void fill(int *data, int value);
/* Copies from[threadIdx.x] to to[threadIdx.x]. */
__global__ void copy(int *to, const int *from);

/* Launches one block, and waits for it. */
template <class Kernel, class... Arguments>
void run_block(Kernel kernel, unsigned threads, Arguments... arguments) {
    cudaStream_t stream = new_stream();
    EXPECT_CUDA(launch_kernel(kernel, 1, threads, 0, stream, arguments...));
    EXPECT_CUDA(cudaStreamSynchronize(stream));
}

#endif
