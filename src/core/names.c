/* An index from names to positions, on the C library's search trees. */
#include "core/names.h"
#include "core/heap.h"

#include <search.h>
#include <string.h>
#include <tensor/error.h>

/* In the tree, the text lies directly after this. */
struct name {
    const char *text;
    size_t length;
    int64_t position;
};

static int compare_names(const void *first, const void *second) {
    const struct name *a = first, *b = second;
    if (a->length != b->length)
        return a->length < b->length ? -1 : 1;
    return memcmp(a->text, b->text, a->length);
}

const char *names_add(struct names *names, const char *text, int64_t position) {
    size_t length = strlen(text);
    struct name *entry = heap_alloc(sizeof *entry + length + 1);
    if (!entry)
        return NULL;
    *entry = (struct name){memcpy(entry + 1, text, length + 1), length, position};
    struct name **found = tsearch(entry, &names->tree, compare_names);
    if (!found || *found != entry)
        free(entry);
    if (!found) {
        tn_error_set(TN_ERROR_MEMORY, "out of memory: the C heap refused room for a name");
        return NULL;
    }
    if ((*found)->position < 0)
        (*found)->position = position;
    return (*found)->text;
}

int64_t names_find(const struct names *names, const char *text, size_t length) {
    struct name **found = tfind(&(struct name){text, length, 0}, &names->tree, compare_names);
    return found ? (*found)->position : -1;
}

void names_free(struct names *names) {
    if (names->tree)
        tdestroy(names->tree, free);
    names->tree = NULL;
}

void name_move(const char *name, int64_t position) {
    if (name)
        ((struct name *)name - 1)->position = position;
}

char *name_join(const char *prefix, const char *name) {
    size_t name_size = strlen(name) + 1;
    char *joined = heap_alloc(strlen(prefix) + name_size);
    if (joined)
        memcpy(stpcpy(joined, prefix), name, name_size);
    return joined;
}
