/* The caching allocator: one instance for each device, and one for pinned host memory. See docs/memory.md. */
#ifndef CORE_ALLOCATOR_H
#define CORE_ALLOCATOR_H

#include "core/block.h"

#include <pthread.h>
#include <tensor/backend.h>
#include <tensor/memory.h>

#define MIB ((size_t)1 << 20)
#define BLOCK_UNIT ((size_t)512)
/* An oversize block serves only a request that is less than this much smaller. */
#define CLOSE_MATCH (20 * MIB)

struct allocator {
    pthread_mutex_t lock; /* guards all that follows, and the pools and their blocks */
    struct device *device;
    bool pinned;
    bool caching;       /* false under TN_NO_MEMORY_CACHE, for memory checkers */
    bool thread_caches; /* small blocks pass through each thread's own cache */
    void (*annotate)(void *memory, size_t bytes, bool usable);
    size_t limit, oversize;
    struct pool *pools;
    struct block *waiting; /* freed, but perhaps still in use on another stream */
    tn_memory_stats stats; /* here `allocated` includes the threads' caches */
};

/* False under TN_NO_MEMORY_CACHE. */
bool memory_is_cached(void);

void allocator_init(struct allocator *allocator, struct device *device, bool pinned);

/* A block of at least `bytes`, which is not 0, for work on `stream`; or NULL, with an error. `owner` is 0, or the
   private pool to take it from. */
struct block *allocator_take(struct allocator *allocator, size_t bytes, struct stream *stream, uint64_t owner);
void allocator_give(struct block *block);
/* Returns a chain of blocks from a thread's cache to their pools. */
void allocator_reclaim(struct block *chain);
/* After it is freed, the block is not reused until `stream` has done what it held at that time. */
tn_status allocator_record_stream(struct block *block, struct stream *stream);
void allocator_trim(struct allocator *allocator);

/* Bracket a graph capture, during which no event is used and no memory is released. Gives the new private pool. */
uint64_t allocator_begin_capture(void);
void allocator_end_capture(void);
void allocator_abandon_pool(struct allocator *allocator, uint64_t owner);

#endif
