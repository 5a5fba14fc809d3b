/* From values to frames. */
#include "rpc/message.h"
#include "rpc/rref.h"
#include "rpc/values.h"

#include <inttypes.h>
#include <string.h>

/* ZeroMQ reads the frames in place, on its own thread, and each gives back a reference when it is done. */
struct parcel {
    atomic_llong references;
    struct peer *peer;
    int64_t bytes;
    struct wire_writer first;
    tn_list *large; /* kept: the tensors with frames of their own; or NULL */

    struct rref **rrefs;
    int64_t rref_count, rref_capacity;
    zmq_msg_t *parts;
    int64_t part_count;
};

struct packing {
    struct worker *worker;
    struct parcel *parcel;
    const char *function; /* for messages; NULL for an answer */
    tn_list *tracked;     /* the tensors that require a gradient, if the rider is to see them */
    int64_t total, large_bytes;
};

static void parcel_release(void *unused, void *data) {
    (void)unused;
    struct parcel *parcel = data;
    if (atomic_fetch_sub(&parcel->references, 1) > 1)
        return;
    parcel->peer->unsent_bytes -= parcel->bytes;
    tn_free(parcel->large);
    free(parcel->first.data);
    free(parcel->rrefs);
    free(parcel->parts);
    free(parcel);
}

/* ---- Values ---- */

static void refuse(const struct packing *packing, tn_status code, const char *reason) {
    if (packing->function)
        tn_error_set(code, "rpc: cannot send the arguments of \"%s\" to %s: %s", packing->function,
                     packing->parcel->peer->card.name, reason);
    else
        tn_error_set(code, "cannot send the results to %s: %s", packing->parcel->peer->card.name, reason);
}

static bool has_room(const struct packing *packing, int64_t more) {
    int64_t limit = packing->parcel->peer->card.max_message_bytes;
    bool too_many = packing->total > TN_RPC_MAX_VALUES;
    if (!too_many && more <= limit - packing->parcel->first.bytes - packing->large_bytes)
        return true;
    char reason[96];
    snprintf(reason, sizeof reason, "a message to it holds at most %" PRId64 " %s",
             too_many ? TN_RPC_MAX_VALUES : limit, too_many ? "values" : "bytes (max_message_bytes)");
    refuse(packing, TN_ERROR_ARGUMENT, reason);
    return false;
}

static unsigned flags_of(tn_tensor *tensor) {
    bool requires_grad = tn_requires_grad(tensor);
    if (tn_is_number(tensor) && !requires_grad)
        return WIRE_NUMBER;
    int64_t ndim = tn_dim(tensor);
    bool channels_last = (ndim == 4 || ndim == 5) && !tn_is_contiguous(tensor) &&
                         tn_is_contiguous_with(tensor, ndim == 4 ? TN_CHANNELS_LAST : TN_CHANNELS_LAST_3D);
    return (requires_grad ? WIRE_REQUIRES_GRAD : 0) | (channels_last ? WIRE_CHANNELS_LAST : 0) |
           (tn_tensor_device(tensor).type == TN_DEVICE_CUDA ? WIRE_FROM_GPU : 0);
}

/* The elements as they travel. One with its own frame is always an alias, whose storage tn_set_data cannot replace. */
static tn_tensor *flatten(tn_tensor *tensor, unsigned flags) {
    if (flags & (WIRE_REQUIRES_GRAD | WIRE_OWN_FRAME))
        tensor = tn_detach(tensor);
    if (flags & WIRE_CHANNELS_LAST)
        tensor = tn_movedim(tensor, TN_DIMS(1), TN_DIMS(-1));
    if (!tn_is_contiguous(tensor))
        tensor = tn_contiguous(tensor);
    return flags & WIRE_FROM_GPU ? tn_to_device(tensor, tn_cpu()) : tensor;
}

static void pack_tensor(struct packing *packing, tn_tensor *tensor, const char *name) {
    struct parcel *parcel = packing->parcel;
    tn_dtype dtype = tn_tensor_dtype(tensor);
    int64_t bytes;
    if (__builtin_mul_overflow(tn_numel(tensor), (int64_t)tn_dtype_size(dtype), &bytes))
        bytes = INT64_MAX;
    if (tn_tensor_device(tensor).type == TN_DEVICE_META)
        refuse(packing, TN_ERROR_DEVICE, "a tensor on the meta device has no elements");
    else if (tn_storage_is_released(tensor))
        refuse(packing, TN_ERROR_STATE, "a tensor's storage is released");
    if (tn_error() || !has_room(packing, bytes))
        return;
    unsigned flags = flags_of(tensor) | (bytes > TN_RPC_COPIED_BYTES ? WIRE_OWN_FRAME : 0);
    if (packing->tracked && flags & WIRE_REQUIRES_GRAD)
        tn_list_append(packing->tracked, tensor);
    tn_tensor *flat = flatten(tensor, flags);
    struct wire_tensor described = {dtype, flags, tn_shape(flat), tn_data_ptr(flat), (size_t)bytes, 0};
    wire_put_value(&parcel->first, &(struct wire_value){.kind = TN_RPC_TENSOR, .name = name, .tensor = described});
    if (flags & WIRE_OWN_FRAME) {
        parcel->large = parcel->large ? parcel->large : tn_keep(tn_list_new());
        tn_list_append(parcel->large, flat);
        packing->large_bytes += bytes;
    }
}

static void pack_list(struct packing *packing, tn_list *list) {
    int64_t count = tn_list_size(list);
    packing->total += count;
    if (!has_room(packing, 0))
        return;
    wire_put_value(&packing->parcel->first, &(struct wire_value){.kind = TN_RPC_LIST, .item_count = (uint32_t)count});
    for (int64_t i = 0; i < count && !tn_error(); i++) {
        tn_tensor *item = tn_list_get(list, i);
        if (item)
            pack_tensor(packing, item, tn_list_name(list, i));
        else
            wire_put_value(&packing->parcel->first, &(struct wire_value){.name = tn_list_name(list, i)});
    }
}

