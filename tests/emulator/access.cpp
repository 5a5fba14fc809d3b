/* Lets each piece of work touch the blocks that it was given, and nothing else.

   Device memory is inaccessible. While work runs, the pages that hold its blocks are opened, and whatever else lies in
   those pages is set aside and replaced by a red zone: NaNs that must still be there afterwards, and that
   AddressSanitizer is told not to let anyone read. Blocks are looked up when the work is queued, so it does not matter
   that the allocator has handed them on by the time it runs. */
#include <emulator/memory.h>

#include <algorithm>
#include <csignal>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <utility>

namespace emulator {
namespace {

thread_local const Work *running;
struct sigaction earlier_action;

char *page_floor(const void *address) {
    return reinterpret_cast<char *>(reinterpret_cast<uintptr_t>(address) & ~(page_bytes() - 1));
}

char *page_ceiling(const char *address) {
    return page_floor(address + page_bytes() - 1);
}

/* Whether a word that may be any kind of value is an address in this process. Linux puts programs, heaps and stacks
   far above any size or stride, and only a subnormal double has such bits. */
bool is_host_address(const char *word) {
    constexpr uintptr_t LOWEST = uintptr_t{0x5} << 44, HIGHEST = uintptr_t{1} << 48;
    uintptr_t address = reinterpret_cast<uintptr_t>(word);
    return address >= LOWEST && address < HIGHEST && msync(page_floor(word), 1, MS_ASYNC) == 0;
}

std::shared_ptr<Block> find_block(const Segment &segment, const char *address) {
    auto next = segment.blocks.upper_bound(address);
    if (next == segment.blocks.begin() || address > std::prev(next)->second->end)
        return nullptr;
    return std::prev(next)->second;
}

class RedZone {
  public:
    /* Zones differ, so that a copy from one to another shows. Each pattern is a NaN in every real dtype. */
    RedZone(char *begin, char *end, const Block &neighbour, size_t number)
        : begin_(begin), neighbour_(neighbour), saved_(begin, end), pattern_(saved_.size() + 2, '\xff') {
        pattern_[reinterpret_cast<uintptr_t>(begin) % 2] = char(0xf8 + number % 7);
        for (size_t done = 2; done < saved_.size(); done *= 2)
            memcpy(&pattern_[done], &pattern_[0], std::min(done, saved_.size() - done));
        std::copy_n(pattern_.begin(), saved_.size(), begin_);
        ASAN_POISON_MEMORY_REGION(begin_, saved_.size());
    }

    void check_and_remove(const char *name) const {
        ASAN_UNPOISON_MEMORY_REGION(begin_, saved_.size());
        char *end = begin_ + saved_.size();
        REQUIRE(std::equal(begin_, end, pattern_.data()), "%s wrote out of bounds, at byte %td of a block of %td", name,
                std::mismatch(begin_, end, pattern_.data()).first - neighbour_.begin,
                neighbour_.end - neighbour_.begin);
        std::copy(saved_.begin(), saved_.end(), begin_);
    }

  private:
    char *begin_;
    const Block &neighbour_;
    std::vector<char> saved_, pattern_;
};

void protect(const std::vector<Block *> &blocks, int access) {
    for (size_t first = 0, last = 0; first < blocks.size(); first = ++last) {
        while (last + 1 < blocks.size() && page_floor(blocks[last + 1]->begin) <= page_ceiling(blocks[last]->end))
            last++;
        char *begin = page_floor(blocks[first]->begin);
        REQUIRE(mprotect(begin, blocks[last]->end - begin, access) == 0, "the host refuses to protect memory");
    }
}

std::vector<RedZone> surround(const std::vector<Block *> &blocks) {
    std::vector<RedZone> zones;
    for (size_t i = 0; i < blocks.size(); i++) {
        const Block &block = *blocks[i];
        if (i == 0 || blocks[i - 1]->end <= page_floor(block.begin))
            zones.emplace_back(page_floor(block.begin), block.begin, block, zones.size());
        char *end = page_ceiling(block.end);
        zones.emplace_back(block.end, i + 1 < blocks.size() ? std::min(end, blocks[i + 1]->begin) : end, block,
                           zones.size());
    }
    return zones;
}

/* Any other fault happens again, for the earlier handler. */
void on_segmentation_fault(int, siginfo_t *signal, void *) {
    REQUIRE(!running, "%s went out of bounds, to %p", running->name, signal->si_addr);
    REQUIRE(!find_segment(signal->si_addr), "the host touched device memory at %p", signal->si_addr);
    sigaction(SIGSEGV, &earlier_action, nullptr);
}

} // namespace

void explain_faults() {
    static bool installed;
    if (installed)
        return;
    installed = true;
    struct sigaction action = {};
    action.sa_sigaction = on_segmentation_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &earlier_action);
}

void Work::claim(const void *memory, size_t bytes, int device, const char *what) {
    const char *begin = static_cast<const char *>(memory);
    const Segment *segment = find_segment(memory);
    REQUIRE(segment, "%s: %s is a host pointer, %p", name, what, memory);
    const char *end = segment->end;
    if (segment->device != HOST) {
        REQUIRE(segment->device == device, "%s on device %d: %s is on device %d", name, device, what, segment->device);
        std::shared_ptr<Block> block = find_block(*segment, begin);
        REQUIRE(block, "%s: %s points to memory that the allocator has not handed out", name, what);
        end = block->end;
        blocks.push_back(std::move(block));
    }
    REQUIRE(bytes <= size_t(end - begin), "%s: %s is out of bounds: it needs %zu bytes and has %td", name, what, bytes,
            end - begin);
}

void Work::claim_arguments(const void *arguments, const void *unpadded, size_t bytes, int device) {
    for (size_t offset = 0; offset + sizeof(char *) <= bytes; offset += sizeof(char *)) {
        const char *word;
        memcpy(&word, static_cast<const char *>(arguments) + offset, sizeof word);
        /* An empty view may point anywhere in a segment. */
        const Segment *segment = find_segment(word);
        bool is_own = segment && segment->device == device;
        bool is_whole = memcmp(&word, static_cast<const char *>(unpadded) + offset, sizeof word) == 0;
        if (is_own ? find_block(*segment, word) != nullptr : is_whole && (segment || is_host_address(word)))
            claim(word, 0, device, "an argument");
    }
}

void execute(const Work &work) {
    std::vector<Block *> blocks;
    for (const auto &block : work.blocks) {
        REQUIRE(*block->allocated, "%s runs after its memory was given back to the device", work.name);
        blocks.push_back(block.get());
    }
    std::sort(blocks.begin(), blocks.end(), [](const Block *a, const Block *b) { return a->begin < b->begin; });
    blocks.erase(std::unique(blocks.begin(), blocks.end()), blocks.end());

    protect(blocks, PROT_READ | PROT_WRITE);
    for (Block *block : blocks)
        if (std::exchange(block->fresh, false))
            std::fill(block->begin, block->end, '\xff');
    std::vector<RedZone> zones = surround(blocks);
    const Work *outer = std::exchange(running, &work);
    work.run();
    running = outer;
    for (const RedZone &zone : zones)
        zone.check_and_remove(work.name);
    protect(blocks, PROT_NONE);
}

} // namespace emulator
