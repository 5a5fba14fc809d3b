/* See requests.h. A request is first measured against its opcode's fields, so its handler reads without checks. */
#include "distributed/store/requests.h"
#include "distributed/store/protocol.h"

#include <string.h>

enum { MAX_TABLE_BYTES = 256 << 20 };

static int64_t take_integer(struct span *fields) {
    int64_t value;
    memcpy(&value, span_take(fields, sizeof value).data, sizeof value);
    return value;
}

static struct span take_string(struct span *fields) {
    return span_take(fields, (size_t)take_integer(fields));
}

static struct span value_or(const struct table *table, struct span key, struct span fallback) {
    const struct span *value = table_find(table, key);
    return value ? *value : fallback;
}

/* ---- Waits ---- */

static void end_wait(struct session *session) {
    buffer_clear(&session->awaited);
    session->waiting = false;
    session->found = 0;
    session->quorum = 0;
}

static bool has_appeared(const struct table *table, struct span key, int64_t quorum) {
    const struct span *value = table_find(table, key);
    int64_t count;
    return value && (quorum <= 0 || (span_to_integer(*value, &count) && count >= quorum));
}

void session_review_wait(const struct table *table, struct session *session) {
    if (!session->waiting)
        return;
    struct span keys = buffer_span(&session->awaited);
    span_take(&keys, session->found);
    while (keys.size) {
        if (!has_appeared(table, take_string(&keys), session->quorum))
            return;
        session->found = session->awaited.size - keys.size;
    }
    end_wait(session);
    put_byte(&session->reply, WAIT_ENDED);
}

static bool begin_wait(const struct table *table, struct session *session, struct span keys, int64_t quorum) {
    end_wait(session);
    buffer_append(&session->awaited, keys.data, keys.size);
    if (session->awaited.failed)
        return false;
    session->waiting = true;
    session->quorum = quorum;
    session_review_wait(table, session);
    return true;
}

void session_clear(struct session *session) {
    end_wait(session);
    buffer_clear(&session->reply);
}

/* ---- Handlers. Each gives false to refuse. ---- */

struct request {
    struct table *table;
    struct session *session;
    struct buffer *reply;
    struct span fields; /* without the count, if they repeat */
};

static bool serve_validate(struct request *request) {
    uint32_t magic = VALIDATION_MAGIC;
    request->session->validated = memcmp(request->fields.data, &magic, sizeof magic) == 0;
    return request->session->validated;
}

static bool serve_ping(struct request *request) {
    buffer_append(request->reply, request->fields.data, request->fields.size);
    return true;
}

static bool serve_set(struct request *request) {
    while (request->fields.size) {
        struct span key = take_string(&request->fields);
        if (!table_set(request->table, key, take_string(&request->fields), MAX_TABLE_BYTES))
            return false;
    }
    return true;
}

static bool serve_get(struct request *request) {
    while (request->fields.size && request->reply->size <= MAX_MESSAGE_BYTES)
        put_string(request->reply, value_or(request->table, take_string(&request->fields), span_of_text("")));
    return true;
}

static bool serve_compare_set(struct request *request) {
    struct span key = take_string(&request->fields);
    struct span expected = take_string(&request->fields);
    struct span value = take_string(&request->fields);
    if (table_holds(request->table, key, expected) && !table_set(request->table, key, value, MAX_TABLE_BYTES))
        return false;
    put_string(request->reply, value_or(request->table, key, expected));
    return true;
}

static bool serve_append(struct request *request) {
    struct span key = take_string(&request->fields);
    struct span head = value_or(request->table, key, span_of_text("")), tail = take_string(&request->fields);
    return head.size + tail.size <= TN_STORE_MAX_VALUE_BYTES &&
           table_append(request->table, key, tail, MAX_TABLE_BYTES);
}

static bool add(struct table *table, struct span key, int64_t amount, struct counter *sum) {
    return table_sum(table, key, amount, sum) && table_set(table, key, span_of_text(sum->text), MAX_TABLE_BYTES);
}

static bool serve_add(struct request *request) {
    struct span key = take_string(&request->fields);
    struct counter sum;
    if (!add(request->table, key, take_integer(&request->fields), &sum))
        return false;
    put_integer(request->reply, sum.value);
    return true;
}

static bool serve_check(struct request *request) {
    bool ready = true;
    while (ready && request->fields.size)
        ready = table_find(request->table, take_string(&request->fields));
    put_byte(request->reply, ready ? CHECK_READY : CHECK_NOT_READY);
    return true;
}

static bool serve_wait(struct request *request) {
    return begin_wait(request->table, request->session, request->fields, 0);
}

static bool serve_barrier(struct request *request) {
    struct span keys = {request->fields.data, request->fields.size - sizeof(int64_t)};
    struct counter arrived;
    return add(request->table, take_string(&request->fields), 1, &arrived) &&
           begin_wait(request->table, request->session, keys, take_integer(&request->fields));
}

