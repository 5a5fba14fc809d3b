/* The caching allocator.

   Asking the system for memory is slow: cudaMalloc and cudaFree wait for the device, and fresh host pages fault one by
   one. So memory is taken in segments, cut into blocks, and kept when they are freed. A request takes the smallest
   free block that fits, and splits off the rest; a freed block merges with its free neighbours.

   Three rules keep a cache from wasting memory:
     - Small requests have segments of their own, so that a long-lived scalar cannot pin a large segment.
     - An oversize block is never split. Otherwise small tensors would settle in it, and the next huge request would
       find no room although most of memory is free.
     - When the system or the limit refuses, unused segments are released and the request is tried again.

   A block belongs to the stream that it was taken for. Work on one stream runs in order, so the block can be reused
   there as soon as the host frees it, while kernels that read it are still queued. */
#include "core/allocator.h"
#include "core/error.h"
#include "core/heap.h"
#include "core/observer.h"
#include "core/stream.h"
#include "core/thread_cache.h"

#include <stdio.h>

#define SMALL_REQUEST MIB
#define SMALL_SEGMENT (2 * MIB)
#define MEDIUM_REQUEST (10 * MIB)
#define MEDIUM_SEGMENT (20 * MIB)
#define DEFAULT_OVERSIZE (200 * MIB)
/* The host overcommits, and kills instead of refusing. So its cache is emptied before it grows past this many times
   the most that was ever in use, plus the slack. Only sizes that keep changing get there. */
#define HOST_CACHE_FACTOR 3
#define HOST_CACHE_SLACK (256 * MIB)

struct request {
    size_t size;
    struct stream *stream;
    uint64_t owner;
};

const struct observer *_Atomic present_observer;
static atomic_int captures_underway;
static struct allocator *_Atomic host_allocator;
static pthread_mutex_t host_opening = PTHREAD_MUTEX_INITIALIZER; /* keeps it from appearing during a fork */

static size_t round_up(size_t size, size_t unit) {
    return (size + unit - 1) / unit * unit;
}

static void lock_host(void) {
    pthread_mutex_lock(&host_opening);
    if (host_allocator)
        pthread_mutex_lock(&host_allocator->lock);
}

static void unlock_host(void) {
    if (host_allocator)
        pthread_mutex_unlock(&host_allocator->lock);
    pthread_mutex_unlock(&host_opening);
}

__attribute__((constructor)) static void survive_fork(void) {
    pthread_atfork(lock_host, unlock_host, unlock_host);
}

bool memory_is_cached(void) {
    const char *uncached = getenv("TN_NO_MEMORY_CACHE");
    return !uncached || !*uncached || *uncached == '0';
}

void allocator_init(struct allocator *allocator, struct device *device, bool pinned) {
    *allocator = (struct allocator){
        .device = device,
        .pinned = pinned,
        .caching = memory_is_cached(),
        .annotate = pinned ? NULL : device->backend->annotate,
        .limit = SIZE_MAX,
        .oversize = DEFAULT_OVERSIZE,
    };
    pthread_mutex_init(&allocator->lock, NULL);
    if (device->id.type == TN_DEVICE_CPU) {
        allocator->thread_caches = allocator->caching;
        pthread_mutex_lock(&host_opening);
        host_allocator = allocator;
        pthread_mutex_unlock(&host_opening);
    }
}

/* ---- Segments. From here to allocator_take, the lock is held. ---- */

static struct block *segment_new(struct pool *pool, size_t size) {
    struct allocator *allocator = pool->allocator;
    tn_memory_stats *stats = &allocator->stats;
    if (size > allocator->limit || (size_t)stats->reserved > allocator->limit - size)
        return NULL;
    const tn_backend *backend = allocator->device->backend;
    struct block *block = calloc(1, sizeof *block);
    void *memory;
    if (!block || (allocator->pinned ? backend->allocate_pinned : backend->allocate)(allocator->device->id.index, size,
                                                                                     &memory) != TN_OK) {
        free(block);
        return NULL;
    }
    if (allocator->annotate)
        allocator->annotate(memory, size, false);
    *block = (struct block){.address = memory, .size = size, .pool = pool};
    pool->segments++;
    stats->segments++;
    stats->system_allocations++;
    stats->reserved += (int64_t)size;
    if (stats->peak_reserved < stats->reserved)
        stats->peak_reserved = stats->reserved;
    return block;
}

