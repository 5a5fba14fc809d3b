/* The devices in use, each with its back end, its allocator and its streams. */
#ifndef CORE_DEVICE_H
#define CORE_DEVICE_H

#include "core/allocator.h"
#include "core/context.h"

enum { DEVICE_TYPES = TN_DEVICE_CUDA + 1, MAX_STREAMS = 256 };

/* Streams last as long as the process, because cached blocks belong to them. One that no handle uses is recycled. */
struct stream {
    struct device *device;
    void *native;
    int priority;
    int users;
};

struct device {
    tn_device id;
    const tn_backend *backend;
    struct allocator allocator;
    _Atomic int64_t graph_replays; /* each may write to tensors without raising their versions */
    pthread_mutex_t stream_lock;
    atomic_int stream_count;
    struct stream streams[MAX_STREAMS]; /* 0 is the default stream */
};

extern struct device *_Atomic open_devices[DEVICE_TYPES][TN_MAX_DEVICES];
struct device *device_open(tn_device id, const char *caller);

/* Opens the device on first use; or gives NULL, with an error that says what is missing. */
static inline struct device *device_get(tn_device id, const char *caller) {
    struct device *device = NULL;
    if ((unsigned)id.type < DEVICE_TYPES && (unsigned)id.index < TN_MAX_DEVICES)
        device = atomic_load_explicit(&open_devices[id.type][id.index], memory_order_acquire);
    return device ? device : device_open(id, caller);
}

static inline bool device_equal(tn_device a, tn_device b) {
    return a.type == b.type && a.index == b.index;
}

static inline bool device_is_async(tn_device id) {
    return id.type == TN_DEVICE_CUDA;
}

/* The allocator of pinned host memory; or NULL if no GPU has been opened. */
struct allocator *pinned_allocator(void);
/* Whether this thread is inside a back end's opening function. */
bool backend_is_opening(void);

/* The built-in back end, from kernels/cpu/. */
tn_status cpu_backend_open(tn_backend *backend);

#endif
