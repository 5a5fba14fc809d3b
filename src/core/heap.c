/* The C heap, with failures recorded as errors. */
#include "core/heap.h"

#include <string.h>
#include <tensor/error.h>

static void *checked(void *memory, size_t bytes) {
    if (!memory)
        tn_error_set(TN_ERROR_MEMORY, "out of memory: the C heap refused %zu bytes", bytes);
    return memory;
}

void *heap_alloc(size_t bytes) {
    return checked(malloc(bytes ? bytes : 1), bytes);
}

void *heap_zeroed(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size), count * size);
}

char *heap_string(const char *text) {
    return checked(strdup(text), strlen(text) + 1);
}

void *heap_reserve(void *items, int64_t *capacity, int64_t needed, size_t size) {
    if (items && needed <= *capacity)
        return items;
    int64_t larger = *capacity < 4 ? 8 : 2 * *capacity;
    if (larger < needed)
        larger = needed;
    void *moved = checked(reallocarray(items, (size_t)larger, size), (size_t)larger * size);
    if (moved)
        *capacity = larger;
    return moved;
}