static void segment_release(struct block *block) {
    struct allocator *allocator = block->pool->allocator;
    const tn_backend *backend = allocator->device->backend;
    pool_remove(block->pool, block);
    (allocator->pinned ? backend->release_pinned : backend->release)(allocator->device->id.index, block->address,
                                                                     block->size);
    block->pool->segments--;
    allocator->stats.segments--;
    allocator->stats.reserved -= (int64_t)block->size;
    free(block);
}

static bool may_release(const struct pool *pool) {
    bool host = pool->allocator == host_allocator;
    return (pool->owner == 0 || pool->abandoned) && (host || atomic_load(&captures_underway) == 0);
}

/* Releases a pool's unused segments of at least `least` bytes, smallest first, until `wanted` bytes are gone. */
static size_t release_from(struct pool *pool, size_t least, size_t wanted) {
    size_t released = 0;
    struct block *block = may_release(pool) ? pool_find(pool, least, NULL) : NULL;
    while (block && released < wanted) {
        struct block *following = pool_find(pool, block->size, block->address + 1);
        if (!block->before && !block->after) {
            released += block->size;
            segment_release(block);
        }
        block = following;
    }
    return released;
}

static size_t release_unused(struct allocator *allocator, size_t least, size_t wanted) {
    size_t released = 0;
    for (struct pool *pool = allocator->pools; pool && released < wanted; pool = pool->next)
        released += release_from(pool, least, wanted - released);
    return released;
}

/* ---- Blocks ---- */

static void absorb_next(struct block *block) {
    struct block *next = block->after;
    block->size += next->size;
    block->after = next->after;
    if (block->after)
        block->after->before = block;
    free(next);
}

static void return_to_pool(struct block *block) {
    struct pool *pool = block->pool;
    if (block->after && block->after->free) {
        pool_remove(pool, block->after);
        absorb_next(block);
    }
    if (block->before && block->before->free) {
        block = block->before;
        pool_remove(pool, block);
        absorb_next(block);
    }
    pool_insert(pool, block);
    if (!pool->allocator->caching && !block->before && !block->after && may_release(pool))
        segment_release(block);
}

static void split(struct block *block, size_t size) {
    struct pool *pool = block->pool;
    size_t spare = block->size - size;
    if (block->size >= pool->allocator->oversize || spare < (pool->small ? BLOCK_UNIT : SMALL_REQUEST + 1))
        return;
    struct block *rest = malloc(sizeof *rest);
    if (!rest)
        return;
    *rest = (struct block){
        .address = block->address + size, .size = spare, .pool = pool, .before = block, .after = block->after};
    if (rest->after)
        rest->after->before = rest;
    block->after = rest;
    block->size = size;
    pool_insert(pool, rest);
}

static struct block *take_cached(struct pool *pool, size_t size) {
    struct block *block = pool_find(pool, size, NULL);
    if (!block || (block->size >= pool->allocator->oversize && block->size - size >= CLOSE_MATCH))
        return NULL;
    pool_remove(pool, block);
    return block;
}

/* ---- Blocks that other streams use ---- */

/* Marks the end of each use with an event. A failure leaves the use unmarked, to be tried again. */
static void mark_uses(struct block *block) {
    for (struct stream_use *use = block->uses; use; use = use->next) {
        const struct device *device = use->stream->device;
        void *event;
        if (use->event || device->backend->event_create(device->id.index, false, &event) != TN_OK)
            continue;
        if (device->backend->event_record(device->id.index, event, use->stream->native) == TN_OK)
            use->event = event;
        else
            device->backend->event_destroy(device->id.index, event);
    }
}

static bool uses_are_over(struct block *block, bool wait) {
    mark_uses(block);
    while (block->uses) {
        struct stream_use *use = block->uses;
        const struct device *device = use->stream->device;
        bool done = false;
        if (use->event && wait)
            device->backend->event_synchronize(device->id.index, use->event);
        if (!use->event || device->backend->event_query(device->id.index, use->event, &done) != TN_OK || !done)
            return false;
        device->backend->event_destroy(device->id.index, use->event);
        block->uses = use->next;
        free(use);
    }
    return true;
}

