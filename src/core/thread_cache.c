/* Each thread's cache of small host blocks: one list for each size. To the allocator they are still in use. */
#include "core/thread_cache.h"
#include "core/allocator.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { SIZE_CLASSES = 64 }; /* up to 32 KiB */
#define MOST_BYTES (2 * MIB)

struct cache {
    atomic_flag busy; /* contended only while another thread drains this cache */
    size_t bytes;
    struct block *lists[SIZE_CLASSES];
    struct cache *next;
};

static _Thread_local struct cache *own_cache;
static _Thread_local bool thread_is_ending;
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct cache *registry;
static pthread_key_t thread_exit;

static void enter(struct cache *cache) {
    while (atomic_flag_test_and_set_explicit(&cache->busy, memory_order_acquire))
        sched_yield();
}

static void leave(struct cache *cache) {
    atomic_flag_clear_explicit(&cache->busy, memory_order_release);
}

/* Moves all of a cache's blocks to the front of `chain`. */
static struct block *empty_into(struct cache *cache, struct block *chain) {
    enter(cache);
    for (int i = 0; i < SIZE_CLASSES; i++) {
        while (cache->lists[i]) {
            struct block *block = cache->lists[i];
            cache->lists[i] = block->next;
            block->next = chain;
            chain = block;
        }
    }
    cache->bytes = 0;
    leave(cache);
    return chain;
}

static void end_thread(void *data) {
    struct cache *cache = data, **link = &registry;
    thread_is_ending = true;
    own_cache = NULL;
    pthread_mutex_lock(&registry_lock);
    while (*link != cache)
        link = &(*link)->next;
    *link = cache->next;
    pthread_mutex_unlock(&registry_lock);
    allocator_reclaim(empty_into(cache, NULL));
    free(cache);
}

static void enter_all(void) {
    pthread_mutex_lock(&registry_lock);
    for (struct cache *cache = registry; cache; cache = cache->next)
        enter(cache);
}

static void leave_all(void) {
    for (struct cache *cache = registry; cache; cache = cache->next)
        leave(cache);
    pthread_mutex_unlock(&registry_lock);
}

__attribute__((constructor)) static void survive_fork(void) {
    pthread_atfork(enter_all, leave_all, leave_all);
}

static void create_key(void) {
    pthread_key_create(&thread_exit, end_thread);
}

static struct cache *start_thread(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    struct cache *cache = thread_is_ending ? NULL : calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    leave(cache);
    pthread_setspecific(thread_exit, cache);
    pthread_mutex_lock(&registry_lock);
    cache->next = registry;
    registry = cache;
    pthread_mutex_unlock(&registry_lock);
    own_cache = cache;
    return cache;
}

struct block *thread_cache_take(size_t size) {
    struct cache *cache = own_cache;
    size_t index = size / BLOCK_UNIT - 1;
    if (!cache || index >= SIZE_CLASSES)
        return NULL;
    enter(cache);
    struct block *block = cache->lists[index];
    if (block) {
        cache->lists[index] = block->next;
        cache->bytes -= size;
    }
    leave(cache);
    return block;
}

bool thread_cache_give(struct block *block) {
    size_t index = block->size / BLOCK_UNIT - 1;
    struct cache *cache = index >= SIZE_CLASSES ? NULL : own_cache ? own_cache : start_thread();
    if (!cache)
        return false;
    enter(cache);
    bool full = cache->bytes + block->size > MOST_BYTES;
    if (!full) {
        block->next = cache->lists[index];
        cache->lists[index] = block;
        cache->bytes += block->size;
    }
    leave(cache);
    /* Starting afresh keeps sizes that are no longer asked for from holding the cache for good. */
    if (full)
        allocator_reclaim(empty_into(cache, NULL));
    return !full;
}

void thread_caches_drain(void) {
    struct block *chain = NULL;
    pthread_mutex_lock(&registry_lock);
    for (struct cache *cache = registry; cache; cache = cache->next)
        chain = empty_into(cache, chain);
    pthread_mutex_unlock(&registry_lock);
    allocator_reclaim(chain);
}

int64_t thread_caches_bytes(void) {
    size_t bytes = 0;
    enter_all();
    for (struct cache *cache = registry; cache; cache = cache->next)
        bytes += cache->bytes;
    leave_all();
    return (int64_t)bytes;
}
