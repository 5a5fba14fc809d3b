/* Starting and stopping a profiler, and the spans that feed it. */
#include "profiler/profiler.h"
#include "core/heap.h"
#include "core/options.h"

#include <inttypes.h>
#include <unistd.h>

/* Guards `running` and all that it holds. Nothing that could call the user's code happens under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct profiler *running;
static _Thread_local int64_t thread_id;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

static void start_child(void) {
    thread_id = 0;
    drop_lock();
}

void profiler_open(void) {
    pthread_atfork(take_lock, drop_lock, start_child);
    tn_register_interceptor(TN_LEVEL_PROFILER, false, intercept_for_profiler, NULL, NULL);
}

/* ---- Spans ---- */

/* Call it with the lock held. */
static void open_record(struct span *span, const struct description *description) {
    span->run = running->run;
    span->nvtx = running->nvtx;
    struct record *record = record_add(running, description);
    if (!record)
        return;
    span->index = running->count - 1;
    record->event.parent = span->parent && span->parent->run == span->run ? span->parent->index : -1;
    record->event.thread = thread_id;
    record->event.start = clock_now() - running->origin;
}

void span_begin(struct span *span, const struct description *description) {
    struct context *context = context_get();
    *span = (struct span){.context = context, .parent = context->span, .index = -1};
    context->span = span;
    if (!thread_id)
        thread_id = gettid();
    take_lock();
    if (running)
        open_record(span, description);
    bool time_gpu = running && span->index >= 0 && running->options.time_gpu;
    drop_lock();
    if (span->nvtx)
        span->nvtx->range_push(description->name);
    if (time_gpu && description->gpu && !capture_on(context, description->gpu))
        gpu_timer_start(&span->timer, stream_current(context, description->gpu));
    span->start = clock_now();
}

/* Call it with the lock held. It gives NULL if the span has no record, or no longer. */
static struct record *record_of(const struct span *span) {
    return running && running->run == span->run && span->index >= 0 ? running->records[span->index] : NULL;
}

static void note_memory(struct record *record, const struct span *span) {
    record->event.self.cpu_memory = span->cpu_memory;
    record->event.self.gpu_memory = span->gpu_memory;
}

/* A callback that ends a scope around its own op has taken that op's span off the chain already. */
static void leave_chain(const struct span *span) {
    const struct span *open = span->context->span;
    while (open && open != span)
        open = open->parent;
    if (!open)
        return;
    span->context->span = span->parent;
    if (span->parent && span->index < 0) {
        span->parent->cpu_memory += span->cpu_memory;
        span->parent->gpu_memory += span->gpu_memory;
    }
}

void span_end(struct span *span) {
    int64_t end = clock_now();
    gpu_timer_end(&span->timer);
    if (span->nvtx)
        span->nvtx->range_pop();
    take_lock();
    struct record *record = record_of(span);
    if (record) {
        record->open = false;
        record->event.start = span->start - running->origin;
        record->event.total.cpu_time = end - span->start;
        record->timer = span->timer;
        note_memory(record, span);
    }
    drop_lock();
    if (!record)
        gpu_timer_release(&span->timer);
    leave_chain(span);
}

/* ---- Starting and stopping ---- */

static const tn_profiler_options defaults = {
    .size = sizeof defaults,
    .max_bytes = 256 * MIB,
    .record_shapes = true,
    .profile_memory = true,
    .time_gpu = true,
};

void tn_profiler_options_init(tn_profiler_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

/* Afterwards no other thread touches the profiler. */
static void withdraw(const struct profiler *profiler) {
    const struct span *innermost = context_get()->span;
    take_lock();
    if (running == profiler) {
        for (const struct span *span = innermost; span; span = span->parent)
            if (record_of(span))
                note_memory(record_of(span), span);
        sources_enable(false, false);
        running = NULL;
    }
    drop_lock();
}

static void profiler_destroy(struct object *object) {
    struct profiler *profiler = (struct profiler *)object;
    withdraw(profiler);
    records_free(profiler);
    free(profiler);
}

static const tn_backend *nvtx_backend(void) {
    const struct device *gpu = device_get(tn_cuda(0), "profiler_start");
    if (gpu && !gpu->backend->range_push)
        tn_error_set(TN_ERROR_UNSUPPORTED, "profiler_start: this CUDA plug-in has no NVTX ranges");
    return gpu ? gpu->backend : NULL;
}

static bool claim(struct profiler *profiler) {
    static uint64_t runs;
    take_lock();
    bool vacant = !running;
    if (vacant) {
        profiler->run = ++runs;
        profiler->origin = clock_now();
        running = profiler;
        sources_enable(true, profiler->options.profile_memory);
    }
    drop_lock();
    return vacant;
}

tn_profiler *tn_profiler_start(const tn_profiler_options *given) {
    tn_profiler_options options = defaults;
    if (options_read(&options, sizeof options, given, "profiler_start") && options.max_bytes < 0)
        tn_error_set(TN_ERROR_ARGUMENT, "profiler_start: `max_bytes` cannot be %" PRId64, options.max_bytes);
    const tn_backend *nvtx = options.emit_nvtx && !pending_error() ? nvtx_backend() : NULL;
    struct profiler *profiler = pending_error() ? NULL : heap_alloc(sizeof *profiler);
    if (!profiler)
        return NULL;
    *profiler = (struct profiler){.options = options, .nvtx = nvtx};
    object_init(&profiler->object, KIND_PROFILER, profiler_destroy);
    if (claim(profiler))
        return handle_new(profiler);
    free(profiler);
    tn_error_set(TN_ERROR_STATE, "profiler_start: another profiler is running");
    return NULL;
}

tn_status tn_profiler_stop(tn_profiler *handle) {
    struct profiler *profiler = handle_get(handle, KIND_PROFILER, "profiler_stop");
    if (!profiler || profiler->stopped)
        return pending_error();
    withdraw(profiler);
    int64_t end = clock_now() - profiler->origin;
    tn_saved_error earlier;
    tn_error_take(&earlier);
    gpu_timers_read(profiler);
    tn_error_restore(&earlier);
    records_finish(profiler, end);
    profiler->stopped = true;
    return pending_error();
}
