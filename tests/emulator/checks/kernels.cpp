/* Threads: their indices, barriers and warp operations. */
#include <emulator/checks/fixture.h>

#include <cstdlib>

static __global__ void count_visits(int *visits) {
    unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    atomicAdd(&visits[block * blockDim.x * blockDim.y * blockDim.z + thread], 1);
}

TEST(every_thread_of_a_grid_runs_once) {
    cudaStream_t stream = new_stream();
    Buffer visits(2 * 3 * 4 * 5 * 7 * 2);
    EXPECT_CUDA(launch_kernel(count_visits, dim3(2, 3, 4), dim3(5, 7, 2), 0, stream, visits.data));
    EXPECT(visits.read(stream) == std::vector<int>(visits.count, 1));
}

TEST(launches_beyond_the_limits_fail) {
    cudaStream_t stream = new_stream();
    EXPECT(launch_kernel(fill, 1, 1025, 0, stream, nullptr, 0) == cudaErrorInvalidConfiguration);
    EXPECT(launch_kernel(fill, 0, 32, 0, stream, nullptr, 0) == cudaErrorInvalidConfiguration);
    EXPECT(launch_kernel(fill, dim3(1, 65536), 32, 0, stream, nullptr, 0) == cudaErrorInvalidConfiguration);
    EXPECT(launch_kernel(fill, 1, 32, (48 << 10) + 1, stream, nullptr, 0) == cudaErrorInvalidConfiguration);
    EXPECT(cudaGetLastError() == cudaErrorInvalidConfiguration);
    EXPECT(cudaGetLastError() == cudaSuccess);
}

/* Each thread reads what the thread `distance` places on has written. */
static __global__ void read_neighbour(int *results, int distance, bool with_barrier) {
    DYNAMIC_SHARED(int, values);
    values[threadIdx.x] = int(threadIdx.x);
    if (with_barrier)
        __syncthreads();
    unsigned other = threadIdx.x + distance;
    results[threadIdx.x] = other >= blockDim.x || values[other] == int(other);
}

static bool neighbours_are_seen(const char *order, int distance, bool with_barrier) {
    setenv("TN_EMULATOR_ORDER", order, 1);
    cudaStream_t stream = new_stream();
    Buffer results(100);
    EXPECT_CUDA(launch_kernel(read_neighbour, 1, 100, 100 * sizeof(int), stream, results.data, distance, with_barrier));
    bool seen = results.read(stream) == std::vector<int>(100, 1);
    unsetenv("TN_EMULATOR_ORDER");
    return seen;
}

TEST(a_missing_barrier_shows_in_one_of_the_two_orders) {
    for (int distance : {1, 32, -1, -32}) {
        EXPECT(neighbours_are_seen("forward", distance, true));
        EXPECT(neighbours_are_seen("reverse", distance, true));
        EXPECT(!neighbours_are_seen(distance > 0 ? "forward" : "reverse", distance, false));
    }
}

static __global__ void count_votes(int *results) {
    if (threadIdx.x < 70)
        results[threadIdx.x] = __syncthreads_count(threadIdx.x % 2 == 1);
}

TEST(a_barrier_does_not_wait_for_threads_that_have_exited) {
    Buffer results(70);
    run_block(count_votes, 128, results.data);
    EXPECT(results.read(new_stream()) == std::vector<int>(70, 35));
}

static __global__ void diverge_at_barrier() {
    if (threadIdx.x < 32) // NOLINT(bugprone-branch-clone): the two calls differ in their place
        __syncthreads();
    else
        __syncthreads();
}

TEST(threads_must_meet_at_one_barrier) {
    expect_fault("not all live threads reach this barrier", [] { run_block(diverge_at_barrier, 64); });
}

static __global__ void use_warp_operations(int *results) {
    int own = int(threadIdx.x), *row = results + 5 * own;
    row[0] = __shfl_sync(~0u, own, 3, 8);
    row[1] = __shfl_up_sync(~0u, own, 2);
    row[2] = __shfl_down_sync(~0u, own, 2, 16);
    row[3] = __shfl_xor_sync(~0u, own, 5);
    row[4] = int(__ballot_sync(~0u, own % 32 < own / 32 + 1));
}

TEST(warp_operations_move_values_between_lanes) {
    Buffer results(5 * 64);
    run_block(use_warp_operations, 64, results.data);
    std::vector<int> expected;
    for (int own = 0; own < 64; own++)
        expected.insert(expected.end(), {own / 8 * 8 + 3, own % 32 < 2 ? own : own - 2, own % 16 < 14 ? own + 2 : own,
                                         own ^ 5, own < 32 ? 1 : 3});
    EXPECT(results.read(new_stream()) == expected);
}

static __global__ void shuffle_among(unsigned live_lanes, unsigned mask, bool others_wait) {
    if (threadIdx.x < live_lanes)
        __shfl_xor_sync(mask, 1, 1);
    if (others_wait)
        __syncthreads();
}

TEST(a_shuffle_needs_the_lanes_that_it_names) {
    run_block(shuffle_among, 32, 4, 0xf, true);
    expect_fault("which has exited", [] { run_block(shuffle_among, 32, 3, ~0u, false); });
    expect_fault("never arrives", [] { run_block(shuffle_among, 32, 4, ~0u, true); });
    expect_fault("not in its own mask", [] { run_block(shuffle_among, 32, 4, 0x3, false); });
}
