/* The collectives' front end: it checks a call, makes its tensors contiguous vectors, and starts it on a back end. */
#include "distributed/group/group.h"

#include <inttypes.h>

/* A call as its public function got it. One that works in place has its tensor as both input and output. */
struct request {
    tn_collective_kind kind;
    tn_tensor *input, *output;
    tn_collective_op op;
    int peer, tag;
    const int64_t *input_splits, *output_splits;
};

/* Which ranks use a tensor. */
enum users { NOBODY, EVERYONE, THE_PEER, THE_OTHERS };
enum larger { NEITHER, THE_INPUT, THE_OUTPUT };

static const struct rule {
    const char *name;
    enum users input, output;
    enum larger larger;
    bool reduces;
} rules[] = {
    [TN_COLLECTIVE_KIND_ALL_REDUCE] = {"all_reduce", EVERYONE, EVERYONE, NEITHER, true},
    [TN_COLLECTIVE_KIND_BROADCAST] = {"broadcast", THE_PEER, THE_OTHERS, NEITHER, false},
    [TN_COLLECTIVE_KIND_REDUCE] = {"reduce", EVERYONE, THE_PEER, NEITHER, true},
    [TN_COLLECTIVE_KIND_ALL_GATHER] = {"all_gather", EVERYONE, EVERYONE, THE_OUTPUT, false},
    [TN_COLLECTIVE_KIND_REDUCE_SCATTER] = {"reduce_scatter", EVERYONE, EVERYONE, THE_INPUT, true},
    [TN_COLLECTIVE_KIND_GATHER_TO_RANK] = {"gather_to_rank", EVERYONE, THE_PEER, THE_OUTPUT, false},
    [TN_COLLECTIVE_KIND_SCATTER_FROM_RANK] = {"scatter_from_rank", THE_PEER, EVERYONE, THE_INPUT, false},
    [TN_COLLECTIVE_KIND_ALL_TO_ALL] = {"all_to_all", EVERYONE, EVERYONE, NEITHER, false},
    [TN_COLLECTIVE_KIND_BARRIER] = {"barrier", NOBODY, NOBODY, NEITHER, false},
    [TN_COLLECTIVE_KIND_SEND] = {"send", EVERYONE, NOBODY, NEITHER, false},
    [TN_COLLECTIVE_KIND_RECV] = {"recv", NOBODY, EVERYONE, NEITHER, false},
};

static bool is_message(tn_collective_kind kind) {
    return kind == TN_COLLECTIVE_KIND_SEND || kind == TN_COLLECTIVE_KIND_RECV;
}

/* ---- Checks ---- */

static void check_peer(const tn_collective *call, const struct group *group) {
    if (call->peer < 0 || call->peer >= group->world_size)
        tn_error_set(TN_ERROR_INDEX, "%s: a group of %d has no rank %d", call->name, group->world_size, call->peer);
    else if (is_message(call->kind) && call->peer == group->rank)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: rank %d cannot exchange a message with itself", call->name, call->peer);
    else if (call->tag < 0)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: a tag cannot be negative, but is %d", call->name, call->tag);
}

/* Gives the tensor if this rank uses it, and otherwise NULL. */
static tn_tensor *used_tensor(tn_tensor *tensor, enum users users, const tn_collective *call, int rank) {
    if (tn_error() || !(users == EVERYONE || users == (rank == call->peer ? THE_PEER : THE_OTHERS)))
        return NULL;
    if (tn_numel(tensor) >= 0)
        return tensor;
    tn_error_clear();
    tn_error_set(TN_ERROR_HANDLE, "%s: expected a tensor, but got %s", call->name,
                 tensor ? "a handle that is stale or of another kind" : "NULL");
    return NULL;
}

