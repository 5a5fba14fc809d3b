/* From frames, which wire_open has passed, to values. */
#include "rpc/message.h"
#include "rpc/rref.h"
#include "rpc/values.h"

#include <string.h>

/* The tensors that the rider is to see, and where each lies, for it may replace them. */
struct tracking {
    tn_list *tensors;
    struct place {
        tn_list *list; /* or NULL, for the values themselves */
        int64_t index;
    } * places;
    int64_t count, capacity;
};

static void part_free(void *part) {
    if (part)
        zmq_msg_close(part);
    free(part);
}

void message_free(struct message *message) {
    for (int64_t i = 0; i < message->count; i++)
        part_free(message->parts[i]);
    free(message->parts);
    free(message->frames);
    free(message);
}

/* ---- Tensors ---- */

static tn_tensor *make_number(const struct wire_tensor *tensor) {
    union {
        bool truth;
        int64_t integer;
        tn_complex128 complex;
    } number = {0};
    memcpy(&number, tensor->data, tensor->bytes);
    if (tensor->dtype == TN_BOOL)
        return tn_bool(number.truth);
    if (tensor->dtype == TN_INT64)
        return tn_int(number.integer);
    return tensor->dtype == TN_FLOAT64 ? tn_float(number.complex.real)
                                       : tn_complex_number(number.complex.real, number.complex.imag);
}

/* A large tensor keeps the frame that it came in. */
static tn_tensor *make_elements(struct message *message, const struct wire_tensor *tensor) {
    tn_device device = tensor->flags & WIRE_FROM_GPU ? message->worker->options.device : tn_cpu();
    if (device.type != TN_DEVICE_CPU) {
        tn_tensor *made = tn_from_data(tensor->data, tensor->shape, tensor->dtype, device);
        /* Whoever takes it may use any stream. */
        tn_stream_synchronize(tn_current_stream(device));
        return made;
    }
    if (tensor->frame == 0 || (uintptr_t)tensor->data % sizeof(double) != 0)
        return tn_from_data(tensor->data, tensor->shape, tensor->dtype, device);
    zmq_msg_t *part = message->parts[tensor->frame];
    message->parts[tensor->frame] = NULL;
    return tn_from_buffer((void *)tensor->data, tensor->shape, tensor->dtype, device, part, part_free);
}

static tn_tensor *make_tensor(struct message *message, const struct wire_tensor *tensor) {
    if (tensor->flags & WIRE_NUMBER)
        return make_number(tensor);
    tn_tensor *made = make_elements(message, tensor);
    if (tensor->flags & WIRE_CHANNELS_LAST)
        made = tn_detach(tn_movedim(made, TN_DIMS(-1), TN_DIMS(1)));
    if (tensor->flags & WIRE_REQUIRES_GRAD)
        tn_requires_grad_(made, true);
    return made;
}

static void track(struct tracking *tracking, tn_tensor *tensor, struct place place) {
    if (!tracking || !tensor || !tn_requires_grad(tensor) || tn_list_append(tracking->tensors, tensor) != TN_OK)
        return;
    struct place *places = heap_reserve(tracking->places, &tracking->capacity, tracking->count + 1, sizeof place);
    if (!places)
        return;
    tracking->places = places;
    places[tracking->count++] = place;
}

/* ---- Values ---- */

static tn_list *take_list(struct message *message, int64_t count, struct tracking *tracking) {
    tn_list *list = tn_list_new();
    for (int64_t i = 0; i < count; i++) {
        struct wire_value item;
        wire_next(&message->reader, &item);
        tn_tensor *tensor = item.kind == TN_RPC_TENSOR ? make_tensor(message, &item.tensor) : NULL;
        if (item.name)
            tn_list_append_named(list, item.name, tensor);
        else
            tn_list_append(list, tensor);
        track(tracking, tensor, (struct place){list, i});
    }
    return list;
}

static void *take_value(struct message *message, struct tracking *tracking) {
    struct wire_value value;
    wire_next(&message->reader, &value);
    message->values_read++;
    switch (value.kind) {
    case TN_RPC_TENSOR:
        return make_tensor(message, &value.tensor);
    case TN_RPC_LIST:
        return take_list(message, value.item_count, tracking);
    case TN_RPC_STRING:
        return tn_rpc_string(value.string);
    case TN_RPC_RREF:
        return rref_adopt(message->worker, value.rref);
    default:
        return NULL;
    }
}

void *message_take_annex(struct message *message) {
    return take_value(message, NULL);
}

static void show_rider(const struct message *message, const struct tracking *tracking, struct values *values) {
    const struct worker *worker = message->worker;
    const struct wire_header *header = &message->reader.header;
    tn_scope scope = tn_scope_begin();
    worker->rider.arrive(worker->self, header->tag, header->sender, header->kind == WIRE_ANSWER, header->note,
                         tracking->tensors, worker->rider.data);
    for (int64_t i = 0; i < tracking->count && !tn_error(); i++) {
        struct place place = tracking->places[i];
        tn_tensor *tensor = tn_list_get(tracking->tensors, i);
        if (place.list)
            tn_list_set(place.list, place.index, tensor);
        else
            tn_assign(values->handles[place.index], tensor);
    }
    tn_scope_end(scope);
}

tn_rpc_values *message_take_values(struct message *message, bool with_rider) {
    const struct wire_header *header = &message->reader.header;
    tn_scope scope = tn_scope_begin();
    bool rides = with_rider && header->tag && message->worker->rider.arrive;
    struct tracking tracking = {.tensors = rides ? tn_list_new() : NULL};
    tn_rpc_values *values = tn_rpc_values_new();
    for (int64_t i = 0; message->values_read < header->count; i++) {
        void *value = take_value(message, rides ? &tracking : NULL);
        tn_rpc_values_append(values, value);
        if (rides && tn_handle_is_tensor(value))
            track(&tracking, value, (struct place){NULL, i});
    }
    if (rides && !tn_error())
        show_rider(message, &tracking, values_of(values, "rpc"));
    free(tracking.places);
    return tn_scope_end_with(scope, tn_error() ? NULL : values);
}
