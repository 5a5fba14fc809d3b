/* Each thread's cache of small host blocks, which spares small ops the allocator's lock. */
#ifndef CORE_THREAD_CACHE_H
#define CORE_THREAD_CACHE_H

#include "core/block.h"

/* A block of exactly this size, or NULL. */
struct block *thread_cache_take(size_t size);
/* Whether the cache took the block. */
bool thread_cache_give(struct block *block);

/* These two cover every thread. Call them without the allocator's lock. */
void thread_caches_drain(void);
int64_t thread_caches_bytes(void);

#endif
