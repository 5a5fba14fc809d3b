/* Device and pinned memory, and copies. */
#include <emulator/memory.h>

#include <sys/mman.h>
#include <unistd.h>

using namespace emulator;

namespace {

std::map<const char *, Segment> &segments = *new std::map<const char *, Segment>;

size_t bytes_in_use(int device) {
    size_t total = 0;
    for (const auto &[begin, segment] : segments)
        total += segment.device == device ? segment.end - begin : 0;
    return total;
}

/* A segment lies between two pages that are never accessible. */
size_t mapped_bytes(size_t bytes) {
    return bytes + 2 * page_bytes();
}

void add_block(Segment &segment, char *begin, size_t bytes) {
    segment.blocks[begin] = std::make_shared<Block>(Block{begin, begin + bytes, true, segment.allocated});
}

cudaError_t allocate(void **memory, size_t bytes, int device) {
    if (cudaError_t error = check_unsafe_call())
        return error;
    if (bytes > DEVICE_BYTES - bytes_in_use(device))
        return fail(cudaErrorMemoryAllocation);
    void *mapping = mmap(nullptr, mapped_bytes(bytes), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return fail(cudaErrorMemoryAllocation);
    char *begin = static_cast<char *>(mapping) + page_bytes();
    Segment &segment = segments[begin] = {begin, begin + bytes, device, std::make_shared<bool>(true), {}};
    if (device == HOST) {
        mprotect(begin, bytes, PROT_READ | PROT_WRITE);
        memset(begin, 0xff, bytes);
    } else {
        explain_faults();
        add_block(segment, begin, bytes);
    }
    *memory = begin;
    return cudaSuccess;
}

cudaError_t release(void *memory, bool pinned) {
    if (cudaError_t error = check_unsafe_call())
        return error;
    if (!memory)
        return cudaSuccess;
    Segment *segment = find_segment(memory);
    REQUIRE(segment && segment->begin == memory && (segment->device == HOST) == pinned,
            "%p is freed as %s memory, but was not allocated as such", memory, pinned ? "pinned" : "device");
    count(EMULATOR_HOST_WAITS);
    for (int device = 0; device < DEVICES; device++)
        if (pinned || device == segment->device)
            finish_device(device);
    *segment->allocated = false;
    munmap(segment->begin - page_bytes(), mapped_bytes(segment->end - segment->begin));
    segments.erase(static_cast<char *>(memory));
    return cudaSuccess;
}

int owner(const void *address) {
    const Segment *segment = find_segment(address);
    return segment ? segment->device : HOST;
}

cudaMemcpyKind direction(const void *to, const void *from) {
    if (owner(from) == HOST)
        return owner(to) == HOST ? cudaMemcpyHostToHost : cudaMemcpyHostToDevice;
    return owner(to) == HOST ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice;
}

/* Pageable memory is read before the call returns, and a copy into it makes the host wait. A capture keeps the
   address instead. */
cudaError_t copy(void *to, const void *from, size_t bytes, cudaStream_t stream) {
    device_of(stream, "a copy");
    if (bytes == 0)
        return cudaSuccess;
    const char *source = static_cast<const char *>(from);
    bool pageable_source = !find_segment(from), pageable_target = !find_segment(to), captured = is_capturing(stream);
    REQUIRE(to >= source + bytes || static_cast<char *>(to) + bytes <= source, "a copy overlaps its source");
    Work work{"a copy", [=] { memcpy(to, from, bytes); }};
    if (!pageable_source)
        work.claim(from, bytes, owner(from), "source");
    else if (!captured)
        work.run = [to, staged = std::vector<char>(source, source + bytes)] {
            memcpy(to, staged.data(), staged.size());
        };
    if (!pageable_target)
        work.claim(to, bytes, owner(to), "target");
    cudaError_t error = enqueue(stream, std::move(work));
    if (!captured && (pageable_target || direction(to, from) == cudaMemcpyHostToHost)) {
        count(EMULATOR_HOST_WAITS);
        finish_stream(stream);
    }
    return error;
}

} // namespace

size_t emulator::page_bytes() {
    static const size_t bytes = sysconf(_SC_PAGESIZE);
    return bytes;
}

Segment *emulator::find_segment(const void *address) {
    auto next = segments.upper_bound(static_cast<const char *>(address));
    if (next == segments.begin())
        return nullptr;
    Segment &segment = std::prev(next)->second;
    return address <= segment.end ? &segment : nullptr;
}

void emulator::annotate(void *memory, size_t bytes, bool usable) {
    Lock lock;
    Segment *segment = find_segment(memory);
    if (!segment || segment->device == HOST || bytes == 0)
        return;
    char *begin = static_cast<char *>(memory);
    auto &blocks = segment->blocks;
    auto first = blocks.lower_bound(begin);
    if (first != blocks.begin() && std::prev(first)->second->end > begin)
        --first;
    blocks.erase(first, blocks.lower_bound(begin + bytes));
    if (usable)
        add_block(*segment, begin, bytes);
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    Lock lock;
    return allocate(memory, bytes, current_device());
}

cudaError_t cudaFree(void *memory) {
    Lock lock;
    return release(memory, false);
}

/* With unified addressing, all pinned memory is portable and mapped, whatever the flags say. */
cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned) {
    Lock lock;
    return allocate(memory, bytes, HOST);
}

cudaError_t cudaFreeHost(void *memory) {
    Lock lock;
    return release(memory, true);
}

cudaError_t cudaHostGetDevicePointer(void **on_device, void *on_host, unsigned flags) {
    Lock lock;
    if (flags || !find_segment(on_host) || owner(on_host) != HOST)
        return fail(cudaErrorInvalidValue);
    *on_device = on_host;
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    Lock lock;
    *free_bytes = DEVICE_BYTES - bytes_in_use(current_device());
    *total_bytes = DEVICE_BYTES;
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    Lock lock;
    REQUIRE(kind == cudaMemcpyDefault || kind == direction(to, from) || bytes == 0,
            "cudaMemcpyAsync: the kind is %d, but the pointers make it %d", kind, direction(to, from));
    return copy(to, from, bytes, stream);
}

cudaError_t cudaMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device, size_t bytes,
                                cudaStream_t stream) {
    Lock lock;
    REQUIRE(bytes == 0 || (owner(to) == to_device && owner(from) == from_device),
            "cudaMemcpyPeerAsync: a pointer is not on the device that is named for it");
    return copy(to, from, bytes, stream);
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream) {
    Lock lock;
    int device = device_of(stream, "cudaMemsetAsync");
    if (bytes == 0)
        return cudaSuccess;
    Work work{"cudaMemsetAsync", [=] { memset(memory, value, bytes); }};
    work.claim(memory, bytes, device, "target");
    return enqueue(stream, std::move(work));
}