static void check_op(tn_collective *call) {
    tn_collective_op op = call->op;
    const char *fault = NULL;
    if ((unsigned)op > TN_COLLECTIVE_BXOR)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %d is no tn_collective_op", call->name, (int)op);
    else if (tn_dtype_is_complex(call->dtype))
        fault = op > TN_COLLECTIVE_AVG ? "only a sum or an average" : NULL;
    else if (tn_dtype_is_floating_point(call->dtype))
        fault = op >= TN_COLLECTIVE_BAND ? "no bitwise op" : NULL;
    else if (op == TN_COLLECTIVE_AVG)
        fault = "no average";
    else if (call->dtype == TN_BOOL && op <= TN_COLLECTIVE_PRODUCT)
        call->op = op == TN_COLLECTIVE_SUM ? TN_COLLECTIVE_MAX : TN_COLLECTIVE_MIN;
    if (fault)
        tn_error_set(TN_ERROR_DTYPE, "%s: %s takes %s", call->name, tn_dtype_name(call->dtype), fault);
}

static void check_pair(const tn_collective *call, tn_tensor *input, tn_tensor *output, int world_size) {
    enum larger larger = rules[call->kind].larger;
    int64_t all = tn_numel(larger == THE_INPUT ? input : output);
    if (tn_tensor_dtype(input) != tn_tensor_dtype(output))
        tn_error_set(TN_ERROR_DTYPE, "%s: the input is %s, but the output is %s", call->name,
                     tn_dtype_name(tn_tensor_dtype(input)), tn_dtype_name(tn_tensor_dtype(output)));
    else if (!tn_device_equal(tn_tensor_device(input), tn_tensor_device(output)))
        tn_error_set(TN_ERROR_DEVICE, "%s: the input is on %s, but the output is on %s", call->name,
                     tn_device_text(tn_tensor_device(input)).text, tn_device_text(tn_tensor_device(output)).text);
    else if (larger != NEITHER && (all % world_size != 0 || all / world_size != call->count))
        tn_error_set(TN_ERROR_SHAPE, "%s: with %d ranks, the input %s does not fit the output %s", call->name,
                     world_size, tn_dims_text(tn_shape(input)).text, tn_dims_text(tn_shape(output)).text);
}

static void check_writable(const tn_collective *call, tn_tensor *output) {
    tn_dims shape = tn_shape(output), strides = tn_strides(output);
    for (int64_t dim = 0; dim < shape.count; dim++)
        if (shape.at[dim] > 1 && strides.at[dim] == 0 && tn_numel(output) > 0)
            tn_error_set(TN_ERROR_ARGUMENT, "%s: cannot write to an expanded tensor, whose elements share memory",
                         call->name);
}

/* Turns counts of rows into counts of elements, on the heap. */
static int64_t *split_counts(tn_tensor *tensor, const int64_t *splits, int world_size, const char *role) {
    int64_t rows = tn_dim(tensor) > 0 ? tn_size(tensor, 0) : 1, left = rows;
    int64_t *counts = heap_zeroed((size_t)world_size, sizeof *counts);
    for (int rank = 0; counts && rank < world_size && left >= 0; rank++) {
        int64_t split = splits ? splits[rank] : rows / world_size;
        left = split < 0 ? -1 : left - split;
        counts[rank] = left >= 0 && split > 0 ? split * (tn_numel(tensor) / rows) : 0;
    }
    if (left != 0 && splits)
        tn_error_set(TN_ERROR_SHAPE,
                     "all_to_all: the %s's splits must be 0 or more, and add up to its %" PRId64 " rows", role, rows);
    else if (left != 0)
        tn_error_set(TN_ERROR_SHAPE, "all_to_all: the %s's %" PRId64 " rows do not split evenly among %d ranks", role,
                     rows, world_size);
    return counts;
}

static void check_splits(tn_collective *call, const struct request *request, const struct group *group) {
    const int64_t *sent = split_counts(request->input, request->input_splits, group->world_size, "input");
    const int64_t *received = split_counts(request->output, request->output_splits, group->world_size, "output");
    call->count = 0;
    call->input_counts = sent;
    call->output_counts = received;
    if (sent && received && sent[group->rank] != received[group->rank])
        tn_error_set(TN_ERROR_SHAPE, "all_to_all: rank %d sends itself %" PRId64 " elements, but expects %" PRId64,
                     group->rank, sent[group->rank], received[group->rank]);
}

