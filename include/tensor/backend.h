/* What kernels and device back ends see: plain arrays, a kernel's context, and the table of a device's services.
   There are no handles and no tape here. docs/kernels.md gives the contract of each built-in primitive. */
#ifndef TENSOR_BACKEND_H
#define TENSOR_BACKEND_H

#include <tensor/base.h>
#include <tensor/error.h>
#include <tensor/half.h>
#include <tensor/settings.h>

/* ---- Arrays ---- */

/* A tensor as a kernel sees it. `data` is the first element, aligned to the element's size (to the size of one part,
   if complex). Strides count elements and are never negative. The stride of a dimension of size 1 means nothing. */
typedef struct tn_array {
    void *data;
    const int64_t *shape;
    const int64_t *strides;
    int64_t numel;
    int32_t ndim;
    tn_dtype dtype;
    tn_device device;
} tn_array;

/* Whether the elements lie in row-major order with no gaps. */
TN_API bool tn_array_is_contiguous(const tn_array *array);
TN_API tn_dims tn_array_shape(const tn_array *array);
/* The first element of an array in host memory, converted. This is how a kernel reads a number. */
TN_API int64_t tn_array_int(const tn_array *array);
TN_API double tn_array_float(const tn_array *array);
TN_API tn_complex128 tn_array_complex(const tn_array *array);

/* ---- Kernels ---- */

typedef struct tn_array_list {
    int64_t count;
    const tn_array *at;
} tn_array_list;

/* One argument. The op's schema says which member holds it. */
typedef union tn_kernel_arg {
    const tn_array *array;     /* Tensor and Scalar; NULL for None. A number is a 0-d array on the CPU. */
    const tn_array_list *list; /* Tensor[] */
    const tn_dims *dims;       /* int[]; NULL for None */
    const tn_floats *floats;   /* float[]; NULL for None */
    const char *string;        /* str */
    int64_t integer;           /* int (TN_NONE for None), bool, ScalarType and MemoryFormat */
    double real;               /* float */
    tn_device device;          /* Device */
} tn_kernel_arg;

/* The library makes this, and may append members. */
typedef struct tn_kernel_call {
    const char *op; /* the name for messages, such as "add" */
    const tn_kernel_arg *args;
    const tn_array *results; /* allocated as the shape rule asked, and not initialised */
    int32_t arg_count;
    int32_t result_count;
    tn_device device;
    void *stream;     /* the back end's own stream, such as a cudaStream_t; NULL on the CPU */
    const void *data; /* what tn_register_kernel was given */
    tn_dtype dtype;   /* the dtype to compute in: the first result's, unless the shape rule chose another */
    bool capturing;   /* the stream is being captured, so the kernel must not wait for the device */
} tn_kernel_call;

typedef enum tn_kernel_result {
    TN_KERNEL_DONE = 0,
    TN_KERNEL_FAILED = 1,  /* an error has been recorded */
    TN_KERNEL_DECLINED = 2 /* nothing was written: try the next kernel, and after the last the op's composed form */
} tn_kernel_result;

/* A kernel is not called when the op has results and all of them are empty. It may run on many threads at once. */
typedef tn_kernel_result (*tn_kernel)(const tn_kernel_call *call);

/* Adds a kernel for a registered op, by its full name, such as "add.Tensor". The latest is tried first.
   A kernel is never removed, so `data` must last as long as the process. */
TN_API tn_status tn_register_kernel(const char *op, tn_device_type device, tn_kernel kernel, const void *data);

/* Records an error that starts with the op's name. Call it on the thread that the kernel was called on. */
TN_API tn_kernel_result tn_kernel_fail(const tn_kernel_call *call, tn_status code, const char *format, ...)
    TN_PRINTF(3, 4);

/* Uninitialised memory on the call's device, from the caching allocator, aligned to 512 bytes. It serves the work
   that this call puts on its stream, and is not freed by the kernel. NULL means that an error has been recorded.
   Call it on the thread that the kernel was called on. */
TN_API void *tn_kernel_scratch(const tn_kernel_call *call, size_t bytes);

/* Philox counters that one call may use: offset, offset + 1 and so on, with `seed` as the key. Under capture,
   `replay` points to two words of device memory: the seed to use instead, and a number to add to the offset. */
typedef struct tn_random_state {
    uint64_t seed;
    uint64_t offset;
    const uint64_t *replay;
} tn_random_state;

