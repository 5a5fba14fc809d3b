/* The profiler: the time, shapes and memory of each op, forward and backward, on every thread.

       tn_profiler *profiler = tn_profiler_start(NULL);
       train_step();
       tn_profiler_stop(profiler);
       tn_profiler_fprint(stdout, profiler, NULL);
       tn_profiler_export_chrome_trace(profiler, "trace.json");

   While none runs, ops take the same path as if there were no profiler. */
#ifndef TENSOR_PROFILER_H
#define TENSOR_PROFILER_H

#include <stdio.h>
#include <tensor/base.h>

typedef struct tn_profiler tn_profiler;

/* ---- Recording ---- */

typedef struct tn_profiler_options {
    size_t size;
    /* 256 MiB, which is about a million events. Once they fill it, later events are counted and dropped. */
    int64_t max_bytes;
    bool record_shapes;  /* true */
    bool profile_memory; /* true */
    bool time_gpu;       /* true; puts a CUDA event before and after each op that runs kernels, except under capture */
    bool emit_nvtx;      /* false; makes each event, even a dropped one, an NVTX range for Nsight. It needs a GPU. */
    /* false. With true, it records only the context that starts it, and can run beside other profilers. It then gets
       that context's events in their place. */
    bool this_context_only;
    uint8_t reserved[3];
} tn_profiler_options;

TN_API void tn_profiler_options_init(tn_profiler_options *options, size_t size);
static inline tn_profiler_options tn_profiler_defaults(void) {
    tn_profiler_options options;
    tn_profiler_options_init(&options, sizeof options);
    return options;
}

/* Starts to record. One profiler of the whole process can run at a time; freeing it stops it. */
TN_API tn_profiler *tn_profiler_start(const tn_profiler_options *options);
/* Stops it, even if an error is pending, and waits for the GPU work that it timed. Events that are still open end here.
   Stopping it again does nothing. */
TN_API tn_status tn_profiler_stop(tn_profiler *profiler);

/* Names the stretch from here to the end of the innermost scope, which must exist. The name is copied, and may hold any
   bytes. While no profiler runs, nothing is recorded. */
TN_API tn_status tn_record_function(const char *name);

/* ---- Reading a profiler that has stopped ---- */

typedef enum tn_profiler_event_kind {
    TN_PROFILER_OP = 0,       /* "linear", "add_" */
    TN_PROFILER_BACKWARD = 1, /* a step of the tape: "tanh backward", or "linear backward (_matmul)" inside an op */
    TN_PROFILER_RANGE = 2     /* tn_record_function, a custom function's forward, or a whole pass, named "backward" */
} tn_profiler_event_kind;

#define TN_PROFILER_MAX_INPUTS 16

typedef struct tn_profiler_input {
    const int64_t *shape;
    int32_t ndim;
    tn_dtype dtype;
} tn_profiler_input;

/* Times are in nanoseconds. Memory is the bytes taken from the caching allocator less those given back. */
typedef struct tn_profiler_cost {
    int64_t cpu_time, gpu_time;
    int64_t cpu_memory, gpu_memory;
} tn_profiler_cost;

/* What it points to lasts as long as the profiler. */
typedef struct tn_profiler_event {
    size_t size; /* set by you to sizeof(tn_profiler_event) */
    const char *name;
    tn_profiler_event_kind kind;
    /* The op's first tensor arguments, with lists flattened, and without numbers and None. */
    int32_t input_count;
    const tn_profiler_input *inputs;
    int64_t parent; /* the index of the event around it, or -1 */
    int64_t thread; /* as gettid gives it */
    int64_t start;  /* in nanoseconds since the profiler started */
    tn_profiler_cost total;
    tn_profiler_cost self; /* without the events inside it */
    const char *process;   /* NULL; or where an added event happened, such as the name of an RPC worker */
} tn_profiler_event;

/* Events are numbered in the order in which they began, or were added. */
TN_API int64_t tn_profiler_event_count(tn_profiler *profiler);
TN_API tn_status tn_profiler_get_event(tn_profiler *profiler, int64_t index, tn_profiler_event *event);
/* The events that found no room. Their cost counts as that of the event around them. */
TN_API int64_t tn_profiler_dropped_count(tn_profiler *profiler);

typedef enum tn_profiler_order {
    TN_PROFILER_BY_SELF_CPU_TIME = 0,
    TN_PROFILER_BY_CPU_TIME = 1,
    TN_PROFILER_BY_SELF_GPU_TIME = 2,
    TN_PROFILER_BY_GPU_TIME = 3,
    TN_PROFILER_BY_SELF_CPU_MEMORY = 4,
    TN_PROFILER_BY_CPU_MEMORY = 5,
    TN_PROFILER_BY_SELF_GPU_MEMORY = 6,
    TN_PROFILER_BY_GPU_MEMORY = 7,
    TN_PROFILER_BY_CALLS = 8
} tn_profiler_order;

typedef struct tn_profiler_table_options {
    size_t size;
    int64_t row_limit;         /* 100; TN_NONE for all */
    tn_profiler_order sort_by; /* TN_PROFILER_BY_SELF_CPU_TIME; the largest comes first */
    bool group_by_input_shape; /* false */
    uint8_t reserved[3];
} tn_profiler_table_options;

TN_API void tn_profiler_table_options_init(tn_profiler_table_options *options, size_t size);
static inline tn_profiler_table_options tn_profiler_table_defaults(void) {
    tn_profiler_table_options options;
    tn_profiler_table_options_init(&options, sizeof options);
    return options;
}

/* Writes a table with a row for each name. */
TN_API tn_status tn_profiler_fprint(FILE *file, tn_profiler *profiler, const tn_profiler_table_options *options);
/* Writes a JSON file for Perfetto or chrome://tracing. Bytes of a name that are not UTF-8 appear there as U+FFFD.
   If it fails, any old file stays as it was. */
TN_API tn_status tn_profiler_export_chrome_trace(tn_profiler *profiler, const char *path);

/* ---- Adding the events of other processes ---- */

/* A number for the profiler that is recording this context, or 0 if none is. */
TN_API int64_t tn_profiler_recording(void);
/* Copies finished events into that profiler, from any thread; if it has stopped, they are dropped. Each has a
   `process`, a `start` counted from this call, and so negative, and a `parent` that is -1 or an earlier index of the
   array. Times and amounts of memory lie within 2^53 of 0. */
TN_API tn_status tn_profiler_add_events(int64_t recording, const tn_profiler_event *const *events, int64_t count);

#endif
