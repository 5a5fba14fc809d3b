/* Streams, buffers and dying children for the emulator's own tests. */
#include <emulator/checks/fixture.h>

#include <string>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

cudaStream_t new_stream() {
    cudaStream_t stream = nullptr;
    EXPECT_CUDA(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0));
    return stream;
}

cudaEvent_t record_event(cudaStream_t stream) {
    cudaEvent_t event = nullptr;
    EXPECT_CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    EXPECT_CUDA(cudaEventRecord(event, stream));
    return event;
}

Buffer::Buffer(size_t size) : count(size) {
    cudaStream_t stream = new_stream();
    EXPECT_CUDA(cudaMalloc(&data, count * sizeof(int)));
    EXPECT_CUDA(cudaMemsetAsync(data, 0, count * sizeof(int), stream));
    EXPECT_CUDA(cudaStreamSynchronize(stream));
}

Buffer::~Buffer() {
    cudaFree(data);
}

std::vector<int> Buffer::read(cudaStream_t stream) const {
    std::vector<int> values(count);
    EXPECT_CUDA(cudaMemcpyAsync(values.data(), data, count * sizeof(int), cudaMemcpyDeviceToHost, stream));
    return values;
}

void expect_fault(const char *fragment, const std::function<void()> &mistake) {
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (child == 0) {
        const rlimit no_core_file = {0, 0};
        setrlimit(RLIMIT_CORE, &no_core_file);
        dup2(ends[1], STDERR_FILENO);
        mistake();
        _exit(0);
    }
    close(ends[1]);
    std::string output;
    char piece[1024];
    for (ssize_t length; (length = read(ends[0], piece, sizeof piece)) > 0;)
        output.append(piece, length);
    close(ends[0]);
    int status = 0;
    waitpid(child, &status, 0);
    ck_assert_msg(status != 0 && output.find(fragment) != std::string::npos,
                  "expected a fault with \"%s\", but the status is %d and the output is: %.2000s", fragment, status,
                  output.c_str());
}

__global__ void fill(int *data, int value) {
    data[threadIdx.x] = value;
}

__global__ void copy(int *to, const int *from) {
    to[threadIdx.x] = from[threadIdx.x];
}
