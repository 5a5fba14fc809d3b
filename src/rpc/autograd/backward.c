/* A backward pass across workers. Each runs one tn_backward_pass, and there are two rounds of calls.

   The first traces: a worker whose pass reaches an anchor tells the sender, which adds that root to its own pass. So
   every pass comes to know exactly which gradients it will get. The second carries the gradients. In both, a call is
   answered once all the calls that it led to are, so the round is over when the first worker has its answers.

   A failure further on is answered as its code and message, and not as an error: every call on the way back would add
   its name to that, and push the cause out. */
#include "core/caller.h"
#include "rpc/autograd/context.h"

enum { RETAIN_GRAPH = 1, CREATE_GRAPH = 2 };

/* The context whose pass this thread is running, under its lock. */
static _Thread_local struct context *running;

/* ---- Turns: the stretches for which a thread has a context's pass ---- */

static void turn_begin(struct context *context) {
    pthread_mutex_lock(&context->pass_lock);
    tn_error_restore(&context->failure);
    context->calls = tn_rpc_values_new();
}

static void call_sender(struct context *context, const struct arrival *arrival, const char *function,
                        tn_rpc_values *args) {
    const char *sender = tn_rpc_worker_name(context->rpc, arrival->from);
    tn_rpc_values_append(context->calls, tn_rpc_async(context->rpc, sender, function, args));
}

static tn_rpc_values *first_failure(tn_future *done, void *unused) {
    (void)unused;
    tn_rpc_values *failures = tn_future_wait(done);
    if (failures && tn_rpc_values_size(failures) == 0)
        return NULL;
    if (failures)
        return TN_RPC_VALUES(tn_rpc_get(failures, 0), tn_rpc_get(failures, 1));
    tn_saved_error error;
    tn_error_take(&error);
    return TN_RPC_VALUES(tn_int(error.code), tn_rpc_string(error.message));
}

/* Gives the future of the turn's calls: no values, or a failure. */
static tn_future *turn_end(struct context *context) {
    tn_rpc_values *calls = context->calls;
    tn_error_take(&context->failure);
    tn_error_restore(&context->failure);
    if (tn_error())
        context->failed = true;
    pthread_mutex_unlock(&context->pass_lock);
    int64_t count = tn_error() ? 0 : tn_rpc_values_size(calls);
    tn_future **futures = heap_zeroed((size_t)count, sizeof *futures);
    for (int64_t i = 0; futures && i < count; i++)
        futures[i] = tn_rpc_get(calls, i);
    tn_future *all = tn_future_collect_all(futures, count);
    free(futures);
    return tn_future_then(all, first_failure, NULL, NULL);
}

/* ---- Tracing ---- */

static void forget_last_pass(struct context *context) {
    struct departure *departure;
    for (int64_t i = 0; (departure = record_at(context, &context->departures, i)); i++)
        for (int64_t item = 0; item < departure->count; item++)
            departure->outputs[item] = NOT_TRACED;
    struct arrival *arrival;
    for (int64_t i = 0; (arrival = record_at(context, &context->arrivals, i)); i++)
        for (int64_t item = 0; item < arrival->count; item++)
            arrival->reached[item] = false;
}

static void join_pass(struct context *context, int64_t id, int64_t flags) {
    if (context->pass && context->pass_id != id)
        tn_error_set(TN_ERROR_STATE, "rpc_backward: another pass in this context is running, or has failed");
    if (context->pass || tn_error())
        return;
    forget_last_pass(context);
    tn_backward_options options = tn_backward_defaults();
    options.retain_graph = flags & RETAIN_GRAPH;
    options.create_graph = flags & CREATE_GRAPH;
    tn_scope scope = tn_scope_begin();
    tn_set_grad_table(context->gradients);
    context->pass = tn_keep(tn_backward_pass_new(&options));
    context->pass_id = id;
    tn_scope_end(scope);
}

static int64_t add_output(struct context *context, tn_tensor *output) {
    context->awaited++;
    return tn_backward_pass_add_output(context->pass, output);
}

/* Tells the sender of those tensors of an arrival that the pass has newly come to reach. */
static void trace_arrival(struct context *context, struct arrival *arrival, int64_t flags) {
    tn_scope scope = tn_scope_begin();
    tn_rpc_values *args = NULL;
    for (int64_t item = 0; item < arrival->count; item++) {
        if (arrival->reached[item] || !tn_backward_pass_reaches(context->pass, tn_list_get(arrival->anchors, item)))
            continue;
        if (!args)
            args = TN_RPC_VALUES(tn_int(context->pass_id), tn_int(arrival->departure), tn_int(flags));
        tn_rpc_values_append(args, tn_int(item));
        arrival->reached[item] = true;
        arrival->missing++;
    }
    if (args)
        call_sender(context, arrival, "tensor.autograd.trace", args);
    tn_scope_end(scope);
}

