/* See wire.h. */
#include "rpc/wire.h"
#include "core/heap.h"

#include <string.h>
#include <tensor/error.h>
#include <tensor/rpc/worker.h>

_Static_assert(sizeof(struct wire_header) == 40, "the header has no padding");

static const char cut_short[] = "it is cut short";

/* ---- Reading ---- */

static const uint8_t *skip(struct wire_reader *reader, size_t bytes) {
    if (bytes > reader->frames[0].bytes - reader->offset)
        return NULL;
    reader->offset += bytes;
    return reader->frames[0].data + reader->offset - bytes;
}

static bool get(struct wire_reader *reader, void *to, size_t bytes) {
    const uint8_t *from = skip(reader, bytes);
    if (from)
        memcpy(to, from, bytes);
    return from;
}

static const char *get_text(struct wire_reader *reader, const char **text) {
    uint32_t length;
    *text = get(reader, &length, sizeof length) ? (const char *)skip(reader, (size_t)length + 1) : NULL;
    if (!*text)
        return cut_short;
    return strnlen(*text, (size_t)length + 1) == length ? NULL : "a text does not end where it should";
}

static bool flags_suit(const struct wire_tensor *tensor) {
    tn_dtype dtype = tensor->dtype;
    if (tensor->flags & WIRE_NUMBER)
        return tensor->flags == WIRE_NUMBER && tensor->shape.count == 0 &&
               (dtype == TN_BOOL || dtype == TN_INT64 || dtype == TN_FLOAT64 || dtype == TN_COMPLEX128);
    if (tensor->flags & WIRE_REQUIRES_GRAD && !tn_dtype_is_floating_point(dtype) && !tn_dtype_is_complex(dtype))
        return false;
    return tensor->flags < 2 * WIRE_OWN_FRAME && (!(tensor->flags & WIRE_CHANNELS_LAST) || tensor->shape.count >= 4);
}

static const char *get_elements(struct wire_reader *reader, struct wire_tensor *tensor) {
    if (!(tensor->flags & WIRE_OWN_FRAME)) {
        tensor->data = skip(reader, tensor->bytes);
        return tensor->data ? NULL : cut_short;
    }
    tensor->frame = reader->frames_read++;
    if (tensor->frame >= reader->frame_count || reader->frames[tensor->frame].bytes != tensor->bytes)
        return "a tensor has no frame of its size";
    tensor->data = reader->frames[tensor->frame].data;
    return NULL;
}

static const char *get_tensor(struct wire_reader *reader, struct wire_tensor *tensor) {
    uint8_t start[3];
    if (!get(reader, start, sizeof start))
        return cut_short;
    *tensor = (struct wire_tensor){.dtype = (tn_dtype)start[0], .flags = start[1], .shape.count = start[2]};
    int64_t bytes = (int64_t)tn_dtype_size(tensor->dtype);
    if (bytes == 0 || tensor->shape.count > TN_MAX_DIMS || !flags_suit(tensor))
        return "a tensor's dtype, dimensions or flags are impossible";
    if (!get(reader, tensor->shape.at, (size_t)tensor->shape.count * sizeof(int64_t)))
        return cut_short;
    for (int d = 0; d < tensor->shape.count; d++)
        if (tensor->shape.at[d] < 0 || __builtin_mul_overflow(bytes, tensor->shape.at[d], &bytes))
            return "a tensor's sizes are impossible";
    tensor->bytes = (size_t)bytes;
    return get_elements(reader, tensor);
}

static const char *get_rref(struct wire_reader *reader, struct wire_rref *rref) {
    bool whole = get(reader, &rref->owner, sizeof rref->owner) && get(reader, &rref->id, sizeof rref->id) &&
                 get(reader, &rref->generation, sizeof rref->generation);
    return whole ? NULL : cut_short;
}

static const char *get_value(struct wire_reader *reader, struct wire_value *value) {
    uint8_t start[2];
    if (!get(reader, start, sizeof start))
        return cut_short;
    value->kind = (tn_rpc_kind)start[0];
    value->name = NULL;
    const char *fault = start[1] ? get_text(reader, &value->name) : NULL;
    if (fault)
        return fault;
    switch (value->kind) {
    case TN_RPC_NONE:
        return NULL;
    case TN_RPC_TENSOR:
        return get_tensor(reader, &value->tensor);
    case TN_RPC_LIST:
        return get(reader, &value->item_count, sizeof value->item_count) ? NULL : cut_short;
    case TN_RPC_STRING:
        return get_text(reader, &value->string);
    case TN_RPC_RREF:
        return get_rref(reader, &value->rref);
    default:
        return "a value is of no known kind";
    }
}

void wire_next(struct wire_reader *reader, struct wire_value *value) {
    get_value(reader, value);
}

/* ---- Checking ---- */

static bool header_is_sound(const struct wire_header *header, const char *text) {
    switch (header->kind) {
    case WIRE_REQUEST:
        return !(header->flags & ~(WIRE_KEEP | WIRE_PROFILE)) && header->code == TN_OK &&
               strlen(text) <= TN_RPC_MAX_NAME_BYTES;
    case WIRE_ANSWER:
        return !(header->flags & ~WIRE_PROFILE) && header->code <= INT32_MAX;
    case WIRE_REPORT:
        return !(header->flags & ~WIRE_STIRRED) && header->count == 0;
    case WIRE_HELLO:
    case WIRE_RELEASE:
        return header->flags == 0 && header->count == 0;
    default:
        return false;
    }
}