/* Fills in what the call's tensors say. */
static void check_tensors(tn_collective *call, const struct request *request, const struct group *group) {
    const struct rule *rule = &rules[call->kind];
    tn_tensor *input = request->input, *output = request->output;
    tn_tensor *smaller = input && rule->larger != THE_INPUT ? input : output;
    call->count = tn_numel(smaller);
    call->dtype = tn_tensor_dtype(smaller);
    call->device = tn_tensor_device(smaller);
    if (input && output)
        check_pair(call, input, output, group->world_size);
    if (output)
        check_writable(call, output);
    if (rule->reduces)
        check_op(call);
    if (call->kind == TN_COLLECTIVE_KIND_ALL_TO_ALL)
        check_splits(call, request, group);
}

/* ---- Choosing a back end, and staging tensors for it ---- */

static bool choose_engine(struct work *work) {
    struct group *group = work->group;
    tn_collective *call = &work->call;
    pthread_mutex_lock(&group->lock);
    if (call->kind == TN_COLLECTIVE_KIND_BARRIER)
        call->device = group->last_device;
    else if (!is_message(call->kind))
        group->last_device = call->device;
    pthread_mutex_unlock(&group->lock);

    work->engine = &group->engines[call->device.type == TN_DEVICE_CUDA && group->engines[1].backend ? 1 : 0];
    const tn_collective_backend *backend = work->engine->backend;
    if (call->device.type == backend->device_type)
        return true;
    if (call->device.type == TN_DEVICE_CUDA)
        call->device = tn_cpu();
    else if (call->kind == TN_COLLECTIVE_KIND_BARRIER)
        call->device = tn_cuda(tn_get_local_rank());
    else
        tn_error_set(TN_ERROR_DEVICE, "%s: the back end \"%s\" takes no tensor on %s", call->name, backend->name,
                     tn_device_text(call->device).text);
    return !tn_error();
}

static bool is_ready_for(const tn_collective *call, tn_tensor *tensor) {
    return tn_is_contiguous(tensor) && tn_device_equal(tn_tensor_device(tensor), call->device);
}

static tn_tensor *vector_view(tn_tensor *tensor) {
    return tn_view(tn_detach(tensor), TN_DIMS(tn_numel(tensor)));
}

static tn_tensor *vector_copy(const tn_collective *call, tn_tensor *tensor) {
    tn_tensor *copy = tn_empty(tn_shape(tensor), call->dtype, call->device);
    tn_copy_(copy, tensor);
    return vector_view(copy);
}

/* Whether two vectors share memory in a way that back ends need not expect. */
static bool clash(const tn_collective *call, tn_tensor *input, tn_tensor *output, int rank) {
    uintptr_t from = (uintptr_t)tn_data_ptr(input), to = (uintptr_t)tn_data_ptr(output);
    size_t width = tn_dtype_size(call->dtype), own_part = (size_t)rank * (size_t)call->count * width;
    enum larger larger = rules[call->kind].larger;
    if ((larger == THE_OUTPUT && from == to + own_part) || (larger == THE_INPUT && to == from + own_part))
        return false;
    return from < to + (size_t)tn_numel(output) * width && to < from + (size_t)tn_numel(input) * width;
}

static void stage(struct work *work, tn_tensor *input, tn_tensor *output) {
    tn_collective *call = &work->call;
    bool in_place = call->kind == TN_COLLECTIVE_KIND_ALL_REDUCE || call->kind == TN_COLLECTIVE_KIND_REDUCE;
    tn_tensor *from = NULL, *to = NULL;
    if (input)
        from = is_ready_for(call, input) ? vector_view(input) : vector_copy(call, input);
    if (output && is_ready_for(call, output)) {
        to = in_place ? tn_ref(from) : vector_view(output);
        if (from && to && !in_place && clash(call, from, to, work->group->rank))
            from = tn_clone(from);
        tn_increment_version(output);
    } else if (output) {
        work->target = tn_keep(tn_detach(output));
        to = in_place ? tn_ref(from) : tn_empty(TN_DIMS(tn_numel(output)), call->dtype, call->device);
    }
    call->input = tn_keep(from);
    call->output = tn_keep(to);
}

