/* Carrying the events of a function to its caller's profiler.

   They travel as a list, whose names are theirs, and whose tensors hold a struct packed_event and then for each input
   its dtype, its number of dimensions and its sizes, all as int64. The clocks of two machines need not agree, so the
   function is placed in the middle of its call, as if the way there took as long as the way back. */
#include "rpc/worker.h"

#include <string.h>

struct packed_event {
    int64_t rank, kind, parent, thread, start;
    tn_profiler_cost total, self;
};

enum {
    FIXED_FIELDS = sizeof(struct packed_event) / sizeof(int64_t),
    MOST_FIELDS = FIXED_FIELDS + TN_PROFILER_MAX_INPUTS * (2 + TN_MAX_DIMS),
    MOST_BYTES = 16 << 20
};

/* ---- On the function's worker ---- */

tn_profiler *profile_begin(const struct worker *worker, int caller) {
    tn_profiler_options options = tn_profiler_defaults();
    int64_t share = worker->peers[caller].card.max_message_bytes / 8;
    options.max_bytes = share < MOST_BYTES ? share : MOST_BYTES;
    options.this_context_only = true;
    return tn_profiler_start(&options);
}

static tn_tensor *pack_event(const struct worker *worker, const tn_profiler_event *event) {
    /* An event with a process is of a call that the function made in turn. */
    int rank = event->process ? worker_find_peer(worker, event->process, "rpc") : worker->options.rank;
    struct packed_event fixed = {rank,         event->kind,  event->parent, event->thread,
                                 event->start, event->total, event->self};
    int64_t fields[MOST_FIELDS], count = FIXED_FIELDS;
    memcpy(fields, &fixed, sizeof fixed);
    for (int i = 0; i < event->input_count; i++) {
        fields[count++] = event->inputs[i].dtype;
        fields[count++] = event->inputs[i].ndim;
        for (int d = 0; d < event->inputs[i].ndim; d++)
            fields[count++] = event->inputs[i].shape[d];
    }
    return tn_from_data(fields, TN_DIMS(count), TN_INT64, tn_cpu());
}

tn_list *profile_end(const struct worker *worker, tn_profiler *profiler) {
    tn_saved_error earlier;
    tn_error_take(&earlier);
    tn_profiler_stop(profiler);
    tn_list *events = tn_list_new();
    for (int64_t i = 0; i < tn_profiler_event_count(profiler) && !tn_error(); i++) {
        tn_profiler_event event = {.size = sizeof event};
        tn_profiler_get_event(profiler, i, &event);
        tn_list_append_named(events, event.name, pack_event(worker, &event));
    }
    events = tn_error() ? NULL : tn_keep(events);
    tn_error_clear();
    tn_error_restore(&earlier);
    return events;
}

/* ---- On the caller, which trusts none of it ---- */

struct unpacked_event {
    tn_profiler_event event;
    tn_profiler_input inputs[TN_PROFILER_MAX_INPUTS];
};

/* Times and sizes are kept small enough for the profiler to add up: under 13 days, and a petabyte. */
static bool are_plausible(const int64_t *fields, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (fields[i] < -(INT64_C(1) << 50) || fields[i] > INT64_C(1) << 50)
            return false;
    return true;
}

static bool unpack_inputs(struct unpacked_event *to, const int64_t *fields, int64_t count) {
    for (int64_t at = FIXED_FIELDS; at < count; at += 2 + fields[at + 1]) {
        if (to->event.input_count == TN_PROFILER_MAX_INPUTS || count - at < 2 || fields[at + 1] < 0 ||
            fields[at + 1] > count - at - 2)
            return false;
        to->inputs[to->event.input_count++] =
            (tn_profiler_input){&fields[at + 2], (int32_t)fields[at + 1], (tn_dtype)fields[at]};
    }
    return true;
}

/* The event points into the list. */
static bool unpack_event(const struct worker *worker, tn_list *events, int64_t index, struct unpacked_event *to) {
    tn_tensor *tensor = tn_list_get(events, index);
    if (!tensor || tn_tensor_dtype(tensor) != TN_INT64 || tn_tensor_device(tensor).type != TN_DEVICE_CPU ||
        tn_numel(tensor) < FIXED_FIELDS || tn_numel(tensor) > MOST_FIELDS)
        return false;
    const int64_t *fields = tn_data_ptr(tensor);
    struct packed_event fixed;
    memcpy(&fixed, fields, sizeof fixed);
    if (!are_plausible(fields, FIXED_FIELDS) || fixed.rank < 0 || fixed.rank >= worker->options.world_size)
        return false;
    to->event = (tn_profiler_event){.size = sizeof to->event,
                                    .name = tn_list_name(events, index),
                                    .kind = (tn_profiler_event_kind)fixed.kind,
                                    .inputs = to->inputs,
                                    .parent = fixed.parent,
                                    .thread = fixed.thread,
                                    .start = fixed.start,
                                    .total = fixed.total,
                                    .self = fixed.self,
                                    .process = peer_name(worker, (int)fixed.rank)};
    return unpack_inputs(to, fields, tn_numel(tensor));
}

void profile_merge(const struct worker *worker, int64_t recording, tn_list *list, double seconds) {
    int64_t count = tn_list_size(list);
    struct unpacked_event *unpacked = count > 0 ? heap_zeroed((size_t)count, sizeof *unpacked) : NULL;
    const tn_profiler_event **events = unpacked ? heap_zeroed((size_t)count, sizeof *events) : NULL;
    bool sound = events;
    for (int64_t i = 0; sound && i < count; i++)
        sound = unpack_event(worker, list, i, &unpacked[i]);
    if (sound) {
        /* The first event is the range of the whole function. */
        const tn_profiler_event *whole = &unpacked[0].event;
        int64_t shift = whole->start + ((int64_t)(seconds * 1e9) + whole->total.cpu_time) / 2;
        for (int64_t i = 0; i < count; i++) {
            unpacked[i].event.start -= shift;
            events[i] = &unpacked[i].event;
        }
        tn_profiler_add_events(recording, events, count);
    }
    free(events);
    free(unpacked);
}