static void trace_arrivals(struct context *context, int64_t flags) {
    struct arrival *arrival;
    for (int64_t i = 0; !tn_error() && (arrival = record_at(context, &context->arrivals, i)); i++)
        trace_arrival(context, arrival, flags);
}

/* The arguments of both calls begin with the pass's id and the departure's number. */
static struct departure *departure_named(struct context *context, tn_rpc_values *args) {
    struct departure *departure = record_at(context, &context->departures, tn_rpc_get_int(args, 1));
    if (!departure)
        tn_error_set(TN_ERROR_ARGUMENT, "rpc_backward: this worker sent no such message");
    return tn_error() ? NULL : departure;
}

/* They go on with the flags, and the positions of tensors in that message. */
static tn_future *hear_trace(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)unused;
    struct context *context = context_current(rpc, "rpc_backward");
    struct departure *departure = context ? departure_named(context, args) : NULL;
    if (!departure)
        return NULL;
    int64_t flags = tn_rpc_get_int(args, 2);
    turn_begin(context);
    join_pass(context, tn_rpc_get_int(args, 0), flags);
    for (int64_t i = 3; i < tn_rpc_values_size(args) && !tn_error(); i++) {
        int64_t item = tn_rpc_get_int(args, i);
        if (item < 0 || item >= departure->count || departure->outputs[item] != NOT_TRACED)
            tn_error_set(TN_ERROR_ARGUMENT, "rpc_backward: tensor %lld cannot be traced", (long long)item);
        else
            departure->outputs[item] = add_output(context, tn_list_get(departure->roots, item));
    }
    trace_arrivals(context, flags);
    return turn_end(context);
}

/* ---- Gradients ---- */

/* The tape can outlast the context, so `arrival` counts only while the context of that serial is running. */
struct anchor {
    int64_t serial;
    struct arrival *arrival;
    int64_t item;
};

/* The gradients of one message go back together. */
static void reach_anchor(tn_tensor *grad, void *data) {
    const struct anchor *anchor = data;
    struct context *context = running;
    if (!context || context->serial != anchor->serial || !anchor->arrival->reached[anchor->item]) {
        tn_error_set(TN_ERROR_AUTOGRAD, "backward: a tensor came from a remote call; its gradient needs "
                                        "tn_rpc_backward, in the autograd context of that call");
        return;
    }
    struct arrival *arrival = anchor->arrival;
    if (!arrival->grads) {
        arrival->grads = tn_keep(tn_list_new());
        for (int64_t item = 0; item < arrival->count; item++)
            tn_list_append(arrival->grads, NULL);
    }
    tn_list_set(arrival->grads, anchor->item, grad);
    tn_set_grad(tn_list_get(arrival->anchors, anchor->item), NULL);
    if (--arrival->missing > 0)
        return;
    call_sender(context, arrival, "tensor.autograd.gradients",
                TN_RPC_VALUES(tn_int(context->pass_id), tn_int(arrival->departure), arrival->grads));
    tn_free(arrival->grads);
    arrival->grads = NULL;
}

void anchor_watch(const struct context *context, struct arrival *arrival, int64_t item, tn_tensor *leaf) {
    struct anchor *anchor = heap_alloc(sizeof *anchor);
    if (!anchor)
        return;
    *anchor = (struct anchor){context->serial, arrival, item};
    tn_register_post_accumulate_grad_hook(leaf, reach_anchor, anchor, free);
}

static void supply(struct context *context, int64_t output, tn_tensor *grad) {
    struct context *outer = running;
    running = context;
    tn_backward_pass_supply(context->pass, output, grad);
    running = outer;
    if (--context->awaited == 0) {
        tn_free(context->pass);
        context->pass = NULL;
    }
}

