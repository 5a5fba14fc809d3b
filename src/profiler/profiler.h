/* What the files of the profiler share.

   A span is an event in progress, and belongs to its context, where the open spans form a chain. A record is what the
   profiler keeps of one. A span can outlast the profiler, so it touches its record only under the lock, and only if the
   run that it began in is still going. */
#ifndef PROFILER_PROFILER_H
#define PROFILER_PROFILER_H

#include "core/handle.h"
#include "core/stream.h"

#include <tensor/call.h>
#include <tensor/profiler.h>
#include <time.h>

/* A pair of events around an op's work on a GPU. */
struct gpu_timer {
    struct stream *stream; /* NULL if the op is not timed */
    void *start, *end;
};

struct record {
    tn_profiler_event event;
    bool open;
    struct gpu_timer timer;
    int64_t gpu_start; /* on the same clock as the event's start */
};

struct profiler {
    struct object object;
    tn_profiler_options options;
    uint64_t run;           /* a number that no other profiler has */
    const tn_backend *nvtx; /* or NULL */
    int64_t origin;         /* on clock_now */
    bool stopped;
    const struct context *context; /* the only one that it records, or NULL */
    struct profiler *next;         /* of those that are running */

    struct record **records;
    int64_t count, capacity, dropped;
    struct chunk *chunks; /* which hold the records, their names and their shapes */
    int64_t bytes;        /* of the chunks and of `records` */
};

struct description {
    const char *name;
    tn_profiler_event_kind kind;
    int input_count;
    const tn_array *inputs[TN_PROFILER_MAX_INPUTS];
    struct device *gpu; /* where the op may run kernels, or NULL */
};

struct span {
    struct context *context;
    struct span *parent;
    uint64_t run;  /* 0 if no profiler was running */
    int64_t index; /* of its record; -1 if it was dropped */
    const tn_backend *nvtx;
    int64_t start, cpu_memory, gpu_memory;
    struct gpu_timer timer;
};

static inline int64_t clock_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* ---- profiler.c ---- */

/* Registers the interceptor, switched off. */
void profiler_open(void);
void span_begin(struct span *span, const struct description *description);
void span_end(struct span *span);

/* ---- sources.c ---- */

void intercept_for_profiler(tn_op_call *call, void *unused);
/* Switches the interceptor and the observer, for every thread. */
void sources_enable(bool enabled, bool with_memory);

/* ---- events.c ---- */

/* Appends an open record; or gives NULL, with no error, if there is no room. */
struct record *record_add(struct profiler *profiler, const struct description *description);
/* The same for a copy of another process's event, which is finished. */
struct record *record_import(struct profiler *profiler, const tn_profiler_event *event);
/* Ends the open records at `time`, and works out every total and self cost. */
void records_finish(struct profiler *profiler, int64_t time);
void records_free(struct profiler *profiler);
/* The profiler behind a handle; or NULL, with an error, if it has not stopped. */
const struct profiler *stopped_profiler(tn_profiler *handle, const char *caller);

/* ---- gpu_time.c ---- */

void gpu_timer_start(struct gpu_timer *timer, struct stream *stream);
void gpu_timer_end(struct gpu_timer *timer);
/* Destroys the events, and keeps the stream. */
void gpu_timer_release(struct gpu_timer *timer);
/* Waits for the timed work, and gives each timed record its `gpu_start` and total GPU time. */
void gpu_timers_read(struct profiler *profiler);

#endif
