/* What a context records when tensors cross between workers: the roots where they leave, and the anchors where they
   arrive. Neither holds on to a tensor's memory. */
#include "rpc/autograd/context.h"

/* A message's note is the number of its departure, or one of these. */
enum { NOTHING_RECORDED = -1, CONTEXT_ENDED = -2 };

/* ---- Steps of the tape that pass a gradient on as it is ---- */

/* Of the same shape, dtype and device, in the memory of one element. */
static tn_tensor *hollow_like(tn_tensor *tensor) {
    return tn_expand(tn_empty(TN_NO_DIMS, tn_tensor_dtype(tensor), tn_tensor_device(tensor)), tn_shape(tensor));
}

static tn_list *give_hollow(tn_function_context *context, tn_list *inputs, void *unused) {
    (void)context;
    (void)unused;
    return TN_LIST(hollow_like(tn_list_get(inputs, 0)));
}

static tn_list *give_same(tn_function_context *context, tn_list *tensors, void *unused) {
    (void)context;
    (void)unused;
    return tensors;
}

/* A later write to the tensor does not change this one's history. */
static tn_tensor *history_of(tn_tensor *tensor) {
    static const tn_function send = {sizeof send, "rpc_send", give_hollow, give_same};
    return tn_list_get(tn_function_apply(&send, TN_LIST(tensor), NULL, NULL), 0);
}

tn_tensor *writable_alias(tn_tensor *leaf) {
    static const tn_function receive = {sizeof receive, "rpc_receive", give_same, give_same};
    return tn_list_get(tn_function_apply(&receive, TN_LIST(leaf), NULL, NULL), 0);
}

/* ---- Records ---- */

static void departure_free(void *record) {
    tn_free(((struct departure *)record)->roots);
    free(record);
}

static void arrival_free(void *record) {
    tn_free(((struct arrival *)record)->anchors);
    tn_free(((struct arrival *)record)->grads);
    free(record);
}

void records_free(struct context *context) {
    for (int64_t i = 0; i < context->departures.count; i++)
        departure_free(context->departures.items[i]);
    for (int64_t i = 0; i < context->arrivals.count; i++)
        arrival_free(context->arrivals.items[i]);
    free(context->departures.items);
    free(context->arrivals.items);
}

/* Takes over the record, and gives its number; or NOTHING_RECORDED, with an error. */
static int64_t record_add(struct context *context, struct records *records, void *record, tn_destructor destroy) {
    int64_t index = NOTHING_RECORDED;
    pthread_mutex_lock(&context->lock);
    void **items =
        tn_error() ? NULL : heap_reserve(records->items, &records->capacity, records->count + 1, sizeof *items);
    if (items) {
        records->items = items;
        index = records->count++;
        items[index] = record;
    }
    pthread_mutex_unlock(&context->lock);
    if (!items)
        destroy(record);
    return index;
}

void *record_at(struct context *context, const struct records *records, int64_t index) {
    pthread_mutex_lock(&context->lock);
    void *record = index >= 0 && index < records->count ? records->items[index] : NULL;
    pthread_mutex_unlock(&context->lock);
    return record;
}

/* ---- The rider ---- */

/* False if the context has just ended, and so the callee would never hear of that. */
static bool note_callee(struct context *context, int rank) {
    pthread_mutex_lock(&context->lock);
    bool open = context->called != NULL;
    if (open)
        context->called[rank] = true;
    pthread_mutex_unlock(&context->lock);
    return open;
}

static int64_t depart(tn_rpc *rpc, int64_t tag, int to, bool is_answer, tn_list *tensors, void *unused) {
    (void)unused;
    struct context *context = context_find(rpc, tag, false, "rpc_autograd");
    if (!context || (!is_answer && !note_callee(context, to)))
        return CONTEXT_ENDED;
    int64_t count = tn_list_size(tensors);
    struct departure *departure =
        count > 0 && tn_is_grad_enabled() ? heap_alloc(sizeof *departure + (size_t)count * sizeof(int64_t)) : NULL;
    if (!departure)
        return NOTHING_RECORDED;
    departure->roots = tn_keep(tn_list_new());
    departure->count = count;
    for (int64_t i = 0; i < count; i++) {
        tn_list_append(departure->roots, history_of(tn_list_get(tensors, i)));
        departure->outputs[i] = NOT_TRACED;
    }
    return record_add(context, &context->departures, departure, departure_free);
}

static void arrive(tn_rpc *rpc, int64_t tag, int from, bool is_answer, int64_t note, tn_list *tensors, void *unused) {
    (void)unused;
    struct context *context = context_find(rpc, tag, !is_answer && note != CONTEXT_ENDED, "rpc_autograd");
    int64_t count = tn_list_size(tensors);
    struct arrival *arrival =
        context && note >= 0 && count > 0 ? heap_zeroed(1, sizeof *arrival + (size_t)count * sizeof(bool)) : NULL;
    if (!arrival)
        return;
    arrival->from = from;
    arrival->departure = note;
    arrival->anchors = tn_keep(tn_list_copy(tensors));
    arrival->count = count;
    tn_set_grad_enabled(true);
    for (int64_t i = 0; i < count; i++) {
        tn_tensor *leaf = tn_list_get(tensors, i);
        tn_list_set(tensors, i, writable_alias(leaf));
        tn_set_data(leaf, hollow_like(leaf));
        anchor_watch(context, arrival, i, leaf);
    }
    record_add(context, &context->arrivals, arrival, arrival_free);
}

const struct rpc_rider autograd_rider = {depart, arrive, NULL};
