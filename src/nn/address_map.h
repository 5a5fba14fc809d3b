/* A map from addresses to pointers, which tells what a walk has met before. */
#ifndef NN_ADDRESS_MAP_H
#define NN_ADDRESS_MAP_H

#include <stdbool.h>

/* Empty when zeroed. */
struct address_map {
    void *tree;
};

/* NULL if the address has no value. */
void *address_map_get(const struct address_map *map, const void *address);
/* Gives the address a value, which is not NULL. Returns whether it had none before; on an error, false. */
bool address_map_set(struct address_map *map, const void *address, void *value);
void address_map_free(struct address_map *map);

#endif
