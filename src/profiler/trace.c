/* A profile in the Trace Event Format, which Perfetto and Chrome read. Events are made and written one at a time, so
   that a long trace takes no more memory than a short one. Process 0 is the CPU, and 1 + N the GPU N, whose threads are
   its streams. The processes of added events follow. */
#include "core/heap.h"
#include "io/fault.h"
#include "io/json.h"
#include "io/output.h"
#include "profiler/profiler.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define CALLER "profiler_export_chrome_trace"

enum { LONGEST_CHARACTER = 4, FIRST_ADDED_PROCESS = 1 + TN_MAX_DEVICES, BUFFER_BYTES = 16 << 10 };

struct trace {
    struct output output;
    int64_t written;
    uint32_t named_processes; /* a bit for each */
    json_t *added_processes;  /* their numbers, by name */
    size_t buffered;
    char buffer[BUFFER_BYTES];
};

static bool flush(struct trace *trace) {
    size_t bytes = trace->buffered;
    trace->buffered = 0;
    return output_write(&trace->output, trace->buffer, (int64_t)bytes);
}

/* A callback for Jansson, so it gives 0 or -1. */
static int write_bytes(const char *bytes, size_t size, void *data) {
    struct trace *trace = data;
    if (size > sizeof trace->buffer - trace->buffered)
        return flush(trace) && output_write(&trace->output, bytes, (int64_t)size) ? 0 : -1;
    memcpy(trace->buffer + trace->buffered, bytes, size);
    trace->buffered += size;
    return 0;
}

static void write_text(struct trace *trace, const char *text) {
    write_bytes(text, strlen(text), trace);
}

/* The bytes of the UTF-8 character that `text` starts with, or 0. Jansson is the judge, as it has to write the text. */
static size_t character_length(const char *text) {
    for (size_t length = 1; length <= LONGEST_CHARACTER && text[length - 1]; length++) {
        json_t *character = json_stringn(text, length);
        bool valid = character != NULL;
        json_decref(character);
        if (valid)
            return length;
    }
    return 0;
}

static json_t *name_string(const char *name) {
    static const char replacement[] = "\xef\xbf\xbd";
    json_t *string = json_string(name);
    char *mended = string ? NULL : heap_zeroed(strlen(name) + 1, sizeof replacement);
    if (!mended)
        return string;
    errno = 0;
    for (char *end = mended; *name;) {
        size_t length = character_length(name);
        end = length ? mempcpy(end, name, length) : stpcpy(end, replacement);
        name += length ? length : 1;
    }
    string = errno == ENOMEM ? NULL : json_string(mended);
    free(mended);
    return string;
}

/* Takes over the event. NULL, which is what Jansson gives when it runs out of memory, is a failure. */
static void write_event(struct trace *trace, json_t *event) {
    write_text(trace, trace->written++ ? ",\n" : "\n");
    if (!event || json_dump_callback(event, write_bytes, trace, JSON_COMPACT | JSON_REAL_PRECISION(15)) != 0)
        fault_no_memory();
    json_decref(event);
}

static void name_process(struct trace *trace, int process, const char *name) {
    write_event(trace, json_pack("{s:s, s:s, s:i, s:{s:o}}", "ph", "M", "name", "process_name", "pid", process, "args",
                                 "name", name_string(name)));
}

static int device_process(struct trace *trace, tn_device device) {
    int process = device.type == TN_DEVICE_CPU ? 0 : 1 + device.index;
    if (!(trace->named_processes >> process & 1))
        name_process(trace, process, tn_device_text(device).text);
    trace->named_processes |= UINT32_C(1) << process;
    return process;
}

static int added_process(struct trace *trace, const char *name) {
    const json_t *known = json_object_get(trace->added_processes, name);
    if (known)
        return (int)json_integer_value(known);
    int process = FIRST_ADDED_PROCESS + (int)json_object_size(trace->added_processes);
    put_json(trace->added_processes, name, json_integer(process));
    name_process(trace, process, name);
    return process;
}

/* Takes over `args`. */
static void write_slice(struct trace *trace, const char *name, const char *category, int process, int64_t thread,
                        int64_t start, int64_t duration, json_t *args) {
    write_event(trace, json_pack("{s:s, s:o, s:s, s:i, s:I, s:f, s:f, s:o}", "ph", "X", "name", name_string(name),
                                 "cat", category, "pid", process, "tid", (json_int_t)thread, "ts", (double)start / 1e3,
                                 "dur", (double)duration / 1e3, "args", args));
}

/* Under the keys that PyTorch's traces use. It gives NULL if memory runs out. */
static json_t *describe_inputs(const tn_profiler_event *event) {
    if (event->input_count == 0)
        return json_object();
    json_t *shapes = json_array(), *dtypes = json_array();
    int failed = 0;
    for (int i = 0; i < event->input_count; i++) {
        json_t *shape = json_array();
        for (int d = 0; d < event->inputs[i].ndim; d++)
            failed |= json_array_append_new(shape, json_integer(event->inputs[i].shape[d]));
        failed |= json_array_append_new(shapes, shape);
        failed |= json_array_append_new(dtypes, json_string(tn_dtype_name(event->inputs[i].dtype)));
    }
    json_t *args = failed ? NULL : json_pack("{s:O, s:O}", "Input Dims", shapes, "Input type", dtypes);
    json_decref(shapes);
    json_decref(dtypes);
    return args;
}

static json_t *with_bytes(json_t *args, const char *key, int64_t bytes) {
    if (bytes == 0 || json_object_set_new(args, key, json_integer(bytes)) == 0)
        return args;
    json_decref(args);
    return NULL;
}

static void write_record(struct trace *trace, const struct record *record) {
    static const char *const categories[] = {
        [TN_PROFILER_OP] = "cpu_op", [TN_PROFILER_BACKWARD] = "backward", [TN_PROFILER_RANGE] = "user_annotation"};
    const tn_profiler_event *event = &record->event;
    json_t *args = with_bytes(describe_inputs(event), "CPU bytes", event->total.cpu_memory);
    int process = event->process ? added_process(trace, event->process) : device_process(trace, tn_cpu());
    write_slice(trace, event->name, categories[event->kind], process, event->thread, event->start,
                event->total.cpu_time, with_bytes(args, "GPU bytes", event->total.gpu_memory));
    const struct stream *stream = record->timer.stream;
    if (stream)
        write_slice(trace, event->name, "gpu_op", device_process(trace, stream->device->id),
                    stream - stream->device->streams, record->gpu_start, event->total.gpu_time, describe_inputs(event));
}

static void write_trace(const struct profiler *profiler, const char *path) {
    struct trace trace = {0};
    if (!output_begin(&trace.output, path))
        return;
    trace.added_processes = json_object();
    char start[80];
    snprintf(start, sizeof start, "{\"schemaVersion\":1,\"droppedEvents\":%" PRId64 ",\"traceEvents\":[",
             profiler->dropped);
    write_text(&trace, start);
    for (int64_t i = 0; i < profiler->count && !tn_error(); i++)
        write_record(&trace, profiler->records[i]);
    write_text(&trace, "\n]}\n");
    json_decref(trace.added_processes);
    flush(&trace);
    output_end(&trace.output);
}

tn_status tn_profiler_export_chrome_trace(tn_profiler *handle, const char *path) {
    const struct profiler *profiler = stopped_profiler(handle, CALLER);
    struct file_call call;
    if (!profiler || !file_call_begin(&call, CALLER, path))
        return tn_error_code();
    write_trace(profiler, path);
    return file_call_end(&call);
}