/* The kind that the flags promise for the first value, or TN_RPC_NONE. */
static tn_rpc_kind annex_kind(const struct wire_header *header) {
    if (header->flags & WIRE_KEEP)
        return TN_RPC_RREF;
    return header->kind == WIRE_ANSWER && header->flags & WIRE_PROFILE ? TN_RPC_LIST : TN_RPC_NONE;
}

static bool holds_only_bits(const struct wire_tensor *tensor) {
    uint8_t seen = 0;
    for (size_t i = 0; i < tensor->bytes; i++)
        seen |= ((const uint8_t *)tensor->data)[i];
    return seen <= 1;
}

static const char *check_value(struct wire_reader *reader, struct wire_value *value, bool in_list, int world_size) {
    const char *fault = get_value(reader, value);
    if (fault)
        return fault;
    if (in_list ? value->kind > TN_RPC_TENSOR : value->name != NULL)
        return "a value is out of place";
    if (value->kind == TN_RPC_RREF && value->rref.owner >= (uint32_t)world_size)
        return "a reference has no such owner";
    if (value->kind == TN_RPC_TENSOR && value->tensor.dtype == TN_BOOL && !holds_only_bits(&value->tensor))
        return "a bool is neither 0 nor 1";
    return NULL;
}

static const char *check_values(struct wire_reader reader, int world_size) {
    tn_rpc_kind annex = annex_kind(&reader.header);
    int64_t total = reader.header.count, items_left = 0;
    if (annex && total == 0)
        return cut_short;
    for (int64_t i = 0; i < total; i++) {
        struct wire_value value;
        const char *fault =
            total > TN_RPC_MAX_VALUES ? "it has too many values" : check_value(&reader, &value, items_left, world_size);
        if (fault)
            return fault;
        if (i == 0 && annex && value.kind != annex)
            return "its first value is not what its flags say";
        items_left -= items_left > 0;
        if (value.kind == TN_RPC_LIST) {
            items_left = value.item_count;
            total += value.item_count;
        }
    }
    bool used_up = reader.offset == reader.frames[0].bytes && reader.frames_read == reader.frame_count;
    return used_up ? NULL : "it goes on after its last value";
}

const char *wire_open(struct wire_reader *reader, const struct wire_frame *frames, int64_t count, int world_size) {
    *reader = (struct wire_reader){.frames = frames, .frame_count = count, .frames_read = 1};
    if (count < 1 || !get(reader, &reader->header, sizeof reader->header))
        return cut_short;
    if (reader->header.magic != WIRE_MAGIC)
        return "it is not of this protocol";
    const char *fault = get_text(reader, &reader->text);
    if (fault)
        return fault;
    if (reader->header.sender >= world_size || !header_is_sound(&reader->header, reader->text))
        return "its header is impossible";
    return check_values(*reader, world_size);
}

/* ---- Writing ---- */

static void put(struct wire_writer *writer, const void *from, size_t bytes) {
    enum { FIRST_CAPACITY = 256 };
    int64_t needed = writer->bytes + (int64_t)bytes;
    if (bytes == 0 || tn_error())
        return;
    uint8_t *data = heap_reserve(writer->data, &writer->capacity, needed < FIRST_CAPACITY ? FIRST_CAPACITY : needed, 1);
    if (!data)
        return;
    memcpy(data + writer->bytes, from, bytes);
    writer->data = data;
    writer->bytes = needed;
}

static void put_text(struct wire_writer *writer, const char *text) {
    size_t length = strlen(text);
    if (length > UINT32_MAX)
        tn_error_set(TN_ERROR_ARGUMENT, "rpc: a text of %zu bytes is too long to send", length);
    put(writer, &(uint32_t){(uint32_t)length}, sizeof(uint32_t));
    put(writer, text, length + 1);
}

void wire_put_start(struct wire_writer *writer, const struct wire_header *header, const char *text) {
    put(writer, header, sizeof *header);
    put_text(writer, text);
}

static void put_tensor(struct wire_writer *writer, const struct wire_tensor *tensor) {
    put(writer, (uint8_t[]){(uint8_t)tensor->dtype, (uint8_t)tensor->flags, (uint8_t)tensor->shape.count}, 3);
    put(writer, tensor->shape.at, (size_t)tensor->shape.count * sizeof(int64_t));
    if (!(tensor->flags & WIRE_OWN_FRAME))
        put(writer, tensor->data, tensor->bytes);
}

void wire_put_value(struct wire_writer *writer, const struct wire_value *value) {
    put(writer, (uint8_t[]){(uint8_t)value->kind, value->name != NULL}, 2);
    if (value->name)
        put_text(writer, value->name);
    if (value->kind == TN_RPC_TENSOR) {
        put_tensor(writer, &value->tensor);
    } else if (value->kind == TN_RPC_LIST) {
        put(writer, &value->item_count, sizeof value->item_count);
    } else if (value->kind == TN_RPC_STRING) {
        put_text(writer, value->string);
    } else if (value->kind == TN_RPC_RREF) {
        put(writer, &value->rref.owner, sizeof value->rref.owner);
        put(writer, &value->rref.id, sizeof value->rref.id);
        put(writer, &value->rref.generation, sizeof value->rref.generation);
    }
}

struct wire_signal wire_signal_of(const struct wire_header *header) {
    struct wire_signal signal = {{0}};
    memcpy(signal.bytes, header, sizeof *header);
    return signal;
}
