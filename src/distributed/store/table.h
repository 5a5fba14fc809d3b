/* Keys and their values in memory: a server's contents, and what a file store has read. It records no errors. */
#ifndef DISTRIBUTED_STORE_TABLE_H
#define DISTRIBUTED_STORE_TABLE_H

#include "distributed/store/bytes.h"

/* A balanced tree, so that no choice of keys makes it slow. All zeros is empty. */
struct table {
    void *root;
    int64_t count;
    size_t bytes; /* with the cost of keeping each entry */
};

/* The value, until the key next changes; or NULL. */
const struct span *table_find(const struct table *table, struct span key);
/* Copies both. It fails, and changes nothing, if memory runs out or `bytes` would pass `limit`. */
bool table_set(struct table *table, struct span key, struct span value, size_t limit);
/* The same, but it adds to the end of any value that the key has. */
bool table_append(struct table *table, struct span key, struct span tail, size_t limit);
bool table_delete(struct table *table, struct span key);
void table_each_key(const struct table *table, void (*visit)(struct span key, void *data), void *data);
void table_clear(struct table *table);

/* Whether a compare-and-set goes ahead. */
bool table_holds(const struct table *table, struct span key, struct span expected);

struct counter {
    int64_t value;
    char text[24];
};

/* What adding would make of the key. It fails if the key holds no number, or the sum overflows. */
bool table_sum(const struct table *table, struct span key, int64_t amount, struct counter *sum);

#endif