static bool serve_cancel_wait(struct request *request) {
    end_wait(request->session);
    put_byte(request->reply, WAIT_CANCELLED);
    return true;
}

static bool serve_delete_key(struct request *request) {
    put_integer(request->reply, table_delete(request->table, take_string(&request->fields)));
    return true;
}

static bool serve_count_keys(struct request *request) {
    put_integer(request->reply, request->table->count);
    return true;
}

static void put_key(struct span key, void *data) {
    struct buffer *reply = data;
    if (reply->size <= MAX_MESSAGE_BYTES)
        put_string(reply, key);
}

static bool serve_list_keys(struct request *request) {
    put_integer(request->reply, request->table->count);
    table_each_key(request->table, put_key, request->reply);
    return true;
}

/* In `fields`, k is a key, v a value, i an integer of 64 bits and w a word of 32. */
static const struct request_kind {
    bool (*serve)(struct request *request);
    const char *fields;
    bool repeats; /* a count comes first */
} kinds[OPCODE_COUNT] = {
    [OP_VALIDATE] = {serve_validate, "w", false},
    [OP_SET] = {serve_set, "kv", false},
    [OP_COMPARE_SET] = {serve_compare_set, "kvv", false},
    [OP_GET] = {serve_get, "k", false},
    [OP_ADD] = {serve_add, "ki", false},
    [OP_CHECK] = {serve_check, "k", true},
    [OP_WAIT] = {serve_wait, "k", true},
    [OP_COUNT_KEYS] = {serve_count_keys, "", false},
    [OP_DELETE_KEY] = {serve_delete_key, "k", false},
    [OP_APPEND] = {serve_append, "kv", false},
    [OP_MULTI_GET] = {serve_get, "k", true},
    [OP_MULTI_SET] = {serve_set, "kv", true},
    [OP_CANCEL_WAIT] = {serve_cancel_wait, "", false},
    [OP_PING] = {serve_ping, "w", false},
    [OP_LIST_KEYS] = {serve_list_keys, "", false},
    [OP_BARRIER] = {serve_barrier, "ki", false},
};

/* ---- Measuring ---- */

/* Moves `rest` past one field of the request that began at `start`. REQUEST_SERVED means that it is all there. */
static enum request_result skip_field(char field, const char *start, struct span *rest) {
    uint64_t size = field == 'w' ? sizeof(uint32_t) : sizeof(int64_t);
    if (rest->size >= size && (field == 'k' || field == 'v')) {
        size = (uint64_t)take_integer(rest);
        if (size > (field == 'k' ? MAX_WIRE_KEY_BYTES : TN_STORE_MAX_VALUE_BYTES))
            return REQUEST_REFUSED;
    }
    if ((size_t)(rest->data - start) + size > MAX_MESSAGE_BYTES)
        return REQUEST_REFUSED;
    if (rest->size < size)
        return REQUEST_INCOMPLETE;
    span_take(rest, size);
    return REQUEST_SERVED;
}

/* Finds the fields of the request at the front of `input`. It goes on from where it stopped, or a long request that
   trickled in would cost the square of its length. */
static enum request_result measure(const struct request_kind *kind, struct session *session, struct span input,
                                   struct span *fields) {
    const char *start = span_take(&input, 1).data;
    if (kind->repeats && input.size < sizeof(int64_t))
        return REQUEST_INCOMPLETE;
    uint64_t count = kind->repeats ? (uint64_t)take_integer(&input) : 1;
    if (count > TN_STORE_MAX_KEYS_PER_CALL)
        return REQUEST_REFUSED;
    *fields = input;
    span_take(&input, session->measured_bytes);
    for (; session->measured_repeats < count; session->measured_repeats++) {
        for (const char *field = kind->fields; *field; field++) {
            enum request_result result = skip_field(*field, start, &input);
            if (result != REQUEST_SERVED)
                return result;
        }
        session->measured_bytes = fields->size - input.size;
    }
    session->measured_repeats = session->measured_bytes = 0;
    fields->size -= input.size;
    return REQUEST_SERVED;
}

enum request_result request_serve(struct table *table, struct session *session, struct span *input) {
    if (input->size == 0)
        return REQUEST_INCOMPLETE;
    uint8_t opcode = (uint8_t)input->data[0];
    if (opcode >= OPCODE_COUNT || !kinds[opcode].serve || (!session->validated && opcode != OP_VALIDATE))
        return REQUEST_REFUSED;
    struct request request = {.table = table, .session = session, .reply = &session->reply};
    enum request_result result = measure(&kinds[opcode], session, *input, &request.fields);
    if (result != REQUEST_SERVED)
        return result;
    span_take(input, (size_t)(request.fields.data - input->data) + request.fields.size);
    bool served = kinds[opcode].serve(&request) && session->reply.size <= MAX_MESSAGE_BYTES;
    return served ? REQUEST_SERVED : REQUEST_REFUSED;
}
