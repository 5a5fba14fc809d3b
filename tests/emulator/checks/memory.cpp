/* Device memory: who may touch which bytes. */
#include <emulator/checks/fixture.h>

#include <algorithm>
#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
static const char *const OVERRUN = "AddressSanitizer: use-after-poison";
#else
static const char *const OVERRUN = "wrote out of bounds";
#endif

/* Cuts the buffer into two blocks of 100 integers, 128 apart, as the caching allocator would. */
static void hand_out_two_blocks(const Buffer &buffer) {
    emulator::annotate(buffer.data, buffer.count * sizeof(int), false);
    emulator::annotate(buffer.data, 100 * sizeof(int), true);
    emulator::annotate(buffer.data + 128, 100 * sizeof(int), true);
}

TEST(the_host_cannot_touch_device_memory) {
    Buffer buffer(8);
    run_block(fill, 8, buffer.data, 1);
    expect_fault("the host touched device memory", [&] { (void)*static_cast<volatile int *>(buffer.data); });
}

TEST(a_kernel_can_touch_pinned_memory_but_no_other_on_the_host) {
    int *pinned = nullptr, pageable = 0;
    EXPECT_CUDA(cudaHostAlloc(&pinned, sizeof(int), cudaHostAllocPortable));
    run_block(fill, 1, pinned, 7);
    EXPECT(*pinned == 7);
    EXPECT_CUDA(cudaFreeHost(pinned));
    expect_fault("is a host pointer", [&] { run_block(fill, 1, &pageable, 7); });
}

struct Table {
    int64_t entries[200];
};

struct Padded {
    double number;
    bool flag;
};

static __global__ void read_after_table(Table table, Padded padded, int *result) {
    *result = int(table.entries[30]) + padded.flag;
}

TEST(padding_is_not_taken_for_a_host_pointer) {
    Buffer result(1);
    Table table;
    std::fill(std::begin(table.entries), std::end(table.entries), 0x10001);
    Padded padded = {};
    const void *on_the_stack = &table;
    memcpy(reinterpret_cast<char *>(&padded) + offsetof(Padded, flag), &on_the_stack, sizeof on_the_stack);
    padded.flag = true;
    run_block(read_after_table, 1, table, padded, result.data);
    EXPECT(result.read(new_stream())[0] == 0x10002);
}

TEST(a_kernel_cannot_touch_the_other_device) {
    Buffer buffer(8);
    expect_fault("is on device 0", [&] {
        cudaSetDevice(1);
        run_block(fill, 8, buffer.data, 1);
    });
}

TEST(writing_one_element_too_many_is_a_fault) {
    Buffer whole_page(1024), segment(1024);
    hand_out_two_blocks(segment);
    run_block(fill, 100, segment.data, 1);
    expect_fault(OVERRUN, [&] { run_block(fill, 101, segment.data, 1); });
    expect_fault("went out of bounds", [&] { run_block(fill, 2, whole_page.data + 1023, 1); });
}

static __global__ void fill_at(int *data, int index) {
    data[index] = 1;
}

TEST(a_block_is_out_of_reach_of_kernels_that_were_not_given_it) {
    Buffer segment(1024);
    hand_out_two_blocks(segment);
    expect_fault(OVERRUN, [&] { run_block(fill_at, 1, segment.data, 128); });
    expect_fault(OVERRUN, [&] { run_block(fill_at, 1, segment.data + 128, -1); });
}

TEST(new_blocks_hold_nans_and_old_ones_keep_their_values) {
    Buffer segment(1024), results(2);
    hand_out_two_blocks(segment);
    run_block(fill, 100, segment.data, 5);
    run_block(copy, 1, results.data + 1, segment.data + 128);
    run_block(copy, 1, results.data, segment.data);
    EXPECT(results.read(new_stream()) == std::vector<int>({5, -1}));
}

TEST(copies_are_checked) {
    Buffer buffer(8);
    int host[9] = {};
    cudaStream_t stream = new_stream();
    expect_fault("out of bounds", [&] { cudaMemcpyAsync(buffer.data, host, 36, cudaMemcpyHostToDevice, stream); });
    expect_fault("the kind is", [&] { cudaMemcpyAsync(buffer.data, host, 32, cudaMemcpyDeviceToHost, stream); });
    expect_fault("not on the device", [&] { cudaMemcpyPeerAsync(buffer.data, 1, buffer.data + 4, 0, 4, stream); });
}

TEST(a_device_runs_out_of_memory) {
    size_t free_bytes = 0, total_bytes = 0;
    void *memory = nullptr;
    EXPECT_CUDA(cudaMemGetInfo(&free_bytes, &total_bytes));
    EXPECT(cudaMalloc(&memory, free_bytes + 1) == cudaErrorMemoryAllocation);
    EXPECT(cudaGetLastError() == cudaErrorMemoryAllocation);
    EXPECT_CUDA(cudaMalloc(&memory, free_bytes));
    EXPECT_CUDA(cudaFree(memory));
}
