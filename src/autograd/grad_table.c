/* Tables of gradients. An entry holds its leaf's node, so that no later leaf can have the same address. */
#include "autograd/grad_table.h"
#include "core/fork.h"
#include "core/heap.h"

#include <search.h>
#include <tensor/autograd.h>
#include <tensor/object.h>

struct table_entry {
    struct node *leaf;
    struct leaf_gradient gradient;
};

struct grad_table {
    struct long_lock lock;
    void *entries; /* a search tree */
};

static int compare_entries(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)((const struct table_entry *)a)->leaf,
              second = (uintptr_t)((const struct table_entry *)b)->leaf;
    return (first > second) - (first < second);
}

static void entry_free(void *data) {
    struct table_entry *entry = data;
    object_release(entry->gradient.grad);
    object_release(entry->leaf);
    free(entry);
}

static void table_destroy(void *data) {
    struct grad_table *table = data;
    tdestroy(table->entries, entry_free);
    free(table);
}

static const tn_object_type table_type = {sizeof table_type, "a table of gradients", table_destroy};

tn_grad_table *tn_grad_table_new(void) {
    struct grad_table *table = heap_zeroed(1, sizeof *table);
    return table ? tn_object_new(&table_type, table) : NULL;
}

tn_status tn_set_grad_table(tn_grad_table *table) {
    if (context_get()->scope_count == 0)
        tn_error_set(TN_ERROR_STATE, "set_grad_table: it lasts until its scope ends, but no scope is open");
    void *mode = table && tn_object_data(table, &table_type, "set_grad_table") ? tn_ref(table) : NULL;
    if (!pending_error())
        context_get()->modes.grad_table = mode;
    return pending_error();
}

static struct table_entry *entry_add(struct grad_table *table, struct node *leaf) {
    struct table_entry *entry = heap_zeroed(1, sizeof *entry);
    if (!entry)
        return NULL;
    entry->leaf = object_retain(leaf);
    /* A forked child must not find the tree half rebalanced. */
    forks_hold();
    bool added = tsearch(entry, &table->entries, compare_entries) != NULL;
    forks_allow();
    if (added)
        return entry;
    entry_free(entry);
    tn_error_set(TN_ERROR_MEMORY, "grad: out of memory");
    return NULL;
}

struct leaf_gradient *grad_table_entry(struct node *leaf, struct leaf_gradient *own) {
    const void *mode = context_get()->modes.grad_table;
    struct grad_table *table = mode_object(mode) ? tn_object_data(mode, &table_type, "grad") : NULL;
    if (!table)
        return own;
    long_lock_take(&table->lock);
    struct table_entry **found = tfind(&(struct table_entry){.leaf = leaf}, &table->entries, compare_entries);
    struct table_entry *entry = found ? *found : entry_add(table, leaf);
    long_lock_drop(&table->lock);
    return entry ? &entry->gradient : NULL;
}
