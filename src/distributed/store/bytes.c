/* See bytes.h. */
#include "distributed/store/bytes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct span span_of_text(const char *text) {
    return (struct span){text, strlen(text)};
}

int span_compare(struct span a, struct span b) {
    if (a.size != b.size)
        return a.size < b.size ? -1 : 1;
    return a.size ? memcmp(a.data, b.data, a.size) : 0;
}

struct span span_take(struct span *span, size_t size) {
    struct span front = {span->data, size};
    span->data += size;
    span->size -= size;
    return front;
}

bool span_to_integer(struct span span, int64_t *value) {
    char text[24] = "", *end;
    if (span.size == 0 || span.size >= sizeof text)
        return false;
    memcpy(text, span.data, span.size);
    errno = 0;
    *value = strtoll(text, &end, 10);
    return errno == 0 && end == text + span.size;
}

char *buffer_extend(struct buffer *buffer, size_t size) {
    if (buffer->failed)
        return NULL;
    size_t needed = buffer->size + size;
    if (!buffer->data || needed > buffer->capacity) {
        size_t capacity = needed + buffer->size / 2 + 64;
        char *moved = realloc(buffer->data, capacity);
        if (!moved) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = moved;
        buffer->capacity = capacity;
    }
    buffer->size = needed;
    return buffer->data + needed - size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size) {
    char *room = size ? buffer_extend(buffer, size) : NULL;
    if (room)
        memcpy(room, data, size);
}

void buffer_drop_front(struct buffer *buffer, size_t size) {
    if (size == 0)
        return;
    struct buffer rest = {.failed = buffer->failed};
    buffer_append(&rest, buffer->data + size, buffer->size - size);
    free(buffer->data);
    *buffer = rest;
}

void buffer_clear(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}

struct span buffer_span(const struct buffer *buffer) {
    return (struct span){buffer->data ? buffer->data : "", buffer->size};
}
