/* CUDA graphs: recording a context's GPU work, and replaying it. */
#include "core/generator.h"
#include "core/heap.h"
#include "core/stream.h"
#include "dispatch/call.h"

struct cuda_graph {
    struct object object;
    struct device *device;
    struct context *recorder; /* until the capture ends */
    struct capture capture;
    void *native; /* NULL if the capture failed */
    /* For each generator, its seed and first counter. Kernels read them on the device, so each replay draws afresh. */
    struct tensor *words;
    uint64_t seeds[MAX_CAPTURED_GENERATORS]; /* as `words` holds them, once there has been a replay */
    bool replayed;
};

static void finish_capture(struct cuda_graph *graph) {
    const struct device *device = graph->device;
    if (device->backend->capture_end(device->id.index, graph->capture.stream->native, &graph->native) != TN_OK)
        graph->native = NULL;
    graph->recorder->capture = NULL;
    graph->recorder = NULL;
    allocator_end_capture();
}

static void drop_native(struct cuda_graph *graph) {
    if (graph->native)
        graph->device->backend->graph_destroy(graph->device->id.index, graph->native);
    graph->native = NULL;
}

static void graph_destroy(struct object *object) {
    struct cuda_graph *graph = (struct cuda_graph *)object;
    if (graph->recorder)
        finish_capture(graph);
    drop_native(graph);
    if (graph->capture.pool)
        allocator_abandon_pool(&graph->device->allocator, graph->capture.pool);
    if (graph->capture.stream)
        stream_give_back(graph->capture.stream);
    for (int i = 0; i < graph->capture.generator_count; i++)
        object_release(graph->capture.generators[i]);
    object_release(graph->words);
    free(graph);
}

static bool start_capture(struct cuda_graph *graph, struct context *context) {
    struct device *device = graph->device;
    struct layout layout;
    layout_init(&layout, 1, &(int64_t){2 * MAX_CAPTURED_GENERATORS}, TN_INT64, device->id, "cuda_graph_begin");
    layout_set_format(&layout, TN_CONTIGUOUS_FORMAT);
    graph->words = tensor_empty(&layout.array, device);
    graph->capture.stream = graph->words ? stream_take(device, 0, "cuda_graph_begin") : NULL;
    if (!graph->capture.stream)
        return false;
    graph->capture.random_words = tensor_data(graph->words);
    graph->capture.replaced = stream_current(context, device);
    graph->capture.pool = allocator_begin_capture();
    if (device->backend->capture_begin(device->id.index, graph->capture.stream->native) != TN_OK) {
        allocator_end_capture();
        return false;
    }
    graph->recorder = context;
    context->capture = &graph->capture;
    return true;
}

tn_cuda_graph *tn_cuda_graph_begin(tn_device id) {
    struct context *context = context_get();
    if (!device_is_async(id))
        tn_error_set(TN_ERROR_DEVICE, "cuda_graph_begin: expected a GPU, but got %s", tn_device_text(id).text);
    else if (context->capture)
        tn_error_set(TN_ERROR_STATE, "cuda_graph_begin: another graph is being captured");
    struct device *device = pending_error() ? NULL : device_get(id, "cuda_graph_begin");
    struct cuda_graph *graph = device ? heap_zeroed(1, sizeof *graph) : NULL;
    if (!graph)
        return NULL;
    object_init(&graph->object, KIND_CUDA_GRAPH, graph_destroy);
    graph->device = device;
    if (start_capture(graph, context))
        return handle_new(graph);
    object_release(graph);
    return NULL;
}

tn_status tn_cuda_graph_end(tn_cuda_graph *handle) {
    struct cuda_graph *graph = handle_get(handle, KIND_CUDA_GRAPH, "cuda_graph_end");
    if (!graph)
        return pending_error();
    if (graph->recorder != context_get())
        return tn_error_set(TN_ERROR_STATE, "cuda_graph_end: this context is not capturing that graph");
    finish_capture(graph);
    if (pending_error())
        drop_native(graph);
    return pending_error();
}

/* The value travels as a kernel's argument, so the host neither waits nor keeps a buffer alive. */
static void write_word(const struct cuda_graph *graph, int index, uint64_t value) {
    struct tensor *word =
        tensor_new(&(tn_array){.numel = 1, .dtype = TN_INT64}, object_retain(graph->words->storage), index);
    struct tensor *number = tensor_number(&value, TN_INT64);
    if (word && number)
        tensor_copy(word, number);
    object_release(number);
    object_release(word);
}

tn_status tn_cuda_graph_replay(tn_cuda_graph *handle) {
    struct cuda_graph *graph = handle_use(handle, KIND_CUDA_GRAPH, "cuda_graph_replay");
    if (!graph)
        return pending_error();
    if (context_get()->capture || !graph->native)
        return tn_error_set(TN_ERROR_STATE, "cuda_graph_replay: %s",
                            graph->native || graph->recorder ? "a capture has not ended"
                                                             : "the graph's capture failed");
    for (int i = 0; i < graph->capture.generator_count; i++) {
        tn_random_state state = generator_take(graph->capture.generators[i], graph->capture.counters[i]);
        if (!graph->replayed || graph->seeds[i] != state.seed)
            write_word(graph, 2 * i, state.seed);
        graph->seeds[i] = state.seed;
        write_word(graph, 2 * i + 1, state.offset);
    }
    graph->replayed = !pending_error();
    graph->device->graph_replays++;
    struct stream *stream = stream_current(context_get(), graph->device);
    if (graph->replayed && storage_record_stream(graph->words->storage, stream) == TN_OK)
        graph->device->backend->graph_launch(graph->device->id.index, graph->native, stream->native);
    return pending_error();
}