/* The arguments go on with a list, which has a gradient for each tensor of the message that was traced. */
static tn_future *hear_gradients(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)unused;
    struct context *context = context_current(rpc, "rpc_backward");
    const struct departure *departure = context ? departure_named(context, args) : NULL;
    if (!departure)
        return NULL;
    tn_list *grads = tn_rpc_get_list(args, 2);
    turn_begin(context);
    if (!context->pass || context->pass_id != tn_rpc_get_int(args, 0))
        tn_error_set(TN_ERROR_STATE, "rpc_backward: gradients came for a pass that is not running");
    for (int64_t item = 0; item < departure->count && !tn_error(); item++) {
        if (departure->outputs[item] == NOT_TRACED)
            continue;
        tn_device device = tn_tensor_device(tn_list_get(departure->roots, item));
        supply(context, departure->outputs[item], tn_to_device(tn_list_get(grads, item), device));
    }
    return turn_end(context);
}

/* ---- Starting a pass ---- */

static void finish_round(struct context *context) {
    tn_rpc_values *failure = tn_future_wait(turn_end(context));
    if (failure && tn_rpc_values_size(failure) > 0) {
        int64_t code = tn_rpc_get_int(failure, 0);
        const char *message = tn_rpc_get_string(failure, 1);
        if (message)
            tn_error_set(code > 0 && code <= INT32_MAX ? (tn_status)code : TN_ERROR_PEER, "%s", message);
    }
}

/* A hook that waits for the end of the pass, as DDP's does, learns now that it will not come. */
static void abandon(struct context *context, int64_t id) {
    pthread_mutex_lock(&context->pass_lock);
    context->failed = true;
    if (context->pass_id == id) {
        tn_free(context->pass);
        context->pass = NULL;
    }
    pthread_mutex_unlock(&context->pass_lock);
}

static void run_pass(struct context *context, tn_list *outputs, tn_list *grads, int64_t flags) {
    int64_t id = unique_id(context->rpc), count = tn_list_size(outputs);
    turn_begin(context);
    join_pass(context, id, flags);
    for (int64_t i = 0; i < count && !tn_error(); i++)
        add_output(context, tn_list_get(outputs, i));
    trace_arrivals(context, flags);
    finish_round(context);

    turn_begin(context);
    for (int64_t i = 0; i < count && !tn_error(); i++)
        supply(context, i, tn_list_get(grads, i));
    finish_round(context);
    if (tn_error())
        abandon(context, id);
}

static tn_tensor *first_gradient(tn_tensor *output, tn_tensor *given, long long index) {
    if (!output || !tn_requires_grad(output))
        tn_error_set(TN_ERROR_AUTOGRAD, "rpc_backward: output %lld does not require a gradient", index);
    else if (!given && (tn_numel(output) != 1 || tn_dtype_is_complex(tn_tensor_dtype(output))))
        tn_error_set(TN_ERROR_AUTOGRAD, "rpc_backward: output %lld needs a gradient, as it is not one real number",
                     index);
    return given ? given : tn_ones_like(output);
}

tn_status tn_rpc_backward_with(tn_rpc *rpc, tn_list *outputs, tn_list *grad_outputs, const tn_backward_options *given) {
    NAME_HANDLE_ERRORS();
    const char *caller = "rpc_backward";
    tn_scope scope = tn_scope_begin();
    tn_backward_options options = tn_backward_defaults();
    struct context *context = context_sound(rpc, caller);
    options_read(&options, sizeof options, given, caller);
    long long count = tn_list_size(outputs), grad_count = grad_outputs ? tn_list_size(grad_outputs) : count;
    if (count == 0)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: there are no outputs", caller);
    if (grad_count != count)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: got %lld gradients for %lld outputs", caller, grad_count, count);
    if (context && running == context)
        tn_error_set(TN_ERROR_STATE, "%s: it cannot be called from a pass of the same context", caller);
    tn_list *grads = tn_list_new();
    for (int64_t i = 0; i < count && !tn_error(); i++)
        tn_list_append(grads,
                       first_gradient(tn_list_get(outputs, i), grad_outputs ? tn_list_get(grad_outputs, i) : NULL, i));
    if (context && !tn_error())
        run_pass(context, outputs, grads,
                 (options.retain_graph ? RETAIN_GRAPH : 0) | (options.create_graph ? CREATE_GRAPH : 0));
    tn_scope_end(scope);
    return tn_error_code();
}

tn_status tn_rpc_backward(tn_rpc *rpc, tn_tensor *loss) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    tn_rpc_backward_with(rpc, TN_LIST(loss), NULL, NULL);
    tn_scope_end(scope);
    return tn_error_code();
}

void backward_install(tn_rpc *rpc) {
    rpc_register_builtin(rpc, "tensor.autograd.trace", NULL, hear_trace, NULL, NULL);
    rpc_register_builtin(rpc, "tensor.autograd.gradients", NULL, hear_gradients, NULL, NULL);
}