/* ---- Starting ---- */

/* Whether or not it fails, the work must then be finished. */
static void start(struct work *work, struct group *group, struct request request, bool blocking) {
    const struct rule *rule = &rules[request.kind];
    tn_collective *call = &work->call;
    work->group = group;
    *call = (tn_collective){.size = sizeof *call,
                            .name = rule->name,
                            .kind = request.kind,
                            .op = request.op,
                            .peer = request.peer,
                            .tag = request.tag,
                            .dtype = TN_UINT8,
                            .blocking = blocking};
    if (!tn_cuda_graph_is_capturing())
        orphans_collect(group, false);
    if (tn_error() || !group_is_usable(group, call->name))
        return;
    check_peer(call, group);
    request.input = used_tensor(request.input, rule->input, call, group->rank);
    request.output = used_tensor(request.output, rule->output, call, group->rank);
    if (!tn_error() && call->kind != TN_COLLECTIVE_KIND_BARRIER)
        check_tensors(call, &request, group);
    if (tn_error() || !choose_engine(work))
        return;

    const tn_collective_backend *backend = work->engine->backend;
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    if (call->device.type == TN_DEVICE_CPU && tn_cuda_graph_is_capturing())
        tn_error_set(TN_ERROR_STATE, "%s: a CUDA graph cannot capture the back end \"%s\"", call->name, backend->name);
    stage(work, request.input, request.output);
    tn_status status = tn_error() ? TN_OK : backend->start(work->engine->state, call, &work->pending);
    if (work->pending && !backend->wait) {
        work->pending = NULL;
        tn_error_set(TN_ERROR_STATE, "%s: the back end \"%s\" made a work, but has no `wait`", call->name,
                     backend->name);
    }
    if (status != TN_OK)
        tn_error_set(status, "%s: the back end \"%s\" failed", call->name, backend->name);
    tn_scope_end(scope);
}

static tn_status run(tn_process_group *handle, struct request request) {
    struct group *group = group_get(handle, rules[request.kind].name);
    if (group) {
        struct work work = {0};
        start(&work, group, request, true);
        group_abort_on_error(group);
        work_finish(&work);
    }
    return tn_error_code();
}

static tn_work *launch(tn_process_group *handle, struct request request) {
    struct group *group = group_get(handle, rules[request.kind].name);
    if (!group)
        return NULL;
    struct work *work = heap_zeroed(1, sizeof *work);
    if (work)
        start(work, group, request, false);
    tn_work *published = work ? work_publish(work, handle) : NULL;
    group_abort_on_error(group);
    return published;
}

/* ---- The public functions ---- */

tn_status tn_all_reduce(tn_tensor *tensor, tn_collective_op op, tn_process_group *group) {
    return run(group, (struct request){TN_COLLECTIVE_KIND_ALL_REDUCE, tensor, tensor, .op = op});
}

tn_work *tn_all_reduce_async(tn_tensor *tensor, tn_collective_op op, tn_process_group *group) {
    return launch(group, (struct request){TN_COLLECTIVE_KIND_ALL_REDUCE, tensor, tensor, .op = op});
}

tn_status tn_broadcast(tn_tensor *tensor, int source, tn_process_group *group) {
    return run(group, (struct request){TN_COLLECTIVE_KIND_BROADCAST, tensor, tensor, .peer = source});
}

tn_work *tn_broadcast_async(tn_tensor *tensor, int source, tn_process_group *group) {
    return launch(group, (struct request){TN_COLLECTIVE_KIND_BROADCAST, tensor, tensor, .peer = source});
}

tn_status tn_reduce(tn_tensor *tensor, int destination, tn_collective_op op, tn_process_group *group) {
    return run(group, (struct request){TN_COLLECTIVE_KIND_REDUCE, tensor, tensor, .op = op, .peer = destination});
}

tn_work *tn_reduce_async(tn_tensor *tensor, int destination, tn_collective_op op, tn_process_group *group) {
    return launch(group, (struct request){TN_COLLECTIVE_KIND_REDUCE, tensor, tensor, .op = op, .peer = destination});
}

