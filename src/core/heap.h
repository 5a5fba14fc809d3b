/* The C heap, for bookkeeping. Each function records an out-of-memory error when it fails. */
#ifndef CORE_HEAP_H
#define CORE_HEAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

void *heap_alloc(size_t bytes);
void *heap_zeroed(size_t count, size_t size);
char *heap_string(const char *text);

/* Returns `items` with room for `needed` of them, moved and with `*capacity` raised if need be. On failure it returns
   NULL, and `items` is still valid. */
void *heap_reserve(void *items, int64_t *capacity, int64_t needed, size_t size);

/* Releases the data that came with a callback. */
static inline void destroy_data(void *data, void (*destroy)(void *)) {
    if (destroy)
        destroy(data);
}

#endif