static void pack_rref(struct packing *packing, tn_rref *handle) {
    struct parcel *parcel = packing->parcel;
    struct rref *rref = rref_of(handle, "rpc");
    if (rref->worker != packing->worker) {
        refuse(packing, TN_ERROR_ARGUMENT, "a reference is held by another worker of this process");
        return;
    }
    struct rref **rrefs = heap_reserve(parcel->rrefs, &parcel->rref_capacity, parcel->rref_count + 1, sizeof rref);
    if (!rrefs)
        return;
    parcel->rrefs = rrefs;
    rrefs[parcel->rref_count++] = rref;
    wire_put_value(&parcel->first, &(struct wire_value){.kind = TN_RPC_RREF, .rref = rref_copy(rref)});
}

static void pack_value(struct packing *packing, void *handle) {
    switch (kind_of(handle)) {
    case TN_RPC_NONE:
        wire_put_value(&packing->parcel->first, &(struct wire_value){.kind = TN_RPC_NONE});
        break;
    case TN_RPC_TENSOR:
        pack_tensor(packing, handle, NULL);
        break;
    case TN_RPC_LIST:
        pack_list(packing, handle);
        break;
    case TN_RPC_STRING:
        if (has_room(packing, (int64_t)strlen(text_of(handle))))
            wire_put_value(&packing->parcel->first,
                           &(struct wire_value){.kind = TN_RPC_STRING, .string = text_of(handle)});
        break;
    case TN_RPC_RREF:
        pack_rref(packing, handle);
        break;
    default:
        refuse(packing, TN_ERROR_ARGUMENT, "only tensors, lists, strings and remote references can travel");
    }
}

/* ---- Frames ---- */

static void add_part(struct parcel *parcel, void *data, int64_t bytes) {
    if (tn_error())
        return;
    if (zmq_msg_init_data(&parcel->parts[parcel->part_count], data, (size_t)bytes, parcel_release, parcel) != 0) {
        tn_error_set(TN_ERROR_MEMORY, "rpc: out of memory for a message");
        return;
    }
    parcel->part_count++;
    parcel->references++;
    parcel->bytes += bytes;
    parcel->peer->unsent_bytes += bytes;
}

/* All are made before any is sent, since half a message cannot be taken back. */
static void make_parts(struct parcel *parcel) {
    int64_t large_count = parcel->large ? tn_list_size(parcel->large) : 0;
    parcel->parts = heap_zeroed((size_t)large_count + 1, sizeof *parcel->parts);
    if (!parcel->parts)
        return;
    add_part(parcel, parcel->first.data, parcel->first.bytes);
    for (int64_t i = 0; i < large_count; i++) {
        tn_tensor *tensor = tn_list_get(parcel->large, i);
        add_part(parcel, tn_data_ptr(tensor), tn_numel(tensor) * (int64_t)tn_dtype_size(tn_tensor_dtype(tensor)));
    }
}

struct parcel *parcel_pack(struct worker *worker, int to, struct wire_header header, const char *text, void *annex,
                           tn_rpc_values *handle) {
    const struct values *values = tn_error() ? NULL : values_of(handle, "rpc");
    struct parcel *parcel = values ? heap_zeroed(1, sizeof *parcel) : NULL;
    if (!parcel)
        return NULL;
    atomic_init(&parcel->references, 1);
    parcel->peer = &worker->peers[to];
    bool is_answer = header.kind == WIRE_ANSWER, rides = header.tag && header.code == TN_OK && worker->rider.depart;
    struct packing packing = {worker, parcel, is_answer ? NULL : text, NULL, values->count + (annex != NULL), 0};
    header.count = (uint32_t)packing.total;

    tn_scope scope = tn_scope_begin();
    packing.tracked = rides ? tn_list_new() : NULL;
    if (has_room(&packing, 0))
        wire_put_start(&parcel->first, &header, text);
    if (annex)
        pack_value(&packing, annex);
    for (int64_t i = 0; i < values->count && !tn_error(); i++)
        pack_value(&packing, values->handles[i]);
    if (has_room(&packing, 0) && rides && !tn_error()) {
        header.note =
            worker->rider.depart(worker->self, header.tag, to, is_answer, packing.tracked, worker->rider.data);
        memcpy(parcel->first.data, &header, sizeof header);
    }
    make_parts(parcel);
    tn_scope_end(scope);
    if (!tn_error())
        return parcel;
    parcel_discard(parcel);
    return NULL;
}

void parcel_discard(struct parcel *parcel) {
    for (int64_t i = 0; i < parcel->part_count; i++)
        zmq_msg_close(&parcel->parts[i]);
    parcel_release(NULL, parcel);
}

static bool send_parts(void *socket, zmq_msg_t *parts, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        while (zmq_msg_send(&parts[i], socket, ZMQ_DONTWAIT | (i + 1 < count ? ZMQ_SNDMORE : 0)) < 0)
            if (errno != EINTR)
                return false;
    return true;
}

/* The sender still holds its references, so their copies can be counted after they have left. */
void parcel_send(struct parcel *parcel) {
    struct peer *peer = parcel->peer;
    pthread_mutex_lock(&peer->sending);
    bool sent = peer->socket && send_parts(peer->socket, parcel->parts, parcel->part_count);
    pthread_mutex_unlock(&peer->sending);
    for (int64_t i = 0; sent && i < parcel->rref_count; i++)
        parcel->rrefs[i]->copies++;
    parcel_discard(parcel);
}
