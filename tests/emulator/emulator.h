/* What the parts of the emulator share. All of it is used under one lock, which each API call takes. */
#ifndef TESTS_EMULATOR_EMULATOR_H
#define TESTS_EMULATOR_EMULATOR_H

#include <emulator/control.h>
#include <emulator/device.h>

#include <functional>
#include <memory>
#include <vector>

namespace emulator {

/* ---- runtime.cpp ---- */

constexpr int DEVICES = 2;
constexpr size_t DEVICE_BYTES = size_t{256} << 20;
constexpr int HOST = -1; /* in place of a device's index */

struct Lock {
    Lock();
    ~Lock();
    Lock(const Lock &) = delete;
};

/* Lets go of the lock for a moment. */
void pause_unlocked();

/* Reports a mistake that a real GPU would let pass, or that a fallback would hide, and aborts. */
[[noreturn]] void fault(const char *format, ...) TN_PRINTF(1, 2);
/* Returns the error, after making it the thread's last. */
cudaError_t fail(cudaError_t error);

int current_device();
void count(emulator_counter counter);

/* Marks a stand-in that a test program may interpose, just as it can the vendor's own function. */
#define INTERPOSABLE __attribute__((visibility("default")))

#define REQUIRE(condition, ...) ((condition) ? (void)0 : emulator::fault(__VA_ARGS__))

/* ---- memory.cpp ---- */

struct Block;

/* Something that a stream does. While it runs, it can touch only the device memory that it has claimed. */
struct Work {
    const char *name = "";
    std::function<void()> run;
    std::vector<std::shared_ptr<Block>> blocks = {};
    std::function<bool()> ready = {}; /* if there is one, the stream stands still until it gives true */
    bool awaits_peer = false;         /* what `ready` waits for is another process */

    /* The bytes must lie in one block, on `device` or in pinned memory. */
    void claim(const void *memory, size_t bytes, int device, const char *what);
    /* Claims each block that a word among a kernel's arguments points into. A word without padding is a
       fault if it points to the host or to another device. */
    void claim_arguments(const void *arguments, const void *unpadded, size_t bytes, int device);
};

void execute(const Work &work);

/* ---- streams.cpp and capture.cpp ---- */

/* It is a fault to pass a default stream, or one that does not exist. */
int device_of(cudaStream_t stream, const char *caller);
bool is_capturing(cudaStream_t stream);
/* Queues the work, or adds it to the stream's capture. */
cudaError_t enqueue(cudaStream_t stream, Work work);
void finish_stream(cudaStream_t stream);
void finish_device(int device);
/* For a call that CUDA terms "potentially unsafe": fails, and spoils the capture, if a capture's mode forbids it. */
cudaError_t check_unsafe_call();

} // namespace emulator

#endif
