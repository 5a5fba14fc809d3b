/* A pool's free blocks form a treap: a search tree by size and address, and a heap by a hash of the address. That
   keeps it balanced, whatever the order of frees, with no memory beyond the blocks themselves. */
#include "core/block.h"

static bool comes_before(const struct block *block, size_t size, const char *address) {
    return block->size != size ? block->size < size : (uintptr_t)block->address < (uintptr_t)address;
}

static uint64_t priority(const struct block *block) {
    uint64_t mixed = (uintptr_t)block->address * UINT64_C(0x9E3779B97F4A7C15);
    return (mixed ^ mixed >> 32) * UINT64_C(0x9E3779B97F4A7C15);
}

static struct block **toward(struct block *from, const struct block *block) {
    return comes_before(from, block->size, block->address) ? &from->right : &from->left;
}

void pool_insert(struct pool *pool, struct block *block) {
    struct block **link = &pool->root;
    while (*link && priority(*link) > priority(block))
        link = toward(*link, block);
    /* The block takes this place, and the subtree that was here splits into its two children. */
    struct block *rest = *link, **smaller = &block->left, **larger = &block->right;
    *link = block;
    while (rest) {
        if (comes_before(rest, block->size, block->address)) {
            *smaller = rest;
            smaller = &rest->right;
            rest = rest->right;
        } else {
            *larger = rest;
            larger = &rest->left;
            rest = rest->left;
        }
    }
    *smaller = *larger = NULL;
    block->free = true;
}

void pool_remove(struct pool *pool, struct block *block) {
    struct block **link = &pool->root;
    while (*link != block)
        link = toward(*link, block);
    struct block *smaller = block->left, *larger = block->right;
    while (smaller && larger) {
        if (priority(smaller) > priority(larger)) {
            *link = smaller;
            link = &smaller->right;
            smaller = smaller->right;
        } else {
            *link = larger;
            link = &larger->left;
            larger = larger->left;
        }
    }
    *link = smaller ? smaller : larger;
    block->free = false;
}

struct block *pool_find(const struct pool *pool, size_t size, const char *address) {
    struct block *best = NULL;
    for (struct block *block = pool->root; block;) {
        if (comes_before(block, size, address)) {
            block = block->right;
        } else {
            best = block;
            block = block->left;
        }
    }
    return best;
}