static void collect_waiting(struct allocator *allocator, bool wait) {
    for (struct block **link = &allocator->waiting; *link && atomic_load(&captures_underway) == 0;) {
        struct block *block = *link;
        if (uses_are_over(block, wait)) {
            *link = block->next;
            return_to_pool(block);
        } else {
            link = &block->next;
        }
    }
}

/* ---- Serving a request ---- */

static struct pool *pool_for(struct allocator *allocator, const struct request *request) {
    bool small = request->size <= SMALL_REQUEST;
    struct pool **link = &allocator->pools;
    for (; *link; link = &(*link)->next)
        if ((*link)->stream == request->stream && (*link)->owner == request->owner && (*link)->small == small)
            return *link;
    *link = malloc(sizeof **link);
    if (*link)
        **link =
            (struct pool){.allocator = allocator, .stream = request->stream, .owner = request->owner, .small = small};
    return *link;
}

static size_t segment_size(const struct allocator *allocator, size_t size) {
    if (!allocator->caching)
        return size;
    if (size <= SMALL_REQUEST)
        return SMALL_SEGMENT;
    return size < MEDIUM_REQUEST ? MEDIUM_SEGMENT : round_up(size, SMALL_SEGMENT);
}

static struct block *take_new(struct pool *pool, size_t size) {
    struct allocator *allocator = pool->allocator;
    size_t segment = segment_size(allocator, size);
    size_t reserved = (size_t)allocator->stats.reserved, peak = (size_t)allocator->stats.peak_allocated;
    if (allocator == host_allocator && reserved > HOST_CACHE_FACTOR * peak + HOST_CACHE_SLACK)
        release_unused(allocator, 0, SIZE_MAX);
    struct block *block = segment_new(pool, segment);
    if (block || pending_error() || release_unused(allocator, allocator->oversize, segment) == 0)
        return block;
    allocator->stats.retries++;
    return segment_new(pool, segment);
}

static struct block *take_as_last_resort(struct pool *pool, size_t size) {
    struct allocator *allocator = pool->allocator;
    allocator->stats.retries++;
    collect_waiting(allocator, true);
    struct block *block = take_cached(pool, size);
    if (block)
        return block;
    release_unused(allocator, 0, SIZE_MAX);
    size_t segment = segment_size(allocator, size);
    block = segment_new(pool, segment);
    return block || segment == size ? block : segment_new(pool, size);
}

static struct block *serve(struct allocator *allocator, const struct request *request, bool last_resort) {
    pthread_mutex_lock(&allocator->lock);
    struct pool *pool = pool_for(allocator, request);
    struct block *block = NULL;
    if (pool && last_resort) {
        block = take_as_last_resort(pool, request->size);
    } else if (pool) {
        collect_waiting(allocator, false);
        block = take_cached(pool, request->size);
        block = block ? block : take_new(pool, request->size);
    }
    tn_memory_stats *stats = &allocator->stats;
    if (block) {
        split(block, request->size);
        stats->allocated += (int64_t)block->size;
        if (stats->peak_allocated < stats->allocated)
            stats->peak_allocated = stats->allocated;
    }
    pthread_mutex_unlock(&allocator->lock);
    return block;
}

/* Whole numbers only, so that the locale's decimal mark plays no part. */
static tn_text bytes_text(size_t bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int unit = 0;
    while (unit < 6 && bytes >> 10 * (unit + 1))
        unit++;
    size_t hundredths = (size_t)((double)bytes * 100 / (double)((size_t)1 << 10 * unit) + 0.5L);
    tn_text out;
    if (unit == 0)
        snprintf(out.text, sizeof out.text, "%zu bytes", bytes);
    else
        snprintf(out.text, sizeof out.text, "%zu.%02zu %s", hundredths / 100, hundredths % 100, units[unit]);
    return out;
}

static void refuse(struct allocator *allocator, size_t bytes) {
    pthread_mutex_lock(&allocator->lock);
    allocator->stats.refusals++;
    size_t used = (size_t)allocator->stats.allocated, reserved = (size_t)allocator->stats.reserved;
    size_t limit = allocator->limit;
    pthread_mutex_unlock(&allocator->lock);
    tn_error_set(TN_ERROR_MEMORY, "out of memory on %s: asked for %s, with %s in use and %s cached%s%s",
                 allocator->pinned ? "the host (pinned)" : tn_device_text(allocator->device->id).text,
                 bytes_text(bytes).text, bytes_text(used).text, bytes_text(reserved - used).text,
                 limit == SIZE_MAX ? "" : "; the limit is ", limit == SIZE_MAX ? "" : bytes_text(limit).text);
}

