/* Timing ops on a GPU. Events are queued around each, and nothing waits for them until the profiler stops. */
#include "profiler/profiler.h"

#include <math.h>

/* A new event at the present end of the stream; or NULL, with an error. */
static void *mark(const struct stream *stream) {
    const tn_backend *backend = stream->device->backend;
    int index = stream->device->id.index;
    void *event;
    if (backend->event_create(index, true, &event) != TN_OK)
        return NULL;
    if (backend->event_record(index, event, stream->native) == TN_OK)
        return event;
    backend->event_destroy(index, event);
    return NULL;
}

static void release(const struct stream *stream, void *event) {
    if (event)
        stream->device->backend->event_destroy(stream->device->id.index, event);
}

void gpu_timer_start(struct gpu_timer *timer, struct stream *stream) {
    *timer = (struct gpu_timer){stream, mark(stream), NULL};
}

void gpu_timer_end(struct gpu_timer *timer) {
    if (timer->start)
        timer->end = mark(timer->stream);
}

void gpu_timer_release(struct gpu_timer *timer) {
    release(timer->stream, timer->start);
    release(timer->stream, timer->end);
    timer->start = timer->end = NULL;
}

static bool wait_for(const struct device *device, void *event) {
    return host_may_wait(device, false, "profiler_stop") == TN_OK &&
           device->backend->event_synchronize(device->id.index, event) == TN_OK;
}

static int64_t nanoseconds_between(const struct device *device, void *start, void *end) {
    double milliseconds = 0;
    device->backend->event_elapsed(device->id.index, start, end, &milliseconds);
    return llround(milliseconds * 1e6);
}

/* An event whose time on the host's clock is known, since the host waited for it. */
struct anchor {
    struct stream *stream;
    void *event;
    int64_t time;
};

static void drop_anchor(struct anchor *anchor, struct device *device) {
    anchor->stream = &device->streams[0];
    anchor->event = mark(anchor->stream);
    if (anchor->event && wait_for(device, anchor->event))
        anchor->time = clock_now();
}

static void read_timer(struct record *record, struct anchor *anchors, int64_t origin) {
    struct device *device = record->timer.stream->device;
    struct anchor *anchor = &anchors[device->id.index];
    if (!anchor->event)
        drop_anchor(anchor, device);
    if (pending_error())
        return;
    record->event.total.gpu_time = nanoseconds_between(device, record->timer.start, record->timer.end);
    record->gpu_start = anchor->time - origin - nanoseconds_between(device, record->timer.start, anchor->event);
}

void gpu_timers_read(struct profiler *profiler) {
    struct record **records = profiler->records;
    for (int64_t i = 0; i < profiler->count && !pending_error(); i++)
        if (records[i]->timer.end)
            wait_for(records[i]->timer.stream->device, records[i]->timer.end);
    struct anchor anchors[TN_MAX_DEVICES] = {0};
    for (int64_t i = 0; i < profiler->count; i++) {
        bool readable = records[i]->timer.end && !pending_error();
        if (readable)
            read_timer(records[i], anchors, profiler->origin);
        gpu_timer_release(&records[i]->timer);
        if (!readable || pending_error())
            records[i]->timer.stream = NULL;
    }
    for (int i = 0; i < TN_MAX_DEVICES; i++)
        release(anchors[i].stream, anchors[i].event);
}
