/* See table.h. */
#include "distributed/store/table.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A record's header, its node in the tree, and the heap's own records of both. */
enum { RECORD_OVERHEAD = 96 };

struct record {
    struct span key, value;
    size_t spare; /* bytes after the value, for appending */
    char bytes[];
};

static int compare_records(const void *a, const void *b) {
    return span_compare(((const struct record *)a)->key, ((const struct record *)b)->key);
}

static size_t cost_of(struct span key, struct span value) {
    return RECORD_OVERHEAD + key.size + value.size;
}

static struct record **find_node(const struct table *table, struct span key) {
    return tfind(&(struct record){.key = key}, &table->root, compare_records);
}

static struct record *find_record(const struct table *table, struct span key) {
    struct record **node = find_node(table, key);
    return node ? *node : NULL;
}

const struct span *table_find(const struct table *table, struct span key) {
    struct record *record = find_record(table, key);
    return record ? &record->value : NULL;
}

bool table_set(struct table *table, struct span key, struct span value, size_t limit) {
    struct record *old = find_record(table, key);
    size_t bytes = table->bytes + cost_of(key, value) - (old ? cost_of(key, old->value) : 0);
    struct record *record = bytes <= limit ? malloc(sizeof *record + key.size + value.size) : NULL;
    if (!record)
        return false;
    record->spare = 0;
    record->key = (struct span){memcpy(record->bytes, key.data, key.size), key.size};
    record->value = (struct span){memcpy(record->bytes + key.size, value.data, value.size), value.size};
    struct record **node = tsearch(record, &table->root, compare_records);
    if (!node) {
        free(record);
        return false;
    }
    *node = record;
    table->count += old ? 0 : 1;
    table->bytes = bytes;
    free(old);
    return true;
}

/* It grows by half, or many short appends would cost the square of their sum. */
static struct record *with_room(struct record *record, size_t needed) {
    if (needed <= record->spare)
        return record;
    size_t spare = needed + record->value.size / 2;
    record = realloc(record, sizeof *record + record->key.size + record->value.size + spare);
    if (!record)
        return NULL;
    record->key.data = record->bytes;
    record->value.data = record->bytes + record->key.size;
    record->spare = spare;
    return record;
}

bool table_append(struct table *table, struct span key, struct span tail, size_t limit) {
    struct record **node = find_node(table, key);
    if (!node)
        return table_set(table, key, tail, limit);
    struct record *record = table->bytes + tail.size <= limit ? with_room(*node, tail.size) : NULL;
    if (!record)
        return false;
    memcpy(record->bytes + key.size + record->value.size, tail.data, tail.size);
    record->value.size += tail.size;
    record->spare -= tail.size;
    table->bytes += tail.size;
    *node = record;
    return true;
}

bool table_delete(struct table *table, struct span key) {
    struct record *record = find_record(table, key);
    if (!record)
        return false;
    tdelete(record, &table->root, compare_records);
    table->count--;
    table->bytes -= cost_of(key, record->value);
    free(record);
    return true;
}

struct visitor {
    void (*visit)(struct span key, void *data);
    void *data;
};

static void visit_node(const void *node, VISIT when, void *data) {
    const struct visitor *visitor = data;
    if (when == postorder || when == leaf)
        visitor->visit((*(struct record *const *)node)->key, visitor->data);
}

void table_each_key(const struct table *table, void (*visit)(struct span key, void *data), void *data) {
    twalk_r(table->root, visit_node, &(struct visitor){visit, data});
}

void table_clear(struct table *table) {
    tdestroy(table->root, free);
    *table = (struct table){0};
}

bool table_holds(const struct table *table, struct span key, struct span expected) {
    const struct span *value = table_find(table, key);
    return value ? span_compare(*value, expected) == 0 : expected.size == 0;
}

bool table_sum(const struct table *table, struct span key, int64_t amount, struct counter *sum) {
    const struct span *value = table_find(table, key);
    int64_t held = 0;
    if ((value && !span_to_integer(*value, &held)) || __builtin_add_overflow(held, amount, &sum->value))
        return false;
    snprintf(sum->text, sizeof sum->text, "%" PRId64, sum->value);
    return true;
}
