/* The records of events: storing them within the limit, adding up their costs, and reading them. */
#include "core/error.h"
#include "core/options.h"
#include "profiler/profiler.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Storage. Running out of it is no error, since the program under watch could go on. ---- */

enum { CHUNK_BYTES = 32 << 10, FIRST_CAPACITY = 256 };

struct chunk {
    struct chunk *next;
    size_t used, size;
    _Alignas(struct record) char bytes[];
};

static size_t room_left(const struct profiler *profiler) {
    return (size_t)(profiler->options.max_bytes - profiler->bytes);
}

static void *take(struct profiler *profiler, size_t bytes) {
    bytes += -bytes % _Alignof(struct record);
    struct chunk *chunk = profiler->chunks;
    if (!chunk || bytes > chunk->size - chunk->used) {
        size_t least = sizeof *chunk + bytes, room = room_left(profiler);
        size_t usual = room < CHUNK_BYTES ? room : CHUNK_BYTES, size = least > usual ? least : usual;
        chunk = size <= room ? malloc(size) : NULL;
        if (!chunk)
            return NULL;
        *chunk = (struct chunk){profiler->chunks, 0, size - sizeof *chunk};
        profiler->chunks = chunk;
        profiler->bytes += (int64_t)size;
    }
    chunk->used += bytes;
    return chunk->bytes + chunk->used - bytes;
}

static bool grow_index(struct profiler *profiler) {
    int64_t added = profiler->capacity ? profiler->capacity : FIRST_CAPACITY;
    size_t bytes = (size_t)added * sizeof *profiler->records;
    struct record **records = bytes <= room_left(profiler)
                                  ? realloc(profiler->records, (size_t)(profiler->capacity + added) * sizeof *records)
                                  : NULL;
    if (!records)
        return false;
    profiler->records = records;
    profiler->capacity += added;
    profiler->bytes += (int64_t)bytes;
    return true;
}

/* One piece holds the record, its inputs, their shapes, and its name. */
static struct record *record_new(struct profiler *profiler, const struct description *description) {
    int input_count = profiler->options.record_shapes ? description->input_count : 0;
    size_t name_bytes = strlen(description->name) + 1, dims = 0;
    for (int i = 0; i < input_count; i++)
        dims += (size_t)description->inputs[i]->ndim;
    struct record *record = take(profiler, sizeof *record + (size_t)input_count * sizeof(tn_profiler_input) +
                                               dims * sizeof(int64_t) + name_bytes);
    if (!record)
        return NULL;
    tn_profiler_input *inputs = (tn_profiler_input *)(record + 1);
    int64_t *sizes = (int64_t *)(inputs + input_count);
    for (int i = 0; i < input_count; i++) {
        const tn_array *array = description->inputs[i];
        inputs[i] = (tn_profiler_input){sizes, array->ndim, array->dtype};
        for (int d = 0; d < array->ndim; d++)
            *sizes++ = array->shape[d];
    }
    *record = (struct record){.event = {.size = sizeof record->event,
                                        .name = memcpy(sizes, description->name, name_bytes),
                                        .kind = description->kind,
                                        .input_count = input_count,
                                        .inputs = inputs},
                              .open = true};
    return record;
}

/* After one event is dropped all are, so that the profile has no holes, and each record has its parent. */
struct record *record_add(struct profiler *profiler, const struct description *description) {
    bool has_room = profiler->dropped == 0 && (profiler->count < profiler->capacity || grow_index(profiler));
    struct record *record = has_room ? record_new(profiler, description) : NULL;
    if (record)
        profiler->records[profiler->count++] = record;
    else
        profiler->dropped++;
    return record;
}

struct record *record_import(struct profiler *profiler, const tn_profiler_event *event) {
    tn_array arrays[TN_PROFILER_MAX_INPUTS];
    struct description description = {.name = event->name, .kind = event->kind, .input_count = event->input_count};
    for (int i = 0; i < event->input_count; i++) {
        const tn_profiler_input *input = &event->inputs[i];
        arrays[i] = (tn_array){.dtype = input->dtype, .ndim = input->ndim, .shape = input->shape};
        description.inputs[i] = &arrays[i];
    }
    char *process = profiler->dropped ? NULL : take(profiler, strlen(event->process) + 1);
    if (!process) {
        profiler->dropped++;
        return NULL;
    }
    struct record *record = record_add(profiler, &description);
    if (!record)
        return NULL;
    record->open = false;
    record->event.process = memcpy(process, event->process, strlen(event->process) + 1);
    record->event.parent = event->parent;
    record->event.thread = event->thread;
    record->event.start = event->start;
    record->event.total = event->total;
    record->event.self = event->self;
    return record;
}

void records_free(struct profiler *profiler) {
    for (int64_t i = 0; i < profiler->count; i++)
        gpu_timer_release(&profiler->records[i]->timer);
    for (struct chunk *chunk = profiler->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    free(profiler->records);
}

/* ---- Costs ---- */

/* Times were measured as totals, and memory as each event's own. A parent comes before its children, so going backwards
   finds the sums of its children in the other four members. */
void records_finish(struct profiler *profiler, int64_t time) {
    for (int64_t i = profiler->count - 1; i >= 0; i--) {
        struct record *record = profiler->records[i];
        tn_profiler_event *event = &record->event;
        tn_profiler_cost *total = &event->total, *self = &event->self;
        if (event->process)
            continue;
        if (record->open)
            total->cpu_time = time - event->start;
        if (total->gpu_time < self->gpu_time)
            total->gpu_time = self->gpu_time;
        self->cpu_time = total->cpu_time - self->cpu_time;
        self->gpu_time = total->gpu_time - self->gpu_time;
        total->cpu_memory += self->cpu_memory;
        total->gpu_memory += self->gpu_memory;
        if (event->parent < 0)
            continue;
        tn_profiler_event *parent = &profiler->records[event->parent]->event;
        parent->self.cpu_time += total->cpu_time;
        parent->self.gpu_time += total->gpu_time;
        parent->total.cpu_memory += total->cpu_memory;
        parent->total.gpu_memory += total->gpu_memory;
    }
}

/* ---- Reading ---- */

const struct profiler *stopped_profiler(tn_profiler *handle, const char *caller) {
    const struct profiler *profiler = handle_get(handle, KIND_PROFILER, caller);
    if (!profiler || profiler->stopped)
        return profiler;
    tn_error_set(TN_ERROR_STATE, "%s: the profiler is still running; call tn_profiler_stop first", caller);
    return NULL;
}

int64_t tn_profiler_event_count(tn_profiler *handle) {
    const struct profiler *profiler = stopped_profiler(handle, "profiler_event_count");
    return profiler ? profiler->count : -1;
}

int64_t tn_profiler_dropped_count(tn_profiler *handle) {
    const struct profiler *profiler = stopped_profiler(handle, "profiler_dropped_count");
    return profiler ? profiler->dropped : -1;
}

tn_status tn_profiler_get_event(tn_profiler *handle, int64_t index, tn_profiler_event *event) {
    const struct profiler *profiler = stopped_profiler(handle, "profiler_get_event");
    if (!profiler || !require_pointer(event, "profiler_get_event", "event"))
        return pending_error();
    if (index < 0 || index >= profiler->count)
        return tn_error_set(TN_ERROR_INDEX,
                            "profiler_get_event: index %" PRId64 " is out of range for %" PRId64 " events", index,
                            profiler->count);
    options_write(event, event->size, &profiler->records[index]->event, sizeof *event);
    return pending_error();
}
