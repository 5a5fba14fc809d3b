/* Finding devices, and ordering work on them with streams, events and graphs.

   Work on a GPU is queued on the context's current stream for that device, and the call returns at once. On the CPU
   work is done when the call returns; streams and events exist there too and are always complete, so that one
   program serves both. */
#ifndef TENSOR_DEVICE_H
#define TENSOR_DEVICE_H

#include <tensor/base.h>

#define TN_MAX_DEVICES 16 /* of one type; any further ones are not seen */

/* The first GPU if there is one, and otherwise the CPU. It never records an error. */
TN_API tn_device tn_best_device(void);
/* How many devices of this type can be used. It is 0, with no error, if there is no GPU, driver or plug-in. */
TN_API int tn_device_count(tn_device_type type);
/* Reads "cpu", "meta", "cuda" or "cuda:N". Other text, or a device that this machine lacks, is an error that says
   what is missing, and gives the CPU. */
TN_API tn_device tn_device_parse(const char *text);
/* The chip's own name, such as "NVIDIA H100 80GB HBM3". */
TN_API const char *tn_device_name(tn_device device);
/* Waits for all work on the device. A bad index that a GPU kernel met is reported here, or by any other wait. */
TN_API tn_status tn_synchronize(tn_device device);

/* ---- Streams ---- */

typedef struct tn_stream tn_stream;
typedef struct tn_event tn_event;

/* A lower number is a higher priority, and 0 is the usual one. A device has at most 255 streams at a time. */
TN_API tn_stream *tn_stream_new(tn_device device, int priority);
/* The stream that is current unless another is set. It is the library's own, not CUDA's legacy default stream. */
TN_API tn_stream *tn_default_stream(tn_device device);
TN_API tn_stream *tn_current_stream(tn_device device);
/* Makes this the current stream of its device, until the innermost scope ends. */
TN_API tn_status tn_set_stream(tn_stream *stream);
TN_API tn_device tn_stream_device(tn_stream *stream);
/* The cudaStream_t, for your own kernels and other libraries. NULL on the CPU. */
TN_API void *tn_stream_native(tn_stream *stream);
/* Whether all work queued so far is done. */
TN_API bool tn_stream_query(tn_stream *stream);
TN_API tn_status tn_stream_synchronize(tn_stream *stream);
/* Later work on `stream` waits for the event, or for all that `other` holds now. The host does not wait. */
TN_API tn_status tn_stream_wait_event(tn_stream *stream, tn_event *event);
TN_API tn_status tn_stream_wait_stream(tn_stream *stream, tn_stream *other);
/* The same, either way, with another library's cudaStream_t on the same device. On the CPU they do nothing. */
TN_API tn_status tn_stream_wait_native(tn_stream *stream, void *native);
TN_API tn_status tn_native_wait_stream(void *native, tn_stream *stream);

/* A tensor's memory belongs to the stream that was current when it was made, and is reused there as soon as it is
   freed. If another stream uses the tensor, say so with this: reuse then waits for that stream too. */
TN_API tn_status tn_record_stream(tn_tensor *tensor, tn_stream *stream);

/* ---- Events ---- */

/* An event without timing is cheaper. One that was never recorded counts as complete. */
TN_API tn_event *tn_event_new(tn_device device, bool timing);
/* Marks the present end of a stream of the event's device. NULL means the current stream. */
TN_API tn_status tn_event_record(tn_event *event, tn_stream *stream);
TN_API bool tn_event_query(tn_event *event);
TN_API tn_status tn_event_synchronize(tn_event *event);
/* Milliseconds between two timing events, which must both be complete. */
TN_API double tn_event_elapsed_time(tn_event *start, tn_event *end);

/* ---- CUDA graphs ----

   A graph records the GPU work of a stretch of code, such as a whole training step, and replays it with one launch:

       step();                                  // once as usual, so that the optimizer makes its state
       tn_cuda_graph *graph = tn_cuda_graph_begin(device);
       tn_tensor *loss = step();                // recorded, not run
       tn_cuda_graph_end(graph);
       for (...) {
           tn_copy_(x, next_batch);
           tn_cuda_graph_replay(graph);         // refills `loss`
       }

   A graph holds addresses. Tensors made before the capture must outlive it, and get new values in place. Tensors made
   during the capture come from a pool that is the graph's alone. Each replay draws new random numbers, and follows
   the optimizer's learning rate. Waiting for the GPU, as tn_item does, is an error during capture. */

typedef struct tn_cuda_graph tn_cuda_graph;

/* Starts to capture this context's work, on a stream of the graph's own. */
TN_API tn_cuda_graph *tn_cuda_graph_begin(tn_device device);
/* Ends the capture, even if an error is pending; the graph can then only be freed. Call it on the same thread.
   Any other stream that joined the capture must have been waited for. */
TN_API tn_status tn_cuda_graph_end(tn_cuda_graph *graph);
/* Whether this context is between those two calls. */
TN_API bool tn_cuda_graph_is_capturing(void);
/* Queues the recorded work on the current stream. */
TN_API tn_status tn_cuda_graph_replay(tn_cuda_graph *graph);

#endif
