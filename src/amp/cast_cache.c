/* The 16-bit copies of parameters. A loop that uses a weight at every step, as a recurrent cell or a decoder does,
   would otherwise spend more time converting it than multiplying by it, and keep a copy for each step on the tape.

   Nothing tells the cache of a change. An entry holds all that its copy depends on, and is checked at each use. */
#include "amp/autocast.h"
#include "autograd/node.h"
#include "core/heap.h"
#include "core/stream.h"

#include <tensor/autograd.h>
#include <tensor/creation.h>

enum { LEAST_CAPACITY = 32 };

struct circumstances {
    int64_t version, graph_replays;
    const struct stream *stream;
    bool recorded; /* a copy that the tape did not see would cut the parameter off from its gradient */
};

struct entry {
    struct tensor *parameter; /* NULL in an empty slot */
    struct tensor *source;    /* the data that it had, which tn_set_data can replace */
    struct tensor *copy;
    int64_t copy_version;
    struct circumstances circumstances;
};

/* A hash table with linear probing. */
struct cache {
    struct object object;
    struct entry *entries;
    int64_t count, capacity;
    int64_t bytes, bytes_after_sweep;
};

static struct entry *slot_for(const struct cache *cache, const struct tensor *parameter) {
    for (uint64_t at = (uintptr_t)parameter * UINT64_C(0x9e3779b97f4a7c15) >> 32;; at++) {
        struct entry *entry = &cache->entries[at & (uint64_t)(cache->capacity - 1)];
        if (!entry->parameter || entry->parameter == parameter)
            return entry;
    }
}

static void put(struct cache *cache, struct entry entry) {
    *slot_for(cache, entry.parameter) = entry;
    cache->count++;
    cache->bytes += entry.copy->storage->bytes;
}

static void entry_release(struct entry entry) {
    object_release(entry.parameter);
    object_release(entry.source);
    object_release(entry.copy);
}

/* Moves to another table, and takes along the parameters that are still in use; or with NULL, none. Releasing the rest
   comes last, since it can run a user's destructor, which may call an op. */
static void move_to(struct cache *cache, struct entry *entries, int64_t capacity) {
    struct entry *old = cache->entries;
    int64_t old_capacity = cache->capacity;
    cache->entries = entries;
    cache->capacity = capacity;
    cache->count = cache->bytes = 0;
    for (int64_t i = 0; entries && i < old_capacity; i++) {
        if (old[i].parameter && object_references(old[i].parameter) > 1) {
            put(cache, old[i]);
            old[i] = (struct entry){0};
        }
    }
    cache->bytes_after_sweep = cache->bytes;
    for (int64_t i = 0; i < old_capacity; i++)
        entry_release(old[i]);
    free(old);
}

/* Sweeps whenever the entries or their bytes have doubled, so that short-lived leaves cannot pile up. */
static bool make_room(struct cache *cache) {
    if (2 * cache->count < cache->capacity && cache->bytes <= 2 * cache->bytes_after_sweep)
        return true;
    int64_t capacity = LEAST_CAPACITY;
    while (capacity < 4 * cache->count)
        capacity *= 2;
    struct entry *entries = heap_zeroed((size_t)capacity, sizeof *entries);
    if (entries)
        move_to(cache, entries, capacity);
    return entries != NULL;
}

static void cache_destroy(struct object *object) {
    move_to((struct cache *)object, NULL, 0);
    free(object);
}

void cast_cache_open(struct context *context) {
    if (context->scope_count == 0 || mode_object(context->autocast_cache))
        return;
    struct cache *cache = heap_zeroed(1, sizeof *cache);
    if (!cache)
        return;
    object_init(&cache->object, KIND_MODE, cache_destroy);
    context->autocast_cache = handle_new(cache);
}

void tn_clear_autocast_cache(void) {
    struct cache *cache = mode_object(context_get()->autocast_cache);
    if (cache)
        move_to(cache, NULL, 0);
}

/* ---- Casting ---- */

static struct circumstances circumstances_of(struct tensor *parameter) {
    struct device *device = parameter->storage->device;
    return (struct circumstances){storage_version(parameter->storage), device->graph_replays,
                                  stream_current(context_get(), device),
                                  tn_is_grad_enabled() && tensor_requires_grad(parameter)};
}

static bool is_current(const struct entry *entry, tn_dtype dtype) {
    const struct tensor *parameter = entry->parameter, *source = entry->source, *copy = entry->copy;
    struct circumstances then = entry->circumstances, now = circumstances_of(entry->parameter);
    return then.version == now.version && then.graph_replays == now.graph_replays && then.stream == now.stream &&
           then.recorded == now.recorded && source->storage == parameter->storage &&
           source->offset == parameter->offset && source->array.dtype == parameter->array.dtype &&
           array_same_layout(&source->array, &parameter->array) && copy->array.dtype == dtype &&
           storage_version(copy->storage) == entry->copy_version;
}

/* A leaf that requires a gradient or once did. Borrowed memory can change unseen, and a graph has to convert afresh on
   each replay. */
static bool may_cache(const struct tensor *tensor) {
    return tensor->edge.node && !tensor->edge.node->entry && !tensor->storage->borrowed && !context_get()->capture;
}

static void remember(struct cache *cache, struct tensor *parameter, struct tensor *copy) {
    struct tensor *source = make_room(cache) ? tensor_alias(parameter) : NULL;
    if (!source)
        return;
    struct entry stale = *slot_for(cache, parameter);
    if (stale.parameter) {
        cache->count--;
        cache->bytes -= stale.copy->storage->bytes;
    }
    put(cache, (struct entry){object_retain(parameter), source, object_retain(copy), storage_version(copy->storage),
                              circumstances_of(parameter)});
    entry_release(stale);
}

tn_tensor *cast(struct tensor *tensor, tn_dtype dtype) {
    struct cache *cache = dtype != TN_FLOAT32 && may_cache(tensor) ? mode_object(context_get()->autocast_cache) : NULL;
    const struct entry *entry = cache && cache->entries ? slot_for(cache, tensor) : NULL;
    if (entry && entry->parameter && is_current(entry, dtype))
        return handle_share(entry->copy);
    tn_tensor *copy = tn_to_dtype(handle_share(tensor), dtype);
    if (cache && copy)
        remember(cache, tensor, tensor_get(copy, "autocast"));
    return copy;
}
