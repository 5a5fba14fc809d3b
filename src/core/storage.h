/* A storage is the counted bytes that a tensor and its views share. */
#ifndef CORE_STORAGE_H
#define CORE_STORAGE_H

#include "core/device.h"

struct storage {
    struct object object;
    char *data; /* NULL if there are no bytes, on the meta device, and once released */
    int64_t bytes;
    struct device *device;
    _Atomic int64_t version;   /* the number of writes */
    struct wrapping *wrapping; /* what it stands for, if it has no bytes of its own; see wrapping.h */
    uint64_t born;             /* the serial of the transform or capture that was running when it was made, or 0 */
    bool pinned;
    bool borrowed;
    struct block *block; /* if the bytes came from the caching allocator */
    union {
        tn_complex128 number; /* a number's bytes lie here, and cost no block */
        struct {
            void *owner;
            tn_destructor release;
        };
    };
};

/* For the context's current stream. */
struct storage *storage_new(struct device *device, int64_t bytes);
struct storage *storage_new_pinned(int64_t bytes, const char *caller);
struct storage *storage_new_number(const void *value, size_t bytes);
/* It takes over the reference to `wrapping`, even on failure. */
struct storage *storage_new_wrapped(struct device *device, int64_t bytes, struct wrapping *wrapping);
/* Takes over `owner` only if it succeeds. */
struct storage *storage_borrow(struct device *device, void *data, int64_t bytes, void *owner, tn_destructor release);
/* A block for the context's current stream, from the private pool if a graph is being captured. */
struct block *device_take_block(struct device *device, size_t bytes);
tn_status storage_record_stream(struct storage *storage, struct stream *stream);

/* Whether tn_storage_release has taken its bytes. */
static inline bool storage_is_released(const struct storage *storage) {
    return __builtin_expect(!storage->data, 0) && storage->bytes > 0 && !storage->borrowed && !storage->wrapping &&
           storage->device->id.type != TN_DEVICE_META;
}

int64_t wrapping_version(const struct wrapping *wrapping);

static inline int64_t storage_version(const struct storage *storage) {
    int64_t own = atomic_load_explicit(&storage->version, memory_order_relaxed);
    return __builtin_expect(!storage->wrapping, 1) ? own : own + wrapping_version(storage->wrapping);
}

/* Writers to one storage are not concurrent, so this need not be one atomic step. */
static inline void storage_count_write(struct storage *storage) {
    int64_t before = atomic_load_explicit(&storage->version, memory_order_relaxed);
    atomic_store_explicit(&storage->version, before + 1, memory_order_relaxed);
}

/* One side of a transfer. `storage` is NULL for host memory that is not ours. */
struct place {
    void *data;
    struct storage *storage;
};

/* Copies bytes between any two devices that have data, in order with the current streams of both. It waits for a copy
   to or from the host, unless `non_blocking` is set and the host's side is pinned. */
tn_status transfer(struct place to, struct place from, int64_t bytes, bool non_blocking, const char *caller);

#endif
