/* Runs of bytes, borrowed and owned. Nothing here records an error, so the server's thread can use it. */
#ifndef DISTRIBUTED_STORE_BYTES_H
#define DISTRIBUTED_STORE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    const char *data;
    size_t size;
};

struct span span_of_text(const char *text);
int span_compare(struct span a, struct span b);
/* Moves past the first `size` bytes, which must be there, and gives them. */
struct span span_take(struct span *span, size_t size);
/* Whether the span is a decimal integer and nothing else. */
bool span_to_integer(struct span span, int64_t *value);

/* All zeros is empty. Once an allocation has failed, `failed` stays set and nothing more is added. */
struct buffer {
    char *data;
    size_t size, capacity;
    bool failed;
};

/* Adds `size` bytes for the caller to fill; or gives NULL. */
char *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_drop_front(struct buffer *buffer, size_t size);
/* Frees its memory, and leaves it empty. */
void buffer_clear(struct buffer *buffer);
struct span buffer_span(const struct buffer *buffer);

#endif
