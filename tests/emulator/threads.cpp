/* Runs a kernel's threads, one at a time.

   Blocks run in turn. Within one, a warp goes as far as it can before the next starts, and within a warp each lane
   goes as far as it can, which is the order least kind to a missing barrier. A thread keeps a fiber only while it
   waits, so a kernel that never waits runs as a plain loop. */
#include <emulator/emulator.h>
#include <emulator/fiber.h>

#include <algorithm>
#include <cstdlib>

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace emulator {

void *dynamic_shared;

namespace {

constexpr unsigned MAX_THREADS = 1024, MAX_BLOCK_DEPTH = 64, MAX_GRID_WIDTH = INT32_MAX, MAX_GRID_HEIGHT = 65535;
constexpr size_t MAX_SHARED_BYTES = 48 << 10;
constexpr int NO_SOURCE = -1;

enum class State { ready, in_warp, at_barrier, exited };

struct Thread {
    State state;
    Fiber *fiber; /* null until the thread starts */
    uint3 index;
    Site site;
    unsigned mask;
    int source; /* a lane, or NO_SOURCE for a ballot */
    uint64_t given, received;
};

Thread threads[MAX_THREADS];
Thread *current;
Fiber host;
std::vector<Fiber *> &idle_fibers = *new std::vector<Fiber *>;

/* Where the running launch has got to. Blocks, warps and lanes are counted in the order in which they run. */
struct {
    const Launch *launch;
    bool reversed;
    int thread_count, warp_count;
    uint64_t block_count, blocks_begun;
    int warp, lanes_tried;
    unsigned waiting_lanes;
    int at_barrier;
} run;

bool order_is_reversed() {
    const char *order = getenv("TN_EMULATOR_ORDER");
    if (!order || !strcmp(order, "forward"))
        return false;
    REQUIRE(!strcmp(order, "reverse"), "TN_EMULATOR_ORDER is \"%s\", not \"forward\" or \"reverse\"", order);
    return true;
}

template <class Index>
Index in_order(Index turn, Index total) {
    return run.reversed ? total - 1 - turn : turn;
}

uint3 coordinates(uint64_t index, dim3 size) {
    uint64_t row = index / size.x;
    return {unsigned(index % size.x), unsigned(row % size.y), unsigned(row / size.y)};
}

void begin_block() {
    blockIdx = coordinates(in_order(run.blocks_begun++, run.block_count), gridDim);
    memset(dynamic_shared, 0xff, run.launch->shared_bytes);
    for (int i = 0; i < run.warp_count * warpSize; i++) {
        threads[i].state = i < run.thread_count ? State::ready : State::exited;
        threads[i].fiber = nullptr;
    }
}

/* Lets the lanes of `mask` go on, if all that are alive have arrived with that same mask. */
bool release_lanes(Thread *lanes, unsigned mask) {
    unsigned present = 0, votes = 0;
    for (int i = 0; i < warpSize; i++) {
        if (!(mask >> i & 1) || lanes[i].state == State::exited)
            continue;
        if (lanes[i].state != State::in_warp || lanes[i].mask != mask)
            return false;
        present |= 1u << i;
        votes |= unsigned(lanes[i].given != 0) << i;
    }
    for (unsigned rest = present; rest; rest &= rest - 1) {
        Thread &thread = lanes[__builtin_ctz(rest)];
        REQUIRE(thread.source == NO_SOURCE || present >> thread.source & 1,
                "%s:%d: a shuffle reads lane %d, which has exited or is not in the mask %#x", thread.site.file,
                thread.site.line, thread.source, mask);
        thread.received = thread.source == NO_SOURCE ? votes : lanes[thread.source].given;
        thread.state = State::ready;
    }
    run.waiting_lanes &= ~present;
    return true;
}

void release_warp(Thread *lanes) {
    for (unsigned rest = run.waiting_lanes; rest; rest &= rest - 1)
        if (release_lanes(lanes, lanes[__builtin_ctz(rest)].mask))
            return;
    const Thread &stuck = lanes[__builtin_ctz(run.waiting_lanes)];
    fault("%s:%d: the mask %#x names a lane that never arrives", stuck.site.file, stuck.site.line, stuck.mask);
}

void release_barrier() {
    const Site *first = nullptr;
    uint64_t votes = 0;
    for (int i = 0; i < run.thread_count; i++) {
        if (threads[i].state == State::exited)
            continue;
        const Site &site = threads[i].site;
        first = first ? first : &site;
        REQUIRE(site.line == first->line && (site.file == first->file || !strcmp(site.file, first->file)),
                "%s:%d: not all live threads reach this barrier; thread %d waits at %s:%d", first->file, first->line, i,
                site.file, site.line);
        votes += threads[i].given;
    }
    for (int i = 0; i < run.thread_count; i++) {
        threads[i].received = votes;
        if (threads[i].state == State::at_barrier)
            threads[i].state = State::ready;
    }
    run.at_barrier = 0;
}

/* Makes the next thread that can run the current one; or none, when the grid is done. */
void choose_thread() {
    for (;;) {
        Thread *lanes = threads + in_order(run.warp, run.warp_count) * warpSize;
        while (run.lanes_tried < warpSize) {
            current = lanes + in_order(run.lanes_tried++, warpSize);
            if (current->state == State::ready) {
                threadIdx = current->index;
                return;
            }
        }
        run.lanes_tried = 0;
        if (run.waiting_lanes) {
            release_warp(lanes);
            continue;
        }
        if (++run.warp < run.warp_count)
            continue;
        run.warp = 0;
        if (run.at_barrier) {
            release_barrier();
        } else if (run.blocks_begun < run.block_count) {
            begin_block();
        } else {
            current = nullptr;
            return;
        }
    }
}

void run_threads();

/* Passes control to the next thread, on the fiber that it has, or else on the one that was last made idle. */
void hand_over(Fiber &from) {
    choose_thread();
    if (current && !current->fiber) {
        if (idle_fibers.empty())
            idle_fibers.push_back(new Fiber(run_threads));
        current->fiber = idle_fibers.back();
        idle_fibers.pop_back();
    }
    Fiber &to = current ? *current->fiber : host;
    if (&to != &from)
        from.switch_to(to);
}

void run_threads() {
    Fiber &own = *current->fiber;
    for (;;) {
        run.launch->run(run.launch->kernel, run.launch->arguments);
        current->state = State::exited;
        idle_fibers.push_back(&own);
        hand_over(own);
    }
}

void run_grid(const Launch &launch) {
    gridDim = launch.grid;
    blockDim = launch.block;
    run = {};
    run.launch = &launch;
    run.reversed = order_is_reversed();
    run.thread_count = int(blockDim.x * blockDim.y * blockDim.z);
    run.warp_count = (run.thread_count + warpSize - 1) / warpSize;
    run.block_count = uint64_t{gridDim.x} * gridDim.y * gridDim.z;
    for (int i = 0; i < run.thread_count; i++)
        threads[i].index = coordinates(i, blockDim);
    std::unique_ptr<char[]> shared(new char[launch.shared_bytes]);
    dynamic_shared = shared.get();
    begin_block();
    hand_over(host);
}

uint64_t wait(State state, uint64_t value, Site site) {
    Thread &thread = *current;
    thread.state = state;
    thread.given = value;
    thread.site = site;
    hand_over(*thread.fiber);
    return thread.received;
}

bool within_limits(const Launch &launch) {
    dim3 grid = launch.grid, block = launch.block;
    uint64_t thread_count = uint64_t{block.x} * block.y * block.z;
    return thread_count >= 1 && thread_count <= MAX_THREADS && block.z <= MAX_BLOCK_DEPTH &&
           std::min({grid.x, grid.y, grid.z}) >= 1 && grid.x <= MAX_GRID_WIDTH &&
           std::max(grid.y, grid.z) <= MAX_GRID_HEIGHT && launch.shared_bytes <= MAX_SHARED_BYTES;
}

} // namespace

int lane() {
    return int(current - threads) % warpSize;
}

int barrier(bool vote, Site site) {
    run.at_barrier++;
    return int(wait(State::at_barrier, vote, site));
}

uint64_t exchange(unsigned mask, uint64_t value, int source, Site site) {
    REQUIRE(mask >> lane() & 1, "%s:%d: lane %d is not in its own mask %#x", site.file, site.line, lane(), mask);
    current->mask = mask;
    current->source = source;
    run.waiting_lanes |= 1u << lane();
    return wait(State::in_warp, value, site);
}

unsigned ballot(unsigned mask, bool vote, Site site) {
    return unsigned(exchange(mask, vote, NO_SOURCE, site));
}

cudaError_t submit(const Launch &launch, const void *unpadded, cudaStream_t stream) {
    Lock lock;
    int device = device_of(stream, "a launch");
    if (device != current_device())
        return fail(cudaErrorInvalidResourceHandle);
    if (!within_limits(launch))
        return fail(cudaErrorInvalidConfiguration);
    count(EMULATOR_LAUNCHES);
    const char *bytes = static_cast<const char *>(launch.arguments);
    std::vector<char> arguments(bytes, bytes + launch.argument_bytes);
    Work work{"a kernel", [launch, arguments] {
                  Launch queued = launch;
                  queued.arguments = arguments.data();
                  run_grid(queued);
              }};
    work.claim_arguments(bytes, unpadded, launch.argument_bytes, device);
    return enqueue(stream, std::move(work));
}

} // namespace emulator