tn_status tn_all_gather(tn_tensor *output, tn_tensor *input, tn_process_group *group) {
    return run(group, (struct request){TN_COLLECTIVE_KIND_ALL_GATHER, .input = input, .output = output});
}

tn_work *tn_all_gather_async(tn_tensor *output, tn_tensor *input, tn_process_group *group) {
    return launch(group, (struct request){TN_COLLECTIVE_KIND_ALL_GATHER, .input = input, .output = output});
}

tn_status tn_reduce_scatter(tn_tensor *output, tn_tensor *input, tn_collective_op op, tn_process_group *group) {
    return run(group, (struct request){TN_COLLECTIVE_KIND_REDUCE_SCATTER, input, output, .op = op});
}

tn_work *tn_reduce_scatter_async(tn_tensor *output, tn_tensor *input, tn_collective_op op, tn_process_group *group) {
    return launch(group, (struct request){TN_COLLECTIVE_KIND_REDUCE_SCATTER, input, output, .op = op});
}

tn_status tn_gather_to_rank(tn_tensor *output, tn_tensor *input, int destination, tn_process_group *group) {
    return run(group, (struct request){TN_COLLECTIVE_KIND_GATHER_TO_RANK, input, output, .peer = destination});
}

tn_work *tn_gather_to_rank_async(tn_tensor *output, tn_tensor *input, int destination, tn_process_group *group) {
    return launch(group, (struct request){TN_COLLECTIVE_KIND_GATHER_TO_RANK, input, output, .peer = destination});
}

tn_status tn_scatter_from_rank(tn_tensor *output, tn_tensor *input, int source, tn_process_group *group) {
    return run(group, (struct request){TN_COLLECTIVE_KIND_SCATTER_FROM_RANK, input, output, .peer = source});
}

tn_work *tn_scatter_from_rank_async(tn_tensor *output, tn_tensor *input, int source, tn_process_group *group) {
    return launch(group, (struct request){TN_COLLECTIVE_KIND_SCATTER_FROM_RANK, input, output, .peer = source});
}

tn_status tn_all_to_all(tn_tensor *output, tn_tensor *input, const int64_t *output_splits, const int64_t *input_splits,
                        tn_process_group *group) {
    return run(group, (struct request){TN_COLLECTIVE_KIND_ALL_TO_ALL, input, output, .input_splits = input_splits,
                                       .output_splits = output_splits});
}

tn_work *tn_all_to_all_async(tn_tensor *output, tn_tensor *input, const int64_t *output_splits,
                             const int64_t *input_splits, tn_process_group *group) {
    return launch(group, (struct request){TN_COLLECTIVE_KIND_ALL_TO_ALL, input, output, .input_splits = input_splits,
                                          .output_splits = output_splits});
}

tn_status tn_barrier(tn_process_group *group) {
    return run(group, (struct request){.kind = TN_COLLECTIVE_KIND_BARRIER});
}

tn_work *tn_barrier_async(tn_process_group *group) {
    return launch(group, (struct request){.kind = TN_COLLECTIVE_KIND_BARRIER});
}

tn_status tn_send(tn_tensor *tensor, int destination, int tag, tn_process_group *group) {
    return run(group, (struct request){TN_COLLECTIVE_KIND_SEND, .input = tensor, .peer = destination, .tag = tag});
}

tn_work *tn_send_async(tn_tensor *tensor, int destination, int tag, tn_process_group *group) {
    return launch(group, (struct request){TN_COLLECTIVE_KIND_SEND, .input = tensor, .peer = destination, .tag = tag});
}

tn_status tn_recv(tn_tensor *tensor, int source, int tag, tn_process_group *group) {
    return run(group, (struct request){TN_COLLECTIVE_KIND_RECV, .output = tensor, .peer = source, .tag = tag});
}

tn_work *tn_recv_async(tn_tensor *tensor, int source, int tag, tn_process_group *group) {
    return launch(group, (struct request){TN_COLLECTIVE_KIND_RECV, .output = tensor, .peer = source, .tag = tag});
}