static struct block *take_shared(struct allocator *allocator, size_t bytes, const struct request *request) {
    struct block *block = bytes <= INT64_MAX ? serve(allocator, request, false) : NULL;
    if (block || pending_error())
        return block;
    if (allocator->thread_caches)
        thread_caches_drain();
    block = bytes <= INT64_MAX ? serve(allocator, request, true) : NULL;
    if (!block)
        refuse(allocator, bytes);
    return block;
}

static tn_device home_of(const struct allocator *allocator) {
    return allocator->pinned ? tn_cpu() : allocator->device->id;
}

struct block *allocator_take(struct allocator *allocator, size_t bytes, struct stream *stream, uint64_t owner) {
    struct request request = {round_up(bytes, BLOCK_UNIT), stream, owner};
    struct block *block = allocator->thread_caches ? thread_cache_take(request.size) : NULL;
    if (!block)
        block = take_shared(allocator, bytes, &request);
    if (block && allocator->annotate)
        allocator->annotate(block->address, bytes, true);
    if (block)
        OBSERVE(memory, home_of(allocator), (int64_t)block->size);
    return block;
}

void allocator_reclaim(struct block *chain) {
    if (!chain)
        return;
    struct allocator *allocator = chain->pool->allocator;
    pthread_mutex_lock(&allocator->lock);
    while (chain) {
        struct block *block = chain;
        chain = chain->next;
        allocator->stats.allocated -= (int64_t)block->size;
        if (!block->uses) {
            return_to_pool(block);
            continue;
        }
        if (atomic_load(&captures_underway) == 0)
            mark_uses(block);
        block->next = allocator->waiting;
        allocator->waiting = block;
    }
    pthread_mutex_unlock(&allocator->lock);
}

void allocator_give(struct block *block) {
    struct allocator *allocator = block->pool->allocator;
    OBSERVE(memory, home_of(allocator), -(int64_t)block->size);
    /* A block that other streams still use stays usable, as far as a checker can tell. */
    if (allocator->annotate && !block->uses)
        allocator->annotate(block->address, block->size, false);
    if (allocator->thread_caches && thread_cache_give(block))
        return;
    block->next = NULL;
    allocator_reclaim(block);
}

tn_status allocator_record_stream(struct block *block, struct stream *stream) {
    struct allocator *allocator = block->pool->allocator;
    if (allocator == host_allocator || stream == block->pool->stream || !device_is_async(stream->device->id))
        return TN_OK;
    struct stream_use *added = heap_alloc(sizeof *added);
    if (!added)
        return TN_ERROR_MEMORY;
    pthread_mutex_lock(&allocator->lock);
    struct stream_use *use = block->uses;
    while (use && use->stream != stream)
        use = use->next;
    *added = (struct stream_use){.stream = stream, .next = block->uses};
    if (!use)
        block->uses = added;
    pthread_mutex_unlock(&allocator->lock);
    if (use)
        free(added);
    return TN_OK;
}

void allocator_trim(struct allocator *allocator) {
    if (allocator->thread_caches)
        thread_caches_drain();
    pthread_mutex_lock(&allocator->lock);
    collect_waiting(allocator, true);
    release_unused(allocator, 0, SIZE_MAX);
    pthread_mutex_unlock(&allocator->lock);
}

/* ---- Private pools ---- */

uint64_t allocator_begin_capture(void) {
    static _Atomic uint64_t owners;
    atomic_fetch_add(&captures_underway, 1);
    return atomic_fetch_add(&owners, 1) + 1;
}

void allocator_end_capture(void) {
    atomic_fetch_sub(&captures_underway, 1);
}

void allocator_abandon_pool(struct allocator *allocator, uint64_t owner) {
    pthread_mutex_lock(&allocator->lock);
    for (struct pool **link = &allocator->pools; *link;) {
        struct pool *pool = *link;
        pool->abandoned |= pool->owner == owner;
        if (pool->abandoned)
            release_from(pool, 0, SIZE_MAX);
        if (pool->abandoned && pool->segments == 0) {
            *link = pool->next;
            free(pool);
        } else {
            link = &pool->next;
        }
    }
    pthread_mutex_unlock(&allocator->lock);
}
