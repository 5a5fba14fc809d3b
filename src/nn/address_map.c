/* A map from addresses to pointers, on the C library's search trees. */
#include "nn/address_map.h"
#include "core/heap.h"

#include <search.h>
#include <tensor/error.h>

struct pair {
    uintptr_t address;
    void *value;
};

static int compare_pairs(const void *first, const void *second) {
    const struct pair *a = first, *b = second;
    return (a->address > b->address) - (a->address < b->address);
}

static struct pair *find(const struct address_map *map, const void *address) {
    struct pair **found = tfind(&(struct pair){(uintptr_t)address, NULL}, &map->tree, compare_pairs);
    return found ? *found : NULL;
}

void *address_map_get(const struct address_map *map, const void *address) {
    const struct pair *pair = find(map, address);
    return pair ? pair->value : NULL;
}

bool address_map_set(struct address_map *map, const void *address, void *value) {
    struct pair *pair = find(map, address);
    if (pair) {
        pair->value = value;
        return false;
    }
    pair = heap_alloc(sizeof *pair);
    if (!pair)
        return false;
    *pair = (struct pair){(uintptr_t)address, value};
    if (tsearch(pair, &map->tree, compare_pairs))
        return true;
    free(pair);
    tn_error_set(TN_ERROR_MEMORY, "out of memory while walking a module");
    return false;
}

void address_map_free(struct address_map *map) {
    tdestroy(map->tree, free);
    map->tree = NULL;
}