/* Takes `counters` counters from the call's Generator argument, or from the default generator. */
TN_API tn_status tn_kernel_random(const tn_kernel_call *call, uint64_t counters, tn_random_state *state);

/* ---- Loops ---- */

#define TN_LOOP_MAX_OPERANDS 8

/* Nested loops over several arrays at once. Dimension 0 is the innermost, and there is always one. */
typedef struct tn_loop {
    int64_t numel;
    int32_t ndim;
    int32_t operand_count;
    char *data[TN_LOOP_MAX_OPERANDS];
    int64_t shape[TN_MAX_DIMS];
    int64_t strides[TN_MAX_DIMS][TN_LOOP_MAX_OPERANDS]; /* in bytes; 0 where an operand is broadcast */
} tn_loop;

/* Plans a loop over the shape of operands[0], to which the others must broadcast. Dimensions of size 1 are dropped,
   the rest are ordered by the first operand's strides, and neighbours merge where every operand allows it. */
TN_API void tn_loop_plan(tn_loop *loop, const tn_array *const *operands, int count);

/* Splits [0, count) into one range for each thread, with at least `grain` items in each, and waits for them all.
   The split depends only on count, grain and the number of threads. A nested call runs on its caller's thread. */
typedef void (*tn_range_function)(int64_t begin, int64_t end, void *data);
TN_API void tn_parallel_for(int64_t count, int64_t grain, tn_range_function function, void *data);

/* ---- Back ends ---- */

/* A device type's services. `device` is an index; streams, events and graphs are the back end's own objects.
   A function that fails records an error with tn_error_set and returns its code. They are called from any thread,
   also while an error is pending. The CPU fills in only the first group. */
typedef struct tn_backend {
    size_t size; /* set by the library; a back end fills in only the members that lie within it */
    int64_t device_count;
    const char *(*device_name)(int device);
    tn_status (*memory_info)(int device, size_t *free_bytes, size_t *total_bytes);
    /* Aligned to 512 bytes. When memory is short, it returns TN_ERROR_MEMORY and records nothing, since the
       allocator will empty its cache and ask again. */
    tn_status (*allocate)(int device, size_t bytes, void **memory);
    /* Waits for any queued work that uses the memory. */
    void (*release)(int device, void *memory, size_t bytes);
    /* Optional. Tells a memory checker which bytes of a segment the caching allocator has handed out. */
    void (*annotate)(void *memory, size_t bytes, bool usable);

    /* Page-locked host memory that every device can reach, under the rules of allocate and release. */
    tn_status (*allocate_pinned)(int device, size_t bytes, void **memory);
    void (*release_pinned)(int device, void *memory, size_t bytes);
    /* Queues a copy, to, from or between devices, on a stream of `device`. */
    tn_status (*copy)(int device, void *stream, void *to, tn_device to_device, const void *from, tn_device from_device,
                      size_t bytes);

    /* Streams are never destroyed. A lower number is a higher priority, and 0 is the usual one. */
    tn_status (*stream_create)(int device, int priority, void **stream);
    tn_status (*stream_query)(int device, void *stream, bool *done);
    tn_status (*stream_wait_event)(int device, void *stream, void *event);
    /* These three also report, once, a bad index that a finished kernel has flagged. */
    tn_status (*stream_synchronize)(int device, void *stream);
    tn_status (*device_synchronize)(int device);
    tn_status (*event_synchronize)(int device, void *event);

    tn_status (*event_create)(int device, bool timing, void **event);
    void (*event_destroy)(int device, void *event);
    tn_status (*event_record)(int device, void *event, void *stream);
    tn_status (*event_query)(int device, void *event, bool *done);
    tn_status (*event_elapsed)(int device, void *start, void *end, double *milliseconds);

    /* Between these two, work on the stream is recorded and not run; allocate must still work.
       capture_end leaves capture even when it fails. */
    tn_status (*capture_begin)(int device, void *stream);
    tn_status (*capture_end)(int device, void *stream, void **graph);
    tn_status (*graph_launch)(int device, void *graph, void *stream);
    void (*graph_destroy)(int device, void *graph);

    /* Optional. They open and close a named range on the calling thread, for the vendor's profiler. */
    void (*range_push)(const char *name);
    void (*range_pop)(void);
} tn_backend;

/* What a back-end plug-in exports. It fills in the table and registers its kernels; or it records an error that says
   what the machine lacks. It is called once. */
TN_API tn_status tn_backend_open(tn_backend *backend);

#endif
