/* The list behind a handle. */
#ifndef CORE_LIST_H
#define CORE_LIST_H

#include "core/names.h"
#include "core/tensor.h"

struct list_item {
    struct tensor *tensor; /* or NULL */
    const char *name;      /* owned by the list's `names`; or NULL */
};

struct list {
    struct object object;
    struct list_item *items;
    int64_t count, capacity;
    struct names names;
};

struct list *list_new(void);
/* The same items and names, in a list of their own. */
struct list *list_copy(const struct list *list);
/* Takes its own reference to the tensor and its own copy of the name. */
bool list_append(struct list *list, const char *name, struct tensor *tensor);

#endif
