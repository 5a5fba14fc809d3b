/* The pieces that the caching allocator deals in, and the ordered set that holds the free ones. */
#ifndef CORE_BLOCK_H
#define CORE_BLOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Another stream that uses a block. Once the block is freed, `event` marks the end of that use. */
struct stream_use {
    struct stream *stream;
    void *event;
    struct stream_use *next;
};

/* A stretch of a segment, which is one allocation from the system. */
struct block {
    char *address;
    size_t size;
    struct pool *pool;
    struct block *before, *after; /* its neighbours in the segment */
    struct block *left, *right;   /* its children in the pool's tree, while it is free */
    struct block *next;           /* in a thread's cache, or among the blocks that wait for other streams */
    struct stream_use *uses;
    bool free;
};

/* The free blocks of one size class and one stream, ordered by size and then address. */
struct pool {
    struct allocator *allocator;
    struct stream *stream;
    uint64_t owner; /* 0, or the number of the CUDA graph that it is private to */
    bool small;
    bool abandoned; /* its graph is gone, so its segments may be released */
    int64_t segments;
    struct block *root;
    struct pool *next;
};

void pool_insert(struct pool *pool, struct block *block);
void pool_remove(struct pool *pool, struct block *block);
/* The first free block that comes after (size, address) in that order, or at it; or NULL. */
struct block *pool_find(const struct pool *pool, size_t size, const char *address);

#endif
