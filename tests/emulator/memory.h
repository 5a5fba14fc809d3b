/* How memory.cpp, which owns device memory, and access.cpp, which guards it, describe it. */
#ifndef TESTS_EMULATOR_MEMORY_H
#define TESTS_EMULATOR_MEMORY_H

#include <emulator/emulator.h>

#include <map>

namespace emulator {

/* What one tensor or buffer occupies: a block of the caching allocator, or else a whole segment. */
struct Block {
    char *begin, *end;
    bool fresh;                      /* no work has touched it yet */
    std::shared_ptr<bool> allocated; /* whether its segment still is */
};

/* What one cudaMalloc or cudaHostAlloc gave. */
struct Segment {
    char *begin, *end;
    int device; /* HOST for pinned memory, which has no blocks and is not guarded */
    std::shared_ptr<bool> allocated;
    std::map<const char *, std::shared_ptr<Block>> blocks;
};

/* The segment that holds the address or ends at it, if any. */
Segment *find_segment(const void *address);
size_t page_bytes();
/* From now on, a segmentation fault in device memory comes with an explanation. */
void explain_faults();

} // namespace emulator

#endif
