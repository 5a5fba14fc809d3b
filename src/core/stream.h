/* Streams, as the library's own code uses them, and the state of a graph capture. */
#ifndef CORE_STREAM_H
#define CORE_STREAM_H

#include "core/device.h"

enum { MAX_CAPTURED_GENERATORS = 8 };

/* While a context records a CUDA graph, `stream` stands in for `replaced`, and memory comes from a private pool. */
struct capture {
    struct stream *stream, *replaced;
    uint64_t pool;

    /* The generators that the graph draws from, and how many counters a replay takes from each. Kernels read each
       one's seed and first counter from two words of `random_words`, which is device memory. */
    struct generator *generators[MAX_CAPTURED_GENERATORS];
    uint64_t counters[MAX_CAPTURED_GENERATORS];
    int generator_count;
    const uint64_t *random_words;
};

/* The context's capture, if it is on this device. */
static inline struct capture *capture_on(const struct context *context, const struct device *device) {
    return context->capture && context->capture->stream->device == device ? context->capture : NULL;
}

static inline struct stream *stream_in_effect(const struct context *context, struct stream *stream) {
    return context->capture && context->capture->replaced == stream ? context->capture->stream : stream;
}

/* The stream of a GPU that these modes select, capture aside. */
static inline struct stream *stream_chosen(const struct modes *modes, struct device *device) {
    int index = modes->streams[device->id.index];
    return &device->streams[index < device->stream_count ? index : 0];
}

static inline struct stream *stream_current(const struct context *context, struct device *device) {
    if (!device_is_async(device->id))
        return &device->streams[0];
    return stream_in_effect(context, stream_chosen(&context->modes, device));
}

void stream_make_current(struct context *context, struct stream *stream);
/* A stream that nothing else uses, until stream_give_back. */
struct stream *stream_take(struct device *device, int priority, const char *caller);
void stream_give_back(struct stream *stream);
/* The stream behind a handle, for a call that queues or waits. */
struct stream *stream_use(tn_stream *handle, const char *caller);

/* Later work on `waiter` runs after all that `other` holds now. The two may be on different devices. */
tn_status stream_wait(struct stream *waiter, struct stream *other);
/* Refuses a wait during capture. With `implicit`, it also applies TN_SETTING_SYNC_DEBUG. */
tn_status host_may_wait(const struct device *device, bool implicit, const char *caller);

#endif
