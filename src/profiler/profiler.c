/* Starting and stopping a profiler, and the spans that feed it. */
#include "profiler/profiler.h"
#include "core/error.h"
#include "core/heap.h"
#include "core/observer.h"
#include "core/options.h"

#include <inttypes.h>
#include <unistd.h>

/* Guards `running` and all that it holds. Nothing that could call the user's code happens under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct profiler *running; /* a list, with the latest first */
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

/* ---- Finding a running profiler, with the lock held ---- */

/* The context's own, or else that of the process. */
static struct profiler *profiler_of_context(const struct context *context) {
    struct profiler *of_process = NULL;
    for (struct profiler *profiler = running; profiler; profiler = profiler->next) {
        if (profiler->context == context)
            return profiler;
        if (!profiler->context)
            of_process = profiler;
    }
    return of_process;
}

static struct profiler *profiler_of_run(uint64_t run) {
    struct profiler *profiler = running;
    while (profiler && profiler->run != run)
        profiler = profiler->next;
    return profiler;
}

/* ---- Spans ---- */

/* Call it with the lock held. */
static void open_record(struct profiler *profiler, struct span *span, const struct description *description) {
    span->run = profiler->run;
    span->nvtx = profiler->nvtx;
    struct record *record = record_add(profiler, description);
    if (!record)
        return;
    span->index = profiler->count - 1;
    record->event.parent = span->parent && span->parent->run == span->run ? span->parent->index : -1;
    record->event.thread = thread_id;
    record->event.start = clock_now() - profiler->origin;
}

void span_begin(struct span *span, const struct description *description) {
    struct context *context = context_get();
    *span = (struct span){.context = context, .parent = context->span, .index = -1};
    context->span = span;
    if (!thread_id)
        thread_id = gettid();
    take_lock();
    struct profiler *profiler = profiler_of_context(context);
    if (profiler)
        open_record(profiler, span, description);
    bool time_gpu = profiler && span->index >= 0 && profiler->options.time_gpu;
    drop_lock();
    if (span->nvtx)
        span->nvtx->range_push(description->name);
    if (time_gpu && description->gpu && !capture_on(context, description->gpu))
        gpu_timer_start(&span->timer, stream_current(context, description->gpu));
    span->start = clock_now();
}

/* Call it with the lock held. It gives NULL if the span has no record in this profiler, which may be NULL. */
static struct record *record_of(const struct profiler *profiler, const struct span *span) {
    return profiler && profiler->run == span->run && span->index >= 0 ? profiler->records[span->index] : NULL;
}

static void note_memory(const struct profiler *profiler, const struct span *span) {
    struct record *record = record_of(profiler, span);
    if (!record || !profiler->options.profile_memory)
        return;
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
    const struct profiler *profiler = profiler_of_run(span->run);
    struct record *record = record_of(profiler, span);
    if (record) {
        record->open = false;
        record->event.start = span->start - profiler->origin;
        record->event.total.cpu_time = end - span->start;
        record->timer = span->timer;
        note_memory(profiler, span);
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

/* Call it with the lock held. */
static void update_sources(void) {
    bool with_memory = false;
    for (const struct profiler *profiler = running; profiler; profiler = profiler->next)
        with_memory |= profiler->options.profile_memory;
    sources_enable(running != NULL, with_memory);
}

/* Afterwards no other thread touches the profiler. */
static void withdraw(const struct profiler *profiler) {
    const struct span *innermost = context_get()->span;
    take_lock();
    struct profiler **link = &running;
    while (*link && *link != profiler)
        link = &(*link)->next;
    if (*link) {
        for (const struct span *span = innermost; span; span = span->parent)
            note_memory(profiler, span);
        *link = profiler->next;
        update_sources();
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
    bool vacant = profiler->context || !profiler_of_context(NULL);
    if (vacant) {
        profiler->run = ++runs;
        profiler->origin = clock_now();
        profiler->next = running;
        running = profiler;
        update_sources();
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
    *profiler = (struct profiler){
        .options = options, .nvtx = nvtx, .context = options.this_context_only ? context_get() : NULL};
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

/* ---- The events of other processes ---- */

int64_t tn_profiler_recording(void) {
    if (!present_observer)
        return 0;
    const struct context *context = context_get();
    take_lock();
    const struct profiler *profiler = profiler_of_context(context);
    int64_t run = profiler ? (int64_t)profiler->run : 0;
    drop_lock();
    return run;
}

static bool inputs_are_sound(const tn_profiler_event *event) {
    if (event->input_count < 0 || event->input_count > TN_PROFILER_MAX_INPUTS || (event->input_count && !event->inputs))
        return false;
    for (int i = 0; i < event->input_count; i++) {
        const tn_profiler_input *input = &event->inputs[i];
        if (input->ndim < 0 || input->ndim > TN_MAX_DIMS || (input->ndim && !input->shape) ||
            (unsigned)input->dtype > TN_COMPLEX128)
            return false;
    }
    return true;
}

/* No real time or amount of memory comes near the limit, which leaves room to add them up. */
static bool amounts_are_sound(const tn_profiler_event *event) {
    const int64_t limit = INT64_C(1) << 53;
    const int64_t amounts[] = {event->start,
                               event->total.cpu_time,
                               event->total.gpu_time,
                               event->total.cpu_memory,
                               event->total.gpu_memory,
                               event->self.cpu_time,
                               event->self.gpu_time,
                               event->self.cpu_memory,
                               event->self.gpu_memory};
    for (size_t i = 0; i < sizeof amounts / sizeof *amounts; i++)
        if (amounts[i] < -limit || amounts[i] > limit)
            return false;
    return true;
}

static const char *event_fault(const tn_profiler_event *event, int64_t index) {
    if (!event || event->size < SIZE_THROUGH(tn_profiler_event, process) || !event->name || !event->process)
        return "lacks its size, its name or its process";
    if ((unsigned)event->kind > TN_PROFILER_RANGE)
        return "is of no known kind";
    if (event->parent < -1 || event->parent >= index)
        return "has a parent that does not come before it";
    if (!amounts_are_sound(event))
        return "has a time or an amount of memory beyond 2^53";
    return inputs_are_sound(event) ? NULL : "has inputs that no op could have";
}

tn_status tn_profiler_add_events(int64_t recording, const tn_profiler_event *const *events, int64_t count) {
    if (count > 0 && !require_pointer(events, "profiler_add_events", "events"))
        return pending_error();
    for (int64_t i = 0; i < count && !pending_error(); i++) {
        const char *fault = event_fault(events[i], i);
        if (fault)
            tn_error_set(TN_ERROR_ARGUMENT, "profiler_add_events: event %" PRId64 " %s", i, fault);
    }
    if (pending_error())
        return pending_error();
    take_lock();
    struct profiler *profiler = profiler_of_run((uint64_t)recording);
    int64_t first = profiler ? profiler->count : 0, now = clock_now();
    for (int64_t i = 0; profiler && i < count; i++) {
        struct record *record = record_import(profiler, events[i]);
        if (!record)
            continue;
        record->event.start += now - profiler->origin;
        record->event.parent += record->event.parent < 0 ? 0 : first;
    }
    drop_lock();
    return TN_OK;
}
